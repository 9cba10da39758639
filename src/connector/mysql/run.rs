//! Runs a user's statement as the mysql client would.
//!
//! The driver hides the warning count and the transaction flag, so xdb asks for them after a statement. Those
//! questions overwrite `ROW_COUNT()` and the list of warnings, so xdb remembers both and answers for the server.

use sqlx::mysql::{MySqlColumn, MySqlRow};
use sqlx::{Column as _, Row as _, Statement as _};

use super::cell::{Layout, Shape};
use super::failure::{Attempt, Failure, NOT_PREPARABLE, SYNTAX, TOO_MANY_PREPARED};
use super::maintenance::reported_error;
use super::session::{Purpose, Session};
use super::statement::Statement;
use super::wire::{Protocol, Record, Reply, Warning, cell};
use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};
use crate::value::{Batch, Column, Type, Value};

/// MariaDB keeps a statement's warnings until another one uses a table.
const CLEAR_WARNINGS: &str = "DO (SELECT 1 FROM (SELECT 1) one)";

/// What the user's last statement left.
#[derive(Default)]
pub struct Diagnostics {
    warnings: Vec<Warning>,
    row_count: i64,
    /// The server may hold warnings that are not the next statement's.
    pub stale: bool,
}

/// Passes result sets on.
struct Results<'a> {
    out: &'a mut dyn RowSink,
    protocol: Protocol,
    /// The columns of the first result set, which the driver reports only with a row.
    announced: Vec<MySqlColumn>,
    /// What stands for `ROW_COUNT()` in the text that the server got.
    row_count: &'a str,
    current: Option<(Vec<Layout>, Batch)>,
    scratch: String,
    any: bool,
    changed: u64,
}

impl Session {
    pub async fn run_statement(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        let statement = Statement::new(sql, &self.rules());
        if statement.is(&["SHOW", "WARNINGS"]) || statement.is(&["SHOW", "ERRORS"]) {
            return self.diagnostics.show(statement.mentions("ERRORS"), out).await.map(|()| None);
        }
        if self.server.config.read_only && statement.asks_to_write() {
            return Err(Error::failed("the link is read-only, and this statement could allow writes"));
        }
        let browsing = statement.is_query() && !statement.contains("net_write_timeout");
        self.settle_for(if browsing { Purpose::Browsing } else { Purpose::User }).await?;
        let looks_back = ["FOUND_ROWS", "warning_count", "error_count", "DIAGNOSTICS", "WARNINGS", "ERRORS"]
            .iter()
            .any(|word| self.diagnostics.stale && statement.contains(word));
        if self.flavor.mariadb && self.diagnostics.stale && !looks_back {
            self.wire.execute(CLEAR_WARNINGS).await?;
        }
        self.rolled_back = false;
        let attempt = self.exchange(&statement, out).await;
        let failed = match &attempt {
            Err(failure) if failure.error.kind() == Kind::Disconnected => return Err(failure.error.clone()),
            Err(_) => true,
            Ok(_) => false,
        };
        let noticed = self.take_stock(&statement, failed, !looks_back && !failed, out).await;
        self.diagnostics.row_count = match &attempt {
            Ok(Some(changed)) => i64::try_from(*changed).unwrap_or(i64::MAX),
            Ok(None) if !statement.may_return_rows() => 0,
            _ => -1,
        };
        // The server's own error says more than any trouble that followed it.
        match (attempt, noticed) {
            (Err(failure), Err(lost)) if failure.number.is_some() => Err(failure.error.with_kind(lost.kind())),
            (Err(failure), _) => Err(failure.error),
            (Ok(changed), noticed) => noticed.map(|()| changed),
        }
    }

    async fn exchange(&mut self, statement: &Statement<'_>, out: &mut dyn RowSink) -> Attempt<Option<u64>> {
        let row_count = format!("CAST({} AS SIGNED INTEGER)", self.diagnostics.row_count);
        // In a routine's body, the call is about another statement.
        let asks_now = statement.leaves_session_alone() || statement.verb_in(&["SET", "DO", "CALL"]);
        let sql = if asks_now { statement.with_calls_replaced("ROW_COUNT", &row_count) } else { statement.sql.into() };
        let (protocol, announced) = self.choose_protocol(statement, &sql).await?;
        let mut results = Results::new(out, protocol, announced, &row_count);
        let (mut replies, mut reported) = (self.wire.send(&sql, protocol)?, None);
        let maintenance = statement.is_maintenance();
        while let Some(reply) = replies.next().await? {
            let shown = match reply {
                Reply::Row(row) => {
                    let shown = results.row(&row).await;
                    if maintenance && reported.is_none() {
                        reported = reported_error(&Record::new(row));
                    }
                    shown
                }
                Reply::Done(changed) => results.done(changed).await,
            };
            if let Err(error) = shown {
                replies.abandon().await;
                self.wire.absorb_cancellation().await;
                return Err(error.into());
            }
        }
        drop(replies);
        if protocol == Protocol::Text && statement.may_return_rows() {
            self.check_end_of_text().await?;
        }
        let counted = !results.any && (statement.changes_rows() || results.changed > 0);
        reported.map_or(Ok(counted.then_some(results.changed)), |error| Err(error.into()))
    }

