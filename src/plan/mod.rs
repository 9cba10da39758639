//! Turns a statement and the catalogs into a printable [`Plan`], just before it runs. Refusals happen here, and
//! nothing is written.

mod archive;
mod change;
mod create;
mod database;
mod database_options;
mod datax;
mod export;
mod invisible;
mod key_ranges;
mod key_search;
mod options;
mod pairing;
pub mod replication;
mod route;
mod source;
mod split;
mod subject;
mod sync;
mod target;
mod transfer;
mod verify;

use std::sync::Arc;

pub use archive::{Archive, CASCADE_HINT, Family, Preparation, Restore, Side, Tie, cascades};
pub use change::{Change, ChangeTarget, EngineChange, Method};
pub use create::{CreateAndFill, Creation, Publication};
pub use database::{CopyState, DatabaseCopy, DatabaseVerification, Place, Stage, TableCopy, TablePair, whole_table};
pub use database_options::{Content, DatabaseOptions, IfExists, OnDdl, ReplicationOptions, SyncOptions};
pub use export::Export;
pub use key_ranges::KeyRanges;
pub use key_search::KeySearch;
pub use options::{Allowance, OPTIONS, Options, Scope};
pub use pairing::{Pairing, column_named};
pub use route::{Route, links_used, route, sole_server};
pub use source::{ServerRead, Source};
pub use split::{Chunking, Splits, chunk_rows};
pub use subject::Subject;
pub use sync::{SyncSide, Synchronization, TableSync};
pub use target::{RowMapping, Target};
pub use transfer::Transfer;
pub use verify::{Keep, Verification};

use self::replication::{Goal, Replication};
use crate::connector::{Link, Links, Table};
use crate::error::{Error, Result};
use crate::query;
use crate::syntax::{DatabasePair, Effect, Fragment, Statement, TableName};

pub enum Plan {
    Server(ServerStatement),
    Query(Box<query::Query>),
    Transfer(Box<Transfer>),
    Create(Creation),
    CreateAndFill(Box<CreateAndFill>),
    Optimize(Vec<Optimize>),
    Change(Box<Change>),
    Archive(Box<Family>),
    Prepare(Box<Preparation>),
    Restore(Box<Restore>),
    Verify(Box<Verification>),
    Export(Box<Export>),
    CopyDatabase(Box<DatabaseCopy>),
    VerifyDatabase(Box<DatabaseVerification>),
    Sync(Box<Synchronization>),
    Replication(Box<Replication>),
    /// There is nothing to do, for this reason.
    Nothing(String),
}

/// The user's own text, for one link's server.
pub struct ServerStatement {
    pub link: Arc<Link>,
    pub sql: String,
    pub written: Fragment,
}

pub struct Optimize {
    pub link: Arc<Link>,
    pub table: Table,
    pub sql: String,
}

pub struct Planner<'a> {
    pub links: &'a Links,
    pub options: &'a Options,
    pub clock: &'a jiff::ZonedDateTime,
    /// The statement's part of the journal. A plan that resumes a whole database depends on how far that has come.
    pub step: crate::journal::Step,
}

