//! `deletes = false`, and `ARCHIVE` beside a replication.

use super::*;

#[test]
fn deleted_rows_stay_and_a_reused_key_stops_it() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, Sqlite), (MySql, Cassandra)]) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)");
        pair.replicate("", "deletes = false, on_ddl = 'recopy'").fails(2, &["lose its history"]);
        pair.replicate("", "deletes = false").ok();
        pair.change("INSERT INTO t VALUES (3, 3); UPDATE t SET v = 9 WHERE id = 1; DELETE FROM t WHERE id <> 2; TRUNCATE t; INSERT INTO t VALUES (4, 4)");
        pair.replicate("", "deletes = true").fails(2, &["cannot change"]);
        pair.catch_up();
        let history = || sorted(&pair.destination, "SELECT id, v FROM t");
        assert_eq!(history(), ["1|9", "2|2", "3|3", "4|4"]);

        pair.change("INSERT INTO t VALUES (1, 100)");
        pair.replicate("", "").fails(1, &["table t", "reused a key"]);
        assert_eq!(history()[0], "1|9");
        pair.destination.exec("DELETE FROM t WHERE id = 1");
        pair.cut_over().ok();
        assert_eq!(history(), ["1|100", "2|2", "3|3", "4|4"]);
    }
}

#[test]
fn archive_refuses_a_destination_that_would_get_its_deletes() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, MariaDb)]).map(Pair::start) {
        let archive = format!(
            "ARCHIVE FROM {} WHERE id = 1 INTO {}",
            pair.source.table("a", "t"),
            pair.destination.table("b", "t")
        );
        pair.xdb.run(&archive).fails(1, &["is a replica of a.", "deletes = false"]);
        assert_eq!(pair.source.count("t"), 3);

        pair.xdb.run(&format!("DROP REPLICATION {}", pair.names())).ok();
        pair.replicate("", "deletes = false, if_exists = 'replace'").ok();
        pair.xdb.run(&archive).ok();
        pair.catch_up();
        assert_eq!([pair.source.count("t"), pair.destination.count("t")], [2, 3]);
    }
}

#[test]
fn a_key_that_is_reused_within_a_batch_keeps_each_committed_row() {
    for pair in Pair::from_each(SOURCES) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY, v int)");
        pair.replicate("", "deletes = false").ok();
        pair.change("BEGIN; INSERT INTO t VALUES (5, 1); DELETE FROM t; INSERT INTO t VALUES (5, 2); COMMIT");
        pair.change("UPDATE t SET v = 3; DELETE FROM t; INSERT INTO t VALUES (5, 4)");
        pair.replicate("", "").fails(1, &["reused a key"]);
        assert_eq!(pair.destination.rows("SELECT * FROM t"), ["5|3"]);
        pair.destination.exec("DELETE FROM t");
        pair.catch_up();
        pair.assert_same("SELECT * FROM t");
    }
}
