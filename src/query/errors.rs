//! Converts errors into and out of DataFusion's. xdb's own errors come back with their kind and link.

use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};

use crate::error::Error;

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        describe_arrow(&error)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(inner) => inner.downcast_ref().cloned().unwrap_or_else(|| Self::failed(inner)),
            DataFusionError::ArrowError(inner, _) => describe_arrow(inner),
            DataFusionError::SchemaError(inner, _) => describe_schema(inner),
            DataFusionError::ResourcesExhausted(_) => Self::failed("the query needs more memory than it may use")
                .with_hint("raise the limit with SET xdb.memory_limit"),
            DataFusionError::NotImplemented(what) if what.starts_with("Physical plan does not support logical") => {
                Self::failed("the embedded engine cannot run a subquery in this form").with_hint("write it as a join")
            }
            other => Self::failed(other.message().trim_end()),
        }
    }
}

fn describe_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => Error::failed("division by zero"),
        ArrowError::ArithmeticOverflow(what) => {
            Error::failed(format_args!("overflow in {}", what.trim_start_matches("Overflow happened on: ")))
        }
        other => Error::failed(other),
    }
}

fn describe_schema(error: &SchemaError) -> Error {
    let SchemaError::FieldNotFound { field, valid_fields } = error else { return Error::failed(error) };
    let names =
        valid_fields.iter().map(|other| if field.relation.is_some() { other.flat_name() } else { other.name.clone() });
    Error::failed(format_args!("column {} does not exist", field.flat_name())).suggesting(&field.flat_name(), names)
}
