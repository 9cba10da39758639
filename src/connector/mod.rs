//! What xdb needs from a database, and a folder for each kind of database that provides it.
//!
//! All SQL that xdb composes is rendered here. Code outside this module asks a driver's [`Capabilities`], and never
//! its name.

mod block_file;
mod cassandra;
pub mod change_log;
mod config;
mod connection;
mod driver;
mod introspection;
pub mod lake;
mod lease;
mod link;
mod links;
mod login;
pub mod model;
mod mysql;
mod postgres;
mod registry;
mod request;
mod rows;
mod schema;
mod script;
mod spec;
mod spool;
mod sql;
mod sql_log;
mod sqlite;
mod table;
mod tls;
mod watchdog;

pub use block_file::BlockFile;
pub use config::{LinkConfig, Secret};
pub use connection::{
    Catalog, Connection, ConsistentReads, Locking, Maintenance, Replication, RowReader, RowWriter, Snapshots,
};
pub use driver::{Capabilities, Connector, Driver, Filters, WriteBehavior};
pub use introspection::{Introspection, ServerInfo};
pub use lease::Lease;
pub use link::Link;
pub use links::Links;
pub use registry::DRIVERS;
pub use request::*;
pub use rows::{RowSink, RowSource};
pub use schema::*;
pub use script::{CopyData, ScriptLoader, ScriptSink, ScriptStatement};
pub use spec::{LINK_OPTIONS, LinkSpec, parse_duration};
pub use spool::{Replay, Spool, temporary_file_error};
pub use sql::{ALL_ROWS, KeyRange, ScanItem, ScanSource, SortKey, SqlRenderer, TableScan};
pub use sql_log::{SQL_LOG_TARGET, SqlLog};
pub use table::*;
pub use watchdog::{Activity, Remote, Watchdog};
#[cfg(feature = "fuzz")]
pub use {mysql::fuzz as fuzz_binlog, postgres::fuzz as fuzz_pgoutput};
