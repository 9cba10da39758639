//! Secret variables and the environment's values stay out of every message and file.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::resume::{GATE, sqlite_pair};
use crate::support::*;

const SECRET: &str = "Zebra-it's\\9q7w-Quartz";
/// Each way to give it, by the variable's name.
const NAMES: [&str; 2] = ["db_password", "env:API_TOKEN"];

fn with_secret(call: Call, value: &str) -> Call {
    call.args(["--var", &format!("db_password={value}")]).env("API_TOKEN", value)
}

#[track_caller]
fn assert_hidden(text: &str) {
    let lower = text.to_lowercase();
    for part in ["zebra", "quartz", &hex::encode("Zebra"), &hex::encode("Quartz")] {
        assert!(!lower.contains(part), "{part} is in: {text:.3000}");
    }
}

#[track_caller]
fn assert_quiet(outcome: Outcome) -> Outcome {
    assert_hidden(&format!("{}{}{}", outcome.stdout, outcome.stderr, outcome.report));
    outcome
}

fn state_files(xdb: &Xdb) -> Vec<std::path::PathBuf> {
    fs::read_dir(xdb.state_dir()).unwrap().map(|file| file.unwrap().path()).collect()
}

fn stored_text(xdb: &Xdb) -> String {
    state_files(xdb).iter().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()).collect()
}

#[test]
fn a_setting_that_holds_a_secret_is_resumed_without_being_stored() {
    for db in Db::each(SQL_SERVERS) {
        db.exec("CREATE TABLE t (name text)");
        let (set, get) =
            if db.engine.is_mysql() { ("SET @k =", "@k") } else { ("SET app.k =", "current_setting('app.k')") };
        for name in NAMES {
            let gate = Db::sqlite();
            let xdb = Xdb::new().link("a", &db).link("b", &gate);
            let script = format!(
                "LET header = 'Bearer ${{{name}}}'; USE a; {set} '${{header}}'; {GATE}; INSERT INTO t SELECT {get}"
            );
            assert_quiet(with_secret(xdb.script(&script), SECRET).run().exits(1));
            assert_hidden(&stored_text(&xdb));
            gate.exec("CREATE TABLE gate (n int)");
            with_secret(xdb.script(&script), "another-value").arg("--resume").run().stderr_has("had another value");
            assert_eq!(db.count("t"), 0);
            with_secret(xdb.script(&script), SECRET).arg("--resume").run().ok();
            assert_eq!(db.rows("SELECT name FROM t"), [format!("Bearer {SECRET}")]);
            db.exec("DELETE FROM t");
        }
    }
}

#[test]
fn a_password_written_into_a_user_variable_is_not_stored_as_hex() {
    for db in Db::each(MYSQLS) {
        db.exec("CREATE TABLE t (name text)");
        let xdb = Xdb::new().link("a", &db);
        let script = "USE a; SET @password = 'Zebra''s Quartz'; SELECT * FROM gate; INSERT INTO t SELECT @password";
        assert_quiet(xdb.script(script).run().exits(1));
        assert_hidden(&stored_text(&xdb));
        db.exec("CREATE TABLE gate (n int)");
        xdb.script(script).arg("--resume").run().ok();
        assert_eq!(db.rows("SELECT name FROM t"), ["Zebra's Quartz"]);
    }
}

#[test]
fn an_error_that_repeats_a_secret_is_masked_wherever_it_goes() {
    for db in Db::each(ALL_ENGINES) {
        db.exec("CREATE TABLE t (id int PRIMARY KEY)");
        for name in NAMES {
            let xdb = Xdb::new().link("a", &db);
            let flow = format!(
                "TASK one ON a OPTIONS (retries = 1, retry_delay = '1ms'); INSERT INTO t (id) VALUES (1) '${{{name}}}';
                 TASK two AFTER START WHEN (SELECT '${{{name}}}') = 1;"
            );
            let call = xdb.script(&flow).args(["--on-failure", "cat > hook.json", "--metrics-file", "xdb.prom"]);
            assert_quiet(with_secret(call, SECRET).run().fails(1, &["***"]));
            assert_quiet(xdb.args(["runs"]).run().ok().stdout_has("***"));
            assert_quiet(xdb.args(["runs", "1"]).run().ok());
            assert_hidden(&(stored_text(&xdb) + &xdb.read("hook.json") + &xdb.read("xdb.prom")));
        }
    }
}

