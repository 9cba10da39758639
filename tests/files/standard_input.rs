//! `read_csv('-')`.

use std::io::Write;

use crate::support::*;

const ROWS: &str = "id;price;day\r\n1;1.5;2026-01-02\r\n2;2.25;\r\n";
const LOAD: &str = "INSERT INTO a.main.t SELECT * FROM read_csv('-')";

fn table() -> (Db, Xdb) {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (id int, code text)");
    let xdb = Xdb::new().link("a", &db);
    (db, xdb)
}

#[test]
fn a_load_keeps_the_text_and_names_a_bad_line() {
    let (db, xdb) = table();
    xdb.sql(LOAD).stdin("id,code\n1,007\n2,x,y\n").run().fails(1, &["standard input, line 3"]);
    xdb.sql(LOAD).stdin("Report\nid,code\n1,a\n").run().fails(1, &["read_csv('-', skip_rows => 1)"]);
    xdb.sql(LOAD).stdin("").run().fails(1, &["standard input is empty"]);
    xdb.sql(LOAD).stdin("id,code\n1,007\n").run().ok();
    assert_eq!(db.rows("SELECT * FROM t"), ["1|007"]);
}

#[test]
fn every_read_gives_what_a_file_would() {
    let xdb = Xdb::new();
    xdb.write("x.csv", ROWS);
    let script = "DESCRIBE read_csv('${f}');
        LET n = (SELECT count(*) FROM read_csv('${f}'));
        SELECT a.id, a.price + b.price + ${n} AS total FROM read_csv('${f}') a JOIN read_csv('${f}') b USING (id) ORDER BY 1";
    let run = |file: &str| xdb.sql(script).args(["--format", "csv", "--var", file]).stdin(ROWS).run().ok();
    run("f=-").stdout_is(&run("f=x.csv").stdout).stdout_has("id,total\n1,5.00\n2,6.50\n");
}

#[test]
fn json_lines_and_compressed_input_are_read_and_parquet_is_refused() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(b"{\"n\": 7}\n").unwrap();
    let xdb = Xdb::new();
    let call = xdb.sql("SELECT n + 1 AS m FROM read_jsonl('-', compression => 'gzip')").args(["--format", "csv"]);
    call.stdin(encoder.finish().unwrap()).run().ok().stdout_is("m\n8\n");
    xdb.run("SELECT * FROM read_parquet('-')").fails(2, &["save it as a file"]);
    xdb.run("SELECT * FROM '-'").fails(2, &["write read_csv('-')"]);
}

#[test]
fn a_script_from_standard_input_cannot_read_rows_there() {
    let (db, xdb) = table();
    let script = format!("INSERT INTO a.main.t VALUES (1, 'x'); {LOAD}");
    for args in [&[][..], &["-f", "-"]] {
        xdb.args(args).with_links().stdin(script.clone()).run().fails(2, &["the script itself came from there"]);
    }
    assert_eq!(db.count("t"), 0);
}

#[test]
fn a_run_resumes_only_with_the_input_that_it_had() {
    let (db, xdb) = table();
    let script = format!("{LOAD}; INSERT INTO a.main.log VALUES (1)");
    let resume = |rows: &str| xdb.sql(&script).arg("--resume").stdin(rows).run();
    let first = "id,code\n1,a\n2,b\n";
    let reordered = "id,code\n2,b\n1,a\n";
    xdb.sql(&script).stdin(first).run().fails(1, &["no such table"]);
    db.exec("CREATE TABLE log (n int)");
    resume(reordered).fails(2, &["standard input is not the same as in run 1"]);

    // A later load of other rows does not hide the unfinished run.
    xdb.sql(&script).stdin("id,code\n3,c\n").run().ok();
    resume(reordered).fails(2, &["standard input is not the same as in run 1"]);
    resume(first).ok().stderr_has("resuming run 1");
    assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["1", "2", "3"]);
    assert_eq!(db.count("log"), 2);
}

#[test]
fn a_chunked_load_that_stopped_does_not_write_its_rows_twice() {
    let (db, xdb) = table();
    db.exec("CREATE TRIGGER stop BEFORE INSERT ON t WHEN new.id = 3 BEGIN SELECT raise(ABORT, 'not yet'); END");
    let script = format!("{LOAD} OPTIONS (chunk_rows = 2)");
    let rows = "id,code\n1,a\n2,b\n3,c\n";
    xdb.sql(&script).stdin(rows).run().fails(1, &["not yet"]);
    db.exec("DROP TRIGGER stop");
    xdb.sql(&script).arg("--resume").stdin(rows).run().fails(1, &["cannot resume"]);
    assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["1", "2"]);
}
