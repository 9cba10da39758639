//! Follows the log through a publication and a slot, with the server's own `pgoutput`.

mod checks;
mod decoder;
mod definition;
mod sender;
mod stream;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;

use self::definition::Definition;
use self::stream::Stream;
use super::dialect::DIALECT;
use super::literal::quote;
use super::session::Session;
use crate::connector::change_log::{ChangeLog, ChangeStream, Follower, LogFacts, LogPosition, LoggedTable, gap};
use crate::connector::model::TableModel;
use crate::error::{Error, Kind, Result};

#[cfg(feature = "fuzz")]
pub use self::decoder::fuzz;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A slot belongs to one database of one cluster.
const SERVER: &str = "(SELECT system_identifier FROM pg_control_system()) || ' ' \
    || (SELECT oid FROM pg_database WHERE datname = current_database())";

#[derive(Deserialize)]
struct Slot {
    confirmed: Option<u64>,
    needed_bytes: Option<i64>,
    active_pid: Option<i32>,
}

#[async_trait]
impl ChangeLog for Session {
    async fn inspect_log(&mut self, follower: &Follower, tables: &[TableModel]) -> Result<LogFacts> {
        checks::inspect(self, follower, tables).await
    }

    async fn logged_definitions(&mut self, follower: &Follower) -> Result<BTreeMap<String, String>> {
        definition::read(self, follower, None).await
    }

    async fn hold_log(
        &mut self,
        follower: &Follower,
        tables: &[String],
        earlier: Option<&LogPosition>,
    ) -> Result<LogPosition> {
        self.command("SET statement_timeout = 0").await?;
        // The publication has to be older than the slot, which looks for it as it was at each change.
        if let Some(sql) = checks::publishing(self, follower, tables).await? {
            // It waits only for maintenance, and the application's reads and writes do not wait behind it.
            self.command(&sql).await?;
        }
        let position = match earlier {
            Some(earlier) => earlier.clone(),
            None => {
                self.drop_slot(follower).await?;
                let created =
                    format!("(pg_create_logical_replication_slot({}, 'pgoutput')).lsn", quote(&follower.name));
                self.position_at(&created).await?
            }
        };
        // A transaction that is open now may have unpublished changes. One that waits for a standby has committed in the
        // log, and is in no snapshot yet.
        let newest: u64 = self.value("txid_current()").await?;
        while self.value::<u64>("txid_snapshot_xmin(txid_current_snapshot())").await? < newest {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(position)
    }

    async fn release_log(&mut self, follower: &Follower, position: Option<&LogPosition>) -> Result<Vec<String>> {
        if let Some(position) = position
            && self.value::<String>(SERVER).await? != position.server
        {
            return Err(Error::failed(format_args!(
                "the slot {} is on another server or database than this",
                follower.name
            ))
            .with_hint("name the replication's own source. If that is gone, drop the table xdb_replication instead"));
        }
        self.drop_slot(follower).await?;
        let sql = format!("DROP PUBLICATION IF EXISTS {}", follower.name);
        match self.command(&sql).await {
            Err(error) if error.kind() == Kind::Failed => {
                Ok(vec![format!("the publication stays ({}). Its owner can run: {sql}", error.message())])
            }
            outcome => outcome.map(|_| Vec::new()),
        }
    }

    fn has_same_storage(&self, earlier: &str, later: &str) -> bool {
        let [earlier, later] =
            [earlier, later].map(|text| Definition::parse(text).ok().map(|it| (it.leaves, it.publication)));
        earlier == later
    }

    fn lacks_generated_columns(&self) -> bool {
        true
    }

    async fn snapshot_mark(&mut self) -> Result<LogPosition> {
        let snapshot = self.value("txid_current_snapshot()::text").await?;
        Ok(LogPosition { transactions: Some(snapshot), ..self.position_at("pg_current_wal_insert_lsn()").await? })
    }

    /// The server sends only what it has flushed. A commit of xdb's own flushes every commit before it.
    async fn log_end(&mut self, is_exact: bool) -> Result<LogPosition> {
        self.position_at(if is_exact {
            "pg_logical_emit_message(true, 'xdb', '')"
        } else {
            "pg_current_wal_flush_lsn()"
        })
        .await
    }

    async fn needed_bytes(&mut self, follower: &Follower, _position: &LogPosition) -> Result<Option<u64>> {
        Ok(self.slot(follower).await?.and_then(|slot| slot.needed_bytes).map(|bytes| bytes.max(0).unsigned_abs()))
    }

    async fn has_open_writes(&mut self, follower: &Follower, _tables: &[String]) -> Result<bool> {
        self.value(&format!(
            "EXISTS (SELECT FROM pg_locks JOIN pg_publication_rel ON prrelid = relation JOIN pg_publication p ON p.oid = prpubid
               WHERE pubname = {} AND mode = 'RowExclusiveLock'
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
            quote(&follower.name)
        ))
        .await
    }

    async fn open_log(
        &mut self,
        follower: &Follower,
        tables: &[LoggedTable],
        from: &LogPosition,
    ) -> Result<Box<dyn ChangeStream>> {
        let end = self.log_end(false).await?;
        if end.server != from.server {
            return Err(gap("this is another server or database than before"));
        }
        if !end.has_reached(from) {
            return Err(gap(format_args!(
                "the log ends at {end}, before the position {from}: the server was restored"
            )));
        }
        if self.free_slot(follower).await?.is_none() {
            return Err(gap(format_args!("the slot {} is gone", follower.name)));
        }
        let stream = Stream::open(Session::open(self.server.clone()).await?, follower, tables, from).await?;
        // The server would start at the slot's position without a word. Nobody else can move the slot now.
        if self.slot(follower).await?.and_then(|slot| slot.confirmed).is_none_or(|confirmed| confirmed > from.offset) {
            return Err(gap(format_args!(
                "the slot {} is past the position {from}: it was moved, or made again",
                follower.name
            )));
        }
        Ok(Box::new(stream))
    }
}

impl Session {
    async fn position_at(&mut self, lsn: &str) -> Result<LogPosition> {
        let (server, offset) = self.value(&format!("json_build_array({SERVER}, {lsn} - '0/0')")).await?;
        Ok(LogPosition { server, offset, ..LogPosition::default() })
    }

