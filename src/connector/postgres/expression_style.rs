//! PostgreSQL's spelling of defaults, checks and generated columns.

use super::dialect::DIALECT;
use super::literal::quote;
use super::table_model::PRODUCT;
use super::version::Version;
use crate::connector::model::{Clock, Expression, ExpressionStyle};
use crate::syntax::Dialect;
use crate::value::{Column, Type};

pub struct Style(pub Version);

impl ExpressionStyle for Style {
    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    fn takes_as_written(&self, expression: &Expression) -> bool {
        expression.origin == Some(PRODUCT)
    }

    fn text(&self, text: &str) -> Option<String> {
        (!text.contains('\0')).then(|| quote(text))
    }

    fn bytes(&self, bytes: &[u8]) -> String {
        quote(&format!("\\x{}", hex::encode(bytes)))
    }

    /// A single bit becomes a boolean.
    fn bits(&self, digits: &str, count: u8) -> Option<String> {
        let bits: u64 = digits.parse().ok()?;
        Some(format!("'{bits:00$b}'", count.into()))
    }

    fn now(&self, clock: Clock, column: &Column) -> Option<String> {
        Some(match (column.intended_type(), clock) {
            (Type::Instant { .. }, _) => "CURRENT_TIMESTAMP".to_owned(),
            (Type::DateTime { .. }, Clock::Session) => "LOCALTIMESTAMP".to_owned(),
            (Type::DateTime { .. }, Clock::Utc) => "now() AT TIME ZONE 'UTC'".to_owned(),
            _ => "to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS')".to_owned(),
        })
    }

    fn today(&self, clock: Clock) -> Option<String> {
        Some(if clock == Clock::Utc { "(now() AT TIME ZONE 'UTC')::date" } else { "CURRENT_DATE" }.to_owned())
    }

    fn new_uuid(&self) -> Option<&'static str> {
        self.0.has_random_uuids().then_some("gen_random_uuid()")
    }

    fn widened(&self, integer: &str) -> String {
        format!("({integer})::bigint")
    }
}
