//! `VERIFY` and `ASSERT`.

use crate::support::*;

fn verify(left: &Db, right: &Db, tail: &str) -> Outcome {
    let sql = format!("VERIFY {} AGAINST {} {tail}", left.table("a", "t"), right.table("b", "t"));
    Xdb::new().link("a", left).link("b", right).sql(&sql).args(["--format", "csv"]).run()
}

#[test]
fn missing_extra_and_different_rows_are_listed() {
    let pairs = SQL_ENGINES.iter().zip(SQL_ENGINES.iter().cycle().skip(1));
    for (left, right) in pairs.filter_map(|(left, right)| Db::pair(*left, *right)) {
        left.numbered(3000);
        right.numbered(3000);
        assert_eq!(verify(&left, &right, "").ok().stderr_has("3,000 rows equal").total("rows_read"), 6000);
        right.exec(
            "DELETE FROM t WHERE id = 5; INSERT INTO t VALUES (9000, 'x'); UPDATE t SET name = 'N7' WHERE id = 7",
        );
        for tail in ["", "KEY (id) OPTIONS (channels = 3, chunk_rows = 400)"] {
            verify(&left, &right, tail).fails(3, &["1 missing, 1 extra, 1 different, 2,998 equal"]).stdout_is(
                "difference,row,columns\ndifferent,id = 7,name\nextra,id = 9000,\"\"\nmissing,id = 5,\"\"\n",
            );
        }
    }
}

#[test]
fn look_alikes_differ() {
    let Some((left, right)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    for (ours, theirs) in [
        ("('ab', 'c')", "('a', 'bc')"),
        ("('a', NULL)", "('a', 'NULL')"),
        ("('a', NULL)", "('a', '')"),
        ("('7', ''), ('7', '')", "('8', ''), ('8', '')"),
        ("('7', ''), ('7', '')", "('7', '')"),
        ("('a ', '')", "('a', '')"),
    ] {
        for (db, rows) in [(&left, ours), (&right, theirs)] {
            db.exec(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (x varchar(9), y varchar(9)); INSERT INTO t VALUES {rows}"
            ));
        }
        verify(&left, &right, "").exits(3);
        verify(&left, &right, "KEY (x)").exits(3);
    }
}

#[test]
fn spelling_and_order_do_not_matter() {
    for (left, right) in MYSQLS.iter().filter_map(|engine| Db::pair(*engine, Engine::Postgres)) {
        left.exec(
            "CREATE TABLE t (k varchar(9) PRIMARY KEY, price decimal(9,2), doc json, at datetime(3), flag tinyint(1))",
        );
        right.exec("CREATE TABLE t (doc jsonb, k text PRIMARY KEY, price numeric, at timestamp, flag boolean)");
        for key in ["a", "B", "_c", "é"] {
            left.exec(&format!(
                r#"INSERT INTO t VALUES ('{key}', 1.50, '{{"b":1,  "a":[2]}}', '2026-01-01 00:00:00.5', 1)"#
            ));
            right.exec(&format!(
                r#"INSERT INTO t VALUES ('{{"a": [2], "b": 1}}', '{key}', 1.5, '2026-01-01 00:00:00.5', true)"#
            ));
        }
        verify(&left, &right, "OPTIONS (channels = 2, chunk_rows = 1)").ok();
    }
}

#[test]
fn queries_on_one_link_and_cassandra_tables() {
    let db = Db::sqlite();
    db.numbered(9);
    let xdb = Xdb::new().link("a", &db);
    xdb.run("VERIFY (SELECT id + 1 FROM a.main.t WHERE id < 9) AGAINST (SELECT id FROM a.main.t WHERE id > 1)").ok();
    xdb.run("VERIFY (SELECT id FROM a.main.t) AGAINST (SELECT id, 1 FROM a.main.t)").fails(1, &["do not pair"]);
    let Some(keyspace) = Db::new(Engine::Cassandra) else { return };
    keyspace.exec("CREATE TABLE t (id bigint PRIMARY KEY, name text)");
    (1..=8).for_each(|id| keyspace.exec(&format!("INSERT INTO t (id, name) VALUES ({id}, 'n{id}')")));
    verify(&db, &keyspace, "").fails(3, &["1 missing, 0 extra, 0 different, 8 equal"]);
}

#[test]
fn a_false_or_null_assertion_stops_the_script() {
    let db = Db::sqlite();
    db.numbered(2);
    let xdb = Xdb::new().link("a", &db);
    xdb.run("ASSERT (SELECT count(*) FROM a.main.t) = 2").ok();
    xdb.run("ASSERT (SELECT count(*) FROM a.main.t) = 3, 'one is missing'; DELETE FROM a.main.t")
        .fails(3, &["one is missing"]);
    xdb.run("ASSERT (SELECT max(id) FROM a.main.t WHERE id > 5) > 0; DELETE FROM a.main.t").exits(3);
    db.assert_numbered(2);
}
