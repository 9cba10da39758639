//! Plans `ARCHIVE`: which columns pair, which keys address a row, and the SQL for each side.

mod refusals;
mod side;

use std::sync::Arc;

use self::refusals::CheckedTable;
pub use self::side::Side;
use super::pairing::Pairing;
use super::source::{ServerRead, Source};
use super::{KeyRanges, KeySearch, Options, Planner, Scope, Target, writable};
use crate::connector::{Hazards, Link, OnConflict, Read, ScanSource, TableScan, Write};
use crate::error::Result;
use crate::journal::keys::archive_pair;
use crate::syntax::{self, TableName};

pub struct Archive {
    pub source: Side,
    pub destination: Arc<Side>,
    /// Inserts the rows whose keys are free.
    pub target: Arc<Target>,
    /// With `on_conflict = 'update'`, this writes the rows whose keys are taken.
    pub overwrite: Option<Write>,
    condition: String,
    pub keys: KeySearch,
    /// Names the two tables, through whatever links they are reached.
    pub pair: String,
    /// Writing to the destination needs the one lock that a transaction on the source holds.
    pub shares_lock: bool,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
    pub notices: Vec<String>,
}

impl Planner<'_> {
    pub(super) async fn archive(&self, statement: &syntax::Archive) -> Result<Archive> {
        let options = self.options.with(&statement.options, Scope::Archive)?;
        refusals::check_options(&options)?;
        let from = self.inspect(&statement.source).await?;
        if let Some(reason) = &from.hazards.as_source {
            return Err(from.refuse(reason));
        }
        let into = self.inspect(&statement.destination).await?;
        refusals::check_tables(&from, &into, &options)?;
        let condition =
            statement.condition.render(&from.link.dialect()).map_err(|error| from.link.with_link_name(error))?;
        if let Some(other) = statement.condition.tables().iter().find(|table| self.is_elsewhere(table, &from.link)) {
            let name = &other.table.text;
            return Err(from.refuse(format_args!("the condition reads {name}, which is not on the source's link")));
        }
        let replica = self.replica(&options)?;
        Archive::plan(from, into, condition, options, replica).await
    }

    pub(super) fn outline_archive(&self, statement: &syntax::Archive) -> Result<Vec<String>> {
        let (from, source) = self.links.locate(&statement.source)?;
        let (into, destination) = self.links.locate(&statement.destination)?;
        let condition = statement.condition.render(&from.dialect())?;
        Ok(vec![
            format!("Archive into {}: {destination}", into.name),
            format!("  Lock, copy, read back and delete on {}: {source} WHERE {condition}", from.name),
        ])
    }

    fn is_elsewhere(&self, table: &TableName, link: &Arc<Link>) -> bool {
        table.link.is_some() && !self.links.of(table).is_ok_and(|other| Arc::ptr_eq(other, link))
    }

    async fn inspect(&self, name: &TableName) -> Result<CheckedTable> {
        let (link, path) = self.links.locate(name)?;
        writable(&link)?;
        if link.in_transaction() {
            let error = refusals::cannot_archive("a transaction is open, and each chunk has to commit by itself");
            return Err(link.with_link_name(error.with_hint("run COMMIT or ROLLBACK first")));
        }
        let table = link.table(&path).await?;
        let hazards = link.main().await?.hazards(&table).await?;
        Ok(CheckedTable { link, table, hazards })
    }
}

impl Archive {
    async fn plan(
        from: CheckedTable,
        into: CheckedTable,
        condition: String,
        options: Options,
        replica: Option<Arc<Link>>,
    ) -> Result<Self> {
        let partners = refusals::pair_columns(&from, &into)?;
        let (source_key, destination_key) = refusals::choose_keys(&from, &into, &partners)?;
        let rest = (0..partners.len()).filter(|column| !destination_key.contains(column));
        let order: Vec<usize> = destination_key.iter().copied().chain(rest).collect();
        let cell_of = |column: &usize| order.iter().position(|other| other == column);

        let pair = archive_pair(from.identity(), into.identity());
        let shares_lock = shares_lock(&from, &into);
        let mut notices: Vec<String> = into.hazards.warning.iter().cloned().collect();

        notices.extend(refusals::warnings(&from, &options));
        let mut source =
            Side::new(from, order.clone(), source_key.iter().filter_map(cell_of).collect(), &options).await?;
        let columns = order.iter().map(|column| partners[*column]).collect();
        let mut destination = Side::new(into, columns, (0..destination_key.len()).collect(), &options).await?;
        if source.hazards.server_id == destination.hazards.server_id {
            source.has_clone = !source.hazards.is_same_server(&destination.hazards);
            destination.has_clone = source.has_clone;
        }
        let target = plan_target(&source, &destination, &options, &mut notices).await?;
        let overwrite = (options.on_conflict == OnConflict::Update).then(|| overwriting(&target.write, &destination));

        let table = ScanSource::Table(source.table.path.clone());
        let ranges = KeyRanges::new(&source.link, &source.table, &source_key, table, Some(&condition));
        let keys = KeySearch::prepare(&source.link, ranges).await?;
        Ok(Self {
            source,
            destination: Arc::new(destination),
            target: Arc::new(target),
            overwrite,
            condition,
            keys,
            pair,
            shares_lock,
            options,
            replica,
            notices,
        })
    }

