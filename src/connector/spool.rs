//! Rows parked in an unnamed temporary file, for when a reader must finish before its rows can be used.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek};

use async_trait::async_trait;

use super::{RowSink, RowSource};
use crate::error::{Error, Result};
use crate::sync::blocking;
use crate::value::Batch;

pub struct Spool(BufWriter<File>);

pub struct Replay(BufReader<File>);

pub fn temporary_file_error(error: io::Error) -> Error {
    Error::failed(format_args!("temporary file in {}: {error}", std::env::temp_dir().display()))
}

impl Spool {
    pub fn new() -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile().map_err(temporary_file_error)?)))
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        blocking(|| batch.write_to(&mut self.0)).map_err(temporary_file_error)
    }

    pub fn replay(self) -> Result<Replay> {
        let mut file = blocking(|| self.0.into_inner()).map_err(|error| temporary_file_error(error.into_error()))?;
        file.rewind().map_err(temporary_file_error)?;
        Ok(Replay(BufReader::new(file)))
    }
}

impl Replay {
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
