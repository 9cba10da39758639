use super::{Rig, log, statuses};
use crate::support::{Db, Engine, SQL_SERVERS, Xdb, copy_sql};

#[test]
fn tasks_follow_the_one_above_unless_told_otherwise() {
    let rig = Rig::new();
    let flow = format!("TASK c AFTER B; {} TASK a AFTER START; {} TASK b; {}", log("c"), log("a"), log("b"));
    let done = rig.xdb.script(&flow).run().ok().stdout_is("").stderr_has("c     ok             1        1");
    assert_eq!(
        (rig.log(), statuses(&done).join(", ")),
        (vec!["a".into(), "b".into(), "c".into()], "c ok, a ok, b ok".into())
    );
    assert_eq!(done.statements()[0]["task"], "a");
}

#[test]
fn a_bad_flow_is_refused_before_anything_runs() {
    let rig = Rig::new();
    let too_many: String = (0..1001).map(|number| format!("TASK t{number};")).collect();
    for (flow, cause) in [
        ("TASK a AFTER c; TASK b; TASK c;", "cycle: a after c after b after a"),
        ("TASK a AFTER a;", "cycle: a after a"),
        ("TASK back_up; TASK b AFTER backup;", "did you mean back_up?"),
        ("TASK a; TASK A;", "already a task named A"),
        ("TASK start;", "cannot be named"),
        ("TASK a ON nowhere;", "no link named nowhere"),
        ("TASK a OPTIONS (retrys = 1);", "did you mean retries?"),
        ("TASK a OPTIONS (retries = -1);", "not a whole number"),
        ("TASK a OPTIONS (timeout = 'soon');", "not a length of time"),
        ("TASK a WHEN 'perhaps';", "neither true nor false"),
        ("TASK a WHEN (SELECT 1 FROM nowhere.main.t) = 1;", "no link named nowhere"),
        ("TASK a; LET mine = 1; TASK b; SELECT ${mine};", "undefined variable mine"),
        ("TASK a; SCHEDULE '0 1 * * *';", "before its first TASK"),
        ("SCHEDULE '0 1 * * *';", "at the top"),
        (
            "TASK a; INSERT INTO a.main.blocked SELECT * FROM a.main.log; TASK b AFTER START ON a; DELETE FROM log;",
            "task b could remove rows from main.log before task a has copied them",
        ),
        (&too_many, "at most 1000 tasks"),
    ] {
        rig.xdb.script(&format!("{}\n{flow}", log("ran"))).run().fails(2, &["script.sql:2:", cause]);
    }
    for (schedule, cause) in [
        ("'0 25 * * *'", "is not a schedule"),
        ("'0 1 30 2 *'", "no date matches"),
        ("'0 1 * * *' TIME ZONE 'Mars/Olympus'", "is not a time zone"),
        ("'0 1 * * *'; SCHEDULE '0 2 * * *'", "one SCHEDULE"),
    ] {
        rig.xdb.script(&format!("SCHEDULE {schedule}; {}", log("ran"))).run().fails(2, &["script.sql:1:", cause]);
    }
    rig.xdb.script(&format!("{} TASK first;", log("ran"))).args(["--task", "frist"]).run().fails(2, &["did you mean"]);
    rig.xdb.script("TASK a;").args(["-c", &log("ran")]).run().fails(2, &["follows a script with tasks"]);
    assert!(rig.log().is_empty());
}

/// Each task waits for a lock that the test holds, so both are seen waiting only if they run at once.
#[test]
fn independent_tasks_run_side_by_side_on_their_own_connections() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec("CREATE TABLE seen (pid int, setting text); SELECT pg_advisory_lock(1)");
    let body = "SELECT pg_advisory_xact_lock_shared(1);
                INSERT INTO seen VALUES (pg_backend_pid(), current_setting('app.colour'));";
    let flow = format!(
        "USE a; SET app.colour = 'red'; TASK x; {body} SET app.colour = 'blue'; TASK y AFTER START; {body} TASK z AFTER x; {body}"
    );
    let mut running = Xdb::new().link("a", &db).script(&flow).spawn();
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    running.wait_until("two tasks wait", || db.count(waiting) == 2);
    db.exec("SELECT pg_advisory_unlock(1)");
    running.wait().ok();
    assert_eq!(db.rows("SELECT count(DISTINCT pid), setting FROM seen GROUP BY setting"), ["3|red"]);
}

