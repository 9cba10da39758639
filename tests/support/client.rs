//! One connection that shares no code with xdb, and gives every result as text.

use std::error::Error;
use std::sync::{LazyLock, Mutex};

use futures::TryStreamExt;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::value::CqlValue;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlRow};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow};
use sqlx::{AssertSqlSafe, Connection, Row};
use tokio::runtime::Runtime;
use url::Url;

use super::{MAX_WAIT, holds_within};

type Cells = Vec<Vec<Option<String>>>;
type Fallible<T> = Result<T, Box<dyn Error>>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Sessions are in UTC. MySQL, PostgreSQL and SQLite values are spelled as the server does; bytes that are not text
/// are `0x` and hex. CQL values are literals, but for strings, which are bare, and `CAST(… AS text)` suits the rest.
pub struct Client {
    scheme: String,
    driver: Mutex<Driver>,
}

enum Driver {
    MySql(MySqlConnection),
    Postgres(PgConnection),
    Sqlite(rusqlite::Connection),
    Cassandra(Box<Session>),
}

impl Client {
    #[track_caller]
    pub fn connect(url: &str) -> Self {
        Self::try_connect(url).unwrap_or_else(|error| panic!("cannot connect to {url}: {error}"))
    }

    pub fn try_connect(url: &str) -> Result<Self, String> {
        let driver = block_on(Driver::connect(url)).map_err(|error| error.to_string())?;
        Ok(Self { scheme: url.split(':').next().unwrap().into(), driver: Mutex::new(driver) })
    }

    /// Runs statements separated by semicolons, and gives their rows or the server's error.
    pub fn try_exec(&self, sql: &str) -> Result<Cells, String> {
        let mut driver = self.driver.lock().unwrap();
        block_on(driver.query(sql)).map_err(|error| error.to_string())
    }

    #[track_caller]
    pub fn exec(&self, sql: &str) {
        self.cells(sql);
    }

    #[track_caller]
    pub fn cells(&self, sql: &str) -> Cells {
        match self.try_exec(sql) {
            Ok(cells) => cells,
            Err(error) => panic!("{}: {error}\n{sql:.2000}", self.scheme),
        }
    }

    /// Each row as `1|text|NULL`.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let line = |row: &Vec<Option<String>>| {
            row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        self.cells(sql).iter().map(line).collect()
    }

    /// The only row.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql} gave {rows:?}");
        rows.remove(0)
    }

    /// `from` is a table, and may go on with `WHERE`.
    #[track_caller]
    pub fn count(&self, from: &str) -> u64 {
        self.value(&format!("SELECT count(*) FROM {from}")).parse().unwrap()
    }

    /// Waits until the query's only row is `expected`. Errors count as not yet.
    #[track_caller]
    pub fn wait_for(&self, sql: &str, expected: &str) {
        let matches = |cells: Cells| cells == [expected.split('|').map(|cell| Some(cell.into())).collect::<Vec<_>>()];
        let held = holds_within(MAX_WAIT, || self.try_exec(sql).is_ok_and(matches));
        assert!(held, "{sql} never gave {expected}, and now gives {:?}", self.try_exec(sql));
    }
}

fn block_on<T>(work: impl Future<Output = Fallible<T>>) -> Fallible<T> {
    RUNTIME.block_on(async { tokio::time::timeout(MAX_WAIT, work).await? })
}

impl Driver {
    async fn connect(url: &str) -> Fallible<Self> {
        Ok(match url.split_once(':').ok_or("not a URL")? {
            ("sqlite", path) => {
                let connection = rusqlite::Connection::open(path)?;
                connection.busy_timeout(MAX_WAIT)?;
                Self::Sqlite(connection)
            }
            ("postgres" | "postgresql", _) => {
                // A test may give its database another default, which is meant for xdb alone.
                let isolation = [("default_transaction_isolation", "read committed")];
                Self::Postgres(PgConnection::connect_with(&url.parse::<PgConnectOptions>()?.options(isolation)).await?)
            }
            ("cassandra", _) => Self::Cassandra(Box::new(connect_cassandra(&Url::parse(url)?).await?)),
            _ => {
                let options = url.parse::<MySqlConnectOptions>()?.pipes_as_concat(false).no_engine_substitution(false);
                Self::MySql(MySqlConnection::connect_with(&options).await?)
            }
        })
    }

