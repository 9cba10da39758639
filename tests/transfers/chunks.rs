//! Chunked transfers under faults and limits, and rejected rows.

use crate::support::*;

fn server_pairs() -> impl Iterator<Item = (Db, Db)> {
    let pairs =
        [(Engine::Postgres, Engine::MariaDb), (Engine::MariaDb, Engine::MySql), (Engine::MySql, Engine::Postgres)];
    pairs.into_iter().filter_map(|(from, to)| Db::pair(from, to))
}

#[test]
fn a_source_cut_halfway_is_retried() {
    for (from, to) in server_pairs() {
        from.numbered(6000);
        to.numbered(0);
        let proxy = Proxy::new(&from);
        proxy.cut_after_bytes(70_000);
        let done = Xdb::new()
            .link("a", &proxy)
            .link("b", &to)
            .run(&copy_sql(&from, &to, "channels = 2, chunk_rows = 1000"))
            .ok();
        assert!(proxy.sprung());
        assert_eq!(done.total("rows_written"), 6000);
        to.assert_numbered(6000);
    }
}

#[test]
fn a_commit_without_an_answer_is_recovered_by_looking_for_a_row() {
    for (from, to) in server_pairs() {
        from.numbered(500);
        to.numbered(0);
        for (cut, options, nth) in [
            (Proxy::cut_before as fn(&Proxy, &str, usize), "chunk_rows = 100", 3),
            (Proxy::cut_after, "chunk_rows = 100", 3),
            (Proxy::cut_after, "", 1),
        ] {
            let proxy = Proxy::new(&to);
            cut(&proxy, "COMMIT", nth);
            let done = Xdb::new().link("a", &from).link("b", &proxy).run(&copy_sql(&from, &to, options)).ok();
            assert!(proxy.sprung());
            assert_eq!((done.total("rows_read"), done.total("rows_written")), (500, 500));
            to.assert_numbered(500);
            to.exec("DELETE FROM t");
        }
    }
}

#[test]
fn without_a_key_a_chunk_in_doubt_is_the_users_to_decide() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
    from.numbered(300);
    to.exec("CREATE TABLE t (id bigint, name text)");
    let proxy = Proxy::new(&to);
    proxy.cut_after("COMMIT", 2);
    let (xdb, sql) = (Xdb::new().link("a", &from).link("b", &proxy), copy_sql(&from, &to, "chunk_rows = 100"));
    xdb.script(&sql).run().fails(1, &["check that chunk yourself", "not known whether"]);
    xdb.script(&sql).arg("--resume").run().fails(1, &["--in-doubt"]);
    to.wait_for("SELECT count(*) FROM t", "200");
    xdb.script(&sql).args(["--resume", "--in-doubt", "skip"]).run().ok();
    to.assert_numbered(300);
}

#[test]
fn an_answer_about_an_earlier_doubt_does_not_decide_a_new_one() {
    // Each answer is true of the first lost commit, and false of the second.
    let [before, after]: [fn(&Proxy, &str, usize); 2] = [Proxy::cut_before, Proxy::cut_after];
    for (first_cut, first_answer, second_cut, second_answer) in
        [(after, "skip", before, "repeat"), (before, "repeat", after, "skip")]
    {
        let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
        from.numbered(400);
        to.exec("CREATE TABLE t (id bigint, name text)");
        let proxy = Proxy::new(&to);
        let xdb = Xdb::new().link("a", &from).link("b", &proxy);
        let sql = copy_sql(&from, &to, "chunk_rows = 100");
        let resume = |answer| xdb.script(&sql).args(["--resume", "--in-doubt", answer]).run();

        first_cut(&proxy, "COMMIT", 1);
        xdb.script(&sql).run().fails(1, &["not known whether"]);
        second_cut(&proxy, "COMMIT", 2);
        resume(first_answer).fails(1, &["not known whether"]);
        resume(second_answer).ok();
        to.wait_for("SELECT count(*) FROM t", "400");
        to.assert_numbered(400);
    }
}

#[test]
fn one_failing_writer_stops_the_others_and_its_error_is_shown() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
    from.numbered(4000);
    to.numbered(0).exec("ALTER TABLE t ADD CONSTRAINT unlucky CHECK (id <> 3013)");
    // Three writers wait for these uncommitted keys for as long as the test lasts.
    let blocker = to.connect();
    blocker.exec("BEGIN; INSERT INTO t VALUES (1, ''), (1001, ''), (2001, '')");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    xdb.run(&copy_sql(&from, &to, "channels = 4, chunk_rows = 1000")).fails(1, &["unlucky", "no rows were committed"]);
    to.wait_for(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
        "0",
    );
}

