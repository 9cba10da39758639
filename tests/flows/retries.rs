use super::{Rig, log, statuses};
use crate::support::{Db, Engine, Proxy, SQL_SERVERS, Xdb, copy_sql};

#[test]
fn a_retry_continues_at_the_failed_statement() {
    let rig = Rig::new();
    let flow = format!(
        "TASK a ON a WHEN (SELECT count(*) FROM log) = 0 OPTIONS (retries = 1000, retry_delay = '50ms');
           LET before = (SELECT count(*) FROM log); {}
           BEGIN; {} INSERT INTO late VALUES (1); COMMIT;
           {}",
        log("first"),
        log("in a transaction"),
        log("${before}")
    );
    let mut running = rig.xdb.script(&flow).spawn();
    running.wait_for_output("retry 2 of 1000");
    rig.db.exec("CREATE TABLE late (id int)");
    let done = running.wait().ok();
    assert_eq!(rig.log(), ["first", "in a transaction", "0"]);
    assert!(done.statements().iter().all(|statement| statement["status"] == "ok"), "{done}");
    assert_eq!((done.total("rows_written"), &done.report["tasks"][0]["rows_written"]), (4, &4.into()));
}

#[test]
fn a_resumed_flow_keeps_its_clock_and_its_answers() {
    let rig = Rig::new();
    let flow = format!(
        "TASK a; {} TASK never WHEN (SELECT count(*) FROM a.main.blocked) > 0; {}
         TASK b AFTER a WHEN (SELECT count(*) FROM a.main.log) = 1; {} INSERT INTO a.main.late VALUES (1); TASK c; {}",
        log("a ${bizdate}"),
        log("never"),
        log("b"),
        log("c ${bizdate}")
    );
    rig.xdb.script(&flow).args(["--now", "2026-03-02 23:59"]).run().exits(1);
    rig.db.exec("CREATE TABLE late (id int); INSERT INTO blocked VALUES ('x')");
    let done = rig.xdb.script(&flow).args(["--resume", "--now", "2026-03-05"]).run().ok();
    assert_eq!(statuses(&done), ["a ok", "never skipped", "b ok", "c ok"]);
    assert_eq!(rig.log(), ["a 2026-03-01", "b", "c 2026-03-01"]);
}

#[test]
fn a_resume_refuses_edits_that_would_repeat_or_change_finished_work() {
    let rig = Rig::new();
    let first = log("a");
    let second = log("b");
    rig.xdb.script(&format!("{second} TASK a; {first} TASK b; ASSERT false;")).run().exits(3);
    for (flow, cause) in [
        (format!("{second} TASK renamed; {first} TASK b;"), "task a was renamed or removed"),
        (format!("{second} {first}"), "was renamed or removed"),
        (format!("{second} TASK a; TASK b; {first}"), "moved or removed"),
        (format!("TASK a; {first} TASK b; {second}"), "moved or removed"),
        (format!("{second} TASK a; {second} TASK b; {second}"), "was edited"),
        (format!("{second} TASK a; {first} {first} TASK b;"), "was added to task a"),
    ] {
        rig.xdb.script(&flow).arg("--resume").run().fails(2, &["cannot resume", cause]);
    }
    rig.xdb.script(&format!("{second} TASK a; {first} TASK b; {}", log("mended"))).arg("--resume").run().ok();
    assert_eq!(rig.log(), ["b", "a", "mended"]);
}

#[test]
fn an_unknown_outcome_is_not_retried_and_a_verdict_serves_once() {
    for db in Db::each(SQL_SERVERS) {
        db.exec("CREATE TABLE t (n int)");
        let proxy = Proxy::new(&db);
        let xdb = Xdb::new().link("a", &proxy);
        let flow = "TASK x ON a OPTIONS (retries = 3, retry_delay = '1ms'); INSERT INTO t VALUES (1);
                    TASK y ON a; INSERT INTO t VALUES (2);";
        proxy.cut_before("INTO t VALUES", 1);
        xdb.script(flow).run().fails(1, &["--in-doubt"]).never_says("retry 1");
        proxy.cut_before("INTO t VALUES", 1);
        xdb.script(flow).args(["--resume", "--in-doubt", "repeat"]).run().fails(1, &["--in-doubt"]);
        xdb.script(flow).arg("--resume").run().fails(1, &["not known"]).never_says("retry 1");
        assert_eq!(db.count("t"), 0);
        xdb.script(flow).args(["--resume", "--in-doubt", "repeat"]).run().ok();
        assert_eq!(db.rows("SELECT n FROM t ORDER BY n"), ["1", "2"]);
    }
}

#[test]
fn a_timeout_cancels_on_the_server_before_the_retry() {
    for db in Db::each(SQL_SERVERS) {
        db.numbered(1);
        let application = db.connect();
        application.exec("BEGIN; UPDATE t SET name = 'n' WHERE id = 1");
        let flow = "TASK x ON a OPTIONS (timeout = '500ms', retries = 1000, retry_delay = '1ms');
                    UPDATE t SET name = concat(name, '+') WHERE id = 1";
        let mut running = Xdb::new().link("a", &db).script(flow).spawn();
        running.wait_for_output("retry 2 of");
        application.exec("COMMIT");
        running.wait().ok().stderr_has("timed out after 500ms");
        assert_eq!(db.value("SELECT name FROM t"), "n+");
    }
}

#[test]
fn a_retry_waits_until_the_server_has_ended_the_old_statement() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.numbered(1).exec("SELECT pg_advisory_lock(1)");
    let proxy = Proxy::new(&db);
    let flow = "TASK x ON a OPTIONS (retries = 1000, retry_delay = '50ms');
                DELETE FROM t WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL";
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    let mut running = Xdb::new().link("a", &proxy).script(flow).spawn();
    running.wait_until("the delete waits", || db.count(waiting) == 1);
    let old = db.value(&format!("SELECT pid FROM {waiting}"));
    proxy.refuse(true);
    proxy.cut();
    running.wait_for_output("the last attempt may still be running");
    proxy.refuse(false);
    running.wait_until("a new delete waits", || db.count(&format!("{waiting} AND pid <> {old}")) == 1);
    assert_eq!(db.count(&format!("pg_stat_activity WHERE pid = {old}")), 0);
    db.exec("SELECT pg_advisory_unlock(1)");
    assert_eq!(running.wait().ok().total("rows_deleted"), 1);
}

#[test]
fn a_retried_copy_has_each_row_once() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.numbered(500);
    to.numbered(0).exec("ALTER TABLE t ADD CONSTRAINT not_yet CHECK (id <> 350)");
    let copy = copy_sql(&from, &to, "chunk_rows = 100");
    let flow = format!("TASK x OPTIONS (retries = 1000, retry_delay = '50ms'); {copy}");
    let mut running = Xdb::new().link("a", &from).link("b", &to).script(&flow).spawn();
    running.wait_for_output("retry 2 of");
    to.exec("ALTER TABLE t DROP CONSTRAINT not_yet");
    assert_eq!(running.wait().ok().total("rows_written"), 500);
    to.assert_numbered(500);
}

#[test]
fn a_signal_ends_the_pause_before_a_retry() {
    let mut running =
        Rig::new().xdb.script("TASK a OPTIONS (retries = 1, retry_delay = '1h'); ASSERT false; TASK b;").spawn();
    running.wait_for_output("retry 1 of 1 in 1h");
    running.signal(libc::SIGTERM);
    assert_eq!(statuses(&running.wait().fails(143, &["--resume"])), ["a interrupted", "b held"]);
}