#[test]
fn plans_and_warnings_mask_a_secret_and_results_do_not() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
    from.numbered(1);
    to.numbered(0);
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    for name in NAMES {
        let run = |sql: &str, flags: &[&str]| with_secret(xdb.sql(sql), SECRET).args(flags).run().ok();
        let copy = format!(
            "LET loud = upper(reverse('${{{name}}}')); {} WHERE name NOT IN ('${{{name}}}', '${{loud}}')",
            copy_sql(&from, &to, "")
        );
        assert_quiet(run(&copy, &["--dry-run"]).stdout_has("'***', /**/E'***'"));
        assert_quiet(run(&copy.replace("INSERT", "EXPLAIN INSERT"), &[]).stdout_has("'***', /**/E'***'"));
        assert_quiet(run(&format!("USE b; SET @k = '${{{name}}}'"), &["--dry-run"]).stdout_has("@k = '***'"));
        assert_quiet(run(&format!("USE a; EXPLAIN SELECT * FROM t WHERE name = '${{{name}}}'"), &[]).stdout_has("***"));
        assert_quiet(run(&format!("USE b; DO CAST('${{{name}}}' AS SIGNED)"), &[]).stderr_has("***"));
        run(&format!("SELECT '${{{name}}}' AS k"), &["--format", "csv"]).stdout_is(&format!("k\n{SECRET}\n"));
    }
}

#[test]
fn the_library_masks_its_errors_and_notices() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    let folder = tempfile::tempdir().unwrap();
    let mut session = xdb::Session::open(Some(folder.path().into())).unwrap();
    session.add_link("a", db.url()).unwrap();
    session.set_variable("db_password", SECRET);
    let error = session.run("USE a; DO CAST('${db_password}' AS SIGNED); DO 1 1 '${db_password}'").unwrap_err();
    assert!(error.to_string().contains("***") && error.report().notices[0].contains("***"));
    assert_hidden(&format!("{error:?}"));
}

#[test]
fn a_plan_file_leaves_a_secret_to_its_workers() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.numbered(5).exec(&format!("UPDATE t SET name = X'{}' WHERE id = 5", hex::encode(SECRET)));
    to.numbered(0);
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    for name in NAMES {
        let sql = format!(
            "USE a; SET @k = '${{{name}}}'; {} WHERE name <> '${{{name}}}' AND @k = '${{{name}}}' AND id <> ${{env:SKIP}}
             OPTIONS (on_conflict = 'ignore')",
            copy_sql(&from, &to, "")
        );
        let plan = xdb.args(["plan", "--splits", "1", "-c", &sql]).with_links().env("SKIP", "4");
        xdb.write("plan.json", assert_quiet(with_secret(plan, SECRET).run().ok()).stderr_has(name).stdout);
        let work = || xdb.args(["work", "plan.json", "--split", "0"]).with_links();
        work().run().fails(2, &[name, "is not set"]);
        with_secret(work(), "another-value").run().fails(2, &[name, "another value"]);
        with_secret(work(), SECRET).run().ok();
        to.assert_numbered(3);
        to.exec("DELETE FROM t");
    }
}

const WINDOW: &str = "LET last = (SELECT max(id) - ${env:DAYS} FROM a.main.t); LET day = '${env:DAY}';
    INSERT INTO b.main.t SELECT * FROM a.main.t WHERE id <= ${last} AND id > ${env:DAYS} - 30; SELECT * FROM b.main.gate;
    DELETE FROM a.main.t WHERE id <= ${last} AND '${day}' = '2031-07-09'";

