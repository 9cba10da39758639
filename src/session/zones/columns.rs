//! The kind of column that a time is compared with or stored in.

use std::sync::Arc;

use crate::connector::{Link, Table};
use crate::error::{Kind, Result};
use crate::session::Session;
use crate::syntax::{Name, Neighbours, Place, TableName};
use crate::value::{Column, Type};

/// What a time is compared with or stored in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnKind {
    Instant,
    /// A date, or a date and time without a zone.
    WallClock,
    Unknown,
    /// A value that does not depend on the session's zone, such as text.
    Other,
}

pub struct LinkedTable {
    pub link: Arc<Link>,
    pub table: Table,
}

impl Session {
    /// Those of the tables that exist, and whose columns the account may see.
    pub(super) async fn find_tables(
        &self,
        names: &[TableName],
        server: Option<&Arc<Link>>,
    ) -> Result<Vec<LinkedTable>> {
        let mut tables = Vec::new();
        for name in names {
            let Some(link) = server.or(self.links.of(name).ok()) else { continue };
            let mut connection = link.main().await?;
            match connection.table(&link.path(name.database.as_ref(), &name.table)).await {
                Err(error) if matches!(error.kind(), Kind::Failed | Kind::Usage) => {}
                table => tables.extend(table?.map(|table| LinkedTable { link: link.clone(), table })),
            }
        }
        Ok(tables)
    }
}

impl ColumnKind {
    /// `tables` are those that the SQL names, with its target first.
    pub fn of(neighbours: &Neighbours, tables: &[LinkedTable]) -> Self {
        match neighbours {
            Neighbours::ZoneConversion | Neighbours::Selected(_) => Self::Other,
            Neighbours::Inserted(position) => Self::stored_at(Place::FromStart(*position), &[], tables.first()),
            Neighbours::Names(groups) => {
                groups.iter().find_map(|names| Self::named(names, tables)).unwrap_or(Self::Unknown)
            }
        }
    }

    /// For the value at this place in a row that goes into the `listed` columns, or else into all.
    pub fn stored_at(place: Place, listed: &[Name], target: Option<&LinkedTable>) -> Self {
        let target = target.map(|target| &target.table);
        let Some(table) = target.filter(|table| !table.sorts_columns() || !listed.is_empty()) else {
            return Self::Unknown;
        };
        let columns: Vec<usize> = if listed.is_empty() {
            (0..table.columns.len()).filter(|index| !table.columns[*index].invisible).collect()
        } else {
            listed.iter().filter_map(|name| table.column_index(&name.text)).collect()
        };
        let index = match place {
            Place::FromStart(count) => columns.get(count),
            Place::FromEnd(count) => columns.iter().nth_back(count),
        };
        index.map_or(Self::Unknown, |index| Self::column(&table.columns[*index].column))
    }

    /// `None` if these names do not tell.
    fn named(names: &[Name], tables: &[LinkedTable]) -> Option<Self> {
        let mut kinds = Vec::new();
        for LinkedTable { table, .. } in tables {
            let indexes = names.iter().filter_map(|name| table.column_index(&name.text));
            kinds.extend(indexes.map(|index| Self::column(&table.columns[index].column)));
        }
        match (kinds.contains(&Self::Instant), kinds.contains(&Self::WallClock)) {
            (true, true) => Some(Self::Unknown),
            (true, false) => Some(Self::Instant),
            (false, true) => Some(Self::WallClock),
            (false, false) => (kinds == [Self::Other]).then_some(Self::Other),
        }
    }

    fn column(column: &Column) -> Self {
        match column.intended_type() {
            Type::Instant { .. } => Self::Instant,
            Type::Date(_) | Type::DateTime { .. } => Self::WallClock,
            Type::Text(_) => Self::Other,
            _ => Self::Unknown,
        }
    }
}
