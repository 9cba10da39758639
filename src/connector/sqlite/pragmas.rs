//! Tracks the pragmas that are set on a connection.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::rc::Rc;

use rusqlite::ffi;

/// These belong to the connection rather than to the file. `locking_mode` is left out, since it would block the other
/// connections.
const COPIED: [&str; 24] = [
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

/// The key is the database, if one was named, and the pragma.
pub type Pragmas = BTreeMap<(Option<String>, &'static str), String>;

/// An authorizer notes each pragma when it is set, because some cannot be read back.
pub struct PragmaTracker {
    read_only: bool,
    pragmas: RefCell<Pragmas>,
    handle: *mut ffi::sqlite3,
}

impl PragmaTracker {
    /// rusqlite's own authorizer would panic on any name that is not UTF-8.
    ///
    /// # Safety
    /// The connection must stay open, and on this thread, until the result is dropped.
    pub unsafe fn install(sqlite: &rusqlite::Connection, read_only: bool) -> Rc<Self> {
        // SAFETY: the `Rc` keeps its address, and `drop` takes the authorizer away before that is freed.
        unsafe {
            let tracker = Rc::new(Self { read_only, pragmas: RefCell::default(), handle: sqlite.handle() });
            ffi::sqlite3_set_authorizer(tracker.handle, Some(authorize), Rc::as_ptr(&tracker).cast_mut().cast());
            tracker
        }
    }

    pub fn pragmas(&self) -> Pragmas {
        self.pragmas.borrow().clone()
    }

    fn note(&self, database: Option<String>, name: &str, value: String) -> c_int {
        match COPIED.into_iter().find(|copied| copied.eq_ignore_ascii_case(name)) {
            Some("query_only") if self.read_only => return ffi::SQLITE_IGNORE,
            Some(name) => drop(self.pragmas.borrow_mut().insert((database, name), value)),
            None => {}
        }
        ffi::SQLITE_OK
    }
}

impl Drop for PragmaTracker {
    fn drop(&mut self) {
        // SAFETY: the caller of `install` keeps the connection open.
        unsafe { ffi::sqlite3_set_authorizer(self.handle, None, std::ptr::null_mut()) };
    }
}

unsafe extern "C" fn authorize(
    tracker: *mut c_void,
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
        // SAFETY: it is the pointer that `install` gave.
        return unsafe { &*tracker.cast::<PragmaTracker>() }.note(text(database), &name, value);
    }
    ffi::SQLITE_OK
}
