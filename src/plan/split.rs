//! How a read is cut into parts that together give each row once.

use super::source::ServerRead;
use super::{KeyRanges, Options};
use crate::connector::{NativeSplits, ScanSource};
use crate::error::{Error, Result};

const MAX_CHUNK_ROWS: u64 = 100_000;
const MIN_CHUNK_ROWS: u64 = 5_000;
/// Several chunks for each channel, so that the channels finish together.
const CHUNKS_PER_CHANNEL: u64 = 4;
const MAX_NATIVE_SPLITS: u64 = 65_536;

pub struct Chunking {
    pub channels: usize,
    pub chunk_rows: u64,
    pub splits: Splits,
}

impl Chunking {
    pub fn describe(&self) -> String {
        format!("Chunked, channels = {}: {}", self.channels, self.splits.describe(self.chunk_rows))
    }
}

#[derive(Clone)]
pub enum Splits {
    /// Ranges between real keys, which the server finds as the work goes on.
    Keys(Box<KeyRanges>),
    Fixed(Vec<String>),
    /// One reader, for this reason.
    Single(String),
}

/// Returns `chunk_rows`, or else a size that suits the table.
pub fn chunk_rows(options: &Options, estimate: Option<u64>, channels: usize) -> u64 {
    options.chunk_rows.unwrap_or_else(|| {
        let even = estimate.unwrap_or(0) / (channels as u64 * CHUNKS_PER_CHANNEL);
        let rows = if even == 0 { MAX_CHUNK_ROWS / 4 } else { even.clamp(MIN_CHUNK_ROWS, MAX_CHUNK_ROWS) };
        // A rate limit must not keep a transaction open for long.
        rows.min(options.max_rows_per_second.unwrap_or(u64::MAX))
    })
}

impl Splits {
    pub async fn for_channels(
        source: &ServerRead,
        split_by: &[String],
        channels: usize,
        chunk_rows: u64,
    ) -> Result<Self> {
        let rows = source.table.as_ref().and_then(|table| table.estimated_rows).unwrap_or(0);
        Self::plan(source, split_by, (rows / chunk_rows).clamp(channels as u64 * CHUNKS_PER_CHANNEL, MAX_NATIVE_SPLITS))
            .await
    }

    /// `count` is about how many ranges to make, on an engine that fixes them in advance.
    pub async fn plan(source: &ServerRead, split_by: &[String], count: u64) -> Result<Self> {
        let single = |why: &str| Ok(Self::Single(why.to_owned()));
        if let Some(private) = source.link.private_data() {
            return single(&format!("link {} has {private}, which no other connection can see", source.link.name));
        }
        let Some(select) = &source.select else { return single("the query is more than one SELECT") };
        if let Some(obstacle) = select.obstacle_to_splitting() {
            return single(&format!("the query has {obstacle}"));
        }
        let (Some(table), Some(from)) = (&source.table, select.source()) else {
            return single("the query does not read exactly one table");
        };
        if !source.link.capabilities().key_ranges {
            if !split_by.is_empty() {
                return Err(Error::failed("remove split_by: this database chooses the ranges of a read itself"));
            }
            return Ok(match source.link.main().await?.native_splits(select, table, count as usize).await? {
                NativeSplits::Predicates(predicates) => Self::Fixed(predicates),
                NativeSplits::Single(why) => Self::Single(why),
            });
        }
        let key = if split_by.is_empty() {
            match table.identifying_keys().chain(table.keys()).next() {
                Some(key) => key.to_vec(),
                None => return single(&format!("{} has no unique key, and split_by names no column", table.path)),
            }
        } else {
            split_by.iter().map(|name| super::pairing::column_named(table, name)).collect::<Result<_>>()?
        };
        let from = ScanSource::Clause(from.to_owned());
        Ok(Self::Keys(Box::new(KeyRanges::new(&source.link, table, &key, from, select.condition()))))
    }

    pub fn describe(&self, chunk_rows: u64) -> String {
        match self {
            Self::Keys(ranges) => format!("ranges of ({}), {chunk_rows} rows each", ranges.names()),
            Self::Fixed(predicates) => format!("{} ranges", predicates.len()),
            Self::Single(why) => format!("one reader, because {why}"),
        }
    }
}
