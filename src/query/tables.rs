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
use super::file::{FileCall, FileTable, table_key};
use super::functions::Zone;
use super::link::{LinkTable, Readers};
use crate::error::{Error, Result};
use crate::files::{FileSource, Typing};
use crate::syntax::{Name, TableName};
use crate::value::Column;

/// This stands for each part that a short name leaves out.
pub const UNNAMED: &str = "";

#[derive(Default)]
pub struct Tables {
    pub catalogs: Arc<MemoryCatalogProviderList>,
    /// Column names that differ from another in the same table only by letter case.
    pub case_sensitive_names: HashSet<String>,
    columns: Vec<(Arc<dyn TableProvider>, Vec<Column>)>,
}

impl Tables {
    pub async fn open(names: &[TableName], context: &Context, zone: &Zone, readers: &Arc<Readers>) -> Result<Self> {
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
            let columns = table.result_columns();
            tables.add(key, Arc::new(table), columns)?;
        }
        Ok(tables)
    }

    /// With a `limit`, the query wants no more than that many of a file's first rows.
    pub async fn open_files(
        &mut self,
        files: Vec<FileCall>,
        limit: Option<u64>,
        zone: &Zone,
        readers: &Arc<Readers>,
    ) -> Result<()> {
        for (number, FileCall { pattern, options }) in files.into_iter().enumerate() {
            let source = FileSource::open(pattern, options, Typing::Inferred, limit).await?;
            let columns = source.columns.clone();
            self.add(table_key(number), Arc::new(FileTable::new(source, zone, readers)), columns)?;
        }
        Ok(())
    }

    /// `columns` describe the provider's fields, for those that reach the result untouched.
    pub fn add(&mut self, key: [String; 3], provider: Arc<dyn TableProvider>, columns: Vec<Column>) -> Result<()> {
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

    pub fn are_all_links(&self) -> bool {
        self.columns.iter().all(|(provider, _)| provider.downcast_ref::<LinkTable>().is_some())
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
