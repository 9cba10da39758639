//! The part of a connection's contract that tells a person about the server. No plan depends on it.

use async_trait::async_trait;

use super::{Index, Table, TableSchema, TableSize};
use crate::error::Result;

/// Each call works under an account that may only read the tables. Without a `database`, it takes the current one.
#[async_trait]
pub trait Introspection: Send {
    async fn table_schema(&mut self, table: &Table) -> Result<TableSchema>;

    /// Lists the indexes of all the tables in a database.
    async fn indexes(&mut self, database: Option<&str>) -> Result<Vec<Index>>;

    /// `tables` is not empty. The answer is in any order, and may leave tables out or have others too.
    async fn table_sizes(&mut self, database: Option<&str>, tables: &[String]) -> Result<Vec<TableSize>>;

    async fn server_info(&mut self) -> Result<ServerInfo>;
}

pub struct ServerInfo {
    pub version: String,
    /// The account whose privileges apply, if the server names one.
    pub user: Option<String>,
}
