//! Two jobs on one table.

use super::*;

fn create_sql(from: &Db, to: &Db, options: &str) -> String {
    copy_sql(from, to, options).replace("INSERT INTO", "CREATE TABLE IF NOT EXISTS").replace(" SELECT", " AS SELECT")
}

#[test]
fn two_hosts_that_create_one_table_make_one_copy() {
    // The first is held once it has found no table, or once it has made its draft.
    for (engine, moment) in [
        (Engine::MariaDb, "START TRANSACTION"),
        (Engine::MySql, "START TRANSACTION"),
        (Engine::Postgres, "CREATE TABLE"),
    ] {
        let Some((from, to)) = Db::pair(Engine::Postgres, engine) else { continue };
        from.numbered(100);
        let (proxies, sql) = ([Proxy::new(&to), Proxy::new(&to)], create_sql(&from, &to, ""));
        let start = |proxy: &Proxy| {
            proxy.freeze_before(moment, 1);
            let mut running = links(&from, proxy).sql(&sql).spawn();
            running.wait_until("it is held", || proxy.sprung());
            running
        };
        let [first, second] = proxies.each_ref().map(start);
        // On MySQL the first commits its rows, and is held again before it gives its draft the table's name.
        proxies[0].freeze_before(if engine.is_mysql() { "RENAME TO" } else { "no request has this text" }, 1);
        proxies[0].thaw();
        wait_until("the first has its rows in", || proxies[0].sprung() || to.try_exec("SELECT 1 FROM t").is_ok());
        proxies[1].thaw();
        second.wait().ok();
        proxies[0].thaw();
        first.wait().ok();
        to.assert_numbered(100);
        assert_eq!(links(&from, &to).csv("SHOW TABLES FROM b"), "table,kind\nt,table\n");
    }
}

#[test]
fn of_two_hosts_that_create_one_table_in_chunks_only_one_fills_it() {
    for (from, to) in pairs(&[(Engine::Sqlite, Engine::MariaDb), (Engine::Sqlite, Engine::Postgres)]) {
        from.numbered(100);
        let (proxy, sql) = (Proxy::new(&to), create_sql(&from, &to, "chunk_rows = 30"));
        proxy.freeze_before("varchar(40)", 1);
        let mut late = links(&from, &proxy).sql(&sql).spawn();
        late.wait_until("it is about to make the table", || proxy.sprung());
        links(&from, &to).run(&sql).ok();
        proxy.thaw();
        late.wait().ok().stderr_has("no rows were copied");
        to.assert_numbered(100);
    }
}

#[test]
fn the_draft_of_a_killed_job_is_removed_by_the_next() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::MariaDb) else { return };
    from.numbered(100);
    let (proxy, sql) = (Proxy::new(&to), create_sql(&from, &to, ""));
    proxy.freeze_before("START TRANSACTION", 1);
    let mut killed = links(&from, &proxy).sql(&sql).spawn();
    killed.wait_until("it has made its draft", || proxy.sprung());
    killed.kill();
    drop(proxy);
    let draft = to.value("SHOW TABLES");
    to.wait_for(&format!("SELECT IS_FREE_LOCK('{draft}')"), "1");
    links(&from, &to).run(&sql).ok();
    assert_eq!(to.rows("SHOW TABLES"), ["t"]);
}

#[test]
fn a_partly_filled_table_never_passes_for_a_finished_one() {
    for (from, to) in pairs(&ALL_ENGINES.iter().map(|engine| (Engine::Sqlite, *engine)).collect::<Vec<_>>()) {
        from.numbered(100);
        let script = |options| format!("{}; DELETE FROM a.main.t", create_sql(&from, &to, options));
        let (xdb, another_host, quick) = (links(&from, &to), links(&from, &to), "channels = 1, chunk_rows = 30");
        stop_at(&xdb, &script("channels = 1, chunk_rows = 30, sleep = '1h'"), &to, 30);

        xdb.run(&script(quick)).fails(1, &["run 1 has filled only part of it"]);
        for options in [quick, ""] {
            another_host.run(&script(options)).fails(1, &["has not finished filling it"]);
        }
        from.assert_numbered(100);

        // The signal may have come before the chunk's commit was recorded, and the table has no key to show it.
        xdb.script(&script(quick)).args(["--resume", "--in-doubt", "skip"]).run().ok();
        assert_eq!((from.count("t"), to.count("t")), (0, 100));
        another_host.run(&script(quick)).ok().stderr_has("no rows were copied");
        assert_eq!(xdb.csv("SHOW TABLES FROM b"), "table,kind\nt,table\n");
    }
}

#[test]
fn rows_that_a_partitions_archive_took_over_stay_in_the_destination() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
    from.exec(
        "CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40)) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (4); CREATE TABLE high PARTITION OF t DEFAULT;
         INSERT INTO t SELECT id, 'n' || id FROM generate_series(1, 10) id",
    );
    to.numbered(0);
    let (proxy, sql) = (Proxy::new(&from), archive_sql(&from, &to, "id > 0", ""));
    let xdb = links(&from, &to);
    proxy.freeze_before("DELETE FROM", 1);
    let mut killed = xdb.clone().link("a", &proxy).sql(&sql).spawn();
    killed.wait_until("the chunk is copied", || proxy.sprung());
    killed.kill();
    drop(proxy);

    xdb.run(&sql.replace("a.public.t", "a.public.low")).ok();
    xdb.run(&sql).ok().stderr_has("keeps their copies");
    assert_eq!(from.count("t"), 0);
    to.assert_numbered(10);
}

#[test]
fn an_overwritten_row_is_not_taken_out_when_the_delete_fails() {
    for (from, to) in pairs(&[
        (Engine::MariaDb, Engine::Postgres),
        (Engine::Postgres, Engine::MySql),
        (Engine::MySql, Engine::Cassandra),
    ]) {
        from.numbered(3)
            .exec("CREATE TABLE child (id bigint, FOREIGN KEY (id) REFERENCES t (id)); INSERT INTO child VALUES (3)");
        to.exec("CREATE TABLE t (id bigint PRIMARY KEY, name text); INSERT INTO t (id, name) VALUES (2, 'older')");
        let sql = archive_sql(&from, &to, "id > 0", "on_conflict = 'update'");
        links(&from, &to).run(&sql).fails(1, &["foreign key", "overwritten, and keep their new values"]);
        assert_eq!((from.count("t"), to.rows("SELECT id, name FROM t")), (3, vec!["2|n2".to_owned()]));
    }
}
