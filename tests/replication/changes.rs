//! Each change arrives once, with its values as they are.

use super::*;
use crate::support::ALL_ENGINES;

#[test]
fn inserts_updates_deletes_and_truncates_arrive_in_every_engine() {
    let pairs = SOURCES.iter().flat_map(|source| ALL_ENGINES.iter().map(|destination| (*source, *destination)));
    for pair in Pair::each(&pairs.chain(OTHER_VERSIONS.iter().map(|it| (*it, *it))).collect::<Vec<_>>()) {
        pair.change(
            "CREATE TABLE t (id int PRIMARY KEY, v varchar(9)); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
             CREATE TABLE u (a int, b varchar(9), v int, PRIMARY KEY (a, b)); INSERT INTO u VALUES (1, 'x', 1)",
        );
        assert_eq!(pair.catch_up().total("rows_written"), 4);
        pair.change(
            "INSERT INTO t VALUES (4, 'd'), (5, 'e'); UPDATE t SET id = 20 WHERE id = 2; UPDATE t SET v = NULL WHERE id = 1;
             DELETE FROM t WHERE id IN (3, 5); INSERT INTO t VALUES (3, 'again');
             INSERT INTO u VALUES (2, 'y', 2); TRUNCATE u; INSERT INTO u VALUES (2, 'z', 3)",
        );
        let outcome = pair.catch_up();
        assert_eq!(["rows_inserted", "rows_updated", "rows_deleted"].map(|key| outcome.total(key)), [5, 2, 2]);
        assert_eq!(sorted(&pair.destination, "SELECT id, v FROM t"), ["1|NULL", "20|b", "3|again", "4|d"]);
        pair.assert_same("SELECT a, b, v FROM u");
        assert_eq!(pair.catch_up().total("rows_read"), 0);
    }
}

#[test]
fn two_rows_swap_a_unique_value_through_a_third() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, MySql), (MySql, Sqlite)]) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE); INSERT INTO t VALUES (1, 10), (2, 20)");
        pair.catch_up();
        pair.change(
            "UPDATE t SET u = 0 WHERE id = 1; UPDATE t SET u = 10 WHERE id = 2; UPDATE t SET u = 20 WHERE id = 1",
        );
        pair.catch_up();
        assert_eq!(sorted(&pair.destination, "SELECT * FROM t"), ["1|20", "2|10"]);
    }
}

#[test]
fn a_long_value_that_the_log_leaves_out_survives() {
    for pair in Pair::each(&[(Postgres, Postgres), (Postgres11, MariaDb), (Postgres18, Sqlite), (Postgres, Cassandra)])
    {
        pair.change(
            "CREATE TABLE t (id int PRIMARY KEY, n int, a text NOT NULL, b text); ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
             INSERT INTO t SELECT n, 0, repeat(n::text, 9000), repeat('b', 9000 + n) FROM generate_series(1, 4) n",
        );
        pair.catch_up();
        pair.change(
            "UPDATE t SET n = 1; UPDATE t SET b = repeat('c', 9000) WHERE id = 3; UPDATE t SET n = 2 WHERE id = 3",
        );
        pair.change("INSERT INTO t VALUES (5, 0, repeat('5', 9000), NULL); UPDATE t SET n = 5 WHERE id = 5");
        pair.catch_up();
        pair.assert_same("SELECT id, n, a, b FROM t");
        pair.change("UPDATE t SET n = 3; UPDATE t SET id = 9 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 9");
        if pair.destination.engine == Cassandra {
            pair.replicate("", "").fails(1, &["new key", "REPLICA IDENTITY FULL", "recopy = 't'"]);
            pair.replicate("", "recopy = 't'").ok();
        }
        pair.catch_up();
        pair.assert_same("SELECT id, n, a, b FROM t");
    }
}

