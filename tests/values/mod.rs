//! Values crossing between engines. A copy is right if it looks, to its server, like the same value typed in there.

mod arrays;
mod cases;
mod logs;
mod old_mysql;

use std::fmt::Write;

use self::cases::{KEPT, Kept, REFUSED};
use crate::support::{Db, Engine, Lake, SQL_ENGINES, Xdb};

/// SQLite is listed too, so that every case has a source.
const OTHER_VERSIONS: &[Engine] = &[Engine::MySql57, Engine::MySql80, Engine::Postgres18, Engine::Sqlite];

const FAMILIES: [&str; 3] = ["my", "pg", "lite"];

fn family(db: &Db) -> usize {
    match db.engine {
        engine if engine.is_postgres() => 1,
        Engine::Sqlite => 2,
        _ => 0,
    }
}

/// Without a mode, MySQL takes zero dates.
fn databases_on(engines: &[Engine]) -> Vec<Db> {
    let all: Vec<_> = Db::each(engines).collect();
    for db in all.iter().filter(|db| db.engine.is_mysql()) {
        db.exec("SET sql_mode = ''");
    }
    all
}

fn databases() -> Vec<Db> {
    databases_on(SQL_ENGINES)
}

fn linked(source: &Db, destination: &Db) -> Xdb {
    Xdb::new().link("a", source).link("b", destination)
}

fn copy(source: &Db, from: &str, destination: &Db, to: &str) -> String {
    format!("INSERT INTO {} SELECT * FROM {}", destination.table("b", to), source.table("a", from))
}

fn create(db: &Db, table: &str, ty: &str) {
    db.exec(&format!("CREATE TABLE {table} (id int PRIMARY KEY, v {ty})"));
}

impl Kept {
    fn on(&self, db: &Db) -> bool {
        !self.types[family(db)].is_empty()
    }

    /// Makes `t_NAME` with the values and a NULL, and an empty `copy_NAME`.
    fn fill(&self, db: &Db) {
        let literals = self.rows.iter().map(|row| *row.get(family(db)).unwrap_or(&row[0])).chain(["NULL"]);
        let rows: Vec<_> = literals.enumerate().map(|(id, literal)| format!("({id}, {literal})")).collect();
        for prefix in ["t", "copy"] {
            create(db, &format!("{prefix}_{}", self.name), self.types[family(db)]);
        }
        db.exec(&format!("INSERT INTO t_{} VALUES {}", self.name, rows.join(", ")));
    }

    /// Checks the copy, and empties it for the next.
    fn check(&self, db: &Db, way: &str) {
        let name = self.name;
        let probe = self.probes[family(db)];
        let show = |prefix| db.cells(&format!("SELECT id, v IS NULL, {probe} FROM {prefix}_{name} ORDER BY id"));
        assert_eq!(show("copy"), show("t"), "{name}, {way}");
        db.exec(&format!("DELETE FROM copy_{name}"));
    }
}

fn filled_databases(engines: &[Engine]) -> Vec<Db> {
    let all = databases_on(engines);
    for db in &all {
        for case in KEPT.iter().filter(|case| case.on(db)) {
            case.fill(db);
        }
    }
    all
}

#[test]
fn values_come_back_exactly_from_each_kind_of_file() {
    for db in filled_databases(SQL_ENGINES) {
        for format in ["csv", "jsonl", "parquet"] {
            // Parquet has no zero dates, and no TIME beyond one day.
            let fits = |case: &&Kept| {
                format != "parquet" || !db.engine.is_mysql() || !["zero_dates", "spans"].contains(&case.name)
            };
            let cases = || KEPT.iter().filter(|case| case.on(&db)).filter(fits);
            let mut script = String::new();
            for Kept { name, .. } in cases() {
                let from = db.table("a", &format!("t_{name}"));
                let to = db.table("a", &format!("copy_{name}"));
                writeln!(script, "COPY (SELECT * FROM {from}) TO '{name}.{format}';").unwrap();
                writeln!(script, "INSERT INTO {to} SELECT * FROM '{name}.{format}';").unwrap();
                if db.engine == Engine::Sqlite {
                    writeln!(script, "VERIFY {from} AGAINST '{name}.{format}';").unwrap();
                }
            }
            Xdb::new().link("a", &db).script(&script).args(["--time-zone", "Asia/Kathmandu"]).run().ok();
            for case in cases() {
                case.check(&db, &format!("{:?} through {format}", db.engine));
            }
        }
    }
}

