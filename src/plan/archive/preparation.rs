//! `create_tables` and `add_columns`: the DDL that has to run before an `ARCHIVE` can be planned.

use std::sync::Arc;

use super::refusals::cannot_archive;
use super::relatives::Relative;
use crate::connector::{Link, NewTable, Table, TablePath, TableScan};
use crate::error::Result;
use crate::plan::create::{like_table, new_table_like};
use crate::plan::{Options, writable};

/// The statement is planned again once these have run.
pub struct Preparation {
    pub link: Arc<Link>,
    pub statements: Vec<String>,
    /// Says what each change was.
    pub notices: Vec<String>,
    /// The rows that the statement would archive, for a dry run.
    pub matching: (Arc<Link>, TablePath, TableScan),
}

impl Preparation {
    pub(super) async fn plan(
        source: &Arc<Link>,
        relatives: &[Relative],
        link: &Arc<Link>,
        condition: &str,
        options: &Options,
    ) -> Result<Option<Self>> {
        writable(link)?;
        let root = &relatives[0].table;
        let columns = root.columns.iter().take(1).map(|column| column.column.name.as_str());
        let scan = TableScan { condition: Some(condition.to_owned()), ..TableScan::of_table(&root.path, columns) };
        let matching = (source.clone(), root.path.clone(), scan);
        let mut plan = Self { link: link.clone(), statements: Vec::new(), notices: Vec::new(), matching };
        for relative in relatives {
            let path = relative.archive_path();
            let existing = link.main().await?.table(path).await?;
            match existing {
                Some(existing) => plan.add_columns(&relative.table, &existing, options).await?,
                None if options.creates_tables => {
                    let table = NewTable { if_not_exists: true, ..new_table_like(link, path, &relative.table).await? };
                    plan.statements.extend(like_table(link, table, (source, &relative.table)).await?.statements);
                    plan.notices.push(format!("created {path} on {}", link.name));
                }
                None => {
                    let error = link.table(path).await.err().unwrap_or_else(|| path.missing());
                    let advice = "create it with CREATE TABLE … LIKE, or add OPTIONS (create_tables = true)";
                    let hint = error.hint().map_or(advice.to_owned(), |guess| format!("{guess} If not, {advice}"));
                    return Err(error.with_hint(hint));
                }
            }
        }
        Ok((!plan.statements.is_empty()).then_some(plan))
    }

    async fn add_columns(&mut self, source: &Table, existing: &Table, options: &Options) -> Result<()> {
        let columns = source.columns.iter().map(|column| &column.column);
        let missing: Vec<_> = columns.filter(|column| existing.column_index(&column.name).is_none()).collect();
        let Some(first) = missing.first() else { return Ok(()) };
        let table = new_table_like(&self.link, &existing.path, existing).await?;
        let renderer = self.link.renderer();
        let statements =
            missing.iter().map(|column| renderer.add_column(&table, column)).collect::<Result<Vec<_>>>()?;
        let path = &existing.path;
        if !options.adds_columns {
            let error = cannot_archive(format_args!("{path} lacks the source's column {}", first.name));
            let hint = format!(
                "add OPTIONS (add_columns = true), or run this on {}: {};",
                self.link.name,
                statements.join("; ")
            );
            return Err(self.link.with_link_name(error.with_hint(hint)));
        }
        self.statements.extend(statements);
        self.notices.extend(
            missing.iter().map(|column| format!("added column {} to {path} on {}", column.name, self.link.name)),
        );
        Ok(())
    }

    pub fn explain(&self) -> Vec<String> {
        let run = self.statements.iter().map(|sql| format!("Run on {}: {sql}", self.link.name));
        run.chain([
            "Then plan the ARCHIVE, and run it. A dry run can check its privileges only after these changes".to_owned()
        ])
        .collect()
    }
}
