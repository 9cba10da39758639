//! The columns of a file, for `DESCRIBE`.

use crate::error::{Error, Result};
use crate::files::{FileSource, Typing};
use crate::query::parse;
use crate::query::table_call::{self, CallSource, TableCall};
use crate::syntax::Fragment;
use crate::value::Column;

/// `file` is `'path'`, or a call such as `read_csv('path')`. The types are those that a query of it would see.
pub async fn file_columns(file: &Fragment) -> Result<Vec<Column>> {
    let sql = format!("SELECT * FROM {}", file.render_for_engine()?);
    let Some(TableCall { source: CallSource::File(call), .. }) = table_call::extract(&mut *parse::query(&sql)?)?.pop()
    else {
        return Err(Error::usage("write the file's path in single quotes"));
    };
    Ok(FileSource::open(call.pattern, call.options, Typing::Inferred, None).await?.columns.clone())
}
