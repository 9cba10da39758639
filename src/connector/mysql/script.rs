//! Runs a server's own script as the mysql client does: the script chooses the character set and the `sql_mode`.

use async_trait::async_trait;

use super::client::Reply;
use super::record::{Protocol, Record, Warning};
use super::result_sets::ResultSets;
use super::session::{Purpose, Session};
use super::statement::Statement;
use crate::connector::{ScriptLoader, ScriptSink, ScriptStatement};
use crate::error::{Error, Result};
use crate::syntax::{DoubleByte, ScriptRules, StatementKind};

/// Small changes of rows are sent together, up to this size, which saves a round trip for each.
const BATCH_BYTES: usize = 64 << 10;

/// A dump's lax `sql_mode` turns a value that does not fit into a warning.
const THEN_WARNINGS: &[u8] = b";SHOW WARNINGS;";

const SETTINGS: &str = "SELECT @@sql_mode mode, @@character_set_client sent, @@character_set_results received LIMIT 1";

pub struct Loader<'a> {
    session: &'a mut Session,
    /// The character set in which the server reads the statements.
    charset: String,
    /// What `ROW_COUNT()` would give, had xdb not asked for the warnings since.
    row_count: i64,
    last_warnings: Vec<String>,
}

/// Statements for one round trip, each followed by [`THEN_WARNINGS`].
#[derive(Default)]
struct Batch {
    sql: Vec<u8>,
    statements: usize,
}

impl<'a> Loader<'a> {
    pub fn new(session: &'a mut Session) -> Self {
        Self { session, charset: String::new(), row_count: 0, last_warnings: Vec::new() }
    }

    /// The server stops at the first statement that fails.
    async fn run_batch(&mut self, batch: Batch, out: &mut dyn ScriptSink) -> Result<()> {
        let Some(sql) = batch.sql.strip_suffix(b";") else { return Ok(()) };
        let mut replies = self.session.client.send_bytes(sql).await?;
        for _ in 0..batch.statements {
            let mut results = ResultSets::new(&mut *out, Protocol::Text, Vec::new(), "ROW_COUNT()");
            let changed_rows = loop {
                match replies.next().await? {
                    Some(Reply::Row(row)) => results.push_row(row).await?,
                    Some(Reply::Done(changed_rows)) => break changed_rows,
                    None => return Err(other_statements()),
                }
            };
            results.end_result(changed_rows).await?;
            self.last_warnings.clear();
            while let Some(Reply::Row(row)) = replies.next().await? {
                let record = Record::new(row);
                let number = record.number("Code").unwrap_or(0);
                let warning = Warning { level: record.text("Level"), number, message: record.text("Message") };
                self.last_warnings.push(warning.to_string());
            }
            self.last_warnings.iter().for_each(|warning| out.notice(warning));
            self.row_count = i64::try_from(changed_rows).unwrap_or(i64::MAX);
            out.statement_done(changed_rows)?;
        }
        if replies.next().await?.is_some() { Err(other_statements()) } else { Ok(()) }
    }

    async fn run_alone(&mut self, statement: ScriptStatement<'_>, out: &mut dyn ScriptSink) -> Result<()> {
        let limit = self.session.max_packet;
        if statement.sql.len() >= limit {
            let size = statement.sql.len();
            return Err(Error::failed(format_args!("this statement has {size} bytes, and the server takes {limit}"))
                .with_hint("raise the server's max_allowed_packet"));
        }
        let changed_rows = match str::from_utf8(statement.sql) {
            Ok(sql) if mentions_row_count(statement.sql) => self.send_with_row_count(sql, out).await?,
            _ => self.send(statement.sql, out).await?,
        };
        let changes_rows = statement.kind == StatementKind::ChangesRows;
        let warnings: Vec<_> = self.session.client.warnings().await?.iter().map(Warning::to_string).collect();
        // MariaDB keeps a statement's warnings until another one uses a table.
        if changes_rows || !self.session.flavor.mariadb || warnings != self.last_warnings {
            warnings.iter().for_each(|warning| out.notice(warning));
        }
        self.last_warnings = warnings;
        if !changes_rows && !starts_with_select(statement.sql) {
            self.load_rules().await?;
        }
        out.statement_done(if changes_rows { changed_rows } else { 0 })
    }

