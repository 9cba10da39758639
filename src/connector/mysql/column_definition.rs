//! Reads one element of `SHOW CREATE TABLE` into the schema model: a column, an index or a check.

use super::dialect::CATALOG_DIALECT;
use super::flavor::Flavor;
use super::types;
use crate::connector::IndexKind;
use crate::connector::model::{
    Check, Clock, Collation, Counter, ExpressionRules, Function, Generated, IndexKey, IndexModel, IndexPart, Outcome,
    TableModel,
};
use crate::syntax::{TokenKind, Tokens};

const FUNCTIONS: &[(&str, Function)] = &[
    ("current_timestamp", Function::Now(Clock::Session)),
    ("now", Function::Now(Clock::Session)),
    ("utc_timestamp", Function::Now(Clock::Utc)),
    ("curdate", Function::Today(Clock::Session)),
    ("utc_date", Function::Today(Clock::Utc)),
    ("uuid", Function::NewUuid),
    ("ifnull", Function::Coalesce),
    ("concat", Function::Concat),
    ("length", Function::ByteLength),
    ("lcase", Function::Lower),
];

/// Each of these ends the expression of a default.
const AFTER_DEFAULT: [&str; 10] = [
    "ON",
    "COMMENT",
    "CHECK",
    "AUTO_INCREMENT",
    "INVISIBLE",
    "WITHOUT",
    "STORAGE",
    "COLUMN_FORMAT",
    "SRID",
    "REFERENCES",
];

pub struct ElementReader {
    rules: ExpressionRules,
    /// The value of the table's `AUTO_INCREMENT` option.
    next_id: i128,
}

impl ElementReader {
    pub fn new(flavor: Flavor, next_id: i128) -> Self {
        let dialect = || Box::new(sqlparser::dialect::MySqlDialect {}) as _;
        Self { rules: ExpressionRules { product: flavor.product(), dialect, functions: FUNCTIONS }, next_id }
    }

    pub fn column(&self, tokens: Tokens<'_>, index: usize, model: &mut TableModel) {
        let attribute = |words: &[&str]| tokens.top_level().find(|at| *at > 1 && tokens.are(*at, words));
        let enclosed = |open: usize| Some(tokens.source(open + 1..tokens.closing(open)?));
        let parse = |text: &str| self.rules.parse(text, &model.table);
        let column = &model.table.columns[index].column;
        let facts = &mut model.columns[index];

        facts.default = attribute(&["DEFAULT"]).map(|at| {
            let end = tokens.top_level().find(|end| *end > at && tokens.is_any(*end, &AFTER_DEFAULT));
            parse(tokens.source(at + 1..end.unwrap_or(tokens.len())))
        });
        // The columns of system versioning are generated `AS ROW START`, with no expression.
        facts.generated = attribute(&["GENERATED", "ALWAYS", "AS"]).map(|at| Generated {
            expression: parse(enclosed(at + 3).unwrap_or(tokens.source(at + 3..at + 5))),
            is_stored: attribute(&["STORED"]).is_some(),
        });
        facts.counter = attribute(&["AUTO_INCREMENT"]).map(|_| Counter { next: self.next_id, step: 1 });
        facts.updates_to_now = attribute(&["ON", "UPDATE"]).is_some();
        facts.comment = attribute(&["COMMENT"]).and_then(|at| text_at(tokens, at + 1));
        facts.is_flag = column.native.as_ref().is_some_and(|native| native.name == "tinyint(1)");
        facts.is_unsigned = column.native.as_ref().is_some_and(|native| native.name.ends_with(" unsigned"));

        if let Some(name) = types::collation(column).filter(|_| matches!(column.ty, crate::value::Type::Text(_))) {
            facts.collation =
                Collation { ignores_case: name.ends_with("_ci"), ignores_trailing_spaces: !types::is_no_pad(name) };
        }
        // MariaDB's JSON is text with a check, which the type stands for.
        if let Some(text) = attribute(&["CHECK"]).and_then(|at| enclosed(at + 1))
            && !(column.ty == crate::value::Type::Json && text == format!("json_valid({})", tokens.spelling(0)))
        {
            model.checks.push(Check { name: column.name.clone(), expression: parse(text) });
        }
    }

