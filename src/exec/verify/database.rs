//! `VERIFY DATABASE`, which compares the tables one after another.

use super::differences::DifferenceFile;
use super::{Findings, verify_into};
use crate::error::Result;
use crate::exec::context::Context;
use crate::plan::{DatabaseVerification, TablePair};

pub enum TableResult {
    Compared(Findings),
    /// The right side lacks the table, or one of its columns.
    Lacking(String),
    OnlyRight,
}

pub async fn verify_database(plan: &DatabaseVerification, context: &Context) -> Result<Vec<(String, TableResult)>> {
    let mut file = plan.options.differences.as_deref().map(DifferenceFile::new).transpose()?;
    plan.notices.iter().for_each(|notice| context.notice(notice));
    let mut results = Vec::new();
    for pair in &plan.tables {
        let (name, result) = match pair {
            TablePair::OnlyLeft(name) => (name, TableResult::Lacking("missing table".to_owned())),
            TablePair::OnlyRight(name) => (name, TableResult::OnlyRight),
            TablePair::Both(tables) => match plan.partners(tables) {
                Err(error) => (&tables[0].path.name, TableResult::Lacking(error.message().to_owned())),
                Ok(partners) => {
                    let comparison = context.stop.or(plan.plan_table(tables, &partners)).await?;
                    (&tables[0].path.name, TableResult::Compared(verify_into(comparison, &mut file, context).await?))
                }
            },
        };
        if let (TableResult::Lacking(what), Some(file)) = (&result, &mut file) {
            file.add_line([Some(name), Some(what), None, None, None, None])?;
        }
        results.push((name.clone(), result));
    }
    if let Some(file) = file {
        file.publish().await?;
    }
    Ok(results)
}

impl TableResult {
    /// Like a column that only the right has, such a table is not a difference.
    pub fn differs(&self) -> bool {
        match self {
            Self::Compared(findings) => findings.counts != [0; 3],
            Self::Lacking(_) => true,
            Self::OnlyRight => false,
        }
    }
}
