//! The command line, the config, and the statements that work alike on every link.

use super::with_three_rows;
use crate::support::{Db, Engine, SQL_ENGINES, SQL_SERVERS, Xdb};

const MEMORY: [&str; 4] = ["--link", "m=sqlite::memory:", "--format", "csv"];

#[test]
fn scripts_run_in_the_order_given_or_from_standard_input() {
    let xdb = Xdb::new();
    xdb.write("two.sql", "SELECT 2 AS b");
    let call = xdb.args(["-c", "USE m; SELECT 1 AS a", "-f", "two.sql", "-c", "SELECT 3 AS c"]);
    call.args(MEMORY).run().ok().stdout_is("a\n1\nb\n2\nc\n3\n");
    xdb.args(MEMORY).stdin("USE m; SELECT 4 AS d").run().ok().stdout_is("d\n4\n");
    xdb.args(["-f", "absent.sql"]).run().fails(2, &["absent.sql"]);
}

#[test]
fn var_wins_over_let_and_let_over_the_config() {
    let xdb = Xdb::new();
    xdb.write("xdb.toml", "[links.c]\nurl = 'sqlite::memory:'\n[vars]\na = 1\nb = 1\nc = 1.10\n");
    let script = "LET a = 2; LET b = 1 + 1; USE c; SELECT '${a} ${b} ${c}' AS v";
    xdb.args(["-c", script, "--var", "a=3", "--format", "csv"]).run().ok().stdout_is("v\n3 2 1.10\n");
}

#[test]
fn a_fault_in_the_config_names_its_line() {
    let xdb = Xdb::new();
    xdb.write("other.toml", "[links.c]\nurl = 'mysql://u:s3cret@127.0.0.1:1/d'\nreadonly = true\n");
    let call = xdb.args(["--config", "other.toml", "-c", "SHOW LINKS"]);
    call.run().fails(2, &["other.toml:3", "read_only"]).never_says("s3cret");
}

#[test]
fn the_clock_is_the_runs_own() {
    let script = "LET cutoff = current_date - INTERVAL '${days}' DAY; USE m; SELECT '${bizdate} ${cutoff}' AS v";
    let call = Xdb::new().args(["-c", script, "--var", "days=30"]).args(MEMORY);
    let call = call.args(["--now", "2026-12-24T17:00:00Z", "--time-zone", "Asia/Shanghai"]);
    call.run().ok().stdout_is("v\n2026-12-24 2026-11-25\n");
    Xdb::new().sql("SHOW LINKS").args(["--time-zone", "Mars/Base"]).run().fails(2, &["Mars/Base"]);
}

#[test]
fn formats_tell_null_from_the_empty_string() {
    let xdb = Xdb::new().link("m", "sqlite::memory:");
    let print =
        |format| xdb.sql("USE m; SELECT NULL AS a, '' AS b, 1 AS c").args(["--format", format]).run().ok().stdout;
    let row = serde_json::json!({"a": null, "b": "", "c": 1});
    assert_eq!(print("csv"), "a,b,c\n,\"\",1\n");
    assert_eq!(print("jsonl").parse::<serde_json::Value>().unwrap(), row);
    assert_eq!(print("json").parse::<serde_json::Value>().unwrap(), serde_json::json!([row]));
}

#[test]
fn the_report_has_each_statement_up_to_the_failure() {
    let db = Db::sqlite();
    let script = "USE a;\nDELETE FROM t WHERE id < 3;\n\nSELECT * FROM absent;\nDELETE FROM t;";
    let outcome = with_three_rows(&db).script(script).run().fails(1, &["script.sql:4:1", "link a", "absent"]);
    let summary = |it: &serde_json::Value| format!("{} {} {}", it["line"], it["status"], it["rows_deleted"]);
    let statements: Vec<_> = outcome.statements().iter().map(summary).collect();
    assert_eq!(statements, ["1 \"ok\" 0", "2 \"ok\" 2", "4 \"failed\" 0"]);
    assert_eq!((&outcome.report["status"], db.count("t")), (&"failed".into(), 1));
}

#[test]
fn a_false_assertion_exits_3() {
    let db = Db::sqlite();
    let xdb = with_three_rows(&db);
    xdb.run("ASSERT (SELECT count(*) FROM a.main.t) = 3").ok();
    xdb.run("ASSERT 1 = 2, 'too few'; DELETE FROM a.main.t").fails(3, &["too few"]);
    assert_eq!(db.count("t"), 3);
}

