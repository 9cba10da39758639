//! The rows of a user's statement, which arrive as text, as values for display.

use sqlx::postgres::{PgColumn, PgRow};
use sqlx::{Column as _, Row, ValueRef};

use super::types::{self, oid};
use crate::connector::RowSink;
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Type, Value};

/// The result set that is arriving.
#[derive(Default)]
pub struct ResultSet {
    columns: Option<Vec<Column>>,
    batch: Batch,
}

impl ResultSet {
    pub async fn push(&mut self, row: &PgRow, out: &mut dyn RowSink) -> Result<()> {
        if self.columns.is_none() {
            self.batch = Batch::new(row.len());
            out.begin(self.columns.insert(shown_columns(row.columns()))).await?;
        }
        for (at, column) in self.columns.iter().flatten().enumerate() {
            let cell = row.try_get_raw(at).map_err(Error::failed)?;
            if cell.is_null() {
                self.batch.push(Value::Null);
            } else {
                push_shown(&mut self.batch, cell.as_str().map_err(Error::failed)?, &column.ty);
            }
        }
        if self.batch.is_full() { self.flush(out).await } else { Ok(()) }
    }

    pub async fn flush(&mut self, out: &mut dyn RowSink) -> Result<()> {
        if self.batch.is_empty() { Ok(()) } else { out.rows(self.batch.take()).await }
    }
}

pub fn shown_columns(columns: &[PgColumn]) -> Vec<Column> {
    let shown = |column: &PgColumn| match types::oid_of(column) {
        oid @ (oid::BOOL | oid::BYTEA | oid::INT2 | oid::INT4 | oid::INT8 | oid::FLOAT4 | oid::FLOAT8) => {
            types::logical(oid, -1)
        }
        oid @ (oid::NUMERIC | oid::JSON | oid::JSONB) => types::logical(oid, -1),
        _ => Type::TEXT,
    };
    let column = |column| types::shown_array(column).unwrap_or_else(|| Column::new(column.name(), shown(column)));
    columns.iter().map(column).collect()
}

fn push_shown(batch: &mut Batch, text: &str, ty: &Type) {
    let bytes;
    let typed = match ty {
        Type::Bool => Some(Value::Bool(text == "t")),
        Type::Int { .. } => text.parse().ok().map(Value::Int),
        Type::Float { .. } => text.parse().ok().map(Value::Float),
        Type::Double { .. } => text.parse().ok().map(Value::Double),
        Type::Decimal { .. } => Some(Value::Decimal(text)),
        Type::Bytes { .. } => {
            bytes = text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok());
            bytes.as_deref().map(Value::Bytes)
        }
        _ => None,
    };
    batch.push(typed.unwrap_or(Value::Text(text)));
}
