//! The connection on which the server sends its log.

use std::time::Duration;

use bytes::{Buf, BytesMut};

use super::super::failure::{MySqlError, MySqlResult};
use super::super::server::Server;
use super::super::settings::LONGEST_TIMEOUT;
use super::super::wire::{ERROR, Joiner, LARGEST_PACKET, OK, QUERY, server_error};
use super::gtid::GtidSet;
use crate::connector::change_log::{LogFile, RawSocket, gap};
use crate::error::{Error, Kind};

const DUMP: u8 = 0x12;
const DUMP_BY_GTID: u8 = 0x1e;
const CANNOT_READ_LOG: u16 = 1236;
const HEARTBEAT: Duration = Duration::from_millis(500);

pub enum Start {
    File(LogFile, u32),
    /// The server leaves out these transactions.
    Gtids(GtidSet),
}

pub struct Dump {
    socket: RawSocket,
    joiner: Joiner,
}

impl Dump {
    pub async fn start(server: &Server, replica_id: u32, start: &Start) -> MySqlResult<Self> {
        let config = &server.config;
        let wire = server.endpoint.log_in_without_database().await?;
        let socket = RawSocket::new(wire.into_socket(), config.stall_timeout.max(HEARTBEAT * 4));
        let mut dump = Self { socket, joiner: Joiner::default() };
        let nanos = HEARTBEAT.as_nanos();
        // The server waits for as long as a slow destination takes.
        let mut settings = format!(
            "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', @master_heartbeat_period = {nanos}, \
             @source_heartbeat_period = {nanos}, @mariadb_slave_capability = 4, net_write_timeout = {LONGEST_TIMEOUT}"
        );
        let id = replica_id.to_le_bytes();
        let by_file =
            |name: &str, offset: u32| [&[DUMP][..], &offset.to_le_bytes(), &[0; 2], &id, name.as_bytes()].concat();
        let request = match start {
            Start::File(file, offset) => by_file(&file.name, *offset),
            Start::Gtids(set) if server.flavor.get().is_some_and(|flavor| flavor.mariadb) => {
                settings += &format!(", @slave_connect_state = '{set}'");
                by_file("", 4)
            }
            Start::Gtids(set) => {
                let (set, flags, no_file) = (set.encode(), [4, 0], [0; 4]);
                let length = (set.len() as u32).to_le_bytes();
                [&[DUMP_BY_GTID][..], &flags, &id, &no_file, &4_u64.to_le_bytes(), &length, &set].concat()
            }
        };
        config.sql_log.record(&settings);
        dump.send(&[&[QUERY], settings.as_bytes()].concat()).await?;
        while dump.next_event(HEARTBEAT).await?.is_none() {}
        dump.send(&request).await?;
        Ok(dump)
    }

    async fn send(&mut self, command: &[u8]) -> MySqlResult<()> {
        if command.len() >= LARGEST_PACKET {
            return Err(Error::failed("the set of GTIDs is larger than 16 MB").into());
        }
        Ok(self.socket.send(&[&(command.len() as u32).to_le_bytes(), command].concat()).await?)
    }

    /// Returns `None` if no whole event arrives within `wait`.
    pub async fn next_event(&mut self, wait: Duration) -> MySqlResult<Option<BytesMut>> {
        let mut message = loop {
            if let Some(message) = self.joiner.take_message(&mut self.socket.received) {
                break message;
            }
            if !self.socket.receive(wait).await? {
                return if self.socket.is_silent() { Err(self.socket.stalled().into()) } else { Ok(None) };
            }
        };
        match message.first() {
            Some(&OK) => {
                message.advance(1);
                Ok(Some(message))
            }
            Some(&ERROR) if let Some(failure) = server_error(&message) => Err(failure),
            _ => {
                Err(Error::new(Kind::Disconnected, "the connection was lost: the server stopped sending its log")
                    .into())
            }
        }
    }
}

/// The server has one error for a log that it no longer has, and for a connection that another has replaced.
pub fn explain_refusal(failure: MySqlError) -> Error {
    let is_replaced = failure.error.message().contains("same server_");
    match failure.number {
        _ if is_replaced => failure.error.with_kind(Kind::Disconnected),
        Some(CANNOT_READ_LOG) => gap(format_args!("the server cannot send its log: {}", failure.error.message())),
        _ => failure.error,
    }
}
