//! `SHOW` and `DESCRIBE`, with the same columns for every kind of link.

use std::sync::Arc;

use super::Session;
use crate::connector::{Link, Table, TableColumn};
use crate::error::{Error, Result};
use crate::query;
use crate::syntax::{Name, Show};
use crate::value::{Batch, Column, Type};

const DESCRIBE_COLUMNS: [&str; 6] = ["column", "type", "nullable", "key", "default", "extra"];

impl Session {
    /// Sends a small result of xdb's own to the front end.
    pub async fn list<const N: usize>(&self, names: [&str; N], rows: Vec<[Option<String>; N]>) -> Result<()> {
        let mut results = self.frontend.results();
        results.begin(&names.map(|name| Column::new(name, Type::TEXT))).await?;
        results.rows(Batch::of_text(N, rows)).await?;
        results.finish()
    }

    /// Opens the link's connection outside a statement, and asks for a password if the server refuses the login.
    pub async fn log_in(&self, link: &Arc<Link>) -> Result<()> {
        loop {
            match link.main().await {
                Err(error) if self.ask_for_password(&error)? => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    pub(super) async fn show(&self, show: &Show) -> Result<()> {
        match show {
            Show::Links => {
                let row = |link: &Arc<Link>| {
                    let config = &link.spec.config;
                    [&link.name, link.driver().name, &config.url, yes_or_no(config.read_only)]
                        .map(|text| Some(text.to_owned()))
                };
                self.list(["link", "kind", "url", "read_only"], self.links.iter().map(row).collect()).await
            }
            Show::Databases { link } => {
                let databases = self.link_or_in_use(link.as_ref())?.main().await?.databases().await?;
                self.list(["database"], databases.into_iter().map(|name| [Some(name)]).collect()).await
            }
            Show::Tables { link, database } => {
                // After FROM, a single name that is not a link is a database of the link in use.
                let is_database = |name: &Name| self.links.find(&name.text).is_none() && self.links.in_use().is_some();
                let (link, database) = match link {
                    Some(name) if database.is_none() && is_database(name) => (self.link_or_in_use(None)?, Some(name)),
                    _ => (self.link_or_in_use(link.as_ref())?, database.as_ref()),
                };
                let database = database.map(|name| link.dialect().resolve(name));
                let tables = link.main().await?.tables(database.as_deref()).await?;
                let rows = tables.into_iter().map(|(name, kind)| [Some(name), Some(kind.name().to_owned())]).collect();
                self.list(["table", "kind"], rows).await
            }
            Show::Replication(name) => Box::pin(self.show_replication(name)).await,
            Show::Columns(table) => {
                let (link, path) = self.links.locate(table)?;
                let table = link.table(&path).await?;
                let rows = (0..table.columns.len()).map(|index| describe_column(&table, index)).collect();
                self.list(DESCRIBE_COLUMNS, rows).await
            }
            Show::File(file) => {
                let rows = query::file_columns(file).await?.iter().map(describe_file_column).collect();
                self.list(DESCRIBE_COLUMNS, rows).await
            }
        }
    }

    fn link_or_in_use(&self, name: Option<&Name>) -> Result<&Arc<Link>> {
        match name {
            Some(name) => self.links.get(name),
            None => self
                .links
                .in_use()
                .ok_or_else(|| Error::usage("no link is in use").with_hint("add FROM link, or USE one")),
        }
    }
}

fn describe_column(table: &Table, index: usize) -> [Option<String>; 6] {
    let entry = &table.columns[index];
    let key = match table.primary_key.iter().position(|column| *column == index) {
        Some(at) if at < table.partition_key_len => "partition",
        Some(_) if table.partition_key_len > 0 => "clustering",
        Some(_) => "primary",
        None if table.unique_keys.iter().any(|key| key.contains(&index)) => "unique",
        None => "",
    };
    [
        Some(entry.column.name.clone()),
        entry.column.native.as_ref().map(|native| native.name.clone()),
        Some(yes_or_no(entry.column.nullable).to_owned()),
        Some(key.to_owned()),
        entry.default.clone(),
        Some(column_extras(entry).join(", ")),
    ]
}

pub fn column_extras(entry: &TableColumn) -> Vec<&'static str> {
    let extras =
        [(entry.auto_numbered, "auto-numbered"), (entry.generated, "generated"), (entry.invisible, "invisible")];
    extras.into_iter().filter(|(applies, _)| *applies).map(|(_, word)| word).collect()
}

fn describe_file_column(column: &Column) -> [Option<String>; 6] {
    [
        Some(column.name.clone()),
        Some(type_name(&column.ty)),
        Some(yes_or_no(column.nullable).to_owned()),
        Some(String::new()),
        None,
        Some(String::new()),
    ]
}

/// Names the type of a file's column.
fn type_name(ty: &Type) -> String {
    let name = match ty {
        Type::Int { min, max } => {
            let width = match (max - min).count_ones() {
                8 => "tinyint",
                16 => "smallint",
                32 => "int",
                _ => "bigint",
            };
            return if *min == 0 { format!("{width} unsigned") } else { width.to_owned() };
        }
        Type::Decimal { precision: Some(precision), scale: Some(scale), .. } => {
            return format!("decimal({precision},{scale})");
        }
        Type::Decimal { .. } => "decimal",
        Type::Bool => "boolean",
        Type::Float { .. } => "float",
        Type::Double { .. } => "double",
        Type::Bytes { .. } => "bytes",
        Type::Date(_) => "date",
        Type::Time { .. } => "time",
        Type::DateTime { .. } => "timestamp",
        Type::Instant { .. } => "timestamptz",
        Type::Interval { .. } => "interval",
        Type::Json => "json",
        Type::Uuid => "uuid",
        _ => "text",
    };
    name.to_owned()
}

pub fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}
