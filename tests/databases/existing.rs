//! A destination that already has tables, or is the source itself.

use super::Pair;
use crate::support::Engine::{MariaDb, Postgres, Sqlite};
use crate::support::{Db, Proxy, SQL_ENGINES, Xdb};

const SHOP: &str = "CREATE TABLE customer (id int PRIMARY KEY, boss int, favourite int, FOREIGN KEY (boss) REFERENCES customer (id));
    CREATE TABLE orders (id int PRIMARY KEY, customer int NOT NULL, FOREIGN KEY (customer) REFERENCES customer (id));
    CREATE TABLE a_item (id int PRIMARY KEY, orders int NOT NULL, FOREIGN KEY (orders) REFERENCES orders (id));
    INSERT INTO customer VALUES (2, NULL, NULL); INSERT INTO customer VALUES (1, 2, NULL); INSERT INTO orders VALUES (1, 1); INSERT INTO a_item VALUES (1, 1)";

#[test]
fn existing_tables_are_refused_emptied_or_replaced() {
    for to in SQL_ENGINES {
        let Some(pair) = Pair::new(Sqlite, *to, SHOP) else { continue };
        pair.copy("");
        pair.to.exec("ALTER TABLE orders ADD note int; INSERT INTO orders VALUES (7, 1, 7); CREATE TABLE other (n int); INSERT INTO other VALUES (1)");
        pair.run("COPY", "").fails(1, &["already has tables", "customer", "if_exists"]);
        pair.copy("OPTIONS (if_exists = 'truncate')");
        assert_eq!(pair.to.rows("SELECT * FROM orders"), ["1|1|NULL"]);
        pair.copy("OPTIONS (if_exists = 'replace')");
        assert_eq!(pair.to.rows("SELECT * FROM orders, other"), ["1|1|1"]);
        assert!(pair.to.try_exec("DELETE FROM orders").is_err());
    }
}

#[test]
fn nothing_outside_the_selection_is_touched() {
    for to in SQL_ENGINES {
        let Some(pair) = Pair::new(Sqlite, *to, &SHOP.replace("orders (id))", "orders (id) ON DELETE CASCADE)")) else {
            continue;
        };
        pair.copy("");
        for if_exists in ["truncate", "replace"] {
            pair.run("COPY", &format!("ONLY ('ord*', customer) OPTIONS (if_exists = '{if_exists}')"))
                .fails(1, &["a_item", "not a part of the copy"]);
        }
        if *to == Postgres {
            pair.to.exec("CREATE VIEW mine AS TABLE a_item");
            pair.run("COPY", "OPTIONS (if_exists = 'replace')").fails(1, &["mine", "depends on it"]);
        }
        assert_eq!(pair.to.count("orders, a_item"), 1);
        pair.run("COPY", "ONLY (order)").fails(1, &["no table matches order", "did you mean orders"]);
    }
}

#[test]
fn the_schema_and_then_the_rows_arrive_even_round_a_cycle() {
    for engine in SQL_ENGINES {
        let Some(pair) = Pair::new(Postgres, *engine, SHOP) else { continue };
        pair.from.exec(
            "ALTER TABLE customer ADD FOREIGN KEY (favourite) REFERENCES orders; UPDATE customer SET favourite = 1",
        );
        pair.run("COPY", "OPTIONS (content = 'rows')").fails(1, &["lacks tables"]);
        pair.copy("OPTIONS (content = 'schema')");
        assert_eq!(pair.to.count("customer"), 0);
        pair.copy("OPTIONS (content = 'rows')");
        pair.run("VERIFY", "").ok();
        pair.both("UPDATE customer SET favourite = 9", false);
        pair.both("UPDATE customer SET boss = 9", false);
        pair.both("UPDATE orders SET customer = 9", false);
        pair.run("COPY", "OPTIONS (content = 'rows')").fails(1, &["already has rows", "truncate"]);
    }
}

#[test]
fn a_trigger_that_changes_the_rows_fails_the_check() {
    let Some(pair) = Pair::new(Sqlite, MariaDb, "CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 1)") else {
        return;
    };
    pair.to.exec(
        "CREATE TABLE t (id int, n int); CREATE TRIGGER doubles BEFORE INSERT ON t FOR EACH ROW SET NEW.n = NEW.n * 2",
    );
    pair.run("COPY", "OPTIONS (content = 'rows')").fails(3, &["differs from its source", "trigger"]);
}

#[test]
fn the_source_under_another_name_is_refused() {
    for db in Db::each(SQL_ENGINES) {
        db.numbered(3);
        let proxy = (db.engine != Sqlite).then(|| Proxy::new(&db));
        let xdb = Xdb::new().link("a", &db).link("b", proxy.as_ref().map_or(db.url(), Proxy::url));
        let schema = db.schema();
        for sql in [
            "COPY DATABASE a.# TO b.# OPTIONS (if_exists = 'replace')",
            "COPY DATABASE a.# TO b.#",
            "SYNC DATABASE a.# TO b.#",
            "SYNC a.#.t TO b.#.t",
        ] {
            xdb.run(&sql.replace('#', schema)).fails(1, &["the source's own table"]);
        }
        db.assert_numbered(3);
    }
}

#[test]
fn the_destination_database_is_created() {
    let Some(pair) = Pair::new(Sqlite, MariaDb, "CREATE TABLE t (name text); INSERT INTO t VALUES ('😀')") else {
        return;
    };
    pair.to.exec(&format!("DROP DATABASE {}", pair.to.name));
    let xdb = Xdb::new().link("a", &pair.from).link("b", MariaDb.server_url().unwrap());
    xdb.run(&format!("COPY DATABASE a TO b.{}", pair.to.name)).ok();
    assert_eq!(pair.to.value(&format!("SELECT name FROM {}.t", pair.to.name)), "😀");
}

#[test]
fn a_table_called_database_is_still_a_table() {
    let Some(pair) = Pair::new(Postgres, Sqlite, "CREATE TABLE database (id int); INSERT INTO database VALUES (1)")
    else {
        return;
    };
    pair.xdb.run("USE a; VERIFY database AGAINST database").ok();
    pair.xdb.run("USE a; COPY database TO '/no/such/folder'").fails(1, &["link a", "/no/such/folder"]);
}

#[test]
fn a_partition_and_its_table_are_not_replaced_without_each_other() {
    let Some(pair) = Pair::new(Sqlite, Postgres, "CREATE TABLE t (id int); CREATE TABLE part (id int)") else { return };
    pair.to.exec(
        "CREATE TABLE t (id int) PARTITION BY RANGE (id); CREATE SCHEMA old; CREATE TABLE old.t PARTITION OF t DEFAULT;
         CREATE TABLE big (id int) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF big DEFAULT;
         INSERT INTO t VALUES (1); INSERT INTO big VALUES (1)",
    );
    for (table, if_exists) in [("t", "replace"), ("t", "truncate"), ("part", "replace"), ("part", "truncate")] {
        pair.run("COPY", &format!("ONLY ({table}) OPTIONS (if_exists = '{if_exists}')")).fails(1, &["shares its rows"]);
    }
    assert_eq!(pair.to.count("t, big"), 1);
}
