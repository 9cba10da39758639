//! `SYNC`. It compares every table first, and keeps only the keys that differ. Then it reads those rows again, a batch at
//! a time, and writes what still differs. Nothing is recorded, because running it again finds whatever is left.
//!
//! A row that the destination refuses may only be waiting for another: its parent, or the row that still has its unique
//! value. So it is put aside, and tried again for as long as other rows get through.

mod compare;
mod key_list;
mod keyless;
mod lookup;
mod untangle;
mod write;

use std::sync::Arc;
use std::time::Instant;

use self::compare::Drift;
use self::key_list::KeyList;
use self::write::{Change, TableWriter};
use super::bisection::Bisection;
use super::context::Context;
use super::counters::move_counters;
use super::retry::retrying;
use super::throttle::Throttle;
use super::verify::Store;
use crate::connector::temporary_file_error;
use crate::error::{Error, Kind, Result};
use crate::journal::Counts;
use crate::plan::{Synchronization, TableSync};

/// A child that an update's cascade has changed is compared again, and may have such children of its own.
const MAX_PASSES: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl std::ops::AddAssign for Changes {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

/// One table's way from its drift to none.
struct Repair<'a> {
    index: usize,
    writer: TableWriter<'a>,
    drift: Drift,
    changes: Changes,
    /// Rows that were inserted without their references. Completing one is not an update.
    incomplete: u64,
    /// Why the latest row was put aside.
    refusal: Option<Error>,
}

struct Syncer<'a> {
    store: Arc<Store>,
    throttle: Throttle,
    context: &'a Context,
}

/// Returns the changes to each of the plan's tables.
pub async fn sync(plan: &Synchronization, context: &Context) -> Result<Vec<Changes>> {
    plan.notices.iter().for_each(|notice| context.notice(notice));
    context.meter.turn_general_advice_off();
    let store = Arc::new(Store::new().map_err(temporary_file_error)?);
    let syncer = Syncer { store, throttle: Throttle::new(&plan.options, plan.replica.as_ref()), context };
    syncer.count(Changes::default());
    let mut totals = vec![Changes::default(); plan.tables.len()];
    let mut tables: Vec<usize> = (0..plan.tables.len()).collect();
    for _ in 0..MAX_PASSES {
        let mut repairs = Vec::new();
        for index in tables {
            let writer = TableWriter::new(plan, index);
            let drift = syncer.throttle.within_runtime(compare::find_drift(&writer, &syncer.store, context)).await?;
            repairs.push(Repair { index, writer, drift, changes: Changes::default(), incomplete: 0, refusal: None });
        }
        syncer.repair(&mut repairs).await?;
        repairs.iter().for_each(|repair| totals[repair.index] += repair.changes);
        let updated = repairs.iter().filter(|repair| repair.changes.updated > 0);
        let parents: Vec<_> = updated.map(|repair| &plan.tables[repair.index]).collect();
        tables = (0..plan.tables.len())
            .filter(|child| parents.iter().any(|it| cascades_updates(it, &plan.tables[*child])))
            .collect();
    }
    if let Some(places) = &plan.databases {
        let counted = plan.tables.iter().filter(|table| table.sides[1].table.columns.iter().any(|it| it.auto_numbered));
        let names: Vec<_> =
            counted.map(|table| table.sides.each_ref().map(|side| side.table.path.name.clone())).collect();
        move_counters(places.each_ref(), &names, plan.covers_everything, context).await?;
    }
    Ok(totals)
}

/// An update never changes the key by which rows are matched.
fn cascades_updates(parent: &TableSync, child: &TableSync) -> bool {
    let right = &parent.sides[1];
    let is_in_key = |name: &String| parent.key.iter().any(|cell| right.column(*cell).name == *name);
    let mut keys = parent.referrers.iter().filter(|key| key.table == child.sides[1].table.path);
    keys.any(|key| key.on_update.changes_children() && !key.parent_columns.iter().all(is_in_key))
}

