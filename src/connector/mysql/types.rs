//! Turns a column's type as the catalog spells it, such as `decimal(10,2) unsigned`, into xdb's type.

use std::sync::Arc;

use super::dialect::CATALOG_DIALECT;
use crate::syntax::{Lexer, TokenKind};
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, NANOS_PER_SECOND, days_from_date};
use crate::value::{Charset, Column, DateRange, TextType, Type};

pub const DATES: DateRange = DateRange {
    min: days_from_date(0, 1, 1) * MICROS_PER_DAY,
    max: days_from_date(10_000, 1, 1) * MICROS_PER_DAY - 1,
    infinities: false,
    zero_dates: true,
};

/// The range ends in 2106, as on MariaDB 11.5. Other servers stop in 2038, and refuse what is later.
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

pub fn time_type(digits: u8) -> Type {
    // MariaDB also takes a fraction after this, and MySQL refuses one.
    let max = 839 * 3600 * NANOS_PER_SECOND - 1;
    Type::Time { digits, min: -max, max }
}

pub fn is_timestamp(column: &Column) -> bool {
    matches!(column.ty, Type::Instant { .. })
}

/// Spells a native type's name, which [`split_collation`] takes apart again.
pub fn with_collation(declared: String, collation: Option<&str>) -> String {
    match collation {
        Some(collation) => format!("{declared} COLLATE {collation}"),
        None => declared,
    }
}

pub fn split_collation(native: &str) -> (&str, Option<&str>) {
    match native.rsplit_once(" COLLATE ") {
        // If a quote follows, the word is part of a label.
        Some((declared, collation)) if !collation.contains('\'') => (declared, Some(collation)),
        _ => (native, None),
    }
}

pub fn collation(column: &Column) -> Option<&str> {
    split_collation(&column.native.as_ref()?.name).1
}

/// Whether the collation tells `'a'` from `'a '`.
pub fn is_no_pad(collation: &str) -> bool {
    collation.contains("_0900_") || collation.contains("nopad")
}

/// Returns the first word of a type.
pub fn base(declared: &str) -> &str {
    declared.split(['(', ' ']).next().unwrap_or(declared)
}

pub fn parse(declared: &str, collation: Option<&str>) -> Type {
    let base = base(declared);
    let inside = declared[base.len()..].strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unwrap_or_default().0;
    let mut numbers = inside.split(',').map(|number| number.trim().parse::<u16>().ok());
    let size = numbers.next().flatten();
    let scale = numbers.next().flatten().and_then(|scale| scale.try_into().ok());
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
        "time" => time_type(digits),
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

/// Returns a condition that is true where the column `name` has bytes with no Unicode character. The server sends `?`
/// for those, and does not warn.
pub fn unreadable(column: &Column, name: &str) -> Option<String> {
    let charset = collation(column)?.split('_').next()?;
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
    let strings = Lexer::new(list, &CATALOG_DIALECT).filter(|token| matches!(token.kind, TokenKind::Text { .. }));
    strings.map(|token| unescape(list.get(token.start + 1..token.end - 1).unwrap_or_default())).collect()
}

/// Decodes the text between the quotes of a string in the catalog.
pub fn unescape(escaped: &str) -> String {
    let mut label = String::new();
    let mut chars = escaped.chars();
    while let Some(next) = chars.next() {
        label.push(match next {
            '\'' => chars.next().unwrap_or('\''),
            '\\' => match chars.next() {
                Some('0') => '\0',
                Some('n') => '\n',
                Some('r') => '\r',
                other => other.unwrap_or('\\'),
            },
            _ => next,
        });
    }
    label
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
