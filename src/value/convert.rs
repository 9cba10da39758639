//! Exact conversion of a batch to a destination's column types.

use super::fit::{Converter, Fit, Scratch};
use super::{Affinity, Batch, Column, Reason, Type, Value};

/// How much of a refused value a message shows.
const SHOWN_CHARS: usize = 60;

/// The only changes to a value that a user can allow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Leniency {
    /// Round decimals, floats and fractional seconds to the destination's scale.
    pub round: bool,
    /// Write NULL for a zero date that the destination cannot hold.
    pub zero_dates_as_null: bool,
}

impl Leniency {
    /// Whether values that differ in `from` are sure to differ in `to`. The texts `1` and `01` are one number.
    pub fn keeps_distinct(self, from: &Column, to: &Column) -> bool {
        match from.ty {
            _ if from.ty == to.ty || matches!(to.ty, Type::Text(_) | Type::Bytes { .. }) => true,
            Type::Bool | Type::Year | Type::Bits(_) | Type::Uuid | Type::Date(_) => true,
            Type::Int { .. } | Type::Dynamic(Affinity::Integer) if matches!(to.ty, Type::Int { .. }) => true,
            Type::Int { .. } | Type::Float { .. } | Type::Double { .. } | Type::Decimal { .. } => !self.round,
            Type::Dynamic(Affinity::Integer | Affinity::Real) => !self.round,
            Type::Time { .. } | Type::DateTime { .. } | Type::Instant { .. } => !self.round,
            _ => false,
        }
    }
}

/// A row that does not fit.
#[derive(Debug)]
pub struct Refusal {
    /// The row's index in the batch as it was handed in.
    pub row: usize,
    /// The reason names the column, shows the value (cut short) and says why.
    pub reason: String,
    /// The row as it was read.
    pub values: Batch,
}

/// A converter for each column, chosen once.
#[derive(Clone, Debug)]
pub struct Conversion {
    targets: Vec<Target>,
}

#[derive(Clone, Debug)]
struct Target {
    /// The column's name and type, for messages.
    label: String,
    nullable: bool,
    converter: Option<Converter>,
}

impl Conversion {
    /// Pairs `from` with `to` by position. A `verbatim` column is only checked for NULL, unless it is `Dynamic` or
    /// the destination stores JSON less faithfully. In those cases, equal type names do not prove that a value fits.
    pub fn new(from: &[Column], to: &[Column], verbatim: &[bool], leniency: Leniency) -> Self {
        let target = |(index, (from, to)): (usize, (&Column, &Column))| {
            let trusted =
                verbatim.get(index) == Some(&true) && !matches!(from.ty, Type::Dynamic(_)) && from.json >= to.json;
            let label = match to.native.as_ref().filter(|native| !native.name.is_empty()) {
                Some(native) => format!("{} ({})", to.name, native.name),
                None => to.name.clone(),
            };
            Target { label, nullable: to.nullable, converter: (!trusted).then(|| Converter::new(from, to, leniency)) }
        };
        Self { targets: from.iter().zip(to).enumerate().map(target).collect() }
    }

    /// Converts in place, so that every cell is one of the variants that its destination [`Type`]
    /// names and is within its limits. Rows that do not fit are taken out and returned, in order.
    pub fn apply(&self, batch: &mut Batch) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        let mut scratch = Scratch::default();
        // A row's new cells wait here until all of it is known to fit, so that a refused row stays as it was read.
        let mut changes = Vec::new();
        for row in 0..batch.len() {
            changes.clear();
            let converted = self.targets.iter().enumerate().take(batch.width()).try_for_each(|(column, target)| {
                match target.fit(batch.get(row, column), &mut scratch) {
                    Ok(Fit::Same) => {}
                    Ok(fit) => changes.push((column, batch.stage(fit.value(Value::Null, &scratch)))),
                    Err(why) => return Err(target.explain(batch.get(row, column), &why)),
                }
                Ok(())
            });
            match converted {
                Ok(()) => {
                    for (column, cell) in &changes {
                        batch.place(row, *column, *cell);
                    }
                }
                Err(reason) => refusals.push(Refusal { row, reason, values: batch.select_rows([row]) }),
            }
        }
        if !refusals.is_empty() {
            let mut refused = refusals.iter().map(|refusal| refusal.row).peekable();
            *batch = batch.select_rows((0..batch.len()).filter(|row| refused.next_if_eq(row).is_none()));
        }
        refusals
    }
}

impl Target {
    #[inline]
    fn fit(&self, value: Value<'_>, scratch: &mut Scratch) -> Result<Fit, Reason> {
        match (&self.converter, value) {
            (_, Value::Null) if !self.nullable => Err("the column is NOT NULL".into()),
            (_, Value::Null) | (None, _) => Ok(Fit::Same),
            (Some(converter), _) => match converter.fit(value, scratch) {
                Ok(Fit::Scalar(Value::Null)) if !self.nullable => {
                    Err("a zero date becomes NULL, and the column is NOT NULL".into())
                }
                fit => fit,
            },
        }
    }

    #[cold]
    fn explain(&self, value: Value<'_>, why: &str) -> String {
        let advice = self.converter.as_ref().and_then(|converter| converter.advice(value));
        let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
        format!("column {} cannot take {}: {why}{advice}", self.label, value.excerpt())
    }
}

impl Value<'_> {
    /// The value for a message: cut short, with text in quotes and control characters escaped.
    pub fn excerpt(self) -> String {
        let (text, quote) = match self {
            Value::Null => ("NULL".into(), ""),
            Value::Text(text) => (std::borrow::Cow::Borrowed(text), "'"),
            Value::Bytes(bytes) | Value::Wire(bytes) => {
                (Value::Bytes(&bytes[..bytes.len().min(SHOWN_CHARS)]).to_text().into(), "")
            }
            other => (other.to_text().into(), ""),
        };
        let mut shown = String::from(quote);
        let mut chars = text.chars();
        for char in chars.by_ref().take(SHOWN_CHARS) {
            if char.is_control() { shown.extend(char.escape_default()) } else { shown.push(char) }
        }
        if chars.next().is_some() {
            shown.push('…');
        }
        shown + quote
    }
}
