//! The scheduled runbooks in `scripts/`, under the real scheduler.

use crate::support::{Call, Db, Engine, Proxy, Xdb};

const DAY: &str = "DATE(trx_time) = '2026-11-25'";

struct Runbook {
    hot: Db,
    cold: Db,
    proxy: Proxy,
    xdb: Xdb,
    /// Of the day that is due, and of the rest.
    summaries: [String; 2],
}

fn summary(db: &Db, from: &str) -> String {
    db.value(&format!("SELECT count(*), SUM(CRC32(CONCAT_WS(',', id, price, count, trx_time))) FROM {from}"))
}

impl Runbook {
    fn new() -> Option<Self> {
        let (hot, cold) = Db::pair(Engine::MariaDb, Engine::MariaDb)?;
        hot.exec(
            "CREATE TABLE src_innodb_tbl (id bigint PRIMARY KEY, price decimal(10,2), count int, trx_time datetime);
             INSERT INTO src_innodb_tbl
             SELECT seq, seq / 100, seq % 7, '2026-11-24' + INTERVAL 10 * seq SECOND FROM seq_0_to_25919",
        );
        let proxy = Proxy::new(&cold);
        let xdb = Xdb::new().link("dblink_src_rds", &hot).link("dblink_target_rds", &proxy);
        let text = include_str!("../../scripts/archive-flow.sql").replace("'30s'", "'1ms'");
        xdb.write("flow.sql", text.replace("src_db", &hot.name).replace("target_db", &cold.name));
        let summaries = ["", "NOT"].map(|not| summary(&hot, &format!("src_innodb_tbl WHERE {not} {DAY}")));
        Some(Self { hot, cold, proxy, xdb, summaries })
    }

    fn schedule(&self, now: &str) -> Call {
        self.xdb.args(["schedule", "-f", "flow.sql", "--var", "engine=ROCKSDB", "--now", now]).with_links()
    }

    fn restart_and_finish(&self) {
        let mut running = self.schedule("2026-12-26 23:00").spawn();
        running.wait_for_output("next run at 2026-12-27 01:00:00");
        running.signal(libc::SIGTERM);
        running.wait().ok().stderr_has("resuming run 1").stderr_has("run 1 succeeded");
        let found = [summary(&self.cold, "target_xengine_tbl"), summary(&self.hot, "src_innodb_tbl")];
        assert_eq!(found, self.summaries);
    }

    fn create_archive_with_a_row_of_the_day(&self, begin: &str) {
        self.cold.exec(&format!(
            "CREATE TABLE target_xengine_tbl (id bigint PRIMARY KEY, price decimal(10,2), count int, trx_time datetime);
             {begin} INSERT INTO target_xengine_tbl (id) VALUES (15000)"
        ));
    }
}

#[test]
fn killed_in_the_middle_of_the_back_up() {
    let Some(runbook) = Runbook::new() else { return };
    // The back-up stops at this row's lock, with thousands of rows written and thousands to go.
    runbook.create_archive_with_a_row_of_the_day("BEGIN;");
    let watcher = runbook.cold.connect();
    watcher.exec("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED");
    let mut running = runbook.schedule("2026-12-26 00:59:59").spawn();
    running.wait_until("rows are written", || watcher.count("target_xengine_tbl") > 3000);
    running.kill();
    runbook.cold.exec("ROLLBACK");
    assert_eq!(runbook.hot.count("src_innodb_tbl"), 25920);
    runbook
        .xdb
        .args(["runs", "--format", "csv"])
        .run()
        .ok()
        .stdout_has("back_up,killed")
        .stdout_has("delete_old,waiting");
    runbook.restart_and_finish();
}

#[test]
fn killed_on_either_side_of_the_back_ups_commit() {
    for freeze in [Proxy::freeze_before, Proxy::freeze_after] {
        let Some(runbook) = Runbook::new() else { return };
        freeze(&runbook.proxy, "COMMIT", 1);
        let mut running = runbook.schedule("2026-12-26 01:00").spawn();
        running.wait_until("it commits", || runbook.proxy.sprung());
        running.kill();
        runbook.proxy.cut();
        runbook.proxy.thaw();
        runbook.restart_and_finish();
        let engine = "SELECT ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()";
        assert_eq!(runbook.cold.value(engine), "ROCKSDB");
    }
}

#[test]
fn a_failed_back_up_never_lets_the_delete_run() {
    let Some(runbook) = Runbook::new() else { return };
    runbook.create_archive_with_a_row_of_the_day("");
    for now in ["2026-12-26 01:00", "2026-12-27 01:00"] {
        runbook.schedule(now).arg("--once").run().fails(1, &["retry 3 of 3", "Duplicate entry"]);
        assert_eq!(runbook.hot.count("src_innodb_tbl"), 25920);
    }
    runbook.cold.exec("DELETE FROM target_xengine_tbl");
    runbook.restart_and_finish();
}

#[test]
fn the_safe_runbook_has_the_same_schedule() {
    let hot = Db::sqlite();
    let cold = Db::sqlite();
    hot.exec(
        "CREATE TABLE orders (id int NOT NULL PRIMARY KEY, trx_time datetime);
         INSERT INTO orders VALUES (1, '2026-09-25 10:00:00'), (2, '2026-09-26 10:00:00')",
    );
    let xdb = Xdb::new().link("hot", &hot).link("cold", &cold);
    xdb.write("safe.sql", include_str!("../../scripts/archive-safe.sql"));
    let call = xdb.args(["schedule", "--once", "-f", "safe.sql", "--var", "hot_db=main", "--var", "cold_db=main"]);
    call.with_links().args(["--now", "2026-12-26 00:59"]).run().ok().stderr_has("the run of 2026-12-25 01:00:00");
    assert_eq!([hot.value("SELECT id FROM orders"), cold.value("SELECT id FROM orders")], ["2", "1"]);
}
