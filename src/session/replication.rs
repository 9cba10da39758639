//! Tells the front end about replications.

use async_trait::async_trait;

use super::Session;
use super::status::{grouped, with_advice};
use crate::connector::model::Finding;
use crate::error::Result;
use crate::exec::{self, Context, Reporter, TableResult};
use crate::plan::replication::{Goal, Head, Replication, ReplicationStage, StateTable, now};
use crate::plan::{IfExists, Place, Subject};
use crate::syntax::DatabaseName;

const COLUMNS: [&str; 9] =
    ["source", "stage", "tables", "position", "gtids", "lag_seconds", "log_bytes", "name", "updated_at"];

struct Results<'a> {
    session: &'a Session,
    subject: Subject,
    context: &'a Context,
}

#[async_trait]
impl Reporter for Results<'_> {
    async fn copied(&self, findings: &[Finding]) -> Result<()> {
        if findings.is_empty() { Ok(()) } else { self.session.list_findings(findings).await }
    }

    async fn verified(&self, tables: Vec<(String, TableResult)>) -> Result<()> {
        self.session.list_verified(tables, Some(self.subject.clone()), self.context).await
    }
}

impl Session {
    pub(super) async fn replicate(&self, plan: &Replication, context: &Context) -> Result<()> {
        let subject = Subject::databases(&plan.source, &plan.destination);
        if plan.goal == Goal::Drop {
            self.confirm(&format!("dropping the replication of {subject}"))?;
        } else if plan.options.database.if_exists != IfExists::Error
            && plan.first_copy.as_ref().is_some_and(|it| !it.clearing.is_empty())
        {
            self.confirm(&format!("emptying or replacing tables in {}", plan.destination))?;
        }
        let outcome =
            exec::replicate(plan, &Results { session: self, subject: subject.clone(), context }, context).await;
        let (counts, details) = (context.meter.committed(), context.meter.details());
        let [inserted, updated] = ["rows_inserted", "rows_updated"].map(|key| details.get(key).copied().unwrap_or(0));
        let [copied, inserted, updated, deleted] =
            [counts.rows_written - inserted - updated, inserted, updated, counts.rows_deleted].map(grouped);
        let summary = format!("{copied} copied, {inserted} inserted, {updated} updated, {deleted} deleted");
        let position = context
            .meter
            .progress()
            .and_then(|it| it.lag)
            .map(|lag| format!(" at {}", lag.position))
            .unwrap_or_default();
        let text = match (&outcome, plan.goal) {
            (Ok(()), Goal::Drop) => "the replication is dropped, and the tables stay".to_owned(),
            (Ok(()), Goal::CutOver) => format!("cut over: {summary}"),
            (Ok(()), _) => with_advice(format!("caught up{position}: {summary}"), &context.meter),
            (Err(_), _) if context.meter.progress().is_none() => return outcome,
            (Err(_), _) => format!("stopped{position}: {summary}"),
        };
        self.report_status(Some(subject), &text, context);
        outcome
    }

    pub(super) async fn show_replication(&self, name: &DatabaseName) -> Result<()> {
        let place = Place::find(name, &self.links).await?;
        place.link.main().await?.tables(Some(&place.database)).await?;
        let stored = match StateTable::find(&place).await? {
            Some(table) => table.read(&place.link, None).await?,
            None => Vec::new(),
        };
        let mut rows = Vec::new();
        for (head, written_at, tables) in stored {
            let (is_caught_up, log_bytes) = self.ask_source(&head).await.unwrap_or_else(|error| {
                self.frontend.notice(&format!("cannot ask the source about its log: {error}"));
                (false, None)
            });
            let is_following = head.stage == ReplicationStage::Following;
            let lag = head
                .complete_at
                .filter(|_| is_following)
                .map(|time| if is_caught_up { 0 } else { (now() - time).max(0) });
            let position = head.position.as_ref();
            rows.push([
                Some(format!("{}.{}", head.source_link, head.source_database)),
                Some(head.stage.name().to_owned()),
                Some(tables.values().filter(|table| table.copy.is_some()).count().to_string()),
                position.map(ToString::to_string),
                position.and_then(|position| position.transactions.clone()),
                lag.map(|micros| format!("{:.1}", micros as f64 / 1e6)),
                log_bytes.map(|bytes| bytes.to_string()),
                Some(head.name),
                jiff::Timestamp::from_microsecond(written_at).ok().map(|time| format!("{time:.0}")),
            ]);
        }
        self.list(COLUMNS, rows).await
    }

    /// Returns whether the position is at the end of the log, and how much log the replication needs.
    async fn ask_source(&self, head: &Head) -> Result<(bool, Option<u64>)> {
        let Some(position) = head.position.as_ref().filter(|_| head.stage != ReplicationStage::CutOver) else {
            return Ok((false, None));
        };
        let mut source = self.links.named(&head.source_link)?.extra().await?;
        let is_caught_up = position.has_reached(&source.log_end(false).await?);
        Ok((is_caught_up, source.needed_bytes(&head.follower(), position).await?))
    }
}
