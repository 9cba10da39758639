//! Reads and writes whole schemas.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;

use super::catalog::{FOREIGN_ENGINES, FoundTable};
use super::column_definition::may_hide_characters;
use super::dialect::DIALECT;
use super::explicit_defaults::EXPLICIT_DEFAULTS;
use super::failure::{MySqlError, none_if_refused};
use super::record::Record;
use super::schema_writer::Writer;
use super::session::Session;
use super::table_model;
use crate::connector::TablePath;
use crate::connector::model::{
    Defined, Dependent, Finding, NativeSchema, Outcome, Phase, SchemaObject, SchemaWriter, Schemas, TableModel,
};
use crate::error::{Error, Kind, Result};

/// Under these settings the catalog prints everything, and the server reads it back with the same meaning.
const SCHEMA_SETTINGS: &str = "SET time_zone = '+00:00', sql_quote_show_create = 1, \
    sql_mode = 'NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,STRICT_ALL_TABLES'";

/// A table, an index, a key, a routine, a trigger or an event of that name exists.
const EXISTS: [u16; 9] = [1007, 1022, 1050, 1061, 1068, 1304, 1359, 1537, 1826];
/// The disk or the memory is full, the storage failed, or the statement was stopped.
const FAULTS: [u16; 14] = [3, 1021, 1026, 1030, 1034, 1037, 1038, 1041, 1114, 1290, 1317, 1878, 1969, 3024];

impl Session {
    async fn enter_database(&mut self, database: &str) -> Result<()> {
        self.run_statement(SCHEMA_SETTINGS, &mut Vec::new()).await?;
        self.client.execute(&format!("USE {}", DIALECT.quote_name(database))).await?;
        Ok(())
    }

    /// Lists the tables that are neither views nor sequences.
    async fn base_tables(&mut self, database: &str) -> Result<Vec<Record>> {
        self.enter_database(database).await?;
        let sql = "SELECT TABLE_NAME, ENGINE, DATA_LENGTH FROM information_schema.TABLES \
            WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1";
        Ok(self.client.query(sql).await?)
    }

    async fn first_cells(&mut self, sql: &str) -> Result<Vec<String>> {
        Ok(self.client.query_if_allowed(sql).await?.iter().filter_map(|record| record.at(0)).collect())
    }
}

fn is_foreign(table: &Record) -> bool {
    FOREIGN_ENGINES.contains(&table.text("ENGINE").to_uppercase().as_str())
}

#[async_trait]
impl Schemas for Session {
    async fn stored_tables(&mut self, database: &str) -> Result<Vec<String>> {
        let tables = self.base_tables(database).await?;
        Ok(tables.iter().filter(|table| !is_foreign(table)).map(|table| table.text("TABLE_NAME")).collect())
    }

    async fn may_hide_tables(&mut self, database: &str) -> Result<bool> {
        let held = self.first_cells("SHOW GRANTS").await?;
        Ok(!held.iter().any(|grant| super::introspection::grants(grant, &["SELECT"], database, "*")))
    }

    async fn read_tables(&mut self, database: &str, names: &[String]) -> Result<Vec<TableModel>> {
        let size = |table: &Record| (table.text("TABLE_NAME"), table.number("DATA_LENGTH").unwrap_or(0));
        let sizes: HashMap<String, u64> = self.base_tables(database).await?.iter().map(size).collect();
        let mut models = Vec::new();
        for name in names {
            let path = TablePath { database: Some(database.to_owned()), name: name.clone() };
            let FoundTable { table, definition, .. } = self.find_table(&path).await?.ok_or_else(|| path.missing())?;
            if definition.column_count() != table.columns.len() {
                return Err(Error::failed(format_args!("this account cannot read all the columns of {path}"))
                    .with_hint("grant it SELECT on the whole table"));
            }
            let bytes = sizes.get(name).copied().unwrap_or(0);
            models.push(TableModel { bytes, ..table_model::read(table, definition, self.flavor) });
        }
        Ok(models)
    }

    async fn read_objects(&mut self, database: &str, tables: &[TableModel]) -> Result<NativeSchema> {
        let listed = self.base_tables(database).await?;
        let defaults = self.client.query_row("SELECT @@collation_database collation_name, VERSION() version").await?;
        let mut schema = NativeSchema {
            database: database.to_owned(),
            server: defaults.text("version"),
            database_options: defaults.text("collation_name"),
            ..NativeSchema::default()
        };
        self.read_programs(&mut schema).await?;
        for name in listed.iter().filter(|table| is_foreign(table)).map(|table| table.text("TABLE_NAME")) {
            // Its definition may hold another server's password.
            let object = SchemaObject::new(Phase::Tables, "foreign table", &name, "");
            schema.objects.push(SchemaObject { obstacle: Some("its rows are stored elsewhere".to_owned()), ..object });
        }
        for model in tables {
            schema.objects.extend(table_model::native_objects(model, self.flavor));
            for (column, facts) in model.table.columns.iter().zip(&model.columns) {
                if facts.default.as_ref().is_some_and(|default| may_hide_characters(&default.text)) {
                    let reason = "the catalog shows ? in place of an emoji or a binary byte, so check this default";
                    let name = &column.column.name;
                    schema.hidden.push(Finding::new(Outcome::Changed, Some(model.name()), "default", name, reason));
                }
            }
            if model.unmapped.iter().any(|finding| finding.kind == "system versioning") {
                let reason = "only the current rows are copied";
                schema.hidden.push(Finding::new(
                    Outcome::LeftOut,
                    Some(model.name()),
                    "row history",
                    model.name(),
                    reason,
                ));
            }
        }
        Ok(schema)
    }

