//! `COPY … TO`.

use std::os::unix::fs::PermissionsExt;

use super::listing;
use crate::support::*;

#[test]
fn any_text_reads_back_in_every_notation() {
    const PIECES: [&str; 16] =
        ["", ",", ";", "|", "\t", "\"", "'", "\\", "\\N", "\n", "\r", " ", "n", "中", "\u{feff}", "NULL"];
    let mut random = fastrand::Rng::with_seed(6);
    let mut text = || {
        format!(
            "'{}'",
            (0..random.usize(..4)).map(|_| PIECES[random.usize(..16)]).collect::<String>().replace('\'', "''")
        )
    };
    let rows: Vec<_> = (0..300).map(|_| format!("({}, {})", text(), text())).collect();
    let db = Db::sqlite();
    db.exec(&format!(
        "CREATE TABLE t (a text, b text); CREATE TABLE u (a text, b text); INSERT INTO t VALUES (NULL, ''), {}",
        rows.join(", ")
    ));
    let xdb = Xdb::new().link("a", &db);
    for options in [
        "header = true",
        "delimiter = '，', null = 'NULL', encoding = 'gb18030'",
        "delimiter = '\\t', quote = '', escape = '\\', null = '\\N'",
        "delimiter = '|', quote = '''', escape = '\\'",
    ] {
        for columns in ["a, b", "a"] {
            let reading = format!("read_csv('f.csv', {})", options.replace(" = ", " => "));
            xdb.run(&format!("COPY (SELECT {columns} FROM a.main.t) TO 'f.csv' OPTIONS ({options}); INSERT INTO a.main.u ({columns}) SELECT * FROM {reading}")).ok();
            let show = |table| db.cells(&format!("SELECT {columns} FROM {table} ORDER BY rowid"));
            assert_eq!(show("u"), show("t"), "{options}");
            db.exec("DELETE FROM u");
        }
    }
}

#[test]
fn no_cell_for_a_spreadsheet_is_a_formula() {
    let xdb = Xdb::new();
    let cells = "'=1+1' AS \"@a\", ' +x' AS b, '007' AS c, -5 AS d, 1234567890123456789 AS e, 'x;=1' AS f, '中' AS g, NULL AS h";
    xdb.run(&format!("COPY (SELECT {cells}) TO 'f.csv' OPTIONS (spreadsheet = true)")).ok().stderr_has("apostrophe: 5");
    assert_eq!(
        xdb.read("f.csv"),
        "\u{feff}'@a,b,c,d,e,f,g,h\r\n'=1+1,' +x,'007,-5,'1234567890123456789,\"x;=1\",中,\r\n"
    );
}

#[test]
fn a_value_that_the_file_cannot_hold_is_a_bad_row() {
    let xdb = Xdb::new();
    let copy = "COPY (SELECT * FROM (VALUES (1, '中'), (2, '😀,')) t (id, v)) TO 'f.csv' OPTIONS";
    xdb.run(&format!("{copy} (encoding = 'gbk')")).fails(1, &["row 2 (id = 2)", "column v", "GBK lacks"]);
    xdb.run(&format!("{copy} (quote = '')")).fails(1, &["column v", "delimiter"]);
    assert_eq!(listing(&xdb, ""), [""; 0]);
    let done = xdb
        .run(&format!(
            "{copy} (encoding = 'gbk', max_errors = 1, force_quote = true, line_end = '\\r\\n', header = false)"
        ))
        .ok();
    assert_eq!((done.total("rows_written"), done.total("rows_rejected")), (1, 1));
    assert_eq!(std::fs::read(xdb.path("f.csv")).unwrap(), b"\"1\",\"\xd6\xd0\"\r\n");
}

#[test]
fn a_lost_source_leaves_the_earlier_file_alone() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    for name in ["f.csv", "f.jsonl.gz", "f.parquet"] {
        let proxy = Proxy::new(&db);
        proxy.cut_after_bytes(1_000_000);
        let xdb = Xdb::new().link("a", &proxy);
        xdb.write(name, "earlier");
        xdb.run(&format!("COPY (SELECT seq, repeat('x', 100) FROM {}) TO '{name}'", db.table("a", "seq_1_to_50000")))
            .exits(1);
        assert!(proxy.sprung());
        assert_eq!((listing(&xdb, ""), xdb.read(name)), (vec![name.to_owned()], "earlier".to_owned()));
    }
}

#[test]
fn a_stopped_export_leaves_no_file_under_its_name() {
    let db = Db::sqlite();
    db.numbered(1000);
    for (signal, drafts) in [(libc::SIGINT, 0), (libc::SIGKILL, 1)] {
        let xdb = Xdb::new().link("a", &db);
        let mut running = xdb.sql("COPY (SELECT * FROM a.main.t) TO 'f.csv' OPTIONS (max_rows_per_second = 1)").spawn();
        running.wait_until("the draft exists", || !listing(&xdb, "").is_empty());
        running.signal(signal);
        assert_ne!(running.wait().code, 0);
        let left = listing(&xdb, "");
        assert!(left.len() == drafts && left.iter().all(|name| name.starts_with(".xdb-")), "{left:?}");
    }
}