#[test]
fn read_is_written_plus_rejected_at_any_batch_size() {
    for (from, to) in SQL_ENGINES.iter().filter_map(|engine| Db::pair(Engine::Sqlite, *engine)) {
        from.numbered(90).exec("UPDATE t SET name = NULL WHERE id = 1");
        to.exec("CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40) NOT NULL, CHECK (id % 3 <> 0))");
        to.enforce_check("not_thirds", "id", "% 3 <> 0");
        for options in ["batch_rows = 1", "batch_rows = 7", "round = false", "channels = 2, chunk_rows = 25"] {
            let xdb = Xdb::new().link("a", &from).link("b", &to);
            let done = xdb
                .run(&copy_sql(&from, &to, &format!("max_errors = '50%', reject_file = 'bad.jsonl', {options}")))
                .ok();
            assert_eq!(["rows_read", "rows_written", "rows_rejected"].map(|counter| done.total(counter)), [90, 59, 31]);
            let id =
                |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap()["row"]["id"].as_u64().unwrap();
            let mut rejected: Vec<_> = xdb.read("bad.jsonl").lines().map(id).collect();
            rejected.sort();
            assert_eq!(rejected, [1].into_iter().chain((3..=90).step_by(3)).collect::<Vec<_>>());
            assert_eq!(to.count("t"), 59);
            to.exec("DELETE FROM t");
        }
        for allowance in ["30", "'10%'"] {
            let sql = copy_sql(&from, &to, &format!("max_errors = {allowance}"));
            Xdb::new().link("a", &from).link("b", &to).run(&sql).fails(1, &["max_errors"]);
            assert_eq!(to.count("t"), 0);
        }
    }
}

#[test]
fn a_source_with_rejected_rows_is_not_deleted_even_after_a_resume() {
    let (from, to) = (Db::sqlite(), Db::sqlite());
    from.numbered(5);
    to.exec("CREATE TABLE t (id bigint CHECK (id <> 2), name text)");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let script = format!("{}; USE a; DELETE FROM t WHERE id > 0", copy_sql(&from, &to, "max_errors = 1"));
    xdb.script(&script).run().fails(1, &["refused", "rejected 1 row"]);
    xdb.script(&script).arg("--resume").run().fails(1, &["refused"]);
    from.assert_numbered(5);
}

#[test]
fn a_wrapped_copy_or_delete_does_not_get_past_the_rejected_rows() {
    let (from, to) = (Db::sqlite(), Db::sqlite());
    from.numbered(5);
    to.exec("CREATE TABLE t (id bigint CHECK (id <> 2), name text)");
    let (xdb, copy) = (Xdb::new().link("a", &from).link("b", &to), copy_sql(&from, &to, "max_errors = 1"));
    xdb.run(&format!("EXPLAIN ANALYZE {copy}; DELETE FROM a.main.t")).fails(1, &["refused"]);
    xdb.run(&format!("{copy}; WITH one AS (SELECT 1) DELETE FROM a.main.t WHERE id > 0")).fails(1, &["refused"]);
    from.assert_numbered(5);
}

#[test]
fn two_links_to_one_sqlite_file_do_not_deadlock() {
    let db = Db::sqlite();
    db.numbered(60_000).exec("CREATE TABLE u (id bigint PRIMARY KEY, name text)");
    let xdb = Xdb::new().link("a", &db).link("b", &db);
    for options in ["", "OPTIONS (channels = 4)"] {
        xdb.run(&format!("DELETE FROM b.main.u; INSERT INTO b.main.u SELECT * FROM a.main.t {options}")).ok();
        assert_eq!(db.count("t JOIN u USING (id, name)"), 60_000);
    }
}

#[test]
fn a_rate_limit_holds_for_all_channels_together() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
    from.numbered(300);
    to.numbered(0);
    let sql = copy_sql(&from, &to, "channels = 3, chunk_rows = 50, max_rows_per_second = 200");
    let done = Xdb::new().link("a", &from).link("b", &to).run(&sql).ok();
    assert!(done.statements()[0]["seconds"].as_f64().unwrap() >= 1.4, "{done}");
    to.assert_numbered(300);
}

#[test]
fn create_as_that_fails_leaves_no_table() {
    for (from, to) in SQL_SERVERS.iter().filter_map(|engine| Db::pair(Engine::Sqlite, *engine)) {
        from.numbered(10).exec("UPDATE t SET id = 'n/a' WHERE id = 9");
        let xdb = Xdb::new().link("a", &from).link("b", &to);
        xdb.run(&format!("CREATE TABLE {} AS SELECT * FROM a.main.t", to.table("b", "t"))).fails(1, &["n/a"]);
        assert_eq!(xdb.csv("SHOW TABLES FROM b"), "table,kind\n");
    }
}
