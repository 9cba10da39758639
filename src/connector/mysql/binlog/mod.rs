//! Follows the binary log. xdb decodes its rows itself, because the usual decoder changes some values.

mod assembler;
mod checks;
mod dump;
mod event;
mod gtid;
mod json;
mod layout;
mod rows;
mod statement;
mod stream;
mod tracker;
mod transaction;
mod value;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use self::dump::{Dump, Start};
use self::gtid::GtidSet;
use self::stream::Binlog;
use super::dialect::DIALECT;
use super::failure::{MySqlResult, SYNTAX_ERROR, none_if_refused};
use super::record::{Record, variable_value};
use super::session::{Purpose, Session};
use crate::connector::change_log::{
    ChangeLog, ChangeStream, Follower, LogFacts, LogFile, LogPosition, LoggedTable, gap,
};
use crate::connector::model::{Schemas, TableModel};
use crate::connector::{Connection, ConsistentReads, Transaction};
use crate::error::{Error, Kind, Result};

#[cfg(feature = "fuzz")]
pub use self::assembler::fuzz;

/// The offset of a file's first event.
const FIRST_EVENT: u64 = 4;
const PREPARED_WAIT: Duration = Duration::from_secs(30);

#[async_trait]
impl ChangeLog for Session {
    async fn inspect_log(&mut self, follower: &Follower, tables: &[TableModel]) -> Result<LogFacts> {
        checks::inspect(self, follower, tables).await
    }

    async fn logged_definitions(&mut self, follower: &Follower) -> Result<BTreeMap<String, String>> {
        self.column_listing(&follower.database).await
    }

    /// The server keeps its log for as long as its own settings say, whoever needs it.
    async fn hold_log(
        &mut self,
        follower: &Follower,
        _: &[String],
        earlier: Option<&LogPosition>,
    ) -> Result<LogPosition> {
        if let Some(earlier) = earlier {
            return Ok(earlier.clone());
        }
        let mut position = if self.marks_need_a_lock() {
            let mut locker = Session::open(self.server.clone()).await?;
            if let Some(reason) = locker.hold_commits().await? {
                return Err(Error::new(
                    Kind::Transient,
                    format_args!("xdb cannot find its place in the log, because {reason}"),
                ));
            }
            let position = locker.snapshot_mark().await?;
            locker.release_commits().await?;
            position
        } else {
            self.begin_reading().await?;
            let position = self.snapshot_mark().await;
            self.control(Transaction::Rollback).await?;
            position?
        };
        if let Some(file) = &mut position.file {
            file.created = Some(self.creation_time(follower, file).await?);
        }
        self.await_prepared_transactions().await?;
        Ok(position)
    }

    fn marks_need_a_lock(&self) -> bool {
        !self.flavor.mariadb
    }

    async fn snapshot_mark(&mut self) -> Result<LogPosition> {
        let mut position = self.log_end(false).await?;
        if !self.flavor.mariadb {
            return Ok(position);
        }
        let status = self.client.query("SHOW STATUS LIKE 'Binlog_snapshot_%'").await?;
        let name = variable_value(&status, "Binlog_snapshot_file").ok_or_else(no_log)?;
        position.offset =
            variable_value(&status, "Binlog_snapshot_position").and_then(|it| it.parse().ok()).ok_or_else(no_log)?;
        let sql = format!("SELECT BINLOG_GTID_POS({}, {})", DIALECT.quote_text(&name), position.offset);
        position.transactions = self.client.query_row(&sql).await?.at(0);
        Ok(LogPosition { file: Some(LogFile { name, created: None }), ..position })
    }

    async fn log_end(&mut self, _is_exact: bool) -> Result<LogPosition> {
        let status = self.log_status().await?.ok_or_else(no_log)?;
        let sql = if self.flavor.mariadb {
            "SELECT CONCAT('server_id ', @@server_id), @@gtid_binlog_pos"
        } else {
            "SELECT @@server_uuid, IF(@@gtid_mode = 'ON', @@global.gtid_executed, NULL)"
        };
        let facts = self.client.query_row(sql).await?;
        Ok(LogPosition {
            server: facts.at(0).unwrap_or_default(),
            file: Some(LogFile { name: status.text("File"), created: None }),
            offset: status.number("Position").ok_or_else(no_log)?,
            transactions: facts.at(1).and_then(|text| GtidSet::parse(&text, self.flavor)).map(|set| set.to_string()),
            ..LogPosition::default()
        })
    }

    async fn needed_bytes(&mut self, _follower: &Follower, position: &LogPosition) -> Result<Option<u64>> {
        let position = position.replay_from.as_deref().unwrap_or(position);
        let (first, offset) = position.coordinates();
        let files = self.log_files().await?;
        let needed = files.iter().filter(|(number, _)| *number >= first).map(|(_, bytes)| bytes).sum::<u64>();
        Ok(files.iter().any(|(number, _)| *number == first).then(|| needed.saturating_sub(offset)))
    }

