//! Runs one of the user's statements on its server.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use super::context::Context;
use crate::connector::RowSink;
use crate::error::{Kind, Result};
use crate::plan::ServerStatement;
use crate::syntax::Effect;

/// How long a server gets to act on a cancel before its connection is given up.
const CANCEL_GRACE: Duration = Duration::from_secs(3);

/// The answer to a statement, and whether its effect is known.
pub struct Answer {
    pub rows_changed: Result<Option<u64>>,
    pub in_doubt: bool,
}

/// A stop cancels the statement and waits for the answer, which keeps the connection and leaves no doubt.
pub async fn run_on_server(statement: &ServerStatement, out: &mut dyn RowSink, context: &Context) -> Answer {
    let certain = |rows_changed| Answer { rows_changed, in_doubt: false };
    let answered = |rows_changed: Result<_>| Answer {
        in_doubt: rows_changed
            .as_ref()
            .is_err_and(|error| matches!(error.kind(), Kind::Disconnected | Kind::OutputClosed)),
        rows_changed,
    };
    let mut connection = match context.stop.or(statement.link.main()).await {
        Ok(connection) => connection,
        Err(error) => return certain(Err(error)),
    };
    let remote = connection.remote();
    let mut running = pin!(connection.run(&statement.sql, out));
    let effect = statement.written.effect();
    let reason = tokio::select! {
        biased;
        answer = &mut running => return answered(answer),
        reason = context.stop.stopped(), if effect != Effect::Commit => reason,
    };
    let cancel = async {
        if let Some(remote) = remote {
            // If the request does not get through, the time limit ends the wait.
            let _ = remote.cancel().await;
        }
    };
    match timeout(CANCEL_GRACE, async { tokio::join!(running, cancel).0 }).await {
        // A cancelled query can end early without an error, but a write that ends without one has happened.
        Ok(Ok(rows)) if effect != Effect::Query => certain(Ok(rows)),
        Ok(answer) => Answer { in_doubt: answered(answer).in_doubt, rows_changed: Err(reason) },
        Err(_) => Answer { rows_changed: Err(reason), in_doubt: true },
    }
}
