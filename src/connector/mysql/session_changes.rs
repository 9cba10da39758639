//! Tracks what the user's statements have changed on a connection, where the server has no list of it.

use std::collections::BTreeSet;

use super::statement::{Statement, unquote};
use crate::connector::TablePath;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
}

#[derive(Default)]
pub struct SessionChanges {
    pub table_locks: bool,
    pub temporary_tables: Vec<TablePath>,
    pub variables: BTreeSet<String>,
    /// The words of `SET` statements. Another setting that is not the global one is the server's doing, and the
    /// account may not be allowed to copy it.
    set_words: BTreeSet<String>,
    /// A routine or prepared statement has run, and may have changed any setting.
    unseen_changes: bool,
    pub role: Option<String>,
    /// `SET timestamp` has stopped the session's clock.
    pub fixed_clock: bool,
}

impl SessionChanges {
    pub fn note(&mut self, statement: &Statement<'_>, outcome: Outcome) {
        if statement.sql.contains('@') {
            self.note_variables(statement);
        }
        if statement.has_verb(&["SET"]) {
            let words = statement.tokens().filter(|token| !token.ends_with('\''));
            let names = words.filter_map(|word| word.trim_start_matches("@@").rsplit('.').next());
            self.set_words.extend(names.map(|name| unquote(name).to_lowercase()));
        }
        self.unseen_changes |= statement.hides_statements();
        if outcome == Outcome::Failed {
            return;
        }
        let begins = statement.is(&["BEGIN"]) || statement.starts_with(&["START", "TRANSACTION"]);
        if begins || statement.has_verb(&["UNLOCK"]) {
            self.table_locks = false;
        } else if statement.has_verb(&["LOCK", "FLUSH"])
            && (statement.has_token("LOCK") || statement.has_token("EXPORT"))
        {
            self.table_locks = true;
        } else if statement.starts_with(&["SET", "ROLE"]) {
            self.role = Some(statement.sql.to_owned());
        }
    }

    /// Whether the connection may have something that a new one would not get.
    pub fn has_private_data(&self) -> bool {
        self.table_locks || !self.temporary_tables.is_empty()
    }

    pub fn may_have_set_any(&self) -> bool {
        self.unseen_changes || !self.set_words.is_empty()
    }

    pub fn may_have_set(&self, name: &str) -> bool {
        let of_transactions = name.starts_with("tx_") || name.starts_with("transaction_");
        self.unseen_changes
            || self.set_words.contains(name)
            || (of_transactions && self.set_words.contains("transaction"))
    }

    fn note_variables(&mut self, statement: &Statement<'_>) {
        let names =
            statement.tokens().filter_map(|token| token.strip_prefix('@')).filter(|name| !name.starts_with('@'));
        self.variables.extend(names.map(|name| unquote(name).to_lowercase()));
    }
}
