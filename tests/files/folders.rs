//! Many files as one table.

use crate::support::*;

fn dataset() -> Xdb {
    let xdb = Xdb::new();
    for (folder, id) in [("dt=2024-01-01", 1), ("dt=2024-01-02", 2), ("dt=__HIVE_DEFAULT_PARTITION__", 3)] {
        for format in ["parquet", "csv"] {
            xdb.run(&format!(
                "COPY (SELECT {id} AS id) TO 'ds/{folder}/k=a%2Fb/f.{format}' OPTIONS (create_folder = true)"
            ))
            .ok();
        }
    }
    xdb
}

#[test]
fn a_folders_column_can_be_named_and_prunes_folders() {
    let xdb = dataset();
    for format in ["parquet", "csv"] {
        let files = format!("'ds/*/*/*.{format}'");
        assert_eq!(
            xdb.csv(&format!("SELECT dt, id, k FROM {files} ORDER BY id")),
            "dt,id,k\n2024-01-01,1,a/b\n2024-01-02,2,a/b\n,3,a/b\n"
        );
        let first = xdb.sql(&format!("SELECT * FROM {files} WHERE dt < '2024-01-02'")).args(["--format", "csv"]).run();
        first.ok().stdout_is("id\n1\n").stderr_has("hive => true");
        assert_eq!(
            xdb.csv(&format!("SELECT * FROM read_{format}({files}, hive => true) LIMIT 1")),
            "id,dt,k\n1,2024-01-01,a/b\n"
        );
        assert_eq!(
            xdb.csv(&format!("SELECT count(*) AS n FROM {files} WHERE dt IS NULL OR dt = '2024-01-01'")),
            "n\n2\n"
        );
        xdb.run(&format!("EXPLAIN SELECT id FROM {files} WHERE dt = '2024-01-02'")).ok().stdout_has("1 of 3 files");
    }
}

#[test]
fn union_by_name_reads_files_with_other_columns() {
    let xdb = Xdb::new();
    for format in ["parquet", "csv"] {
        xdb.run(&format!("COPY (SELECT 1 AS a) TO 'f1.{format}'; COPY (SELECT 7 AS b, 2 AS a) TO 'f2.{format}'")).ok();
        xdb.run(&format!("SELECT * FROM 'f?.{format}'")).fails(1, &["union_by_name"]);
        let files = format!("read_{format}('f?.{format}', union_by_name => true)");
        assert_eq!(xdb.csv(&format!("SELECT * FROM {files} ORDER BY a")), "a,b\n1,\n2,7\n");
        assert_eq!(xdb.csv(&format!("SELECT b FROM {files} ORDER BY b")), "b\n7\n\n");
    }
}

#[test]
fn a_file_that_a_symbolic_link_reaches_again_is_read_once() {
    let xdb = Xdb::new();
    xdb.run("COPY (SELECT 1 AS a) TO 'k/2026/f.csv' OPTIONS (create_folder = true)").ok();
    std::os::unix::fs::symlink("2026", xdb.path("k/latest")).unwrap();
    assert_eq!(xdb.csv("SELECT * FROM 'k/**/*.csv'"), "a\n1\n");
    assert_eq!(xdb.csv("SELECT * FROM 'k/latest/*.csv'"), "a\n1\n");
}

#[test]
fn overwrite_false_keeps_the_file_that_is_there() {
    let xdb = Xdb::new();
    xdb.run("COPY (SELECT 1 AS a) TO 'f.csv' OPTIONS (overwrite = false); COPY (SELECT 2 AS a) TO 'f.csv'").ok();
    xdb.run("COPY (SELECT 3 AS a) TO 'f.csv' OPTIONS (overwrite = false)").fails(1, &["f.csv", "exists already"]);
    assert_eq!(xdb.read("f.csv"), "a\n2\n");
}