    async fn column_listing(&mut self, database: &str) -> Result<BTreeMap<String, String>> {
        self.enter_database(database).await?;
        let sql = "SELECT TABLE_NAME, CONCAT_WS(' ', COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME) definition \
            FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() ORDER BY ORDINAL_POSITION";
        let mut listing = BTreeMap::<String, String>::new();
        for record in self.client.query(sql).await? {
            listing.entry(record.text("TABLE_NAME")).or_default().extend([&record.text("definition"), ","]);
        }
        Ok(listing)
    }

    async fn sequence_positions(&mut self, database: &str, _only_forward: bool) -> Result<Vec<(String, String)>> {
        self.read_sequence_positions(database).await
    }

    /// A view finds its tables by name when it is read, so it does not keep one from being replaced.
    async fn dependents(&mut self, database: &str) -> Result<Vec<Dependent>> {
        self.enter_database(database).await?;
        let sql = "SELECT DISTINCT TABLE_SCHEMA, TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE \
            WHERE REFERENCED_TABLE_SCHEMA = DATABASE() ORDER BY 1, 2";
        let mut dependents = Vec::new();
        for record in self.client.query(sql).await? {
            let user = TablePath { database: record.get("TABLE_SCHEMA"), name: record.text("TABLE_NAME") };
            let mut keys = super::introspection::foreign_keys(&self.definition(&user).await?.0, &user);
            keys.retain(|key| key.parent.database.as_deref() == Some(database));
            dependents.extend(keys.into_iter().map(Dependent::from));
        }
        Ok(dependents)
    }

    async fn schema_writer(&mut self, database: &str, replaced: &[String]) -> Result<Box<dyn SchemaWriter>> {
        let name = self.current_dialect().quote_text(database);
        let constraints = format!(
            "SELECT CONSTRAINT_NAME, TABLE_NAME FROM information_schema.TABLE_CONSTRAINTS \
             WHERE TABLE_SCHEMA = {name} AND CONSTRAINT_TYPE IN ('FOREIGN KEY', 'CHECK')"
        );
        let mut constraints = self.client.query(&constraints).await?;
        constraints.retain(|record| !replaced.contains(&record.text("TABLE_NAME")));
        let mut accounts = self.first_cells("SELECT CURRENT_USER()").await?;
        accounts.extend(self.first_cells("SELECT CONCAT(User, '@', Host) FROM mysql.user").await?);
        Ok(Box::new(Writer {
            database: database.to_owned(),
            flavor: self.flavor,
            default_engine: self.first_cells("SELECT @@default_storage_engine").await?.concat(),
            engines: self.first_cells("SELECT ENGINE FROM information_schema.ENGINES WHERE SUPPORT <> 'NO'").await?,
            constraint_names: constraints.iter().map(|record| record.text("CONSTRAINT_NAME")).collect(),
            accounts,
        }))
    }

    /// Foreign keys are not checked, since checking one copies its whole table, and the rows come from one snapshot.
    async fn define(&mut self, database: Option<&str>, sql: &str) -> Result<Defined> {
        let explicit = none_if_refused(self.enable_explicit_defaults().await)?;
        if explicit.is_none() && super::create::declares_not_null_timestamp(sql, &DIALECT) {
            return Err(Error::failed("the server would add ON UPDATE to a timestamp NOT NULL column")
                .with_hint(format_args!("turn {EXPLICIT_DEFAULTS} on in the server")));
        }
        let in_use = database.map(|name| format!("; USE {}", DIALECT.quote_name(name))).unwrap_or_default();
        self.client.execute(&format!("SET NAMES utf8mb4; {SCHEMA_SETTINGS}, foreign_key_checks = 0{in_use}")).await?;
        match self.client.execute(sql).await {
            Ok(_) => Ok(Defined::Done),
            Err(failure) if says_it_exists(&failure) => Ok(Defined::Exists(failure.error)),
            Err(failure) if failure.has_number(&FAULTS) => Err(failure.error),
            Err(failure) if matches!(failure.error.kind(), Kind::Failed | Kind::BadRow) => {
                Ok(Defined::Refused(failure.error))
            }
            Err(failure) => Err(failure.error),
        }
    }
}

/// MariaDB reports a foreign key's taken name as an error of its storage engine.
fn says_it_exists(failure: &MySqlError) -> bool {
    failure.has_number(&EXISTS) || (failure.has_number(&[1005]) && failure.error.message().contains("errno: 121"))
}
