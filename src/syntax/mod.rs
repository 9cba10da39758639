//! Splitting, templates, names and xdb's own statements, under quoting rules that the caller hands in. No I/O.
//!
//! The user's SQL is never printed back from a syntax tree: a server gets slices of the original text.
//! Only [`Lexer`] decides where a string, a comment or a word ends. Ask [`Tokens`] about what it finds.

mod archives;
mod blocks;
mod bound;
mod change;
mod client_command;
mod cursor;
mod databases;
mod dialect;
mod double_byte;
mod dump;
mod effect;
mod fragment;
mod lexer;
mod link_query;
mod operands;
mod parser;
mod quoted;
mod removal;
mod render;
mod script;
mod secrets;
mod select;
mod splitter;
mod statement;
mod statement_text;
mod tables;
mod template;
#[cfg(test)]
mod tests;
mod tokens;
mod verbatim;

pub use dialect::{Blocks, Dialect};
pub use double_byte::DoubleByte;
pub use dump::{DUMP_HEADER_BYTES, check_dump_as_template, starts_like_dump};
pub use effect::Effect;
pub use fragment::{Fragment, Piece, Usage};
pub use lexer::{Lexer, Token, TokenKind};
pub use link_query::LinkQuery;
pub use operands::{Neighbours, Operand, Place};
pub use removal::Removal;
pub use script::Script;
pub use secrets::{MASK, SECRET_WORDS, mask_echoes, mask_for_display, mask_passwords};
pub use select::{Select, SelectItem, may_select_star};
pub use splitter::Splitter;
pub use statement::{
    Archive, Child, Children, CreateAs, CreateLike, DatabaseName, DatabasePair, Insert, InsertVerb, Name, Position,
    Relation, Setting, Show, Statement, Sync, TableName, TablePattern, Task, Verify, flag,
};
pub use statement_text::StatementText;
pub use template::{Binding, Variables, escape_variables};
pub use tokens::{Identifier, TokenList, Tokens};
pub use verbatim::{Part, ScriptRules, StatementKind, Unsplit, VerbatimSplitter};
