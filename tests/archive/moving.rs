//! Rows that move, with their keys, columns and counts.

use super::*;

#[test]
fn moves_the_matching_rows_and_is_safe_to_repeat() {
    for rig in Rig::with_cassandra() {
        rig.fill("t", 300);
        rig.hot.exec("UPDATE t SET age = 1 WHERE id IN (1, 100, 102); UPDATE t SET age = NULL WHERE id = 200");
        insert(&rig.cold, "t", [7]);
        let done = rig.archive("t", "chunk_rows = 70").ok();
        assert_eq!(counts(&done), [296, 295, 1, 0, 296]);
        let stay = [1, 100, 102, 200];
        assert_eq!(content(&rig.cold, "t"), as_inserted((1..=300).filter(|id| !stay.contains(id))));
        assert_eq!(rig.hot.rows("SELECT id FROM t ORDER BY id"), stay.map(|id| id.to_string()));
        assert_eq!(counts(&rig.archive("t", "").ok()), [0; 5]);
        if rig.cold.engine == Engine::Cassandra {
            done.stderr_has("replication factor 1");
        }
    }
}

#[test]
fn two_tables_of_one_database_through_one_link_or_two() {
    for db in Db::each(SQL_ENGINES) {
        let xdb = Xdb::new().link("a", &db).link("b", &db);
        db.exec(&format!("CREATE TABLE t {COLUMNS}; CREATE TABLE old {COLUMNS}"));
        for (link, ids) in [("a", 1..=50), ("b", 51..=100)] {
            insert(&db, "t", ids.clone());
            xdb.run(&statement(&db.table("a", "t"), &db.table(link, "old"), "chunk_rows = 20")).ok();
            assert_eq!((db.count("t"), content(&db, "old")), (0, as_inserted(1..=*ids.end())));
        }
    }
}

#[test]
fn into_an_attached_sqlite_file() {
    let rig = Rig::new(Db::sqlite(), Db::sqlite());
    rig.fill("t", 30);
    let attach = format!("USE hot; ATTACH '{}' AS old", rig.cold.path().display());
    rig.xdb.run(&format!("{attach}; {}", statement("hot.main.t", "hot.old.t", "chunk_rows = 20"))).ok();
    assert_eq!((rig.hot.count("t"), content(&rig.cold, "t")), (0, as_inserted(1..=30)));
}

#[test]
fn composite_text_keys_and_columns_in_another_order() {
    for rig in Rig::with_cassandra() {
        rig.hot.exec("CREATE TABLE t (shop varchar(9) NOT NULL, n int NOT NULL, age int, PRIMARY KEY (shop, n))");
        let text = if rig.cold.engine == Engine::Cassandra { "text" } else { "varchar(9) NOT NULL" };
        let int = if rig.cold.engine == Engine::Cassandra { "bigint" } else { "bigint NOT NULL" };
        rig.cold.exec(&format!("CREATE TABLE t (age int, extra int, n {int}, shop {text}, PRIMARY KEY (shop, n))"));
        let shops = ["0a", "9z", "B1", "c2", "a''b", "é%"];
        let rows = shops.iter().flat_map(|shop| (1..=40).map(move |n| format!("('{shop}', {n}, {})", n + 10)));
        rig.hot.exec(&format!("INSERT INTO t VALUES {}", rows.collect::<Vec<_>>().join(", ")));
        let sorted = |db: &Db, filter: &str| {
            let mut rows = db.rows(&format!("SELECT shop, n, age FROM t {filter}"));
            rows.sort();
            rows
        };
        let (old, young) = (sorted(&rig.hot, "WHERE age > 30"), sorted(&rig.hot, "WHERE age <= 30"));
        rig.archive("t", "chunk_rows = 7").ok();
        assert_eq!((sorted(&rig.cold, ""), sorted(&rig.hot, "")), (old, young));
    }
}

#[test]
fn sparse_keys_in_one_large_chunk() {
    for rig in Rig::alike(SQL_ENGINES) {
        rig.fill("t", 9_000);
        rig.hot.exec("UPDATE t SET age = 1 WHERE id % 2 = 0");
        rig.archive("t", "chunk_rows = 100000").ok();
        assert_eq!(content(&rig.cold, "t"), as_inserted((1..9_000).step_by(2)));
        assert_eq!((rig.hot.count("t"), rig.hot.count("t WHERE age = 1")), (4_500, 4_500));
    }
}

