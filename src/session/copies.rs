//! The tables that this run has copied from, so that it does not delete rows which the copy left behind.

use std::sync::{Arc, Mutex};

use super::classify::{executed, source_tables};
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
        let statement = executed(statement);
        if let Statement::Sql(sql) = statement {
            return self.follow_renames(sql);
        }
        let Some(sources) = source_tables(statement) else { return };
        let by_archive = matches!(statement, Statement::Archive(_));
        let sources = sources.iter().filter_map(|table| links.locate(table).ok());
        let mut copies = lock(&self.0);
        copies.extend(sources.map(|(link, path)| Copied { link: link.fork(), path, rows_rejected, by_archive }));
    }

    /// A renamed table still holds the rows that its copy rejected.
    fn follow_renames(&self, statement: &Fragment) {
        let mut copies = lock(&self.0);
        for (old, name) in statement.renames() {
            let renamed = copies.iter().filter(|copied| copied.rows_rejected > 0 && same_name(&copied.path.name, &old));
            let path = TablePath { database: None, name };
            let renamed: Vec<_> = renamed.map(|copied| Copied { path: path.clone(), ..copied.clone() }).collect();
            copies.extend(renamed);
        }
    }

    /// Finds a copy whose source table this statement might remove rows from. Of several, it returns the one that
    /// rejected the most rows. `in_use` lists more databases that an unqualified table name may belong to.
    pub fn emptied_by(&self, statement: &Fragment, link: &Link, in_use: &[String]) -> Option<Copied> {
        let removal = statement.removal()?;
        let is_emptied = |copied: &&Copied| match &removal {
            Removal::Tables(tables) => tables.iter().any(|table| copied.is_of(table)),
            Removal::Databases(names) => names.iter().any(|name| copied.may_be_in(name, link, in_use)),
            Removal::Words(words) => words.iter().any(|word| same_name(word, &copied.path.name)),
            Removal::Everything => true,
        };
        let copies = lock(&self.0);
        let here = copies.iter().filter(|copied| copied.link.same_place(link));
        here.filter(is_emptied).max_by_key(|copied| copied.rows_rejected).cloned()
    }

    /// Finds a copy of the table that an `ARCHIVE` deletes from. Another `ARCHIVE` does not count: it loses no row.
    pub fn archived_from(&self, source: &TableName, link: &Link) -> Option<Copied> {
        let is_affected = |copied: &&Copied| !copied.by_archive && copied.link.same_place(link) && copied.is_of(source);
        lock(&self.0).iter().find(is_affected).cloned()
    }

    /// Finds a copy that rejected rows which this statement might remove. The statement may name the table, or reach
    /// it through a partition, a parent table or a foreign key.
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
                let is_child =
                    |child: &String| words(child).last().is_some_and(|name| same_name(name, &copied.path.name));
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
        same_name(&table.table.text, &self.path.name)
            && databases.is_none_or(|(left, right)| same_name(&left.text, right))
    }

    /// Whether dropping this database or schema through `dropper` may drop the table.
    fn may_be_in(&self, database: &str, dropper: &Link, in_use: &[String]) -> bool {
        let is_in_url = |link: &Link| link.address().rsplit('/').next().is_some_and(|last| same_name(last, database));
        let Some(own) = &self.path.database else {
            let settings = self.link.state().unwrap_or_default().statements;
            let mut chosen = settings.iter().flat_map(|sql| words(sql)).chain(in_use.iter().map(String::as_str));
            return is_in_url(&self.link)
                || same_name(database, "public")
                || chosen.any(|name| same_name(name, database));
        };
        // If `own` is a schema, the table's database is the one in its link's URL, which only another link can drop.
        same_name(own, database) || (is_in_url(&self.link) && !is_in_url(dropper))
    }
}

/// `None` if there is no such table, or the account cannot read its catalog. The statement will report that itself.
async fn hazards(link: &Arc<Link>, path: &TablePath) -> Option<Hazards> {
    let mut connection = link.main().await.ok()?;
    let table = connection.table(path).await.ok()??;
    connection.hazards(&table).await.ok()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|next: char| !next.is_alphanumeric() && !"_-$".contains(next)).filter(|word| !word.is_empty())
}

fn same_name(left: &str, right: &str) -> bool {
    left.to_lowercase() == right.to_lowercase()
}
