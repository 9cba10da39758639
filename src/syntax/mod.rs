//! Splitting, templates, names and xdb's own statements, under quoting rules that the caller hands in. No I/O.
//!
//! The user's SQL is never printed back from a syntax tree: a server gets slices of the original text.

mod dialect;
mod fragment;
mod script;
mod select;
mod statement;

pub use dialect::{Blocks, Dialect};
pub use fragment::{Effect, Fragment};
pub use script::{Binding, Script, Splitter, StatementText, Variables, mask_passwords};
pub use select::{Select, SelectItem};
pub use statement::*;