impl Planner<'_> {
    /// Plans a statement that reads or writes data. The session runs the others itself.
    pub async fn plan(&self, statement: &Statement) -> Result<Plan> {
        match statement {
            Statement::Sql(sql) => match route(sql, self.links)? {
                Route::Server(link) => self.on_one_link(link, sql).await,
                Route::Engine if sql.is_update_or_delete() => Ok(Plan::Change(Box::new(self.change(sql, None).await?))),
                Route::Engine => self.query(sql).await,
            },
            Statement::ChunkedChange { sql, options } => {
                Ok(Plan::Change(Box::new(self.change(sql, Some(options)).await?)))
            }
            Statement::Insert(insert) => {
                match sole_server(&insert.table, &insert.query, insert.has_own_clause(), self.links)? {
                    Some(link) => ServerStatement::plan(link, &insert.whole).await.map(Plan::Server),
                    None => Ok(Plan::Transfer(Box::new(self.insert(insert).await?))),
                }
            }
            Statement::CreateAs(create) => {
                match sole_server(&create.table, &create.query, !create.options.is_empty(), self.links)? {
                    Some(link) => ServerStatement::plan(link, &create.whole).await.map(Plan::Server),
                    None => Ok(Plan::CreateAndFill(Box::new(self.create_as(create).await?))),
                }
            }
            Statement::CreateLike(create) => self.create_like(create).await,
            Statement::Optimize(tables) => self.optimize(tables).await.map(Plan::Optimize),
            Statement::Archive(archive) => Box::pin(self.archive(archive)).await,
            Statement::Restore(restore) => Ok(Plan::Restore(Box::new(Box::pin(self.restore(restore)).await?))),
            Statement::Verify(verify) => Ok(Plan::Verify(Box::new(self.verify(verify).await?))),
            Statement::CopyDatabase(pair) => {
                Ok(Plan::CopyDatabase(Box::new(Box::pin(self.copy_database(pair)).await?)))
            }
            Statement::VerifyDatabase(pair) => Ok(Plan::VerifyDatabase(Box::new(self.verify_database(pair).await?))),
            Statement::SyncDatabase(pair) => Ok(Plan::Sync(Box::new(Box::pin(self.sync_database(pair)).await?))),
            Statement::Sync(sync) => Ok(Plan::Sync(Box::new(Box::pin(self.sync(sync)).await?))),
            Statement::Replicate { pair, until_caught_up: false } => self.replicate(pair, Goal::Follow).await,
            Statement::Replicate { pair, until_caught_up: true } => self.replicate(pair, Goal::CatchUp).await,
            Statement::CutOver(pair) => self.replicate(pair, Goal::CutOver).await,
            Statement::DropReplication(pair) => self.replicate(pair, Goal::Drop).await,
            Statement::Export { query, path, options } => {
                Ok(Plan::Export(Box::new(self.export(query, path, options).await?)))
            }
            Statement::Schedule { .. } | Statement::Task(_) => {
                Err(Error::usage("a flow cannot run here").with_hint("save it in a file, and run xdb -f FILE"))
            }
            _ => Err(Error::usage("this statement has no plan")),
        }
    }

    /// Plans `whole`, which is `EXPLAIN` and then `statement`. A server explains its own statements if it can.
    pub async fn explained(&self, statement: &Statement, whole: &Fragment) -> Result<Plan> {
        let server = match self.plan(statement).await? {
            Plan::Server(server) => server,
            plan => return Ok(plan),
        };
        if server.link.capabilities().explain || server.written.effect() != Effect::Query {
            return ServerStatement::plan(server.link, whole).await.map(Plan::Server);
        }
        if let Some(refusal) = server.link.query_refusal(&server.sql).await? {
            return Err(refusal);
        }
        Ok(Plan::Nothing(format!("link {} runs it as written: {}", server.link.name, server.sql)))
    }

    /// The server runs the statement, unless it is a query that only the query engine can run.
    async fn on_one_link(&self, link: Arc<Link>, sql: &Fragment) -> Result<Plan> {
        let server = ServerStatement::plan(link, sql).await?;
        if sql.effect() == Effect::Query
            && server.link.query_refusal(&server.sql).await?.is_some()
            // If the query engine cannot run it either, the user gets the server's own error.
            && let Ok(plan) = self.query(sql).await
        {
            return Ok(plan);
        }
        Ok(Plan::Server(server))
    }

    /// Describes a statement whose tables do not exist yet, as far as that is possible.
    pub fn outline(&self, statement: &Statement) -> Vec<String> {
        let (table, query) = match statement {
            Statement::Insert(insert) => (&insert.table, &insert.query),
            Statement::CreateAs(create) => (&create.table, &create.query),
            Statement::Archive(archive) => return self.outline_archive(archive).unwrap_or_default(),
            _ => return Vec::new(),
        };
        let insert = self.links.locate(table).map(|(link, path)| format!("Insert into {}: {path}", link.name));
        let fetch = route(query, self.links).and_then(|route| match route {
            Route::Server(link) => Ok(format!("  Fetch from {}: {}", link.name, query.render(&link.dialect())?)),
            Route::Engine => Ok(format!("  Run on the embedded engine: {}", query.render_for_engine()?)),
        });
        insert.into_iter().chain(fetch).collect()
    }

    pub async fn query(&self, query: &Fragment) -> Result<Plan> {
        query::prepare(query, &self.engine_context(self.options)).await.map(Plan::Query)
    }

    pub fn engine_context(&self, options: &Options) -> query::Context {
        query::Context {
            clock: self.clock.clone(),
            links: self.links.clone(),
            memory_limit: options.memory_limit,
            pushdown: !options.no_pushdown,
            read_options: options.read_options(),
        }
    }

    pub fn replica(&self, options: &Options) -> Result<Option<Arc<Link>>> {
        options.replica.as_ref().map(|name| self.links.named(name).cloned()).transpose()
    }

    async fn replicate(&self, pair: &DatabasePair, goal: Goal) -> Result<Plan> {
        Ok(Plan::Replication(Box::new(Box::pin(self.replication(pair, goal)).await?)))
    }

    async fn optimize(&self, tables: &[TableName]) -> Result<Vec<Optimize>> {
        let mut plans = Vec::new();
        for name in tables {
            let (link, path) = self.links.locate(name)?;
            writable(&link)?;
            let table = link.table(&path).await?;
            let sql = link.renderer().optimize(&table).map_err(|error| link.with_link_name(error))?;
            plans.push(Optimize { link, table, sql });
        }
        Ok(plans)
    }
}

