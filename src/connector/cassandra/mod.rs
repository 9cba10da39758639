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

use super::{Connection, Connector, Driver, LinkConfig, NewTable};
use crate::error::Result;
use crate::syntax::{Blocks, Dialect};
use crate::value::{Column, Value};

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
    transactions: false,
    transactional_ddl: false,
    full_sql: false,
    parallel_writes: true,
    lock_clause: "",
    default_channels: 4,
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

    fn literal(&self, value: Value<'_>, column: &Column, _dialect: &Dialect) -> Result<String> {
        literal::of_value(value, column)
    }

    fn is_per_partition(&self, column: &Column) -> bool {
        types::Definition::of(column).is_ok_and(|definition| definition.is_static)
    }

    fn create_table(&self, table: &NewTable, _dialect: &Dialect) -> Result<Vec<String>> {
        create::statements(table)
    }
}
