//! How one table's changes are written to the destination.

use std::sync::Arc;

use super::refusals::{cannot_replicate, check_destination, not_computed};
use super::state::{CopiedState, Parent};
use super::{Head, Replication, TableStates};
use crate::connector::change_log::LoggedTable;
use crate::connector::{Link, Read, ReferentialAction, Table, WriteBehavior};
use crate::error::Result;
use crate::plan::{Options, Pairing, ServerRead, Source, Target, column_named, whole_table};
use crate::value::{Column, Conversion, Leniency};

/// A row has a cell for each of the source's columns, whether it comes from the log or from the destination.
pub struct TableRoute {
    pub logged: LoggedTable,
    pub target: Target,
    /// The cells that the destination does not compute.
    pub written: Vec<usize>,
    /// The destination's column for each cell.
    pub columns: Vec<Column>,
    /// Reads the destination's rows.
    pub stored: ServerRead,
    pub children: Vec<Tie>,
    pub leniency: Leniency,
    pub is_accepted: bool,
    /// MySQL can log a row's delete after that of its parent, whose cascade has then taken the row already.
    pub may_lack_deleted_rows: bool,
    verbatim: Vec<bool>,
}

/// A foreign key of the source that changes a child's rows.
pub struct Tie {
    pub child: usize,
    pub parent_cells: Vec<usize>,
    pub key: Parent,
}

impl Replication {
    /// `link` is a fork of the destination's.
    pub async fn plan_routes(&self, head: &Head, tables: &TableStates, link: &Arc<Link>) -> Result<Vec<TableRoute>> {
        let copied: Vec<_> =
            tables.iter().filter_map(|(name, table)| Some((name, table, table.copy.as_ref()?))).collect();
        let lacks_generated = self.source.link.main().await?.lacks_generated_columns();
        let mut routes = Vec::new();
        for (name, table, copy) in &copied {
            let destination = link.table(&self.destination.path(&table.destination)).await?;
            check_destination(link, &destination).await?;
            let logged = copy.logged(name, head, self.source.link.driver());
            let route = self.plan_route(logged, copy, destination, link, lacks_generated).await;
            routes.push(route.map_err(|error| link.with_link_name(error))?);
        }
        for (child, key) in copied.iter().enumerate().flat_map(|(at, it)| it.2.parents.iter().map(move |key| (at, key)))
        {
            let Some(parent) = routes.iter_mut().find(|route| route.logged.name == key.table) else { continue };
            let cell =
                |name: &String| parent.logged.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
            let Some(parent_cells) = key.parent_columns.iter().map(cell).collect() else {
                return Err(cannot_replicate(format_args!(
                    "a foreign key of {} names a column that {} lacks",
                    copied[child].0, key.table
                )));
            };
            parent.children.push(Tie { child, parent_cells, key: key.clone() });
        }
        Ok(routes)
    }

    async fn plan_route(
        &self,
        logged: LoggedTable,
        copy: &CopiedState,
        table: Table,
        link: &Arc<Link>,
        lacks_generated: bool,
    ) -> Result<TableRoute> {
        let partners =
            copy.columns.iter().map(|it| column_named(&table, &it.destination)).collect::<Result<Vec<_>>>()?;
        for (column, partner) in copy.columns.iter().zip(&partners) {
            match (column.is_generated, table.columns[*partner].generated) {
                (true, false) if lacks_generated => return Err(not_computed(&column.name, &logged.name)),
                (false, true) => {
                    return Err(cannot_replicate(format_args!(
                        "column {} of {} is generated",
                        column.destination, table.path
                    )));
                }
                _ => {}
            }
        }
        let has_same_key = table.primary_key.len() == logged.key.len()
            && logged.key.iter().all(|it| table.primary_key.contains(&partners[*it]));
        if link.capabilities().writes == WriteBehavior::Upsert && !has_same_key {
            return Err(cannot_replicate(format_args!(
                "the key of {} does not have the columns of the source's key",
                table.path
            )));
        }
        let written: Vec<_> = (0..partners.len()).filter(|cell| !table.columns[partners[*cell]].generated).collect();
        let pairing = Pairing { from: written.clone(), to: written.iter().map(|cell| partners[*cell]).collect() };
        let options = Options { unset_nulls: false, ..self.options.clone() };
        let read = Read::new(String::new(), logged.columns.clone(), &options.read_options());
        let mut source = Source::of_server(ServerRead::of_read(&self.source.link, &read), false);
        let on_delete = || copy.parents.iter().map(|parent| parent.action(false));
        // Without a key, a row that a cascade has only changed would look missing too.
        let may_lack_deleted_rows = on_delete().any(|it| it == ReferentialAction::Cascade)
            && (!logged.key.is_empty() || !on_delete().any(updates_children));
        Ok(TableRoute {
            stored: whole_table(link, &table, Some(&partners), &options.read_options()).await?,
            columns: partners.iter().map(|index| table.columns[*index].column.clone()).collect(),
            target: Target::plan(&mut source, link.clone(), table, &pairing, &options, &mut Vec::new()).await?,
            verbatim: source.server().map(|server| server.read.verbatim.clone()).unwrap_or_default(),
            logged,
            written,
            children: Vec::new(),
            is_accepted: copy.is_accepted,
            may_lack_deleted_rows,
            leniency: options.leniency,
        })
    }
}

/// Whether this action on a delete keeps the children, with another key.
pub fn updates_children(on_delete: ReferentialAction) -> bool {
    on_delete.changes_children() && on_delete != ReferentialAction::Cascade
}

impl TableRoute {
    pub fn table(&self) -> &Table {
        &self.target.write.table
    }

    /// Converts these cells of a logged row. Any of them may be NULL.
    pub fn conversion(&self, cells: &[usize]) -> Conversion {
        let from: Vec<_> = cells.iter().map(|cell| self.logged.columns[*cell].clone()).collect();
        let to: Vec<_> = cells.iter().map(|cell| Column { nullable: true, ..self.columns[*cell].clone() }).collect();
        let verbatim: Vec<_> = cells.iter().map(|cell| self.verbatim.get(*cell) == Some(&true)).collect();
        Conversion::new(&from, &to, &verbatim, self.leniency)
    }
}
