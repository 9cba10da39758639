//! Plans `ARCHIVE` and `RESTORE`: which columns pair, which keys address a row, and the SQL for each side.

mod family;
mod preparation;
mod refusals;
mod relatives;
mod restore;
mod side;

use std::sync::Arc;

pub use self::family::Family;
pub use self::preparation::Preparation;
pub use self::refusals::CASCADE_HINT;
use self::refusals::CheckedTable;
pub use self::relatives::cascades;
pub use self::restore::Restore;
pub use self::side::Side;
use super::pairing::Pairing;
use super::source::{ServerRead, Source};
use super::{Options, Target};
use crate::connector::{ForeignKey, Hazards, Link, OnConflict, Read, TableScan, Write};
use crate::error::Result;
use crate::journal::keys::archive_pair;

/// How the rows of a member of a family refer to those of another, or of itself.
pub struct Tie {
    /// The parent's position in the family.
    pub parent: usize,
    pub parent_cells: Vec<usize>,
    pub cells: Vec<usize>,
    /// A foreign key declares it, so a locked parent gets no new child.
    pub is_declared: bool,
}

/// One table's way into another.
pub struct Archive {
    pub source: Side,
    pub destination: Arc<Side>,
    /// Inserts the rows whose keys are free.
    pub target: Arc<Target>,
    /// Writes the rows whose keys are taken, with `on_conflict = 'update'` or `fillable` cells.
    pub overwrite: Option<Write>,
    /// With `add_columns`, the cells that cannot be NULL in the source. A copy that has NULL there is older than the column,
    /// so filling it in loses nothing.
    pub fillable: Vec<usize>,
    condition: String,
    pub ties: Vec<Tie>,
    /// The cascading foreign keys by which no row may refer to one that is deleted.
    pub guards: Vec<ForeignKey>,
    /// Those that `cascade = true` lets fire, and whose rows are counted.
    pub reported: Vec<ForeignKey>,
    /// The other keys, where the server may not check them. A child gets a notice.
    pub unchecked: Vec<ForeignKey>,
    /// Names the two tables, through whatever links they are reached.
    pub pair: String,
    /// Writing to the destination needs the one lock that a transaction on the source holds.
    pub shares_lock: bool,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
    pub notices: Vec<String>,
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
        let is_fillable =
            |cell: &usize| options.adds_columns && !source.column(*cell).nullable && destination.column(*cell).nullable;
        let fillable: Vec<_> = (destination.key.len()..order.len()).filter(is_fillable).collect();
        let may_overwrite = options.on_conflict == OnConflict::Update || !fillable.is_empty();
        let overwrite = may_overwrite.then(|| overwriting(&target.write, &destination));
        Ok(Self {
            source,
            destination: Arc::new(destination),
            target: Arc::new(target),
            overwrite,
            fillable,
            condition,
            ties: Vec::new(),
            guards: Vec::new(),
            reported: Vec::new(),
            unchecked: Vec::new(),
            pair,
            shares_lock,
            options,
            replica,
            notices,
        })
    }

    pub fn overwrites_different_rows(&self) -> bool {
        self.options.on_conflict == OnConflict::Update
    }

    pub fn can_overlap_chunks(&self) -> bool {
        [&self.source, &*self.destination].iter().all(|side| side.link.capabilities().parallel_writes)
    }

    /// Locks and reads those of the keys' rows that still match.
    pub fn lock_matching(&self, keys: &str) -> Read {
        self.read_matching(keys, true)
    }

    pub fn read_matching(&self, keys: &str, locks_rows: bool) -> Read {
        Read { is_strict: true, ..self.source.read_of(TableScan { locks_rows, ..self.locking_scan(keys) }) }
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
        let mut added = now.cascades_to.clone();
        added.retain(|table| !self.source.hazards.cascades_to.contains(table));
        refusals::check_cascades(&added, destination, &self.options)
            .map_err(|error| self.source.link.with_link_name(error))
    }

    /// Makes a query for each column that can hold content which a read would change. Reading the copy back could
    /// never show such a change, so these look for it among the keys' rows.
    pub fn find_unreadable(&self, keys: &str, only_matching: bool) -> Vec<(&str, Read)> {
        let renderer = self.source.link.renderer();
        let mut reads = Vec::new();
        for column in self.source.table.columns.iter().map(|column| &column.column) {
            if let Some(test) = renderer.unreadable(column) {
                let scan = TableScan { filters: vec![test], limit: Some(1), ..self.locking_scan(keys) };
                let scan = TableScan { condition: scan.condition.filter(|_| only_matching), ..scan };
                reads.push((column.name.as_str(), self.source.read_of(scan)));
            }
        }
        reads
    }

    fn explain(&self) -> Vec<String> {
        let from = &self.source.link.name;
        let into = &self.destination.link.name;
        let keys = self.source.key_set_outline();
        let copies = self.destination.read_rows(&self.destination.key_set_outline()).sql;
        let mut lines = vec![
            format!("  Lock on {from}: {}", self.lock_matching(&keys).sql),
            format!("  Look for rows already there on {into}: {copies}"),
            format!("  Insert into {into}, and commit: {}", self.target.sql),
        ];
        if self.overwrites_different_rows() {
            lines.push("  Overwrite a different row that has exactly the same key".to_owned());
        }
        lines.push(format!("  Read back from {into}, and compare: {copies}"));
        lines.push(format!("  Delete on {from}, and commit: {}", self.source.delete(&keys, None)));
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
