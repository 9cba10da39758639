//! `REPLICATE`, `CUT OVER` and `DROP REPLICATION`.
//!
//! Nothing here is in the run journal. The destination has the state, so that any machine can go on.

mod accept;
mod apply;
mod cascade;
mod claim;
mod copy;
mod cut_over;
mod follow;
mod keyless;
mod net;
mod probe;
mod reader;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use async_trait::async_trait;

use self::claim::Claim;
use self::follow::{Halt, Until};
use super::context::Context;
use super::retry::retrying;
use super::verify::TableResult;
use crate::connector::model::Finding;
use crate::error::{Error, Result};
use crate::plan::OnDdl;
use crate::plan::replication::{Goal, Head, Replication, ReplicationStage, TableStates};

/// Takes the results of a statement that may go on for long after it has them.
#[async_trait]
pub trait Reporter: Sync {
    /// What a copy has changed or left out.
    async fn copied(&self, findings: &[Finding]) -> Result<()>;

    /// It is an error if a table differs.
    async fn verified(&self, tables: Vec<(String, TableResult)>) -> Result<()>;
}

struct Replicator<'a> {
    plan: &'a Replication,
    claim: Arc<Claim>,
    head: Head,
    tables: TableStates,
    deadline: Option<Instant>,
    /// The reader and the applier share it, and it outlasts their connections.
    is_stepping: Arc<AtomicBool>,
    reporter: &'a dyn Reporter,
    /// It also stops when another process takes the replication.
    context: Context,
}

pub async fn replicate(plan: &Replication, reporter: &dyn Reporter, context: &Context) -> Result<()> {
    let deadline = plan.options.max_runtime.map(|limit| Instant::now() + limit);
    let context = Context { stop: context.stop.child(), ..context.unrecorded() };
    if plan.goal == Goal::Drop && plan.is_new {
        return context.stop.or(drop_forgotten(plan, &context)).await;
    }
    let claim = Arc::new(retrying(&context, || Claim::take(plan, &context)).await?);
    let outcome = async {
        let (mut head, tables) = retrying(&context, || claim.read()).await?;
        if matches!(plan.goal, Goal::Follow | Goal::CatchUp) {
            (head.patterns, head.options) = (plan.head.patterns.clone(), plan.head.options.clone());
        }
        Replicator {
            plan,
            claim: claim.clone(),
            head,
            tables,
            deadline,
            is_stepping: Arc::default(),
            reporter,
            context: context.clone(),
        }
        .run()
        .await
    }
    .await;
    claim.release().await;
    // No run has to be resumed, since running the statement again goes on.
    outcome.map_err(|error| match error.hint() {
        Some(hint) if hint.contains("--resume") => error.with_hint("run the statement again"),
        _ => error,
    })
}

/// The destination may have been dropped, with its state, while the source still keeps a slot.
async fn drop_forgotten(plan: &Replication, context: &Context) -> Result<()> {
    let (mut source, follower) = (plan.source.link.extra().await?, plan.head.follower());
    let is_held = source.inspect_log(&follower, &[]).await?.is_held;
    source.release_log(&follower, None).await?.iter().for_each(|notice| context.notice(notice));
    if is_held { Ok(()) } else { Err(plan.missing()) }
}

impl Replicator<'_> {
    async fn run(&mut self) -> Result<()> {
        match self.plan.goal {
            Goal::CutOver => Box::pin(self.cut_over()).await,
            Goal::Drop => {
                self.release_log().await?;
                self.claim.delete().await
            }
            _ if self.head.stage > ReplicationStage::Following => Err(self.plan.already_cut_over(&self.head)),
            Goal::Follow => self.replicate(Until::Stopped).await,
            Goal::CatchUp => self.replicate(Until::CaughtUp).await,
        }
    }

    async fn replicate(&mut self, until: Until) -> Result<()> {
        let mut altered = None;
        loop {
            if let Err(error) = Box::pin(self.copy_tables(altered.take())).await {
                return Err(self.after_failed_copy(error).await);
            }
            let Some(Halt { tables, reason }) = Box::pin(self.follow(until)).await? else { return Ok(()) };
            match self.plan.options.replication.on_ddl {
                OnDdl::Stop => return Err(self.stopped_at_ddl(&tables, reason)),
                OnDdl::Recopy => {
                    self.context.notice(format!("{}, so xdb copies {} afresh", reason.message(), list(&tables)))
                }
                OnDdl::Accept => {
                    Box::pin(self.accept(&tables)).await?;
                    self.context.notice(format!("{}, and xdb goes on with the new definition", reason.message()));
                    altered = Some(BTreeSet::new());
                    continue;
                }
            }
            altered = Some(tables);
        }
    }

    fn stopped_at_ddl(&self, tables: &BTreeSet<String>, reason: Error) -> Error {
        let position = self.head.position.as_ref().map(ToString::to_string).unwrap_or_default();
        let accept = "make the same change in the destination, and run REPLICATE once with OPTIONS (on_ddl = 'accept')";
        let hint = if self.plan.options.sync.keeps_extra_rows {
            accept.to_owned()
        } else {
            format!("run REPLICATE with OPTIONS (on_ddl = 'recopy'), which copies {} afresh. Or {accept}", list(tables))
        };
        self.plan.source.link.with_link_name(reason.context(format_args!("stopped at {position}")).with_hint(hint))
    }

    async fn save(&self, tables: &BTreeSet<String>) -> Result<()> {
        let tables: Vec<_> = self.tables.iter().filter(|(name, _)| tables.contains(*name)).collect();
        retrying(&self.context, || self.claim.save(&self.head, &tables)).await
    }

    /// It works after a stop too, so that an interrupted first run can still tidy up.
    async fn release_log(&mut self) -> Result<()> {
        if self.head.held.is_some() {
            let mut source = self.plan.source.link.extra().await?;
            let notices = source.release_log(&self.head.follower(), self.head.position.as_ref()).await?;
            notices.iter().for_each(|notice| self.context.notice(notice));
            self.head.held = None;
        }
        Ok(())
    }
}

fn list(tables: &BTreeSet<String>) -> String {
    match Vec::from_iter(tables.iter().map(String::as_str)) {
        names if names.len() > 5 => format!("{} tables", names.len()),
        names => names.join(", "),
    }
}
