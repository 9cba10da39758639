//! PgBouncer between xdb and the server.

use std::process::{Command, Output};

use tempfile::TempDir;
use url::Url;

use crate::support::{Client, Db, Engine, Proxy, Xdb, wait_until};

const SLEEPING: &str = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
const SETTINGS: &str = "SELECT current_setting('search_path'), current_setting('default_transaction_read_only')";

/// Runs until it is dropped.
struct PgBouncer {
    folder: TempDir,
    url: String,
}

impl PgBouncer {
    /// `settings` are such as `pool_mode=session`, separated by spaces.
    fn before(db: &Db, settings: &str) -> Self {
        let mut url = Url::parse(db.url()).unwrap();
        let mut pooler = Self { folder: TempDir::new().unwrap(), url: String::new() };
        let started = pooler.control("up", &format!("{} {settings}", url.port().unwrap()));
        assert!(started.status.success(), "{started:?}");
        let port = std::fs::read_to_string(pooler.folder.path().join("pgbouncer.port")).unwrap();
        url.set_port(port.trim().parse().ok()).unwrap();
        pooler.url = url.into();
        pooler
    }

    fn control(&self, verb: &str, options: &str) -> Output {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/dev/servers"));
        command.args([verb, "pgbouncer"]).env("XDB_SERVERS_OPTIONS", options).env_remove("XDB_PGBOUNCER_PORT");
        command.env("XDB_SERVERS_DIR", self.folder.path()).env("XDB_SERVERS_PRIVATE", "1").output().unwrap()
    }

    /// The tests' own client sends `extra_float_digits` with its login.
    fn with_mode(db: &Db, mode: &str, settings: &str) -> Self {
        Self::before(db, &format!("pool_mode={mode} ignore_startup_parameters=extra_float_digits,options {settings}"))
    }

    fn connect(&self) -> Client {
        Client::connect(&self.url)
    }

    fn read_only_link(&self) -> String {
        format!("CREATE LINK r AS '{}' OPTIONS (read_only = true); USE r", self.url)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.control("crash", "");
    }
}

#[test]
fn a_pooler_that_shares_backends_is_refused_before_anything_is_set() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec("CREATE SCHEMA stage; CREATE TABLE s AS SELECT 1 AS id; CREATE TABLE stage.s AS SELECT 1 AS id");
    for (mode, settings, backends) in
        [("transaction", "default_pool_size=1", 1), ("transaction", "server_round_robin=1", 3), ("statement", "", 0)]
    {
        let pooler = PgBouncer::with_mode(&db, mode, settings);
        let others: Vec<Client> = (0..backends).map(|_| pooler.connect()).collect();
        others.iter().for_each(|other| other.exec("BEGIN"));
        others.iter().for_each(|other| other.exec("COMMIT"));
        let xdb = Xdb::new().link("a", &pooler.url);
        xdb.run("USE a.stage; DELETE FROM s").fails(1, &["transaction or statement mode", "pool_mode = session"]);
        xdb.run(&format!("{}; SELECT 1", pooler.read_only_link())).fails(1, &["pool_mode = session"]);
        assert_eq!((db.count("s"), db.count("stage.s")), (1, 1));
        for other in &others {
            assert_eq!(other.rows(SETTINGS), db.rows(SETTINGS));
        }
    }
}

#[test]
fn session_mode_carries_settings_transfers_and_read_only_links() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.numbered(100).exec("CREATE SCHEMA stage; CREATE TABLE stage.t (LIKE t INCLUDING ALL)");
    db.exec(&format!("ALTER DATABASE {} SET DateStyle = 'German'", db.name));
    let pooler = PgBouncer::with_mode(&db, "session", "");
    let xdb = Xdb::new().link("a", &pooler.url).link("b", &pooler.url);
    xdb.run(
        "INSERT INTO b.stage.t SELECT * FROM a.public.t OPTIONS (channels = 2, chunk_rows = 30);
         USE b.stage; DELETE FROM t WHERE id > 50;
         ARCHIVE FROM a.public.t WHERE id > 50 INTO b.stage.t OPTIONS (chunk_rows = 20)",
    )
    .ok();
    assert_eq!((db.count("t"), db.count("stage.t")), (50, 100));
    let noon = xdb.sql("USE a; DISCARD ALL; SELECT '2020-01-01 12:00+00'::timestamptz AS t");
    noon.args(["--format", "csv", "--time-zone=+08:00"]).run().ok().stdout_is("t\n2020-01-01 20:00:00+08\n");

    db.exec("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'DELETE FROM t'");
    for first in ["", "RESET ALL;"] {
        xdb.run(&format!("{}; {first} SELECT f()", pooler.read_only_link())).fails(1, &["read-only transaction"]);
    }
    assert_eq!(db.count("t"), 50);
    assert_eq!(pooler.connect().rows(SETTINGS), db.rows(SETTINGS));
}

#[test]
fn session_mode_cancels_a_statement_even_in_a_full_pool() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    for size in [5, 1] {
        let pooler = PgBouncer::with_mode(&db, "session", &format!("default_pool_size={size}"));
        let xdb = Xdb::new().link("a", &pooler.url);
        let mut running = xdb.sql("USE a; SET application_name = 'nightly'; SELECT pg_sleep(600)").spawn();
        running.wait_until("it sleeps", || db.count(SLEEPING) == 1);
        running.signal(libc::SIGINT);
        running.wait().exits(130);
        db.wait_for(&format!("SELECT count(*) FROM {SLEEPING}"), "0");
    }
}

#[test]
fn a_backend_that_has_passed_to_another_client_is_left_alone() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec("CREATE TABLE seen (pid int)");
    let pooler = PgBouncer::with_mode(&db, "session", "");
    let proxy = Proxy::to(&pooler.url);
    let xdb = Xdb::new().link("a", &proxy);
    proxy.freeze_before("'last statement'", 1);
    let mut running = xdb.sql("USE a; INSERT INTO seen SELECT pg_backend_pid(); SELECT 'last statement'").spawn();
    running.wait_until("the network freezes", || proxy.sprung());
    // The pooler sees the connection end before xdb does.
    running.signal(libc::SIGSTOP);
    proxy.cut();
    proxy.thaw();
    let pid = db.value("SELECT pid FROM seen");
    let idle = format!("pg_stat_activity WHERE pid = {pid} AND query = 'DISCARD ALL' AND state = 'idle'");
    wait_until("the pooler has the backend back", || db.count(&idle) == 1);
    let others = [pooler.connect(), pooler.connect()];
    let heir = others.iter().find(|other| other.value("SELECT pg_backend_pid()") == pid).unwrap();
    heir.exec("BEGIN");
    running.signal(libc::SIGCONT);
    running.wait().fails(1, &["connection"]);
    assert_eq!(heir.value("SELECT pg_backend_pid()"), pid);
}
