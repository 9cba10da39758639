//! What goes to standard error: status lines, `--log-format json` and `--verbose`.

use serde_json::{Value, json};

use super::with_three_rows;
use crate::support::{Call, Db, Engine, Outcome, SQL_ENGINES, SQL_SERVERS, Xdb};

const COPY: &str = "INSERT INTO b.main.copy SELECT id FROM a.main.t";

/// Link `a` has three rows in `t`, and link `b` has the empty table `copy`.
fn two_links() -> ([Db; 2], Xdb) {
    let source = Db::sqlite();
    let destination = Db::sqlite();
    source.exec("CREATE TABLE t (id integer PRIMARY KEY, name text); INSERT INTO t (id) VALUES (1), (2), (3)");
    destination.exec("CREATE TABLE copy (id integer PRIMARY KEY)");
    let xdb = Xdb::new().link("a", &source).link("b", &destination);
    ([source, destination], xdb)
}

fn as_json(call: Call) -> Call {
    call.args(["--log-format", "json"])
}

fn json_lines(outcome: &Outcome) -> Vec<Value> {
    outcome.stderr.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// Finds the first line whose message has these words, and compares those of its fields that `expected` has.
#[track_caller]
fn assert_line(outcome: &Outcome, words: &str, expected: Value) {
    let lines = json_lines(outcome);
    let line = lines.iter().find(|line| line["message"].as_str().unwrap().contains(words));
    let line = line.unwrap_or_else(|| panic!("no line has {words}\n{outcome}"));
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&line[key], value, "{key} in {line}");
    }
}

#[test]
fn status_lines_name_their_table_or_file() {
    let (_databases, xdb) = two_links();
    for (sql, line) in [
        (COPY, "b.main.copy: 3 rows written in "),
        ("VERIFY b.main.copy AGAINST (SELECT id FROM a.main.t)", "b.main.copy: verified: 3 rows"),
        ("CREATE TABLE b.main.one AS SELECT * FROM a.main.t WHERE id = 1", "b.main.one: 1 row written in "),
        ("CREATE TABLE b.main.old LIKE a.main.t", "created b.main.old"),
        ("COPY (SELECT * FROM a.main.t) TO 'out.csv'", "out.csv: 3 rows written in "),
        ("ARCHIVE FROM a.main.t WHERE id = 2 INTO b.main.old", "a.main.t to b.main.old: 1 row written, 1 deleted"),
    ] {
        xdb.run(sql).ok().stderr_has(line);
    }
    xdb.run(COPY).fails(1, &["b.main.copy: no rows were committed"]);
}

#[test]
fn a_servers_own_write_names_its_table_only_if_that_is_certain() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        db.exec("CREATE TABLE u (id int)");
        let outcome = xdb.run(
            "USE a; INSERT INTO u VALUES (1); INSERT INTO u SELECT id FROM t; UPDATE t SET name = 'x' WHERE id < 3;
             DELETE FROM t WHERE id = 3; DELETE FROM t WHERE id IN (SELECT id FROM u)",
        );
        let expected = "u: 1 row changed on a\nu: 3 rows changed on a\nt: 2 rows changed on a\n\
                        t: 1 row deleted on a\n2 rows deleted on a\n";
        assert_eq!(outcome.ok().stderr, expected);
    }
}

#[test]
fn json_lines_carry_the_run_the_table_and_the_counts() {
    let (_databases, xdb) = two_links();
    let script = format!(
        "{COPY}; COPY (SELECT * FROM a.main.t) TO 'out.csv'; DELETE FROM b.main.copy WHERE id > 1;
         ARCHIVE FROM a.main.t WHERE id = 2 INTO b.main.old"
    );
    let failed = as_json(xdb.script(&script)).run().exits(1);
    let counts = json!({ "rows_read": 3, "rows_written": 3, "rows_skipped": 0, "rows_rejected": 0, "rows_deleted": 0 });
    assert_line(&failed, "3 rows written", counts);
    assert_line(&failed, "3 rows written", json!({ "level": "info", "link": "b", "table": "main.copy" }));
    assert_line(&failed, "out.csv", json!({ "path": "out.csv", "table": null, "rows_written": 3 }));
    assert_line(&failed, "2 rows deleted", json!({ "link": "b", "table": "main.copy", "rows_deleted": 2 }));
    assert!(json_lines(&failed)[0]["seconds"].is_f64(), "{failed}");

    xdb.run("CREATE TABLE b.main.old LIKE a.main.t").ok();
    let resumed = as_json(xdb.script(&script)).arg("--resume").run().ok();
    let names = json!({ "link": "b", "table": "main.old", "source_link": "a", "source_table": "main.t" });
    assert_line(&resumed, "1 deleted", names);
    for outcome in [failed, resumed] {
        assert!(json_lines(&outcome).iter().all(|line| line["run"] == 1), "{outcome}");
    }
}

#[test]
fn each_run_of_a_backfill_has_its_own_id_in_the_log() {
    let (_databases, xdb) = two_links();
    xdb.write("flow.sql", "TASK load; UPDATE a.main.t SET name = 'day ${bizdate}' WHERE id = 1");
    let backfill = xdb.args(["backfill", "-f", "flow.sql", "--from", "2020-01-01", "--to", "2020-01-02", "--verbose"]);
    let outcome = as_json(backfill).with_links().run().ok();
    assert_line(&outcome, "day 2020-01-01", json!({ "level": "debug", "link": "a", "run": 1 }));
    assert_line(&outcome, "day 2020-01-02", json!({ "level": "debug", "link": "a", "run": 2 }));
    assert_line(&outcome, "run 2 succeeded", json!({ "run": 2 }));
    assert_line(&outcome, "bizdate 2020-01-02", json!({ "run": null }));
}

