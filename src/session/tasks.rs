//! One task of a flow: what the check learns about it, and a session of its own.

use std::sync::Arc;

use super::Session;
use super::copies::Copies;
use crate::connector::{Link, Links, TablePath};
use crate::error::{Error, Place, Result};
use crate::plan::links_used;
use crate::syntax::{Fragment, Lexer, Splitter, Statement, StatementText, TableName, Task, TokenKind};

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
    /// The source of each `ARCHIVE`.
    archives: Vec<(TableName, Arc<Link>, StatementText)>,
    /// Those that its short names may belong to.
    databases: Vec<String>,
}

impl TaskOutline {
    pub(super) fn new(head: Task, text: StatementText, body: Splitter, mut databases: Vec<String>) -> Self {
        if let Some((_, Some(database))) = &head.on {
            databases.push(database.text.clone());
        }
        let (copies, removals, archives) = Default::default();
        Self { head, text, body, end: None, copies, removals, archives, databases }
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
        match statement {
            Statement::Use { database: Some(database), .. } => self.databases.push(database.text.clone()),
            _ => self.note_removal(statement, text, links),
        }
    }

    fn note_removal(&mut self, statement: &Statement, text: &StatementText, links: &Links) {
        let Some(link) = links_used(statement, links).ok().and_then(|used| used.into_iter().next()) else { return };
        match statement {
            Statement::Sql(sql) if sql.removal().is_some() => self.removals.push((sql.clone(), link, text.clone())),
            Statement::Archive(archive) => self.archives.push((archive.source.clone(), link, text.clone())),
            Statement::Explain { statement, analyze: true, .. } => self.note_removal(statement, text, links),
            _ => {}
        }
    }

    /// The statements of this task that remove rows from a table which the other copies.
    pub fn removals_from_source_of(&self, other: &Self) -> impl Iterator<Item = (Removal<'_>, TablePath)> {
        let deletes = self.removals.iter().filter_map(|(sql, link, text)| {
            let copied = other.copies.emptied_by(sql, link, &other.databases)?;
            Some((Removal { text, link, keeps_rows: false }, copied.path))
        });
        let archives = self.archives.iter().filter_map(|(source, link, text)| {
            let copied = other.copies.thinned_by_archive(source, link)?;
            Some((Removal { text, link, keeps_rows: true }, copied.path))
        });
        deletes.chain(archives)
    }
}

pub struct Removal<'a> {
    pub text: &'a StatementText,
    link: &'a Link,
    /// It is an `ARCHIVE`, which loses no row whatever its clock.
    keeps_rows: bool,
}

impl Removal<'_> {
    pub fn server_clock(&self) -> Option<&'static str> {
        if self.keeps_rows {
            return None;
        }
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
                return Err(link.with_link_name(error.with_hint("make it inside the task that uses it")));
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
        self.secrets.note_variables(&task.text, &self.variables);
        if !self.begin_rehearsal(&task.text)? {
            return Ok(None);
        }
        let Statement::Task(head) = task.text.parse(&self.variables)? else { return Ok(None) };
        if let Some((link, database)) = head.on.clone() {
            let (statement, step) = (Statement::Use { link, database }, self.journal.unrecorded_step());
            let (_, outcome) = self.execute(&statement, step, &mut |_| Ok(())).await;
            outcome.map_err(|error| self.secrets.mask_error(error).at(task.place()))?;
        }
        Ok(Some(head))
    }

    /// In a dry run, takes over what a task would have made, so that the checks which need it are deferred.
    pub fn continue_rehearsal(&mut self, task: Self) {
        self.dry_run = task.dry_run;
    }
}
