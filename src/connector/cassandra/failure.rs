//! The driver's errors as xdb's, and when a request is tried again.

use std::io::ErrorKind;
use std::time::Duration;

use scylla::errors::{
    BrokenConnectionError, BrokenConnectionErrorKind, ConnectionError, ConnectionPoolError,
    ConnectionSetupRequestErrorKind, DbError, ExecutionError, FrameHeaderParseError, MetadataError, NewSessionError,
    PrepareError, RequestAttemptError, UseKeyspaceError,
};

use super::version;
use crate::connector::tls;
use crate::error::{Error, Kind};

/// A request that is safe to repeat is sent this many times at most. The pauses add up to about 20 seconds.
pub const ATTEMPTS: u32 = 8;
/// A lost connection gets fewer attempts, because the driver has already looked for another node.
const ATTEMPTS_WHILE_DISCONNECTED: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const CONNECTION_LOST: &str = "the connection was lost";

// The protocol has no codes for the causes below, so only the server's words tell them apart.
const TOO_MANY_TOMBSTONES: &str = "READ_TOO_MANY_TOMBSTONES";
const TTL_TOO_LONG: &str = "exceeds maximum supported expiration date";
/// The node could not read the role or its permissions from their replicas.
const ROLES_UNAVAILABLE: [&str; 2] = ["Unable to perform authentication", "Unable to perform authorization"];
const UNKNOWN_NAME: [&str; 3] = ["does not exist", "unconfigured table", "Undefined column"];
/// These refuse a write whatever its row holds.
const NO_FAULT_OF_THE_ROW: [&str; 4] =
    [TTL_TOO_LONG, "Guardrail user_timestamps", "Guardrail write_consistency_levels", "Guardrail replica_disk_usage"];

#[derive(Clone, Default)]
pub struct Retries {
    failures: u32,
    /// The first error that has a cause is kept, because later attempts may only find the pool empty.
    first_disconnect: Option<Error>,
}

impl Retries {
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Pauses before the next attempt, or returns the error if there is to be none.
    pub async fn pause(&mut self, error: Error) -> Result<(), Error> {
        self.failures += 1;
        match error.kind() {
            Kind::Transient if self.failures < ATTEMPTS => {}
            Kind::Transient => return Err(error.context(format_args!("gave up after {ATTEMPTS} attempts"))),
            Kind::Disconnected if self.failures < ATTEMPTS_WHILE_DISCONNECTED => {
                if error.message() != CONNECTION_LOST {
                    self.first_disconnect.get_or_insert(error);
                }
            }
            Kind::Disconnected => return Err(self.first_disconnect.take().unwrap_or(error)),
            _ => return Err(error),
        }
        tokio::time::sleep((FIRST_PAUSE * (1 << (self.failures - 1))).mul_f64(0.6 + 0.4 * fastrand::f64())).await;
        Ok(())
    }
}

/// Translates the error of a request that is safe to repeat, even if it has taken effect.
pub fn of_request(error: ExecutionError) -> Error {
    match error {
        ExecutionError::LastAttemptError(error) => of_attempt(error),
        ExecutionError::PrepareError(error) => of_prepare(error),
        ExecutionError::ConnectionPoolError(error) => of_pool(error),
        ExecutionError::EmptyPlan => Error::new(Kind::Disconnected, "no node of the cluster can be reached"),
        ExecutionError::RequestTimeout(_) => Error::new(Kind::Disconnected, error),
        _ => Error::failed(error),
    }
}

/// Translates the error of a user's write, such as a counter update, which must not be repeated if it may have taken
/// effect.
pub fn of_statement(error: ExecutionError) -> Error {
    let in_doubt =
        matches!(server_error(&error), Some((DbError::WriteTimeout { .. } | DbError::WriteFailure { .. }, _)));
    let error = of_request(error);
    if in_doubt {
        error
            .with_kind(Kind::Disconnected)
            .with_hint("the write may still take effect; check the data before you run it again")
    } else {
        error
    }
}

pub fn of_prepare(error: PrepareError) -> Error {
    match error {
        PrepareError::AllAttemptsFailed { first_attempt } => of_attempt(first_attempt),
        PrepareError::ConnectionPoolError(error) => of_pool(error),
        _ => Error::failed(error),
    }
}

pub fn of_connect(error: NewSessionError) -> Error {
    match error {
        NewSessionError::MetadataError(MetadataError::ConnectionPoolError(error)) => of_pool(error),
        _ => Error::new(Kind::Disconnected, error).context("cannot connect"),
    }
}

pub fn of_use(error: UseKeyspaceError) -> Error {
    match error {
        UseKeyspaceError::RequestError(error) => of_attempt(error),
        _ => Error::failed(error),
    }
}

/// Whether the server refused a write for the content of its rows.
pub fn is_about_rows(error: &ExecutionError) -> bool {
    let Some((DbError::Invalid, message)) = server_error(error) else { return false };
    !NO_FAULT_OF_THE_ROW.iter().any(|words| message.contains(words))
}

/// Whether the node knows no such keyspace, table or column.
pub fn is_unknown_name(error: &ExecutionError) -> bool {
    let Some((DbError::Invalid, message)) = server_error(error) else { return false };
    UNKNOWN_NAME.iter().any(|words| message.contains(words))
}

