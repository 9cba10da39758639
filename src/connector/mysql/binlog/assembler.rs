//! Puts events together into transactions, and turns those that committed into changes. It needs no connection.

use super::super::flavor::Flavor;
use super::super::statement::unquote;
use super::event::{self, Event, Query};
use super::gtid::{Gtid, GtidSet};
use super::layout::TableMap;
use super::rows::{ForeignText, RowDecoder, RowsFormat, table_id};
use super::statement::{Effect, Names};
use super::tracker::{Mark, Tracker};
use super::transaction::{EventReader, Replay, Transaction};
use crate::connector::change_log::{Change, LogError, LogPosition, LoggedTable, Outbox, RowChanges, gap, needs_recopy};
use crate::connector::temporary_file_error;
use crate::error::{Error, Result};
use crate::syntax::mask_passwords;
use crate::value::calendar::MICROS_PER_SECOND;

/// A message shows this many characters of a statement.
const SHOWN_CHARS: usize = 200;

pub struct Assembler {
    names: Names,
    pub decoder: RowDecoder,
    tracker: Tracker,
    has_checksums: bool,
    /// The stored position, until the stream has passed it. Reading starts before it where a transaction was prepared.
    stored: Option<(LogPosition, Mark)>,
    marks: Vec<Mark>,
    /// For each table, the position of its mark in `marks`.
    mark_of: Vec<Option<usize>>,
    /// For each mark, whether the last transaction was before it.
    is_before_mark: Vec<bool>,
    open: Option<Group>,
    prepared: Vec<Prepared>,
    committed: Option<Committed>,
}

/// The events from one GTID to the next.
struct Group {
    gtid: Option<Gtid>,
    /// Otherwise the group ends with its first statement.
    has_begun: bool,
    xa_id: String,
    transaction: Transaction,
}

struct Prepared {
    xa_id: String,
    start: LogPosition,
    transaction: Transaction,
}

/// A transaction whose changes are being handed on.
struct Committed {
    events: Replay,
    gtid: Option<Gtid>,
    seconds: u32,
    /// Its id, if it was prepared earlier. It stays among the prepared ones until it has been handed on.
    xa_id: Option<String>,
}

impl Assembler {
    pub fn new(names: Names, tables: &[LoggedTable], tracker: Tracker, stored: &LogPosition, flavor: Flavor) -> Self {
        let mut marks = Vec::new();
        let mut place_of = |mark: Mark| {
            marks.iter().position(|other| *other == mark).unwrap_or_else(|| {
                marks.push(mark);
                marks.len() - 1
            })
        };
        let mark_of = tables.iter().map(|table| Some(place_of(tracker.mark(table.mark.as_ref()?, flavor)))).collect();
        Self {
            names,
            decoder: RowDecoder::new(tables),
            stored: Some((stored.clone(), tracker.mark(stored, flavor))),
            tracker,
            has_checksums: true,
            is_before_mark: vec![false; marks.len()],
            marks,
            mark_of,
            open: None,
            prepared: Vec::new(),
            committed: None,
        }
    }

    pub fn position(&self) -> LogPosition {
        match &self.stored {
            Some((stored, _)) => stored.clone(),
            None => LogPosition {
                replay_from: self.prepared.first().map(|it| Box::new(it.start.clone())),
                ..self.tracker.position()
            },
        }
    }

    /// While this is true, call [`Self::hand_on`], and not [`Self::take`].
    pub fn has_committed(&self) -> bool {
        self.committed.is_some()
    }

    /// Takes the next event from the server.
    pub fn take(&mut self, bytes: &[u8], outbox: &mut Outbox) -> Result<()> {
        let event = Event::parse(bytes, self.has_checksums).ok_or_else(|| self.damaged())?;
        match event.header.kind {
            event::ROTATE => {
                let (name, offset) = event.rotation().ok_or_else(|| self.damaged())?;
                // A transaction that a crash cut short never committed.
                self.open = None;
                self.tracker.rotate(name, offset)?;
            }
            event::FORMAT_DESCRIPTION => {
                self.has_checksums = event.announces_checksums().ok_or_else(|| self.damaged())?;
                self.tracker.note_creation(event.header.seconds)?;
                self.tracker.step(event.header);
            }
            _ => {
                self.tracker.step(event.header);
                self.take_within_file(bytes, event, outbox)?;
            }
        }
        if self.open.is_none() && self.committed.is_none() {
            self.tracker.mark_boundary();
            self.stored.take_if(|(_, mark)| self.tracker.has_passed(mark));
        }
        Ok(())
    }