    async fn choose_protocol(&mut self, statement: &Statement<'_>, sql: &str) -> Attempt<(Protocol, Vec<MySqlColumn>)> {
        if statement.may_return_rows() {
            match self.wire.prepare(sql).await {
                Ok(prepared) if !matches!(prepared.parameters(), Some(sqlx::Either::Right(1..))) => {
                    return Ok((Protocol::Prepared, prepared.columns().to_vec()));
                }
                Err(failure) if !failure.is(&[NOT_PREPARABLE, SYNTAX, TOO_MANY_PREPARED]) => return Err(failure),
                _ => {}
            }
        }
        Ok((Protocol::Text, Vec::new()))
    }

    /// If the driver took a huge row for the end, the rest of the result arrives in place of this answer.
    pub(super) async fn check_end_of_text(&mut self) -> Attempt<()> {
        match self.wire.records("SHOW COUNT(*) WARNINGS").await {
            Ok(records) if records.len() == 1 => Ok(()),
            _ => Err(Failure::from(
                Error::new(Kind::Disconnected, "the result may be incomplete: the connection was lost at its end")
                    .with_hint("this kind of statement cannot return 16 MiB or more in its first column; SELECT can"),
            )),
        }
    }

    /// Learns what the statement did to the session.
    async fn take_stock(
        &mut self,
        statement: &Statement<'_>,
        failed: bool,
        announce: bool,
        out: &mut dyn RowSink,
    ) -> Result<()> {
        let warnings = self.wire.warnings().await?;
        self.wire.forget_statements().await?;
        warnings.iter().filter(|_| announce).for_each(|warning| out.notice(&warning.to_string()));
        self.diagnostics.stale = !warnings.is_empty();
        self.diagnostics.warnings = warnings;
        self.traces.note(statement, failed);
        let plain = statement.leaves_session_alone();
        if !plain && let Some(charset) = self.learn_settings().await?.filter(|charset| !charset.starts_with("utf8")) {
            out.notice(&format!("the connection stays in utf8mb4, not {charset}: xdb sends and reads only UTF-8"));
        }
        if !plain && !failed {
            self.note_private_state(statement).await?;
        }
        let may_have_changed = if self.in_transaction { failed } else { !self.user.autocommit };
        // Asking MySQL could undo what SET TRANSACTION has arranged for the next one.
        if (!plain || may_have_changed) && !statement.starts_with(&["SET", "TRANSACTION"]) {
            self.learn_transaction().await?;
        }
        Ok(())
    }
}

impl Diagnostics {
    async fn show(&self, only_errors: bool, out: &mut dyn RowSink) -> Result<()> {
        let columns = [("Level", Type::TEXT), ("Code", Type::unsigned(16)), ("Message", Type::TEXT)];
        out.begin(&columns.map(|(name, ty)| Column::new(name, ty))).await?;
        let mut batch = Batch::new(3);
        for warning in self.warnings.iter().filter(|warning| !only_errors || warning.level == "Error") {
            let number = Value::Int(warning.number.into());
            batch.push_row([Value::Text(&warning.level), number, Value::Text(&warning.message)]);
        }
        if batch.is_empty() { Ok(()) } else { out.rows(batch).await }
    }
}

impl<'a> Results<'a> {
    fn new(out: &'a mut dyn RowSink, protocol: Protocol, announced: Vec<MySqlColumn>, row_count: &'a str) -> Self {
        Self { out, protocol, announced, row_count, current: None, scratch: String::new(), any: false, changed: 0 }
    }

    async fn begin(&mut self, columns: &[MySqlColumn]) -> Result<()> {
        let shapes: Vec<Shape> = columns.iter().map(Shape::of).collect();
        let shown = columns.iter().zip(&shapes).map(|(column, shape)| {
            Column::new(column.name().replace(self.row_count, "ROW_COUNT()"), shape.shown_type())
        });
        self.out.begin(&shown.collect::<Vec<_>>()).await?;
        self.current = Some((shapes.iter().map(|shape| shape.layout).collect(), Batch::new(columns.len())));
        self.any = true;
        Ok(())
    }

    async fn row(&mut self, row: &MySqlRow) -> Result<()> {
        if self.current.is_none() {
            self.begin(row.columns()).await?;
        }
        let Some((layouts, batch)) = &mut self.current else { return Ok(()) };
        for (index, layout) in layouts.iter().enumerate() {
            let value = cell(row, index).map(|bytes| layout.shown(bytes, self.protocol, &mut self.scratch));
            batch.push(value.unwrap_or(Value::Null));
        }
        if batch.is_full() { self.out.rows(batch.take()).await } else { Ok(()) }
    }

    async fn done(&mut self, changed: u64) -> Result<()> {
        self.changed = self.changed.saturating_add(changed);
        let announced = std::mem::take(&mut self.announced);
        if !self.any && !announced.is_empty() {
            self.begin(&announced).await?;
        }
        match self.current.take() {
            Some((_, batch)) if !batch.is_empty() => self.out.rows(batch).await,
            _ => Ok(()),
        }
    }
}
