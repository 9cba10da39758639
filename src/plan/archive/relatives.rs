//! Finds the tables of a family, in the database that the application uses, and the ties between them.

use std::sync::Arc;

use crate::connector::{ForeignKey, Link, Links, Table, TablePath};
use crate::error::{Error, Result};
use crate::syntax::{Child, Children, TableName};

const MAX_TABLES: usize = 500;

/// A table of the family.
pub(super) struct Relative {
    pub table: Table,
    /// Its table in the archive, if the statement names one.
    pub archive: Option<TablePath>,
    pub ties: Vec<NamedTie>,
    /// Every foreign key that refers to it.
    pub referrers: Vec<ForeignKey>,
}

#[derive(PartialEq)]
pub(super) struct NamedTie {
    pub parent: TablePath,
    pub parent_columns: Vec<String>,
    pub columns: Vec<String>,
    pub is_declared: bool,
}

/// The two sides of a statement, each as its link and its first table.
pub(super) struct Roots<'a> {
    pub links: &'a Links,
    pub live: (&'a Arc<Link>, &'a Table),
    pub archive: (&'a Arc<Link>, &'a TablePath),
}

pub fn cascades(key: &ForeignKey) -> bool {
    key.on_delete.changes_children()
}

impl NamedTie {
    pub fn is(&self, key: &ForeignKey) -> bool {
        (&self.parent, &self.parent_columns, &self.columns) == (&key.parent, &key.parent_columns, &key.columns)
    }
}

