//! The links of a run, and the one that `USE` chose.

use std::sync::Arc;

use super::{Link, LinkSpec, TablePath};
use crate::error::{Error, Result};
use crate::syntax::{Dialect, Fragment, Name, TableName};

/// Cheap to clone; the clones share connections.
#[derive(Clone, Default)]
pub struct Links {
    all: Vec<Arc<Link>>,
    in_use: Option<String>,
    /// The statements come from a DataX job. Its author was given the right to run SQL, but not to run programs.
    refuses_commands: bool,
}

impl Links {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.all.iter()
    }

    /// Link names ignore letter case.
    pub fn find(&self, name: &str) -> Option<&Arc<Link>> {
        self.all.iter().find(|link| same_name(&link.name, name))
    }

    pub fn named(&self, name: &str) -> Result<&Arc<Link>> {
        self.find(name).ok_or_else(|| {
            Error::usage(format_args!("there is no link named {name}"))
                .with_hint("add it with CREATE LINK, --link or xdb.toml")
                .suggesting(name, self.all.iter().map(|link| &link.name))
        })
    }

    pub fn get(&self, name: &Name) -> Result<&Arc<Link>> {
        self.named(&name.text).map_err(|error| error.at(name.position.place()))
    }

    pub fn in_use(&self) -> Option<&Arc<Link>> {
        self.find(self.in_use.as_deref()?)
    }

    /// The rules by which the next statement is split.
    pub fn dialect(&self) -> Dialect {
        self.in_use().map_or(Dialect::STANDARD, |link| link.dialect())
    }

    /// The link that a table belongs to.
    pub fn of(&self, table: &TableName) -> Result<&Arc<Link>> {
        match &table.link {
            Some(link) => self.get(link),
            None => self.in_use().ok_or_else(|| {
                let name = table.database.as_ref().unwrap_or(&table.table);
                Error::usage(format_args!("no link is in use, so table {} belongs to none", table.table.text))
                    .with_hint("write link.database.table, or choose a link with USE")
                    .at(name.position.place())
            }),
        }
    }

    /// The links that the statement's calls of `query()` name.
    pub fn queried_by(&self, sql: &Fragment) -> Vec<Arc<Link>> {
        sql.link_queries().iter().filter_map(|query| self.find(&query.link.text)).cloned().collect()
    }

    /// Whether it has a table that only the embedded engine can read: a file, or `query()`.
    pub fn needs_engine(&self, sql: &Fragment) -> bool {
        sql.reads_files() || !self.queried_by(sql).is_empty()
    }

    pub fn locate(&self, table: &TableName) -> Result<(Arc<Link>, TablePath)> {
        let link = self.of(table)?;
        Ok((link.clone(), link.path(table.database.as_ref(), &table.table)))
    }

    pub fn choose(&mut self, link: &Link) {
        self.in_use = Some(link.name.clone());
    }

    /// From now on, no statement may declare a link that runs a command.
    pub fn refuse_commands(&mut self) {
        self.refuses_commands = true;
    }

    /// Checks a link that a statement declares.
    pub fn check_declaration(&self, spec: &LinkSpec) -> Result<()> {
        if self.refuses_commands && spec.runs_command() {
            return Err(Error::usage("a DataX job cannot declare a link that has password_command"));
        }
        Ok(())
    }

    /// Replaces a link of the same name.
    pub fn insert(&mut self, link: Arc<Link>) {
        match self.all.iter_mut().find(|other| same_name(&other.name, &link.name)) {
            Some(other) => *other = link,
            None => self.all.push(link),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.all.retain(|link| !same_name(&link.name, name));
        self.in_use.take_if(|in_use| same_name(in_use, name));
    }

    /// The same links, each on a connection of its own.
    pub fn fork(&self) -> Self {
        Self { all: self.all.iter().map(|link| link.fork_independent()).collect(), ..self.clone() }
    }
}

fn same_name(left: &str, right: &str) -> bool {
    left.to_lowercase() == right.to_lowercase()
}
