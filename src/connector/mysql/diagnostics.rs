//! The warnings and the row count of the user's last statement. xdb's own queries overwrite the server's copy.

use super::record::Warning;
use crate::connector::RowSink;
use crate::error::Result;
use crate::value::{Batch, Column, Type, Value};

#[derive(Default)]
pub struct Diagnostics {
    pub warnings: Vec<Warning>,
    pub row_count: i64,
    /// The server may hold warnings that are not the next statement's.
    pub stale: bool,
}

impl Diagnostics {
    /// Answers `SHOW WARNINGS`.
    pub async fn show_warnings(&self, out: &mut dyn RowSink) -> Result<()> {
        show(self.warnings.iter().collect(), out).await
    }

    /// Answers `SHOW ERRORS`.
    pub async fn show_errors(&self, out: &mut dyn RowSink) -> Result<()> {
        show(self.warnings.iter().filter(|warning| warning.level == "Error").collect(), out).await
    }
}

async fn show(warnings: Vec<&Warning>, out: &mut dyn RowSink) -> Result<()> {
    let columns = [("Level", Type::TEXT), ("Code", Type::unsigned(16)), ("Message", Type::TEXT)];
    out.begin(&columns.map(|(name, ty)| Column::new(name, ty))).await?;
    let mut batch = Batch::new(3);
    for warning in warnings {
        let number = Value::Int(warning.number.into());
        batch.push_row([Value::Text(&warning.level), number, Value::Text(&warning.message)]);
    }
    if batch.is_empty() { Ok(()) } else { out.rows(batch).await }
}
