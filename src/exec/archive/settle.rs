//! Settles a chunk that was cut short. Only a destination row with the very digest that xdb recorded is xdb's own,
//! and it is touched only if the chunk's delete did not commit: otherwise it is the only copy.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::Archiver;
use super::forms::{Form, Former, digest};
use super::locks::{DESTINATION, RowLocks};
use super::source::{delete_exactly, rolling_back};
use crate::connector::Transaction;
use crate::error::{Error, Kind, Result};
use crate::exec::destination::check_unaltered;
use crate::exec::rejects::row_json;
use crate::journal::{Flight, FlightKeys, RowDigest};
use crate::plan::Side;
use crate::sync::blocking;
use crate::value::Batch;

/// What to do with the copies that still equal a source row which matches. All others are withdrawn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leftovers {
    /// Delete their source rows.
    Finish,
    Withdraw,
}

pub enum Settled {
    /// The chunk's delete has to be taken as committed.
    Deleted,
    /// It did not commit. This many rows have now been deleted, and the others are left to be archived anew.
    Finished(u64),
}

/// What the source still has of a chunk.
#[derive(Default)]
struct Remains {
    keys: HashSet<RowDigest>,
    unchanged: usize,
    gone: usize,
}

/// Rows of one side, by their digests and the cells of their keys.
struct Listed {
    digests: Vec<RowDigest>,
    keys: Batch,
}

impl Listed {
    fn new(key: &[usize]) -> Self {
        Self { digests: Vec::new(), keys: Batch::new(key.len()) }
    }

    fn push(&mut self, digest: RowDigest, key: &[usize], rows: &Batch, row: usize) {
        self.digests.push(digest);
        self.keys.push_row(key.iter().map(|cell| rows.get(row, *cell)));
    }

    fn selecting(&self, side: &Side, is_wanted: impl Fn(&RowDigest) -> bool) -> Result<(Vec<String>, usize)> {
        let rows: Vec<usize> = (0..self.digests.len()).filter(|row| is_wanted(&self.digests[*row])).collect();
        let (cells, count) = (Vec::from_iter(0..self.keys.width()), rows.len());
        Ok((side.selecting(&self.keys, &cells, rows)?, count))
    }
}

