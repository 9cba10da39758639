//! SQLite. Each connection lives on a thread of its own, and rows cross to it a batch at a time.

mod borrowing;
mod catalog;
mod connection;
mod hazards;
mod location;
mod read;
mod settings;
mod sql;
mod types;
mod worker;
mod write;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use self::connection::SqliteConnection;
use self::location::Location;
use super::{Connection, Connector, Driver, LinkConfig, NewTable};
use crate::error::Result;
use crate::syntax::{Blocks, Dialect};
use crate::value::{Column, Value};

pub static DRIVER: Driver = Driver {
    name: "sqlite",
    schemes: &["sqlite"],
    dialect: Dialect {
        escape_strings: false,
        dollar_quotes: false,
        bracket_names: true,
        blocks: Blocks::Trigger,
        implied_database: Some("main"),
        ..Dialect::STANDARD
    },
    open: |config| Ok(Arc::new(Sqlite { location: Arc::new(Location::parse(&config)?), config })),
    transactions: true,
    transactional_ddl: true,
    full_sql: true,
    parallel_writes: false,
    lock_clause: "",
    default_channels: 1,
};

struct Sqlite {
    location: Arc<Location>,
    config: LinkConfig,
}

#[async_trait]
impl Connector for Sqlite {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(SqliteConnection::open(self.location.clone(), self.config.stall_timeout).await?))
    }

    fn exclusive_file(&self) -> Option<PathBuf> {
        Some(self.location.identity())
    }

    fn literal(&self, value: Value<'_>, column: &Column, _dialect: &Dialect) -> Result<String> {
        sql::literal(value, column)
    }

    fn exact_text(&self, text: &str) -> Option<String> {
        Some(format!("{text} COLLATE BINARY"))
    }

    fn seeks_by_row_comparison(&self) -> bool {
        true
    }

    fn create_table(&self, table: &NewTable, _dialect: &Dialect) -> Result<Vec<String>> {
        Ok(vec![sql::create_table(table)])
    }
}