    fn take_within_file(&mut self, whole: &[u8], event: Event<'_>, outbox: &mut Outbox) -> Result<()> {
        let mut begin = |gtid: Option<Gtid>, has_begun: bool| {
            self.open = Some(Group { gtid, has_begun, xa_id: String::new(), transaction: Transaction::new() });
        };
        match event.header.kind {
            event::GTID if let Some(gtid) = event.mysql_gtid() => begin(Some(gtid), false),
            event::MARIADB_GTID if let Some((gtid, has_begun)) = event.mariadb_gtid(whole) => {
                begin(Some(gtid), has_begun)
            }
            event::ANONYMOUS_GTID | event::TAGGED_GTID => begin(None, false),
            event::PREVIOUS_GTIDS => {
                GtidSet::decode(event.body).map_or(Ok(()), |set| self.tracker.check_earlier(&set))?
            }
            event::HEARTBEAT => {}
            event::INCIDENT if self.is_before_every_mark(None) => self.roll_back(),
            event::INCIDENT => {
                let reason = format!("the server could not log some changes, at {}", self.tracker.position());
                return Err(needs_recopy("*", Error::failed(reason)));
            }
            event::COMPRESSED_TRANSACTION => {
                let mut events = EventReader::new(event.inner_events().ok_or_else(|| self.damaged())?);
                while let Some((whole, inner)) = events.next().map_err(|_| self.damaged())? {
                    self.take_within_group(whole, inner, outbox)?;
                }
                if self.open.is_some() {
                    return Err(self.damaged());
                }
            }
            _ => self.take_within_group(whole, event, outbox)?,
        }
        Ok(())
    }

    fn take_within_group(&mut self, whole: &[u8], event: Event<'_>, outbox: &mut Outbox) -> Result<()> {
        if event.header.is_ignorable() {
            return Ok(());
        }
        let Some(group) = &mut self.open else { return Err(self.unknown(event)) };
        let transaction = &mut group.transaction;
        let is_ours = match event.header.kind {
            event::XID => return self.commit(event, None, outbox),
            event::XA_PREPARE if event.body.first() != Some(&0) => return self.commit(event, None, outbox),
            event::XA_PREPARE => {
                let start = self.tracker.position();
                let (gtid, xa_id) = (group.gtid, std::mem::take(&mut group.xa_id));
                self.prepared.push(Prepared {
                    xa_id,
                    start,
                    transaction: std::mem::replace(transaction, Transaction::new()),
                });
                self.open = None;
                self.tracker.end_transaction(gtid);
                return Ok(());
            }
            event::QUERY | event::COMPRESSED_QUERY | event::LOAD_DATA => return self.take_query(whole, event, outbox),
            event::TABLE_MAP if let Some(map) = TableMap::parse(event.body) => {
                transaction.table_ids.retain(|id| *id != map.id);
                let is_ours = self.names.find(map.database, map.table).is_some();
                transaction.table_ids.extend(is_ours.then_some(map.id));
                is_ours
            }
            kind if RowsFormat::of(kind).is_some()
                && let Some(id) = table_id(event) =>
            {
                transaction.table_ids.contains(&id)
            }
            _ => return Err(self.unknown(event)),
        };
        if is_ours { transaction.push(whole, event).map_err(temporary_file_error) } else { Ok(()) }
    }

    fn take_query(&mut self, whole: &[u8], event: Event<'_>, outbox: &mut Outbox) -> Result<()> {
        let (Some(query), Some(group)) = (event.query(), &mut self.open) else { return Err(self.damaged()) };
        let after = |start: &str| query.sql.strip_prefix(start).map(str::trim);
        match query.sql.as_str() {
            "COMMIT" => return self.commit(event, None, outbox),
            "ROLLBACK" => self.roll_back(),
            sql if sql == "BEGIN" || sql.starts_with("XA START ") => group.has_begun = true,
            _ if let Some(name) = after("SAVEPOINT ") => group.transaction.save(&unquote(name)),
            _ if let Some(name) = after("ROLLBACK TO ").map(unquote)
                && (group.transaction.is_empty() || !group.transaction.is_ambiguous(&name)) =>
            {
                group.transaction.roll_back_to(&name).map_err(temporary_file_error)?
            }
            _ if let Some(id) = after("XA END ") => group.xa_id = id.to_owned(),
            _ if let Some(id) = after("XA COMMIT ") => return self.commit(event, Some(id), outbox),
            _ if let Some(id) = after("XA ROLLBACK ") => {
                self.prepared.retain(|prepared| prepared.xa_id != id);
                self.roll_back();
            }
            _ => {
                if self.names.effect(&query) != Effect::None {
                    group.transaction.push(whole, event).map_err(temporary_file_error)?;
                }
                if !group.has_begun {
                    return self.commit(event, None, outbox);
                }
            }
        }
        Ok(())
    }

