//! Cancels, ends or inspects a connection through another one.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::client::{query_all_unwatched, query_unwatched};
use super::endpoint::Endpoint;
use super::failure::{CANNOT_CONVERT_STRING, MySqlResult, UNKNOWN_THREAD, none_if_refused};
use super::record::Record;
use super::wire::Wire;
use crate::connector::{Activity, Remote, SqlLog};
use crate::error::{Error, Kind, Obstacle, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// In these states a thread waits for its client, which is waiting for it.
const NETWORK_STATES: [&str; 4] = ["Writing to net", "Reading from net", "Sending to client", "Receiving from client"];

/// A balancer that picks one of three servers at random misses a given one this often in a row once in 3,000 times.
const MAX_LOGINS: usize = 20;

/// A clone shares its `server_uuid` with its original, and containers share all the rest.
const SERVER_NAME: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
    ('hostname', 'port', 'datadir', 'server_id', 'server_uuid')";

/// A server's thread. The id alone could name another client's connection: ids start again after a restart, and each
/// server behind a balancer has its own.
pub struct ServerThread {
    endpoint: Endpoint,
    sql_log: SqlLog,
    server: Vec<String>,
    id: u64,
    /// The client's address and port, as the server sees them.
    client: Option<String>,
    opened: Instant,
}

impl ServerThread {
    pub async fn identify(connection: &mut Wire, endpoint: &Endpoint, sql_log: &SqlLog, id: u64) -> Result<Self> {
        let server = server_name(connection, sql_log).await?;
        let mut thread = Self {
            endpoint: endpoint.clone(),
            sql_log: sql_log.clone(),
            server,
            id,
            client: None,
            opened: Instant::now(),
        };
        thread.client = none_if_refused(thread.process_list_entry(connection).await)?
            .flatten()
            .and_then(|process| process.get("Host"));
        Ok(thread)
    }

    /// Logs in until it reaches the thread's server. Returns `None` if the address now leads only to one other server,
    /// as it does after a failover.
    async fn reach_server(&self) -> Result<Option<Wire>> {
        // These stay open meanwhile, so that a balancer which counts connections moves on too.
        let mut strays = Vec::new();
        let mut others = BTreeSet::new();
        let mut found = None;
        while found.is_none() && strays.len() < MAX_LOGINS {
            let mut connection = self.endpoint.log_in_without_database().await?;
            let server = self.endpoint.with_connect_timeout(server_name(&mut connection, &self.sql_log)).await?;
            if server == self.server {
                found = Some(connection);
            } else {
                others.insert(server);
                strays.push(connection);
            }
        }
        for stray in strays {
            stray.quit().await;
        }
        if found.is_none() && others.len() > 1 {
            let message = format!("{MAX_LOGINS} new connections all reached other servers than the statement's");
            return Err(Error::new(Kind::Disconnected, message));
        }
        Ok(found)
    }

    async fn process_list_entry(&self, connection: &mut Wire) -> MySqlResult<Option<Record>> {
        let sql = format!(
            "SELECT HOST `Host`, COMMAND `Command`, STATE `State` FROM information_schema.PROCESSLIST WHERE ID = {}",
            self.id
        );
        let entry = match query_unwatched(connection, &self.sql_log, &sql).await {
            // MySQL cannot fill that table while any session runs a statement that is not UTF-8, as a dump's may be.
            Err(failure) if failure.has_number(&[CANNOT_CONVERT_STRING]) => {
                let all = query_all_unwatched(connection, &self.sql_log, "SHOW PROCESSLIST").await?;
                all.into_iter().find(|process| process.number("Id") == Some(self.id))
            }
            entry => entry?,
        };
        Ok(entry.filter(|process| self.client.is_none() || process.get("Host") == self.client))
    }

    /// Returns the thread's entry in the process list, unless the server has restarted since it was opened.
    async fn find(&self, connection: &mut Wire) -> MySqlResult<Option<Record>> {
        let age = self.opened.elapsed().as_secs();
        let uptime = query_unwatched(connection, &self.sql_log, "SHOW GLOBAL STATUS LIKE 'Uptime'")
            .await?
            .and_then(|row| row.number::<u64>("Value"));
        // The uptime and the age are whole seconds, by clocks that drift apart.
        let restarted = uptime.is_some_and(|uptime| uptime.saturating_add(1 + age / 1000) < age);
        if restarted { Ok(None) } else { self.process_list_entry(connection).await }
    }

    /// Returns whether the thread was there.
    async fn kill(&self, connection: &mut Wire, what: &str) -> Result<bool> {
        if self.find(connection).await?.is_none() {
            return Ok(false);
        }
        match query_unwatched(connection, &self.sql_log, &format!("KILL {what} {}", self.id)).await {
            Err(failure) if !failure.has_number(&[UNKNOWN_THREAD]) => Err(failure.error),
            outcome => Ok(outcome.is_ok()),
        }
    }
}

/// The name is empty where the server will not say.
async fn server_name(connection: &mut Wire, sql_log: &SqlLog) -> Result<Vec<String>> {
    let records = none_if_refused(query_all_unwatched(connection, sql_log, SERVER_NAME).await)?.unwrap_or_default();
    Ok(records.iter().filter_map(|record| record.at(1)).collect())
}

#[async_trait]
impl Remote for ServerThread {
    async fn cancel(&self) -> Result<()> {
        let Some(mut connection) = self.reach_server().await? else { return Ok(()) };
        self.endpoint.with_connect_timeout(self.kill(&mut connection, "QUERY")).await?;
        connection.quit().await;
        Ok(())
    }

    async fn terminate(&self) -> Result<()> {
        let Some(mut connection) = self.reach_server().await? else { return Ok(()) };
        if self.kill(&mut connection, "CONNECTION").await? {
            while self.process_list_entry(&mut connection).await?.is_some() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        connection.quit().await;
        Ok(())
    }

    async fn activity(&self) -> Result<Activity> {
        let mut connection = match self.reach_server().await {
            Ok(Some(connection)) => connection,
            Ok(None) => return Ok(Activity::NotWorking),
            // The server is there, and nothing says that the statement has ended.
            Err(error) if error.obstacle() == Some(Obstacle::ConnectionLimit) => return Ok(Activity::Working),
            Err(error) => return Err(error),
        };
        let working = self.find(&mut connection).await?.is_some_and(|process| {
            process.text("Command") != "Sleep" && !NETWORK_STATES.contains(&process.text("State").as_str())
        });
        connection.quit().await;
        Ok(if working { Activity::Working } else { Activity::NotWorking })
    }
}
