//! The functions that make text of any length from a number. They are refused before they ask for the memory.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::DataFusionError;
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::cast;
use crate::error::{Error, Result};

const LONGEST_TEXT: i64 = 64 << 20;
/// Half of what Arrow's offsets reach.
const MAX_IN_BATCH: i64 = 1 << 30;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

pub fn functions() -> [ScalarUDF; 3] {
    [string::repeat(), unicode::lpad(), unicode::rpad()].map(|function| Bounded(function).into())
}

impl Bounded {
    fn check(&self, arguments: &[ColumnarValue], rows: usize) -> Result<()> {
        let [text, count, ..] = arguments else { return Ok(()) };
        let counts = cast(&count.to_array(rows)?, &DataType::Int64)?;
        let units = (self.name() == "repeat").then(|| cast(&length(&text.to_array(rows)?)?, &DataType::Int64));
        let (units, mut total) = (units.transpose()?, 0);
        for (row, count) in counts.as_primitive::<Int64Type>().iter().enumerate() {
            let unit = units.as_ref().map_or(1, |units| units.as_primitive::<Int64Type>().value(row));
            let size = count.unwrap_or(0).max(0).saturating_mul(unit);
            total += size.min(MAX_IN_BATCH);
            if size > LONGEST_TEXT || total > MAX_IN_BATCH {
                return Err(Error::failed(format_args!(
                    "{} would make too much text: the limit is {} MiB for a value, and {} GiB for a batch of rows",
                    self.name(),
                    LONGEST_TEXT >> 20,
                    MAX_IN_BATCH >> 30
                )));
            }
        }
        Ok(())
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType, DataFusionError> {
        self.0.return_type(types)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        self.check(&call.args, call.number_rows)?;
        self.0.invoke_with_args(call)
    }
}
