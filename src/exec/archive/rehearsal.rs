//! What `--dry-run` finds out about an `ARCHIVE` or a `RESTORE`: how many rows match, and whether the account may do all
//! that it has to. The servers only explain the statements, so nothing is locked or written.

use std::sync::Arc;

use async_trait::async_trait;

use crate::connector::{Link, RowSink, TablePath};
use crate::error::{Kind, Result};
use crate::plan::{Archive, Family, Preparation, Restore};
use crate::value::Batch;

const NO_ROWS: &str = "1 = 0";

struct Counter(u64);

#[async_trait]
impl RowSink for Counter {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.0 += batch.len() as u64;
        Ok(())
    }
}

/// Returns lines for the plan.
pub async fn rehearse_archive(family: &Family) -> Result<Vec<String>> {
    let root = &family.root().source;
    let mut lines =
        vec![matching(root.link.main().await?.count(&family.keys.ranges.all_keys()).await?, &root.table.path)];
    for member in &family.members {
        let (source, destination) = (&member.source, &member.destination);
        explain(&source.link, &source.lock_rows(NO_ROWS).sql, "lock").await?;
        explain(&source.link, &source.delete(NO_ROWS, None), "delete").await?;
        check_insert(member).await?;
        match explain(&destination.link, &destination.delete(NO_ROWS, None), "take back the copies of").await {
            Err(error) if error.kind() == Kind::Failed => lines.push(format!("Note: {error}")),
            outcome => outcome?,
        }
    }
    Ok(lines)
}

pub async fn rehearse_restore(plan: &Restore) -> Result<Vec<String>> {
    let mut counter = Counter(0);
    plan.members[0].source.link.main().await?.read(&plan.roots, &mut counter).await?;
    for member in &plan.members {
        check_insert(member).await?;
    }
    Ok(vec![matching(counter.0, &plan.members[0].source.table.path)])
}

pub async fn rehearse_preparation(plan: &Preparation) -> Result<Vec<String>> {
    let (link, path, scan) = &plan.matching;
    Ok(vec![matching(link.main().await?.count(scan).await?, path)])
}

fn matching(count: u64, path: &TablePath) -> String {
    format!("Rows of {path} that match now: {count}")
}

async fn check_insert(member: &Archive) -> Result<()> {
    let side = &member.destination;
    let written = member.target.write.columns.iter().map(|column| &side.table.columns[*column]);
    let names: Vec<_> =
        written.filter(|column| !column.auto_numbered).map(|column| column.column.name.as_str()).collect();
    if names.is_empty() {
        return Ok(());
    }
    let (renderer, path) = (side.link.renderer(), &side.table.path);
    if member.overwrites_different_rows() && side.link.capabilities().counted_deletes {
        explain(&side.link, &renderer.update_no_rows(path, names[0]), "overwrite").await?;
    }
    explain(&side.link, &renderer.insert_no_rows(path, &names), "insert").await
}

async fn explain(link: &Arc<Link>, sql: &str, verb: &str) -> Result<()> {
    if !link.capabilities().explain {
        return Ok(());
    }
    let outcome = link.main().await?.run(&format!("EXPLAIN {sql}"), &mut Vec::new()).await;
    outcome.map(drop).map_err(|error| error.context(format_args!("this account could not {verb} the rows")))
}
