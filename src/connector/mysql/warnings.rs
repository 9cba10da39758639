//! What the server's warnings say about a read. A query only warns of much that a `DELETE` or an `INSERT` refuses.

use std::sync::atomic::Ordering;

use super::failure::{self, Attempt};
use super::session::Session;
use super::statement::Statement;
use super::temporal::is_all_zeros;
use super::wire::Warning;
use crate::connector::{Read, RowSink};
use crate::error::{Error, Result};

/// A value or the result was cut: by GROUP_CONCAT, by max_allowed_packet, by ROWS EXAMINED.
const CUT_SHORT: [u16; 3] = [1260, 1301, 1931];
const WRONG_VALUE: u16 = 1292;
/// The server went on with a guess in place of a value: it was out of range, cut, no number or date, divided by zero,
/// not in the character set, or not JSON.
const GUESSED: [u16; 18] =
    [1264, 1265, WRONG_VALUE, 1300, 1365, 1366, 1367, 1411, 1441, 1525, 1916, 1917, 1918, 3156, 4035, 4036, 4037, 4038];
const MAX_NOTICES: usize = 3;

impl Session {
    pub async fn report_warnings(&mut self, read: &Read, saw_zero_date: bool, out: &mut dyn RowSink) -> Attempt<()> {
        // MariaDB keeps an earlier statement's warnings until another one uses a table.
        if !Statement::new(&read.sql, &self.rules()).mentions("FROM") && !saw_zero_date {
            return Ok(());
        }
        let warnings = self.wire.warnings().await?;
        if self.applied.max_error_count == 0 && (read.is_strict || read.is_computed) {
            self.refuse_unlisted_warnings().await?;
        }
        check(&warnings, read.is_strict, saw_zero_date)?;
        for warning in &warnings {
            if read.warnings_shown.fetch_add(1, Ordering::Relaxed) < MAX_NOTICES {
                out.notice(&warning.to_string());
            }
        }
        Ok(())
    }

    async fn refuse_unlisted_warnings(&mut self) -> Attempt<()> {
        if self.wire.record("SHOW COUNT(*) WARNINGS").await?.at(0).is_some_and(|count| count == "0") {
            return Ok(());
        }
        let error = Error::failed("the query gave warnings, and the server does not list them");
        Err(error.with_hint("raise the server's max_error_count above 0").into())
    }
}

fn check(warnings: &[Warning], is_strict: bool, saw_zero_date: bool) -> Result<()> {
    for warning in warnings {
        let reason = failure::describe(warning.number, &warning.message);
        if saw_zero_date && is_zeroed_date(warning) {
            let error = Error::failed(format_args!("the server replaced a date with zeros: {reason}"));
            return Err(error.with_hint("run SET sql_mode = 'ALLOW_INVALID_DATES' on that link first"));
        }
        if CUT_SHORT.contains(&warning.number) {
            return Err(Error::failed(format_args!("the server cut the result short: {reason}")));
        }
        if is_strict && warning.level != "Note" && GUESSED.contains(&warning.number) {
            let error = Error::failed(format_args!("the server had to guess at a value in the condition: {reason}"));
            return Err(error.with_hint("compare text with text, such as status = '0', and dates with valid dates"));
        }
    }
    Ok(())
}

/// Under a strict mode, MySQL puts 0000-00-00 for a date such as 2020-00-15 in a query's temporary table.
fn is_zeroed_date(warning: &Warning) -> bool {
    let quoted = warning.message.strip_prefix("Incorrect date").and_then(|rest| rest.split('\'').nth(1));
    warning.number == WRONG_VALUE
        && warning.message.contains(" for column ")
        && quoted.is_some_and(|date| !is_all_zeros(date))
}