#[test]
fn a_failure_or_a_false_when_holds_back_only_what_is_downstream() {
    let rig = Rig::new();
    let rest = format!("TASK b; {} TASK c AFTER START; {} TASK d AFTER b, c; {}", log("b"), log("c"), log("d"));
    let failed = rig.xdb.script(&format!("TASK a; ASSERT 1 = 2; {rest}")).run().fails(3, &["task a: assertion failed"]);
    assert_eq!(statuses(&failed), ["a failed", "b held", "c ok", "d held"]);
    for condition in ["1 = 2", "NULL", "(SELECT count(*) FROM a.main.blocked) > 0"] {
        let skipped = rig.xdb.script(&format!("TASK a WHEN {condition}; {} {rest}", log("a"))).run().ok();
        assert_eq!(statuses(&skipped), ["a skipped", "b held", "c ok", "d held"]);
    }
    assert_eq!(rig.log(), ["c"; 4]);
    let runs = rig.xdb.args(["runs", "--format", "csv"]).run().ok();
    runs.stdout_has(",a,failed,0,0,script.sql:1:9: assertion failed").stdout_has(",c,ok,1,0,").stdout_has(",d,held,");
    rig.xdb.args(["runs", "1", "--format", "csv"]).run().ok().stdout_has("TASK a,failed").stdout_has("TASK c,ok,1");
}

#[test]
fn no_kind_of_incomplete_back_up_lets_the_delete_run() {
    for from in Db::each(SQL_SERVERS) {
        from.numbered(300);
        for (options, task, code, cause) in [
            ("", "", 1, "CHECK"),
            ("chunk_rows = 50", "OPTIONS (retries = 1, retry_delay = '1ms')", 1, "retry 1 of 1"),
            ("chunk_rows = 50, sleep = '1s', max_runtime = '1ms'", "OPTIONS (retries = 1)", 4, "max_runtime"),
            ("max_rows_per_second = 1, batch_rows = 1", "OPTIONS (timeout = '300ms')", 1, "timed out after 300ms"),
            ("max_errors = 1", "", 1, "rejected 1 row"),
            ("", "WHEN false", 0, "skipped"),
        ] {
            let to = Db::sqlite();
            to.exec("CREATE TABLE t (id bigint PRIMARY KEY CHECK (id <> 200), name text)");
            let xdb = Xdb::new().link("a", &from).link("b", &to);
            let table = from.table("a", "t");
            let flow =
                format!("TASK back_up {task}; {}; TASK purge; DELETE FROM {table};", copy_sql(&from, &to, options));
            xdb.script(&flow).run().fails(code, &[cause]);
            xdb.script(&flow).arg("--resume").run().fails(code, &[cause]);
            if options.contains("max_errors") {
                xdb.script(&flow).args(["--task", "purge"]).run().fails(1, &[cause]);
            }
            from.assert_numbered(300);
        }
    }
}

#[test]
fn one_task_runs_alone_after_a_warning() {
    let rig = Rig::new();
    let flow = format!("TASK a; {} TASK b; {}", log("a"), log("b"));
    let task = |name, now| rig.xdb.script(&flow).args(["--task", name, "--now", now]).run().ok();
    assert_eq!(statuses(&task("b", "2026-03-01").stderr_has("upstream task a has not succeeded")), ["b ok"]);
    task("a", "2026-03-01 09:00").never_says("upstream");
    task("B", "2026-03-01 10:00").never_says("upstream");
    task("b", "2026-03-02").stderr_has("upstream task a has not succeeded");
    assert_eq!(rig.log(), ["b", "a", "b", "b"]);
}

