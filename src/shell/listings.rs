//! The lists of `\dt`, `\dv`, `\di` and `\dn`, and the facts of `\conninfo`.

use std::collections::HashMap;

use bytesize::ByteSize;

use super::describe::index_definition;
use super::inspect::Section;
use super::selection::{self, Selection};
use crate::connector::{TableKind, TableSize};
use crate::error::Result;
use crate::session::{Session, grouped};

type Row = Vec<Option<String>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tables {
    All,
    WithSizes,
    OnlyViews,
}

pub async fn tables(session: &Session, pattern: &str, wanted: Tables) -> Result<Vec<Section>> {
    let selection = Selection::of(session, pattern).await?;
    let mut rows = Vec::new();
    for database in &selection.databases {
        let mut tables = selection.tables(database.as_deref()).await?;
        if wanted == Tables::OnlyViews {
            tables.retain(|(_, kind)| *kind == TableKind::View);
        }
        let mut sizes = HashMap::new();
        if wanted == Tables::WithSizes && !tables.is_empty() {
            let names: Vec<_> = tables.iter().map(|(name, _)| name.clone()).collect();
            let found = selection.link.main().await?.table_sizes(database.as_deref(), &names).await?;
            sizes.extend(found.into_iter().map(|size| (size.table.clone(), size)));
        }
        for (name, kind) in tables {
            let mut row = vec![database.clone(), Some(name.clone()), Some(kind.name().to_owned())];
            if wanted == Tables::WithSizes {
                // A size that has a temporary table's name may be that of the table which it hides.
                row.extend(size_cells(if kind == TableKind::Temporary { None } else { sizes.get(&name) }));
            }
            rows.push(row);
        }
    }
    let mut columns = vec!["database", "table", "kind"];
    if wanted == Tables::WithSizes {
        columns.extend(["estimated_rows", "data", "indexes"]);
    }
    Ok(listing(&selection, columns, rows))
}

fn size_cells(size: Option<&TableSize>) -> [Option<String>; 3] {
    let Some(size) = size else { return [None, None, None] };
    let readable = |bytes: u64| ByteSize(bytes).to_string();
    [size.estimated_rows.map(grouped), size.data_bytes.map(readable), size.index_bytes.map(readable)]
}

/// The pattern may match an index's name or its table's, because on some servers many indexes share one name.
pub async fn indexes(session: &Session, pattern: &str) -> Result<Vec<Section>> {
    let selection = Selection::of(session, pattern).await?;
    let mut rows = Vec::new();
    for database in &selection.databases {
        let mut connection = selection.link.main().await?;
        // This fails if the database does not exist.
        connection.tables(database.as_deref()).await?;
        let mut indexes = connection.indexes(database.as_deref()).await?;
        indexes.sort_by_key(|index| (index.table.clone(), index.kind, index.name.clone()));
        for index in indexes {
            if selection.matches(&index.table) || index.name.as_deref().is_some_and(|name| selection.matches(name)) {
                let definition = index_definition(&index);
                rows.push(vec![database.clone(), Some(index.table), index.name, Some(definition)]);
            }
        }
    }
    Ok(listing(&selection, vec!["database", "table", "index", "definition"], rows))
}

/// The first column is the database. It is dropped if the pattern can match only one.
fn listing(selection: &Selection, mut columns: Vec<&'static str>, mut rows: Vec<Row>) -> Vec<Section> {
    if !selection.spans_databases {
        columns.remove(0);
        for row in &mut rows {
            row.remove(0);
        }
    }
    vec![Section::Rows { columns, rows }]
}

pub async fn databases(session: &Session, pattern: &str) -> Result<Vec<Section>> {
    let rows = selection::databases(session, pattern).await?.into_iter().map(|name| vec![Some(name)]).collect();
    Ok(vec![Section::Rows { columns: vec!["database"], rows }])
}

pub async fn connection_info(session: &Session, name: &str) -> Result<Vec<Section>> {
    let link = if name.is_empty() { selection::link_in_use(session)? } else { session.links.named(name)? };
    session.log_in(link).await?;
    // The link's own connection may be in a transaction that has failed.
    let mut connection = link.extra().await?;
    let server = connection.server_info().await?;
    let database = connection.current_database().await?;
    let facts = [
        ("link", Some(link.name.clone())),
        ("address", Some(link.address())),
        ("server", Some(format!("{} {}", link.driver().name, server.version))),
        ("user", server.user),
        ("database", database),
        ("read_only", link.spec.config.read_only.then(|| "yes".to_owned())),
        ("transaction", link.in_transaction().then(|| "open".to_owned())),
    ];
    let line = |(name, value): (&str, Option<String>)| Some(format!("{name:>11}: {}", session.secrets.mask(&value?)));
    Ok(vec![Section::Lines(facts.into_iter().filter_map(line).collect())])
}
