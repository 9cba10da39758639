//! Values out of and into PostgreSQL, compared through the server's own text.

use crate::support::{Db, Engine, Xdb};

pub fn pair() -> Option<(Db, Db, Xdb)> {
    let (a, b) = Db::pair(Engine::Postgres, Engine::Postgres)?;
    let xdb = Xdb::new().link("a", &a).link("b", &b);
    Some((a, b, xdb))
}

pub fn is_postgres_11() -> bool {
    Engine::Postgres.is_version(&["postgres11"])
}

pub const COPY: &str = "INSERT INTO b.public.t SELECT * FROM a.public.t";

const TYPES: &str = "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN price AS numeric(8,2);
    CREATE TYPE spot AS (name varchar(3), cost numeric(4,1), at date)";

/// Those that travel in binary. Each is a type, then values separated by semicolons.
const BINARY: &[(&str, &str)] = &[
    ("boolean", "t;f"),
    ("smallint", "-32768;32767"),
    ("integer", "-2147483648;0"),
    ("bigint", "-9223372036854775808;9223372036854775807"),
    ("oid", "4294967295"),
    ("real", "16777215;7.654321;NaN;-Infinity;-0;1e-45"),
    ("double precision", "0.1;1.7976931348623157e308;Infinity;5e-324"),
    ("numeric", "1e40;NaN;0;0.000;-0.00000001230;10000;99990000.00010;1e-300;Infinity;-Infinity"),
    ("numeric(65,30)", "12345678901234567890123456789012345.123456789012345678901234567891;-0.5"),
    ("numeric(5,-2)", "1200"),
    ("text", ";NULL;\\N;007;a\tb\\c\r\nd;\\.;😀 € 中;it's"),
    ("varchar(4)", "ab  ;😀😀😀😀"),
    ("char(4)", "ab;"),
    ("name", "pg_class"),
    ("bytea", "\\x;\\x00;\\x5c0aff"),
    ("bit(1)", "1;0"),
    ("bit(13)", "1000000000011"),
    ("bit(64)", "1111111111111111111111111111111111111111111111111111111111111111"),
    ("date", "0001-01-01;9999-12-31;0001-12-31 BC;4714-11-24 BC;5874897-12-31;infinity;-infinity"),
    ("time", "00:00;24:00;23:59:59.999999"),
    ("timestamp", "1999-12-31 23:59:59.999999;0044-03-15 12:00 BC;infinity;-infinity;200000-01-01"),
    ("timestamptz", "2025-10-26 00:30+00;2025-10-26 01:30+00;0044-03-15 12:00+00 BC;infinity"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("json", "null;{\"a\": 1,  \"a\": 2}"),
    ("jsonb", "null;{\"a\": [1.50, {\"a\": \"x\\\":\"}], \"b\": {\"a\": 1e400}}"),
    ("mood", "sad;ok"),
    ("price", "12.50"),
];

const TEXT: &[(&str, &str)] = &[
    ("interval", "0;-838:59:59;-00:00:00.5;1 year 2 mons -3 days 04:05:06.7;-1 day;-1 mon +1 day;2562047788:00:00"),
    ("interval day", "3 days"),
    ("money", "-92233720368547758.08;1234.56"),
    ("integer[]", "{};{1,NULL};{{1,2},{3,4}};[0:1]={5,6}"),
    ("text[]", "{\"a,b\",\"NULL\",NULL,\"\\\\\",\"\"}"),
    ("varchar(2)[]", "{ab,NULL,\"a \"}"),
    ("double precision[]", "{0.30000000000000004,1e23,NaN}"),
    ("real[]", "{0.1,16777215}"),
    ("date[]", "{2020-01-02,infinity}"),
    ("interval[]", "{\"-1 day -02:00\",\"1 day\"}"),
    ("bytea[]", "{\"\\\\x00ff\"}"),
    ("price[]", "{1.25}"),
    ("mood[]", "{ok,sad}"),
    ("inet", "10.0.0.1;10.0.0.0/8;::1"),
    ("tstzrange", "[2020-01-02 03:04:05.678+00,);empty"),
    ("int4multirange", "{[1,3),[5,9)}"),
    ("timetz", "01:02:03.4+05:30"),
    ("varbit", "101;"),
    ("point", "(0.1,0.30000000000000004)"),
    ("xml", "<a>b</a>"),
    ("spot", "(abc,1.5,2020-01-02);(,,)"),
];

/// PostgreSQL 11 has no multirange, no `numeric` that is infinite or has a negative scale, and fewer hours.
fn on_this_version<'a>(columns: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    if !is_postgres_11() {
        return columns.to_vec();
    }
    let known = columns.iter().filter(|(ty, _)| !["int4multirange", "numeric(5,-2)"].contains(ty));
    known
        .map(|(ty, values)| (*ty, values.trim_end_matches(";Infinity;-Infinity").trim_end_matches(";2562047788:00:00")))
        .collect()
}

