//! Starts and ends transactions, and keeps track of whether one is open.

use super::failure::{self, INCOMPLETE_ROLLBACK, MySqlError, MySqlResult, TRANSACTION_IN_PROGRESS, UNKNOWN_SAVEPOINT};
use super::session::{LockTimeouts, Purpose, Session};
use crate::connector::Transaction;
use crate::error::{Error, Kind, Result};

impl Session {
    /// Asks whether a transaction is open. An error comes without the protocol's flag, and MySQL has no variable for it.
    pub async fn refresh_transaction_state(&mut self) -> Result<()> {
        self.in_transaction = if self.flavor.mariadb {
            self.client.query_row("SELECT @@in_transaction inside LIMIT 1").await?.flag("inside")
        } else if self.applied_settings.autocommit {
            !self.fails_with("SAVEPOINT xdb_probe; RELEASE SAVEPOINT xdb_probe", UNKNOWN_SAVEPOINT).await?
        } else {
            let probe = format!("SET @@{0} = @@{0}", self.flavor.isolation_variable());
            self.fails_with(&probe, TRANSACTION_IN_PROGRESS).await?
        };
        Ok(())
    }

    async fn fails_with(&mut self, sql: &str, number: u16) -> Result<bool> {
        match self.client.execute(sql).await {
            Ok(_) => Ok(false),
            Err(failure) if failure.is_refusal() => {
                // Some statements keep the last error, and it would pass for their own warning.
                self.client.execute("DO 0").await.map_err(|failure| failure.error)?;
                Ok(failure.has_number(&[number]))
            }
            Err(failure) => Err(failure.error),
        }
    }

    /// Takes the result of one of xdb's own calls. A deadlock, among other errors, rolls back the whole transaction.
    pub async fn detect_rollback<T>(&mut self, result: MySqlResult<T>) -> Result<T> {
        let result = result.map_err(failure::own_work_error);
        self.found_read_only |= result.as_ref().is_err_and(MySqlError::is_read_only);
        let may_end = |failure: &MySqlError| failure.is_refusal() && failure.error.kind() != Kind::BadRow;
        if self.in_transaction && result.as_ref().is_err_and(may_end) {
            self.refresh_transaction_state().await?;
            self.rolled_back = !self.in_transaction;
        }
        Ok(result?)
    }

    /// Work that went on after the server's rollback would commit by itself.
    pub fn check_not_rolled_back(&self) -> Result<()> {
        if self.rolled_back {
            return Err(Error::new(Kind::Transient, "the server rolled the whole transaction back after an error"));
        }
        Ok(())
    }

    pub async fn control_transaction(&mut self, step: Transaction) -> Result<()> {
        self.control_transaction_after("", step).await
    }

    /// `first` has statements for the same round trip, each with its semicolon.
    pub async fn control_transaction_after(&mut self, first: &str, step: Transaction) -> Result<()> {
        if matches!(step, Transaction::Begin | Transaction::Rollback) {
            self.rolled_back = false;
        }
        self.check_not_rolled_back()?;
        // A transaction keeps the isolation level and the limits that it starts with.
        let internal = self.settings_for(Purpose::Internal);
        let needs_settings = self.applied_settings.wait_timeout < internal.wait_timeout
            || self.applied_settings.isolation != internal.isolation;
        if step == Transaction::Begin && needs_settings {
            self.apply_settings(Purpose::Internal).await?;
        }
        if let Transaction::RollbackTo(level) = step
            && std::mem::take(&mut self.wrote_to_view)
        {
            self.check_view_rolls_back(level).await?;
        }
        // START TRANSACTION would release the user's table locks.
        let by_autocommit = step == Transaction::Begin && self.changes.table_locks;
        let sql = match step {
            Transaction::Begin if by_autocommit => "SET autocommit = 0".to_owned(),
            Transaction::Begin => "START TRANSACTION".to_owned(),
            Transaction::Commit => "COMMIT AND NO CHAIN NO RELEASE".to_owned(),
            Transaction::Rollback => "ROLLBACK AND NO CHAIN NO RELEASE".to_owned(),
            Transaction::Savepoint(level) => format!("SAVEPOINT xdb_{level}"),
            Transaction::Release(level) => format!("RELEASE SAVEPOINT xdb_{level}"),
            Transaction::RollbackTo(level) => format!("ROLLBACK TO xdb_{level}; RELEASE SAVEPOINT xdb_{level}"),
        };
        let mut result = self.client.execute(&format!("{first}{sql}")).await;
        if step == Transaction::Commit {
            result = result.map_err(failure::commit_error);
        }
        self.detect_rollback(result).await?;
        if by_autocommit {
            self.applied_settings.autocommit = false;
        }
        match step {
            Transaction::Begin => (self.in_transaction, self.owns_transaction) = (true, true),
            Transaction::Commit | Transaction::Rollback => {
                (self.in_transaction, self.owns_transaction) = (false, false);
                self.reset_lock_timeouts().await;
            }
            _ => {}
        }
        Ok(())
    }

    /// Rows that are taken back are written again, so they must really be gone.
    async fn check_view_rolls_back(&mut self, level: impl std::fmt::Display) -> Result<()> {
        let warnings = self.client.query(&format!("ROLLBACK TO xdb_{level}; SHOW WARNINGS")).await;
        if self.detect_rollback(warnings).await?.iter().any(|it| it.number("Code") == Some(INCOMPLETE_ROLLBACK)) {
            let error =
                Error::failed("the view writes to a table without transactions, so rows of a refused write stay in it");
            return Err(error.with_hint("remove those rows, and write to the table itself"));
        }
        Ok(())
    }

    /// This ignores errors: the transaction has already ended, and the next call notices a lost connection.
    async fn reset_lock_timeouts(&mut self) {
        let LockTimeouts { silence_seconds, saved_wait_seconds } = std::mem::take(&mut self.lock_timeouts);
        if silence_seconds.is_some() {
            let usual_wait = saved_wait_seconds.map(|seconds| format!("innodb_lock_wait_timeout = {seconds}"));
            let _ = self.change_settings(self.settings_for(Purpose::Internal), usual_wait).await;
        }
    }
}
