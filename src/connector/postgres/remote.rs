//! Watches and stops a backend from a second connection.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row};

use super::errors::translate;
use super::notation::quote;
use super::server::Server;
use crate::connector::{Activity, Remote};
use crate::error::Result;

/// A role that the login switched to may not see or signal the login's own backends.
const AS_LOGIN: &str = "SET LOCAL ROLE NONE";
const STARTED: &str = "to_char(backend_start AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSUS')";
const POLL: Duration = Duration::from_millis(20);

/// Process ids are reused, so the start time is part of a backend's identity.
pub struct Backend {
    server: Server,
    pid: i32,
    started: String,
}

impl Backend {
    pub async fn of(connection: &mut PgConnection, server: Server) -> Result<Self> {
        let sql = format!("{AS_LOGIN}; SELECT pid, {STARTED} FROM pg_stat_get_activity(pg_backend_pid())");
        let row = connection.fetch_one(AssertSqlSafe(sql)).await.map_err(translate)?;
        Ok(Self { server, pid: row.try_get(0).map_err(translate)?, started: row.try_get(1).map_err(translate)? })
    }

    /// Evaluates a condition on the backend's activity. `None` means that it is gone.
    async fn ask(&self, connection: &mut PgConnection, condition: &str) -> Result<Option<bool>> {
        let (pid, started) = (self.pid, quote(&self.started));
        let sql = format!(
            "{AS_LOGIN}; SELECT ({condition}) IS TRUE FROM pg_stat_get_activity({pid}) WHERE {STARTED} = {started}"
        );
        let row = connection.fetch_optional(AssertSqlSafe(sql)).await.map_err(translate)?;
        row.map(|row| row.try_get(0).map_err(translate)).transpose()
    }

    async fn ask_once(&self, condition: &str) -> Result<Option<bool>> {
        self.server
            .in_time(async {
                let mut connection = self.server.dial().await?;
                let answer = self.ask(&mut connection, condition).await;
                let _ = connection.close().await;
                answer
            })
            .await
    }
}

#[async_trait]
impl Remote for Backend {
    async fn cancel(&self) -> Result<()> {
        self.ask_once("pg_cancel_backend(pid)").await.map(drop)
    }

    async fn terminate(&self) -> Result<()> {
        let mut connection = self.server.in_time(self.server.dial()).await?;
        while self.ask(&mut connection, "pg_terminate_backend(pid)").await?.is_some() {
            tokio::time::sleep(POLL).await;
        }
        let _ = connection.close().await;
        Ok(())
    }

    async fn activity(&self) -> Result<Activity> {
        let working = self.ask_once("state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'").await?;
        Ok(if working == Some(true) { Activity::Working } else { Activity::NotWorking })
    }
}
