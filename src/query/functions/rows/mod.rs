//! Functions that work on one row at a time. Each is declared by its signature, such as `week(moment, integer?) integer`.
//!
//! In a signature, `?` marks an optional argument, and `...` repeats the last one any number of times. A NULL argument
//! gives NULL, unless its kind ends in `|null`. A name with a space in it is for xdb's own rewrites.

mod arrays;
mod binary;
mod call;
mod dates;
mod json;
mod json_tree;
mod mysql_json;
mod parse_date;
mod text;
mod to_char;

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::logical_expr::ScalarUDF;
pub use parse_date::parsed_parts;

use self::call::{Call, Cell};
use super::zone::is_moment;
use super::{Notify, Zone, cast, function, is_text};
use crate::error::Result;
use crate::mapping::{Packer, TIME, WALL_CLOCK, from_arrow, value_type};
use crate::value::{Batch, Column, Value};

type Apply = fn(&Call<'_>) -> Result<Cell>;
type Declarations = &'static [(&'static str, Apply)];

static FUNCTIONS: LazyLock<Vec<RowFunction>> = LazyLock::new(|| {
    let families = [
        arrays::FUNCTIONS,
        binary::FUNCTIONS,
        dates::FUNCTIONS,
        json::FUNCTIONS,
        mysql_json::FUNCTIONS,
        parse_date::FUNCTIONS,
        text::FUNCTIONS,
        to_char::FUNCTIONS,
    ];
    families.into_iter().flatten().flat_map(|(signature, apply)| RowFunction::declared(signature, *apply)).collect()
});

pub fn functions(zone: &Zone, notify: &Notify) -> impl Iterator<Item = ScalarUDF> {
    FUNCTIONS.iter().map(|declared| declared.bind(zone, notify))
}

pub fn named(name: &str, zone: &Zone) -> Option<ScalarUDF> {
    let ignore: Notify = Arc::new(|_| {});
    Some(FUNCTIONS.iter().find(|declared| declared.name == name)?.bind(zone, &ignore))
}

pub fn gives_json(name: &str) -> bool {
    gives(name, "json")
}

pub fn gives_array(name: &str) -> bool {
    gives(name, "array")
}

fn gives(name: &str, kind: &str) -> bool {
    FUNCTIONS.iter().any(|declared| declared.name == name && declared.gives == kind)
}

struct RowFunction {
    name: &'static str,
    parameters: Vec<Parameter>,
    required: usize,
    repeats: bool,
    gives: &'static str,
    apply: Apply,
}

#[derive(Clone, Copy)]
struct Parameter {
    kind: &'static str,
    takes_null: bool,
}

impl RowFunction {
    /// Several names may share a signature, as in `sha/sha1(bytes) text`.
    fn declared(signature: &'static str, apply: Apply) -> impl Iterator<Item = Self> {
        let (names, rest) = signature.split_once('(').unwrap_or_default();
        let (list, gives) = rest.split_once(") ").unwrap_or_default();
        let parameter = |written: &'static str| {
            let written = written.trim_end_matches(['?', '.']);
            Parameter { kind: written.trim_end_matches("|null"), takes_null: written.ends_with("|null") }
        };
        names.split('/').map(move |name| Self {
            name,
            parameters: list.split(", ").map(parameter).collect(),
            required: list.split(", ").filter(|written| !written.ends_with(['?', '.'])).count(),
            repeats: list.ends_with("..."),
            gives,
            apply,
        })
    }

    fn parameter(&self, at: usize) -> Parameter {
        self.parameters[at.min(self.parameters.len() - 1)]
    }

    fn bind(&'static self, zone: &Zone, notify: &Notify) -> ScalarUDF {
        let zone = zone.clone();
        let notify = notify.clone();
        function(
            self.name,
            |types| self.return_type(types),
            move |arguments, to| self.run(arguments, to, &zone, &notify),
        )
    }

    fn return_type(&self, types: &[DataType]) -> Option<DataType> {
        let accepts = |(at, ty): (usize, &DataType)| match self.parameter(at).kind {
            _ if ty.is_null() => true,
            "integer" => ty.is_integer() || is_text(ty) || ty.is_decimal(),
            "double" => ty.is_numeric(),
            "moment" => is_moment(ty),
            "list" => matches!(ty, DataType::List(_)),
            _ => !ty.is_nested(),
        };
        let has_count = types.len() >= self.required && (self.repeats || types.len() <= self.parameters.len());
        if !has_count || !types.iter().enumerate().all(accepts) {
            return None;
        }
        Some(match self.gives {
            "integer" => DataType::Int64,
            "double" => DataType::Float64,
            "boolean" => DataType::Boolean,
            "bytes" => DataType::Binary,
            "date" => DataType::Date32,
            "time" => TIME,
            "timestamp" => WALL_CLOCK,
            "same" => types.first().filter(|ty| !ty.is_null()).cloned().unwrap_or(WALL_CLOCK),
            _ => DataType::Utf8,
        })
    }

    fn run(&self, arguments: &[ArrayRef], to: &DataType, zone: &Zone, notify: &Notify) -> Result<ArrayRef> {
        let mut arrays = Vec::new();
        for (at, array) in arguments.iter().enumerate() {
            arrays.push(match self.parameter(at).kind {
                "integer" => cast(array, &DataType::Int64)?,
                "double" => cast(array, &DataType::Float64)?,
                "moment" => Arc::new(zone.wall_clocks(array)?),
                "text" | "json" | "array" if *array.data_type() == DataType::Binary => cast(array, &DataType::Utf8)?,
                "list" if !array.data_type().is_null() => arrays::lists_as_text(array, zone)?,
                _ => array.clone(),
            });
        }
        if arrays.is_empty() {
            // A call without arguments still has one row.
            arrays.push(cast(&datafusion::common::ScalarValue::Int64(None).to_array()?, &DataType::Int64)?);
        }
        let mut results = Batch::new(1);
        for rows in rows_of(&arrays)? {
            for row in 0..rows.len() {
                let call = Call { rows: &rows, row, len: arguments.len(), zone, notify };
                let is_null = (0..call.len).any(|at| call.value(at).is_null() && !self.parameter(at).takes_null);
                let cell = if is_null { Ok(Cell::Scalar(Value::Null)) } else { (self.apply)(&call) };
                let cell =
                    cell.map_err(|error| if self.name.contains(' ') { error } else { error.context(self.name) })?;
                results.push(cell.value());
                super::sizes::check_result(self.name, results.size())?;
            }
        }
        if results.is_empty() {
            return Ok(new_empty_array(to));
        }
        let schema = Arc::new(Schema::new(vec![Field::new("", to.clone(), true)]));
        Ok(Packer::new(&[Column::new(self.name, value_type(to)?)], schema)?.pack(results)?.column(0).clone())
    }
}

fn rows_of(arrays: &[ArrayRef]) -> Result<Vec<Batch>> {
    let column = |array: &ArrayRef| Ok(Column::new("of an argument", value_type(array.data_type())?));
    from_arrow(arrays, &arrays.iter().map(column).collect::<Result<Vec<_>>>()?)
}
