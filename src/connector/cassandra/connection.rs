//! A connection: a keyspace in use, on a session that it shares.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::cluster::{Cluster, Sessions};
use super::dialect::{DIALECT, quote};
use super::statement::{only_reads, used_keyspace};
use super::{hazards, read, refusal, run, token_ranges, write};
use crate::connector::{
    Activity, Catalog, Connection, Hazards, NativeSplits, Read, ReadOptions, Remote, RowReader, RowSink, RowSource,
    RowWriter, SessionState, SessionTime, Table, TableKind, TablePath, Transaction, Write, WritePlan, Written,
};
use crate::error::{Error, Kind, Result};
use crate::syntax::{Dialect, Select};
use crate::value::Batch;

pub struct CqlConnection {
    sessions: Arc<Sessions>,
    pub(super) cluster: Arc<Cluster>,
    canceller: Arc<Canceller>,
}

/// CQL cannot stop a request on the server, but each one is short: stopping means sending no more of them.
#[derive(Default)]
struct Canceller(Notify);

#[async_trait]
impl Remote for Canceller {
    async fn cancel(&self) -> Result<()> {
        self.0.notify_waiters();
        Ok(())
    }

    /// There is no lock to release, and a write that lands late has an older timestamp than any sent after it.
    async fn terminate(&self) -> Result<()> {
        self.cancel().await
    }

    /// The driver's keepalives find a stalled node, and fail its requests.
    async fn activity(&self) -> Result<Activity> {
        Ok(Activity::Working)
    }
}

impl Canceller {
    async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            () = self.0.notified() => Err(Error::failed("the statement was cancelled")),
        }
    }
}

impl CqlConnection {
    pub async fn open(sessions: Arc<Sessions>) -> Result<Self> {
        let cluster = sessions.get(sessions.options.keyspace.as_deref()).await?;
        Ok(Self { sessions, cluster, canceller: Arc::default() })
    }

    /// The server has no read-only sessions, so xdb itself refuses to write on a read-only link.
    fn check_writable(&self) -> Result<()> {
        if self.sessions.config.read_only { Err(Error::failed("the link is read-only")) } else { Ok(()) }
    }
}

#[async_trait]
impl Connection for CqlConnection {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn remote(&self) -> Arc<dyn Remote> {
        self.canceller.clone()
    }

    /// The driver watches its sockets, so this needs no request.
    async fn ping(&mut self) -> Result<()> {
        if self.cluster.is_connected() {
            Ok(())
        } else {
            Err(Error::new(Kind::Disconnected, "the connection was lost"))
        }
    }

    fn in_transaction(&self) -> bool {
        false
    }

    /// The server does not count the rows that a statement changes.
    async fn run(&mut self, cql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        if let Some(keyspace) = used_keyspace(cql) {
            // If `USE` went to the server, it would move every connection that shares the session.
            self.use_database(&keyspace).await?;
        } else if only_reads(cql) {
            self.canceller.unless_cancelled(run::query(&self.cluster, cql, out)).await?;
        } else {
            self.check_writable()?;
            run::change(&self.cluster, cql, out).await?;
        }
        Ok(None)
    }

    async fn execute(&mut self, cql: &str) -> Result<u64> {
        self.run(cql, &mut Vec::<Batch>::new()).await.map(|_| 0)
    }

    async fn control(&mut self, _step: Transaction) -> Result<()> {
        Ok(())
    }

    async fn current_database(&mut self) -> Result<Option<String>> {
        Ok(self.cluster.keyspace.clone())
    }

    async fn use_database(&mut self, keyspace: &str) -> Result<()> {
        self.cluster.check_keyspace(keyspace).await?;
        self.cluster = self.sessions.get(Some(keyspace)).await?;
        Ok(())
    }

    /// Text without an offset would be read in the zone of whichever node gets it. A timestamp has milliseconds.
    async fn session_time(&mut self, instant: i64) -> Result<SessionTime> {
        let moment = jiff::Timestamp::from_microsecond(instant).map_err(Error::failed)?;
        let text = moment.strftime("%F %T%.3f+0000").to_string();
        Ok(SessionTime { text, offset: 0, has_zone: false, reads_offsets: true, is_ambiguous: false })
    }

    async fn capture_state(&mut self) -> Result<SessionState> {
        let statements = self.cluster.keyspace.iter().map(|keyspace| format!("USE {}", quote(keyspace))).collect();
        Ok(SessionState { statements, private: None })
    }

    async fn restore_state(&mut self, state: &SessionState) -> Result<()> {
        for keyspace in state.statements.iter().filter_map(|statement| used_keyspace(statement)) {
            self.cluster = self.sessions.get(Some(&keyspace)).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Catalog for CqlConnection {
    async fn databases(&mut self) -> Result<Vec<String>> {
        self.cluster.keyspaces().await
    }

    async fn tables(&mut self, keyspace: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        self.cluster.tables(keyspace).await
    }

    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>> {
        self.cluster.table(path).await
    }

    async fn hazards(&mut self, table: &Table) -> Result<Hazards> {
        hazards::hazards(&self.cluster, table).await
    }
}

#[async_trait]
impl RowReader for CqlConnection {
    async fn query_refusal(&mut self, cql: &str) -> Result<Option<Error>> {
        refusal::find(&self.cluster, cql).await
    }

    async fn prepare_read(&mut self, cql: &str, options: &ReadOptions) -> Result<Read> {
        if !only_reads(cql) {
            return Err(Error::failed("a query on a Cassandra link must start with SELECT"));
        }
        read::prepare(&self.cluster, cql, options).await
    }

    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        self.canceller.unless_cancelled(read::read(&self.cluster, read, out)).await
    }

    async fn native_splits(&mut self, select: &Select, table: &Table, count: usize) -> Result<NativeSplits> {
        Ok(token_ranges::splits(select, table, &self.cluster.local_setting("partitioner").await?, count))
    }
}

#[async_trait]
impl RowWriter for CqlConnection {
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan> {
        self.check_writable()?;
        write::prepare(&self.cluster, write).await
    }

    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
        self.check_writable()?;
        self.canceller.unless_cancelled(write::write(&self.cluster, write, rows)).await
    }
}
