//! Plans `CREATE TABLE … LIKE` and `CREATE TABLE … AS`.

use std::sync::Arc;

use async_trait::async_trait;

use super::source::Source;
use super::{Options, Plan, Planner, Scope, Transfer, writable};
use crate::connector::{Filters, Link, NewTable, ReadOptions, RowSink, Table, TablePath, TableScan};
use crate::error::{Kind, Result};
use crate::syntax::{CreateAs, CreateLike};
use crate::value::{Affinity, Batch, Column, TextType, Type, Value};

pub struct Creation {
    pub link: Arc<Link>,
    pub table: NewTable,
    pub statements: Vec<String>,
    pub notice: Option<String>,
}

pub struct CreateAndFill {
    /// It never has `IF NOT EXISTS`: of two jobs that both find no table, only the one that creates it may fill it.
    pub creation: Creation,
    pub if_not_exists: bool,
    pub publication: Publication,
    source: Source,
    options: Options,
    replica: Option<Arc<Link>>,
}

/// How `CREATE TABLE … AS` keeps a half-filled table from being mistaken for a finished one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Publication {
    /// The table is created and filled in one transaction.
    Transaction,
    /// The table is filled under a temporary name, and then renamed.
    Rename,
    /// The table is filled in chunks, and an empty marker table stands beside it until it is full.
    Marker,
}

impl CreateAndFill {
    /// The transfer can be planned only once the table exists, because the server chooses its exact types.
    pub async fn plan_transfer(self, path: &TablePath) -> Result<Transfer> {
        let link = self.creation.link;
        let table = link.table(path).await?;
        Transfer::plan(self.source, link, table, &[], self.options, self.replica).await
    }

    pub fn explain(&self) -> Vec<String> {
        let path = &self.creation.table.path;
        let mut lines = Vec::new();
        if self.if_not_exists {
            lines.push(format!("Do nothing if {path} exists"));
        }
        lines.extend(self.creation.explain());
        lines.push(format!("Insert into {}: {path}", self.creation.link.name));
        let how = match self.publication {
            Publication::Transaction => "In the transaction that creates the table",
            Publication::Rename => "Under a temporary name, until the table is full",
            Publication::Marker => "In chunks, with a marker table beside it until it is full",
        };
        lines.push(format!("  {how}"));
        lines.extend(self.source.explain().iter().map(|line| format!("  {line}")));
        lines
    }
}

impl Creation {
    pub fn new(link: Arc<Link>, table: NewTable) -> Result<Self> {
        let statements = link.renderer().create_table(&table).map_err(|error| link.with_link_name(error))?;
        Ok(Self { link, table, statements, notice: None })
    }

    /// The same table under another name.
    pub fn renamed(&self, path: TablePath) -> Result<Self> {
        Self::new(self.link.clone(), NewTable { path, ..self.table.clone() })
    }

    pub fn explain(&self) -> Vec<String> {
        self.statements.iter().map(|sql| format!("Run on {}: {sql}", self.link.name)).collect()
    }
}

impl Planner<'_> {
    pub(super) async fn create_like(&self, create: &CreateLike) -> Result<Plan> {
        let (link, path) = self.links.locate(&create.table)?;
        writable(&link)?;
        let (model_link, model_path) = self.links.locate(&create.model)?;
        let model = model_link.table(&model_path).await?;
        if create.if_not_exists && link.main().await?.table(&path).await?.is_some() {
            return Ok(Plan::Nothing(format!("table {path} already exists on {}", link.name)));
        }
        let dialect = link.main().await?.dialect();
        let table_options = create.table_options.as_ref().map(|options| options.render(&dialect)).transpose()?;
        let table = NewTable {
            if_not_exists: create.if_not_exists,
            table_options,
            ..new_table_like(&link, &path, &model).await?
        };
        let is_local = Arc::ptr_eq(&link, &model_link) && table.table_options.is_none();
        if is_local && let Some(sql) = link.renderer().clone_table(&table, &model.path) {
            return Ok(Plan::Create(Creation { link, table, statements: vec![sql], notice: None }));
        }
        if create.includes_all {
            let plan =
                self.like_including_all((&link, &table.path), (&model_link, &model), table.table_options.clone());
            return Ok(Plan::CopyDatabase(Box::new(Box::pin(plan).await?)));
        }
        let notice = Box::pin(super::database::describe_left_behind(&model_link, &model)).await;
        Ok(Plan::Create(Creation { notice, ..like_table(&link, table, (&model_link, &model)).await? }))
    }

    pub(super) async fn create_as(&self, create: &CreateAs) -> Result<CreateAndFill> {
        let mut options = self.options.with(&create.options, Scope::Transfer)?;
        let (link, path) = self.links.locate(&create.table)?;
        writable(&link)?;
        let source =
            self.source(&create.query, &options).await?.transformed(&mut options, self.clock.time_zone()).await?;
        let capabilities = link.capabilities();
        // A query's rows may repeat, so the table gets a key only where it must have one.
        let key = if capabilities.requires_primary_key { source_key(&source) } else { None };
        let (primary_key, partition_key_len) = key.unwrap_or_default();
        let mut columns = defined_columns(&source);
        for (index, column) in columns.iter_mut().enumerate() {
            column.nullable = !primary_key.contains(&index);
        }
        // This also connects, which the definition needs because it depends on the server's version.
        let defaults = link.main().await?.table_defaults(&path).await?;
        let table = NewTable {
            path,
            if_not_exists: false,
            columns,
            primary_key,
            partition_key_len,
            table_options: None,
            invisible_columns: Vec::new(),
            defaults,
        };
        let publication = if options.is_chunked(capabilities) || !capabilities.renames_tables {
            Publication::Marker
        } else if capabilities.transactional_ddl {
            Publication::Transaction
        } else {
            Publication::Rename
        };
        Ok(CreateAndFill {
            creation: Creation::new(link, table)?,
            if_not_exists: create.if_not_exists,
            publication,
            source,
            replica: self.replica(&options)?,
            options,
        })
    }
}

