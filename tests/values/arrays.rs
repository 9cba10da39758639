//! PostgreSQL's arrays as JSON arrays, and back.

use serde_json::Value;

use super::{copy, create, linked};
use crate::support::{Db, Engine, Xdb};

/// Two rows of many kinds of array, and a row of NULLs.
const ARRAYS: &str = r#"
    CREATE TYPE mood AS ENUM ('sad', 'so so'); CREATE DOMAIN small AS int CHECK (VALUE < 9);
    CREATE DOMAIN pair AS int[];
    CREATE TABLE t (id int PRIMARY KEY, ints int[], grid bigint[], texts text[], uuids uuid[], amounts numeric[],
        reals float8[], flags bool[], days date[], clocks timestamp[], instants timestamptz[], documents json[],
        blobs bytea[], moods mood[], smalls small[], one_pair pair, pairs pair[], boxes box[], bits bit(3)[]);
    INSERT INTO t VALUES (1, '{1,NULL,-2}', '{{1,2},{3,9223372036854775807}}',
        ARRAY['', 'NULL', NULL, 'a "b" \c', '{x,y}', ' é😀 ', E'\n', '007'], '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}',
        '{1.25,-100,NaN}', '{0.9187219868413551,1e300,-Infinity}', '{t,f}', '{2024-02-29,"0044-03-15 BC",infinity}',
        '{"2024-01-31 23:59:59.5"}', '{"2024-01-31 23:59:59+08"}', ARRAY[E'{"a":\n[1]}', '[2]', '"s"', NULL]::json[],
        ARRAY['\x00ff', '']::bytea[], '{sad,"so so"}', '{8}', '{1,2}', '{"{1,2}","{}"}', '{(1,1),(0,0);(2,2),(0,0)}',
        '{101,010}');
    INSERT INTO t VALUES (2, '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}',
        '{}', '{}', '{}');
    INSERT INTO t (id) VALUES (3);
    CREATE TABLE back (LIKE t); SET TimeZone = 'UTC'"#;

/// xdb's sessions are in another zone than the test's own.
fn arrays() -> Option<Db> {
    let db = Db::new(Engine::Postgres)?;
    // PostgreSQL 11 writes floats with 18 digits, which the tests' JSON parser does not read exactly.
    let is_old = db.engine.is_version(&["postgres11"]);
    db.exec(&if is_old { ARRAYS.replace("0.9187219868413551,1e300", "0.5,1024") } else { ARRAYS.to_owned() });
    db.exec(&format!("ALTER DATABASE {} SET TimeZone = 'Asia/Kathmandu'", db.name));
    Some(db)
}

