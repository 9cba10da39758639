//! PostgreSQL.

use super::Engine;
use crate::syntax::{Blocks, Dialect};

pub static ENGINE: Engine = Engine {
    name: "postgres",
    schemes: &["postgres", "postgresql"],
    dialect: Dialect { folds_names: true, nested_comments: true, blocks: Blocks::Atomic, ..Dialect::STANDARD },
    open: |_| todo!(),
    transactions: true,
    transactional_ddl: true,
    full_sql: true,
    parallel_writes: true,
    lock_clause: " FOR UPDATE",
    default_channels: 1,
};
