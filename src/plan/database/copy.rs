//! Plans `COPY DATABASE`. Whatever can be refused is refused here, before the first write.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::adapt::Adapter;
use super::existing::{Existing, has_rows, parents_first, refuse_same_table};
use super::names::Naming;
use super::selection::Selection;
use super::{CopyState, Place, Stage, objects, pairs};
use crate::connector::model::{
    Design, Finding, NativeSchema, Outcome, Phase, SchemaObject, SchemaWriter, TableModel, names_database, relation_id,
};
use crate::connector::{ForeignKey, Link, Preserve, Table, TableKind, TablePath};
use crate::error::{Error, Kind, Result};
use crate::journal::digest;
use crate::plan::{Content, IfExists, Options, Planner, Scope, ServerRead, writable};
use crate::syntax::DatabasePair;

/// An error names this many tables or objects.
const MAX_NAMED: usize = 5;

const PROGRAMS: [&str; 9] =
    ["view", "materialized view", "trigger", "function", "procedure", "aggregate", "event", "rule", "policy"];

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
}

/// A table of the source, and what becomes of it.
pub(super) struct Planned {
    pub model: TableModel,
    pub name: String,
    /// The table that has its name in the destination.
    existing: Option<Table>,
    is_kept: bool,
}

/// What the statement takes from the source.
pub(super) struct Chosen {
    pub tables: Vec<TableModel>,
    /// The name of the only table, if the statement gives it one.
    pub new_name: Option<String>,
    pub native: NativeSchema,
    pub listing: BTreeMap<String, String>,
}

pub(super) struct CopyPlanner {
    pub source: Place,
    pub destination: Place,
    pub options: Options,
    pub state: CopyState,
    pub design: Design,
}

impl Planner<'_> {
    pub(in crate::plan) async fn copy_database(&self, statement: &DatabasePair) -> Result<DatabaseCopy> {
        let options = self.options.with(&statement.options, Scope::Database)?;
        let source = Place::find(&statement.source, self.links).await?;
        let destination = Place::find(&statement.destination, self.links).await?;
        let replica = self.replica(&options)?;
        let planner = self.copy_planner(source, destination, options)?;
        let chosen = planner.read_source(statement).await?;
        Ok(DatabaseCopy { replica, ..planner.plan(chosen).await? })
    }

    pub(super) fn copy_planner(&self, source: Place, destination: Place, options: Options) -> Result<CopyPlanner> {
        writable(&destination.link)?;
        let state = CopyState::load(&self.step, &destination)?;
        Ok(CopyPlanner { source, destination, options, state, design: Design::default() })
    }
}

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED);
    let shown = names.take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}

