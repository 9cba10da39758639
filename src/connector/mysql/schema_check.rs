//! Makes sure that a query's tables are as they were when it was prepared. The description of a result leaves out a
//! decimal's scale, a character set and an enum's labels, so the catalog is asked, under the lock that the read keeps.

use super::dialect::DIALECT;
use super::failure::{MySqlError, MySqlResult};
use super::record::Record;
use super::session::{Purpose, Session};
use super::types;
use crate::connector::{InputColumn, Read, RowSink, TablePath, columns_changed};
use crate::error::Kind;
use crate::value::Column;

pub fn input_column(table: &TablePath, column: &Column) -> InputColumn {
    let declared = column.native.as_ref().map_or("", |native| &native.name);
    InputColumn {
        table: table.quoted(&DIALECT),
        name: column.name.clone(),
        definition: definition(declared, column.nullable),
    }
}

fn definition(declared: &str, is_nullable: bool) -> String {
    // MariaDB lists its JSON as this.
    let declared = if declared == "longtext COLLATE utf8mb4_bin" { "json" } else { declared };
    format!("{declared} {}", if is_nullable { "NULL" } else { "NOT NULL" })
}

fn describes(record: &Record, input: &InputColumn) -> bool {
    if record.text("Field") != input.name {
        return false;
    }
    let declared = types::with_collation(record.text("Type"), record.get("Collation").as_deref());
    definition(&declared, record.text("Null") == "YES") == input.definition
}

impl Session {
    pub async fn check_schema_and_stream(&mut self, read: &Read, out: &mut dyn RowSink) -> MySqlResult<()> {
        self.apply_settings(Purpose::Internal).await?;
        let inputs = read.shape.as_ref().map_or(&[][..], |shape| &shape.inputs);
        if inputs.is_empty() {
            return self.stream(read, out).await;
        }
        // Only a transaction keeps a table from being altered between two statements. Unlike START TRANSACTION,
        // turning autocommit off leaves the user's table locks alone.
        let opens_transaction = !self.in_transaction;
        let mut result = self.lock_and_check(inputs, opens_transaction).await;
        if result.is_ok() {
            result = self.stream(read, out).await;
        }
        let is_lost =
            |failure: &MySqlError| failure.error.kind() == Kind::Disconnected && failure.error.link().is_none();
        if opens_transaction && !result.as_ref().is_err_and(is_lost) {
            self.client.execute("SET autocommit = 1").await?;
        }
        result
    }

    async fn lock_and_check(&mut self, inputs: &[InputColumn], opens_transaction: bool) -> MySqlResult<()> {
        let mut tables: Vec<&str> = inputs.iter().map(|input| input.table.as_str()).collect();
        tables.sort_unstable();
        tables.dedup();
        let mut statements = vec![if opens_transaction { "SET autocommit = 0" } else { "DO 0" }.to_owned()];
        // Under LOCK TABLES the tables are locked already, and perhaps only by an alias.
        let lock =
            |table| if self.changes.table_locks { "DO 0".into() } else { format!("SELECT 1 FROM {table} LIMIT 0") };
        statements.extend(tables.iter().map(|table| format!("{}; SHOW FULL COLUMNS FROM {table}", lock(table))));
        let results = self.client.query_all(&statements.join("; ")).await?;
        let listings = tables.iter().zip(results.iter().skip(2).step_by(2));
        let is_unchanged = |input: &InputColumn| {
            let listing = listings.clone().find(|(table, _)| **table == input.table);
            listing.is_some_and(|(_, columns)| columns.iter().any(|record| describes(record, input)))
        };
        if inputs.iter().all(is_unchanged) { Ok(()) } else { Err(columns_changed().into()) }
    }
}
