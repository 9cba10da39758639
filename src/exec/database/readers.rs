//! The statement's connections to the source, which all see one snapshot.

use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use crate::connector::change_log::LogPosition;
use crate::connector::{Lease, Link, Read, RowSink, Transaction};
use crate::error::{Error, Kind, Obstacle, Result};
use crate::exec::context::Context;
use crate::plan::DatabaseCopy;
use crate::sync::lock;

/// Below this size, more readers are not worth a lock on the source, unless `channels` asks for them.
const WORTH_A_LOCK: u64 = 16 << 20;

pub struct Readers {
    free: Mutex<Vec<Reader>>,
    turns: Semaphore,
    /// The snapshot's name, and the connection whose transaction keeps it.
    exported: Mutex<Option<(String, Lease)>>,
    /// The snapshot's place in the source's log, if that was asked for.
    pub mark: Option<LogPosition>,
}

enum Reader {
    /// It may connect again. It imports the exported snapshot for each read, if there is one.
    Link(Arc<Link>),
    /// Its snapshot ends with its connection.
    InSnapshot(Box<Lease>),
}

/// Puts the reader back, even if its read is dropped.
struct Turn<'a>(&'a Readers, Option<Reader>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.free).extend(self.1.take());
    }
}

impl Readers {
    pub async fn open(plan: &DatabaseCopy, channels: usize, is_marked: bool, context: &Context) -> Result<Self> {
        let link = &plan.source.link;
        let forks = || (0..channels).map(|_| Reader::Link(link.fork())).collect();
        if plan.tables.is_empty() || plan.options.database.is_source_idle {
            return Ok(Self::new(forks(), None));
        }
        let mut first = link.extra().await?;
        let readers = if first.can_share_snapshots() {
            let name = first.export_snapshot().await?;
            let mark = if is_marked { Some(first.snapshot_mark().await?) } else { None };
            Self { mark, ..Self::new(forks(), name.map(|name| (name, first))) }
        } else {
            let is_large = plan.tables.iter().map(|table| table.bytes).sum::<u64>() >= WORTH_A_LOCK;
            let has_one_reader = link.exclusive_file().is_some() || (!is_large && plan.options.channels.is_none());
            let (leases, mark) =
                start_together(first, if has_one_reader { 1 } else { channels }, is_marked, context).await?;
            if leases.is_empty() {
                context.notice(format!(
                    "link {} has no snapshots, so each row is copied as it is when it is read",
                    link.name
                ));
                return Ok(Self::new(forks(), None));
            }
            Self {
                mark,
                ..Self::new(leases.into_iter().map(|lease| Reader::InSnapshot(Box::new(lease))).collect(), None)
            }
        };
        check_tables(plan, context).await?;
        Ok(readers)
    }

    fn new(readers: Vec<Reader>, exported: Option<(String, Lease)>) -> Self {
        Self {
            turns: Semaphore::new(readers.len()),
            free: Mutex::new(readers),
            exported: Mutex::new(exported),
            mark: None,
        }
    }

    pub async fn read(&self, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        let _permit = self.turns.acquire().await.map_err(Error::failed)?;
        let mut turn = Turn(self, lock(&self.free).pop());
        match &mut turn.1 {
            None => Err(Error::failed("the source's connections have been closed")),
            Some(Reader::InSnapshot(connection)) => {
                let outcome = connection.read(read, out).await;
                async { outcome.and(connection.release_tables().await) }.await.map_err(explain_lost_snapshot)
            }
            Some(Reader::Link(link)) => {
                let mut connection = link.main().await?;
                let name = lock(&self.exported).as_ref().map(|(name, _)| name.clone());
                let Some(name) = name else { return connection.read(read, out).await };
                connection.import_snapshot(&name).await.map_err(|error| match error.kind() {
                    Kind::Disconnected => error,
                    _ => explain_lost_snapshot(error.with_kind(Kind::StaleSnapshot)),
                })?;
                connection.read(read, out).await.map_err(|error| match error.kind() {
                    Kind::StaleSnapshot => explain_lost_snapshot(error),
                    _ => error,
                })?;
                connection.control(Transaction::Rollback).await
            }
        }
    }

    pub async fn close(&self) {
        let holder = lock(&self.exported).take().map(|(_, holder)| Box::new(holder));
        let readers = std::mem::take(&mut *lock(&self.free));
        let leases = readers
            .into_iter()
            .filter_map(|reader| if let Reader::InSnapshot(lease) = reader { Some(lease) } else { None });
        for mut lease in leases.chain(holder) {
            // If this fails, the lease ends the connection.
            let _ = lease.control(Transaction::Rollback).await;
        }
    }
}

/// No retry can bring a snapshot back.
fn explain_lost_snapshot(error: Error) -> Error {
    if !matches!(error.kind(), Kind::Disconnected | Kind::Transient | Kind::StaleSnapshot) {
        return error;
    }
    error
        .context("the snapshot of the source was lost")
        .with_kind(Kind::Failed)
        .with_hint("run it again with --resume, which takes a new one")
}

/// Returns connections whose snapshots are the same, or none if the server has no snapshots.
async fn start_together(
    mut first: Lease,
    count: usize,
    is_marked: bool,
    context: &Context,
) -> Result<(Vec<Lease>, Option<LogPosition>)> {
    let needs_lock = is_marked && first.marks_need_a_lock();
    let link = first.link().clone();
    let mut leases = vec![first];
    // The last of these takes the lock. They all connect before it does, so that it is held for only a moment.
    while (count > 1 || needs_lock) && leases.len() <= count {
        match link.extra().await {
            Ok(lease) => leases.push(lease),
            Err(error) if error.obstacle() == Some(Obstacle::ConnectionLimit) && !(needs_lock && leases.len() == 1) => {
                break;
            }
            Err(error) => return Err(error),
        }
    }
    let mut locker = if leases.len() > 1 { leases.pop() } else { None };
    if let Some(reason) = match &mut locker {
        Some(locker) => locker.hold_commits().await?,
        None => None,
    } {
        if needs_lock {
            let error =
                Error::new(Kind::Transient, format_args!("xdb cannot find its place in the log, because {reason}"));
            return Err(link.with_link_name(error));
        }
        context
            .notice(format!("xdb reads link {} on one connection, to get one snapshot, because {reason}", link.name));
        leases.truncate(1);
        locker = None;
    }
    for lease in &mut leases {
        if !lease.begin_reading().await? {
            return Ok((Vec::new(), None));
        }
    }
    let mark = if is_marked { Some(leases[0].snapshot_mark().await?) } else { None };
    // If this fails, the lock may have ended before every snapshot had started.
    if let Some(mut locker) = locker {
        locker.release_commits().await?;
    }
    Ok((leases, mark))
}

/// The plan is older than the snapshot, and a column that was added in between would be left behind.
async fn check_tables(plan: &DatabaseCopy, context: &Context) -> Result<()> {
    let source = &plan.source;
    let now = source.link.extra().await?.column_listing(&source.database).await?;
    if let Some((name, _)) = plan.listing.iter().find(|(name, columns)| now.get(*name) != Some(columns)) {
        let error = Error::failed(format_args!("the columns of {name} changed while the copy was starting"));
        return Err(source.link.with_link_name(error.with_hint("run it again")));
    }
    let outside = plan.tables.iter().filter_map(|table| table.read.table.as_ref()).filter(|table| !table.transactional);
    for table in outside {
        context.notice(format!("{} has no transactions, so its rows are not a part of the snapshot", table.path));
    }
    Ok(())
}
