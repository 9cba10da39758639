//! The tables that one query names, as DataFusion looks them up.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider, TableProvider,
};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::TableScan;
use futures::future::join_all;

use super::Context;
use super::file::{FileCall, FileRows, HiddenColumns};
use super::functions::Zone;
use super::link::{LinkTable, OwnQuery, Readers, typed};
use super::locked_rows::{LOCKED_ROWS, LockedRows, Slot};
use super::mentions::Mentions;
use super::stream_table::{RowStream, StreamTable};
use super::table_call::{CallSource, TableCall};
use crate::error::{Error, Result};
use crate::files::{FileSource, TextCause, Typing};
use crate::syntax::{LinkQuery, Name, TableName};
use crate::value::Column;

/// This stands for each part that a short name leaves out.
pub const UNNAMED: &str = "";

#[derive(Default)]
pub struct Tables {
    pub catalogs: Arc<MemoryCatalogProviderList>,
    /// Column names that differ from another in the same table only by letter case.
    pub case_sensitive_names: HashSet<String>,
    pub hidden_columns: Vec<HiddenColumns>,
    /// Why each of these columns of a file is text.
    pub text_causes: Vec<TextCause>,
    pub has_files: bool,
    columns: Vec<(Arc<dyn TableProvider>, Vec<Column>)>,
}

/// What every table of one query is opened with.
pub struct Opening<'a> {
    pub context: &'a Context,
    pub zone: &'a Zone,
    pub readers: &'a Arc<Readers>,
    pub mentions: &'a Mentions,
}

impl Tables {
    pub async fn open(names: &[TableName], opening: &Opening<'_>) -> Result<Self> {
        let Opening { context, zone, readers, .. } = opening;
        let mut wanted = Vec::new();
        for name in names {
            let (link, path) = context.links.locate(name)?;
            match wanted.iter().find(|(other, _, _)| *other == key(name)) {
                None => wanted.push((key(name), link, path)),
                Some((_, _, other)) if *other == path => {}
                Some((_, _, other)) => {
                    let message =
                        format!("one query cannot read both {other} and {path}, which differ only in letter case");
                    return Err(Error::failed(message).at(name.table.position.place()));
                }
            }
        }
        // Every lookup runs to its end, even if one fails, because dropping a lookup closes its connection.
        let opened = join_all(wanted.iter().map(|(_, link, path)| LinkTable::open(link, path, zone, readers))).await;
        let mut tables = Self::default();
        for ((key, _, _), table) in wanted.into_iter().zip(opened) {
            let table = table?;
            let columns = table.stored_columns().iter().map(typed).collect();
            tables.add(key, Arc::new(table), columns)?;
        }
        Ok(tables)
    }

    /// With a `limit`, the query wants no more than that many of a file's first rows.
    pub async fn open_calls(
        &mut self,
        calls: Vec<TableCall>,
        link_queries: &[LinkQuery],
        limit: Option<u64>,
        opening: &Opening<'_>,
    ) -> Result<()> {
        let others: HashSet<String> =
            self.columns.iter().flat_map(|(_, columns)| columns).map(|column| column.name.to_lowercase()).collect();
        for TableCall { source, table, alias } in calls {
            let rows: Arc<dyn RowStream> = match source {
                CallSource::File(file) => {
                    // A folder's column never takes a name away from another table.
                    let is_named = |name: &str| {
                        let name = name.to_lowercase();
                        (opening.mentions.bare_columns.contains(&name) && !others.contains(&name))
                            || opening.mentions.qualified_columns.contains(&(alias.clone(), name))
                    };
                    Arc::new(self.open_file(*file, &table, limit, &is_named, opening.readers).await?)
                }
                CallSource::Link { link, text } => {
                    let is_written = |query: &&LinkQuery| query.link.text == link && query.text() == text;
                    let written = link_queries.iter().find(is_written);
                    let written = written.ok_or_else(|| Error::usage("query() takes two strings in single quotes"))?;
                    let link = opening.context.links.get(&written.link)?;
                    let sql = written.render(&link.main().await?.dialect())?;
                    Arc::new(OwnQuery::open(link, sql, opening.readers).await?)
                }
            };
            self.add_stream(table, rows, opening)?;
        }
        Ok(())
    }

