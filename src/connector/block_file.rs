//! Numbered blocks of bytes, which go to a temporary file once they outgrow a little memory.

use std::io::{Read, Seek, SeekFrom, Write};

use async_trait::async_trait;
use tempfile::SpooledTempFile;

use super::{RowSink, temporary_file_error};
use crate::error::Result;
use crate::value::Batch;

const IN_MEMORY: usize = 512 << 10;

pub struct BlockFile {
    file: SpooledTempFile,
    ends: Vec<u64>,
}

impl Default for BlockFile {
    fn default() -> Self {
        Self { file: SpooledTempFile::new(IN_MEMORY), ends: Vec::new() }
    }
}

impl BlockFile {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Returns the block's number.
    pub fn push(&mut self, block: &[u8]) -> Result<usize> {
        let start = self.bytes();
        self.file
            .seek(SeekFrom::Start(start))
            .and_then(|_| self.file.write_all(block))
            .map_err(temporary_file_error)?;
        self.ends.push(start + block.len() as u64);
        Ok(self.ends.len() - 1)
    }

    pub fn get(&mut self, number: usize) -> Result<Vec<u8>> {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        let mut block = vec![0; (self.ends[number] - start) as usize];
        self.file
            .seek(SeekFrom::Start(start))
            .and_then(|_| self.file.read_exact(&mut block))
            .map_err(temporary_file_error)?;
        Ok(block)
    }

    pub fn push_batch(&mut self, batch: &Batch) -> Result<usize> {
        let mut block = Vec::with_capacity(batch.size());
        batch.write_to(&mut block).map_err(temporary_file_error)?;
        self.push(&block)
    }

    pub fn batch(&mut self, number: usize) -> Result<Batch> {
        Batch::read_from(&mut self.get(number)?.as_slice()).map_err(temporary_file_error)
    }
}

#[async_trait]
impl RowSink for BlockFile {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.push_batch(&batch).map(drop)
    }
}
