//! Sends a script's statement that is not UTF-8, although sqlx takes SQL only as a `str`.
//!
//! The statement travels as a binary value, and `PREPARE` has the server parse exactly those bytes, in the script's
//! own character set. Writing its strings in hex instead would not cover names and definitions, would have to guess
//! which strings are text, and could double the statement past `max_allowed_packet`.

use sqlx::Arguments;
use sqlx::mysql::MySqlArguments;

use super::failure::NOT_PREPARABLE;
use super::script::Loader;
use crate::connector::ScriptSink;
use crate::error::{Error, Result};
use crate::syntax::{Lexer, TokenKind};

/// The SQL log shows less than this of a statement.
const LOGGED_BYTES: usize = 16 << 10;

const PREPARE: &str = "PREPARE xdb_statement FROM @xdb_statement";
const EXECUTE: &str = "EXECUTE xdb_statement";

/// Returns SQL that runs a short change of rows. It has no parameter, so it can share a round trip with others.
pub fn statements_for_bytes(sql: &[u8]) -> [String; 3] {
    [format!("SET @xdb_statement = X'{}'", hex::encode(sql)), PREPARE.to_owned(), EXECUTE.to_owned()]
}

impl Loader<'_> {
    /// Returns the number of rows changed.
    pub(super) async fn send_bytes(&mut self, sql: &[u8], out: &mut dyn ScriptSink) -> Result<u64> {
        self.session.server.config.sql_log.record(&String::from_utf8_lossy(&sql[..sql.len().min(LOGGED_BYTES)]));
        self.has_stored_statement = true;
        let mut arguments = MySqlArguments::default();
        arguments.add(sql).map_err(Error::failed)?;
        self.session.client.execute_with("SET @xdb_statement = CAST(? AS BINARY)".into(), arguments).await?;
        match self.session.client.execute(PREPARE).await {
            Ok(_) => self.send(EXECUTE, out).await,
            Err(failure) if failure.has_number(&[NOT_PREPARABLE]) => self.send_converted(out).await,
            Err(failure) => Err(failure.into()),
        }
    }

    /// MySQL cannot prepare the definition of a routine, a trigger or an event. So the server converts it to UTF-8, and
    /// converts its strings back to `character_set_connection` as it parses them.
    async fn send_converted(&mut self, out: &mut dyn ScriptSink) -> Result<u64> {
        let charset = self.charset.clone();
        let converted = format!("CONVERT(CONVERT(@xdb_statement USING `{charset}`) USING utf8mb4)");
        let original = format!("CAST(CONVERT({converted} USING `{charset}`) AS BINARY)");
        let query = format!("SELECT {converted} converted, {original} = @xdb_statement is_exact LIMIT 1");
        let answer = self.session.client.query_row(&query).await?;
        let sql = answer.text("converted");
        if !answer.flag("is_exact") || self.has_introduced_text(&sql) {
            return Err(Error::failed(format_args!(
                "xdb cannot send this statement exactly, because it holds bytes that are not {charset} text"
            ))
            .with_hint("write those bytes in hex, such as X'E9'"));
        }
        self.session.client.execute("SET character_set_client = utf8mb4").await?;
        let changed_rows = self.send(&sql, out).await?;
        self.session.client.execute(&format!("SET character_set_client = `{charset}`")).await?;
        Ok(changed_rows)
    }

    /// The server does not convert a string such as `_binary '…'`, so its value would change with its bytes.
    fn has_introduced_text(&self, sql: &str) -> bool {
        let mut is_introduced = false;
        for token in Lexer::new(sql, &self.session.current_dialect()).filter(|token| token.is_code()) {
            let spelling = &sql[token.range()];
            if !matches!(token.kind, TokenKind::Text { .. }) {
                is_introduced = spelling.starts_with('_') || spelling.eq_ignore_ascii_case("N");
            } else if is_introduced && !spelling.is_ascii() {
                return true;
            }
        }
        false
    }
}
