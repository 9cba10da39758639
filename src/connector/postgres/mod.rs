//! PostgreSQL. Rows leave through binary `COPY`, and arrive through `COPY` unless they need an `INSERT`.

mod catalog;
mod codec;
mod connection;
mod copy_in;
mod create;
mod decode;
mod encode;
mod errors;
mod hazards;
mod insert;
mod limits;
mod notation;
mod notices;
mod read;
mod remote;
mod renderer;
mod run;
mod sequences;
mod server;
mod session;
mod shape;
mod state;
#[cfg(test)]
mod tests;
mod types;
mod write;

use std::sync::Arc;

use async_trait::async_trait;

use super::{Capabilities, Connection, Connector, Driver, Filters, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::{Blocks, Dialect};
use server::Server;
use session::Session;

const NAME: &str = "postgres";
const DIALECT: Dialect =
    Dialect { folds_names: true, nested_comments: true, blocks: Blocks::Atomic, ..Dialect::STANDARD };

pub static DRIVER: Driver = Driver {
    name: NAME,
    schemes: &["postgres", "postgresql"],
    dialect: DIALECT,
    open: |config| Ok(Arc::new(Server::new(&config)?)),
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
        transactional_ddl: true,
        alterable_column_types: true,
        requires_primary_key: false,
        default_channels: 1,
    },
};

#[async_trait]
impl Connector for Server {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.in_time(Session::open(self.clone())).await?))
    }

    fn renderer(&self, dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(renderer::Renderer { dialect })
    }
}