#[test]
fn one_of_two_equal_rows_without_a_key_is_deleted() {
    for pair in Pair::each(&[(MariaDb, Postgres), (MySql, MariaDb), (Postgres, Postgres), (Postgres, Sqlite)]) {
        pair.change("CREATE TABLE t (n int, s varchar(9), f double precision, j json)");
        log_whole_rows(&pair.source, "t");
        pair.change(
            "INSERT INTO t VALUES (1, 'a', 0.75, '[1]'), (1, 'a', 0.75, '[1]'), (1, 'A', 0.75, '[1]'), (1, 'a', 0.75, '[2]'),
               (NULL, NULL, 0.5, NULL), (NULL, NULL, 0.25, NULL)",
        );
        pair.catch_up();
        let one = if pair.source.engine.is_mysql() { "n = 1 LIMIT 1" } else { "ctid = '(0,1)'" };
        pair.change(&format!("DELETE FROM t WHERE {one}; UPDATE t SET n = 7 WHERE f = 0.5"));
        let mut running = pair.follow("");
        running.wait_until("the changes arrive", || {
            pair.destination.try_exec("SELECT n FROM t WHERE n = 7").is_ok_and(|it| it.len() == 1)
        });
        running.kill();
        pair.catch_up();
        let expected = ["1|A|0.75|[1]", "1|a|0.75|[1]", "1|a|0.75|[2]", "7|NULL|0.5|NULL", "NULL|NULL|0.25|NULL"];
        assert_eq!(sorted(&pair.destination, "SELECT * FROM t"), expected);
    }
}

#[test]
fn a_deferrable_key_may_pass_through_duplicates() {
    let Some(pair) = Pair::new(Postgres, Postgres) else { return };
    pair.change("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    pair.replicate("", "").fails(1, &["ALTER TABLE public.t REPLICA IDENTITY FULL;"]);
    log_whole_rows(&pair.source, "t");
    pair.catch_up();
    pair.change("UPDATE t SET id = id + 1");
    pair.catch_up();
    assert_eq!(sorted(&pair.destination, "SELECT * FROM t"), ["2|1", "3|2", "4|3"]);
}

#[test]
fn work_that_was_rolled_back_does_not_arrive() {
    for pair in Pair::from_each(&[MariaDb, MySql80, MySql57]) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (n int) ENGINE = MyISAM");
        let catch_up = || pair.replicate("ONLY (t)", "").ok();
        catch_up();
        // A write to a table without transactions keeps the undone rows in the log.
        pair.change(
            "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT a; INSERT INTO t VALUES (2); SAVEPOINT `B b`; INSERT INTO log VALUES (1);
             ROLLBACK TO A; INSERT INTO t VALUES (3); COMMIT;
             BEGIN; SAVEPOINT s; INSERT INTO t VALUES (4); INSERT INTO log VALUES (1); ROLLBACK TO s; COMMIT;
             BEGIN; INSERT INTO t VALUES (5); INSERT INTO log VALUES (1); ROLLBACK",
        );
        let (name, [one, other]) = (&pair.source.name, [(); 2].map(|()| pair.source.connect()));
        for (client, id) in [(&one, 6), (&other, 7)] {
            let xid = format!("'{name}{id}'");
            client.exec(&format!("XA START {xid}; INSERT INTO t VALUES ({id}); XA END {xid}; XA PREPARE {xid}"));
        }
        pair.change("INSERT INTO t VALUES (8)");
        catch_up();
        let before = sorted(&pair.destination, "SELECT * FROM t");
        one.exec(&format!("XA ROLLBACK '{name}6'"));
        other.exec(&format!("XA COMMIT '{name}7'"));
        assert_eq!(before, ["1", "3", "8"]);
        pair.change(&format!(
            "XA START '{name}'; INSERT INTO t VALUES (9); XA END '{name}'; XA COMMIT '{name}' ONE PHASE"
        ));
        catch_up();
        assert_eq!(sorted(&pair.destination, "SELECT * FROM t"), ["1", "3", "7", "8", "9"]);
    }
}

