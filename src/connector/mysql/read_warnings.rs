//! Checks the server's warnings after a read. Much that a `DELETE` or an `INSERT` refuses is only a warning in a query.

use std::sync::atomic::Ordering;

use super::failure::{self, MySqlResult};
use super::record::Warning;
use super::session::Session;
use super::statement::Statement;
use super::temporal::is_all_zeros;
use crate::connector::{Read, RowSink};
use crate::error::{Error, Result};

/// A value or the result was truncated: by GROUP_CONCAT, by max_allowed_packet, by ROWS EXAMINED.
const TRUNCATED_RESULT: [u16; 3] = [1260, 1301, 1931];
const WRONG_VALUE: u16 = 1292;
/// The server went on with a substitute for a value that was out of range, truncated, no number or date, divided by
/// zero, not in the character set, or not JSON.
const INVALID_VALUE: [u16; 18] =
    [1264, 1265, WRONG_VALUE, 1300, 1365, 1366, 1367, 1411, 1441, 1525, 1916, 1917, 1918, 3156, 4035, 4036, 4037, 4038];
const MAX_NOTICES: usize = 3;

impl Session {
    pub async fn report_warnings(
        &mut self,
        read: &Read,
        saw_zero_date: bool,
        out: &mut dyn RowSink,
    ) -> MySqlResult<()> {
        // MariaDB keeps an earlier statement's warnings until another one uses a table.
        if !Statement::new(&read.sql, &self.current_dialect()).has_token("FROM") && !saw_zero_date {
            return Ok(());
        }
        let warnings = self.client.warnings().await?;
        if self.applied_settings.max_error_count == 0 && (read.is_strict || read.is_computed) {
            self.refuse_unlisted_warnings().await?;
        }
        check(&warnings, read, saw_zero_date)?;
        for warning in &warnings {
            if read.warnings_shown.fetch_add(1, Ordering::Relaxed) < MAX_NOTICES {
                out.notice(&warning.to_string());
            }
        }
        Ok(())
    }

    async fn refuse_unlisted_warnings(&mut self) -> MySqlResult<()> {
        if self.client.query_row("SHOW COUNT(*) WARNINGS").await?.at(0).is_some_and(|count| count == "0") {
            return Ok(());
        }
        let error = Error::failed("the query gave warnings, which xdb cannot check because max_error_count is 0");
        Err(error.with_hint("raise the server's max_error_count above 0").into())
    }
}

fn check(warnings: &[Warning], read: &Read, saw_zero_date: bool) -> Result<()> {
    for warning in warnings {
        let reason = failure::describe(warning.number, &warning.message);
        if saw_zero_date && is_zeroed_date(warning) {
            let error = Error::failed(format_args!("the server replaced a date with zeros: {reason}"));
            return Err(error.with_hint("run SET sql_mode = 'ALLOW_INVALID_DATES' on that link first"));
        }
        if TRUNCATED_RESULT.contains(&warning.number) {
            return Err(Error::failed(format_args!("the server truncated the result: {reason}")));
        }
        if read.is_strict && warning.level != "Note" && INVALID_VALUE.contains(&warning.number) {
            let error = Error::failed(format_args!(
                "the server could not convert a value, so the condition may select the wrong rows: {reason}"
            ));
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
