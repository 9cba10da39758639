//! Tells the front end what `VERIFY`, `SYNC` and `COPY DATABASE` have found.

use super::status::{grouped, rows, with_advice};
use super::{Session, StatusFields};
use crate::connector::model::{Finding, Outcome};
use crate::error::{Error, Kind, Result};
use crate::exec::{self, Changes, Context, Findings, KINDS, TableResult};
use crate::plan::{DatabaseCopy, DatabaseVerification, Subject, Synchronization, TableSync, Verification};
use crate::value::{Batch, Column, Type, Value};

/// The report's keys for the counts of [`KINDS`].
const DIFFERENCE_KEYS: [&str; 3] = ["rows_missing", "rows_extra", "rows_different"];

impl Session {
    pub(super) async fn verify(&self, plan: Verification, subject: Option<Subject>, context: &Context) -> Result<()> {
        let findings = exec::verify(plan, context).await?;
        count_differences(&findings, context);
        if findings.listed.is_empty() {
            self.report_status(subject, &format!("verified: {} equal on both sides", rows(findings.equal)), context);
            return Ok(());
        }
        self.frontend.progress(None);
        let error = differences_error("the two sides differ", &findings);
        let listed = findings
            .listed
            .into_iter()
            .map(|found| [found.kind.to_owned(), found.row, found.columns.join(", ")].map(Some));
        // The check has failed whether or not anyone is left to read the list.
        let _ = self.list(["difference", "row", "columns"], listed.collect()).await;
        Err(error)
    }

    pub(super) async fn verify_database(
        &self,
        plan: &DatabaseVerification,
        subject: Option<Subject>,
        context: &Context,
    ) -> Result<()> {
        self.list_verified(exec::verify_database(plan, context).await?, subject, context).await
    }

    /// It is an error if a table differs.
    pub(super) async fn list_verified(
        &self,
        tables: Vec<(String, TableResult)>,
        subject: Option<Subject>,
        context: &Context,
    ) -> Result<()> {
        let mut total = Findings::default();
        let mut listed = Vec::new();
        let mut differing = 0;
        for (name, result) in tables {
            differing += usize::from(result.differs());
            listed.push(match result {
                TableResult::Compared(found) => {
                    total.equal += found.equal;
                    total.counts.iter_mut().zip(found.counts).for_each(|(total, count)| *total += count);
                    let verdict = if found.counts == [0; 3] { "equal" } else { "different" };
                    (vec![name, verdict.to_owned()], [found.equal].into_iter().chain(found.counts).map(Some).collect())
                }
                TableResult::Lacking(what) => (vec![name, what], vec![None; 4]),
                TableResult::OnlyRight => (vec![name, "only on the right".to_owned()], vec![None; 4]),
            });
        }
        count_differences(&total, context);
        let shown = self.list_counts(&["table", "result"], &["equal", KINDS[0], KINDS[1], KINDS[2]], &listed).await;
        if differing > 0 {
            let verb = if differing == 1 { "differs" } else { "differ" };
            return Err(differences_error(&format!("{differing} of {} tables {verb}", listed.len()), &total));
        }
        self.report_status(subject, &format!("verified: {} equal on both sides", rows(total.equal)), context);
        shown
    }

    pub(super) async fn sync(&self, plan: &Synchronization, context: &Context) -> Result<()> {
        let outcome = exec::sync(plan, context).await;
        let (counts, details) = (context.meter.committed(), context.meter.details());
        let count = |key: &str| grouped(details.get(key).copied().unwrap_or(0));
        let summary = format!(
            "{} inserted, {} updated, {} deleted",
            count("rows_inserted"),
            count("rows_updated"),
            grouped(counts.rows_deleted)
        );
        let subject = Some(plan.subject.clone());
        let changes = outcome
            .inspect_err(|_| self.report_status(subject.clone(), &format!("stopped after {summary}"), context))?;
        if plan.databases.is_some() {
            let row = |(table, Changes { inserted, updated, deleted }): (&TableSync, Changes)| {
                (vec![table.sides[0].table.path.name.clone()], vec![Some(inserted), Some(updated), Some(deleted)])
            };
            let listed: Vec<_> = plan.tables.iter().zip(changes).map(row).collect();
            self.list_counts(&["table"], &["inserted", "updated", "deleted"], &listed).await?;
        }
        self.report_status(subject, &with_advice(format!("synced: {summary}"), &context.meter), context);
        Ok(())
    }

