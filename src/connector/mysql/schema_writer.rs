//! Writes the DDL for one database.

use super::ddl::nearest_collation;
use super::definition::TableDefinition;
use super::design::TableDesigner;
use super::dialect::{CATALOG_DIALECT, DIALECT};
use super::flavor::Flavor;
use crate::connector::model::{
    Design, Fallback, Finding, NameLimit, Namespace, NativeSchema, Outcome, SchemaObject, SchemaWriter, TableModel,
    names_database, references,
};
use crate::error::Result;
use crate::syntax::TokenList;
use crate::value::Type;

pub const NAME_LIMIT: NameLimit = NameLimit::Characters(64);

/// Only MySQL 5.7 and MariaDB know this mode. It affects nothing but `GRANT`.
const OLD_MODE: &str = "NO_AUTO_CREATE_USER";

pub struct Writer {
    pub database: String,
    pub flavor: Flavor,
    pub default_engine: String,
    pub engines: Vec<String>,
    /// The names of foreign keys and checks, which are distinct within a database.
    pub constraint_names: Vec<String>,
    /// The accounts that are known to exist, as `user@host`.
    pub accounts: Vec<String>,
}

impl Writer {
    pub fn has_engine(&self, name: &str) -> bool {
        self.engines.iter().any(|engine| engine.eq_ignore_ascii_case(name))
    }

    /// Rewrites the `SET` before a program's text for this server.
    fn fit_settings(&self, settings: &str) -> String {
        let list = TokenList::new(settings, &CATALOG_DIALECT);
        let tokens = list.tokens();
        let mut fitted = settings.to_owned();
        if let Some(at) = (0..tokens.len()).find(|at| tokens.is(*at, "collation_connection")) {
            let name = tokens.spelling(at + 2).trim_matches('\'');
            fitted = fitted.replace(name, &nearest_collation(name, self.flavor));
        }
        if self.flavor.is_mysql_since(8, 0) {
            fitted =
                fitted.replace(&format!("{OLD_MODE},"), "").replace(&format!(",{OLD_MODE}"), "").replace(OLD_MODE, "");
        }
        fitted
    }

    /// A program whose definer does not exist is created without complaint, and then fails whenever it runs.
    fn fit_definer(&self, object: &mut SchemaObject, design: &mut Design) {
        let sql = object.text();
        let list = TokenList::new(&sql, &CATALOG_DIALECT);
        let tokens = list.tokens();
        let Some(at) = (0..tokens.len()).find(|at| tokens.is(*at, "DEFINER") && tokens.is_symbol(at + 1, b'=')) else {
            return;
        };
        let end = if tokens.is_symbol(at + 3, b'@') { at + 5 } else { at + 3 };
        let parts: Vec<_> = (at + 2..end).filter_map(|at| Some(tokens.identifier(at)?.text)).collect();
        let account = parts.join("@");
        let clause = tokens.span(at..end);
        let statement = format!("{}{}", &sql[..clause.start], sql[clause.end..].trim_start());
        let change = format!("its definer is now the account that made the copy, and not {account}");
        if self.accounts.contains(&account) {
            object.fallback = Some(Fallback { statement, change }).filter(|_| self.accounts[0] != account);
        } else {
            object.statements = vec![statement];
            design.findings.push(Finding::about(object, Outcome::Changed, change));
        }
    }
}

impl SchemaWriter for Writer {
    fn takes_tables_of(&self, source: &NativeSchema, tables: &[TableModel]) -> bool {
        let flavor = Flavor::parse(&source.server);
        let has_engine = |table: &TableModel| self.has_engine(&TableDefinition(table.definition.clone()).engine());
        flavor.mariadb == self.flavor.mariadb && flavor.version <= self.flavor.version && tables.iter().all(has_engine)
    }

    fn create_database(&self, source: Option<&NativeSchema>) -> Result<String> {
        let collation = source.map_or(self.flavor.exact_collation(), |source| &source.database_options);
        let collation = nearest_collation(collation, self.flavor);
        Ok(format!("CREATE DATABASE IF NOT EXISTS {} COLLATE {collation}", DIALECT.quote_name(&self.database)))
    }

    fn adopt(&self, object: &mut SchemaObject, source: &NativeSchema, design: &mut Design) {
        // The catalog names a sequence in a default with its database.
        if object.kind == "table" {
            let call = format!("nextval({}.", DIALECT.quote_name(&source.database));
            object.statements = vec![object.text().replace(&call, "nextval(")];
        }
        if let Some((settings, text)) = object.text().split_once(";\n").filter(|(first, _)| first.starts_with("SET ")) {
            object.statements = vec![format!("{};\n{text}", self.fit_settings(settings))];
            self.fit_definer(object, design);
        }
        // A trial copy must not start to change the database that it was made from.
        let text = object.text();
        if object.kind == "event" && source.database != self.database && names_database(&text, &source.database) {
            let list = TokenList::new(&text, &CATALOG_DIALECT);
            let tokens = list.tokens();
            if let Some(at) =
                (0..tokens.len()).take_while(|at| !tokens.is(*at, "DO")).find(|at| tokens.is(*at, "ENABLE"))
            {
                let span = tokens.span(at..at + 1);
                object.statements = vec![format!("{}DISABLE{}", &text[..span.start], &text[span.end..])];
                object.fallback = None;
                design.findings.push(Finding::about(
                    object,
                    Outcome::Changed,
                    "it is disabled, because it works on the source's database",
                ));
            }
        }
    }

    fn design(&self, tables: &[TableModel], design: &mut Design) -> Result<()> {
        let mut constraints = Namespace::new(NAME_LIMIT, &self.constraint_names);
        let tables = with_matching_types(tables, design);
        for table in &tables {
            TableDesigner::new(self, table, &tables).design(&mut constraints, design)?;
        }
        Ok(())
    }

    fn drop_tables(&self, names: &[String], _foreign_keys: &[crate::connector::ForeignKey]) -> Vec<String> {
        vec![format!("DROP TABLE IF EXISTS {}", DIALECT.quote_names(names))]
    }

    fn move_counter(&self, table: &str, _column: &str, next: i128) -> Option<String> {
        Some(format!("ALTER TABLE {} AUTO_INCREMENT = {next}", DIALECT.quote_name(table)))
    }

    fn empty_tables(&self, names: &[String]) -> Vec<String> {
        names.iter().map(|name| format!("TRUNCATE TABLE {}", DIALECT.quote_name(name))).collect()
    }
}

/// An array becomes JSON, and the two sides of a foreign key get the same integer type, as the server demands.
fn with_matching_types(tables: &[TableModel], design: &mut Design) -> Vec<TableModel> {
    let mut tables = tables.to_vec();
    for column in tables.iter_mut().flat_map(|table| &mut table.table.columns).map(|column| &mut column.column) {
        if column.array_type().is_some() {
            column.declared = Some(Type::Json);
        }
    }
    let find_narrower = |tables: &[TableModel]| {
        let mut pairs = references(tables).flat_map(|(child, parent)| [(child, parent), (parent, child)]);
        pairs.find_map(|((table, column), (other, its_column))| {
            match (tables[table].column(column).intended_type(), tables[other].column(its_column).intended_type()) {
                (Type::Int { max, .. }, wider @ Type::Int { max: other_max, .. }) if max < other_max => {
                    Some((table, column, wider.clone()))
                }
                _ => None,
            }
        })
    };
    while let Some((table, column, wider)) = find_narrower(&tables) {
        design.retyped(&tables[table], column, "a wider integer", ", like the other side of its foreign key");
        tables[table].table.columns[column].column.declared = Some(wider);
    }
    tables
}
