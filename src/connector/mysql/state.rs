//! A connection's database, settings and `@variables`, as statements that set them by value on another.

use std::collections::{BTreeSet, HashMap};

use sqlx::Row as _;
use sqlx::mysql::MySqlRow;

use super::DRIVER;
use super::cell::{Layout, Shape};
use super::failure::unless_refused;
use super::session::{Purpose, Session};
use super::statement::{Statement, unquote};
use super::wire::{Protocol, Record, Reply, cell};
use crate::connector::{Connection, SessionState, TablePath};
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

/// Copied even if they equal the global value, since that may have changed by the time a run is resumed.
const ALWAYS_COPIED: [&str; 3] = ["time_zone", "sql_mode", "collation_connection"];

/// Switches that have no global value, and what they are at first.
const SESSION_SWITCHES: [(&str, &str); 2] = [("sql_log_bin", "ON"), ("skip_replication", "OFF")];

const VARIABLES_PER_QUERY: usize = 200;

/// What the user's statements have left on the connection, where the server has no list of it.
#[derive(Default)]
pub struct Traces {
    pub table_locks: bool,
    temporary_tables: Vec<TablePath>,
    variables: BTreeSet<String>,
    /// The words of `SET` statements. Another setting that is not the global one is the server's doing, and the
    /// account may not be allowed to copy it.
    set_words: BTreeSet<String>,
    /// A routine or prepared statement has run, and may have changed any setting.
    unseen_changes: bool,
    role: Option<String>,
    fixed_clock: bool,
}

impl Traces {
    pub fn note(&mut self, statement: &Statement<'_>, failed: bool) {
        if statement.sql.contains('@') {
            self.note_variables(statement);
        }
        if statement.verb_in(&["SET"]) {
            let words = statement.tokens().filter(|token| !token.ends_with('\''));
            let names = words.filter_map(|word| word.trim_start_matches("@@").rsplit('.').next());
            self.set_words.extend(names.map(|name| unquote(name).to_lowercase()));
        }
        self.unseen_changes |= statement.hides_statements();
        if failed {
            return;
        }
        let begins = statement.is(&["BEGIN"]) || statement.starts_with(&["START", "TRANSACTION"]);
        if begins || statement.verb_in(&["UNLOCK"]) {
            self.table_locks = false;
        } else if statement.verb_in(&["LOCK", "FLUSH"]) && (statement.mentions("LOCK") || statement.mentions("EXPORT"))
        {
            self.table_locks = true;
        } else if statement.starts_with(&["SET", "ROLE"]) {
            self.role = Some(statement.sql.to_owned());
        }
    }

    fn may_have_set(&self, name: &str) -> bool {
        let of_transactions = name.starts_with("tx_") || name.starts_with("transaction_");
        self.unseen_changes
            || self.set_words.contains(name)
            || (of_transactions && self.set_words.contains("transaction"))
    }

    fn note_variables(&mut self, statement: &Statement<'_>) {
        let names =
            statement.tokens().filter_map(|token| token.strip_prefix('@')).filter(|name| !name.starts_with('@'));
        self.variables.extend(names.map(|name| unquote(name).to_lowercase()));
    }
}

impl Session {
    /// Remembers the table that a `CREATE TEMPORARY TABLE` made, and a clock that `SET timestamp` stopped.
    pub async fn note_private_state(&mut self, statement: &Statement<'_>) -> Result<()> {
        if statement.verb_in(&["SET"]) && statement.contains("timestamp") {
            let sql = "SELECT ABS(@@timestamp - UNIX_TIMESTAMP(SYSDATE(6))) > 1 stopped LIMIT 1";
            self.traces.fixed_clock = self.wire.record(sql).await?.flag("stopped");
        }
        if !statement.verb_in(&["CREATE"]) || !statement.mentions("TEMPORARY") {
            return Ok(());
        }
        let is_among = |token: &str, words: &[&str]| words.iter().any(|word| token.eq_ignore_ascii_case(word));
        let after_table = statement.tokens().skip_while(|token| !is_among(token, &["TABLE"])).skip(1);
        let name: Vec<&str> =
            after_table.skip_while(|token| is_among(token, &["IF", "NOT", "EXISTS"])).take(3).collect();
        let path = match name[..] {
            [database, ".", name] => TablePath { database: Some(unquote(database)), name: unquote(name) },
            [name, ..] => TablePath { database: self.current_database().await?, name: unquote(name) },
            [] => return Ok(()),
        };
        if !self.traces.temporary_tables.contains(&path) {
            self.traces.temporary_tables.push(path);
        }
        Ok(())
    }

