//! A connection's pragmas and attached files, for the connections that must behave like it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::rc::Rc;

use rusqlite::ffi;

use super::DRIVER;
use super::worker::Db;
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

/// The pragmas that were set. An authorizer notes them as they pass, because some cannot be read back.
pub struct Settings {
    read_only: bool,
    pragmas: RefCell<Pragmas>,
    handle: *mut ffi::sqlite3,
}

impl Settings {
    /// rusqlite's own authorizer would panic on any name that is not UTF-8.
    ///
    /// # Safety
    /// The connection must stay open, and on this thread, until the result is dropped.
    pub unsafe fn watch(sqlite: &rusqlite::Connection, read_only: bool) -> Rc<Self> {
        // SAFETY: the `Rc` keeps its address, and `drop` takes the authorizer away before that is freed.
        unsafe {
            let settings = Rc::new(Self { read_only, pragmas: RefCell::default(), handle: sqlite.handle() });
            ffi::sqlite3_set_authorizer(settings.handle, Some(authorize), Rc::as_ptr(&settings).cast_mut().cast());
            settings
        }
    }

    fn note(&self, database: Option<String>, name: &str, value: String) -> c_int {
        match CARRIED.into_iter().find(|carried| carried.eq_ignore_ascii_case(name)) {
            Some("query_only") if self.read_only => return ffi::SQLITE_IGNORE,
            Some(name) => drop(self.pragmas.borrow_mut().insert((database, name), value)),
            None => {}
        }
        ffi::SQLITE_OK
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        // SAFETY: the caller of `watch` keeps the connection open.
        unsafe { ffi::sqlite3_set_authorizer(self.handle, None, std::ptr::null_mut()) };
    }
}

unsafe extern "C" fn authorize(
    settings: *mut c_void,
    action: c_int,
    name: *const c_char,
    value: *const c_char,
    database: *const c_char,
    _trigger: *const c_char,
) -> c_int {
    // SAFETY: SQLite passes null or a C string.
    let text =
        |text: *const c_char| (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
    if action == ffi::SQLITE_PRAGMA
        && let Some((name, value)) = text(name).zip(text(value))
    {
        // SAFETY: it is the pointer that `watch` gave.
        return unsafe { &*settings.cast::<Settings>() }.note(text(database), &name, value);
    }
    ffi::SQLITE_OK
}

pub fn capture(db: &Db) -> Result<SessionState> {
    let dialect = DRIVER.dialect;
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
    let pragmas = db.settings.pragmas.borrow().clone();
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