    /// Locks and reads those of the keys' rows that still match.
    pub fn lock_matching(&self, keys: &str) -> Read {
        Read { is_strict: true, ..self.source.read_of(self.locking_scan(keys)) }
    }

    fn locking_scan(&self, keys: &str) -> TableScan {
        TableScan { condition: Some(self.condition.clone()), locks_rows: true, ..self.source.scan(keys) }
    }

    /// Refuses a source that has changed so that the statement would no longer start.
    pub fn check_source(&self, now: &Hazards) -> Result<()> {
        if let Some(reason) = &now.as_source {
            return Err(self.source.link.with_link_name(refusals::cannot_archive(reason)));
        }
        self.source.check_instance(now)?;
        let is_one_server = self.source.hazards.is_same_server(&self.destination.hazards);
        let destination = is_one_server.then_some(&self.destination.table.path);
        refusals::check_cascades(&now.cascades_to, destination, &self.options)
            .map_err(|error| self.source.link.with_link_name(error))
    }

    /// Makes a query for each column that can hold content which a read would change. Reading the copy back could
    /// never show such a change, so these look for it among the keys' rows.
    pub fn find_unreadable(&self, keys: &str) -> Vec<(&str, Read)> {
        let renderer = self.source.link.renderer();
        let mut reads = Vec::new();
        for column in self.source.table.columns.iter().map(|column| &column.column) {
            if let Some(test) = renderer.unreadable(column) {
                let scan = TableScan { filters: vec![test], limit: Some(1), ..self.locking_scan(keys) };
                reads.push((column.name.as_str(), self.source.read_of(scan)));
            }
        }
        reads
    }

    pub fn explain(&self) -> Vec<String> {
        let from = &self.source.link.name;
        let into = &self.destination.link.name;
        let keys = self.source.key_set_outline();
        let copies = self.destination.read_rows(&self.destination.key_set_outline()).sql;
        let mut lines = vec![
            format!("Archive in chunks, in the order of ({})", self.keys.ranges.names()),
            format!("  {}", self.keys.explain()),
            format!("  Lock on {from}: {}", self.lock_matching(&keys).sql),
            format!("  Look for rows already there on {into}: {copies}"),
            format!("  Insert into {into}, and commit: {}", self.target.sql),
        ];
        if self.overwrite.is_some() {
            lines.push("  Overwrite a different row that has exactly the same key".to_owned());
        }
        lines.push(format!("  Read back from {into}, and compare: {copies}"));
        lines.push(format!("  Delete on {from}, and commit: {}", self.source.delete(&keys, None)));
        lines.extend(self.notices.iter().map(|notice| format!("Note: {notice}")));
        lines
    }
}

/// An attached file is locked along with the main one, and only a link's settings can have attached any.
fn shares_lock(from: &CheckedTable, into: &CheckedTable) -> bool {
    let files = from.link.exclusive_file().zip(into.link.exclusive_file());
    let has_settings = |side: &CheckedTable| side.link.state().is_some_and(|state| !state.statements.is_empty());
    files.is_some_and(|(source, destination)| {
        source == destination
            || from.hazards.server_id == into.hazards.server_id
            || has_settings(from)
            || has_settings(into)
    })
}

/// Cells are read decoded on both sides, even between like types, so that they can be compared and used as keys.
async fn plan_target(
    source: &Side,
    destination: &Side,
    options: &Options,
    notices: &mut Vec<String>,
) -> Result<Target> {
    let is_written = |(_, column): &(usize, usize)| !destination.table.columns[*column].generated;
    let (from, to) = destination.columns.iter().copied().enumerate().filter(is_written).unzip();
    let mut query = Source::of_server(ServerRead::of_read(&source.link, &source.read), false);
    let options = Options { on_conflict: OnConflict::Error, ..options.clone() };
    let pairing = Pairing { from, to };
    Target::plan(&mut query, destination.link.clone(), destination.table.clone(), &pairing, &options, notices).await
}

/// An upsert on the key that the rows were compared under, and on no other.
fn overwriting(insert: &Write, destination: &Side) -> Write {
    let mut write = insert.clone();
    write.options.on_conflict = OnConflict::Update;
    write.table.primary_key = destination.columns[..destination.key.len()].to_vec();
    write
}
