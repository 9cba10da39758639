//! The table in the destination that holds the state of its replications.
//!
//! Each replication has a row for its head, one for its claim, and one for each of its tables.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::state::{FORMAT, Head, TableStates};
use crate::connector::{Lease, Link, NewTable, OnConflict, ReadOptions, Table, TableScan, Write, WriteOptions};
use crate::error::{Error, Result};
use crate::plan::Place;
use crate::plan::database::Existing;
use crate::value::{Batch, Column, TextType, Type, Value};

pub const STATE_TABLE: &str = "xdb_replication";
pub const HEAD: &str = "head";
pub const CLAIM: &str = "claim";
const TABLE_PREFIX: &str = "table ";

const COLUMNS: [&str; 5] = ["source_database", "item", "owner", "beat", "content"];
/// It holds any name, and two of them fit in the shortest key that a server allows.
const KEY_CHARS: u64 = 90;

#[derive(Clone)]
pub struct StateTable {
    pub table: Table,
}

pub struct StateRow {
    pub source_database: String,
    pub item: String,
    /// The process that has the replication. It is empty if none has.
    pub owner: String,
    /// When the row was written, in microseconds since 1970.
    pub beat: i64,
    content: String,
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

impl StateTable {
    pub async fn find(place: &Place) -> Result<Option<Self>> {
        Ok(Existing::read(place).await?.table(place, STATE_TABLE).await?.map(|table| Self { table }))
    }

    pub async fn create(place: &Place) -> Result<Self> {
        let key = Type::Text(TextType { max_chars: Some(KEY_CHARS), ..TextType::UNLIMITED });
        let types = [key.clone(), key.clone(), key, Type::BIGINT, Type::TEXT];
        let column = |(name, ty)| Column { nullable: false, ..Column::new(name, ty) };
        let path = place.path(STATE_TABLE);
        let mut connection = place.link.main().await?;
        let table = NewTable {
            defaults: connection.table_defaults(&path).await?,
            path,
            if_not_exists: true,
            columns: COLUMNS.into_iter().zip(types).map(column).collect(),
            primary_key: vec![0, 1],
            partition_key_len: 1,
            table_options: None,
            invisible_columns: Vec::new(),
        };
        for sql in place.link.renderer().create_table(&table)? {
            connection.create_table(&sql).await?;
        }
        drop(connection);
        Ok(Self { table: place.link.table(&table.path).await? })
    }

    /// Writes a predicate for these of the first columns.
    pub fn predicate(&self, link: &Link, texts: &[&str]) -> Result<String> {
        let columns = self.columns(&COLUMNS[..texts.len()])?;
        let columns: Vec<_> = columns.iter().map(|index| &self.table.columns[*index].column).collect();
        link.renderer().key_equals(&columns, &texts.iter().map(|text| Value::Text(text)).collect::<Vec<_>>())
    }

    fn columns(&self, names: &[&str]) -> Result<Vec<usize>> {
        names.iter().map(|name| crate::plan::column_named(&self.table, name)).collect()
    }

    /// `key` has a source's database, and then an item, or less than that.
    pub async fn rows(&self, connection: &mut Lease, key: &[&str]) -> Result<Vec<StateRow>> {
        let keys = (!key.is_empty()).then(|| self.predicate(connection.link(), key)).transpose()?;
        let scan = TableScan { keys, ..TableScan::of_table(&self.table.path, COLUMNS) };
        let rows = connection.fetch(&scan, &ReadOptions::default()).await?;
        let row = |row: usize| {
            let [source_database, item, owner, beat, content] =
                std::array::from_fn(|column| match rows.get(row, column) {
                    // A server that has no exact collation has the key as bytes.
                    Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                    value => value.to_text(),
                });
            StateRow { source_database, item, owner, beat: beat.parse().unwrap_or(0), content }
        };
        Ok((0..rows.len()).map(row).collect())
    }

    /// Returns each replication's head, when that was written, and its tables.
    pub async fn read(&self, link: &Arc<Link>, source_database: Option<&str>) -> Result<Vec<(Head, i64, TableStates)>> {
        let rows = self.rows(&mut link.main().await?, source_database.as_slice()).await?;
        let replication = |head: &StateRow| {
            let format = self.parse::<Versioned>(head)?.format;
            if format != FORMAT {
                let error = Error::failed(format_args!(
                    "{} has format {format}, and this xdb reads format {FORMAT}",
                    self.table.path
                ));
                return Err(error.with_hint("use a newer xdb"));
            }
            let own = rows.iter().filter(|row| row.source_database == head.source_database);
            let tables = own.filter_map(|row| Some((row.item.strip_prefix(TABLE_PREFIX)?, row)));
            let tables = tables.map(|(name, row)| Ok((name.to_owned(), self.parse(row)?))).collect::<Result<_>>()?;
            Ok((self.parse(head)?, head.beat, tables))
        };
        rows.iter()
            .filter(|row| row.item == HEAD)
            .map(replication)
            .collect::<Result<_>>()
            .map_err(|error| link.with_link_name(error))
    }

    pub fn parse<T: DeserializeOwned>(&self, row: &StateRow) -> Result<T> {
        serde_json::from_str(&row.content).map_err(|error| {
            Error::failed(format_args!("the row '{}' of {} is damaged: {error}", row.item, self.table.path))
        })
    }

    /// Writes a statement that sets some columns of a row. It also sets the row's beat.
    pub fn update(&self, link: &Link, key: &[&str], assignments: &[(&str, &str)]) -> Result<String> {
        let values =
            assignments.iter().map(|(name, text)| (*name, Value::Text(text))).chain([("beat", Value::Int(now()))]);
        let (names, values): (Vec<_>, Vec<_>) = values.unzip();
        let renderer = link.renderer();
        let literal = |(index, value): (usize, Value<'_>)| renderer.literal(value, &self.table.columns[index].column);
        let literals = self.columns(&names)?.into_iter().zip(values).map(literal).collect::<Result<Vec<_>>>()?;
        Ok(renderer.update(&self.table.path, &names, &literals, &self.predicate(link, key)?))
    }

    /// Each row is an item and its content.
    pub async fn write(
        &self,
        connection: &mut Lease,
        [source_database, owner]: [&str; 2],
        rows: &[(String, String)],
        on_conflict: OnConflict,
    ) -> Result<()> {
        let mut batch = Batch::new(COLUMNS.len());
        for (item, content) in rows {
            batch.push_row([source_database, item, owner].map(Value::Text));
            batch.push_row([Value::Int(now()), Value::Text(content)]);
        }
        let options = WriteOptions { on_conflict, ..WriteOptions::default() };
        let write = Write { table: self.table.clone(), columns: self.columns(&COLUMNS)?, options };
        connection.write(&write, &mut vec![batch].into_iter()).await.map(drop)
    }
}

pub fn table_item(name: &str) -> String {
    format!("{TABLE_PREFIX}{name}")
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::failed)
}

/// In microseconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
