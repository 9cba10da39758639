//! A connection that is logged in, and whose protocol xdb speaks itself.

use std::io;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::connector::tls::Socket;
use crate::error::{Error, Kind, Result};

const READ_BYTES: usize = 128 << 10;

pub struct RawSocket {
    socket: Box<dyn Socket>,
    /// What has arrived, and has not been taken.
    pub received: BytesMut,
    /// How long xdb has waited since the last byte. The time that it spent on other work does not count.
    pub silence: Duration,
    pub stall_timeout: Duration,
}

impl RawSocket {
    pub fn new(socket: Box<dyn Socket>, stall_timeout: Duration) -> Self {
        Self { socket, received: BytesMut::new(), silence: Duration::ZERO, stall_timeout }
    }

    /// Returns false if nothing arrives within `wait`.
    pub async fn receive(&mut self, wait: Duration) -> Result<bool> {
        self.received.reserve(READ_BYTES);
        let started = Instant::now();
        let Ok(read) = tokio::time::timeout(wait, self.socket.read_buf(&mut self.received)).await else {
            self.silence += started.elapsed();
            return Ok(false);
        };
        self.silence = Duration::ZERO;
        match read.map_err(lost)? {
            0 => Err(lost(io::Error::other("the server closed it"))),
            _ => Ok(true),
        }
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let sending = async {
            self.socket.write_all(bytes).await?;
            self.socket.flush().await
        };
        match tokio::time::timeout(self.stall_timeout, sending).await {
            Ok(sent) => sent.map_err(lost),
            Err(_) => Err(self.stalled()),
        }
    }

    pub fn is_silent(&self) -> bool {
        self.silence >= self.stall_timeout
    }

    pub fn stalled(&self) -> Error {
        let waited = humantime::format_duration(self.stall_timeout);
        Error::new(Kind::Disconnected, format_args!("the connection stalled: no data for {waited}"))
            .with_hint("check the network, or raise the link's stall_timeout")
    }
}

fn lost(cause: io::Error) -> Error {
    Error::new(Kind::Disconnected, format_args!("the connection was lost: {cause}"))
}
