//! One snapshot of a source that is being written, many tables, and copies that are killed.

use std::sync::atomic::{AtomicBool, Ordering};

use super::Pair;
use crate::support::Engine::{self, MariaDb, Postgres, Sqlite};
use crate::support::{Db, Proxy, Server, Xdb};

/// Makes the tables `t` and `u`, each with an index.
fn two_tables(from: Engine, to: Engine) -> Option<Pair> {
    let pair = Pair::new(
        from,
        to,
        "CREATE TABLE u (id int PRIMARY KEY, n int); CREATE INDEX u_n ON u (n); INSERT INTO u VALUES (1, 1)",
    )?;
    pair.from.numbered(60).exec("CREATE INDEX t_name ON t (name)");
    Some(pair)
}

/// Kills the copy when the destination is about to get, or has answered, the `nth` request with this text.
fn kill_at(
    pair: &Pair,
    options: &str,
    freeze: fn(&Proxy, &str, usize),
    request: &str,
    nth: usize,
) -> (Xdb, String, Proxy) {
    let proxy = Proxy::new(&pair.to);
    let xdb = Xdb::new().link("a", &pair.from).link("b", &proxy);
    let sql = pair.statement("COPY", &format!("OPTIONS (channels = 1, {options})"));
    freeze(&proxy, request, nth);
    let mut running = xdb.script(&sql).spawn();
    running.wait_until(request, || proxy.sprung());
    running.kill();
    proxy.cut();
    proxy.thaw();
    (xdb, sql, proxy)
}

#[test]
fn money_in_transit_adds_up_in_the_copy() {
    // The lock that starts MySQL's readers together would hold up the other tests.
    let Some(server) = Server::start(MariaDb, "") else { return };
    for from in [Some(server.db()), Db::new(Postgres), Db::new(Sqlite)].into_iter().flatten() {
        let rows = (1..=300).map(|id| format!("({id}, 100)")).collect::<Vec<_>>().join(", ");
        for table in ["here", "there"] {
            from.exec(&format!(
                "CREATE TABLE {table} (id int PRIMARY KEY, amount int); INSERT INTO {table} VALUES {rows}"
            ));
        }
        if from.engine == Sqlite {
            from.exec("PRAGMA journal_mode = WAL");
        }
        let Some(to) = Db::new(Postgres) else { return };
        let sql = format!("COPY DATABASE a.{} TO b.public OPTIONS (channels = 3, chunk_rows = 20)", from.schema());
        let is_over = AtomicBool::new(false);
        let done = std::thread::scope(|scope| {
            scope.spawn(|| {
                let (client, mut random) = (from.connect(), fastrand::Rng::with_seed(1));
                while !is_over.load(Ordering::Relaxed) {
                    let [out, into] = [(); 2].map(|()| random.u32(1..=300));
                    client.exec(&format!(
                        "BEGIN; UPDATE here SET amount = amount - 1 WHERE id = {out}; UPDATE there SET amount = amount + 1 WHERE id = {into}; COMMIT"
                    ));
                }
            });
            let done = Xdb::new().link("a", &from).link("b", &to).run(&sql);
            is_over.store(true, Ordering::Relaxed);
            done
        });
        done.ok().never_says("on one connection");
        assert_eq!(to.value("SELECT (SELECT sum(amount) FROM here) + (SELECT sum(amount) FROM there)"), "60000");
        let moved = |db: &Db| db.value("SELECT sum(amount) FROM there");
        assert_ne!(moved(&from), moved(&to), "the application did not run during the copy");
    }
}

#[test]
fn many_tables_share_a_few_connections_and_the_huge_one_starts_first_and_is_split() {
    let small: String = (0..150)
        .map(|number| {
            format!("CREATE TABLE small_{number} (id int PRIMARY KEY); INSERT INTO small_{number} VALUES (1);")
        })
        .collect();
    let huge = "CREATE TABLE very_large AS SELECT id, repeat('x', 900) AS filler FROM generate_series(1, 12000) id;
        ALTER TABLE very_large ADD PRIMARY KEY (id); ANALYZE very_large";
    let Some(pair) = Pair::new(Postgres, Postgres, &(small + huge)) else { return };
    let proxies = [&pair.from, &pair.to].map(Proxy::new);
    let xdb = Xdb::new().link("a", &proxies[0]).link("b", &proxies[1]);
    let done = xdb.sql(&pair.statement("COPY", "OPTIONS (channels = 2)")).arg("--verbose").run().ok();
    let loads: Vec<_> = done.stderr.lines().filter(|line| line.contains("FROM STDIN")).collect();
    assert!(loads[..2].iter().all(|line| line.contains("very_large")), "{:?}", &loads[..2]);
    assert_eq!(done.total("rows_written"), 12_150);
    xdb.run(&pair.statement("VERIFY", "")).ok();
    assert!(proxies.iter().all(|proxy| proxy.connections() < 20), "{:?}", proxies.each_ref().map(Proxy::connections));
}

