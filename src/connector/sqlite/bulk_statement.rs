//! A prepared statement that binds its parameters without copying them. rusqlite has SQLite copy each text and blob,
//! which takes a quarter of a bulk insert's time.

use std::ffi::{CStr, CString, c_int};
use std::ptr::null_mut;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result, ffi};

pub struct BulkStatement<'a> {
    sqlite: &'a Connection,
    /// The pointer is valid until the drop. The statement has no parameter bound between calls.
    raw: *mut ffi::sqlite3_stmt,
}

impl<'a> BulkStatement<'a> {
    /// `sql` must be one statement that returns no rows: SQLite silently ignores a second one.
    pub fn prepare(sqlite: &'a Connection, sql: &str) -> Result<Self> {
        let sql = CString::new(sql)?;
        let mut statement = Self { sqlite, raw: null_mut() };
        // SAFETY: the connection is open for as long as the statement borrows it.
        let code =
            unsafe { ffi::sqlite3_prepare_v2(sqlite.handle(), sql.as_ptr(), -1, &mut statement.raw, null_mut()) };
        statement.check_code(ffi::SQLITE_OK, code).map(|()| statement)
    }

    /// Returns the number of rows changed.
    pub fn execute<'v>(&mut self, values: impl Iterator<Item = Result<ValueRef<'v>>>) -> Result<u64> {
        // SAFETY: the values outlive this call, and the statement lets go of them before it returns.
        unsafe {
            let outcome = (1..)
                .zip(values)
                .try_for_each(|(position, value)| self.check_code(ffi::SQLITE_OK, self.bind(position, value?)))
                .and_then(|()| self.check_code(ffi::SQLITE_DONE, ffi::sqlite3_step(self.raw)));
            ffi::sqlite3_reset(self.raw);
            ffi::sqlite3_clear_bindings(self.raw);
            outcome.map(|()| self.sqlite.changes())
        }
    }

    /// # Safety
    /// The value must live until the bindings are cleared.
    unsafe fn bind(&self, position: c_int, value: ValueRef<'_>) -> c_int {
        let raw = self.raw;
        let borrowed = ffi::SQLITE_STATIC();
        // An empty slice may point at nothing, and C may look there.
        let start = |bytes: &[u8]| if bytes.is_empty() { c"".as_ptr() } else { bytes.as_ptr().cast() };
        unsafe {
            match value {
                ValueRef::Null => ffi::sqlite3_bind_null(raw, position),
                ValueRef::Integer(int) => ffi::sqlite3_bind_int64(raw, position, int),
                ValueRef::Real(double) => ffi::sqlite3_bind_double(raw, position, double),
                ValueRef::Text(text) => ffi::sqlite3_bind_text64(
                    raw,
                    position,
                    start(text),
                    text.len() as u64,
                    borrowed,
                    ffi::SQLITE_UTF8 as u8,
                ),
                ValueRef::Blob(blob) => {
                    ffi::sqlite3_bind_blob64(raw, position, start(blob).cast(), blob.len() as u64, borrowed)
                }
            }
        }
    }

    fn check_code(&self, wanted: c_int, code: c_int) -> Result<()> {
        if code == wanted {
            return Ok(());
        }
        // SAFETY: the message is never null, and is copied before the next call on the connection.
        let message = unsafe { CStr::from_ptr(ffi::sqlite3_errmsg(self.sqlite.handle())) };
        Err(Error::SqliteFailure(ffi::Error::new(code), Some(message.to_string_lossy().into_owned())))
    }
}

impl Drop for BulkStatement<'_> {
    fn drop(&mut self) {
        // SAFETY: it is finalized only here, and SQLite ignores the null of a failed `prepare`.
        unsafe { ffi::sqlite3_finalize(self.raw) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_type_and_length_and_a_failure_leaves_the_statement_usable() {
        let sqlite = Connection::open_in_memory().unwrap();
        sqlite.execute_batch("CREATE TABLE t (v UNIQUE)").unwrap();
        let mut insert = BulkStatement::prepare(&sqlite, "INSERT INTO t VALUES (?), (?)").unwrap();
        let mut pair = |values: [ValueRef<'_>; 2]| insert.execute(values.into_iter().map(Ok));
        assert_eq!(pair([ValueRef::Text(b""), ValueRef::Blob(b"")]), Ok(2));
        let duplicate = pair([ValueRef::Integer(7), ValueRef::Text(b"")]).unwrap_err();
        assert_eq!(duplicate.sqlite_error_code(), Some(rusqlite::ErrorCode::ConstraintViolation));
        assert_eq!(duplicate.to_string(), "UNIQUE constraint failed: t.v");
        assert_eq!(pair([ValueRef::Text(&b"a\0bc"[..3]), ValueRef::Null]), Ok(2));
        let stored = "SELECT group_concat(typeof(v) || ':' || hex(v), ' ' ORDER BY rowid) FROM t";
        assert_eq!(sqlite.query_row(stored, [], |row| row.get(0)), Ok("text: blob: text:610062 null:".to_owned()));
        assert!(BulkStatement::prepare(&sqlite, "INSERT INTO missing VALUES (?)").is_err());
    }
}
