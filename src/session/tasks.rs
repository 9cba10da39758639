//! One task of a flow: what the check learns about it, and a session of its own.

use std::sync::Arc;

use super::Session;
use super::copies::Copies;
use crate::connector::{Link, Links, TablePath};
use crate::error::{Error, Place, Result};
use crate::plan::links_used;
use crate::syntax::{Effect, Fragment, Lexer, Splitter, Statement, StatementText, Task, TokenKind};

/// What a server answers from its own clock, and not the run's.
const SERVER_CLOCKS: [&str; 7] =
    ["NOW", "CURDATE", "SYSDATE", "CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "UTC_TIMESTAMP"];

#[derive(Clone)]
pub struct TaskOutline {
    /// As the check parsed it, so a value that comes from a query is not in it yet.
    pub head: Task,
    pub text: StatementText,
    body: Splitter,
    /// Where the next task starts.
    pub(super) end: Option<usize>,
    copies: Copies,
    removals: Vec<(Fragment, Arc<Link>, StatementText)>,
}

impl TaskOutline {
    pub(super) fn new(head: Task, text: StatementText, body: Splitter) -> Self {
        Self { head, text, body, end: None, copies: Copies::default(), removals: Vec::new() }
    }

    pub fn name(&self) -> &str {
        &self.head.name.text
    }

    pub fn place(&self) -> Place {
        self.text.position().place()
    }

    pub fn body(&self) -> Splitter {
        self.end.map_or_else(|| self.body.clone(), |end| self.body.up_to(end))
    }

    pub(super) fn note(&mut self, statement: &Statement, text: &StatementText, links: &Links) {
        self.copies.note(statement, 0, links);
        if let Statement::Sql(sql) = statement
            && sql
                .effects()
                .iter()
                .any(|effect| matches!(effect, Effect::Delete { .. } | Effect::Truncate | Effect::Drop))
            && let Ok([link]) = links_used(statement, links).as_deref()
        {
            self.removals.push((sql.clone(), link.clone(), text.clone()));
        }
    }

    /// The statements of this task that remove rows from a table which the other copies.
    pub fn removals_from_source_of(&self, other: &Self) -> impl Iterator<Item = (Removal<'_>, TablePath)> {
        self.removals
            .iter()
            .filter_map(|(sql, link, text)| Some((Removal { text, link }, other.copies.emptied_by(sql, link)?.path)))
    }
}

pub struct Removal<'a> {
    pub text: &'a StatementText,
    link: &'a Link,
}

impl Removal<'_> {
    pub fn server_clock(&self) -> Option<&'static str> {
        let text = self.text.text();
        let words = Lexer::new(text, &self.link.dialect()).filter(|token| token.kind == TokenKind::Word);
        let mut words = words.map(|token| &text[token.range()]);
        words.find_map(|word| SERVER_CLOCKS.into_iter().find(|clock| word.eq_ignore_ascii_case(clock)))
    }
}

impl Session {
    /// Makes sure that all which the statements so far have left in the links can be handed to tasks.
    pub async fn prepare_for_tasks(&self) -> Result<()> {
        for link in self.links.iter() {
            link.refresh_state().await?;
            if let Some(what) = link.private_data().or_else(|| link.left_behind()) {
                let error = Error::failed(format_args!("no task could see {what}: each has its own connections"));
                return Err(link.blame(error.with_hint("make it inside the task that uses it")));
            }
        }
        Ok(())
    }

    /// The same variables and settings, on connections of its own, with a stop of its own.
    pub fn for_task(&self, name: &str) -> Self {
        let frontend = self.frontend.for_task(name).unwrap_or_else(|| self.frontend.clone());
        Self { links: self.links.fork(), stop: self.stop.child(), frontend, ..self.clone() }
    }

    /// Follows the task's `ON`, and gives its line with the run's values. `None` where a dry run lacks one of them.
    pub async fn enter(&mut self, task: &TaskOutline) -> Result<Option<Task>> {
        if !self.begin_rehearsal(&task.text)? {
            return Ok(None);
        }
        let Statement::Task(head) = task.text.parse(&self.variables)? else { return Ok(None) };
        if let Some((link, database)) = head.on.clone() {
            let (statement, step) = (Statement::Use { link, database }, self.journal.unrecorded_step());
            self.execute(&statement, step, &mut |_| Ok(())).await.1.map_err(|error| error.at(task.place()))?;
        }
        Ok(Some(head))
    }

    /// In a dry run, takes over what a task would have made, so that the checks which need it are deferred.
    pub fn continue_rehearsal(&mut self, task: Self) {
        self.dry_run = task.dry_run;
    }
}
