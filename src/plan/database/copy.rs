//! Plans `COPY DATABASE`. Whatever can be refused is refused here, before the first write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::existing::{Existing, parents_first};
use super::names::Naming;
use super::selection::Selection;
use super::{CopyState, Place, Stage, objects, pairs};
use crate::connector::model::{
    Design, NativeSchema, Outcome, Phase, SchemaObject, SchemaWriter, TableModel, relation_id,
};
use crate::connector::{ForeignKey, Link, Preserve, Table, TablePath};
use crate::error::{Error, Kind, Result};
use crate::journal::digest;
use crate::plan::{Content, IfExists, Options, Planner, Scope, ServerRead, writable};
use crate::syntax::DatabasePair;

/// An error names this many tables or objects.
const MAX_NAMED: usize = 5;

pub struct DatabaseCopy {
    pub source: Place,
    pub destination: Place,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
    /// Parents first, and then the largest first.
    pub tables: Vec<TableCopy>,
    /// The source's columns as they were before they were read, for each of `tables`.
    pub listing: BTreeMap<String, String>,
    /// What an earlier process has done, with what this plan has decided.
    pub state: CopyState,
    pub create_database: Option<String>,
    /// The statements that drop or empty what the copy replaces, and whether each must succeed.
    pub clearing: Vec<(String, bool)>,
    /// The foreign keys among the tables that keep their definitions.
    pub kept_keys: Vec<ForeignKey>,
    /// Whether some of those form a cycle, so that no order of the tables satisfies them.
    pub has_cycle: bool,
    /// The statements that drop the keys of a cycle, where a session cannot skip them.
    pub detaching: Vec<String>,
    /// An object's `part_of` is its outermost whole.
    pub design: Design,
}

pub struct TableCopy {
    pub read: ServerRead,
    pub destination: TablePath,
    /// The destination's name for each column that is read.
    pub columns: Vec<String>,
    pub bytes: u64,
    /// Its rows are copied after those of every table with a lower number.
    pub wave: usize,
    pub is_kept: bool,
    /// The destination has a table of its name.
    pub exists: bool,
}

/// A table of the source, and what becomes of it.
pub(super) struct Planned {
    pub model: TableModel,
    pub name: String,
    /// The table that has its name in the destination.
    pub existing: Option<Table>,
    pub is_kept: bool,
}

/// What the statement takes from the source.
pub struct Chosen {
    pub tables: Vec<TableModel>,
    /// The name of the only table, if the statement gives it one.
    pub new_name: Option<String>,
    pub native: NativeSchema,
    pub listing: BTreeMap<String, String>,
}

pub struct CopyPlanner {
    pub source: Place,
    pub destination: Place,
    pub options: Options,
    pub state: CopyState,
    pub design: Design,
    /// The source's tables that are copied at another time. The others are designed to fit them.
    pub untouched: BTreeSet<String>,
}

impl Planner<'_> {
    pub(in crate::plan) async fn copy_database(&self, statement: &DatabasePair) -> Result<DatabaseCopy> {
        let options = self.options.with(&statement.options, Scope::Database)?;
        let source = Place::find(&statement.source, self.links).await?;
        let destination = Place::find(&statement.destination, self.links).await?;
        let replica = self.replica(&options)?;
        let planner = self.copy_planner(source, destination, options)?;
        let chosen = planner.read_source(|names| Selection::new(statement, names)).await?;
        Ok(DatabaseCopy { replica, ..planner.plan(chosen).await? })
    }

    pub(super) fn copy_planner(&self, source: Place, destination: Place, options: Options) -> Result<CopyPlanner> {
        writable(&destination.link)?;
        let state = CopyState::load(&self.step, &destination)?;
        Ok(CopyPlanner { source, destination, options, state, design: Design::default(), untouched: BTreeSet::new() })
    }
}

pub(super) fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED);
    let shown = names.take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}

impl CopyPlanner {
    pub async fn read_source(&self, select: impl FnOnce(&[String]) -> Result<Selection>) -> Result<Chosen> {
        let database = &self.source.database;
        let mut connection = self.source.link.extra().await?;
        let stored = connection.stored_tables(database).await?;
        let mut listing = connection.column_listing(database).await?;
        let others = connection.read_objects(database, &[]).await?.objects.into_iter();
        let others =
            others.filter(|object| object.part_of.is_none() && object.kind != "table").map(|object| object.name);
        let selection = select(&stored.iter().cloned().chain(others).collect::<Vec<_>>())?;
        let names: Vec<_> = stored.into_iter().filter(|name| selection.includes(name)).collect();
        listing.retain(|name, _| names.contains(name));
        let tables = connection.read_tables(database, &names).await?;
        let mut native = connection.read_objects(database, &tables).await?;

        let is_chosen = |object: &SchemaObject| match object.kind.as_str() {
            "table" => listing.contains_key(&object.name),
            _ => selection.includes(&object.name),
        };
        native.objects = objects::chosen(native.objects, is_chosen, |name| selection.excepts(name));
        native.hidden.retain(|finding| match &finding.table {
            Some(table) => selection.includes(table),
            None => {
                selection.is_everything_but_exceptions()
                    || finding.kind == "trigger"
                    || selection.includes(&finding.object)
            }
        });
        Ok(Chosen { tables, new_name: None, native, listing })
    }