impl ServerStatement {
    pub async fn plan(link: Arc<Link>, written: &Fragment) -> Result<Self> {
        let effect = written.effect();
        // The server refuses any other write on a read-only link, such as a query that calls a writing function.
        if matches!(
            effect,
            Effect::Update { .. } | Effect::Delete { .. } | Effect::Truncate | Effect::Drop | Effect::Define
        ) {
            writable(&link)?;
        }
        if effect == Effect::Rollback {
            link.forget_lost_transaction();
        }
        let sql = written.render(&link.main().await?.dialect()).map_err(|error| link.with_link_name(error))?;
        Ok(Self { link, sql, written: written.clone() })
    }
}

impl Plan {
    /// The copy of a schema that it makes, if any.
    pub fn database_copy(&self) -> Option<&DatabaseCopy> {
        match self {
            Self::CopyDatabase(copy) => Some(copy),
            Self::Replication(plan) => plan.first_copy.as_ref(),
            _ => None,
        }
    }

    /// Lists what that copy would change or leave out.
    pub fn explain_findings(&self) -> Vec<String> {
        let Some(copy) = self.database_copy() else { return Vec::new() };
        let describe = |it: &crate::connector::model::Finding| {
            let table = it.table.as_ref().map(|table| format!(" of {table}")).unwrap_or_default();
            format!("Note: {} {}{table} is {}: {}", it.kind, it.object, it.outcome.name(), it.reason)
        };
        copy.design.findings.iter().map(describe).collect()
    }

    /// Lists the operators, and the SQL that each server gets.
    pub fn explain(&self) -> Vec<String> {
        match self {
            Self::Server(server) => vec![format!("Run on {}: {}", server.link.name, server.sql)],
            Self::Query(query) => query.explain(),
            Self::Transfer(transfer) => transfer.explain(),
            Self::Create(creation) => creation.explain(),
            Self::CreateAndFill(plan) => plan.explain(),
            Self::Optimize(plans) => {
                plans.iter().map(|plan| format!("Run on {}: {}", plan.link.name, plan.sql)).collect()
            }
            Self::Change(change) => change.explain(),
            Self::Archive(archive) => archive.explain(),
            Self::Prepare(preparation) => preparation.explain(),
            Self::Restore(restore) => restore.explain(),
            Self::Verify(verification) => verification.explain(),
            Self::Export(export) => export.explain(),
            Self::CopyDatabase(copy) => copy.explain(),
            Self::VerifyDatabase(plan) => plan.explain(),
            Self::Sync(plan) => plan.explain(),
            Self::Replication(plan) => plan.explain(),
            Self::Nothing(why) => vec![format!("No work for xdb: {why}")],
        }
    }
}

pub fn writable(link: &Link) -> Result<()> {
    if link.spec.config.read_only {
        return Err(link.with_link_name(Error::failed("this link is read-only")));
    }
    Ok(())
}
