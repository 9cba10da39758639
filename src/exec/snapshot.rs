//! One view of the source for all of a statement's readers, where its engine can share one.
//!
//! The connection that holds the view locks no table. If it did, an `ALTER TABLE` would wait for the whole statement,
//! with the application and xdb's own readers queued behind it.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::connector::{Lease, Link, Read, RowSink, Transaction};
use crate::error::{Kind, Result};

/// The limit is for one read. Each renewal needs another rewrite of a table, or another lost connection.
const MAX_RENEWALS: usize = 5;

pub struct Snapshot {
    link: Arc<Link>,
    state: Mutex<State>,
}

enum State {
    Wanted,
    /// It lasts while this connection's transaction does.
    Held(String, Box<Lease>),
    NotShared,
}

impl Snapshot {
    /// A lone reader goes without, so that the source has no long transaction.
    pub fn new(link: &Arc<Link>, readers: usize) -> Self {
        Self { link: link.clone(), state: Mutex::new(if readers > 1 { State::Wanted } else { State::NotShared }) }
    }

    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    /// `reader` is a fork of the link. Keys do not change, so a newer view still gives each key once.
    pub async fn read(&self, reader: &Arc<Link>, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        let mut lost = None;
        let mut renewals = 0;
        loop {
            let mut connection = reader.main().await?;
            // Asking for a snapshot takes one more connection, which the account may not have.
            if !connection.can_share_snapshots() {
                return connection.read(read, out).await;
            }
            let Some(name) = self.name(lost.as_deref()).await? else { return connection.read(read, out).await };
            let error = match connection.import_snapshot(&name).await {
                Err(error) if error.kind() == Kind::Disconnected => return Err(error),
                // The connection that held the snapshot was lost.
                Err(error) => error,
                Ok(()) => match connection.read(read, out).await {
                    Ok(()) => return connection.control(Transaction::Rollback).await,
                    Err(error) if error.kind() == Kind::StaleSnapshot => error,
                    Err(error) => return Err(error),
                },
            };
            if renewals == MAX_RENEWALS {
                return Err(error);
            }
            out.notice(&format!("the remaining rows are read from a newer snapshot: {}", error.message()));
            lost = Some(name);
            renewals += 1;
        }
    }

    pub async fn release(&self) {
        if let State::Held(_, mut holder) = std::mem::replace(&mut *self.state.lock().await, State::NotShared) {
            // If this fails, the lease ends the connection.
            let _ = holder.control(Transaction::Rollback).await;
        }
    }

    async fn name(&self, lost: Option<&str>) -> Result<Option<String>> {
        let mut state = self.state.lock().await;
        match &*state {
            State::NotShared => return Ok(None),
            State::Held(name, _) if lost != Some(name) => return Ok(Some(name.clone())),
            State::Wanted | State::Held(..) => {}
        }
        let mut holder = self.link.extra().await?;
        let name = holder.export_snapshot().await?;
        *state = name.clone().map_or(State::NotShared, |name| State::Held(name, Box::new(holder)));
        Ok(name)
    }
}