/// Fills `t` in `a`, leaves it empty in `b`, and ends with a row of NULLs.
fn load(a: &Db, b: &Db, columns: &[(&str, &str)]) {
    let columns = on_this_version(columns);
    let definitions: Vec<_> = columns.iter().enumerate().map(|(at, (ty, _))| format!("c{at} {ty}")).collect();
    for db in [a, b] {
        db.exec(&format!("{TYPES}; CREATE TABLE t (id int PRIMARY KEY, {})", definitions.join(", ")));
    }
    for id in 0..=columns.iter().map(|(_, values)| values.split(';').count()).max().unwrap() {
        let cell =
            |(_, values): &(&str, &str)| values.split(';').nth(id).map_or("NULL".into(), |it| format!("$v${it}$v$"));
        a.exec(&format!("INSERT INTO t VALUES ({id}, {})", columns.iter().map(cell).collect::<Vec<_>>().join(", ")));
    }
}

fn content(db: &Db) -> Vec<String> {
    db.rows("SELECT t::text FROM t ORDER BY id")
}

#[test]
fn every_type_arrives_exactly_on_every_path() {
    for columns in [BINARY.to_vec(), [BINARY, TEXT].concat()] {
        let Some((a, b, xdb)) = pair() else { return };
        load(&a, &b, &columns);
        for options in ["", " OPTIONS (on_conflict = 'update')", " OPTIONS (chunk_rows = 3)"] {
            b.exec("TRUNCATE t");
            xdb.run(&format!("{COPY}{options}")).ok();
            assert_eq!(content(&b), content(&a), "{options}");
        }
    }
}

#[test]
fn display_settings_change_no_value_and_stay_as_they_were() {
    let Some((a, b, xdb)) = pair() else { return };
    load(&a, &b, &[BINARY, TEXT].concat());
    let styles = "SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -3;
        SET bytea_output = escape; SET TimeZone = 'Asia/Kolkata'";
    for (link, begin, commit) in [("a", "", ""), ("a", "BEGIN;", "COMMIT;"), ("b", "", "")] {
        b.exec("TRUNCATE t");
        let shown = xdb.csv(&format!("USE {link}; {styles}; {begin} {COPY}; SHOW DateStyle; {commit}"));
        assert_eq!(shown, "DateStyle\n\"SQL, DMY\"\n");
        assert_eq!(content(&b), content(&a));
    }
}

#[test]
fn values_that_are_decoded_and_encoded_again_are_the_same() {
    let Some((a, b, xdb)) = pair() else { return };
    let changed = ["numeric", "jsonb", "uuid"];
    let columns: Vec<_> = BINARY.iter().copied().filter(|(ty, _)| changed.contains(ty)).collect();
    load(&a, &b, &columns);
    b.exec("ALTER TABLE t ALTER c0 TYPE text, ALTER c1 TYPE text, ALTER c2 TYPE text");
    xdb.run(COPY).ok();
    let original = content(&a);
    assert_eq!(content(&b), original);
    a.exec("TRUNCATE t");
    xdb.run("INSERT INTO a.public.t SELECT * FROM b.public.t").ok();
    assert_eq!(content(&a), original);
}

