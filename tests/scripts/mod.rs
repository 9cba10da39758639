//! Splitting, names and variables, as the servers end up seeing them.

mod command_line;
mod logs;
mod removals;
mod secrets;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Db, Engine, MYSQLS, SQL_ENGINES, Xdb};

/// With the link `a`, whose table `t` has the ids 1 to 3.
pub fn with_three_rows(db: &Db) -> Xdb {
    db.exec("CREATE TABLE t (id int PRIMARY KEY, name varchar(100)); INSERT INTO t (id) VALUES (1), (2), (3)");
    Xdb::new().link("a", db)
}

#[test]
fn a_variable_in_a_string_is_the_same_text_everywhere() {
    let value = "D:\\new\\it's \"${x}\"; -- \\";
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        let table = db.table("a", "t");
        let mode = if db.engine.is_mysql() { "SET sql_mode = 'NO_BACKSLASH_ESCAPES';" } else { "" };
        let script = format!(
            "UPDATE {table} SET name = '${{p}}' WHERE id = 1;
             USE a; UPDATE t SET name = '$<p>' WHERE id = 2;
             {mode} UPDATE t SET name = '${{env:P}}' WHERE id = 3"
        );
        xdb.script(&script).args(["--var", &format!("p={value}")]).env("P", value).run().ok();
        assert_eq!(db.rows("SELECT name FROM t"), [value; 3]);
    }
}

#[test]
fn an_unquoted_variable_is_one_number() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        for value in ["id=1 OR 1=1", "id=id"] {
            let call = xdb.sql("USE a; DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = ${id}");
            call.args(["--var", value]).run().fails(2, &["must be a number"]);
        }
        assert_eq!(db.count("t"), 3);
        let call = xdb.sql("USE a; SELECT 5-${n} AS n FROM t WHERE id!=${n} LIMIT ${one}");
        call.args(["--var", "n=-1", "--var", "one=1", "--format", "csv"]).run().ok().stdout_is("n\n6\n");
    }
}

#[test]
fn a_fault_in_the_last_statement_stops_the_first() {
    let db = Db::sqlite();
    let xdb = with_three_rows(&db);
    for (last, words) in [
        ("SELECT ${dyas}", ["script.sql:3:8", "did you mean days?"]),
        ("SELECT * FROM aa.main.t", ["script.sql:3:15", "did you mean a?"]),
        ("LET x 1", ["script.sql:3:7", "expected '='"]),
        ("SET xdb.chanels = 2", ["script.sql:3:9", "channels"]),
        ("SELECT 'open", ["script.sql:3:8", "never closed"]),
    ] {
        xdb.script(&format!("DELETE FROM a.main.t;\n\n{last};")).args(["--var", "days=1"]).run().fails(2, &words);
    }
    assert_eq!(db.count("t"), 3);
}

#[test]
fn a_dollar_quoted_body_is_one_statement() {
    // PostgreSQL 11 has no `BEGIN ATOMIC`.
    let Some(db) = Db::new(Engine::Postgres18) else { return };
    let script = "USE a; DO $a$ BEGIN UPDATE t SET name = $b$x;${y}$b$; END $a$;
                  CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END;";
    assert_eq!(with_three_rows(&db).script(script).run().ok().statements().len(), 3);
    assert_eq!(db.rows("SELECT DISTINCT name, f() FROM t"), ["x;${y}|2"]);
}

#[test]
fn delimiter_keeps_a_procedure_whole() {
    for db in Db::each(MYSQLS) {
        let xdb = with_three_rows(&db);
        let procedure = db.table("a", "p");
        for (start, remaining) in [("", 1), ("USE a;", 0)] {
            let script = format!(
                "{start}\nDELIMITER $$\nDROP PROCEDURE IF EXISTS {procedure}$$
                 CREATE PROCEDURE {procedure}() BEGIN DELETE FROM t LIMIT 1; DELETE FROM t LIMIT 1; END$$
                 DELIMITER ;\nCALL {procedure}();"
            );
            xdb.script(&script).run().ok();
            assert_eq!(db.count("t"), remaining);
        }
    }
}

#[test]
fn a_trigger_body_is_one_statement() {
    for start in ["", "USE a;"] {
        let db = Db::sqlite();
        let script = format!(
            "{start} CREATE INDEX i ON a.main.t (name);
             CREATE TRIGGER g AFTER INSERT ON a.main.t BEGIN DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = 2; END;
             INSERT INTO a.main.t (id) VALUES (4)"
        );
        with_three_rows(&db).script(&script).run().ok();
        assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["3", "4"]);
    }
}

