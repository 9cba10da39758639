//! Hands a plan to its operator, and tells the front end what came of it.

use std::sync::Arc;

use async_trait::async_trait;

use super::classify::{ends_transaction, is_read_only};
use super::status::{describe_counts, rows};
use super::{Outcome, Results, Secrets, Session, StatusFields};
use crate::connector::{Link, RowSink};
use crate::error::{Error, Result};
use crate::exec::{self, Context};
use crate::plan::{IfExists, Plan, ServerStatement, Subject};
use crate::syntax::{Effect, Fragment, mask_echoes};
use crate::value::{Batch, Column, Value};

impl Session {
    pub(super) async fn run_plan(&self, plan: Plan, context: &Context, outcome: &mut Outcome) -> Result<()> {
        match plan {
            Plan::Server(server) => self.run_on_server(&server, context, outcome).await,
            Plan::Query(query) => self.run_query(query.as_ref(), context, outcome).await,
            Plan::Transfer(transfer) => exec::transfer(*transfer, context).await,
            Plan::CreateAndFill(plan) => exec::create_and_fill(*plan, context).await,
            Plan::Create(creation) => {
                exec::create(&creation, context).await?;
                self.report_done("created", Subject::table(&creation.link, &creation.table.path), context);
                Ok(())
            }
            Plan::Optimize(plans) => {
                for plan in plans {
                    context.stop.or(async { plan.link.main().await?.optimize(&plan.table, &plan.sql).await }).await?;
                    self.report_done("optimized", Subject::table(&plan.link, &plan.table.path), context);
                }
                Ok(())
            }
            Plan::Change(plan) => {
                context.stop.or(Box::pin(self.check_destructive(&plan.written, &plan.target.link))).await?;
                self.warn_if_outside_transaction(&plan.written, &plan.target.link);
                plan.target.link.mark_state_stale();
                exec::change(&plan, context, &mut outcome.in_doubt).await
            }
            Plan::Archive(plan) => exec::archive(&plan, context).await,
            Plan::Prepare(_) => {
                Err(Error::failed("the destination still lacks tables or columns that were just added"))
            }
            Plan::Restore(plan) => Box::pin(exec::restore(&plan, context)).await,
            Plan::Export(plan) => exec::export(*plan, context).await,
            Plan::Verify(plan) => {
                outcome.has_own_closing_line = true;
                self.verify(*plan, outcome.subject.clone(), context).await
            }
            Plan::VerifyDatabase(plan) => {
                outcome.has_own_closing_line = true;
                Box::pin(self.verify_database(&plan, outcome.subject.clone(), context)).await
            }
            Plan::CopyDatabase(plan) => {
                if plan.options.database.if_exists != IfExists::Error && !plan.clearing.is_empty() {
                    self.confirm(&format!("emptying or replacing tables in {}", plan.destination))?;
                }
                Box::pin(self.copy_database(*plan, context)).await
            }
            Plan::Sync(plan) => {
                outcome.has_own_closing_line = true;
                Box::pin(self.sync(&plan, context)).await
            }
            Plan::Replication(plan) => {
                outcome.has_own_closing_line = true;
                Box::pin(self.replicate(&plan, context)).await
            }
            Plan::Nothing(why) => {
                self.frontend.status(&why);
                Ok(())
            }
        }
    }

    fn report_done(&self, verb: &str, subject: Subject, context: &Context) {
        let text = format!("{verb} {subject}");
        self.frontend.status_with_fields(&text, &StatusFields::new(Some(subject), &context.meter));
    }

    pub(super) async fn explain_analyze(&self, plan: Plan, context: &Context, outcome: &mut Outcome) -> Result<()> {
        if let Plan::Query(query) = &plan {
            let mut discarded = RowCounter::new(None);
            context.stop.or(query.run(&mut discarded)).await?;
            outcome.counts.rows_read = discarded.rows;
            return self.list_plan(query.explain()).await;
        }
        let mut lines = plan.explain();
        self.run_plan(plan, context, outcome).await?;
        lines.push(format!(
            "Actual: {} in {:.2} s",
            describe_counts(context.meter.committed()),
            context.meter.elapsed().as_secs_f64()
        ));
        self.list_plan(lines).await
    }

    pub async fn list_plan(&self, lines: Vec<String>) -> Result<()> {
        self.list(["plan"], lines.iter().map(|line| [Some(self.secrets.mask(line))]).collect()).await
    }

    async fn run_query(&self, query: &crate::query::Query, context: &Context, outcome: &mut Outcome) -> Result<()> {
        let mut tally = RowCounter::new(Some(self.frontend.results()));
        tally.begin(query.columns()).await?;
        context.stop.or(query.run(&mut tally)).await?;
        outcome.counts.rows_read = tally.rows;
        tally.finish()
    }

