use serde_json::Value;

use super::{LOG_THE_RUN, Rig, UNLESS_BLOCKED};

const HOOKS: [&str; 4] = ["--on-success", "cat >> good.json", "--on-failure", "cat >> bad.json"];

fn rig() -> Rig {
    let rig = Rig::with_flow(&format!("SCHEDULE '0 1 * * *';\nTASK work; {LOG_THE_RUN}\nTASK gate; {UNLESS_BLOCKED}"));
    rig.db.exec("INSERT INTO blocked VALUES ('2026-03-03')");
    rig
}

fn values(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

#[test]
fn each_run_hands_its_report_to_one_command() {
    let rig = rig();
    let failed = rig.backfill("2026-03-01", "2026-03-05").args(HOOKS).run().exits(3);
    let days: Vec<_> = values(&rig.xdb.read("good.json")).iter().map(|report| report["bizdate"].clone()).collect();
    assert_eq!(days, ["2026-03-01", "2026-03-02"]);
    assert_eq!(values(&rig.xdb.read("bad.json")), [failed.report]);
}

#[test]
fn a_script_that_cannot_start_is_a_failure_and_a_dry_run_is_no_news() {
    let rig = rig();
    rig.xdb.sql("SELECT 1").args(HOOKS).arg("--dry-run").run().ok();
    assert!(!rig.xdb.path("good.json").exists());
    for command in [&["-f"][..], &["schedule", "-f"]] {
        rig.xdb.args(command).arg("missing.sql").args(HOOKS).run().exits(2);
    }
    let reports = values(&rig.xdb.read("bad.json"));
    assert_eq!((reports.len(), &reports[1]["script"], &reports[1]["exit_code"]), (2, &"missing.sql".into(), &2.into()));
}

#[test]
fn a_failing_command_changes_neither_the_exit_code_nor_the_output() {
    let call = rig().xdb.sql("SELECT 1 AS n").args(["--format", "csv", "--on-success", "echo mail is down; exit 7"]);
    call.run().ok().stdout_is("n\n1\n").stderr_has("mail is down").stderr_has("command failed: exit status: 7");
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let rig = rig();
    let failed = rig.schedule("2026-03-04 02:00").args(["--once", "--log-format", "json", "--on-failure", "echo hi"]);
    let failed = failed.run().exits(3);
    let lines: Vec<Value> = failed.stderr.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()), "{failed}");
    assert!(
        lines.iter().any(|line| line["task"] == "work" && line["message"] == "main.log: 1 row changed on a"),
        "{failed}"
    );
    let error = lines.iter().find(|line| line["level"] == "error").unwrap();
    assert_eq!((&error["flow"], &error["line"]), (&"script.sql".into(), &3.into()));
}

#[test]
fn metrics_keep_the_last_success_and_other_scripts() {
    let rig = rig();
    let flag = ["--metrics-file", "xdb.prom"];
    rig.xdb.write("o\"dd.sql", "SELECT 1");
    rig.xdb.args(["-f", "o\"dd.sql"]).args(flag).run().ok();
    rig.backfill("2026-03-02", "2026-03-03").args(flag).run().exits(3);
    let text = rig.xdb.read("xdb.prom");
    for start in [
        "# TYPE xdb_run_success gauge",
        r#"xdb_run_success{script="o\"dd.sql"} 1"#,
        r#"xdb_run_success{script="script.sql"} 0"#,
        r#"xdb_run_exit_code{script="script.sql"} 3"#,
        r#"xdb_last_success_timestamp_seconds{script="script.sql"} "#,
        r#"xdb_task_status{script="script.sql",task="gate","#,
        r#"xdb_task_status{script="script.sql",task="gate",status="failed"} 1"#,
        r#"xdb_task_rows{script="script.sql",task="work",kind="written"} 1"#,
    ] {
        assert_eq!(text.lines().filter(|line| line.starts_with(start)).count(), 1, "{start}\n{text}");
    }
    for path in ["no/such/folder.prom", "."] {
        rig.backfill("2026-03-05", "2026-03-05").args(["--metrics-file", path]).run().fails(2, &["--metrics-file"]);
    }
    assert_eq!(rig.logged_days(), ["03-02", "03-03"]);
}