#[test]
fn awkward_mysql_values_and_hidden_columns() {
    for rig in Rig::each([(Engine::MariaDb, Engine::MySql), (Engine::MySql, Engine::MariaDb)]) {
        rig.both(
            "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
             CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, age int, secret varchar(9)
               /*!80023 INVISIBLE */ /*M! INVISIBLE */,
               twice int AS (age * 2) STORED, f float, d decimal(65,30), day date, ts timestamp(6) NULL, b blob,
               bits bit(64), e enum('2','1'), l varchar(9) CHARACTER SET latin1, span time(1))",
        );
        rig.hot.exec(
            "INSERT INTO t (id, age, secret, f, d, day, ts, b, bits, e, l, span) VALUES
               (0, 40, 'kept', 16777215, 1.5, '0000-00-00', '2020-10-25 00:30:00.000001', x'00', ~0, '1', x'80E999', '-838:59:59'),
               (18446744073709551614, 41, NULL, 7.654321, NULL, '2020-00-15', NULL, x'', 0, '2', '', '-00:00:00.5')",
        );
        let all =
            "SELECT id, secret, twice, f * 1e0, d, day, ts, hex(b), hex(bits), e, hex(l), span FROM t ORDER BY id";
        let before = rig.hot.rows(all);
        rig.archive("t", "").ok();
        assert_eq!((rig.hot.count("t"), rig.cold.rows(all)), (0, before));
    }
}

#[test]
fn bytes_that_a_read_would_turn_into_a_question_mark_stay() {
    for rig in Rig::alike(MYSQLS) {
        rig.both("CREATE TABLE t (id int PRIMARY KEY, age int, body varchar(9) CHARACTER SET cp1250)");
        rig.hot.exec("INSERT INTO t VALUES (1, 40, 'Łódź?'), (2, 40, x'81')");
        rig.archive("t", "chunk_rows = 1").fails(1, &["id = 2", "column body"]);
        assert_eq!(rig.hot.rows("SELECT id, hex(body) FROM t"), ["2|81"]);
        assert_eq!(content(&rig.cold, "t"), ["1|40|Łódź?"]);
    }
}

#[test]
fn a_key_in_an_hour_that_the_clock_repeats() {
    for rig in Rig::alike(MYSQLS) {
        rig.both("CREATE TABLE t (id int, at timestamp NOT NULL, age int, PRIMARY KEY (id, at))");
        rig.hot.exec("INSERT INTO t VALUES (1, FROM_UNIXTIME(1635640200), 1), (1, FROM_UNIXTIME(1635643800), 40)");
        let in_zone = |zone: &str| {
            let link = format!("CREATE LINK z AS '{}' OPTIONS (time_zone = '{zone}')", rig.hot.url());
            rig.xdb.run(&format!("{link}; {}", statement(&rig.hot.table("z", "t"), &rig.cold.table("cold", "t"), "")))
        };
        in_zone("Europe/Berlin").fails(1, &["repeats"]);
        in_zone("+00:00").ok();
        let instants = [&rig.hot, &rig.cold].map(|db| db.value("SELECT UNIX_TIMESTAMP(at) FROM t"));
        assert_eq!(instants, ["1635640200", "1635643800"]);
    }
}

#[test]
fn awkward_postgres_values_from_a_partitioned_table() {
    for rig in Rig::alike(&[Engine::Postgres]) {
        let generated =
            if rig.hot.engine.is_version(&["postgres11"]) { "" } else { "GENERATED ALWAYS AS (age * 2) STORED" };
        let columns = format!(
            "(id uuid, at timestamptz, age int, twice int {generated}, n numeric,
              list int[], doc jsonb, raw json, span interval, net inet, f float8, PRIMARY KEY (id, at))"
        );
        rig.cold.exec(&format!("CREATE TABLE t {columns}"));
        rig.hot.exec(&format!(
            "CREATE TABLE t {columns} PARTITION BY RANGE (at); CREATE TABLE rest PARTITION OF t DEFAULT;
             INSERT INTO t (id, at, age, n, list, doc, raw, span, net, f) VALUES
               (md5('a')::uuid, 'infinity', 40, 'NaN', '{{1,NULL}}', 'null', '{{ \"a\":1}}', '1 mon -2 days', '::1', '-0'),
               (md5('b')::uuid, now(), 41, 1.50e40, '{{}}', NULL, '[]', '0', '10.0.0.0/8', 'NaN')"
        ));
        let all = "SELECT t::text FROM t ORDER BY id";
        let before = rig.hot.rows(all);
        rig.archive("t", "").ok();
        assert_eq!((rig.hot.count("t"), rig.cold.rows(all)), (0, before));
    }
}

#[test]
fn rows_too_large_for_one_chunk() {
    for rig in Rig::each([(Engine::MariaDb, Engine::Sqlite), (Engine::Postgres, Engine::Sqlite)]) {
        let text = if rig.hot.engine.is_mysql() { "longtext" } else { "text" };
        rig.both(&format!("CREATE TABLE t (id int NOT NULL PRIMARY KEY, age int, body {text})"));
        insert(&rig.hot, "t", 1..=20);
        rig.hot.exec("UPDATE t SET body = repeat('x', 1000000)");
        assert_eq!(counts(&rig.archive("t", "").ok()), [20, 20, 0, 0, 20]);
        assert_eq!(rig.cold.count("t WHERE length(body) = 1000000"), 20);
    }
}

