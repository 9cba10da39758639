//! The schema model: what a database has besides its rows, in terms that every driver shares.
//!
//! A driver reads its catalog in two forms. [`TableModel`] says what a table means, and any driver can design a table
//! from it. [`SchemaObject`] has the server's own statements, which only a server of the same family can run.

mod contract;
mod design;
mod expression;
mod names;
mod object;
mod parse;
mod table;
mod translate;

pub use contract::{Defined, Dependent, SchemaWriter, Schemas};
pub use design::{Design, Finding, Outcome, foreign_key_clause};
pub use expression::{Clock, Expr, Expression, Function};
pub use names::{NameLimit, Namespace};
pub use object::{Fallback, NativeSchema, Phase, SchemaObject, names_database, relation_id, relations_used_by};
pub use parse::ExpressionRules;
pub use table::{
    Check, Collation, ColumnModel, Counter, ForeignKeyModel, Generated, IndexKey, IndexModel, IndexPart, TableModel,
    references,
};
pub use translate::{ExpressionStyle, Translator};
