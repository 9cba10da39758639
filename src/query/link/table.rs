//! One table of a link, or a part of a query that its server runs, as a DataFusion table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column as Reference, DataFusionError};
use datafusion::logical_expr::{Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::Readers;
use super::comparison::Comparison;
use super::scan::LinkScan;
use super::selection::Selection;
use crate::connector::{Link, ScanItem, ScanSource, Table, TablePath, TableScan};
use crate::error::{Error, Result};
use crate::mapping;
use crate::query::functions::Zone;
use crate::value::{Column, Type, Value};

#[derive(Clone)]
pub struct LinkTable {
    /// Every column, in the order of `schema`.
    pub(super) all: Selection,
    pub(super) schema: SchemaRef,
    /// `None` for a part of a query.
    pub(super) table: Option<Arc<Table>>,
    pub(super) readers: Arc<Readers>,
}

impl LinkTable {
    pub async fn open(link: &Arc<Link>, path: &TablePath, zone: &Zone, readers: &Arc<Readers>) -> Result<Self> {
        let mut table = link.table(path).await?;
        let columns = table.columns.iter_mut().map(|column| &mut column.column).collect();
        declare_types(columns, link, &ScanSource::Table(table.path.clone()), readers).await?;
        let table = if readers.names_every_column { table } else { without_invisible_columns(table) };
        let all = Selection::of_table(link, &table, None);
        let columns: Vec<Column> = all.outputs.iter().map(|output| output.column.clone()).collect();
        Ok(Self {
            all,
            schema: mapping::schema(&columns, &zone.name),
            table: Some(Arc::new(table)),
            readers: readers.clone(),
        })
    }

    pub fn stored_columns(&self) -> Vec<Column> {
        self.all.outputs.iter().map(|output| output.column.clone()).collect()
    }

    pub(super) fn position(&self, column: &Reference) -> Option<usize> {
        self.schema.index_of(&column.name).ok()
    }

    /// Adds to `all` the conditions that its server can apply for these filters.
    pub(super) fn filtered(&self, mut all: Selection, filters: &[Expr]) -> Selection {
        let resolve = |column: &Reference| self.position(column);
        // Filters tend to overlap, so only a key is trusted to leave very few rows.
        let floor = all.rows / 50;
        for filter in filters {
            if all.takes_any_filter()
                && let Some(condition) = all.condition(filter, &resolve)
            {
                all.conditions.push(condition.sql);
            }
            all.rows = match Comparison::of(filter, &resolve).filter(|comparison| comparison.operator == Operator::Eq) {
                Some(list) if all.outputs.get(list.column).is_some_and(|output| output.is_unique) => list.values.len(),
                Some(list) => (all.rows / 50).saturating_mul(list.values.len()).max(floor).min(all.rows),
                None => (all.rows / 3).max(floor).min(all.rows),
            };
        }
        all
    }
}

/// The column as the engine gives it back: one that was dynamically typed no longer is.
pub fn typed(column: &Column) -> Column {
    match &column.declared {
        Some(declared) => {
            Column { nullable: column.nullable, ..Column::new(&column.name, declared.clone()).computed() }
        }
        None => column.clone(),
    }
}

/// A column that declares no type is taken to have that of its first value.
pub(super) async fn declare_types(
    columns: Vec<&mut Column>,
    link: &Arc<Link>,
    source: &ScanSource,
    readers: &Readers,
) -> Result<()> {
    for column in columns {
        if !matches!(column.intended_type(), Type::Dynamic(_)) {
            continue;
        }
        let items = vec![ScanItem::Column(column.name.clone())];
        let filters = vec![link.renderer().is_not_null(&column.name)];
        let scan = TableScan { items, filters, limit: Some(1), ..TableScan::new(source.clone()) };
        let first = link.main().await?.fetch(&scan, &readers.options).await?;
        column.declared = Some(match (!first.is_empty()).then(|| first.get(0, 0)) {
            Some(Value::Int(_)) => Type::BIGINT,
            Some(Value::Double(_)) => Type::DOUBLE,
            Some(Value::Bytes(_)) => Type::BYTES,
            _ => Type::TEXT,
        });
    }
    Ok(())
}

/// `SELECT *` means what it does on the server.
fn without_invisible_columns(mut table: Table) -> Table {
    let visible: Vec<usize> = (0..table.columns.len()).filter(|index| !table.columns[*index].invisible).collect();
    for key in table.unique_keys.iter_mut().chain([&mut table.primary_key]) {
        *key = key.iter().map(|column| visible.binary_search(column).ok()).collect::<Option<_>>().unwrap_or_default();
    }
    table.columns.retain(|column| !column.invisible);
    table
}

impl LinkTable {
    /// DataFusion simplifies a filter again after it has left it to the table. If the new form has no SQL, nobody would
    /// apply it.
    pub(super) fn can_apply(&self, filters: &[Expr]) -> bool {
        let has_sql = |filter| self.all.condition(filter, &|column| self.position(column)).is_some();
        !self.all.takes_any_filter() || filters.iter().all(has_sql)
    }
}

impl fmt::Debug for LinkTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.all.link.name, self.all.from)
    }
}

#[async_trait]
impl TableProvider for LinkTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>, DataFusionError> {
        let support = |filter: &&Expr| {
            if !self.readers.pushdown || filter.is_volatile() {
                return TableProviderFilterPushDown::Unsupported;
            }
            let condition = self.all.condition(filter, &|column| self.position(column));
            match condition {
                Some(condition) if condition.exact && self.all.takes_any_filter() => TableProviderFilterPushDown::Exact,
                Some(_) => TableProviderFilterPushDown::Inexact,
                None => TableProviderFilterPushDown::Unsupported,
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        if !self.can_apply(filters) {
            let error = Error::failed(format_args!("xdb cannot send a filter to link {}", self.all.link.name));
            return Err(error.with_hint("run the query after SET xdb.pushdown = false").into());
        }
        let projection = projection.map_or_else(|| (0..self.all.outputs.len()).collect(), <[usize]>::to_vec);
        let mut source = Self { all: self.filtered(self.all.clone(), filters), ..self.clone() };
        if self.readers.pushdown
            && let Some(limit) = limit
        {
            source.all.limit = Some(limit);
            source.all.rows = source.all.rows.min(limit);
        }
        let comparisons = filters.iter().filter_map(|filter| Comparison::of(filter, &|column| self.position(column)));
        Ok(Arc::new(LinkScan::new(source, projection, comparisons.collect())?))
    }
}
