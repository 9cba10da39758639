//! Changes settings for one read or write, and puts the user's values back afterwards.

use super::failure::is_own_connection_lost;
use super::literal::quote;
use super::session::{BEGIN, Session, Status};
use crate::connector::Transaction;
use crate::error::Result;

pub struct SettingChange {
    pub name: &'static str,
    pub current: String,
    pub wanted: &'static str,
}

/// Says how the settings that [`Override::apply`] changed get their old values back.
pub enum Override {
    Nothing,
    /// The settings end with the transaction that was opened for them.
    InNewTransaction,
    InOpenTransaction {
        restore_sql: String,
    },
}

impl Override {
    pub async fn apply(session: &mut Session, changes: &[SettingChange]) -> Result<Self> {
        if changes.is_empty() {
            return Ok(Self::Nothing);
        }
        let set = |name: &str, value: &str| format!("SET LOCAL {name} TO {};", quote(value));
        let sql: String = changes.iter().map(|change| set(change.name, change.wanted)).collect();
        if session.status == Status::Idle {
            session.begin(&format!("{BEGIN}; {sql}")).await?;
            return Ok(Self::InNewTransaction);
        }
        session.command(&sql).await?;
        let restore_sql = changes.iter().map(|change| set(change.name, &change.current)).collect();
        Ok(Self::InOpenTransaction { restore_sql })
    }

    /// Restores the settings, and returns the outcome of the work that ran under them.
    pub async fn end<T>(self, session: &mut Session, outcome: Result<T>) -> Result<T> {
        let outcome = session.update_status(outcome).await;
        if outcome.as_ref().is_err_and(is_own_connection_lost) {
            return outcome;
        }
        match self {
            Self::InNewTransaction if outcome.is_ok() => session.commit("END").await?,
            Self::InNewTransaction => session.control_transaction(Transaction::Rollback).await?,
            Self::InOpenTransaction { restore_sql } if session.status == Status::Open => {
                session.command(&restore_sql).await?;
            }
            // Rolling back a failed transaction restores its settings.
            Self::InOpenTransaction { .. } | Self::Nothing => {}
        }
        outcome
    }
}
