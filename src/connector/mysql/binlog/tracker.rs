//! Knows where in the log the stream is, and which transactions are before a stored position.

use super::super::flavor::Flavor;
use super::dump::Start;
use super::event::Header;
use super::gtid::{Gtid, GtidSet};
use crate::connector::change_log::{LogFile, LogPosition, gap};
use crate::error::Result;

#[derive(Clone)]
pub struct Tracker {
    server: String,
    file: LogFile,
    /// Where the last event ends.
    offset: u64,
    /// The file's number, and the offset, where the last whole transaction ends.
    boundary: (u64, u64),
    /// There is no set once a transaction has had no GTID.
    gtids: Option<GtidSet>,
    /// The server leaves out transactions until here, so the offset alone does not say what has been applied.
    approximate_until: Option<(u64, u64)>,
}

/// A stored position, ready to be compared with each transaction.
#[derive(PartialEq)]
pub struct Mark {
    /// These are there only if they can be compared with the stream's.
    coordinates: Option<(u64, u64)>,
    gtids: Option<GtidSet>,
}

impl Mark {
    /// Adds a transaction to the mark, and to the position that it was made from.
    pub fn add(&mut self, gtid: Gtid, position: &mut LogPosition) {
        if let Some(set) = &mut self.gtids {
            set.add(gtid);
            (position.transactions, position.is_approximate) = (Some(set.to_string()), true);
        }
    }
}

impl Tracker {
    /// `end` is where the log ended when the stream was opened.
    pub fn new(from: &LogPosition, start: &Start, end: &LogPosition, flavor: Flavor) -> Self {
        let (file, offset) = match start {
            Start::File(file, offset) => (file.clone(), u64::from(*offset)),
            Start::Gtids(_) => (LogFile::default(), 0),
        };
        Self {
            server: end.server.clone(),
            boundary: (file.number(), offset),
            file,
            offset,
            gtids: from.transactions.as_ref().and_then(|text| GtidSet::parse(text, flavor)),
            approximate_until: matches!(start, Start::Gtids(_)).then(|| end.coordinates()),
        }
    }

    pub fn mark(&self, position: &LogPosition, flavor: Flavor) -> Mark {
        Mark {
            coordinates: (position.server == self.server && !position.is_approximate).then(|| position.coordinates()),
            gtids: position.transactions.as_ref().and_then(|text| GtidSet::parse(text, flavor)),
        }
    }

    /// Whether the transaction that has just been read is before the mark.
    pub fn is_before(&self, mark: &Mark, gtid: Option<Gtid>) -> bool {
        match (mark.coordinates, &mark.gtids, gtid) {
            (Some(coordinates), ..) => (self.boundary.0, self.offset) <= coordinates,
            (None, Some(set), Some(gtid)) => set.contains(gtid),
            _ => false,
        }
    }

    /// A header has only the low 32 bits of an offset, and one large transaction can take a file past them.
    pub fn step(&mut self, header: Header) {
        let distance = header.end.wrapping_sub(self.offset as u32);
        if header.end != 0 && distance < 1 << 31 {
            self.offset += u64::from(distance);
        }
    }

    pub fn rotate(&mut self, name: String, offset: u64) -> Result<()> {
        if name != self.file.name {
            let file = LogFile { name, created: None };
            if !self.file.name.is_empty() && file.number() != self.file.number() + 1 {
                return Err(gap(format_args!("the log goes from {} straight to {}", self.file.name, file.name)));
            }
            self.file = file;
        }
        self.offset = offset;
        self.boundary = (self.file.number(), offset);
        Ok(())
    }

    pub fn note_creation(&mut self, seconds: u32) -> Result<()> {
        if *self.file.created.get_or_insert(seconds) != seconds {
            return Err(gap(format_args!(
                "{} is not the file that it was: the log was reset, or is another server's",
                self.file.name
            )));
        }
        Ok(())
    }

    /// Each of MySQL's files starts with the transactions of all earlier ones.
    pub fn check_earlier(&self, earlier: &GtidSet) -> Result<()> {
        match &self.gtids {
            Some(gtids) if !gtids.includes(earlier) => Err(gap(format_args!(
                "the server has transactions that are not in its log: {earlier}, against {gtids}"
            ))),
            _ => Ok(()),
        }
    }

    pub fn end_transaction(&mut self, gtid: Option<Gtid>) {
        match (&mut self.gtids, gtid) {
            (Some(set), Some(gtid)) => set.add(gtid),
            (set, _) => *set = None,
        }
        self.mark_boundary();
    }

    /// Call it between transactions.
    pub fn mark_boundary(&mut self) {
        self.boundary.1 = self.offset;
        self.approximate_until.take_if(|until| self.boundary >= *until);
    }

    pub fn position(&self) -> LogPosition {
        LogPosition {
            server: self.server.clone(),
            file: Some(self.file.clone()),
            offset: self.boundary.1,
            transactions: self.gtids.as_ref().map(GtidSet::to_string),
            is_approximate: self.approximate_until.is_some(),
            replay_from: None,
        }
    }

    /// The position that the stream would have after the transaction that it has just read.
    pub fn position_after(&self, gtid: Option<Gtid>) -> LogPosition {
        let mut after = self.clone();
        after.end_transaction(gtid);
        after.position()
    }

    /// Whether the stream has read past everything that this position has.
    pub fn has_passed(&self, mark: &Mark) -> bool {
        match (mark.coordinates, &mark.gtids, &self.gtids) {
            _ if self.file.name.is_empty() => false,
            (Some(coordinates), ..) => self.boundary >= coordinates,
            (None, Some(theirs), Some(ours)) => ours.includes(theirs),
            _ => self.approximate_until.is_none(),
        }
    }
}
