//! A column's type as the catalog spells it, such as `decimal(10,2) unsigned`, in xdb's terms.

use std::sync::Arc;

use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, NANOS_PER_SECOND, days_from_date};
use crate::value::{Charset, Column, DateRange, TextType, Type};

pub const DATES: DateRange = DateRange {
    min: days_from_date(0, 1, 1) * MICROS_PER_DAY,
    max: days_from_date(10_000, 1, 1) * MICROS_PER_DAY - 1,
    infinities: false,
    zero_dates: true,
};

/// Up to 2106, as on MariaDB 11.5. Other servers stop in 2038, and refuse what is later.
pub const INSTANTS: DateRange =
    DateRange { min: MICROS_PER_SECOND, max: (1 << 32) * MICROS_PER_SECOND - 1, infinities: false, zero_dates: true };

pub const GEOMETRIES: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
    "geomcollection",
];

pub fn time(digits: u8) -> Type {
    // MariaDB also takes a fraction after this, and MySQL refuses one.
    let max = 839 * 3600 * NANOS_PER_SECOND - 1;
    Type::Time { digits, min: -max, max }
}

/// The first word of a type.
pub fn base(declared: &str) -> &str {
    declared.split(['(', ' ']).next().unwrap_or(declared)
}

pub fn parse(declared: &str, collation: Option<&str>) -> Type {
    let base = base(declared);
    let inside = declared[base.len()..].strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unwrap_or_default().0;
    let mut numbers = inside.split(',').map(|number| number.trim().parse::<u16>().ok());
    let (size, scale) = (numbers.next().flatten(), numbers.next().flatten().and_then(|scale| scale.try_into().ok()));
    let digits = size.unwrap_or(0).min(6) as u8;
    let integer = |bits| if declared.contains("unsigned") { Type::unsigned(bits) } else { Type::signed(bits) };
    let charset = charset(collation.unwrap_or_default());
    let text = |max_chars, max_bytes| {
        Type::Text(TextType { max_chars, max_bytes, charset, padded: base == "char", allows_nul: true })
    };
    match base {
        "tinyint" => integer(8),
        "smallint" => integer(16),
        "mediumint" => integer(24),
        "int" => integer(32),
        "bigint" => integer(64),
        "year" => Type::Year,
        "bit" => Type::Bits(size.unwrap_or(1).clamp(1, 64) as u8),
        "float" => Type::Float { non_finite: false, fixed: size.zip(scale) },
        "double" => Type::Double { non_finite: false, fixed: size.zip(scale) },
        "decimal" => Type::Decimal { precision: size, scale: scale.or(Some(0)), non_finite: false },
        "date" => Type::Date(DATES),
        "time" => time(digits),
        "datetime" => Type::DateTime { digits, range: DATES },
        "timestamp" => Type::Instant { digits, range: INSTANTS },
        "char" | "varchar" => text(size.map(u64::from), None),
        "tinytext" | "text" | "mediumtext" | "longtext" => text(None, Some(capacity(base))),
        "binary" | "varbinary" => Type::Bytes { max_len: size.map(u64::from), fixed: base == "binary" },
        "tinyblob" | "blob" | "mediumblob" | "longblob" => Type::Bytes { max_len: Some(capacity(base)), fixed: false },
        "json" => Type::Json,
        "uuid" => Type::Uuid,
        // The catalog is in utf8mb3, and shows an emoji in a label as a question mark.
        "enum" | "set" if inside.contains('?') && charset == Charset::Unicode => Type::Other,
        "enum" => Type::Enum(labels(inside)),
        "set" => Type::Set(labels(inside)),
        _ if base == "vector" || GEOMETRIES.contains(&base) => Type::BYTES,
        _ => Type::Other,
    }
}

/// A test of the column that `name` refers to. The server sends `?` for bytes that have no Unicode character, and
/// does not warn.
pub fn unreadable(column: &Column, name: &str) -> Option<String> {
    let (_, collation) = column.native.as_ref()?.name.rsplit_once(" COLLATE ")?;
    let charset = collation.split('_').next()?;
    (!charset.starts_with("utf") && charset != "latin1").then(|| {
        format!("CAST({name} AS BINARY) <> CAST(CONVERT(CONVERT({name} USING utf8mb4) USING {charset}) AS BINARY)")
    })
}

fn capacity(base: &str) -> u64 {
    match base.get(..4) {
        Some("tiny") => 0xff,
        Some("medi") => 0xff_ffff,
        Some("long") => 0xffff_ffff,
        _ => 0xffff,
    }
}

fn charset(collation: &str) -> Charset {
    match collation.split('_').next() {
        Some("utf8mb4") => Charset::Unicode,
        Some("utf8mb3" | "utf8") => Charset::Bmp,
        Some("latin1") => Charset::Latin1,
        Some("ascii") => Charset::Ascii,
        _ => Charset::ServerChecked,
    }
}

/// Reads `'a','it''s','c\\d'`. The catalog escapes in this way whatever the `sql_mode`.
fn labels(list: &str) -> Arc<[String]> {
    let (mut labels, mut chars) = (Vec::new(), list.chars().peekable());
    while chars.any(|next| next == '\'') {
        let mut label = String::new();
        while let Some(next) = chars.next() {
            label.push(match next {
                '\'' if chars.next_if_eq(&'\'').is_none() => break,
                '\\' => match chars.next() {
                    Some('0') => '\0',
                    Some('n') => '\n',
                    Some('r') => '\r',
                    other => other.unwrap_or('\\'),
                },
                _ => next,
            });
        }
        labels.push(label);
    }
    labels.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_give_their_limits() {
        assert_eq!(parse("tinyint(1)", None), Type::signed(8));
        assert_eq!(parse("bigint(20) unsigned zerofill", None), Type::unsigned(64));
        assert_eq!(
            parse("decimal(65,30)", None),
            Type::Decimal { precision: Some(65), scale: Some(30), non_finite: false }
        );
        let labels = ["a'b", "c\\d", "", "x\n),y"].map(String::from);
        assert_eq!(parse(r"enum('a''b','c\\d','','x\n),y')", Some("utf8mb4_bin")), Type::Enum(labels.into()));
    }
}
