//! Works out how to read a query exactly.
//!
//! A read uses the text protocol where that is exact, because it saves the round trip that prepares the query.
//!
//! The server sends a TIMESTAMP as the session's wall clock, which cannot tell the two halves of a repeated hour
//! apart. In a zone that may have one, `UNIX_TIMESTAMP(column)` is added to the select list, and `Read::helpers`
//! says where. Where the column cannot be reached, the zone's rules convert it, and an ambiguous time is an error.
//! Text in a legacy character set gets a helper too, which tells a real `?` from one that stands for lost bytes.

use std::collections::HashMap;
use std::sync::Arc;

use super::cell::{ResultColumn, is_exact_as_text};
use super::failure::none_if_refused;
use super::schema_check::input_column;
use super::session::{Purpose, Session};
use super::settings::READ_UNCOMMITTED;
use super::statement::Statement;
use super::types::{self, is_timestamp};
use super::wire::Field;
use crate::connector::{QueryShape, Read, ReadOptions, Table, TableKind, TablePath};
use crate::error::{Error, Kind, Result};
use crate::syntax::{Select, SelectItem};
use crate::value::{Column, Type};

impl Session {
    pub async fn plan_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read> {
        self.apply_settings(Purpose::Internal).await?;
        let described = self.client.describe(sql).await?;
        if described.fields.is_empty() {
            return Err(Error::failed(
                "cannot read rows from this statement: the server reports no result columns for it",
            ));
        }
        let mut tables = HashMap::new();
        let mut columns = Vec::new();
        let mut stored = Vec::new();
        let mut inputs = Vec::new();
        let result_columns: Vec<_> = described.fields.iter().map(ResultColumn::new).collect();
        for (result, result_column) in described.fields.iter().zip(&result_columns) {
            let origin = self
                .origin(result, &mut tables)
                .await?
                .filter(|(origin, _)| result_column.encoding.decodes_to(&origin.ty));
            stored.push(origin.as_ref().is_some_and(|(_, table)| table.kind != TableKind::View));
            inputs.extend(origin.as_ref().map(|(column, table)| input_column(&table.path, column)));
            // The catalog does not know that an outer join makes a column nullable.
            let column = origin.map_or_else(|| Column::new("", result_column.ty()).computed(), |(column, _)| column);
            columns.push(Column {
                name: result.name.clone(),
                nullable: result_column.nullable || column.nullable,
                ..column
            });
        }
        let mut read = Read::new(sql.to_owned(), columns, options);
        let names = read.columns.iter().map(|column| column.name.clone()).collect();
        read.shape = Some(Arc::new(QueryShape { columns: names, inputs }));
        if self.in_transaction && self.user_settings.isolation == READ_UNCOMMITTED {
            read.notices.push("the open transaction is READ UNCOMMITTED, so it may read rows that never commit".into());
        }
        read.is_computed = stored.contains(&false);
        read.as_text = !read.is_computed && is_exact_as_text(&result_columns);
        self.add_helpers(&mut read, &stored).await?;
        Ok(read)
    }

    /// Finds the table's column that a result column shows.
    async fn origin<'a>(
        &mut self,
        field: &Field,
        tables: &'a mut HashMap<TablePath, Option<Table>>,
    ) -> Result<Option<(Column, &'a Table)>> {
        let Some((path, name)) = &field.origin else { return Ok(None) };
        if !tables.contains_key(path) {
            let table = match self.find_table(path).await {
                Err(error) if error.kind() == Kind::Failed => None,
                found => found?.map(|found| found.table),
            };
            tables.insert(path.clone(), table);
        }
        Ok(tables
            .get(path)
            .and_then(Option::as_ref)
            .and_then(|table| Some((table.columns.get(table.column_index(name)?)?.column.clone(), table))))
    }

    async fn add_helpers(&mut self, read: &mut Read, stored: &[bool]) -> Result<()> {
        let zone_may_repeat = self.fixed_offset().is_none();
        let helper = |column: &Column, reference: &str| match column.ty {
            Type::Instant { .. } => zone_may_repeat.then(|| format!("UNIX_TIMESTAMP({reference})")),
            Type::Text(_) => types::unreadable(column, reference),
            _ => None,
        };
        if !read.columns.iter().any(|column| helper(column, "").is_some()) {
            return Ok(());
        }
        let dialect = self.current_dialect();
        let Some(select) = Select::find(&read.sql, &dialect).filter(|select| !select.merges_rows()) else {
            return Ok(());
        };
        // On its way through a derived table, a value may already have become a wall clock.
        let source = Statement::new(select.source().unwrap_or_default(), &dialect);
        if source.has_token("SELECT") {
            return Ok(());
        }
        let mut helpers = vec![None; read.columns.len()];
        let mut items = Vec::new();
        for (index, column) in read.columns.iter().enumerate() {
            if is_timestamp(column) && !stored[index] {
                continue;
            }
            let reference = reference(select.items(), index, read.columns.len(), &dialect.quote_name(&column.name));
            if let Some(item) = reference.and_then(|reference| helper(column, &reference)) {
                helpers[index] = Some(read.columns.len() + items.len());
                items.push(item);
            }
        }
        let sql = select.with_more_items(&items.join(", "));
        // A name that two joined tables share is refused here.
        if !items.is_empty() && none_if_refused(self.client.describe(&sql).await)?.is_some() {
            read.sql = sql;
            read.helpers = helpers;
            read.helper_items = items;
        }
        Ok(())
    }
}

/// Returns SQL that refers to the result's column number `index`, if the select list shows it as it is stored.
fn reference(items: &[SelectItem], index: usize, width: usize, quoted_name: &str) -> Option<String> {
    let is_star = |item: &&SelectItem| matches!(item, SelectItem::Star { .. });
    let before = items.iter().take_while(|item| !is_star(item)).count();
    let after = items.iter().rev().take_while(|item| !is_star(item)).count();
    let item = match index {
        _ if index < before => items.get(index)?,
        _ if width - index <= after => items.get(items.len() - (width - index))?,
        _ if before + after + 1 == items.len() => items.get(before)?,
        // The column comes from one of several stars. The bare name is right unless it is ambiguous, or could be an
        // alias.
        _ if items.get(before..items.len() - after)?.iter().all(|item| is_star(&item)) => {
            &SelectItem::Star { qualifier: None }
        }
        _ => return None,
    };
    match item {
        SelectItem::Star { qualifier: Some(table) } => Some(format!("{table}.{quoted_name}")),
        SelectItem::Star { qualifier: None } => Some(quoted_name.to_owned()),
        SelectItem::Expression { text, column } => column.as_ref().map(|_| text.clone()),
    }
}
