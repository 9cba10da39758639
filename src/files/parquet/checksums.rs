//! Checksums of the data in the files that xdb writes, because the Parquet library cannot write them for pages.
//!
//! The footer's entry `xdb.crc32.1` has the number of bytes that are covered, a space, and then eight hex digits for
//! each block of 256 KiB. Another layout would get another key.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use parquet::file::metadata::{FileMetaData, KeyValue};

use crate::error::{Error, Result};

pub const CREATED_BY: &str = concat!("xdb version ", env!("CARGO_PKG_VERSION"));
const KEY: &str = "xdb.crc32.1";
const BLOCK_BYTES: u64 = 256 << 10;

pub struct ChecksummedFile {
    file: File,
    length: u64,
    full_blocks: String,
    last_block: crc32fast::Hasher,
}

impl ChecksummedFile {
    pub fn new(file: File) -> Self {
        Self { file, length: 0, full_blocks: String::new(), last_block: crc32fast::Hasher::new() }
    }

    /// Covers all that has been written so far.
    pub fn footer_entry(&self) -> KeyValue {
        let last = self.last_block.clone().finalize();
        KeyValue::new(KEY.to_owned(), format!("{} {}{last:08x}", self.length, self.full_blocks))
    }
}

impl Write for ChecksummedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = (BLOCK_BYTES - self.length % BLOCK_BYTES) as usize;
        let written = self.file.write(&bytes[..bytes.len().min(room)])?;
        self.last_block.update(&bytes[..written]);
        self.length += written as u64;
        if written == room {
            self.full_blocks += &format!("{:08x}", std::mem::take(&mut self.last_block).finalize());
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Checks the blocks under these ranges of bytes, each a start and a length.
pub fn verify(file: &File, footer: &FileMetaData, ranges: impl Iterator<Item = (u64, u64)>) -> Result<()> {
    // A program that rewrites a file may copy the footer's entries, which then describe other bytes.
    if !footer.created_by().is_some_and(|program| program.starts_with("xdb ")) {
        return Ok(());
    }
    let Some(entry) = footer.key_value_metadata().into_iter().flatten().find(|entry| entry.key == KEY) else {
        return Ok(());
    };
    let damaged = || Error::failed("the file is damaged: its data does not match its checksums");
    let (length, checksums) = entry.value.as_deref().and_then(|value| value.split_once(' ')).ok_or_else(damaged)?;
    let length = length.parse::<u64>().ok().filter(|length| length / BLOCK_BYTES < checksums.len() as u64);
    let length = length.ok_or_else(damaged)?;
    let mut blocks = BTreeSet::new();
    for (start, bytes) in ranges {
        let end = start.checked_add(bytes).filter(|end| *end <= length).ok_or_else(damaged)?;
        blocks.extend(start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES));
    }
    let mut buffer = vec![0; BLOCK_BYTES as usize];
    for block in blocks {
        let start = block * BLOCK_BYTES;
        let bytes = &mut buffer[..(length - start).min(BLOCK_BYTES) as usize];
        file.read_exact_at(bytes, start).map_err(Error::failed)?;
        let digits = block as usize * 8;
        if checksums.get(digits..digits + 8) != Some(&format!("{:08x}", crc32fast::hash(bytes))) {
            return Err(damaged());
        }
    }
    Ok(())
}
