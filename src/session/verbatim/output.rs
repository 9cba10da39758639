//! What a verbatim script's statements give: their result sets, their counts of rows, and their warnings.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;

use super::warnings::Warnings;
use crate::connector::{RowSink, ScriptSink};
use crate::error::{Error, Place, Result};
use crate::exec::Meter;
use crate::journal::Counts;
use crate::session::Results;
use crate::value::{Batch, Column};

pub struct Output {
    file: Arc<str>,
    results: Box<dyn Results>,
    meter: Arc<Meter>,
    warnings: Warnings,
    /// The line of each statement that was handed to the link and has not ended yet.
    pub pending_lines: VecDeque<usize>,
    /// The line that the work has reached, while no statement is pending.
    pub line: usize,
    pub statements_done: u64,
}

impl Output {
    pub fn new(file: &str, results: Box<dyn Results>, meter: Arc<Meter>) -> Self {
        let warnings = Warnings::default();
        Self {
            file: file.into(),
            results,
            meter,
            warnings,
            pending_lines: VecDeque::new(),
            line: 1,
            statements_done: 0,
        }
    }

    fn current_line(&self) -> usize {
        self.pending_lines.front().copied().unwrap_or(self.line)
    }

    /// Puts the error at the current line. A dump's line holds the user's data, so it is not shown.
    pub fn locate(&self, error: Error) -> Error {
        error.at(Place { file: self.file.clone(), line: self.current_line(), column: 1, excerpt: String::new() })
    }

    pub fn report_repeated_warnings(&mut self) {
        for text in self.warnings.summary() {
            self.results.notice(&format!("{}: {text}", self.file));
        }
    }
}

#[async_trait]
impl RowSink for Output {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.results.begin(columns).await
    }

    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.results.rows(batch).await
    }

    fn notice(&mut self, text: &str) {
        if self.warnings.count(text) {
            let line = self.current_line();
            self.results.notice(&format!("{}:{line}: {text}", self.file));
        }
    }
}

impl ScriptSink for Output {
    fn statement_done(&mut self, changed_rows: u64) -> Result<()> {
        self.pending_lines.pop_front();
        self.statements_done += 1;
        self.meter.advance(changed_rows);
        self.meter.commit(Counts { rows_written: changed_rows, ..Counts::default() });
        self.results.finish()
    }
}
