//! SQLite. Each connection lives on a thread of its own, and rows cross to it a batch at a time.

mod bulk_statement;
mod catalog;
mod connection;
mod control;
mod db;
mod design;
mod dialect;
mod expression_style;
mod hazards;
mod introspection;
mod location;
mod pragmas;
mod read;
mod renderer;
mod schema_writer;
mod schemas;
mod sql;
mod state;
mod table_model;
mod types;
mod worker;
mod write;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use self::connection::SqliteConnection;
use self::dialect::{DIALECT, DRIVER_NAME};
use self::location::Location;
use self::renderer::Renderer;
use super::login::LoginRules;
use super::{Capabilities, Connection, Connector, Driver, Filters, LinkConfig, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::Dialect;

pub static DRIVER: Driver = Driver {
    name: DRIVER_NAME,
    schemes: &["sqlite"],
    dialect: DIALECT,
    open: |config| Ok(Arc::new(Sqlite { location: Arc::new(Location::parse(&config)?), config })),
    logins: LoginRules { ssh_refusal: Some("SQLite opens a file on this machine"), ..LoginRules::URL_ONLY },
    capabilities: Capabilities {
        writes: WriteBehavior::Transactional,
        parallel_writes: false,
        changes_rows: true,
        counted_deletes: true,
        unchecked_foreign_keys: true,
        ttls: false,
        writetimes: false,
        null_tombstones: false,
        generated_id_function: Some("LAST_INSERT_ROWID"),
        consistency_levels: false,
        filters: Filters::AnyColumn,
        or_in_filters: true,
        arrays_in_filters: false,
        relational_queries: true,
        insert_select: true,
        explain: true,
        stale_row_estimates: false,
        key_ranges: true,
        transactional_ddl: true,
        renames_tables: true,
        alterable_column_types: true,
        requires_primary_key: false,
        name_limit: crate::connector::model::NameLimit::None,
        limits_key_length: false,
        zero_dates: false,
        default_channels: 1,
    },
};

struct Sqlite {
    location: Arc<Location>,
    config: LinkConfig,
}

#[async_trait]
impl Connector for Sqlite {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(SqliteConnection::open(self.location.clone(), &self.config).await?))
    }

    fn exclusive_file(&self) -> Option<PathBuf> {
        Some(self.location.identity())
    }

    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(Renderer { dialect, capabilities: &DRIVER.capabilities })
    }
}