    /// The server shows only which database a transaction's connection is in, and that only with `PROCESS`.
    async fn has_open_writes(&mut self, follower: &Follower, _tables: &[String]) -> Result<bool> {
        self.apply_settings(Purpose::Internal).await?;
        let sql = format!(
            "SELECT 1 FROM information_schema.INNODB_TRX JOIN information_schema.PROCESSLIST ON ID = trx_mysql_thread_id \
             WHERE trx_rows_modified > 0 AND DB = {} LIMIT 1",
            self.current_dialect().quote_text(&follower.database)
        );
        Ok(!self.client.query_if_allowed(&sql).await?.is_empty())
    }

    async fn open_log(
        &mut self,
        follower: &Follower,
        tables: &[LoggedTable],
        from: &LogPosition,
    ) -> Result<Box<dyn ChangeStream>> {
        let end = self.log_end(false).await?;
        let start = self.find_start(from.replay_from.as_deref().unwrap_or(from), &end).await?;
        let dump = Dump::start(&self.server, replica_id(follower), &start).await.map_err(dump::explain_refusal)?;
        let session = Session::open(self.server.clone()).await?;
        Ok(Box::new(Binlog::new(session, dump, &follower.database, tables, from, &start, end).await?))
    }
}

impl Session {
    /// There is no row while the log is off.
    async fn log_status(&mut self) -> MySqlResult<Option<Record>> {
        self.apply_settings(Purpose::Internal).await?;
        let sql = if self.flavor.is_mysql_since(8, 2) { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let mut records = match self.client.query(sql).await {
            Err(failure) if failure.has_number(&[SYNTAX_ERROR]) => self.client.query("SHOW MASTER STATUS").await,
            records => records,
        }?;
        Ok(records.pop())
    }

    /// Their rows are in the log before the first position, so only a snapshot that starts after their end has them. One
    /// that outlasts the wait stops the stream if it commits.
    async fn await_prepared_transactions(&mut self) -> Result<()> {
        let ids = |records: Vec<Record>| records.iter().map(|record| record.text("data")).collect::<Vec<_>>();
        let (mut prepared, started) = (ids(self.client.query_if_allowed("XA RECOVER").await?), Instant::now());
        while !prepared.is_empty() && started.elapsed() < PREPARED_WAIT {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let now = ids(self.client.query_if_allowed("XA RECOVER").await?);
            prepared.retain(|id| now.contains(id));
        }
        Ok(())
    }

    /// Returns the number and the size of each file.
    async fn log_files(&mut self) -> Result<Vec<(u64, u64)>> {
        self.apply_settings(Purpose::Internal).await?;
        let file = |record: &Record| {
            (LogFile { name: record.text("Log_name"), created: None }.number(), record.number("File_size").unwrap_or(0))
        };
        Ok(none_if_refused(self.client.query("SHOW BINARY LOGS").await)?.unwrap_or_default().iter().map(file).collect())
    }

    /// A file is exact, and quick for the server to find. GTIDs serve where the file is another server's, or is gone.
    async fn find_start(&mut self, from: &LogPosition, end: &LogPosition) -> Result<Start> {
        let is_same_server = from.server == end.server;
        if let Some(file) = from.file.as_ref().filter(|_| is_same_server && !from.is_approximate) {
            if !end.has_reached(from) {
                return Err(gap(format_args!(
                    "the log ends at {end}, before the position {from}: it was reset or cut"
                )));
            }
            if self.log_files().await?.iter().any(|(number, _)| *number == file.number()) {
                // The request has only 32 bits for the offset.
                let offset = u32::try_from(from.offset).unwrap_or(FIRST_EVENT as u32);
                return Ok(Start::File(file.clone(), offset));
            }
        }
        let [ours, theirs] = [from, end].map(|it| GtidSet::parse(it.transactions.as_ref()?, self.flavor));
        match ours.zip(theirs) {
            Some((ours, theirs)) if theirs.includes(&ours) && (is_same_server || !ours.is_empty()) => {
                Ok(Start::Gtids(ours))
            }
            Some((ours, _)) => {
                Err(gap(format_args!("this server's log lacks the transactions that were applied ({ours})")))
            }
            None if is_same_server => Err(gap(format_args!("the server no longer has its log at {from}"))),
            None => Err(gap("this is another server than before, and only GTIDs can find the position on it")),
        }
    }

    /// It needs the privilege to read the log.
    async fn creation_time(&mut self, follower: &Follower, file: &LogFile) -> MySqlResult<u32> {
        // With the follower's own id, the server would end the follower's connection.
        let id = replica_id(follower) ^ 1;
        let mut dump = Dump::start(&self.server, id, &Start::File(file.clone(), FIRST_EVENT as u32)).await?;
        loop {
            let Some(bytes) = dump.next_event(Duration::from_secs(1)).await? else { continue };
            if let Some(header) = event::Header::parse(&bytes).filter(|it| it.kind == event::FORMAT_DESCRIPTION) {
                return Ok(header.seconds);
            }
        }
    }
}

/// The server ends an earlier connection that has the same id, so each replication has its own. Real servers seldom
/// have ids this high.
fn replica_id(follower: &Follower) -> u32 {
    crc32fast::hash(follower.name.as_bytes()) | 1 << 31
}

fn no_log() -> Error {
    Error::failed("the server has no binary log").with_hint("add log_bin to its configuration, and restart it")
}
