//! Turns the messages of `pgoutput` into changes. It needs no connection.

use std::collections::HashMap;

use super::super::codec::{Codec, EPOCH_MICROS};
use super::definition::Definition;
use super::text::{Scratch, parse};
use crate::connector::change_log::{
    Change, LogError, LogPosition, LoggedTable, Outbox, RowChanges, RowKind, Unread, gap, needs_recopy,
};
use crate::error::{Error, Result};
use crate::value::Value;

pub struct Decoder {
    pub tables: Vec<PublishedTable>,
    relations: HashMap<u32, Relation>,
    /// The table that each oid stores rows of.
    table_of: HashMap<u32, usize>,
    /// The open transaction's id, and the offset of its commit.
    open: Option<(u32, u64)>,
    /// Every commit before this offset has been handed on.
    pub offset: u64,
    scratch: Scratch,
}

pub struct PublishedTable {
    pub logged: LoggedTable,
    pub definition: Definition,
    codecs: Vec<Codec>,
    snapshot: Option<Snapshot>,
}

/// The server describes a table before its first change, and again after any DDL.
struct Relation {
    /// The name, the type and the modifier of each column, and whether an old row has it.
    columns: Vec<((String, u32, i32), bool)>,
    /// For each of the table's columns, its position in a logged row. It is there once the description has been checked.
    positions: Option<Vec<Option<usize>>>,
}

/// The transactions that a table's copy has.
struct Snapshot {
    /// Each of them committed before this offset.
    offset: u64,
    /// The first id that had not ended, and the earlier ones that had not.
    next: u64,
    running: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Cell<'a> {
    Null,
    Unchanged,
    Text(&'a [u8]),
}

impl Snapshot {
    fn parse(mark: &LogPosition) -> Option<Self> {
        let [_, next, running] = mark.transactions.as_ref()?.split(':').collect::<Vec<_>>()[..] else { return None };
        let running =
            running.split(',').filter(|id| !id.is_empty()).map(|id| id.parse().ok()).collect::<Option<_>>()?;
        Some(Self { offset: mark.offset, next: next.parse().ok()?, running })
    }

    /// The log has only the low 32 bits of an id.
    fn has(&self, (id, commit): (u32, u64)) -> bool {
        commit < self.offset
            && id.wrapping_sub(self.next as u32).cast_signed() < 0
            && !self.running.iter().any(|it| *it as u32 == id)
    }
}

impl Decoder {
    pub fn new(tables: &[LoggedTable], offset: u64) -> Result<Self> {
        let publish = |logged: &LoggedTable| {
            let damaged = || Error::failed(format_args!("the stored snapshot of {} is damaged", logged.name));
            Ok(PublishedTable {
                definition: Definition::parse(&logged.definition)?,
                codecs: logged.columns.iter().map(Codec::of).collect(),
                snapshot: logged.mark.as_ref().map(|mark| Snapshot::parse(mark).ok_or_else(damaged)).transpose()?,
                logged: logged.clone(),
            })
        };
        let tables: Vec<_> = tables.iter().map(publish).collect::<Result<_>>()?;
        let leaves =
            tables.iter().enumerate().flat_map(|(index, it)| it.definition.leaves.iter().map(move |oid| (*oid, index)));
        Ok(Self {
            table_of: leaves.collect(),
            tables,
            relations: HashMap::new(),
            open: None,
            offset,
            scratch: Scratch::default(),
        })
    }

    pub fn note_progress(&mut self, offset: u64) {
        if self.open.is_none() {
            self.offset = self.offset.max(offset);
        }
    }

    /// Returns a table whose description was new, and looked as it should. DDL may still be the cause.
    pub fn take(&mut self, message: &[u8], outbox: &mut Outbox) -> Result<Option<usize>, LogError> {
        let mut rest = Unread(message);
        let taken = match rest.byte() {
            Some(b'I') => return self.take_row(RowKind::Insert, rest, outbox),
            Some(b'U') => return self.take_row(RowKind::Update, rest, outbox),
            Some(b'D') => return self.take_row(RowKind::Delete, rest, outbox),
            Some(b'T') => return self.take_truncate(rest, outbox).map(|()| None),
            Some(b'B') => self.begin(rest),
            Some(b'C') => self.commit(rest, outbox),
            Some(b'R') => self.describe(rest),
            // These are a transaction's origin, and a type's name.
            Some(b'O' | b'Y') => Some(()),
            _ => None,
        };
        Ok(taken.map(|()| None).ok_or_else(malformed)?)
    }

