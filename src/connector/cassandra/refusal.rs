//! Finds out whether the server can run a query, so that the planner can give it to the query engine if not.

use scylla::statement::{Consistency, Statement};

use super::cluster::Cluster;
use super::dialect::DIALECT;
use super::pages::Pages;
use crate::error::{Error, Kind, Result};
use crate::syntax::{TokenKind, TokenList};

pub async fn find(cluster: &Cluster, cql: &str) -> Result<Option<Error>> {
    match try_query(cluster, cql).await {
        Ok(()) => Ok(None),
        Err(error) if error.kind() == Kind::Failed => Ok(Some(error)),
        Err(error) => Err(error),
    }
}

async fn try_query(cluster: &Cluster, cql: &str) -> Result<()> {
    cluster.prepare(cql).await?;
    if may_be_refused_when_run(cql) {
        let mut statement = Statement::new(cql);
        statement.set_consistency(Consistency::One);
        Pages::new(cluster, statement).next().await?;
    }
    Ok(())
}

/// The server checks most of a query when it prepares it. It checks the paging of `ORDER BY`, the patterns of `LIKE`,
/// and the values NULL, an empty key and `LIMIT 0` only when the query runs.
fn may_be_refused_when_run(cql: &str) -> bool {
    let list = TokenList::new(cql, &DIALECT);
    let tokens = list.tokens();
    (0..tokens.len()).any(|at| {
        let text = tokens.source(at..at + 1);
        let is_positive = tokens.kind(at) == Some(TokenKind::Number) && !text.trim_start_matches('0').is_empty();
        tokens.is_any(at, &["ORDER", "LIKE", "NULL"])
            || ["''", "$$$$", "0x", "0X"].contains(&text)
            || (tokens.follows(at, &["LIMIT"]) && !is_positive)
    })
}
