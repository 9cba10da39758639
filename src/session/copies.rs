//! The tables that this run has copied from, so that it does not delete rows which the copy left behind.

use std::sync::{Arc, Mutex};

use crate::connector::{Link, Links, TablePath};
use crate::sync::lock;
use crate::syntax::{Effect, Fragment, Statement};

/// Shared by a session's clones.
#[derive(Clone, Default)]
pub struct Copies(Arc<Mutex<Vec<Copied>>>);

#[derive(Clone)]
pub struct Copied {
    link: Arc<Link>,
    pub path: TablePath,
    pub rows_rejected: u64,
}

impl Copies {
    pub fn note(&self, statement: &Statement, rows_rejected: u64, links: &Links) {
        let sources = match statement {
            Statement::Insert(insert) => insert.query.tables(),
            Statement::CreateAs(create) => create.query.tables(),
            Statement::Export { query, .. } => query.tables(),
            Statement::Archive(archive) => std::slice::from_ref(&archive.source),
            Statement::Explain { statement, analyze: true, .. } => return self.note(statement, rows_rejected, links),
            _ => return,
        };
        let sources = sources.iter().filter_map(|table| links.locate(table).ok());
        let mut copies = lock(&self.0);
        copies.extend(sources.map(|(link, path)| Copied { link: link.fork(), path, rows_rejected }));
    }

    /// The copy, of those whose source this statement might remove rows from, that rejected the most.
    pub fn emptied_by(&self, statement: &Fragment, link: &Link) -> Option<Copied> {
        let removes = |effect: &Effect| matches!(effect, Effect::Delete { .. } | Effect::Truncate | Effect::Drop);
        if !statement.effects().iter().any(removes) {
            return None;
        }
        let alike = |left: &str, right: &str| left.to_lowercase() == right.to_lowercase();
        let is_named = |copied: &&Copied| {
            statement.tables().iter().any(|table| {
                let databases = table.database.as_ref().zip(copied.path.database.as_ref());
                alike(&table.table.text, &copied.path.name)
                    && databases.is_none_or(|(left, right)| alike(&left.text, right))
            })
        };
        let copies = lock(&self.0);
        copies
            .iter()
            .filter(|copied| copied.link.same_place(link))
            .filter(is_named)
            .max_by_key(|copied| copied.rows_rejected)
            .cloned()
    }
}
