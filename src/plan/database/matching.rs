//! Finds each table's place in the destination of a copy.

use super::copy::{CopyPlanner, Planned, some_of};
use super::existing::{Existing, has_rows, refuse_same_table};
use super::names::Naming;
use super::{Place, Stage};
use crate::connector::TableKind;
use crate::connector::model::TableModel;
use crate::error::{Error, Result};
use crate::plan::{Content, IfExists};

impl CopyPlanner {
    /// Decides for each table whether it is created, replaced or kept.
    pub(super) async fn match_tables(
        &self,
        models: Vec<TableModel>,
        new_name: Option<String>,
        existing: &Existing,
        inspected: &Place,
    ) -> Result<Vec<Planned>> {
        let naming = Naming::new(&self.source, &self.destination, &self.options);
        let settings = &self.options.database;
        naming.refuse_clash(models.iter().map(TableModel::name), "two tables")?;
        let mut planned = Vec::new();
        let mut is_distinct = new_name.is_some();
        for model in models {
            naming.refuse_clash(
                model.table.columns.iter().map(|it| it.column.name.as_str()),
                &format!("two columns of {}", model.name()),
            )?;
            if !is_distinct && let Some(namesake) = existing.table(inspected, model.name()).await? {
                refuse_same_table((&self.source.link, &model.table), (&inspected.link, &namesake)).await?;
                is_distinct = true;
            }
            let made_earlier = existing.name_of(naming, model.name()).filter(|_| settings.content == Content::Rows);
            let name = new_name.clone().or(made_earlier).unwrap_or_else(|| naming.of(model.name()));
            let found = existing.table(inspected, &name).await?;
            let name = found.as_ref().map_or(name, |table| table.path.name.clone());
            let keeps_definition = settings.content == Content::Rows || settings.if_exists == IfExists::Truncate;
            let was_kept = settings.content == Content::Rows || self.state.kept.contains(&name);
            let is_kept = self.untouched.contains(model.name())
                || if self.is_resumed() { was_kept } else { found.is_some() && keeps_definition };
            planned.push(Planned { model, name, existing: found, is_kept });
        }
        self.refuse_obstacles(&planned, inspected)
            .await
            .map_err(|error| self.destination.link.with_link_name(error))?;
        Ok(planned)
    }

    async fn refuse_obstacles(&self, planned: &[Planned], inspected: &Place) -> Result<()> {
        let settings = &self.options.database;
        let refuse = |tables: Vec<&Planned>, fault: &str, hint: &str| {
            let names = some_of(tables.iter().map(|table| table.name.as_str()));
            if tables.is_empty() {
                Ok(())
            } else {
                Err(Error::failed(format_args!("{} {fault}: {names}", inspected.database)).with_hint(hint))
            }
        };
        let those = |is_wanted: &dyn Fn(&Planned) -> bool| {
            planned.iter().filter(|table| self.touches(table) && is_wanted(table)).collect::<Vec<_>>()
        };
        let is_no_table = |table: &Planned| table.existing.as_ref().is_some_and(|found| found.kind != TableKind::Table);
        refuse(
            those(&is_no_table),
            "has a view or a foreign table under the name of a table",
            "drop it, or leave the table out with EXCEPT",
        )?;
        if settings.content == Content::Rows {
            refuse(
                those(&|table| table.existing.is_none()),
                "lacks tables that content = 'rows' needs",
                "create them, or leave them out with EXCEPT",
            )?;
        }
        if !self.starts_afresh() {
            let hint = "run it without --resume, and with if_exists = 'replace'";
            return refuse(
                those(&|table| table.existing.is_none()),
                "has lost tables since this copy created them",
                hint,
            );
        }
        if settings.if_exists != IfExists::Error || self.state.stage == Stage::Loading {
            return Ok(());
        }
        let hint = "if an earlier run of this statement left them, add --resume. Otherwise add OPTIONS (if_exists = 'replace') or 'truncate'";
        if !self.is_resumed() && settings.content != Content::Rows {
            return refuse(
                those(&|table| table.existing.is_some()),
                "already has tables that the copy would create",
                hint,
            );
        }
        let mut filled = Vec::new();
        for table in planned {
            if let Some(found) = &table.existing
                && has_rows(inspected, found).await?
            {
                filled.push(table);
            }
        }
        refuse(
            filled,
            "already has rows in these tables",
            "add OPTIONS (if_exists = 'truncate') to delete those rows first",
        )
    }
}
