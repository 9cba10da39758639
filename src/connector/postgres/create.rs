//! `CREATE TABLE` for columns from any engine.

use super::dialect::DIALECT;
use super::literal::quote;
use super::types::{NAME_BYTES, NativeNames, is_built_in, native_names};
use crate::connector::{NewTable, TablePath};
use crate::error::{Error, Result};
use crate::value::calendar::NANOS_PER_DAY;
use crate::value::{Affinity, Column, TextType, Type};

const LONGEST_VARCHAR: u64 = 10_485_760;
const LARGEST_PRECISION: i32 = 1000;

pub fn statement(table: &NewTable) -> Result<String> {
    let mut names = table.columns.iter().map(|column| &column.name).chain([&table.path.name]);
    if let Some(name) = names.find(|name| name.len() > NAME_BYTES) {
        return Err(Error::failed(format_args!(
            "the name {name} is longer than PostgreSQL's limit of {NAME_BYTES} bytes"
        )));
    }
    let portable =
        |column: &Column| matches!(native_names(column).declared, name if name.is_empty() || is_built_in(name));
    if table.columns.iter().all(portable) {
        let ty = |column: &Column| Some(native_names(column).declared.to_owned()).filter(|name| !name.is_empty());
        return Ok(definition(table, str::to_owned, |column| ty(column).unwrap_or_else(|| narrowest_type(column))));
    }
    // Only the destination knows whether it has the source's own types, so it picks each one.
    let template = definition(table, |text| text.replace('%', "%%"), |_| "%s".to_owned());
    let choices = table.columns.iter().map(type_expression).collect::<Vec<_>>().join(", ");
    Ok(format!("DO {}", quote(&format!("BEGIN EXECUTE format({}, {choices}); END", quote(&template)))))
}

/// Returns a type that every server has.
pub fn portable_type(column: &Column) -> String {
    let NativeNames { declared, base } = native_names(column);
    match [declared, base].into_iter().find(|name| !name.is_empty() && is_built_in(name)) {
        Some(name) => name.to_owned(),
        None if declared.is_empty() => narrowest_type(column),
        None => if base.ends_with("[]") { "text[]" } else { "text" }.to_owned(),
    }
}

fn definition(table: &NewTable, escape: impl Fn(&str) -> String, ty: impl Fn(&Column) -> String) -> String {
    let column = |column: &Column| {
        let required = if column.nullable { "" } else { " NOT NULL" };
        format!("{} {}{required}", escape(&DIALECT.quote_name(&column.name)), ty(column))
    };
    let mut items: Vec<String> = table.columns.iter().map(column).collect();
    if !table.primary_key.is_empty() {
        let names = table.primary_key.iter().map(|index| &table.columns[*index].name);
        items.push(escape(&format!("PRIMARY KEY ({})", DIALECT.quote_names(names))));
    }
    create_table_with(table, &items.join(", "), escape)
}

pub fn like(table: &NewTable, model: &TablePath) -> String {
    create_table_with(table, &format!("LIKE {} INCLUDING ALL", model.quoted(&DIALECT)), str::to_owned)
}

fn create_table_with(table: &NewTable, items: &str, escape: impl Fn(&str) -> String) -> String {
    let guard = table.guard();
    let options = table.table_options.as_ref().map(|options| escape(&format!(" {options}"))).unwrap_or_default();
    format!("CREATE TABLE {guard}{} ({items}){options}", escape(&table.path.quoted(&DIALECT)))
}

/// Returns an expression for the first of these that exists: the declared type, its base type, text.
fn type_expression(column: &Column) -> String {
    match native_names(column) {
        NativeNames { declared: "", .. } => quote(&narrowest_type(column)),
        NativeNames { declared, .. } if is_built_in(declared) => quote(declared),
        NativeNames { declared, base } => {
            let fallback = if base.ends_with("[]") { "text[]" } else { "text" };
            let case = |name: &str| format!("WHEN to_regtype({0}) IS NOT NULL THEN {0}", quote(name));
            format!("CASE {} {} ELSE '{fallback}' END", case(declared), case(base))
        }
    }
}

/// Returns the narrowest type that holds every value of another engine's column.
pub fn narrowest_type(column: &Column) -> String {
    let fits = |min: i128, max: i128, bits: u32| min >= -(1 << (bits - 1)) && max < 1 << (bits - 1);
    match *column.intended_type() {
        Type::Bool | Type::Bits(1) => "boolean".into(),
        Type::Bits(count) => format!("bit({count})"),
        Type::Year => "smallint".into(),
        Type::Int { min, max } if fits(min, max, 16) => "smallint".into(),
        Type::Int { min, max } if fits(min, max, 32) => "integer".into(),
        Type::Int { min, max } if fits(min, max, 64) => "bigint".into(),
        Type::Int { min, max } => format!("numeric({})", max.unsigned_abs().max(min.unsigned_abs()).to_string().len()),
        Type::Float { .. } => "real".into(),
        Type::Double { .. } | Type::Dynamic(Affinity::Real) => "double precision".into(),
        Type::Decimal { precision: Some(precision), scale: Some(scale), .. }
            if (1..=LARGEST_PRECISION).contains(&precision.into())
                && (0..=precision.into()).contains(&i32::from(scale)) =>
        {
            format!("numeric({precision},{scale})")
        }
        Type::Decimal { .. } | Type::Dynamic(Affinity::Numeric) => "numeric".into(),
        Type::Dynamic(Affinity::Integer) => "bigint".into(),
        Type::Text(TextType { max_chars: Some(most @ 1..=LONGEST_VARCHAR), .. }) => format!("varchar({most})"),
        Type::Bytes { .. } => "bytea".into(),
        Type::Date(_) => "date".into(),
        Type::Time { digits, min: 0.., max: ..=NANOS_PER_DAY } => format!("time({})", digits.min(6)),
        Type::Time { .. } | Type::Interval { .. } => "interval".into(),
        Type::DateTime { digits, .. } => format!("timestamp({})", digits.min(6)),
        Type::Instant { digits, .. } => format!("timestamptz({})", digits.min(6)),
        Type::Json => "jsonb".into(),
        Type::Uuid => "uuid".into(),
        Type::Text(_) | Type::Enum(_) | Type::Set(_) | Type::Other | Type::Dynamic(_) => "text".into(),
    }
}
