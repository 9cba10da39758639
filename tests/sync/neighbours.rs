//! What is around the synced rows: partitions, other tables, counters, and what the account cannot see.

use super::changes;
use crate::databases::Pair;
use crate::support::Engine::{MariaDb, Postgres, Sqlite};
use crate::support::{SQL_ENGINES, Xdb};

#[test]
fn a_child_moves_to_a_new_parent_before_the_old_one_goes() {
    let setup = "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p);
        INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1)";
    for to in SQL_ENGINES {
        let Some(pair) = Pair::new(Sqlite, *to, setup) else { continue };
        pair.copy("");
        pair.from.exec("INSERT INTO p VALUES (7); UPDATE c SET p = 7; DELETE FROM p WHERE id = 1");
        assert_eq!(changes(pair.run("SYNC", "")), [1, 1, 1]);
        assert_eq!(pair.to.rows("SELECT * FROM p, c"), ["7|1|7"]);
    }
}

#[test]
fn a_foreign_key_of_a_partition_counts_for_its_whole_table() {
    let setup = "CREATE TABLE z (id int PRIMARY KEY); CREATE TABLE kid (id int PRIMARY KEY, z int) PARTITION BY RANGE (id);
        CREATE TABLE kid1 PARTITION OF kid DEFAULT; ALTER TABLE kid1 ADD FOREIGN KEY (z) REFERENCES z ON DELETE CASCADE";
    let Some(pair) = Pair::new(Postgres, Postgres, setup) else { return };
    pair.copy("");
    pair.to.exec("INSERT INTO z VALUES (1); INSERT INTO kid VALUES (1, 1)");
    pair.to.exec("CREATE TABLE outside (id int REFERENCES kid1 ON DELETE CASCADE); INSERT INTO outside VALUES (1)");
    pair.run("SYNC", "").fails(1, &["would cascade", "outside"]);
    pair.to.exec("DROP TABLE outside");
    assert_eq!(changes(pair.run("SYNC", "")), [0, 0, 2]);
}

#[test]
fn an_update_does_not_cascade_out_of_the_statement() {
    let setup =
        "CREATE TABLE u (id int PRIMARY KEY, code varchar(9) UNIQUE, n int); INSERT INTO u VALUES (1, 'old', 1)";
    for to in SQL_ENGINES {
        let Some(pair) = Pair::new(Sqlite, *to, setup) else { continue };
        pair.copy("");
        let code = if to.is_mysql() {
            "AS SELECT code FROM u; ALTER TABLE outside ADD FOREIGN KEY (code)"
        } else {
            "(code text"
        };
        let end = if to.is_mysql() { "" } else { "); INSERT INTO outside VALUES ('old')" };
        pair.to.exec(&format!("CREATE TABLE outside {code} REFERENCES u (code) ON UPDATE SET NULL{end}"));
        pair.from.exec("UPDATE u SET n = 2");
        assert_eq!(changes(pair.run("SYNC", "")), [0, 1, 0]);
        pair.from.exec("UPDATE u SET code = 'new'");
        pair.run("SYNC", "").fails(1, &["would cascade an update", "outside"]);
        assert_eq!(pair.to.rows("SELECT code FROM outside"), ["old"]);
    }
}

#[test]
fn a_window_needs_a_key_that_is_unique_outside_it_too() {
    let Some(pair) = Pair::new(Sqlite, Sqlite, "CREATE TABLE w (id, day, v); INSERT INTO w VALUES (1, 5, 'new')")
    else {
        return;
    };
    pair.to.exec("CREATE TABLE w (id, day, v); INSERT INTO w VALUES (1, 5, 'old'), (1, 1, 'history')");
    pair.xdb.run("SYNC a.main.w TO b.main.w WHERE day = 5").fails(1, &["has no key", "WHERE"]);
    pair.xdb.run("SYNC a.main.w TO b.main.w WHERE day = 5 KEY (id)").fails(1, &["has 2 rows with id = 1"]);
    assert_eq!(pair.to.count("w"), 2);
}

#[test]
fn rows_without_a_key_are_read_back() {
    let Some(pair) = Pair::new(Sqlite, Sqlite, "CREATE TABLE t (a int, g int); INSERT INTO t VALUES (1, 99)") else {
        return;
    };
    pair.to.exec("CREATE TABLE t (a int, g int AS (a * 2))");
    pair.run("SYNC", "").fails(3, &["differs after it was written"]);
    assert_eq!(pair.to.count("t"), 0);
}

#[test]
fn counters_and_sequences_follow_the_source() {
    let setup = "CREATE SEQUENCE tickets; CREATE TABLE t (id serial PRIMARY KEY, n int)";
    for to in SQL_ENGINES {
        let Some(pair) = Pair::new(Postgres, *to, &format!("{setup}; INSERT INTO t (n) VALUES (0)")) else { continue };
        pair.copy("");
        pair.from
            .exec("INSERT INTO t (n) SELECT nextval('tickets') FROM generate_series(1, 5); DELETE FROM t WHERE id = 6");
        pair.run("SYNC", "").ok();
        pair.to.exec("INSERT INTO t (n) VALUES (-1)");
        assert_eq!(pair.to.value("SELECT id FROM t WHERE n = -1"), "7");
        if *to == Postgres {
            assert_eq!(pair.to.value("SELECT nextval('tickets')"), "6");
            pair.run("SYNC", "").ok();
            assert_eq!(pair.to.value("SELECT nextval('tickets')"), "7");
        }
    }
}

#[test]
fn what_the_account_cannot_see_is_never_taken_for_equal() {
    let setup = "CREATE TABLE t (a int, secret int); INSERT INTO t VALUES (1, 1); CREATE TABLE other (n int)";
    let Some(pair) = Pair::new(MariaDb, MariaDb, setup) else { return };
    pair.copy("");
    pair.to.exec("INSERT INTO t VALUES (2, 2)");
    let accounts = [pair.from.account(&["SELECT (a) ON t"]), pair.to.account(&["SELECT (a), INSERT (a), DELETE ON t"])];
    let xdb = Xdb::new().link("a", &accounts[0]).link("b", &accounts[1]);
    xdb.run(&format!("SYNC {} TO {}", pair.from.table("a", "t"), pair.to.table("b", "t"))).fails(1, &["link b"]);
    xdb.run(&pair.statement("VERIFY", "")).fails(1, &["link a"]);
    assert_eq!(pair.to.rows("SELECT secret FROM t ORDER BY a"), ["1", "2"]);

    let reader = pair.from.account(&["SELECT ON other"]);
    let outcome = Xdb::new().link("a", &reader).link("b", &pair.to).run(&pair.statement("VERIFY", "")).ok();
    assert!(outcome.stderr.contains("may hide some of its tables"));

    let Some(pair) = Pair::new(Postgres, Sqlite, "CREATE TABLE t (n int); ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    else {
        return;
    };
    pair.copy("");
    let reader = pair.from.account(&["SELECT ON t"]);
    Xdb::new().link("a", &reader).link("b", &pair.to).run(&pair.statement("VERIFY", "")).fails(1, &["row security"]);
}
