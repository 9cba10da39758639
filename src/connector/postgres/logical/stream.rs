//! The stream of changes: the server's messages, decoded, and checked against its catalog.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::super::literal::quote;
use super::super::session::Session;
use super::decoder::Decoder;
use super::definition::{self, Definition};
use super::sender::{Sender, Sent};
use crate::connector::change_log::{ChangeStream, Follower, LONGEST_FILL, LogError, LogPosition, LoggedTable, Outbox};
use crate::error::Result;

/// The server ends a connection that does not report for long, even while it waits for that connection to read.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);

pub struct Stream {
    sender: Sender,
    decoder: Decoder,
    /// It reads the catalog.
    session: Session,
    follower: Follower,
    server: String,
    stored: u64,
    last_report: Instant,
}

impl Stream {
    pub async fn open(
        session: Session,
        follower: &Follower,
        tables: &[LoggedTable],
        from: &LogPosition,
    ) -> Result<Self> {
        Ok(Self {
            decoder: Decoder::new(tables, from.offset)?,
            sender: Sender::start(&session.server, follower, from).await?,
            session,
            follower: follower.clone(),
            server: from.server.clone(),
            stored: 0,
            last_report: Instant::now(),
        })
    }

    /// The server may have ended a connection that was idle for long.
    async fn session(&mut self) -> Result<&mut Session> {
        if self.session.check_alive().await.is_err() {
            self.session = Session::open(self.session.server.clone()).await?;
        }
        Ok(&mut self.session)
    }

    /// A column that was replaced by one of the same name and type looks the same in the log. So where the catalog
    /// shows such a change, no row of the table can be trusted.
    async fn check_catalog(&mut self, index: usize) -> Result<(), LogError> {
        let (name, follower) = (self.decoder.tables[index].logged.name.clone(), self.follower.clone());
        let now = definition::read(self.session().await?, &follower, Some(&name)).await?.remove(&name);
        let stored = &self.decoder.tables[index].definition;
        match now.as_deref().map(Definition::parse).transpose()? {
            Some(now) if stored.has_columns(now.columns.iter()) && now.leaves == stored.leaves && now != *stored => {
                Err(LogError::altered(vec![index], format_args!("the definition of {name} has changed")))
            }
            _ => Ok(()),
        }
    }

    /// The server is silent while it reads a large transaction that has nothing for this follower.
    async fn check_silence(&mut self) -> Result<()> {
        let is_working = format!(
            "EXISTS (SELECT FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
               WHERE slot_name = {} AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity'))",
            quote(&self.follower.name)
        );
        if !self.session().await?.value::<bool>(&is_working).await? {
            return Err(self.sender.socket.stalled());
        }
        self.sender.socket.silence = Duration::ZERO;
        Ok(())
    }
}

#[async_trait]
impl ChangeStream for Stream {
    async fn fill(&mut self, outbox: &mut Outbox) -> Result<(), LogError> {
        let started = Instant::now();
        while !outbox.is_full() && started.elapsed() < LONGEST_FILL {
            match self.sender.next(outbox.patience()).await? {
                Some(Sent::Change(message)) => {
                    if let Some(described) = self.decoder.take(&message, outbox)? {
                        self.check_catalog(described).await?;
                    }
                }
                Some(Sent::Progress(offset)) => self.decoder.note_progress(offset),
                None if self.sender.socket.is_silent() => self.check_silence().await?,
                None => break,
            }
        }
        Ok(())
    }

    fn position(&self) -> LogPosition {
        LogPosition { server: self.server.clone(), offset: self.decoder.offset, ..LogPosition::default() }
    }

    async fn confirm(&mut self, stored: &LogPosition) -> Result<()> {
        self.stored = stored.offset;
        if self.last_report.elapsed() >= REPORT_INTERVAL {
            self.last_report = Instant::now();
            self.sender.report(self.decoder.offset, self.stored).await?;
        }
        Ok(())
    }

    async fn close(&mut self) {
        if self.sender.report(self.decoder.offset, self.stored).await.is_ok() {
            self.sender.close().await;
        }
    }
}
