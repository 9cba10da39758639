//! The run journal: `--resume`, signals, the job's lock and `xdb runs`.

mod changes;
mod definitions;
mod history;
mod reruns;
mod transactions;

use crate::support::*;

/// A script that fails at `gate` until the test creates that table.
pub const GATE: &str = "SELECT * FROM b.main.gate";

pub fn sqlite_pair(rows: u64) -> (Db, Db, Xdb) {
    let from = Db::sqlite();
    let to = Db::sqlite();
    from.numbered(rows);
    to.numbered(0);
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    (from, to, xdb)
}

fn statuses(outcome: &Outcome) -> Vec<&str> {
    outcome.statements().iter().map(|statement| statement["status"].as_str().unwrap()).collect()
}

#[test]
fn resume_skips_finished_statements_and_restores_clock_and_variables() {
    let (_from, to, xdb) = sqlite_pair(3);
    let script = format!(
        "LET last = (SELECT max(id) FROM a.main.t); DELETE FROM a.main.t WHERE id = 3;
         INSERT INTO b.main.t VALUES (1, 'once'); {GATE};
         INSERT INTO b.main.t VALUES (${{last}}, '${{bizdate}} ${{who}} ${{env:SHIFT}}')"
    );
    xdb.script(&script).args(["--now", "2020-03-01 01:00", "--var", "who=ann"]).env("SHIFT", "night").run().exits(1);
    to.exec("CREATE TABLE gate (n int)");
    xdb.script(&script).args(["--resume", "--var", "who=bob"]).run().fails(2, &["who = ann"]);
    let done = xdb.script(&script).arg("--resume").env("SHIFT", "night").run().ok();
    assert_eq!(statuses(&done), ["skipped", "skipped", "skipped", "ok", "ok"]);
    assert_eq!(to.rows("SELECT * FROM t ORDER BY id"), ["1|once", "3|2020-02-29 ann night"]);
}

#[test]
fn with_nothing_to_resume_a_new_run_starts() {
    let (_from, to, xdb) = sqlite_pair(0);
    for _ in 0..2 {
        xdb.script("INSERT INTO b.main.t SELECT count(*), 'x' FROM b.main.t").arg("--resume").run().ok();
    }
    assert_eq!(to.count("t"), 2);
}

#[test]
fn an_edited_finished_statement_or_a_moved_link_is_refused() {
    let (from, to, xdb) = sqlite_pair(4);
    let script = |limit: u32| {
        format!("{} WHERE id < {limit}; {GATE}; DELETE FROM a.main.t WHERE id < {limit}", copy_sql(&from, &to, ""))
    };
    xdb.script(&script(3)).run().exits(1);
    to.exec("CREATE TABLE gate (n int)");
    xdb.script(&script(4)).arg("--resume").run().fails(2, &["edited"]);
    let other = Db::sqlite();
    xdb.script(&script(3))
        .args(["--resume", "--link", &format!("b={}", other.url())])
        .run()
        .fails(2, &["link b", "elsewhere"]);
    from.assert_numbered(4);
    xdb.script(&script(3).replace(GATE, "SELECT 'mended'")).arg("--resume").run().ok();
    assert_eq!(from.rows("SELECT id FROM t"), ["3", "4"]);
}

#[test]
fn a_killed_chunked_copy_finishes_with_each_row_once() {
    for (from, to) in SQL_SERVERS.iter().filter_map(|engine| Db::pair(*engine, *engine)) {
        from.numbered(900);
        to.numbered(0);
        for freeze in [Proxy::freeze_before, Proxy::freeze_after] {
            let proxy = Proxy::new(&to);
            let xdb = Xdb::new().link("a", &from).link("b", &proxy);
            let sql = copy_sql(&from, &to, "channels = 3, chunk_rows = 100");
            freeze(&proxy, "COMMIT", 4);
            let mut running = xdb.script(&sql).spawn();
            running.wait_until("the commit is held", || proxy.sprung());
            running.kill();
            proxy.cut();
            proxy.thaw();
            assert_eq!(xdb.script(&sql).arg("--resume").run().ok().total("rows_written"), 900);
            to.assert_numbered(900);
            to.exec("DELETE FROM t");
        }
    }
}

#[test]
fn a_copy_in_a_transaction_that_never_committed_runs_again() {
    for (from, to) in SQL_SERVERS.iter().filter_map(|engine| Db::pair(Engine::Sqlite, *engine)) {
        from.numbered(20);
        to.numbered(0);
        let proxy = Proxy::new(&to);
        let xdb = Xdb::new().link("a", &from).link("b", &proxy);
        let script =
            format!("USE b; BEGIN; {}; SELECT 'held here'; COMMIT; DELETE FROM a.main.t", copy_sql(&from, &to, ""));
        proxy.freeze_before("held here", 1);
        let mut running = xdb.script(&script).spawn();
        running.wait_until("the copy is written", || proxy.sprung());
        running.kill();
        proxy.cut();
        proxy.thaw();
        xdb.script(&script).arg("--resume").run().ok();
        to.assert_numbered(20);
        assert_eq!(from.count("t"), 0);
    }
}

#[test]
fn a_write_whose_outcome_is_unknown_is_not_repeated() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.numbered(1);
    let proxy = Proxy::new(&db);
    let (xdb, script) =
        (Xdb::new().link("b", &proxy), "USE b; UPDATE t SET id = id + 1; INSERT INTO t VALUES (9, 'after')");
    proxy.cut_after("id + 1", 1);
    xdb.script(script).run().exits(1);
    xdb.script(script).arg("--resume").run().fails(1, &["not safe to repeat", "--in-doubt"]);
    let verdict = if db.value("SELECT id FROM t") == "2" { "skip" } else { "repeat" };
    xdb.script(script).args(["--resume", "--in-doubt", verdict]).run().ok();
    assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["2", "9"]);
}

