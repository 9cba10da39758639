//! The table that a write goes to, and the checks that each cell must pass on its way there.

use std::collections::HashMap;

use serde::Deserialize;

use super::codec::Codec;
use super::limits::Limit;
use super::literal::write_value;
use super::types::{TypeId, Types};
use crate::connector::{OnConflict, Write};
use crate::error::{Error, Kind, Result};
use crate::value::Value;

/// What the catalog says about a table and its partitions.
#[derive(Deserialize)]
pub struct Facts {
    /// The table is a view, or has rules or row security. `COPY` would bypass or refuse these.
    needs_insert: bool,
    pub has_triggers: bool,
    pub has_exclusions: bool,
    pub refers_to_itself: bool,
    /// These are the identity columns that no `UPDATE` may set.
    pub fixed_columns: Vec<String>,
    pub types: HashMap<String, TypeId>,
}

pub struct Field {
    pub name: String,
    pub codec: Codec,
    /// Text is cast to this type, which leaves lengths and domains for the assignment to check.
    pub cast: String,
    limit: Option<Limit>,
    decimal_point: char,
}

pub struct Target {
    pub write: Write,
    pub facts: Facts,
    pub fields: Vec<Field>,
}

impl Target {
    pub fn new(write: &Write, facts: Facts, types: &Types) -> Result<Self> {
        let mut fields = Vec::new();
        for column in write.targets() {
            let changed = || {
                Error::failed(format_args!(
                    "column {} of {} has changed since the write was planned",
                    column.name, write.table.path
                ))
            };
            let id = *facts.types.get(&column.name).ok_or_else(changed)?;
            // Binary cells of one type could pass for another's.
            if Codec::of(&types.column(&column.name, id)?) != Codec::of(column) {
                return Err(changed());
            }
            let base = types.base(id)?;
            fields.push(Field {
                name: column.name.clone(),
                codec: Codec::of(column),
                cast: base.bare_name.clone(),
                limit: Limit::of_column(types, id)?,
                decimal_point: base.decimal_point(),
            });
        }
        Ok(Self { write: write.clone(), facts, fields })
    }

    pub fn is_for(&self, write: &Write) -> bool {
        self.write.table == write.table && self.write.columns == write.columns && self.write.options == write.options
    }

    pub fn can_use_copy(&self) -> bool {
        !self.facts.needs_insert && self.write.options.on_conflict == OnConflict::Error
    }

    pub fn rows_not_stored(&self, missing: u64, sent: u64) -> Error {
        let table = &self.write.table.path;
        Error::failed(format_args!(
            "{table} did not store {missing} of {sent} rows: a trigger or rule discarded or redirected them"
        ))
    }
}

impl Field {
    /// Refuses text that the server would change.
    #[inline]
    pub fn check(&self, value: Value<'_>) -> Result<()> {
        match (&self.limit, value) {
            (Some(limit), Value::Text(text)) => {
                limit.violation(text).map_or(Ok(()), |reason| Err(self.refuse(value, reason)))
            }
            _ => Ok(()),
        }
    }

    /// Appends a value, other than NULL, in the type's input notation.
    pub fn write_text(&self, value: Value<'_>, out: &mut String) -> Result<()> {
        let start = out.len();
        write_value(self.codec, value, out).ok_or_else(|| self.does_not_fit(value))?;
        if out[start..].contains('\0') {
            return Err(self.refuse(value, "PostgreSQL cannot store a NUL character"));
        }
        if !matches!(value, Value::Wire(_)) {
            self.check(Value::Text(&out[start..]))?;
        }
        if self.decimal_point != '.'
            && let Some(point) = out[start..].find('.')
        {
            out.replace_range(start + point..=start + point, self.decimal_point.encode_utf8(&mut [0; 4]));
        }
        Ok(())
    }

    pub fn does_not_fit(&self, value: Value<'_>) -> Error {
        self.refuse(value, &format!("it does not fit type {}", self.cast))
    }

    fn refuse(&self, value: Value<'_>, reason: &str) -> Error {
        Error::new(Kind::BadRow, format_args!("column {}: cannot write '{:.60}': {reason}", self.name, value.to_text()))
    }
}
