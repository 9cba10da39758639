//! MySQL's client protocol, from the end of the login on. It has what sqlx lacks: MariaDB's bulk execution, and
//! `LOAD DATA LOCAL`. No file is ever opened here, whichever name the server asks for.

mod packets;
mod row;

use bytes::BytesMut;

use self::packets::Packets;
pub use self::packets::{Joiner, LARGEST_PACKET, push_counted, read_length};
pub use self::row::{Field, Row, code};
use super::failure::{MySqlError, MySqlResult};
use crate::connector::change_log::Unread;
use crate::connector::tls::{MySqlOffers, Socket};
use crate::error::{Error, Kind};

const QUIT: u8 = 0x01;
pub const QUERY: u8 = 0x03;
const PING: u8 = 0x0e;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const CLOSE: u8 = 0x19;
const BULK_EXECUTE: u8 = 0xfa;

pub const OK: u8 = 0x00;
const FILE_REQUEST: u8 = 0xfb;
const END: u8 = 0xfe;
pub const ERROR: u8 = 0xff;
/// A row may start like the end of its result, but is then longer than this.
const LONGEST_END: usize = 8;
const MORE_RESULTS: u64 = 0x08;

const NO_CURSOR_AND_ONE_RUN: [u8; 5] = [0, 1, 0, 0, 0];
const BULK_HAS_TYPES: [u8; 2] = [128, 0];
/// This is below the smallest `max_allowed_packet` that a server is likely to have.
const FILE_PACKET_BYTES: usize = 128 << 10;
/// Servers allow 4,096 columns in a table, and the protocol counts those of a prepared statement in 16 bits.
const MAX_FIELDS: u64 = 65_535;

pub struct Wire {
    packets: Packets,
    pub offers: MySqlOffers,
    awaited: Awaited,
    /// The replies to this many more commands follow that one.
    queued_replies: usize,
    is_binary: bool,
    fields: Vec<Field>,
    row: Row,
}

/// What the server sends next. So the rest of a reply that was given up can be skipped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    Nothing,
    Result,
    /// This many more columns, and then their end.
    Fields(u64),
    Rows,
    /// An exchange that cannot be picked up again is under way, or the server has sent nonsense.
    Unknown,
}

#[derive(Clone, Copy, Default)]
pub struct Done {
    pub changed: u64,
    /// Notes count too.
    pub warnings: u64,
}

pub enum Event {
    /// It is in [`Wire::row`].
    Row,
    /// The end of a result set, or of a statement that has none.
    Done(Done),
    /// The caller must answer with [`Wire::queue_file`].
    FileRequest,
}

#[derive(Clone)]
pub struct Prepared {
    id: [u8; 4],
    pub parameters: u64,
    pub fields: Vec<Field>,
}

impl Wire {
    pub fn new(socket: Box<dyn Socket>, offers: MySqlOffers) -> Self {
        let packets = Packets::new(socket);
        Self {
            packets,
            offers,
            awaited: Awaited::Nothing,
            queued_replies: 0,
            is_binary: false,
            fields: Vec::new(),
            row: Row::default(),
        }
    }

    pub fn into_socket(self) -> Box<dyn Socket> {
        self.packets.into_socket()
    }

    pub fn row(&self) -> &Row {
        &self.row
    }

    /// The command is sent when its reply is asked for.
    async fn start(&mut self, command: &[&[u8]], is_binary: bool) -> MySqlResult<()> {
        self.skip_reply().await?;
        // A reply that nobody has read may be the error of a write, so the connection is given up.
        if self.queued_replies > 0 {
            return Err(unexpected_reply());
        }
        self.packets.queue_command(command);
        (self.awaited, self.is_binary) = (Awaited::Result, is_binary);
        Ok(())
    }

    async fn skip_reply(&mut self) -> MySqlResult<()> {
        while let Some(event) = self.next().await? {
            if let Event::FileRequest = event {
                self.queue_file(&[]);
            }
        }
        Ok(())
    }

    pub async fn query(&mut self, sql: &[u8]) -> MySqlResult<()> {
        self.start(&[&[QUERY], sql], false).await
    }

    /// `parameters` has their NULL bits, types and values.
    pub async fn execute(&mut self, statement: &Prepared, parameters: &[&[u8]]) -> MySqlResult<()> {
        self.start(&[&[&[EXECUTE], &statement.id[..], &NO_CURSOR_AND_ONE_RUN], parameters].concat(), true).await
    }

    /// `rows` has the parameters' types, and then the values for each run.
    pub async fn execute_bulk(&mut self, statement: &Prepared, rows: &[u8]) -> MySqlResult<()> {
        self.start(&[&[BULK_EXECUTE], &statement.id, &BULK_HAS_TYPES, rows], true).await
    }

    /// The same, behind the commands that are under way. Each needs its own [`Self::await_queued_reply`].
    pub fn queue_bulk(&mut self, statement: &Prepared, rows: &[u8]) {
        self.packets.queue_command(&[&[BULK_EXECUTE], &statement.id, &BULK_HAS_TYPES, rows]);
        self.queued_replies += 1;
    }

    /// Moves on to the next reply. Returns false if there is none, or the last one has not ended.
    pub fn await_queued_reply(&mut self) -> bool {
        let can_move_on = self.awaited == Awaited::Nothing && self.queued_replies > 0;
        if can_move_on {
            (self.awaited, self.is_binary, self.queued_replies) = (Awaited::Result, true, self.queued_replies - 1);
        }
        can_move_on
    }

