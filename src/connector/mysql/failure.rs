//! Turns the server's and the network's errors into xdb's. The server's error number decides the kind.

use std::io::{self, ErrorKind};

use sqlx::mysql::MySqlDatabaseError;

use crate::connector::tls;
use crate::error::{Error, Kind, Obstacle};

pub const UNKNOWN_DATABASE: u16 = 1049;
pub const DUPLICATE_KEY: u16 = 1062;
pub const SYNTAX_ERROR: u16 = 1064;
pub const CANNOT_CONVERT_STRING: u16 = 3854;
pub const UNKNOWN_THREAD: u16 = 1094;
pub const UNKNOWN_SYSTEM_TABLE: u16 = 1109;
pub const UNKNOWN_TABLE: u16 = 1146;
pub const INCOMPLETE_ROLLBACK: u16 = 1196;
pub const LOCK_WAIT_TIMEOUT: u16 = 1205;
const USER_LIMIT_REACHED: u16 = 1226;
pub const TRUNCATED: u16 = 1265;
const OPTION_PREVENTS_STATEMENT: u16 = 1290;
pub const NOT_PREPARABLE: u16 = 1295;
pub const UNKNOWN_SAVEPOINT: u16 = 1305;
pub const TOO_MANY_PREPARED: u16 = 1461;
pub const TRANSACTION_IN_PROGRESS: u16 = 1568;
pub const BULK_NEEDS_ROW_LOGGING: u16 = 4033;
pub const INTERRUPTED: u16 = 1317;
const READ_ONLY_MODE: u16 = 1836;
const TIDB_TRANSACTION_TOO_LARGE: u16 = 8004;

/// An error, with its number if the server sent it.
pub struct MySqlError {
    pub number: Option<u16>,
    pub error: Error,
}

pub type MySqlResult<T> = Result<T, MySqlError>;

impl MySqlError {
    pub fn sent(number: u16, state: Option<&str>, message: &str) -> Self {
        let mut error = Error::new(kind(number, state), describe(number, message));
        if is_connection_limit(number, message) {
            error = error.with_obstacle(Obstacle::ConnectionLimit);
        }
        Self { number: Some(number), error }
    }

    pub fn has_number(&self, numbers: &[u16]) -> bool {
        self.number.is_some_and(|number| numbers.contains(&number))
    }

    /// Whether the server refused the statement, and the connection is still usable.
    pub fn is_refusal(&self) -> bool {
        self.number.is_some() && self.error.kind() != Kind::Disconnected
    }

    /// Several options share one error number. An option's name is the same in every language of the server.
    pub fn is_read_only(&self) -> bool {
        let names_option = ["read-only", "read_only"].iter().any(|option| self.error.message().contains(option));
        self.has_number(&[READ_ONLY_MODE]) || (self.has_number(&[OPTION_PREVENTS_STATEMENT]) && names_option)
    }
}

/// Adds what holds only for xdb's own work, which can be repeated and cut into chunks.
pub fn own_work_error(mut failure: MySqlError) -> MySqlError {
    if failure.is_read_only() {
        failure.error = failure.error.with_obstacle(Obstacle::ReadOnly);
    } else if failure.has_number(&[TIDB_TRANSACTION_TOO_LARGE]) || failure.error.message().contains("_max_row_locks") {
        failure.error =
            failure.error.with_hint("the transaction is too large for the server; set a smaller chunk_rows");
    }
    failure
}

/// A `COMMIT` that fails may have gone through all the same, unless the error says that it was rolled back.
pub fn commit_error(failure: MySqlError) -> MySqlError {
    let was_refused = failure.is_read_only() || failure.has_number(&[TIDB_TRANSACTION_TOO_LARGE]);
    if was_refused || matches!(failure.error.kind(), Kind::Transient | Kind::BadRow) {
        return failure;
    }
    MySqlError { number: failure.number, error: failure.error.with_kind(Kind::Disconnected) }
}

