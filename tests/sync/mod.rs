//! `SYNC`.

mod neighbours;
mod refusals;
mod tangles;

use crate::databases::Pair;
use crate::support::Engine::{Cassandra, MariaDb, MySql, Postgres, Sqlite};
use crate::support::{Outcome, Proxy, Xdb};

#[track_caller]
fn sync(pair: &Pair, rest: &str) -> Outcome {
    pair.xdb.run(&format!("SYNC {} TO {} {rest}", pair.from.table("a", "t"), pair.to.table("b", "t")))
}

#[track_caller]
fn changes(outcome: Outcome) -> [u64; 3] {
    let outcome = outcome.ok();
    ["rows_inserted", "rows_updated", "rows_deleted"].map(|key| outcome.total(key))
}

fn sorted(db: &crate::support::Db, sql: &str) -> Vec<String> {
    let mut rows = db.rows(sql);
    rows.sort();
    rows
}

#[test]
fn only_the_rows_that_differ_are_written_between_any_two_links() {
    for (from, to) in [
        (MariaDb, Postgres),
        (Postgres, MySql),
        (MySql, Sqlite),
        (Sqlite, MariaDb),
        (Postgres, Cassandra),
        (Cassandra, Postgres),
    ] {
        let create = |engine| {
            format!(
                "CREATE TABLE t (region {}, id int, note text, PRIMARY KEY (region, id))",
                if engine == Cassandra { "text" } else { "varchar(9)" }
            )
        };
        let insert = |rows: &[&str]| {
            rows.iter()
                .map(|row| format!("INSERT INTO t (region, id, note) VALUES ({row})"))
                .collect::<Vec<_>>()
                .join(";")
        };
        let left = insert(&["'eu', 1, 'same'", "'eu', 2, NULL", "'it''s', 1, 'new'", "'us', 1, 'changed'"]);
        let Some(pair) = Pair::new(from, to, &format!("{}; {left}", create(from))) else { continue };
        pair.to.exec(&format!(
            "{}; {}",
            create(to),
            insert(&["'eu', 1, 'same'", "'eu', 2, ''", "'eu', 3, 'extra'", "'us', 1, 'CHANGED'"])
        ));
        assert_eq!(
            changes(
                sync(&pair, "OPTIONS (deletes = false, chunk_rows = 2)").stderr_has("1 inserted, 2 updated, 0 deleted")
            ),
            [1, 2, 0]
        );
        assert_eq!(changes(sync(&pair, "")), [0, 0, 1]);
        assert_eq!(changes(sync(&pair, "WHERE note = 'same'")), [0; 3]);
        assert_eq!(
            sorted(&pair.from, "SELECT region, id, note FROM t"),
            sorted(&pair.to, "SELECT region, id, note FROM t")
        );
    }
}

#[test]
fn a_row_that_entered_or_left_the_window_is_updated() {
    let create = "CREATE TABLE t (id int PRIMARY KEY, day int)";
    let Some(pair) =
        Pair::new(MariaDb, Postgres, &format!("{create}; INSERT INTO t VALUES (1, 9), (2, 1), (3, 2), (6, 9)"))
    else {
        return;
    };
    pair.to.exec(&format!("{create}; INSERT INTO t VALUES (1, 1), (2, 9), (3, 1), (4, 9), (5, 1)"));
    assert_eq!(changes(sync(&pair, "WHERE day > 5")), [1, 2, 1]);
    assert_eq!(sorted(&pair.to, "SELECT * FROM t"), ["1|9", "2|1", "3|1", "5|1", "6|9"]);
}

#[test]
fn a_moment_selects_the_same_rows_in_two_zones() {
    let setup = "SET time_zone = '+00:00'; CREATE TABLE t (id int PRIMARY KEY, at timestamp NULL); INSERT INTO t VALUES (1, '2026-01-01 09:00'), (2, '2026-01-01 11:30')";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    pair.to.exec("CREATE TABLE t (id int PRIMARY KEY, at timestamptz); INSERT INTO t VALUES (3, '2026-01-01 09:00Z'), (4, '2026-01-01 11:30Z')");
    let script = format!(
        "CREATE LINK a AS '{}' OPTIONS (time_zone = '+08:00'); CREATE LINK b AS '{}' OPTIONS (time_zone = 'America/Lima');
         LET since = now() - INTERVAL '1' HOUR; SYNC {} TO b.public.t WHERE at > '${{since}}'",
        pair.from.url(),
        pair.to.url(),
        pair.from.table("a", "t")
    );
    Xdb::new().script(&script).args(["--now", "2026-01-01 12:00"]).run().ok();
    assert_eq!(sorted(&pair.to, "SELECT id FROM t"), ["2", "3"]);
}

