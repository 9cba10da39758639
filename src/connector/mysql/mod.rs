//! MySQL and MariaDB.
//!
//! The modules form layers: each uses only those in the groups listed before its own, and some within its group.

// These do no I/O.
mod cell;
mod column_definition;
mod ddl;
mod decoder;
mod definition;
mod dialect;
mod engine;
mod expression_style;
mod failure;
mod flavor;
mod index_design;
mod insert;
mod insert_size;
mod json;
mod literal;
mod load_file;
mod method;
mod parameters;
mod payload;
mod pipeline;
mod record;
mod row_size;
mod session_changes;
mod settings;
mod statement;
mod table_options;
mod temporal;
mod types;
mod zone;

// These reach the server, or pass rows on, and know nothing of a session.
mod client;
mod client_defaults;
mod diagnostics;
mod endpoint;
mod option_file;
mod remote;
mod renderer;
mod result_sets;
mod row_buffer;
mod server;
mod views;
mod wire;

// `session` defines a connection's state, and each of the others adds one job to it.
mod binlog;
mod cascades;
mod catalog;
mod create;
mod design;
mod explicit_defaults;
mod hazards;
mod introspection;
mod locks;
mod maintenance;
mod programs;
mod read;
mod read_plan;
mod read_warnings;
mod replication;
mod run;
mod schema_check;
mod schema_writer;
mod schemas;
mod script;
mod session;
mod session_zone;
mod snapshot;
mod state;
mod table_model;
mod transaction;
mod write;

// This implements the connection traits.
mod connection;

use std::sync::Arc;

use async_trait::async_trait;

#[cfg(feature = "fuzz")]
pub use self::binlog::fuzz;
use self::dialect::{DIALECT, DRIVER_NAME};
use self::renderer::Renderer;
use self::server::Server;
use self::session::Session;
use super::{Capabilities, Connection, Connector, Driver, Filters, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::Dialect;

pub static DRIVER: Driver = Driver {
    name: DRIVER_NAME,
    schemes: &["mysql", "mariadb"],
    dialect: DIALECT,
    open: |config| Ok(Arc::new(MySql(Arc::new(Server::new(config)?)))),
    logins: client_defaults::LOGIN_RULES,
    capabilities: Capabilities {
        writes: WriteBehavior::Transactional,
        parallel_writes: true,
        changes_rows: true,
        counted_deletes: true,
        unchecked_foreign_keys: false,
        ttls: false,
        writetimes: false,
        null_tombstones: false,
        generated_id_function: Some("LAST_INSERT_ID"),
        consistency_levels: false,
        filters: Filters::AnyColumn,
        or_in_filters: true,
        arrays_in_filters: false,
        relational_queries: true,
        insert_select: true,
        explain: true,
        stale_row_estimates: false,
        key_ranges: true,
        transactional_ddl: false,
        renames_tables: true,
        alterable_column_types: true,
        requires_primary_key: false,
        name_limit: schema_writer::NAME_LIMIT,
        limits_key_length: true,
        zero_dates: true,

        default_channels: 1,
    },
};

struct MySql(Arc<Server>);

#[async_trait]
impl Connector for MySql {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.0.endpoint.with_connect_timeout(Session::open(self.0.clone())).await?))
    }

    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(Renderer { dialect, capabilities: &DRIVER.capabilities, server: self.0.clone() })
    }

    fn take_notices(&self) -> Vec<String> {
        self.0.endpoint.take_notices()
    }
}
