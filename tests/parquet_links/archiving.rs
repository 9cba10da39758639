//! `ARCHIVE` into Parquet, and `RESTORE` from it.

use super::{NOTES, archive, linked, notes};
use crate::support::Engine::{MariaDb, Postgres};
use crate::support::{Db, Lake, Proxy, SQL_ENGINES, Xdb, wait_until};

#[test]
fn rows_go_come_back_and_go_again_without_a_second_copy() {
    for (db, lake) in Db::each(SQL_ENGINES).zip(Lake::both().chain(Lake::both())) {
        let xdb = linked(&db, &lake);
        let before = db.rows("SELECT * FROM orders ORDER BY id");
        let done = xdb.run(&archive(&db, "id <= 50", "chunk_rows = 7")).ok();
        assert_eq!([done.total("rows_written"), done.total("rows_deleted"), db.count("orders")], [50, 50, 10]);
        assert_eq!(lake.rows(NOTES), notes(1..=50));
        assert_eq!(lake.objects("shop/orders").len(), 3, "one file for each month, and the definition");

        let restore =
            format!("RESTORE FROM lake.shop.orders WHERE at < '2026-03-01' INTO {}", db.table("hot", "orders"));
        assert_eq!(xdb.run(&restore).ok().total("rows_written"), 50);
        assert_eq!(xdb.run(&restore).ok().total("rows_skipped"), 50);
        assert_eq!(db.rows("SELECT * FROM orders ORDER BY id"), before);
        let again = xdb.run(&archive(&db, "id <= 55", "")).ok();
        assert_eq!([again.total("rows_written"), again.total("rows_skipped")], [5, 50]);
        assert_eq!(lake.rows(NOTES), notes(1..=55));
    }
}

#[test]
fn a_different_row_under_the_key_stops_it_in_whichever_partition_it_lies() {
    let Some((db, lake)) = Db::new(MariaDb).zip(Lake::folder()) else { return };
    let xdb = linked(&db, &lake);
    xdb.run(&archive(&db, "id <= 3", "")).ok();
    db.exec("INSERT INTO orders VALUES (2, 'reused', 1, '2026-09-09')");
    xdb.run(&archive(&db, "id <= 5", "")).fails(3, &["different row with id = 2"]);
    assert_eq!((lake.rows(NOTES), db.count("orders")), (notes(1..=3), 58));
    xdb.run(&archive(&db, "id <= 5", "on_conflict = 'update'")).ok();
    assert_eq!(lake.rows(NOTES), ["1|note 1", "2|reused", "3|note 3", "4|note 4", "5|note 5"]);
}

#[test]
fn no_row_is_locked_during_an_upload_and_what_changes_meanwhile_is_archived_as_it_ends() {
    let Some((db, lake)) = Db::new(Postgres).zip(Lake::bucket()) else { return };
    linked(&db, &lake);
    let proxy = Proxy::to(&lake.endpoint);
    let xdb = Xdb::new().link("hot", &db).link("lake", lake.through(proxy.url()));
    proxy.freeze_before(".parquet", 1);
    let running = xdb.sql(&archive(&db, "at < '2026-01-21'", "chunk_rows = 8")).spawn();
    wait_until("it uploads", || proxy.sprung());
    db.exec(
        "SET lock_timeout = 1; UPDATE orders SET note = 'changed' WHERE id = 2; DELETE FROM orders WHERE id = 3;
         UPDATE orders SET at = '2027-01-01' WHERE id = 12",
    );
    proxy.thaw();
    assert_eq!(running.wait().ok().total("rows_deleted"), 18);
    let mut expected = [notes((1..=20).filter(|id| ![2, 3, 12].contains(id))), vec!["2|changed".to_owned()]].concat();
    expected.sort();
    assert_eq!((lake.rows(NOTES), db.count("orders WHERE id <= 20")), (expected, 1));
}

#[test]
fn a_new_column_is_added_and_its_default_stands_in_for_older_rows() {
    let Some((db, lake)) = Db::new(MariaDb).zip(Lake::folder()) else { return };
    let xdb = linked(&db, &lake);
    xdb.run(&archive(&db, "id = 1", "")).ok();
    db.exec("ALTER TABLE orders ADD size int NOT NULL DEFAULT 7; UPDATE orders SET size = 8");
    let refusal = xdb.run(&archive(&db, "id = 2", "")).fails(1, &["lacks the source's column size", "ALTER TABLE"]);
    assert!(refusal.stderr.contains("add_columns"));
    xdb.run(&archive(&db, "id = 2", "add_columns = true")).ok();
    let restore = format!("RESTORE FROM lake.shop.orders WHERE 1 = 1 INTO {}", db.table("hot", "orders"));
    xdb.run(&restore).ok().stderr_has("get its default");
    assert_eq!(db.rows("SELECT size FROM orders WHERE id <= 2 ORDER BY id"), ["7", "8"]);
    xdb.run(&archive(&db, "id <= 2", "add_columns = true")).ok();
    assert_eq!(lake.rows("shop/orders:id,size"), ["1|7", "2|8"]);
}

#[test]
fn the_retention_runbooks_move_a_family_out_and_back() {
    let Some((db, lake)) = Db::new(MariaDb).zip(Lake::bucket()) else { return };
    db.exec(
        "CREATE TABLE orders (id int PRIMARY KEY, customer_id int, trx_time datetime);
         CREATE TABLE items (id int PRIMARY KEY, order_id int, FOREIGN KEY (order_id) REFERENCES orders (id));
         INSERT INTO orders VALUES (1, 7, '2020-01-01'), (2, 8, '2020-02-01'), (3, 7, '2999-01-01'); INSERT INTO items VALUES (1, 1), (2, 2)",
    );
    let xdb = Xdb::new().link("hot", &db).link("lake", &lake);
    let run = |name: &str, variable: &str| {
        let path = format!("{}/scripts/{name}.sql", env!("CARGO_MANIFEST_DIR"));
        xdb.args(["-f", &path, "--var", &format!("database={}", db.name), "--var", variable]).with_links().run().ok()
    };
    run("retention", "days=30");
    assert_eq!(lake.rows(&format!("{}/items:id", db.name)), ["1", "2"]);
    run("restore-customer", "customer=7");
    assert_eq!(
        db.rows("SELECT o.id, i.id FROM orders o LEFT JOIN items i ON order_id = o.id ORDER BY 1"),
        ["1|1", "3|NULL"]
    );
}
