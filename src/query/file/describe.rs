//! The columns of a file, for `DESCRIBE`.

use crate::error::{Error, Result};
use crate::files::{FileSource, Typing};
use crate::query::{parse, rewrite};
use crate::syntax::Fragment;
use crate::value::Column;

/// `file` is `'path'`, or a call such as `read_csv('path')`. The types are those that a query of it would see.
pub async fn file_columns(file: &Fragment) -> Result<Vec<Column>> {
    let sql = format!("SELECT * FROM {}", file.render_for_engine()?);
    let call = rewrite::file_calls(&mut *parse::query(&sql)?)?.pop();
    let call = call.ok_or_else(|| Error::usage("write the file's path in single quotes"))?;
    Ok(FileSource::open(call.pattern, call.options, Typing::Inferred, None).await?.columns.clone())
}
