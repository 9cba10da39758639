//! What a script cannot show, because it stops at its first error. Only temporary objects are made.

use async_trait::async_trait;

use super::options::Server;
use crate::connector::{Connection, Connector, LinkSpec, ReadOptions, RowSink, TablePath};
use crate::error::Result;
use crate::value::Batch;

const SERVER: &str = "XDB_TEST_POSTGRES";

/// Without a server the test is listed as left out, or fails where servers are required.
fn server_url() -> Option<String> {
    let setting = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let url = setting(SERVER);
    if url.is_none() {
        let optional = setting("CI").or(setting("XDB_TEST_REQUIRE_SERVERS")).is_none();
        assert!(optional, "{SERVER} is not set, and servers are required: run scripts/dev/test");
        let line = format!("left out: {} ({SERVER} is not set)\n", std::thread::current().name().unwrap_or("a test"));
        // Unlike eprintln!, this is not captured, so it shows although the test passes.
        std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
    }
    url
}

async fn connect() -> Option<Box<dyn Connection>> {
    let url = server_url()?;
    let config = LinkSpec::new(&url, jiff::tz::TimeZone::UTC).unwrap().config;
    Some(Server::new(&config).unwrap().connect().await.unwrap())
}

async fn run(connection: &mut dyn Connection, sql: &str) -> Result<String> {
    let mut batches: Vec<Batch> = Vec::new();
    connection.run(sql, &mut batches).await?;
    Ok(batches.first().map(|batch| batch.get(0, 0).to_text()).unwrap_or_default())
}

#[tokio::test]
async fn a_failed_transaction_stays_open_and_cannot_commit() {
    let Some(mut connection) = connect().await else { return };
    let connection = connection.as_mut();
    for (sql, succeeds, open) in [
        ("CREATE TEMP TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)", true, false),
        ("/* first */ begin", true, true),
        ("SAVEPOINT s", true, true),
        ("SELECT 1 / 0", false, true),
        ("ROLLBACK TO s", true, true),
        ("SELECT 1 / 0", false, true),
        ("COMMIT", false, false),
        ("START TRANSACTION", true, true),
        ("INSERT INTO t VALUES (1), (1)", true, true),
        ("END", false, false),
    ] {
        assert_eq!((run(connection, sql).await.is_ok(), connection.in_transaction()), (succeeds, open), "{sql}");
    }
}

struct Closed;

#[async_trait]
impl RowSink for Closed {
    async fn rows(&mut self, _: Batch) -> Result<()> {
        Err(crate::error::Error::failed("closed"))
    }
}

#[tokio::test]
async fn the_connection_is_ready_after_a_read_fails() {
    let Some(mut connection) = connect().await else { return };
    let endless = "SELECT generate_series(1, 1e15::int8)";
    for (sql, reason) in [("SELECT 1 / 0", "zero"), ("SELECT 1 / generate_series(-9, 9)", "zero"), (endless, "closed")]
    {
        let read = connection.prepare_read(sql, &ReadOptions::default()).await.unwrap();
        assert!(connection.read(&read, &mut Closed).await.unwrap_err().message().contains(reason));
        assert_eq!(run(connection.as_mut(), "SELECT 7").await.unwrap(), "7");
        assert!(connection.run(sql, &mut Closed).await.unwrap_err().message().contains(reason));
        assert_eq!(run(connection.as_mut(), "SELECT 8").await.unwrap(), "8");
    }
}

#[tokio::test]
async fn a_role_with_no_privileges_learns_keys_and_hazards() {
    let Some(mut connection) = connect().await else { return };
    let setup = "SET ROLE pg_signal_backend;
        CREATE TEMP TABLE t (id int PRIMARY KEY, a int, b text, UNIQUE (b, a) INCLUDE (id));
        CREATE UNIQUE INDEX ON t (a) WHERE a > 0; CREATE UNIQUE INDEX ON t (lower(b));
        CREATE TEMP TABLE inheriting () INHERITS (t); CREATE TEMP TABLE child (id int REFERENCES t ON DELETE SET NULL)";
    connection.execute(setup).await.unwrap();
    let table = connection.table(&TablePath { database: None, name: "t".into() }).await.unwrap().unwrap();
    assert_eq!(table.keys().collect::<Vec<_>>(), [&[0][..], &[2, 1]]);
    let hazards = connection.hazards(&table).await.unwrap();
    assert!(hazards.as_source.unwrap().contains("inheritance parent"));
    assert!(hazards.as_destination.unwrap().contains("temporary"));
    assert_eq!((hazards.cascades_to, hazards.table_ids.len()), (vec!["child".to_owned()], 2));
    assert!(connection.replication().unwrap().replica_lag().await.unwrap_err().message().contains("not a replica"));
}