fn parsed(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Value> {
    texts.into_iter().map(|text| serde_json::from_str(text.as_ref()).unwrap()).collect()
}

/// The server's own JSON for each row.
fn as_json(db: &Db, table: &str) -> Vec<Value> {
    parsed(db.rows(&format!("SELECT to_json(r)::text FROM {table} r ORDER BY id")))
}

#[test]
fn arrays_become_json_arrays_and_come_back() {
    let Some(home) = arrays() else { return };
    let names =
        home.rows("SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 1 ORDER BY attnum");
    for away in Db::each(&[Engine::MariaDb, Engine::MySql, Engine::MySql57, Engine::Postgres18]) {
        let ty = if away.engine.is_postgres() { "jsonb" } else { "json" };
        let columns: Vec<_> = names.iter().map(|name| format!("{name} {ty}")).collect();
        away.exec(&format!("CREATE TABLE t (id int PRIMARY KEY, {})", columns.join(", ")));
        let there = away.table("b", "t");
        let script = format!(
            "{}; VERIFY a.public.t AGAINST {there}; INSERT INTO a.public.back SELECT * FROM {there};
             VERIFY {there} AGAINST a.public.back",
            copy(&home, "t", &away, "t")
        );
        linked(&home, &away).run(&script).ok();
        for name in &names {
            let stored = away.rows(&format!("SELECT {name} FROM t WHERE id < 3 ORDER BY id"));
            let expected: Vec<_> = as_json(&home, "t")[..2].iter().map(|row| row[name].clone()).collect();
            assert_eq!(parsed(stored), expected, "{name}");
        }
        assert_eq!(as_json(&home, "back"), as_json(&home, "t"));
        home.exec("TRUNCATE back");
    }
}

#[test]
fn json_lines_hold_json_arrays() {
    let Some(db) = arrays() else { return };
    let xdb = Xdb::new().link("a", &db);
    xdb.run(
        "COPY (SELECT * FROM a.public.t ORDER BY id) TO 't.jsonl'; VERIFY a.public.t AGAINST 't.jsonl';
         INSERT INTO a.public.back SELECT * FROM 't.jsonl'",
    )
    .ok();
    assert_eq!(parsed(xdb.read("t.jsonl").lines()), as_json(&db, "t"));
    assert_eq!(as_json(&db, "back"), as_json(&db, "t"));
    let shown = xdb.sql("SELECT ints, flags FROM a.public.t WHERE id = 1").args(["--format", "jsonl"]).run();
    shown.ok().stdout_is("{\"ints\":[1,null,-2],\"flags\":[true,false]}\n");
}

#[test]
fn an_array_that_json_cannot_give_back_is_refused_by_a_column_and_is_a_string_in_a_file() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let xdb = Xdb::new().link("a", &db).link("b", &db);
    for (ty, literal, words) in [
        ("int[]", "[0:1]={1,2}", "first index"),
        ("jsonb[]", r#"{"null",NULL}"#, "JSON's null"),
        ("jsonb[]", "{{1},{2}}", "dimensions"),
    ] {
        for (table, ty) in [("t", ty), ("back", ty), ("j", "jsonb")] {
            create(&db, table, ty);
        }
        db.exec(&format!("INSERT INTO t VALUES (1, '{literal}'), (2, '{{7}}')"));
        xdb.run(&copy(&db, "t", &db, "j")).fails(1, &["column v", words]);
        xdb.run(
            "COPY (SELECT * FROM a.public.t) TO 't.jsonl'; INSERT INTO a.public.back SELECT * FROM 't.jsonl';
             VERIFY 't.jsonl' AGAINST a.public.t",
        )
        .ok();
        assert_eq!(db.rows("SELECT v::text FROM back ORDER BY id"), [literal, "{7}"]);
        db.exec("DROP TABLE t, back, j");
    }
}

#[test]
fn json_that_an_array_would_change_is_refused() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let xdb = Xdb::new().link("a", &db).link("b", &db);
    for (ty, json, words) in [
        ("int[]", "{}", "not a JSON array"),
        ("int[]", "[[1], [2, 3]]", "differ in length"),
        ("int[]", "[1, [2]]", "differ in length"),
        ("int[]", "[[], []]", "empty array"),
        ("int[]", "[[[[[[[1]]]]]]]", "6 dimensions"),
        ("int[]", "[1.5]", "round"),
        ("numeric(3,1)[]", "[1.25]", "round"),
        ("text[]", "[1]", "not a JSON string"),
        ("bytea[]", r#"["/wA="]"#, "hex"),
    ] {
        create(&db, "j", "jsonb");
        create(&db, "t", ty);
        db.exec(&format!("INSERT INTO j VALUES (1, '{json}')"));
        xdb.run(&copy(&db, "j", &db, "t")).fails(1, &["column v", words]);
        db.exec("DROP TABLE t, j");
    }
}

#[test]
fn verify_and_archive_take_only_a_json_array_for_an_array() {
    let Some((source, destination)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
    create(&source, "t", "int[]");
    create(&destination, "t", "json");
    let xdb = linked(&source, &destination);
    let there = destination.table("b", "t");
    for (array, json, code) in [
        ("{1,2}", "[1, 2.0]", 0),
        ("{1,2}", r#""{1,2}""#, 3),
        ("{1,2}", "[2, 1]", 3),
        ("[0:1]={1,2}", "[1, 2]", 3),
        ("{}", "{}", 3),
    ] {
        source.exec(&format!("DELETE FROM t; INSERT INTO t VALUES (1, '{array}')"));
        destination.exec(&format!("REPLACE INTO t VALUES (1, '{json}')"));
        xdb.run(&format!("VERIFY a.public.t AGAINST {there}")).exits(code);
    }
    destination.exec("DELETE FROM t");
    source.exec("INSERT INTO t VALUES (2, '{1,NULL}')");
    xdb.run(&format!("ARCHIVE FROM a.public.t WHERE id > 0 INTO {there}")).ok();
    assert_eq!(
        destination.rows("SELECT JSON_TYPE(v), JSON_COMPACT(v) FROM t ORDER BY id"),
        ["ARRAY|[]", "ARRAY|[1,null]"]
    );
    assert_eq!(source.count("t"), 0);
}

#[test]
fn arrays_become_cassandras_lists_and_sets_and_come_back() {
    let Some((home, away)) = Db::pair(Engine::Postgres, Engine::Cassandra) else { return };
    home.exec(
        r#"CREATE TABLE t (id int PRIMARY KEY, a int[], b text[], c numeric[], d timestamp[], e bytea[], f int[], g int[]);
           INSERT INTO t VALUES (1, '{2,1,2}', '{z,"a b"}', '{1.50}', '{"2024-01-31 10:00:00"}', ARRAY['\x00'::bytea],
               '{}', '{{1},{2}}');
           CREATE TABLE back (LIKE t)"#,
    );
    away.exec(
        "CREATE TABLE t (id int PRIMARY KEY, a list<int>, b set<text>, c list<decimal>, d list<timestamp>, e list<blob>,
             f frozen<list<int>>, g list<frozen<list<int>>>)",
    );
    let there = away.table("b", "t");
    let script = format!(
        "{}; VERIFY a.public.t AGAINST {there}; ARCHIVE FROM a.public.t WHERE id = 1 INTO {there};
         INSERT INTO a.public.back SELECT * FROM {there}",
        copy(&home, "t", &away, "t")
    );
    linked(&home, &away).run(&script).ok();
    assert_eq!(
        away.value("SELECT toJson(a), toJson(b), toJson(c), toJson(d), toJson(e), toJson(f), toJson(g) FROM t"),
        r#"[2, 1, 2]|["a b", "z"]|[1.50]|["2024-01-31 10:00:00.000Z"]|["0x00"]|[]|[[1], [2]]"#
    );
    assert_eq!(
        home.value("SELECT concat_ws(' ', a, b, c, d, e, f, g) FROM back"),
        r#"{2,1,2} {"a b",z} {1.50} {"2024-01-31 10:00:00"} {"\\x00"} {} {{1},{2}}"#
    );
    assert_eq!(home.count("t"), 0);
}

#[test]
fn a_null_element_stays_null_whatever_array_nulls_says() {
    let Some((source, destination)) = Db::pair(Engine::Postgres, Engine::Postgres18) else { return };
    for db in [&source, &destination] {
        create(db, "t", "text[]");
    }
    source.exec("INSERT INTO t VALUES (1, ARRAY[NULL, 'NULL'])");
    destination.exec(&format!("ALTER DATABASE {} SET array_nulls = off", destination.name));
    for options in ["", " OPTIONS (on_conflict = 'update')"] {
        linked(&source, &destination).run(&(copy(&source, "t", &destination, "t") + options)).ok();
        assert_eq!(destination.value("SELECT to_json(v)::text FROM t"), r#"[null,"NULL"]"#);
    }
}

#[test]
fn arrays_of_rarer_types_come_back_from_json_lines() {
    let Some(db) = Db::new(Engine::Postgres18) else { return };
    db.exec(
        r#"CREATE TYPE r AS (a int, b text);
           CREATE TABLE t (a real[], b interval[], c time[], d timetz[], e money[], f char(3)[], g inet[], h r[],
               i int4range[], j "char"[], k oid[], l varbit[], m numeric(5,2)[], n timestamptz[], o date[], p numeric[]);
           INSERT INTO t VALUES ('{0.1,1e20,3.4028235e38,NaN,-0,1e-45}',
               '{"1 year 2 mons -3 days 04:05:06.5","-00:00:01",infinity,"100 hours"}', '{24:00:00,01:02:03.5}',
               '{01:02:03+08}', '{1234.5,-1}', '{a,""}', '{::1,10.0.0.0/8}', ARRAY[(1, 'x "y"')::r, (NULL, NULL)::r],
               '{"[1,5)",empty}', '{a,""}', '{4294967295}', '{101,""}', '{1.50}',
               '{"0044-03-15 10:00+00 BC",-infinity,"12000-01-01 00:00+00"}', '{12000-01-01,"0001-12-31 BC"}',
               '{1e1200,Infinity,0.000}');
           CREATE TABLE back (LIKE t)"#,
    );
    let script = "COPY (SELECT * FROM a.public.t) TO 't.jsonl'; INSERT INTO a.public.back SELECT * FROM 't.jsonl';
                  VERIFY a.public.t AGAINST 't.jsonl'";
    Xdb::new().link("a", &db).run(script).ok();
    assert_eq!(db.value("SELECT back::text FROM back"), db.value("SELECT t::text FROM t"));
}