#[test]
fn mistakes_are_found_before_anything_is_written() {
    let xdb = Xdb::new();
    for (rest, words) in [
        ("'f.xlsx'", "format = 'csv'"),
        ("'f.csv' OPTIONS (delimeter = ';')", "did you mean delimiter?"),
        ("'f.parquet' OPTIONS (header = true)", "does not apply to writing Parquet"),
        ("'f.csv' OPTIONS (encoding = 'utf-16')", "cannot write it"),
        ("'f.csv' OPTIONS (channels = 2)", "does not apply"),
    ] {
        xdb.run(&format!("COPY (SELECT 1 AS a) TO 'first.csv'; COPY (SELECT 1) TO {rest}")).fails(2, &[words]);
    }
    xdb.run("COPY (SELECT 1) TO 'd/f.csv'").fails(1, &["there is no folder d"]);
    let script = "COPY (SELECT 1 AS a) TO 'f.csv'; SELECT * FROM 'f.csv'";
    xdb.sql(script).arg("--dry-run").run().ok().stdout_has("Write f.csv (CSV)").stdout_has("Deferred");
    assert_eq!(listing(&xdb, ""), [""; 0]);
}

#[test]
fn replacing_keeps_links_and_permissions_and_spares_other_files() {
    let xdb = Xdb::new();
    let private = xdb.write("private.csv", "earlier");
    std::fs::set_permissions(&private, PermissionsExt::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("private.csv", xdb.path("link.csv")).unwrap();
    xdb.run("COPY (SELECT 1 AS a) TO 'link.csv'").ok();
    assert_eq!(
        (xdb.read("private.csv").as_str(), private.metadata().unwrap().permissions().mode() & 0o777),
        ("a\n1\n", 0o600)
    );
    let _socket = std::os::unix::net::UnixListener::bind(xdb.path("socket.csv")).unwrap();
    xdb.run("COPY (SELECT 1) TO 'socket.csv'").fails(1, &["not a file"]);

    xdb.write("d/part_1.csv", "");
    xdb.write("d/other.csv", "");
    let copy = |query: &str, option: &str| xdb.run(&format!("COPY ({query}) TO 'd/part_2.csv' OPTIONS ({option})"));
    copy("SELECT 1", "refuse_prefix = 'd/part'").fails(1, &["d/part_1.csv is already there"]);
    copy("SELECT 1", "replace_prefix = 'd/'").fails(1, &["start of its name"]);
    copy("SELECT 1 / (a - 1) FROM 'link.csv'", "replace_prefix = 'd/part'").fails(1, &["division by zero"]);
    assert_eq!(listing(&xdb, "d"), ["other.csv", "part_1.csv"]);
    copy("SELECT 1", "replace_prefix = 'd/part'").ok();
    assert_eq!(listing(&xdb, "d"), ["other.csv", "part_2.csv"]);
}

#[test]
fn appending_adds_no_second_header_and_joins_no_lines() {
    let xdb = Xdb::new();
    let append = |name: &str| format!("COPY (SELECT 3 AS a) TO '{name}' OPTIONS (append = true)");
    for name in ["f.csv", "f.csv.gz"] {
        xdb.run(&append(name)).ok();
        xdb.run(&append(name)).ok();
        xdb.run(&format!("COPY (SELECT * FROM '{name}') TO 'back.csv'")).ok();
        assert_eq!(xdb.read("back.csv"), "a\n3\n3\n");
    }
    xdb.write("f.csv", "a\n1");
    xdb.run(&append("f.csv")).fails(1, &["f.csv", "no line break"]);
    assert_eq!(xdb.read("f.csv"), "a\n1");
}

#[test]
fn appending_does_not_drop_what_another_writer_added_meanwhile() {
    let xdb = Xdb::new();
    let path = xdb.write("out/f.csv", "1\n");
    // An append publishes only once it has this lock.
    let folder = std::fs::File::open(xdb.path("out")).unwrap();
    folder.lock().unwrap();
    let mut running = xdb.sql("COPY (SELECT 3 AS a) TO 'out/f.csv' OPTIONS (append = true)").spawn();
    running.wait_until("the draft is there", || listing(&xdb, "out").len() == 2);
    std::fs::write(path, "1\n2\n").unwrap();
    folder.unlock().unwrap();
    running.wait().fails(1, &["something else wrote"]);
    assert_eq!(xdb.read("out/f.csv"), "1\n2\n");
}

#[test]
fn a_resumed_run_does_not_append_twice() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    let xdb = Xdb::new().link("a", &db);
    let script = "USE a; BEGIN; COPY (SELECT id FROM t) TO 'f.csv' OPTIONS (append = true, header = false);
                  INSERT INTO log VALUES (1); COMMIT;";
    xdb.script(script).run().fails(1, &["no such table"]);
    db.exec("CREATE TABLE log (id int)");
    xdb.script(script).arg("--resume").run().fails(1, &["in a transaction that did not commit"]);
    xdb.script(script).args(["--resume", "--in-doubt", "skip"]).run().ok();
    assert_eq!(xdb.read("f.csv"), "1\n");
    assert_eq!(db.rows("SELECT id FROM log"), ["1"]);
}