    pub(super) fn touches(&self, table: &Planned) -> bool {
        !self.untouched.contains(table.model.name())
    }

    pub(super) fn is_resumed(&self) -> bool {
        self.state.stage != Stage::NotStarted
    }

    /// Whether the tables are created or emptied now, and not kept as an earlier process left them.
    pub(super) fn starts_afresh(&self) -> bool {
        self.state.starts_afresh(&self.options)
    }

    pub async fn plan(mut self, chosen: Chosen) -> Result<DatabaseCopy> {
        let Chosen { tables, new_name, native, listing } = chosen;
        self.check_source_unchanged(&tables, &listing)?;
        let inspected = self.destination.fork();
        let mut existing = Existing::read(&inspected).await?;
        let is_single = new_name.is_some();
        let planned = self.match_tables(tables, new_name, &existing, &inspected).await?;
        let names_of = |is_wanted: &dyn Fn(&Planned) -> bool| {
            planned.iter().filter(|it| is_wanted(it)).map(|it| it.name.clone()).collect::<Vec<_>>()
        };
        let kept = names_of(&|table| table.is_kept && self.touches(table));
        let dropped = names_of(&|table| !table.is_kept && table.existing.is_some());
        if !kept.is_empty() || !dropped.is_empty() {
            existing.dependents = inspected.link.main().await?.dependents(&inspected.database).await?;
        }
        let writer = inspected.link.main().await?.schema_writer(&inspected.database, &dropped).await?;
        let own_native = Some(&native).filter(|_| self.source.has_driver_of(&self.destination) && !is_single);
        let create_database = (!existing.has_database).then(|| writer.create_database(own_native)).transpose();
        let create_database = create_database.map_err(|error| self.destination.link.with_link_name(error))?;
        let own_names: Vec<_> = native
            .objects
            .iter()
            .filter(|it| it.is_relation() || it.part_of.is_none())
            .map(|it| it.name.clone())
            .collect();
        if self.options.database.content != Content::Rows {
            self.design_objects(&planned, native, &*writer, is_single).await?;
        }
        let tables = self.plan_reads(&planned).await?;
        self.refuse_if_strict()?;

        let mut clearing = Vec::new();
        if self.starts_afresh() {
            let own = own_names.iter().chain(planned.iter().map(|table| &table.name)).map(String::as_str).collect();
            for table in
                planned.iter().filter(|table| self.touches(table) && (!table.is_kept || self.empties_kept_tables()))
            {
                let Some(found) = &table.existing else { continue };
                existing.refuse_outside_users(&inspected, found, !table.is_kept, &own)?;
            }
            clearing = self.clearing(&*writer, &dropped, &existing.foreign_keys_among(&inspected, &dropped), &kept);
        }
        let kept_keys = existing.foreign_keys_among(&inspected, &kept);
        self.state.kept = kept;
        Ok(self.finish(tables, listing, create_database, clearing, kept_keys, &*writer))
    }

    fn check_source_unchanged(&mut self, tables: &[TableModel], listing: &BTreeMap<String, String>) -> Result<()> {
        let mut text = format!("{}\0{}", self.source.link.address(), self.source.database);
        for Table { path, primary_key, .. } in tables.iter().map(|model| &model.table) {
            text.extend(["\0", &path.name, "\0", listing.get(&path.name).map_or("", String::as_str)]);
            text.extend(primary_key.iter().map(|column| format!(" {column}")));
        }
        let source = digest(&text);
        if !self.state.source.is_empty() && self.is_resumed() && source != self.state.source {
            return Err(Error::failed(
                "cannot resume: the source's tables or columns have changed since this copy started",
            )
            .with_hint("run it without --resume, and with if_exists = 'replace'"));
        }
        self.state.source = source;
        Ok(())
    }

