//! The columns that folders such as `dt=2024-01-01` give to the files in them.

use std::path::{Path, PathBuf};

use datafusion::common::ScalarValue;
use percent_encoding::percent_decode_str;

use super::Bound;
use super::infer::TypeInference;
use crate::error::{Error, Result};
use crate::value::{Batch, Column, Conversion, Leniency, Type, find_name};

/// Hive and Spark write this for NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

fn pairs(path: &Path) -> impl Iterator<Item = (&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|next| next.is_alphanumeric() || next == '_');
    let folders = path.parent().into_iter().flat_map(Path::iter);
    folders.filter_map(|folder| folder.to_str()?.split_once('=')).filter(move |(name, _)| is_name(name))
}

/// Returns `None` for NULL. Of two folders with one name, the inner one counts.
fn value(path: &Path, name: &str) -> Option<String> {
    let (_, written) = pairs(path).filter(|(other, _)| other.eq_ignore_ascii_case(name)).last()?;
    (written != NULL_FOLDER).then(|| percent_decode_str(written).decode_utf8().map_or(written.into(), String::from))
}

/// A column that the files have themselves hides a folder's column of that name.
pub fn columns(paths: &[PathBuf], in_files: &[Column], infers: bool) -> Vec<Column> {
    let mut columns = Vec::<Column>::new();
    for (name, _) in paths.iter().flat_map(|path| pairs(path)) {
        if find_name(in_files.iter().chain(&columns).map(|column| column.name.as_str()), name).is_some() {
            continue;
        }
        let mut inference = TypeInference::default();
        if infers {
            paths.iter().filter_map(|path| value(path, name)).for_each(|text| inference.observe(&text));
        }
        columns.push(inference.column(name));
    }
    columns
}

/// One row with the file's value for each of the folders' columns.
pub fn row(path: &Path, columns: &[Column]) -> Result<Batch> {
    let mut row = Batch::of_text(columns.len(), [columns.iter().map(|column| value(path, &column.name))]);
    let texts: Vec<_> = columns.iter().map(|column| Column::new(&column.name, Type::TEXT)).collect();
    match Conversion::new(&texts, columns, &[], Leniency::default()).apply(&mut row).first() {
        Some(refusal) => Err(Error::failed(format_args!("{}: {}", path.display(), refusal.reason))),
        None => Ok(row),
    }
}

/// Whether the file's folder for `column` could meet the condition.
pub fn admits(path: &Path, column: &Column, bound: &Bound) -> bool {
    let Some(text) = value(path, &column.name) else { return false };
    let value = ScalarValue::from(text);
    !matches!(column.ty, Type::Int { .. } | Type::Date(_) | Type::Text(_)) || bound.admits(&value, &value)
}
