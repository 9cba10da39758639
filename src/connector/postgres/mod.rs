//! PostgreSQL. Rows leave through binary `COPY`, and arrive through `COPY` unless they need an `INSERT`.

mod catalog;
mod codec;
mod connection;
mod copy_in;
mod create;
mod decode;
mod design;
mod dialect;
mod encode;
mod expression_style;
mod failure;
mod hazards;
mod insert;
mod insert_sql;
mod introspection;
mod limits;
mod link_settings;
mod literal;
mod logical;
mod maintenance;
mod native_objects;
mod native_queries;
mod notices;
mod on_update;
mod options;
mod overrides;
mod partition_ties;
mod pooler;
mod raw_text;
mod read;
mod remote;
mod renderer;
mod result_set;
mod run;
mod schema_writer;
mod schemas;
mod script;
mod script_encoding;
mod sequences;
mod service;
mod session;
mod setting_tracker;
mod shape;
mod state;
mod statement;
mod table_model;
mod target;
mod temporal;
#[cfg(test)]
mod tests;
mod type_catalog;
mod types;
mod version;
mod wire;
mod write;

use std::sync::Arc;

use async_trait::async_trait;

use super::{Capabilities, Connection, Connector, Driver, Filters, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::Dialect;
use dialect::{DIALECT, NAME};
#[cfg(feature = "fuzz")]
pub use logical::fuzz;
use options::Server;
use session::Session;

pub static DRIVER: Driver = Driver {
    name: NAME,
    schemes: &["postgres", "postgresql"],
    dialect: DIALECT,
    open: |config| Ok(Arc::new(Server::new(&config)?)),
    logins: service::LOGIN_RULES,
    capabilities: Capabilities {
        writes: WriteBehavior::Transactional,
        parallel_writes: true,
        changes_rows: true,
        counted_deletes: true,
        unchecked_foreign_keys: false,
        ttls: false,
        writetimes: false,
        null_tombstones: false,
        generated_id_function: None,
        consistency_levels: false,
        filters: Filters::AnyColumn,
        or_in_filters: true,
        arrays_in_filters: true,
        relational_queries: true,
        insert_select: true,
        explain: true,
        stale_row_estimates: false,
        key_ranges: true,
        transactional_ddl: true,
        renames_tables: true,
        alterable_column_types: true,
        requires_primary_key: false,
        name_limit: schema_writer::NAME_LIMIT,
        limits_key_length: false,
        zero_dates: false,
        default_channels: 1,
    },
};

#[async_trait]
impl Connector for Server {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.with_connect_timeout(Session::open(self.clone())).await?))
    }

    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(renderer::Renderer { dialect, capabilities: &DRIVER.capabilities })
    }
}
