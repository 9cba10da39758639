//! Rows that can be written only in some order, or only together.

use super::{changes, sorted, sync};
use crate::databases::Pair;
use crate::support::Engine::{self, Postgres, Sqlite};
use crate::support::SQL_ENGINES;

/// Copies the tables, changes the source, and makes the copy equal again.
#[track_caller]
fn drift(to: Engine, setup: &str, change: &str) -> Option<(Pair, [u64; 3])> {
    let pair = Pair::new(Sqlite, to, setup)?;
    pair.copy("");
    pair.from.exec(&format!("PRAGMA foreign_keys = OFF; {change}"));
    let changed = changes(pair.run("SYNC", "OPTIONS (max_deletes = '100%')"));
    for table in pair.from.rows("SELECT name FROM sqlite_schema WHERE type = 'table'") {
        let all = format!("SELECT * FROM {table}");
        assert_eq!(sorted(&pair.from, &all), sorted(&pair.to, &all), "{table} in {to:?}");
    }
    Some((pair, changed))
}

#[test]
fn rows_that_swapped_a_unique_value_keep_their_children() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, email varchar(9) NOT NULL UNIQUE, place int NOT NULL UNIQUE);
        CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE);
        INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3); INSERT INTO child VALUES (1, 1), (2, 2)";
    for to in SQL_ENGINES {
        let change = "DELETE FROM t; INSERT INTO t VALUES (1, 'b', 2), (2, 'a', 3), (3, 'c', 1)";
        let Some((_, changed)) = drift(*to, setup, change) else { continue };
        assert_eq!(changed, [0, 3, 0]);
    }
}

#[test]
fn rows_that_swapped_a_value_with_no_spare_one_are_written_again() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL UNIQUE); INSERT INTO t VALUES (1, '2020-01-01'), (2, '2020-01-02')";
    for to in SQL_ENGINES {
        let Some((_, changed)) =
            drift(*to, setup, "DELETE FROM t; INSERT INTO t VALUES (1, '2020-01-02'), (2, '2020-01-01')")
        else {
            continue;
        };
        assert_eq!(changed, [0, 2, 0]);
    }
}

#[test]
fn a_child_moves_to_a_new_parent_before_the_old_one_cascades() {
    let setup = "CREATE TABLE z_parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, parent int NOT NULL REFERENCES z_parent ON DELETE CASCADE);
        CREATE TABLE a_grandchild (id int PRIMARY KEY, child int REFERENCES child ON DELETE CASCADE);
        INSERT INTO z_parent VALUES (1); INSERT INTO child VALUES (1, 1), (2, 1); INSERT INTO a_grandchild VALUES (1, 1), (2, 2)";
    let change = "UPDATE z_parent SET id = 2; UPDATE child SET parent = 2; DELETE FROM child WHERE id = 2; DELETE FROM a_grandchild WHERE id = 2";
    for to in SQL_ENGINES {
        let Some((_, changed)) = drift(*to, setup, change) else { continue };
        assert_eq!(changed, [1, 1, 3]);
    }
}

#[test]
fn a_child_that_an_update_cascades_to_is_compared_again() {
    let setup = "CREATE TABLE parent (id int PRIMARY KEY, code int UNIQUE); CREATE TABLE child (id int PRIMARY KEY, code int REFERENCES parent (code) ON UPDATE CASCADE);
        INSERT INTO parent VALUES (1, 10); INSERT INTO child VALUES (1, 10)";
    for to in SQL_ENGINES {
        drift(*to, setup, "UPDATE parent SET code = 11; INSERT INTO parent VALUES (2, 10)");
    }
}

#[test]
fn chains_and_cycles_of_references_are_inserted_and_deleted() {
    let ring = |first: u32| {
        (0..40).map(|at| format!("({}, {})", first + at, first + (at + 1) % 40)).collect::<Vec<_>>().join(", ")
    };
    let setup = format!("CREATE TABLE t (id int PRIMARY KEY, next int REFERENCES t); INSERT INTO t VALUES {}", ring(1));
    for to in SQL_ENGINES {
        let Some((_, changed)) = drift(*to, &setup, &format!("DELETE FROM t; INSERT INTO t VALUES {}", ring(101)))
        else {
            continue;
        };
        assert_eq!(changed, [40, 0, 40]);
    }
}

#[test]
fn a_row_that_cannot_be_written_is_named_and_the_others_are() {
    let Some(pair) = Pair::new(Sqlite, Postgres, "") else { return };
    pair.from.numbered(20);
    pair.to.numbered(0).exec("ALTER TABLE t ADD CONSTRAINT unlucky CHECK (id <> 13)");
    sync(&pair, "").fails(1, &["1 row of public.t", "id = 13", "unlucky", "19 inserted"]);
    assert_eq!(pair.to.count("t"), 19);
}
