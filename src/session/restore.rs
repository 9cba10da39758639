//! What a finished statement leaves in its session. The journal stores it, and a resumed run restores it by value.

use std::sync::Arc;

use serde_json::Value;

use super::zones::Time;
use super::{Outcome, Session};
use crate::connector::{Link, SessionState};
use crate::error::{Error, Result};
use crate::journal::StatementRecord;
use crate::syntax::{Statement, mask_passwords};

/// A `LET`'s value as the journal holds it. The first release stored no time.
#[derive(serde::Deserialize)]
struct Assigned(Option<String>, #[serde(default)] Option<Time>);

impl Session {
    /// The value of a `LET`, or the settings of a link that the statement changed. Secrets are taken out.
    pub fn effect_to_store(&self, statement: &Statement, outcome: &Outcome) -> Option<Value> {
        let mut effect = match statement {
            Statement::Let { name, .. } => {
                serde_json::json!([self.variables.assigned.get(name)?, self.variables.times.get(name)])
            }
            _ => storable_state(outcome.changed_session.as_ref()?.state()?)?,
        };
        self.secrets.redact_all(&mut effect);
        Some(effect)
    }

    /// Takes the place of running a statement that an earlier process finished. `links` are those that it uses.
    pub async fn restore(
        &mut self,
        statement: &Statement,
        mut earlier: StatementRecord,
        links: &[Arc<Link>],
    ) -> Result<()> {
        let unreadable =
            |error| Error::failed(format_args!("the run journal holds a value that cannot be read: {error}"));
        if let Some(effect) = &mut earlier.effect {
            self.secrets.restore(effect, &self.variables).map_err(|error| error.context("cannot resume"))?;
        }
        self.add_to_totals(statement, earlier.counts);
        self.copies.note(statement, earlier.counts.rows_rejected, &self.links);
        match (statement, earlier.effect, links.first()) {
            (Statement::Use { link, database }, ..) => self.use_link(link, database.as_ref()).await,
            (Statement::Let { name, expression }, None, _) => self.assign(name, expression).await,
            (Statement::Let { name, .. }, Some(value), _) => {
                let Assigned(value, time) = serde_json::from_value(value).map_err(unreadable)?;
                self.variables.assign_time(name, value, time);
                Ok(())
            }
            (_, Some(state), Some(link)) => link.adopt_state(serde_json::from_value(state).map_err(unreadable)?).await,
            _ => self.declare(statement),
        }
    }
}

/// Settings that hold a password stay out of the journal, and then the run cannot be resumed on that link.
fn storable_state(mut state: SessionState) -> Option<Value> {
    if state.statements.iter().any(|sql| mask_passwords(sql) != *sql) {
        state = SessionState { statements: Vec::new(), private: Some("a setting that holds a password".to_owned()) };
    }
    serde_json::to_value(state).ok()
}
