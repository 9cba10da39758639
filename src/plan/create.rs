//! Plans `CREATE TABLE … LIKE` and `CREATE TABLE … AS`.

use std::sync::Arc;

use async_trait::async_trait;

use super::source::Source;
use super::{Options, Plan, Planner, Scope, writable};
use crate::connector::{Link, NewTable, ReadOptions, RowSink, Table, TablePath};
use crate::error::{Kind, Result};
use crate::syntax::{CreateAs, CreateLike};
use crate::value::{Affinity, Batch, Column, TextType, Type, Value};

pub struct Creation {
    pub link: Arc<Link>,
    pub table: NewTable,
    pub statements: Vec<String>,
}

/// The transfer is planned once its table exists.
pub struct CreateAndFill {
    pub creation: Creation,
    pub source: Source,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
}

impl Creation {
    pub fn new(link: Arc<Link>, table: NewTable) -> Result<Self> {
        let statements =
            link.connector().create_table(&table, &link.dialect()).map_err(|error| link.with_link_name(error))?;
        Ok(Self { link, table, statements })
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
        let table = NewTable {
            path,
            if_not_exists: create.if_not_exists,
            columns: model.columns.iter().map(|column| column.column.clone()).collect(),
            primary_key: model.identifying_keys().next().unwrap_or(&model.primary_key).to_vec(),
            partition_key_len: model.partition_key_len,
            table_options: create.table_options.as_ref().map(|options| options.render(&dialect)).transpose()?,
        };
        let is_local = Arc::ptr_eq(&link, &model_link) && table.table_options.is_none();
        if is_local && let Some(sql) = link.connector().clone_table(&table, &model.path, &dialect) {
            return Ok(Plan::Create(Creation { link, table, statements: vec![sql] }));
        }
        let general = Creation::new(link.clone(), table.clone())?;
        let trimmed = Creation::new(link, without_trailing_spaces(table))?;
        // The two differ only on a server that must give up a text type to keep such keys apart.
        if general.statements != trimmed.statements && !has_trailing_spaces(&model_link, &model, &trimmed.table).await?
        {
            return Ok(Plan::Create(trimmed));
        }
        Ok(Plan::Create(general))
    }

    pub(super) async fn create_as(&self, create: &CreateAs) -> Result<CreateAndFill> {
        let options = self.options.with(&create.options, Scope::Transfer)?;
        let (link, path) = self.links.locate(&create.table)?;
        writable(&link)?;
        let source = self.source(&create.query, &options).await?.transformed(&options, self.clock.time_zone())?;
        // Only an engine that needs a key gets one: a query's rows are otherwise free to repeat.
        let key = source_key(&source).filter(|_| !link.driver().transactions);
        let (primary_key, partition_key_len) = key.unwrap_or_default();
        let mut columns = defined_columns(&source);
        columns.iter_mut().enumerate().for_each(|(index, column)| column.nullable = !primary_key.contains(&index));
        let table = NewTable {
            path,
            if_not_exists: create.if_not_exists,
            columns,
            primary_key,
            partition_key_len,
            table_options: None,
        };
        drop(link.main().await?);
        Ok(CreateAndFill { creation: Creation::new(link, table)?, source, replica: self.replica(&options)?, options })
    }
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
    let dialect = link.dialect();
    let key = table.primary_key.iter().map(|index| &table.columns[*index]);
    let texts = key.filter(|column| matches!(column.intended_type(), Type::Text(_)));
    let names: Vec<_> = texts.map(|column| dialect.quote_name(&column.name)).collect();
    let mut sql = format!("SELECT {} FROM {}", names.join(", "), model.path.quoted(&dialect));
    if link.driver().full_sql {
        let tests: Vec<_> = names.iter().map(|name| format!("{name} LIKE '% '")).collect();
        sql += &format!(" WHERE {} LIMIT 1", tests.join(" OR "));
    }
    let mut search = TrailingSpaces { found: false };
    let mut connection = link.main().await?;
    let searched = match connection.prepare_read(&sql, &ReadOptions::default()).await {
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

/// A result column that repeats a table's has that one's definition, which the result alone does not tell.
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
