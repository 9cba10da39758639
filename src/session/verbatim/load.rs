//! Splits a verbatim script as it arrives, and hands its statements to a link's loader.

use std::ops::Range;

use super::input::{Input, count_lines};
use super::output::Output;
use crate::connector::{CopyData, ScriptLoader, ScriptSink, ScriptStatement};
use crate::error::{Error, Result};
use crate::syntax::{Part, StatementKind, Unsplit, VerbatimSplitter, mask_echoes};

/// The loader gets at most this many statements at once.
const MAX_GROUP: usize = 1024;
/// A password is looked for in this much of a failed statement.
const SEARCHED_BYTES: usize = 64 << 10;

pub struct Load<'a> {
    pub input: Input,
    pub splitter: VerbatimSplitter,
    pub loader: &'a mut dyn ScriptLoader,
    pub output: &'a mut Output,
    /// The script is read and split, and nothing is sent.
    pub is_dry_run: bool,
}

/// Statements that can run together, because none but the last can change how the rest of the script is split.
struct Group {
    /// The ranges are in the input's remaining text.
    statements: Vec<(Range<usize>, StatementKind)>,
    /// How many bytes of that text the group takes.
    length: usize,
    then: Result<Next>,
}

enum Next {
    Split,
    ReadMore,
    Copy(Vec<u8>),
    Connect(String),
}

impl Load<'_> {
    pub async fn run(mut self) -> Result<()> {
        loop {
            let group = self.next_group();
            self.run_statements(&group.statements).await?;
            self.input.consume(group.length);
            match group.then? {
                Next::Split => {}
                Next::ReadMore if self.input.rest().is_all => return Ok(()),
                Next::ReadMore => self.input.read_more().await?,
                Next::Copy(sql) => self.copy(&sql).await?,
                Next::Connect(_) if self.is_dry_run => {}
                Next::Connect(database) => self.loader.connect_to(&database).await?,
            }
        }
    }

    fn next_group(&mut self) -> Group {
        let rules = self.loader.rules();
        let rest = self.input.rest();
        let mut statements = Vec::new();
        let mut length = 0;
        let mut line = self.input.line;
        let then = loop {
            self.output.line = line;
            let start = length;
            let (part, taken) = match self.splitter.next(Unsplit { text: &rest.text[start..], ..rest }, &rules) {
                Ok(Some(cut)) => cut,
                Ok(None) => break Ok(Next::ReadMore),
                Err(error) => break Err(error),
            };
            length += taken;
            match part {
                Part::Nothing => {}
                Part::Connect(database) => break Ok(Next::Connect(database)),
                Part::Statement { length, kind: StatementKind::CopyIn } => {
                    break Ok(Next::Copy(rest.text[start..start + length].to_vec()));
                }
                Part::Statement { length, kind } => {
                    statements.push((start..start + length, kind));
                    self.output.pending_lines.push_back(line);
                    if kind != StatementKind::ChangesRows || statements.len() == MAX_GROUP {
                        break Ok(Next::Split);
                    }
                }
            }
            line += count_lines(&rest.text[start..length]);
        };
        Group { statements, length, then }
    }

    async fn run_statements(&mut self, statements: &[(Range<usize>, StatementKind)]) -> Result<()> {
        if self.is_dry_run {
            return statements.iter().try_for_each(|_| self.output.statement_done(0));
        }
        let text = self.input.rest().text;
        let statements: Vec<_> =
            statements.iter().map(|(range, kind)| ScriptStatement { sql: &text[range.clone()], kind: *kind }).collect();
        let Err(error) = self.loader.run(&statements, self.output).await else { return Ok(()) };
        let Some(failed) = statements.get(statements.len() - self.output.pending_lines.len()) else {
            return Err(error);
        };
        let sql = String::from_utf8_lossy(&failed.sql[..failed.sql.len().min(SEARCHED_BYTES)]);
        Err(error.map_text(|message| mask_echoes(message, &sql)))
    }

    async fn copy(&mut self, sql: &[u8]) -> Result<()> {
        let first_line = self.input.line;
        let mut rows = self.input.copy_data();
        if self.is_dry_run {
            while rows.next().await?.is_some() {}
            return self.output.statement_done(0);
        }
        let result = self.loader.copy_in(sql, &mut rows, self.output).await;
        if let Some(row) = result.as_ref().err().and_then(Error::row) {
            self.output.line = first_line.saturating_add(row as usize);
        }
        result
    }
}
