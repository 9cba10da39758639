//! Plans the copies that a replication makes, and notes what their tables looked like.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{ColumnState, CopiedState, Parent, ReplicationStage, StoredType, TableStates};
use super::{Replication, STATE_TABLE, refusals};
use crate::connector::change_log::LogFacts;
use crate::connector::model::TableModel;
use crate::connector::{ForeignKey, Table};
use crate::error::{Error, Result};
use crate::plan::database::{CopyPlanner, Selection, has_rows, pair_columns};
use crate::plan::{Content, CopyState, DatabaseCopy, DatabaseVerification, IfExists, Options, Stage, TablePair};
use crate::value::{Type, find_name};

/// The source as it is now.
pub struct Inspection {
    /// The tables that the replication takes.
    pub models: Vec<TableModel>,
    pub facts: LogFacts,
}

impl Inspection {
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.models.iter().map(|model| model.name().to_owned())
    }

    pub fn model(&self, name: &str) -> Option<&TableModel> {
        self.models.iter().find(|model| model.name() == name)
    }

    /// xdb finds the rows of a cascade through the destination's parents, so no child's copy may be older than its
    /// parent's.
    pub fn add_descendants(&self, names: &mut BTreeSet<String>) {
        if !self.facts.lacks_cascades {
            return;
        }
        loop {
            let has_parent = |model: &&TableModel| cascading_keys(model).any(|key| names.contains(&key.parent.name));
            let mut children = self.models.iter().filter(has_parent).map(TableModel::name);
            let Some(child) = children.find(|name| !names.contains(*name)) else { return };
            names.insert(child.to_owned());
        }
    }

    /// `destinations` has the destination's name for each column.
    pub fn copied_state(
        &self,
        table: &Table,
        destinations: &[String],
        definition: &str,
        mark: u32,
    ) -> Result<CopiedState> {
        let name = &table.path.name;
        let model = self
            .model(name)
            .filter(|model| model.table.is_defined_like(table))
            .ok_or_else(|| changed_meanwhile(name))?;
        let column = |(column, destination): (&crate::connector::TableColumn, &String)| ColumnState {
            name: column.column.name.clone(),
            destination: destination.clone(),
            is_generated: column.generated,
            stored_type: StoredType::of(&column.column),
        };
        let expressions: Vec<_> =
            model.columns.iter().filter_map(|it| Some(it.generated.as_ref()?.expression.text.to_lowercase())).collect();
        let parent = |key: &ForeignKey| {
            let columns: Vec<_> = key.columns.iter().filter_map(|name| table.column_index(name)).collect();
            let is_loose = |column: &usize| {
                let collation = &model.columns[*column].collation;
                matches!(model.column(*column).ty, Type::Text(_))
                    && (collation.ignores_case || collation.ignores_trailing_spaces)
            };
            Parent {
                table: key.parent.name.clone(),
                parent_columns: key.parent_columns.clone(),
                is_loose: columns.iter().any(is_loose),
                feeds_generated: key
                    .columns
                    .iter()
                    .any(|name| expressions.iter().any(|it| it.contains(&name.to_lowercase()))),
                columns,
                on_delete: key.on_delete.keywords().to_owned(),
                on_update: key.on_update.keywords().to_owned(),
            }
        };
        Ok(CopiedState {
            mark,
            unchecked: None,
            is_accepted: false,
            definition: definition.to_owned(),
            columns: table.columns.iter().zip(destinations).map(column).collect(),
            key: self.facts.keys.get(name).cloned().unwrap_or_default(),
            parents: cascading_keys(model)
                .filter(|key| key.parent.database == table.path.database)
                .map(parent)
                .collect(),
        })
    }
}

pub(super) fn cascading_keys(model: &TableModel) -> impl Iterator<Item = &ForeignKey> {
    model
        .foreign_keys
        .iter()
        .map(|it| &it.key)
        .filter(|key| key.on_delete.changes_children() || key.on_update.changes_children())
}

pub fn changed_meanwhile(table: &str) -> Error {
    Error::failed(format_args!("{table} was altered while its copy was starting")).with_hint("run it again")
}

impl Replication {
    pub fn selection(&self, names: &[String]) -> Selection {
        Selection::of_stored(&self.head.patterns, names).without(STATE_TABLE)
    }

    /// Refuses a source whose log cannot give every change to these tables.
    pub async fn inspect(&self) -> Result<Inspection> {
        let database = &self.source.database;
        let mut connection = self.source.link.extra().await?;
        let mut names = connection.stored_tables(database).await?;
        let selection = self.selection(&names);
        names.retain(|name| selection.includes(name));
        let models = connection.read_tables(database, &names).await?;
        let facts = connection.inspect_log(&self.head.follower(), &models).await?;
        let inspection = Inspection { models, facts };
        refusals::check_source(self, &inspection)?;
        Ok(inspection)
    }