#[test]
fn explain_and_dry_run_show_the_sql_and_write_nothing() {
    for rig in Rig::each(PAIRS) {
        rig.fill("t", 3);
        let sql = rig.statement("t", "");
        for shown in [rig.xdb.run(&format!("EXPLAIN {sql}")), rig.xdb.sql(&sql).arg("--dry-run").run()] {
            let shown = shown.ok().stdout_has("(age > 30)").stdout_has("Read back").stdout_has("DELETE FROM");
            assert_eq!(shown.stdout.contains("FOR UPDATE"), rig.hot.engine != Engine::Sqlite, "{shown}");
        }
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (3, 0));
    }
}

#[test]
fn the_safe_runbook() {
    for rig in Rig::with_cassandra() {
        let moment = if rig.hot.engine == Engine::Postgres { "timestamp" } else { "datetime" };
        rig.hot.exec(&format!(
            "CREATE TABLE orders (id int NOT NULL PRIMARY KEY, price decimal(10,2), trx_time {moment});
             INSERT INTO orders VALUES (1, 1.5, '2026-01-01 10:00:00'), (2, 2.5, '2026-11-01 10:00:00'),
               (3, 3.5, '2026-12-24 10:00:00')"
        ));
        let runbook = || {
            let (hot, cold) = (format!("hot_db={}", rig.hot.schema()), format!("cold_db={}", rig.cold.schema()));
            let call = rig.xdb.script(include_str!("../../scripts/archive-safe.sql"));
            call.args(["--now", "2026-12-25T01:00:00", "--var", &hot, "--var", &cold])
        };
        runbook().arg("--dry-run").run().ok().stdout_has("trx_time < '2026-09-26");
        assert_eq!(runbook().run().ok().total("rows_deleted"), 1);
        assert_eq!(runbook().args(["--var", "days=30"]).run().ok().total("rows_deleted"), 1);
        assert_eq!((rig.hot.value("SELECT id FROM orders"), rig.cold.count("orders")), ("3".into(), 2));
    }
}

#[test]
fn a_zero_date_is_a_key_and_other_dates_in_no_calendar_are_refused() {
    for rig in Rig::alike(MYSQLS) {
        rig.both("SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (day date PRIMARY KEY, age int)");
        rig.hot.exec("INSERT INTO t VALUES ('0000-00-00', 40), ('2020-00-15', 20), ('2020-02-02', 40)");
        let days = "SELECT CAST(day AS char) FROM t ORDER BY day";
        rig.archive("t", "chunk_rows = 1").ok();
        rig.hot.exec("UPDATE t SET age = 40");
        rig.archive("t", "").fails(1, &["2020-00-15 is not a valid date"]);
        assert_eq!(rig.hot.rows(days), ["2020-00-15"]);
        assert_eq!(rig.cold.rows(days), ["0000-00-00", "2020-02-02"]);
    }
}

#[test]
fn scattered_integer_keys_of_any_type_are_found_in_postgres() {
    for rig in Rig::each([(Engine::Postgres, Engine::Postgres)]) {
        for (table, ty) in [("a", "smallint"), ("b", "own"), ("c", "bigint")] {
            for db in [&rig.hot, &rig.cold] {
                db.exec("DROP DOMAIN IF EXISTS own CASCADE; CREATE DOMAIN own AS int CHECK (VALUE <> 1)");
                db.exec(&format!("CREATE TABLE {table} (id {ty} PRIMARY KEY, age int)"));
            }
            rig.hot.exec(&format!("INSERT INTO {table} SELECT 2 * n, n % 2 FROM generate_series(-100, 100) n"));
            let (hot, cold) = (rig.hot.table("hot", table), rig.cold.table("cold", table));
            let xdb = Xdb::new().link("hot", &rig.hot).link("cold", &rig.cold);
            xdb.run(&format!("ARCHIVE FROM {hot} WHERE age <> 0 INTO {cold}")).ok();
            let summary = format!("SELECT count(*), count(*) FILTER (WHERE id % 4 = 0) FROM {table}");
            assert_eq!([rig.hot.value(&summary), rig.cold.value(&summary)], ["101|101", "100|0"]);
        }
    }
}

#[test]
fn a_foreign_key_that_stops_the_delete_leads_to_with_children() {
    for rig in Rig::alike(&[Engine::MariaDb, Engine::Postgres]) {
        rig.fill("t", 3);
        rig.hot.exec("CREATE TABLE child (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id))");
        rig.hot.exec("INSERT INTO child VALUES (2)");
        rig.xdb.run(&rig.statement("t", "")).fails(1, &["foreign key", "add WITH CHILDREN"]);
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (3, 0));
    }
}
