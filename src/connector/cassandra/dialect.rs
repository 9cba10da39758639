//! The driver's name, and the quoting rules of CQL.

use crate::syntax::{Blocks, Dialect};

pub const NAME: &str = "cassandra";
pub const DIALECT: Dialect = Dialect {
    folds_names: true,
    escape_strings: false,
    slash_comments: true,
    blocks: Blocks::Batch,
    ..Dialect::STANDARD
};

pub fn quote(name: &str) -> String {
    DIALECT.quote_name(name)
}
