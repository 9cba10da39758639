//! Runs the user's own statements, and shows their results.

use scylla::deserialize::row::ColumnIterator;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::Statement;

use super::cluster::Cluster;
use super::pages::Pages;
use super::read::{collect_cells, columns_of, types_of};
use super::{cell, failure};
use crate::connector::RowSink;
use crate::error::{Error, Result};
use crate::value::Batch;

/// Runs a statement that only reads, and so is safe to repeat.
pub async fn query(cluster: &Cluster, cql: &str, out: &mut dyn RowSink) -> Result<()> {
    let mut pages = Pages::new(cluster, Statement::new(cql));
    let Some(first) = pages.next().await? else { return Ok(()) };
    show_first_page(first, out).await?;
    while let Some(page) = pages.next().await? {
        page.warnings().for_each(|warning| out.notice(warning));
        show_rows(&page, out).await?;
    }
    Ok(())
}

/// Runs any other statement. It is never repeated.
pub async fn change(cluster: &Cluster, cql: &str, out: &mut dyn RowSink) -> Result<()> {
    let result = cluster.query_unpaged(cql).await.map_err(failure::of_statement)?;
    if result.is_rows() {
        return show_first_page(result.into_rows_result().map_err(Error::failed)?, out).await;
    }
    result.warnings().for_each(|warning| out.notice(warning));
    Ok(())
}

async fn show_first_page(page: QueryRowsResult, out: &mut dyn RowSink) -> Result<()> {
    page.warnings().for_each(|warning| out.notice(warning));
    out.begin(&columns_of(page.column_specs().as_slice())?).await?;
    show_rows(&page, out).await
}

async fn show_rows(page: &QueryRowsResult, out: &mut dyn RowSink) -> Result<()> {
    let types = types_of(page.column_specs().as_slice())?;
    let mut batch = Batch::new(types.len());
    let mut scratch = String::new();
    let mut cells = Vec::new();
    for row in page.rows::<ColumnIterator<'_, '_>>().map_err(Error::failed)? {
        collect_cells(&mut cells, row.map_err(Error::failed)?)?;
        types.iter().zip(&cells).for_each(|(ty, cell)| batch.push(cell::for_display(ty, *cell, &mut scratch)));
    }
    if batch.is_empty() { Ok(()) } else { out.rows(batch).await }
}
