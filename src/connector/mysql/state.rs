//! Captures a connection's database, settings and `@variables`, as statements that set them by value on another.

use std::collections::HashMap;

use super::cell::{Encoding, ResultColumn};
use super::client::Reply;
use super::dialect::DIALECT;
use super::failure::none_if_refused;
use super::record::{Protocol, Record};
use super::session::{Purpose, Session};
use super::session_changes::Outcome;
use super::statement::{Statement, unquote};
use super::wire::Row;
use crate::connector::{SessionState, TablePath};
use crate::error::{Error, Result};
use crate::value::Value;

/// These can differ from the global value without the user's doing, and cannot or must not be set.
const NOT_COPIED: [&str; 9] = [
    "character_set_client",
    "character_set_connection",
    "character_set_results",
    "character_set_database",
    "collation_database",
    "max_allowed_packet",
    "max_user_connections",
    "net_buffer_length",
    "pseudo_thread_id",
];

/// Every commit on the server changes these, so they can differ between two lists of variables. No session sets them.
const REPLICATION_POSITIONS: [&str; 7] = [
    "gtid_binlog_pos",
    "gtid_binlog_state",
    "gtid_current_pos",
    "gtid_executed",
    "gtid_owned",
    "gtid_purged",
    "gtid_slave_pos",
];

/// These are copied even if they equal the global value, since that may have changed by the time a run is resumed.
const ALWAYS_COPIED: [&str; 3] = ["time_zone", "sql_mode", "collation_connection"];

/// These switches have no global value, so each is listed with its initial one.
const SESSION_SWITCHES: [(&str, &str); 2] = [("sql_log_bin", "ON"), ("skip_replication", "OFF")];

const VARIABLES_PER_QUERY: usize = 200;

impl Session {
    /// Remembers the table that a `CREATE TEMPORARY TABLE` made, and a clock that `SET timestamp` stopped.
    pub async fn note_private_state(&mut self, statement: &Statement<'_>) -> Result<()> {
        if statement.has_verb(&["SET"]) && statement.contains("timestamp") {
            let sql = "SELECT ABS(@@timestamp - UNIX_TIMESTAMP(SYSDATE(6))) > 1 stopped LIMIT 1";
            self.changes.fixed_clock = self.client.query_row(sql).await?.flag("stopped");
        }
        if !statement.has_verb(&["CREATE"]) || !statement.has_token("TEMPORARY") {
            return Ok(());
        }
        let is_among = |token: &str, words: &[&str]| words.iter().any(|word| token.eq_ignore_ascii_case(word));
        let after_table = statement.tokens().skip_while(|token| !is_among(token, &["TABLE"])).skip(1);
        let name: Vec<&str> =
            after_table.skip_while(|token| is_among(token, &["IF", "NOT", "EXISTS"])).take(3).collect();
        let path = match name[..] {
            [database, ".", name] => TablePath { database: Some(unquote(database)), name: unquote(name) },
            [name, ..] => TablePath { database: self.selected_database().await?, name: unquote(name) },
            [] => return Ok(()),
        };
        if !self.changes.temporary_tables.contains(&path) {
            self.changes.temporary_tables.push(path);
        }
        Ok(())
    }

    pub async fn capture(&mut self) -> Result<SessionState> {
        self.apply_settings(Purpose::UserStatement).await?;
        let settings = self.changed_settings().await?;
        self.apply_settings(Purpose::Internal).await?;
        let database = self.selected_database().await?.map(|name| format!("USE {}", DIALECT.quote_name(&name)));
        // A role may be what allows the rest. Settings go last, since they change how statements are read.
        let mut statements: Vec<String> = self.changes.role.clone().into_iter().chain(database).collect();
        statements.extend(self.user_variables().await?);
        statements.push(format!("SET SESSION {}", settings.join(", ")));
        Ok(SessionState { statements, private: self.private_data().await? })
    }

    pub async fn restore(&mut self, state: &SessionState) -> Result<()> {
        self.apply_settings(Purpose::UserStatement).await?;
        for sql in &state.statements {
            self.client
                .execute(sql)
                .await
                .map_err(|failure| failure.error.context("cannot restore the link's session settings"))?;
            let statement = Statement::new(sql, &DIALECT);
            self.changes.note(&statement, Outcome::Succeeded);
            self.note_private_state(&statement).await?;
        }
        self.load_settings().await.map(drop)
    }

    async fn private_data(&mut self) -> Result<Option<String>> {
        while let Some(path) = self.changes.temporary_tables.last().cloned() {
            if self.definition(&path).await?.is_temporary() {
                return Ok(Some("a temporary table".to_owned()));
            }
            self.changes.temporary_tables.pop();
        }
        Ok(self.changes.table_locks.then(|| "a table lock".to_owned()))
    }

