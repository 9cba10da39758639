//! A file as a destination. It takes its name at the commit, and a rollback leaves no file.

use std::sync::Mutex;

use async_trait::async_trait;

use super::contract::{ChunkRows, Destination, Guarantees, WriteTransaction};
use crate::connector::{WriteBehavior, Written};
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::files::{self, FileWriter};
use crate::sync::lock;

/// It takes one transaction.
pub struct FileDestination {
    path: String,
    writer: Mutex<Option<FileWriter>>,
    behavior: WriteBehavior,
    context: Context,
}

struct FileTransaction<'a> {
    writer: Option<FileWriter>,
    context: &'a Context,
}

impl FileDestination {
    /// Opens the file now, so that a bad path stops the statement before any row is read.
    pub fn create(file: &files::Destination, context: &Context) -> Result<Self> {
        let behavior = if file.path == "-" { WriteBehavior::Append } else { WriteBehavior::Transactional };
        Ok(Self {
            path: file.path.clone(),
            writer: Mutex::new(Some(file.create()?)),
            behavior,
            context: context.clone(),
        })
    }
}

#[async_trait]
impl Destination for FileDestination {
    fn name(&self) -> String {
        self.path.clone()
    }

    fn guarantees(&self) -> Guarantees {
        Guarantees {
            behavior: self.behavior,
            is_idempotent: false,
            key_proves_commit: false,
            is_nested: false,
            // A dropped write would go on in its thread, and the process might end before its file was deleted.
            can_drop_writes: false,
        }
    }

    async fn begin(&self) -> Result<Box<dyn WriteTransaction + '_>> {
        Ok(Box::new(FileTransaction { writer: lock(&self.writer).take(), context: &self.context }))
    }
}

impl FileTransaction<'_> {
    fn take_writer(&mut self) -> Result<FileWriter> {
        self.writer.take().ok_or_else(|| Error::failed("the file has already been closed"))
    }
}

#[async_trait]
impl WriteTransaction for FileTransaction<'_> {
    async fn write(&mut self, rows: &mut dyn ChunkRows) -> Result<Written> {
        let mut total = Written::default();
        while let Some(batch) = rows.next().await? {
            let count = batch.len();
            let (writer, refusals) = self.take_writer()?.write(batch).await?;
            self.writer = Some(writer);
            total.written += (count - refusals.len()) as u64;
            for refusal in &refusals {
                rows.reject_unfit(refusal)?;
            }
        }
        Ok(total)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        for notice in self.take_writer()?.publish().await? {
            self.context.notice(notice);
        }
        Ok(())
    }

    async fn roll_back(&mut self) -> bool {
        self.writer = None;
        true
    }
}
