//! The functions that generate test data: `generate_rows(count)` and `random_text(length)`.

use std::sync::Arc;

use datafusion::arrow::array::StringArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::cast::as_int64_array;
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use crate::error::Error;

const MAX_TEXT_LENGTH: i64 = 100_000;

/// DataFusion's table functions, and `generate_rows`.
pub fn with_generate_rows(mut functions: Vec<Arc<TableFunction>>) -> Vec<Arc<TableFunction>> {
    let series = functions.iter().find(|function| function.name() == "generate_series").cloned();
    let rows = series.map(|series| TableFunction::new("generate_rows".to_owned(), Arc::new(GenerateRows(series))));
    functions.extend(rows.map(Arc::new));
    functions
}

pub fn random_text() -> ScalarUDF {
    RandomText(Signature::exact(vec![DataType::Int64], Volatility::Volatile)).into()
}

#[derive(Debug)]
struct GenerateRows(Arc<TableFunction>);

impl TableFunctionImpl for GenerateRows {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>, DataFusionError> {
        let [Expr::Literal(ScalarValue::Int64(Some(count @ 0..)), _)] = call.exprs() else {
            return Err(Error::failed("generate_rows takes the number of rows").into());
        };
        self.0.function().call_with_args(TableFunctionArgs::new(&[lit(1_i64), lit(*count)], call.session()))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct RandomText(Signature);

impl ScalarUDFImpl for RandomText {
    fn name(&self) -> &str {
        "random_text"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType, DataFusionError> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        let lengths = call.args[0].to_array(call.number_rows)?;
        let lengths = as_int64_array(&lengths)?;
        if lengths.iter().flatten().any(|length| !(0..=MAX_TEXT_LENGTH).contains(&length)) {
            return Err(Error::failed(format_args!("random_text takes a length from 0 to {MAX_TEXT_LENGTH}")).into());
        }
        let text = |length: i64| (0..length).map(|_| fastrand::alphanumeric()).collect::<String>();
        Ok(ColumnarValue::Array(Arc::new(lengths.iter().map(|length| length.map(text)).collect::<StringArray>())))
    }
}
