//! One table is changed from what other links and files hold.

use crate::support::*;

#[test]
fn a_file_chooses_the_rows_to_delete_and_another_link_the_new_values() {
    let other = Db::sqlite();
    other.exec(
        "CREATE TABLE c (id int, name text); INSERT INTO c VALUES (1, 'it''s \\'), (3, NULL), (3, NULL), (9, 'x')",
    );
    for db in Db::each(SQL_ENGINES) {
        db.numbered(5);
        let xdb = Xdb::new().link("a", &db).link("b", &other);
        let [t, c] = [db.table("a", "t"), other.table("b", "c")];
        xdb.write("erase.csv", "id\n2\n2\n77\n");
        let deleted = xdb.sql(&format!("DELETE FROM {t} WHERE id IN (SELECT id FROM 'erase.csv')")).run().ok();
        assert_eq!(deleted.total("rows_deleted"), 1);
        xdb.run(&format!("UPDATE {t} u SET name = c.name FROM {c} c WHERE c.id = u.id")).ok();
        assert_eq!(db.rows("SELECT * FROM t ORDER BY id"), ["1|it's \\", "3|NULL", "4|n4", "5|n5"]);
        xdb.run(&format!("UPDATE {t} u LEFT JOIN {c} c ON c.id = u.id SET u.name = u.name || '!' WHERE c.id IS NULL"))
            .ok();
        xdb.run(&format!("DELETE u FROM {t} u JOIN {c} c ON c.id = u.id WHERE c.name IS NULL")).ok();
        xdb.run(&format!("DELETE FROM {t} USING {c} c WHERE c.id = t.id")).ok();
        assert_eq!(db.rows("SELECT * FROM t ORDER BY id"), ["4|n4!", "5|n5!"]);
    }
}

#[test]
fn a_refused_statement_changes_no_row() {
    for db in Db::each(SQL_SERVERS) {
        db.numbered(3).exec("CREATE TABLE bare (id int); INSERT INTO bare VALUES (1)");
        let xdb = Xdb::new().link("a", &db);
        let t = db.table("a", "t");
        xdb.write("twice.csv", "id,name\n1,a\n2,b\n2,c\n");
        xdb.write("long.csv", format!("id,name\n1,a\n2,{}\n", "x".repeat(41)));
        let from = |file| format!("UPDATE {t} SET name = f.name FROM '{file}' f WHERE f.id = t.id");
        xdb.run(&from("twice.csv")).fails(1, &["matches twice, with different new values", "id = 2"]);
        xdb.run(&from("long.csv")).fails(1, &["column name", "id = 2"]);
        xdb.run(&format!("UPDATE {t} SET id = f.id + 9 FROM 'long.csv' f WHERE f.id = t.id"))
            .fails(1, &["assigns to its key"]);
        let bare = db.table("a", "bare");
        xdb.run(&format!("DELETE FROM {bare} WHERE id IN (SELECT id FROM 'long.csv')")).fails(1, &["no primary key"]);
        let delete = format!("DELETE FROM {t} WHERE id IN (SELECT id FROM 'long.csv')");
        xdb.sql(&delete).arg("--dry-run").run().ok();
        xdb.run(&format!("EXPLAIN {delete}")).ok().stdout_has("by its key (id), in one transaction");
        xdb.run(&format!("USE a; BEGIN; {delete}; ROLLBACK")).ok();
        db.assert_numbered(3);
    }
}

#[test]
fn a_row_that_the_application_changes_meanwhile_is_worked_out_again() {
    for db in Db::each(SQL_SERVERS) {
        db.numbered(3);
        let proxy = Proxy::new(&db);
        let xdb = Xdb::new().link("a", proxy.url());
        xdb.write("f.csv", "id\n1\n2\n3\n");
        let t = db.table("a", "t");
        proxy.freeze_before("FOR UPDATE", 1);
        let sql = format!("UPDATE {t} SET name = name || '!' WHERE name <> 'kept' AND id IN (SELECT id FROM 'f.csv')");
        let mut running = xdb.sql(&sql).spawn();
        running.wait_until("it is about to lock the rows", || proxy.sprung());
        db.exec("UPDATE t SET name = 'new' WHERE id = 1; UPDATE t SET name = 'kept' WHERE id = 2");
        proxy.thaw();
        running.wait().ok();
        assert_eq!(db.rows("SELECT name FROM t ORDER BY id"), ["new!", "kept", "n3!"]);
    }
}

#[test]
fn deleting_a_hundred_keys_does_not_scan_the_table() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.numbered(50_000).exec("ANALYZE t");
    let xdb = Xdb::new().link("a", &db);
    xdb.write("f.csv", (1..=100).fold("id\n".to_owned(), |text, id| text + &format!("{}\n", id * 400)));
    let sql = format!("DELETE FROM {} WHERE id IN (SELECT id FROM 'f.csv')", db.table("a", "t"));
    let done = xdb.sql(&sql).arg("--verbose").run().ok();
    db.wait_for("SELECT n_tup_del FROM pg_stat_user_tables WHERE relname = 't'", "100");
    assert_eq!(db.value("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 't'"), "0", "{done}");
    assert_eq!(db.count("t"), 49_900);
}

#[test]
fn by_name_pairs_columns_by_their_names() {
    for db in Db::each(SQL_ENGINES) {
        db.numbered(0);
        let xdb = Xdb::new().link("a", &db);
        let t = db.table("a", "t");
        xdb.write("f.csv", "NAME,id\nn1,1\n");
        xdb.run(&format!("INSERT INTO {t} BY NAME SELECT * FROM 'f.csv'")).ok();
        xdb.run(&format!("INSERT INTO {t} BY NAME SELECT 'n2' AS name, id + 1 AS id FROM {t}")).ok();
        xdb.run(&format!("INSERT INTO {t} BY NAME SELECT 9 AS id, name AS other FROM 'f.csv'")).fails(1, &["other"]);
        db.assert_numbered(2);
    }
}

#[test]
fn query_lets_a_link_run_its_own_sql() {
    let Some((my, pg)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    my.numbered(2);
    pg.numbered(3);
    let xdb = Xdb::new().link("my", &my).link("pg", &pg);
    let own = "query('my', 'SELECT id, SOUNDEX(''Robert'') AS sound FROM t')";
    let joined = format!("SELECT t.name, q.sound FROM {own} q JOIN {} ON t.id = q.id ORDER BY 1", pg.table("pg", "t"));
    assert_eq!(xdb.csv(&joined), "name,sound\nn1,R163\nn2,R163\n");
    assert_ne!(xdb.run("SELECT * FROM query('pg', 'DELETE FROM t')").code, 0);
    pg.assert_numbered(3);
}

#[test]
fn a_key_or_a_text_that_would_not_keep_its_spelling_is_refused() {
    let db = Db::sqlite();
    db.numbered(2).exec(
        "CREATE TABLE k (id datetime NOT NULL PRIMARY KEY, n int); INSERT INTO k VALUES ('2025-01-01T10:00:00', 1)",
    );
    let xdb = Xdb::new().link("a", &db);
    xdb.write("f.csv", "id,s\n1,1.5\n2,2.25\n");
    xdb.run("DELETE FROM a.main.k WHERE n IN (SELECT id FROM 'f.csv')").fails(1, &["not found by its key"]);
    xdb.run("UPDATE a.main.t SET name = (SELECT s FROM 'f.csv' f WHERE f.id = t.id)").fails(1, &["infer => false"]);
    db.assert_numbered(2);
}
