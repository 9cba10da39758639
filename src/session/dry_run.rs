//! `--dry-run`: plans are printed and not run, so a check that depends on an earlier statement is deferred.

use std::collections::BTreeSet;

use super::Session;
use super::check::{UNKNOWN_VALUE, is_unknown};
use super::execute::Outcome;
use crate::error::{Error, Kind, Result};
use crate::plan::{Plan, links_used};
use crate::syntax::{Effect, Statement, StatementText, Variables};

#[derive(Clone, Default)]
pub struct DryRun {
    /// Where the statement in hand starts.
    heading: String,
    /// The links on which a statement that was not run would have made tables or settings.
    unready_links: BTreeSet<String>,
    /// A statement that was not run would have written a file.
    lacks_files: bool,
}

impl Session {
    /// Returns false for a statement that cannot even be parsed yet, which it reports as deferred.
    pub(super) fn begin_rehearsal(&mut self, text: &StatementText) -> Result<bool> {
        let Some(dry_run) = &mut self.dry_run else { return Ok(true) };
        dry_run.heading = format!("{}:{}", text.file(), text.line());
        let used = text.variables()?;
        let Some((name, _)) = used.iter().find(|(name, _)| is_unknown(&self.variables.lookup(name))) else {
            return Ok(true);
        };
        self.print_plan([format!("Deferred: it needs the value of {name}")])?;
        if let Ok(statement) = text.parse(&self.variables) {
            self.skip(&statement);
        }
        Ok(false)
    }

    pub(super) async fn rehearse(&mut self, statement: &Statement, plan: &Plan) -> Result<()> {
        let mut lines = plan.explain();
        if let Plan::Server(server) = plan
            && let Some(copied) = self.copies.emptied_by(&server.written, &server.link, &[])
        {
            lines.push(format!(
                "Note: a row of {} that changes between the copy and this is lost; ARCHIVE is safe",
                copied.path
            ));
        }
        if !matches!(plan, Plan::Nothing(_)) {
            self.skip(statement);
        }
        self.print_plan(lines)
    }

    /// Gives the error back, unless a statement that was not run might be its cause.
    pub(super) async fn defer(&mut self, statement: &Statement, error: Error, outcome: &mut Outcome) -> Result<()> {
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

    /// Notes what not running a statement leaves unknown.
    fn skip(&mut self, statement: &Statement) {
        let defines = match statement {
            Statement::Let { name, .. } => {
                self.variables.assign(name, Some(UNKNOWN_VALUE.to_owned()));
                false
            }
            Statement::Sql(sql) => matches!(sql.effect(), Effect::Define | Effect::Drop) || sql.may_change_session(),
            Statement::CreateAs(_) | Statement::CreateLike(_) => true,
            Statement::Export { .. } => {
                self.dry_run.iter_mut().for_each(|dry_run| dry_run.lacks_files = true);
                false
            }
            _ => false,
        };
        let written = links_used(statement, &self.links).unwrap_or_default().into_iter().next();
        if let Some((dry_run, link)) = self.dry_run.as_mut().zip(written).filter(|_| defines) {
            dry_run.unready_links.insert(link.name.clone());
        }
    }

    fn print_plan(&self, lines: impl IntoIterator<Item = String>) -> Result<()> {
        let heading = self.dry_run.as_ref().map_or("", |dry_run| &dry_run.heading);
        let lines = lines.into_iter().map(|line| format!("  {}\n", self.secrets.mask(&line).replace('\n', "\n    ")));
        self.frontend.print(&format!("{heading}\n{}", lines.collect::<String>()))
    }
}