#[test]
fn values_come_back_exactly_from_a_parquet_archive() {
    for (db, lake) in filled_databases(SQL_ENGINES).into_iter().filter_map(|db| Some((db, Lake::folder()?))) {
        let cases = || KEPT.iter().filter(|case| case.on(&db));
        let mut script = String::new();
        for Kept { name, .. } in cases() {
            // SQLite lets a key of any other type be NULL.
            let (copy, ty) =
                (format!("copy_{name}"), KEPT.iter().find(|it| it.name == *name).unwrap().types[family(&db)]);
            db.exec(&format!("DROP TABLE {copy}; CREATE TABLE {copy} (id int NOT NULL PRIMARY KEY, v {ty})"));
            db.exec(&format!("INSERT INTO {copy} SELECT * FROM t_{name}"));
            let (live, stored) = (db.table("a", &copy), format!("lake.old.{copy}"));
            writeln!(script, "ARCHIVE FROM {live} WHERE 1 = 1 INTO {stored} OPTIONS (create_tables = true);").unwrap();
            writeln!(
                script,
                "ASSERT (SELECT count(*) FROM {live}) = 0; RESTORE FROM {stored} WHERE 1 = 1 INTO {live};"
            )
            .unwrap();
        }
        Xdb::new()
            .link("a", &db)
            .link("lake", &lake)
            .script(&script)
            .args(["--time-zone", "Asia/Kathmandu"])
            .run()
            .ok();
        for case in cases() {
            case.check(&db, &format!("{:?} through a Parquet link", db.engine));
        }
    }
}

#[test]
fn values_arrive_exactly_in_every_direction() {
    check_every_direction(SQL_ENGINES);
}

#[test]
fn values_arrive_exactly_between_other_versions() {
    check_every_direction(OTHER_VERSIONS);
}

fn check_every_direction(engines: &[Engine]) {
    let all = filled_databases(engines);
    for (source, destination) in all.iter().flat_map(|source| all.iter().map(move |destination| (source, destination)))
    {
        let cases = || KEPT.iter().filter(|case| case.on(source) && case.on(destination));
        let mut script = String::new();
        for Kept { name, .. } in cases() {
            let from = format!("t_{name}");
            let to = format!("copy_{name}");
            writeln!(script, "{};", copy(source, &from, destination, &to)).unwrap();
            // Each VERIFY opens new connections, which is slow, so it gets only the least typed destination.
            if destination.engine == Engine::Sqlite {
                writeln!(script, "VERIFY {} AGAINST {};", source.table("a", &from), destination.table("b", &to))
                    .unwrap();
            }
        }
        linked(source, destination).script(&script).args(["--time-zone", "Asia/Kathmandu"]).run().ok();
        for case in cases() {
            case.check(destination, &format!("{:?} to {:?}", source.engine, destination.engine));
        }
    }
}

#[test]
fn a_created_table_holds_the_values_and_gives_them_back() {
    let all = filled_databases(SQL_ENGINES);
    for (home, away) in all.iter().flat_map(|home| all.iter().map(move |away| (home, away))) {
        if home.engine == away.engine {
            continue;
        }
        let cases = || KEPT.iter().filter(|case| case.on(home) && case.on(away));
        let mut script = String::new();
        for Kept { name, .. } in cases() {
            let made = away.table("b", &format!("{}_{name}", home.engine.name()));
            let [original, back] = ["t", "copy"].map(|prefix| home.table("a", &format!("{prefix}_{name}")));
            writeln!(script, "CREATE TABLE {made} AS SELECT * FROM {original};").unwrap();
            writeln!(script, "INSERT INTO {back} SELECT * FROM {made};").unwrap();
        }
        linked(home, away).script(&script).run().ok();
        for case in cases() {
            case.check(home, &format!("{:?} through {:?}", home.engine, away.engine));
        }
    }
}

#[test]
fn a_value_that_would_change_is_refused() {
    check_refusals(SQL_ENGINES);
}

#[test]
fn other_versions_refuse_a_value_that_would_change() {
    check_refusals(OTHER_VERSIONS);
}

