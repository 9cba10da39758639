//! Renders a multi-row `INSERT`, and interprets its warnings and errors.

use std::sync::Arc;

use super::failure::{self, DUPLICATE_KEY, MySqlError, TRUNCATED};
use super::record::Warning;
use super::settings::MIN_ERROR_COUNT;
use super::types;
use crate::connector::{OnConflict, Write};
use crate::error::{Error, Kind, Result};
use crate::syntax::Dialect;
use crate::value::{Charset, Column, Type};

/// These warnings are about the statement and not about a value: deprecated syntax, and statement-based logging.
const HARMLESS: [u16; 3] = [1287, 1681, 1592];

const OVERFLOW: u16 = 1690;
const UNCONVERTIBLE: u16 = 3988;

/// How the rows of a refused write are taken back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Undo {
    /// The caller rolls back, all the way or to a savepoint.
    ByCaller,
    /// The server undoes a statement that fails, and every other statement stays.
    FailedStatementOnly,
}

pub struct Insert<'a> {
    pub write: &'a Write,
    pub undo: Undo,
    /// A refusal that names no row is followed by a search for it.
    pub finds_refused_row: bool,
    head: String,
    row: String,
    tail: String,
    /// For `INSERT IGNORE`, the most rows whose warnings the server lists in full.
    pub max_ignore_rows: Option<usize>,
    /// The last statement that was built.
    cached_sql: Arc<str>,
    cached_rows: usize,
}

impl<'a> Insert<'a> {
    pub fn new(write: &'a Write, dialect: &Dialect, max_error_count: u64, undo: Undo) -> Result<Self> {
        let names: Vec<String> = write.targets().map(|column| dialect.quote_name(&column.name)).collect();
        let first = names.first().ok_or_else(|| Error::failed("there is no column to write"))?;
        // IGNORE also lets bad values in, with a warning. So it needs a table that can roll them back, and a server
        // that keeps enough warnings. The alternative, ON DUPLICATE KEY UPDATE, fires the table's update triggers.
        let can_ignore = write.table.transactional && undo == Undo::ByCaller && max_error_count >= MIN_ERROR_COUNT;
        let verb = match &write.options.on_conflict {
            OnConflict::Ignore if can_ignore => "INSERT IGNORE",
            OnConflict::Replace => "REPLACE",
            _ => "INSERT",
        };
        let tail = match &write.options.on_conflict {
            OnConflict::Error | OnConflict::Replace => String::new(),
            OnConflict::Ignore if can_ignore => String::new(),
            OnConflict::Ignore => format!(" ON DUPLICATE KEY UPDATE {first} = {first}"),
            OnConflict::Update => format!(" ON DUPLICATE KEY UPDATE {}", update_assignments(write, &names, dialect)),
            OnConflict::Clause(clause) => format!(" {clause}"),
        };
        Ok(Self {
            write,
            undo,
            finds_refused_row: false,
            head: format!("{verb} INTO {} ({}) VALUES ", write.table.path.quoted(dialect), names.join(", ")),
            row: format!("({})", vec!["?"; names.len()].join(",")),
            tail,
            max_ignore_rows: (verb == "INSERT IGNORE").then(|| max_error_count as usize - 1),
            cached_sql: "".into(),
            cached_rows: 0,
        })
    }

    pub fn sql(&mut self, rows: usize) -> Arc<str> {
        if self.cached_rows != rows {
            self.cached_sql = format!("{}{}{}", self.head, vec![self.row.as_str(); rows].join(","), self.tail).into();
            self.cached_rows = rows;
        }
        self.cached_sql.clone()
    }

    /// Whether the server's count of changed rows, with its warnings, shows that it has taken every row.
    pub fn is_counted(&self) -> bool {
        self.tail.is_empty()
    }

    /// Whether a value could be changed with only a warning. For other columns, conversion has checked all that
    /// strict mode lets pass, and the round trip is saved.
    pub fn may_warn(&self) -> bool {
        let unchecked = |ty: &Type| match ty {
            Type::Text(text) => text.charset == Charset::ServerChecked,
            other => *other == Type::Other,
        };
        self.max_ignore_rows.is_some()
            || matches!(self.write.options.on_conflict, OnConflict::Clause(_))
            || self.write.targets().any(|column| unchecked(&column.ty))
    }

