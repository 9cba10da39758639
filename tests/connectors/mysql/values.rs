//! Values between MySQL and MariaDB tables, checked through the servers' own functions.

use crate::support::{Db, Engine, MYSQLS, Xdb};

/// Each of the four directions between the two servers.
fn directions() -> impl Iterator<Item = (Db, Db)> {
    MYSQLS.iter().flat_map(|from| MYSQLS.iter().filter_map(|to| Db::pair(*from, *to)))
}

/// A source and a destination on each server.
pub fn pairs() -> impl Iterator<Item = (Db, Db)> {
    MYSQLS.iter().filter_map(|engine| Db::pair(*engine, *engine))
}

pub fn linked(from: impl AsRef<str>, to: impl AsRef<str>) -> Xdb {
    Xdb::new().link("a", from).link("b", to)
}

pub fn copy(from: &Db, to: &Db) -> String {
    format!("INSERT INTO {} SELECT * FROM {}", to.table("b", "t"), from.table("a", "t"))
}

/// A type, and literals of it.
const EDGES: &[(&str, &[&str])] = &[
    ("bigint unsigned", &["18446744073709551615", "9223372036854775808", "0"]),
    ("bigint", &["-9223372036854775808", "9223372036854775807"]),
    ("mediumint", &["-8388608", "8388607"]),
    ("bigint zerofill", &["7", "9223372036854775808"]),
    ("tinyint(1)", &["-3", "0", "1", "7"]),
    ("tinyint(1) unsigned", &["255"]),
    ("decimal(6,2) zerofill", &["0", "1.5"]),
    ("bit(1)", &["0", "1"]),
    ("bit(64)", &["0xffffffffffffffff", "5"]),
    ("decimal(65,30)", &["-12345678901234567890123456789012345.123456789012345678901234567891", "0"]),
    ("float", &["16777215", "7.654321", "3.4028234e38", "1e-45"]),
    ("float(7,2)", &["12345.67", "-0.1"]),
    ("double", &["0.1", "1.7976931348623157e308", "5e-324"]),
    ("year", &["0", "1901", "2155"]),
    ("date", &["'0000-00-00'", "'2020-00-15'", "'0001-01-01'", "'9999-12-31'", "'2021-02-31'", "'0000-01-01'"]),
    ("datetime(6)", &["'9999-12-31 23:59:59.999999'", "'0000-00-00 00:00:00'", "'2020-01-00 10:00:00.5'"]),
    ("timestamp(6) NULL", &["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999999'", "'0000-00-00 00:00:00'"]),
    ("datetime(2)", &["'2020-02-29 00:00:00.05'", "'0000-01-01 00:00:00.5'"]),
    ("time(1)", &["'-100:00:00.1'"]),
    ("time(6)", &["'-838:59:59'", "'-00:00:00.5'", "'838:59:59'", "'00:00:00'"]),
    ("text", &["''", "'NULL'", r"'\\N'", "'007'", r"'a\0b\t\\\r\n'", "'😀 '"]),
    ("varchar(9) CHARSET latin1", &["x'80E999'", "x'8190'"]),
    ("varchar(9) CHARSET gbk", &["'订单'"]),
    ("varchar(9) COLLATE utf8mb4_bin", &["'é'"]),
    ("char(4)", &["' a'", "''"]),
    ("binary(3)", &["x'00'", "x'ff20'"]),
    ("blob", &["x''", "x'00'", "x'fffe'"]),
    (r"enum('2','1','it''s','a\\b')", &["'1'", "'2'", "'it''s'", "4"]),
    ("set('2','1','x')", &["''", "'1'", "'x,2'"]),
    ("json", &["'null'", r#"'{"a": [1, 2.5, "é"]}'"#]),
    ("point", &["ST_GeomFromText('POINT(1 1)', 4326)"]),
];

fn create_edges(db: &Db) {
    let columns: Vec<String> = EDGES.iter().enumerate().map(|(at, (ty, _))| format!("c{at} {ty}")).collect();
    let row = |id: usize| {
        let cells: Vec<&str> = EDGES.iter().map(|(_, values)| *values.get(id).unwrap_or(&"NULL")).collect();
        format!("({id}, {})", cells.join(", "))
    };
    db.exec(&format!(
        "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'; CREATE TABLE t (id int PRIMARY KEY, {});
         INSERT INTO t VALUES {}",
        columns.join(", "),
        (0..7).map(row).collect::<Vec<_>>().join(", ")
    ));
}

fn stored_edges(db: &Db, table: &str) -> Vec<String> {
    let exact = |(at, (ty, _)): (usize, &(&str, _))| match *ty {
        "float" | "float(7,2)" => format!("c{at} * 1e0"),
        _ if ty.starts_with("bit") => format!("c{at} + 0"),
        _ => format!("HEX(CAST(c{at} AS BINARY))"),
    };
    let items: Vec<String> = EDGES.iter().enumerate().map(exact).collect();
    db.rows(&format!("SELECT {} FROM {table} ORDER BY id", items.join(", ")))
}

#[test]
fn edge_values_arrive_exactly_in_a_table_created_like_their_own() {
    for (from, to) in directions() {
        create_edges(&from);
        let (source, made) = (from.table("a", "t"), to.table("b", "made"));
        let like = format!("CREATE TABLE {} LIKE {source}", to.table("b", "t"));
        linked(&from, &to)
            .run(&format!("{like}; {}; CREATE TABLE {made} AS SELECT * FROM {source}", copy(&from, &to)))
            .ok();
        assert_eq!(stored_edges(&to, "t"), stored_edges(&from, "t"));
        assert_eq!(stored_edges(&to, "made"), stored_edges(&from, "t"));
        assert!(to.try_exec("INSERT INTO t (id) VALUES (0)").is_err(), "the primary key is carried over");
    }
}

/// Beside a date, a column may travel in the text protocol.
#[test]
fn each_edge_value_arrives_exactly_beside_a_date() {
    let date = EDGES.iter().position(|(ty, _)| *ty == "date").unwrap();
    for (from, to) in pairs() {
        create_edges(&from);
        create_edges(&to);
        let (target, source) = (to.table("b", "t"), from.table("a", "t"));
        let cleared: Vec<_> = (0..EDGES.len()).map(|at| format!("c{at} = NULL")).collect();
        to.exec(&format!("UPDATE t SET {}", cleared.join(", ")));
        let upsert = |at| {
            let names = format!("c{at}, id, c{date}");
            format!("INSERT INTO {target} ({names}) SELECT {names} FROM {source} OPTIONS (on_conflict = 'update');")
        };
        linked(&from, &to).run(&(0..EDGES.len()).filter(|at| *at != date).map(upsert).collect::<String>()).ok();
        assert_eq!(stored_edges(&to, "t"), stored_edges(&from, "t"));
    }
}

#[test]
fn an_upsert_keeps_edge_values_too() {
    for (from, to) in pairs() {
        create_edges(&from);
        create_edges(&to);
        to.exec("UPDATE t SET id = id + 10; UPDATE t SET id = 16 - id");
        linked(&from, &to).run(&format!("{} OPTIONS (on_conflict = 'update')", copy(&from, &to))).ok();
        assert_eq!(stored_edges(&to, "t"), stored_edges(&from, "t"));
    }
}

#[test]
fn every_kind_of_key_splits_into_single_rows() {
    let unordered = ["text", "blob", "json", "point"];
    for (from, to) in pairs() {
        create_edges(&from);
        for (at, _) in EDGES.iter().enumerate().filter(|(_, (ty, _))| ty.starts_with("date")) {
            let is_odd = format!("CAST(c{at} AS char) REGEXP '^2020-00|^2020-01-00|^2021-02-31'");
            from.exec(&format!("UPDATE t SET c{at} = NULL WHERE {is_odd}"));
        }
        let xdb = linked(&from, &to);
        let mut script = String::new();
        let keys = || EDGES.iter().enumerate().filter(|(_, (ty, _))| !unordered.contains(ty));
        for (at, _) in keys() {
            from.exec(&format!("CREATE INDEX i{at} ON t (c{at})"));
            to.exec(&format!("CREATE TABLE t{at} (id int PRIMARY KEY)"));
            let (target, source) = (to.table("b", &format!("t{at}")), from.table("a", "t"));
            script += &format!(
                "INSERT INTO {target} SELECT id FROM {source} OPTIONS (split_by = 'c{at}', chunk_rows = 1);\n"
            );
        }
        xdb.script(&script).run().ok();
        keys().for_each(|(at, (ty, _))| assert_eq!(to.count(&format!("t{at}")), 7, "{ty}"));
    }
}

#[test]
fn mariadb_only_types_find_a_home_on_both_servers() {
    for engine in MYSQLS {
        let Some((from, to)) = Db::pair(Engine::MariaDb, *engine) else { continue };
        from.exec(
            "CREATE TABLE t (u uuid PRIMARY KEY, v6 inet6, v4 inet4, e enum('😀', '?') CHARSET utf8mb4,
                             s varchar(5) COLLATE utf8mb4_uca1400_as_cs, n varchar(5) COLLATE utf8mb4_nopad_bin);
             INSERT INTO t VALUES ('123e4567-e89b-12d3-a456-426614174000', '::1', '10.0.0.1', 1, 'É', 'a ')",
        );
        let like = format!("CREATE TABLE {} LIKE {}", to.table("b", "t"), from.table("a", "t"));
        linked(&from, &to).run(&format!("{like}; {}", copy(&from, &to))).ok();
        assert_eq!(to.rows("SELECT * FROM t"), ["123e4567-e89b-12d3-a456-426614174000|::1|10.0.0.1|😀|É|a "]);
    }
}

#[test]
fn a_value_that_does_not_fit_is_an_error_on_a_lax_server_too() {
    let cases = [
        ("varchar(2)", "'abcd'"),
        ("varchar(2)", "'ab '"),
        ("int NOT NULL", "NULL"),
        ("datetime", "TIMESTAMP'2020-01-01 23:59:59.999999'"),
        ("decimal(5,1)", "1.25"),
        ("bigint", "18446744073709551615"),
        ("text CHARSET utf8mb3", "'😀'"),
        ("text CHARSET gbk", "'😀'"),
        ("timestamp NULL", "TIMESTAMP'2050-01-01 00:00:00'"),
        ("enum('a')", "'b'"),
    ];
    for (from, to) in pairs() {
        let xdb = linked(&from, &to);
        from.exec("CREATE TABLE one (id int); INSERT INTO one VALUES (1)");
        for (ty, value) in cases {
            to.exec(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (narrow {ty})"));
            for verb in ["INSERT", "INSERT IGNORE"] {
                let insert =
                    format!("{verb} INTO {} SELECT {value} FROM {}", to.table("b", "t"), from.table("a", "one"));
                xdb.run(&format!("USE b; SET sql_mode = ''; {insert}")).fails(1, &["narrow"]);
                assert_eq!(to.count("t"), 0, "{verb} of {value} into {ty}");
            }
        }
    }
}

#[test]
fn json_that_mysql_would_change_is_an_error() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MySql) else { return };
    from.exec("CREATE TABLE t (doc json); INSERT INTO t VALUES ('[1]'), ('[0.12345678901234567890123]')");
    to.exec("CREATE TABLE t (doc json)");
    linked(&from, &to).run(&copy(&from, &to)).fails(1, &["doc", "0.12345678901234567890123"]);
    assert_eq!(to.count("t"), 0);
}

