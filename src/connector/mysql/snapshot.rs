//! Gives several connections the same view of the server. No view can be shared here, so each takes its own while no
//! transaction can commit.

use async_trait::async_trait;

use super::failure::none_if_refused;
use super::session::{Purpose, Session};
use crate::connector::ConsistentReads;
use crate::error::Result;

/// The application's writes queue behind the lock while xdb waits for it.
const LOCK_WAIT_SECONDS: u32 = 1;

#[async_trait]
impl ConsistentReads for Session {
    async fn begin_reading(&mut self) -> Result<()> {
        self.apply_settings(Purpose::Internal).await?;
        let sql =
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
        self.client.execute(&format!("{sql}; SAVEPOINT xdb_reading")).await?;
        self.in_transaction = true;
        Ok(())
    }

    async fn release_tables(&mut self) -> Result<()> {
        self.client.execute("ROLLBACK TO xdb_reading").await?;
        Ok(())
    }

    async fn hold_commits(&mut self) -> Result<Option<String>> {
        // The lock waits for every running query, and makes new ones wait even after it has timed out.
        let sql =
            "SELECT 1 FROM information_schema.PROCESSLIST WHERE COMMAND IN ('Query', 'Execute') AND TIME > 1 LIMIT 1";
        if !self.client.query_if_allowed(sql).await?.is_empty() {
            return Ok(Some("a long statement is running, which a lock would have to wait for".to_owned()));
        }
        // Should xdb freeze with the lock, the server ends this connection.
        let sql = format!("SET lock_wait_timeout = {LOCK_WAIT_SECONDS}, wait_timeout = 5; FLUSH TABLES WITH READ LOCK");
        let answer = self.client.execute(&sql).await;
        let reason = answer
            .as_ref()
            .err()
            .map(|failure| format!("it could not lock the server for a moment: {}", failure.error));
        none_if_refused(answer)?;
        Ok(reason)
    }

    async fn release_commits(&mut self) -> Result<()> {
        self.client.execute("UNLOCK TABLES").await?;
        Ok(())
    }
}
