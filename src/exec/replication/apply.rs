//! Gathers changes, and writes them to the destination in one transaction with the position.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Replicator;
use super::cascade::{Cascader, Pending};
use super::claim::Claim;
use super::net::{Conflict, Net};
use super::write::TableWriter;
use crate::connector::change_log::{Change, RowChanges, RowKind};
use crate::connector::{Lease, Link, LockLimits, Transaction, WriteBehavior};
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::destination::check_written_columns;
use crate::journal::Counts;
use crate::plan::replication::{Head, Replication, TableRoute};

/// Changes are written once they take this much memory.
const NET_BYTES: usize = 8 << 20;
/// The server ends the transaction of a process that has frozen, so that another can take its place.
const SILENCE: Duration = Duration::from_secs(15);
const KEEP_ALIVE: Duration = Duration::from_secs(2);

pub struct Applier<'a> {
    plan: &'a Replication,
    routes: &'a [TableRoute],
    link: Arc<Link>,
    claim: Arc<Claim>,
    context: Context,
    /// The destination's transaction, from the first write on.
    connection: Option<Lease>,
    last_statement: Instant,
    nets: BTreeMap<usize, Net>,
    bytes: usize,
    written_bytes: usize,
    /// These follow the nets. No change that came after them is in the net of a table that they can reach.
    cascades: Pending,
    /// For each table, whether its copy has the present changes already.
    copied: Vec<bool>,
    written_tables: BTreeSet<usize>,
    /// The source's inserts, updates and deletes in this batch.
    counts: [u64; 3],
    has_changes: bool,
    /// The stored head, where a destination without transactions has to note that it is being written.
    noted: Option<Head>,
    /// The destination has no transactions, and may have these changes already.
    pub is_replaying: bool,
    /// Each of the source's transactions is a batch of its own, until the one that reuses a deleted row's key.
    is_stepping: Arc<AtomicBool>,
    ends_stepping: bool,
}

impl<'a> Applier<'a> {
    pub fn new(replicator: &Replicator<'a>, routes: &'a [TableRoute], link: Arc<Link>) -> Self {
        let Replicator { plan, claim, head, is_stepping, context, .. } = replicator;
        let must_note =
            link.capabilities().writes != WriteBehavior::Transactional && plan.options.sync.keeps_extra_rows;
        Self {
            plan,
            routes,
            link,
            claim: claim.clone(),
            context: context.clone(),
            connection: None,
            last_statement: Instant::now(),
            nets: BTreeMap::new(),
            bytes: 0,
            written_bytes: 0,
            cascades: Pending::default(),
            copied: vec![false; routes.len()],
            written_tables: BTreeSet::new(),
            counts: [0; 3],
            has_changes: false,
            noted: must_note.then(|| head.clone()),
            is_replaying: head.is_ahead,
            is_stepping: is_stepping.clone(),
            ends_stepping: false,
        }
    }

    pub fn has_changes(&self) -> bool {
        self.has_changes
    }

    /// Whether the batch should end at the next commit of the source.
    pub fn must_end(&self) -> bool {
        self.written_bytes + self.bytes >= NET_BYTES || self.is_stepping.load(Ordering::Relaxed)
    }

    fn keeps_history(&self) -> bool {
        self.plan.options.sync.keeps_extra_rows
    }

    pub async fn take(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Notice(text) => self.context.notice(text),
            Change::Copied(copied) => {
                if !self.cascades.is_empty() {
                    self.flush().await?;
                }
                self.copied = copied;
            }
            Change::Truncate(_) if self.keeps_history() => {}
            Change::Truncate(table) => {
                if self.cascades.reaches(table) {
                    self.flush().await?;
                }
                self.net(table).truncate();
                self.has_changes = true;
            }
            Change::Rows(changes) => self.take_rows(&changes).await?,
        }
        if self.bytes >= NET_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn take_rows(&mut self, changes: &RowChanges) -> Result<()> {
        let (table, kind, routes) = (changes.table, changes.kind, self.routes);
        let is_dropped = kind == RowKind::Delete && self.keeps_history();
        for row in (0..changes.rows.len()).step_by(if kind == RowKind::Update { 2 } else { 1 }) {
            // A row that is deleted by its key is gone whether that comes before the cascades or after them.
            let commutes =
                kind == RowKind::Delete && !routes[table].logged.key.is_empty() && !self.cascades.has_updates();
            if self.cascades.reaches(table) && !commutes {
                self.flush().await?;
            }
            if !is_dropped {
                let net = self.net(table);
                let before = net.bytes();
                let mut taken = net.take(changes, row);
                if taken == Err(Conflict::Taken) && kind == RowKind::Insert && self.keeps_history() {
                    taken = self.take_reused_key(changes, row)?;
                }
                self.bytes += self.net(table).bytes() - before;
                // MySQL 9.6 logs the delete of a row twice if a cascade leads back to it.
                if taken == Err(Conflict::Missing) && kind == RowKind::Delete {
                    continue;
                }
                taken.map_err(|conflict| {
                    let writer = self.writer(table);
                    match conflict {
                        Conflict::Missing => writer.drifted(),
                        Conflict::Taken => writer.taken(&changes.rows, row + usize::from(kind == RowKind::Update)),
                    }
                })?;
                self.counts[kind as usize] += 1;
                self.has_changes = true;
            }
            if changes.cascades {
                self.bytes += self.cascades.add(routes, changes, row);
                self.has_changes |= !self.cascades.is_empty();
            }
        }
        Ok(())
    }

