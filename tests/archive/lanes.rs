//! Several chunks at once, across a slow network or with `channels`.

use std::time::Duration;

use super::*;

const SERVERS: [(Engine, Engine); 2] = [(Engine::MariaDb, Engine::Postgres), (Engine::Postgres, Engine::MySql)];

fn far_from_cold(rig: &Rig) -> (Proxy, Xdb) {
    let proxy = Proxy::new(&rig.cold);
    proxy.delay(Duration::from_millis(6));
    let xdb = Xdb::new().link("hot", &rig.hot).link("cold", &proxy);
    (proxy, xdb)
}

#[test]
fn a_slow_network_gets_several_chunks_at_once_unless_their_size_is_set() {
    for rig in Rig::each(SERVERS) {
        for (table, options, has_lanes) in [("a", "", true), ("b", "chunk_rows = 2000", false)] {
            rig.fill(table, 4000);
            let (proxy, xdb) = far_from_cold(&rig);
            let done = xdb.run(&rig.statement(table, options)).ok();
            assert_eq!((done.total("rows_deleted"), done.stderr.contains("4 chunks at once")), (4000, has_lanes));
            assert_eq!(proxy.connections() >= 8, has_lanes, "{options}");
            assert_eq!((content(&rig.cold, table), rig.hot.count(table)), (as_inserted(1..=4000), 0));
        }
    }
}

#[test]
fn channels_that_are_set_for_the_whole_script_do_not_apply() {
    for rig in Rig::each(SERVERS) {
        rig.fill("t", 40);
        rig.hot.exec("UPDATE t SET age = CASE WHEN id = 1 THEN 1 ELSE id - 1 END");
        rig.cold.exec("ALTER TABLE t ADD FOREIGN KEY (age) REFERENCES t (id)");
        let xdb = Xdb::new().link("hot", &rig.hot).link("cold", &rig.cold);
        let statement =
            format!("ARCHIVE FROM {} WHERE id > 0 INTO {}", rig.hot.table("hot", "t"), rig.cold.table("cold", "t"));
        xdb.run(&format!("SET xdb.channels = 4; {statement} OPTIONS (chunk_rows = 10)")).ok();
        assert_eq!((rig.cold.count("t"), rig.hot.count("t")), (40, 0));
    }
}

#[test]
fn a_destination_that_needs_its_rows_in_order_still_gets_them() {
    for rig in Rig::each(SERVERS) {
        rig.fill("t", 3000);
        rig.hot.exec("UPDATE t SET age = 2000 WHERE id > 2000");
        rig.cold.exec("ALTER TABLE t ADD FOREIGN KEY (age) REFERENCES t (id)");
        rig.cold.exec("INSERT INTO t VALUES (40, 40, 'row 40')");
        let before = content(&rig.hot, "t");
        let (_proxy, xdb) = far_from_cold(&rig);
        xdb.run(&rig.statement("t", "")).ok();
        assert_eq!((content(&rig.cold, "t"), rig.hot.count("t")), (before, 0));
    }
}

#[test]
fn the_chunks_of_every_channel_are_recovered_by_a_run_with_one() {
    for rig in Rig::each(SERVERS) {
        rig.fill("t", 30);
        let proxy = Proxy::new(&rig.hot);
        proxy.freeze_before("DELETE FROM", 1);
        let xdb = Xdb::new().link("hot", &proxy).link("cold", &rig.cold);
        let mut running = xdb.sql(&rig.statement("t", "chunk_rows = 10, channels = 3")).spawn();
        running.wait_until("a chunk is copied", || proxy.sprung());
        running.kill();
        proxy.cut();
        proxy.thaw();
        rig.hot.exec("UPDATE t SET body = 'changed' WHERE id IN (1, 11, 21)");
        let before = content(&rig.hot, "t");
        assert_eq!(before.len(), 30);
        xdb.run(&rig.statement("t", "")).ok().stderr_has("recovering the chunk");
        assert_eq!((content(&rig.cold, "t"), rig.hot.count("t")), (before, 0));
        assert_eq!(xdb.journal().count("flights"), 0);
    }
}
