//! One digest for all the rows of a table, in whatever order and however many parts they are read.

use std::fmt;
use std::ops::AddAssign;

use async_trait::async_trait;

use crate::connector::RowSink;
use crate::error::Result;
use crate::value::Batch;
use crate::value::checksum::{RowChecksum, RowEncoder, checksum};

/// The checksums are added, so a row that is there twice counts twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableDigest {
    pub rows: u64,
    sum: u128,
}

impl AddAssign for TableDigest {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.sum = self.sum.wrapping_add(other.sum);
    }
}

/// The journal stores this text.
impl fmt::Display for TableDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:032x}", self.rows, self.sum)
    }
}

impl TableDigest {
    pub fn add(&mut self, row: RowChecksum) {
        *self += Self { rows: 1, sum: u128::from_be_bytes(row) };
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (rows, sum) = text.split_once(' ')?;
        Some(Self { rows: rows.parse().ok()?, sum: u128::from_str_radix(sum, 16).ok()? })
    }
}

/// Takes rows into a digest, and passes them on. Without an encoder, it only counts them.
pub struct Digester<'a> {
    pub encoder: Option<RowEncoder>,
    /// The cells that count.
    pub cells: &'a [usize],
    pub digest: TableDigest,
    pub out: Option<&'a mut dyn RowSink>,
}

#[async_trait]
impl RowSink for Digester<'_> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.digest.rows += batch.len() as u64;
        if let Some(encoder) = &mut self.encoder {
            for row in 0..batch.len() {
                let hash = checksum(encoder.encode(self.cells.iter().map(|cell| batch.get(row, *cell))).bytes);
                self.digest.sum = self.digest.sum.wrapping_add(u128::from_be_bytes(hash));
            }
        }
        match &mut self.out {
            Some(out) => out.rows(batch).await,
            None => Ok(()),
        }
    }

    fn notice(&mut self, text: &str) {
        if let Some(out) = &mut self.out {
            out.notice(text);
        }
    }
}
