//! Turns `explicit_defaults_for_timestamp` on for one statement. While it is off, creating or rebuilding a table gives
//! a `timestamp NOT NULL` column a default, and makes each update of a row overwrite its value.

use super::failure::MySqlResult;
use super::session::Session;

pub const EXPLICIT_DEFAULTS: &str = "explicit_defaults_for_timestamp";

impl Session {
    /// Returns whether the setting was off.
    pub async fn enable_explicit_defaults(&mut self) -> MySqlResult<bool> {
        self.diagnostics.stale = true;
        if self.client.query_row(&format!("SELECT @@{EXPLICIT_DEFAULTS} explicit LIMIT 1")).await?.flag("explicit") {
            return Ok(false);
        }
        self.client.execute(&format!("SET SESSION {EXPLICIT_DEFAULTS} = 1")).await?;
        Ok(true)
    }

    pub async fn disable_explicit_defaults(&mut self) -> MySqlResult<()> {
        self.diagnostics.stale = true;
        self.client.execute(&format!("SET SESSION {EXPLICIT_DEFAULTS} = 0")).await.map(drop)
    }
}
