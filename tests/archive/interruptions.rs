//! A chunk that is cut short at each step, and an application that works on its rows meanwhile.

use super::*;

#[derive(Clone, Copy, Debug)]
enum Moment {
    BeforeDelete,
    BeforeDeleteCommits,
    AfterDeleteCommits,
}

const FROM_SERVERS: [(Engine, Engine); 4] = [PAIRS[0], PAIRS[1], PAIRS[2], INTO_CASSANDRA];

/// Starts an archive, and holds it at that moment of its first chunk.
fn hold(rig: &Rig, table: &str, moment: Moment) -> (Running, Proxy) {
    let proxy = Proxy::new(&rig.hot);
    match moment {
        Moment::BeforeDelete => proxy.freeze_before("DELETE FROM", 1),
        Moment::BeforeDeleteCommits => proxy.freeze_before("COMMIT", 1),
        Moment::AfterDeleteCommits => proxy.freeze_after("COMMIT", 1),
    }
    let sql = statement(
        &rig.hot.table("via", table),
        &rig.cold.table("cold", table),
        "chunk_rows = 10, lock_timeout = '2min'",
    );
    let mut running = rig.xdb.clone().link("via", &proxy).sql(&sql).spawn();
    running.wait_until("the chunk is in flight", || proxy.sprung());
    (running, proxy)
}

fn kill(rig: &Rig, table: &str, moment: Moment) {
    let (running, proxy) = hold(rig, table, moment);
    if matches!(moment, Moment::AfterDeleteCommits) {
        rig.hot.wait_for(&format!("SELECT count(*) FROM {table} WHERE id <= 10"), "0");
    }
    running.kill();
    drop(proxy);
}

#[test]
fn the_next_run_refreshes_or_withdraws_its_own_copies_alone() {
    for rig in Rig::each(FROM_SERVERS) {
        for (table, moment) in [("unmarked", Moment::BeforeDelete), ("marked", Moment::BeforeDeleteCommits)] {
            rig.fill(table, 12);
            insert(&rig.cold, table, [5]);
            kill(&rig, table, moment);
            assert_eq!(content(&rig.cold, table), as_inserted(1..=10));
            rig.hot.exec(&format!(
                "UPDATE {table} SET body = 'new' WHERE id = 1; UPDATE {table} SET age = 1 WHERE id = 2;
                 DELETE FROM {table} WHERE id IN (3, 5)"
            ));
            let done = rig.archive(table, "").ok();
            assert_eq!(counts(&done), [9, 3, 6, 0, 9]);
            let file = done.stderr.lines().find_map(|line| line.split_once("out of the destination, into ")).unwrap().1;
            assert_eq!(std::fs::read_to_string(file).unwrap(), "{\"id\":3,\"age\":40,\"body\":\"row 3\"}\n");
            assert_eq!(content(&rig.hot, table), ["2|1|row 2"]);
            assert_eq!(content(&rig.cold, table), [vec!["1|40|new".into()], as_inserted(4..=12)].concat());
        }
    }
}

#[test]
fn a_copy_is_never_touched_once_its_delete_has_committed() {
    for rig in Rig::each(FROM_SERVERS) {
        rig.fill("reused", 12);
        kill(&rig, "reused", Moment::AfterDeleteCommits);
        rig.hot.exec("INSERT INTO reused VALUES (2, 50, 'reused')");
        rig.archive("reused", "").fails(3, &["id = 2"]);
        assert_eq!(content(&rig.cold, "reused"), as_inserted(1..=10));
        assert_eq!(content(&rig.hot, "reused")[0], "2|50|reused");

        rig.fill("restored", 12);
        kill(&rig, "restored", Moment::AfterDeleteCommits);
        insert(&rig.hot, "restored", [2]);
        rig.archive("restored", "").ok();
        assert_eq!((rig.hot.count("restored"), content(&rig.cold, "restored")), (0, as_inserted(1..=12)));
    }
}

#[test]
fn a_chunk_that_somebody_else_finished_keeps_its_copies() {
    for rig in Rig::each([PAIRS[2]]) {
        rig.fill("t", 12);
        kill(&rig, "t", Moment::BeforeDelete);
        let elsewhere = Xdb::new().link("hot", &rig.hot).link("cold", &rig.cold);
        elsewhere.run(&rig.statement("t", "")).ok();
        rig.archive("t", "").ok().stderr_has("keeps their copies");
        assert_eq!(content(&rig.cold, "t"), as_inserted(1..=12));
    }
}