/// Whether a read passed more tombstones than the server allows for one page.
pub fn hit_tombstone_limit(error: &ExecutionError) -> bool {
    matches!(server_error(error), Some((DbError::ReadFailure { .. }, message)) if message.contains(TOO_MANY_TOMBSTONES))
}

fn server_error(error: &ExecutionError) -> Option<(&DbError, &str)> {
    match error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(code, message)) => Some((code, message)),
        _ => None,
    }
}

fn of_attempt(error: RequestAttemptError) -> Error {
    match error {
        RequestAttemptError::DbError(code, message) => of_server(&code, message),
        RequestAttemptError::BrokenConnectionError(error) => match error.downcast_ref() {
            // The request came just after the connection broke. The next attempt learns the cause from the pool.
            Some(BrokenConnectionErrorKind::ChannelError) => Error::new(Kind::Disconnected, CONNECTION_LOST),
            _ => disconnected(CONNECTION_LOST, error),
        },
        RequestAttemptError::UnableToAllocStreamId => Error::new(Kind::Transient, error),
        _ => Error::failed(error),
    }
}

fn of_server(code: &DbError, message: String) -> Error {
    let kind = match code {
        DbError::Invalid if message.contains(TTL_TOO_LONG) => {
            return Error::failed(message).with_hint("shorten the TTL, or the table's default_time_to_live");
        }
        DbError::ReadFailure { .. } if message.contains(TOO_MANY_TOMBSTONES) => {
            return Error::failed(message).with_hint(
                "too many deleted rows or cells lie side by side; compact the table, or raise tombstone_failure_threshold",
            );
        }
        DbError::AuthenticationError | DbError::Unauthorized
            if ROLES_UNAVAILABLE.iter().any(|words| message.starts_with(words)) =>
        {
            Kind::Transient
        }
        DbError::AuthenticationError => Kind::Login,
        DbError::Unavailable { .. }
        | DbError::Overloaded
        | DbError::IsBootstrapping
        | DbError::ReadTimeout { .. }
        | DbError::WriteTimeout { .. }
        | DbError::RateLimitReached { .. } => Kind::Transient,
        // A replica fails in this way while it stops, or has not yet heard of a new table.
        DbError::ReadFailure { .. } | DbError::WriteFailure { .. } => Kind::Transient,
        _ => Kind::Failed,
    };
    Error::new(kind, message)
}

fn of_pool(error: ConnectionPoolError) -> Error {
    let ConnectionPoolError::Broken { last_connection_error: error } = error else {
        return Error::new(Kind::Disconnected, error);
    };
    if let ConnectionError::ConnectionSetupRequestError(setup) = &error {
        match setup.get_error() {
            ConnectionSetupRequestErrorKind::DbError(code, message) => return of_server(code, message.clone()),
            ConnectionSetupRequestErrorKind::StartAuthSessionError(message) => return Error::failed(message),
            ConnectionSetupRequestErrorKind::MissingAuthentication => {
                return Error::new(Kind::Login, "the server wants a user name and a password");
            }
            ConnectionSetupRequestErrorKind::BrokenConnection(broken) if speaks_older_protocol(broken) => {
                return version::too_old("2.1 or older");
            }
            _ => {}
        }
    }
    // Only a node that could not be reached is worth another try. A bad certificate stays bad.
    match &error {
        ConnectionError::IoError(cause) if tls::is_unknown_issuer(cause) => {
            Error::failed(cause).context("cannot connect").with_hint(tls::authority_hint("sslrootcert"))
        }
        ConnectionError::IoError(cause) if cause.kind() == ErrorKind::InvalidData => {
            Error::failed(cause).context("cannot connect")
        }
        _ => disconnected("cannot connect", &error),
    }
}

fn speaks_older_protocol(error: &BrokenConnectionError) -> bool {
    matches!(
        error.downcast_ref(),
        Some(BrokenConnectionErrorKind::FrameHeaderParseError(FrameHeaderParseError::VersionNotSupported(1..=3)))
    )
}

/// A node that misses a keepalive has stalled. The driver reports that to the request, or later as the pool's error.
fn disconnected(context: &str, cause: impl std::fmt::Display) -> Error {
    if cause.to_string().contains("keepalive") {
        return Error::new(Kind::Disconnected, "the connection stalled: the node stopped answering")
            .with_hint("check the network, or raise the link's stall_timeout");
    }
    Error::new(Kind::Disconnected, cause).context(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_last_attempt_reports_the_first_known_cause() {
        let broken = |kind: BrokenConnectionErrorKind| of_attempt(BrokenConnectionError::from(kind).into());
        let stalled = BrokenConnectionErrorKind::KeepaliveTimeout(std::net::Ipv4Addr::LOCALHOST.into());
        let no_node = || of_request(ExecutionError::EmptyPlan);
        let mut retries = Retries::default();
        for error in [broken(BrokenConnectionErrorKind::ChannelError), broken(stalled), no_node()] {
            retries.pause(error).await.unwrap();
        }
        let error = retries.pause(no_node()).await.unwrap_err();
        assert_eq!(error.message(), "the connection stalled: the node stopped answering");
    }
}
