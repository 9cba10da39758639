//! Plans `SYNC` and `SYNC DATABASE`.

use std::sync::Arc;

use super::database::{Naming, Place, TablePair, pair_columns, parents_first, refuse_same_table, whole_table};
use super::pairing::{Pairing, column_named};
use super::verify::Keep;
use super::{Options, Planner, Scope, ServerRead, Source, Subject, Target, Verification, writable};
use crate::connector::model::Dependent;
use crate::connector::{
    ForeignKey, Link, OnConflict, Read, ScanSource, Table, TableKind, TableScan, Write, WriteBehavior,
};
use crate::error::{Error, Result};
use crate::syntax::{DatabasePair, Sync};
use crate::value::Column;

const NO_TTLS: &str = "a row that SYNC writes does not keep the source's TTL";

pub struct Synchronization {
    /// Parents come before their children.
    pub tables: Vec<TableSync>,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
    pub subject: Subject,
    /// The two sides of a `SYNC DATABASE`.
    pub databases: Option<[Place; 2]>,
    /// The statement covers all of those, and so their sequences too.
    pub covers_everything: bool,
    pub notices: Vec<String>,
}

pub struct TableSync {
    /// It reads the rows that the condition selects.
    pub comparison: Arc<Verification>,
    /// Both sides read the same columns in the same order, so a cell's position means the same on each.
    pub sides: [SyncSide; 2],
    /// The cells of the key. It is empty for a table that has none.
    pub key: Vec<usize>,
    pub insert: Target,
    /// Overwrites rows by their key. There is none if the key is not unique in the destination.
    pub upsert: Option<Write>,

    /// The destination's foreign keys that refer to this table.
    pub referrers: Vec<ForeignKey>,
    /// The destination has columns that the source lacks, whose values would not survive a delete and an insert.
    pub has_own_columns: bool,
}

pub struct SyncSide {
    pub link: Arc<Link>,
    pub table: Table,
    /// For each cell, its index in `table.columns`.
    pub columns: Vec<usize>,
    read: Read,
}

/// One pair of tables, as the statement gives it.
struct Request<'a> {
    places: &'a [Place; 2],
    tables: [Table; 2],
    conditions: Option<[String; 2]>,
    key: Vec<String>,
    options: &'a Options,
}

impl Planner<'_> {
    pub(super) async fn sync(&self, statement: &Sync) -> Result<Synchronization> {
        let options = self.options.with(&statement.options, Scope::Sync)?;
        let (left, ours) = self.links.locate(&statement.source)?;
        let (right, theirs) = self.links.locate(&statement.destination)?;
        let tables = [left.table(&ours).await?, right.table(&theirs).await?];
        if let Some(table) = tables.iter().find(|table| table.kind == TableKind::Temporary) {
            return Err(Error::failed(format_args!(
                "SYNC uses connections of its own, which cannot see the temporary table {}",
                table.path
            )));
        }
        let places = [
            Place::new(&left, tables[0].path.database.clone()).await?.fork(),
            Place::new(&right, tables[1].path.database.clone()).await?.fork(),
        ];
        let conditions = match &statement.conditions {
            Some([ours, theirs]) => Some([ours.render(&left.dialect())?, theirs.render(&right.dialect())?]),
            None => None,
        };
        let subject = Subject::table(&right, &tables[1].path);
        let key = statement.key.iter().map(|name| name.text.clone()).collect();
        self.synchronization(
            vec![Request { places: &places, tables, conditions, key, options: &options }],
            subject,
            &options,
        )
        .await
    }

    pub(super) async fn sync_database(&self, statement: &DatabasePair) -> Result<Synchronization> {
        let options = self.options.with(&statement.options, Scope::Sync)?;
        let left = Place::find(&statement.source, self.links).await?.fork();
        let places = [left, Place::find(&statement.destination, self.links).await?.fork()];
        let mut requests = Vec::new();
        let mut notices = Vec::new();
        for pair in TablePair::all(statement, places.each_ref(), &mut notices).await? {
            match pair {
                TablePair::Both(tables) => {
                    requests.push(Request {
                        places: &places,
                        tables: *tables,
                        conditions: None,
                        key: Vec::new(),
                        options: &options,
                    });
                }
                TablePair::OnlyRight(name) => {
                    notices.push(format!("table {name} is only in {}, and is left as it is", places[1]))
                }
                TablePair::OnlyLeft(name) => {
                    let hint = format!("create it with COPY DATABASE … ONLY ({name}), or leave it out with EXCEPT");
                    return Err(Error::failed(format_args!("{} lacks the table {name}", places[1])).with_hint(hint));
                }
            }
        }
        let mut plan = self.synchronization(requests, Subject::database(&places[1]), &options).await?;
        plan.notices.extend(notices);
        let covers_everything = statement.only.is_empty() && statement.except.is_empty();
        Ok(Synchronization { databases: Some(places), covers_everything, ..plan })
    }

    async fn synchronization(
        &self,
        requests: Vec<Request<'_>>,
        subject: Subject,
        options: &Options,
    ) -> Result<Synchronization> {
        let mut notices = Vec::new();
        let mut keys = Vec::new();
        if let Some(Request { places: [left, right], tables, .. }) = requests.first() {
            writable(&right.link)?;
            refuse_same_table((&left.link, &tables[0]), (&right.link, &tables[1])).await?;
            let dependents = right.link.extra().await?.dependents(&right.database).await?;
            let of_table =
                |it: Dependent| Some((right.path(&it.table), ForeignKey { table: it.user, ..it.foreign_key? }));
            keys.extend(dependents.into_iter().filter_map(of_table));
        }
        let mut tables = Vec::new();
        for request in requests {
            let mut table = request.plan(&mut notices).await?;
            let referrers = keys.iter().filter(|(parent, _)| *parent == table.sides[1].table.path);
            table.referrers = referrers.map(|(_, key)| key.clone()).collect();
            tables.push(table);
        }
        let names: Vec<_> = tables.iter().map(|table| table.sides[1].table.path.name.clone()).collect();
        let mut keys: Vec<_> = keys.into_iter().map(|(parent, key)| ForeignKey { parent, ..key }).collect();
        keys.retain(|key| key.table.database == key.parent.database);
        let mut ordered: Vec<_> = parents_first(&names, &keys).0.into_iter().zip(tables).collect();
        ordered.sort_by_key(|(depth, _)| *depth);
        let tables = ordered.into_iter().map(|(_, table)| table).collect();
        Ok(Synchronization {
            tables,
            options: options.clone(),
            replica: self.replica(options)?,
            subject,
            databases: None,
            covers_everything: false,
            notices,
        })
    }
}

