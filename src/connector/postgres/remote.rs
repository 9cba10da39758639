//! Watches and stops a backend from a second connection.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::Row;

use super::failure::translate;
use super::literal::quote;
use super::options::Server;
use super::pooler::{self, IS_POOLED, Tag};
use super::wire::Wire;
use crate::connector::{Activity, Remote};
use crate::error::Result;

/// A role that the login switched to may not see or signal the login's own backends.
const USE_LOGIN_ROLE: &str = "SET LOCAL ROLE NONE";
const START_TIME: &str = "to_char(backend_start AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSUS')";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Process ids are reused, so the start time is part of a backend's identity.
pub struct Backend {
    server: Server,
    pid: i32,
    started: String,
    /// Behind a pooler, the backend outlives the connection, and is xdb's only while it has this tag.
    pub tag: Option<Tag>,
}

impl Backend {
    /// This must be the connection's first statement, because it finds out whether settings are safe to change.
    pub async fn of(connection: &mut Wire, server: Server) -> Result<Self> {
        let sql = format!(
            "{USE_LOGIN_ROLE}; SELECT pid, {START_TIME}, {IS_POOLED} FROM pg_stat_get_activity(pg_backend_pid())"
        );
        let row = connection.fetch_one(&sql).await.map_err(translate)?;
        let pid = row.try_get(0).map_err(translate)?;
        let started = row.try_get(1).map_err(translate)?;
        let is_pooled: bool = row.try_get(2).map_err(translate)?;
        if is_pooled && !server.has_session_pooler.load(Ordering::Relaxed) {
            pooler::require_session_mode(connection, &server).await?;
            server.has_session_pooler.store(true, Ordering::Relaxed);
        }
        Ok(Self { server, pid, started, tag: is_pooled.then(Tag::random) })
    }

    /// Evaluates a condition on the backend's activity. `None` means that it is gone.
    async fn evaluate(&self, connection: &mut Wire, condition: &str) -> Result<Option<bool>> {
        let pid = self.pid;
        let started = quote(&self.started);
        let mut sql = format!(
            "{USE_LOGIN_ROLE}; SELECT ({condition}) IS TRUE FROM pg_stat_get_activity({pid}) WHERE {START_TIME} = {started}"
        );
        if let Some(tag) = &self.tag {
            sql.push_str(&format!(" AND {}", tag.is_present()));
        }
        let row = connection.fetch_optional(&sql).await.map_err(translate)?;
        row.map(|row| row.try_get(0).map_err(translate)).transpose()
    }

    async fn evaluate_on_new_connection(&self, condition: &str) -> Result<Option<bool>> {
        self.server
            .with_connect_timeout(async {
                let mut connection = self.server.log_in().await?;
                let answer = self.evaluate(&mut connection, condition).await;
                connection.close().await;
                answer
            })
            .await
    }
}

#[async_trait]
impl Remote for Backend {
    async fn cancel(&self) -> Result<()> {
        self.evaluate_on_new_connection("pg_cancel_backend(pid)").await.map(drop)
    }

    async fn terminate(&self) -> Result<()> {
        let mut connection = self.server.with_connect_timeout(self.server.log_in()).await?;
        while self.evaluate(&mut connection, "pg_terminate_backend(pid)").await?.is_some() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        connection.close().await;
        Ok(())
    }

    async fn activity(&self) -> Result<Activity> {
        let working = self
            .evaluate_on_new_connection("state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'")
            .await?;
        Ok(if working == Some(true) { Activity::Working } else { Activity::NotWorking })
    }
}
