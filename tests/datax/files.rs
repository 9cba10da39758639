//! txtfilereader and txtfilewriter.

use std::io::{Read, Write};

use serde_json::json;

use super::{Job, figure};
use crate::support::{Db, Engine};

const HEADER: &str = "id;day;name;paid;price\n";

fn orders() -> Option<Db> {
    let db = Db::new(Engine::Postgres)?;
    db.exec("CREATE TABLE t (id int, name text, day date, paid bool, price numeric, origin text)");
    Some(db)
}

#[test]
fn typed_fields_of_several_files_reach_a_table() {
    let Some(db) = orders() else { return };
    let job = Job::new("txtfile-to-postgresql").writing(&db);
    job.xdb.write(
        "in/a.csv",
        format!("{HEADER}1;24.12.2026;\"a;\"\"b\"\"\";TRUE;1.10\n\n2.9;\\N; 世界 ;false;\\N;extra\n"),
    );
    job.xdb.write(
        "in/deeper/[b].csv",
        format!("\u{feff}{HEADER}3;01.01.2026;;true;0\r\nx;01.01.2026;c;true;0\r\n5;01.01.2026\r\n"),
    );
    job.xdb.write("in/empty.csv", "");
    job.xdb.write("in/other.txt", "not read");
    let done = job.both_ways(|_| {
        assert_eq!(
            db.rows("SELECT * FROM t ORDER BY id"),
            ["1|a;\"b\"|2026-12-24|t|1.10|file", "2|世界|NULL|f|NULL|file", "3||2026-01-01|t|0|file"]
        );
        db.exec("DELETE FROM t");
    });
    assert_eq!([figure(&done, "Rows read"), figure(&done, "Rows failed")], ["5", "2"]);
    job.reader("path", json!("in/*.tsv")).run().fails(1, &["reader.parameter.path: no file matches"]);
}

#[test]
fn a_compressed_file_in_another_encoding_is_read_as_text() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&encoding_rs::GBK.encode("007,你好\n# note\n,'a,b'\n").0).unwrap();
    let parameter = json!({
        "path": "in", "column": ["*"], "encoding": "GBK", "compress": "gzip",
        "csvReaderConfig": {"useComments": true, "textQualifier": "'"},
    });
    let job = Job::new("stream-to-stream")
        .set("/job/content/0/reader", json!({"name": "txtfilereader", "parameter": parameter}));
    job.xdb.write("in/part", gzip.finish().unwrap());
    job.both_ways(|done| assert_eq!(done.stdout, "007\t你好\n\ta,b\n"));
}

fn export() -> Option<(Db, Job)> {
    let db = Db::new(Engine::MariaDb)?;
    db.exec(
        "CREATE TABLE t (id int PRIMARY KEY, name text, created datetime(6));
         INSERT INTO t VALUES (1, ' a,\"b\"\r\nc ', '2026-12-24 10:30:00.123456'), (2, NULL, NULL), (3, 'null', NULL)",
    );
    let job = Job::new("mysql-to-txtfile").reading(&db);
    Some((db, job))
}

/// What is in each of the writer's files.
fn written(job: &Job) -> Vec<Vec<u8>> {
    let names = job.files("out/day").into_iter().filter(|name| name.starts_with("orders__"));
    names.map(|name| std::fs::read(job.xdb.path(&format!("out/day/{name}"))).unwrap()).collect()
}

#[test]
fn csv_keeps_every_value_and_each_mode_treats_earlier_files_in_its_way() {
    let Some((_db, job)) = export() else { return };
    let expected = "id,name,created\n1,\" a,\"\"b\"\"\r\nc \",2026/12/24 10:30\n2,\\N,\\N\n3,null,\\N\n".as_bytes();
    job.both_ways(|_| {
        assert_eq!(written(&job), [expected]);
        assert!(!job.xdb.path("out/day/orders.old").exists());
        job.xdb.write("out/day/orders.old", "");
        job.xdb.write("out/day/other", "");
    });
    let job = job.writer("writeMode", json!("append"));
    job.run().ok();
    let job = job.writer("writeMode", json!("nonConflict"));
    job.run().fails(1, &["orders"]);
    assert_eq!(written(&job), [expected, expected]);
    assert!(job.xdb.path("out/day/other").exists());
}

#[test]
fn plain_text_does_not_let_the_word_null_pass_for_null() {
    let Some((db, job)) = export() else { return };
    db.exec("UPDATE t SET name = '世界' WHERE id = 1");
    let parameter = json!({"path": "out/day", "fileName": "orders", "writeMode": "append", "fieldDelimiter": "||", "compress": "gzip", "encoding": "GBK"});
    let job = job.set(super::WRITER, parameter);
    assert_eq!(figure(&job.run().ok(), "Rows failed"), "1");
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(written(&job)[0].as_slice()).read_to_end(&mut bytes).unwrap();
    assert_eq!(encoding_rs::GBK.decode(&bytes).0, "1||世界||2026-12-24 10:30:00.123456\n2||null||null\n");
    assert_eq!(job.rejects()[0]["row"]["id"], 3);
}

/// Reads the folder `in`, and prints its rows.
fn from_folder() -> Job {
    let reader = json!({"name": "txtfilereader", "parameter": {"path": "in", "column": ["*"]}});
    Job::new("stream-to-stream").set("/job/content/0/reader", reader)
}

#[test]
fn what_a_killed_writer_left_in_a_folder_is_not_read() {
    let job = from_folder();
    job.xdb.write("in/part", "1,a\n");
    job.xdb.write("in/.xdb-abc123.partial", "1,a\n");
    job.run().ok().stdout_is("1\ta\n");
}

#[test]
fn truncate_does_not_delete_the_files_that_the_job_reads() {
    let parameter = json!({"path": "./in/", "fileName": "part", "writeMode": "truncate"});
    let job = from_folder().set("/job/content/0/writer", json!({"name": "txtfilewriter", "parameter": parameter}));
    job.xdb.write("in/part1", "1,a\n");
    job.xdb.write("in/part2", "2,b\n");
    job.run().fails(1, &["writeMode", "would delete in/part1"]);
    assert_eq!(job.files("in"), ["part1", "part2"]);
}