#[test]
fn a_huge_first_column_does_not_end_the_result() {
    for (from, to) in pairs() {
        let create = "CREATE TABLE t (body longblob, id int PRIMARY KEY, day date DEFAULT '2020-01-01')";
        from.exec(&format!("{create}; INSERT INTO t (body, id) VALUES ('a', 1), (REPEAT('x', 17000000), 2), ('c', 3)"));
        to.exec(create);
        let xdb = linked(&from, &to);
        xdb.run(&copy(&from, &to)).ok();
        let check = "SELECT id, CRC32(body), LENGTH(body) FROM t ORDER BY id";
        assert_eq!(to.rows(check), from.rows(check));
        assert_eq!(xdb.csv("USE a; SELECT CONVERT(body USING ascii), id FROM t").lines().count(), 4);
        let unprepared = "USE a; PREPARE p FROM 'SELECT CONVERT(body USING ascii), id FROM t'; EXECUTE p";
        assert_eq!(xdb.csv(unprepared).lines().count(), 4);
    }
}

#[test]
fn id_zero_is_kept_and_generated_columns_are_left_to_the_server() {
    for (from, to) in pairs() {
        let create = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int, third decimal(4,1) AS (n / 3) STORED,
                                      made timestamp DEFAULT CURRENT_TIMESTAMP)";
        from.exec(&format!("{create}; SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'"));
        from.exec("INSERT INTO t (id, n, made) VALUES (0, 1, '2001-01-01'), (5, 2, '2002-01-01')");
        to.exec(create);
        linked(&from, &to).run(&copy(&from, &to).replace("INSERT", "INSERT IGNORE")).ok();
        assert_eq!(to.rows("SELECT * FROM t"), ["0|1|0.3|2001-01-01 00:00:00", "5|2|0.7|2002-01-01 00:00:00"]);
    }
}

