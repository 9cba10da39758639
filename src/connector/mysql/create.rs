//! Runs xdb's own `CREATE TABLE` statements.

use super::explicit_defaults::EXPLICIT_DEFAULTS;
use super::session::Session;
use super::statement::Statement;
use crate::error::{Kind, Result};

impl Session {
    pub async fn run_create_table(&mut self, sql: &str) -> Result<()> {
        let was_off = match self.enable_explicit_defaults().await {
            Ok(was_off) => was_off,
            Err(failure) if !failure.is_refusal() => return Err(failure.error),
            Err(failure) if declares_not_null_timestamp(sql, &self.current_dialect()) => {
                let error = failure.error.context(
                    "the server would add ON UPDATE to a timestamp NOT NULL column, and xdb cannot turn that off",
                );
                return Err(
                    error.with_hint(format!("turn {EXPLICIT_DEFAULTS} on in the server, or create the table yourself"))
                );
            }
            Err(_) => false,
        };
        let created = self.run_statement(sql, &mut Vec::new()).await;
        if was_off && !created.as_ref().is_err_and(|error| error.kind() == Kind::Disconnected) {
            self.disable_explicit_defaults().await?;
        }
        created.map(drop)
    }
}

/// This works only for a statement that xdb rendered, in which every name is quoted.
pub fn declares_not_null_timestamp(sql: &str, dialect: &crate::syntax::Dialect) -> bool {
    let statement = Statement::new(sql, dialect);
    let words: Vec<_> = statement.tokens().filter(|token| token.starts_with(char::is_alphabetic)).collect();
    words.windows(2).any(|pair| pair == ["timestamp", "NOT"])
}