    pub async fn ping(&mut self) -> MySqlResult<()> {
        self.start(&[&[PING]], false).await?;
        self.skip_reply().await
    }

    pub async fn prepare(&mut self, sql: &str) -> MySqlResult<Prepared> {
        self.start(&[&[PREPARE], sql.as_bytes()], false).await?;
        self.awaited = Awaited::Unknown;
        let message = self.receive().await?;
        let header = |mut rest: Unread<'_>| {
            rest.byte().filter(|kind| *kind == OK)?;
            Some((rest.take(4)?.try_into().ok()?, rest.little(2)?, rest.little(2)?))
        };
        let (id, columns, parameters) = header(Unread(&message)).ok_or_else(unexpected_reply)?;
        self.receive_fields(parameters).await?;
        let fields = self.receive_fields(columns).await?;
        self.awaited = Awaited::Nothing;
        let fields = fields.iter().map(|it| Field::parse(it)).collect::<Option<_>>().ok_or_else(unexpected_reply)?;
        Ok(Prepared { id, parameters, fields })
    }

    async fn receive_fields(&mut self, count: u64) -> MySqlResult<Vec<BytesMut>> {
        let mut fields = Vec::new();
        for _ in 0..count {
            fields.push(self.receive().await?);
        }
        if count > 0 && self.receive().await?.first() != Some(&END) {
            return Err(unexpected_reply());
        }
        Ok(fields)
    }

    /// The server does not answer this, so it travels with the next command.
    pub fn queue_close(&mut self, statement: &Prepared) {
        self.packets.queue_command(&[&[CLOSE], &statement.id]);
    }

    /// The content and its end are queued together, so the server never takes a part for the whole.
    pub fn queue_file(&mut self, content: &[u8]) {
        content.chunks(FILE_PACKET_BYTES).for_each(|part| self.packets.queue(&[part]));
        self.packets.queue(&[]);
        self.awaited = Awaited::Result;
    }

    pub async fn flush(&mut self) -> MySqlResult<()> {
        Ok(self.packets.flush().await?)
    }

    /// A proper close keeps an "aborted connection" out of the server's log. Its failure changes nothing.
    pub async fn quit(mut self) {
        self.packets.queue_command(&[&[QUIT]]);
        self.flush().await.ok();
    }

    /// An error ends the reply.
    #[inline]
    async fn receive(&mut self) -> MySqlResult<BytesMut> {
        let message = self.packets.receive().await?;
        if message.first() != Some(&ERROR) {
            return Ok(message);
        }
        self.awaited = Awaited::Nothing;
        Err(server_error(&message).unwrap_or_else(unexpected_reply))
    }

    /// Returns `None` at the end of the reply. It is safe to drop.
    #[inline]
    pub async fn next(&mut self) -> MySqlResult<Option<Event>> {
        self.row.release();
        loop {
            let message = match self.awaited {
                Awaited::Nothing => return Ok(None),
                Awaited::Unknown => return Err(unexpected_reply()),
                _ => self.receive().await?,
            };
            let awaited = std::mem::replace(&mut self.awaited, Awaited::Unknown);
            if let Some(event) = self.take(awaited, message).ok_or_else(unexpected_reply)? {
                return Ok(Some(event));
            }
        }
    }

    /// Returns `None` if the message is malformed.
    #[inline]
    fn take(&mut self, awaited: Awaited, message: BytesMut) -> Option<Option<Event>> {
        let rest = &mut Unread(&message);
        let is_end = *message.first()? == END && message.len() <= LONGEST_END;
        let after = |status: u64| if status & MORE_RESULTS == 0 { Awaited::Nothing } else { Awaited::Result };
        let (next, event) = match (awaited, message[0]) {
            (Awaited::Rows, _) if is_end => {
                let (_, warnings, status) = (rest.byte()?, rest.little(2)?, rest.little(2)?);
                (after(status), Some(Event::Done(Done { changed: 0, warnings })))
            }
            (Awaited::Rows, _) => self.row.load(message, self.is_binary).map(|()| (Awaited::Rows, Some(Event::Row)))?,
            (Awaited::Fields(0), _) if is_end => {
                self.row.fields = self.fields.drain(..).collect();
                (Awaited::Rows, None)
            }
            (Awaited::Fields(left), _) => {
                self.fields.push(Field::parse(&message)?);
                (Awaited::Fields(left.checked_sub(1)?), None)
            }
            (_, OK) => {
                let (_, changed, _last_id) = (rest.byte()?, read_length(rest)?, read_length(rest)?);
                let (status, warnings) = (rest.little(2)?, rest.little(2)?);
                (after(status), Some(Event::Done(Done { changed, warnings })))
            }
            (_, FILE_REQUEST) => (Awaited::Unknown, Some(Event::FileRequest)),
            _ => {
                self.fields.clear();
                (Awaited::Fields(read_length(rest).filter(|count| *count <= MAX_FIELDS)?), None)
            }
        };
        self.awaited = next;
        Some(event)
    }
}

pub fn server_error(message: &[u8]) -> Option<MySqlError> {
    let mut rest = Unread(message.get(1..)?);
    let number = rest.little(2)? as u16;
    let state = if rest.0.starts_with(b"#") { str::from_utf8(&rest.take(6)?[1..]).ok() } else { None };
    Some(MySqlError::sent(number, state, &String::from_utf8_lossy(rest.0)))
}

pub fn unexpected_reply() -> MySqlError {
    Error::new(Kind::Disconnected, "the connection was lost: the server sent an unexpected reply").into()
}
