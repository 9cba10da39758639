//! Maps declared types to xdb's, and back. A declaration only sets a column's affinity, and hints at what the column
//! was meant to hold.

use super::dialect::{DIALECT, DRIVER_NAME};
use crate::value::calendar::NANOS_PER_DAY;
use crate::value::{Affinity, Column, DateRange, NativeType, TextType, Type};

/// Every decimal with so few digits survives as a double, and every whole one as an integer.
const DOUBLE_DIGITS: u16 = 15;
const INTEGER_DIGITS: u16 = 18;

/// Describes a column whose cells may be of any storage class. `declaration` is absent for an expression.
pub fn dynamic_column(name: &str, declaration: Option<&str>) -> Column {
    let upper = declaration.unwrap_or_default().to_ascii_uppercase();
    let affinity = affinity(&upper);
    Column {
        native: declaration.map(|name| NativeType { driver: DRIVER_NAME, name: name.to_owned() }),
        declared: intended_type(&upper, affinity),
        ..Column::new(name, Type::Dynamic(affinity))
    }
}

/// Returns what a column of a `STRICT` table holds.
pub fn strict_type(declaration: &str) -> Type {
    match declaration.to_ascii_uppercase().as_str() {
        "INT" | "INTEGER" => Type::BIGINT,
        "BLOB" => Type::BYTES,
        "ANY" => Type::Dynamic(Affinity::None),
        other => Type::Dynamic(affinity(other)),
    }
}

/// These are SQLite's rules, in its order.
fn affinity(upper: &str) -> Affinity {
    let has = |parts: &[&str]| parts.iter().any(|part| upper.contains(part));
    if has(&["INT"]) {
        Affinity::Integer
    } else if has(&["CHAR", "CLOB", "TEXT"]) {
        Affinity::Text
    } else if has(&["BLOB"]) || upper.is_empty() {
        Affinity::None
    } else if has(&["REAL", "FLOA", "DOUB"]) {
        Affinity::Real
    } else {
        Affinity::Numeric
    }
}

fn intended_type(upper: &str, affinity: Affinity) -> Option<Type> {
    let (name, arguments) = upper.split_once('(').unwrap_or((upper, ""));
    let mut sizes = arguments.split([',', ')']).map(|size| size.trim().parse::<u16>().ok());
    let size = sizes.next().flatten().filter(|size| *size > 0);
    let scale = sizes.next().flatten();
    let range = DateRange::ANY;
    Some(match (name.trim(), affinity) {
        ("INTERVAL" | "POINT", _) | ("", _) => return None,
        (_, Affinity::Integer) => Type::BIGINT,
        (_, Affinity::Real) => Type::DOUBLE,
        (_, Affinity::Text) => Type::Text(TextType { max_chars: size.map(u64::from), ..TextType::UNLIMITED }),
        (_, Affinity::None) | ("BINARY" | "VARBINARY" | "BYTEA", _) => Type::BYTES,
        ("BOOL" | "BOOLEAN", _) => Type::Bool,
        ("DECIMAL" | "DEC" | "NUMERIC" | "NUMBER" | "MONEY", _) => {
            let scale = size.map(|size| scale.unwrap_or(0).min(size).try_into().unwrap_or(i16::MAX));
            Type::Decimal { precision: size, scale, non_finite: false }
        }
        ("DATE", _) => Type::Date(range),
        ("TIME", _) => Type::Time { digits: 6, min: 0, max: NANOS_PER_DAY },
        ("DATETIME" | "TIMESTAMP", _) => Type::DateTime { digits: 6, range },
        ("TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE", _) => Type::Instant { digits: 6, range },
        ("JSON", _) => Type::Json,
        ("UUID", _) => Type::Uuid,
        _ => return None,
    })
}

/// Returns a declaration whose affinity keeps the column's values.
pub fn declaration(column: &Column) -> String {
    if let Some(native) = column.native.as_ref().filter(|native| native.driver == DRIVER_NAME) {
        return native_declaration(&native.name);
    }
    let name = match column.intended_type() {
        Type::Bool => "BOOLEAN",
        Type::Int { min, max } if *min >= i64::MIN.into() && *max <= i64::MAX.into() => "INTEGER",
        Type::Year | Type::Bits(..64) => "INTEGER",
        Type::Float { .. } | Type::Double { .. } => "REAL",
        Type::Decimal { precision: Some(precision), scale: Some(scale @ 0..), .. }
            if *precision <= if *scale == 0 { INTEGER_DIGITS } else { DOUBLE_DIGITS }
                && scale.unsigned_abs() <= *precision =>
        {
            return format!("DECIMAL({precision},{scale})");
        }
        Type::Text(TextType { max_chars: Some(chars @ 1..=65_535), .. }) => return format!("VARCHAR({chars})"),
        Type::Bytes { .. } => "BLOB",
        Type::Date(_) => "DATE",
        Type::Time { digits: ..=6, min: 0, .. } => "TIME",
        Type::DateTime { .. } => "DATETIME",
        Type::Instant { .. } => "TIMESTAMPTZ",
        Type::Dynamic(_) => "",
        _ => "TEXT",
    };
    name.to_owned()
}

fn native_declaration(name: &str) -> String {
    let (words, sizes) = name.split_once('(').unwrap_or((name, ")"));
    let is_plain = words.chars().all(|char| char.is_ascii_alphanumeric() || " _".contains(char))
        && sizes.strip_suffix(')').is_some_and(|sizes| sizes.chars().all(|char| "0123456789, ".contains(char)));
    match name {
        // Outside a `STRICT` table, `ANY` has numeric affinity.
        _ if name.eq_ignore_ascii_case("ANY") => String::new(),
        _ if is_plain => name.to_owned(),
        _ => DIALECT.quote_name(name),
    }
}
