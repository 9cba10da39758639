//! Plans a whole `ARCHIVE`: its first table, and the children that go with it.

use std::collections::HashSet;
use std::sync::Arc;

use super::preparation::Preparation;
use super::refusals::{self, CheckedTable};
use super::relatives::{NamedTie, Relative, Roots, cascades};
use super::{Archive, Tie};
use crate::connector::{ALL_ROWS, ForeignKey, Link, ScanSource, TablePath, TableScan};
use crate::error::{Error, Kind, Result};
use crate::plan::replication::refuse_replicated;
use crate::plan::{Allowance, KeyRanges, KeySearch, Options, Plan, Planner, Scope, column_named, writable};
use crate::syntax::{self, Children, TableName};

pub struct Family {
    /// The table that the condition is for comes first, and each child comes after its parents.
    pub members: Vec<Archive>,
    /// Finds the keys of the first table's rows.
    pub keys: KeySearch,
}

impl Planner<'_> {
    pub(in crate::plan) async fn archive(&self, statement: &syntax::Archive) -> Result<Plan> {
        let options = self.options.with(&statement.options, Scope::Archive)?;
        refusals::check_options(&options)?;
        let from = self.inspect(&statement.source).await?;
        if let Some(reason) = &from.hazards.as_source {
            return Err(from.refuse(reason));
        }
        let (link, path) = self.links.locate(&statement.destination)?;
        let condition = self.condition(statement, &from.link)?;
        let relatives = self.relatives(&from, (&link, &path), &statement.children).await?;
        if let Some(preparation) = Preparation::plan(&from.link, &relatives, &link, &condition, &options).await? {
            return Ok(Plan::Prepare(Box::new(preparation)));
        }
        Ok(Plan::Archive(Box::new(self.family(&from.link, relatives, &link, condition, &options).await?)))
    }

    pub(in crate::plan) fn outline_archive(&self, statement: &syntax::Archive) -> Result<Vec<String>> {
        let (from, source) = self.links.locate(&statement.source)?;
        let (into, destination) = self.links.locate(&statement.destination)?;
        let condition = statement.condition.render(&from.dialect())?;
        Ok(vec![
            format!("Archive into {}: {destination}", into.name),
            format!("  Lock, copy, read back and delete on {}: {source} WHERE {condition}", from.name),
        ])
    }

    pub(super) fn condition(&self, statement: &syntax::Archive, link: &Arc<Link>) -> Result<String> {
        let is_elsewhere = |table: &&TableName| {
            table.link.is_some() && !self.links.of(table).is_ok_and(|other| Arc::ptr_eq(other, link))
        };
        if let Some(other) = statement.condition.tables().iter().find(is_elsewhere) {
            let message = format!("the condition reads {}, which is not on the source's link", other.table.text);
            return Err(link.with_link_name(Error::failed(message)));
        }
        statement.condition.render(&link.dialect()).map_err(|error| link.with_link_name(error))
    }

    pub(super) async fn inspect(&self, name: &TableName) -> Result<CheckedTable> {
        let (link, path) = self.links.locate(name)?;
        CheckedTable::to_write(&link, &path).await
    }

    /// Each relative has its table in the archive.
    pub(super) async fn relatives(
        &self,
        live: &CheckedTable,
        archive: (&Arc<Link>, &TablePath),
        children: &Children,
    ) -> Result<Vec<Relative>> {
        let needs_referrers = !live.hazards.cascades_to.is_empty() || live.link.capabilities().unchecked_foreign_keys;
        let mut relatives = if children.is_none() && !needs_referrers {
            vec![Relative { table: live.table.clone(), archive: None, ties: Vec::new(), referrers: Vec::new() }]
        } else {
            Roots { links: self.links, live: (&live.link, &live.table), archive }.family(children).await?
        };
        relatives[0].archive = Some(archive.1.clone());
        for relative in &mut relatives {
            relative
                .archive
                .get_or_insert_with(|| TablePath { name: relative.table.path.name.clone(), ..archive.1.clone() });
        }
        Ok(relatives)
    }

    pub(super) async fn family(
        &self,
        source: &Arc<Link>,
        relatives: Vec<Relative>,
        destination: &Arc<Link>,
        condition: String,
        options: &Options,
    ) -> Result<Family> {
        let mut sides = Vec::new();
        for relative in &relatives {
            let from = CheckedTable::to_write(source, &relative.table.path).await?;
            if let Some(reason) = &from.hazards.as_source {
                return Err(from.refuse(reason));
            }
            let into = CheckedTable::to_write(destination, relative.archive_path()).await?;
            refusals::check_tables(&from, &into, options)?;
            refuse_replicated(&into.link, &into.table).await?;
            sides.push((from, into));
        }
        refusals::check_apart(&sides)?;
        let mut members = Vec::new();
        for (relative, (from, into)) in relatives.iter().zip(sides) {
            let (mut guards, reported) = guards(relative, &relatives, &from, options).await?;
            let mut unchecked = relative.referrers.clone();
            unchecked.retain(|key| source.capabilities().unchecked_foreign_keys && !cascades(key));
            // One table may be archived before its children, but a family promises that there is no orphan.
            if relatives.iter().any(|it| !it.ties.is_empty()) {
                guards.append(&mut unchecked);
            }
            let condition = if members.is_empty() { condition.clone() } else { ALL_ROWS.to_owned() };
            let member = Archive::plan(from, into, condition, options.clone(), self.replica(options)?).await?;
            members.push(Archive { guards, reported, unchecked, ..member });
        }
        tie_together(&mut members, &relatives)?;
        let root = &members[0];
        let key: Vec<_> = root.source.key.iter().map(|cell| root.source.columns[*cell]).collect();
        let table = ScanSource::Table(root.source.table.path.clone());
        let ranges = KeyRanges::new(source, &root.source.table, &key, table, Some(&condition));
        let family = Family { keys: KeySearch::prepare(source, ranges).await?, members };
        family.refuse_unstageable().map(|()| family)
    }
}

