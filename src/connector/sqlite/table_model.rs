//! Reads a table into the schema model. The pragmas leave out its checks and expressions, so its text is read too.

use super::db::Db;
use super::dialect::{DIALECT, database_of};
use super::{catalog, introspection};
use crate::connector::model::{
    Check, Clock, Collation, Counter, Expr, ExpressionRules, ForeignKeyModel, Function, Generated, IndexKey,
    IndexModel, IndexPart, Outcome, TableModel, foreign_key_clause,
};
use crate::connector::{ForeignKey, IndexKind, TablePath};
use crate::error::Result;
use crate::syntax::{TokenList, Tokens};
use crate::value::{TextType, Type};

pub const PRODUCT: &str = "SQLite";

const RULES: ExpressionRules = ExpressionRules {
    product: PRODUCT,
    dialect: || Box::new(sqlparser::dialect::SQLiteDialect {}),
    functions: &[
        ("current_timestamp", Function::Now(Clock::Utc)),
        ("datetime('now')", Function::Now(Clock::Utc)),
        ("datetime('now', 'localtime')", Function::Now(Clock::Session)),
        ("current_date", Function::Today(Clock::Utc)),
        ("date('now')", Function::Today(Clock::Utc)),
        ("date('now', 'localtime')", Function::Today(Clock::Session)),
        ("ifnull", Function::Coalesce),
        ("length", Function::CharLength),
    ],
};

/// A size is only needed to tell large tables from small ones.
const BYTES_PER_ROW: u64 = 100;

pub fn read(db: &Db, path: &TablePath) -> Result<TableModel> {
    let mut model = TableModel::new(catalog::table(db, path)?.ok_or_else(|| path.missing())?);
    let path = model.table.path.clone();
    model.definition = definition(db, &path, &path.name)?.unwrap_or_default();
    // A table without a rowid has no cheap estimate.
    let highest_rowid =
        db.query_column::<Option<i64>>(&format!("SELECT max(rowid) FROM {}", path.quoted(&DIALECT)), &[]);
    let highest_rowid = highest_rowid.ok().and_then(|mut rows| rows.pop()?).unwrap_or(0);
    model.bytes = model.table.estimated_rows.unwrap_or(highest_rowid.unsigned_abs()).saturating_mul(BYTES_PER_ROW);

    for (index, column) in model.table.columns.iter().enumerate() {
        model.columns[index].default = column.default.as_ref().map(|text| {
            let mut default = RULES.parse(text, &model.table);
            // A bare or double-quoted word is a string here.
            let list = TokenList::new(text, &DIALECT);
            if let Some(word) = list.tokens().identifier(0).filter(|_| list.tokens().len() == 1)
                && matches!(default.tree, None | Some(Expr::Column(_)))
                && !word.text.eq_ignore_ascii_case("current_time")
            {
                default.tree = Some(Expr::Text(word.text));
            }
            // A text column stores such a number in SQLite's own spelling.
            let is_respelled = |digits: &str| digits.parse::<i64>().map_or(true, |number| number.to_string() != digits);
            if matches!((&default.tree, column.column.intended_type()), (Some(Expr::Number(digits)), crate::value::Type::Text(_)) if is_respelled(digits)) {
                default.tree = None;
            }
            default
        });
        if column.auto_numbered {
            let last = last_given_id(db, &path)?.max(highest_rowid);
            model.columns[index].counter = Some(Counter { next: i128::from(last) + 1, step: 1 });
        }
    }
    let deferred = read_text(&mut model);
    read_indexes(db, &mut model)?;
    for key in introspection::foreign_keys(db, &path)? {
        let is_deferred = key.columns.first().is_some_and(|name| deferred.contains(&name.to_lowercase()));
        // A connection checks foreign keys only if it asks to.
        let mut key = ForeignKeyModel::new(ForeignKey { is_validated: false, ..key }, "");
        key.definition = foreign_key_clause(&key, &DIALECT);
        model.foreign_keys.push(ForeignKeyModel { is_deferred, ..key });
    }
    note_declared_limits(&mut model);
    Ok(model)
}

/// Returns the text that created an object of this table's database.
fn definition(db: &Db, table: &TablePath, name: &str) -> Result<Option<String>> {
    let database = DIALECT.quote_name(database_of(table));
    let sql = format!("SELECT sql FROM {database}.sqlite_schema WHERE name = ? AND type <> 'trigger'");
    Ok(db.query_column::<Option<String>>(&sql, &[name])?.pop().flatten())
}

/// Only a table with `AUTOINCREMENT` remembers the ids of deleted rows.
pub fn last_given_id(db: &Db, table: &TablePath) -> Result<i64> {
    if definition(db, table, "sqlite_sequence")?.is_none() {
        return Ok(0);
    }
    let sql = format!("SELECT seq FROM {}.sqlite_sequence WHERE name = ?", DIALECT.quote_name(database_of(table)));
    Ok(db.query_column(&sql, &[&table.name])?.pop().unwrap_or(0))
}

