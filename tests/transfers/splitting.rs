//! `channels`, `split_by` and `chunk_rows`: each row once, on any key.

use crate::support::*;

/// Copies `t` into a table without a key, which would show a row that came twice.
#[track_caller]
fn assert_copied_once(db: &Db, columns: &str, options: &[&str]) {
    let xdb = Xdb::new().link("a", db).link("b", db);
    db.exec("CREATE TABLE u AS SELECT * FROM t WHERE 1 = 0");
    let listing = |table: &str| {
        let mut rows = db.rows(&format!("SELECT {columns} FROM {table}"));
        rows.sort();
        rows
    };
    for options in options {
        let sql =
            format!("INSERT INTO {} SELECT * FROM {} OPTIONS ({options})", db.table("b", "u"), db.table("a", "t"));
        xdb.run(&format!("EXPLAIN {sql}")).ok().stdout_has("ranges of");
        xdb.run(&sql).ok();
        assert_eq!(listing("u"), listing("t"), "{options}");
        db.exec("DELETE FROM u");
    }
    db.exec("DROP TABLE t; DROP TABLE u");
}

const TINY_CHUNKS: &[&str] = &["channels = 8, chunk_rows = 1", "chunk_rows = 2"];

#[test]
fn text_keys_are_cut_in_the_servers_own_collation() {
    for db in Db::each(SQL_ENGINES) {
        let collation = if db.engine == Engine::Sqlite { "COLLATE NOCASE" } else { "" };
        db.exec(&format!("CREATE TABLE t (k varchar(9) {collation} NOT NULL PRIMARY KEY)"));
        db.exec("INSERT INTO t VALUES ('0a'), ('9z'), ('B1'), ('c2'), ('a''b'), ('é'), ('订单'), (''), ('x\\\\y')");
        assert_copied_once(&db, "k", TINY_CHUNKS);
    }
}

#[test]
fn nulls_and_repeats_in_split_by() {
    for db in Db::each(SQL_ENGINES) {
        db.exec("CREATE TABLE t (a int, b int)");
        db.exec("INSERT INTO t VALUES (1, 1), (1, 1), (1, NULL), (NULL, 2), (NULL, NULL), (2, 0), (2, 3), (7, -1)");
        assert_copied_once(
            &db,
            "a, b",
            &["split_by = 'a', chunk_rows = 1", "split_by = 'a, b', channels = 3, chunk_rows = 1"],
        );
    }
}