impl Archiver<'_> {
    /// `finishing` is set to the number of rows in its own delete, for when the answer to that commit is lost.
    pub(super) async fn settle(&self, leftovers: Leftovers, finishing: &mut u64) -> Result<Settled> {
        let Some(flight) = self.logbook.flight() else { return Ok(Settled::Finished(0)) };
        // Whatever may keep the destination waiting is met here, before any of the application's rows is locked.
        self.await_old_commit(&flight).await?;
        if !self.has_copies(&flight).await? && !flight.marked {
            self.logbook.forget();
            return Ok(Settled::Finished(0));
        }
        let mut locks = self.connect_source().await?;
        let outcome = self.settle_flight(&mut locks, &flight, leftovers, finishing).await;
        locks.release_on_error(outcome).await
    }

    async fn settle_flight(
        &self,
        locks: &mut RowLocks,
        flight: &Flight,
        leftovers: Leftovers,
        finishing: &mut u64,
    ) -> Result<Settled> {
        let plan = self.plan;
        locks.begin(&plan.source, flight.inserted.len() + flight.found.len()).await?;
        let remains = self.remains(locks, flight).await?;
        // A row that somebody has put back looks unchanged too, so a few such rows do not outweigh many that are gone.
        if flight.marked && remains.unchanged < remains.gone.max(1) {
            if !remains.keys.is_empty() {
                self.context.notice("the interrupted chunk may have been deleted, so all its copies stay as they are");
            }
            self.logbook.forget();
            return locks.release().await.map(|()| Settled::Deleted);
        }
        if flight.marked {
            self.logbook.mark(false);
        }
        let mut matching = Listed::new(&plan.source.key);
        if plan.shares_lock {
            locks.release().await?;
        } else if leftovers == Leftovers::Finish {
            let reads = flight.keys.source.iter().map(|keys| plan.lock_matching(keys)).collect();
            let list = |form: Form<'_>, rows: &Batch, row| {
                matching.push(digest(form.whole), &plan.source.key, rows, row);
                Ok(())
            };
            let (deadline, source) = locks.next_step().await?;
            deadline.limit(Former::of_source(plan).each_row(source, reads, list)).await?;
        }
        let current = matching.digests.iter().copied().collect();
        let (kept, destination) = locks.during(DESTINATION, self.withdraw(flight, &remains, &current)).await?;
        let (keys, count) = matching.selecting(&plan.source, |digest| kept.contains(digest))?;
        *finishing = count as u64;
        if count == 0 {
            self.logbook.forget();
            return locks.release().await.map(|()| Settled::Finished(0));
        }
        // A mark speaks of exactly the recorded rows, so the record is narrowed to those of this delete.
        let narrowed = FlightKeys { source: keys.clone(), destination, overwritten: Some(0), may_be_relied_on: false };
        let inserted = kept.into_iter().collect();
        self.logbook.record(Flight { keys: narrowed, inserted, found: Vec::new(), marked: false });
        self.delete(locks, &keys, count).await?;
        Ok(Settled::Finished(count as u64))
    }

    /// Locks the rows, which also waits for a delete that an old connection may still be committing.
    async fn remains(&self, locks: &mut RowLocks, flight: &Flight) -> Result<Remains> {
        let [inserted, found] = [&flight.inserted, &flight.found].map(HashSet::<&RowDigest>::from_iter);
        let mut remains = Remains::default();
        let note = |form: Form<'_>, _: &Batch, _| {
            let whole = digest(form.whole);
            remains.keys.insert(digest(form.key));
            remains.unchanged += usize::from(inserted.contains(&whole) || found.contains(&whole));
            Ok(())
        };
        let reads = flight.keys.source.iter().map(|keys| self.plan.source.locking(keys)).collect();
        let (deadline, source) = locks.next_step().await?;
        deadline.limit(Former::of_source(self.plan).each_row(source, reads, note)).await?;
        remains.gone = (inserted.len() + found.len()).saturating_sub(remains.keys.len());
        Ok(remains)
    }

    /// Deletes xdb's copies, but for the `current` ones. Returns those, which it has just read back, and their keys.
    async fn withdraw(
        &self,
        flight: &Flight,
        remains: &Remains,
        current: &HashSet<RowDigest>,
    ) -> Result<(HashSet<RowDigest>, Vec<String>)> {
        let side = &self.plan.destination;
        // The application deletes a row here and there. If most are gone, somebody has finished the chunk.
        let spares_orphans = remains.gone > remains.keys.len() || self.logbook.may_be_relied_on().await?;
        let inserted: HashSet<&RowDigest> = flight.inserted.iter().collect();
        let (mut copies, mut orphans) = (Listed::new(&side.key), Batch::new(side.read.columns.len()));
        let list = |form: Form<'_>, rows: &Batch, row| {
            let (whole, is_orphan) = (digest(form.whole), !remains.keys.contains(&digest(form.key)));
            if inserted.contains(&whole) && is_orphan {
                orphans.push_row(rows.row(row));
            }
            if inserted.contains(&whole) && !(is_orphan && spares_orphans) {
                copies.push(whole, &side.key, rows, row);
            }
            Ok(())
        };
        let reads = flight.keys.destination.iter().map(|keys| side.rows(keys)).collect();
        Former::of_destination(self.plan).each_row(&mut self.reader.main().await?, reads, list).await?;
        if !orphans.is_empty() {
            let fate = match spares_orphans {
                true => "stay".to_owned(),
                false => format!("move to {}", self.set_aside(&orphans)?.display()),
            };
            let count = orphans.len();
            self.context
                .notice(format!("{count} of the interrupted chunk's rows left the source, so their copies {fate}"));
        }
        let (stale, count) = copies.selecting(side, |digest| !current.contains(digest))?;
        if count > 0 {
            let mut writer = self.writer.main().await?;
            writer.control(Transaction::Begin).await?;
            let deleted = delete_exactly(&mut writer, side, &stale, count).await;
            rolling_back(&mut writer, deleted).await?;
            writer.control(Transaction::Commit).await?;
        }
        let (keys, _) = copies.selecting(side, |digest| current.contains(digest))?;
        Ok((copies.digests.into_iter().filter(|digest| current.contains(digest)).collect(), keys))
    }

    /// That the application deleted these rows is likely but not certain, and these may be their only copies.
    fn set_aside(&self, rows: &Batch) -> Result<PathBuf> {
        let path = self.context.step.journal.folder()?.join(format!("withdrawn-{}.jsonl", self.plan.pair));
        let names = || self.plan.source.read.columns.iter().map(|column| column.name.as_str());
        let lines: String = (0..rows.len()).map(|row| format!("{}\n", row_json(names(), rows.row(row)))).collect();
        let append = || {
            let mut file = File::options().create(true).append(true).mode(0o600).open(&path)?;
            file.write_all(lines.as_bytes())?;
            file.sync_all()
        };
        blocking(append).map_err(|error| Error::failed(format_args!("{}: {error}", path.display())))?;
        Ok(path)
    }

    async fn has_copies(&self, flight: &Flight) -> Result<bool> {
        let side = &self.plan.destination;
        let inserted: HashSet<&RowDigest> = flight.inserted.iter().collect();
        let mut has_copies = false;
        let note = |form: Form<'_>, _: &Batch, _| {
            has_copies |= inserted.contains(&digest(form.whole));
            Ok(())
        };
        let mut reader = self.reader.main().await?;
        let reads = flight.keys.destination.iter().map(|keys| side.rows(keys)).collect();
        Former::of_destination(self.plan).each_row(&mut reader, reads, note).await?;
        // Under other columns xdb would not know its own copies, so the record has to wait for the next run.
        check_unaltered(&mut reader, &self.plan.target).await?;
        Ok(has_copies)
    }

    /// A dead process's commit may still be under way. Inserting one of its rows waits for it at the unique key.
    async fn await_old_commit(&self, flight: &Flight) -> Result<()> {
        if !self.plan.destination.table.transactional {
            return Ok(());
        }
        let inserted: HashSet<&RowDigest> = flight.inserted.iter().collect();
        let mut sample = None;
        let choose = |form: Form<'_>, rows: &Batch, row| {
            if sample.is_none() && inserted.contains(&digest(form.whole)) {
                sample = Some(rows.select_rows([row]));
            }
            Ok(())
        };
        let reads = flight.keys.source.iter().map(|keys| self.plan.source.rows(keys)).collect();
        Former::of_source(self.plan).each_row(&mut self.plan.source.link.main().await?, reads, choose).await?;
        let Some(sample) = sample else { return Ok(()) };
        let mut writer = self.writer.main().await?;
        writer.control(Transaction::Begin).await?;
        let mut rows = vec![self.for_destination(sample).0].into_iter();
        match writer.write(&self.plan.target.write, &mut rows).await {
            Err(error) if error.kind() != Kind::BadRow => Err(error),
            _ => writer.control(Transaction::Rollback).await,
        }
    }
}