#[test]
fn session_variables_keep_their_first_values() {
    for (from, to) in MYSQLS.iter().filter_map(|engine| Db::pair(*engine, Engine::Postgres)) {
        from.numbered(600);
        to.numbered(0);
        let proxy = Proxy::new(&to);
        let xdb = Xdb::new().link("a", &from).link("b", &proxy);
        let script = format!(
            "USE a; SET @cut = (SELECT max(id) - 100 FROM t);
             {} WHERE id <= @cut OPTIONS (channels = 4, chunk_rows = 50); DELETE FROM t WHERE id <= @cut",
            copy_sql(&from, &to, "")
        );
        proxy.freeze_after("COMMIT", 3);
        let mut running = xdb.script(&script).spawn();
        running.wait_until("a commit is held", || proxy.sprung());
        running.kill();
        proxy.cut();
        proxy.thaw();
        from.exec("INSERT INTO t VALUES (5000, 'newer')");
        xdb.script(&script).arg("--resume").run().ok();
        to.assert_numbered(500);
        assert_eq!(from.value("SELECT min(id), count(*) FROM t"), "501|101");
    }
}

#[test]
fn a_temporary_table_cannot_be_resumed() {
    let (from, to, xdb) = sqlite_pair(3);
    let script = format!("USE a; CREATE TEMP TABLE t (id int); {GATE}; DELETE FROM t WHERE id > 0");
    xdb.script(&script).run().exits(1);
    to.exec("CREATE TABLE gate (n int)");
    xdb.script(&script).arg("--resume").run().fails(1, &["cannot resume", "temporary"]);
    from.assert_numbered(3);
}

#[test]
fn signals_stop_at_a_boundary_and_print_the_command_that_resumes() {
    for (signal, code) in [(libc::SIGINT, 130), (libc::SIGTERM, 143)] {
        let (from, to, xdb) = sqlite_pair(250);
        let mut running = xdb.script(&copy_sql(&from, &to, "chunk_rows = 100, sleep = '1h'")).spawn();
        running
            .wait_until("a chunk is committed", || to.try_exec("SELECT * FROM t").is_ok_and(|rows| !rows.is_empty()));
        running.signal(signal);
        running.wait().fails(code, &["100 rows written", "script.sql", "--resume"]);
        xdb.script(&copy_sql(&from, &to, "chunk_rows = 30")).arg("--resume").run().ok();
        to.assert_numbered(250);
    }
}

#[test]
fn max_runtime_exits_4_with_work_left() {
    let (from, to, xdb) = sqlite_pair(250);
    let script = |options| format!("{}; DELETE FROM a.main.t", copy_sql(&from, &to, options));
    let stopped =
        xdb.script(&script("chunk_rows = 100, sleep = '1h', max_runtime = '2s'")).run().fails(4, &["max_runtime"]);
    to.assert_numbered(stopped.total("rows_written"));
    from.assert_numbered(250);
    xdb.script(&script("chunk_rows = 100, max_runtime = '1h'")).arg("--resume").run().ok();
    to.assert_numbered(250);
}

#[test]
fn two_copies_of_one_job_cannot_run_at_once() {
    let (from, to, xdb) = sqlite_pair(20);
    let sql = copy_sql(&from, &to, "chunk_rows = 10, sleep = '1h'");
    let mut running = xdb.script(&sql).spawn();
    running.wait_until("a chunk is committed", || to.try_exec("SELECT * FROM t").is_ok_and(|rows| !rows.is_empty()));
    xdb.script(&sql).run().fails(1, &["already running"]);
    xdb.script(&sql).arg("--resume").run().fails(1, &["already running"]);
    xdb.args(["runs"]).run().ok().stdout_has("running");
    running.kill();
    xdb.args(["runs"]).run().ok().stdout_has("killed");
}

#[test]
fn runs_are_listed_and_shown_and_hold_no_password() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.numbered(2);
    let password = url::Url::parse(db.url()).unwrap().password().unwrap().to_owned();
    let script = format!(
        "LET key = '${{token}}'; CREATE LINK unused AS 'mysql://app:${{key}}@127.0.0.1:1'; CREATE LINK p AS '{}';
         DELETE FROM p.public.t WHERE id = 1; DELETE FROM p.public.missing",
        db.url()
    );
    let xdb = Xdb::new();
    xdb.script(&script).args(["--var", "token=hunter2hunter2"]).run().exits(1);
    xdb.args(["runs", "--format", "csv"]).run().ok().stdout_has("failed,0,1");
    xdb.args(["runs", "1"]).run().ok().stdout_has("DELETE FROM p.public.missing").stdout_has("does not exist");
    for file in std::fs::read_dir(xdb.state_dir()).unwrap() {
        let stored = String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).into_owned();
        assert!(!stored.contains("hunter2") && !stored.contains(&format!(":{password}@")));
    }
}

#[test]
fn old_runs_are_pruned_and_a_newer_format_is_refused() {
    let (_from, _to, xdb) = sqlite_pair(0);
    let run = || xdb.script("DELETE FROM b.main.t").run();
    for _ in 0..12 {
        run().ok();
    }
    let journal = xdb.journal();
    journal.exec("UPDATE runs SET record = json_set(record, '$.started', '2001-01-01T00:00:00Z')");
    run().ok();
    assert_eq!(journal.value("SELECT min(id), count(*), (SELECT count(*) FROM steps) FROM runs"), "3|11|11");
    journal.exec("PRAGMA user_version = 99");
    run().fails(1, &["newer xdb"]);
}
