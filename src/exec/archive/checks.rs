//! What the plan assumed of the two tables, asked again for each chunk: a migration may run at any time.

use super::Archiver;
use crate::connector::{Lease, Role};
use crate::error::{Error, Result};
use crate::plan::Side;

pub async fn check_columns(connection: &mut Lease, side: &Side) -> Result<()> {
    if connection.table(&side.table.path).await?.is_some_and(|now| side.is_unchanged(&now)) {
        return Ok(());
    }
    let path = &side.table.path;
    let error = Error::failed(format_args!("the columns, keys or storage of {path} changed during the archive"));
    Err(side.link.with_link_name(error.with_hint("make the two tables alike, and run it again")))
}

impl Archiver<'_> {
    /// Call it between the delete and its commit: only the delete's own lock keeps a new foreign key out.
    pub(super) async fn check_source(&self, source: &mut Lease) -> Result<()> {
        self.plan.check_source(&source.current_hazards(&self.plan.source.table, Role::Source).await?)
    }

    /// Call it after reading the copies back. Under other columns, a wrong value could have read back as equal.
    pub(super) async fn check_destination(&self) -> Result<()> {
        let side = &self.plan.destination;
        let mut reader = self.reader.main().await?;
        self.plan.check_destination(&reader.current_hazards(&side.table, Role::Destination).await?)?;
        check_columns(&mut reader, side).await
    }
}
