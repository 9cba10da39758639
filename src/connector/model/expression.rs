//! The expressions of defaults, checks, generated columns and indexes.

#[derive(Clone, Debug)]
pub struct Expression {
    /// As the source spells it.
    pub text: String,
    /// This is `None` if the text has anything that no [`Expr`] stands for.
    pub tree: Option<Expr>,
    /// The product that wrote `text`, if that text names nothing but the table's columns and built-in functions.
    pub origin: Option<&'static str>,
}

/// A node has one meaning, whichever engine it came from. Division is missing, because no two engines agree on it.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Null,
    Bool(bool),
    /// In plain decimal notation.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    /// An index into the table's columns.
    Column(usize),
    /// The operator is one of `=`, `<>`, `<`, `<=`, `>` and `>=`.
    Compare(Box<Expr>, &'static str, Box<Expr>),
    /// The operator is one of `+`, `-` and `*`.
    Arithmetic(Box<Expr>, &'static str, Box<Expr>),
    /// The operator is `AND` or `OR`.
    Logic(Box<Expr>, &'static str, Box<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    In(Box<Expr>, Vec<Expr>),
    Like(Box<Expr>, String),
    /// Each condition with its result, and then the result if none holds.
    Case(Vec<(Expr, Expr)>, Box<Expr>),
    Call(Function, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Now(Clock),
    Today(Clock),
    NewUuid,
    Abs,
    Coalesce,
    /// It gives NULL if any argument is NULL.
    Concat,
    CharLength,
    ByteLength,
    /// It removes spaces from both ends.
    Trim,
    /// Engines agree on the case of ASCII letters only.
    Lower,
    /// A cast of text to text, which changes nothing.
    AsText,
    /// A cast of an exact number to one that holds all of it.
    AsNumber,
}

/// Whose wall clock a function reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Session,
    Utc,
}

impl Expr {
    /// Whether it reads a column for which `is_wanted` holds.
    pub fn reads(&self, is_wanted: &dyn Fn(usize) -> bool) -> bool {
        let reads = |expr: &Expr| expr.reads(is_wanted);
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::Text(_) | Self::Bytes(_) => false,
            Self::Column(column) => is_wanted(*column),
            Self::Compare(left, _, right) | Self::Arithmetic(left, _, right) | Self::Logic(left, _, right) => {
                reads(left) || reads(right)
            }
            Self::Not(operand) | Self::IsNull(operand) | Self::Like(operand, _) => reads(operand),
            Self::In(operand, list) => reads(operand) || list.iter().any(reads),
            Self::Case(arms, other) => arms.iter().any(|(when, then)| reads(when) || reads(then)) || reads(other),
            Self::Call(_, arguments) => arguments.iter().any(reads),
        }
    }
}

impl Expression {
    /// Whether it may read a column of `table` for which `is_wanted` holds.
    pub fn mentions(&self, table: &super::TableModel, is_wanted: impl Fn(usize) -> bool) -> bool {
        let is_named = |column: usize| {
            is_wanted(column) && self.text.to_lowercase().contains(&table.column(column).name.to_lowercase())
        };
        match &self.tree {
            Some(tree) => tree.reads(&is_wanted),
            None => (0..table.columns.len()).any(is_named),
        }
    }
}
