//! The connection on which the server sends its log.

use std::time::Duration;

use bytes::{Buf, BytesMut};

use super::super::codec::EPOCH_MICROS;
use super::super::literal::quote;
use super::super::options::Server;
use crate::connector::change_log::{Follower, LogPosition, RawSocket, Unread, gap};
use crate::error::{Error, Kind, Result};

/// Under these, each value has the text that a copy reads, and no limit on time ends the stream.
const SETTINGS: &str = "('DateStyle', 'ISO'), ('IntervalStyle', 'postgres'), ('extra_float_digits', '3'), \
    ('bytea_output', 'hex'), ('statement_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), \
    ('transaction_timeout', '0')";
/// A message starts with its kind and its length.
const HEADER_BYTES: usize = 5;
const CLOSING_WAIT: Duration = Duration::from_secs(2);

pub enum Sent {
    /// One message of `pgoutput`.
    Change(BytesMut),
    /// The server has sent every commit before this offset.
    Progress(u64),
}

pub struct Sender {
    pub socket: RawSocket,
}

impl Sender {
    pub async fn start(server: &Server, follower: &Follower, from: &LogPosition) -> Result<Self> {
        let mut sender = Self { socket: RawSocket::new(server.take_over().await?, server.stall_timeout) };
        let name = &follower.name;
        // PostgreSQL 11 takes only one statement at a time here.
        let settings = format!(
            "SELECT set_config(name, value, false) FROM (VALUES {SETTINGS}, ('TimeZone', {})) AS wanted (name, value) \
             JOIN pg_settings USING (name)",
            quote(&server.time_zone)
        );
        let start =
            format!("START_REPLICATION SLOT {name} LOGICAL {from} (proto_version '1', publication_names '{name}')");
        // The first is answered when the server is ready, and the second when it starts to copy both ways.
        for (sql, answer) in [(settings, b'Z'), (start, b'W')] {
            server.sql_log.record(&sql);
            sender.send(b'Q', &[sql.as_bytes(), b"\0"].concat()).await?;
            while sender.next_message(server.stall_timeout).await?.ok_or_else(|| sender.socket.stalled())?.0 != answer {
            }
        }
        Ok(sender)
    }

    /// Returns `None` if nothing arrives within `wait`.
    pub async fn next(&mut self, wait: Duration) -> Result<Option<Sent>> {
        loop {
            let Some((kind, mut body)) = self.next_message(wait).await? else { return Ok(None) };
            match (kind, body.first()) {
                // Two offsets and a time come before the change.
                (b'd', Some(b'w')) if body.len() > 25 => return Ok(Some(Sent::Change(body.split_off(25)))),
                (b'd', Some(b'k')) if let Some(offset) = Unread(&body[1..]).big(8) => {
                    return Ok(Some(Sent::Progress(offset)));
                }
                // These are a notice and a changed setting.
                (b'N' | b'S', _) => {}
                _ => {
                    return Err(Error::new(
                        Kind::Disconnected,
                        "the connection was lost: the server stopped sending its log",
                    ));
                }
            }
        }
    }

    /// The server may then free its log up to `stored`. It answers with its own progress.
    pub async fn report(&mut self, received: u64, stored: u64) -> Result<()> {
        let now = (jiff::Timestamp::now().as_microsecond() - EPOCH_MICROS).cast_unsigned();
        self.send(
            b'd',
            &[&b"r"[..], [received, stored, stored, now].map(u64::to_be_bytes).as_flattened(), &[1]].concat(),
        )
        .await
    }

    /// The server has let go of the slot once it closes the connection.
    pub async fn close(&mut self) {
        let closing = async {
            self.send(b'X', &[]).await?;
            while self.socket.receive(CLOSING_WAIT).await? {
                self.socket.received.clear();
            }
            Ok::<_, Error>(())
        };
        // An error is the closed connection.
        let _ = tokio::time::timeout(CLOSING_WAIT, closing).await;
    }

    async fn send(&mut self, kind: u8, body: &[u8]) -> Result<()> {
        self.socket.send(&[&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()).await
    }

    async fn next_message(&mut self, wait: Duration) -> Result<Option<(u8, BytesMut)>> {
        loop {
            let received = &mut self.socket.received;
            let mut header = Unread(received);
            if let Some((kind, length)) = header.byte().zip(header.big(4))
                && let Some(length) = (length as usize).checked_sub(4).filter(|length| header.0.len() >= *length)
            {
                received.advance(HEADER_BYTES);
                let body = received.split_to(length);
                return if kind == b'E' { Err(server_error(&body)) } else { Ok(Some((kind, body))) };
            }
            if !self.socket.receive(wait).await? {
                return Ok(None);
            }
        }
    }
}

fn server_error(body: &[u8]) -> Error {
    let field = |wanted: u8| {
        let found = body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[wanted]));
        String::from_utf8_lossy(found.unwrap_or_default()).into_owned()
    };
    let message = [field(b'M'), field(b'D')].join(": ").trim_end_matches([':', ' ']).to_owned();
    match field(b'C').as_str() {
        "55006" => Error::new(Kind::Transient, message),
        // The slot has lost its log, or the slot or the publication is gone.
        "55000" | "58P01" | "42704" => gap(format_args!("the server cannot send its log: {message}")),
        code if code.starts_with("57") || code.starts_with("08") || field(b'V') == "FATAL" => {
            Error::new(Kind::Disconnected, message)
        }
        _ => Error::failed(message),
    }
}
