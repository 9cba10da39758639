//! SQLite.

use super::Engine;
use crate::syntax::{Blocks, Dialect};

pub static ENGINE: Engine = Engine {
    name: "sqlite",
    schemes: &["sqlite"],
    dialect: Dialect {
        escape_strings: false,
        dollar_quotes: false,
        bracket_names: true,
        blocks: Blocks::Trigger,
        ..Dialect::STANDARD
    },
    open: |_| todo!(),
    transactions: true,
    transactional_ddl: true,
    full_sql: true,
    parallel_writes: false,
    lock_clause: "",
    default_channels: 1,
};
