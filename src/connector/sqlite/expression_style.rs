//! SQLite's spelling of defaults, checks and generated columns.

use super::dialect::DIALECT;
use super::table_model::PRODUCT;
use super::types;
use crate::connector::model::{Clock, Expression, ExpressionStyle};
use crate::syntax::Dialect;
use crate::value::{Column, Type};

pub struct Style;

fn modifiers(clock: Clock) -> &'static str {
    if clock == Clock::Utc { "'now'" } else { "'now', 'localtime'" }
}

impl ExpressionStyle for Style {
    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    fn takes_as_written(&self, expression: &Expression) -> bool {
        expression.origin == Some(PRODUCT)
    }

    fn text(&self, text: &str) -> Option<String> {
        (!text.contains('\0')).then(|| DIALECT.quote_text(text))
    }

    /// An instant is spelled as xdb spells the copied ones, so that the texts compare as the times do.
    fn now(&self, clock: Clock, column: &Column) -> Option<String> {
        let offset = if matches!(column.intended_type(), Type::Instant { .. }) { " || '+00:00'" } else { "" };
        Some(format!("datetime({}){offset}", modifiers(clock)))
    }

    fn today(&self, clock: Clock) -> Option<String> {
        Some(format!("date({})", modifiers(clock)))
    }

    fn new_uuid(&self) -> Option<&'static str> {
        None
    }

    fn char_length(&self, text: &str) -> String {
        format!("length({text})")
    }

    fn byte_length(&self, text: &str) -> String {
        format!("length(CAST({text} AS BLOB))")
    }

    fn has_exact_decimals(&self) -> bool {
        false
    }

    /// A number that neither an integer nor a double would hold is stored as text.
    fn loses_type(&self, column: &Column) -> bool {
        matches!(column.intended_type(), Type::Int { .. } | Type::Decimal { .. } | Type::Bits(_))
            && types::declaration(column) == "TEXT"
    }
}