    async fn query(&mut self, sql: &str) -> Fallible<Cells> {
        let raw = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        match self {
            Self::MySql(connection) => raw.fetch_all(connection).await?.iter().map(mysql_cells).collect(),
            Self::Postgres(connection) => raw.fetch_all(connection).await?.iter().map(postgres_cells).collect(),
            Self::Sqlite(connection) => query_sqlite(connection, sql),
            Self::Cassandra(session) => query_cassandra(session, sql).await,
        }
    }
}

fn mysql_cells(row: &MySqlRow) -> Fallible<Vec<Option<String>>> {
    (0..row.len()).map(|at| Ok(row.try_get_unchecked::<Option<&[u8]>, _>(at)?.map(text_or_hex))).collect()
}

fn postgres_cells(row: &PgRow) -> Fallible<Vec<Option<String>>> {
    (0..row.len()).map(|at| Ok(row.try_get_unchecked(at)?)).collect()
}

fn text_or_hex(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| format!("0x{}", hex::encode(bytes)), str::to_owned)
}

fn query_sqlite(connection: &rusqlite::Connection, sql: &str) -> Fallible<Cells> {
    let text = |cell: ValueRef| match cell {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(format!("{number:?}")),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(text_or_hex(bytes)),
    };
    let mut cells = Cells::new();
    let mut statements = rusqlite::Batch::new(connection, sql);
    while let Some(mut statement) = statements.next()? {
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            cells.push((0..row.as_ref().column_count()).map(|at| text(row.get_ref_unwrap(at))).collect());
        }
    }
    Ok(cells)
}

/// With one node there is no agreement to wait for, and reading the whole schema is most of a connection's cost.
async fn connect_cassandra(url: &Url) -> Fallible<Session> {
    let session = SessionBuilder::new()
        .known_node(format!("{}:{}", url.host_str().ok_or("no host")?, url.port().unwrap_or(9042)))
        .user(url.username(), url.password().unwrap_or_default())
        .connection_timeout(MAX_WAIT)
        .default_execution_profile_handle(ExecutionProfile::builder().request_timeout(None).build().into_handle())
        .fetch_schema_metadata(false)
        .keyspaces_to_fetch(["system"])
        .auto_await_schema_agreement(false)
        .build()
        .await?;
    if let Some(keyspace) = url.path().strip_prefix('/').filter(|name| !name.is_empty()) {
        session.use_keyspace(keyspace, false).await?;
    }
    Ok(session)
}

async fn query_cassandra(session: &Session, cql: &str) -> Fallible<Cells> {
    let text = |cell: CqlValue| match cell {
        CqlValue::Ascii(text) | CqlValue::Text(text) => text,
        other => other.to_string(),
    };
    let mut cells = Cells::new();
    for statement in split_cql(cql) {
        if !statement.to_uppercase().starts_with("SELECT") {
            session.query_unpaged(statement, ()).await?;
            continue;
        }
        let mut rows = session.query_iter(statement, ()).await?.rows_stream::<scylla::value::Row>()?;
        while let Some(row) = rows.try_next().await? {
            cells.push(row.columns.into_iter().map(|cell| cell.map(text)).collect());
        }
    }
    Ok(cells)
}

/// Cassandra takes one statement at a time. A batch is one, semicolons and all.
fn split_cql(cql: &str) -> Vec<&str> {
    let (mut statements, mut start, mut quoted) = (Vec::new(), 0, false);
    for (at, mark) in cql.match_indices(['\'', ';']) {
        quoted ^= mark == "'";
        let statement = cql[start..at].trim();
        let in_batch = (statement.starts_with("BEGIN") || statement.starts_with("begin"))
            && !statement.ends_with("APPLY BATCH")
            && !statement.ends_with("apply batch");
        if mark == ";" && !quoted && !in_batch {
            statements.push(statement);
            start = at + 1;
        }
    }
    statements.push(cql[start..].trim());
    statements.retain(|statement| !statement.is_empty());
    statements
}
