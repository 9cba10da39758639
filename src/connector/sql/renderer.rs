//! The trait that each driver's renderer implements. The provided methods write the SQL that most servers share.

use super::key_range::null_tests;
use super::{KeyRange, ScanItem, ScanSource, TableScan, key_set};
use crate::connector::{Capabilities, ForeignKey, KeyAccess, NewTable, Table, TablePath, Transaction};
use crate::error::Result;
use crate::syntax::{Dialect, Select};
use crate::value::{Batch, Column, Value};

/// This fits the smallest packets that servers allow.
const BATCH_BYTES: usize = 128 << 10;

pub trait SqlRenderer: Send + Sync {
    fn dialect(&self) -> &Dialect;

    fn capabilities(&self) -> &'static Capabilities;

    /// Writes a literal that the server compares with `column` as it would the stored `value`, in the column's own
    /// order and collation, and that lets it use an index. Key bounds and key lists are made of these.
    fn literal(&self, value: Value<'_>, column: &Column) -> Result<String>;

    /// Writes the statements that create a table which holds these columns' values exactly.
    fn create_table(&self, table: &NewTable) -> Result<Vec<String>>;

    /// Writes the type that a new column of this table needs, to hold that column's values exactly.
    fn column_type(&self, table: &NewTable, column: &Column) -> Result<String>;

    /// The column takes NULL.
    fn add_column(&self, table: &NewTable, column: &Column) -> Result<String> {
        let (path, name) = (table.path.quoted(self.dialect()), self.dialect().quote_name(&column.name));
        Ok(format!("ALTER TABLE {path} ADD {name} {}", self.column_type(table, column)?))
    }

    /// Writes an `INSERT` that needs the privileges of a real one.
    fn insert_no_rows(&self, table: &TablePath, columns: &[&str]) -> String {
        let (path, names) = (table.quoted(self.dialect()), self.dialect().quote_names(columns));
        format!("INSERT INTO {path} ({names}) SELECT {names} FROM {path} WHERE 1 = 0")
    }

    fn update_no_rows(&self, table: &TablePath, column: &str) -> String {
        let (path, name) = (table.quoted(self.dialect()), self.dialect().quote_name(column));
        format!("UPDATE {path} SET {name} = {name} WHERE 1 = 0")
    }

    /// Writes the statement that reclaims a table's free space, or says why there is none.
    fn optimize(&self, table: &Table) -> Result<String>;

    /// What follows a `SELECT` to lock its rows. It is empty where a transaction locks the whole database, or nothing.
    fn lock_clause(&self) -> &'static str;

    /// Whether `(a, b) > (1, 2)` seeks in an index.
    fn seeks_by_row_comparison(&self) -> bool {
        false
    }

    /// Writes the server's own statement that copies a table's definition, with its indexes and defaults.
    fn clone_table(&self, _table: &NewTable, _model: &TablePath) -> Option<String> {
        None
    }

    /// Wraps a column or a string literal, so that two wrapped texts are equal only if their characters are the same,
    /// whatever their collation and padding.
    fn exact_text(&self, _text: &str) -> Option<String> {
        None
    }

    /// Writes a predicate for the rows in which this column holds something that no read can show, if it can hold that.
    fn unreadable(&self, _column: &Column) -> Option<String> {
        None
    }

    fn select(&self, scan: &TableScan) -> String {
        let mut items: Vec<String> = scan.items.iter().map(|item| item.render(self.dialect())).collect();
        if items.is_empty() {
            items.push("1".to_owned());
        }
        let lock = if scan.locks_rows { self.lock_clause() } else { "" };
        format!("SELECT {} {}{lock}", items.join(", "), clauses(self, scan))
    }

    /// Writes a query for the number of rows that the scan gives.
    fn count(&self, scan: &TableScan) -> String {
        if scan.limit.is_some() {
            return format!("SELECT count(*) FROM (SELECT 1 AS one {}) AS found", clauses(self, scan));
        }
        format!("SELECT count(*) {}", clauses(self, scan))
    }

    /// Writes a query that gives 1 if `query` has a row, and otherwise 0.
    fn exists(&self, query: &str) -> String {
        format!("SELECT CASE WHEN EXISTS ({query}) THEN 1 ELSE 0 END")
    }

    /// Adds a predicate to the user's query, and leaves every other byte of it as it is.
    fn narrow(&self, select: &Select, predicate: &str) -> String {
        select.with_predicate(predicate, self.capabilities().or_in_filters)
    }

    /// `expected_rows` is how many rows the keys select. Any limit is one higher, so that an extra row shows in the count.
    fn delete(&self, table: &TablePath, keys: &str, access: &KeyAccess, expected_rows: Option<usize>) -> String {
        let sql = format!("DELETE FROM {} WHERE {keys}", table.quoted(self.dialect()));
        match expected_rows {
            Some(rows) if access.limits_deletes => format!("{sql} LIMIT {}", rows + 1),
            _ => sql,
        }
    }

    /// Deletes only rows that the table itself stores, and none of a table that inherits from it.
    fn delete_own(&self, table: &Table, keys: &str) -> String {
        let path = &table.path;
        let name =
            if table.has_inheritance_children { self.without_children(path) } else { path.quoted(self.dialect()) };
        format!("DELETE FROM {name} WHERE {keys}")
    }

    /// Deletes all those rows, inside the open transaction if the server has transactions.
    fn empty_table(&self, table: &Table) -> String {
        self.delete_own(table, super::ALL_ROWS)
    }

    /// Writes the statement after which a transaction checks its deferrable constraints only at its commit.
    fn defer_checks(&self) -> Option<&'static str> {
        None
    }

