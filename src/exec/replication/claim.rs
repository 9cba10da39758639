//! One process's hold on a replication.
//!
//! Safety comes from the head's `owner`: each batch updates the head only where that is still its own, in the transaction
//! that writes its rows. The lock and the heartbeat only tell a newcomer whether to give way.

use std::fs::{File, TryLockError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use crate::connector::model::Defined;
use crate::connector::{KeyAccess, Lease, Link, OnConflict, Transaction, WriteBehavior};
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::stop::Stop;
use crate::journal::digest;
use crate::plan::replication::{
    CLAIM, HEAD, Head, Replication, StateTable, TableState, TableStates, table_item, to_json,
};
use crate::sync::lock;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// An owner that has been silent for this long is taken for dead.
const SILENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Claim {
    rows: Rows,
    /// It has a connection of its own, which holds the server's lock.
    heartbeat: Mutex<JoinSet<()>>,
    /// A database with one writer has no room for a heartbeat. It is on this machine, so a file's lock serves.
    _file_lock: Option<File>,
}

/// The replication's rows in the state table, as one owner sees them.
#[derive(Clone)]
struct Rows {
    table: StateTable,
    link: Arc<Link>,
    source: String,
    owner: String,
}

impl Claim {
    pub async fn take(plan: &Replication, context: &Context) -> Result<Self> {
        let (place, source) = (plan.destination.fork(), plan.head.source_database.clone());
        let name = format!("xdb replication {}", digest(&format!("{}\0{source}", place.database)));
        let file_lock = place.link.exclusive_file().map(|path| lock_file(&path, &source)).transpose()?;
        if let Some(sql) = plan.first_copy.as_ref().and_then(|copy| copy.create_database.as_ref())
            && let Defined::Refused(error) = place.link.extra().await?.define(None, sql).await?
        {
            return Err(place.link.with_link_name(error.context(format_args!("cannot create {}", place.database))));
        }
        let table = match StateTable::find(&place).await? {
            Some(table) => table,
            None => StateTable::create(&place).await?,
        };
        if !table.table.transactional && place.link.capabilities().writes == WriteBehavior::Transactional {
            let error = Error::failed(format_args!("{} has no transactions", table.table.path));
            return Err(place.link.with_link_name(error.with_hint("give it an engine that has them")));
        }
        let rows = Rows { table, link: place.link, source, owner: format!("{:032x}", fastrand::u128(..)) };
        rows.take(plan, file_lock.is_none().then_some(&name), context).await?;
        let heartbeat = JoinSet::from_iter(file_lock.is_none().then(|| rows.clone().beat(name, context.stop.clone())));
        let rows = Rows { link: rows.link.fork(), ..rows };
        Ok(Self { rows, heartbeat: Mutex::new(heartbeat), _file_lock: file_lock })
    }

    /// Waits for any commit that is on its way, and so returns the state that holds.
    pub async fn read(&self) -> Result<(Head, TableStates)> {
        let rows = &self.rows;
        rows.update(&mut rows.link.main().await?, HEAD, &[]).await?;
        let (head, _, tables) = rows.table.read(&rows.link, Some(&rows.source)).await?.pop().ok_or_else(taken_over)?;
        Ok((head, tables))
    }

    /// Fails if another process has the replication. Inside a transaction, none can take it until that ends.
    pub async fn hold(&self, connection: &mut Lease) -> Result<()> {
        self.rows.update(connection, HEAD, &[]).await
    }

    /// The same, and stores the head.
    pub async fn save_head(&self, connection: &mut Lease, head: &Head) -> Result<()> {
        self.rows.update(connection, HEAD, &[("content", &to_json(head)?)]).await
    }

    /// A table names its mark, so without transactions the head has to come first.
    pub async fn save(&self, head: &Head, tables: &[(&String, &TableState)]) -> Result<()> {
        let Rows { table, link, source, .. } = &self.rows;
        let rows =
            tables.iter().map(|(name, state)| Ok((table_item(name), to_json(state)?))).collect::<Result<Vec<_>>>()?;
        let mut connection = link.main().await?;
        connection.control(Transaction::Begin).await?;
        self.save_head(&mut connection, head).await?;
        if !rows.is_empty() {
            table.write(&mut connection, [source, ""], &rows, OnConflict::Update).await?;
        }
        connection.control(Transaction::Commit).await
    }

    /// Removes the replication's state, and the table if that was its last.
    pub async fn delete(&self) -> Result<()> {
        lock(&self.heartbeat).abort_all();
        let Rows { table, link, source, .. } = &self.rows;
        let (mut connection, renderer, path) = (link.main().await?, link.renderer(), &table.table.path);
        self.hold(&mut connection).await?;
        connection
            .execute(&renderer.delete(path, &table.predicate(link, &[source])?, &KeyAccess::default(), None))
            .await?;
        if table.rows(&mut connection, &[]).await?.is_empty() {
            connection.execute(&renderer.drop_table_if_exists(path)).await?;
        }
        Ok(())
    }

    /// Spares the next process its wait. Nothing is lost if it fails.
    pub async fn release(&self) {
        lock(&self.heartbeat).abort_all();
        let releasing = async { self.rows.update(&mut self.rows.link.main().await?, CLAIM, &[("owner", "")]).await };
        let _ = tokio::time::timeout(HEARTBEAT, releasing).await;
    }
}

impl Rows {
    async fn take(&self, plan: &Replication, lock_name: Option<&String>, context: &Context) -> Result<()> {
        let mut connection = self.link.main().await?;
        let (started, mut first_beat) = (Instant::now(), None);
        let _pause = context.meter.pause("checking that no other xdb has this replication");
        let earlier = loop {
            let is_free = match lock_name {
                Some(name) => connection.has_named_locks() && connection.try_named_lock(name).await?,
                None => true,
            };
            let Some(claim) = self.table.rows(&mut connection, &[&self.source, CLAIM]).await?.pop() else { break None };
            if is_free || claim.owner.is_empty() || started.elapsed() >= SILENCE {
                break Some(claim.owner);
            }
            if *first_beat.get_or_insert(claim.beat) != claim.beat {
                return Err(self.link.with_link_name(in_use()));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        };
        connection.control(Transaction::Begin).await?;
        if let Some(earlier) = earlier {
            let owner = [("owner", self.owner.as_str())];
            let previous = Self { owner: earlier, ..self.clone() };
            previous.update(&mut connection, CLAIM, &owner).await?;
            connection.execute(&self.table.update(&self.link, &[&self.source, HEAD], &owner)?).await?;
        } else if plan.is_new {
            let rows = [(HEAD.to_owned(), to_json(&plan.head)?), (CLAIM.to_owned(), "{}".to_owned())];
            let written =
                self.table.write(&mut connection, [&self.source, &self.owner], &rows, OnConflict::Error).await;
            written.map_err(|error| if error.kind() == Kind::BadRow { in_use() } else { error })?;
        } else {
            return Err(plan.missing());
        }
        connection.control(Transaction::Commit).await
    }

    /// Changes a row if it is still this owner's. Without a count of changed rows, xdb can only look first.
    async fn update(&self, connection: &mut Lease, item: &str, assignments: &[(&str, &str)]) -> Result<()> {
        let (key, is_counted) = ([&self.source, item, &self.owner], self.link.capabilities().counted_deletes);
        if !is_counted && self.table.rows(connection, &key[..2]).await?.pop().is_none_or(|row| row.owner != self.owner)
        {
            return Err(self.link.with_link_name(taken_over()));
        }
        let sql = self.table.update(&self.link, if is_counted { &key } else { &key[..2] }, assignments)?;
        if connection.execute(&sql).await? == 0 && is_counted {
            Err(self.link.with_link_name(taken_over()))
        } else {
            Ok(())
        }
    }

    async fn beat(self, lock_name: String, stop: Stop) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let beat = async {
                let mut connection = self.link.main().await?;
                self.update(&mut connection, CLAIM, &[]).await?;
                // A new connection has to take the lock again.
                connection.try_named_lock(&lock_name).await
            };
            // Any other error shows in the work itself.
            if let Err(error) = beat.await
                && error.message() == taken_over().message()
            {
                return stop.trigger(error);
            }
        }
    }
}

fn lock_file(database: &std::path::Path, source: &str) -> Result<File> {
    let path = format!("{}-xdb-{:.8}.lock", database.display(), digest(source));
    let failed = |error| Error::failed(format_args!("cannot lock {path}: {error}"));
    let file = File::options().create(true).append(true).open(&path).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(in_use()),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

fn in_use() -> Error {
    Error::failed("another xdb is running this replication").with_hint("stop that one first, with Ctrl-C or SIGTERM")
}

fn taken_over() -> Error {
    Error::failed("another xdb has taken this replication over, or has dropped it")
}
