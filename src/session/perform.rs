//! Hands a plan to its operator, and tells the front end what came of it.

use async_trait::async_trait;

use super::execute::Outcome;
use super::report::{describe_counts, grouped, rows};
use super::{Results, Secrets, Session};
use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};
use crate::exec::{self, Context};
use crate::plan::{Plan, ServerStatement, Verification};
use crate::syntax::{Effect, mask_echoes};
use crate::value::{Batch, Column, Value};

impl Session {
    pub(super) async fn run_plan(&mut self, plan: Plan, context: &Context, outcome: &mut Outcome) -> Result<()> {
        match plan {
            Plan::Server(server) => self.run_on_server(&server, context, outcome).await,
            Plan::Query(query) => self.run_query(query.as_ref(), context, outcome).await,
            Plan::Transfer(transfer) => exec::transfer(*transfer, context).await,
            Plan::CreateAndFill(plan) => exec::create_and_fill(*plan, context).await,
            Plan::Create(creation) => {
                exec::create(&creation, context).await?;
                self.frontend.status(&format!("created {}.{}", creation.link.name, creation.table.path));
                Ok(())
            }
            Plan::Optimize(plans) => {
                for plan in plans {
                    context.stop.or(async { plan.link.main().await?.optimize(&plan.table, &plan.sql).await }).await?;
                    self.frontend.status(&format!("optimized {}.{}", plan.link.name, plan.table.path));
                }
                Ok(())
            }
            Plan::Archive(plan) => exec::archive(&plan, context).await,
            Plan::Export(plan) => exec::export(*plan, context).await,
            Plan::Verify(plan) => {
                outcome.only_read = true;
                self.verify(*plan, context).await
            }
            Plan::Nothing(why) => {
                self.frontend.status(&why);
                Ok(())
            }
        }
    }

    async fn verify(&self, plan: Verification, context: &Context) -> Result<()> {
        let findings = exec::verify(plan, context).await?;
        if findings.listed.is_empty() {
            let seconds = context.meter.elapsed().as_secs_f64();
            self.frontend.status(&format!("verified: {} equal on both sides, in {seconds:.2} s", rows(findings.equal)));
            return Ok(());
        }
        self.frontend.progress(None);
        let listed = findings
            .listed
            .into_iter()
            .map(|found| [found.kind.to_owned(), found.row, found.columns.join(", ")].map(Some));
        // The check has failed whether or not anyone is left to read the list.
        let _ = self.list(["difference", "row", "columns"], listed.collect()).await;
        let counts =
            exec::KINDS.iter().zip(findings.counts).map(|(kind, count)| format!("{} {kind}, ", grouped(count)));
        let message = format!("the two sides differ: {}{} equal", counts.collect::<String>(), grouped(findings.equal));
        Err(Error::new(Kind::CheckFailed, message)
            .with_hint("missing rows are only on the left, extra rows only on the right"))
    }

