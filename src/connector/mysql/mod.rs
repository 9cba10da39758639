//! MySQL and MariaDB.

mod cascades;
mod catalog;
mod cell;
mod connection;
mod create;
mod failure;
mod hazards;
mod insert;
mod json;
mod literal;
mod locks;
mod maintenance;
mod options;
mod pending;
mod read;
mod remote;
mod run;
mod session;
mod shape;
mod state;
mod statement;
mod temporal;
mod types;
mod warnings;
mod wire;
mod write;
mod zone;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

use self::options::Endpoint;
use self::session::{Flavor, Session};
use super::{Connection, Connector, Driver, LinkConfig, NewTable, TablePath};
use crate::error::Result;
use crate::syntax::{Blocks, Dialect};
use crate::value::{Column, Value};

pub static DRIVER: Driver = Driver {
    name: "mysql",
    schemes: &["mysql", "mariadb"],
    dialect: Dialect {
        name_quote: '`',
        backslash_escapes: true,
        double_quoted_strings: true,
        escape_strings: false,
        dollar_quotes: false,
        hash_comments: true,
        blocks: Blocks::None,
        ..Dialect::STANDARD
    },
    open,
    transactions: true,
    transactional_ddl: false,
    full_sql: true,
    parallel_writes: true,
    lock_clause: " FOR UPDATE",
    default_channels: 1,
};

struct MySql(Arc<Server>);

/// What a link's connections have in common.
struct Server {
    config: LinkConfig,
    endpoint: Endpoint,
    /// Known from the first connection on.
    flavor: OnceLock<Flavor>,
    zones: zone::Cache,
}

fn open(config: LinkConfig) -> Result<Arc<dyn Connector>> {
    let endpoint = Endpoint::new(&config)?;
    Ok(Arc::new(MySql(Arc::new(Server { config, endpoint, flavor: OnceLock::new(), zones: zone::Cache::default() }))))
}

#[async_trait]
impl Connector for MySql {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.0.endpoint.in_time(Session::open(self.0.clone())).await?))
    }

    fn literal(&self, value: Value<'_>, column: &Column, dialect: &Dialect) -> Result<String> {
        literal::literal(value, column, dialect, &self.0.zones)
    }

    fn exact_text(&self, text: &str) -> Option<String> {
        // Under MariaDB's EMPTY_STRING_IS_NULL, `''` is NULL.
        let text = if text == "''" { "X''" } else { text };
        Some(format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)"))
    }

    fn clone_table(&self, table: &NewTable, model: &TablePath, dialect: &Dialect) -> Option<String> {
        let (guard, name, model) = (table.guard(), table.path.quoted(dialect), model.quoted(dialect));
        Some(format!("CREATE TABLE {guard}{name} LIKE {model}"))
    }

    fn unreadable(&self, column: &Column, dialect: &Dialect) -> Option<String> {
        types::unreadable(column, &dialect.quote_name(&column.name))
    }

    fn create_table(&self, table: &NewTable, dialect: &Dialect) -> Result<Vec<String>> {
        Ok(vec![create::create_table(table, dialect, self.0.flavor.get().copied())])
    }
}
