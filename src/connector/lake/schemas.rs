//! The tables of a Parquet link: listing, describing, creating and dropping them.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::DIALECT;
use super::connection::LakeConnection;
use super::definition::{Definition, FORMAT};
use super::listing::MarkerKind;
use super::renderer::Renderer;
use super::statement::{self, Statement};
use super::store::with_name;
use super::table::{LakeTable, definition_path, read_definition};
use super::writer::Writer;
use crate::connector::model::{
    Defined, Design, IndexModel, IndexPart, NativeSchema, SchemaObject, SchemaWriter, Schemas, TableModel,
};
use crate::connector::{
    Catalog, ForeignKey, Hazards, Index, IndexKind, Introspection, ServerInfo, SqlRenderer, Table, TableKind,
    TablePath, TableSchema, TableSize,
};
use crate::error::{Error, Kind, Result};

const ALREADY_EXISTS: &str = "already exists";

impl LakeConnection {
    pub(super) async fn define_table(&self, statement: Statement) -> Result<()> {
        let table = match &statement {
            Statement::Select(_) | Statement::CreateDatabase => return Ok(()),
            Statement::Create { path, if_not_exists, definition } => {
                let table = LakeTable::new(&self.store, &self.complete(path), definition.clone())?;
                return create(table, *if_not_exists).await;
            }
            Statement::Drop { path, if_exists: true } => {
                match LakeTable::find(&self.store, &self.complete(path)).await? {
                    Some(table) => table,
                    None => return Ok(()),
                }
            }
            Statement::Drop { path, .. }
            | Statement::Truncate(path)
            | Statement::AddColumn(path, _)
            | Statement::ChangeType(path, ..) => self.open(path).await?,
        };
        let mut writer = Writer::claim(table, None).await?;
        let outcome = change(&mut writer, statement).await;
        let table = writer.table.clone();
        writer.release().await;
        table.store.remove_empty_folders(&table.folder);
        outcome
    }

    async fn open_all(&mut self, database: Option<&str>) -> Result<Vec<LakeTable>> {
        let database = database.or(self.database.as_deref());
        let database =
            database.ok_or_else(|| Error::failed("no database is in use").with_hint("write link.database"))?;
        let mut tables = Vec::new();
        for name in self.store.folder_names(&with_name(&self.store.root, database)?).await? {
            tables.extend(LakeTable::find(&self.store, &TablePath::of(database, &name)).await?);
        }
        Ok(tables)
    }
}

async fn create(table: LakeTable, if_not_exists: bool) -> Result<()> {
    let path = table.table.path.clone();
    let exists =
        || if if_not_exists { Ok(()) } else { Err(Error::failed(format_args!("table {path} {ALREADY_EXISTS}"))) };
    if LakeTable::find(&table.store, &path).await?.is_some() {
        return exists();
    }
    let writer = Writer::announce(table, None).await?;
    let creating = async {
        match read_definition(&writer.table.store, &writer.table.folder).await? {
            Some(Definition { is_dropped: false, .. }) => return exists(),
            Some(_) => remove_files(&writer).await?,
            None if writer.list().await?.files.is_empty() => {}
            None => {
                return Err(Error::failed(format_args!("the folder of {path} has Parquet files, and no definition"))
                    .with_hint("choose another name. read_parquet() can read those files"));
            }
        }
        writer.table.save_definition().await
    };
    let outcome = creating.await;
    writer.release().await;
    outcome
}

async fn change(writer: &mut Writer, statement: Statement) -> Result<()> {
    let definition = &mut writer.table.definition;
    match statement {
        Statement::AddColumn(_, column) if !column.nullable => {
            return Err(Error::failed("a new column cannot be NOT NULL, because the older files read it as NULL"));
        }
        Statement::AddColumn(_, column) if definition.position(&column.name).is_ok() => {
            return Err(Error::failed(format_args!("column {} {ALREADY_EXISTS}", column.name)));
        }
        Statement::AddColumn(_, column) => definition.columns.push(column),
        Statement::ChangeType(_, name, exact) => definition.change_type(&name, exact)?,
        Statement::Drop { .. } => definition.is_dropped = true,
        _ => return writer.truncate().await,
    }
    writer.table.save_definition().await?;
    if writer.table.definition.is_dropped {
        remove_files(writer).await?;
        writer.table.store.delete(&definition_path(&writer.table.folder)).await?;
    }
    Ok(())
}

async fn remove_files(writer: &Writer) -> Result<()> {
    let listing = writer.list().await?;
    let markers =
        listing.markers.iter().filter(|marker| marker.kind != MarkerKind::Writer).map(|marker| &marker.object);
    let objects = listing.files.iter().map(|file| &file.object).chain(markers);
    writer.table.store.delete_all(objects.map(|object| object.location.clone()).collect()).await
}

fn indexes_of(lake: &LakeTable) -> Vec<Index> {
    let table = &lake.table;
    let key = table.column_names(&table.primary_key).into_iter().map(str::to_owned).collect::<Vec<_>>();
    let primary = (!key.is_empty()).then(|| Index::new(&table.path.name, None, IndexKind::Primary, key));
    let partitions = lake.definition.partitioning.as_ref().map(|partitioning| Index {
        method: Some("folders".to_owned()),
        ..Index::new(&table.path.name, Some("partitions".to_owned()), IndexKind::Plain, vec![partitioning.to_string()])
    });
    primary.into_iter().chain(partitions).collect()
}