    /// Finds the first warning that says a value did not arrive as it was sent.
    pub fn first_data_warning(&self, warnings: &[Warning]) -> Option<MySqlError> {
        let about_a_target = |warning: &Warning| {
            self.write.targets().any(|column| warning.message.contains(&format!("'{}'", column.name)))
        };
        let warning = warnings.iter().find(|warning| match warning.number {
            DUPLICATE_KEY => false,
            // A note about a generated column does not matter.
            TRUNCATED if warning.level == "Note" => about_a_target(warning),
            number => warning.level != "Note" && !HARMLESS.contains(&number),
        })?;
        let message = failure::describe(warning.number, &warning.message);
        let error = match self.undo {
            Undo::ByCaller => Error::new(Kind::BadRow, message),
            Undo::FailedStatementOnly => Error::failed(message)
                .with_hint("max_errors cannot skip this row, because the table's engine has no savepoints"),
        };
        Some(MySqlError { number: Some(warning.number), error })
    }

    /// MySQL's message about text that a character set lacks names only the collation.
    fn columns_of_collation(&self, message: &str) -> String {
        let is_named = |column: &&Column| {
            types::collation(column).is_some_and(|collation| message.contains(&format!("into {collation} ")))
        };
        let columns = self.write.targets().filter(is_named);
        columns.map(|column| column.name.as_str()).collect::<Vec<_>>().join(" or ")
    }

    /// Numbers the refused row within the whole write. Earlier statements had `before` rows, and this one has `rows`.
    pub fn locate_error(&self, MySqlError { number, mut error }: MySqlError, before: u64, rows: usize) -> MySqlError {
        if number == Some(OVERFLOW)
            && self.write.options.on_conflict == OnConflict::Update
            && error.message().contains("<=>")
        {
            error = Error::new(
                Kind::BadRow,
                "on_conflict = 'update' cannot write a row: it collides with a different row on another unique key",
            );
        }
        if number == Some(UNCONVERTIBLE) {
            let names = self.columns_of_collation(error.message());
            error = error.context(format_args!("column {names}"));
        }
        if error.kind() != Kind::BadRow {
            return MySqlError { number, error };
        }
        let named = error.message().rsplit_once(" at row ").and_then(|(start, rest)| {
            let (row, end) = rest.split_once(' ')?;
            Some((row.parse::<usize>().ok()?, format!("{start} {end}")))
        });
        let error = match named {
            Some((row, message)) if (1..=rows).contains(&row) => {
                Error::new(Kind::BadRow, message).in_row(before + row as u64 - 1)
            }
            _ if rows == 1 => error.in_row(before),
            _ => error,
        };
        MySqlError { number, error }
    }
}

/// The server would also overwrite a row that shares only some other unique key, and give it the incoming row's
/// identity. The first assignment overflows in that case, which is the one way to fail from inside an expression.
fn update_assignments(write: &Write, names: &[String], dialect: &Dialect) -> String {
    let key = write.table.keys().find(|key| key.iter().all(|index| write.columns.contains(index)));
    let same = write.table.column_names(key.unwrap_or_default()).into_iter().map(|name| dialect.quote_name(name));
    let same = same.map(|name| format!("{name} <=> VALUES({name})")).collect::<Vec<_>>().join(" AND ");
    // IF() may take a value through another type, so the guard stands on a column for which that changes nothing.
    let survives = |ty: &Type| !matches!(ty, Type::Instant { .. } | Type::Bits(_) | Type::Float { .. } | Type::Year);
    let guarded = if key.is_some() { write.targets().position(|column| survives(&column.ty)) } else { None };
    let assignment = |index: usize, name: &String| match guarded {
        Some(guarded) if guarded == index => format!("{name} = IF(~0 + (NOT ({same})), VALUES({name}), {name})"),
        _ => format!("{name} = VALUES({name})"),
    };
    let mut assignments: Vec<String> = names.iter().enumerate().map(|(index, name)| assignment(index, name)).collect();
    assignments.swap(0, guarded.unwrap_or(0));
    assignments.join(", ")
}