impl Roots<'_> {
    /// Returns the first table, and then each child after all its parents.
    pub async fn family(&self, children: &Children) -> Result<Vec<Relative>> {
        let mut family = Vec::new();
        self.add(&mut family, self.live.1.clone()).await?;
        let mut followed = 0;
        for child in children.named.iter().map(Some).chain([None]) {
            while children.by_foreign_keys && followed < family.len() {
                for key in family[followed].referrers.clone() {
                    let Some(table) = self.child_by(&key, &family[followed].referrers, children).await? else {
                        continue;
                    };
                    let position = self.add(&mut family, table).await?;
                    let parent = family[followed].table.path.clone();
                    let tie = NamedTie {
                        parent,
                        parent_columns: key.parent_columns,
                        columns: key.columns,
                        is_declared: true,
                    };
                    if !family[position].ties.contains(&tie) {
                        family[position].ties.push(tie);
                    }
                }
                followed += 1;
            }
            if let Some(child) = child {
                self.add_named(&mut family, child).await?;
            }
        }
        parents_first(family).map_err(|error| self.live.0.with_link_name(error))
    }

    /// A key on each partition stands for one on the whole table. Returns `None` if the statement names that table itself.
    async fn child_by(&self, key: &ForeignKey, referrers: &[ForeignKey], children: &Children) -> Result<Option<Table>> {
        let link = self.live.0;
        let table = link.table(&key.table).await?;
        let Some((whole, partitions)) = self.partition_of(&table).await?.filter(|_| key.table != key.parent) else {
            return Ok(Some(table));
        };
        for child in &children.named {
            match link.table(&self.beside(&child.table, (link, &self.live.1.path))?).await?.path {
                path if path == whole => return Ok(None),
                path if path == table.path => return Ok(Some(table)),
                _ => {}
            }
        }
        let mut with_key = 0;
        for other in referrers.iter().filter(|other| other.columns == key.columns) {
            let top = self.partition_of(&link.table(&other.table).await?).await?;
            with_key += usize::from(top.is_some_and(|(top, _)| top == whole));
        }
        if with_key != partitions {
            let message = format!("only some partitions of {whole} have a foreign key to {}", key.parent);
            let (name, columns, parent) = (&whole.name, key.columns.join(", "), &key.parent.name);
            return Err(link.with_link_name(Error::failed(message).with_hint(format_args!(
                "add CHILD {name} ({columns}) OF {parent} to take the rows of all its partitions, or name each wanted \
                 partition in that way"
            ))));
        }
        link.table(&whole).await.map(Some)
    }

    async fn partition_of(&self, table: &Table) -> Result<Option<(TablePath, usize)>> {
        Ok(self.live.0.main().await?.table_schema(table).await?.partition_of)
    }

    async fn add(&self, family: &mut Vec<Relative>, table: Table) -> Result<usize> {
        if let Some(position) = family.iter().position(|other| other.table.path == table.path) {
            return Ok(position);
        }
        if family.len() == MAX_TABLES {
            return Err(Error::failed(format_args!("a family can have at most {MAX_TABLES} tables")));
        }
        let referrers = self.live.0.main().await?.table_schema(&table).await?.referenced_by;
        family.push(Relative { table, archive: None, ties: Vec::new(), referrers });
        Ok(family.len() - 1)
    }

    /// A short name is of a table beside `root`.
    fn beside(&self, name: &TableName, (link, root): (&Arc<Link>, &TablePath)) -> Result<TablePath> {
        if name.link.is_some() && !Arc::ptr_eq(self.links.of(name)?, link) {
            return Err(Error::failed(format_args!(
                "{} must be on link {}, with its family",
                name.table.text, link.name
            )));
        }
        let path = link.path(name.database.as_ref(), &name.table);
        Ok(TablePath { database: path.database.or_else(|| root.database.clone()), ..path })
    }

    async fn add_named(&self, family: &mut Vec<Relative>, child: &Child) -> Result<()> {
        let live = (self.live.0, &self.live.1.path);
        let table = live.0.table(&self.beside(&child.table, live)?).await?;
        let parent = match &child.parent {
            Some(name) => live.0.table(&self.beside(name, live)?).await?.path,
            None => live.1.clone(),
        };
        let parent = family.iter().find(|it| it.table.path == parent).ok_or_else(|| {
            Error::failed(format_args!("{parent} is not a part of the family"))
                .with_hint("name a parent before its children")
        })?;
        let key = parent.table.column_names(&parent.table.primary_key);
        if key.len() != child.columns.len() {
            return Err(Error::failed(format_args!(
                "CHILD {} needs one column for each of the primary key of {}, which is ({})",
                table.path.name,
                parent.table.path,
                key.join(", ")
            )));
        }
        let column = |name: &crate::syntax::Name| {
            crate::plan::column_named(&table, &name.text).map(|at| table.columns[at].column.name.clone())
        };
        let mut tie = NamedTie {
            parent: parent.table.path.clone(),
            parent_columns: key.into_iter().map(str::to_owned).collect(),
            columns: child.columns.iter().map(column).collect::<Result<_>>()?,
            is_declared: false,
        };
        tie.is_declared = parent.referrers.iter().any(|key| key.table == table.path && tie.is(key));
        let position = self.add(family, table).await?;
        if let Some(name) = &child.archive {
            family[position].archive = Some(self.beside(name, self.archive)?);
        }
        if !family[position].ties.contains(&tie) {
            family[position].ties.push(tie);
        }
        Ok(())
    }
}

fn parents_first(mut waiting: Vec<Relative>) -> Result<Vec<Relative>> {
    let mut sorted: Vec<Relative> = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |it: &Relative| {
            it.ties
                .iter()
                .all(|tie| tie.parent == it.table.path || sorted.iter().any(|done| done.table.path == tie.parent))
        };
        match waiting.iter().position(is_ready) {
            Some(position) => sorted.push(waiting.remove(position)),
            None => return Err(cycle_among(&waiting)),
        }
    }
    Ok(sorted)
}

/// Each of these tables waits for another of them, so following parents for long enough ends in a cycle.
fn cycle_among(waiting: &[Relative]) -> Error {
    let parent_of = |child: &&Relative| {
        let is_parent = |it: &&Relative| {
            it.table.path != child.table.path && child.ties.iter().any(|tie| tie.parent == it.table.path)
        };
        waiting.iter().find(is_parent)
    };
    let in_cycle = std::iter::successors(waiting.first(), parent_of).skip(waiting.len()).take(waiting.len());
    let names: std::collections::BTreeSet<_> = in_cycle.map(|it| it.table.path.name.as_str()).collect();
    Error::failed(format_args!("these tables refer to each other in a cycle: {}", Vec::from_iter(names).join(", ")))
        .with_hint("name the children that belong to the rows, with WITH CHILD table (columns)")
}