#[async_trait]
impl Catalog for LakeConnection {
    async fn databases(&mut self) -> Result<Vec<String>> {
        self.store.folder_names(&self.store.root).await
    }

    async fn tables(&mut self, database: Option<&str>) -> Result<Vec<(String, TableKind)>> {
        Ok(self.open_all(database).await?.into_iter().map(|it| (it.table.path.name, TableKind::Table)).collect())
    }

    async fn table(&mut self, path: &TablePath) -> Result<Option<Table>> {
        Ok(LakeTable::find(&self.store, &self.complete(path)).await?.map(|found| found.table))
    }

    async fn hazards(&mut self, table: &Table) -> Result<Hazards> {
        Ok(Hazards {
            as_source: Some(format!("{} is a Parquet table, whose rows cannot be deleted", table.path)),
            server_id: "parquet".to_owned(),
            table_ids: vec![self.open(&table.path).await?.definition.id],
            ..Hazards::default()
        })
    }
}

#[async_trait]
impl Introspection for LakeConnection {
    async fn table_schema(&mut self, table: &Table) -> Result<TableSchema> {
        Ok(TableSchema { indexes: indexes_of(&self.open(&table.path).await?), ..TableSchema::default() })
    }

    async fn indexes(&mut self, database: Option<&str>) -> Result<Vec<Index>> {
        Ok(self.open_all(database).await?.iter().flat_map(indexes_of).collect())
    }

    async fn table_sizes(&mut self, database: Option<&str>, tables: &[String]) -> Result<Vec<TableSize>> {
        let mut sizes = Vec::new();
        for name in tables {
            let table = self.open(&TablePath { database: database.map(str::to_owned), name: name.clone() }).await?;
            let data_bytes = Some(table.list().await?.visible().map(|file| file.object.size).sum());
            sizes.push(TableSize { table: name.clone(), estimated_rows: None, data_bytes, index_bytes: None });
        }
        Ok(sizes)
    }

    async fn server_info(&mut self) -> Result<ServerInfo> {
        Ok(ServerInfo { version: format!("Parquet tables, format {FORMAT}"), user: None })
    }
}

#[async_trait]
impl Schemas for LakeConnection {
    async fn stored_tables(&mut self, database: &str) -> Result<Vec<String>> {
        Ok(self.tables(Some(database)).await?.into_iter().map(|(name, _)| name).collect())
    }

    async fn read_tables(&mut self, database: &str, names: &[String]) -> Result<Vec<TableModel>> {
        let mut models = Vec::new();
        for name in names {
            let mut model = TableModel::new(self.open(&TablePath::of(database, name)).await?.table);
            let key: Vec<_> = model.table.primary_key.iter().copied().map(IndexPart::column).collect();
            model.indexes.extend((!key.is_empty()).then(|| IndexModel::new("PRIMARY", IndexKind::Primary, key)));
            models.push(model);
        }
        Ok(models)
    }

    async fn read_objects(&mut self, database: &str, tables: &[TableModel]) -> Result<NativeSchema> {
        let mut schema = NativeSchema { database: database.to_owned(), ..NativeSchema::default() };
        for model in tables {
            let mut table = model.plain_table();
            table.path.database = None;
            table.table_options = self.open(&model.table.path).await?.definition.partitioning.map(|it| it.clause());
            schema.objects.push(SchemaObject::table(model.name(), Renderer.create_table(&table)?.concat()));
        }
        Ok(schema)
    }

    async fn column_listing(&mut self, database: &str) -> Result<BTreeMap<String, String>> {
        let columns =
            |it: LakeTable| (it.table.path.name, serde_json::to_string(&it.definition.columns).unwrap_or_default());
        Ok(self.open_all(Some(database)).await?.into_iter().map(columns).collect())
    }

    async fn schema_writer(&mut self, database: &str, _replaced: &[String]) -> Result<Box<dyn SchemaWriter>> {
        Ok(Box::new(DdlWriter(database.to_owned())))
    }

    async fn define(&mut self, database: Option<&str>, sql: &str) -> Result<Defined> {
        self.database = database.map(str::to_owned);
        match self.define_table(statement::parse(sql)?).await {
            Err(error) if error.kind() == Kind::Failed && error.message().ends_with(ALREADY_EXISTS) => {
                Ok(Defined::Exists(error))
            }
            outcome => outcome.map(|()| Defined::Done),
        }
    }
}

struct DdlWriter(String);

impl SchemaWriter for DdlWriter {
    fn create_database(&self, _source: Option<&NativeSchema>) -> Result<String> {
        Ok(format!("CREATE DATABASE {}", DIALECT.quote_name(&self.0)))
    }

    fn design(&self, tables: &[TableModel], design: &mut Design) -> Result<()> {
        for model in tables {
            let table = model.plain_table();
            design.objects.push(SchemaObject::table(model.name(), Renderer.create_table(&table)?.concat()));
            design.keep_only_columns_and_key(model, |_| true, "a Parquet table has only columns and a primary key");
        }
        Ok(())
    }

    fn drop_tables(&self, names: &[String], _foreign_keys: &[ForeignKey]) -> Vec<String> {
        names.iter().map(|name| format!("DROP TABLE IF EXISTS {}", DIALECT.quote_name(name))).collect()
    }

    fn empty_tables(&self, names: &[String]) -> Vec<String> {
        names.iter().map(|name| format!("TRUNCATE {}", DIALECT.quote_name(name))).collect()
    }
}
