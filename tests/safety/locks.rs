//! How long, and for which rows, an archive can keep the application waiting.

use super::*;

const ONE_SECOND: &str = "lock_timeout = '1s'";
/// Far above `lock_timeout`, and far below any other limit that would free the rows. The torture test measures.
const APPLICATION_LOCK_TIMEOUT: u32 = 10;

fn server_pairs() -> impl Iterator<Item = (Db, Db)> {
    pairs(&[(Engine::MariaDb, Engine::Postgres), (Engine::Postgres, Engine::MySql), (Engine::MySql, Engine::MariaDb)])
}

/// A connection that gives up on a lock after a while.
fn application(db: &Db) -> Client {
    let client = db.connect();
    client.exec(&if db.engine.is_mysql() {
        format!("SET innodb_lock_wait_timeout = {APPLICATION_LOCK_TIMEOUT}")
    } else {
        format!("SET lock_timeout = '{APPLICATION_LOCK_TIMEOUT}s'")
    });
    client
}

#[track_caller]
fn assert_archived_with_late_change(from: &Db, to: &Db) {
    assert_eq!((from.count("t"), to.count("t"), to.value("SELECT name FROM t WHERE id = 40")), (0, 40, "late".into()));
}

/// Returns the statement that lifts the lock.
fn lock_table(holder: &Client, engine: Engine, lets_readers_in: bool) -> &'static str {
    let (lock, unlock) = match (engine.is_mysql(), lets_readers_in) {
        (true, true) => ("LOCK TABLES t READ", "UNLOCK TABLES"),
        (true, false) => ("LOCK TABLES t WRITE", "UNLOCK TABLES"),
        (false, true) => ("BEGIN; LOCK t IN SHARE MODE", "COMMIT"),
        (false, false) => ("BEGIN; LOCK t", "COMMIT"),
    };
    holder.exec(lock);
    unlock
}

#[test]
fn a_locked_destination_leaves_the_source_free_and_max_runtime_holds() {
    for (from, to) in server_pairs() {
        from.numbered(40);
        let holder = to.numbered(0).connect();
        for (lets_readers_in, runtime, code) in [(false, "4s", 4), (true, "1h", 0)] {
            let proxy = Proxy::new(&from);
            proxy.freeze_before("FOR UPDATE", 1);
            let sql = archive_sql(&from, &to, "id > 0", &format!("{ONE_SECOND}, max_runtime = '{runtime}'"));
            let mut running = links(&proxy, &to).sql(&sql).spawn();
            running.wait_until("it is about to lock", || proxy.sprung());
            let unlock = lock_table(&holder, to.engine, lets_readers_in);
            proxy.thaw();
            running.wait_for_output("the destination did not answer within lock_timeout");
            application(&from).exec("UPDATE t SET name = name");
            if code == 0 {
                holder.exec(unlock);
            }
            running.wait().exits(code);
            holder.exec(unlock);
        }
        assert_eq!(from.count("t"), 0);
        to.assert_numbered(40);
    }
}

#[test]
fn a_stalled_network_to_the_destination_leaves_the_source_free() {
    for (from, to) in server_pairs() {
        from.numbered(40);
        let proxy = Proxy::new(to.numbered(0));
        proxy.freeze_before("COMMIT", 1);
        let mut running = links(&from, &proxy).sql(&archive_sql(&from, &to, "id > 0", ONE_SECOND)).spawn();
        running.wait_until("it is about to commit a copy", || proxy.sprung());
        application(&from).exec("UPDATE t SET name = 'late' WHERE id = 40");
        proxy.thaw();
        running.wait().ok();
        assert_archived_with_late_change(&from, &to);
    }
}

#[test]
fn the_server_frees_the_locks_of_a_silent_xdb() {
    for (from, to) in server_pairs() {
        from.numbered(40);
        to.numbered(0);
        let proxy = Proxy::new(&from);
        proxy.freeze_after("DELETE FROM", 1);
        let mut running = links(&proxy, &to).sql(&archive_sql(&from, &to, "id > 0", "lock_timeout = '2s'")).spawn();
        running.wait_until("it has deleted a chunk", || proxy.sprung());
        running.signal(libc::SIGSTOP);
        application(&from).exec("UPDATE t SET name = 'late' WHERE id = 40");
        running.signal(libc::SIGCONT);
        proxy.thaw();
        running.wait().ok();
        assert_archived_with_late_change(&from, &to);
    }
}