    fn begin(&mut self, mut rest: Unread<'_>) -> Option<()> {
        let (commit, _time, id) = (rest.big(8)?, rest.take(8)?, rest.big(4)? as u32);
        self.open.replace((id, commit)).is_none().then_some(())
    }

    fn commit(&mut self, mut rest: Unread<'_>, outbox: &mut Outbox) -> Option<()> {
        let (_flags, _start, end, time) = (rest.byte()?, rest.take(8)?, rest.big(8)?, rest.big(8)?);
        self.open.take()?;
        self.offset = end;
        outbox.end_transaction(time.cast_signed().saturating_add(EPOCH_MICROS));
        Some(())
    }

    fn describe(&mut self, mut rest: Unread<'_>) -> Option<()> {
        let (oid, _schema, _name, _identity) =
            (rest.big(4)? as u32, rest.terminated()?, rest.terminated()?, rest.byte()?);
        let count = rest.big(2)?;
        let column = |_| {
            let (flags, name) = (rest.byte()?, String::from_utf8_lossy(rest.terminated()?).into_owned());
            Some(((name, rest.big(4)? as u32, rest.big(4)? as i32), flags & 1 == 1))
        };
        let columns = (0..count).map(column).collect::<Option<_>>()?;
        self.relations.insert(oid, Relation { columns, positions: None });
        Some(())
    }

    /// Returns the table of this oid, unless it is not replicated, or its copy has the open transaction.
    fn table_to_change(&self, oid: u32) -> Result<Option<usize>> {
        let open = self.open.ok_or_else(malformed)?;
        let is_copied =
            |index: &usize| self.tables[*index].snapshot.as_ref().is_some_and(|snapshot| snapshot.has(open));
        Ok(self.table_of.get(&oid).copied().filter(|index| !is_copied(index)))
    }

    fn take_truncate(&mut self, mut rest: Unread<'_>, outbox: &mut Outbox) -> Result<(), LogError> {
        let (count, _options) = rest.big(4).zip(rest.byte()).ok_or_else(malformed)?;
        let oids: Vec<u32> =
            (0..count).map(|_| Some(rest.big(4)? as u32)).collect::<Option<_>>().ok_or_else(malformed)?;
        let mut tables =
            oids.iter().filter_map(|oid| self.table_to_change(*oid).transpose()).collect::<Result<Vec<_>>>()?;
        tables.sort_unstable();
        tables.dedup();
        for index in tables {
            let PublishedTable { logged, definition, .. } = &self.tables[index];
            if !definition.leaves.iter().all(|leaf| oids.contains(leaf)) {
                return Err(LogError::altered(
                    vec![index],
                    format_args!("the source truncated a partition of {}", logged.name),
                ));
            }
            outbox.push(Change::Truncate(index));
        }
        Ok(())
    }

    fn take_row(
        &mut self,
        kind: RowKind,
        mut rest: Unread<'_>,
        outbox: &mut Outbox,
    ) -> Result<Option<usize>, LogError> {
        let oid = rest.big(4).ok_or_else(malformed)? as u32;
        let Some(index) = self.table_to_change(oid)? else { return Ok(None) };
        let (table, relation) = (&self.tables[index], self.relations.get_mut(&oid).ok_or_else(malformed)?);
        let is_new = relation.positions.is_none();
        if is_new {
            let reason = || {
                LogError::altered(
                    vec![index],
                    format_args!("the columns or the key of {} have changed", table.logged.name),
                )
            };
            relation.positions = Some(table.positions_in(relation).ok_or_else(reason)?);
        }
        let (old, new) = tuples(rest, kind, relation.columns.len()).ok_or_else(malformed)?;
        let (positions, logged) = (relation.positions.as_deref().unwrap_or_default(), &table.logged);
        let mut changes = RowChanges::new(index, kind, logged.columns.len());
        let mut push = |column: usize, cell: Cell<'_>| {
            let Cell::Text(text) = cell else {
                changes.rows.push(Value::Null);
                return Ok(());
            };
            let name = &logged.columns[column].name;
            let value = parse(table.codecs[column], &logged.columns[column].ty, text, &mut self.scratch);
            value
                .map(|value| changes.rows.push(value))
                .ok_or_else(|| Error::failed(format_args!("column {name}: xdb cannot convert a logged value")))
        };
        let mut unchanged = Vec::new();
        let mut push_rows = || {
            for (column, position) in positions.iter().enumerate().filter(|_| kind != RowKind::Insert) {
                // The server leaves out the old row if the key stays.
                let is_needed = logged.key.is_empty() || logged.key.contains(&column);
                match position.filter(|_| is_needed).map_or(Cell::Null, |at| old.as_ref().unwrap_or(&new)[at]) {
                    Cell::Unchanged => return Err(Error::failed("the log lacks the key of a changed row")),
                    cell => push(column, cell)?,
                }
            }
            for (column, position) in positions.iter().enumerate().filter(|_| kind != RowKind::Delete) {
                match position.map(|at| (new[at], old.as_ref().map(|old| old[at]))) {
                    Some((Cell::Unchanged, Some(cell @ Cell::Text(_)))) => push(column, cell)?,
                    Some((Cell::Unchanged, _)) if kind == RowKind::Insert => return Err(malformed()),
                    Some((cell @ Cell::Unchanged, _)) => push(column, cell).map(|()| unchanged.push((1, column)))?,
                    cell => push(column, cell.map_or(Cell::Null, |(cell, _)| cell))?,
                }
            }
            Ok(())
        };
        push_rows().map_err(|error| needs_recopy(&logged.name, error))?;
        outbox.push(Change::Rows(RowChanges { unchanged, ..changes }));
        Ok(is_new.then_some(index))
    }
}