    fn roll_back(&mut self) {
        if let Some(group) = self.open.take() {
            self.tracker.end_transaction(group.gtid);
        }
    }

    fn is_applied(&self, gtid: Option<Gtid>) -> bool {
        self.stored.as_ref().is_some_and(|(_, mark)| self.tracker.is_before(mark, gtid))
    }

    fn is_before_every_mark(&self, gtid: Option<Gtid>) -> bool {
        let is_before = |mark: &Option<usize>| mark.is_some_and(|mark| self.tracker.is_before(&self.marks[mark], gtid));
        self.is_applied(gtid) || self.mark_of.iter().all(is_before)
    }

    fn commit(&mut self, event: Event<'_>, xa_id: Option<&str>, outbox: &mut Outbox) -> Result<()> {
        let Some(Group { gtid, mut transaction, .. }) = self.open.take() else { return Err(self.damaged()) };
        if let Some(id) = xa_id {
            match self.prepared.iter().position(|prepared| prepared.xa_id == id) {
                Some(at) => std::mem::swap(&mut transaction, &mut self.prepared[at].transaction),
                None if self.is_before_every_mark(gtid) => {}
                None => {
                    let error = Error::failed(
                        "an XA transaction has committed that was prepared before the replication started",
                    );
                    return Err(needs_recopy("*", error));
                }
            }
        }
        if transaction.is_empty() || self.is_applied(gtid) {
            self.end_transaction(gtid, event.header.seconds, xa_id, outbox);
            return Ok(());
        }
        let is_before_mark = self.marks.iter().map(|mark| self.tracker.is_before(mark, gtid));
        if !is_before_mark.clone().eq(self.is_before_mark.iter().copied()) {
            self.is_before_mark = is_before_mark.collect();
            outbox.push(Change::Copied((0..self.mark_of.len()).map(|table| self.is_copied(table)).collect()));
        }
        self.decoder.forget_ids();
        let events = transaction.replay().map_err(temporary_file_error)?;
        self.committed =
            Some(Committed { events, gtid, seconds: event.header.seconds, xa_id: xa_id.map(str::to_owned) });
        Ok(())
    }

    fn end_transaction(&mut self, gtid: Option<Gtid>, seconds: u32, xa_id: Option<&str>, outbox: &mut Outbox) {
        self.prepared.retain(|prepared| Some(prepared.xa_id.as_str()) != xa_id);
        // After a failover, a transaction that is new can come before one that the stored position has.
        let is_new = !self.is_applied(gtid);
        self.tracker.end_transaction(gtid);
        if let Some((stored, mark)) = &mut self.stored
            && let Some(gtid) = gtid.filter(|_| is_new)
        {
            mark.add(gtid, stored);
        }
        self.stored.take_if(|(_, mark)| self.tracker.has_passed(mark));
        outbox.end_transaction(i64::from(seconds) * MICROS_PER_SECOND);
    }

    fn is_copied(&self, table: usize) -> bool {
        self.mark_of[table].is_some_and(|mark| self.is_before_mark[mark])
    }

    /// Hands on the next event of the committed transaction. Its rows are returned, for the caller to complete.
    pub fn hand_on(&mut self, outbox: &mut Outbox) -> Result<Option<(RowChanges, Vec<ForeignText>)>, LogError> {
        let Some(mut committed) = self.committed.take() else { return Ok(None) };
        let Some((_, event)) = committed.events.next().map_err(temporary_file_error)? else {
            self.end_transaction(committed.gtid, committed.seconds, committed.xa_id.as_deref(), outbox);
            return Ok(None);
        };
        let mut rows = None;
        if let Some(format) = RowsFormat::of(event.header.kind) {
            rows = self.decoder.decode(event, format)?;
        } else if event.header.kind != event::TABLE_MAP {
            self.hand_on_statement(&event.query().ok_or_else(|| self.damaged())?, committed.gtid, outbox)?;
        } else if let Some(map) = TableMap::parse(event.body)
            && let Some(table) = self.names.find(map.database, map.table).filter(|table| !self.is_copied(*table))
        {
            self.decoder.map(table, &map)?;
        }
        self.committed = Some(committed);
        Ok(rows)
    }

