//! MySQL and MariaDB.

use super::Engine;
use crate::syntax::{Blocks, Dialect};

pub static ENGINE: Engine = Engine {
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
    open: |_| todo!(),
    transactions: true,
    transactional_ddl: false,
    full_sql: true,
    parallel_writes: true,
    lock_clause: " FOR UPDATE",
    default_channels: 1,
};