    async fn names_to_copy(&mut self) -> Result<Vec<String>> {
        if !self.changes.may_have_set_any() {
            return Ok(ALWAYS_COPIED.map(String::from).into());
        }
        // sql_select_limit cuts these lists too.
        let sql = format!(
            "SET sql_select_limit = {}; SHOW GLOBAL VARIABLES; SHOW SESSION VARIABLES; SET sql_select_limit = {}",
            u64::MAX,
            self.user_settings.sql_select_limit
        );
        let results = self.client.query_all(&sql).await?;
        let [_, global, session, _] = &results[..] else {
            return Err(Error::failed("cannot copy the session's settings: the reply to SHOW VARIABLES is incomplete"));
        };
        let pair = |record: &Record| (record.at(0).unwrap_or_default(), record.at(1).unwrap_or_default());
        let mut initial: HashMap<String, String> =
            SESSION_SWITCHES.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        initial.extend(global.iter().map(pair));
        let is_copied = |(name, value): &(String, String)| {
            let is_left_out = NOT_COPIED.iter().chain(&REPLICATION_POSITIONS).any(|other| other == name);
            let changed = !is_left_out && initial.get(name).is_some_and(|first| first != value);
            (changed && self.changes.may_have_set(name))
                || ALWAYS_COPIED.contains(&name.as_str())
                || (name == "timestamp" && self.changes.fixed_clock)
                || (name == "sql_select_limit" && self.user_settings.sql_select_limit != u64::MAX)
        };
        Ok(session.iter().map(pair).filter(is_copied).map(|(name, _)| name).collect())
    }

    async fn changed_settings(&mut self) -> Result<Vec<String>> {
        let names = self.names_to_copy().await?;
        // SHOW VARIABLES truncates long values, and shows numbers as text.
        let items: Vec<String> = names.iter().map(|name| format!("@@session.{name}")).collect();
        let row = self.binary_row(&items).await?;
        let assignment = |(index, name): (usize, &String)| {
            let text = |text: &[u8]| text_literal(&String::from_utf8_lossy(text));
            format!(
                "{name} = {}",
                number_literal(&row, index).or_else(|| row.cell(index).map(text)).unwrap_or("NULL".to_owned())
            )
        };
        Ok(names.iter().enumerate().map(assignment).collect())
    }

    async fn user_variables(&mut self) -> Result<Vec<String>> {
        // The server's list also has what routines have set, but not every account may read it.
        let listing = if self.flavor.mariadb {
            "SELECT VARIABLE_NAME FROM information_schema.USER_VARIABLES"
        } else {
            "SELECT VARIABLE_NAME FROM performance_schema.user_variables_by_thread \
             WHERE THREAD_ID = PS_CURRENT_THREAD_ID()"
        };
        let listed = none_if_refused(self.client.query(listing).await)?.unwrap_or_default();
        self.changes.variables.extend(listed.iter().filter_map(|record| record.at(0)).map(|name| name.to_lowercase()));
        let names: Vec<String> =
            self.changes.variables.iter().map(|name| format!("@{}", DIALECT.quote_name(name))).collect();
        let mut statements = Vec::new();
        for names in names.chunks(VARIABLES_PER_QUERY) {
            let items =
                names.iter().map(|name| format!("{name}, CAST({name} AS BINARY), CHARSET({name}), COLLATION({name})"));
            let row = self.binary_row(&items.collect::<Vec<_>>()).await?;
            let assignment = |(index, name)| Some(format!("{name} = {}", variable_literal(&row, index * 4)?));
            let assignments: Vec<String> = names.iter().enumerate().filter_map(assignment).collect();
            if !assignments.is_empty() {
                statements.push(format!("SET {}", assignments.join(", ")));
            }
        }
        Ok(statements)
    }

    async fn binary_row(&mut self, items: &[String]) -> Result<Row> {
        let mut replies = self.client.send(&format!("SELECT {} LIMIT 1", items.join(", ")), Protocol::Binary).await?;
        let mut found = None;
        while let Some(reply) = replies.next().await? {
            if let Reply::Row(row) = reply {
                found = Some(row.clone());
            }
        }
        found.ok_or_else(|| Error::failed("the server did not return the session's variables"))
    }
}

/// Returns a literal that means the same under any `sql_mode`.
fn text_literal(text: &str) -> String {
    if text.contains('\\') { format!("_utf8mb4 X'{}'", hex::encode(text)) } else { DIALECT.quote_text(text) }
}

/// Returns a literal of the same type, if the cell holds a number.
fn number_literal(row: &Row, index: usize) -> Option<String> {
    match ResultColumn::new(row.fields.get(index)?).encoding.decode(
        row.cell(index)?,
        Protocol::Binary,
        &mut String::new(),
    )? {
        Value::Int(number) => Some(number.to_string()),
        Value::Decimal(digits) => Some(digits.to_owned()),
        Value::Double(number) => Some(format!("{number:e}")),
        _ => None,
    }
}

/// Makes a literal from four cells: a variable's value, bytes, character set and collation. Returns `None` for NULL,
/// which needs no assignment.
fn variable_literal(row: &Row, first: usize) -> Option<String> {
    let text = |offset: usize| row.cell(first + offset).map(String::from_utf8_lossy);
    Some(match ResultColumn::new(row.fields.get(first)?).encoding {
        Encoding::Unsigned => format!("CAST({} AS UNSIGNED)", number_literal(row, first)?),
        Encoding::Signed | Encoding::Double => number_literal(row, first)?,
        Encoding::Decimal => match text(1)? {
            digits if digits.contains('.') => digits.into_owned(),
            digits => format!("CAST({digits} AS DECIMAL(65,0))"),
        },
        _ => format!("_{} X'{}' COLLATE `{}`", text(2)?, hex::encode(row.cell(first + 1)?), text(3)?),
    })
}