    pub(super) async fn analyze(&mut self, plan: Plan, context: &Context, outcome: &mut Outcome) -> Result<()> {
        if let Plan::Query(query) = &plan {
            let mut discarded = Tally::new(None);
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

    pub(super) async fn list_plan(&self, lines: Vec<String>) -> Result<()> {
        self.list(["plan"], lines.iter().map(|line| [Some(self.secrets.mask(line))]).collect()).await
    }

    async fn run_query(&self, query: &crate::query::Query, context: &Context, outcome: &mut Outcome) -> Result<()> {
        let mut tally = Tally::new(Some(self.frontend.results()));
        tally.begin(query.columns()).await?;
        context.stop.or(query.run(&mut tally)).await?;
        outcome.counts.rows_read = tally.rows;
        tally.finish()
    }

    async fn run_on_server(&self, server: &ServerStatement, context: &Context, outcome: &mut Outcome) -> Result<()> {
        let (link, effect) = (&server.link, server.written.effect());
        context.stop.or(Box::pin(self.guard(server))).await?;
        self.warn_if_outside_transaction(server);
        let mut tally = Tally::new(Some(self.frontend.results()));
        if server.written.starts_with(&["EXPLAIN", "DESCRIBE", "DESC"]) {
            tally.masks = Some(self.secrets.clone());
        }
        link.mark_state_stale();
        let answer = exec::run_on_server(server, &mut tally, context).await;
        (outcome.in_doubt, outcome.counts.rows_read) = (answer.in_doubt, tally.rows);
        let changed = answer.rows_changed.map_err(|error| error.map_text(|text| mask_echoes(text, &server.sql)))?;
        tally.finish()?;
        // A transaction's end can undo settings, and drop temporary tables.
        let ends_transaction = matches!(effect, Effect::Commit | Effect::Rollback) && link.state().is_some();
        if server.written.may_change_session() || ends_transaction {
            link.remember_state().await?;
            outcome.changed_session = Some(link.clone());
        }
        match (changed, effect) {
            (Some(count), Effect::Delete { .. }) => {
                outcome.counts.rows_deleted = count;
                self.frontend.status(&format!("{} deleted on {}", rows(count), link.name));
            }
            (Some(count), Effect::Update { .. } | Effect::Other) => {
                outcome.counts.rows_written = count;
                self.frontend.status(&format!("{} changed on {}", rows(count), link.name));
            }
            _ => {}
        }
        Ok(())
    }

    /// A `ROLLBACK` on the link in use would look as if it undid this statement.
    fn warn_if_outside_transaction(&self, server: &ServerStatement) {
        let writes = !matches!(server.written.effect(), Effect::Query | Effect::Inspect | Effect::Session);
        if let Some(open) = self.links.in_use().filter(|link| link.in_transaction())
            && writes
            && !server.link.in_transaction()
        {
            let (open, other) = (&open.name, &server.link.name);
            self.frontend
                .notice(&format!("the open transaction is on link {open}, so this commits at once on {other}"));
        }
    }

    /// The last chance to hold back a statement that destroys rows.
    async fn guard(&self, server: &ServerStatement) -> Result<()> {
        if let Some(copied) = self.copies.incomplete_for(&server.written, &server.link).await {
            let (path, rejected) = (copied.path, rows(copied.rows_rejected));
            let error = Error::failed(format_args!("refused, because this run's copy of {path} rejected {rejected}"));
            return Err(server
                .link
                .with_link_name(error.with_hint("ARCHIVE deletes only the rows that it has copied")));
        }
        let danger = server.written.effects().into_iter().find_map(|effect| match effect {
            Effect::Drop => Some("DROP"),
            Effect::Truncate => Some("TRUNCATE"),
            Effect::Delete { has_where: false } => Some("DELETE without WHERE"),
            Effect::Update { has_where: false } => Some("UPDATE without WHERE"),
            _ => None,
        });
        let Some(danger) = danger else { return Ok(()) };
        if self.frontend.confirm(&format!("{danger} on link {}", server.link.name)) {
            return Ok(());
        }
        Err(Error::failed("not confirmed, so nothing was run"))
    }
}

/// Counts rows on their way to the front end, or to nowhere.
struct Tally {
    results: Option<Box<dyn Results>>,
    rows: u64,
    /// For a server's own plan, which repeats the statement's values.
    masks: Option<Secrets>,
}

impl Tally {
    fn new(results: Option<Box<dyn Results>>) -> Self {
        Self { results, rows: 0, masks: None }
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
impl RowSink for Tally {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        let Some(results) = &mut self.results else { return Ok(()) };
        results.begin(columns).await
    }

    async fn rows(&mut self, mut batch: Batch) -> Result<()> {
        if let Some(secrets) = &self.masks {
            mask_cells(&mut batch, secrets);
        }
        self.rows += batch.len() as u64;
        let Some(results) = &mut self.results else { return Ok(()) };
        results.rows(batch).await
    }

    fn notice(&mut self, text: &str) {
        self.results.iter_mut().for_each(|results| results.notice(text));
    }
}
