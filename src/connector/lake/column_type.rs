//! A column's exact type, as the definition stores it and as statements spell it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::connector::DRIVERS;
use crate::error::{Error, Result};
use crate::value::calendar::NANOS_PER_DAY;
use crate::value::{ArrayType, Column, DateRange, NativeType, Type};

const PLAIN_TYPES: &str = "boolean, int, bigint, float, double, decimal, decimal(p, s), text, bytes, date, time, timestamp, timestamptz, json, uuid";

/// It keeps the source's own name for the type, so that a table which is created from the archive gets that type again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnType {
    #[serde(rename = "type")]
    ty: Type,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    native: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    declared: Option<Type>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    definition: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    array: Option<(Box<ColumnType>, char)>,
}

impl ColumnType {
    pub fn of(column: &Column) -> Self {
        let native = column.native.as_ref().filter(|native| !native.name.is_empty());
        Self {
            ty: column.ty.clone(),
            native: native.map(|native| (native.driver.to_owned(), native.name.clone())),
            declared: column.declared.clone().filter(|_| matches!(column.ty, Type::Dynamic(_))),
            definition: column.definition.clone(),
            array: column.array_type().map(|array| (Box::new(Self::of(&array.element)), array.delimiter)),
        }
    }

    /// Reads a type that a user has typed, such as `decimal` with the numbers 10 and 2.
    pub fn named(name: &str, numbers: &[u16]) -> Result<Self> {
        let range = DateRange::ANY;
        let decimal = |precision, scale| Type::Decimal { precision, scale, non_finite: precision.is_none() };
        let ty = match (name.to_lowercase().as_str(), numbers) {
            ("boolean" | "bool", []) => Type::Bool,
            ("int" | "integer", []) => Type::signed(32),
            ("bigint", []) => Type::BIGINT,
            ("float" | "real", []) => Type::Float { non_finite: true, fixed: None },
            ("double", []) => Type::DOUBLE,
            ("decimal" | "numeric", []) => decimal(None, None),
            ("decimal" | "numeric", [precision @ 1..=1000, scale]) if scale <= precision => {
                decimal(Some(*precision), Some(scale.cast_signed()))
            }
            ("text" | "varchar", [] | [_]) => Type::TEXT,
            ("bytes" | "blob" | "bytea", []) => Type::BYTES,
            ("date", []) => Type::Date(range),
            ("time", []) => Type::Time { digits: 6, min: 0, max: NANOS_PER_DAY - 1 },
            ("timestamp" | "datetime", []) => Type::DateTime { digits: 6, range },
            ("timestamptz", []) => Type::Instant { digits: 6, range },
            ("json", []) => Type::Json,
            ("uuid", []) => Type::Uuid,
            _ => {
                return Err(Error::failed(format_args!("a Parquet table has no such type as this {name}"))
                    .with_hint(format_args!("the types are {PLAIN_TYPES}. LIKE takes another table's exact types")));
            }
        };
        Ok(Self::of(&Column::new("", ty)))
    }

    pub fn column(&self, name: &str, nullable: bool) -> Column {
        let native = self.native.as_ref().and_then(|(driver, name)| {
            Some(NativeType { driver: DRIVERS.iter().find(|it| it.name == driver)?.name, name: name.clone() })
        });
        let array = |(element, delimiter): &(Box<Self>, char)| {
            Arc::new(ArrayType { element: element.column("", true), delimiter: *delimiter })
        };
        Column {
            native,
            nullable,
            declared: self.declared.clone(),
            definition: self.definition.clone(),
            array: self.array.as_ref().map(array),
            ..Column::new(name, self.ty.clone())
        }
        .computed()
    }

    /// What follows the column's name in a statement.
    pub fn spell(&self) -> String {
        format!("EXACT {}", super::DIALECT.quote_text(&serde_json::to_string(self).unwrap_or_default()))
    }
}
