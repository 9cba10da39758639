//! The last generated id belongs to a connection. A resumed run has a new connection, on which some servers return 0
//! for it with no error.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::recovery::Refusal;
use crate::connector::Link;
use crate::error::Result;
use crate::syntax::{Effect, Fragment, Statement};

/// The links on which an earlier process may have generated an id.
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

    /// Not every insert generates an id, so only the connection can say whether it has a newer one.
    pub async fn check_before_running(&self, statement: &Statement, links: &[Arc<Link>]) -> Result<()> {
        if let Some(link) = links.first()
            && self.0.contains(&link.name)
            && let Some(function) = link.capabilities().generated_id_function
            && sql_of(statement).is_some_and(|sql| sql.mentions(&[function]))
            && !link.main().await?.has_generated_id().await?
        {
            return Err(link.with_link_name(Refusal::GeneratedIdLost.into()));
        }
        Ok(())
    }
}

fn sql_of(statement: &Statement) -> Option<&Fragment> {
    match statement {
        Statement::Sql(sql) | Statement::ChunkedChange { sql, .. } | Statement::Let { expression: sql, .. } => {
            Some(sql)
        }
        Statement::Insert(insert) => Some(&insert.whole),
        _ => None,
    }
}

fn may_insert(statement: &Statement) -> bool {
    !matches!(statement, Statement::Let { .. }) && sql_of(statement).is_some_and(|sql| sql.effect() == Effect::Other)
}
