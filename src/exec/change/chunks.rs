//! Changes a table in short transactions, in the order of its key.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::candidates::Candidates;
use super::checkpoint::{Checkpoint, Position, in_doubt};
use super::transaction::ChangeTransaction;
use super::{counts, locked};
use crate::connector::{LockLimits, RowSink};
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::key_scan::KeyScan;
use crate::exec::retry::{Backoff, retrying};
use crate::exec::row_label::row_label;
use crate::exec::throttle::Throttle;
use crate::plan::{Change, Method};
use crate::value::Batch;

/// A wait for one row keeps the chunk's other rows locked, so it is cut short and tried again.
const MAX_ROW_WAIT: Duration = Duration::from_secs(1);
/// The server frees the locks of an xdb that is silent for this long. The embedded engine may need minutes.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const MAX_SILENCE_WITH_ENGINE: Duration = Duration::from_secs(600);

enum Keys<'a> {
    Server(KeyScan<'a>),
    Engine(Candidates),
}

struct Chunker<'a> {
    plan: &'a Change,
    context: &'a Context,
    throttle: Throttle,
    checkpoint: Checkpoint<'a>,
}

pub async fn run(plan: &Change, context: &Context) -> Result<()> {
    let checkpoint = Checkpoint::open(&context.step, &work(plan)?, plan.target.is_delete())?;
    context.meter.inherit(checkpoint.counts());
    let mut chunker =
        Chunker { plan, context, throttle: Throttle::new(&plan.options, plan.replica.as_ref()), checkpoint };
    let position = chunker.checkpoint.position();
    if position.as_ref().is_some_and(Vec::is_empty) {
        return Ok(());
    }
    let mut keys = match &plan.method {
        Method::Server(server) => Keys::Server(KeyScan::starting_after(&server.keys, position)),
        Method::Engine(engine) => {
            Keys::Engine(Candidates::find(engine, position.map(|text| text.concat()), context).await?)
        }
    };
    let mut follows_chunk = false;
    while let Some((chunk, position)) = chunker.next_keys(&mut keys).await? {
        if std::mem::replace(&mut follows_chunk, true) {
            chunker.throttle.sleep_between_chunks(context).await?;
        }
        chunker.throttle.await_turn(chunk.len(), chunk.payload(), context).await?;
        let started = Instant::now();
        chunker.change_with_retries(&chunk, position).await?;
        Throttle::let_other_writers_in(&plan.target.link, started.elapsed()).await;
    }
    chunker.check_key_order().await
}

/// A position means something only for the same statement, on the same table, in the same order of keys.
fn work(plan: &Change) -> Result<String> {
    let target = &plan.target;
    let order = match &plan.method {
        Method::Server(server) => server.keys.ranges.ordering().join(", "),
        Method::Engine(_) => "engine".to_owned(),
    };
    let key = target.table.column_names(&target.key).join(", ");
    Ok([plan.written.render_for_engine()?, target.link.address(), target.table.path.to_string(), key, order].join("\0"))
}

impl Chunker<'_> {
    async fn next_keys(&self, keys: &mut Keys<'_>) -> Result<Option<(Batch, Position)>> {
        let count = self.plan.chunk_rows.unwrap_or(usize::MAX);
        match keys {
            Keys::Server(scan) => scan.take(count, &self.throttle, self.context).await,
            Keys::Engine(candidates) => Ok(candidates.take(count).await?.map(|(keys, last)| (keys, vec![last]))),
        }
    }

    async fn change_with_retries(&mut self, keys: &Batch, position: Position) -> Result<()> {
        let target = &self.plan.target;
        let mut backoff = Backoff::default();
        // The rows of a `DELETE` whose commit got no answer. If the next try finds none, it had committed.
        let mut unconfirmed = 0;
        loop {
            match self.attempt(keys, &position, &mut unconfirmed).await {
                Ok(rows) => {
                    let counts = counts(target, if rows == 0 { unconfirmed } else { rows });
                    self.context.meter.advance(counts.rows_read);
                    self.context.meter.commit(counts);
                    return self.checkpoint.committed(position, counts);
                }
                Err(error) => {
                    // A connection that outlives this holds its locks, so the next try only waits for it.
                    let _ = target.link.await_killed_connections().await;
                    self.throttle.within_runtime(backoff.after_lock_conflict(error, self.context)).await?;
                }
            }
        }
    }

    async fn attempt(&self, keys: &Batch, position: &Position, unconfirmed: &mut u64) -> Result<u64> {
        let target = &self.plan.target;
        let mut transaction = ChangeTransaction::new(&target.link);
        let mut outcome = self.context.stop.or(self.change(keys, &mut transaction)).await;
        if let Ok(rows) = outcome
            && !target.is_delete()
        {
            outcome = self.checkpoint.may_commit(&self.describe(keys), position, counts(target, rows)).and(outcome);
        }
        let rows = transaction.roll_back_on_error(outcome).await?;
        match transaction.commit().await {
            Ok(()) => Ok(rows),
            Err(error) if target.is_delete() => {
                *unconfirmed = rows.max(*unconfirmed);
                Err(error)
            }
            Err(error) if error.kind() == Kind::Disconnected => {
                Err(target.link.with_link_name(in_doubt(&self.describe(keys)).context(error.message())))
            }
            Err(error) => self.checkpoint.did_not_commit().and(Err(error)),
        }
    }

    async fn change(&self, keys: &Batch, transaction: &mut ChangeTransaction) -> Result<u64> {
        let target = &self.plan.target;
        let limits = |silence| Some(LockLimits { wait: Some(MAX_ROW_WAIT), silence });
        match &self.plan.method {
            Method::Server(server) => {
                transaction.begin(limits(MAX_SILENCE)).await?;
                let mut changed = 0;
                for keys in target.key_sets(keys, 0..keys.len())? {
                    let connection = transaction.connection().await?;
                    changed += connection.run(&server.statement(&keys), &mut Notices(self.context)).await?.unwrap_or(0);
                }
                Ok(changed)
            }
            Method::Engine(engine) => {
                transaction.begin(limits(MAX_SILENCE_WITH_ENGINE)).await?;
                locked::change_rows(target, engine, &mut vec![keys.clone()].into_iter(), transaction, self.context)
                    .await
            }
        }
    }

    fn describe(&self, keys: &Batch) -> String {
        let target = &self.plan.target;
        let names: Vec<String> = target.columns(&target.key).iter().map(|column| column.name.clone()).collect();
        let [first, last] = [0, keys.len() - 1].map(|row| row_label(&names, 0..names.len(), keys, row));
        format!("from row ({first}) to row ({last}) of {}", target.table.path)
    }

    /// Ranges that were walked in two orders have gaps and overlaps.
    async fn check_key_order(&self) -> Result<()> {
        let Method::Server(server) = &self.plan.method else { return Ok(()) };
        let target = &self.plan.target;
        let now = retrying(self.context, || target.link.table(&target.table.path)).await?;
        if server.keys.ranges.is_ordered_as_in(&now) {
            return Ok(());
        }
        let cause = "changed during the statement, so rows may have been left out or changed twice";
        Err(target
            .link
            .with_link_name(Error::failed(format_args!("the type or collation of the key of {} {cause}", now.path))))
    }
}

/// Shows the server's warnings.
struct Notices<'a>(&'a Context);

#[async_trait]
impl RowSink for Notices<'_> {
    async fn rows(&mut self, _: Batch) -> Result<()> {
        Ok(())
    }

    fn notice(&mut self, text: &str) {
        self.0.notice(text);
    }
}