    pub async fn capture(&mut self) -> Result<SessionState> {
        self.settle_for(Purpose::User).await?;
        let settings = self.changed_settings().await?;
        self.settle_for(Purpose::Own).await?;
        let database = self.current_database().await?.map(|name| format!("USE {}", DRIVER.dialect.quote_name(&name)));
        // A role may be what allows the rest. Settings go last, since they change how statements are read.
        let mut statements: Vec<String> = self.traces.role.clone().into_iter().chain(database).collect();
        statements.extend(self.user_variables().await?);
        statements.push(format!("SET SESSION {}", settings.join(", ")));
        Ok(SessionState { statements, private: self.private_data().await? })
    }

    pub async fn restore(&mut self, state: &SessionState) -> Result<()> {
        self.settle_for(Purpose::User).await?;
        for sql in &state.statements {
            self.wire.execute(sql).await.map_err(|failure| failure.error.context("restoring the link's settings"))?;
            let statement = Statement::new(sql, &DRIVER.dialect);
            self.traces.note(&statement, false);
            self.note_private_state(&statement).await?;
        }
        self.learn_settings().await.map(drop)
    }

    async fn private_data(&mut self) -> Result<Option<String>> {
        while let Some(path) = self.traces.temporary_tables.last().cloned() {
            if self.definition(&path).await?.starts_with("CREATE TEMPORARY") {
                return Ok(Some("a temporary table".to_owned()));
            }
            self.traces.temporary_tables.pop();
        }
        Ok(self.traces.table_locks.then(|| "a table lock".to_owned()))
    }

    async fn names_to_copy(&mut self) -> Result<Vec<String>> {
        if self.traces.set_words.is_empty() && !self.traces.unseen_changes {
            return Ok(ALWAYS_COPIED.map(String::from).into());
        }
        // sql_select_limit cuts these lists too.
        let sql = format!(
            "SET sql_select_limit = {}; SHOW GLOBAL VARIABLES; SHOW SESSION VARIABLES; SET sql_select_limit = {}",
            u64::MAX,
            self.user.sql_select_limit
        );
        let results = self.wire.results(&sql).await?;
        let [_, global, session, _] = &results[..] else {
            return Err(Error::failed("the server did not list its settings"));
        };
        let pair = |record: &Record| (record.at(0).unwrap_or_default(), record.at(1).unwrap_or_default());
        let mut initial: HashMap<String, String> =
            SESSION_SWITCHES.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        initial.extend(global.iter().map(pair));
        let is_copied = |(name, value): &(String, String)| {
            let changed = initial.get(name).is_some_and(|first| first != value) && !NOT_COPIED.contains(&name.as_str());
            (changed && self.traces.may_have_set(name))
                || ALWAYS_COPIED.contains(&name.as_str())
                || (name == "timestamp" && self.traces.fixed_clock)
                || (name == "sql_select_limit" && self.user.sql_select_limit != u64::MAX)
        };
        Ok(session.iter().map(pair).filter(is_copied).map(|(name, _)| name).collect())
    }

