//! Which scripts are verbatim, where they run, and what a run of them records.

use std::process::Command;

use super::{LOOKS_LIKE_VARIABLES, load, load_verbatim, output_of};
use crate::support::{Db, Engine, MYSQLS, Xdb};

const HEADERS: [&str; 5] = [
    "-- MySQL dump 10.13  Distrib 8.0.33\n",
    "/*M!999999\\- enable the sandbox mode */ \n-- MariaDB dump 10.19\n",
    "-- phpMyAdmin SQL Dump\r\n",
    "--\n-- PostgreSQL database dump\n--\n",
    "\u{feff}--\n-- PostgreSQL database cluster dump\n--\n-- PostgreSQL database cluster dump complete\n",
];

fn notes() -> Db {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (note text)");
    db
}

#[test]
fn under_a_url_the_header_decides() {
    let db = notes();
    for header in HEADERS {
        load(&db, format!("{header}INSERT INTO t VALUES ('{LOOKS_LIKE_VARIABLES}');")).run().ok();
    }
    assert_eq!(db.rows("SELECT note FROM t"), [LOOKS_LIKE_VARIABLES; HEADERS.len()]);
    db.exec("DELETE FROM t");
    load(&db, "-- nightly\n-- MySQL dump 10.13\nINSERT INTO t VALUES ('$${x}');").run().ok();
    load(&db, "-- nightly\n-- MySQL dump cleanup\nINSERT INTO t VALUES ('$${x}');").run().ok();
    assert_eq!(db.rows("SELECT note FROM t"), ["$${x}", "${x}"]);
    db.exec("DELETE FROM t");
    let insert = "INSERT INTO db.main.t VALUES ('${name}');";
    load(&db, insert).args(["--var", "name=a"]).run().ok();
    load(&db, format!("{}{insert}", HEADERS[0])).args(["--var", "name=b", "--template"]).run().ok();
    assert_eq!(db.rows("SELECT note FROM t"), ["a", "b"]);
}

#[test]
fn without_a_url_a_dump_is_a_template_unless_that_would_change_it_unasked() {
    let db = notes();
    let xdb = Xdb::new().link("a", &db);
    let dump = |note: &str| xdb.script(&format!("{}USE a;\nINSERT INTO t VALUES ('{note}');", HEADERS[0]));
    for note in ["$${price}", "${bizdate}", "${env:HOME}", "$<env:HOME>"] {
        dump(note).run().fails(2, &["script.sql:3:", "--verbatim", "--template"]);
    }
    assert_eq!(db.count("t"), 0);
    dump("plain").run().ok().stderr_has("notice: script.sql is a dump").stderr_has("--verbatim");
    dump("$${price}").arg("--template").run().ok().never_says("--verbatim");
    xdb.script("INSERT INTO t VALUES ('$${price}')").arg("--verbatim").run().ok();
    assert_eq!(db.rows("SELECT note FROM t"), ["plain", "${price}", "$${price}"]);
}

#[test]
fn verbatim_needs_one_link_and_has_none_of_xdbs_statements() {
    let db = notes();
    Xdb::new().sql("SELECT 1").arg("--verbatim").run().fails(2, &["needs one link", "there is none"]);
    Xdb::new().link("a", &db).link("b", &db).sql("SELECT 1").arg("--verbatim").run().fails(2, &["several: a, b"]);
    load_verbatim(&db, "LET a = 1").run().fails(1, &["syntax error"]);
    load_verbatim(&db, "SELECT 1").arg("--template").run().exits(2);
    load_verbatim(&db, "SELECT 1").arg("--resume").run().fails(2, &["--resume does not apply"]);
    load(&db, HEADERS[0]).arg("--resume").run().fails(2, &["--resume does not apply"]);
    load_verbatim(&db, b"INSERT INTO t VALUES ('\xe9')").run().fails(1, &["not UTF-8"]);
    Xdb::new().args(["rnus"]).run().fails(2, &["did you mean runs?"]);
}

#[test]
fn dumps_and_templates_run_in_the_order_given_in_one_session() {
    for db in Db::each(&[Engine::MariaDb, Engine::MySql, Engine::Postgres]) {
        db.exec("CREATE TABLE t (note varchar(9))");
        let names = if db.engine.is_mysql() { "latin1" } else { "'LATIN1'" };
        let xdb = Xdb::new();
        xdb.write(
            "dump.sql",
            [HEADERS[0].as_bytes(), b"SET NAMES ", names.as_bytes(), b"; INSERT INTO t VALUES ('\xe9');"].concat(),
        );
        let after = "INSERT INTO t VALUES ('è'); SELECT * FROM t; ROLLBACK";
        let call = xdb.args([db.url(), "-c", "BEGIN", "-f", "dump.sql", "-c", after, "--format", "csv"]);
        call.run().ok().stdout_is("note\né\nè\n");
        assert_eq!(db.count("t"), 0);
    }
}

