//! A chunked copy stops, and the job is run again without `--resume`.

use crate::support::*;

const MONDAY: [&str; 2] = ["--now", "2026-03-02 01:00"];

/// Run 1 has copied 20 of 50 rows into `t`.
struct Rig {
    from: Db,
    to: Db,
    xdb: Xdb,
    copy: String,
}

impl Rig {
    fn new(key: &str) -> Option<Self> {
        let (from, to) = Db::pair(Engine::Sqlite, Engine::Postgres)?;
        from.numbered(50);
        to.exec(&format!("CREATE TABLE t (id bigint {key} CONSTRAINT not_yet CHECK (id <> 25), name text)"));
        let xdb = Xdb::new().link("a", &from).link("b", &to);
        let copy = format!("USE b; CREATE TABLE IF NOT EXISTS t (id int); {}", copy_sql(&from, &to, "chunk_rows = 10"));
        xdb.script(&copy).args(MONDAY).run().fails(1, &["not_yet"]);
        to.exec("ALTER TABLE t DROP CONSTRAINT not_yet");
        Some(Self { from, to, xdb, copy })
    }

    fn call(&self, now: &str) -> Call {
        self.xdb.script(&self.copy).args(["--now", now])
    }
}

#[test]
fn a_rerun_that_changed_nothing_does_not_hide_the_unfinished_run() {
    let Some(rig) = Rig::new("PRIMARY KEY") else { return };
    for now in ["2026-03-02 02:00", "2026-03-02 03:00"] {
        rig.call(now).run().fails(1, &["run 1 of script.sql is unfinished, and has written 20 rows", "duplicate key"]);
    }
    rig.call("2026-03-02 04:00").arg("--resume").run().ok().stderr_has("resuming run 1").stderr_has("abandoned");
    rig.to.assert_numbered(50);
    rig.to.exec("DELETE FROM t");
    rig.call("2026-03-02 05:00").arg("--resume").run().ok().never_says("resuming").never_says("unfinished");
    rig.to.assert_numbered(50);
}

#[test]
fn a_rerun_that_emptied_the_destination_is_the_one_that_resumes() {
    let Some(rig) = Rig::new("PRIMARY KEY") else { return };
    let reload = format!("TRUNCATE b.public.t; SELECT * FROM b.public.gate; {}", rig.copy);
    rig.xdb.script(&reload).args(["--now", "2026-03-02 02:00"]).run().fails(1, &["run 1 of", "gate"]);
    rig.to.exec("CREATE TABLE gate (n int)");
    rig.xdb.script(&reload).arg("--resume").run().ok().stderr_has("resuming run 2").stderr_has("run 1 of");
    rig.to.assert_numbered(50);
}

#[test]
fn after_a_rerun_that_finished_the_older_run_is_named_and_not_resumed() {
    let Some(rig) = Rig::new("") else { return };
    rig.call("2026-03-02 02:00").run().ok().stderr_has("run 1 of script.sql is unfinished");
    rig.from.exec("DELETE FROM t WHERE id > 1");
    rig.call("2026-03-02 03:00").arg("--resume").run().ok().never_says("resuming").stderr_has("xdb runs 1 --abandon");
    assert_eq!(rig.to.count("t"), 71);
    rig.xdb.args(["runs", "1", "--abandon"]).run().ok();
    rig.from.exec("DELETE FROM t");
    rig.call("2026-03-02 04:00").arg("--resume").run().ok().never_says("unfinished");
}

#[test]
fn an_earlier_day_is_resumed_only_by_its_clock() {
    let from = Db::sqlite();
    let to = Db::sqlite();
    from.numbered(20).exec("UPDATE t SET name = '2026-03-0' || (1 + id % 2)");
    to.numbered(0)
        .exec("CREATE TRIGGER picky BEFORE INSERT ON t WHEN new.id = 16 BEGIN SELECT raise(ABORT, 'no'); END");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let call =
        || xdb.script("INSERT INTO b.main.t SELECT * FROM a.main.t WHERE name = '${bizdate}' OPTIONS (chunk_rows = 3)");
    call().args(MONDAY).run().exits(1);
    to.exec("DROP TRIGGER picky");
    call().args(["--now", "2026-03-03 01:00"]).run().ok().stderr_has("--resume --now 2026-03-02T01:00:00Z");
    call().args(["--resume", "--now", "2026-03-04 01:00"]).run().ok().never_says("resuming").stderr_has("run 1 of");
    assert!(to.count("t") < 20);
    call().args(["--resume", "--now", "2026-03-02T01:00:00Z"]).run().ok().stderr_has("resuming run 1");
    assert_eq!(to.count("t"), 20);
}