#[test]
fn a_row_is_read_again_before_it_is_written() {
    let Some(pair) = Pair::new(Sqlite, Postgres, "") else { return };
    pair.from.numbered(4).exec("DELETE FROM t WHERE id > 2");
    pair.to.numbered(4).exec("UPDATE t SET name = 'old' WHERE id = 1");
    let proxy = Proxy::new(&pair.to);
    proxy.freeze_before("BEGIN ISOLATION LEVEL READ COMMITTED; SHOW", 1);
    let mut running = Xdb::new()
        .link("a", &pair.from)
        .link("b", &proxy)
        .sql("SYNC a.main.t TO b.public.t OPTIONS (chunk_rows = 1)")
        .spawn();
    running.wait_until("it starts to write", || proxy.sprung());
    pair.from.exec("UPDATE t SET name = 'newest' WHERE id = 1; INSERT INTO t VALUES (3, 'n3'), (4, 'n4')");
    proxy.thaw();
    assert_eq!(changes(running.wait()), [0, 1, 1]);
    assert_eq!(pair.to.value("SELECT name FROM t WHERE id = 1"), "newest");
}

#[test]
fn keys_that_differ_in_case_are_different_rows_whatever_the_collation() {
    let create = "CREATE TABLE t (name varchar(9) PRIMARY KEY, n int)";
    for (from, to) in [(Postgres, MariaDb), (MariaDb, Postgres), (MariaDb, MariaDb)] {
        let Some(pair) = Pair::new(from, to, &format!("{create}; INSERT INTO t VALUES ('abc', 1), ('x', 1)")) else {
            continue;
        };
        pair.to.exec(&format!("{create}; INSERT INTO t VALUES ('ABC', 1), ('x ', 1)"));
        assert_eq!(changes(sync(&pair, "")), [2, 0, 2]);
        assert_eq!(sorted(&pair.to, "SELECT * FROM t"), ["abc|1", "x|1"]);
    }
}

#[test]
fn another_key_no_key_and_the_destinations_own_columns() {
    let Some(pair) = Pair::new(
        Sqlite,
        Postgres,
        "CREATE TABLE t (code text, n int); INSERT INTO t VALUES ('a', 1), ('b', 2), ('b', 2)",
    ) else {
        return;
    };
    pair.to.exec("CREATE TABLE t (code text, n int); INSERT INTO t VALUES ('b', 2)");
    assert_eq!(changes(sync(&pair, "")), [2, 0, 0]);
    pair.from.exec("DELETE FROM t WHERE rowid = 3");
    assert_eq!(changes(sync(&pair, "")), [0, 0, 1]);
    pair.to.exec("UPDATE t SET n = n + 7");
    assert_eq!(changes(sync(&pair, "KEY (code)")), [0, 2, 0]);
    assert_eq!(sorted(&pair.to, "SELECT * FROM t"), ["a|1", "b|2"]);

    pair.to.exec("ALTER TABLE t ADD id serial PRIMARY KEY; UPDATE t SET n = 0");
    let ids = sorted(&pair.to, "SELECT code, id FROM t");
    sync(&pair, "KEY (code)").fails(1, &["columns that the source lacks", "unique index"]);
    pair.to.exec("CREATE UNIQUE INDEX ON t (code)");
    assert_eq!(changes(sync(&pair, "KEY (code)")), [0, 2, 0]);
    assert_eq!(sorted(&pair.to, "SELECT code, id FROM t"), ids);
}

#[test]
fn a_copied_database_stays_in_step_with_its_stamps_and_counters() {
    let setup = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int, flag bool, twice int AS (n * 2) STORED, at timestamp NOT NULL DEFAULT current_timestamp ON UPDATE current_timestamp);
        INSERT INTO t (n, flag, at) VALUES (1, 1, '2020-01-01'), (2, 0, '2020-01-01')";
    for to in [Postgres, Sqlite, MySql] {
        let Some(pair) = Pair::new(MariaDb, to, setup) else { continue };
        pair.copy("");
        pair.from.exec("UPDATE t SET n = 5, at = at WHERE id = 1; INSERT INTO t (id, n) VALUES (9, 9)");
        assert_eq!(
            changes(pair.run("SYNC", "").stdout_has(r#"{"table":"t","inserted":1,"updated":1,"deleted":0}"#)),
            [1, 1, 0]
        );
        pair.run("VERIFY", "").ok();
        pair.to.exec("INSERT INTO t (n) VALUES (0)");
        assert_eq!(pair.to.value("SELECT id FROM t WHERE n = 0"), "10");
    }
}