    /// Reads `CONSTRAINT name CHECK (expression) [NOT ENFORCED]`.
    pub fn check(&self, tokens: Tokens<'_>, model: &mut TableModel) -> Option<()> {
        let name = tokens.identifier(1)?.text;
        let close = tokens.closing(3)?;
        if tokens.are(close + 1, &["NOT", "ENFORCED"]) {
            model.note_unmapped(Outcome::LeftOut, "check", &name, "the source does not enforce it");
        } else {
            model.checks.push(Check { name, expression: self.rules.parse(tokens.source(4..close), &model.table) });
        }
        Some(())
    }

    /// Reads `[PRIMARY | UNIQUE | FULLTEXT | …] KEY [name] (parts) [options]`.
    pub fn index(&self, tokens: Tokens<'_>, text: &str, model: &mut TableModel) -> Option<()> {
        let open = (0..tokens.len()).find(|at| tokens.is_symbol(*at, b'('))?;
        let close = tokens.closing(open)?;
        let ranges = tokens.split(open + 1..close, |at| tokens.is_symbol(at, b','));
        let parts =
            ranges.into_iter().map(|range| self.index_part(tokens.slice(range), model)).collect::<Option<_>>()?;
        let first = tokens.keyword(0);
        let kind = match first.as_str() {
            "PRIMARY" => IndexKind::Primary,
            "UNIQUE" => IndexKind::Unique,
            _ => IndexKind::Plain,
        };
        let name = if kind == IndexKind::Primary { first.clone() } else { tokens.identifier(open - 1)?.text };
        let method = matches!(first.as_str(), "FULLTEXT" | "SPATIAL" | "VECTOR").then_some(first);
        let index = IndexModel { method, definition: text.to_owned(), ..IndexModel::new(name, kind, parts) };
        if tokens.slice(close..tokens.len()).has_any(&["INVISIBLE", "IGNORED", "COMMENT", "PARSER"]) {
            let reason = format!("it is created without {}", tokens.source(close + 1..tokens.len()));
            model.note_unmapped(Outcome::Changed, index.noun(), &index.name, reason);
        }
        model.indexes.push(index);
        Some(())
    }

    fn index_part(&self, tokens: Tokens<'_>, model: &TableModel) -> Option<IndexPart> {
        let descending = tokens.is(tokens.len() - 1, "DESC");
        if let Some(close) = tokens.closing(0) {
            let key = IndexKey::Expression(self.rules.parse(tokens.source(1..close), &model.table));
            return Some(IndexPart { key, prefix: None, descending });
        }
        let key = IndexKey::Column(model.table.column_index(&tokens.identifier(0)?.text)?);
        Some(IndexPart { key, prefix: tokens.spelling(2).parse().ok(), descending })
    }
}

/// Returns the content of the string at `at`.
pub fn text_at(tokens: Tokens<'_>, at: usize) -> Option<String> {
    let spelling = tokens.spelling(at).strip_prefix('\'')?.strip_suffix('\'')?;
    Some(types::unescape(spelling))
}

/// Whether a string in the definition may have lost a character: the catalog is in utf8mb3, and shows `?` for an emoji.
pub fn may_hide_characters(definition: &str) -> bool {
    let is_text = |token: &crate::syntax::Token| matches!(token.kind, TokenKind::Text { .. });
    let mut strings = crate::syntax::Lexer::new(definition, &CATALOG_DIALECT).filter(is_text);
    strings.any(|token| definition[token.range()].contains(['?', char::REPLACEMENT_CHARACTER]))
}
