//! The driver's errors as xdb's, sorted by SQLSTATE.

use sqlx::postgres::{PgDatabaseError, PgSeverity};

use crate::error::{Error, Kind};

pub fn from_server(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

pub fn translate(error: sqlx::Error) -> Error {
    let Some(server) = from_server(&error) else {
        // After anything but the server's own refusal, the place in the conversation is unknown.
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
    match server.hint() {
        Some(hint) => error.with_hint(hint),
        None => error,
    }
}

/// A pooler or a proxy may fail after the server has committed, so only the server's own refusal is a rollback.
pub fn translate_commit(error: sqlx::Error) -> Error {
    // Connection errors, an operator's intervention, system and internal errors.
    let says_nothing = |code: &str| ["08", "57", "58", "XX"].iter().any(|class| code.starts_with(class));
    let is_unknown = from_server(&error).is_some_and(|server| says_nothing(server.code()));
    let error = translate(error);
    if is_unknown { error.with_kind(Kind::Disconnected) } else { error }
}

/// For a statement that writes rows, where bad data is the fault of one of them.
pub fn translate_write(error: sqlx::Error) -> Error {
    // Data exceptions, constraints, check options, a trigger's RAISE, and a value too large for an index.
    let of_a_row = |code: &str| ["22", "23", "44", "P0001", "54000"].iter().any(|class| code.starts_with(class));
    let bad_row = from_server(&error).is_some_and(|server| of_a_row(server.code()));
    let error = translate(error);
    if bad_row { error.with_kind(Kind::BadRow) } else { error }
}

fn kind(error: &PgDatabaseError) -> Kind {
    match error.code() {
        "28P01" => Kind::Login,
        // Refusals at login: no such role or database, no privilege, a bad setting.
        "28000" | "3D000" | "42501" | "42704" | "22023" => Kind::Failed,
        _ if matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic) => Kind::Disconnected,
        // A pooler has lost its server, or the server itself does not know whether the statement took effect.
        "08000" | "08003" | "08006" | "08007" | "40003" => Kind::Disconnected,
        "08P01" if error.routine().is_none() => Kind::Disconnected,
        // A serialization failure, a deadlock, a lock timeout.
        "40001" | "40P01" | "55P03" => Kind::Transient,
        _ => Kind::Failed,
    }
}
