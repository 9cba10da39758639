//! Plans an `UPDATE` or `DELETE` that xdb runs by keys: one that is in chunks, or over several links or files.

use std::sync::Arc;

use super::key_search::KeySearch;
use super::pairing::column_named;
use super::{KeyRanges, Options, Planner, Route, Scope, route, writable};
use crate::connector::{
    KeyAccess, Link, OnConflict, Read, ReadOptions, ScanSource, Table, TableKind, TableScan, Write, WriteBehavior,
    WriteOptions,
};
use crate::error::{Error, Result};
use crate::query::{self, ChangeQueries};
use crate::syntax::{Fragment, Setting, TableName};
use crate::value::{Batch, Column, Conversion};

const DEFAULT_CHUNK_ROWS: u64 = 1000;

pub struct Change {
    pub written: Fragment,
    pub target: ChangeTarget,
    pub method: Method,
    /// `None` for one transaction.
    pub chunk_rows: Option<usize>,
    pub options: Options,
    pub replica: Option<Arc<Link>>,
}

/// The table that is changed.
pub struct ChangeTarget {
    pub link: Arc<Link>,
    pub table: Table,
    pub key: Vec<usize>,
    /// A `DELETE` assigns no column.
    pub assigned: Vec<usize>,
    pub access: KeyAccess,
}

pub enum Method {
    /// The server runs the user's own statement, for some keys at a time.
    Server(Box<ServerChange>),
    /// The embedded engine works out the change.
    Engine(Box<EngineChange>),
}

pub struct ServerChange {
    pub keys: KeySearch,
    head: String,
    condition: Option<String>,
}

pub struct EngineChange {
    pub queries: ChangeQueries,
    /// Reads the columns that the engine needs.
    pub locking: ColumnsRead,
    /// Reads the key and the assigned columns.
    pub checking: ColumnsRead,
    /// Converts a row of [`ChangeQueries::changes`], without its first cell, to those columns.
    pub conversion: Conversion,
    /// The stored values may rightly differ from the written ones.
    pub has_triggers: bool,
    pub has_row_policies: bool,
}

/// A prepared read of some of the target's columns.
pub struct ColumnsRead {
    scan: TableScan,
    read: Read,
}

