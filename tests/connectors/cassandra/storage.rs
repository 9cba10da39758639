//! What follows from the way Cassandra stores rows: compact tables, tombstones and the last date of expiry.

use super::copy::Lab;

#[test]
fn compact_tables_have_only_the_columns_that_cql_shows() {
    let Some(lab) = Lab::new("") else { return };
    // The first table has a column with the name that a hidden one usually has.
    for (table, definition, columns, values) in [
        ("flat", "k int PRIMARY KEY, a int, value text", "k, a, value", "1, 2, 'x'"),
        ("wide", "k int, c int, v text, PRIMARY KEY (k, c)", "k, c, v", "1, 2, 'x'"),
        ("bare", "k int, c int, d text, PRIMARY KEY (k, c, d)", "k, c, d", "1, 2, 'x'"),
    ] {
        lab.cassandra.exec(&format!(
            "CREATE TABLE {table} ({definition}) WITH COMPACT STORAGE;
             CREATE TABLE {table}_back ({definition}) WITH COMPACT STORAGE;
             INSERT INTO {table} ({columns}) VALUES ({values})"
        ));
        lab.run(&format!(
            "CREATE TABLE s.main.{table} LIKE {table}; INSERT INTO s.main.{table} SELECT * FROM {table};
             VERIFY {table} AGAINST s.main.{table};
             CREATE TABLE {table}_like LIKE {table}; INSERT INTO {table}_like SELECT * FROM {table};
             INSERT INTO {table}_back SELECT * FROM s.main.{table}"
        ))
        .ok();
        assert_eq!(lab.sqlite.rows(&format!("SELECT * FROM {table}")), ["1|2|x"]);
        lab.assert_same("JSON *", table, &format!("{table}_like"));
        lab.assert_same("JSON *", table, &format!("{table}_back"));
        let joined = lab.xdb.csv(&format!("USE c; SELECT t.* FROM {table} t JOIN s.main.{table} USING (k)"));
        assert_eq!(joined, format!("{}\n1,2,x\n", columns.replace(' ', "")));
    }
    lab.cassandra.exec("TRUNCATE flat_like");
    lab.run("INSERT INTO flat_like SELECT * FROM flat OPTIONS (preserve = 'ttl, writetime')").ok();
    lab.assert_same("k, writetime(a), writetime(value)", "flat", "flat_like");

    lab.cassandra.exec("CREATE TABLE hits (k int PRIMARY KEY, n counter) WITH COMPACT STORAGE");
    lab.cassandra.exec("UPDATE hits SET n = n + 7 WHERE k = 1");
    lab.run("CREATE TABLE s.main.hits LIKE hits; INSERT INTO s.main.hits SELECT * FROM hits").ok();
    assert_eq!(lab.sqlite.rows("SELECT * FROM hits"), ["1|7"]);
}

#[test]
fn a_row_that_a_compact_table_would_drop_is_a_bad_row() {
    let Some(lab) = Lab::new(
        "CREATE TABLE flat (id int PRIMARY KEY, v text) WITH COMPACT STORAGE;
         CREATE TABLE wide (p int, id int, v text, PRIMARY KEY (p, id)) WITH COMPACT STORAGE",
    ) else {
        return;
    };
    lab.number(3, "nullif(id, 2)");
    for (table, items) in [("flat", "id, v"), ("wide", "1, id, v")] {
        let copy = format!("INSERT INTO {table} SELECT {items} FROM s.main.n");
        lab.run(&copy).fails(1, &["COMPACT STORAGE", "NULL"]);
        let done = lab.run(&format!("{copy} OPTIONS (max_errors = 1)")).ok();
        assert_eq!((done.total("rows_written"), done.total("rows_rejected"), lab.cassandra.count(table)), (2, 1, 2));
    }
}

/// Makes `t` with 9,000 rows in one partition. Those from `first_with_nulls` on have 29 tombstones each.
fn rows_with_tombstones(first_with_nulls: u32) -> Option<Lab> {
    let columns: String = (0..29).map(|at| format!("n{at} int, ")).collect();
    let lab = Lab::new(&format!("CREATE TABLE t (p int, id int, v text, {columns} PRIMARY KEY (p, id))"))?;
    lab.number(9000, "id");
    let names: String = (0..29).map(|at| format!(", n{at}")).collect();
    let nulls = ", NULL".repeat(29);
    // Into an empty table, xdb would leave the NULLs unset.
    lab.run(&format!(
        "INSERT INTO t (p, id, v) SELECT 1, id, v FROM s.main.n;
         INSERT INTO t (p, id{names}) SELECT 1, id{nulls} FROM s.main.n WHERE id >= {first_with_nulls}"
    ))
    .ok();
    let all_at_once = lab.cassandra.try_exec("SELECT count(*) FROM t");
    assert!(all_at_once.unwrap_err().contains("TOMBSTONES"));
    Some(lab)
}

#[test]
fn pages_shrink_to_stay_under_the_tombstone_limit() {
    // In the second table the pages are at their largest when the tombstones begin, with no warning.
    for first_with_nulls in [1, 1000] {
        let Some(lab) = rows_with_tombstones(first_with_nulls) else { return };
        lab.run("CREATE TABLE s.main.t AS SELECT id, v FROM t").ok();
        assert_eq!(lab.sqlite.value("SELECT count(*), count(DISTINCT id) FROM t JOIN n USING (id, v)"), "9000|9000");
        assert_eq!(lab.xdb.csv("USE c; SELECT count(*) FROM t"), "count\n9000\n");
    }
}

#[test]
fn a_ttl_past_2038_is_one_error_and_rejects_no_row() {
    let Some(lab) = Lab::new(
        "CREATE TABLE t (id int PRIMARY KEY, v text);
         CREATE TABLE lasting (id int PRIMARY KEY, v text) WITH default_time_to_live = 630720000",
    ) else {
        return;
    };
    lab.number(50, "id");
    for (table, ttl) in [("t", ", ttl = 630720000"), ("lasting", "")] {
        let done = lab.run(&format!("INSERT INTO {table} SELECT * FROM s.main.n OPTIONS (max_errors = 100{ttl})"));
        let done = done.fails(1, &["2038-01-19", "shorten the TTL"]);
        assert_eq!((done.total("rows_rejected"), lab.cassandra.count(table)), (0, 0));
    }
}
