//! Runs the commands that read a catalog. Each reads all that it needs first, so no connection waits for the pager.

use std::io::Write;

use super::{Shell, describe};
use crate::error::{Error, Kind, Result};
use crate::exec::Stop;
use crate::front::console::output_error;
use crate::output::{Format, escape_controls};
use crate::syntax::{Show, Statement};
use crate::value::{Batch, Column, Type};

/// A part of a command's output.
pub enum Section {
    Rows { columns: Vec<&'static str>, rows: Vec<Vec<Option<String>>> },
    Lines(Vec<String>),
}

impl Shell {
    pub(super) async fn inspect(&self, reading: impl Future<Output = Result<Vec<Section>>>) -> Result<()> {
        let sections = self.stop.or(Box::pin(reading)).await;
        self.session.await_killed_connections().await;
        let sections = sections.map_err(|error| self.session.secrets.mask_error(error).without_place())?;
        // With a stop, closing the pager ends the output.
        self.terminal.begin_statement(self.format(), Some(Stop::default()));
        match self.print_sections(sections).await {
            Err(error) if error.kind() == Kind::OutputClosed => Ok(()),
            outcome => outcome,
        }
    }

    async fn print_sections(&self, sections: Vec<Section>) -> Result<()> {
        for section in sections {
            match section {
                Section::Rows { columns, rows } => {
                    let columns: Vec<_> = columns.into_iter().map(|name| Column::new(name, Type::TEXT)).collect();
                    let mut results = self.session.frontend.results();
                    results.begin(&columns).await?;
                    results.rows(Batch::of_text(columns.len(), rows)).await?;
                    results.finish()?;
                }
                Section::Lines(lines) => {
                    let text: String = lines.iter().map(|line| format!("{}\n", escape_controls(line))).collect();
                    self.terminal.clone().write_all(text.as_bytes()).map_err(output_error)?;
                }
            }
        }
        Ok(())
    }

    /// `\d` with an argument.
    pub(super) async fn describe(&mut self, argument: &str) -> Result<()> {
        let sql = format!("DESCRIBE {argument}");
        let Some(text) = self.split_sql(&sql)? else { return Ok(()) };
        // Lines of text around the rows would spoil a format that programs read.
        let is_for_people = matches!(self.format(), Format::Table | Format::TableIfItFits | Format::Vertical);
        match text.parse(&self.session.variables).map_err(Error::without_place)? {
            Statement::Show(Show::Columns(name)) if is_for_people => {
                self.inspect(describe::named(&self.session, &name)).await
            }
            Statement::Sql(_) if argument.contains(['*', '?']) => {
                let pattern = self.fill_in(argument)?;
                self.inspect(describe::matching(&self.session, &pattern)).await
            }
            _ => self.run_sql(&sql).await,
        }
    }
}
