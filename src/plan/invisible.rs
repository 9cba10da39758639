//! Lets `SELECT *` fill a table that was created from one with invisible columns, on a server that has none.

use super::Options;
use super::source::{ServerRead, Source};
use crate::connector::{Table, TableColumn};
use crate::error::Result;
use crate::syntax::SelectItem;

/// If the destination shows the same columns as the source table has, invisible ones too, a lone `*` reads them all.
pub async fn with_invisible_columns(source: Source, destination: &Table, options: &Options) -> Result<Source> {
    let Some(server) = source.untransformed_server() else { return Ok(source) };
    let Some((select, table)) = server.select.as_ref().zip(server.table.as_ref()) else { return Ok(source) };
    let is_lone_star = matches!(select.items(), [SelectItem::Star { .. }]) && !select.merges_rows();
    let is_wanted = |(ours, theirs): (&TableColumn, &TableColumn)| {
        let takes_value = !theirs.invisible && (!theirs.generated || !ours.invisible);
        takes_value && ours.column.name.to_lowercase() == theirs.column.name.to_lowercase()
    };
    let fits = table.columns.len() == destination.columns.len()
        && table.columns.iter().zip(&destination.columns).all(is_wanted);
    if !is_lone_star || !fits || !table.columns.iter().any(|column| column.invisible) {
        return Ok(source);
    }
    let names = server.link.dialect().quote_names(table.columns.iter().map(|column| &column.column.name));
    let read = ServerRead::prepare(&server.link, &select.with_items(&names), &options.read_options()).await?;
    // The names have been matched already, and no column is left out.
    Ok(Source::of_server(read, false))
}