impl Syncer<'_> {
    /// Deletes come first, because a row that is to go may hold a unique value that another row needs.
    async fn repair(&self, repairs: &mut [Repair<'_>]) -> Result<()> {
        for round in 0.. {
            let before = progress(repairs);
            for repair in repairs.iter_mut().rev() {
                self.apply(repair, Change::Delete).await?;
            }
            for repair in repairs.iter_mut() {
                self.apply(repair, Change::Write).await?;
                let changes = keyless::repair(&repair.writer, &mut repair.drift, self.context).await?;
                self.record(repair, changes);
            }
            for repair in repairs.iter_mut().filter(|_| round > 0) {
                self.untangle(repair).await?;
            }
            let Some(stuck) = repairs.iter().position(|repair| repair.drift.keys_left() > 0) else { break };
            if round > 0 && progress(repairs) == before {
                return Err(repairs[stuck].give_up());
            }
        }
        for repair in repairs.iter().filter(|repair| repair.changes.inserted > 0) {
            retrying(self.context, || repair.writer.finish()).await?;
        }
        Ok(())
    }

    /// Works through one of the table's lists, and leaves in it the keys whose rows were refused.
    async fn apply(&self, repair: &mut Repair<'_>, change: Change) -> Result<()> {
        let mut refused = repair.drift.list(change).empty_copy();
        let waiting = std::mem::replace(repair.drift.list(change), refused.empty_copy());
        for keys in waiting.batches() {
            let (keys, bytes) = keys?;
            self.throttle.await_turn(keys.len(), bytes, self.context).await?;
            let mut bisection = Bisection::new(keys.len(), true);
            while let Some(part) = bisection.next_part() {
                let some = keys.select_rows(part.clone());
                let started = Instant::now();
                match retrying(self.context, || repair.writer.apply(change, &some)).await {
                    Ok(changes) => {
                        if changes.inserted > changes.updated {
                            self.context.meter.note_write(repair.writer.plan().insert.speed_advice, started.elapsed());
                        }
                        self.record(repair, changes);
                    }
                    Err(error) if error.kind() == Kind::BadRow => {
                        if let Some(row) = bisection.refused(part) {
                            refused.push(keys.row(row), bytes / keys.len())?;
                            repair.refusal =
                                Some(error.context(format_args!("row ({})", repair.writer.lookup.label(&keys, row))));
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
            self.throttle.sleep_between_chunks(self.context).await?;
        }
        *repair.drift.list(change) = refused;
        Ok(())
    }

    /// Tries the ways past rows that wait for each other. One that the destination refuses changes nothing.
    async fn untangle(&self, repair: &mut Repair<'_>) -> Result<()> {
        if repair.drift.keys_left() == 0 {
            return Ok(());
        }
        let untangler = retrying(self.context, || untangle::Untangler::new(&repair.writer)).await?;
        let (extra, differing) = (&repair.drift.extra, &repair.drift.differing);
        let unless_refused = |outcome: Result<Changes>| match outcome {
            Err(error) if error.kind() == Kind::BadRow => Ok(None),
            outcome => outcome.map(Some),
        };
        unless_refused(retrying(self.context, || untangler.detach(extra)).await)?;
        let mut at_once = unless_refused(retrying(self.context, || untangler.write_after_parking(differing)).await)?;
        if at_once.is_none() {
            at_once = unless_refused(retrying(self.context, || untangler.reinsert(differing)).await)?;
        }
        if let Some(changes) = at_once {
            repair.drift.differing = repair.drift.differing.empty_copy();
            self.record(repair, changes);
        } else if let Some(changes) =
            unless_refused(retrying(self.context, || untangler.insert_detached(differing)).await)?
        {
            self.record(repair, changes);
            repair.incomplete += changes.inserted;
        }
        Ok(())
    }

    fn record(&self, repair: &mut Repair<'_>, mut changes: Changes) {
        let completed = changes.updated.min(repair.incomplete);
        repair.incomplete -= completed;
        changes.updated -= completed;
        repair.changes += changes;
        self.count(changes);
    }

    fn count(&self, changes: Changes) {
        let meter = &self.context.meter;
        meter.commit(Counts {
            rows_written: changes.inserted + changes.updated,
            rows_deleted: changes.deleted,
            ..Counts::default()
        });
        meter.add_detail("rows_inserted", changes.inserted);
        meter.add_detail("rows_updated", changes.updated);
    }
}

fn progress(repairs: &[Repair<'_>]) -> Vec<(u64, Changes)> {
    repairs.iter().map(|repair| (repair.drift.keys_left(), repair.changes)).collect()
}

impl Repair<'_> {
    fn give_up(&mut self) -> Error {
        let error = self.refusal.take().unwrap_or_else(|| Error::failed("a row was refused"));
        let (path, count) = (&self.writer.right().table.path, self.drift.keys_left());
        let noun = if count == 1 { "row" } else { "rows" };
        error
            .with_kind(Kind::Failed)
            .context(format_args!("{count} {noun} of {path} could not be made equal, and the others were"))
    }
}

impl Drift {
    fn list(&mut self, change: Change) -> &mut KeyList {
        match change {
            Change::Delete => &mut self.extra,
            Change::Write => &mut self.differing,
        }
    }

    fn keys_left(&self) -> u64 {
        self.extra.len() + self.differing.len()
    }
}