    async fn run_on_server(&self, server: &ServerStatement, context: &Context, outcome: &mut Outcome) -> Result<()> {
        let link = &server.link;
        let effect = server.written.effect();
        context.stop.or(Box::pin(self.check_destructive(&server.written, link))).await?;
        self.warn_if_outside_transaction(&server.written, link);
        let mut tally = RowCounter::new(Some(self.frontend.results()));
        if server.written.starts_with(&["EXPLAIN", "DESCRIBE", "DESC"]) {
            tally.secrets = Some(self.secrets.clone());
        }
        link.mark_state_stale();
        let answer = exec::run_on_server(server, &mut tally, context).await;
        outcome.in_doubt = answer.in_doubt;
        outcome.counts.rows_read = tally.rows;
        let changed = answer.rows_changed.map_err(|error| error.map_text(|text| mask_echoes(text, &server.sql)))?;
        tally.finish()?;
        // A transaction's end can undo settings, and drop temporary tables.
        if server.written.may_change_session() || (ends_transaction(effect) && link.state().is_some()) {
            link.remember_state().await?;
            outcome.changed_session = Some(link.clone());
        }
        let text = match (changed, effect) {
            (Some(count), Effect::Delete { .. }) => {
                outcome.counts.rows_deleted = count;
                format!("{} deleted on {}", rows(count), link.name)
            }
            (Some(count), Effect::Update { .. } | Effect::Other) => {
                outcome.counts.rows_written = count;
                format!("{} changed on {}", rows(count), link.name)
            }
            _ => return Ok(()),
        };
        // The text already names the link.
        let text = match &outcome.subject {
            Some(Subject::Table(name)) => format!("{}: {text}", name.table),
            _ => text,
        };
        let fields =
            StatusFields { counts: outcome.counts, ..StatusFields::new(outcome.subject.clone(), &context.meter) };
        self.frontend.status_with_fields(&text, &fields);
        Ok(())
    }

    /// The user may expect a `ROLLBACK` on the link in use to undo this statement, and it would not.
    fn warn_if_outside_transaction(&self, written: &Fragment, link: &Arc<Link>) {
        if let Some(open) = self.links.in_use().filter(|link| link.in_transaction())
            && !is_read_only(written.effect())
            && !link.in_transaction()
        {
            self.frontend.notice(&format!(
                "the open transaction is on link {}, so this statement commits at once on {}",
                open.name, link.name
            ));
        }
    }

    /// Refuses to remove rows that a copy rejected, and has the user confirm a statement that affects a whole table.
    async fn check_destructive(&self, written: &Fragment, link: &Arc<Link>) -> Result<()> {
        if let Some(copied) = self.copies.incomplete_for(written, link).await {
            let error = Error::failed(format_args!(
                "refused, because this run's copy of {} rejected {}, which this statement could remove",
                copied.path,
                rows(copied.rows_rejected)
            ));
            let hint = "copy the rejected rows first, or use ARCHIVE, which deletes only the rows that it has copied";
            return Err(link.with_link_name(error.with_hint(hint)));
        }
        let danger = written.effects().into_iter().find_map(|effect| match effect {
            Effect::Drop => Some("DROP"),
            Effect::Truncate => Some("TRUNCATE"),
            Effect::Delete { has_where: false } => Some("DELETE without WHERE"),
            Effect::Update { has_where: false } => Some("UPDATE without WHERE"),
            _ => None,
        });
        danger.map_or(Ok(()), |danger| self.confirm(&format!("{danger} on link {}", link.name)))
    }

    pub(super) fn confirm(&self, danger: &str) -> Result<()> {
        if self.frontend.confirm(danger) { Ok(()) } else { Err(Error::failed("not confirmed, so nothing was run")) }
    }
}

/// Counts rows, and passes them to the front end if it has `results`.
struct RowCounter {
    results: Option<Box<dyn Results>>,
    rows: u64,
    /// Set for a server's `EXPLAIN`, whose rows repeat the statement's values.
    secrets: Option<Secrets>,
}

impl RowCounter {
    fn new(results: Option<Box<dyn Results>>) -> Self {
        Self { results, rows: 0, secrets: None }
    }

    fn finish(&mut self) -> Result<()> {
        self.results.as_mut().map_or(Ok(()), |results| results.finish())
    }
}

fn mask_cells(batch: &mut Batch, secrets: &Secrets) {
    for row in 0..batch.len() {
        for column in 0..batch.width() {
            let Value::Text(text) = batch.get(row, column) else { continue };
            let masked = secrets.mask(text);
            if masked != text {
                batch.set(row, column, Value::Text(&masked));
            }
        }
    }
}

#[async_trait]
impl RowSink for RowCounter {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        let Some(results) = &mut self.results else { return Ok(()) };
        results.begin(columns).await
    }

    async fn rows(&mut self, mut batch: Batch) -> Result<()> {
        if let Some(secrets) = &self.secrets {
            mask_cells(&mut batch, secrets);
        }
        self.rows += batch.len() as u64;
        let Some(results) = &mut self.results else { return Ok(()) };
        results.rows(batch).await
    }

    fn notice(&mut self, text: &str) {
        if let Some(results) = &mut self.results {
            results.notice(text);
        }
    }
}