    /// A deleted row belongs to the history if it was ever committed. Only single transactions show whether it was.
    fn take_reused_key(&mut self, changes: &RowChanges, row: usize) -> Result<Result<(), Conflict>> {
        if !self.is_stepping.swap(true, Ordering::Relaxed) {
            return Err(Error::new(
                Kind::Transient,
                "the source has reused a key, so xdb applies its transactions one by one",
            ));
        }
        let net = self.net(changes.table);
        let taken = if net.forget_unstored(&changes.rows, row) { net.take(changes, row) } else { Err(Conflict::Taken) };
        self.ends_stepping = true;
        Ok(taken)
    }

    fn net(&mut self, table: usize) -> &mut Net {
        let logged = &self.routes[table].logged;
        self.nets.entry(table).or_insert_with(|| {
            let stored = (0..logged.columns.len()).filter(|cell| !logged.generated[*cell]);
            let identity = if logged.key.is_empty() { stored.collect() } else { logged.key.clone() };
            Net::new(logged.columns.len(), identity, !logged.key.is_empty())
        })
    }

    fn writer(&self, table: usize) -> TableWriter<'a> {
        TableWriter { route: &self.routes[table], keeps_history: self.keeps_history(), is_replaying: self.is_replaying }
    }

    async fn begin(&mut self) -> Result<Lease> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        let mut connection = self.link.main().await?;
        connection.control(Transaction::Begin).await?;
        connection.limit_locks(LockLimits { wait: None, silence: SILENCE }).await?;
        if let Some(sql) = self.link.renderer().defer_checks().filter(|_| self.has_changes) {
            connection.execute(sql).await?;
        }
        Ok(connection)
    }

    async fn flush(&mut self) -> Result<()> {
        let mut connection = self.begin().await?;
        // No rollback can undo what a process without the claim would write there.
        if self.link.capabilities().writes != WriteBehavior::Transactional {
            self.claim.hold(&mut connection).await?;
        }
        let nets = std::mem::take(&mut self.nets);
        if let Some(head) = self.noted.clone().filter(|_| !nets.is_empty()) {
            for (table, net) in &nets {
                self.writer(*table).refuse_reused_keys(net, &mut connection).await?;
            }
            self.claim.save_head(&mut connection, &Head { is_ahead: true, ..head }).await?;
        }
        for (table, net) in nets {
            self.writer(table).write(net, &mut connection).await?;
            self.written_tables.insert(table);
        }
        let cascader = Cascader {
            routes: self.routes,
            plan: self.plan,
            copied: &self.copied,
            connection: &mut connection,
            written_tables: &mut self.written_tables,
        };
        cascader.run(std::mem::take(&mut self.cascades)).await?;
        self.written_bytes += std::mem::take(&mut self.bytes);
        (self.connection, self.last_statement) = (Some(connection), Instant::now());
        Ok(())
    }

    /// Call it often while the source is slow to send the rest of a transaction.
    pub async fn keep_alive(&mut self) -> Result<()> {
        if let Some(connection) = self.connection.as_mut().filter(|_| self.last_statement.elapsed() >= KEEP_ALIVE) {
            self.last_statement = Instant::now();
            self.claim.hold(connection).await?;
        }
        Ok(())
    }

    /// After an error of kind `Disconnected`, only the stored head says whether it committed.
    pub async fn commit(&mut self, head: &mut Head) -> Result<()> {
        head.is_ahead = self.is_replaying;
        let stop = self.context.stop.clone();
        let writing = async {
            self.flush().await?;
            let mut connection = self.begin().await?;
            for table in std::mem::take(&mut self.written_tables) {
                check_written_columns(&mut connection, &self.routes[table].target).await?;
            }
            self.claim.save_head(&mut connection, head).await?;
            Ok(connection)
        };
        stop.or(writing).await?.control(Transaction::Commit).await?;
        self.noted.iter_mut().for_each(|noted| noted.clone_from(head));
        let ([inserted, updated, deleted], meter) = (std::mem::take(&mut self.counts), &self.context.meter);
        let rows_read = inserted + updated + deleted;
        meter.commit(Counts {
            rows_read,
            rows_written: inserted + updated,
            rows_deleted: deleted,
            ..Counts::default()
        });
        meter.advance(rows_read);
        meter.add_detail("rows_inserted", inserted);
        meter.add_detail("rows_updated", updated);
        (self.has_changes, self.written_bytes) = (false, 0);
        if std::mem::take(&mut self.ends_stepping) {
            self.is_stepping.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    pub async fn roll_back(&mut self) {
        if let Some(mut connection) = self.connection.take() {
            // If this fails, the lease ends the connection, which rolls back too.
            let _ = self.context.stop.or(connection.control(Transaction::Rollback)).await;
        }
    }
}
