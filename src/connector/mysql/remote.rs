//! Cancels, ends or inspects a connection through another one.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use sqlx::mysql::MySqlConnection;
use sqlx::{AssertSqlSafe, Connection, Executor};

use super::failure::{Attempt, UNKNOWN_THREAD, unless_refused};
use super::options::Endpoint;
use super::wire::Record;
use crate::connector::{Activity, Remote};
use crate::error::Result;

const POLL: Duration = Duration::from_millis(20);

/// In these states a thread waits for its client, which is waiting for it.
const NETWORK_STATES: [&str; 4] = ["Writing to net", "Reading from net", "Sending to client", "Receiving from client"];

/// A server's thread. Ids start again after a restart, so the id alone could name a stranger's connection.
pub struct Thread {
    endpoint: Endpoint,
    id: u64,
    /// The client's address and port, as the server sees them.
    client: Option<String>,
    opened: Instant,
}

pub async fn ask(driver: &mut MySqlConnection, sql: &str) -> Attempt<Option<Record>> {
    Ok(driver.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql.to_owned()))).await?.pop().map(Record::new))
}

impl Thread {
    pub async fn of(driver: &mut MySqlConnection, endpoint: &Endpoint, id: u64) -> Result<Self> {
        let mut thread = Self { endpoint: endpoint.clone(), id, client: None, opened: Instant::now() };
        thread.client = unless_refused(thread.process(driver).await)?.flatten().and_then(|process| process.get("HOST"));
        Ok(thread)
    }

    async fn process(&self, driver: &mut MySqlConnection) -> Attempt<Option<Record>> {
        let sql = format!("SELECT HOST, COMMAND, STATE FROM information_schema.PROCESSLIST WHERE ID = {}", self.id);
        Ok(ask(driver, &sql).await?.filter(|process| self.client.is_none() || process.get("HOST") == self.client))
    }

    /// The thread's entry in the process list, if it is still the same thread.
    async fn find(&self, driver: &mut MySqlConnection) -> Attempt<Option<Record>> {
        let age = self.opened.elapsed().as_secs();
        let uptime = ask(driver, "SHOW GLOBAL STATUS LIKE 'Uptime'").await?.and_then(|row| row.number::<u64>("Value"));
        // Both are whole seconds, by clocks that drift apart.
        let restarted = uptime.is_some_and(|uptime| uptime.saturating_add(1 + age / 1000) < age);
        if restarted { Ok(None) } else { self.process(driver).await }
    }

    /// Returns whether the thread was there.
    async fn kill(&self, driver: &mut MySqlConnection, what: &str) -> Result<bool> {
        if self.find(driver).await?.is_none() {
            return Ok(false);
        }
        match ask(driver, &format!("KILL {what} {}", self.id)).await {
            Err(failure) if !failure.is(&[UNKNOWN_THREAD]) => Err(failure.error),
            outcome => Ok(outcome.is_ok()),
        }
    }
}

/// Saying goodbye keeps an "aborted connection" out of the server's log. The answer stands either way.
async fn hang_up<T>(driver: MySqlConnection, answer: T) -> Result<T> {
    driver.close().await.ok();
    Ok(answer)
}

#[async_trait]
impl Remote for Thread {
    async fn cancel(&self) -> Result<()> {
        let mut driver = self.endpoint.log_in_without_database().await?;
        self.endpoint.in_time(self.kill(&mut driver, "QUERY")).await?;
        hang_up(driver, ()).await
    }

    async fn terminate(&self) -> Result<()> {
        let mut driver = self.endpoint.log_in_without_database().await?;
        if self.kill(&mut driver, "CONNECTION").await? {
            while self.process(&mut driver).await?.is_some() {
                tokio::time::sleep(POLL).await;
            }
        }
        hang_up(driver, ()).await
    }

    async fn activity(&self) -> Result<Activity> {
        let mut driver = self.endpoint.log_in_without_database().await?;
        let working = self.find(&mut driver).await?.is_some_and(|process| {
            process.text("COMMAND") != "Sleep" && !NETWORK_STATES.contains(&process.text("STATE").as_str())
        });
        hang_up(driver, if working { Activity::Working } else { Activity::NotWorking }).await
    }
}
