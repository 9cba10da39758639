//! Rows parked in an unnamed temporary file, for when a reader must finish before its rows can be used.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek};

use async_trait::async_trait;

use super::{RowSink, RowSource};
use crate::error::{Error, Result};
use crate::sync::blocking;
use crate::value::Batch;

pub struct Spool {
    file: BufWriter<File>,
    rows: u64,
}

pub struct Replay(BufReader<File>);

pub fn temporary_file_error(error: io::Error) -> Error {
    Error::failed(format_args!("temporary file in {}: {error}", std::env::temp_dir().display()))
}

impl Spool {
    pub fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile().map_err(temporary_file_error)?), rows: 0 })
    }

    pub fn row_count(&self) -> u64 {
        self.rows
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        self.rows += batch.len() as u64;
        blocking(|| batch.write_to(&mut self.file)).map_err(temporary_file_error)
    }

    pub fn replay(self) -> Result<Replay> {
        let mut file = blocking(|| self.file.into_inner()).map_err(|error| temporary_file_error(error.into_error()))?;
        file.rewind().map_err(temporary_file_error)?;
        Ok(Replay(BufReader::new(file)))
    }
}

impl Replay {
    pub fn rewind(&mut self) -> Result<()> {
        self.0.rewind().map_err(temporary_file_error)
    }

    pub async fn send_to(mut self, out: &mut dyn RowSink) -> Result<()> {
        while let Some(batch) = self.next().await? {
            out.rows(batch).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl RowSink for Spool {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.push(&batch)
    }
}

#[async_trait]
impl RowSource for Replay {
    async fn next(&mut self) -> Result<Option<Batch>> {
        let read = || {
            if self.0.fill_buf()?.is_empty() {
                return Ok(None);
            }
            Batch::read_from(&mut self.0).map(Some)
        };
        blocking(read).map_err(temporary_file_error)
    }
}
