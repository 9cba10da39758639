//! A file that a query's rows go to.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use jiff::tz::TimeZone;

use super::blocking;
use super::options::{FileOptions, Format};
use super::parquet::ParquetEncoder;
use super::partial::{self, PartialFile};
use super::text::TextEncoder;
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Leniency, Refusal};

const STANDARD_OUTPUT: &str = "-";
const NOWHERE: &str = "/dev/null";

#[derive(Clone)]
pub struct Destination {
    pub path: String,
    pub options: FileOptions,
    pub columns: Vec<Column>,
    /// The zone in which instants are written as text.
    pub zone: TimeZone,
    pub leniency: Leniency,
}

pub(super) trait Encoder: Send {
    /// Writes the rows that fit, and returns the others.
    fn write(&mut self, batch: Batch) -> Result<Vec<Refusal>>;

    /// Returns notices for the user.
    fn finish(self: Box<Self>) -> Result<Vec<String>>;
}

/// Dropping it leaves no file, and any earlier one of that name as it was.
pub struct FileWriter {
    destination: Destination,
    encoder: Box<dyn Encoder>,
    /// Standard output and `/dev/null` have no partial file.
    partial_file: Option<PartialFile>,
}

impl Destination {
    /// Checks that the file could be written, and writes nothing.
    pub fn check(&self) -> Result<()> {
        if [STANDARD_OUTPUT, NOWHERE].contains(&self.path.as_str()) {
            return Ok(());
        }
        partial::check(&self.path, &self.options).map_err(|error| self.with_file_name(Error::failed(error)))
    }

    pub fn create(&self) -> Result<FileWriter> {
        let create = || {
            let (file, partial_file) = self.open().map_err(Error::failed)?;
            let compression = self.options.compression_of(&self.path);
            let encoder: Box<dyn Encoder> = match self.options.format {
                Format::Parquet => Box::new(ParquetEncoder::new(file, &self.columns, compression, self.leniency)),
                Format::Csv | Format::Jsonl => Box::new(TextEncoder::new(file, self, compression)?),
            };
            Ok(FileWriter { destination: self.clone(), encoder, partial_file })
        };
        create().map_err(|error| self.with_file_name(error))
    }

    fn open(&self) -> io::Result<(File, Option<PartialFile>)> {
        match self.path.as_str() {
            STANDARD_OUTPUT => Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None)),
            NOWHERE => Ok((File::options().write(true).open(NOWHERE)?, None)),
            path => PartialFile::create(path, &self.options)
                .and_then(|partial_file| Ok((partial_file.handle()?, Some(partial_file)))),
        }
    }

    fn with_file_name(&self, error: Error) -> Error {
        error.context(format_args!("cannot write {}", self.path))
    }
}

impl FileWriter {
    /// Returns the writer, and the rows that the format cannot hold.
    pub async fn write(mut self, batch: Batch) -> Result<(Self, Vec<Refusal>)> {
        blocking(move || {
            let refusals = self.encoder.write(batch).map_err(|error| self.destination.with_file_name(error))?;
            Ok((self, refusals))
        })
        .await
    }

    /// Returns notices for the user.
    pub async fn publish(self) -> Result<Vec<String>> {
        let Self { destination, encoder, partial_file } = self;
        blocking(move || {
            let notices = encoder.finish().map_err(|error| destination.with_file_name(error))?;
            if let Some(partial_file) = partial_file {
                partial_file.publish().map_err(|error| destination.with_file_name(Error::failed(error)))?;
            }
            let path = &destination.path;
            if let Some(prefix) = &destination.options.replace_prefix {
                partial::remove_others(prefix, path).map_err(|error| {
                    Error::failed(format_args!(
                        "{path} is written, but a file that it replaces cannot be deleted: {error}"
                    ))
                })?;
            }
            Ok(notices)
        })
        .await
    }
}