#[test]
fn what_the_server_would_round_or_cut_is_an_error() {
    let Some((a, b, xdb)) = pair() else { return };
    b.exec(TYPES);
    a.exec("CREATE TABLE t (id int, v text)");
    let long_name = "n".repeat(64);
    for (ty, good, bad) in [
        ("numeric(4,1)", "1.50", "1.55"),
        ("price", "1.25", "1.255"),
        ("money", "1.25", "1.255"),
        ("varchar(2)", "ab", "ab "),
        ("name", "n", long_name.as_str()),
        ("timestamp(0)", "2020-01-01 00:00:01", "2020-01-01 00:00:01.5"),
        ("jsonb", r#"{"a": {"a": 1}, "b": {"a": 2}}"#, r#"{"a": 1, "\u0061": 2}"#),
        ("jsonb[]", r#"{"{\"a\": 1}"}"#, r#"{"{\"a\": 1, \"a\": 2}"}"#),
        ("numeric(4,1)[]", "{1.50,NULL,1e2}", "{{1.5},{1.55}}"),
        ("price[]", "{1.25}", "{1.255}"),
        ("varchar(2)[]", "{ ab , NULL}", "{\"ab \"}"),
        ("real[]", "{0.1}", "{0.123456789012}"),
        ("date[]", "{2020-01-01}", "{2020-01-01 10:00}"),
        ("timestamp(0)[]", "{2020-01-01 00:00:01}", "{2020-01-01 00:00:01.5}"),
        ("daterange", "[2020-01-01,2020-02-01)", "[2020-01-01 10:00,)"),
        ("interval(0)", "1 day 00:00:01", "1 day 00:00:01.5"),
        ("interval day", "1 mon 2 days", "2 days 03:00:00"),
        ("timetz(0)", "01:02:03+00", "01:02:03.5+00"),
        ("spot", "(abc,1.5,)", "(abc,1.55,)"),
        ("inet", "::1", "nowhere"),
    ] {
        b.exec(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v {ty})"));
        a.exec(&format!("TRUNCATE t; INSERT INTO t VALUES (1, '{good}'), (2, '{bad}')"));
        xdb.run(&format!("{COPY} WHERE id = 1; {COPY}")).fails(1, &["column v", "row 2"]);
        assert_eq!(b.rows("SELECT id FROM t"), ["1"], "{ty}");
    }
}

#[test]
fn domains_that_only_share_a_name_are_not_the_same_type() {
    let Some((a, b, xdb)) = pair() else { return };
    a.exec("CREATE DOMAIN price AS numeric(8,3); CREATE TABLE t (v price); INSERT INTO t VALUES (1.255)");
    b.exec("CREATE DOMAIN price AS numeric(8,2); CREATE TABLE t (v price)");
    xdb.run(COPY).fails(1, &["column v", "1.255"]);
}

#[test]
fn a_huge_value_in_the_middle_row_loses_none_of_the_three() {
    let Some((a, b, xdb)) = pair() else { return };
    a.exec("CREATE TABLE t AS SELECT repeat('x', n) AS v, n AS id FROM unnest(ARRAY[1, 17000000, 2]) AS n");
    xdb.run("CREATE TABLE b.public.t AS SELECT * FROM a.public.t").ok();
    assert_eq!(b.rows("SELECT length(v) FROM t ORDER BY id"), ["1", "2", "17000000"]);
}

const COLUMNS: &str = "SELECT format_type(atttypid, atttypmod) || CASE WHEN attnotnull THEN '!' ELSE '' END
    FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum";

#[test]
fn a_created_table_keeps_native_types_and_falls_back_where_they_are_missing() {
    let Some((a, b, xdb)) = pair() else { return };
    a.exec(&format!(
        "{TYPES}; CREATE TABLE t (id int PRIMARY KEY, \"50%\" varchar(7)[], m mood, p price, ms mood[], s spot);
         INSERT INTO t VALUES (1, '{{x}}', 'ok', 1.5, '{{sad}}', '(a,1.0,)')"
    ));
    let like = format!("CREATE TABLE b.public.t LIKE a.public.t; {COPY}");
    xdb.run(&like).ok();
    assert_eq!(b.rows(COLUMNS), ["integer!", "character varying(7)[]", "text", "numeric(8,2)", "text[]", "text"]);
    assert_eq!(content(&b), content(&a));
    b.exec(&format!("DROP TABLE t; {TYPES}"));
    xdb.run(&like).ok();
    assert_eq!(b.rows(COLUMNS), a.rows(COLUMNS));
    b.exec("DROP TABLE t");
    xdb.run(
        "CREATE TABLE b.public.t AS SELECT (p * 2)::numeric(9,3) AS x, now()::timestamp(2), p + 1 AS y FROM a.public.t",
    )
    .ok();
    assert_eq!(b.rows(COLUMNS), ["numeric(9,3)", "timestamp(2) without time zone", "numeric"]);
}

#[test]
fn mysql_types_get_exact_homes() {
    let Some((a, b)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    a.exec(
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY, f bit(1), b bit(64), span time(1), y year, e enum('2','1'), d datetime(6));
         INSERT INTO t VALUES (18446744073709551615, 1, ~0, '-838:59:58.5', 2155, '1', '9999-12-31 23:59:59.999999')",
    );
    let source = a.table("a", "t");
    let xdb = Xdb::new().link("a", &a).link("b", &b);
    xdb.run(&format!("CREATE TABLE b.public.t LIKE {source}; INSERT INTO b.public.t SELECT * FROM {source}")).ok();
    let types =
        ["numeric(20,0)!", "boolean", "bit(64)", "interval", "smallint", "text", "timestamp(6) without time zone"];
    assert_eq!(b.rows(COLUMNS), types);
    let ones = "1".repeat(64);
    assert_eq!(
        content(&b),
        [format!("(18446744073709551615,t,{ones},-838:59:58.5,2155,1,\"9999-12-31 23:59:59.999999\")")]
    );
}

#[test]
fn any_key_type_bounds_chunks() {
    let Some((a, b, xdb)) = pair() else { return };
    for db in [&a, &b] {
        db.exec(TYPES);
    }
    let unordered = ["json", "point", "xml"];
    let columns = on_this_version(&[BINARY, TEXT].concat());
    for (ty, values) in columns.into_iter().filter(|(ty, it)| !unordered.contains(ty) && it.contains(';')) {
        for db in [&a, &b] {
            db.exec(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id {ty} PRIMARY KEY)"));
        }
        let rows: Vec<_> = values.split(';').map(|value| format!("($v${value}$v$)")).collect();
        a.exec(&format!("INSERT INTO t VALUES {} ON CONFLICT DO NOTHING", rows.join(", ")));
        xdb.run(&format!("{COPY} OPTIONS (chunk_rows = 1)")).ok();
        assert_eq!(content(&b), content(&a), "{ty}");
    }
}
