//! `FROM 'path'` and `FROM read_csv('path', name => value, …)`.

use sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr, TableFactor, Value};

use crate::error::{Error, Result};
use crate::files::{Direction, FileOptions, Format};

pub struct FileCall {
    pub pattern: String,
    pub options: FileOptions,
}

impl FileCall {
    /// Returns `None` if the factor is not a file.
    pub fn of(factor: &TableFactor) -> Option<Result<Self>> {
        let TableFactor::Table { name, args, .. } = factor else { return None };
        let [name] = name.0.as_slice() else { return None };
        let name = name.as_ident()?;
        let Some(arguments) = args else {
            return (name.quote_style == Some('\'')).then(|| Self::new(name.value.clone(), None, &[]));
        };
        let format = match name.value.to_lowercase().as_str() {
            "read_csv" => Format::Csv,
            "read_jsonl" => Format::Jsonl,
            "read_parquet" => Format::Parquet,
            _ => return None,
        };
        Some(match arguments.args.as_slice() {
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(path)), options @ ..]
                if let Ok(Some(path)) = constant(path) =>
            {
                Self::new(path, Some(format), options)
            }
            _ => Err(Error::usage(format_args!("{name} takes a path in single quotes first"))),
        })
    }

    pub fn new(pattern: String, format: Option<Format>, arguments: &[FunctionArg]) -> Result<Self> {
        let given = arguments.iter().map(option).collect::<Result<Vec<_>>>()?;
        Ok(Self { options: FileOptions::new(&pattern, Direction::Read, format, &given)?, pattern })
    }
}

fn option(argument: &FunctionArg) -> Result<(String, Option<String>)> {
    let (name, value) = match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name.value.clone(), value),
        FunctionArg::ExprNamed { name, arg: FunctionArgExpr::Expr(value), .. } => (name.to_string(), value),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right })) => {
            (left.to_string(), &**right)
        }
        other => {
            return Err(Error::usage(format_args!("expected an option such as delimiter => ';', but found {other}")));
        }
    };
    let value = constant(value).map_err(|error| error.context(format_args!("option {name}")))?;
    Ok((name.to_lowercase(), value))
}

/// Returns `None` for NULL.
fn constant(expr: &Expr) -> Result<Option<String>> {
    let literal = if let Expr::Value(literal) = expr { Some(&literal.value) } else { None };
    match literal {
        Some(Value::Null) => Ok(None),
        Some(Value::SingleQuotedString(text) | Value::Number(text, _)) => Ok(Some(text.clone())),
        Some(Value::Boolean(truth)) => Ok(Some(truth.to_string())),
        _ => Err(Error::usage(format_args!(
            "expected a string in single quotes, a count, true or false, but found {expr}"
        ))),
    }
}