#[test]
fn an_outer_join_makes_a_created_column_nullable() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int PRIMARY KEY, price decimal(7,3) NOT NULL); INSERT INTO t VALUES (1, 1.5)");
        let (t, made) = (from.table("a", "t"), to.table("b", "made"));
        let query = format!("SELECT x.price, y.price other FROM {t} x LEFT JOIN {t} y ON y.id = x.id + 1");
        linked(&from, &to).run(&format!("CREATE TABLE {made} AS {query}")).ok();
        assert_eq!(to.rows("SELECT * FROM made"), ["1.500|NULL"]);
    }
}

#[test]
fn a_result_that_the_server_cut_is_an_error() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (s text); INSERT INTO t VALUES ('abcdef'), ('ghijkl')");
        to.exec("CREATE TABLE t (s text)");
        let insert = copy(&from, &to).replace('*', "GROUP_CONCAT(s)");
        let xdb = linked(&from, &to);
        xdb.run(&format!("USE a; SET group_concat_max_len = 8; {insert}")).fails(1, &["cut"]);
        from.exec("CREATE VIEW v AS SELECT GROUP_CONCAT(s) AS s FROM t");
        let (all, in_filter) = (copy(&from, &to), "WHERE FIND_IN_SET(s, (SELECT GROUP_CONCAT(s) FROM t))");
        for insert in [format!("INSERT INTO {} SELECT * FROM v", to.table("b", "t")), format!("{all} {in_filter}")] {
            xdb.run(&format!("USE a; SET group_concat_max_len = 8; {insert}")).fails(1, &["cut"]);
        }
        xdb.run(&format!("USE a; SET sql_select_limit = 1; {}", copy(&from, &to))).ok();
        assert_eq!(to.rows("SELECT * FROM t"), ["abcdef", "ghijkl"]);
    }
}

