//! Who runs a piece of the user's SQL. It needs no connection, so a script is checked by it before anything runs.

use std::sync::Arc;

use crate::connector::{Link, Links};
use crate::error::{Error, Result};
use crate::query;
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

/// The links of a statement's tables, and of its calls of `query()`.
pub fn links_in(sql: &Fragment, links: &Links) -> Result<Vec<Arc<Link>>> {
    let mut found = links_of(sql.tables(), links)?;
    for link in links.queried_by(sql) {
        if !found.iter().any(|other| Arc::ptr_eq(other, &link)) {
            found.push(link);
        }
    }
    Ok(found)
}

pub fn route(sql: &Fragment, links: &Links) -> Result<Route> {
    let is_query = sql.effect() == Effect::Query;
    let can_use_engine = is_query || sql.is_update_or_delete();
    if links.needs_engine(sql) && can_use_engine {
        return Ok(Route::Engine);
    }
    match (links_of(sql.tables(), links)?.as_slice(), links.in_use()) {
        ([link], _) | ([], Some(link)) => Ok(Route::Server(link.clone())),
        _ if can_use_engine => Ok(Route::Engine),
        ([], None) => Err(Error::usage("no link is in use, and this statement names none")
            .with_hint("choose a link with USE, or write link.database.table")),
        ([first, second, ..], _) => Err(Error::usage(format_args!(
            "this statement uses links {} and {}, but only a query, an UPDATE or a DELETE can span links",
            first.name, second.name
        ))
        .with_hint("copy the rows that it needs into a table on one link first")),
    }
}

/// The link whose server runs all of an `INSERT…SELECT` or `CREATE TABLE … AS`, if one does.
pub fn sole_server(
    target: &TableName,
    query: &Fragment,
    has_own_clause: bool,
    links: &Links,
) -> Result<Option<Arc<Link>>> {
    let destination = links.of(target)?;
    let sources = links_of(query.tables(), links)?;
    let is_local = !links.needs_engine(query) && sources.iter().all(|source| Arc::ptr_eq(source, destination));
    Ok((is_local && !has_own_clause && destination.capabilities().insert_select).then(|| destination.clone()))
}

/// Every link that a statement reads or writes. One that it writes comes first.
pub fn links_used(statement: &Statement, links: &Links) -> Result<Vec<Arc<Link>>> {
    use crate::syntax::{Relation, Show};
    let of_table = |table: &TableName| links_of([table], links);
    let of_relation = |side: &Relation| match side {
        Relation::Table(table) => of_table(table),
        Relation::Query(query) => links_in(query, links),
        Relation::File(_) => Ok(Vec::new()),
    };
    Ok(match statement {
        Statement::Sql(sql) | Statement::ChunkedChange { sql, .. } => match route(sql, links)? {
            Route::Server(link) => vec![link],
            Route::Engine if sql.is_update_or_delete() => {
                [vec![links.of(&query::Change::parse(sql)?.target)?.clone()], links_in(sql, links)?].concat()
            }
            Route::Engine => links_in(sql, links)?,
        },
        Statement::Insert(insert) => [of_table(&insert.table)?, links_in(&insert.query, links)?].concat(),
        Statement::CreateAs(create) => [of_table(&create.table)?, links_in(&create.query, links)?].concat(),
        Statement::CreateLike(create) => [of_table(&create.table)?, of_table(&create.model)?].concat(),
        Statement::Archive(archive) => [of_table(&archive.source)?, of_table(&archive.destination)?].concat(),
        Statement::Restore(restore) => [of_table(&restore.destination)?, of_table(&restore.source)?].concat(),
        Statement::Verify(verify) => [of_relation(&verify.left)?, of_relation(&verify.right)?].concat(),
        Statement::CopyDatabase(pair)
        | Statement::VerifyDatabase(pair)
        | Statement::SyncDatabase(pair)
        | Statement::Replicate { pair, .. }
        | Statement::CutOver(pair) => {
            vec![links.get(&pair.destination.link)?.clone(), links.get(&pair.source.link)?.clone()]
        }
        // The source may be gone by now.
        Statement::DropReplication(pair) => {
            links.get(&pair.source.link).and(links.get(&pair.destination.link)).map(|link| vec![link.clone()])?
        }
        Statement::Show(Show::Replication(name)) => vec![links.get(&name.link)?.clone()],
        Statement::Sync(sync) => [of_table(&sync.destination)?, of_table(&sync.source)?].concat(),
        Statement::Export { query: sql, .. }
        | Statement::Let { expression: sql, .. }
        | Statement::Assert { condition: sql, .. } => links_in(sql, links)?,
        Statement::Optimize(tables) => tables.iter().map(of_table).collect::<Result<Vec<_>>>()?.concat(),
        Statement::Show(Show::Columns(table)) => of_table(table)?,
        Statement::Show(
            Show::Databases { link: Some(link) } | Show::Tables { link: Some(link), database: Some(_) },
        ) => vec![links.get(link)?.clone()],
        Statement::Explain { statement, .. } => links_used(statement, links)?,
        Statement::Show(_)
        | Statement::CreateLink { .. }
        | Statement::DropLink { .. }
        | Statement::Use { .. }
        | Statement::Set(_)
        | Statement::Schedule { .. }
        | Statement::Task(_) => Vec::new(),
    })
}
