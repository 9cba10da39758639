//! `OPTIMIZE TABLE`.

use super::failure::{LOCK_WAIT_TIMEOUT, none_if_refused};
use super::record::Record;
use super::session::{Purpose, Session};
use crate::error::{Error, Result};

/// While a rebuild waits for its lock, every other use of the table waits behind it.
const LOCK_WAIT_SECONDS: u32 = 3;
const LOCK_WAIT_HINT: &str = "another transaction is using the table; try again when it has ended";

/// Finds the failure that is reported in a row of `OPTIMIZE`, `ANALYZE`, `REPAIR` or `CHECK TABLE`.
pub fn reported_error(record: &Record) -> Option<Error> {
    let kind = record.text("Msg_type");
    let text = record.text("Msg_text");
    let failed = kind.eq_ignore_ascii_case("error") || (kind == "status" && text == "Operation failed");
    failed.then(|| Error::failed(format_args!("{} of {} failed: {text}", record.text("Op"), record.text("Table"))))
}

impl Session {
    pub async fn optimize_table(&mut self, sql: &str) -> Result<()> {
        if self.in_transaction {
            return Err(Error::failed("OPTIMIZE TABLE would commit the open transaction").with_hint("run COMMIT first"));
        }
        self.apply_settings(Purpose::Internal).await?;
        let usual: u64 =
            self.client.query_row("SELECT @@lock_wait_timeout usual").await?.number("usual").unwrap_or(86_400);
        let was_off = none_if_refused(self.enable_explicit_defaults().await)? == Some(true);
        let result = self.client.query(&format!("SET lock_wait_timeout = {LOCK_WAIT_SECONDS}; {sql}")).await;
        if result.as_ref().err().is_none_or(|failure| failure.is_refusal()) {
            self.client.execute(&format!("SET lock_wait_timeout = {usual}")).await?;
            if was_off {
                self.disable_explicit_defaults().await?;
            }
        }
        let error = match result {
            Ok(records) => records.iter().find_map(reported_error),
            Err(failure) if failure.has_number(&[LOCK_WAIT_TIMEOUT]) => {
                return Err(failure.error.with_hint(LOCK_WAIT_HINT));
            }
            Err(failure) => return Err(failure.error),
        };
        match error {
            // A row of the result has no error number.
            Some(error) if error.message().contains("Lock wait timeout") => Err(error.with_hint(LOCK_WAIT_HINT)),
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