#[test]
fn composite_keys() {
    for db in Db::each(SQL_ENGINES) {
        db.exec("CREATE TABLE t (a int NOT NULL, b varchar(3) NOT NULL, c int NOT NULL, PRIMARY KEY (a, b, c))");
        let rows: Vec<_> = (0..27).map(|n| format!("({}, 'k{}', {})", n / 9, n / 3 % 3, n % 3)).collect();
        db.exec(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
        assert_copied_once(&db, "a, b, c", &["channels = 3, chunk_rows = 1", "chunk_rows = 4", "chunk_rows = 9"]);
    }
}

#[test]
fn unusual_mysql_keys() {
    for db in Db::each(MYSQLS) {
        for (ty, values) in [
            ("binary(2)", "(x'0000'), (x'00ff'), (x'2700'), (x'5c5c'), (x'ff00')"),
            ("bit(64)", "(0), (1), (255), (9223372036854775808), (18446744073709551615)"),
            ("enum('z', '2', 'a', '1')", "('z'), ('2'), ('a'), ('1')"),
            ("bigint unsigned", "(0), (9223372036854775807), (9223372036854775808), (18446744073709551615)"),
            ("float", "(0.1), (0.2), (7.654321), (16777215)"),
            ("timestamp(6)", "('2026-01-01 00:00:00'), ('2026-01-01 00:00:00.000001'), ('2026-07-01 12:00:00')"),
            ("varchar(4) CHARACTER SET latin1", "('a'), ('é1'), ('Z'), ('€')"),
        ] {
            db.exec(&format!("CREATE TABLE t (k {ty} NOT NULL PRIMARY KEY); INSERT INTO t VALUES {values}"));
            assert_copied_once(&db, "hex(k)", &["channels = 3, chunk_rows = 1"]);
        }
    }
}

#[test]
fn an_outlying_key_leaves_the_chunks_balanced() {
    let (from, to) = (Db::sqlite(), Db::sqlite());
    from.numbered(1000).exec("INSERT INTO t VALUES (9000000000000000000, NULL)");
    to.numbered(0).exec("INSERT INTO t VALUES (750, 'in the way')");
    let failed = Xdb::new().link("a", &from).link("b", &to).run(&copy_sql(&from, &to, "chunk_rows = 100"));
    assert_eq!(failed.fails(1, &[r#""id" > 700 AND "id" <= 800"#]).total("rows_written"), 700);
}

#[test]
fn a_query_that_cannot_be_split_gives_the_same_rows() {
    for from in Db::each(SQL_ENGINES) {
        let Some(to) = Db::new(Engine::Postgres) else { return };
        from.numbered(300);
        to.exec("CREATE TABLE u (n bigint)");
        let xdb = Xdb::new().link("a", &from).link("b", &to);
        for query in [
            "SELECT id FROM {t} ORDER BY id DESC LIMIT 70",
            "SELECT DISTINCT id % 7 FROM {t}",
            "SELECT count(*) FROM {t} GROUP BY id % 50",
            "SELECT max(id) FROM {t}",
            "SELECT row_number() OVER (ORDER BY id) FROM {t}",
        ] {
            if from.is_mysql57() && query.contains("OVER") {
                continue;
            }
            let (source, target) = (query.replace("{t}", &from.table("a", "t")), to.table("b", "u"));
            xdb.run(&format!("INSERT INTO {target} {source} OPTIONS (channels = 4, chunk_rows = 20)"))
                .ok()
                .stderr_has("one reader");
            let (mut found, mut expected) = (to.rows("SELECT n FROM u"), from.rows(&query.replace("{t}", "t")));
            found.sort();
            expected.sort();
            assert_eq!(found, expected, "{query}");
            to.exec("TRUNCATE u");
        }
    }
}

#[test]
fn key_bounds_do_not_loosen_the_users_condition() {
    for (from, to) in SQL_ENGINES.iter().filter_map(|engine| Db::pair(*engine, Engine::Sqlite)) {
        from.numbered(40);
        to.exec("CREATE TABLE t (id bigint, name text)");
        let sql =
            format!("{} WHERE id < 4 OR id > 37 -- the ends\n OPTIONS (chunk_rows = 2)", copy_sql(&from, &to, ""));
        Xdb::new().link("a", &from).link("b", &to).run(&sql).ok();
        assert_eq!(to.rows("SELECT id FROM t ORDER BY id"), ["1", "2", "3", "38", "39", "40"]);
    }
}

#[test]
fn parallel_postgres_readers_share_one_snapshot() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
    from.numbered(400).exec("UPDATE t SET name = lpad(id::text, 4, '0')");
    to.exec("CREATE TABLE t (id bigint, name varchar(40))");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let options = "channels = 2, split_by = 'name', chunk_rows = 20, max_rows_per_second = 200";
    let mut running = xdb.sql(&copy_sql(&from, &to, options)).spawn();
    running.wait_until("a chunk is committed", || to.count("t") > 0);
    from.exec("UPDATE t SET name = lpad((401 - id)::text, 4, '0')");
    running.wait().ok();
    assert_eq!(to.value("SELECT count(*), count(DISTINCT id), sum(name + 0 = id) FROM t"), "400|400|400");
}

#[test]
fn every_channel_gets_the_links_variables_by_value() {
    for (from, to) in MYSQLS.iter().filter_map(|engine| Db::pair(*engine, Engine::Postgres)) {
        from.numbered(200);
        to.numbered(0);
        let copy = format!("{} WHERE id <= @cut OPTIONS (channels = 4, chunk_rows = 10)", copy_sql(&from, &to, ""));
        let sql = format!("USE a; SET @cut = (SELECT max(id) - 50 FROM t); DELETE FROM t WHERE id > 160; {copy}");
        let done = Xdb::new().link("a", &from).link("b", &to).run(&sql).ok();
        to.assert_numbered(150);
        done.never_says("one reader");
    }
}

#[test]
fn a_temporary_table_is_read_through_its_own_connection() {
    for (from, to) in SQL_ENGINES.iter().filter_map(|engine| Db::pair(*engine, Engine::Sqlite)) {
        from.numbered(30);
        to.numbered(0);
        let sql = "USE a; CREATE TEMPORARY TABLE few AS SELECT * FROM t WHERE id <= 12;
                   INSERT INTO b.main.t SELECT * FROM few OPTIONS (chunk_rows = 5, split_by = 'id')";
        Xdb::new().link("a", &from).link("b", &to).run(sql).ok().stderr_has("one reader");
        to.assert_numbered(12);
    }
}

#[test]
fn a_table_copied_into_itself_does_not_read_its_own_rows() {
    for db in Db::each(SQL_ENGINES) {
        db.numbered(50);
        let table = db.table("a", "t");
        Xdb::new()
            .link("a", &db)
            .run(&format!("INSERT INTO {table} SELECT id + 50, name FROM {table} OPTIONS (chunk_rows = 7)"))
            .ok();
        assert_eq!(db.value("SELECT count(*), max(id) FROM t"), "100|100");
    }
}

#[test]
fn a_bound_that_is_read_from_the_destination_does_not_move() {
    for db in Db::each(SQL_ENGINES) {
        db.numbered(20).exec("CREATE TABLE u (id bigint NOT NULL PRIMARY KEY, age int)");
        let (xdb, from, to) = (Xdb::new().link("a", &db), db.table("a", "t"), db.table("a", "u"));
        let copy = format!(
            "INSERT INTO {to} SELECT id, 21 - id FROM {from} WHERE 21 - id > (SELECT coalesce(max(age), 0) FROM {to})"
        );
        xdb.run(&format!("{copy} OPTIONS (chunk_rows = 3)")).ok().stderr_has("reads the table that it writes");
        assert_eq!(db.count("u"), 20);
        let plan = ["plan", "--splits", "2", "-c", &format!("{copy} OPTIONS (on_conflict = 'ignore')")];
        xdb.args(plan).with_links().run().fails(2, &["reads the table that it writes"]);
    }
}

#[test]
fn a_namesake_in_another_database_is_not_the_destination() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
    from.numbered(20);
    to.numbered(0);
    Xdb::new()
        .link("a", &from)
        .link("b", &to)
        .run(&copy_sql(&from, &to, "chunk_rows = 3"))
        .ok()
        .never_says("one reader");
    to.assert_numbered(20);
}

/// A bound that the server could not seek to would read about 40,000 rows here.
#[test]
fn chunks_of_a_composite_key_read_only_their_own_rows() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::Sqlite) else { return };
    from.exec(
        "CREATE TABLE t (a int, b int, PRIMARY KEY (a, b));
         INSERT INTO t SELECT n / 1500, n % 1500 FROM generate_series(0, 3999) n; ANALYZE t",
    );
    to.exec("CREATE TABLE t (a int, b int)");
    let sql = format!("USE a; SET enable_seqscan = off; {}", copy_sql(&from, &to, "chunk_rows = 200"));
    Xdb::new().link("a", &from).link("b", &to).run(&sql).ok();
    assert_eq!(to.count("t"), 4000);
    let read = "idx_tup_read FROM pg_stat_user_indexes WHERE relname = 't'";
    from.wait_for(&format!("SELECT 'counted' WHERE 8000 <= (SELECT {read})"), "counted");
    assert!(from.value(&format!("SELECT {read}")).parse::<u64>().unwrap() < 16_000);
}
