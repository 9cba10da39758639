//! `--verbose`: prints each statement that a connector sends. The connectors emit them as `tracing` events. Without
//! `--verbose` nothing subscribes to those, so they cost nothing.

use std::sync::{Mutex, OnceLock};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::messages::Messages;
use crate::connector::SQL_LOG_TARGET;
use crate::error::{Error, Result};
use crate::output::escape_controls;
use crate::session::{Secrets, WeakSecrets, grouped};
use crate::sync::lock;
use crate::syntax::mask_for_display;

/// A longer statement, such as a batch of rows, is cut here.
const MAX_SQL_CHARS: usize = 2000;

/// It is set only under `--verbose`.
static LOG: OnceLock<SqlPrinter> = OnceLock::new();

tokio::task_local! {
    /// Names the flow, the task and the run that the current Tokio task works for.
    static SENDER: Messages;
}

struct SqlPrinter {
    messages: Messages,
    sessions: Mutex<Vec<(WeakSecrets, Messages)>>,
}

/// Turns the log on for the whole process. Call it once, before any session is made.
pub fn enable(messages: Messages) -> Result<()> {
    let log = LOG.get_or_init(|| SqlPrinter { messages, sessions: Mutex::default() });
    tracing::subscriber::set_global_default(SqlSubscriber(log)).map_err(Error::failed)
}

/// Has the log mask these secrets, including those that the session finds later, for as long as the session lives.
pub fn add_session(secrets: &Secrets, messages: &Messages) {
    let Some(log) = LOG.get() else { return };
    let mut sessions = lock(&log.sessions);
    sessions.retain(|(secrets, _)| secrets.upgrade().is_some());
    sessions.push((secrets.downgrade(), messages.clone()));
}

/// The SQL that `work` sends is logged with the flow and the run of `messages`.
pub fn in_flow<F: Future>(messages: Messages, work: F) -> impl Future<Output = F::Output> {
    SENDER.scope(messages, work)
}

/// The SQL that `work` sends is logged with this task of the caller's flow.
pub fn in_task<F: Future>(task: &str, work: F) -> impl Future<Output = F::Output> + use<F> {
    let flow = LOG.get().map(SqlPrinter::sender).unwrap_or_default();
    SENDER.scope(flow.for_task(task), work)
}

impl SqlPrinter {
    /// No lock is held while it writes, because the write may block.
    fn print(&self, link: &str, sql: &str) {
        // An event does not say which session sent it, so the secrets of all of them are masked.
        let mut sql = sql.to_owned();
        for (secrets, _) in self.live_sessions() {
            sql = secrets.mask(&sql);
        }
        // The cut comes after the masking, which could miss what is left of a secret that was cut in two.
        self.sender().sql(link, &escape_controls(&shorten(mask_for_display(&sql))));
    }

    /// SQL from another thread or Tokio task has no [`SENDER`]. Its flow is still known if only one is running.
    fn sender(&self) -> Messages {
        if let Ok(messages) = SENDER.try_with(Messages::clone) {
            return messages;
        }
        match self.live_sessions().as_slice() {
            [(_, first), others @ ..] if others.iter().all(|(_, other)| other.flow() == first.flow()) => first.clone(),
            _ => self.messages.clone(),
        }
    }

    fn live_sessions(&self) -> Vec<(Secrets, Messages)> {
        let sessions = lock(&self.sessions);
        sessions.iter().filter_map(|(secrets, messages)| Some((secrets.upgrade()?, messages.clone()))).collect()
    }
}

fn shorten(sql: String) -> String {
    let Some((end, _)) = sql.char_indices().nth(MAX_SQL_CHARS) else { return sql };
    let left_out = sql[end..].chars().count() as u64;
    format!("{}… ({} more characters)", &sql[..end], grouped(left_out))
}

struct SqlSubscriber(&'static SqlPrinter);

impl Subscriber for SqlSubscriber {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target() == SQL_LOG_TARGET
    }

    fn event(&self, event: &Event<'_>) {
        if self.enabled(event.metadata()) {
            let mut fields = SqlFields::default();
            event.record(&mut fields);
            self.0.print(&fields.link, &fields.sql);
        }
    }

    // No span is enabled, so there is nothing to keep about one.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct SqlFields {
    link: String,
    sql: String,
}

impl Visit for SqlFields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "link" => value.clone_into(&mut self.link),
            "sql" => value.clone_into(&mut self.sql),
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