#[test]
fn a_large_transaction_arrives_whole_or_not_at_all() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, MariaDb)]) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY, v varchar(300))");
        pair.catch_up();
        pair.change(&format!(
            "INSERT INTO t VALUES (0, 'small'); INSERT INTO t SELECT n, repeat('x', 300) FROM {}",
            numbers(40_000)
        ));
        pair.destination.exec("ALTER TABLE t ADD CONSTRAINT last CHECK (id < 40000)");
        pair.replicate("", "").fails(1, &["table t"]);
        assert_eq!(pair.destination.rows("SELECT id FROM t"), ["0"]);
        pair.destination.exec("ALTER TABLE t DROP CONSTRAINT last");
        pair.change("DELETE FROM t WHERE id % 4 > 0");
        pair.catch_up();
        pair.assert_same("SELECT count(*), sum(id), sum(length(v)) FROM t");
    }
}

#[test]
fn a_row_that_somebody_removed_from_the_destination_is_an_error() {
    for pair in Pair::from_each(SOURCES).map(Pair::start) {
        pair.destination.exec("DELETE FROM t WHERE id = 1");
        pair.change("UPDATE t SET v = 9");
        pair.replicate("", "").fails(1, &["table t", "lacks a row", "recopy = 't'"]);
        pair.replicate("", "recopy = 'T'").ok();
        pair.assert_same("SELECT * FROM t");
    }
}

#[test]
fn a_value_that_does_not_fit_stops_it_until_an_option_allows_it() {
    let Some(pair) = Pair::new(MariaDb, Postgres) else { return };
    pair.change("SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, d date)");
    pair.catch_up();
    pair.change("INSERT INTO t VALUES (7, '0000-00-00')");
    pair.replicate("", "").fails(1, &["table t", "id = 7", "column d"]);
    pair.replicate("", "zero_dates = 'null'").ok();
    pair.change("INSERT INTO t VALUES (8, '0000-00-00')");
    pair.catch_up();
    assert_eq!(sorted(&pair.destination, "SELECT * FROM t"), ["7|NULL", "8|NULL"]);
    pair.cut_over().ok();
}

#[test]
fn partitions_and_generated_columns_follow_their_table() {
    let pairs = Pair::each(&[(Postgres, Postgres), (Postgres18, Postgres18), (Postgres, MariaDb)]);
    for pair in pairs.filter(|pair| !pair.source.engine.is_version(&["postgres11"])) {
        pair.change(
            "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
             CREATE TABLE high (v int, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
             CREATE TABLE g (n int, twice int GENERATED ALWAYS AS (n * 2) STORED); ALTER TABLE g REPLICA IDENTITY FULL",
        );
        pair.catch_up();
        pair.change(
            "INSERT INTO t VALUES (1, 2), (11, 12); UPDATE t SET id = 13 WHERE id = 1; INSERT INTO g VALUES (1), (2)",
        );
        pair.catch_up();
        pair.change("UPDATE g SET n = 5 WHERE n = 1");
        pair.catch_up();
        pair.assert_same("SELECT id, v FROM t; SELECT * FROM g");
        pair.change("TRUNCATE high");
        pair.replicate("", "").fails(1, &["truncated a partition of t"]);
    }
    for pair in Pair::from_each(&[MariaDb, MySql, MySql57]) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY, s varchar(9), h varchar(80) AS (reverse(s)) VIRTUAL, k varchar(80) AS (hex(s)) STORED)");
        pair.catch_up();
        pair.change("INSERT INTO t (id, s) VALUES (1, 'ab'), (2, 'cd'); UPDATE t SET s = 'xy' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2");
        pair.catch_up();
        pair.assert_same("SELECT * FROM t");
    }
}

#[test]
fn of_two_equal_rows_without_a_key_the_one_of_the_same_spelling_is_deleted() {
    let Some(pair) = Pair::new(Postgres, Postgres) else { return };
    pair.change("CREATE TABLE t (n numeric, j json)");
    log_whole_rows(&pair.source, "t");
    pair.change(r#"INSERT INTO t VALUES (1.0, '{}'), (1.00, '{}'), (2, '{"a":1,"b":2}'), (2, '{"b":2, "a":1}')"#);
    pair.catch_up();
    pair.change("DELETE FROM t WHERE ctid IN ('(0,2)', '(0,4)')");
    pair.catch_up();
    pair.assert_same("SELECT n::text, j::text FROM t");
}