    async fn plan_reads(&mut self, planned: &[Planned]) -> Result<Vec<TableCopy>> {
        if self.options.database.content == Content::Schema {
            return Ok(Vec::new());
        }
        let naming = Naming::new(&self.source, &self.destination, &self.options);
        let capabilities = self.destination.link.capabilities();
        let keeps_cells = self.source.has_driver_of(&self.destination) && capabilities.ttls && capabilities.writetimes;
        let preserves_by_default = keeps_cells && !self.options.written.contains_key("preserve");
        let mut tables = Vec::new();
        for Planned { model, name, existing, is_kept } in
            planned.iter().filter(|it| !self.untouched.contains(it.model.name()))
        {
            let mut options = self.options.read_options();
            if preserves_by_default {
                options.preserve = Preserve { ttl: true, writetime: true };
            }
            let read = match pairs::whole_table(&self.source.link, &model.table, None, &options).await {
                Err(error) if preserves_by_default && error.kind() == Kind::Failed => {
                    let reason = "the server cannot tell its cells' TTLs and writetimes, so they get no TTLs of their own, and new writetimes";
                    self.design.changed(model, "table", model.name(), reason);
                    pairs::whole_table(&self.source.link, &model.table, None, &self.options.read_options()).await
                }
                read => read,
            };
            let columns = match existing.as_ref().filter(|_| *is_kept) {
                Some(table) => table
                    .column_names(&pairs::pair_columns(naming, &model.table, table)?)
                    .into_iter()
                    .map(str::to_owned)
                    .collect(),
                None => model.table.columns.iter().map(|column| naming.of(&column.column.name)).collect(),
            };
            let destination = self.destination.path(name);
            tables.push(TableCopy {
                read: read?,
                destination,
                columns,
                bytes: model.bytes,
                wave: 0,
                is_kept: *is_kept,
                exists: existing.is_some(),
            });
        }
        Ok(tables)
    }

    fn refuse_if_strict(&self) -> Result<()> {
        let left_out = self.design.findings.iter().filter(|finding| finding.outcome == Outcome::LeftOut);
        let names: Vec<_> = left_out.map(|finding| format!("{} {}", finding.kind, finding.object)).collect();
        if !self.options.database.is_strict || names.is_empty() {
            return Ok(());
        }
        let names = some_of(names.iter().map(String::as_str));
        Err(Error::failed(format_args!(
            "nothing was written, because strict = true, and these would be left out: {names}"
        ))
        .with_hint("--dry-run without strict lists them all, with the reasons"))
    }

    /// On a first run without `if_exists`, the tables that are kept have been found empty.
    fn empties_kept_tables(&self) -> bool {
        self.options.database.if_exists != IfExists::Error || self.state.stage == Stage::Loading
    }

    /// Whatever needs a table is dropped before it, and whatever a table needs is dropped after it.
    fn clearing(
        &self,
        writer: &dyn SchemaWriter,
        dropped: &[String],
        keys: &[ForeignKey],
        kept: &[String],
    ) -> Vec<(String, bool)> {
        let replaces = self.options.database.if_exists == IfExists::Replace;
        let is_ours = |object: &&SchemaObject| {
            let needs_table = object.needs.iter().any(|id| id.starts_with(&relation_id("")));
            let was_there = self.state.findings.iter().any(|finding| finding.object == object.name);
            replaces || (self.is_resumed() && object.phase == Phase::Tables && needs_table && !was_there)
        };
        let objects: Vec<_> = self.design.objects.iter().rev().filter(is_ours).collect();
        let drops = |phases: std::ops::RangeToInclusive<Phase>| {
            objects
                .iter()
                .filter(move |object| phases.contains(&object.phase))
                .filter_map(|object| Some((object.drop.clone()?, false)))
        };
        let mut statements: Vec<_> = drops(..=Phase::Programs).collect();
        if !dropped.is_empty() {
            statements.extend(writer.drop_tables(dropped, keys).into_iter().map(|sql| (sql, true)));
            statements.extend(drops(..=Phase::Tables));
        }
        if !kept.is_empty() && self.empties_kept_tables() {
            statements.extend(writer.empty_tables(kept).into_iter().map(|sql| (sql, true)));
        }
        statements
    }

    fn finish(
        mut self,
        mut tables: Vec<TableCopy>,
        listing: BTreeMap<String, String>,
        create_database: Option<String>,
        clearing: Vec<(String, bool)>,
        kept_keys: Vec<ForeignKey>,
        writer: &dyn SchemaWriter,
    ) -> DatabaseCopy {
        let names: Vec<_> = tables.iter().map(|table| table.destination.name.clone()).collect();
        let (waves, cyclic) = parents_first(&names, &kept_keys);
        tables.iter_mut().zip(waves).for_each(|(table, wave)| table.wave = wave);
        tables.sort_by_key(|table| (table.wave, std::cmp::Reverse(table.bytes)));
        let mut detaching = Vec::new();
        for [drop, add] in
            cyclic.iter().filter(|_| self.state.stage < Stage::Loaded).filter_map(|key| writer.detach_foreign_key(key))
        {
            detaching.push(drop);
            self.state.detached_keys.push(add);
        }
        let Self { source, destination, options, state, design, .. } = self;
        let has_cycle = !cyclic.is_empty();
        DatabaseCopy {
            source,
            destination,
            options,
            replica: None,
            tables,
            listing,
            state,
            create_database,
            clearing,
            kept_keys,
            has_cycle,
            detaching,
            design,
        }
    }
}