impl Request<'_> {
    async fn plan(self, notices: &mut Vec<String>) -> Result<TableSync> {
        let [left, right] = self.places;
        let [ours, theirs] = &self.tables;
        if theirs.kind != TableKind::Table || theirs.has_inheritance_children {
            let error = Error::failed(format_args!(
                "SYNC cannot write {}, because its rows may be another table's",
                theirs.path
            ));
            return Err(right.link.with_link_name(error.with_hint("name the table that stores the rows")));
        }
        let partners = pair_columns(Naming::new(left, right, self.options), ours, theirs)?;
        let key = self.key(&partners)?;
        self.refuse_unsafe(&key)?;
        if left.link.capabilities().ttls && right.link.capabilities().ttls && !notices.iter().any(|it| it == NO_TTLS) {
            notices.push(NO_TTLS.to_owned());
        }
        let options = self.options.read_options();
        let reads = [
            whole_table(&left.link, ours, None, &options).await?,
            whole_table(&right.link, theirs, Some(&partners), &options).await?,
        ];

        let written: Vec<_> = (0..partners.len()).filter(|cell| !theirs.columns[partners[*cell]].generated).collect();
        let pairing = Pairing { to: written.iter().map(|cell| partners[*cell]).collect(), from: written };
        let mut source = Source::of_server(reads[0].clone(), false);
        let mut insert =
            Target::plan(&mut source, right.link.clone(), theirs.clone(), &pairing, self.options, notices).await?;
        notices.extend(insert.find_triggers().await?);
        let upsert = upsert(&insert, &key.iter().map(|cell| partners[*cell]).collect::<Vec<_>>());
        let has_own_columns =
            (0..theirs.columns.len()).any(|index| !partners.contains(&index) && !theirs.columns[index].generated);
        if upsert.is_none() && (has_own_columns || insert.behavior() != WriteBehavior::Transactional) {
            let cause = if has_own_columns { "has columns that the source lacks" } else { "has no transactions" };
            let error = Error::failed(format_args!(
                "{} {cause}, so SYNC needs one of its unique keys to match rows by",
                theirs.path
            ));
            return Err(right.link.with_link_name(error.with_hint("add a unique index on the key's columns")));
        }

        if upsert.is_none() {
            // A row is replaced whole, so this refuses a table with columns that the account cannot see.
            right.link.extra().await?.read_tables(&right.database, std::slice::from_ref(&theirs.path.name)).await?;
        }

        let [first, second] = self.compared(&reads).await?.map(|read| Source::of_server(read, false));
        let mut comparison = Verification::of_pairs([first, second], self.options).await?;
        comparison.key.clone_from(&key);
        comparison.keep = if key.is_empty() { Keep::Rows } else { Keep::Keys };
        comparison.note_unpaired(theirs, &partners);
        notices.append(&mut comparison.notices);
        let side = |place: &Place, table: &Table, columns, read: &ServerRead| SyncSide {
            link: place.link.clone(),
            table: table.clone(),
            columns,
            read: read.read.clone(),
        };
        let sides =
            [side(left, ours, (0..partners.len()).collect(), &reads[0]), side(right, theirs, partners, &reads[1])];

        Ok(TableSync {
            comparison: Arc::new(comparison),
            sides,
            key,
            insert,
            upsert,
            referrers: Vec::new(),
            has_own_columns,
        })
    }

    fn refuse_unsafe(&self, key: &[usize]) -> Result<()> {
        let path = &self.tables[1].path;
        if !self.places[1].link.capabilities().changes_rows {
            return Err(Error::failed(format_args!(
                "SYNC cannot write {path}, because its rows cannot be updated or deleted"
            )));
        }
        // Two servers may read one condition differently, and only a key can show that a row is on both sides.
        if key.is_empty() && self.conditions.is_some() {
            return Err(Error::failed(format_args!("{path} has no key, so SYNC cannot take a WHERE"))
                .with_hint("name the columns that identify a row with KEY (…), or sync the whole table"));
        }
        if !self.options.sync.keeps_extra_rows && self.tables[1].columns.iter().any(|column| column.per_partition) {
            return Err(Error::failed(format_args!(
                "{path} has static columns, whose values would outlast a deleted row"
            ))
            .with_hint("add OPTIONS (deletes = false)"));
        }
        Ok(())
    }

    /// A key of the destination is best, because rows can be overwritten by it.
    fn key(&self, partners: &[usize]) -> Result<Vec<usize>> {
        let [ours, theirs] = &self.tables;
        if !self.key.is_empty() {
            return self.key.iter().map(|name| column_named(ours, name)).collect();
        }
        let cell = |column: &usize| {
            partners.iter().position(|partner| partner == column).filter(|_| !theirs.columns[*column].generated)
        };
        let cells = |key: &[usize]| key.iter().map(cell).collect::<Option<Vec<_>>>();
        let of_source = ours.identifying_keys().next().map(<[_]>::to_vec);
        // SQLite lets most primary keys hold NULL, but they are still what the application knows its rows by.
        let primary = cells(&theirs.primary_key).filter(|key| !key.is_empty());
        let found = primary.or_else(|| theirs.identifying_keys().find_map(cells)).or(of_source);
        Ok(found.unwrap_or_default())
    }

    async fn compared(&self, reads: &[ServerRead; 2]) -> Result<[ServerRead; 2]> {
        let mut compared = reads.clone();
        for ((read, table), condition) in compared.iter_mut().zip(&self.tables).zip(self.conditions.iter().flatten()) {
            let sql = read.link.renderer().filter_any_column(&read.sql, condition);
            *read = ServerRead::of_table(&read.link, &sql, table, &self.options.read_options()).await?;
        }
        Ok(compared)
    }
}

