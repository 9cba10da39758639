//! Captures a connection's pragmas and attached files, for the connections that must behave like it.

use super::db::Db;
use super::dialect::DIALECT;
use crate::connector::SessionState;
use crate::error::Result;

pub fn capture(db: &Db) -> Result<SessionState> {
    let mut state = SessionState::default();
    let mut shared = vec!["main".to_owned()];
    for (_, name, file) in db.query::<(i64, String, String)>("PRAGMA database_list", &[])? {
        match name.as_str() {
            "main" => {}
            "temp" if db.query_column::<i64>("SELECT 1 FROM temp.sqlite_schema LIMIT 1", &[])?.is_empty() => {}
            "temp" => state.private = Some("a temporary table".to_owned()),
            _ if file.is_empty() => state.private = Some("an attached in-memory database".to_owned()),
            _ => {
                let file = if db.sqlite.is_readonly(name.as_str())? { read_only_uri(&file) } else { file };
                state.statements.push(format!("ATTACH {} AS {}", DIALECT.quote_text(&file), DIALECT.quote_name(&name)));
                shared.push(name);
            }
        }
    }
    for ((database, name), asked) in db.pragma_tracker.pragmas() {
        let pragma = match database {
            None => format!("PRAGMA {name}"),
            Some(database) if shared.contains(&database) => format!("PRAGMA {}.{name}", DIALECT.quote_name(&database)),
            Some(_) => continue,
        };
        // SQLite ignores some pragmas inside a transaction, so what it reports counts for more than what was asked.
        let value = match db.query_column(&pragma, &[])?.pop() {
            Some(rusqlite::types::Value::Integer(2)) if name == "secure_delete" => "fast".to_owned(),
            Some(rusqlite::types::Value::Integer(number)) => number.to_string(),
            Some(rusqlite::types::Value::Text(word)) => word,
            _ => asked,
        };
        state.statements.push(format!("{pragma} = {}", DIALECT.quote_text(&value)));
    }
    Ok(state)
}

fn read_only_uri(file: &str) -> String {
    format!("file:{}?mode=ro", percent_encoding::utf8_percent_encode(file, percent_encoding::NON_ALPHANUMERIC))
}
