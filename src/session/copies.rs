//! The tables that this run has copied from, so that it does not delete rows which the copy left behind.

use std::sync::{Arc, Mutex};

use crate::connector::{Hazards, Link, Links, TablePath};
use crate::sync::lock;
use crate::syntax::{Effect, Fragment, Removal, Statement, TableName};

/// Shared by a session's clones.
#[derive(Clone, Default)]
pub struct Copies(Arc<Mutex<Vec<Copied>>>);

#[derive(Clone)]
pub struct Copied {
    link: Arc<Link>,
    pub path: TablePath,
    pub rows_rejected: u64,
    by_archive: bool,
}

impl Copies {
    pub fn note(&self, statement: &Statement, rows_rejected: u64, links: &Links) {
        let sources = match statement {
            Statement::Insert(insert) => insert.query.tables(),
            Statement::CreateAs(create) => create.query.tables(),
            Statement::Export { query, .. } => query.tables(),
            Statement::Archive(archive) => std::slice::from_ref(&archive.source),
            Statement::Explain { statement, analyze: true, .. } => return self.note(statement, rows_rejected, links),
            Statement::Sql(sql) => return self.follow_renames(sql),
            _ => return,
        };
        let by_archive = matches!(statement, Statement::Archive(_));
        let sources = sources.iter().filter_map(|table| links.locate(table).ok());
        let mut copies = lock(&self.0);
        copies.extend(sources.map(|(link, path)| Copied { link: link.fork(), path, rows_rejected, by_archive }));
    }

    /// The rejected rows go along to the new name.
    fn follow_renames(&self, statement: &Fragment) {
        let mut copies = lock(&self.0);
        for (old, name) in statement.renames() {
            let renamed = copies.iter().filter(|copied| copied.rows_rejected > 0 && alike(&copied.path.name, &old));
            let path = TablePath { database: None, name };
            let renamed: Vec<_> = renamed.map(|copied| Copied { path: path.clone(), ..copied.clone() }).collect();
            copies.extend(renamed);
        }
    }

    /// The copy, of those whose source this statement might remove rows from, that rejected the most. `in_use` holds
    /// the databases that the copies' short names may belong to, besides those that their links know of.
    pub fn emptied_by(&self, statement: &Fragment, link: &Link, in_use: &[String]) -> Option<Copied> {
        let removal = statement.removal()?;
        let is_emptied = |copied: &&Copied| match &removal {
            Removal::Tables(tables) => tables.iter().any(|table| copied.is_of(table)),
            Removal::Databases(names) => names.iter().any(|name| copied.may_be_in(name, link, in_use)),
            Removal::Words(words) => words.iter().any(|word| alike(word, &copied.path.name)),
            Removal::Everything => true,
        };
        let copies = lock(&self.0);
        let here = copies.iter().filter(|copied| copied.link.same_place(link));
        here.filter(is_emptied).max_by_key(|copied| copied.rows_rejected).cloned()
    }

    /// A plain copy of the table that an `ARCHIVE` takes rows from. Another `ARCHIVE` misses no row that it should have.
    pub fn thinned_by_archive(&self, source: &TableName, link: &Link) -> Option<Copied> {
        let is_thinned = |copied: &&Copied| !copied.by_archive && copied.link.same_place(link) && copied.is_of(source);
        lock(&self.0).iter().find(is_thinned).cloned()
    }

    /// A copy that rejected rows which this statement might remove: by the table's name, or as the catalog shows it,
    /// through a partition, a parent or a foreign key.
    pub async fn incomplete_for(&self, statement: &Fragment, link: &Arc<Link>) -> Option<Copied> {
        let is_incomplete = |copied: &&Copied| copied.rows_rejected > 0 && copied.link.same_place(link);
        let incomplete: Vec<_> = lock(&self.0).iter().filter(is_incomplete).cloned().collect();
        if incomplete.is_empty() {
            return None;
        }
        if let Some(copied) = self.emptied_by(statement, link, &[]).filter(|copied| copied.rows_rejected > 0) {
            return Some(copied);
        }
        let Removal::Tables(tables) = statement.removal()? else { return None };
        let is_list = matches!(statement.effect(), Effect::Drop | Effect::Truncate);
        let cascades = !matches!(statement.effect(), Effect::Drop | Effect::Define);
        for table in tables.iter().take(if is_list { tables.len() } else { 1 }) {
            let Some(target) = hazards(link, &link.path(table.database.as_ref(), &table.table)).await else { continue };
            for copied in &incomplete {
                let is_child = |child: &String| words(child).last().is_some_and(|name| alike(name, &copied.path.name));
                let source_id =
                    hazards(link, &copied.path).await.and_then(|source| source.table_ids.into_iter().next());
                let shares_rows = source_id.is_some_and(|id| target.table_ids.contains(&id));
                if shares_rows || (cascades && target.cascades_to.iter().any(is_child)) {
                    return Some(copied.clone());
                }
            }
        }
        None
    }
}

impl Copied {
    fn is_of(&self, table: &TableName) -> bool {
        let databases = table.database.as_ref().zip(self.path.database.as_ref());
        alike(&table.table.text, &self.path.name) && databases.is_none_or(|(left, right)| alike(&left.text, right))
    }

    /// Whether dropping this database or schema through `dropper` may drop the table.
    fn may_be_in(&self, database: &str, dropper: &Link, in_use: &[String]) -> bool {
        let is_in_url = |link: &Link| link.address().rsplit('/').next().is_some_and(|last| alike(last, database));
        let Some(own) = &self.path.database else {
            let settings = self.link.state().unwrap_or_default().statements;
            let mut chosen = settings.iter().flat_map(|sql| words(sql)).chain(in_use.iter().map(String::as_str));
            return is_in_url(&self.link) || alike(database, "public") || chosen.any(|name| alike(name, database));
        };
        // Where the middle of a name is a schema, the database is the URL's, and only another link can drop it.
        alike(own, database) || (is_in_url(&self.link) && !is_in_url(dropper))
    }
}

/// `None` for what is no table, or one whose catalog this account cannot read. The statement itself then says so.
async fn hazards(link: &Arc<Link>, path: &TablePath) -> Option<Hazards> {
    let mut connection = link.main().await.ok()?;
    let table = connection.table(path).await.ok()??;
    connection.hazards(&table).await.ok()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|next: char| !next.is_alphanumeric() && !"_-$".contains(next)).filter(|word| !word.is_empty())
}

fn alike(left: &str, right: &str) -> bool {
    left.to_lowercase() == right.to_lowercase()
}