impl CopyPlanner {
    async fn read_source(&self, statement: &DatabasePair) -> Result<Chosen> {
        let database = &self.source.database;
        let mut connection = self.source.link.extra().await?;
        let stored = connection.stored_tables(database).await?;
        let mut listing = connection.column_listing(database).await?;
        let others = connection.read_objects(database, &[]).await?.objects.into_iter();
        let others =
            others.filter(|object| object.part_of.is_none() && object.kind != "table").map(|object| object.name);
        let selection = Selection::new(statement, &stored.iter().cloned().chain(others).collect::<Vec<_>>())?;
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

    fn is_resumed(&self) -> bool {
        self.state.stage != Stage::NotStarted
    }

    /// Whether the tables are created or emptied now, and not kept as an earlier process left them.
    fn starts_afresh(&self) -> bool {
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
        let kept = names_of(&|table| table.is_kept);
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
            for table in planned.iter().filter(|table| !table.is_kept || self.empties_kept_tables()) {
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
        if self.is_resumed() && source != self.state.source {
            return Err(Error::failed(
                "cannot resume: the source's tables or columns have changed since this copy started",
            )
            .with_hint("run it without --resume, and with if_exists = 'replace'"));
        }
        self.state.source = source;
        Ok(())
    }

    /// Decides for each table whether it is created, replaced or kept.
    async fn match_tables(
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
            let is_kept =
                if self.is_resumed() { self.state.kept.contains(&name) } else { found.is_some() && keeps_definition };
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
        let those =
            |is_wanted: &dyn Fn(&Planned) -> bool| planned.iter().filter(|table| is_wanted(table)).collect::<Vec<_>>();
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

    /// Tables are given their own statements where the destination can run those, and are otherwise designed.
    async fn design_objects(
        &mut self,
        planned: &[Planned],
        mut native: NativeSchema,
        writer: &dyn SchemaWriter,
        is_single: bool,
    ) -> Result<()> {
        let naming = Naming::new(&self.source, &self.destination, &self.options);
        let mut models: Vec<_> = planned.iter().map(|table| table.model.clone()).collect();
        let is_family = self.source.has_driver_of(&self.destination);
        let keeps_names = !is_single && !models.iter().any(|model| naming.changes(model));
        let is_native = is_family && keeps_names && writer.takes_tables_of(&native, &models);
        let mut objects = std::mem::take(&mut native.objects);
        let mut design = Design { objects: Vec::new(), findings: std::mem::take(&mut native.hidden) };
        let mut present = HashSet::new();
        let partitions: HashSet<_> =
            objects.iter().filter(|it| it.kind == "partition").map(|it| it.name.clone()).collect();
        let is_partition = |name: &str| partitions.contains(name);
        if !is_native {
            design.findings.retain(|finding| {
                !["row history", "table"].contains(&finding.kind.as_str()) || finding.table.is_none()
            });
            present.extend(objects.iter().filter(|it| it.is_modelled).map(|it| it.id.clone()));
            present.extend(models.iter().map(|model| relation_id(model.name())));
            objects.retain(|object| !object.is_modelled);
            Adapter {
                source: &self.source,
                destination: &self.destination,
                options: &self.options,
                design: &mut design,
            }
            .adapt(&mut models)
            .await?;
            for (model, table) in models.iter_mut().zip(planned) {
                naming.apply(model, &self.destination, &table.name, &mut design);
            }
            writer.design(&models, &mut design).map_err(|error| self.destination.link.with_link_name(error))?;
        }
        let refusal = |object: &SchemaObject| match (is_family, keeps_names) {
            (true, true) => None,
            _ if matches!(object.phase, Phase::Indexes | Phase::ForeignKeys)
                && object.table_name().is_some_and(is_partition) =>
            {
                Some("it is only on one partition, so the table that the partitions became lacks it".to_owned())
            }
            (true, false) => Some("its text has the old names of tables or columns".to_owned()),
            (false, _) if !PROGRAMS.contains(&object.kind.as_str()) => {
                Some("xdb does not carry this kind of object to another engine".to_owned())
            }
            (false, _) => Some("it is in the source's own language, which the destination does not run".to_owned()),
        };
        for mut object in objects::carried(objects, &present, &refusal, &mut design) {
            writer.adopt(&mut object, &native, &mut design);
            if native.database != self.destination.database && names_database(&object.text(), &native.database) {
                let reason = format!("its text still names {}, and not the copy", native.database);
                design.findings.push(Finding::about(&object, Outcome::Changed, reason));
            }
            design.objects.push(SchemaObject { is_native: true, ..object });
        }
        self.design = design;
        self.leave_kept_tables_alone(planned);
        Ok(())
    }

    /// Also puts the source's names in the report.
    fn leave_kept_tables_alone(&mut self, planned: &[Planned]) {
        let wholes = objects::outermost(&self.design.objects);
        let kept: HashSet<_> =
            planned.iter().filter(|table| table.is_kept).map(|table| relation_id(&table.name)).collect();
        for object in &mut self.design.objects {
            object.part_of = wholes.get(&object.id).cloned();
        }
        self.design.objects.retain(|object| !kept.contains(object.part_of.as_ref().unwrap_or(&object.id)));
        let find = |name: &str| {
            planned
                .iter()
                .find(|table| table.model.name() == name)
                .or_else(|| planned.iter().find(|table| table.name == name))
        };
        self.design.findings.retain_mut(|finding| {
            let Some(table) = finding.table.as_deref().and_then(find) else { return true };
            finding.table = Some(table.model.name().to_owned());
            !table.is_kept
        });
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
        for Planned { model, name, existing, is_kept } in planned {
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
        let Self { source, destination, options, state, design } = self;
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
