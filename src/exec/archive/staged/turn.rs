//! The time for which one connection to the source holds the family's named locks. Only that connection deletes.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::staging::Staging;
use crate::connector::{Lease, RowSink};
use crate::error::{Error, Result};
use crate::exec::archive::locks::RowLocks;
use crate::exec::archive::relatives::{ChildReader, Relatives};
use crate::plan::{Archive, Family, Tie};
use crate::value::Batch;

/// A server takes a moment to free the locks of a connection that has just ended.
const RELEASE_TIME: Duration = Duration::from_secs(2);

pub struct Turn<'a> {
    pub family: &'a Family,
    pub locks: RowLocks,
    pub staging: Box<dyn Staging + 'a>,
}

/// Jobs of every release have to agree on this name.
pub fn lock_name(plan: &Archive) -> String {
    format!("xdb_archive_{}", plan.pair)
}

/// Returns false if another connection has the lock.
pub async fn take_lock(connection: &mut Lease, plan: &Archive) -> Result<bool> {
    let deadline = Instant::now() + RELEASE_TIME;
    while !connection.try_named_lock(&lock_name(plan)).await? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        tokio::time::sleep(RELEASE_TIME / 40).await;
    }
    Ok(true)
}

/// Returns a connection that holds every member's lock, or else the member whose lock is taken.
pub async fn connect_with_locks(family: &Family) -> Result<Result<Lease, &Archive>> {
    let link = &family.root().source.link;
    let mut connection = link.extra().await?;
    for member in &family.members {
        if !take_lock(&mut connection, member).await? {
            return Ok(Err(member));
        }
    }
    let mut other = link.main().await?;
    if other.try_named_lock(&lock_name(family.root())).await? {
        other.abandon();
        // The lock is also free if its connection has just been lost.
        connection.execute("SELECT 1").await?;
        let error =
            Error::failed("this server does not keep a named lock to one connection, which this ARCHIVE relies on");
        return Err(link.with_link_name(error));
    }
    Ok(Ok(connection))
}

impl Turn<'_> {
    /// Reads those of the keys' rows that still match, and their children. Returns, for each tie that no foreign key
    /// declares, the member and the predicates that found its rows.
    pub async fn gather(
        &mut self,
        keys: &Batch,
        locks_rows: bool,
        out: &mut Relatives<'_>,
    ) -> Result<Vec<(usize, String)>> {
        let root = self.family.root();
        for predicate in root.source.key_sets(keys, &Vec::from_iter(0..keys.width()), 0..keys.len())? {
            self.locks.read(&[root.read_matching(&predicate, locks_rows)], &mut out.roots()).await?;
        }
        let mut reader = Children { family: self.family, locks: &mut self.locks, locks_rows, undeclared: Vec::new() };
        out.gather_children(&mut reader).await?;
        Ok(reader.undeclared)
    }

    /// Unless all went well, the server is asked to end the connection, and with it any transaction.
    pub async fn end(self, is_clean: bool) {
        let connection = self.locks.into_connection();
        let link = connection.link().clone();
        if !is_clean {
            connection.abandon();
        }
        self.staging.close().await;
        // If the server cannot be asked, the lock that it still holds makes the next turn wait.
        let _ = link.await_killed_connections().await;
    }
}

struct Children<'a> {
    family: &'a Family,
    locks: &'a mut RowLocks,
    locks_rows: bool,
    undeclared: Vec<(usize, String)>,
}

#[async_trait]
impl ChildReader for Children<'_> {
    async fn read_children(&mut self, member: usize, tie: &Tie, parents: &Batch, out: &mut dyn RowSink) -> Result<()> {
        let side = &self.family.members[member].source;
        for predicate in side.predicates_for(&tie.cells, parents)? {
            self.locks.read(&[side.read_tied(&predicate, self.locks_rows)], out).await?;
            if self.locks_rows && !tie.is_declared {
                self.undeclared.push((member, predicate));
            }
        }
        Ok(())
    }
}
