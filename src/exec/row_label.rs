//! Names a row in a message.

use crate::value::Batch;

/// Shows the row's `key` cells, such as `id = 7, region = 'eu'`. `names` has the name of each cell of a row.
pub fn row_label(names: &[String], key: impl IntoIterator<Item = usize>, rows: &Batch, row: usize) -> String {
    let cells = key.into_iter().map(|cell| format!("{} = {}", names[cell], rows.get(row, cell).excerpt()));
    cells.collect::<Vec<_>>().join(", ")
}
