//! `CUT OVER`: drains the log, proves the two sides equal, and makes the destination ready for the application.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;

use super::Replicator;
use super::follow::Until;
use crate::connector::change_log::{Change, Outbox};
use crate::error::{Error, Kind, Result};
use crate::exec::database::Copier;
use crate::exec::retry::retrying;
use crate::exec::verify::{TableResult, verify_database};
use crate::plan::replication::{Replication, ReplicationStage};

/// The source has to be without a write for at least this long.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub fn still_written(plan: &Replication, table: Option<&str>) -> Error {
    let what = table.map_or("a transaction that has written is open".to_owned(), |name| format!("{name} has changed"));
    let error = Error::failed(format_args!("{} is still being written: {what}", plan.source));
    plan.source.link.with_link_name(
        error.with_hint("stop the application, and run CUT OVER again. Until then, REPLICATE can go on"),
    )
}

impl Replicator<'_> {
    pub(super) async fn cut_over(&mut self) -> Result<()> {
        let (plan, context, nothing) = (self.plan, self.context.clone(), BTreeSet::new());
        if self.head.stage == ReplicationStage::CutOver {
            context.notice("an earlier run has done the cut-over, so no table is verified again");
        }
        if self.head.stage == ReplicationStage::Following {
            self.replicate(Until::CaughtUp).await?;
            self.verify().await?;
            self.head.stage = ReplicationStage::CuttingOver;
            self.save(&nothing).await?;
        }
        if self.head.stage == ReplicationStage::CuttingOver {
            let copied = self.tables.iter().filter(|(_, table)| table.copy.is_some());
            let tables: std::collections::BTreeMap<_, _> =
                copied.map(|(name, _)| (name.clone(), String::new())).collect();
            let held_back = retrying(&context, || plan.plan_completion(&self.tables, tables.clone())).await?;
            let copier = Copier::new(Arc::new(held_back), &context)?;
            copier.add_held_back().await?;
            self.reporter.copied(&copier.report()?).await?;
            self.check_source_unchanged().await?;
            self.head.stage = ReplicationStage::CutOver;
            self.save(&nothing).await?;
        }
        context.stop.or(self.release_log()).await?;
        self.save(&nothing).await
    }

    async fn verify(&mut self) -> Result<()> {
        let (plan, context, drained) = (self.plan, self.context.clone(), Instant::now());
        context.meter.set_lag(None);
        let verification = retrying(&context, || plan.plan_verification(&self.tables)).await?;
        // The rows that are compared are no part of the statement's counts.
        let comparing = crate::exec::Context { meter: Arc::default(), ..context.clone() };
        let pause = context.meter.pause("verifying the tables");
        let mut results = verify_database(&verification, &comparing).await?;
        drop(pause);
        for (_, result) in results.iter_mut().filter(|_| plan.options.sync.keeps_extra_rows) {
            if let TableResult::Compared(findings) = result {
                findings.counts[1] = 0;
            }
        }
        // A write explains any difference, so it is looked for first.
        context.stop.or(tokio::time::sleep(QUIET_TIME.saturating_sub(drained.elapsed())).map(Ok)).await?;
        let (follower, names) = (self.head.follower(), Vec::from_iter(self.tables.keys().cloned()));
        if retrying(&context, || async { plan.source.link.extra().await?.has_open_writes(&follower, &names).await })
            .await?
        {
            return Err(still_written(plan, None));
        }
        if let Some(halt) = Box::pin(self.follow(Until::Quiet)).await? {
            return Err(self.stopped_at_ddl(&halt.tables, halt.reason));
        }
        context.meter.set_lag(None);
        self.reporter.verified(results).await.map_err(|error| match error.kind() {
            Kind::CheckFailed => error.with_hint(
                "missing rows are only in the source, and extra rows only in the destination. Find what else writes to \
                 the destination. Then run REPLICATE with OPTIONS (recopy = 'those, tables'), and CUT OVER again",
            ),
            _ => error,
        })
    }

    /// Adding foreign keys can take long, and no change can be applied once the triggers are there.
    async fn check_source_unchanged(&self) -> Result<()> {
        let Some(table) = retrying(&self.context, || self.first_changed_table()).await? else { return Ok(()) };
        let (source, destination) = (&self.plan.source, &self.plan.destination);
        let error = Error::failed(format_args!(
            "{table} was written after the two sides were verified, so {destination} lacks that"
        ));
        let hint = format!(
            "stop the application. Then run DROP REPLICATION and SYNC DATABASE, each with {source} TO {destination}"
        );
        Err(source.link.with_link_name(error.with_hint(hint)))
    }

    async fn first_changed_table(&self) -> Result<Option<String>> {
        let (mut source, position, tables) =
            (self.plan.source.link.extra().await?, self.position()?, self.logged_tables());
        let end = source.log_end(true).await?;
        let mut stream = source.open_log(&self.head.follower(), &tables, &position).await?;
        let (mut outbox, mut changed) = (Outbox::default(), None);
        while changed.is_none() && !stream.position().has_reached(&end) {
            stream.confirm(&position).await?;
            match stream.fill(&mut outbox).await {
                Ok(()) => changed = outbox.take(stream.position()).changes.iter().find_map(Change::table),
                Err(failure) => changed = Some(failure.altered.first().copied().ok_or(failure.error)?),
            }
        }
        stream.close().await;
        Ok(changed.map(|index| tables[index].name.clone()))
    }
}
