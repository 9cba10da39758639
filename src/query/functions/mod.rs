//! Where xdb's SQL differs from DataFusion's: a frozen clock, checked arithmetic, and the servers' functions.

mod arithmetic;
mod casts;
mod clock;
mod date_format;
mod floats;
mod intervals;
mod planner;
mod rows;
mod sizes;
mod temporal;
mod zone;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use arithmetic::{INTEGER_DIVIDE, NEGATE, WIDEN};
pub use casts::CastRule;
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
pub use floats::FloatRule;
pub use intervals::IntervalRule;
pub use planner::ExactPlanner;
pub use rows::{gives_array, gives_json, named as row_function, parsed_parts};
pub use zone::Zone;

use super::errors::in_sql_words;
use crate::error::{Error, Result};
use crate::value::ArrayType;

/// Gives text that is equal exactly when its arguments are.
pub const ROW_KEY: &str = "row key";

/// Takes a warning for the user.
pub type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// The functions that SQL can call by name. They replace DataFusion's own of the same name.
pub fn all(clock: &jiff::ZonedDateTime, zone: &Zone, notify: &Notify) -> Vec<ScalarUDF> {
    let mut functions = clock::functions(clock, zone);
    functions.extend([date_format::function(zone), arithmetic::negate(), arithmetic::integer_divide()]);
    functions.extend(sizes::functions());
    functions.extend(rows::functions(zone, notify));
    functions
}

/// Takes a subquery's value and the number of its rows, and gives the value.
pub fn single_row() -> ScalarUDF {
    function(
        "single row",
        |types| types.first().cloned(),
        |arguments, _| {
            if arguments[1].as_primitive::<Int64Type>().iter().flatten().any(|rows| rows > 1) {
                return Err(Error::failed("a subquery gave more than one row"));
            }
            Ok(arguments[0].clone())
        },
    )
}

pub fn array_to_json(array: Arc<ArrayType>) -> ScalarUDF {
    let name = format!("json of {:?}", array.element.ty);
    function(
        &name,
        |_| Some(DataType::Utf8),
        move |arguments, _| {
            let to_json = |text| {
                let mut json = String::new();
                array
                    .write_json(text, &mut json)
                    .map(|()| json)
                    .map_err(|why| Error::failed(why).context("an array cannot be JSON"))
            };
            let texts = arguments[0].as_string::<i32>().iter().map(|text| text.map(to_json).transpose());
            Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
        },
    )
}

/// A function of no arguments.
pub fn constant(name: &str, value: ScalarValue) -> ScalarUDF {
    let data_type = value.data_type();
    function(name, move |types| types.is_empty().then(|| data_type.clone()), move |_, _| Ok(value.to_array()?))
}

type Returns = dyn Fn(&[DataType]) -> Option<DataType> + Send + Sync;
type Apply = dyn Fn(&[ArrayRef], &DataType) -> Result<ArrayRef> + Send + Sync;

/// `returns` gives `None` for arguments that the function does not take. `apply` gets the arguments without
/// any cast, and the type to return.
fn function(
    name: &str,
    returns: impl Fn(&[DataType]) -> Option<DataType> + Send + Sync + 'static,
    apply: impl Fn(&[ArrayRef], &DataType) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let signature = Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
    Function { name: name.to_owned(), signature, returns: Box::new(returns), apply: Box::new(apply) }.into()
}

/// A value that does not fit is an error, where Arrow's default is NULL.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

/// Within a session, the name identifies the function.
struct Function {
    name: String,
    signature: Signature,
    returns: Box<Returns>,
    apply: Box<Apply>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType, DataFusionError> {
        (self.returns)(types).ok_or_else(|| {
            let types: Vec<String> = types.iter().map(DataType::to_string).collect();
            Error::failed(format_args!("{} does not take ({})", self.name, in_sql_words(&types.join(", ")))).into()
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        let result = (self.apply)(&ColumnarValue::values_to_arrays(&call.args)?, call.return_field.data_type())?;
        if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
        }
        Ok(ColumnarValue::Array(result))
    }
}