    /// Returns the tables that the option `recopy` names.
    pub fn recopied(&self, inspection: &Inspection) -> Result<BTreeSet<String>> {
        let (wanted, names) = (&self.options.replication.recopy, inspection.names().collect::<Vec<_>>());
        if wanted.iter().any(|name| name == "*") {
            return Ok(names.into_iter().collect());
        }
        let find = |name: &String| {
            let unknown = || {
                Error::failed(format_args!("recopy names {name}, which is not a replicated table"))
                    .suggesting(name, &names)
            };
            find_name(names.iter().map(String::as_str), name).map(|at| names[at].clone()).ok_or_else(unknown)
        };
        wanted.iter().map(find).collect()
    }

    pub(super) fn copy_planner(&self, state: CopyState) -> CopyPlanner {
        let mut options = self.options.clone();
        if self.head.stage != ReplicationStage::Copying {
            options.database.if_exists = IfExists::Error;
        }
        let (source, destination) = (self.source.clone(), self.destination.clone());
        CopyPlanner { source, destination, options, state, design: Default::default(), untouched: BTreeSet::new() }
    }

    async fn plan_copy(
        &self,
        tables: &TableStates,
        wanted: &BTreeSet<String>,
        state: CopyState,
    ) -> Result<DatabaseCopy> {
        let kept = tables.values().filter(|table| table.is_kept).map(|table| table.destination.clone()).collect();
        let mut planner = self.copy_planner(CopyState { kept, ..state });
        let chosen = planner.read_source(|names| Ok(self.selection(names))).await?;
        planner.untouched =
            chosen.tables.iter().map(|model| model.name().to_owned()).filter(|name| !wanted.contains(name)).collect();
        // A copy of some tables would take the other tables' objects out of the file.
        planner.options.database.leftovers.take_if(|_| !planner.untouched.is_empty());
        Ok(DatabaseCopy { replica: self.replica.clone(), ..planner.plan(chosen).await? })
    }

    /// Plans to create or empty the `wanted` tables, and to copy their rows.
    pub async fn plan_load(&self, tables: &TableStates, wanted: &BTreeSet<String>) -> Result<DatabaseCopy> {
        let stage = if tables.is_empty() { Stage::NotStarted } else { Stage::Loading };
        let copy = self.plan_copy(tables, wanted, CopyState { stage, ..CopyState::default() }).await?;
        refusals::check_not_shared(self, &copy).await?;
        let is_own = |name: &str| tables.is_empty() || tables.values().any(|table| table.destination == name);
        for table in copy.tables.iter().filter(|table| table.exists && !is_own(&table.destination.name)) {
            let found = self.destination.link.table(&table.destination).await?;
            if self.options.database.content != Content::Rows || has_rows(&self.destination, &found).await? {
                let error =
                    Error::failed(format_args!("the source has a new table, and {} exists already", found.path));
                return Err(self
                    .destination
                    .link
                    .with_link_name(error.with_hint("drop it, or leave it out with EXCEPT")));
            }
        }
        Ok(copy)
    }

    /// Plans what follows the rows, for tables that have them all. `digests` has each one's by its name in the source.
    pub async fn plan_completion(
        &self,
        tables: &TableStates,
        digests: BTreeMap<String, String>,
    ) -> Result<DatabaseCopy> {
        let wanted = digests.keys().cloned().collect();
        let digests =
            digests.into_iter().filter_map(|(name, digest)| Some((tables.get(&name)?.destination.clone(), digest)));
        self.plan_copy(
            tables,
            &wanted,
            CopyState { stage: Stage::Loaded, digests: digests.collect(), ..CopyState::default() },
        )
        .await
    }

    pub async fn plan_verification(&self, tables: &TableStates) -> Result<DatabaseVerification> {
        let places = [self.source.fork(), self.destination.fork()];
        let mut pairs = Vec::new();
        for (name, table) in tables.iter().filter(|(_, table)| table.copy.is_some()) {
            let left = places[0].link.table(&places[0].path(name)).await?;
            pairs.push(TablePair::Both(Box::new([
                left,
                places[1].link.table(&places[1].path(&table.destination)).await?,
            ])));
        }
        let options = Options { max_runtime: None, ..self.options.clone() };
        Ok(DatabaseVerification { places, tables: pairs, options, notices: Vec::new() })
    }

    /// Returns the destination's name for each column of a table that has been altered on both sides.
    pub async fn pair_altered(&self, table: &Table, destination: &str) -> Result<Vec<String>> {
        let theirs = self.destination.link.table(&self.destination.path(destination)).await?;
        let naming = crate::plan::database::Naming::new(&self.source, &self.destination, &self.options);
        let partners =
            pair_columns(naming, table, &theirs).map_err(|error| self.destination.link.with_link_name(error))?;
        Ok(theirs.column_names(&partners).into_iter().map(str::to_owned).collect())
    }
}
