//! Turns one reader's rows into entries to sort, and labels by which to show a row that turns out to differ.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use async_trait::async_trait;

use super::sorter::{Entry, Store, failure};
use crate::connector::RowSink;
use crate::error::Result;
use crate::exec::context::Context;
use crate::plan::{Keep, Verification};
use crate::sync::blocking;
use crate::value::checksum::{RowEncoder, checksum};
use crate::value::{Batch, Value};

/// The readers of one side hold this many entries between them.
const ENTRIES_IN_MEMORY: usize = 120_000;
/// A value in a label is cut to this many bytes.
const VALUE_SHOWN: usize = 48;
const COLUMNS_SHOWN: usize = 8;
/// What is kept of a row starts with four lengths: of its hashes, its label, its cells, and the whole row.
const HEADER_BYTES: usize = 16;

pub struct Checksummer {
    plan: Arc<Verification>,
    side: usize,
    store: Arc<Store>,
    context: Context,
    encoder: RowEncoder,
    /// The positions and names of the columns that a label shows.
    shown: Vec<(usize, String)>,
    entries: Vec<Entry>,
    max_entries: usize,
}

/// What was kept of a row.
pub struct Found {
    pub label: String,
    /// A short hash of each cell. It only names the columns that differ; the checksum decides whether the row does.
    pub cell_hashes: Vec<[u8; 2]>,
    /// One row, with the cells that the plan keeps.
    pub cells: Batch,
    /// About the size of the whole row.
    pub bytes: usize,
}

impl Checksummer {
    pub fn new(plan: &Arc<Verification>, side: usize, readers: usize, store: &Arc<Store>, context: &Context) -> Self {
        let [left, right] = super::encoders(plan);
        let names = plan.sides[side].columns().map(|column| column.name.clone()).enumerate();
        let shown = names.filter(|(at, _)| plan.key.is_empty() || plan.key.contains(at)).take(COLUMNS_SHOWN).collect();
        Self {
            plan: plan.clone(),
            side,
            store: store.clone(),
            context: context.clone(),
            encoder: if side == 0 { left } else { right },
            shown,
            entries: Vec::new(),
            max_entries: ENTRIES_IN_MEMORY / readers,
        }
    }

    pub fn finish(mut self) -> Result<()> {
        blocking(|| self.store.add_run(&mut self.entries)).map_err(failure)
    }

    fn write_label(&self, batch: &Batch, row: usize, text: &mut String) {
        for (at, name) in &self.shown {
            text.extend([if text.is_empty() { "" } else { ", " }, name, " = "]);
            let start = text.len();
            match batch.get(row, self.plan.sides[self.side].order[*at]) {
                Value::Null => text.push_str("NULL"),
                Value::Text(value) => text.extend(["'", &value[..value.floor_char_boundary(VALUE_SHOWN)], "'"]),
                Value::Bytes(value) => Value::Bytes(&value[..value.len().min(VALUE_SHOWN)]).write_text(text),
                value => value.write_text(text),
            }
            if text.len() > start + VALUE_SHOWN {
                text.truncate(text.floor_char_boundary(start + VALUE_SHOWN));
                text.push('…');
            }
        }
    }
}

#[async_trait]
impl RowSink for Checksummer {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let mut key_bytes = Vec::new();
        let mut labels = Vec::new();
        let mut text = String::new();
        let first = self.entries.len();
        for row in 0..batch.len() {
            let label_start = labels.len();
            labels.extend([0; HEADER_BYTES]);
            let (order, keep) = (&self.plan.sides[self.side].order, self.plan.keep);
            let encoded = self.encoder.encode(order.iter().map(|cell| batch.get(row, *cell)));
            if !self.plan.key.is_empty() {
                for (at, cell) in encoded.cells().enumerate() {
                    if self.plan.key.contains(&at) {
                        key_bytes.extend_from_slice(cell);
                    }
                    if keep != Keep::Keys {
                        labels.extend(short_hash(cell));
                    }
                }
            }
            let (content, row_bytes) = (sortable_checksum(encoded.bytes), encoded.bytes.len());
            let hash_bytes = labels.len() - label_start - HEADER_BYTES;
            if keep != Keep::Keys {
                self.write_label(&batch, row, &mut text);
                labels.extend_from_slice(text.as_bytes());
            }
            let cells_start = labels.len();
            match keep {
                Keep::Label => {}
                Keep::Keys => self.plan.key.iter().for_each(|at| batch.get(row, order[*at]).pack(&mut labels)),
                Keep::Rows => order.iter().for_each(|cell| batch.get(row, *cell).pack(&mut labels)),
            }
            let lengths =
                [hash_bytes, text.len(), labels.len() - cells_start, row_bytes].map(|len| (len as u32).to_ne_bytes());
            labels[label_start..][..HEADER_BYTES].copy_from_slice(lengths.as_flattened());

            let key = if key_bytes.is_empty() { content } else { sortable_checksum(&key_bytes) };
            if self.plan.share.is_none_or(|(number, count)| key[0] % count == number) {
                self.entries.push(Entry::new(key, content, self.side, label_start as u64));
            } else {
                labels.truncate(label_start);
            }
            key_bytes.clear();
            text.clear();
        }
        let offset = blocking(|| self.store.append(&labels)).map_err(failure)?;
        for entry in &mut self.entries[first..] {
            entry.move_label(offset);
        }
        self.context.meter.advance(batch.len() as u64);
        if self.entries.len() >= self.max_entries {
            blocking(|| self.store.add_run(&mut self.entries)).map_err(failure)?;
        }
        Ok(())
    }

    fn notice(&mut self, text: &str) {
        self.context.notice(text);
    }
}

pub fn read_found(store: &Store, entry: &Entry) -> Result<Found> {
    let header = store.read(entry.label(), HEADER_BYTES).map_err(failure)?;
    let [hashes, text, cells, bytes] = std::array::from_fn(|at| u32::from_ne_bytes(header.as_chunks().0[at]) as usize);
    let body = store.read(entry.label() + HEADER_BYTES as u64, hashes + text + cells).map_err(failure)?;
    Ok(Found {
        label: String::from_utf8_lossy(&body[hashes..][..text]).into_owned(),
        cell_hashes: body[..hashes].as_chunks().0.to_vec(),
        cells: Batch::unpack_row(&body[hashes + text..])
            .ok_or_else(|| failure(std::io::ErrorKind::InvalidData.into()))?,
        bytes,
    })
}

fn sortable_checksum(canonical: &[u8]) -> [u64; 2] {
    let hash = checksum(canonical);
    std::array::from_fn(|at| u64::from_be_bytes(hash.as_chunks().0[at]))
}

fn short_hash(cell: &[u8]) -> [u8; 2] {
    let mut hasher = DefaultHasher::new();
    hasher.write(cell);
    (hasher.finish() as u16).to_ne_bytes()
}
