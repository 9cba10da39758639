//! The driver's name, and the quoting rules of a server with default settings.

use crate::syntax::{Blocks, Dialect};

pub const NAME: &str = "postgres";
pub const DIALECT: Dialect = Dialect {
    folds_names: true,
    needs_escape_strings: true,
    nested_comments: true,
    blocks: Blocks::Atomic,
    ..Dialect::STANDARD
};