impl Relative {
    pub fn archive_path(&self) -> &TablePath {
        self.archive.as_ref().unwrap_or(&self.table.path)
    }
}

impl CheckedTable {
    pub(super) async fn to_read(link: &Arc<Link>, path: &TablePath) -> Result<Self> {
        let table = link.table(path).await?;
        let hazards = link.main().await?.hazards(&table).await?;
        Ok(Self { link: link.clone(), table, hazards })
    }

    pub(super) async fn to_write(link: &Arc<Link>, path: &TablePath) -> Result<Self> {
        writable(link)?;
        if link.in_transaction() {
            let error = refusals::cannot_archive("a transaction is open, and each chunk has to commit by itself");
            return Err(link.with_link_name(error.with_hint("run COMMIT or ROLLBACK first")));
        }
        Self::to_read(link, path).await
    }
}

/// Turns the names in each tie into cells of the source's rows.
pub(super) fn tie_together(members: &mut [Archive], relatives: &[Relative]) -> Result<()> {
    for (position, relative) in relatives.iter().enumerate() {
        for NamedTie { parent, parent_columns, columns, is_declared } in &relative.ties {
            let parent = relatives.iter().position(|other| other.table.path == *parent).unwrap_or(0);
            let cells = |member: usize, names: &[String]| {
                let side = &members[member].source;
                let cell = |name: &String| {
                    column_named(&side.table, name)
                        .map(|column| side.columns.iter().take_while(|it| **it != column).count())
                };
                names.iter().map(cell).collect::<Result<Vec<_>>>()
            };
            let tie = Tie {
                parent,
                parent_cells: cells(parent, parent_columns)?,
                cells: cells(position, columns)?,
                is_declared: *is_declared,
            };
            members[position].ties.push(tie);
        }
    }
    Ok(())
}

/// Returns the cascading foreign keys that must find no child, and those whose children are only counted.
async fn guards(
    relative: &Relative,
    relatives: &[Relative],
    from: &CheckedTable,
    options: &Options,
) -> Result<(Vec<ForeignKey>, Vec<ForeignKey>)> {
    let (mut guards, mut reported) = (Vec::new(), Vec::new());
    for key in relative.referrers.iter().filter(|key| cascades(key)) {
        let is_tie = relatives.iter().any(|it| it.table.path == key.table && it.ties.iter().any(|tie| tie.is(key)));
        if shows_every_child(&from.link, key).await? {
            if options.cascade && !is_tie { &mut reported } else { &mut guards }.push(key.clone());
        }
    }
    if !options.cascade {
        let unguarded = relative.referrers.iter().filter(|key| cascades(key)).count() > guards.len();
        let reached = if unguarded { HashSet::new() } else { reached_by(&from.link, &guards).await? };
        let is_reached = |name: &&String| {
            let name = name.replace('"', "");
            reached.iter().any(|path| name.eq_ignore_ascii_case(&path.name) || name == path.to_string())
        };
        let unchecked: Vec<_> = from.hazards.cascades_to.iter().filter(|name| !is_reached(name)).cloned().collect();
        refusals::check_cascades(&unchecked, None, options).map_err(|error| from.link.with_link_name(error))?;
    }
    Ok((guards, reported))
}

