//! Plans `ARCHIVE`: which columns pair, which keys address a row, and the SQL for each side.

mod keys;
mod refusals;
mod side;

use std::sync::Arc;

pub use self::side::Side;
use super::pairing::Pairing;
use super::source::{ServerRead, Source};
use super::{KeyRanges, Options, Planner, Scope, Target, writable};
use crate::connector::{Hazards, Link, OnConflict, Read, ReadOptions, Table, Write};
use crate::error::{Error, Result};
use crate::journal::keys::{TableIdentity, archive_pair};
use crate::syntax::{self, TableName};

pub struct Archive {
    pub source: Side,
    pub destination: Side,
    /// Inserts the rows whose keys are free.
    pub target: Target,
    /// With `on_conflict = 'update'`, the write for the rows whose keys are not.
    pub overwrite: Option<Write>,
    condition: String,
    pub ranges: KeyRanges,
    /// The source's key columns, with no filter yet.
    keys: Read,
    /// Names the two tables, through whatever links they are reached.
    pub pair: String,
    /// Writing to the destination needs the one lock that a transaction on the source holds.
    pub shares_lock: bool,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
    pub notices: Vec<String>,
}

/// A table, before its columns are chosen.
struct Place {
    link: Arc<Link>,
    table: Table,
    hazards: Hazards,
}

impl Planner<'_> {
    pub(super) async fn archive(&self, statement: &syntax::Archive) -> Result<Archive> {
        let options = self.options.with(&statement.options, Scope::Archive)?;
        refusals::check_options(&options)?;
        let from = self.place(&statement.source).await?;
        if let Some(reason) = &from.hazards.as_source {
            return Err(from.refuse(reason));
        }
        let into = self.place(&statement.destination).await?;
        refusals::check_places(&from, &into, &options)?;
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

    async fn place(&self, name: &TableName) -> Result<Place> {
        let (link, path) = self.links.locate(name)?;
        writable(&link)?;
        if link.in_transaction() {
            let error = refusals::because("a transaction is open, and each chunk has to commit by itself");
            return Err(link.with_link_name(error.with_hint("run COMMIT or ROLLBACK first")));
        }
        let table = link.table(&path).await?;
        let hazards = link.main().await?.hazards(&table).await?;
        Ok(Place { link, table, hazards })
    }
}

impl Archive {
    async fn plan(
        from: Place,
        into: Place,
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

        notices.extend(refusals::doubts(&from, &options));
        let source = Side::new(from, order.clone(), source_key.iter().filter_map(cell_of).collect(), &options).await?;
        let columns = order.iter().map(|column| partners[*column]).collect();
        let destination = Side::new(into, columns, (0..destination_key.len()).collect(), &options).await?;
        let target = plan_target(&source, &destination, &options, &mut notices).await?;
        let overwrite = (options.on_conflict == OnConflict::Update).then(|| overwriting(&target.write, &destination));

        let ranges = KeyRanges::new(&source.link, &source.table, &source_key, &source.name(), Some(&condition));
        let select_keys = format!("SELECT {} FROM {}", ranges.names(), source.name());
        let mut keys = {
            let mut connection = source.link.main().await?;
            connection.prepare_read(&format!("{select_keys} WHERE ({condition})"), &ReadOptions::default()).await?;
            connection.prepare_read(&select_keys, &ReadOptions::default()).await?
        };
        keys.is_strict = true;
        Ok(Self {
            source,
            destination,
            target,
            overwrite,
            condition,
            ranges,
            keys,
            pair,
            shares_lock,
            options,
            replica,
            notices,
        })
    }

    /// Finds the next keys that match, and locks nothing.
    pub fn next_keys(&self, after: Option<&[String]>, count: usize) -> Read {
        let sql = format!("{} {count}", self.keys_before_limit(&self.ranges.range(after, None)));
        Read { sql, ..self.keys.clone() }
    }

    /// Finds every key that matches within a range, in any order.
    pub fn keys_between(&self, after: Option<&[String]>, through: &[String]) -> Read {
        self.matching_keys(&self.ranges.range(after, Some(through)))
    }

    /// Those of the keys that match, without a lock.
    pub fn matching_keys(&self, keys: &str) -> Read {
        Read { sql: format!("{} WHERE ({}) AND ({keys})", self.keys.sql, self.condition), ..self.keys.clone() }
    }

