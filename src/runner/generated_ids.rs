//! The last generated id belongs to a connection. A resumed run has a new connection, on which some servers return 0
//! for it with no error.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::recovery::Refusal;
use crate::connector::Link;
use crate::error::Result;
use crate::syntax::{Effect, Fragment, Statement};

const FUNCTIONS: [&str; 2] = ["LAST_INSERT_ID", "LAST_INSERT_ROWID"];

/// The links whose last insert was made by an earlier process. It must see every statement, in order, with the links
/// that the statement uses.
#[derive(Default)]
pub struct LostIds(BTreeSet<String>);

impl LostIds {
    pub fn note_skipped(&mut self, statement: &Statement, links: &[Arc<Link>]) {
        if may_insert(statement)
            && let Some(link) = links.first()
        {
            self.0.insert(link.name.clone());
        }
    }

    pub fn check_before_running(&mut self, statement: &Statement, links: &[Arc<Link>]) -> Result<()> {
        let Some(link) = links.first() else { return Ok(()) };
        if self.0.contains(&link.name) && sql_of(statement).is_some_and(|sql| sql.mentions(&FUNCTIONS)) {
            return Err(link.with_link_name(Refusal::GeneratedIdLost.into()));
        }
        if may_insert(statement) {
            self.0.remove(&link.name);
        }
        Ok(())
    }
}

fn sql_of(statement: &Statement) -> Option<&Fragment> {
    match statement {
        Statement::Sql(sql) | Statement::Let { expression: sql, .. } => Some(sql),
        Statement::Insert(insert) => Some(&insert.whole),
        _ => None,
    }
}

fn may_insert(statement: &Statement) -> bool {
    !matches!(statement, Statement::Let { .. }) && sql_of(statement).is_some_and(|sql| sql.effect() == Effect::Other)
}