    fn hand_on_statement(&self, query: &Query, gtid: Option<Gtid>, outbox: &mut Outbox) -> Result<(), LogError> {
        let shown = || {
            let text = mask_passwords(&query.sql);
            format!("{:.SHOWN_CHARS$}", text.split_whitespace().collect::<Vec<_>>().join(" "))
        };
        match self.names.effect(query) {
            Effect::Truncates(table) if !self.is_copied(table) => outbox.push(Change::Truncate(table)),
            Effect::AddsIndex(table) if !self.is_copied(table) => {
                outbox.push(Change::Notice(format!("the destination does not get this new index: {}", shown())));
            }
            Effect::Alters(mut tables) => {
                tables.retain(|table| !self.is_copied(*table));
                if !tables.is_empty() {
                    let after = Some(Box::new(self.tracker.position_after(gtid)));
                    return Err(LogError {
                        after,
                        ..LogError::altered(tables, format_args!("the source ran {}", shown()))
                    });
                }
            }
            Effect::Unknown if !(0..self.mark_of.len()).all(|table| self.is_copied(table)) => {
                // The rest of its text may hold the application's secrets.
                let verb = query.sql.split_whitespace().next().unwrap_or_default();
                let place = self.tracker.position();
                if verb == "ROLLBACK" {
                    let error =
                        Error::failed(format_args!("xdb cannot tell which savepoint a rollback at {place} means"));
                    return Err(needs_recopy("*", error.with_hint("give savepoints ASCII names")).into());
                }
                let error = Error::failed(format_args!(
                    "a session logged a statement ({verb:.20}) in place of its rows, at {place}"
                ));
                return Err(needs_recopy("*", error.with_hint("keep binlog_format = 'ROW' in every session")).into());
            }
            _ => {}
        }
        Ok(())
    }

    fn damaged(&self) -> Error {
        gap(format_args!("an event after {} is damaged", self.tracker.position()))
    }

    fn unknown(&self, event: Event<'_>) -> Error {
        gap(format_args!("xdb cannot decode an event of type {} after {}", event.header.kind, self.tracker.position()))
    }
}

/// Feeds arbitrary events to a table that has a column of each kind. Each event follows its kind and its length.
#[cfg(feature = "fuzz")]
pub fn fuzz(input: &[u8]) {
    use super::super::types;
    use crate::connector::change_log::Unread;
    use crate::value::{Column, NativeType};

    const TYPES: &str = "tinyint|mediumint unsigned|bigint unsigned|float|double|decimal(30,11)|year|bit(9)|date|time(1)|\
        time|datetime(3)|datetime|timestamp(6)|timestamp|enum('a','b')|set('a','b')|char(9)|binary(4)|blob|json|uuid|inet6";
    let mut rest = Unread(input);
    let Some(declared) = rest.byte().and_then(|choice| TYPES.split('|').cycle().nth(choice.into())) else { return };
    let collation = Some("latin1_bin").filter(|_| declared == "char(9)");
    let native = Some(NativeType { driver: "", name: types::with_collation(declared.to_owned(), collation) });
    let columns = vec![Column { native, ..Column::new("c", types::parse(declared, collation)) }];
    let name = "t".to_owned();
    let table =
        LoggedTable { name, columns, generated: vec![false], key: Vec::new(), definition: String::new(), mark: None };
    let (position, flavor) = (LogPosition::default(), Flavor::default());
    let tracker = Tracker::new(&position, &super::dump::Start::File(Default::default(), 4), &position, flavor);
    let mut assembler = Assembler::new(Names::new("d", ["t"].into_iter(), true), &[table], tracker, &position, flavor);
    (assembler.has_checksums, assembler.stored) = (false, None);
    let outbox = &mut Outbox::default();
    while let Some((kind, body)) = rest.byte().zip(rest.counted(1)) {
        let bytes = ((event::HEADER_BYTES + body.len()) as u32).to_le_bytes();
        if assembler.take(&[&[0; 4][..], &[kind], &[0; 4], &bytes, &[0; 6], body].concat(), outbox).is_err() {
            return;
        }
        while assembler.has_committed() {
            if assembler.hand_on(outbox).is_err() {
                return;
            }
        }
        assembler.position();
    }
}
