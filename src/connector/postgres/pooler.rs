//! Connections through a pooler such as PgBouncer.
//!
//! xdb's settings, snapshots and cancels need a backend that belongs to one connection alone. So a pooler that shares
//! backends between transactions is refused. Even a session pooler gives a backend to another client once xdb has
//! disconnected, so xdb marks its own.

use std::pin::pin;
use std::time::Duration;

use sqlx::Row;

use super::failure::translate;
use super::literal::quote;
use super::options::Server;
use super::wire::Wire;
use crate::error::{Error, Result};

/// A pooler does not pass the login's settings on to the server. It applies them with `SET`, or finds them in place.
pub const IS_POOLED: &str = "EXISTS (SELECT FROM pg_settings WHERE name IN ('application_name', 'DateStyle', 'TimeZone') AND source <> 'client')";

/// On a busy pool that picks backends at random, a round misses the sharing one time in four at most.
const ROUNDS: usize = 8;
/// A second connection that has no answer after this long is in the pooler's queue.
const QUEUED_AFTER: Duration = Duration::from_secs(1);

/// The server cuts `application_name` after 63 bytes.
const LONGEST_NAME: usize = 63;
const TAG_START: &str = " #";
const TAG_DIGITS: usize = 12;

/// The end of a connection's `application_name`. A pooler keeps that setting for each client, so a backend has the
/// tag only while it serves this connection.
#[derive(Clone)]
pub struct Tag(String);

impl Tag {
    pub fn random() -> Self {
        Self(format!("{TAG_START}{:0TAG_DIGITS$x}", fastrand::u64(..1 << (4 * TAG_DIGITS))))
    }

    /// Returns a condition on a backend's activity.
    pub fn is_present(&self) -> String {
        format!("application_name LIKE {}", quote(&format!("%{}", self.0)))
    }

    /// Returns the statement that adds the tag to this `application_name`, unless it is there.
    pub fn add_to(&self, name: &str) -> Option<String> {
        if name.ends_with(&self.0) {
            return None;
        }
        // A name that was copied from another connection ends with that one's tag.
        let name = match name.rsplit_once(TAG_START) {
            Some((start, tag)) if tag.len() == TAG_DIGITS => start,
            _ => name,
        };
        let name = &name[..name.floor_char_boundary(LONGEST_NAME - self.0.len())];
        Some(format!("SET application_name TO {}", quote(&format!("{name}{}", self.0))))
    }
}

/// Refuses a pooler that shares backends. This changes no setting, since another client would get it.
pub async fn require_session_mode(connection: &mut Wire, server: &Server) -> Result<()> {
    let mut other = server.log_in().await?;
    if shares_backends(connection, &mut other).await? {
        let error = Error::failed(
            "the connection pooler is in transaction or statement mode, where xdb's settings and cancels would reach \
             other clients",
        );
        return Err(error.with_hint("connect to the server directly, or through a pool with pool_mode = session"));
    }
    Ok(())
}

/// No pooler tells a client its mode. So two connections take turns, and compare the backends that they get.
async fn shares_backends(connection: &mut Wire, other: &mut Wire) -> Result<bool> {
    let own = backend(connection).await?;
    for _ in 0..ROUNDS {
        let mut asking = pin!(backend(other));
        let answer = tokio::time::timeout(QUEUED_AFTER, &mut asking).await;
        if backend(connection).await? != own {
            return Ok(true);
        }
        let answer = match answer {
            Ok(answer) => answer,
            Err(_) => match tokio::time::timeout(QUEUED_AFTER, asking).await {
                Ok(answer) => answer,
                // The pool is full. Only a connection that owns its backend gets an answer ahead of the queue.
                Err(_) => return Ok(false),
            },
        };
        if answer? == own {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A pool may have several servers, whose process ids can be equal.
async fn backend(connection: &mut Wire) -> Result<String> {
    let row = connection.fetch_one("SELECT pg_backend_pid() || ' ' || extract(epoch FROM pg_postmaster_start_time())");
    row.await.map_err(translate)?.try_get(0).map_err(translate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_tag_and_fits_the_servers_limit() {
        let tag = Tag(" #00000000000a".to_owned());
        let set = |name: &str| Some(format!("SET application_name TO '{name} #00000000000a'"));
        assert_eq!(tag.add_to("job #7"), set("job #7"));
        assert_eq!(tag.add_to("xdb #00000000000b"), set("xdb"));
        assert_eq!(tag.add_to(&"x".repeat(63)), set(&"x".repeat(49)));
        assert_eq!(tag.add_to("xdb #00000000000a"), None);
    }
}