#[test]
fn a_dump_is_one_entry_in_the_report_and_the_journal() {
    let db = notes();
    let xdb = Xdb::new().link("a", &db);
    let script = format!("BEGIN;{}COMMIT;", "INSERT INTO t VALUES ('a');".repeat(3000));
    let planned =
        xdb.script(&script).args(["--verbatim", "--dry-run"]).run().ok().stdout_has("Run 3,002 statements on a");
    assert_eq!((&planned.statements()[0]["status"], db.count("t")), (&"planned".into(), 0));
    let done = xdb.script(&script).arg("--verbatim").run().ok().stderr_has("3,002 statements, 3,000 rows written");
    assert_eq!((done.statements().len(), done.total("rows_written")), (1, 3000));
    assert_eq!(xdb.journal().count("steps"), 1);
    xdb.args(["runs", "1"]).run().ok().stdout_has("verbatim script script.sql");
}

#[test]
fn the_dump_of_sqlite_loads() {
    let source = notes();
    source.exec(&format!(
        "CREATE TABLE log (data blob); CREATE TRIGGER logged AFTER INSERT ON t BEGIN INSERT INTO log VALUES (x'00ff'); END;
         INSERT INTO t VALUES ('{LOOKS_LIKE_VARIABLES}'), ('a\n;\\')"
    ));
    let dump = |db: &Db| output_of(Command::new("sqlite3").arg(db.path()).arg(".dump"), b"");
    let copy = Db::sqlite();
    load_verbatim(&copy, dump(&source)).run().ok();
    assert_eq!(dump(&copy), dump(&source));
}

#[test]
fn a_script_of_cql_loads() {
    let Some(db) = Db::new(Engine::Cassandra) else { return };
    let script = format!(
        "USE {}; CREATE TABLE t (id int PRIMARY KEY, note text); // one;
         BEGIN BATCH INSERT INTO t (id, note) VALUES (1, '${{a}}'); INSERT INTO t (id, note) VALUES (2, $$;$$); APPLY BATCH;",
        db.name
    );
    load(db.engine.server_url().unwrap(), script).arg("--verbatim").run().ok();
    assert_eq!(db.rows("SELECT note FROM t WHERE id IN (1, 2)"), ["${a}", ";"]);
}

#[test]
fn use_takes_a_link_first_and_otherwise_a_database() {
    for db in Db::each(MYSQLS) {
        db.exec("CREATE TABLE t (note text); INSERT INTO t VALUES ('server')");
        let local = notes();
        local.exec("INSERT INTO t VALUES ('file')");
        let run =
            |xdb: Xdb, sql: &str| xdb.sql(sql).arg(db.engine.server_url().unwrap()).args(["--format", "csv"]).run();
        let script = format!("USE `{}`; SELECT * FROM t", db.name);
        run(Xdb::new(), &script).ok().stdout_is("note\nserver\n");
        run(Xdb::new().link(&db.name, &local), &script).ok().stdout_is("note\nfile\n");
        run(Xdb::new().link("local", &local), "USE locla").fails(1, &["locla", "did you mean local?"]);
        run(Xdb::new(), &format!("TASK a ON {}; SELECT 1", db.name)).fails(2, &["there is no link named"]);
    }
}

#[test]
fn quiet_and_no_header_leave_only_the_rows() {
    let db = notes();
    let xdb = Xdb::new();
    let sql = "COPY (SELECT 1 AS n) TO 'out.csv'; SELECT 7 AS seven";
    for (format, rows) in [("csv", "7\n"), ("tsv", "7\n"), ("markdown", "| 7 |\n")] {
        let done = xdb.args([db.url(), "-q", "--no-header", "--format", format, "-c", sql]).run().ok().stdout_is(rows);
        assert_eq!(done.stderr, "");
    }
    assert_eq!(xdb.read("out.csv"), "n\n1\n");
    xdb.args([db.url(), "--no-header", "-c", sql]).run().ok().stderr_has("1 row").stdout_has("7 │").never_says("seven");
    xdb.args([db.url(), "-q", "-c", "SELECT * FROM missing"]).run().fails(1, &["error:", "missing"]);
}
