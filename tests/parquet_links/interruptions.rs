//! Crashes, lost answers and rivals. Each second run has a new state folder, so the store alone has to tell what happened.

use super::{NOTES, archive, linked, notes};
use crate::support::Engine::{MariaDb, Postgres};
use crate::support::{Db, Lake, Proxy, Running, Xdb, wait_until};

type Freeze = fn(&Proxy, &str, usize);

struct Rig {
    /// Before the source, and before the store.
    proxies: [Proxy; 2],
    db: Db,
    lake: Lake,
    /// It goes through no proxy.
    direct: Xdb,
}

impl Rig {
    fn new(engine: crate::support::Engine) -> Option<Self> {
        let (db, lake) = Db::new(engine).zip(Lake::bucket())?;
        Some(Self { proxies: [Proxy::new(&db), Proxy::to(&lake.endpoint)], direct: linked(&db, &lake), db, lake })
    }

    fn frozen(&self, sql: &str, (side, freeze, request, nth): (usize, Freeze, &str, usize)) -> Running {
        freeze(&self.proxies[side], request, nth);
        let xdb = Xdb::new().link("hot", &self.proxies[0]).link("lake", self.lake.through(self.proxies[1].url()));
        let mut running = xdb.sql(sql).spawn();
        running.wait_until("it is frozen", || self.proxies[side].sprung());
        running
    }

    fn kill(&self, running: Running) {
        running.kill();
        for proxy in &self.proxies {
            proxy.cut();
            proxy.thaw();
        }
    }
}

#[test]
fn an_archive_is_recovered_from_the_store_wherever_it_was_killed() {
    let moments: [(usize, Freeze, &str, usize); 5] = [
        (1, Proxy::freeze_before, "at_month%3D2026-02/part", 1),
        (1, Proxy::freeze_after, "/progress-", 2),
        (0, Proxy::freeze_before, "COMMIT", 2),
        (0, Proxy::freeze_after, "COMMIT", 2),
        (0, Proxy::freeze_after, "COMMIT", 4),
    ];
    for (moment, engine) in moments.into_iter().zip([MariaDb, Postgres].into_iter().cycle()) {
        let Some(rig) = Rig::new(engine) else { return };
        let sql = archive(&rig.db, "id <= 40", "chunk_rows = 10");
        rig.kill(rig.frozen(&sql, moment));
        let changed = rig.db.rows("SELECT id FROM orders WHERE id IN (15, 35) ORDER BY id");
        rig.db.exec("UPDATE orders SET note = 'changed' WHERE id IN (15, 35); ALTER TABLE orders ADD later int");
        rig.direct.run(&archive(&rig.db, "id <= 40", "add_columns = true")).ok();
        let row = |id: u32| {
            if changed.contains(&id.to_string()) { format!("{id}|changed") } else { format!("{id}|note {id}") }
        };
        let mut expected: Vec<_> = (1..=40).map(row).collect();
        expected.sort();
        assert_eq!((rig.lake.rows(NOTES), rig.db.count("orders")), (expected, 20), "{:?}", (moment.2, moment.3));
    }
}

#[test]
fn rows_that_are_put_back_after_a_crash_cost_no_other_row_its_only_copy() {
    let Some(rig) = Rig::new(Postgres) else { return };
    rig.db.exec("CREATE TABLE kept AS SELECT * FROM orders WHERE id <= 2");
    rig.kill(rig.frozen(&archive(&rig.db, "id <= 3", ""), (0, Proxy::freeze_after, "COMMIT", 1)));
    rig.db.wait_for("SELECT count(*) FROM orders", "57");
    rig.db.exec("INSERT INTO orders SELECT * FROM kept");
    let outcome = rig.direct.run(&archive(&rig.db, "id = 4", "")).ok();
    let saved = outcome.stderr.split_whitespace().find(|word| word.contains("withdrawn-")).unwrap();
    assert!(std::fs::read_to_string(rig.direct.path(saved)).unwrap().contains("note 3"));
}