/// A writer matches rows by its table's first key, so the table is given with `key` first.
fn upsert(insert: &Target, key: &[usize]) -> Option<Write> {
    let mut write = insert.write.clone();
    let is_the_key = |other: &[usize]| other.len() == key.len() && other.iter().all(|column| key.contains(column));
    if insert.behavior() == WriteBehavior::Upsert {
        return is_the_key(&write.table.primary_key).then_some(write);
    }
    let (first, others): (Vec<_>, Vec<_>) = write.table.keys().map(<[_]>::to_vec).partition(|other| is_the_key(other));
    write.table.primary_key = first.into_iter().next()?;
    write.table.unique_keys = others;
    write.options.on_conflict = OnConflict::Update;
    Some(write)
}

impl SyncSide {
    pub fn column(&self, cell: usize) -> &Column {
        &self.table.columns[self.columns[cell]].column
    }

    /// The columns as a read gives them.
    pub fn read_columns(&self) -> &[Column] {
        &self.read.columns
    }

    /// Reads the rows that a predicate from `SqlRenderer::key_sets` selects, whatever the statement's condition says.
    pub fn read_keys(&self, keys: &str) -> Read {
        let renderer = self.link.renderer();
        let mut scan = TableScan::of_table(&self.table.path, self.table.column_names(&self.columns));
        if self.table.has_inheritance_children {
            scan.source = ScanSource::Clause(renderer.without_children(&self.table.path));
        }
        self.read.for_scan(TableScan { keys: Some(keys.to_owned()), ..scan }, &*renderer)
    }
}

impl Synchronization {
    pub fn explain(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for table in &self.tables {
            let right = &table.sides[1];
            lines.push(format!("Make {}.{} equal to its source", right.link.name, right.table.path));
            lines.extend(table.comparison.explain().iter().map(|line| format!("  {line}")));
            lines.push(format!("  Insert into {}: {}", right.link.name, table.insert.sql));
            let deletes = if self.options.sync.keeps_extra_rows { "keep" } else { "delete" };
            lines.push(format!(
                "  Read each differing row again, write it, and {deletes} the rows that the source lacks"
            ));
        }
        lines.extend(self.notices.iter().map(|notice| format!("Note: {notice}")));
        lines
    }
}
