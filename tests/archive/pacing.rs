//! Pauses, limits and signals: it stops at a boundary, and holds nothing while it waits.

use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_pause_holds_no_lock_and_a_signal_ends_it() {
    for (rig, signal) in Rig::each(PAIRS).zip([libc::SIGINT, libc::SIGTERM].into_iter().cycle()) {
        rig.fill("t", 30);
        let sql = rig.statement("t", "chunk_rows = 10, sleep = '1h'");
        let mut running = rig.xdb.sql(&sql).spawn();
        running.wait_until("a chunk is done", || rig.hot.count("t") == 20);
        // No transaction that has touched either table lets these through.
        rig.both("CREATE INDEX late ON t (age); ALTER TABLE t ADD COLUMN late int");
        running.signal(signal);
        assert_eq!(counts(&running.wait().exits(128 + signal)), [10, 10, 0, 0, 10]);
        assert_eq!(content(&rig.cold, "t"), as_inserted(1..=10));
    }
}

#[test]
fn max_runtime_stops_only_with_work_left() {
    let rig = Rig::new(Db::sqlite(), Db::sqlite());
    rig.fill("t", 20);
    let options = "chunk_rows = 10, sleep = '1h', max_runtime = '3s'";
    assert_eq!(counts(&rig.archive("t", options).exits(4)), [10, 10, 0, 0, 10]);
    assert_eq!(counts(&rig.archive("t", options).ok()), [10, 10, 0, 0, 10]);
    assert_eq!(content(&rig.cold, "t"), as_inserted(1..=20));
}

#[test]
fn rate_limits_hold_it_back() {
    let rig = Rig::new(Db::sqlite(), Db::sqlite());
    for (table, limit) in [("a", "max_rows_per_second = 50"), ("b", "max_bytes_per_second = 900")] {
        rig.fill(table, 100);
        let started = Instant::now();
        rig.archive(table, limit).ok();
        assert!(started.elapsed() > Duration::from_millis(1500), "{limit}");
        assert_eq!(content(&rig.cold, table), as_inserted(1..=100));
    }
}

#[test]
fn it_outlives_a_short_wait_timeout() {
    for rig in Rig::alike(MYSQLS) {
        rig.fill("t", 4);
        // The source's connection idles for longer than its timeout both inside a chunk and between two.
        rig.cold.exec("CREATE TRIGGER slow BEFORE INSERT ON t FOR EACH ROW SET @slept = IF(NEW.id = 1, SLEEP(2), 0)");
        let settings = "USE hot; SET wait_timeout = 1; USE cold; SET wait_timeout = 1";
        rig.xdb.run(&format!("{settings}; {}", rig.statement("t", "chunk_rows = 2, sleep = '3s'"))).ok();
        assert_eq!((rig.hot.count("t"), content(&rig.cold, "t")), (0, as_inserted(1..=4)));
    }
}

fn with_a_replica(engine: Engine, stop: &str, start: &str) {
    let Some(primary) = Server::start(engine, "") else { return };
    let replica = primary.replica();
    let mut rig = Rig::new(primary.db(), Db::sqlite());
    rig.fill("t", 20);
    let url = replica.url_of(&rig.hot);
    wait_until("the replica has the rows", || {
        Client::try_connect(&url).and_then(|copy| copy.try_exec("SELECT id FROM t")).is_ok_and(|rows| rows.len() == 20)
    });
    rig.xdb = rig.xdb.link("copy", &url);
    let into_replica = statement(&rig.hot.table("hot", "t"), &rig.hot.table("copy", "t"), "");
    rig.xdb.run(&into_replica).fails(1, &["cannot archive", "replica"]);

    let control = replica.connect();
    control.exec(stop);
    let mut running = rig.xdb.sql(&rig.statement("t", "chunk_rows = 5, max_lag = '1s', replica = 'copy'")).spawn();
    running.wait_for_output("paused: replica copy");
    assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (20, 0));
    control.exec(start);
    running.wait().ok();
    assert_eq!((rig.hot.count("t"), content(&rig.cold, "t")), (0, as_inserted(1..=20)));
}

#[test]
fn a_mariadb_replica_is_waited_for_and_is_no_destination() {
    with_a_replica(Engine::MariaDb, "STOP SLAVE SQL_THREAD", "START SLAVE");
}

#[test]
fn a_mysql_replica_is_waited_for_and_is_no_destination() {
    let replica = if Engine::MySql.is_version(&["mysql57"]) { "SLAVE" } else { "REPLICA" };
    with_a_replica(Engine::MySql, &format!("STOP {replica} SQL_THREAD"), &format!("START {replica}"));
}

#[test]
fn a_postgres_replica_is_waited_for_and_is_no_destination() {
    with_a_replica(Engine::Postgres, "SELECT pg_wal_replay_pause()", "SELECT pg_wal_replay_resume()");
}
