//! A definition that cannot be repeated is in doubt from the moment it is sent.

use crate::support::*;

/// Kills xdb once the server has run the request with `pattern`, and `has_committed` holds.
fn kill_after(db: &Db, sql: &str, pattern: &str, has_committed: impl Fn() -> bool) -> (Xdb, Proxy, String) {
    let proxy = Proxy::new(db);
    let xdb = Xdb::new().link("a", &proxy);
    let script = format!("USE a; {sql}; INSERT INTO log (id) VALUES (1)");
    proxy.freeze_after(pattern, 1);
    let mut running = xdb.script(&script).spawn();
    running.wait_until("the statement commits", || proxy.sprung() && has_committed());
    running.kill();
    proxy.cut();
    proxy.thaw();
    (xdb, proxy, script)
}

#[test]
fn a_definition_that_committed_just_before_a_kill_can_be_skipped() {
    for db in Db::each(&[Engine::MariaDb, Engine::MySql, Engine::Postgres, Engine::Cassandra]) {
        db.exec("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (id int PRIMARY KEY)");
        // MySQL is first asked to SHOW CREATE TABLE.
        let creates_like = if db.engine.is_mysql() { "`v` LIKE" } else { "CREATE TABLE" };
        for (sql, pattern, probe, is_found) in [
            ("ALTER TABLE t ADD note text", "ADD note", "SELECT note FROM t", true),
            ("CREATE TABLE u (id int PRIMARY KEY)", "TABLE u", "SELECT id FROM u", true),
            ("CREATE TABLE v LIKE t", creates_like, "SELECT id FROM v", true),
            ("DROP TABLE u", "TABLE u", "SELECT id FROM u", false),
        ] {
            let (xdb, _proxy, script) = kill_after(&db, sql, pattern, || db.try_exec(probe).is_ok() == is_found);
            xdb.script(&script).arg("--resume").run().fails(1, &["not safe to repeat", "--in-doubt skip"]);
            xdb.args(["runs", "1"]).run().ok().stdout_has("in doubt");
            xdb.script(&script).args(["--resume", "--in-doubt", "skip"]).run().ok();
            assert_eq!(db.count("log"), 1);
            db.exec("DELETE FROM log WHERE id = 1");
        }
    }
}

#[test]
fn a_definition_with_a_guard_is_simply_repeated() {
    for db in Db::each(SQL_SERVERS) {
        db.exec("CREATE TABLE log (id int PRIMARY KEY)");
        let sql = "CREATE TABLE IF NOT EXISTS u (id int)";
        let (xdb, _proxy, script) = kill_after(&db, sql, "EXISTS u", || db.try_exec("SELECT id FROM u").is_ok());
        xdb.script(&script).arg("--resume").run().ok();
        assert_eq!(db.count("log"), 1);
    }
}

#[test]
fn a_definition_that_did_not_commit_can_be_mended_and_repeated() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.numbered(1);
    let proxy = Proxy::new(&db);
    let xdb = Xdb::new().link("a", &proxy);
    proxy.cut_before("ADD note", 1);
    xdb.script("USE a; ALTER TABLE t ADD note text").run().exits(1);
    let mended = "USE a; ALTER TABLE t ADD note text DEFAULT 'x'";
    xdb.script(mended).arg("--resume").run().fails(2, &["edited"]);
    xdb.script(mended).args(["--resume", "--in-doubt", "repeat"]).run().ok();
    assert_eq!(db.value("SELECT note FROM t"), "x");
}
