//! `OPTIMIZE TABLE`.

use super::failure::{LOCK_WAIT_TIMEOUT, unless_refused};
use super::session::{Purpose, Session};
use super::wire::Record;
use crate::error::{Error, Result};

/// While a rebuild waits for its lock, every other use of the table waits behind it.
const LOCK_WAIT_SECONDS: u32 = 3;

/// The failure in a row of `OPTIMIZE`, `ANALYZE`, `REPAIR` or `CHECK TABLE`.
pub fn reported_error(record: &Record) -> Option<Error> {
    let (kind, text) = (record.text("Msg_type"), record.text("Msg_text"));
    let failed = kind.eq_ignore_ascii_case("error") || (kind == "status" && text == "Operation failed");
    failed.then(|| Error::failed(format_args!("{} of {} failed: {text}", record.text("Op"), record.text("Table"))))
}

impl Session {
    pub async fn rebuild(&mut self, sql: &str) -> Result<()> {
        if self.in_transaction {
            return Err(Error::failed("OPTIMIZE TABLE would commit the open transaction").with_hint("run COMMIT first"));
        }
        self.settle_for(Purpose::Own).await?;
        let usual: u64 = self.wire.record("SELECT @@lock_wait_timeout usual").await?.number("usual").unwrap_or(86_400);
        let was_off = unless_refused(self.begin_explicit_defaults().await)? == Some(true);
        let attempt = self.wire.records(&format!("SET lock_wait_timeout = {LOCK_WAIT_SECONDS}; {sql}")).await;
        if attempt.as_ref().err().is_none_or(|failure| failure.is_refusal()) {
            self.wire.execute(&format!("SET lock_wait_timeout = {usual}")).await?;
            if was_off {
                self.end_explicit_defaults().await?;
            }
        }
        let (error, timed_out) = match attempt {
            Ok(records) => match records.iter().find_map(reported_error) {
                Some(error) => (error.clone(), error.message().contains("Lock wait timeout")),
                None => return Ok(()),
            },
            Err(failure) => (failure.error.clone(), failure.is(&[LOCK_WAIT_TIMEOUT])),
        };
        Err(if timed_out {
            error.with_hint("another transaction is using the table; try again when it has ended")
        } else {
            error
        })
    }
}
