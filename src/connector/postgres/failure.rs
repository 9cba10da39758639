//! The driver's errors as xdb's, with the kind chosen by SQLSTATE.

use sqlx::postgres::{PgDatabaseError, PgSeverity};

use crate::error::{Error, Kind, Obstacle};

pub fn from_server(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

pub fn translate(error: sqlx::Error) -> Error {
    let Some(server) = from_server(&error) else {
        // After anything but the server's own refusal, the state of the protocol is unknown.
        return match error {
            sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
                Error::new(Kind::Disconnected, "the connection was lost: the server closed it")
            }
            other => Error::new(Kind::Disconnected, format_args!("the connection was lost: {other}")),
        };
    };
    let error = match server.detail() {
        Some(detail) => Error::new(kind(server), format_args!("{}: {detail}", server.message())),
        None => Error::new(kind(server), server.message()),
    };
    let error = match server.code() {
        "53300" => error.with_obstacle(Obstacle::ConnectionLimit),
        "25006" => error.with_obstacle(Obstacle::ReadOnly),
        _ => error,
    };
    match server.hint() {
        Some(hint) => error.with_hint(hint),
        None => error,
    }
}

/// A pooler or a proxy may fail after the server has committed, so only the server's own refusal is a rollback.
pub fn translate_commit(error: sqlx::Error) -> Error {
    // These are connection errors, an operator's intervention, system errors and internal errors.
    let is_unknown = has_code(&error, &["08", "57", "58", "XX"]);
    let error = translate(error);
    if is_unknown { error.with_kind(Kind::Disconnected) } else { error }
}

/// Translates the error of a statement that writes rows, where bad data is the fault of one of them.
pub fn translate_write(error: sqlx::Error) -> Error {
    // These are data exceptions, constraints, check options, a trigger's RAISE, and a value too large for an index.
    let bad_row = has_code(&error, &["22", "23", "44", "P0001", "54000"]);
    let error = translate(error);
    if bad_row { error.with_kind(Kind::BadRow) } else { error }
}

/// Whether the server sent a SQLSTATE that starts with one of these.
pub fn has_code(error: &sqlx::Error, prefixes: &[&str]) -> bool {
    from_server(error).is_some_and(|server| prefixes.iter().any(|prefix| server.code().starts_with(prefix)))
}

/// An error that already names a link came from a sink or a source, and is about that link's connection.
pub fn is_own_connection_lost(error: &Error) -> bool {
    error.kind() == Kind::Disconnected && error.link().is_none()
}

fn kind(error: &PgDatabaseError) -> Kind {
    match error.code() {
        "28P01" => Kind::Login,
        // The server refuses a login with these: no such role or database, no privilege, a bad setting.
        "28000" | "3D000" | "42501" | "42704" | "22023" => Kind::Failed,
        _ if matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic) => Kind::Disconnected,
        // A pooler has lost its server, or the server itself does not know whether the statement took effect.
        "08000" | "08003" | "08006" | "08007" | "40003" => Kind::Disconnected,
        "08P01" if error.routine().is_none() => Kind::Disconnected,
        // These are a serialization failure, a deadlock and a lock timeout.
        "40001" | "40P01" | "55P03" => Kind::Transient,
        // A server is read-only for a short while during a switchover.
        "25006" => Kind::Transient,
        _ => Kind::Failed,
    }
}
