//! The steps of the `transform` option, which change or drop rows between a query and its destination. They name
//! columns by position, so they fit any query. They run row by row, so one bad value rejects only its own row.

mod filter;
mod parse;
mod steps;

use std::borrow::Cow;

use jiff::tz::TimeZone;

use self::filter::Filter;
pub use self::parse::Recipe;
use self::steps::Change;
pub use self::steps::whole_part;
use super::locale::Locale;
use super::{Batch, Column, Refusal, Type, Value};

#[derive(Clone, Debug)]
enum Step {
    Pick(Vec<Picked>),
    Change(usize, Change),
    DropIf(usize, Filter),
    Rename(Vec<String>),
    /// Every date, timestamp and time becomes text, by this pattern.
    FormatDates(String),
    /// Every column becomes text.
    Text {
        base64: bool,
    },
    /// The row becomes one text. With `exact`, a value that reads as the spelling of NULL is refused.
    Join {
        delimiter: String,
        null: String,
        exact: bool,
    },
}

#[derive(Clone, Debug)]
enum Picked {
    Column(usize),
    Constant(String),
}

/// A recipe that is known to fit a query's columns.
#[derive(Clone, Debug)]
pub struct Transform {
    steps: Vec<Step>,
    locale: Locale,
    input: Vec<String>,
    output: Vec<Column>,
}

#[derive(Clone)]
enum Cell<'a> {
    Plain(Value<'a>),
    Text(String),
    Decimal(String),
    Bytes(Vec<u8>),
}

impl Cell<'_> {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Plain(Value::ZeroDate(text)) if text.starts_with("0000-00-00") => Value::Null,
            Self::Plain(value) => *value,
            Self::Text(text) => Value::Text(text),
            Self::Decimal(digits) => Value::Decimal(digits),
            Self::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

/// The rows that the steps took out of a batch.
#[derive(Default)]
pub struct RemovedRows {
    pub dropped: u64,
    pub refusals: Vec<Refusal>,
}

impl Transform {
    /// Returns `None` if the recipe leaves rows as they are.
    pub fn new(recipe: &Recipe, input: &[Column], zone: &TimeZone) -> Result<Option<Self>, String> {
        if recipe.steps.is_empty() {
            return Ok(None);
        }
        let mut output = input.to_vec();
        for step in &recipe.steps {
            let column = |at: usize| {
                let missing = || format!("it names column {}, but the rows have {}", at + 1, output.len());
                output.get(at).cloned().ok_or_else(missing)
            };
            match step {
                Step::Pick(picked) => {
                    let pick = |picked: &Picked| match picked {
                        Picked::Column(at) => column(*at),
                        Picked::Constant(_) => Ok(Column::new("constant", Type::TEXT)),
                    };
                    output = picked.iter().map(pick).collect::<Result<_, _>>()?;
                }
                Step::Change(at, change) => output[*at] = Column::new(column(*at)?.name, change.result()),
                Step::DropIf(at, _) => drop(column(*at)?),
                Step::Rename(names) if names.len() != output.len() => {
                    return Err(format!("it has {} names for {} columns", names.len(), output.len()));
                }
                Step::Rename(names) => {
                    for (column, name) in output.iter_mut().zip(names) {
                        column.name.clone_from(name);
                    }
                }
                Step::FormatDates(_) => {
                    let is_temporal = |ty: &Type| {
                        matches!(ty, Type::Date(_) | Type::DateTime { .. } | Type::Instant { .. } | Type::Time { .. })
                    };
                    for column in output.iter_mut().filter(|column| is_temporal(&column.ty)) {
                        *column = Column::new(&column.name, Type::TEXT);
                    }
                }
                Step::Text { .. } => {
                    output = output.into_iter().map(|column| Column::new(column.name, Type::TEXT)).collect()
                }
                Step::Join { .. } => output = vec![Column::new("line", Type::TEXT)],
            }
        }
        let input = input.iter().map(|column| column.name.clone()).collect();
        Ok(Some(Self { steps: recipe.steps.clone(), locale: recipe.locale(zone), input, output }))
    }

    /// The names of the columns that it takes.
    pub fn input(&self) -> impl Iterator<Item = &str> {
        self.input.iter().map(String::as_str)
    }

    pub fn output(&self) -> &[Column] {
        &self.output
    }

    pub fn apply(&self, batch: &mut Batch) -> RemovedRows {
        let mut kept = Batch::new(self.output.len());
        let mut removed = RemovedRows::default();
        let mut cells = Vec::new();
        for row in 0..batch.len() {
            cells.clear();
            cells.extend(batch.row(row).map(Cell::Plain));
            match self.run(&mut cells) {
                Ok(true) => {
                    kept.push_row(cells.iter().map(Cell::value));
                    kept.inherit_origin(batch, row);
                }
                Ok(false) => removed.dropped += 1,
                Err(reason) => removed.refusals.push(Refusal { row, reason, values: batch.select_rows([row]) }),
            }
        }
        *batch = kept;
        removed
    }

    /// Applies the steps to one row, and returns whether the row is kept.
    fn run<'a>(&'a self, cells: &mut Vec<Cell<'a>>) -> Result<bool, String> {
        let locale = &self.locale;
        for step in &self.steps {
            match step {
                Step::Pick(picked) => {
                    let pick = |picked: &'a Picked| match picked {
                        Picked::Column(at) => cells[*at].clone(),
                        Picked::Constant(text) => Cell::Plain(Value::Text(text)),
                    };
                    *cells = picked.iter().map(pick).collect();
                }
                Step::Change(at, change) => cells[*at] = on_cell(cells, *at, |value| change.apply(value, locale))?,
                Step::DropIf(at, filter) => {
                    if on_cell(cells, *at, |value| filter.matches(value, locale))? {
                        return Ok(false);
                    }
                }
                Step::Rename(_) => {}
                Step::FormatDates(pattern) => {
                    for cell in cells.iter_mut() {
                        if let Some(text) = locale.write_with_pattern(Some(pattern), cell.value()) {
                            *cell = Cell::Text(text);
                        }
                    }
                }
                Step::Text { base64 } => {
                    for at in 0..cells.len() {
                        if !matches!(cells[at].value(), Value::Null | Value::Text(_)) {
                            cells[at] = on_cell(cells, at, |value| steps::as_text(value, *base64, locale))?;
                        }
                    }
                }
                Step::Join { delimiter, null, exact } => {
                    let mut line = String::new();
                    for at in 0..cells.len() {
                        line.push_str(if at == 0 { "" } else { delimiter });
                        on_cell(cells, at, |value| steps::append_field(value, null, *exact, locale, &mut line))?;
                    }
                    *cells = vec![Cell::Text(line)];
                }
            }
        }
        Ok(true)
    }
}

fn on_cell<T>(
    cells: &[Cell<'_>],
    at: usize,
    work: impl FnOnce(Value<'_>) -> Result<T, Cow<'static, str>>,
) -> Result<T, String> {
    let value = cells[at].value();
    work(value).map_err(|why| format!("cannot transform {} in column {}: {why}", value.excerpt(), at + 1))
}