#[test]
fn a_versioned_comment_is_code() {
    for db in Db::each(MYSQLS) {
        let output = Xdb::new().link("a", &db).csv("USE a; /*!50000 SET @n=3 */; SELECT @n; -- isn't; code");
        assert_eq!(output, "@n\n3\n");
    }
}

#[test]
fn text_that_the_server_would_split_differently_never_reaches_it() {
    for db in Db::each(MYSQLS) {
        let xdb = with_three_rows(&db);
        let delete = format!("DELETE FROM {} # old; DELETE FROM {0}\n WHERE id = 1", db.table("a", "t"));
        xdb.run(&delete).fails(2, &["comment", "USE the link first"]);
        assert_eq!(db.count("t"), 3);
        xdb.run(&format!("USE a; {delete}")).ok();
        assert_eq!(db.count("t"), 2);
    }
}

#[test]
fn a_script_from_windows_runs_as_the_clean_one() {
    for db in Db::each(SQL_ENGINES) {
        let table = format!("`链接`.\"{}\".`订单`", db.schema());
        let script = format!(
            "\u{feff}-- 注释\r\ncreate link 链接 as '{}';\r\ncreate table {table} (`名称` varchar(9));\r\n\
             insert into {table}\r\nvalues ('一\r\n二')",
            db.url()
        );
        Xdb::new().script(&script).run().ok();
        assert_eq!(db.value("SELECT 名称 FROM 订单"), "一\n二");
    }
}

#[test]
fn a_failed_copy_holds_back_the_delete() {
    for db in Db::each(SQL_ENGINES) {
        let copy = Db::sqlite();
        let table = db.table("a", "t");
        copy.exec("CREATE TABLE t (id int CHECK (id < 3))");
        let script = format!("INSERT INTO b.main.t SELECT `id` FROM {table}; DELETE FROM {table}");
        with_three_rows(&db).link("b", &copy).run(&script).fails(1, &["CHECK"]);
        assert_eq!((db.count("t"), copy.count("t")), (3, 0));
    }
}

#[test]
fn optimizing_a_missing_table_fails() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = with_three_rows(&db);
        xdb.run(&format!("OPTIMIZE TABLE {}", db.table("a", "t"))).ok();
        xdb.run(&format!("OPTIMIZE TABLE {}", db.table("a", "absent"))).fails(1, &["absent"]);
    }
}

#[test]
fn a_closed_pipe_ends_an_endless_query_quietly() {
    let endless = "USE a; WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
    let mut call = Xdb::new().link("a", "sqlite::memory:").sql(endless).args(["--format", "csv"]);
    let mut child = call.command().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    crate::support::wait_until("xdb ends", || child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    assert_eq!((&*first, output.status.code(), &*String::from_utf8_lossy(&output.stderr)), ("i", Some(141), ""));
}

#[test]
fn a_short_name_is_never_created_or_called_on_another_link() {
    let Some((here, there)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    there.exec("CREATE TABLE t (id int); CREATE TABLE log (id int)");
    let xdb = with_three_rows(&here).link("b", &there);
    let log = there.table("b", "log");
    let trigger = format!("CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW INSERT INTO {log} VALUES (new.id)");
    for sql in [
        trigger.clone(),
        format!("CREATE PROCEDURE p() DELETE FROM {log}"),
        format!("CALL p((SELECT max(id) FROM {log}))"),
        format!("SELECT * INTO kept FROM {log}"),
    ] {
        xdb.run(&format!("USE a; {sql}")).fails(2, &["links a and b"]);
    }
    xdb.run(&format!("USE b; {trigger}; USE a; CREATE PROCEDURE {}() DELETE FROM log", there.table("b", "p"))).ok();
    there.exec("INSERT INTO t VALUES (1)");
    assert_eq!(there.count("log"), 1);
}

#[test]
fn a_write_beside_the_open_transaction_is_pointed_out() {
    let here = Db::sqlite();
    let there = Db::sqlite();
    there.exec("CREATE TABLE t (id int)");
    let xdb = with_three_rows(&here).link("b", &there);
    xdb.run("USE a; BEGIN; DELETE FROM b.main.t; ROLLBACK").ok().stderr_has("commits at once on b");
    xdb.run("USE a; BEGIN; SELECT * FROM b.main.t; DELETE FROM t; ROLLBACK").ok().never_says("commits at once");
}
