//! Streams the rows of a prepared read.

use super::client::Reply;
use super::decoder::Decoder;
use super::failure::MySqlResult;
use super::session::Session;
use super::types::is_timestamp;
use crate::connector::{Read, RowSink};
use crate::value::Batch;

impl Session {
    /// The caller must have applied xdb's own settings.
    pub async fn stream(&mut self, read: &Read, out: &mut dyn RowSink) -> MySqlResult<()> {
        // The zone is loaded even if there are helpers: a key literal made from a row needs the repeated hours.
        let zone = if read.columns.iter().any(is_timestamp) { Some(self.zone().await?) } else { None };
        let mut decoder = Decoder::new(read, zone);
        let mut batch = Batch::new(read.columns.len());
        let mut replies = self.client.send(&read.sql, decoder.protocol).await?;
        while let Some(reply) = replies.next().await? {
            let Reply::Row(row) = reply else { continue };
            let mut passed = decoder.push(row, &mut batch);
            if passed.is_ok() && batch.is_full() {
                passed = out.rows(batch.take()).await;
            }
            if let Err(error) = passed {
                replies.cancel_and_drain().await;
                self.client.clear_pending_kill().await;
                return Err(error.into());
            }
        }
        self.report_warnings(read, decoder.saw_zero_date, out).await?;
        if !batch.is_empty() {
            out.rows(batch).await?;
        }
        Ok(())
    }
}