#[test]
fn a_line_of_progress_names_its_table_and_has_the_counts_so_far() {
    let (_databases, xdb) = two_links();
    let mut running = as_json(xdb.sql(&format!("{COPY} OPTIONS (chunk_rows = 1, sleep = '1h')"))).spawn();
    running.wait_for_output("rows/s");
    running.signal(libc::SIGTERM);
    let outcome = running.wait().exits(143);
    assert_line(&outcome, "b.main.copy: 1 row, ", json!({ "run": 1, "table": "main.copy", "rows_written": 1 }));
    assert_line(&outcome, "b.main.copy: committed so far: 1 row written", json!({ "rows_written": 1 }));
}

#[test]
fn a_table_named_by_the_environment_is_hidden_in_the_fields_too() {
    let (_databases, xdb) = two_links();
    let call = xdb.sql("CREATE TABLE b.main.${env:TARGET} AS SELECT * FROM a.main.t").env("TARGET", "private_name");
    as_json(call).run().ok().stderr_has("3 rows written").never_says("private_name");
}

#[test]
fn verbose_logs_each_statement_on_one_line_and_cuts_a_long_one() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        let script = format!("USE a; SELECT id\nFROM t WHERE name = '\x1b[2J'; SELECT length('{}')", "é".repeat(3000));
        xdb.run(&script).ok().never_says("sql on a");
        let outcome = xdb.sql(&script).arg("--verbose").run().ok();
        outcome
            .stderr_has("sql on a: SELECT id\\nFROM t WHERE name = '\\x1b[2J'\n")
            .stderr_has("é… (1,017 more characters)\n");
    }
}

#[test]
fn verbose_shows_no_password_and_no_secret_variable() {
    for db in Db::each(SQL_SERVERS) {
        let xdb = with_three_rows(&db);
        // The second secret lies across the place where a long statement is cut.
        let script = format!(
            "USE a; SELECT 1 FROM t WHERE name = '${{db_password}}';
             SELECT length('{}${{env:API_TOKEN}}');
             SELECT 'postgres://app:Quartz@db/shop' AS url, 1 AS n FROM t WHERE id = 0;
             CREATE NO SUCH THING IDENTIFIED BY 'Quartz'",
            "x".repeat(1979)
        );
        for format in ["text", "json"] {
            let call = xdb.script(&script).args(["--verbose", "--log-format", format]);
            let call = call.args(["--var", "db_password=Zebra's\\9q7w"]).env("API_TOKEN", "Zebra-0123456789");
            let outcome = call.run().exits(1).stderr_has("FROM t WHERE name = ").stderr_has("xxx***");
            outcome
                .stderr_has("app:***@db")
                .stderr_has("BY '***'")
                .never_says("Zebra")
                .never_says("9q7w")
                .never_says("Quartz");
        }
    }
}

#[test]
fn verbose_covers_the_scheduler_a_worker_and_a_datax_job() {
    let (_databases, xdb) = two_links();
    xdb.write("flow.sql", "SCHEDULE '0 1 * * *'; TASK load; UPDATE a.main.t SET name = 'scheduled'");
    let scheduled = as_json(xdb.args(["schedule", "--once", "-f", "flow.sql", "--verbose"])).with_links().run().ok();
    assert_line(&scheduled, "'scheduled'", json!({ "level": "debug", "flow": "flow.sql", "run": 1 }));

    let transfer = format!("{COPY} OPTIONS (on_conflict = 'ignore')");
    xdb.write("plan.json", xdb.args(["plan", "--splits", "1", "-c", &transfer]).with_links().run().ok().stdout);
    let worked = as_json(xdb.args(["work", "plan.json", "--split", "0", "--verbose"])).with_links().run().ok();
    assert_line(&worked, "SELECT id FROM", json!({ "level": "debug", "link": "a" }));
    assert_line(&worked, "3 rows written", json!({ "table": "main.copy", "rows_written": 3 }));

    let Some(db) = Db::new(Engine::Postgres) else { return };
    let url = url::Url::parse(db.url()).unwrap();
    let address = format!("jdbc:postgresql://{}:{}{}", url.host_str().unwrap(), url.port().unwrap(), url.path());
    let connection = json!([{ "jdbcUrl": [address], "querySql": ["SELECT 7 AS from_datax"] }]);
    let reader = json!({ "username": url.username(), "password": url.password(), "connection": connection });
    let content = json!([{
        "reader": { "name": "postgresqlreader", "parameter": reader },
        "writer": { "name": "streamwriter", "parameter": {} },
    }]);
    let job = json!({ "job": { "setting": { "speed": { "channel": 1 } }, "content": content } });
    xdb.write("job.json", job.to_string());
    let outcome = as_json(xdb.args(["datax", "job.json", "--verbose"])).run().ok();
    assert_line(&outcome, "from_datax", json!({ "level": "debug" }));
    assert_line(&outcome, "Rows read", json!({ "run": 2 }));
}
