//! A load that cannot finish stops, says where, and never exits with 0.

use std::io::Write;

use super::{load, load_verbatim};
use crate::support::{Db, Engine, Proxy, SQL_ENGINES, SQL_SERVERS, Xdb};

fn inserts(ids: std::ops::Range<u32>) -> String {
    ids.map(|id| format!("INSERT INTO t VALUES ({id});\n")).collect()
}

#[test]
fn the_first_error_stops_the_load_at_its_line() {
    for db in Db::each(SQL_ENGINES) {
        db.exec("CREATE TABLE t (id int PRIMARY KEY)");
        let script = format!("-- one\n{}/* two\n*/ INSERT INTO t\nVALUES (7);\n{}", inserts(0..40), inserts(40..50));
        let done =
            load_verbatim(&db, script).run().fails(1, &["dump.sql:43:", "link db", "stopped after 40 statements"]);
        assert_eq!((db.count("t"), done.total("rows_written")), (40, 40));
        assert_eq!(done.statements()[0]["status"], "failed");
    }
}

#[test]
fn a_script_that_ends_inside_a_transaction_is_rolled_back() {
    for db in Db::each(SQL_ENGINES) {
        db.exec("CREATE TABLE t (id int)");
        load_verbatim(&db, format!("BEGIN;\n{}", inserts(0..3))).run().fails(1, &["ended inside a transaction"]);
        assert_eq!(db.count("t"), 0);
    }
}

#[test]
fn a_dump_that_was_cut_short_is_an_error() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (id int)");
    let header = "-- MySQL dump 10.13\n--\n-- Server version\t8.0.33\n";
    load(&db, format!("{header}INSERT INTO t VALUES (1),(2)"))
        .run()
        .fails(1, &["dump.sql:4:", "ends inside a statement"]);
    load(&db, format!("{header}INSERT INTO t VALUES (1),('")).run().fails(1, &["dump.sql:4:", "ends inside a string"]);
    assert_eq!(db.count("t"), 0);
    load(&db, format!("{header}INSERT INTO t VALUES (1);\n")).run().fails(1, &["cut short", "-- Dump completed"]);
    load(&db, format!("{header}INSERT INTO t VALUES (1);\n-- Dump completed on 2026-12-25\n")).run().ok();
    load(&db, format!("{header}{header}-- Dump completed\n")).run().fails(1, &["cut short"]);
}

#[test]
fn compressed_dumps_load_from_files_and_pipes_unless_they_are_cut_short() {
    let script = format!("-- MySQL dump\nBEGIN;\n{}COMMIT;\n", inserts(0..2000));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(script.as_bytes()).unwrap();
    let zstd = zstd::encode_all(script.as_bytes(), 1).unwrap();
    for (name, bytes) in [("dump.sql.gz", gzip.finish().unwrap()), ("dump.sql.zst", zstd)] {
        let db = Db::sqlite();
        db.exec("CREATE TABLE t (id int)");
        let xdb = Xdb::new();
        xdb.write(name, &bytes);
        xdb.args([db.url(), "-f", name]).run().ok();
        xdb.args([db.url()]).stdin(bytes.clone()).run().ok();
        assert_eq!(db.count("t"), 4000);
        xdb.write(name, &bytes[..bytes.len() - 1]);
        xdb.args([db.url(), "--verbatim", "-f", name]).run().fails(1, &[name, "cannot read"]);
    }
}

#[test]
fn a_lost_connection_is_not_reopened() {
    for db in Db::each(SQL_SERVERS) {
        db.exec("CREATE TABLE t (id int)");
        let proxy = Proxy::new(&db);
        proxy.cut_before("SELECT 'cut'", 1);
        let script = format!("{}SELECT 'cut';\n{}", inserts(0..2), inserts(2..4));
        load(&proxy, script)
            .arg("--verbatim")
            .run()
            .fails(1, &["dump.sql:3:", "connection was lost"])
            .never_says("--resume");
        assert_eq!(db.count("t"), 2);
    }
}

#[test]
fn a_signal_ends_the_statement_on_the_server() {
    for db in Db::each(SQL_SERVERS) {
        db.exec("CREATE TABLE t (id int PRIMARY KEY)");
        let rival = db.connect();
        rival.exec("BEGIN; INSERT INTO t VALUES (1)");
        let mut running = load_verbatim(&db, inserts(0..3)).spawn();
        running.wait_until("the first row is in", || db.count("t") == 1);
        running.signal(libc::SIGINT);
        let done = running.wait().fails(130, &["dump.sql:", "interrupted"]).never_says("--resume");
        assert_eq!(done.report["status"], "interrupted");
        rival.exec("ROLLBACK");
        assert_eq!(db.count("t"), 1);
    }
}

#[test]
fn a_read_only_link_stays_read_only() {
    for db in Db::each(SQL_ENGINES) {
        db.exec("CREATE TABLE t (id int)");
        let xdb = Xdb::new();
        xdb.write("xdb.toml", format!("[links.a]\nurl = '{}'\nread_only = true\n", db.url()));
        let unlocking = match db.engine {
            Engine::Postgres => "SET default_transaction_read_only = off",
            Engine::Sqlite => "PRAGMA query_only = off",
            _ => "SET SESSION TRANSACTION READ WRITE",
        };
        xdb.args(["--verbatim", "-c", "SELECT '${a}'"]).run().ok().stdout_has("${a}");
        xdb.args(["--verbatim", "-c", &format!("{unlocking}; INSERT INTO t VALUES (1)")]).run().exits(1);
        assert_eq!(db.count("t"), 0);
    }
}

#[test]
fn a_password_in_a_failed_statement_is_not_shown() {
    for db in Db::each(SQL_SERVERS) {
        let script = "CREATE USER a b IDENTIFIED BY 'hunter2secret';";
        load_verbatim(&db, script).arg("--verbose").run().fails(1, &["sql on db: CREATE USER"]).never_says("hunter2");
    }
}
