//! `--resume` after the script, its variables or its tables have changed.

use super::{GATE, sqlite_pair};
use crate::support::*;

#[test]
fn a_delete_never_gets_another_value_than_the_finished_copy_had() {
    // The second name passes for a secret, so its value is not stored.
    for (name, arguments) in [("last", &["--resume", "--var", "last=4"][..]), ("last_passenger", &["--resume"])] {
        let (from, to, xdb) = sqlite_pair(3);
        let script = format!(
            "LET {name} = (SELECT max(id) FROM a.main.t); {} WHERE id <= ${{{name}}}; {GATE};
             DELETE FROM a.main.t WHERE id <= ${{{name}}}",
            copy_sql(&from, &to, "")
        );
        xdb.script(&script).run().exits(1);
        to.exec("CREATE TABLE gate (n int)");
        from.exec("INSERT INTO t VALUES (4, 'n4')");
        let resumed = xdb.script(&script).args(arguments).run();
        if name == "last" {
            resumed.ok().stderr_has("--var last is left out");
            assert_eq!(from.rows("SELECT id FROM t"), ["4"]);
        } else {
            resumed.fails(2, &[&format!("variable {name} had another value")]);
            from.assert_numbered(4);
        }
    }
}

#[test]
fn a_partly_done_transfer_does_not_start_over_in_another_place_or_form() {
    let db = Db::sqlite();
    db.numbered(10).exec(
        "CREATE TABLE u (id int, name text);
         CREATE TRIGGER picky BEFORE INSERT ON u WHEN new.id = 8 BEGIN SELECT raise(ABORT, 'not 8'); END",
    );
    let xdb = Xdb::new().link("a", &db);
    let plain = "INSERT INTO a.main.u SELECT * FROM a.main.t";
    let chunked = format!("{plain} OPTIONS (chunk_rows = 3)");
    xdb.script(&chunked).run().fails(1, &["not 8"]);
    db.exec("DROP TRIGGER picky");
    for script in [&format!("LET n = 1; {chunked}"), plain] {
        xdb.script(script).arg("--resume").run().fails(2, &["partly done"]);
    }
    xdb.script(&chunked).arg("--resume").run().ok();
    assert_eq!(db.value("SELECT count(*), count(DISTINCT id) FROM u"), "10|10");
}

#[test]
fn create_as_takes_only_its_own_whole_table_for_finished() {
    for (from, to) in SQL_SERVERS.iter().filter_map(|engine| Db::pair(Engine::Sqlite, *engine)) {
        from.numbered(10).exec("UPDATE t SET id = 'n/a' WHERE id = 9");
        let xdb = Xdb::new().link("a", &from).link("b", &to);
        let create = |table| format!("CREATE TABLE {} AS SELECT * FROM a.main.t", to.table("b", table));
        xdb.script(&create("by_hand")).run().fails(1, &["n/a"]);
        to.exec("CREATE TABLE by_hand (id text, name text)");
        xdb.script(&create("by_hand")).arg("--resume").run().fails(1, &["already exists"]);
        xdb.script(&format!("{} OPTIONS (chunk_rows = 3)", create("half"))).run().fails(1, &["n/a"]);
        xdb.script(&create("half")).arg("--resume").run().fails(2, &["partly done"]);
    }
}

#[test]
fn create_as_whose_last_answer_was_lost_is_finished() {
    for (engine, last) in [(Engine::Postgres, "COMMIT"), (Engine::MariaDb, "RENAME TO")] {
        let Some((from, to)) = Db::pair(Engine::Sqlite, engine) else { continue };
        from.numbered(10);
        let proxy = Proxy::new(&to);
        let xdb = Xdb::new().link("a", &from).link("b", &proxy);
        let script = format!("CREATE TABLE {} AS SELECT * FROM a.main.t", to.table("b", "t"));
        proxy.freeze_after(last, 1);
        let mut running = xdb.script(&script).spawn();
        running.wait_until("the table appears", || to.try_exec("SELECT * FROM t").is_ok());
        running.kill();
        proxy.cut();
        proxy.thaw();
        xdb.script(&script).arg("--resume").run().ok();
        to.assert_numbered(10);
    }
}

#[test]
fn a_query_that_reads_its_destination_does_not_start_over() {
    let from = Db::sqlite();
    let to = Db::sqlite();
    from.numbered(10);
    to.exec("CREATE TABLE t (id integer PRIMARY KEY CHECK (id <> 2))");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let script = "INSERT INTO b.main.t SELECT id FROM a.main.t WHERE id > (SELECT coalesce(max(id), 0) FROM b.main.t)
                  ORDER BY id DESC OPTIONS (chunk_rows = 3, on_conflict = 'update')";
    xdb.script(script).run().fails(1, &["CHECK"]);
    xdb.script(script).arg("--resume").run().fails(1, &["reads the table that it writes"]);
}

#[test]
fn a_swap_or_a_delete_by_subquery_whose_answer_was_lost_is_not_repeated() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    db.numbered(3).exec("CREATE TABLE u LIKE t");
    for (sql, pattern) in [
        ("DELETE FROM t WHERE id = (SELECT min(id) FROM t)", "min(id)"),
        ("RENAME TABLE t TO spare, u TO t, spare TO u", "TO spare"),
    ] {
        let proxy = Proxy::new(&db);
        let xdb = Xdb::new().link("b", &proxy);
        let script = format!("USE b; {sql}");
        proxy.cut_after(pattern, 1);
        xdb.script(&script).run().exits(1);
        xdb.script(&script).arg("--resume").run().fails(1, &["not safe to repeat"]);
    }
}

#[test]
fn an_id_that_an_earlier_process_generated_is_not_taken_for_zero() {
    let (from, to, xdb) = sqlite_pair(0);
    let (parent, child) =
        ("INSERT INTO t VALUES (70, 'parent')", "INSERT INTO t VALUES (last_insert_rowid(), 'child')");
    let script = format!("USE a; {parent}; {GATE}; {child}");
    xdb.script(&script).run().exits(1);
    to.exec("CREATE TABLE gate (n int)");
    xdb.script(&script).arg("--resume").run().fails(1, &["last generated id"]);
    let mended = format!("USE a; {parent}; {GATE}; INSERT INTO t VALUES (80, 'other'); {child}");
    xdb.script(&mended).arg("--resume").run().ok();
    assert_eq!(from.rows("SELECT id FROM t ORDER BY id"), ["2", "70", "80"]);
}

#[test]
fn an_insert_that_generates_no_id_does_not_stand_in_for_the_lost_one() {
    for db in Db::each(MYSQLS) {
        db.exec("CREATE TABLE parent (id int AUTO_INCREMENT PRIMARY KEY); CREATE TABLE child (parent int)");
        let xdb = Xdb::new().link("a", &db);
        let script = "USE a; INSERT INTO parent VALUES (NULL); INSERT INTO log VALUES (1);
                      INSERT INTO child VALUES (LAST_INSERT_ID())";
        xdb.script(script).run().exits(1);
        db.exec("CREATE TABLE log (n int)");
        xdb.script(script).arg("--resume").run().fails(1, &["last generated id"]);
        assert_eq!((db.count("log"), db.count("child")), (1, 0));
    }
}
