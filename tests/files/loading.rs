//! Files into tables, and beside them.

use crate::support::*;

#[test]
fn a_load_reads_text_by_the_destinations_types() {
    for db in Db::each(ALL_ENGINES) {
        db.exec("CREATE TABLE t (id int PRIMARY KEY, code text, version text)");
        let xdb = Xdb::new().link("a", &db);
        let table = db.table("a", "t");
        xdb.write("f.csv", "Version,id,code\n1.10,1,007\n1.1,2,8\n");
        xdb.run(&format!("INSERT INTO {table} (id, code, version) SELECT id, code, version FROM 'f.csv'; VERIFY {table} AGAINST 'f.csv'")).ok();
        assert_eq!(db.rows("SELECT code, version FROM t WHERE id = 1"), ["007|1.10"]);
        assert_eq!(db.rows("SELECT code, version FROM t WHERE id = 2"), ["8|1.1"]);
        xdb.write("f.csv", "version,id,code\n1.10,1,007\n1.100,2,8\n");
        xdb.run(&format!("VERIFY {table} AGAINST (SELECT * FROM 'f.csv')")).fails(3, &["1 different"]);
        xdb.run(&format!("INSERT INTO {table} (id, version) SELECT id + 2, version FROM 'f.csv'"))
            .fails(1, &["its text could change", "infer => false"]);
    }
}

#[test]
fn a_bad_row_names_its_line_and_obeys_max_errors() {
    for db in Db::each(SQL_SERVERS) {
        db.numbered(0);
        let xdb = Xdb::new().link("a", &db);
        let table = db.table("a", "t");
        xdb.write("f.csv", "id,name\n1,\"two\nlines\"\n\nx,a\n3\n4,d\n4,again\n");
        let load = format!("INSERT INTO {table} SELECT * FROM 'f.csv'");
        xdb.run(&load).fails(1, &["f.csv, line 5", "column id", "'x'"]);
        xdb.run(&format!("{load} OPTIONS (max_errors = 2)")).fails(1, &["max_errors = 2", "f.csv, line 8"]);
        assert_eq!(db.count("t"), 0);
        let done = xdb.run(&format!("{load} OPTIONS (max_errors = 3, reject_file = 'bad.jsonl')")).ok();
        assert_eq!(["rows_read", "rows_written", "rows_rejected"].map(|counter| done.total(counter)), [5, 2, 3]);
        assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["1", "4"]);
        assert!(
            xdb.read("bad.jsonl")
                .contains(r#"line 6, column name: the row has 1 field, but the header has 2","row":"3"}"#)
        );

        xdb.write("f.csv", "Exported by,Ann\nid,name\n");
        xdb.run(&format!("INSERT INTO {table} SELECT id, name FROM 'f.csv'"))
            .fails(1, &["(Exported by, Ann)", "skip_rows"]);

        xdb.write("f.csv", "id,name\n10,a\n11\n12,c\n");
        let done = xdb.run(&format!("{load} WHERE id > 10 OPTIONS (max_errors = 1)")).ok().stderr_has("line 3");
        assert_eq!((done.total("rows_rejected"), db.count("t")), (1, 3));
    }
}

#[test]
fn a_created_table_gets_the_files_types() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let xdb = Xdb::new().link("a", &db);
    xdb.write("f.csv", "a,b,c,d,e,f,g,h\n1,1.5,007,2024-01-31,2024-01-31 10:00:00,2024-01-31T10:00:00Z,true,1e-7\n");
    xdb.run(&format!("CREATE TABLE {} AS SELECT * FROM 'f.csv'", db.table("a", "t"))).ok();
    let types = db.rows("SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum");
    let expected = "bigint, numeric(18,1), text, date, timestamp without time zone, timestamp with time zone, boolean, double precision";
    assert_eq!(types.join(", ").replace("(6)", ""), expected);
    assert_eq!(db.rows("SELECT b::text, c, h = '1e-7' FROM t"), ["1.5|007|t"]);
}

#[test]
fn a_join_with_a_small_file_sends_its_keys_to_the_server() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    db.numbered(5000).exec("ANALYZE TABLE t");
    let xdb = Xdb::new().link("a", &db);
    xdb.write("keys.csv", "id\n7\n4999\n");
    let join = format!("SELECT name FROM {} t JOIN 'keys.csv' k USING (id) ORDER BY name", db.table("a", "t"));
    assert_eq!(xdb.csv(&join), "name\nn4999\nn7\n");
    let plan = xdb.csv(&format!("EXPLAIN ANALYZE {join}"));
    assert!(plan.contains("Read keys.csv (CSV): id") && plan.contains("IN (7, 4999)"), "{plan}");
    xdb.run("USE a; LET top = (SELECT max(id) FROM 'keys.csv'); ASSERT ${top} = 4999").ok();
}