impl PublishedTable {
    /// A partition may have its columns in another order. Returns `None` if they are not the table's.
    fn positions_in(&self, relation: &Relation) -> Option<Vec<Option<usize>>> {
        let LoggedTable { columns, generated, key, .. } = &self.logged;
        let is_generated =
            |name: &str| columns.iter().zip(generated).any(|(it, is_generated)| *is_generated && it.name == name);
        let stored = relation.columns.iter().map(|(column, _)| column).filter(|(name, ..)| !is_generated(name));
        let is_same = self.definition.has_columns(stored);
        let position = |(index, column): (usize, &crate::value::Column)| {
            if generated[index] {
                return Some(None);
            }
            let at = relation.columns.iter().position(|((name, ..), _)| *name == column.name)?;
            (relation.columns[at].1 || !(key.is_empty() || key.contains(&index))).then_some(Some(at))
        };
        columns.iter().enumerate().map(position).collect::<Option<_>>().filter(|_| is_same)
    }
}

/// Returns the old row if the message has one, and the new row, which is empty for a delete.
fn tuples(mut rest: Unread<'_>, kind: RowKind, width: usize) -> Option<(Option<Vec<Cell<'_>>>, Vec<Cell<'_>>)> {
    fn tuple<'a>(rest: &mut Unread<'a>, width: usize) -> Option<Vec<Cell<'a>>> {
        (rest.big(2)? == width as u64).then_some(())?;
        let cell = |_| match rest.byte()? {
            b'n' => Some(Cell::Null),
            b'u' => Some(Cell::Unchanged),
            b't' => rest.big(4).and_then(|length| rest.take(length as usize)).map(Cell::Text),
            _ => None,
        };
        (0..width).map(cell).collect()
    }
    match (kind, rest.byte()?) {
        (RowKind::Insert | RowKind::Update, b'N') => Some((None, tuple(&mut rest, width)?)),
        (RowKind::Delete, b'K' | b'O') => Some((Some(tuple(&mut rest, width)?), Vec::new())),
        (RowKind::Update, b'K' | b'O') => {
            let old = tuple(&mut rest, width)?;
            rest.byte().filter(|marker| *marker == b'N')?;
            Some((Some(old), tuple(&mut rest, width)?))
        }
        _ => None,
    }
}

fn malformed() -> Error {
    gap("the server sent a change that xdb cannot decode")
}

/// Feeds arbitrary messages to a table with one column of some type. Each message follows its length.
#[cfg(feature = "fuzz")]
pub fn fuzz(input: &[u8]) {
    use super::super::types::logical;
    use crate::value::Column;

    const OIDS: [u32; 14] = [16, 17, 20, 25, 700, 701, 1042, 1082, 1083, 1114, 1184, 1186, 1560, 1700];
    let mut rest = Unread(input);
    let Some(choice) = rest.byte().map(usize::from) else { return };
    let table = LoggedTable {
        name: "t".to_owned(),
        columns: vec![Column::new("c", logical(OIDS[choice % OIDS.len()], 8))],
        generated: vec![false],
        key: Vec::from_iter((choice > 127).then_some(0)),
        definition: r#"{"leaves": [1], "columns": [["c", 0, 0]], "version": "", "publication": ""}"#.to_owned(),
        mark: None,
    };
    let Ok(mut decoder) = Decoder::new(&[table], 0) else { return };
    let outbox = &mut Outbox::default();
    while rest.counted(1).is_some_and(|message| decoder.take(message, outbox).is_ok()) {}
}