    async fn open_file(
        &mut self,
        file: FileCall,
        table: &str,
        limit: Option<u64>,
        is_named: &(dyn Fn(&str) -> bool + Sync),
        readers: &Arc<Readers>,
    ) -> Result<FileRows> {
        let source = FileSource::open(file.pattern, file.options, Typing::Inferred, limit).await?;
        let hidden = source.starred_columns()..source.columns.len();
        let named: Vec<usize> = hidden.clone().filter(|at| is_named(&source.columns[*at].name)).collect();
        let names = named.iter().map(|at| source.columns[*at].name.clone()).collect();
        self.hidden_columns.push(HiddenColumns { table: table.to_owned(), names });
        if let Some(notice) = source.hidden_columns_notice().filter(|_| !readers.names_every_column) {
            readers.notice(&notice);
        }
        self.text_causes.extend_from_slice(&source.text_causes);
        self.has_files = true;
        let visible: Vec<usize> = (0..hidden.start).chain(named).collect();
        let columns = visible.iter().map(|at| source.columns[*at].clone()).collect();
        Ok(FileRows { source, visible, columns, readers: readers.clone() })
    }

    /// Adds a table for the locked rows of `target`, and returns the names of the columns that it needs.
    pub async fn add_locked_rows(
        &mut self,
        target: &TableName,
        slot: Slot,
        opening: &Opening<'_>,
    ) -> Result<Vec<String>> {
        let (link, path) = opening.context.links.locate(target)?;
        let mut columns = LinkTable::open(&link, &path, opening.zone, opening.readers).await?.stored_columns();
        if opening.readers.names_every_column {
            columns.retain(|column| opening.mentions.all.contains(&column.name.to_lowercase()));
        }
        let names = columns.iter().map(|column| column.name.clone()).collect();
        self.add_stream(LOCKED_ROWS.to_owned(), Arc::new(LockedRows { columns, slot }), opening)?;
        Ok(names)
    }

    fn add_stream(&mut self, table: String, rows: Arc<dyn RowStream>, opening: &Opening<'_>) -> Result<()> {
        let columns = rows.columns().iter().map(typed).collect();
        let key = [UNNAMED.to_owned(), UNNAMED.to_owned(), table];
        self.add(key, Arc::new(StreamTable::new(rows, opening.zone, opening.readers)), columns)
    }

    /// `columns` describe the provider's fields, for those that reach the result untouched.
    fn add(&mut self, key: [String; 3], provider: Arc<dyn TableProvider>, columns: Vec<Column>) -> Result<()> {
        let [link, database, table] = key;
        let catalog = self.catalogs.catalog(&link).unwrap_or_else(|| Arc::new(MemoryCatalogProvider::new()));
        let schema = catalog.schema(&database).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
        schema.register_table(table, provider.clone())?;
        catalog.register_schema(&database, schema)?;
        self.catalogs.register_catalog(link, catalog);
        let schema = provider.schema();
        let names = schema.fields().iter().map(|field| field.name());
        self.case_sensitive_names.extend(names.filter(|name| **name != name.to_lowercase()).cloned());
        self.columns.push((provider, columns));
        Ok(())
    }

    pub fn columns_of(&self, scan: &TableScan) -> Option<&[Column]> {
        let provider = source_as_provider(&scan.source).ok()?;
        self.columns.iter().find(|(other, _)| Arc::ptr_eq(other, &provider)).map(|(_, columns)| columns.as_slice())
    }
}

fn key(name: &TableName) -> [String; 3] {
    let fold = |part: Option<&Name>| part.map_or_else(|| UNNAMED.to_owned(), |part| part.text.to_lowercase());
    [name.link.as_ref(), name.database.as_ref(), Some(&name.table)].map(fold)
}