    async fn send_with_row_count(&mut self, sql: &str, out: &mut dyn ScriptSink) -> Result<u64> {
        let statement = Statement::new(sql, &self.session.current_dialect());
        // In a routine's body, the call is about another statement.
        if !statement.leaves_session_alone() && !statement.has_verb(&["SET", "DO", "CALL"]) {
            return self.send(sql.as_bytes(), out).await;
        }
        let sql = statement.with_calls_replaced("ROW_COUNT", &self.row_count_sql());
        self.send(sql.as_bytes(), out).await
    }

    fn row_count_sql(&self) -> String {
        format!("CAST({} AS SIGNED INTEGER)", self.row_count)
    }

    /// Returns the number of rows changed.
    async fn send(&mut self, sql: &[u8], out: &mut dyn ScriptSink) -> Result<u64> {
        let row_count = self.row_count_sql();
        let mut results = ResultSets::new(&mut *out, Protocol::Text, Vec::new(), &row_count);
        let mut replies = self.session.client.send_bytes(sql).await?;
        while let Some(reply) = replies.next().await? {
            match reply {
                Reply::Row(row) => results.push_row(row).await?,
                Reply::Done(changed_rows) => results.end_result(changed_rows).await?,
            }
        }
        self.row_count =
            if results.has_result_set { -1 } else { i64::try_from(results.changed_rows).unwrap_or(i64::MAX) };
        Ok(results.changed_rows)
    }

    async fn load_rules(&mut self) -> Result<()> {
        let settings = self.session.client.query_row(SETTINGS).await?;
        self.session.user_settings.sql_mode = settings.text("mode");
        self.charset = settings.text("sent");
        // xdb shows messages and results as UTF-8. This setting affects nothing that is stored.
        if !settings.text("received").starts_with("utf8") {
            self.session.client.execute("SET character_set_results = utf8mb4").await?;
        }
        Ok(())
    }
}

#[async_trait]
impl ScriptLoader for Loader<'_> {
    async fn start(&mut self) -> Result<()> {
        self.session.apply_settings(Purpose::UserStatement).await?;
        self.load_rules().await
    }

    fn rules(&self) -> ScriptRules {
        let double_byte = match self.charset.as_str() {
            "big5" => Some(DoubleByte::Big5),
            "gbk" | "gb18030" => Some(DoubleByte::Gbk),
            "sjis" | "cp932" => Some(DoubleByte::ShiftJis),
            _ => None,
        };
        ScriptRules { dialect: self.session.current_dialect(), double_byte }
    }

    async fn run(&mut self, statements: &[ScriptStatement<'_>], out: &mut dyn ScriptSink) -> Result<()> {
        let most = BATCH_BYTES.min(self.session.max_packet / 4);
        let mut batch = Batch::default();
        for statement in statements {
            let is_small_change = statement.kind == StatementKind::ChangesRows && statement.sql.len() < most;
            if is_small_change && !mentions_row_count(statement.sql) {
                batch.sql.extend([statement.sql, THEN_WARNINGS].concat());
                batch.statements += 1;
            } else {
                self.run_batch(std::mem::take(&mut batch), out).await?;
                self.run_alone(*statement, out).await?;
            }
            if batch.sql.len() >= most {
                self.run_batch(std::mem::take(&mut batch), out).await?;
            }
        }
        self.run_batch(batch, out).await
    }

    async fn finish(&mut self) -> Result<()> {
        self.session.client.close_prepared_statements().await?;
        self.session.diagnostics.stale = true;
        self.session.load_settings().await?;
        self.session.refresh_transaction_state().await
    }
}

fn mentions_row_count(sql: &[u8]) -> bool {
    let mut underscores = memchr::memchr_iter(b'_', sql);
    underscores.any(|at| sql.get(at.saturating_sub(3)..at + 6).is_some_and(|it| it.eq_ignore_ascii_case(b"ROW_COUNT")))
}

/// A query changes no rule, and asking for the rules would overwrite its `FOUND_ROWS()`.
fn starts_with_select(sql: &[u8]) -> bool {
    sql.get(..6).is_some_and(|word| word.eq_ignore_ascii_case(b"SELECT")) && !sql.contains(&b';')
}

fn other_statements() -> Error {
    Error::failed("the server ended a statement at another place than xdb did")
        .with_hint("check the quotes and the comments near this line")
}
