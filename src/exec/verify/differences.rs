//! The file that `differences` names: a line for each missing or extra row, and for each value that differs.

use std::path::Path;
use std::sync::Arc;

use super::{DifferenceSink, Found, KINDS};
use crate::connector::{RowSource, Spool};
use crate::error::Result;
use crate::exec::rejects::row_json;
use crate::files::{Destination, Direction, FileOptions};
use crate::plan::Verification;
use crate::value::checksum::RowEncoder;
use crate::value::{Batch, Column, Type, Value};

const COLUMNS: [&str; 6] = ["table", "difference", "key", "column", "left", "right"];

/// The lines wait in a temporary file, so the user's file is replaced only by a complete list.
pub struct DifferenceFile {
    destination: Destination,
    lines: Spool,
    batch: Batch,
}

/// Adds the differences of one comparison.
pub struct DifferenceLines {
    pub file: DifferenceFile,
    plan: Arc<Verification>,
    table: Option<String>,
    encoders: [RowEncoder; 2],
}

impl DifferenceFile {
    pub fn new(path: &Path) -> Result<Self> {
        let path = path.to_string_lossy().into_owned();
        let destination = Destination {
            options: FileOptions::new(&path, Direction::Write, None, &[])?,
            path,
            columns: COLUMNS.map(|name| Column::new(name, Type::TEXT)).to_vec(),
            zone: jiff::tz::TimeZone::UTC,
            leniency: Default::default(),
        };
        destination.check()?;
        Ok(Self { destination, lines: Spool::new()?, batch: Batch::new(COLUMNS.len()) })
    }

    pub fn for_comparison(self, plan: &Arc<Verification>) -> DifferenceLines {
        let table = plan.sides[0].source.server().and_then(|server| Some(server.table.as_ref()?.path.name.clone()));
        DifferenceLines { file: self, plan: plan.clone(), table, encoders: super::encoders(plan) }
    }

    pub fn add_line(&mut self, cells: [Option<&str>; 6]) -> Result<()> {
        self.batch.push_row(cells.map(|cell| cell.map_or(Value::Null, Value::Text)));
        if self.batch.is_full() { self.lines.push(&self.batch.take()) } else { Ok(()) }
    }

    pub async fn publish(mut self) -> Result<()> {
        self.lines.push(&self.batch)?;
        let mut writer = self.destination.create()?;
        let mut lines = self.lines.replay()?;
        while let Some(batch) = lines.next().await? {
            writer = writer.write(batch).await?.0;
        }
        writer.publish().await.map(drop)
    }
}

impl DifferenceSink for DifferenceLines {
    fn add(&mut self, kind: usize, rows: [Option<Found>; 2]) -> Result<()> {
        let names: Vec<_> = self.plan.sides[0].columns().map(|column| column.name.as_str()).collect();
        let Some(any) = rows.iter().flatten().next() else { return Ok(()) };
        let key_names = self.plan.key.iter().map(|cell| names[*cell]);
        let key = (!self.plan.key.is_empty())
            .then(|| row_json(key_names, &any.cells.clone().select_columns(&self.plan.key), 0).to_string());
        let (table, kind, key) = (self.table.as_deref(), Some(KINDS[kind]), key.as_deref());
        let [Some(left), Some(right)] = &rows else {
            let [left, right] =
                rows.each_ref().map(|row| row.as_ref().map(|row| row_json(&names, &row.cells, 0).to_string()));
            return self.file.add_line([table, kind, key, None, left.as_deref(), right.as_deref()]);
        };
        let [ours, theirs] = &mut self.encoders;
        let (ours, theirs) = (ours.encode(left.cells.row(0)), theirs.encode(right.cells.row(0)));
        for (cell, _) in ours.cells().zip(theirs.cells()).enumerate().filter(|(_, (ours, theirs))| ours != theirs) {
            let [left, right] =
                [left, right].map(|row| Some(row.cells.get(0, cell)).filter(|it| !it.is_null()).map(Value::to_text));
            self.file.add_line([table, kind, key, Some(names[cell]), left.as_deref(), right.as_deref()])?;
        }
        Ok(())
    }
}