    pub(super) async fn copy_database(&self, plan: DatabaseCopy, context: &Context) -> Result<()> {
        let (has_rows, subject) = (!plan.tables.is_empty(), Subject::database(&plan.destination));
        let findings = exec::copy_database(plan, context).await?;
        self.list_findings(&findings).await?;
        if !has_rows {
            self.report_status(Some(subject), "the definitions were copied", context);
        }
        Ok(())
    }

    /// Lists what a copy changes or leaves out, table by table.
    pub(super) async fn list_findings(&self, findings: &[Finding]) -> Result<()> {
        self.frontend.progress(None);
        let mut sorted: Vec<_> = findings.iter().collect();
        sorted.sort_by_key(|finding| (finding.table.is_none(), &finding.table));
        let row = |it: &&Finding| {
            let reason = self.secrets.mask(&it.reason);
            [
                it.table.clone(),
                Some(it.object.clone()),
                Some(it.kind.clone()),
                Some(it.outcome.name().to_owned()),
                Some(reason),
            ]
        };
        self.list(["table", "object", "kind", "outcome", "reason"], sorted.iter().map(row).collect()).await?;
        match findings.iter().filter(|finding| finding.outcome == Outcome::LeftOut).count() {
            0 => {}
            1 => self.frontend.notice("the copy leaves out 1 object; the result says why"),
            count => self.frontend.notice(&format!("the copy leaves out {count} objects; the result says why")),
        }
        Ok(())
    }

    /// Each row has its texts, and then its counts.
    async fn list_counts(
        &self,
        texts: &[&str],
        counts: &[&str],
        rows: &[(Vec<String>, Vec<Option<u64>>)],
    ) -> Result<()> {
        self.frontend.progress(None);
        let columns = texts.iter().map(|name| Column::new(*name, Type::TEXT));
        let columns: Vec<_> = columns.chain(counts.iter().map(|name| Column::new(*name, Type::BIGINT))).collect();
        let mut batch = Batch::new(columns.len());
        for (texts, counts) in rows {
            batch.push_row(texts.iter().map(|text| Value::Text(text)));
            batch.push_row(
                counts.iter().map(|count| count.map_or(Value::Null, |count| Value::Int(count.cast_signed()))),
            );
        }
        let mut results = self.frontend.results();
        results.begin(&columns).await?;
        results.rows(batch).await?;
        results.finish()
    }

    pub(super) fn report_status(&self, subject: Option<Subject>, text: &str, context: &Context) {
        self.frontend.progress(None);
        let fields = StatusFields::new(subject, &context.meter);
        self.frontend.status_with_fields(&fields.with_subject(&format!("{text}, in {:.2} s", fields.seconds)), &fields);
    }
}

fn count_differences(findings: &Findings, context: &Context) {
    DIFFERENCE_KEYS.into_iter().zip(findings.counts).for_each(|(key, count)| context.meter.add_detail(key, count));
}

fn differences_error(heading: &str, findings: &Findings) -> Error {
    let counts = KINDS.iter().zip(findings.counts).map(|(kind, count)| format!("{} {kind}, ", grouped(count)));
    Error::new(
        Kind::CheckFailed,
        format_args!("{heading}: {}{} equal", counts.collect::<String>(), grouped(findings.equal)),
    )
    .with_hint("missing rows are only on the left, extra rows only on the right")
}
