//! `--dry-run`: plans are printed and not run, so a check that depends on an earlier statement is deferred.

use std::collections::BTreeSet;

use super::{Outcome, Session, UNKNOWN_VALUE, is_unknown};
use crate::connector::Link;
use crate::error::{Error, Kind, Result};
use crate::plan::{Plan, links_used};
use crate::syntax::{Effect, Statement, StatementText, Variables};

#[derive(Clone, Default)]
pub struct DryRun {
    /// The file and line of the current statement.
    heading: String,
    /// The links on which a statement that was not run would have made tables or settings.
    unready_links: BTreeSet<String>,
    /// A statement that was not run would have written a file.
    lacks_files: bool,
}

impl Session {
    /// Call it before any link is added.
    pub fn enable_dry_run(&mut self) {
        self.dry_run = Some(DryRun::default());
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run.is_some()
    }

    /// Takes note of what a task would have made, so that later checks which need it are deferred.
    pub fn continue_dry_run_after(&mut self, task: Self) {
        self.dry_run = task.dry_run;
    }

    /// Returns whether the statement was deferred, because it uses a value that only a real run can compute.
    pub(super) fn defer_if_value_unknown(&mut self, text: &StatementText) -> Result<bool> {
        let Some(dry_run) = &mut self.dry_run else { return Ok(false) };
        dry_run.heading = format!("{}:{}", text.file(), text.line());
        let used = text.variables()?;
        let Some((name, _)) = used.iter().find(|(name, _)| is_unknown(&self.variables.lookup(name))) else {
            return Ok(false);
        };
        self.print_plan([format!("Deferred: it needs the value of {name}")])?;
        if let Ok(statement) = text.parse(&self.variables) {
            self.skip(&statement);
        }
        Ok(true)
    }

    pub(super) fn print_dry_run(&mut self, statement: &Statement, plan: &Plan, findings: &[String]) -> Result<()> {
        let mut lines = [&plan.explain(), findings].concat();
        if let (Plan::Prepare(preparation), Some(dry_run)) = (plan, &mut self.dry_run) {
            dry_run.unready_links.insert(preparation.link.name.clone());
        }
        if let Plan::Server(server) = plan
            && let Some(copied) = self.copies.emptied_by(&server.written, &server.link, &[])
        {
            lines.push(format!(
                "Note: a row of {} that changes between the copy and this statement is lost; ARCHIVE is safe",
                copied.path
            ));
        }
        if !matches!(plan, Plan::Nothing(_)) {
            self.skip(statement);
        }
        self.print_plan(lines)
    }

    /// `statements` says how many the script has.
    pub(super) fn print_verbatim_plan(&mut self, script: &str, statements: &str, link: &Link) -> Result<()> {
        if let Some(dry_run) = &mut self.dry_run {
            script.clone_into(&mut dry_run.heading);
            dry_run.unready_links.insert(link.name.clone());
        }
        self.print_plan([format!("Run {statements} on {}, as written", link.name)])
    }

    /// Returns the error, unless this is a dry run and its cause may be an earlier statement that was not run.
    pub(super) fn defer_or_fail(&mut self, statement: &Statement, error: Error, outcome: &mut Outcome) -> Result<()> {
        let is_unready = |dry_run: &DryRun| match error.link() {
            Some(link) => dry_run.unready_links.contains(link),
            None => dry_run.lacks_files || !dry_run.unready_links.is_empty(),
        };
        if error.kind() != Kind::Failed || !self.dry_run.as_ref().is_some_and(is_unready) {
            return Err(error);
        }
        outcome.deferred = true;
        self.declare(statement)?;
        self.skip(statement);
        let mut lines = self.planner().outline(statement);
        lines.push(format!("Deferred until the statements above have run: {error}"));
        self.print_plan(lines)
    }

    /// Notes the variable, file or table that is missing because this statement was not run.
    fn skip(&mut self, statement: &Statement) {
        let Some(dry_run) = &mut self.dry_run else { return };
        let defines = match statement {
            Statement::Let { name, .. } => {
                self.variables.assign(name, Some(UNKNOWN_VALUE.to_owned()));
                false
            }
            Statement::Sql(sql) => matches!(sql.effect(), Effect::Define | Effect::Drop) || sql.may_change_session(),
            Statement::CreateAs(_)
            | Statement::CreateLike(_)
            | Statement::CopyDatabase(_)
            | Statement::Replicate { .. }
            | Statement::DropReplication(_) => true,
            Statement::Export { .. } => {
                dry_run.lacks_files = true;
                false
            }
            _ => false,
        };
        if defines && let Some(link) = links_used(statement, &self.links).unwrap_or_default().first() {
            dry_run.unready_links.insert(link.name.clone());
        }
    }

    fn print_plan(&self, lines: impl IntoIterator<Item = String>) -> Result<()> {
        let heading = self.dry_run.as_ref().map_or("", |dry_run| &dry_run.heading);
        let lines = lines.into_iter().map(|line| format!("  {}\n", self.secrets.mask(&line).replace('\n', "\n    ")));
        self.frontend.print(&format!("{heading}\n{}", lines.collect::<String>()))
    }
}
