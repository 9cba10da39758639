//! Compares a table with the plan, since a migration may alter it at any time.

use crate::connector::{Lease, Table};
use crate::error::{Error, Result};
use crate::plan::Target;

/// Fails if a column that is written, or the key, has changed.
pub async fn check_written_columns(connection: &mut Lease, target: &Target) -> Result<()> {
    if !target.link.capabilities().alterable_column_types {
        return Ok(());
    }
    let path = &target.write.table.path;
    if connection.table(path).await?.is_some_and(|now| target.fits(&now)) {
        return Ok(());
    }
    let error = Error::failed(format_args!("the columns or keys of {path} changed after the statement had started"));
    let hint = "check that the source and the destination still match, and run it again with --resume";
    Err(target.link.with_link_name(error.with_hint(hint)))
}

/// Fails if any column or key has changed. `ARCHIVE` needs this, because it must not leave a new column behind.
pub async fn check_whole_table(connection: &mut Lease, planned: &Table) -> Result<()> {
    let path = &planned.path;
    if connection.table(path).await?.is_some_and(|now| planned.is_defined_like(&now)) {
        return Ok(());
    }
    let error = Error::failed(format_args!("the columns, keys or storage of {path} changed during the archive"));
    Err(connection.link().with_link_name(error.with_hint("give the two tables the same columns, and run it again")))
}
