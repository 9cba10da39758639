//! Applies the log in batches that end on the source's commits, and connects again after a fault.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::apply::Applier;
use super::probe::{Probe, Prober};
use super::reader::Reader;
use super::{Replicator, list};
use crate::connector::Link;
use crate::connector::change_log::{Boundary, Change, LogError, LogPosition, LoggedTable};
use crate::error::{Error, Kind, Result};
use crate::exec::database::without_foreign_key_checks;
use crate::exec::meter::Lag;
use crate::exec::retry::{Backoff, retrying};
use crate::plan::OnDdl;
use crate::plan::replication::{Head, TableRoute, now};

/// A batch waits this long for more changes, because each commit has a fixed cost.
const LINGER: Duration = Duration::from_millis(50);
/// A batch takes no more changes after this long, even if they are waiting.
const LONGEST_BATCH: Duration = Duration::from_millis(500);
/// With no change to apply, the position is stored this often, so that the source can free its log.
const IDLE_SAVE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Stopped,
    CaughtUp,
    /// The same, and any change on the way is an error.
    Quiet,
}

/// The definitions of these tables change at the stored position.
pub struct Halt {
    pub tables: BTreeSet<String>,
    pub reason: Error,
}

/// One connection to the log, and the batch that is open.
struct Follower<'a, 'r> {
    replicator: &'a mut Replicator<'r>,
    routes: &'a [TableRoute],
    until: Until,
    reader: Reader,
    prober: Prober,
    applier: Applier<'a>,
    /// The head as it will be when the open batch commits.
    next: Head,
    /// The probe that the position has to reach next.
    awaited: Probe,
    has_caught_up: bool,
    /// The applier has a part of one large transaction, and no other.
    is_in_transaction: bool,
    batch_started: Option<Instant>,
    saved_at: Instant,
    audited: Arc<BTreeMap<String, String>>,
}

impl Replicator<'_> {
    pub(super) async fn follow(&mut self, until: Until) -> Result<Option<Halt>> {
        let context = self.context.clone();
        context.meter.start(None);
        context.meter.turn_general_advice_off();
        let link = without_foreign_key_checks(&self.plan.destination.link, &context).await?;
        let routes = match retrying(&context, || self.plan.plan_routes(&self.head, &self.tables, &link)).await {
            Err(error) if error.kind() == Kind::Failed && self.plan.options.replication.on_ddl != OnDdl::Stop => {
                return self.find_altered_tables().await?.map(Some).ok_or(error);
            }
            routes => routes?,
        };
        let mut backoff = Backoff::default();
        loop {
            let before = self.head.complete_at;
            let LogError { error, altered, .. } = match self.follow_once(until, &routes, &link).await {
                Ok(()) => return Ok(None),
                Err(failure) => failure,
            };
            if !altered.is_empty() {
                let tables = altered.iter().map(|index| routes[*index].logged.name.clone()).collect();
                return Ok(Some(Halt { tables, reason: error }));
            }
            if self.head.complete_at != before {
                backoff = Backoff::default();
            }
            self.show_lag(&self.head, None, false);
            if until == Until::Stopped && !self.is_out_of_time() {
                backoff.without_limit(error, &context).await?;
            } else {
                backoff.after(error, &context).await?;
            }
        }
    }

    /// A destination that has been altered like its source may no longer take the old columns.
    async fn find_altered_tables(&self) -> Result<Option<Halt>> {
        let now = self.definitions().await?;
        let altered = self.logged_tables().into_iter().filter(|it| now.get(&it.name) != Some(&it.definition));
        let tables: BTreeSet<_> = altered.map(|it| it.name).collect();
        let reason = Error::failed(format_args!("the source has altered {}", list(&tables)));
        Ok((!tables.is_empty()).then_some(Halt { tables, reason }))
    }

    async fn follow_once(&mut self, until: Until, routes: &[TableRoute], link: &Arc<Link>) -> Result<(), LogError> {
        let stop = self.context.stop.clone();
        let opening = async {
            // An earlier commit may have gone through unseen.
            self.head = self.claim.read().await?.0;
            let (source, position) = (self.plan.source.link.fork(), self.position()?);
            let (prober, first) = Prober::start(source.fork(), self.head.follower(), &position).await?;
            let stream = source.main().await?.open_log(&self.head.follower(), &self.logged_tables(), &position).await?;
            Ok((Reader::start(stream, position, self.is_stepping.clone()), prober, first))
        };
        let (reader, prober, awaited) = stop.or(opening).await?;
        let mut follower = Follower {
            applier: Applier::new(self, routes, link.clone()),
            next: self.head.clone(),
            replicator: self,
            routes,
            until,
            reader,
            prober,
            awaited,
            has_caught_up: false,
            is_in_transaction: false,
            batch_started: None,
            saved_at: Instant::now(),
            audited: Arc::default(),
        };
        let outcome = follower.run().await;
        follower.applier.roll_back().await;
        follower.reader.close().await;
        outcome
    }

    pub(super) fn position(&self) -> Result<LogPosition> {
        self.head.position.clone().ok_or_else(|| Error::failed("the replication has no position"))
    }

    /// They are in the order of the routes.
    pub(super) fn logged_tables(&self) -> Vec<LoggedTable> {
        let driver = self.plan.source.link.driver();
        self.tables
            .iter()
            .filter_map(|(name, table)| Some(table.copy.as_ref()?.logged(name, &self.head, driver)))
            .collect()
    }

    fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn show_lag(&self, head: &Head, log_bytes: Option<u64>, is_idle: bool) {
        let seconds = head.complete_at.map(|time| if is_idle { 0.0 } else { (now() - time).max(0) as f64 / 1e6 });
        let lag =
            |it: &LogPosition| Lag { position: it.to_string(), coordinates: it.coordinates(), seconds, log_bytes };
        self.context.meter.set_lag(head.position.as_ref().map(lag));
    }
}