/// Turns the server's refusal into `None`, for a query that some servers or accounts cannot run.
pub fn none_if_refused<T>(result: MySqlResult<T>) -> MySqlResult<Option<T>> {
    match result {
        Err(failure) if failure.is_refusal() => Ok(None),
        other => other.map(Some),
    }
}

impl From<Error> for MySqlError {
    fn from(error: Error) -> Self {
        Self { number: None, error }
    }
}

impl From<MySqlError> for Error {
    fn from(failure: MySqlError) -> Self {
        failure.error
    }
}

impl From<io::Error> for MySqlError {
    fn from(error: io::Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::UnexpectedEof => "the server closed it".to_owned(),
            _ => error.to_string(),
        };
        Error::new(Kind::Disconnected, format_args!("the connection was lost: {cause}")).into()
    }
}

pub fn describe(number: u16, message: &str) -> String {
    format!("{message} (error {number})")
}

/// Only a server that could not be reached is worth another try. A bad certificate or file stays bad.
pub fn login_error(error: sqlx::Error) -> Error {
    match error {
        _ if let Some(it) = server_error(&error) => MySqlError::sent(it.number(), it.code(), it.message()).error,
        sqlx::Error::Io(error) if tls::is_unknown_issuer(&error) => {
            Error::failed(error).with_hint(tls::authority_hint("ssl-ca"))
        }
        sqlx::Error::Io(error) if let Some(hint) = tls::mysql_hint(&error) => Error::failed(error).with_hint(hint),
        sqlx::Error::Io(error) => match error.kind() {
            ErrorKind::InvalidData | ErrorKind::NotFound | ErrorKind::PermissionDenied => Error::failed(error),
            ErrorKind::UnexpectedEof => Error::new(Kind::Disconnected, "the server closed the connection"),
            _ => Error::new(Kind::Disconnected, error),
        },
        other => Error::failed(other),
    }
}

fn server_error(error: &sqlx::Error) -> Option<&MySqlDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

/// The limits are the server's, every account's, and one account's. The last shares its number with hourly quotas.
fn is_connection_limit(number: u16, message: &str) -> bool {
    match number {
        1040 | 1203 => true,
        USER_LIMIT_REACHED => message.contains("'max_user_connections'"),
        _ => false,
    }
}

fn kind(number: u16, state: Option<&str>) -> Kind {
    let class = state.and_then(|state| state.get(..2));
    match number {
        1045 | 1698 => Kind::Login,
        // These are a lock timeout, a deadlock, a row changed since the snapshot, a cluster conflict, and a table
        // rebuilt since the snapshot.
        LOCK_WAIT_TIMEOUT | 1213 | 1020 | 3101 | 1412 => Kind::Transient,
        // MySQL does not describe a table to a transaction while an ALTER waits for that transaction.
        1684 => Kind::Transient,
        // TiDB has rolled the transaction back after a write conflict, a failed commit or a change of the schema.
        8002 | 8005 | 8022 | 8028 | 9007 => Kind::Transient,
        // TiDB could not reach its storage in time, so a commit may have gone through.
        8027 | 9003..=9005 => Kind::Disconnected,
        // The connection was killed, or was idle for too long. Class 08 has the network's errors and shutdown.
        1927 | 3169 | 4031 => Kind::Disconnected,
        // A proxy passes on a client library's errors when it loses its own connection. ProxySQL has two of its own.
        2000..=2999 | 9001..=9002 => Kind::Disconnected,
        _ if class == Some("08") => Kind::Disconnected,
        // An ambiguous column name has the class of integrity errors, but no row is at fault.
        1052 => Kind::Failed,
        // These are a truncated value, an invalid string, a row with no partition, a trigger's SIGNAL, a failed CHECK,
        // and a parameter that cannot be converted.
        TRUNCATED | 1366 | 1526 | 1644 | 3819 | 3988 | 3643 => Kind::BadRow,
        _ if matches!(class, Some("22" | "23")) => Kind::BadRow,
        _ => Kind::Failed,
    }
}
