//! `WITH CHILDREN`, `WITH CHILD`, `create_tables` and `RESTORE`.

use crate::support::Engine::{Cassandra, MariaDb, MySql, Postgres, Sqlite};
use crate::support::{Db, Engine, Outcome, Proxy, SQL_ENGINES, Xdb};

/// Items have a composite key, and a payment belongs to an order both directly and through an item.
const SHOP: &str = "CREATE TABLE orders (id int NOT NULL PRIMARY KEY, age int);
    CREATE TABLE items (o int NOT NULL, line int NOT NULL, name varchar(9), PRIMARY KEY (o, line),
        FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE);
    CREATE TABLE payments (id int NOT NULL PRIMARY KEY, o int, item_o int, line int,
        FOREIGN KEY (o) REFERENCES orders (id) ON DELETE SET NULL, FOREIGN KEY (item_o, line) REFERENCES items (o, line));
    CREATE TABLE notes (id int NOT NULL PRIMARY KEY, o int);
    INSERT INTO orders VALUES (1, 9), (2, 9), (3, 0), (4, 9);
    INSERT INTO items VALUES (1, 1, 'a'), (1, 2, 'b'), (2, 1, 'c'), (3, 1, 'd');
    INSERT INTO payments VALUES (1, 1, 1, 2), (2, NULL, 2, 1), (3, 3, 3, 1), (4, 1, 2, 1), (5, NULL, NULL, NULL);
    INSERT INTO notes VALUES (1, 2), (2, 3)";
const TABLES: [&str; 4] = ["orders", "items", "payments", "notes"];
const EVERYTHING: &str = "WITH CHILDREN, CHILD notes (o)";

pub struct Shop {
    proxy: Option<Proxy>,
    pub hot: Db,
    pub cold: Db,
    pub xdb: Xdb,
}

impl Shop {
    pub fn new(hot: Engine, cold: Engine, setup: &str) -> Option<Self> {
        let (hot, cold) = Db::pair(hot, cold)?;
        hot.exec(setup);
        let proxy = (hot.engine != Sqlite).then(|| Proxy::new(&hot));
        let xdb = Xdb::new().link("hot", proxy.as_ref().map_or(hot.url(), Proxy::url)).link("cold", &cold);
        Some(Self { proxy, hot, cold, xdb })
    }

    pub fn statement(&self, condition: &str, with: &str, options: &str) -> String {
        let (hot, cold) = (self.hot.table("hot", "orders"), self.cold.table("cold", "orders"));
        format!("ARCHIVE FROM {hot} WHERE {condition} INTO {cold} {with} OPTIONS (create_tables = true{options})")
    }

    pub fn archive(&self, condition: &str, with: &str, options: &str) -> Outcome {
        self.xdb.run(&self.statement(condition, with, options))
    }

    pub fn restore(&self, condition: &str, rest: &str) -> Outcome {
        let (hot, cold) = (self.hot.table("hot", "orders"), self.cold.table("cold", "orders"));
        self.xdb.run(&format!("RESTORE FROM {cold} WHERE {condition} INTO {hot} {rest}"))
    }

    fn contents(&self) -> [Vec<String>; 4] {
        TABLES.map(|table| self.hot.rows(&format!("SELECT * FROM {table} ORDER BY 1, 2")))
    }
}

fn counts(db: &Db) -> [u64; 4] {
    TABLES.map(|table| db.count(table))
}

#[test]
fn a_family_goes_at_any_depth_and_comes_back() {
    for (hot, cold) in
        [(MariaDb, Postgres), (Postgres, MySql), (MySql, Sqlite), (Sqlite, MariaDb), (MariaDb, Cassandra)]
    {
        let Some(shop) = Shop::new(hot, cold, SHOP) else { continue };
        let before = shop.contents();
        assert_eq!(shop.archive("age = 9", EVERYTHING, ", chunk_rows = 1").ok().total("rows_deleted"), 10);
        assert_eq!((counts(&shop.hot), counts(&shop.cold)), ([1, 1, 2, 1], [3, 3, 3, 1]));
        assert_eq!(shop.restore("id = 4", EVERYTHING).ok().total("rows_written"), 1);
        assert_eq!(shop.restore("age = 9", EVERYTHING).ok().total("rows_written"), 9);
        assert_eq!((shop.contents(), counts(&shop.cold)), (before, [3, 3, 3, 1]));
        assert_eq!(shop.archive("age = 9", EVERYTHING, "").ok().total("rows_skipped"), 10);
    }
}

#[test]
fn without_its_children_a_row_goes_only_if_it_has_none() {
    for hot in SQL_ENGINES {
        let Some(shop) = Shop::new(*hot, Sqlite, SHOP) else { continue };
        shop.archive("id = 4", "", "").ok();
        shop.archive("id = 3", "", "").fails(1, &["would cascade the delete", "WITH CHILDREN"]);
        shop.archive("id = 3", "WITH CHILD items (o)", "").exits(1);
        assert_eq!((counts(&shop.hot), shop.cold.count("orders"), shop.cold.count("items")), ([3, 4, 5, 2], 1, 0));
        shop.hot.exec("UPDATE payments SET line = NULL");
        let done = shop.archive("id = 3", "", ", cascade = true").ok().stderr_has("2 child rows");
        assert_eq!(done.total("rows_cascaded"), 2);
    }
}

