//! Keeps the locks that xdb takes on the application's rows few and short.

use super::failure::none_if_refused;
use super::session::{Purpose, Session};
use crate::connector::{KeyAccess, LockLimits, Table, Transaction};
use crate::error::Result;

impl Session {
    /// Under `READ COMMITTED`, InnoDB locks no gap and keeps no lock on a row that does not match.
    pub async fn begin_read_committed(&mut self) -> Result<()> {
        let first = if self.logs_statements().await? { "" } else { "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; " };
        self.control_transaction_after(first, Transaction::Begin).await
    }

    /// The server counts in whole seconds, and takes no less than one.
    pub async fn apply_lock_limits(&mut self, limits: LockLimits) -> Result<()> {
        self.lock_timeouts.silence_seconds = Some(limits.silence.as_secs().max(1));
        let sql = match limits.wait {
            Some(wait) if self.lock_timeouts.saved_wait_seconds.is_none() => format!(
                "SELECT @@innodb_lock_wait_timeout usual; SET innodb_lock_wait_timeout = {}",
                wait.as_secs().max(1)
            ),
            // Any statement restarts the server's count of the silence.
            _ if self.settings_for(Purpose::Internal) != self.applied_settings => {
                return self.apply_settings(Purpose::Internal).await;
            }
            _ => "DO 0".to_owned(),
        };
        if let Some(record) = self.client.query_if_allowed(&sql).await?.first() {
            self.lock_timeouts.saved_wait_seconds = record.number("usual");
        }
        self.apply_settings(Purpose::Internal).await
    }

    /// A binary log of statements cannot record `READ COMMITTED`, and complains of each `DELETE` that has a `LIMIT`.
    async fn logs_statements(&mut self) -> Result<bool> {
        self.apply_settings(Purpose::Internal).await?;
        if let Some(known) = self.logs_statements {
            return Ok(known);
        }
        let sql = "SELECT @@log_bin AND @@sql_log_bin AND @@binlog_format = 'STATEMENT' logs_statements";
        self.logs_statements = none_if_refused(self.client.query_row(sql).await)?.map(|it| it.flag("logs_statements"));
        Ok(self.logs_statements == Some(true))
    }

    /// For a list of keys that is a good part of a small table, the server would rather scan all of it.
    pub async fn find_key_access(&mut self, table: &Table, key: &[usize]) -> Result<KeyAccess> {
        let limits_deletes = !self.logs_statements().await?;
        Ok(KeyAccess { index_hint: self.force_index(table, key).await?, limits_deletes })
    }

    async fn force_index(&mut self, table: &Table, key: &[usize]) -> Result<Option<String>> {
        let dialect = self.current_dialect();
        let parts = self.client.query(&format!("SHOW INDEX FROM {}", table.path.quoted(&dialect))).await?;
        let wanted = table.column_names(key);
        for index in parts.chunk_by(|one, next| one.text("Key_name") == next.text("Key_name")) {
            let is_usable = index[0].text("Visible") != "NO" && index[0].text("Ignored") != "YES";
            let has_key = index.iter().map(|part| part.text("Column_name")).eq(wanted.iter().copied());
            if is_usable && has_key && index[0].text("Index_type") != "HASH" && !index[0].flag("Non_unique") {
                return Ok(Some(format!("FORCE INDEX ({})", dialect.quote_name(&index[0].text("Key_name")))));
            }
        }
        Ok(None)
    }

    /// A server that has no named locks, such as a node of a Galera cluster, refuses the call.
    pub async fn get_lock(&mut self, name: &str) -> Result<bool> {
        self.apply_settings(Purpose::Internal).await?;
        let sql = format!("SELECT GET_LOCK({}, 0) taken", self.current_dialect().quote_text(name));
        Ok(none_if_refused(self.client.query_row(&sql).await)?.is_none_or(|answer| answer.flag("taken")))
    }
}