    fn update(&self, table: &TablePath, columns: &[&str], literals: &[String], keys: &str) -> String {
        let assign = |(name, literal): (&&str, &String)| format!("{} = {literal}", self.dialect().quote_name(name));
        let assignments: Vec<_> = columns.iter().zip(literals).map(assign).collect();
        format!("UPDATE {} SET {} WHERE {keys}", table.quoted(self.dialect()), assignments.join(", "))
    }

    /// Limits the user's own `UPDATE` or `DELETE` to some keys. `head` is its text before `WHERE`.
    fn narrow_change(&self, head: &str, condition: Option<&str>, keys: &str) -> String {
        match condition {
            Some(condition) => format!("{head} WHERE ({condition}) AND ({keys})"),
            None => format!("{head} WHERE {keys}"),
        }
    }

    /// Joins statements, so that each text takes one round trip.
    fn batches(&self, statements: Vec<String>) -> Vec<String> {
        let mut batches = Vec::<String>::new();
        for statement in statements {
            match batches.last_mut() {
                Some(batch) if batch.len() + statement.len() < BATCH_BYTES => batch.extend(["; ", &statement]),
                _ => batches.push(statement),
            }
        }
        batches
    }

    /// Writes a statement that waits for any lock that keeps readers out of the whole table. It reads no row.
    /// A server without table locks has none.
    fn await_table(&self, table: &TablePath) -> Option<String> {
        Some(format!("SELECT 1 FROM {} WHERE 1 = 0", table.quoted(self.dialect())))
    }

    /// Writes a statement that keeps the table from being altered until the transaction ends. It locks no row.
    fn hold_table(&self, table: &TablePath) -> Option<String> {
        Some(self.await_table(table)? + self.lock_clause())
    }

    fn drop_table_if_exists(&self, table: &TablePath) -> String {
        format!("DROP TABLE IF EXISTS {}", table.quoted(self.dialect()))
    }

    fn rename_table(&self, from: &TablePath, to: &TablePath) -> String {
        format!("ALTER TABLE {} RENAME TO {}", from.quoted(self.dialect()), to.quoted(self.dialect()))
    }

    /// Writes statements for a transaction that has to outlast one lease, and so is run as if it were the user's.
    fn transaction(&self, step: Transaction) -> Vec<String> {
        match step {
            Transaction::Begin => vec!["BEGIN".to_owned()],
            Transaction::Commit => vec!["COMMIT".to_owned()],
            Transaction::Rollback => vec!["ROLLBACK".to_owned()],
            Transaction::Savepoint(number) => vec![format!("SAVEPOINT xdb_outer_{number}")],
            Transaction::Release(number) => vec![format!("RELEASE SAVEPOINT xdb_outer_{number}")],
            Transaction::RollbackTo(number) => {
                vec![format!("ROLLBACK TO xdb_outer_{number}"), format!("RELEASE SAVEPOINT xdb_outer_{number}")]
            }
        }
    }

    fn key_range(&self, range: &KeyRange) -> String {
        range.render(self.dialect(), self.seeks_by_row_comparison())
    }

    /// Writes a predicate for the rows whose key has a NULL, if it can have one.
    fn null_keys(&self, key: &[Column]) -> Option<String> {
        let tests = null_tests(key, self.dialect(), "IS NULL");
        (!tests.is_empty()).then(|| self.any_of(&tests))
    }

