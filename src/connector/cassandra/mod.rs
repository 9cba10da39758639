//! Apache Cassandra and ScyllaDB.

mod address;
mod bind;
mod catalog;
mod clock;
mod cluster;
mod connection;
mod create;
mod duration;
mod failure;
mod json;
mod literal;
mod number;
mod numeric_json;
mod order;
mod pages;
mod read;
mod refusal;
mod renderer;
mod scalar;
mod stamps;
mod statements;
mod tls;
mod tokens;
mod type_parser;
mod types;
mod wire;
mod write;

use std::sync::Arc;

use async_trait::async_trait;

use super::{Capabilities, Connection, Connector, Driver, Filters, LinkConfig, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::{Blocks, Dialect};

pub static DRIVER: Driver = Driver {
    name: "cassandra",
    schemes: &["cassandra", "scylla"],
    dialect: Dialect {
        folds_names: true,
        escape_strings: false,
        slash_comments: true,
        blocks: Blocks::Batch,
        ..Dialect::STANDARD
    },
    open,
    capabilities: Capabilities {
        writes: WriteBehavior::Upsert,
        parallel_writes: true,
        counted_deletes: false,
        ttls: true,
        writetimes: true,
        consistency_levels: true,
        filters: Filters::PrimaryKeyOnly,
        or_in_filters: false,
        relational_queries: false,
        insert_select: false,
        explain: false,
        key_ranges: false,
        transactional_ddl: false,
        alterable_column_types: false,
        requires_primary_key: true,
        default_channels: 4,
    },
};

struct Cassandra(Arc<cluster::Sessions>);

fn open(config: LinkConfig) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Cassandra(Arc::new(cluster::Sessions::new(config)?))))
}

fn quote(name: &str) -> String {
    DRIVER.dialect.quote_name(name)
}

#[async_trait]
impl Connector for Cassandra {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(connection::CqlConnection::open(self.0.clone()).await?))
    }

    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(renderer::Renderer { dialect })
    }
}
