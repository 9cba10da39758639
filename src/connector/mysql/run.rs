//! Runs a user's statement as the mysql client would.
//!
//! After a statement, xdb asks for its warnings and for the state of the session. Those queries
//! overwrite `ROW_COUNT()` and the list of warnings, so xdb remembers both and answers for the server.

use super::client::Reply;
use super::failure::{MySqlResult, NOT_PREPARABLE, SYNTAX_ERROR, TOO_MANY_PREPARED};
use super::maintenance::reported_error;
use super::record::{Protocol, Record};
use super::result_sets::ResultSets;
use super::session::{Purpose, Session};
use super::session_changes::Outcome;
use super::statement::Statement;
use super::wire::Field;
use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};

/// MariaDB keeps a statement's warnings until another one uses a table.
const CLEAR_WARNINGS: &str = "DO (SELECT 1 FROM (SELECT 1) one)";

/// A statement that has one of these words may ask about the statement before it.
const DIAGNOSTICS_WORDS: [&str; 6] =
    ["FOUND_ROWS", "warning_count", "error_count", "DIAGNOSTICS", "WARNINGS", "ERRORS"];

impl Session {
    pub async fn run_statement(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        let statement = Statement::new(sql, &self.current_dialect());
        if statement.is(&["SHOW", "WARNINGS"]) {
            return self.diagnostics.show_warnings(out).await.map(|()| None);
        }
        if statement.is(&["SHOW", "ERRORS"]) {
            return self.diagnostics.show_errors(out).await.map(|()| None);
        }
        if self.server.config.read_only && statement.may_enable_writes() {
            return Err(Error::failed("the link is read-only, and this statement could make the session writable"));
        }
        let is_query = statement.is_query() && !statement.contains("net_write_timeout");
        self.apply_settings(if is_query { Purpose::UserQuery } else { Purpose::UserStatement }).await?;
        let reads_diagnostics = self.diagnostics.stale && DIAGNOSTICS_WORDS.iter().any(|word| statement.contains(word));
        if self.flavor.mariadb && self.diagnostics.stale && !reads_diagnostics {
            self.client.execute(CLEAR_WARNINGS).await?;
        }
        self.rolled_back = false;
        self.found_read_only = false;
        let result = self.send_and_show(&statement, out).await;
        let outcome = match &result {
            Err(failure) if failure.error.kind() == Kind::Disconnected => return Err(failure.error.clone()),
            Err(_) => Outcome::Failed,
            Ok(_) => Outcome::Succeeded,
        };
        let mut refreshed = self.load_warnings().await;
        if refreshed.is_ok() {
            if outcome == Outcome::Succeeded && !reads_diagnostics {
                self.diagnostics.warnings.iter().for_each(|warning| out.notice(&warning.to_string()));
            }
            refreshed = self.refresh_session(&statement, outcome, out).await;
        }
        self.diagnostics.row_count = match &result {
            Ok(Some(changed)) => i64::try_from(*changed).unwrap_or(i64::MAX),
            Ok(None) if !statement.may_return_rows() => 0,
            _ => -1,
        };
        // The server's own error says more than any trouble that followed it.
        match (result, refreshed) {
            (Err(failure), Err(lost)) if failure.number.is_some() => Err(failure.error.with_kind(lost.kind())),
            (Err(failure), _) => Err(failure.error),
            (Ok(changed), refreshed) => refreshed.map(|()| changed),
        }
    }

    async fn send_and_show(&mut self, statement: &Statement<'_>, out: &mut dyn RowSink) -> MySqlResult<Option<u64>> {
        let row_count = format!("CAST({} AS SIGNED INTEGER)", self.diagnostics.row_count);
        // In a routine's body, the call is about another statement.
        let calls_run_now = statement.leaves_session_alone() || statement.has_verb(&["SET", "DO", "CALL"]);
        let sql =
            if calls_run_now { statement.with_calls_replaced("ROW_COUNT", &row_count) } else { statement.sql.into() };
        let (protocol, prepared_columns) = self.choose_protocol(statement, &sql).await?;
        let mut results = ResultSets::new(out, protocol, prepared_columns, &row_count);
        let mut replies = self.client.send(&sql, protocol).await?;
        let mut reported = None;
        let maintenance = statement.is_maintenance();
        while let Some(reply) = replies.next().await? {
            let shown = match reply {
                Reply::Row(row) => {
                    let shown = results.push_row(row).await;
                    if maintenance && reported.is_none() {
                        reported = reported_error(&Record::new(row));
                    }
                    shown
                }
                Reply::Done(changed) => results.end_result(changed).await,
            };
            if let Err(error) = shown {
                replies.cancel_and_drain().await;
                self.client.clear_pending_kill().await;
                return Err(error.into());
            }
        }
        if let Some(error) = reported {
            return Err(error.into());
        }
        let has_count = !results.has_result_set && (statement.changes_rows() || results.changed_rows > 0);
        Ok(has_count.then_some(results.changed_rows))
    }

    async fn choose_protocol(&mut self, statement: &Statement<'_>, sql: &str) -> MySqlResult<(Protocol, Vec<Field>)> {
        if statement.may_return_rows() {
            match self.client.prepare(sql).await {
                Ok(prepared) if prepared.parameters == 0 => return Ok((Protocol::Prepared, prepared.fields)),
                Err(failure) if !failure.has_number(&[NOT_PREPARABLE, SYNTAX_ERROR, TOO_MANY_PREPARED]) => {
                    return Err(failure);
                }
                _ => {}
            }
        }
        Ok((Protocol::Text, Vec::new()))
    }

    async fn load_warnings(&mut self) -> Result<()> {
        let warnings = self.client.warnings().await?;
        self.client.close_prepared_statements().await?;
        self.diagnostics.stale = !warnings.is_empty();
        self.diagnostics.warnings = warnings;
        Ok(())
    }

    /// Finds out what the statement did to the session.
    async fn refresh_session(
        &mut self,
        statement: &Statement<'_>,
        outcome: Outcome,
        out: &mut dyn RowSink,
    ) -> Result<()> {
        self.changes.note(statement, outcome);
        let may_change_session = !statement.leaves_session_alone();
        if may_change_session {
            if let Some(charset) = self.load_settings().await?
                && !charset.starts_with("utf8")
            {
                out.notice(&format!("the connection stays in utf8mb4, not {charset}: xdb sends and reads only UTF-8"));
            }
            if outcome == Outcome::Succeeded {
                self.note_private_state(statement).await?;
            }
        }
        // An error can end a transaction. Without autocommit, any statement can start one.
        let may_change_transaction =
            if self.in_transaction { outcome == Outcome::Failed } else { !self.user_settings.autocommit };
        // Asking MySQL could undo what SET TRANSACTION has arranged for the next transaction.
        if (may_change_session || may_change_transaction) && !statement.starts_with(&["SET", "TRANSACTION"]) {
            self.refresh_transaction_state().await?;
        }
        Ok(())
    }
}