impl Follower<'_, '_> {
    async fn run(&mut self) -> Result<(), LogError> {
        let stop = self.replicator.context.stop.clone();
        loop {
            let wait =
                self.batch_started.map_or(IDLE_SAVE_INTERVAL, |started| LINGER.saturating_sub(started.elapsed()));
            let parcel = match stop.or(async { Ok(tokio::time::timeout(wait, self.reader.next()).await) }).await? {
                Ok(Ok(parcel)) => Some(parcel),
                Ok(Err(failure)) => {
                    self.commit_whole_transactions().await?;
                    return Err(LogError {
                        error: self.replicator.plan.source.link.with_link_name(failure.error),
                        ..failure
                    });
                }
                Err(_) => None,
            };
            let is_drained = parcel.is_none();
            if let Some(parcel) = parcel {
                if parcel.boundary.is_none() {
                    self.commit_whole_transactions().await?;
                    self.is_in_transaction = true;
                }
                self.take(parcel.changes).await?;
                self.note(parcel.boundary);
            }
            if self.is_in_transaction {
                stop.or(self.applier.keep_alive()).await?;
                self.replicator.show_lag(&self.replicator.head, self.prober.latest()?.log_bytes, false);
            } else if self.at_boundary(is_drained).await? {
                return Ok(());
            }
        }
    }

    async fn take(&mut self, changes: Vec<Change>) -> Result<()> {
        for change in changes {
            if let Some(table) = change.table().filter(|_| self.until == Until::Quiet) {
                return Err(super::cut_over::still_written(
                    self.replicator.plan,
                    Some(&self.routes[table].logged.name),
                ));
            }
            self.replicator.context.stop.or(self.applier.take(change)).await?;
        }
        Ok(())
    }

    fn note(&mut self, boundary: Option<Boundary>) {
        let Some(Boundary { position, committed_at }) = boundary else { return };
        self.is_in_transaction = false;
        self.next.position = Some(position);
        self.next.complete_at = self.next.complete_at.max(committed_at);
        if self.applier.has_changes() {
            self.batch_started.get_or_insert_with(Instant::now);
        }
    }