#[test]
fn a_connection_cut_on_either_side_of_either_commit() {
    for rig in Rig::each([PAIRS[0], PAIRS[1]]) {
        let proxies = [Proxy::new(&rig.hot), Proxy::new(&rig.cold)];
        let xdb = Xdb::new().link("hot", &proxies[0]).link("cold", &proxies[1]);
        for (side, proxy) in proxies.iter().enumerate() {
            for (when, cut) in [("before", Proxy::cut_before as fn(&Proxy, &str, usize)), ("after", Proxy::cut_after)] {
                let table = format!("{when}_{side}");
                rig.fill(&table, 30);
                cut(proxy, "COMMIT", 2);
                let done = xdb.run(&rig.statement(&table, "chunk_rows = 10")).ok();
                assert!(proxy.sprung());
                assert_eq!(counts(&done), [30, 30, 0, 0, 30], "{table}");
                assert_eq!((rig.hot.count(&table), content(&rig.cold, &table)), (0, as_inserted(1..=30)));
            }
        }
    }
}

#[test]
fn only_the_chunks_rows_are_locked_and_a_second_process_stays_out() {
    for rig in Rig::each(FROM_SERVERS.into_iter().take(3)) {
        rig.fill("t", 500);
        rig.hot.exec("UPDATE t SET age = 1 WHERE id BETWEEN 4 AND 400");
        let (running, proxy) = hold(&rig, "t", Moment::BeforeDelete);
        let can_lock = |id: u32| !rig.hot.is_row_locked(id);
        assert_eq!([3, 4, 200, 401, 408].map(can_lock), [false, true, true, false, true]);
        rig.archive("t", "").fails(1, &["already archiving"]);
        rig.hot.exec("UPDATE t SET age = 1 WHERE id = 410; UPDATE t SET body = 'new' WHERE id = 411");
        proxy.thaw();
        running.wait().ok();
        assert_eq!((rig.hot.count("t WHERE id = 410"), rig.cold.count("t WHERE id = 410")), (1, 0));
        assert_eq!(rig.cold.value("SELECT body FROM t WHERE id = 411"), "new");
    }
}

#[test]
fn a_deadlock_with_the_application_retries_the_chunk() {
    for rig in Rig::each(FROM_SERVERS.into_iter().take(3)) {
        rig.fill("t", 5);
        let application = rig.hot.connect();
        // InnoDB gives up the smaller transaction, and PostgreSQL the one that looks for a deadlock first.
        let long_timeout = if rig.hot.engine.is_mysql() { "" } else { "SET deadlock_timeout = '1min';" };
        application.exec(&format!("{long_timeout} BEGIN; UPDATE t SET body = 'new' WHERE id = 5"));
        insert(&application, "t", 100..200);
        application.exec("UPDATE t SET age = 1 WHERE id = 100");
        let slow = if rig.hot.engine.is_mysql() { "" } else { "USE hot; SET deadlock_timeout = '3s';" };
        let mut running = rig.xdb.sql(&format!("{slow} {}", rig.statement("t", ""))).spawn();
        running.wait_until("it holds the first row", || rig.hot.is_row_locked(1));
        application.exec("UPDATE t SET body = 'new' WHERE id = 1; COMMIT");
        running.wait().ok().stderr_has("retrying");
        assert_eq!(rig.cold.rows("SELECT body FROM t ORDER BY id"), ["new", "row 2", "row 3", "row 4", "new"]);
    }
}

#[test]
fn a_column_added_between_chunks_stops_it() {
    for rig in Rig::each(PAIRS) {
        for (table, altered) in [("a", &rig.hot), ("b", &rig.cold)] {
            rig.fill(table, 200);
            let mut running = rig.xdb.sql(&rig.statement(table, "chunk_rows = 1, sleep = '200ms'")).spawn();
            running.wait_until("a chunk is done", || rig.hot.count(table) < 200);
            altered.exec(&format!("ALTER TABLE {table} ADD COLUMN late int DEFAULT 7"));
            let left = rig.hot.count(table);
            running.wait().fails(1, &["changed"]);
            assert_eq!(rig.hot.count(table) + rig.cold.count(table), 200);
            assert!(table == "b" || rig.hot.count(table) == left);
        }
    }
}