#[test]
fn keys_from_another_engine_stay_distinct() {
    for to in Db::each(MYSQLS) {
        let from = Db::sqlite();
        from.exec(
            "CREATE TABLE t (name text, tag blob, PRIMARY KEY (name, tag));
             INSERT INTO t VALUES ('a', x'00'), ('A', x'00'), ('á', x'00'), ('a ', x'00'), ('a', x'0000')",
        );
        let like = format!("CREATE TABLE {} LIKE a.main.t", to.table("b", "t"));
        linked(&from, &to).run(&format!("{like}; {}", copy(&from, &to))).ok();
        assert_eq!(to.count("t"), 5);
    }
}

/// 02:30 in Berlin on 2021-10-31, twice, and a day that has nothing special.
const INSTANTS: [&str; 3] = ["1635640200.250", "1635643800.250", "1625133600.000"];

fn zoned(from: &Db, to: &Db) -> String {
    let create = "CREATE TABLE t (id int PRIMARY KEY, ts timestamp(3) NULL, wall datetime, KEY (ts))";
    from.exec(&format!("{create}; CREATE VIEW v AS SELECT * FROM t"));
    to.exec(create);
    for (id, instant) in INSTANTS.iter().enumerate() {
        from.exec(&format!("INSERT INTO t VALUES ({id}, FROM_UNIXTIME({instant}), '2021-10-31 02:30:00')"));
    }
    format!(
        "CREATE LINK a AS '{}' OPTIONS (time_zone = 'Europe/Berlin');
         CREATE LINK b AS '{}' OPTIONS (time_zone = 'America/New_York');",
        from.url(),
        to.url()
    )
}

#[test]
fn timestamps_keep_their_instant_in_the_repeated_hour() {
    for (from, to) in pairs() {
        let links = zoned(&from, &to);
        let whole = copy(&from, &to);
        for insert in [whole.clone(), whole.replace('*', "id, t.ts AS other, wall") + " ORDER BY wall, id DESC"] {
            to.exec("TRUNCATE t");
            Xdb::new().sql(&format!("{links} {insert}")).args(["--time-zone", "Asia/Shanghai"]).run().ok();
            assert_eq!(to.rows("SELECT UNIX_TIMESTAMP(ts) FROM t ORDER BY id"), INSTANTS);
            assert_eq!(to.value("SELECT DISTINCT wall FROM t"), "2021-10-31 02:30:00");
        }
    }
}

