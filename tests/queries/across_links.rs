//! Queries over several links.

use crate::support::*;

/// Link `a`, and a table of one row on another link, which sends any query to the query engine.
struct Two {
    db: Db,
    other: Db,
    xdb: Xdb,
}

impl Two {
    fn new(db: Db) -> Self {
        let other = Db::sqlite();
        other.exec("CREATE TABLE one (one integer); INSERT INTO one VALUES (1)");
        Self { xdb: Xdb::new().link("a", &db).link("b", &other), db, other }
    }

    /// `@t` stands for table `t` of link `a`.
    fn sql(&self, sql: &str) -> String {
        sql.replace('@', &self.db.table("a", ""))
    }

    fn through_engine(&self, query: &str) -> String {
        self.sql(&format!("SELECT q.* FROM ({query}) q, b.main.one ORDER BY 1"))
    }

    /// The same with pushdown on and off.
    #[track_caller]
    fn rows(&self, query: &str) -> Vec<String> {
        let query = self.through_engine(query);
        let pushed = self.xdb.csv(&query);
        assert_eq!(pushed, self.xdb.csv(&format!("SET xdb.pushdown = false; {query}")), "{query}");
        pushed.lines().skip(1).map(str::to_owned).collect()
    }

    #[track_caller]
    fn analyze(&self, query: &str) -> String {
        self.xdb.csv(&format!("EXPLAIN ANALYZE {}", self.through_engine(query))).replace(['`', '"'], "")
    }
}

#[track_caller]
fn assert_has(plan: &str, words: &[&str]) {
    assert!(plan.lines().any(|line| words.iter().all(|word| line.contains(word))), "no {words:?} in\n{plan}");
}

#[test]
fn text_compares_by_code_point_and_nulls_sort_last() {
    for two in Db::each(SQL_ENGINES).map(Two::new) {
        two.db.exec("CREATE TABLE t (id int PRIMARY KEY, s varchar(5), n int)");
        two.db.exec("INSERT INTO t VALUES (1, 'x', NULL), (2, 'X', 5), (3, 'k', 6), (4, 'k ', 7)");
        assert_eq!(two.rows("SELECT id FROM @t WHERE s <> 'x'"), ["2", "3", "4"]);
        assert_eq!(two.rows("SELECT id FROM @t WHERE s = 'k'"), ["3"]);
        assert_eq!(two.rows("SELECT id FROM @t WHERE s LIKE 'x%' OR s < 'a'"), ["1", "2"]);
        assert_eq!(two.rows("SELECT count(*) FROM @t WHERE s IN ('x', 'k', '😀', 'too long')"), ["2"]);
        assert_eq!(two.rows("SELECT count(*) FROM @t GROUP BY s"), ["1"; 4]);
        assert_eq!(two.rows("SELECT n FROM @t ORDER BY n NULLS LAST LIMIT 1"), ["5"]);
        assert_eq!(two.rows("SELECT id FROM @t ORDER BY n DESC LIMIT 1"), ["1"]);
    }
}

#[test]
fn servers_get_filters_aggregates_joins_and_keys() {
    for two in Db::each(SQL_SERVERS).map(Two::new) {
        two.db.numbered(3000);
        two.other.exec("CREATE TABLE few (id integer, name text); INSERT INTO few VALUES (7, 'n7'), (2999, 'N2999')");
        assert_has(&two.analyze("SELECT id FROM @t WHERE id > 2990"), &["Read a", "WHERE id > 2990", "rows=10,"]);
        assert_has(
            &two.analyze("SELECT sum(id), avg(id) FROM @t WHERE name <> 'n1'"),
            &["Read a", "sum(id)", "rows=1,"],
        );
        assert_has(&two.analyze("SELECT id FROM @t ORDER BY id DESC LIMIT 3"), &["ORDER BY id DESC LIMIT 3"]);
        assert_has(
            &two.analyze("SELECT count(*) FROM @t x JOIN @t y ON x.id = y.id"),
            &["count(*)", " JOIN ", "rows=1,"],
        );
        let join = "SELECT t.id FROM @t JOIN b.main.few ON few.id = t.id WHERE few.id IN (7, 2999, 5000)";
        assert_has(&two.analyze(join), &["Read a", "id IN (", "rows=2,"]);
        assert_eq!(two.rows(&format!("{join} AND few.name = t.name")), ["7"]);
        let plan = two.xdb.csv(&two.sql(&format!("SET xdb.pushdown = false; EXPLAIN ANALYZE {join}")));
        assert_has(&plan, &["Read a", "rows=3000,"]);
    }
}

