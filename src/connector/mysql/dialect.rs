//! The driver's name and its quoting rules.

use crate::syntax::{Blocks, Dialect};

pub const DRIVER_NAME: &str = "mysql";

/// The rules under the default `sql_mode`.
pub const DIALECT: Dialect = Dialect {
    name_quote: '`',
    backslash_escapes: true,
    double_quoted_strings: true,
    escape_strings: false,
    dollar_quotes: false,
    backtick_names: true,
    hash_comments: true,
    dash_comments_need_space: true,
    executable_comments: true,
    blocks: Blocks::None,
    ..Dialect::STANDARD
};

/// The rules for SQL that the server prints, as in `SHOW CREATE TABLE`. Under any `sql_mode`, its strings have single
/// quotes and backslash escapes, so double quotes always enclose a name.
pub const CATALOG_DIALECT: Dialect = Dialect { double_quoted_strings: false, ..DIALECT };