    /// Writes a predicate for one key.
    fn key_equals(&self, key: &[&Column], values: &[Value<'_>]) -> Result<String> {
        let mut terms = Vec::new();
        for (column, value) in key.iter().zip(values) {
            terms.push(format!("{} = {}", self.dialect().quote_name(&column.name), self.literal(*value, column)?));
        }
        Ok(terms.join(" AND "))
    }

    /// Writes predicates, each small enough for one statement, that together select exactly these keys, each once.
    /// `values` holds the keys one after another.
    fn key_sets(&self, key: &[&Column], values: &[Value<'_>]) -> Result<Vec<String>> {
        let literal = |value: Value<'_>, column: &Column| self.literal(value, column);
        key_set::render(key, values, self.dialect(), self.capabilities(), &literal)
    }

    /// Writes a query for the positions of those `values` that would meet the predicate in these columns of the table. The
    /// union gives them the columns' types and collations.
    fn matching_values(
        &self,
        table: &TablePath,
        columns: &[&Column],
        values: &Batch,
        predicate: &str,
    ) -> Result<String> {
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let (path, names) = (table.quoted(self.dialect()), self.dialect().quote_names(&names));
        let mut parts = vec![format!("SELECT 0 AS xdb_position, {names} FROM {path} WHERE 1 = 0")];
        for row in 0..values.len() {
            let literals = values.row(row).zip(columns).map(|(value, column)| self.literal(value, column));
            parts.push(format!("SELECT {row}, {}", literals.collect::<Result<Vec<_>>>()?.join(", ")));
        }
        Ok(format!("SELECT xdb_position FROM ({}) candidates WHERE {predicate}", parts.join(" UNION ALL ")))
    }

    /// Shows the form of [`Self::key_sets`] in a plan.
    fn key_set_outline(&self, key: &[&Column]) -> String {
        key_set::outline(key, self.dialect())
    }

    fn any_of(&self, predicates: &[String]) -> String {
        format!("({})", predicates.join(" OR "))
    }

    fn is_not_null(&self, column: &str) -> String {
        format!("{} IS NOT NULL", self.dialect().quote_name(column))
    }

    fn ends_with_space(&self, column: &str) -> String {
        format!("{} LIKE '% '", self.dialect().quote_name(column))
    }

    fn char_length(&self, column: &str) -> String {
        format!("char_length({})", self.dialect().quote_name(column))
    }

    /// Writes a predicate for the dates in this column that are in no calendar, if the server can hold such dates.
    fn is_zero_date(&self, _column: &str) -> Option<String> {
        None
    }

    /// Adds the user's condition to a query that has none, whichever columns the condition names.
    fn filter_any_column(&self, query: &str, condition: &str) -> String {
        format!("{query} WHERE ({condition})")
    }

    /// Names a table after `FROM`, so that the rows of the tables which inherit from it are left out.
    fn without_children(&self, table: &TablePath) -> String {
        table.quoted(self.dialect())
    }

    /// Writes the statement after which a session's writes are not checked against foreign keys, if any account may run it.
    fn skip_foreign_key_checks(&self) -> Option<&'static str> {
        None
    }

    /// Writes a scan of the rows that have no parent.
    fn orphans(&self, key: &ForeignKey) -> TableScan {
        let dialect = self.dialect();
        let of = |table: &str, column: &String| format!("{table}.{}", dialect.quote_name(column));
        let pairs = key.parent_columns.iter().zip(&key.columns);
        let matches: Vec<_> =
            pairs.map(|(theirs, ours)| format!("{} = {}", of("parent", theirs), of("child", ours))).collect();
        let mut filters: Vec<_> =
            key.columns.iter().map(|column| format!("{} IS NOT NULL", of("child", column))).collect();
        filters.push(format!(
            "NOT EXISTS (SELECT 1 FROM {} parent WHERE {})",
            key.parent.quoted(dialect),
            matches.join(" AND ")
        ));
        TableScan { filters, ..TableScan::new(ScanSource::Aliased(key.table.clone(), "child".to_owned())) }
    }

    /// Writes a scan of the rows that refer to the parents which `keys` selects, but for those parents themselves. The
    /// parent's column comes first, because SQLite compares in the collation of the left side.
    fn children(&self, key: &ForeignKey, keys: &str) -> TableScan {
        let dialect = self.dialect();
        let renamed = |(at, name): (usize, &String)| {
            ScanItem::Expression(format!("{} AS xdb_parent_{at}", dialect.quote_name(name)))
        };
        let items = key.parent_columns.iter().enumerate().map(renamed).collect();
        let parents =
            TableScan { items, keys: Some(keys.to_owned()), ..TableScan::new(ScanSource::Table(key.parent.clone())) };
        let matches: Vec<_> = key
            .columns
            .iter()
            .enumerate()
            .map(|(at, name)| format!("xdb_parent_{at} = {}", dialect.quote_name(name)))
            .collect();
        let join = format!(
            "({}) xdb_parents JOIN {} ON {}",
            self.select(&parents),
            key.table.quoted(dialect),
            matches.join(" AND ")
        );
        let filters = Vec::from_iter((key.table == key.parent).then(|| format!("NOT ({keys})")));
        TableScan { filters, ..TableScan::new(ScanSource::Clause(join)) }
    }

    fn without_padding(&self, text: &str) -> String {
        format!("RTRIM({text})")
    }
}

fn clauses(renderer: &(impl SqlRenderer + ?Sized), scan: &TableScan) -> String {
    scan.clauses(renderer.dialect(), scan.range.as_ref().map(|range| renderer.key_range(range)))
}