    async fn changed_settings(&mut self) -> Result<Vec<String>> {
        let names = self.names_to_copy().await?;
        // The lists show long values cut, and numbers as text.
        let items: Vec<String> = names.iter().map(|name| format!("@@session.{name}")).collect();
        let row = self.binary_row(&items).await?;
        let assignment = |(index, name): (usize, &String)| {
            let text = |text: &[u8]| setting_text(&String::from_utf8_lossy(text));
            format!(
                "{name} = {}",
                number(&row, index).or_else(|| cell(&row, index).map(text)).unwrap_or("NULL".to_owned())
            )
        };
        Ok(names.iter().enumerate().map(assignment).collect())
    }

    async fn user_variables(&mut self) -> Result<Vec<String>> {
        // The server's list also has what routines have set, but not every account may read it.
        let listing = match self.flavor.mariadb {
            true => "SELECT VARIABLE_NAME FROM information_schema.USER_VARIABLES",
            false => {
                "SELECT VARIABLE_NAME FROM performance_schema.user_variables_by_thread \
                      WHERE THREAD_ID = PS_CURRENT_THREAD_ID()"
            }
        };
        let listed = unless_refused(self.wire.records(listing).await)?.unwrap_or_default();
        self.traces.variables.extend(listed.iter().filter_map(|record| record.at(0)).map(|name| name.to_lowercase()));
        let names: Vec<String> =
            self.traces.variables.iter().map(|name| format!("@{}", DRIVER.dialect.quote_name(name))).collect();
        let mut statements = Vec::new();
        for names in names.chunks(VARIABLES_PER_QUERY) {
            let items =
                names.iter().map(|name| format!("{name}, CAST({name} AS BINARY), CHARSET({name}), COLLATION({name})"));
            let row = self.binary_row(&items.collect::<Vec<_>>()).await?;
            let assignment = |(index, name)| Some(format!("{name} = {}", variable(&row, index * 4)?));
            let assignments: Vec<String> = names.iter().enumerate().filter_map(assignment).collect();
            if !assignments.is_empty() {
                statements.push(format!("SET {}", assignments.join(", ")));
            }
        }
        Ok(statements)
    }

    async fn binary_row(&mut self, items: &[String]) -> Result<MySqlRow> {
        let mut replies = self.wire.send(&format!("SELECT {} LIMIT 1", items.join(", ")), Protocol::Binary)?;
        let mut found = None;
        while let Some(reply) = replies.next().await? {
            if let Reply::Row(row) = reply {
                found = Some(row);
            }
        }
        found.ok_or_else(|| Error::failed("the server did not return the session's variables"))
    }
}

/// Reads the same under any `sql_mode`.
fn setting_text(text: &str) -> String {
    if text.contains('\\') { format!("_utf8mb4 X'{}'", hex::encode(text)) } else { DRIVER.dialect.quote_text(text) }
}

/// A literal of the same kind, if the cell holds a number.
fn number(row: &MySqlRow, index: usize) -> Option<String> {
    match Shape::of(row.columns().get(index)?).layout.decode(cell(row, index)?, Protocol::Binary, &mut String::new())? {
        Value::Int(number) => Some(number.to_string()),
        Value::Decimal(digits) => Some(digits.to_owned()),
        Value::Double(number) => Some(format!("{number:e}")),
        _ => None,
    }
}

/// From a variable's value, bytes, character set and collation. `None` for NULL, which needs no setting.
fn variable(row: &MySqlRow, first: usize) -> Option<String> {
    let text = |offset: usize| cell(row, first + offset).map(String::from_utf8_lossy);
    Some(match Shape::of(row.columns().get(first)?).layout {
        Layout::Unsigned => format!("CAST({} AS UNSIGNED)", number(row, first)?),
        Layout::Signed | Layout::Double => number(row, first)?,
        Layout::Decimal => match text(1)? {
            digits if digits.contains('.') => digits.into_owned(),
            digits => format!("CAST({digits} AS DECIMAL(65,0))"),
        },
        _ => format!("_{} X'{}' COLLATE `{}`", text(2)?, hex::encode(cell(row, first + 1)?), text(3)?),
    })
}
