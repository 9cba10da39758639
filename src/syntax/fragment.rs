//! A piece of the user's own SQL. Its variables are bound, but are escaped only once its server is known.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::bound::BoundText;
use super::change::{self, SingleTableChange};
use super::cursor::Cursor;
use super::operands::{self, Neighbours, Operand};
use super::parser;
use super::statement::Statement;
use super::tables::{self, Names, Role};
use super::tokens::Tokens;
use super::{
    Dialect, Effect, Lexer, LinkQuery, Removal, TableName, TokenKind, effect, mask_passwords, removal, render,
};
use crate::error::{Place, Result};

#[derive(Clone)]
pub struct Fragment {
    bound: Arc<BoundText>,
    /// Indexes into the statement's code tokens.
    tokens: Range<usize>,
    names: Arc<Names>,
}

impl Fragment {
    pub(super) fn new(bound: &Arc<BoundText>, tokens: Range<usize>, role: Role) -> Result<Self> {
        let names = tables::find(bound, bound.tokens().slice(tokens.clone()), role)?;
        Ok(Self { bound: bound.clone(), tokens, names: Arc::new(names) })
    }

    fn code(&self) -> Tokens<'_> {
        self.bound.tokens().slice(self.tokens.clone())
    }

    /// The bytes from the first token to the last. They include the statement's own hints, and the markers of a `/*! …
    /// */` that the first or the last token is in.
    fn span(&self) -> Range<usize> {
        let all = self.bound.tokens();
        let Range { mut start, mut end } = all.span(self.tokens.clone());
        let gap_tokens = |gap: Range<usize>| Lexer::new(&all.text[gap], &self.bound.dialect);
        match all.list.get(self.tokens.start.wrapping_sub(1)) {
            None => start = 0,
            Some(previous) => {
                let marker = gap_tokens(previous.end..start).filter(|token| token.kind == TokenKind::CodeStart).last();
                start = marker.map_or(start, |marker| previous.end + marker.start);
            }
        }
        match all.list.get(self.tokens.end) {
            None => end = all.text.len(),
            Some(next) => {
                // There is no code between two code tokens, so a star there belongs to the `*/` that ends `/*! … */`.
                if let Some(first) = gap_tokens(end..next.start).next()
                    && first.kind == TokenKind::Symbol(b'*')
                {
                    end += first.start + "*/".len();
                }
            }
        }
        start..end
    }

    /// Every name in a table's position, in order, except those of CTEs, aliases and table functions.
    /// For a statement that writes, the target comes first. A three-part name of a routine or an index counts too.
    pub fn tables(&self) -> &[TableName] {
        &self.names.tables
    }

    /// Whether it reads `FROM 'path'`, or from one of xdb's own table functions: `read_csv`, `read_jsonl`,
    /// `read_parquet`, `generate_rows`.
    pub fn reads_files(&self) -> bool {
        self.names.names_a_path || (self.names.reads_files && !self.is_update_or_delete())
    }

    /// Each `query('name', 'text')`. One whose name is no link's is a function of the server's own.
    pub fn link_queries(&self) -> Vec<LinkQuery> {
        self.names.link_queries.iter().map(|[link, text]| LinkQuery::new(&self.bound, *link, *text)).collect()
    }

    /// Whether it is an `UPDATE` or a `DELETE`, perhaps after `WITH`.
    pub fn is_update_or_delete(&self) -> bool {
        let code = self.code();
        let is_verb = |at| code.is_any(at, &["UPDATE", "DELETE"]);
        is_verb(0) || (code.is(0, "WITH") && code.top_level().find(|at| code.starts_write(*at)).is_some_and(is_verb))
    }

    pub fn single_table_change(&self) -> Result<SingleTableChange> {
        let mut cursor = Cursor::new(&self.bound);
        cursor.at = self.tokens.start;
        change::parse(cursor, self.tokens.end)
    }

    pub fn effect(&self) -> Effect {
        effect::effect(self.code())
    }

    /// Its effect, and those of the writes that it wraps.
    pub fn effects(&self) -> Vec<Effect> {
        effect::effects(self.code())
    }

    /// Whether running it a second time succeeds, and changes nothing more than the first time did.
    pub fn is_safe_to_repeat(&self) -> bool {
        effect::is_safe_to_repeat(self.code())
    }

    pub fn removal(&self) -> Option<Removal<'_>> {
        removal::removal(&self.bound, self.code(), self.tables())
    }

    /// The old and the new name of each table that it renames.
    pub fn renames(&self) -> Vec<(String, String)> {
        removal::renames(&self.bound, self.code(), self.tables())
    }

    /// Whether it starts with one of these keywords.
    pub fn starts_with(&self, keywords: &[&str]) -> bool {
        self.code().is_any(0, keywords)
    }

    /// Whether any of these words stands outside its strings and comments.
    pub fn mentions(&self, words: &[&str]) -> bool {
        self.code().has_any(words)
    }

    /// Whether it might leave a setting, a user variable or a temporary table on the connection.
    pub fn may_change_session(&self) -> bool {
        effect::may_change_session(self.code())
    }

    /// The text for a server: as written, with link names taken out, the rest of each such name quoted in the
    /// server's way, and values escaped for it. Refuses text that the server would split or quote differently.
    /// It never ends inside a line comment, so more can be appended.
    pub fn render(&self, dialect: &Dialect) -> Result<String> {
        render::for_server(&self.bound, self.span(), &self.names.linked, dialect)
    }

    /// The text for the embedded engine: standard quoting, with link names kept.
    pub fn render_for_engine(&self) -> Result<String> {
        Ok(render::for_engine(&self.bound, self.code()))
    }

    /// The place in the script of a line and a column of [`Self::render_for_engine`], which count from 1.
    pub fn place_for_engine(&self, line: u64, column: u64) -> Option<Place> {
        let mut starts = Vec::new();
        let text =
            render::for_engine_noting(&self.bound, self.code(), &mut |rendered, bound| starts.push((rendered, bound)));
        let line_start: usize = text.split_inclusive('\n').take(line.checked_sub(1)? as usize).map(str::len).sum();
        let (within, _) = text[line_start..].char_indices().nth(column.checked_sub(1)? as usize)?;
        let (_, offset) = starts.into_iter().rfind(|(rendered, _)| *rendered <= line_start + within)?;
        Some(self.bound.position(offset).place())
    }

    /// Each place where one of the `wanted` variables stands inside a string.
    pub fn operands(&self, wanted: impl Fn(&str) -> bool) -> Vec<Operand> {
        operands::find(&self.bound, self.code(), wanted)
    }

    /// What stands around each string whose text is `wanted`.
    pub fn strings(&self, wanted: impl Fn(&str) -> bool) -> Vec<Neighbours> {
        operands::strings(&self.bound, self.code(), wanted)
    }

    /// What a query's value is computed from: the names in its select list, and then all its names.
    pub fn inputs(&self) -> Neighbours {
        operands::inputs(&self.bound, self.code())
    }

    /// The same SQL with other values. Each key is the offset of an [`Operand`].
    pub fn with_values(&self, values: &BTreeMap<usize, String>) -> Self {
        if values.is_empty() {
            return self.clone();
        }
        Self { bound: Arc::new(self.bound.with_values(values)), ..self.clone() }
    }

    /// Like [`Self::with_values`], but returns the whole statement that this fragment is part of.
    pub fn statement_with_values(&self, values: &BTreeMap<usize, String>) -> Result<Statement> {
        parser::parse(self.bound.with_values(values))
    }

    /// For `(SELECT …)` with nothing around it, the query inside.
    pub fn as_subquery(&self) -> Option<Fragment> {
        let code = self.code();
        let encloses_query = query_end(code, 0)? + 1 == code.len();
        encloses_query.then(|| Self { tokens: self.tokens.start + 1..self.tokens.end - 1, ..self.clone() })
    }

    /// An expression, cut at its outermost subqueries.
    pub fn pieces(&self) -> Result<Vec<Piece>> {
        let code = self.code();
        let mut pieces = Vec::new();
        let mut copied = 0;
        let mut at = 0;
        while at < code.len() {
            if let Some(close) = query_end(code, at) {
                let usage = match code.keyword(at.wrapping_sub(1)).as_str() {
                    "EXISTS" => Usage::Exists,
                    "IN" | "ANY" | "SOME" | "ALL" | "ARRAY" => Usage::List,
                    _ => Usage::Scalar,
                };
                let query = Self::new(&self.bound, self.tokens.start + at + 1..self.tokens.start + close, Role::Part)?;
                pieces.push(Piece::Text(render::for_engine(&self.bound, code.slice(copied..at))));
                pieces.push(Piece::Subquery(query, usage));
                copied = close + 1;
                at = close;
            }
            at += 1;
        }
        pieces.push(Piece::Text(render::for_engine(&self.bound, code.slice(copied..code.len()))));
        Ok(pieces)
    }
}

pub enum Piece {
    /// Text that is rendered for the embedded engine.
    Text(String),
    /// A subquery without its parentheses.
    Subquery(Fragment, Usage),
}

/// How an expression uses the result of a subquery.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Scalar,
    Exists,
    List,
}

/// The parenthesis that closes the one at `open`, if they enclose a query. `((SELECT 1) + 2)` only starts with one.
fn query_end(code: Tokens<'_>, open: usize) -> Option<usize> {
    let continues_query = |inner: usize| {
        let ends = |close: usize| code.is_symbol(close + 1, b')');
        let clause = |close: usize| code.is_any(close + 1, &["UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT"]);
        code.closing(inner).is_some_and(|close| ends(close) || clause(close))
    };
    let is_query = code.is_symbol(open, b'(')
        && code.starts_query(open + 1)
        && (open + 1..code.past_open_parentheses(open)).all(continues_query);
    if is_query { code.closing(open) } else { None }
}

impl fmt::Debug for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&mask_passwords(&self.bound.text[self.span()]))
    }
}
