//! No row is read with the wrong columns.

use super::*;

#[test]
fn a_replaced_column_stops_it_at_that_position() {
    for pair in Pair::from_each(&[SOURCES, OTHER_VERSIONS].concat()).map(Pair::start) {
        pair.change("INSERT INTO t VALUES (4, 4); ALTER TABLE t DROP v, ADD w int; INSERT INTO t VALUES (5, 50)");
        for _ in 0..2 {
            pair.replicate("", "").fails(1, &["stopped at", "on_ddl = 'recopy'"]);
            assert_eq!(sorted(&pair.destination, "SELECT id, v FROM t"), ["1|1", "2|2", "3|3", "4|4"]);
        }
        pair.replicate("", "on_ddl = 'recopy'").ok().stderr_has("copies t afresh");
        pair.change("UPDATE t SET w = 10 WHERE id = 1");
        pair.catch_up();
        pair.assert_same("SELECT id, w FROM t");
    }
}

#[test]
fn every_change_of_a_definition_is_noticed() {
    let everywhere = [
        "ALTER TABLE t ADD c int DEFAULT 7",
        "ALTER TABLE t DROP v; ALTER TABLE t ADD v int; INSERT INTO t (id, v) VALUES (9, 9)",
    ];
    let mysql = [
        "CREATE TABLE n LIKE t; INSERT INTO n (id) VALUES (8); RENAME TABLE t TO old, n TO t; DROP TABLE old",
        "ALTER TABLE t PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (9), PARTITION rest VALUES LESS THAN MAXVALUE)",
        "ALTER TABLE t DROP PARTITION low",
        "SET sql_log_bin = 0; ALTER TABLE t ADD unlogged int; SET sql_log_bin = 1",
    ];
    let postgres = [
        "ALTER TABLE t ALTER v TYPE int USING id * 2",
        "CREATE TABLE n (LIKE t INCLUDING ALL); INSERT INTO n (id) VALUES (8); DROP TABLE t; ALTER TABLE n RENAME TO t",
    ];
    for pair in Pair::from_each(SOURCES).map(Pair::start) {
        for statements in [&everywhere[..], if pair.source.engine.is_mysql() { &mysql } else { &postgres }].concat() {
            let before = sorted(&pair.destination, "SELECT * FROM t");
            pair.change(statements);
            pair.replicate("", "").fails(1, &["stopped at"]);
            assert_eq!(sorted(&pair.destination, "SELECT * FROM t"), before, "{statements}");
            pair.replicate("", "on_ddl = 'recopy'").ok();
            pair.assert_same("SELECT * FROM t");
        }
    }
}

#[test]
fn other_statements_are_passed_over() {
    for pair in Pair::from_each(SOURCES).map(Pair::start) {
        let account = pair.source.account(&["SELECT ON t"]);
        let maintenance = if pair.source.engine.is_mysql() {
            "OPTIMIZE TABLE t; ANALYZE TABLE t"
        } else {
            "VACUUM FULL t; ANALYZE t"
        };
        let password = if pair.source.engine.is_mysql() { "IDENTIFIED BY" } else { "PASSWORD" };
        pair.change(&format!("ALTER USER {} {password} 'other'; {maintenance}; CREATE INDEX i ON t (v)", account.name));
        pair.change("CREATE VIEW w AS SELECT * FROM t; INSERT INTO t VALUES (4, 4)");
        pair.catch_up().never_says("other");
        pair.assert_same("SELECT * FROM t");
    }
}

#[test]
fn a_running_replication_copies_an_altered_table_afresh() {
    for pair in Pair::each(&[(MySql, Postgres), (Postgres, MariaDb)]).map(Pair::start) {
        let mut running = pair.follow("on_ddl = 'recopy'");
        pair.change("INSERT INTO t VALUES (4, 4)");
        pair.destination.wait_for("SELECT count(*) FROM t", "4");
        pair.change("ALTER TABLE t ADD c int DEFAULT 7");
        running.wait_for_output("copies t afresh");
        pair.change("UPDATE t SET c = 8 WHERE id = 1");
        pair.destination.wait_for("SELECT sum(c) FROM t", "29");
    }
}