#[test]
fn a_table_may_refer_to_itself_but_tables_may_not_form_a_cycle() {
    let setup = "CREATE TABLE orders (id int NOT NULL PRIMARY KEY, age int, parent int, FOREIGN KEY (parent) REFERENCES orders (id));
        INSERT INTO orders VALUES (9, 9, NULL), (5, 0, 9), (1, 9, 5), (7, 0, 1), (3, 0, NULL)";
    for hot in SQL_ENGINES {
        let Some(shop) = Shop::new(*hot, Sqlite, setup) else { continue };
        shop.archive("age = 9", "WITH CHILDREN", "").ok();
        assert_eq!((shop.hot.rows("SELECT id FROM orders"), shop.cold.count("orders")), (vec!["3".to_owned()], 4));
        shop.restore("id = 9", "WITH CHILDREN").ok();
        assert_eq!(shop.hot.count("orders"), 5);
    }
    let cycle = format!("{SHOP}; ALTER TABLE orders ADD last int REFERENCES payments");
    let Some(shop) = Shop::new(Postgres, Sqlite, &cycle) else { return };
    shop.archive("age = 9", "WITH CHILDREN", "").fails(1, &["cycle", "orders", "payments"]);
}

#[test]
fn a_child_can_have_another_name_in_the_archive_and_a_parent_of_its_own() {
    let setup = "CREATE TABLE orders (id int NOT NULL PRIMARY KEY); CREATE TABLE notes (id int NOT NULL PRIMARY KEY, o int);
        CREATE TABLE tags (id int NOT NULL PRIMARY KEY, note int); INSERT INTO orders VALUES (1); INSERT INTO notes VALUES (5, 1); INSERT INTO tags VALUES (6, 5), (7, 1)";
    let Some(shop) = Shop::new(Sqlite, Sqlite, setup) else { return };
    let with = |clause: &str| format!("WITH CHILD {clause}, CHILD tags (note) OF notes");
    for clause in
        ["notes (o) FROM old_notes", "notes (o) INTO cold.main.old_notes", "old_notes (o) INTO hot.main.notes"]
    {
        assert_eq!(
            shop.archive("id = 1", &with("notes (o) INTO cold.main.old_notes"), "").ok().total("rows_deleted"),
            3
        );
        assert_eq!(shop.cold.rows("SELECT * FROM old_notes, tags"), ["5|1|6|5"]);
        assert_eq!(shop.restore("id = 1", &with(clause)).ok().total("rows_written"), 3);
    }
    shop.archive("id = 1", "WITH CHILD notes (id, o)", "").fails(1, &["one column for each", "(id)"]);
}

#[test]
fn a_family_that_changes_after_its_copy_is_archived_as_it_ends() {
    for hot in [MariaDb, Postgres] {
        let Some(shop) = Shop::new(hot, Sqlite, SHOP) else { continue };
        let proxy = shop.proxy.as_ref().unwrap();
        proxy.freeze_before("1 = 0 FOR UPDATE", 1);
        let mut running = shop.xdb.sql(&shop.statement("age = 9", EVERYTHING, "")).spawn();
        running.wait_until("it is about to lock", || proxy.sprung());
        shop.hot.exec("INSERT INTO items VALUES (2, 2, 'new'); UPDATE items SET name = 'changed' WHERE line = 1; DELETE FROM orders WHERE id = 4");
        proxy.thaw();
        running.wait().ok();
        assert_eq!(shop.cold.rows("SELECT name FROM items ORDER BY o, line"), ["changed", "b", "changed", "new"]);
        assert_eq!((counts(&shop.hot), counts(&shop.cold)), ([1, 1, 2, 1], [2, 4, 3, 1]));
    }
}

#[test]
fn a_killed_family_is_recovered_by_the_same_archive_or_by_a_restore() {
    for (freeze, is_deleted) in [(Proxy::freeze_before as fn(&Proxy, &str, usize), false), (Proxy::freeze_after, true)]
    {
        let Some(shop) = Shop::new(Postgres, MariaDb, SHOP) else { return };
        let (proxy, before) = (shop.proxy.as_ref().unwrap(), shop.contents());
        freeze(proxy, "COMMIT", 1);
        let mut running = shop.xdb.sql(&shop.statement("age = 9", EVERYTHING, "")).spawn();
        running.wait_until("it commits", || proxy.sprung());
        shop.hot.wait_for("SELECT count(*) FROM orders", if is_deleted { "1" } else { "4" });
        running.kill();
        proxy.cut();
        proxy.thaw();
        shop.archive("age = 9", "", "").fails(1, &["was interrupted", "same WITH clause"]);
        shop.restore("age = 9", EVERYTHING).ok().stderr_has("recovering");
        assert_eq!((shop.contents(), shop.cold.count("orders")), (before, if is_deleted { 3 } else { 0 }));
        shop.archive("age = 9", EVERYTHING, "").ok();
        assert_eq!(counts(&shop.cold), [3, 3, 3, 1]);
    }
}