impl Planner<'_> {
    /// `settings` are the statement's `OPTIONS`. If it has that clause, it runs in chunks.
    pub(super) async fn change(&self, sql: &Fragment, settings: Option<&[Setting]>) -> Result<Change> {
        let options = self.options.with(settings.unwrap_or_default(), Scope::Change)?;
        let is_chunked = settings.is_some();
        let (target, method) = match route(sql, self.links)? {
            Route::Server(link) => self.server_change(sql, link).await?,
            Route::Engine => self.engine_change(sql, &options).await?,
        };
        if is_chunked {
            self.check_chunks(sql, &target)?;
        }
        let chunk_rows = usize::try_from(options.chunk_rows.unwrap_or(DEFAULT_CHUNK_ROWS)).unwrap_or(usize::MAX);
        let replica = self.replica(&options)?;
        Ok(Change {
            written: sql.clone(),
            target,
            method,
            chunk_rows: is_chunked.then_some(chunk_rows),
            options,
            replica,
        })
    }

    async fn server_change(&self, sql: &Fragment, link: Arc<Link>) -> Result<(ChangeTarget, Method)> {
        let parts = sql.single_table_change()?;
        let dialect = link.main().await?.dialect();
        let assigned: Vec<_> = parts.assigned.iter().map(|name| dialect.resolve(name)).collect();
        let target =
            ChangeTarget::inspect(link.clone(), &parts.table, assigned.iter().map(String::as_str).collect()).await?;
        let condition = parts.condition.map(|condition| condition.render(&dialect)).transpose()?;
        let path = target.table.path.clone();
        let from = match &parts.alias {
            Some(alias) => ScanSource::Aliased(path, dialect.resolve(alias)),
            None => ScanSource::Table(path),
        };
        let keys =
            KeySearch::prepare(&link, KeyRanges::new(&link, &target.table, &target.key, from, condition.as_deref()))
                .await?;
        Ok((target, Method::Server(Box::new(ServerChange { keys, head: parts.head.render(&dialect)?, condition }))))
    }

    async fn engine_change(&self, sql: &Fragment, options: &Options) -> Result<(ChangeTarget, Method)> {
        let parsed = query::Change::parse(sql)?;
        let link = self.links.of(&parsed.target)?.clone();
        let target = ChangeTarget::inspect(link.clone(), &parsed.target, parsed.assigned_columns()).await?;
        let ChangeTarget { table, key, assigned, .. } = &target;
        if let Some(at) = (0..assigned.len()).find(|at| assigned[..*at].contains(&assigned[*at])) {
            return Err(Error::usage(format_args!(
                "column {} is assigned twice",
                table.columns[assigned[at]].column.name
            )));
        }
        let queries = query::prepare_change(&parsed, &table.column_names(key), &self.engine_context(options)).await?;
        let written = [key.clone(), assigned.clone()].concat();
        let to: Vec<Column> = written.iter().map(|at| table.columns[*at].column.clone()).collect();
        let from = &queries.changes.columns()[1..];
        super::target::refuse_respelled_text(from, &to)?;
        let conversion = Conversion::new(from, &to, &[], options.leniency);
        let updating = WriteOptions { on_conflict: OnConflict::Update, ..WriteOptions::default() };
        let write = Write { table: table.clone(), columns: written.clone(), options: updating };
        let has_triggers = !assigned.is_empty() && !link.main().await?.write_triggers(&write).await?.is_empty();
        let has_row_policies = link.main().await?.hazards(table).await?.has_row_policies;
        let locking = target.read_of(queries.locked_columns.iter().map(String::as_str).collect()).await?;
        let checking = target.read_of(table.column_names(&written)).await?;
        let change = EngineChange { queries, locking, checking, conversion, has_triggers, has_row_policies };
        Ok((target, Method::Engine(Box::new(change))))
    }

    fn check_chunks(&self, sql: &Fragment, target: &ChangeTarget) -> Result<()> {
        let ChangeTarget { link, table, .. } = target;
        if link.in_transaction() {
            let error = Error::failed("a transaction is open, and each chunk has to commit by itself");
            return Err(link.with_link_name(error.with_hint("run COMMIT or ROLLBACK first, or leave out OPTIONS")));
        }
        let is_target = |name: &&TableName| {
            let owner = self.links.of(name).unwrap_or(link);
            let path = owner.path(name.database.as_ref(), &name.table);
            let is_in_database = path.database.is_none() || path.database == table.path.database;
            owner.address() == link.address() && is_in_database && path.name.eq_ignore_ascii_case(&table.path.name)
        };
        if let Some(again) = sql.tables().iter().filter(is_target).nth(1) {
            let path = &table.path;
            let error = Error::failed(format_args!(
                "the statement also reads {path}, so each chunk would change what the next one finds"
            ));
            return Err(error
                .at(again.table.position.place())
                .with_hint("compute that part first, with LET or into another table"));
        }
        Ok(())
    }
}

impl ChangeTarget {
    async fn inspect(link: Arc<Link>, name: &TableName, assigned: Vec<&str>) -> Result<Self> {
        writable(&link)?;
        let table = link.table(&link.path(name.database.as_ref(), &name.table)).await?;
        let refuse = |why: &str| {
            link.with_link_name(Error::failed(format_args!(
                "xdb cannot change {} by its keys, because {why}",
                table.path
            )))
        };
        if !link.capabilities().changes_rows {
            return Err(refuse("its rows cannot be updated or deleted"));
        }
        if link.capabilities().writes != WriteBehavior::Transactional || !table.transactional {
            return Err(refuse("it has no transactions"));
        }
        if !matches!(table.kind, TableKind::Table | TableKind::Temporary) || table.has_inheritance_children {
            return Err(refuse("it is a view, a foreign table or an inheritance parent"));
        }
        if table.identifying_keys().next().is_none() {
            return Err(refuse("it has no primary key, and no unique key of NOT NULL columns"));
        }
        let assigned = assigned.into_iter().map(|name| column_named(&table, name)).collect::<Result<Vec<_>>>()?;
        let may_change = |at: &usize| assigned.contains(at) || (!assigned.is_empty() && table.columns[*at].generated);
        let Some(key) = table.identifying_keys().find(|key| !key.iter().any(may_change)).map(<[_]>::to_vec) else {
            return Err(refuse("the statement assigns to its key"));
        };
        let access = link.main().await?.key_access(&table, &key).await?;
        Ok(Self { link, table, key, assigned, access })
    }