    async fn slot(&mut self, follower: &Follower) -> Result<Option<Slot>> {
        let query = format!(
            "SELECT confirmed_flush_lsn - '0/0' AS confirmed, pg_current_wal_lsn() - restart_lsn AS needed_bytes, active_pid
             FROM pg_replication_slots WHERE slot_name = {}",
            quote(&follower.name)
        );
        self.record(&query).await
    }

    /// The caller has the replication's claim, so whatever still uses the slot is left from an earlier connection.
    async fn free_slot(&mut self, follower: &Follower) -> Result<Option<Slot>> {
        for _ in 0..40 {
            let slot = self.slot(follower).await?;
            let Some(pid) = slot.as_ref().and_then(|slot| slot.active_pid) else { return Ok(slot) };
            match self.command(&format!("SELECT pg_terminate_backend({pid})")).await {
                Err(error) if error.kind() != Kind::Failed => return Err(error),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
        Err(Error::new(Kind::Transient, format_args!("the slot {} is in use", follower.name)))
    }

    async fn drop_slot(&mut self, follower: &Follower) -> Result<()> {
        if self.free_slot(follower).await?.is_some() {
            self.command(&format!("SELECT pg_drop_replication_slot({})", quote(&follower.name))).await?;
        }
        Ok(())
    }
}

/// Writes a query for the `root` and the `leaf` of each table that stores the rows of one of the schema's tables.
fn leaves(session: &Session, follower: &Follower, only: Option<&str>) -> String {
    let only = only.map(|name| format!("AND root.relname = {}", quote(name))).unwrap_or_default();
    format!(
        "SELECT root.oid AS root, leaf.oid AS leaf FROM pg_class root,
           unnest(CASE WHEN root.relkind = 'p' THEN {} ELSE ARRAY[root.oid] END) AS part (id)
           LEFT JOIN pg_class leaf ON leaf.oid = part.id AND leaf.relkind <> 'p'
         WHERE root.relnamespace = to_regnamespace({}) AND root.relkind IN ('r', 'p') AND NOT root.relispartition {only}",
        session.version.with_partitions("root.oid"),
        quote(&DIALECT.quote_name(&follower.database))
    )
}
