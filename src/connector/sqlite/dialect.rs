//! The driver's name and its quoting rules.

use crate::connector::TablePath;
use crate::syntax::{Blocks, Dialect};

pub const DRIVER_NAME: &str = "sqlite";

pub const DIALECT: Dialect = Dialect {
    escape_strings: false,
    dollar_quotes: false,
    bracket_names: true,
    backtick_names: true,
    blocks: Blocks::Trigger,
    implied_database: Some("main"),
    ..Dialect::STANDARD
};

pub fn database_of(path: &TablePath) -> &str {
    path.database.as_deref().unwrap_or("main")
}
