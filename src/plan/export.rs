//! Plans `COPY (query) TO 'path'`.

use std::sync::Arc;

use super::datax;
use super::{OPTIONS, Options, Planner, RowMapping, Scope, Source};
use crate::error::{Error, Result};
use crate::files::{Destination, Direction, FILE_OPTIONS, FileOptions, Format};
use crate::syntax::{Fragment, Setting};
use crate::value::Type;

pub struct Export {
    pub source: Arc<Source>,
    pub mapping: Arc<RowMapping>,
    pub destination: Destination,
    pub options: Options,
}

impl Options {
    /// Separates the options of a `COPY` into those of the statement and those of the file.
    pub fn for_export(&self, path: &str, settings: &[Setting]) -> Result<(Self, FileOptions)> {
        let is_general = |setting: &Setting| OPTIONS.iter().any(|option| option.name == setting.name);
        let (general, of_file): (Vec<_>, Vec<_>) = settings.iter().cloned().partition(is_general);
        if let Some(unknown) =
            of_file.iter().find(|setting| FILE_OPTIONS.iter().all(|option| option.name != setting.name))
        {
            let known = OPTIONS.iter().map(|option| option.name).chain(FILE_OPTIONS.iter().map(|option| option.name));
            return Err(Error::usage(format_args!("unknown option {}", unknown.name))
                .at(unknown.position.place())
                .suggesting(&unknown.name, known));
        }
        let of_file: Vec<_> = of_file.into_iter().map(|setting| (setting.name, Some(setting.value))).collect();
        Ok((self.with(&general, Scope::Export)?, FileOptions::new(path, Direction::Write, None, &of_file)?))
    }
}

impl Planner<'_> {
    pub(super) async fn export(&self, query: &Fragment, path: &str, settings: &[Setting]) -> Result<Export> {
        let (options, layout) = self.options.for_export(path, settings)?;
        // These do not apply to a file, whatever `SET` has said.
        let mut options = Options { preserve: Default::default(), max_runtime: None, ..options };
        let source = match layout.format {
            Format::Csv => self.source_as_written(query, &options).await?,
            Format::Jsonl | Format::Parquet => self.source(query, &options).await?,
        };
        let untransformed = source.columns().to_vec();
        let mut source = source.transformed(&mut options, self.clock.time_zone()).await?;
        source.zone_notice = datax::zone_notice(
            &options,
            self.clock.time_zone(),
            untransformed.iter().map(|column| (column, &Type::TEXT)),
        );
        let destination = Destination {
            path: path.to_owned(),
            options: layout,
            columns: source.columns().to_vec(),
            zone: self.clock.time_zone().clone(),
            leniency: options.leniency,
        };
        destination.check()?;
        let mapping = Arc::new(RowMapping::unconverted(&source));
        Ok(Export { source: Arc::new(source), mapping, destination, options })
    }
}

impl Export {
    pub fn explain(&self) -> Vec<String> {
        let Destination { path, options, .. } = &self.destination;
        let mut lines = vec![format!("Write {path} ({})", options.format.title())];
        lines.extend(options.replace_prefix.iter().map(|prefix| format!("  Then delete every other {prefix}*")));
        lines.extend(self.source.explain().iter().map(|line| format!("  {line}")));
        lines
    }
}