#[test]
fn a_dry_run_and_explain_show_the_sql_and_write_nothing() {
    for db in Db::each(SQL_ENGINES) {
        let copy = Db::sqlite();
        let table = db.table("a", "t");
        let xdb = with_three_rows(&db).link("b", &copy);
        let create = format!("CREATE TABLE b.main.t AS SELECT id FROM {table} WHERE id > 1");
        let query = format!("SELECT id FROM {}.t WHERE id > 1", db.schema());
        let outcome = xdb.sql(&format!("{create}; DELETE FROM {table}")).arg("--dry-run").run().ok();
        outcome.stdout_has(&query).stdout_has(&format!("DELETE FROM {}.t", db.schema())).stdout_has("ARCHIVE");
        assert!(xdb.csv(&format!("EXPLAIN {create}; EXPLAIN DELETE FROM {table}")).contains(&query));
        assert_eq!((db.count("t"), copy.count("sqlite_master")), (3, 0));
    }
}

#[test]
fn no_password_is_shown() {
    for db in Db::each(SQL_SERVERS) {
        let scheme = db.url().split(':').next().unwrap();
        let address = db.url().rsplit('@').next().unwrap();
        let link = format!("CREATE LINK a AS '{scheme}://nobody:s3c@r/e#t@{address}'");
        for (rest, code) in [("; SHOW LINKS", 0), ("; USE a; SELECT 1", 1), (" OPTIONS (typo = 1)", 2), (" typo", 2)] {
            Xdb::new().run(&format!("{link}{rest}")).exits(code).never_says("s3c").never_says("e#t");
        }
    }
}

#[test]
fn a_read_only_link_refuses_writes() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        let start = format!("CREATE LINK r AS '{}' OPTIONS (read_only = true); USE r;", db.url());
        assert_eq!(xdb.csv(&format!("{start} SELECT count(*) AS n FROM t")), "n\n3\n");
        for write in
            ["DELETE FROM t", "DROP TABLE t", &format!("INSERT INTO t (id) SELECT id + 3 FROM {}", db.table("a", "t"))]
        {
            let outcome = xdb.run(&format!("{start} {write}")).stderr_has("link r");
            assert_ne!(outcome.code, 0, "{outcome}");
        }
        assert_eq!(db.count("t"), 3);
    }
}

#[test]
fn only_a_committed_transaction_lasts() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        xdb.run("USE a; BEGIN; DELETE FROM t").fails(1, &["inside a transaction"]);
        xdb.run("USE a; BEGIN; DELETE FROM t; ROLLBACK; BEGIN; DELETE FROM t WHERE id = 1; COMMIT").ok();
        assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["2", "3"]);
    }
}

#[test]
fn show_and_describe_have_the_same_columns_on_every_link() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        assert!(xdb.csv("SHOW LINKS").starts_with("link,kind,url,read_only\na,"));
        let databases = xdb.csv("SHOW DATABASES FROM a");
        assert!(databases.starts_with("database\n") && databases.lines().any(|line| line == db.schema()));
        assert_eq!(xdb.csv(&format!("SHOW TABLES FROM a.{}", db.schema())), "table,kind\nt,table\n");
        let columns = xdb.csv(&format!("DESCRIBE {}", db.table("a", "t")));
        assert!(columns.starts_with("column,type,nullable,key,default,extra\nid,") && columns.contains(",primary,"));
    }
}

#[test]
fn a_password_is_neither_echoed_by_a_server_nor_kept_from_a_variable() {
    for db in Db::each(&[Engine::Postgres, Engine::Cassandra]) {
        let xdb = Xdb::new().link("a", &db);
        let script =
            "LET url = 'mysql://app:s3cr3t@db/shop'; LET secret = 's3cr3t'; USE a; CREATE ROLE PASSWORD 's3cr3t'";
        xdb.script(script).run().fails(1, &["link a"]).never_says("s3cr");
        let journal = std::fs::read(xdb.state_dir().join("journal.db")).unwrap();
        assert!(!journal.windows(4).any(|bytes| bytes == b"s3cr"));
    }
}

#[test]
fn a_config_can_come_through_a_pipe() {
    let call = Xdb::new().args(["--config", "/dev/stdin", "--format", "csv", "-c", "SELECT ${n} AS n"]);
    call.stdin("vars.n = 7").run().ok().stdout_is("n\n7\n");
}