/// Returns the first column, in lower case, of each foreign key that is deferred.
fn read_text(model: &mut TableModel) -> Vec<String> {
    let definition = model.definition.clone();
    let list = TokenList::new(&definition, &DIALECT);
    let tokens = list.tokens();
    let Some(open) = (0..tokens.len()).find(|at| tokens.is_symbol(*at, b'(')) else { return Vec::new() };
    let close = tokens.closing(open).unwrap_or(tokens.len());
    let mut deferred = Vec::new();
    for (position, range) in tokens.split(open + 1..close, |at| tokens.is_symbol(at, b',')).into_iter().enumerate() {
        let element = tokens.slice(range);
        let column = (position < model.columns.len()).then_some(position);
        let subject = column.map_or_else(|| model.name().to_owned(), |column| model.column(column).name.clone());
        for at in element.top_level().filter(|at| *at > 0 || column.is_none()) {
            read_clause(element, at, column, &subject, model);
            if element.are(at, &["INITIALLY", "DEFERRED"]) && !element.is(at.wrapping_sub(2), "NOT") {
                let first = (0..at).rev().find(|at| element.are(*at, &["FOREIGN", "KEY"])).map_or(0, |at| at + 3);
                deferred.extend(element.identifier(first).map(|name| name.text.to_lowercase()));
            }
        }
    }
    deferred
}

/// `subject` is the name of the element's column, or of the table.
fn read_clause(element: Tokens<'_>, at: usize, column: Option<usize>, subject: &str, model: &mut TableModel) {
    let enclosed = element.closing(at + 1).map(|close| RULES.parse(element.source(at + 2..close), &model.table));
    match (element.keyword(at).as_str(), enclosed, column) {
        ("CHECK", Some(expression), _) => {
            let own_name =
                element.identifier(at.wrapping_sub(1)).filter(|_| element.is(at.wrapping_sub(2), "CONSTRAINT"));
            let number = model.checks.len() + 1;
            let name = own_name.map_or_else(|| format!("{}_check_{number}", model.name()), |name| name.text);
            model.checks.push(Check { name, expression });
        }
        ("AS", Some(expression), Some(column)) => {
            let is_stored = element.top_level().any(|at| element.is(at, "STORED"));
            model.columns[column].generated = Some(Generated { expression, is_stored });
        }
        ("COLLATE", _, Some(column)) => model.columns[column].collation = collation(element.spelling(at + 1)),
        ("CONFLICT", ..) if !element.is(at + 1, "ABORT") => {
            let reason = format!("a conflict is now an error, without ON CONFLICT {}", element.spelling(at + 1));
            model.note_unmapped(Outcome::Changed, "constraint", subject, reason);
        }
        _ => {}
    }
}

fn collation(name: &str) -> Collation {
    let name = name.to_ascii_uppercase();
    Collation { ignores_case: name.contains("NOCASE"), ignores_trailing_spaces: name.contains("RTRIM") }
}

fn read_indexes(db: &Db, model: &mut TableModel) -> Result<()> {
    let path = model.table.path.clone();
    if let Some(rowid) = model.table.columns.iter().position(|column| column.auto_numbered) {
        model.indexes.push(IndexModel::new("PRIMARY", IndexKind::Primary, vec![IndexPart::column(rowid)]));
    }
    for listed in introspection::indexes(db, &path)?.into_iter().rev() {
        let stored_name = listed.name.clone().unwrap_or_default();
        let sql = r#"SELECT cid, "desc", coll FROM pragma_index_xinfo(?, ?) WHERE key ORDER BY seqno"#;
        let found = db.query::<(i64, bool, String)>(sql, &[&stored_name, database_of(&path)])?;
        let mut parts = Vec::new();
        let mut has_own_collation = false;
        for ((column, descending, compared_by), text) in found.into_iter().zip(&listed.parts) {
            let column = usize::try_from(column).ok().filter(|column| *column < model.columns.len());
            has_own_collation |= column.is_some_and(|column| model.columns[column].collation.is_exact())
                != collation(&compared_by).is_exact()
                && column.is_some();
            let key = column
                .map_or_else(|| IndexKey::Expression(RULES.parse(without_order(text), &model.table)), IndexKey::Column);
            parts.push(IndexPart { key, prefix: None, descending });
        }
        let mut index = IndexModel::new(&stored_name, listed.kind, parts);
        index.condition = listed.condition.map(|text| RULES.parse(&text, &model.table));
        index.definition =
            definition(db, &path, &stored_name)?.unwrap_or_else(|| format!("UNIQUE ({})", listed.parts.join(", ")));
        if stored_name.starts_with("sqlite_autoindex_") {
            let columns: Vec<_> = index.columns().collect();
            index.name = format!("{}_{}_key", path.name, model.table.column_names(&columns).join("_"));
        }
        if has_own_collation && index.is_unique() {
            model.note_unmapped(
                Outcome::Changed,
                index.noun(),
                &index.name,
                "it compares text without its own COLLATE",
            );
        }
        model.indexes.push(index);
    }
    Ok(())
}

fn without_order(part: &str) -> &str {
    match part.rsplit_once(char::is_whitespace) {
        Some((expression, order)) if ["ASC", "DESC"].iter().any(|word| word.eq_ignore_ascii_case(order)) => expression,
        _ => part,
    }
}

/// SQLite ignores the length in `VARCHAR(20)`, and a server does not.
fn note_declared_limits(model: &mut TableModel) {
    let has_limit = |column: &&crate::connector::TableColumn| {
        matches!(
            column.column.intended_type(),
            Type::Text(TextType { max_chars: Some(_), .. }) | Type::Decimal { precision: Some(_), .. }
        )
    };
    let names: Vec<_> = model.table.columns.iter().filter(has_limit).map(|column| column.column.name.clone()).collect();
    if !names.is_empty() {
        let reason = "a server enforces the declared length or precision, which SQLite ignored";
        model.note_unmapped(Outcome::Changed, "column", &names.join(", "), reason);
    }
}