    /// Locks those of the keys' rows that still match.
    pub fn lock_matching(&self, keys: &str) -> Read {
        Read { is_strict: true, ..self.source.locking(&format!("({}) AND ({keys})", self.condition)) }
    }

    /// Refuses a source that has come to be one which the statement would not have started with.
    pub fn check_source(&self, now: &Hazards) -> Result<()> {
        if let Some(reason) = &now.as_source {
            return Err(self.source.link.with_link_name(refusals::because(reason)));
        }
        let is_one_server = self.source.hazards.server_id == self.destination.hazards.server_id;
        let destination = is_one_server.then_some(&self.destination.table.path);
        refusals::check_cascades(&now.cascades_to, destination, &self.options)
            .map_err(|error| self.source.link.with_link_name(error))
    }

    pub fn check_destination(&self, now: &Hazards) -> Result<()> {
        now.as_destination
            .as_ref()
            .map_or(Ok(()), |reason| Err(self.destination.link.with_link_name(refusals::because(reason))))
    }

    /// Finds a row among these whose content a read would change, which reading it back could never show.
    /// There is a query for each column that can hold such content.
    pub fn find_unreadable(&self, keys: &str) -> Vec<(&str, Read)> {
        let (connector, dialect) = (self.source.link.connector(), self.source.link.dialect());
        let columns = self.source.table.columns.iter().map(|column| &column.column);
        let tests = columns.filter_map(|column| Some((column.name.as_str(), connector.unreadable(column, &dialect)?)));
        let query = |test| format!("({}) AND ({keys}) AND {test} LIMIT 1", self.condition);
        tests.map(|(name, test)| (name, self.source.locking(&query(test)))).collect()
    }

    pub fn explain(&self) -> Vec<String> {
        let (from, into) = (&self.source.link.name, &self.destination.link.name);
        let keys = self.source.sample_keys();
        let copies = self.destination.rows(&self.destination.sample_keys()).sql;
        let mut lines = vec![
            format!("Archive in chunks, in the order of ({})", self.ranges.names()),
            format!("  Find keys on {from}: {} …", self.keys_before_limit("…")),
            format!("  Lock on {from}: {}", self.lock_matching(&keys).sql),
            format!("  Look for rows already there on {into}: {copies}"),
            format!("  Insert into {into}, and commit: {}", self.target.sql),
        ];
        lines.extend(self.overwrite.iter().map(|_| "  Overwrite a different row under the very same key".to_owned()));
        lines.push(format!("  Read back from {into}, and compare: {copies}"));
        lines.push(format!("  Delete on {from}, and commit: {}", self.source.delete(&keys, None)));
        lines.extend(self.notices.iter().map(|notice| format!("Note: {notice}")));
        lines
    }

    fn keys_before_limit(&self, range: &str) -> String {
        format!("{} WHERE ({}) AND {range} ORDER BY {} LIMIT", self.keys.sql, self.condition, self.ranges.names())
    }
}

/// An attached file is locked along with the main one, and only a link's settings can have attached any.
fn shares_lock(from: &Place, into: &Place) -> bool {
    let files = from.link.connector().exclusive_file().zip(into.link.connector().exclusive_file());
    let has_settings = |place: &Place| place.link.state().is_some_and(|state| !state.statements.is_empty());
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
    let sql = source.read.sql.clone();
    let read = ServerRead { link: source.link.clone(), sql, read: source.read.clone(), select: None, table: None };
    let mut query = Source::of_server(read, false);
    let options = Options { on_conflict: OnConflict::Error, ..options.clone() };
    let (link, table) = (destination.link.clone(), destination.table.clone());
    Target::plan(&mut query, link, table, &Pairing { from, to }, &options, notices).await
}

/// An upsert on the key that the rows were compared under, and on no other.
fn overwriting(insert: &Write, destination: &Side) -> Write {
    let mut write = insert.clone();
    write.options.on_conflict = OnConflict::Update;
    write.table.primary_key = destination.columns[..destination.key.len()].to_vec();
    write
}

impl Place {
    fn identity(&self) -> TableIdentity<'_> {
        (&self.hazards.server_id, self.hazards.table_ids.first().map(String::as_str))
    }

    fn refuse(&self, reason: impl std::fmt::Display) -> Error {
        self.link.with_link_name(refusals::because(reason))
    }
}