fn check_refusals(engines: &[Engine]) {
    let all = databases_on(engines);
    let of = |side: &'static str| {
        let (name, ty) = side.split_once(' ').unwrap();
        all.iter().filter(move |db| FAMILIES[family(db)] == name).map(move |db| (db, ty))
    };
    for (number, line) in REFUSED.trim().lines().enumerate() {
        let [from, literal, to, words] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let source_table = format!("from_{number}");
        let destination_table = format!("to_{number}");
        for (db, ty) in of(to) {
            create(db, &destination_table, ty);
        }
        for (source, ty) in of(from) {
            // PostgreSQL 11 has no infinite `numeric`.
            if source.engine.is_version(&["postgres11"]) && ty == "numeric" && literal == "'Infinity'" {
                continue;
            }
            create(source, &source_table, ty);
            source.exec(&format!("INSERT INTO {source_table} VALUES (1, {literal})"));
            for (destination, _) in of(to) {
                let sql = copy(source, &source_table, destination, &destination_table);
                linked(source, destination).run(&sql).fails(1, &["column v", "row 1", words]);
                assert_eq!(destination.count(&destination_table), 0, "{line}");
            }
        }
    }
}

#[test]
fn rounding_and_null_for_zero_dates_are_there_on_request() {
    let all = databases();
    for source in all.iter().filter(|db| db.engine.is_mysql()) {
        source.exec(
            "CREATE TABLE t (n decimal(6,3), at datetime(6), day date);
             INSERT INTO t VALUES (-1.005, '2024-12-31 23:59:59.5', '2020-00-15')",
        );
        for destination in Db::each(&[Engine::Postgres]) {
            destination.exec("CREATE TABLE t (n numeric(4,2), at timestamp(0), day date)");
            let sql = format!("{} OPTIONS (round = true, zero_dates = 'null')", copy(source, "t", &destination, "t"));
            linked(source, &destination).run(&sql).ok();
            assert_eq!(destination.value("SELECT * FROM t"), "-1.01|2025-01-01 00:00:00|NULL");
        }
    }
}

