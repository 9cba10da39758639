//! Every CQL type, between Cassandra tables and through the SQL engines.

use super::copy::Lab;
use crate::support::{Db, Engine, SQL_ENGINES, Xdb};

/// Each type, with two literals.
const TYPES: &[(&str, &str, &str)] = &[
    ("ascii", "'a\\b'", "''"),
    ("text", "'NULL\t\u{1f600}\r\n'", "''"),
    ("blob", "0x00ff", "0x"),
    ("boolean", "true", "false"),
    ("tinyint", "-128", "127"),
    ("smallint", "-32768", "0"),
    ("int", "-2147483648", "2147483647"),
    ("bigint", "-9223372036854775808", "9223372036854775807"),
    ("varint", "-123456789012345678901234567890123456789012345", "128"),
    ("decimal", "-0.000000000000000000001234567891", "123456789012345678901234567890.000000000000000000000000000001"),
    ("float", "16777215", "7.654321"),
    ("double", "1.7976931348623157e308", "0.1"),
    ("date", "'1000-01-01'", "'9999-12-31'"),
    ("time", "'23:59:59.999999'", "'00:00:00'"),
    ("timestamp", "-1", "'9999-12-31 23:59:59.999+0000'"),
    ("uuid", "550e8400-e29b-41d4-a716-446655440000", "00000000-0000-0000-0000-000000000000"),
    ("timeuuid", "50554d6e-29bb-11e5-b345-feff819cdc9f", "NULL"),
    ("inet", "'10.0.0.1'", "'2001:db8::1'"),
    ("duration", "1y2mo3d4h5m6s7ms8us", "-36h"),
    ("list<text>", r#"['b', '"', 'b']"#, "NULL"),
    ("set<varint>", "{-1, 123456789012345678901234567890}", "{0}"),
    ("map<timestamp, frozen<map<int, blob>>>", "{-1: {10: 0x01, 9: 0x, -1: 0x00}}", "NULL"),
    (
        "frozen<list<frozen<map<uuid, decimal>>>>",
        "[{50554d6e-29bb-11e5-b345-feff819cdc9f: 1.50, f0554d6e-29bb-10e5-b345-feff819cdc9f: 2}]",
        "[]",
    ),
    (
        "tuple<int, tuple<text, double>, date, time>",
        "(NULL, ('x', NULL), '0001-01-01', '00:00:00.000000001')",
        "(1, (NULL, NaN), NULL, NULL)",
    ),
    ("frozen<spot>", "{x: 1, span: -1mo2ns, ok: true}", "{x: NULL}"),
    ("vector<float, 3>", "[0.1, -2, 3.4e38]", "NULL"),
    ("vector<text, 2>", "['a', 'bc']", "NULL"),
];

fn every_type() -> Option<Lab> {
    let has_vectors = !Engine::Cassandra.is_version(&["cassandra41"]);
    let types: Vec<_> = TYPES.iter().filter(|(ty, ..)| has_vectors || !ty.starts_with("vector")).collect();
    let names: Vec<_> = (0..types.len()).map(|at| format!("c{at:02}")).collect();
    let columns: Vec<_> = names.iter().zip(&types).map(|(name, (ty, ..))| format!("{name} {ty}")).collect();
    let (first, second): (Vec<_>, Vec<_>) = types.iter().map(|(_, first, second)| (*first, *second)).unzip();
    let [names, columns, first, second] = [names.join(", "), columns.join(", "), first.join(", "), second.join(", ")];
    Lab::new(&format!(
        "CREATE TYPE spot (x int, span duration, ok boolean); CREATE TABLE t (id int PRIMARY KEY, {columns});
         INSERT INTO t (id, {names}) VALUES (1, {first}); INSERT INTO t (id, {names}) VALUES (2, {second});
         INSERT INTO t (id) VALUES (3)"
    ))
}

#[test]
fn every_type_goes_to_each_engine_and_back() {
    let Some(lab) = every_type() else { return };
    lab.run("CREATE TABLE back LIKE t; INSERT INTO back SELECT * FROM t").ok();
    lab.assert_same("JSON *", "t", "back");
    for db in Db::each(SQL_ENGINES) {
        lab.cassandra.exec("DELETE FROM back WHERE id IN (1, 2, 3)");
        let there = db.table("d", "t");
        let sql = format!(
            "USE c; CREATE TABLE {there} LIKE t; INSERT INTO {there} SELECT * FROM t;
             INSERT INTO back SELECT * FROM {there}"
        );
        Xdb::new().link("c", &lab.cassandra).link("d", &db).run(&sql).ok();
        lab.assert_same("JSON *", "t", "back");
        Xdb::new().link("c", &lab.cassandra).link("d", &db).run(&format!("USE c; VERIFY t AGAINST {there}")).ok();
        assert_eq!(
            db.value("SELECT c20 FROM t WHERE id = 1").replace(' ', ""),
            r#"["-1","123456789012345678901234567890"]"#
        );
    }
}

#[test]
fn udt_fields_pair_by_name() {
    let Some(lab) = Lab::new(
        "CREATE TYPE ab (a int, b int); CREATE TYPE ba (b int, a int); CREATE TYPE only (a int);
         CREATE TABLE t (id int PRIMARY KEY, v frozen<ab>); INSERT INTO t (id, v) VALUES (1, {a: 1, b: 2});
         CREATE TABLE d (id int PRIMARY KEY, v frozen<ba>, w frozen<only>)",
    ) else {
        return;
    };
    lab.run("INSERT INTO d (id, v) SELECT * FROM t").ok();
    assert_eq!(lab.cassandra.value("SELECT v.a, v.b FROM d"), "1|2");
    lab.run("INSERT INTO d (id, w) SELECT id, v FROM t").fails(1, &["column w", "no field b"]);
}

#[test]
fn an_empty_int_stays_in_cassandra() {
    let Some(lab) =
        Lab::new("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t (id, n) VALUES (7, blobAsInt(0x))")
    else {
        return;
    };
    lab.run("CREATE TABLE d AS SELECT * FROM t").ok();
    assert_eq!(lab.cassandra.value("SELECT toJson(intAsBlob(n)) FROM d"), r#""0x""#);
    lab.run("CREATE TABLE s.main.t AS SELECT * FROM t").fails(1, &["column n", "empty int", "id = 7"]);
}

#[test]
fn mysql_values_arrive_exactly_or_not_at_all() {
    let Some((mysql, cassandra)) = Db::pair(Engine::MariaDb, Engine::Cassandra) else { return };
    mysql.exec(
        "CREATE TABLE t (id bigint unsigned, at datetime(6), bits bit(64), day date, note text, span time(1), PRIMARY KEY (id, at));
         INSERT INTO t VALUES (18446744073709551615, '2026-01-01 23:59:59.999999', ~0, '0001-01-01', 'a\\0b', '-838:59:58.5')",
    );
    let xdb = Xdb::new().link("m", &mysql).link("c", &cassandra);
    let (from, to) = (mysql.table("m", "t"), cassandra.table("c", "t"));
    let copy = format!("INSERT INTO {to} SELECT * FROM {from}");
    xdb.run(&format!("CREATE TABLE {to} LIKE {from}; {copy}")).fails(1, &["column at", "round"]);
    xdb.run(&format!("{copy} OPTIONS (round = true)")).ok();
    assert_eq!(
        cassandra.value("SELECT JSON * FROM t"),
        r#"{"id": 18446744073709551615, "at": "2026-01-02 00:00:00.000Z", "bits": 18446744073709551615, "day": "0001-01-01", "note": "a\u0000b", "span": "-838h59m58s500ms"}"#
    );
    mysql.exec("SET sql_mode = ''; UPDATE t SET day = '0000-00-00'");
    xdb.run(&format!("{copy} OPTIONS (round = true)")).fails(1, &["column day", "zero_dates"]);
}

#[test]
fn postgres_values_arrive_exactly_or_not_at_all() {
    let Some((postgres, cassandra)) = Db::pair(Engine::Postgres, Engine::Cassandra) else { return };
    cassandra
        .exec("CREATE TABLE t (id int PRIMARY KEY, n decimal, at timestamp, span duration, host inet, l list<int>)");
    let xdb = Xdb::new().link("p", &postgres).link("c", &cassandra);
    let copy = |column: &str, value: &str| {
        let to = cassandra.table("c", "t");
        xdb.run(&format!("USE p; INSERT INTO {to} (id, {column}) SELECT 1, {value}"))
    };
    for (column, value, json) in [
        ("n", "1e40::numeric", "10000000000000000000000000000000000000000"),
        ("span", "'1 year 3 days 00:00:01.5'::interval", r#""1y3d1s500ms""#),
        ("host", "'10.0.0.1'::inet", r#""10.0.0.1""#),
        ("l", "to_json(ARRAY[2, 1])", "[2, 1]"),
    ] {
        copy(column, value).ok();
        assert_eq!(cassandra.value(&format!("SELECT toJson({column}) FROM t")), json);
    }
    for (column, value) in [
        ("n", "'NaN'::numeric"),
        ("at", "'infinity'::timestamptz"),
        ("span", "'1 month -1 day'::interval"),
        ("host", "'10.0.0.0/8'::inet"),
        ("l", "'[1, null]'::json"),
    ] {
        copy(column, value).fails(1, &[&format!("column {column}")]);
    }
}
