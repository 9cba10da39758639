//! The frame of an event, and the small events that structure the log.

use std::io::Read;

use uuid::Uuid;

use super::gtid::Gtid;
use crate::connector::change_log::Unread;
use crate::connector::mysql::wire::read_length;

pub const QUERY: u8 = 2;
pub const ROTATE: u8 = 4;
pub const FORMAT_DESCRIPTION: u8 = 15;
pub const XID: u8 = 16;
pub const LOAD_DATA: u8 = 18;
pub const TABLE_MAP: u8 = 19;
pub const INCIDENT: u8 = 26;
pub const HEARTBEAT: u8 = 27;
pub const GTID: u8 = 33;
pub const ANONYMOUS_GTID: u8 = 34;
pub const PREVIOUS_GTIDS: u8 = 35;
pub const XA_PREPARE: u8 = 38;
pub const PARTIAL_UPDATE: u8 = 39;
pub const COMPRESSED_TRANSACTION: u8 = 40;
pub const TAGGED_GTID: u8 = 42;
pub const MARIADB_GTID: u8 = 162;
pub const COMPRESSED_QUERY: u8 = 165;
/// These hold no change: a stop, a statement's context and files, comments, checkpoints, and a cluster's own notes.
pub const HARMLESS: [u8; 16] = [3, 5, 9, 11, 13, 14, 17, 28, 29, 36, 37, 41, 160, 161, 163, 164];

pub const HEADER_BYTES: usize = 19;
const CHECKSUM_BYTES: usize = 4;
/// No server writes a larger event.
pub const LARGEST_EVENT: u64 = 1 << 30;

const USES_TEMPORARY_TABLE: u16 = 0x04;
const IGNORABLE: u16 = 0x80;
/// In MariaDB's GTID: one statement follows, with no commit after it.
const STANDALONE: u8 = 0x01;

#[derive(Clone, Copy)]
pub struct Header {
    pub seconds: u32,
    pub kind: u8,
    pub bytes: u32,
    /// The low 32 bits of the next event's offset. It is 0 for an event that is in no file.
    pub end: u32,
    flags: u16,
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub header: Header,
    pub body: &'a [u8],
}

pub struct Query {
    /// The session's current database.
    pub database: String,
    pub sql: String,
    pub uses_temporary_table: bool,
    /// The bits of the session's `sql_mode`.
    pub mode: u64,
}

impl Header {
    pub fn parse(event: &[u8]) -> Option<Self> {
        let mut rest = Unread(event);
        let (seconds, kind, _server) = (rest.little(4)? as u32, rest.byte()?, rest.take(4)?);
        Some(Self {
            seconds,
            kind,
            bytes: rest.little(4)? as u32,
            end: rest.little(4)? as u32,
            flags: rest.little(2)? as u16,
        })
    }

    pub fn is_ignorable(self) -> bool {
        self.flags & IGNORABLE != 0 || HARMLESS.contains(&self.kind)
    }
}

impl<'a> Event<'a> {
    /// Returns `None` if the event is cut short, or its checksum is wrong. A format description has its own rules.
    pub fn parse(bytes: &'a [u8], has_checksum: bool) -> Option<Self> {
        let header = Header::parse(bytes).filter(|header| header.bytes as usize == bytes.len())?;
        if !has_checksum || header.kind == FORMAT_DESCRIPTION {
            return Some(Self { header, body: &bytes[HEADER_BYTES..] });
        }
        let (checked, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
        let body = checked.get(HEADER_BYTES..).filter(|_| crc32fast::hash(checked) == u32::from_le_bytes(*checksum))?;
        Some(Self { header, body })
    }

    /// For a format description: whether the events after it have checksums.
    pub fn announces_checksums(self) -> Option<bool> {
        Some(*self.body.iter().rev().nth(CHECKSUM_BYTES)? != 0)
    }

    /// Returns the next file's name, and the offset in it.
    pub fn rotation(self) -> Option<(String, u64)> {
        let mut rest = Unread(self.body);
        let offset = rest.little(8)?;
        Some((String::from_utf8_lossy(rest.0).into_owned(), offset))
    }

    pub fn mysql_gtid(self) -> Option<Gtid> {
        let mut rest = Unread(self.body.get(1..)?);
        Some(Gtid::MySql { server: Uuid::from_slice(rest.take(16)?).ok()?, number: rest.little(8)? })
    }

    /// Also returns whether it stands for `BEGIN`.
    pub fn mariadb_gtid(self, whole: &[u8]) -> Option<(Gtid, bool)> {
        let server = Unread(whole.get(5..)?).little(4)? as u32;
        let mut rest = Unread(self.body);
        let (number, domain) = (rest.little(8)?, rest.little(4)? as u32);
        Some((Gtid::MariaDb { domain, server, number }, rest.byte()? & STANDALONE == 0))
    }

    pub fn query(self) -> Option<Query> {
        let mut rest = Unread(self.body.get(8..)?);
        let (database_bytes, _error, context_bytes) = (rest.byte()?, rest.take(2)?, rest.little(2)?);
        // The id of the file, and where the statement names it.
        rest.take(if self.header.kind == LOAD_DATA { 13 } else { 0 })?;
        // Each variable of the context follows its code. The flags come first, and then the mode.
        let mode = match rest.take(context_bytes as usize)? {
            [0, _, _, _, _, 1, mode @ ..] | [1, mode @ ..] => Unread(mode).little(8)?,
            _ => 0,
        };
        let database = String::from_utf8_lossy(rest.take(database_bytes.into())?).into_owned();
        rest.byte()?;
        let inflated = if self.header.kind == COMPRESSED_QUERY { Some(inflate(rest.0)?) } else { None };
        let sql = String::from_utf8_lossy(inflated.as_deref().unwrap_or(rest.0)).into_owned();
        Some(Query { database, sql, mode, uses_temporary_table: self.header.flags & USES_TEMPORARY_TABLE != 0 })
    }

    /// For MySQL's compressed transaction: a reader of its events, which have no checksums.
    pub fn inner_events(self) -> Option<Box<dyn Read + 'a>> {
        const END: u64 = 0;
        const COMPRESSION: u64 = 2;
        const ZSTD: u64 = 0;
        let mut rest = Unread(self.body);
        let mut is_compressed = true;
        loop {
            let field = read_length(&mut rest)?;
            if field == END {
                break;
            }
            let length = read_length(&mut rest)?;
            let mut value = Unread(rest.take(length.try_into().ok()?)?);
            if field == COMPRESSION {
                is_compressed = read_length(&mut value)? == ZSTD;
            }
        }
        Some(if is_compressed { Box::new(zstd::Decoder::with_buffer(rest.0).ok()?) } else { Box::new(rest.0) })
    }
}

/// Undoes MariaDB's compression, which starts with the size of the result.
pub fn inflate(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut rest = Unread(bytes);
    let size_bytes = rest.byte()? & 0x07;
    let size = rest.big(size_bytes.into()).filter(|size| *size <= LARGEST_EVENT)?;
    let mut inflated = Vec::new();
    flate2::read::ZlibDecoder::new(rest.0).take(size + 1).read_to_end(&mut inflated).ok()?;
    (inflated.len() as u64 == size).then_some(inflated)
}
