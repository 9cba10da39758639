//! The driver's errors as xdb's, and when a request is tried again.

use std::time::Duration;

use scylla::errors::{
    ConnectionError, ConnectionPoolError, ConnectionSetupRequestErrorKind, DbError, ExecutionError, MetadataError,
    NewSessionError, PrepareError, RequestAttemptError, UseKeyspaceError,
};

use crate::error::{Error, Kind};

/// A request that is safe to repeat is sent this many times at most. The pauses add up to about 20 seconds.
pub const ATTEMPTS: u32 = 8;
/// A lost connection gets fewer attempts, because the driver has already looked for another node.
const ATTEMPTS_WHILE_DISCONNECTED: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Retries {
    failures: u32,
    /// The first error is kept, because later attempts only find the pool empty, and do not say why.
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
                self.first_disconnect.get_or_insert(error);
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
    let in_doubt = matches!(server_error(&error), Some(DbError::WriteTimeout { .. } | DbError::WriteFailure { .. }));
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

/// Whether the server refused the request for its content.
pub fn is_invalid(error: &ExecutionError) -> bool {
    matches!(server_error(error), Some(DbError::Invalid))
}

fn server_error(error: &ExecutionError) -> Option<&DbError> {
    match error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(code, _)) => Some(code),
        _ => None,
    }
}

fn of_attempt(error: RequestAttemptError) -> Error {
    match error {
        RequestAttemptError::DbError(code, message) => of_server(&code, message),
        RequestAttemptError::BrokenConnectionError(error) => disconnected("the connection was lost", error),
        RequestAttemptError::UnableToAllocStreamId => Error::new(Kind::Transient, error),
        _ => Error::failed(error),
    }
}

fn of_server(code: &DbError, message: String) -> Error {
    let kind = match code {
        DbError::AuthenticationError => Kind::Login,
        DbError::Unavailable { .. }
        | DbError::Overloaded
        | DbError::IsBootstrapping
        | DbError::ReadTimeout { .. }
        | DbError::WriteTimeout { .. }
        | DbError::RateLimitReached { .. } => Kind::Transient,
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
            ConnectionSetupRequestErrorKind::MissingAuthentication => {
                return Error::new(Kind::Login, "the server wants a user name and a password");
            }
            _ => {}
        }
    }
    disconnected("cannot connect", error)
}

/// A node that misses a keepalive has stalled. The driver reports that to the request, or later as the pool's error.
fn disconnected(context: &str, cause: impl std::fmt::Display) -> Error {
    if cause.to_string().contains("keepalive") {
        return Error::new(Kind::Disconnected, "the connection stalled: the node stopped answering")
            .with_hint("check the network, or raise the link's stall_timeout");
    }
    Error::new(Kind::Disconnected, cause).context(context)
}