pub(super) async fn new_table_like(link: &Arc<Link>, path: &TablePath, model: &Table) -> Result<NewTable> {
    let table = NewTable::like(model, path.clone());
    let defaults = link.main().await?.table_defaults(path).await?;
    Ok(NewTable { defaults, invisible_columns: invisible_columns(model, &table.primary_key), ..table })
}

pub(super) async fn like_table(link: &Arc<Link>, table: NewTable, model: (&Arc<Link>, &Table)) -> Result<Creation> {
    let general = Creation::new(link.clone(), table.clone())?;
    let trimmed = Creation::new(link.clone(), without_trailing_spaces(table))?;
    // The two differ only on a server that must give up a text type to keep such keys apart.
    let can_trim =
        general.statements != trimmed.statements && !has_trailing_spaces(model.0, model.1, &trimmed.table).await?;
    Ok(if can_trim { trimmed } else { general })
}

/// A column can stay invisible only if an `INSERT` that leaves it out still works. Defaults are not copied.
fn invisible_columns(model: &Table, primary_key: &[usize]) -> Vec<usize> {
    let can_stay = |index: &usize| {
        let column = &model.columns[*index];
        column.invisible && (column.column.nullable || (column.auto_numbered && primary_key == [*index]))
    };
    (0..model.columns.len()).filter(can_stay).collect()
}

/// The same table, for rows in which no text of the key ends in a space.
fn without_trailing_spaces(mut table: NewTable) -> NewTable {
    for index in &table.primary_key {
        let column = &mut table.columns[*index];
        let text = match column.intended_type() {
            Type::Text(text) => text.clone(),
            Type::Dynamic(Affinity::Text) => TextType::UNLIMITED,
            _ => continue,
        };
        column.declared = Some(Type::Text(TextType { padded: true, ..text }));
    }
    table
}

/// Whether a row of `model` has text that ends in a space, in a column that is part of `table`'s key.
async fn has_trailing_spaces(link: &Arc<Link>, model: &Table, table: &NewTable) -> Result<bool> {
    let key = table.primary_key.iter().map(|index| &table.columns[*index]);
    let texts = key.filter(|column| matches!(column.intended_type(), Type::Text(_)));
    let names: Vec<_> = texts.map(|column| column.name.as_str()).collect();
    let mut scan = TableScan::of_table(&model.path, names.iter().copied());
    if link.capabilities().filters == Filters::AnyColumn {
        let renderer = link.renderer();
        let tests: Vec<_> = names.iter().map(|name| renderer.ends_with_space(name)).collect();
        scan.filters.push(renderer.any_of(&tests));
        scan.limit = Some(1);
    }
    let mut search = TrailingSpaces { found: false };
    let mut connection = link.main().await?;
    let searched = match connection.prepare_scan(&scan, &ReadOptions::default()).await {
        Ok(read) => connection.read(&read, &mut search).await,
        Err(error) => Err(error),
    };
    match searched {
        // An account may see a table's definition and not its rows. The writer still refuses keys that would merge.
        Err(error) if error.kind() != Kind::Failed => Err(error),
        _ => Ok(search.found),
    }
}

struct TrailingSpaces {
    found: bool,
}

#[async_trait]
impl RowSink for TrailingSpaces {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let mut values = (0..batch.len()).flat_map(|row| batch.row(row));
        self.found |= values.any(|value| matches!(value, Value::Text(text) if text.ends_with(' ')));
        Ok(())
    }
}

/// A result column that repeats a table's column takes its definition, which the result alone does not show.
fn defined_columns(source: &Source) -> Vec<Column> {
    let mut columns = source.columns().to_vec();
    if let Some((origins, table)) =
        source.untransformed_server().and_then(|server| server.origins().zip(server.table.as_ref()))
    {
        for (column, origin) in columns.iter_mut().zip(origins) {
            if let Some(origin) = origin {
                column.definition.clone_from(&table.columns[origin].column.definition);
            }
        }
    }
    columns
}

/// The result columns that hold the source table's primary key, and the length of its partition key.
fn source_key(source: &Source) -> Option<(Vec<usize>, usize)> {
    let server = source.untransformed_server()?;
    let (origins, table) = server.origins().zip(server.table.as_ref())?;
    let position = |column: &usize| origins.iter().position(|origin| *origin == Some(*column));
    Some((table.primary_key.iter().map(position).collect::<Option<_>>()?, table.partition_key_len))
}
