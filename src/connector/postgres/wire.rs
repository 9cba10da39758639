//! The driver's connection. Every statement goes to the server through here, so every statement is in the SQL log.
//!
//! `execute` and `fetch_many` log when they are called, not when they are first polled. So their results can be awaited
//! under `Notices::during`, whose subscriber would swallow the log's event.

use std::ops::Deref;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use sqlx::postgres::{PgArguments, PgCopyIn, PgQueryResult, PgRow, PgStatement};
use sqlx::{AssertSqlSafe, Connection, Either, Executor, PgConnection, SqlSafeStr};

use crate::connector::SqlLog;

/// A row, or the end of one statement.
pub type Answer = Either<PgQueryResult, PgRow>;

pub struct Wire {
    connection: PgConnection,
    sql_log: SqlLog,
}

impl Wire {
    pub fn new(connection: PgConnection, sql_log: SqlLog) -> Self {
        Self { connection, sql_log }
    }

    fn logging(&mut self, sql: &str) -> &mut PgConnection {
        self.sql_log.record(sql);
        &mut self.connection
    }

    pub fn execute<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, sqlx::Result<PgQueryResult>> {
        self.logging(sql).execute(AssertSqlSafe(sql))
    }

    pub async fn execute_with(&mut self, sql: &str, arguments: PgArguments) -> sqlx::Result<PgQueryResult> {
        self.logging(sql).execute(sqlx::query_with(AssertSqlSafe(sql), arguments).persistent(false)).await
    }

    pub async fn fetch_one(&mut self, sql: &str) -> sqlx::Result<PgRow> {
        self.logging(sql).fetch_one(AssertSqlSafe(sql)).await
    }

    pub async fn fetch_optional(&mut self, sql: &str) -> sqlx::Result<Option<PgRow>> {
        self.logging(sql).fetch_optional(AssertSqlSafe(sql)).await
    }

    pub async fn fetch_all(&mut self, sql: &str) -> sqlx::Result<Vec<PgRow>> {
        self.logging(sql).fetch_all(AssertSqlSafe(sql)).await
    }

    pub fn fetch_many<'a>(&'a mut self, sql: &'a str) -> BoxStream<'a, sqlx::Result<Answer>> {
        self.logging(sql).fetch_many(AssertSqlSafe(sql))
    }

    pub async fn prepare(&mut self, sql: &str) -> sqlx::Result<PgStatement> {
        self.logging(sql).prepare(AssertSqlSafe(sql).into_sql_str()).await
    }

    pub async fn copy_in(&mut self, sql: &str) -> sqlx::Result<PgCopyIn<&mut PgConnection>> {
        self.logging(sql).copy_in_raw(sql).await
    }

    pub async fn copy_out(
        &mut self,
        sql: &str,
    ) -> sqlx::Result<BoxStream<'_, sqlx::Result<impl Deref<Target = [u8]> + Send + Sync + use<>>>> {
        self.logging(sql).copy_out_raw(sql).await
    }

    /// The driver leaves the message that ends a refused `COPY` unread, and would take it for the end of the next
    /// statement. Preparing an empty statement fails on that message, and so consumes it.
    pub async fn recover_from_refused_copy(&mut self) {
        let _ = self.connection.prepare("".into_sql_str()).await;
    }

    pub fn server_version_number(&self) -> Option<u32> {
        self.connection.server_version_num()
    }

    pub async fn ping(&mut self) -> sqlx::Result<()> {
        self.connection.ping().await
    }

    pub async fn close(self) {
        let _ = self.connection.close().await;
    }
}