#[test]
fn a_change_that_was_made_on_both_sides_is_accepted() {
    for pair in Pair::from_each(SOURCES).map(Pair::start) {
        pair.change("UPDATE t SET v = 0 WHERE id = 1; ALTER TABLE t ADD c int DEFAULT 7; ALTER TABLE t ADD d int; INSERT INTO t VALUES (4, 4, 4, 4)");
        pair.replicate("", "on_ddl = 'accept'").fails(1, &["lacks the column c"]);
        pair.destination.exec("ALTER TABLE t ADD c int DEFAULT 7; ALTER TABLE t ADD d int");
        assert_eq!(pair.replicate("", "on_ddl = 'accept'").ok().total("rows_written"), 1);
        pair.assert_same("SELECT * FROM t");

        pair.change("ALTER TABLE t ADD e int; INSERT INTO t VALUES (5, 5, 5, 5, 5); ALTER TABLE t DROP e, ADD f int");
        pair.destination.exec("ALTER TABLE t ADD f int");
        pair.replicate("", "on_ddl = 'accept'").fails(1, &["an earlier definition"]);
        assert_eq!(pair.destination.count("t"), 4);
    }
}

#[test]
fn a_new_table_is_copied_and_a_dropped_one_stays() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, Postgres)]).map(Pair::start) {
        pair.change("CREATE TABLE n (id int PRIMARY KEY, t int); INSERT INTO n VALUES (1, 1); CREATE TABLE mine (id int PRIMARY KEY)");
        pair.destination.exec("CREATE TABLE mine (id int); INSERT INTO mine VALUES (7)");
        pair.replicate("", "").fails(1, &["mine exists already"]);
        pair.replicate("EXCEPT (mine)", "").ok().stderr_has("copying n");
        pair.replicate("", "").fails(1, &["started with EXCEPT (mine)"]);
        pair.change("INSERT INTO n VALUES (2, 2); INSERT INTO t VALUES (4, 4); DROP TABLE t");
        pair.replicate("EXCEPT (mine)", "on_ddl = 'recopy'").ok().stderr_has("t is no longer replicated");
        pair.assert_same("SELECT * FROM n");
        assert_eq!([pair.destination.count("t"), pair.destination.count("mine")], [4, 1]);
    }
}

#[test]
fn a_statement_is_read_under_its_sessions_mode() {
    for pair in Pair::from_each(&[MariaDb, MySql, MySql57]).map(Pair::start) {
        let mut cases = vec![("ANSI_QUOTES", r#"TRUNCATE "t""#)];
        if pair.source.engine == MariaDb {
            cases.extend([("MSSQL", "TRUNCATE [t]"), ("", "TRUNCATE .t")]);
        }
        for (mode, statement) in cases {
            pair.change(&format!("INSERT INTO t VALUES (7, 7); SET sql_mode = '{mode}'; {statement}"));
            pair.catch_up();
            assert_eq!(pair.destination.count("t"), 0, "{statement}");
        }
        pair.change(r"SET sql_mode = 'NO_BACKSLASH_ESCAPES'; ALTER TABLE t ADD INDEX (v) COMMENT '\', RENAME TO u");
        pair.replicate("", "").fails(1, &["the source ran ALTER TABLE t"]);
    }
}

#[test]
fn a_dropped_or_renamed_column_can_be_accepted() {
    for pair in Pair::from_each(SOURCES) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY, v int, w int); INSERT INTO t VALUES (1, 1, 1)");
        pair.replicate("", "deletes = false").ok();
        for (id, standard) in [(2, "ALTER TABLE t DROP COLUMN w"), (3, "ALTER TABLE t RENAME COLUMN v TO x")] {
            let alter = |db: &Db| {
                let lacks_rename = db.engine.is_version(&["mysql57"]);
                if lacks_rename {
                    standard.replace("RENAME COLUMN v TO x", "CHANGE v x int")
                } else {
                    standard.to_owned()
                }
            };
            pair.change(&format!("{}; INSERT INTO t VALUES ({id}, {id})", alter(&pair.source)));
            pair.replicate("", "").fails(1, &["stopped at"]);
            pair.destination.exec(&alter(&pair.destination));
            pair.replicate("", "on_ddl = 'accept'").ok();
            pair.assert_same("SELECT * FROM t");
        }
    }
}

#[test]
fn a_renamed_label_is_noticed_inside_any_type() {
    for pair in Pair::each(&[(Postgres, Sqlite), (Postgres11, Sqlite)]) {
        pair.change(
            "CREATE TYPE e AS ENUM ('x'); CREATE TYPE pair AS (one e[]); CREATE TABLE t (id int PRIMARY KEY, v pair)",
        );
        pair.change("INSERT INTO t VALUES (1, '({x})')");
        pair.catch_up();
        pair.change("ALTER TYPE e RENAME VALUE 'x' TO 'z'");
        pair.replicate("", "").fails(1, &["has been altered"]);
    }
}
