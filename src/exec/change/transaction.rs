//! The transaction in which rows are locked and changed.

use std::sync::Arc;
use std::time::Duration;

use crate::connector::{Lease, Link, LockLimits, Transaction};
use crate::error::{Error, Result};

/// A rollback that takes longer is left to the server, by ending the connection.
const MAX_ROLLBACK: Duration = Duration::from_secs(5);
const SAVEPOINT: u8 = 1;

pub struct ChangeTransaction {
    link: Arc<Link>,
    held: Option<Lease>,
    /// Only the link's own connection sees some of its data, so the embedded engine has to be able to borrow it.
    /// The transaction is then run as if it were the user's.
    is_shared: bool,
    joins_users: bool,
}

impl ChangeTransaction {
    pub fn new(link: &Arc<Link>) -> Self {
        Self {
            link: link.clone(),
            held: None,
            is_shared: link.private_data().is_some(),
            joins_users: link.in_transaction(),
        }
    }

    pub async fn begin(&mut self, limits: Option<LockLimits>) -> Result<()> {
        if self.is_shared {
            return self
                .run_as_user(if self.joins_users { Transaction::Savepoint(SAVEPOINT) } else { Transaction::Begin })
                .await;
        }
        let connection = self.connection().await?;
        connection.begin_locking().await?;
        match limits {
            Some(limits) => connection.limit_locks(limits).await,
            None => Ok(()),
        }
    }

    pub async fn connection(&mut self) -> Result<&mut Lease> {
        let connection = match self.held.take() {
            Some(connection) => connection,
            None => self.link.main().await?,
        };
        Ok(self.held.insert(connection))
    }

    /// Call it before the embedded engine reads.
    pub fn lend_connection(&mut self) {
        if self.is_shared {
            self.held = None;
        }
    }

    /// After an error of kind `Disconnected`, it may have committed.
    pub async fn commit(mut self) -> Result<()> {
        let outcome = if !self.is_shared {
            self.connection().await?.control(Transaction::Commit).await
        } else if self.joins_users {
            self.run_as_user(Transaction::Release(SAVEPOINT)).await
        } else {
            self.run_as_user(Transaction::Commit).await
        };
        self.roll_back_on_error(outcome).await
    }

    /// Passes on the outcome of the work.
    pub async fn roll_back_on_error<T>(&mut self, outcome: Result<T>) -> Result<T, Error> {
        if outcome.is_ok() {
            return outcome;
        }
        let rolling_back = async {
            match &mut self.held {
                Some(connection) if !self.is_shared => connection.control(Transaction::Rollback).await,
                None if !self.is_shared => Ok(()),
                _ if self.joins_users => self.run_as_user(Transaction::RollbackTo(SAVEPOINT)).await,
                _ => self.run_as_user(Transaction::Rollback).await,
            }
        };
        let is_undone = matches!(tokio::time::timeout(MAX_ROLLBACK, rolling_back).await, Ok(Ok(())));
        // Half a statement must never be left for the user to commit.
        if let Some(connection) = self.held.take().filter(|connection| !is_undone && connection.in_transaction()) {
            connection.abandon();
        }
        if !self.joins_users {
            self.link.forget_lost_transaction();
        }
        outcome
    }

    async fn run_as_user(&mut self, step: Transaction) -> Result<()> {
        for sql in self.link.renderer().transaction(step) {
            self.connection().await?.run(&sql, &mut Vec::new()).await?;
        }
        Ok(())
    }
}
