//! What stops a `SYNC` before it loses rows.

use super::{changes, sync};
use crate::databases::Pair;
use crate::support::Engine::{MariaDb, Postgres, Sqlite};
use crate::support::Xdb;

#[test]
fn too_many_deletes_stop_it_before_any_write() {
    let Some(pair) = Pair::new(Sqlite, MariaDb, "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)") else {
        return;
    };
    pair.from.numbered(149).exec("UPDATE t SET name = 'new' WHERE id = 1");
    pair.to.numbered(300).exec("CREATE TABLE a (id int PRIMARY KEY)");
    pair.run("SYNC", "").fails(3, &["nothing was written", "151 of 300", "max_deletes = 151"]);
    for limit in ["150", "'50%'", "0"] {
        sync(&pair, &format!("OPTIONS (max_deletes = {limit})")).exits(3);
    }
    pair.to.assert_numbered(300);
    assert_eq!(pair.to.count("a"), 0);
    assert_eq!(changes(pair.run("SYNC", "OPTIONS (max_deletes = 151)")), [1, 1, 151]);
    pair.from.exec("DELETE FROM t WHERE id > 49");
    assert_eq!(changes(sync(&pair, "")), [0, 0, 100]);
}

#[test]
fn a_delete_cascades_to_another_table_only_on_request() {
    let Some(pair) = Pair::new(Sqlite, Postgres, "") else { return };
    pair.from.numbered(1);
    pair.to
        .numbered(3)
        .exec("CREATE TABLE child (t bigint REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1), (3)");
    sync(&pair, "").fails(1, &["nothing was written", "public.child", "cascade = true"]);
    assert_eq!(changes(sync(&pair, "OPTIONS (cascade = true)")), [0, 0, 2]);
    assert_eq!(pair.to.rows("TABLE child"), ["1"]);
}

#[test]
fn rows_that_a_policy_hides_are_not_deleted() {
    let Some(pair) = Pair::new(Postgres, Sqlite, "") else { return };
    pair.from.numbered(3).exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id = 1)");
    pair.to.numbered(3);
    let reader = pair.from.account(&["SELECT ON t"]);
    Xdb::new().link("a", &reader).link("b", &pair.to).run("SYNC a.public.t TO b.main.t").fails(1, &["row security"]);
    pair.to.assert_numbered(3);
}

#[test]
fn a_key_that_repeats_a_value_that_does_not_fit_and_a_trigger_are_errors() {
    let Some(pair) =
        Pair::new(Sqlite, MariaDb, "CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a'), (1, 'b')")
    else {
        return;
    };
    pair.to.numbered(1);
    sync(&pair, "").fails(1, &["2 rows with id = 1"]);
    pair.from.exec("DELETE FROM t; INSERT INTO t VALUES (1, printf('%.50c', 'x'))");
    sync(&pair, "").fails(1, &["id = 1", "column name"]);
    pair.from.exec("UPDATE t SET name = 'short'");
    pair.to.exec("CREATE TRIGGER loud BEFORE UPDATE ON t FOR EACH ROW SET NEW.name = upper(NEW.name)");
    sync(&pair, "").fails(3, &["id = 1", "differs after it was written"]);
    pair.to.assert_numbered(1);
}
