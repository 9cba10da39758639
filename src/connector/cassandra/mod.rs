//! Apache Cassandra and ScyllaDB.

use super::Engine;
use crate::syntax::{Blocks, Dialect};

pub static ENGINE: Engine = Engine {
    name: "cassandra",
    schemes: &["cassandra", "scylla"],
    dialect: Dialect {
        folds_names: true,
        escape_strings: false,
        slash_comments: true,
        blocks: Blocks::Batch,
        ..Dialect::STANDARD
    },
    open: |_| todo!(),
    transactions: false,
    transactional_ddl: false,
    full_sql: false,
    parallel_writes: true,
    lock_clause: "",
    default_channels: 4,
};
