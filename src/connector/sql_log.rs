//! Reports each statement that a connector sends, as a `tracing` event. `--verbose` subscribes to these events.

use std::sync::Arc;

/// The target of the events. Their fields are `link` and `sql`.
pub const SQL_LOG_TARGET: &str = "xdb::sql";

#[derive(Clone, Debug, Default)]
pub struct SqlLog {
    link: Arc<str>,
}

impl SqlLog {
    pub fn for_link(name: &str) -> Self {
        Self { link: name.into() }
    }

    /// Call it just before the statement is sent, so that one which never returns is in the log too. Bound values are
    /// the user's rows, and are never logged.
    pub fn record(&self, sql: &str) {
        tracing::debug!(target: SQL_LOG_TARGET, link = &*self.link, sql);
    }
}