#[test]
fn one_task_of_an_unfinished_run_leaves_the_rest_to_resume() {
    let rig = Rig::new();
    let flow = format!("TASK a; INSERT INTO a.main.late VALUES (1); TASK b; {}", log("${bizdate}"));
    rig.xdb.script(&flow).args(["--now", "2026-03-02"]).run().exits(1);
    rig.db.exec("CREATE TABLE late (id int)");
    rig.xdb.script(&flow).args(["--resume", "--task", "a"]).run().ok().stderr_has("has tasks left");
    rig.xdb.script(&flow).arg("--resume").run().ok().stderr_has("finishes the run for bizdate 2026-03-01");
    assert_eq!((rig.log(), rig.db.count("late")), (vec!["2026-03-01".to_owned()], 1));
}

#[test]
fn a_dry_run_draws_the_graph_and_writes_nothing() {
    let rig = Rig::new();
    let flow = "TASK make ON a; CREATE TABLE t (id int);
                TASK fill OPTIONS (retries = 2, timeout = '2h'); INSERT INTO a.main.t SELECT 1 OPTIONS (batch_rows = 1);
                TASK aside AFTER START WHEN 1 = 2; TASK last AFTER fill, make;";
    let graph = "START
├─▶ make  (on a)
│   └─▶ fill  (retries 2, 10s apart; timeout 2h)
│       └─▶ last  (also after make)
└─▶ aside  (with a WHEN)
";
    rig.xdb
        .script(flow)
        .arg("--dry-run")
        .run()
        .ok()
        .stdout_has(graph)
        .stdout_has("Deferred")
        .stdout_has("not true now");
    assert_eq!((rig.db.count("sqlite_master WHERE name = 't'"), rig.xdb.state_dir().exists()), (0, false));
}

#[test]
fn each_task_is_split_by_its_own_links_rules() {
    let Some((my, pg)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    let flow = r"TASK x ON my; SELECT 'it\'s; TASK y;' AS v; # TASK z;
                 TASK y ON pg; SELECT '\' || $$; TASK z;$$ AS v;";
    let call = Xdb::new().link("my", &my).link("pg", &pg).script(flow);
    call.args(["--format", "csv"]).run().ok().stdout_is("v\nit's; TASK y;\nv\n\\; TASK z;\n");
}

#[test]
fn tasks_share_a_database_in_memory_but_no_temporary_table() {
    let flow =
        "CREATE LINK m AS 'sqlite::memory:'; USE m; TASK a; CREATE TABLE t AS SELECT 7 AS n; TASK b; SELECT n FROM t";
    assert_eq!(Xdb::new().csv(flow), "n\n7\n");
    let rig = Rig::new();
    rig.db.exec("INSERT INTO log VALUES ('kept')");
    rig.xdb.run("USE a; CREATE TEMP TABLE log (entry text); TASK a; DELETE FROM log").fails(1, &["no task could see"]);
    assert_eq!(rig.log(), ["kept"]);
}

#[test]
fn a_delete_by_the_servers_clock_gets_a_warning() {
    let flow =
        "TASK a ON a; INSERT INTO blocked SELECT * FROM log; TASK b ON a; DELETE FROM log WHERE entry < current_date";
    Rig::new().xdb.script(flow).run().ok().stderr_has("CURRENT_DATE is the server's clock");
}

#[test]
fn a_scheduled_file_runs_once_now_in_the_schedules_zone() {
    let flow = "LET n = 1; SCHEDULE '0 1 * * *' TIME ZONE 'Asia/Shanghai'; SELECT now() AS now, '${bizdate}' AS day";
    for now in ["2026-03-01T17:30:00Z", "2026-03-02 01:30"] {
        let call = Xdb::new().script(flow).args(["--now", now, "--time-zone", "America/Lima", "--format", "csv"]);
        call.run().ok().stdout_is("now,day\n2026-03-02 01:30:00,2026-03-01\n");
    }
}