#[test]
fn a_timestamp_that_cannot_be_reached_is_exact_or_an_error() {
    for (from, to) in pairs() {
        let (links, xdb) = (zoned(&from, &to), Xdb::new());
        let insert = format!("{links} INSERT INTO {} SELECT * FROM {}", to.table("b", "t"), from.table("a", "v"));
        xdb.run(&insert).fails(1, &["ts", "ambiguous"]);
        xdb.run(&format!("{insert} WHERE ts = '2021-07-01 12:00:00'")).ok();
        assert_eq!(to.rows("SELECT UNIX_TIMESTAMP(ts) FROM t"), INSTANTS[2..]);
    }
}

#[test]
fn a_key_in_the_repeated_hour_is_refused() {
    for (from, to) in pairs() {
        let links = zoned(&from, &to);
        let insert = format!("{links} {} OPTIONS (split_by = 'ts', chunk_rows = 1)", copy(&from, &to));
        Xdb::new().run(&insert).fails(1, &["ts", "repeats"]);
    }
}

#[test]
fn a_filter_in_the_repeated_hour_is_not_left_to_the_server() {
    for (from, to) in pairs() {
        let (links, tables) = (zoned(&from, &to), [from.table("a", "t"), to.table("b", "t")].join(" x LEFT JOIN "));
        let query =
            format!("{links} SELECT x.id FROM {tables} y ON false WHERE x.ts < '2021-10-31 01:00:00+00' ORDER BY 1");
        assert_eq!(Xdb::new().csv(&query), "id\n0\n2\n");
    }
}

#[test]
fn bytes_that_unicode_lacks_do_not_become_a_question_mark() {
    for (from, to) in pairs() {
        from.exec(
            "CREATE TABLE t (id int PRIMARY KEY, s varchar(5) CHARACTER SET gbk, day date);
             CREATE VIEW v AS SELECT * FROM t; INSERT INTO t (id, s) VALUES (1, '中?'), (2, NULL), (3, x'A140')",
        );
        to.exec("CREATE TABLE t (id int PRIMARY KEY, s varchar(5) CHARACTER SET gbk, day date)");
        let (xdb, into) = (linked(&from, &to), format!("USE a; INSERT INTO {}", to.table("b", "t")));
        for query in
            ["* FROM t", "* FROM v", "x.id, x.s, NULL FROM t x JOIN t y USING (id)", "* FROM t OPTIONS (channels = 2)"]
        {
            xdb.run(&format!("{into} SELECT {query}")).fails(1, &["column s", "id = 3", "Unicode"]);
        }
        xdb.run(&format!("{into} SELECT * FROM t WHERE id < 3")).ok();
        xdb.run(&format!("{into} SELECT id, CONCAT(s), day FROM t WHERE id = 3")).ok();
        assert_eq!(to.rows("SELECT hex(s) FROM t ORDER BY id"), ["D6D03F", "NULL", "3F"]);
    }
}

/// Rows 1 to 4, with dates that are in no calendar among them.
fn odd_dates(from: &Db, to: &Db) -> Xdb {
    let create = "SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (day date, id int, PRIMARY KEY (day, id))";
    from.exec(create);
    to.exec(create);
    from.exec("INSERT INTO t VALUES ('0000-00-00', 1), ('0000-05-00', 2), ('1990-01-01', 3), ('2021-02-31', 4)");
    linked(from, to)
}

#[test]
fn a_date_in_no_calendar_is_no_bound_of_a_chunk() {
    for (from, to) in pairs() {
        let insert = format!("{} OPTIONS (chunk_rows = 1)", copy(&from, &to));
        odd_dates(&from, &to).run(&insert).fails(1, &["column day", "0000-05-00 is not a valid date"]);
    }
}

#[test]
fn a_date_that_the_server_zeroes_in_a_query_is_an_error() {
    for (from, to) in pairs() {
        let xdb = odd_dates(&from, &to);
        let (into, table) = (to.table("b", "t"), from.table("a", "t"));
        let insert = format!("INSERT INTO {into} SELECT * FROM (SELECT day, id FROM {table} LIMIT 9) x");
        if xdb.run(&insert).code != 0 {
            xdb.run(&insert).fails(1, &["replaced a date with zeros", "ALLOW_INVALID_DATES"]);
            xdb.run(&format!("USE a; SET sql_mode = 'ALLOW_INVALID_DATES'; {insert}")).ok();
        }
        let dates = "SELECT CAST(day AS char) FROM t ORDER BY id";
        assert_eq!(to.rows(dates), from.rows(dates));
    }
}