#[test]
fn a_family_that_cannot_be_deleted_in_time_is_refused_and_stays_whole() {
    let slow =
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(5); RETURN OLD; END';
        CREATE TRIGGER slow BEFORE DELETE ON items FOR EACH ROW EXECUTE FUNCTION slow()";
    let Some(shop) = Shop::new(Postgres, Sqlite, &format!("{SHOP}; {slow}")) else { return };
    shop.archive("id = 3", EVERYTHING, ", lock_timeout = '300ms'")
        .fails(1, &["within lock_timeout", "raise lock_timeout"]);
    assert_eq!((counts(&shop.hot), counts(&shop.cold)), ([4, 4, 5, 2], [0; 4]));
}

#[test]
fn a_family_of_many_parts_goes_in_one_transaction() {
    let many = "INSERT INTO items SELECT 4, n, 'many' FROM generate_series(1, 45000) n; CREATE INDEX ON payments (item_o, line)";
    let Some(shop) = Shop::new(Postgres, Sqlite, &format!("{SHOP}; {many}")) else { return };
    let done =
        shop.xdb.sql(&shop.statement("id = 4", "WITH CHILDREN", ", lock_timeout = '100s'")).arg("--verbose").run().ok();
    assert_eq!(done.stderr.lines().filter(|line| line.contains("hot") && line.ends_with("COMMIT")).count(), 1);
    assert_eq!((shop.hot.count("items"), shop.cold.count("items")), (4, 45_000));
}

#[test]
fn a_restore_stops_at_a_different_row_and_names_a_trigger() {
    let Some(shop) = Shop::new(MariaDb, Postgres, SHOP) else { return };
    shop.archive("id = 3", "WITH CHILDREN", "").ok();
    shop.hot.exec("INSERT INTO orders VALUES (3, 1); CREATE TRIGGER loud BEFORE INSERT ON items FOR EACH ROW SET NEW.name = upper(NEW.name)");
    shop.restore("id = 3", "").fails(3, &["different row with id = 3", "column age is 0 in the archive"]);
    let overwriting = "WITH CHILDREN OPTIONS (on_conflict = 'update')";
    shop.restore("id = 3", overwriting).fails(3, &["column name", "a trigger changes it: loud"]);
    assert_eq!(shop.hot.value("SELECT age FROM orders WHERE id = 3"), "1");
    shop.hot.exec("DROP TRIGGER loud");
    assert_eq!(shop.restore("id = 3", overwriting).ok().total("rows_written"), 3);
}

#[test]
fn a_missing_column_is_added_on_request_or_by_the_hint() {
    for cold in [MariaDb, Postgres, Sqlite, Cassandra] {
        let Some(shop) = Shop::new(Postgres, cold, SHOP) else { continue };
        shop.archive("id = 4", "", "").ok();
        shop.hot.exec(
            "ALTER TABLE orders ADD a numeric(5,2) NOT NULL DEFAULT 1.25; INSERT INTO orders VALUES (5, 9), (6, 9)",
        );
        let refusal = shop.archive("id = 5", "", "").fails(1, &["lacks the source's column a"]);
        shop.cold.exec(refusal.stderr.split("on cold: ").nth(1).unwrap().trim());
        shop.archive("id = 5", "", "").ok();
        shop.hot.exec("ALTER TABLE orders ADD b text DEFAULT 'é'");
        shop.archive("id = 6", "", ", add_columns = true").ok().stderr_has("added column b");
        assert_eq!(shop.cold.rows("SELECT b FROM orders WHERE id = 6"), ["é"]);
    }
}

#[test]
fn a_dry_run_counts_the_rows_and_checks_the_privileges() {
    for hot in [MariaDb, MySql, Postgres] {
        let Some(shop) = Shop::new(hot, Sqlite, SHOP) else { continue };
        let sql = shop.statement("age = 9", "WITH CHILDREN", "");
        shop.xdb.sql(&sql).arg("--dry-run").run().ok().stdout_has("CREATE TABLE");
        shop.archive("id = 0", "WITH CHILDREN", "").ok();
        shop.xdb.sql(&sql).arg("--dry-run").run().ok().stdout_has("that match now: 3");
        let account = shop.hot.account(&[
            "SELECT, UPDATE, DELETE ON orders",
            "SELECT, UPDATE, DELETE ON items",
            "SELECT, UPDATE ON payments",
        ]);
        let xdb = Xdb::new().link("hot", &account).link("cold", &shop.cold);
        xdb.sql(&sql).arg("--dry-run").run().fails(1, &["could not delete", "payments"]);
        assert_eq!(counts(&shop.hot), [4, 4, 5, 2]);
    }
}
