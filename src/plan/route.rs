//! Who runs a piece of the user's SQL. It needs no connection, so a script is checked by it before anything runs.

use std::sync::Arc;

use crate::connector::{Link, Links};
use crate::error::{Error, Result};
use crate::syntax::{Effect, Fragment, Statement, TableName};

#[derive(Clone)]
pub enum Route {
    Server(Arc<Link>),
    Engine,
}

/// Each link that has one of these tables, once. With no link in use, short names go with the three-part ones.
pub fn links_of<'a>(tables: impl IntoIterator<Item = &'a TableName>, links: &Links) -> Result<Vec<Arc<Link>>> {
    let mut found: Vec<Arc<Link>> = Vec::new();
    let mut missing_link = None;
    for table in tables {
        match links.of(table) {
            Ok(link) if found.iter().any(|other| Arc::ptr_eq(other, link)) => {}
            Ok(link) => found.push(link.clone()),
            Err(_) if table.link.is_none() && table.table.text.eq_ignore_ascii_case("dual") => {}
            Err(error) if table.link.is_none() => missing_link = missing_link.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    match missing_link {
        Some(error) if found.len() != 1 => Err(error),
        _ => Ok(found),
    }
}

pub fn route(sql: &Fragment, links: &Links) -> Result<Route> {
    let is_query = sql.effect() == Effect::Query;
    if sql.reads_files() && is_query {
        return Ok(Route::Engine);
    }
    match (links_of(sql.tables(), links)?.as_slice(), links.in_use()) {
        ([link], _) | ([], Some(link)) => Ok(Route::Server(link.clone())),
        _ if is_query => Ok(Route::Engine),
        ([], None) => Err(Error::usage("no link is in use, and this statement names none")
            .with_hint("choose a link with USE, or write link.database.table")),
        ([first, second, ..], _) => Err(Error::usage(format_args!(
            "this statement uses links {} and {}, but only a query can span links",
            first.name, second.name
        ))
        .with_hint("copy the rows that it needs into a table on one link first")),
    }
}

/// The link whose server runs all of an `INSERT…SELECT` or `CREATE TABLE … AS`, if one does.
pub fn sole_server(
    target: &TableName,
    query: &Fragment,
    has_options: bool,
    links: &Links,
) -> Result<Option<Arc<Link>>> {
    let destination = links.of(target)?;
    let sources = links_of(query.tables(), links)?;
    let is_local = !query.reads_files() && sources.iter().all(|source| Arc::ptr_eq(source, destination));
    Ok((is_local && !has_options && destination.capabilities().insert_select).then(|| destination.clone()))
}

/// Every link that a statement reads or writes.
pub fn links_used(statement: &Statement, links: &Links) -> Result<Vec<Arc<Link>>> {
    use crate::syntax::{Relation, Show};
    let mut used = Vec::new();
    let mut add = |tables: &[TableName]| links_of(tables, links).map(|found| used.extend(found));
    let one = std::slice::from_ref;
    match statement {
        Statement::Sql(sql) => match route(sql, links)? {
            Route::Server(link) => return Ok(vec![link]),
            Route::Engine => add(sql.tables())?,
        },
        Statement::Insert(insert) => add(one(&insert.table)).and_then(|()| add(insert.query.tables()))?,
        Statement::CreateAs(create) => add(one(&create.table)).and_then(|()| add(create.query.tables()))?,
        Statement::CreateLike(create) => add(one(&create.table)).and_then(|()| add(one(&create.model)))?,
        Statement::Archive(archive) => add(one(&archive.source)).and_then(|()| add(one(&archive.destination)))?,
        Statement::Verify(verify) => [&verify.left, &verify.right].into_iter().try_for_each(|side| match side {
            Relation::Table(table) => add(one(table)),
            Relation::Query(query) => add(query.tables()),
            Relation::File(_) => Ok(()),
        })?,
        Statement::Export { query: sql, .. }
        | Statement::Let { expression: sql, .. }
        | Statement::Assert { condition: sql, .. } => add(sql.tables())?,
        Statement::Optimize(tables) => tables.iter().try_for_each(|table| add(one(table)))?,
        Statement::Show(Show::Columns(table)) => add(one(table))?,
        Statement::Show(
            Show::Databases { link: Some(link) } | Show::Tables { link: Some(link), database: Some(_) },
        ) => {
            used.push(links.get(link)?.clone());
        }
        Statement::Explain { statement, .. } => return links_used(statement, links),
        Statement::Show(_)
        | Statement::CreateLink { .. }
        | Statement::DropLink { .. }
        | Statement::Use { .. }
        | Statement::Set(_)
        | Statement::Schedule { .. }
        | Statement::Task(_) => {}
    }
    Ok(used)
}
