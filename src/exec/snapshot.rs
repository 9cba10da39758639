//! One view of the source for all of a statement's readers, where its engine can share one.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::connector::{Lease, Link, Read, RowSink, Transaction};
use crate::error::Result;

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

    /// `reader` is a fork of the link.
    pub async fn read(&self, reader: &Arc<Link>, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        let mut connection = reader.main().await?;
        let Some(name) = self.name(None).await? else { return connection.read(read, out).await };
        if connection.import_snapshot(&name).await.is_err() {
            // Its holder was cut off. Keys do not change, so a newer view still gives each key once.
            drop(connection);
            connection = reader.main().await?;
            connection.import_snapshot(&self.name(Some(&name)).await?.unwrap_or(name)).await?;
        }
        connection.read(read, out).await?;
        connection.control(Transaction::Rollback).await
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