    async fn read_of(&self, columns: Vec<&str>) -> Result<ColumnsRead> {
        let mut scan = TableScan::of_table(&self.table.path, columns);
        let read = self.link.main().await?.prepare_scan(&scan, &ReadOptions::default()).await?;
        scan.access = self.access.clone();
        // Each transaction compares the whole table with the plan.
        Ok(ColumnsRead { scan, read: Read { shape: None, ..read } })
    }

    pub fn is_delete(&self) -> bool {
        self.assigned.is_empty()
    }

    pub fn columns(&self, positions: &[usize]) -> Vec<&Column> {
        positions.iter().map(|at| &self.table.columns[*at].column).collect()
    }

    /// Returns predicates that together select these rows, whose first cells are their key.
    pub fn key_sets(&self, batch: &Batch, rows: impl IntoIterator<Item = usize>) -> Result<Vec<String>> {
        let values: Vec<_> = rows.into_iter().flat_map(|row| batch.row(row).take(self.key.len())).collect();
        self.link
            .renderer()
            .key_sets(&self.columns(&self.key), &values)
            .map_err(|error| self.link.with_link_name(error))
    }

    pub fn delete(&self, keys: &str, expected_rows: Option<usize>) -> String {
        self.link.renderer().delete(&self.table.path, keys, &self.access, expected_rows)
    }

    /// `literals` has one for each assigned column.
    pub fn update(&self, literals: &[String], keys: &str) -> String {
        self.link.renderer().update(&self.table.path, &self.table.column_names(&self.assigned), literals, keys)
    }
}

impl ColumnsRead {
    pub fn scan(&self, keys: &str) -> TableScan {
        TableScan { keys: Some(keys.to_owned()), ..self.scan.clone() }
    }

    /// The read locks the rows, and so sees their newest content, whatever the transaction's snapshot.
    pub fn locking(&self, keys: &str, link: &Link) -> Read {
        self.read.for_scan(TableScan { locks_rows: true, ..self.scan(keys) }, &*link.renderer())
    }
}

impl ServerChange {
    pub fn statement(&self, keys: &str) -> String {
        self.keys.link.renderer().narrow_change(&self.head, self.condition.as_deref(), keys)
    }
}

impl Change {
    pub fn explain(&self) -> Vec<String> {
        let target = &self.target;
        let link = &target.link.name;
        let verb = if target.is_delete() { "Delete from" } else { "Update" };
        let key = target.table.column_names(&target.key).join(", ");
        let manner = self.chunk_rows.map_or("one transaction".to_owned(), |rows| format!("chunks of {rows} rows"));
        let mut lines = vec![format!("{verb} {link}: {}, by its key ({key}), in {manner}", target.table.path)];
        let keys = target.link.renderer().key_set_outline(&target.columns(&target.key));
        let indented = |query: &query::Query| query.explain().into_iter().map(|line| format!("    {line}"));
        match &self.method {
            Method::Server(server) => {
                lines.push(format!("  {}", server.keys.explain()));
                lines.push(format!("  Run on {link}, and commit: {}", server.statement(&keys)));
            }
            Method::Engine(engine) => {
                lines.push("  Find the keys that match".to_owned());
                lines.extend(indented(&*engine.queries.candidates));
                lines.push(format!("  Lock on {link}: {}", engine.locking.locking(&keys, &target.link).sql));
                lines.push("  Work out the change again, from the locked rows".to_owned());
                lines.extend(indented(&*engine.queries.changes));
                let values = vec!["…".to_owned(); target.assigned.len()];
                let write = if target.is_delete() { target.delete(&keys, None) } else { target.update(&values, &keys) };
                lines.push(format!("  Run on {link}, and commit: {write}"));
            }
        }
        lines
    }
}
