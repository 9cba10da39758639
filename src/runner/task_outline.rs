//! What the check learns about one task of a flow: its text, the tables that it copies, and the rows that it removes.

use std::sync::Arc;

use crate::connector::{Link, Links, TablePath};
use crate::error::Place;
use crate::plan::links_used;
use crate::session::classify::executed;
use crate::session::{Copies, Session};
use crate::syntax::{Fragment, Lexer, Splitter, Statement, StatementText, TableName, Task, TokenKind};

/// The functions that a server answers from its own clock, and not from the run's.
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
    /// The databases that its unqualified table names may belong to.
    databases: Vec<String>,
}

impl TaskOutline {
    pub(super) fn new(head: Task, text: StatementText, body: Splitter, mut databases: Vec<String>) -> Self {
        if let Some((_, Some(database))) = &head.on {
            databases.push(database.text.clone());
        }
        let copies = Copies::default();
        Self { head, text, body, end: None, copies, removals: Vec::new(), archives: Vec::new(), databases }
    }

    pub fn name(&self) -> &str {
        &self.head.name.text
    }

    pub fn place(&self) -> Place {
        self.text.position().place()
    }

    pub fn body(&self) -> Splitter {
        match self.end {
            Some(end) => self.body.up_to(end),
            None => self.body.clone(),
        }
    }

    pub(super) fn note(&mut self, statement: &Statement, text: &StatementText, session: &Session) {
        self.copies.note(statement, 0, &session.links);
        self.databases.extend(database_chosen_by(statement, session));
        self.note_removal(executed(statement), text, &session.links);
    }

    fn note_removal(&mut self, statement: &Statement, text: &StatementText, links: &Links) {
        let Some(link) = links_used(statement, links).ok().and_then(|used| used.into_iter().next()) else { return };
        match statement {
            Statement::Sql(sql) | Statement::ChunkedChange { sql, .. } if sql.removal().is_some() => {
                self.removals.push((sql.clone(), link, text.clone()))
            }
            Statement::Archive(archive) => self.archives.push((archive.source.clone(), link, text.clone())),
            _ => {}
        }
    }

    /// The statements of this task that remove rows from a table which the other copies.
    pub fn removals_from_source_of(&self, other: &Self) -> impl Iterator<Item = (Removal<'_>, TablePath)> {
        let deletes = self.removals.iter().filter_map(|(sql, link, text)| {
            let copied = other.copies.emptied_by(sql, link, &other.databases)?;
            Some((Removal { text, link, is_archive: false }, copied.path))
        });
        let archives = self.archives.iter().filter_map(|(source, link, text)| {
            let copied = other.copies.archived_from(source, link)?;
            Some((Removal { text, link, is_archive: true }, copied.path))
        });
        deletes.chain(archives)
    }
}

pub struct Removal<'a> {
    pub text: &'a StatementText,
    link: &'a Link,
    /// An `ARCHIVE` loses no row, whichever clock it reads.
    is_archive: bool,
}

impl Removal<'_> {
    /// The first function in the statement that reads the server's clock.
    pub fn server_clock(&self) -> Option<&'static str> {
        if self.is_archive {
            return None;
        }
        let text = self.text.text();
        let words = Lexer::new(text, &self.link.dialect()).filter(|token| token.kind == TokenKind::Word);
        let mut words = words.map(|token| &text[token.range()]);
        words.find_map(|word| SERVER_CLOCKS.into_iter().find(|clock| word.eq_ignore_ascii_case(clock)))
    }
}

pub(super) fn database_chosen_by(statement: &Statement, session: &Session) -> Option<String> {
    let Statement::Use { link, database } = statement else { return None };
    let database = session.target_of_use(link, database.as_ref()).map_or(database.as_ref(), |(_, database)| database);
    database.map(|name| name.text.clone())
}
