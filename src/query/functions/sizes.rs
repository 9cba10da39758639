//! The functions that make text of any length from a number. An oversized call is refused before it allocates.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::DataFusionError;
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::cast;
use crate::error::{Error, Result};

const MAX_VALUE_BYTES: i64 = 64 << 20;
/// This is half of what Arrow's 32-bit offsets can address.
const MAX_BATCH_BYTES: i64 = 1 << 30;

#[derive(Debug, PartialEq, Eq, Hash)]
struct SizeLimited(Arc<ScalarUDF>);

pub fn functions() -> [ScalarUDF; 3] {
    [string::repeat(), unicode::lpad(), unicode::rpad()].map(|function| SizeLimited(function).into())
}

fn too_much_text(function: &str) -> Error {
    Error::failed(format_args!(
        "{function} would make too much text: the limit is {} MiB for a value, and {} GiB for a batch of rows",
        MAX_VALUE_BYTES >> 20,
        MAX_BATCH_BYTES >> 30
    ))
}

pub fn check_value(function: &str, bytes: i64) -> Result<()> {
    if bytes > MAX_VALUE_BYTES { Err(too_much_text(function)) } else { Ok(()) }
}

/// `bytes` is the size of the function's results for one batch, so far.
pub fn check_result(function: &str, bytes: usize) -> Result<()> {
    if bytes as i64 > MAX_BATCH_BYTES { Err(too_much_text(function)) } else { Ok(()) }
}

impl SizeLimited {
    fn check(&self, arguments: &[ColumnarValue], rows: usize) -> Result<()> {
        let [text, count, ..] = arguments else { return Ok(()) };
        let counts = cast(&count.to_array(rows)?, &DataType::Int64)?;
        let units =
            if self.name() == "repeat" { Some(cast(&length(&text.to_array(rows)?)?, &DataType::Int64)?) } else { None };
        let mut total = 0;
        for (row, count) in counts.as_primitive::<Int64Type>().iter().enumerate() {
            let unit = units.as_ref().map_or(1, |units| units.as_primitive::<Int64Type>().value(row));
            let size = count.unwrap_or(0).max(0).saturating_mul(unit);
            total += size.min(MAX_BATCH_BYTES);
            if size > MAX_VALUE_BYTES || total > MAX_BATCH_BYTES {
                return Err(too_much_text(self.name()));
            }
        }
        Ok(())
    }
}

impl ScalarUDFImpl for SizeLimited {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType, DataFusionError> {
        self.0.return_type(types)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        self.check(&call.args, call.number_rows)?;
        // DataFusion reserves room by the sum of the counts, and panics if that is negative.
        if let Some(ColumnarValue::Array(counts)) = call.args.get_mut(1)
            && let Some(signed) = counts.as_primitive_opt::<Int64Type>()
        {
            *counts = Arc::new(signed.unary::<_, Int64Type>(|count| count.max(0)));
        }
        self.0.invoke_with_args(call)
    }
}
