//! A connection's pragmas and attached files, for the connections that must behave like it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::ENGINE;
use super::worker::{Db, lock};
use crate::connector::SessionState;
use crate::error::Result;

/// Those that belong to the connection rather than to the file. `locking_mode` would shut the others out.
const CARRIED: [&str; 24] = [
    "analysis_limit",
    "automatic_index",
    "busy_timeout",
    "cache_size",
    "cache_spill",
    "case_sensitive_like",
    "cell_size_check",
    "checkpoint_fullfsync",
    "foreign_keys",
    "fullfsync",
    "ignore_check_constraints",
    "journal_mode",
    "journal_size_limit",
    "legacy_alter_table",
    "max_page_count",
    "mmap_size",
    "query_only",
    "recursive_triggers",
    "reverse_unordered_selects",
    "secure_delete",
    "synchronous",
    "temp_store",
    "trusted_schema",
    "wal_autocheckpoint",
];

/// By database, if one was named, and pragma.
type Pragmas = BTreeMap<(Option<String>, &'static str), String>;

/// The pragmas that were set. They are noted as they pass, because some cannot be read back.
pub struct Settings(Arc<Mutex<Pragmas>>);

impl Settings {
    pub fn watch(sqlite: &mut rusqlite::Connection, read_only: bool) -> Result<Self> {
        let pragmas = Arc::<Mutex<Pragmas>>::default();
        let noted = pragmas.clone();
        sqlite.authorizer(Some(move |context: AuthContext<'_>| {
            if let AuthAction::Pragma { pragma_name, pragma_value: Some(value) } = context.action
                && let Some(name) = CARRIED.into_iter().find(|name| name.eq_ignore_ascii_case(pragma_name))
            {
                if read_only && name == "query_only" {
                    return Authorization::Ignore;
                }
                lock(&noted).insert((context.database_name.map(str::to_owned), name), value.to_owned());
            }
            Authorization::Allow
        }))?;
        Ok(Self(pragmas))
    }
}

pub fn capture(db: &Db) -> Result<SessionState> {
    let dialect = ENGINE.dialect;
    let mut state = SessionState::default();
    let mut shared = vec!["main".to_owned()];
    for (_, name, file) in db.rows::<(i64, String, String)>("PRAGMA database_list", &[])? {
        match name.as_str() {
            "main" => {}
            "temp" if db.list::<i64>("SELECT 1 FROM temp.sqlite_schema LIMIT 1", &[])?.is_empty() => {}
            "temp" => state.private = Some("a temporary table".to_owned()),
            _ if file.is_empty() => state.private = Some("an attached in-memory database".to_owned()),
            _ => {
                let file = if db.sqlite.is_readonly(name.as_str())? { read_only_uri(&file) } else { file };
                state.statements.push(format!("ATTACH {} AS {}", dialect.quote_text(&file), dialect.quote_name(&name)));
                shared.push(name);
            }
        }
    }
    let pragmas = lock(&db.settings.0).clone();
    for ((database, name), asked) in pragmas {
        let pragma = match database {
            None => format!("PRAGMA {name}"),
            Some(database) if shared.contains(&database) => format!("PRAGMA {}.{name}", dialect.quote_name(&database)),
            Some(_) => continue,
        };
        // SQLite ignores some pragmas inside a transaction, so what it reports counts for more than what was asked.
        let value = match db.list(&pragma, &[])?.pop() {
            Some(rusqlite::types::Value::Integer(2)) if name == "secure_delete" => "fast".to_owned(),
            Some(rusqlite::types::Value::Integer(number)) => number.to_string(),
            Some(rusqlite::types::Value::Text(word)) => word,
            _ => asked,
        };
        state.statements.push(format!("{pragma} = {}", dialect.quote_text(&value)));
    }
    Ok(state)
}

fn read_only_uri(file: &str) -> String {
    format!("file:{}?mode=ro", percent_encoding::utf8_percent_encode(file, percent_encoding::NON_ALPHANUMERIC))
}