#[test]
fn one_row_that_is_held_for_long_does_not_keep_the_others_locked() {
    for (from, to) in server_pairs() {
        from.numbered(4);
        to.numbered(0);
        let holder = from.connect();
        holder.exec("BEGIN; UPDATE t SET name = 'late' WHERE id = 4");
        let mut running = links(&from, &to).sql(&archive_sql(&from, &to, "id > 0", "")).spawn();
        running.wait_until("it holds the first row", || from.is_row_locked(1) || from.count("t") < 4);
        application(&from).exec("UPDATE t SET name = name WHERE id = 1");
        running.wait_until("it has only the held row left", || from.count("t") == 1);
        holder.exec("COMMIT");
        running.wait().ok();
        assert_eq!(to.rows("SELECT name FROM t ORDER BY id"), ["n1", "n2", "n3", "late"]);
    }
}

#[test]
fn a_row_that_is_too_slow_to_copy_under_its_lock_is_copied_unlocked_and_compared() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.numbered(1);
    to.numbered(0).exec(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
         CREATE TRIGGER slow AFTER INSERT ON t EXECUTE FUNCTION slow()",
    );
    let mut running = links(&from, &to).sql(&archive_sql(&from, &to, "id > 0", "lock_timeout = '500ms'")).spawn();
    running.wait_for_output("lock_timeout");
    let sleepers = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    running.wait_until("it copies with no lock", || to.count(sleepers) > 0 && !from.is_row_locked(1));
    from.exec("UPDATE t SET name = 'late'");
    running.wait().ok();
    assert_eq!((from.count("t"), to.rows("SELECT * FROM t")), (0, vec!["1|late".to_owned()]));
}

#[test]
fn a_chunk_of_a_small_innodb_table_locks_only_its_own_rows() {
    for from in Db::each(&[Engine::MariaDb, Engine::MySql, Engine::MySql57]) {
        let to = Db::sqlite();
        from.numbered(5000).exec("UPDATE t SET id = 2 * id ORDER BY id DESC; ANALYZE TABLE t");
        to.numbered(0);
        let proxy = Proxy::new(&from);
        proxy.freeze_before("COMMIT", 1);
        let sql = archive_sql(&from, &to, "id % 2 = 0", "chunk_rows = 2000, lock_timeout = '2min'");
        let mut running = links(&proxy, &to).sql(&sql).spawn();
        running.wait_until("it has deleted a chunk", || proxy.sprung());
        application(&from).exec(
            "INSERT INTO t VALUES (3, 'new'), (20001, 'new'); UPDATE t SET name = 'late' WHERE id IN (4002, 9000)",
        );
        proxy.thaw();
        running.wait().ok();
        assert_eq!((from.count("t"), to.count("t"), to.count("t WHERE name = 'late'")), (2, 5000, 2));
    }
}

#[test]
fn the_limits_on_a_chunk_do_not_outlast_it() {
    for (from, to) in server_pairs() {
        from.numbered(4);
        to.numbered(0);
        let settings = if from.engine.is_mysql() {
            "SELECT @@innodb_lock_wait_timeout a, @@wait_timeout b, @@net_write_timeout > 10 c"
        } else {
            "SELECT current_setting('lock_timeout') a, current_setting('idle_in_transaction_session_timeout') b"
        };
        let xdb = links(&from, &to);
        let before = xdb.csv(&format!("USE a; {settings}"));
        assert_eq!(xdb.csv(&format!("{}; USE a; {settings}", archive_sql(&from, &to, "id > 0", ""))), before);
    }
}

#[test]
fn a_deferred_check_counts_against_lock_timeout() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::Sqlite) else { return };
    to.numbered(0);
    from.numbered(4).exec(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN PERFORM pg_sleep(3600) WHERE OLD.name <> ''late''; RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER slow AFTER DELETE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    let mut running = links(&from, &to).sql(&archive_sql(&from, &to, "id > 0", ONE_SECOND)).spawn();
    running.wait_until("a chunk is copied", || to.count("t") > 0);
    application(&from).exec("UPDATE t SET name = 'late'");
    running.wait().ok();
    assert_eq!((from.count("t"), to.count("t WHERE name = 'late'")), (0, 4));
}