#[test]
fn cassandra_is_read_by_partition_or_scanned_with_a_notice() {
    let Some(two) = Db::new(Engine::Cassandra).map(Two::new) else { return };
    two.db.exec("CREATE TABLE t (p int, c int, v text, PRIMARY KEY (p, c))");
    for (p, c) in (1..=9).flat_map(|p| (1..=5).map(move |c| (p, c))) {
        two.db.exec(&format!("INSERT INTO t (p, c, v) VALUES ({p}, {c}, 'v{c}')"));
    }
    assert_eq!(two.rows("SELECT c FROM @t WHERE p = 1 AND (c < 2 OR c > 4)"), ["1", "5"]);
    let lookup = "SELECT count(*) FROM @t WHERE p IN (7, 8, 9) AND c > 3 AND v <> 'v5'";
    assert_eq!(two.rows(lookup), ["3"]);
    assert_has(&two.analyze(lookup), &["p IN (7, 8, 9) AND c > 3", "rows=6,"]);
    two.xdb.run(&two.sql("SELECT v FROM @t JOIN b.main.one ON p = one")).ok().never_says("scanning");
    let grouped = two.xdb.sql(&two.sql("SELECT v, count(*) AS n FROM @t GROUP BY v ORDER BY v LIMIT 1"));
    grouped
        .args(["--format", "csv"])
        .run()
        .ok()
        .stdout_is("v,n\nv1,9\n")
        .stderr_has("scanning all of")
        .never_says("ALLOW");
    two.xdb.run(&two.sql("ASSERT (SELECT count(*) FROM @t WHERE v = 'v2') = 9")).ok();
}

#[test]
fn sums_are_exact_and_columns_keep_their_names_and_types() {
    let Some((my, pg)) = Db::pair(Engine::MySql, Engine::Postgres) else { return };
    my.exec("CREATE TABLE t (OrderId bigint unsigned, Price decimal(65,30), Doc json, At datetime(6))");
    let price = format!("{}.{}", "9".repeat(35), "1".repeat(30));
    my.exec(&format!("INSERT INTO t VALUES (18446744073709551615, {price}, '[1]', '9999-12-31 23:59:59.999999')"));
    pg.exec("CREATE TABLE t (price numeric); INSERT INTO t VALUES (0.1), (0.2)");
    let xdb = Xdb::new().link("a", &my).link("b", &pg);
    let a = my.table("a", "t");
    let b = pg.table("b", "t");
    let total =
        xdb.csv(&format!("SELECT sum(price) AS Total FROM (SELECT price FROM {a} UNION ALL SELECT price FROM {b}) u"));
    assert_eq!(total, format!("Total\n{}.4{}\n", "9".repeat(35), "1".repeat(29)));
    let query = format!(
        "SELECT orderid, x.PRICE, `doc`, at, y.price AS other FROM {a} x JOIN {b} y ON y.price = 0.1 AND at > '2500-01-01'"
    );
    let row = format!("18446744073709551615,{price},[1],9999-12-31 23:59:59.999999,0.1");
    assert_eq!(xdb.csv(&query), format!("OrderId,Price,Doc,At,other\n{row}\n"));
    xdb.run(&format!("CREATE TABLE {} AS {query}", my.table("a", "copy"))).ok();
    let types = "SELECT replace(column_type, '(20)', '') FROM information_schema.columns
                 WHERE table_schema = database() AND table_name = 'copy'";
    assert_eq!(
        my.rows(&format!("{types} ORDER BY ordinal_position LIMIT 4")),
        ["bigint unsigned", "decimal(65,30)", "json", "datetime(6)"]
    );
    xdb.run(&format!("SELECT orderi FROM {a}, {b}"))
        .fails(1, &["column orderi does not exist", "did you mean orderid"]);
}

#[test]
fn what_the_engine_cannot_hold_is_an_error() {
    for (engine, definition, value) in [
        (Engine::MariaDb, "date", "'0000-00-00'"),
        (Engine::Postgres, "numeric", "'NaN'"),
        (Engine::Postgres, "numeric", "1e-40"),
        (Engine::Postgres, "timestamp", "'infinity'"),
        (Engine::Sqlite, "integer", "'n/a'"),
    ] {
        let Some(two) = Db::new(engine).map(Two::new) else { continue };
        two.db.exec(&format!("CREATE TABLE t (id int, odd {definition}); INSERT INTO t VALUES (1, {value})"));
        two.xdb.run(&two.through_engine("SELECT odd FROM @t")).fails(1, &["link a", "column odd"]);
        assert_eq!(two.rows("SELECT id FROM @t"), ["1"]);
    }
}

#[test]
fn an_open_transaction_is_seen_and_survives_a_limit() {
    for two in Db::each(SQL_ENGINES).map(Two::new) {
        two.db.numbered(3000);
        let query = "SELECT x.id AS seen FROM @t x, @t y, b.main.one WHERE x.id = 0 LIMIT 1";
        let script = format!("USE a; BEGIN; INSERT INTO @t VALUES (0, 'new'); {query}; COMMIT");
        assert_eq!(two.xdb.csv(&two.sql(&script)), "seen\n0\n");
        assert_eq!(two.db.count("t"), 3001);
    }
}

