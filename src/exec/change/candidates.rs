//! Runs a query of the embedded engine to its end, and keeps its rows in a temporary file.

use async_trait::async_trait;

use crate::connector::{Replay, RowSink, RowSource, Spool};
use crate::error::Result;
use crate::exec::context::Context;
use crate::plan::EngineChange;
use crate::query::Query;
use crate::value::{Batch, Value};

/// The keys that matched before any row was locked, in the order of their text.
pub struct Candidates {
    rows: Replay,
    /// Rows that were read from the file, and not yet handed out.
    pending: Batch,
    /// The keys up to this one were dealt with by an earlier process.
    after: Option<String>,
}

struct Spooler<'a> {
    spool: Spool,
    context: &'a Context,
}

#[async_trait]
impl RowSink for Spooler<'_> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.spool.push(&batch)
    }

    fn notice(&mut self, text: &str) {
        self.context.notice(text);
    }
}

pub async fn spooled(query: &Query, context: &Context) -> Result<Replay> {
    let mut spooler = Spooler { spool: Spool::new()?, context };
    query.run(&mut spooler).await?;
    spooler.spool.replay()
}

/// The row without the text of its key, which comes first.
pub fn without_key_text(rows: Batch) -> Batch {
    let columns: Vec<usize> = (1..rows.width()).collect();
    rows.select_columns(&columns)
}

impl Candidates {
    pub async fn find(engine: &EngineChange, after: Option<String>, context: &Context) -> Result<Self> {
        let rows = context.stop.or(spooled(&*engine.queries.candidates, context)).await?;
        Ok(Self { rows, pending: Batch::default(), after })
    }

    /// Returns at most `count` keys, and the text of the last of them.
    pub async fn take(&mut self, count: usize) -> Result<Option<(Batch, String)>> {
        while self.pending.len() < count
            && let Some(rows) = self.rows.next().await?
        {
            let is_new = |row: &usize| self.after.as_deref().is_none_or(|after| *rows.get(*row, 0).to_text() > *after);
            let new_rows: Vec<usize> = (0..rows.len()).filter(is_new).collect();
            if self.pending.is_empty() {
                self.pending = Batch::new(rows.width());
            }
            new_rows.into_iter().for_each(|row| self.pending.push_row(rows.row(row)));
        }
        let count = count.min(self.pending.len());
        let Some(last) = count.checked_sub(1).map(|row| Value::to_text(self.pending.get(row, 0))) else {
            return Ok(None);
        };
        let keys = self.pending.select_rows(0..count);
        self.pending = self.pending.select_rows(count..self.pending.len());
        Ok(Some((without_key_text(keys), last)))
    }
}

#[async_trait]
impl RowSource for Candidates {
    async fn next(&mut self) -> Result<Option<Batch>> {
        Ok(self.rows.next().await?.map(without_key_text))
    }
}