    /// Returns whether the statement is done.
    async fn at_boundary(&mut self, is_drained: bool) -> Result<bool, LogError> {
        let latest = self.prober.latest()?;
        let has_reached =
            |head: &Head, probe: &Probe| head.position.as_ref().is_some_and(|it| it.has_reached(&probe.end));
        let is_reached = has_reached(&self.next, &self.awaited);
        let is_first_catch_up = is_reached && !self.has_caught_up;
        if is_reached {
            // Every snapshot was taken before this probe, and so was whatever an earlier process wrote.
            self.next.marks.clear();
            self.applier.is_replaying = false;
            self.next.complete_at = self.next.complete_at.max(Some(self.awaited.time));
            self.has_caught_up = true;
        }
        let altered = if is_reached { self.audit() } else { None };
        let is_out_of_time = self.replicator.is_out_of_time();
        let is_old = self.batch_started.is_some_and(|started| started.elapsed() >= LONGEST_BATCH);
        let is_due = if self.applier.has_changes() {
            is_drained || self.applier.must_end() || is_old
        } else {
            self.saved_at.elapsed() >= IDLE_SAVE_INTERVAL
        };
        if is_due || is_first_catch_up || is_out_of_time || altered.is_some() {
            self.commit().await?;
        }
        let is_idle =
            !self.applier.has_changes() && has_reached(&self.next, &latest) && now() - latest.time < 2_000_000;
        self.replicator.show_lag(
            if self.applier.has_changes() { &self.replicator.head } else { &self.next },
            latest.log_bytes,
            is_idle,
        );
        if latest.end.server != self.awaited.end.server {
            return Err(Error::new(Kind::Disconnected, "the source's address now leads to another server").into());
        }
        if is_reached {
            self.awaited = latest;
        }
        match altered {
            Some(altered) => Err(altered),
            None if self.has_caught_up && (is_out_of_time || self.until != Until::Stopped) => Ok(true),
            None if is_out_of_time => {
                Err(Error::new(Kind::OutOfTime, "stopped at max_runtime, before it had caught up").into())
            }
            None => Ok(false),
        }
    }

    /// Finds the changes of definition that the log does not show.
    fn audit(&mut self) -> Option<LogError> {
        let now = self.awaited.definitions.clone();
        let earlier = std::mem::replace(&mut self.audited, now.clone());
        if Arc::ptr_eq(&earlier, &now) {
            return None;
        }
        let Replicator { plan, tables, context, .. } = &self.replicator;
        let added: Vec<_> =
            now.keys().filter(|name| !earlier.is_empty() && !earlier.contains_key(*name)).cloned().collect();
        let selection = plan.selection(&added);
        for name in added.iter().filter(|name| selection.includes(name) && !tables.contains_key(*name)) {
            context.notice(format!(
                "the source has the new table or view {name}. The next REPLICATE or CUT OVER copies it"
            ));
        }
        let is_altered = |index: &usize| {
            let logged = &self.routes[*index].logged;
            now.get(&logged.name) != Some(&logged.definition)
        };
        let altered: Vec<_> = (0..self.routes.len()).filter(is_altered).collect();
        let name = &self.routes[*altered.first()?].logged.name;
        let what = if now.contains_key(name) { "has been altered" } else { "is gone" };
        Some(LogError::altered(altered, format_args!("the source's table {name} {what}")))
    }

    async fn commit_whole_transactions(&mut self) -> Result<()> {
        if self.is_in_transaction { Ok(()) } else { self.commit().await }
    }

    async fn commit(&mut self) -> Result<()> {
        if self.applier.has_changes()
            || self.next.position != self.replicator.head.position
            || self.next.marks != self.replicator.head.marks
        {
            self.applier.commit(&mut self.next).await?;
            self.replicator.head = self.next.clone();
            let position = self.replicator.position()?;
            self.reader.confirm(&position);
            self.prober.position.send_replace(position);
        }
        (self.batch_started, self.saved_at) = (None, Instant::now());
        Ok(())
    }
}