#[test]
fn a_join_ten_times_the_memory_limit_spills() {
    let Some((my, pg)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    my.exec("CREATE TABLE t (id int, pad text); INSERT INTO t SELECT seq, repeat('x', 400) FROM seq_1_to_100000");
    pg.exec("CREATE TABLE t AS SELECT id, repeat('y', 400) AS pad FROM generate_series(1, 100000) AS id");
    let xdb = Xdb::new().link("a", &my).link("b", &pg);
    let a = my.table("a", "t");
    let b = pg.table("b", "t");
    let join = format!("SELECT count(*) AS n FROM {a} x JOIN {b} y ON x.id = y.id WHERE x.pad < y.pad");
    let output = xdb.csv(&format!("SET xdb.memory_limit = '8MB'; {join}; EXPLAIN ANALYZE {join}"));
    assert!(output.starts_with("n\n100000\n") && output.contains("spilled="), "{output}");
}

#[test]
fn a_servers_limits_and_modes_change_no_filter() {
    for two in Db::each(MYSQLS).map(Two::new) {
        two.db.exec("CREATE TABLE t (id int, s char(5), at timestamp NULL)");
        two.db.exec("INSERT INTO t VALUES (1, 'a', '2020-01-01'), (2, '', NULL)");
        assert_eq!(two.rows("SELECT id FROM @t WHERE at < '2050-01-01'"), ["1"]);
        assert_eq!(two.rows("SELECT count(*) FROM @t WHERE at > '2050-01-01'"), ["0"]);
        let modes = if two.db.engine == Engine::MariaDb { "PAD_CHAR_TO_FULL_LENGTH,EMPTY_STRING_IS_NULL" } else { "" };
        for (filter, id) in [("s = 'a'", 1), ("s <> 'a'", 2), ("s = ''", 2), ("s <> ''", 1)] {
            let query = two.through_engine(&format!("SELECT id FROM @t WHERE {filter}"));
            let script = format!("USE a; SET sql_mode = '{modes}'; {query}");
            assert_eq!(two.xdb.csv(&script), format!("id\n{id}\n"), "{filter}");
        }
    }
}

#[test]
fn an_invisible_column_can_be_named_and_stays_out_of_a_star() {
    for two in Db::each(MYSQLS).filter(|db| !db.is_mysql57()).map(Two::new) {
        two.db.exec("CREATE TABLE t (id int, hidden int INVISIBLE); INSERT INTO t (id, hidden) VALUES (1, 7)");
        assert_eq!(
            two.xdb.csv(&two.sql("SELECT hidden, count(*) AS n FROM @t, b.main.one GROUP BY 1")),
            "hidden,n\n7,1\n"
        );
        assert_eq!(two.xdb.csv(&two.sql("SELECT * FROM @t, b.main.one")), "id,one\n1,1\n");
    }
}

#[test]
fn a_decimal_partition_is_found_at_any_scale() {
    let Some(two) = Db::new(Engine::Cassandra).map(Two::new) else { return };
    two.db.exec("CREATE TABLE t (p decimal PRIMARY KEY, v int); INSERT INTO t (p, v) VALUES (1.50, 1)");
    assert_eq!(two.rows("SELECT v FROM @t WHERE p = 1.5"), ["1"]);
}

#[test]
fn no_number_is_rounded_to_meet_another() {
    let Some(two) = Db::new(Engine::Postgres).map(Two::new) else { return };
    two.db.exec("CREATE TABLE t (i bigint, r real, d numeric(5,2)); INSERT INTO t VALUES (16777217, 16777216, 1.01)");
    assert_eq!(two.rows("SELECT i FROM @t UNION ALL SELECT r FROM @t"), ["16777216", "16777217"]);
    assert_eq!(two.rows("SELECT coalesce(i, r) FROM @t"), ["16777217"]);
    for filter in [
        "i = r",
        "r = 16777217",
        "i IN (SELECT r FROM @t)",
        "d = '1.005'",
        "d IN ('1.005', '7')",
        "d BETWEEN '0' AND '1.005'",
    ] {
        assert_eq!(two.rows(&format!("SELECT count(*) FROM @t WHERE {filter}")), ["0"], "{filter}");
    }
    assert_eq!(two.rows("SELECT count(*) FROM @t WHERE d = '1.010' AND d > '1.005'"), ["1"]);
}

#[test]
fn a_star_in_any_spelling_is_checked_for_misplaced_columns() {
    let two = Two::new(Db::sqlite());
    two.db.exec("CREATE TABLE t (x text, y text); INSERT INTO t VALUES ('x', 'y')");
    two.other.exec("CREATE TABLE swapped (y text, x text)");
    for query in ["SELECT ALL * FROM @t UNION SELECT /* all */ * FROM @t", "SELECT * EXCLUDE (one) FROM @t, b.main.one"]
    {
        two.xdb.run(&two.sql(&format!("INSERT INTO b.main.swapped {query}"))).fails(1, &["wrong columns"]);
    }
}