#[test]
fn a_changed_row_is_stored_once_although_the_next_chunk_fails() {
    let Some(rig) = Rig::new(Postgres) else { return };
    let running =
        rig.frozen(&archive(&rig.db, "id <= 20", "chunk_rows = 10"), (0, Proxy::freeze_before, "FOR UPDATE", 1));
    rig.db.exec("UPDATE orders SET note = 'changed' WHERE id = 1");
    rig.proxies[0].cut_before("DELETE FROM", 2);
    rig.proxies[0].thaw();
    running.wait().ok();
    assert!(rig.proxies[0].sprung());
    assert_eq!((rig.lake.rows(NOTES).len(), rig.db.count("orders")), (20, 40));
}

#[test]
fn a_restore_first_recovers_what_an_archive_left() {
    let Some(rig) = Rig::new(Postgres) else { return };
    rig.kill(rig.frozen(&archive(&rig.db, "id <= 20", "chunk_rows = 10"), (0, Proxy::freeze_after, "COMMIT", 1)));
    rig.db.wait_for("SELECT count(*) FROM orders", "50");
    rig.direct.run("RESTORE FROM lake.shop.orders WHERE 1 = 1 INTO hot.public.orders").ok().stderr_has("recovering");
    assert_eq!((rig.lake.rows(NOTES), rig.db.count("orders")), (notes(1..=10), 60));
}

#[test]
fn a_live_job_is_left_alone_and_its_files_are_not_merged() {
    let Some(rig) = Rig::new(MariaDb) else { return };
    rig.direct.run(&[archive(&rig.db, "id = 1", ""), archive(&rig.db, "id = 2", "")].join(";")).ok();
    let sql = archive(&rig.db, "id <= 20", "chunk_rows = 5");
    let running = rig.frozen(&sql, (1, Proxy::freeze_after, "/progress-", 2));
    rig.direct.run(&sql).fails(1, &["another xdb is already archiving"]);
    rig.direct.run("OPTIMIZE TABLE lake.shop.orders").fails(1, &["another xdb is writing"]);
    rig.kill(running);
    rig.direct.run("OPTIMIZE TABLE lake.shop.orders").ok();
    assert_eq!(rig.lake.files("shop/orders").len(), 2);
    rig.direct.run(&archive(&rig.db, "id <= 10", "")).ok();
    assert_eq!(rig.lake.rows(NOTES), notes(1..=10));
}

#[test]
fn a_job_that_lost_its_lock_leaves_nothing_when_it_wakes() {
    let Some(rig) = Rig::new(Postgres) else { return };
    let sql = archive(&rig.db, "id <= 20", "");
    let running = rig.frozen(&sql, (1, Proxy::freeze_before, ".parquet", 1));
    rig.proxies[0].cut();
    rig.direct.run(&sql).ok();
    rig.proxies[1].thaw();
    running.wait().ok();
    assert_eq!(rig.lake.rows(NOTES), notes(1..=20));
}

#[test]
fn a_killed_insert_or_merge_never_shows_a_row_twice() {
    let Some(rig) = Rig::new(Postgres) else { return };
    let count = || rig.direct.csv("SELECT count(*) FROM lake.shop.orders");
    let fill = "INSERT INTO lake.shop.orders SELECT * FROM hot.public.orders";
    rig.kill(rig.frozen(fill, (1, Proxy::freeze_before, "at_month%3D2026-03/part", 1)));
    assert_eq!(count(), "count\n0\n");
    rig.direct.run(&format!("{fill} OPTIONS (chunk_rows = 10)")).ok();
    let moments: [(Freeze, _); 3] =
        [(Proxy::freeze_before, "/merge-"), (Proxy::freeze_after, "/merge-"), (Proxy::freeze_after, "/insert-")];
    for (freeze, request) in moments {
        rig.kill(rig.frozen("OPTIMIZE TABLE lake.shop.orders", (1, freeze, request, 1)));
        assert_eq!(count(), "count\n60\n");
    }
    rig.direct.run("OPTIMIZE TABLE lake.shop.orders").ok();
    wait_until("the files are merged", || rig.lake.files("shop/orders").len() == 3);
    assert_eq!(rig.lake.rows(NOTES), notes(1..=60));
}
