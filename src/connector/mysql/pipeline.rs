//! Sends each bulk statement before the server has answered the last, so that the server never waits for the network.
//!
//! The statement behind a failed one runs all the same, and the failure may have ended the transaction. So this is done
//! only in xdb's own transaction and with autocommit off, where that statement can always be rolled back.

use super::failure::{MySqlError, MySqlResult};
use super::insert::{Insert, Undo};
use super::method::Method;
use super::payload::{Payload, Statement, check_count};
use super::row_buffer::{RowBuffer, Rows};
use super::session::Session;
use super::settings::Settings;
use crate::connector::{Transaction, Written};
use crate::error::{Kind, Result};

impl Session {
    /// Warnings can be read only before the next statement has run.
    pub fn can_pipeline(&self, insert: &Insert<'_>, method: &Method) -> bool {
        matches!(method, Method::Bulk)
            && self.in_transaction
            && self.owns_transaction
            && insert.write.table.transactional
            && insert.undo == Undo::ByCaller
            && !insert.may_warn()
    }

    /// Returns the first statement that is no bulk statement, if there is one.
    pub async fn send_pipelined(
        &mut self,
        insert: &mut Insert<'_>,
        (values, mut rows): (Vec<u8>, Rows),
        buffer: &mut RowBuffer<'_>,
        written: &mut Written,
    ) -> MySqlResult<Result<Option<Statement>>> {
        self.change_settings(Settings { autocommit: false, ..self.applied_settings.clone() }, None).await?;
        let (sql, limit) = (insert.sql(1), self.limit(insert, &Method::Bulk));
        let statement = self.client.find_or_prepare(&sql).await?;
        self.client.start_bulk(&statement, &sql, values).await?;
        loop {
            let gathered = buffer.next(limit, &mut self.insert_sizer).await;
            let (behind, rest) = match gathered.and_then(|it| Statement::of(insert.write, it, &Method::Bulk, true)) {
                Ok(Some(Statement { payload: Payload::Bulk(values), rows })) => {
                    self.client.start_bulk(&statement, &sql, values).await?;
                    (Some(rows), Ok(None))
                }
                rest => (None, rest),
            };
            let outcome = self.client.finish_bulk().await.and_then(|done| Ok(check_count(insert, done, rows.count)?));
            if let Err(mut failure) = outcome {
                if behind.is_some() {
                    failure = self.settle_statement_behind(failure).await?;
                }
                return Err(self.locate_failure(insert, rows, true, failure).await);
            }
            written.written += rows.count as u64;
            match behind {
                Some(next) => rows = next,
                None => return Ok(rest),
            }
        }
    }

    /// Returns the first failure, unless something worse has happened since.
    async fn settle_statement_behind(&mut self, first: MySqlError) -> MySqlResult<MySqlError> {
        if first.error.kind() == Kind::Disconnected {
            return Err(first);
        }
        let is_bad_row = |failure: &MySqlError| failure.error.kind() == Kind::BadRow;
        match self.client.finish_bulk().await {
            Err(second) if !second.is_refusal() || (is_bad_row(&first) && !is_bad_row(&second)) => return Err(second),
            // A refused row leaves the transaction open, and the caller takes back both statements.
            _ if is_bad_row(&first) => return Ok(first),
            _ => {}
        }
        // The second statement may have begun a new transaction, which would pass for the old one.
        self.control_transaction(Transaction::Rollback).await.map_err(|error| error.with_kind(Kind::Disconnected))?;
        self.rolled_back = true;
        Ok(first)
    }
}
