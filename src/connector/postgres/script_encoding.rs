//! A script's `client_encoding`.
//!
//! sqlx sends and reads only UTF-8. So under another encoding the server itself converts each statement, by the tables
//! that it would use for psql, and the connection is in UTF-8 while the statement runs. The rows of a `COPY` pass as
//! they are. A statement that has no exact form in UTF-8 travels in hex, and the server runs it from its bytes.

use std::borrow::Cow;

use sqlx::Arguments;
use sqlx::postgres::PgArguments;

use super::failure::translate;
use super::literal::quote;
use super::session::Session;
use crate::error::{Error, Result};
use crate::syntax::DoubleByte;

const UTF8: &str = "UTF8";
/// The server converts nothing to or from this encoding.
const SQL_ASCII: &str = "SQL_ASCII";

/// The bytes that [`upload`] sent.
const UPLOADED: &str = "pg_catalog.decode(pg_catalog.current_setting('xdb.statement'), 'hex')";

#[derive(Default)]
pub struct ScriptEncoding {
    name: String,
    /// The server converts the script's text, and the script is not in UTF-8.
    needs_conversion: bool,
    /// The connection is in UTF-8, in place of the script's encoding.
    is_switched: bool,
}

impl ScriptEncoding {
    /// Takes the settings as they are after a statement.
    pub fn update(&mut self, client_encoding: String, server_encoding: &str) -> Result<()> {
        if client_encoding == "JOHAB" {
            return Err(Error::failed("xdb cannot read a script in the encoding JOHAB")
                .with_hint("make the dump with --encoding=UTF8"));
        }
        if !self.is_switched {
            self.needs_conversion = ![UTF8, SQL_ASCII].contains(&&*client_encoding) && server_encoding != SQL_ASCII;
            self.name = client_encoding;
        }
        Ok(())
    }

    pub fn double_byte(&self) -> Option<DoubleByte> {
        match self.name.as_str() {
            // In PostgreSQL's BIG5, a character can start with any byte that it can in GBK.
            "BIG5" | "GBK" | "GB18030" => Some(DoubleByte::Gbk),
            "SJIS" | "SHIFT_JIS_2004" => Some(DoubleByte::ShiftJis),
            _ => None,
        }
    }

    pub async fn switch_to_utf8(&mut self, session: &mut Session) -> Result<()> {
        if self.needs_conversion && !self.is_switched {
            session.command("SET client_encoding TO 'UTF8'").await?;
            self.is_switched = true;
        }
        Ok(())
    }

    /// Call it before a statement that may change the encoding, or save it for a rollback.
    pub async fn switch_back(&mut self, session: &mut Session) -> Result<()> {
        if std::mem::take(&mut self.is_switched) {
            session.command(&format!("SET client_encoding TO {}", quote(&self.name))).await?;
        }
        Ok(())
    }

    /// Returns the SQL that has the effect of this statement. Unless that is ASCII, it needs [`Self::switch_to_utf8`].
    pub async fn statement_text<'a>(&self, sql: &'a [u8], session: &mut Session) -> Result<Cow<'a, str>> {
        if let Some(text) = self.exact_text(sql, session).await? {
            return Ok(text);
        }
        let name = &self.name;
        Ok(format!("DO $$BEGIN EXECUTE pg_catalog.convert_from({UPLOADED}, '{name}'); END$$").into())
    }

    /// Returns the `COPY` statement to send, and makes the server ready for rows in the script's encoding.
    pub async fn prepare_copy(&mut self, sql: &[u8], session: &mut Session) -> Result<String> {
        let Some(text) = self.exact_text(sql, session).await? else {
            return Err(Error::failed("xdb cannot send this COPY, because a name in it has no exact form in UTF-8")
                .with_hint("make the dump with --inserts"));
        };
        let has_options = !text.to_ascii_lowercase().ends_with("stdin");
        if !self.needs_conversion || (has_options && text.is_ascii()) {
            self.switch_back(session).await?;
            return Ok(text.into_owned());
        }
        self.switch_to_utf8(session).await?;
        Ok(format!("{text} ENCODING {}", quote(&self.name)))
    }

    /// Returns `None`, with the statement uploaded, if it has no exact form in UTF-8.
    async fn exact_text<'a>(&self, sql: &'a [u8], session: &mut Session) -> Result<Option<Cow<'a, str>>> {
        if (!self.needs_conversion || sql.is_ascii())
            && let Ok(text) = str::from_utf8(sql)
        {
            return Ok(Some(text.into()));
        }
        if self.name == UTF8 {
            return Err(Error::failed("this statement is not UTF-8, although client_encoding is UTF8")
                .with_hint("start the script with its encoding, such as SET client_encoding = 'LATIN1';"));
        }
        upload(sql, session).await?;
        if !self.needs_conversion {
            return Ok(None);
        }
        let name = quote(&self.name);
        let converted = format!("pg_catalog.convert({UPLOADED}, {name}, 'UTF8')");
        let is_exact = format!("pg_catalog.convert({converted}, 'UTF8', {name}) = {UPLOADED}");
        let digits =
            session.last_text(format!("SELECT pg_catalog.encode({converted}, 'hex') WHERE {is_exact}")).await?;
        Ok(digits.and_then(|digits| String::from_utf8(hex::decode(digits).ok()?).ok()).map(Cow::Owned))
    }
}

/// The bytes are a parameter, because the SQL log could not mask a password in hex.
async fn upload(sql: &[u8], session: &mut Session) -> Result<()> {
    let mut arguments = PgArguments::default();
    arguments.add(hex::encode(sql)).map_err(Error::failed)?;
    let storing = "SELECT pg_catalog.set_config('xdb.statement', $1, false) IS NULL";
    session.watchdog.watch(session.wire.execute_with(storing, arguments)).await?.map(drop).map_err(translate)
}