#[test]
fn a_kill_during_the_index_builds_copies_no_table_again() {
    for (to, request) in [(Postgres, "CREATE INDEX"), (MariaDb, "ADD KEY")] {
        for freeze in [Proxy::freeze_before, Proxy::freeze_after] {
            let Some(pair) = two_tables(Sqlite, to) else { continue };
            let (xdb, sql, _proxy) = kill_at(&pair, "verify = true", freeze, request, 2);
            pair.from.exec("DELETE FROM t");
            let resumed = xdb.script(&sql).args(["--resume", "--format", "jsonl"]).run().ok();
            assert_eq!((resumed.total("rows_written"), super::Report::of(&resumed).left_out().len()), (61, 0));
            pair.to.assert_numbered(60);
            pair.to.exec(if to == Postgres {
                "DROP INDEX t_name, u_n"
            } else {
                "DROP INDEX t_name ON t; DROP INDEX u_n ON u"
            });
        }
    }
}

#[test]
fn a_live_source_is_copied_afresh_after_a_kill() {
    for (request, nth) in [("CREATE TABLE", 2), ("COMMIT", 3)] {
        let Some(pair) = two_tables(MariaDb, Postgres) else { return };
        let (xdb, sql, _proxy) = kill_at(&pair, "chunk_rows = 10", Proxy::freeze_after, request, nth);
        pair.from.exec("DELETE FROM t WHERE id < 5; UPDATE u SET n = 2");
        xdb.script(&sql).run().fails(1, &["--resume"]);
        xdb.script(&sql).arg("--resume").run().ok();
        pair.run("VERIFY", "").ok();
    }
}

#[test]
fn an_idle_source_keeps_the_rows_that_are_in() {
    for to in [Postgres, MariaDb] {
        for freeze in [Proxy::freeze_before, Proxy::freeze_after] {
            let Some(pair) = two_tables(Sqlite, to) else { continue };
            let (xdb, sql, _proxy) = kill_at(&pair, "chunk_rows = 10, source = 'idle'", freeze, "COMMIT", 3);
            let resumed = xdb
                .script(&sql)
                .args(["--resume", "--verbose"])
                .run()
                .ok()
                .never_says("DROP TABLE")
                .never_says("DELETE FROM");
            assert_eq!(resumed.total("rows_written"), 61);
            pair.to.assert_numbered(60);
        }
    }
}

#[test]
fn a_source_that_was_not_idle_after_all_fails_the_check() {
    let Some(pair) = two_tables(Sqlite, Postgres) else { return };
    let (xdb, sql, _proxy) = kill_at(&pair, "chunk_rows = 10, source = 'idle'", Proxy::freeze_before, "COMMIT", 3);
    pair.from.exec("UPDATE t SET name = 'changed' WHERE id = 1");
    xdb.script(&sql).arg("--resume").run().fails(3, &["public.t differs"]);
}

#[test]
fn a_resume_never_drops_a_later_copy_or_takes_a_changed_source() {
    let Some(pair) = two_tables(Sqlite, Postgres) else { return };
    let (xdb, sql, _proxy) = kill_at(&pair, "chunk_rows = 10", Proxy::freeze_after, "COMMIT", 2);
    pair.from.exec("ALTER TABLE u ADD extra int");
    xdb.script(&sql).arg("--resume").run().fails(1, &["columns have changed"]);
    pair.from.exec("ALTER TABLE u DROP extra");
    xdb.run(&pair.statement("COPY", "OPTIONS (if_exists = 'replace')")).ok();
    pair.to.exec("INSERT INTO t VALUES (61, 'n61')");
    xdb.script(&sql).arg("--resume").run().fails(1, &["has copied into"]);
    pair.to.assert_numbered(61);
}

#[test]
fn a_table_that_is_emptied_after_the_snapshot_is_an_error() {
    for from in [MariaDb, Postgres] {
        let Some(pair) = two_tables(from, Postgres) else { continue };
        let proxy = Proxy::new(&pair.to);
        proxy.freeze_before("CREATE TABLE", 1);
        let mut running = Xdb::new().link("a", &pair.from).link("b", &proxy).sql(&pair.statement("COPY", "")).spawn();
        running.wait_until("it creates a table", || proxy.sprung());
        pair.from.exec("TRUNCATE t");
        proxy.thaw();
        running.wait().fails(1, &["snapshot of the source was lost", "--resume"]);
    }
}
