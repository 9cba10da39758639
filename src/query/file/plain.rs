//! A query that only picks columns from a file. It bypasses the query engine, so each row keeps its text and its
//! line number.

use std::sync::Arc;

use futures::future::BoxFuture;
use sqlparser::ast::{Expr, Query, SelectItem, SetExpr, TableFactor};

use super::FileCall;
use crate::connector::RowSink;
use crate::error::{Error, Result};
use crate::files::{FileSource, ReadEvent, Typing};
use crate::query::facade::Planned;
use crate::query::rewrite::clauses;
use crate::value::{Column, find_name};

pub struct PlainQuery {
    call: FileCall,
    items: Vec<Item>,
    pub limit: Option<u64>,
}

enum Item {
    Star,
    Column { name: String, alias: Option<String> },
}

struct PlainRead {
    source: Arc<FileSource>,
    wanted: Vec<usize>,
    columns: Vec<Column>,
    notice: Option<String>,
}

impl PlainQuery {
    pub fn whole(pattern: &str) -> Result<Self> {
        Ok(Self { call: FileCall::new(pattern.to_owned(), None, &[])?, items: vec![Item::Star], limit: None })
    }

    pub fn of(query: &Query) -> Option<Self> {
        let SetExpr::Select(select) = &*query.body else { return None };
        let factor = &select.from.first()?.relation;
        let call = FileCall::of(factor)?.ok()?;
        let renames_columns =
            matches!(factor, TableFactor::Table { alias: Some(alias), .. } if !alias.columns.is_empty());
        if renames_columns || clauses::table_factor(&mut factor.clone()).is_err() {
            return None;
        }
        let item = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                Some(Item::Column { name: name.value.clone(), alias: None })
            }
            SelectItem::ExprWithAlias { expr: Expr::Identifier(name), alias } => {
                Some(Item::Column { name: name.value.clone(), alias: Some(alias.value.clone()) })
            }
            other => (other.to_string() == "*").then_some(Item::Star),
        };
        let items = select.projection.iter().map(item).collect::<Option<_>>()?;
        // Comparing the text rules out every other clause, including those that a later parser will add.
        let list: Vec<_> = select.projection.iter().map(SelectItem::to_string).collect();
        let limit = match query.to_string().strip_prefix(&format!("SELECT {} FROM {factor}", list.join(", ")))? {
            "" => None,
            rest => Some(rest.strip_prefix(" LIMIT ")?.parse().ok()?),
        };
        Some(Self { call, items, limit })
    }

    pub async fn open_as_written(self) -> Result<Box<dyn Planned>> {
        let source = FileSource::open(self.call.pattern, self.call.options, Typing::AsWritten, None).await?;
        let mut wanted = Vec::new();
        let mut columns = Vec::new();
        let mut notice = None;
        for item in self.items {
            match item {
                Item::Star => {
                    wanted.extend(0..source.starred_columns());
                    columns.extend_from_slice(&source.columns[..source.starred_columns()]);
                    notice = source.hidden_columns_notice();
                }
                Item::Column { name, alias } => {
                    let at = position(&source.columns, &name)?;
                    let column = source.columns[at].clone();
                    wanted.push(at);
                    columns.push(Column { name: alias.unwrap_or(column.name), ..column });
                }
            }
        }
        Ok(Box::new(PlainRead { source, wanted, columns, notice }))
    }
}

fn position(columns: &[Column], name: &str) -> Result<usize> {
    let names = || columns.iter().map(|column| column.name.as_str());
    find_name(names(), name).ok_or_else(|| {
        let listed = names().collect::<Vec<_>>().join(", ");
        Error::failed(format_args!("column {name} does not exist: the file has ({listed:.300})"))
            .with_hint("if that is not its header, read_csv's skip_rows passes over the lines above it")
            .suggesting(name, names())
    })
}

impl Planned for PlainRead {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn explain(&self) -> Vec<String> {
        vec![self.source.describe(&self.wanted, &[])]
    }

    fn run<'a>(&'a self, out: &'a mut dyn RowSink) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.notice.iter().for_each(|text| out.notice(text));
            let mut reader = self.source.read(self.wanted.clone(), Vec::new());
            while let Some(event) = reader.next().await? {
                match event {
                    ReadEvent::Rows(batch) => out.rows(batch).await?,
                    ReadEvent::BadRecord(error, record) => out.bad_record(error, &record).await?,
                    ReadEvent::Notice(text) => out.notice(&text),
                }
            }
            Ok(())
        })
    }
}