/// A cascade ignores privileges and policies, and a query does not.
async fn shows_every_child(link: &Arc<Link>, key: &ForeignKey) -> Result<bool> {
    let asking = async {
        let table = link.table(&key.table).await?;
        let mut connection = link.main().await?;
        connection.has_rows(&TableScan { limit: Some(0), ..link.renderer().children(key, "1 = 0") }).await?;
        Ok::<_, Error>(!connection.hazards(&table).await?.has_row_policies)
    };
    match asking.await {
        Err(error) if error.kind() == Kind::Failed => Ok(false),
        answer => answer,
    }
}

/// Finds the tables that a delete could cascade to through these keys, at any depth.
async fn reached_by(link: &Arc<Link>, keys: &[ForeignKey]) -> Result<HashSet<TablePath>> {
    let mut reached = HashSet::new();
    let mut waiting: Vec<_> = keys.iter().map(|key| key.table.clone()).collect();
    while let Some(path) = waiting.pop() {
        let mut connection = link.main().await?;
        if reached.insert(path.clone())
            && let Some(table) = connection.table(&path).await?
        {
            let schema = connection.table_schema(&table).await?;
            // The hazards name a partition by its whole table.
            waiting.extend(schema.partition_of.map(|(whole, _)| whole));
            waiting.extend(schema.referenced_by.into_iter().filter(cascades).map(|key| key.table));
        }
    }
    Ok(reached)
}

impl Family {
    pub fn root(&self) -> &Archive {
        &self.members[0]
    }

    /// Whether the rows are copied first, and locked only to be compared and deleted.
    pub fn is_staged(&self) -> bool {
        self.members.iter().any(|member| !member.ties.is_empty()) || self.root().destination.link.file_store().is_some()
    }

    fn refuse_unstageable(&self) -> Result<()> {
        if !self.is_staged() {
            return Ok(());
        }
        if !matches!(self.root().options.max_errors, Allowance::None) {
            return Err(refusals::cannot_archive("max_errors works only from one table into a database's table"));
        }
        match self.members.iter().map(|member| &member.source).find(|side| side.hazards.has_row_policies) {
            Some(side) => {
                let error = refusals::cannot_archive(format_args!("row security may hide rows of {}", side.table.path));
                Err(side.link.with_link_name(error.with_hint("use an account that has BYPASSRLS")))
            }
            None => Ok(()),
        }
    }

    pub fn explain(&self) -> Vec<String> {
        let mut lines = vec![
            format!("Archive in chunks, in the order of ({})", self.keys.ranges.names()),
            format!("  {}", self.keys.explain()),
        ];
        if self.is_staged() {
            lines.extend(self.explain_stages());
        } else {
            lines.extend(self.root().explain());
            if let Some(count @ 2..) = self.root().options.channels.filter(|_| self.root().can_overlap_chunks()) {
                lines.push(format!("Note: {count} chunks are under way at once, so rows do not move in key order"));
            }
        }
        lines.extend(self.members.iter().flat_map(|member| &member.notices).map(|notice| format!("Note: {notice}")));
        lines
    }

    fn explain_stages(&self) -> Vec<String> {
        let root = self.root();
        let (from, into) = (&root.source.link.name, &root.destination.link.name);
        let mut lines =
            vec![format!("  Read on {from}: {}", root.read_matching(&root.source.key_set_outline(), false).sql)];
        for member in &self.members {
            let reads =
                member.ties.iter().map(|tie| member.source.read_tied(&member.source.outline_of(&tie.cells), false));
            lines.extend(reads.map(|read| format!("  Read the children on {from}: {}", read.sql)));
        }
        lines.extend(self.members.iter().map(|it| format!("  Write to {into}, and read back: {}", it.target.sql)));
        lines.push(format!("  Lock the same rows on {from}, from the top, and compare them with their copies"));
        let delete =
            |it: &Archive| format!("  Delete on {from}: {}", it.source.delete(&it.source.key_set_outline(), None));
        lines.extend(self.members.iter().rev().map(delete));
        lines.push("  Commit those deletes together, and take back the copies of any rows that changed".to_owned());
        lines
    }
}
