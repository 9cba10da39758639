//! The last generated id belongs to a connection. On a resumed run's new one, some servers answer 0 without a word.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::connector::Link;
use crate::error::{Error, Result};
use crate::syntax::{Effect, Statement};

const FUNCTIONS: [&str; 2] = ["LAST_INSERT_ID", "LAST_INSERT_ROWID"];

/// The links whose last insert was an earlier process's.
#[derive(Default)]
pub struct LostIds(BTreeSet<String>);

impl LostIds {
    /// Call it for each statement, in order. `links` are those that it uses, with any that it writes first.
    pub fn follow(&mut self, statement: &Statement, links: &[Arc<Link>], is_skipped: bool) -> Result<()> {
        let (sql, link) = match (statement, links.first()) {
            (Statement::Sql(sql) | Statement::Let { expression: sql, .. }, Some(link)) => (sql, link),
            (Statement::Insert(insert), Some(link)) => (&insert.whole, link),
            _ => return Ok(()),
        };
        if !is_skipped && self.0.contains(&link.name) && sql.mentions(&FUNCTIONS) {
            let error = Error::usage("cannot resume: the last generated id went with the earlier process");
            return Err(link.with_link_name(error.with_hint("look it up, and write it into this statement")));
        }
        if sql.effect() == Effect::Other && !matches!(statement, Statement::Let { .. }) {
            match is_skipped {
                true => self.0.insert(link.name.clone()),
                false => self.0.remove(&link.name),
            };
        }
        Ok(())
    }
}
