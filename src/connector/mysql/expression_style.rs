//! MySQL's spelling of defaults, checks and generated columns.

use super::dialect::{CATALOG_DIALECT, DIALECT};
use super::flavor::Flavor;
use super::types;
use crate::connector::model::{Clock, Expression, ExpressionStyle};
use crate::syntax::{Dialect, TokenKind, TokenList};
use crate::value::{Column, Type, Value};

/// MySQL and MariaDB agree on these functions, and on the keywords that may stand before a parenthesis.
const SHARED_CALLS: [&str; 36] = [
    "abs",
    "and",
    "between",
    "case",
    "ceiling",
    "char_length",
    "coalesce",
    "concat",
    "concat_ws",
    "else",
    "floor",
    "greatest",
    "if",
    "ifnull",
    "in",
    "lcase",
    "least",
    "left",
    "length",
    "like",
    "lower",
    "mod",
    "month",
    "not",
    "nullif",
    "octet_length",
    "or",
    "replace",
    "right",
    "round",
    "substr",
    "then",
    "trim",
    "ucase",
    "upper",
    "when",
];

pub struct Style(pub Flavor);

impl Style {
    fn expression(&self, sql: String) -> Option<String> {
        self.0.has_expression_defaults().then_some(sql)
    }
}

impl ExpressionStyle for Style {
    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    fn takes_as_written(&self, expression: &Expression) -> bool {
        let list = TokenList::new(&expression.text, &CATALOG_DIALECT);
        let tokens = list.tokens();
        let is_call = |at: &usize| tokens.kind(*at) == Some(TokenKind::Word) && tokens.is_symbol(at + 1, b'(');
        let is_shared = (0..tokens.len()).filter(is_call).all(|at| tokens.is_any(at, &SHARED_CALLS));
        let is_family = matches!(expression.origin, Some("MySQL" | "MariaDB"));
        let is_local = !tokens.has_any(&["ROW", "nextval", "COLLATE"]);
        is_family && is_local && (is_shared || expression.origin == Some(self.0.product()))
    }

    fn text(&self, text: &str) -> Option<String> {
        Some(DIALECT.quote_text(text).replace('\0', "\\0"))
    }

    /// Definitions are sent with the session in UTC, and other engines' instants are kept as their time in UTC.
    fn instant(&self, micros: i64) -> String {
        Value::DateTime(micros).to_text()
    }

    fn now(&self, clock: Clock, column: &Column) -> Option<String> {
        let (digits, is_timestamp) = match column.intended_type() {
            Type::Instant { digits, range } => (*digits, *range == types::INSTANTS),
            Type::DateTime { digits, .. } => (*digits, false),
            _ => (0, false),
        };
        match clock {
            Clock::Utc if !is_timestamp => self.expression(format!("utc_timestamp({digits})")),
            _ => Some(format!("CURRENT_TIMESTAMP({digits})")),
        }
    }

    fn today(&self, clock: Clock) -> Option<String> {
        self.expression(if clock == Clock::Utc { "utc_date()" } else { "curdate()" }.to_owned())
    }

    fn new_uuid(&self) -> Option<&'static str> {
        self.0.has_expression_defaults().then_some("uuid()")
    }

    fn concat(&self, parts: &[String]) -> String {
        format!("concat({})", parts.join(", "))
    }

    fn loses_type(&self, column: &Column) -> bool {
        matches!(column.intended_type(), Type::Decimal { precision, scale, .. } if super::ddl::decimal(*precision, *scale).is_none())
    }
}
