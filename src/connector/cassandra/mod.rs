//! Apache Cassandra and ScyllaDB.

mod authenticator;
mod bind;
mod catalog;
mod cell;
mod cell_groups;
mod cell_metadata;
mod clock;
mod cluster;
mod compact_storage;
mod connection;
mod create;
mod definition;
mod dialect;
mod duration;
mod encoded_row;
mod failure;
mod hazards;
mod introspection;
mod json;
mod literal;
mod number;
mod numeric_json;
mod options;
mod order;
mod pages;
mod read;
mod refusal;
mod renderer;
mod run;
mod scalar;
mod schema_writer;
mod schemas;
mod statement;
mod tls;
mod token_ranges;
mod type_parser;
mod types;
mod version;
mod wire;
mod write;
mod write_layout;

use std::sync::Arc;

use async_trait::async_trait;

use super::{Capabilities, Connection, Connector, Driver, Filters, LinkConfig, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::Dialect;
use dialect::{DIALECT, NAME};

pub static DRIVER: Driver = Driver {
    name: NAME,
    schemes: &["cassandra", "scylla"],
    dialect: DIALECT,
    open,
    logins: authenticator::LOGIN_RULES,
    capabilities: Capabilities {
        writes: WriteBehavior::Upsert,
        parallel_writes: true,
        changes_rows: true,
        counted_deletes: false,
        unchecked_foreign_keys: false,
        ttls: true,
        writetimes: true,
        null_tombstones: true,
        generated_id_function: None,
        consistency_levels: true,
        filters: Filters::PrimaryKeyOnly,
        or_in_filters: false,
        arrays_in_filters: false,
        relational_queries: false,
        insert_select: false,
        explain: false,
        stale_row_estimates: true,
        key_ranges: false,
        transactional_ddl: false,
        renames_tables: false,
        alterable_column_types: false,
        requires_primary_key: true,
        name_limit: crate::connector::model::NameLimit::None,
        limits_key_length: false,
        zero_dates: false,
        default_channels: 4,
    },
};

struct Cassandra(Arc<cluster::Sessions>);

fn open(config: LinkConfig) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Cassandra(Arc::new(cluster::Sessions::new(config)?))))
}

#[async_trait]
impl Connector for Cassandra {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(connection::CqlConnection::open(self.0.clone()).await?))
    }

    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(renderer::Renderer { dialect, capabilities: &DRIVER.capabilities })
    }
}
