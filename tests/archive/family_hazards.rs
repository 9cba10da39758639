//! What could make a family lose a member, or change one: collations, partitions, triggers and unchecked keys.

use super::families::Shop;
use crate::support::Engine::{Cassandra, MariaDb, MySql, Postgres, Sqlite};

const FAMILY: &str = "WITH CHILDREN";

#[test]
fn children_that_spell_their_parent_in_another_way_come_back() {
    let in_mysql = "varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci";
    let routes = [
        (MariaDb, Postgres, in_mysql, "('ab'), ('ac')", "(3, 'ab '), (4, 'áb')"),
        (MySql, Cassandra, in_mysql, "('ab'), ('ac')", "(3, 'ab '), (4, 'áb')"),
        (MariaDb, MariaDb, in_mysql, "('ab'), ('ac')", "(3, 'ab '), (4, 'áb')"),
        (Sqlite, Postgres, "text COLLATE nocase", "('ab'), ('áb')", "(3, 'aB'), (4, 'Ab'), (5, 'áb')"),
    ];
    for (hot, cold, kind, parents, children) in routes {
        let setup = format!(
            "CREATE TABLE orders (id {kind} NOT NULL PRIMARY KEY);
             CREATE TABLE items (id int NOT NULL PRIMARY KEY, o {kind}, FOREIGN KEY (o) REFERENCES orders (id));
             INSERT INTO orders VALUES {parents}; INSERT INTO items VALUES (1, 'ab'), (2, 'AB'), {children}"
        );
        let Some(shop) = Shop::new(hot, cold, &setup) else { continue };
        let before = shop.hot.rows("SELECT * FROM items WHERE id <= 4 ORDER BY id");
        shop.archive("1 = 1", FAMILY, "").ok();
        shop.restore("id = 'ab'", FAMILY).ok().stderr_has("rows restored: 1 of orders, 4 of items");
        assert_eq!(shop.hot.rows("SELECT * FROM items ORDER BY id"), before);
    }
}

#[test]
fn keys_on_partitions_stand_for_the_whole_table_only_if_all_have_one() {
    let setup = "CREATE TABLE orders (id int PRIMARY KEY);
        CREATE TABLE pay (id int PRIMARY KEY, o int) PARTITION BY RANGE (id);
        CREATE TABLE pay1 PARTITION OF pay (FOREIGN KEY (o) REFERENCES orders) FOR VALUES FROM (0) TO (10);
        CREATE TABLE pay2 PARTITION OF pay DEFAULT;
        INSERT INTO orders VALUES (1), (2); INSERT INTO pay VALUES (1, 1), (11, 1), (2, 2), (12, 2)";
    let Some(shop) = Shop::new(Postgres, Sqlite, setup) else { return };
    shop.archive("id = 1", FAMILY, "").fails(1, &["only some partitions", "CHILD pay (o) OF orders"]);
    shop.archive("id = 1", "WITH CHILDREN, CHILD pay (o) OF orders", "").ok();
    shop.hot.exec("ALTER TABLE pay2 ADD FOREIGN KEY (o) REFERENCES orders ON DELETE CASCADE");
    shop.archive("id = 2", FAMILY, "").ok();
    assert_eq!((shop.hot.count("pay"), shop.cold.count("pay")), (0, 4));
    shop.restore("1 = 1", FAMILY).ok();
    assert_eq!(shop.hot.count("pay"), 4);
}

#[test]
fn a_childs_trigger_that_changes_its_parent_is_found() {
    let tables = "CREATE TABLE orders (id int PRIMARY KEY, n int); CREATE TABLE items (id int PRIMARY KEY, o int REFERENCES orders)";
    let trigger = "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
          AS 'BEGIN UPDATE orders SET n = n + 1 WHERE id = NEW.o; RETURN NEW; END';
        CREATE TRIGGER total AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION f()";
    let Some(shop) = Shop::new(Postgres, Postgres, tables) else { return };
    shop.hot
        .exec(&format!("{trigger}; INSERT INTO orders VALUES (1, 0), (2, 0); INSERT INTO items VALUES (1, 1), (2, 2)"));
    shop.archive("id = 1", FAMILY, "").ok();
    shop.restore("id = 1", FAMILY).fails(3, &["column n is 1 in the archive, and 2", "total on items"]);
    shop.cold.exec(trigger);
    shop.archive("id = 2", FAMILY, "").fails(3, &["changed while its children were copied"]);
    assert_eq!(shop.hot.rows("SELECT * FROM orders"), ["2|1"]);
}

#[test]
fn sqlite_leaves_no_orphan_unannounced() {
    let setup = "CREATE TABLE orders (id text COLLATE nocase NOT NULL PRIMARY KEY);
        CREATE TABLE items (id integer PRIMARY KEY, o text REFERENCES orders);
        INSERT INTO orders VALUES ('ab'); INSERT INTO items VALUES (1, 'ab'), (2, 'AB')";
    let Some(shop) = Shop::new(Sqlite, Sqlite, setup) else { return };
    shop.archive("1 = 1", FAMILY, "").fails(1, &["does not take as equal", "collation"]);
    assert_eq!((shop.hot.count("items"), shop.cold.count("items")), (2, 0));
    shop.archive("1 = 1", "", "").ok().stderr_has("left without their parents");
}

#[test]
fn a_copy_that_is_older_than_a_required_column_is_filled_in() {
    let setup =
        "CREATE TABLE orders (id int NOT NULL PRIMARY KEY, n int); INSERT INTO orders VALUES (1, NULL), (2, NULL)";
    for cold in [MariaDb, Postgres, Sqlite, Cassandra] {
        let Some(shop) = Shop::new(Postgres, cold, setup) else { continue };
        shop.archive("1 = 1", "", "").ok();
        shop.restore("id > 0", "").ok();
        shop.hot.exec("ALTER TABLE orders ADD size int NOT NULL DEFAULT 7; UPDATE orders SET n = 5 WHERE id = 2");
        shop.archive("id = 1", "", ", add_columns = true").ok();
        assert_eq!(shop.cold.rows("SELECT size FROM orders WHERE id = 1"), ["7"]);
        shop.archive("id = 2", "", ", add_columns = true").fails(3, &["column n is 5"]);
    }
}

#[test]
fn the_first_dry_run_counts_although_the_destination_is_missing() {
    let setup = "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2), (3)";
    let Some(shop) = Shop::new(Postgres, Sqlite, setup) else { return };
    let printed = shop.xdb.sql(&shop.statement("id < 3", "", "")).args(["--dry-run"]).run().ok().stdout;
    assert!(printed.contains("that match now: 2"), "{printed}");
}
