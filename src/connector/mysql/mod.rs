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
mod renderer;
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
use super::{Capabilities, Connection, Connector, Driver, Filters, LinkConfig, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::{Blocks, Dialect};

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
    capabilities: Capabilities {
        writes: WriteBehavior::Transactional,
        parallel_writes: true,
        counted_deletes: true,
        ttls: false,
        writetimes: false,
        consistency_levels: false,
        filters: Filters::AnyColumn,
        or_in_filters: true,
        relational_queries: true,
        insert_select: true,
        explain: true,
        key_ranges: true,
        transactional_ddl: false,
        alterable_column_types: true,
        requires_primary_key: false,
        default_channels: 1,
    },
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

    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(renderer::Renderer { dialect, server: self.0.clone() })
    }
}