#[test]
fn the_environment_is_not_stored_and_must_not_change_before_a_resume() {
    let (from, to, xdb) = sqlite_pair(60);
    let call = |days: &str| xdb.script(WINDOW).env("DAYS", days).env("DAY", "2031-07-09");
    call("30").run().fails(1, &["30 rows written"]);
    let unsalted = "624b60c58c9d8bfb6ff1886c2fd605d2";
    let stored = stored_text(&xdb);
    assert!(
        !stored.contains("2031-07-09") && !stored.contains(unsalted),
        "{:?}",
        xdb.journal().rows("SELECT * FROM steps")
    );
    xdb.args(["runs", "1"]).run().ok().stderr_has("env:DAY = ***");
    to.exec("CREATE TABLE gate (n int)");
    from.exec("INSERT INTO t VALUES (100, 'newer')");
    call("10").arg("--resume").run().fails(2, &["DAYS had another value in run 1"]);
    call("30").arg("--resume").run().ok();
    assert_eq!((from.count("t"), to.count("t")), (31, 30));
}

#[test]
fn a_run_with_stored_environment_values_and_unsalted_digests_resumes() {
    let (from, to, xdb) = sqlite_pair(3);
    let script = format!(
        "{} WHERE name <> '${{env:X}}'; {GATE}; UPDATE a.main.t SET name = '${{env:X}}'",
        copy_sql(&from, &to, "")
    );
    xdb.script(&script).env("X", "abc").run().exits(1);
    xdb.journal().exec(
        r#"UPDATE runs SET record = json_set(json_remove(record, '$.environment', '$.attempts', '$.resumed',
               '$.records_writes'), '$.inputs', json('{"env:X": "abc"}'));
           UPDATE steps SET record = json_set(record, '$.values', json('{"env:X": "ba7816bf8f01cfea414140de5dae2223"}'))
           WHERE number = 0"#,
    );
    xdb.args(["runs", "1"]).run().ok().never_says("abc");
    to.exec("CREATE TABLE gate (n int)");
    xdb.script(&script).arg("--resume").run().ok();
    assert_eq!(from.rows("SELECT DISTINCT name FROM t"), ["abc"]);
}

#[test]
fn a_backfill_tells_days_apart_by_their_environment() {
    let (_from, to, xdb) = sqlite_pair(0);
    xdb.write("flow.sql", "INSERT INTO b.main.t SELECT count(*), '${env:SHARD}' FROM b.main.t");
    for shard in ["east", "west", "east"] {
        let args = ["backfill", "-f", "flow.sql", "--from", "2020-01-01", "--to", "2020-01-01"];
        xdb.args(args).with_links().env("SHARD", shard).run().ok();
    }
    assert_eq!(to.rows("SELECT name FROM t ORDER BY id"), ["east", "west"]);
    assert!(!stored_text(&xdb).contains("east"));
}

#[test]
fn only_its_owner_can_read_the_journal() {
    let (_from, _to, xdb) = sqlite_pair(0);
    for _ in 0..2 {
        xdb.run("DELETE FROM b.main.t").ok();
        assert_eq!(state_files(&xdb).len(), 2);
        for file in state_files(&xdb) {
            assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
            fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        }
    }
}

#[test]
fn the_command_that_resumes_hides_a_password_under_any_name() {
    let (from, to, xdb) = sqlite_pair(20);
    let copy = copy_sql(&from, &to, "chunk_rows = 10, sleep = '1h', max_runtime = '10ms'");
    let script = format!("CREATE LINK unused AS 'mysql://app:${{login}}@127.0.0.1:1'; {copy}");
    let stopped = xdb.script(&script).args(["--var", "login=Zebra"]).run();
    assert_quiet(stopped.fails(4, &["login=***", "--resume"]));
}
