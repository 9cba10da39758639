//! Converts errors into and out of DataFusion's. xdb's own errors come back with their kind and link.

use std::fmt::Display;
use std::sync::LazyLock;

use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Diagnostic, SchemaError, Span};
use regex::{Captures, Regex};

use crate::error::Error;

/// The result of a step of planning, whose error may have a place in the query's text.
pub type Planning<T> = Result<T, DataFusionError>;

const WAY_OUT: &str = "a server can run it, in query('link', 'SELECT …')";

pub fn failure_at(error: Error, span: sqlparser::tokenizer::Span) -> DataFusionError {
    placed(error.into(), Span::try_from_sqlparser_span(span))
}

pub fn placed(error: DataFusionError, span: Option<Span>) -> DataFusionError {
    error.with_diagnostic(Diagnostic::new_error("", span))
}

/// Refuses a piece of SQL by its name.
pub fn refuse(what: impl Display, span: sqlparser::tokenizer::Span) -> DataFusionError {
    failure_at(unsupported(what), span)
}

pub fn unsupported(what: impl Display) -> Error {
    Error::failed(format_args!("the embedded engine does not support {what}")).with_hint(WAY_OUT)
}

pub fn span_of(error: &DataFusionError) -> Option<Span> {
    error.iter().find_map(|error| error.diagnostic()?.span)
}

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
        match error.iter().next().unwrap_or(&error).find_root() {
            DataFusionError::External(inner) => inner.downcast_ref().cloned().unwrap_or_else(|| Self::failed(inner)),
            DataFusionError::ArrowError(inner, _) => describe_arrow(inner),
            DataFusionError::SchemaError(inner, _) => describe_schema(inner),
            DataFusionError::ResourcesExhausted(_) => out_of_memory(),
            DataFusionError::NotImplemented(what) if what.starts_with("Physical plan does not support logical") => {
                Self::failed("the embedded engine cannot run a subquery in this form").with_hint("write it as a join")
            }
            DataFusionError::NotImplemented(what) => Self::failed(in_sql_words(what)).with_hint(WAY_OUT),
            other => Self::failed(in_sql_words(&other.message())),
        }
    }
}

pub fn out_of_memory() -> Error {
    Error::failed("the query needs more memory than it may use").with_hint("raise the limit with SET xdb.memory_limit")
}

fn describe_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => Error::failed("division by zero"),
        ArrowError::ArithmeticOverflow(what) => {
            Error::failed(format_args!("overflow in {}", what.trim_start_matches("Overflow happened on: ")))
        }
        ArrowError::CastError(what) | ArrowError::ParseError(what) | ArrowError::InvalidArgumentError(what) => {
            Error::failed(in_sql_words(what))
        }
        other => Error::failed(in_sql_words(&other.to_string())),
    }
}

fn describe_schema(error: &SchemaError) -> Error {
    let SchemaError::FieldNotFound { field, valid_fields } = error else { return Error::failed(error) };
    let names =
        valid_fields.iter().map(|other| if field.relation.is_some() { other.flat_name() } else { other.name.clone() });
    Error::failed(format_args!("column {} does not exist", field.flat_name())).suggesting(&field.flat_name(), names)
}

/// Gives Arrow's types their SQL names, and drops the lines that are meant for DataFusion's developers.
pub fn in_sql_words(message: &str) -> String {
    static TYPE: LazyLock<Regex> = LazyLock::new(|| {
        let names = "(?:Large)?Utf8(?:View)?|U?Int[0-9]+|Float[0-9]+|Decimal[0-9]+|Date[0-9]+|Time[0-9]+|Timestamp|\
                     Duration|Interval|(?:Large|FixedSize)?Binary(?:View)?|Boolean|String";
        Regex::new(&format!(r"\b({names})\b(?:\(([^()]*)\))?")).expect("the pattern is a constant")
    });
    let rename = |found: &Captures<'_>| {
        let inner = found.get(2).map(|inner| inner.as_str());
        let name = match (&found[1], inner) {
            (name, Some(digits)) if name.starts_with("Decimal") => return format!("decimal({digits})"),
            ("Timestamp", Some(details)) if details.contains(',') => "timestamptz",
            ("Timestamp", _) => "timestamp",
            ("Duration" | "Interval", _) => "interval",
            (name, _) if name.starts_with("Time") => "time",
            (name, _) if name.contains("Binary") => "bytes",
            // This is how DataFusion writes a constant.
            (_, Some(value)) => return value.replace('"', "'"),
            ("Int64" | "UInt64", _) => "bigint",
            ("Float64", _) => "double",
            ("Boolean", _) => "boolean",
            (name, _) if name.contains("Int") => "integer",
            (name, _) if name.starts_with("Float") => "float",
            (name, _) if name.starts_with("Decimal") => "decimal",
            (name, _) if name.starts_with("Date") => "date",
            _ => "text",
        };
        name.to_owned()
    };
    let first_line = message.lines().next().unwrap_or_default();
    let cause = first_line.rsplit("Internal error: ").next().unwrap_or_default();
    // A function has one such cause for each of its signatures.
    let cause = cause.split("Error during planning: ").take(2).last().unwrap_or(cause).trim_end_matches([',', ' ']);
    let cause = cause.split(": While expanding wildcard").next().unwrap_or(cause);
    TYPE.replace_all(cause.split(" No function matches").next().unwrap_or(cause).trim_end(), rename).into_owned()
}