#[test]
fn mysqls_json_does_not_round_a_number_or_drop_a_key() {
    let Some(destination) = Db::new(Engine::MySql) else { return };
    create(&destination, "t", "json");
    for source in Db::each(&[Engine::MariaDb, Engine::Postgres]) {
        create(&source, "t", "json");
        let xdb = linked(&source, &destination);
        let sql = copy(&source, "t", &destination, "t");
        let holding = |json: &str| source.exec(&format!("DELETE FROM t; INSERT INTO t VALUES (1, '{json}')"));
        for (json, words) in
            [("[0.1234567890123456789]", "round"), ("18446744073709551617", "round"), (r#"{"a":1,"a":2}"#, "repeated")]
        {
            holding(json);
            xdb.run(&sql).fails(1, &["column v", words]);
        }
        let kept = r#"[{"a": 0.12345678901234568, "b": {"a": "a"}}, {"a": 18446744073709551615}, true]"#;
        holding(kept);
        xdb.run(&sql).ok();
        assert_eq!(destination.value("SELECT v FROM t"), kept);
        destination.exec("DELETE FROM t");
    }
}

#[test]
fn a_17_mb_value_in_the_first_column_passes_through_every_engine() {
    let home = Db::sqlite();
    home.exec(
        "CREATE TABLE t (v TEXT, id INTEGER); CREATE TABLE back (v TEXT, id INTEGER);
         INSERT INTO t VALUES ('a', 1), (hex(zeroblob(8500000)), 2), ('c', 3)",
    );
    for away in Db::each(crate::support::SQL_SERVERS) {
        let there = away.table("b", "t");
        let back = home.table("a", "back");
        let sql = format!("CREATE TABLE {there} AS SELECT * FROM a.main.t; INSERT INTO {back} SELECT * FROM {there}");
        linked(&home, &away).run(&sql).ok();
        assert_eq!(away.rows("SELECT length(v) FROM t ORDER BY id"), ["1", "17000000", "1"]);
        assert_eq!(home.count("t JOIN back USING (v, id)"), 3);
        home.exec("DELETE FROM back");
    }
}

fn random_row(id: u32, rng: &mut fastrand::Rng) -> String {
    let int = rng.i64(..) >> rng.u32(..64);
    let decimal = format!("{}.{:020}", rng.i64(..) >> rng.u32(..64), rng.u64(..));
    let double = std::iter::repeat_with(|| f64::from_bits(rng.u64(..))).find(|double| double.is_normal()).unwrap();
    let single = std::iter::repeat_with(|| f32::from_bits(rng.u32(..))).find(|single| single.is_normal()).unwrap();
    let mut char = || if rng.bool() { rng.char('\u{1}'..'\u{80}') } else { rng.char('\u{80}'..) };
    let text: String = (0..id % 12).map(|_| char()).collect();
    let bytes: Vec<u8> = (0..id % 9).map(|_| rng.u8(..)).collect();
    let day = format!("{:04}-{}-{}", rng.u32(1..10_000), rng.u32(1..13), rng.u32(1..29));
    let clock = format!("{}:{}:{}.{:06}", rng.u32(..24), rng.u32(..60), rng.u32(..60), rng.u32(..1_000_000));
    let text = text.replace('\'', "''");
    let bytes = hex::encode(bytes);
    let cents = rng.i64(-999_999_999_999_999..1_000_000_000_000_000);
    format!(
        r"({id}, {int}, {decimal}, {cents}e-2, '{double:e}', '{single:e}', '{text}', '\x{bytes}', '{day}', '{day} {clock}', '{clock}', {})",
        rng.bool()
    )
}

#[test]
fn random_rows_survive_a_trip_through_every_engine() {
    check_random_rows(SQL_ENGINES);
}

#[test]
fn random_rows_survive_a_trip_through_other_versions() {
    check_random_rows(OTHER_VERSIONS);
}

fn check_random_rows(engines: &[Engine]) {
    let all = databases_on(engines);
    let Some(home) = all.iter().find(|db| db.engine.is_postgres()) else { return };
    let mut rng = fastrand::Rng::with_seed(11);
    let rows: Vec<_> = (0..500).map(|id| random_row(id, &mut rng)).collect();
    home.exec(&format!(
        "CREATE TABLE t (id int, i bigint, n numeric(40,20), m numeric(15,2), d float8, f real, s text, b bytea,
                         day date, at timestamp, clock time, flag boolean);
         CREATE TABLE back (LIKE t); INSERT INTO t VALUES {}",
        rows.join(", ")
    ));
    let mut from = home;
    for to in all.iter().filter(|db| !db.engine.is_postgres()) {
        linked(from, to)
            .run(&format!("CREATE TABLE {} AS SELECT * FROM {}", to.table("b", "t"), from.table("a", "t")))
            .ok();
        linked(to, home).run(&copy(to, "t", home, "back")).ok();
        let show = |table| home.rows(&format!("SELECT r::text FROM {table} r ORDER BY id"));
        assert_eq!(show("back"), show("t"), "through {:?}", to.engine);
        home.exec("TRUNCATE back");
        from = to;
    }
}

#[test]
fn only_a_file_spells_bytes_in_hex() {
    let Some(destination) = Db::new(Engine::Postgres) else { return };
    destination.exec("CREATE TABLE t (v bytea); CREATE TABLE one AS SELECT 1 AS one");
    for source in databases() {
        source.exec("CREATE TABLE t (v text); INSERT INTO t VALUES ('0x41')");
        let from = source.table("a", "t");
        for query in [
            format!("trim(v) FROM {from}"),
            format!("v FROM {from}, b.public.one"),
            format!("trim(v) FROM {from}, b.public.one"),
        ] {
            linked(&source, &destination).run(&format!("INSERT INTO b.public.t SELECT {query}")).ok();
        }
        assert_eq!(destination.rows("SELECT DISTINCT encode(v, 'escape') FROM t"), ["0x41"]);
    }
}

#[test]
fn an_interval_in_text_means_the_same_in_any_style() {
    let Some((source, destination)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
    create(&source, "t", "text");
    create(&destination, "t", "interval");
    source.exec("INSERT INTO t VALUES (1, '-3d4h'), (2, '1y2mo3d4h'), (3, '-P1Y2M'), (4, '-1 day 02:00:00')");
    let script = format!("USE b; SET IntervalStyle = sql_standard; {}", copy(&source, "t", &destination, "t"));
    linked(&source, &destination).run(&script).ok();
    assert_eq!(
        destination.rows("SELECT v::text FROM t ORDER BY id"),
        ["-3 days -04:00:00", "1 year 2 mons 3 days 04:00:00", "-1 years -2 mons", "-1 days +02:00:00"]
    );
}

#[test]
fn a_created_column_does_not_take_its_size_from_the_first_rows() {
    let Some((source, destination)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    let wide = format!("{}.{}", "9".repeat(35), "1".repeat(30));
    create(&source, "t", "decimal(65,30)");
    source.exec(&format!("INSERT INTO t SELECT seq, 1 FROM seq_1_to_5000; INSERT INTO t VALUES (5001, {wide})"));
    linked(&source, &destination)
        .run(&format!("CREATE TABLE b.public.t AS SELECT * FROM {}", source.table("a", "t")))
        .ok();
    assert_eq!(destination.value("SELECT v::text FROM t WHERE id = 5001"), wide);
}
