//! `SHOW` and `DESCRIBE`, with the same columns for every kind of link.

use std::sync::Arc;

use super::Session;
use crate::connector::{Link, Table, TableKind};
use crate::error::{Error, Result};
use crate::syntax::{Name, Show};
use crate::value::{Batch, Column, Type};

impl Session {
    /// Sends a small result of xdb's own to the front end.
    pub async fn list<const N: usize>(&self, names: [&str; N], rows: Vec<[Option<String>; N]>) -> Result<()> {
        let mut results = self.frontend.results();
        results.begin(&names.map(|name| Column::new(name, Type::TEXT))).await?;
        results.rows(Batch::of_text(N, rows)).await?;
        results.finish()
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
                let row = |(name, kind)| [Some(name), Some(kind_name(kind).to_owned())];
                self.list(["table", "kind"], tables.into_iter().map(row).collect()).await
            }
            Show::Columns(table) => {
                let (link, path) = self.links.locate(table)?;
                let table = link.table(&path).await?;
                let rows = (0..table.columns.len()).map(|index| describe_column(&table, index)).collect();
                self.list(["column", "type", "nullable", "key", "default", "extra"], rows).await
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
    let extras =
        [(entry.auto_numbered, "auto-numbered"), (entry.generated, "generated"), (entry.invisible, "invisible")];
    [
        Some(entry.column.name.clone()),
        entry.column.native.as_ref().map(|native| native.name.clone()),
        Some(yes_or_no(entry.column.nullable).to_owned()),
        Some(key.to_owned()),
        entry.default.clone(),
        Some(extras.iter().filter(|(applies, _)| *applies).map(|(_, word)| *word).collect::<Vec<_>>().join(", ")),
    ]
}

fn kind_name(kind: TableKind) -> &'static str {
    match kind {
        TableKind::Table => "table",
        TableKind::Temporary => "temporary",
        TableKind::View => "view",
        TableKind::Foreign => "foreign",
    }
}

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}
