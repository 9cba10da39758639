//! Turns one reader's rows into entries to sort, and labels by which to show a row that turns out to differ.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::sorter::{Entry, Store, failure};
use crate::connector::RowSink;
use crate::error::Result;
use crate::exec::Context;
use crate::plan::Verification;
use crate::sync::blocking;
use crate::value::compare::Canonicaliser;
use crate::value::{Batch, Value};

/// The readers of one side hold this many entries between them.
const ENTRIES_IN_MEMORY: usize = 400_000;
/// A value in a label is cut to this many bytes.
const VALUE_SHOWN: usize = 48;
const COLUMNS_SHOWN: usize = 8;

pub struct Digester {
    plan: Arc<Verification>,
    side: usize,
    store: Arc<Store>,
    context: Context,
    columns: Vec<Canonicaliser>,
    /// The positions and names of the columns that a label shows.
    shown: Vec<(usize, String)>,
    entries: Vec<Entry>,
    most_entries: usize,
}

pub struct Label {
    pub text: String,
    /// A short hash of each cell. It only names the columns that differ; whether a row does is its digest's to say.
    pub column_marks: Vec<[u8; 2]>,
}

impl Digester {
    pub fn new(plan: &Arc<Verification>, side: usize, readers: usize, store: &Arc<Store>, context: &Context) -> Self {
        let pairs =
            plan.sides[0].columns().zip(plan.sides[1].columns()).map(|(left, right)| Canonicaliser::pair(left, right));
        let columns = pairs.map(|(left, right)| if side == 0 { left } else { right }).collect();
        let names = plan.sides[side].columns().map(|column| column.name.clone()).enumerate();
        let shown = names.filter(|(at, _)| plan.key.is_empty() || plan.key.contains(at)).take(COLUMNS_SHOWN).collect();
        let (plan, store, context) = (plan.clone(), store.clone(), context.clone());
        Self {
            plan,
            side,
            store,
            context,
            columns,
            shown,
            entries: Vec::new(),
            most_entries: ENTRIES_IN_MEMORY / readers,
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
impl RowSink for Digester {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let (mut form, mut key_form, mut labels, mut text) = (Vec::new(), Vec::new(), Vec::new(), String::new());
        let first = self.entries.len();
        for row in 0..batch.len() {
            let label_start = labels.len();
            labels.extend([0; 8]);
            for (at, (column, index)) in self.columns.iter_mut().zip(&self.plan.sides[self.side].order).enumerate() {
                let start = form.len();
                column.append(batch.get(row, *index), &mut form);
                if self.plan.key.contains(&at) {
                    key_form.extend_from_slice(&form[start..]);
                }
                labels.extend(
                    if self.plan.key.is_empty() { None } else { Some(mark(&form[start..])) }.into_iter().flatten(),
                );
            }
            self.write_label(&batch, row, &mut text);
            let lengths = [labels.len() - label_start - 8, text.len()].map(|len| (len as u32).to_ne_bytes());
            labels[label_start..][..8].copy_from_slice(lengths.as_flattened());
            labels.extend_from_slice(text.as_bytes());
            let content = digest(&form);
            let key = if key_form.is_empty() { content } else { digest(&key_form) };
            if self.plan.share.is_none_or(|(number, count)| key[0] % count == number) {
                self.entries.push(Entry::new(key, content, self.side, label_start as u64));
            } else {
                labels.truncate(label_start);
            }
            form.clear();
            key_form.clear();
            text.clear();
        }
        let offset = blocking(|| self.store.append(&labels)).map_err(failure)?;
        self.entries[first..].iter_mut().for_each(|entry| entry.move_label(offset));
        self.context.meter.advance(batch.len() as u64);
        if self.entries.len() >= self.most_entries {
            blocking(|| self.store.add_run(&mut self.entries)).map_err(failure)?;
        }
        Ok(())
    }

    fn notice(&mut self, text: &str) {
        self.context.notice(text);
    }
}

/// A label is two lengths, the marks, and the text.
pub fn read_label(store: &Store, entry: &Entry) -> Result<Label> {
    let header = store.read(entry.label(), 8).map_err(failure)?;
    let [marks, text] = std::array::from_fn(|at| u32::from_ne_bytes(header.as_chunks().0[at]) as usize);
    let body = store.read(entry.label() + 8, marks + text).map_err(failure)?;
    Ok(Label {
        text: String::from_utf8_lossy(&body[marks..]).into_owned(),
        column_marks: body[..marks].as_chunks().0.to_vec(),
    })
}

fn digest(form: &[u8]) -> [u64; 2] {
    let hash = Sha256::digest(form);
    std::array::from_fn(|at| u64::from_be_bytes(hash.as_chunks().0[at]))
}

fn mark(form: &[u8]) -> [u8; 2] {
    let mut hasher = DefaultHasher::new();
    hasher.write(form);
    (hasher.finish() as u16).to_ne_bytes()
}
