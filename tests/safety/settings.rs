//! Settings and habits of a server that xdb must not simply take on trust.

use super::*;

#[test]
fn rows_that_another_session_has_not_committed_are_no_copies() {
    for engine in [Engine::MariaDb, Engine::MySql57] {
        let Some(server) = Server::start(engine, "--transaction-isolation=READ-UNCOMMITTED") else { continue };
        let (from, to) = (Db::sqlite(), server.db());
        from.numbered(2);
        let other = to.numbered(0).connect();
        other.exec("BEGIN; INSERT INTO t VALUES (1, 'n1'), (2, 'n2')");
        let xdb = links(&from, &to);
        xdb.run(&format!("VERIFY a.main.t AGAINST {}", to.table("b", "t"))).fails(3, &["2 missing"]);

        let mut running = xdb.sql(&archive_sql(&from, &to, "id > 0", "")).spawn();
        let inserts = "information_schema.PROCESSLIST WHERE INFO LIKE 'INSERT INTO%' OR INFO LIKE 'LOAD DATA%'";
        wait_until("it waits for those rows, or ends", || to.count(inserts) > 0 || !running.is_running());
        other.exec("ROLLBACK");
        running.wait().ok();
        to.assert_numbered(2);
    }
}

#[test]
fn a_log_of_statements_does_not_keep_an_archive_from_running() {
    let Some(server) = Server::start(Engine::MariaDb, "--binlog-format=STATEMENT") else { return };
    let (from, to) = (server.db(), server.db());
    from.numbered(20);
    to.numbered(0);
    links(&from, &to).run(&archive_sql(&from, &to, "id > 0", "")).ok();
    assert_eq!(from.count("t"), 0);
    to.assert_numbered(20);
}

#[test]
fn a_condition_that_the_servers_own_delete_refuses_is_refused() {
    for from in Db::each(&[Engine::MariaDb, Engine::MySql, Engine::MySql57]) {
        let to = Db::sqlite();
        from.numbered(0).exec("INSERT INTO t VALUES (1, '0'), (2, 'open')");
        to.numbered(0);
        let xdb = links(&from, &to);
        for condition in ["name = 0", "id / 0 IS NULL", "STR_TO_DATE(name, '%Y-%m-%d') IS NULL"] {
            xdb.run(&archive_sql(&from, &to, condition, "")).fails(1, &["could not convert a value"]);
        }
        assert_eq!((from.count("t"), to.count("t")), (2, 0));

        let query = format!("SELECT * FROM {} WHERE name = 0", from.table("a", "t"));
        xdb.run(&format!("COPY ({query}) TO 'out.csv'")).ok().stderr_has("1292");
        xdb.run(&archive_sql(&from, &to, "name = '0'", "")).ok();
        xdb.run(&format!("INSERT INTO b.main.t {query} OPTIONS (chunk_rows = 1)")).ok().stderr_has("'open'");
    }
}

#[test]
fn zero_dates_are_no_guesses() {
    for (from, to) in pairs(&[Engine::MariaDb, Engine::MySql, Engine::MySql57].map(|engine| (engine, engine))) {
        let table = "CREATE TABLE t (id int PRIMARY KEY, day date, at timestamp NULL)";
        from.exec(&format!("SET sql_mode = ''; {table}; INSERT INTO t VALUES (1, '0000-00-00', '0000-00-00')"));
        to.exec(table);
        let sql = archive_sql(&from, &to, "day < '2020-01-01' AND at < '2020-01-01'", "");
        links(&from, &to).run(&format!("USE a; SET time_zone = 'Europe/Berlin'; {sql}")).ok();
        assert_eq!(to.rows("SELECT CONCAT(day), CONCAT(at) FROM t"), ["0000-00-00|0000-00-00 00:00:00"]);
    }
}

#[test]
fn keys_that_the_server_sorts_by_their_start_alone_are_all_archived() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    let table = "CREATE TABLE t (code text COLLATE utf8mb4_bin NOT NULL, id int, UNIQUE (code))";
    from.exec(&format!("{table}; INSERT INTO t SELECT CONCAT(REPEAT('x', 2000), md5(seq)), seq FROM seq_1_to_200"));
    to.exec(table);
    links(&from, &to).run(&archive_sql(&from, &to, "id > 0", "chunk_rows = 5")).ok();
    assert_eq!((from.count("t"), to.value("SELECT count(DISTINCT id) FROM t")), (0, "200".into()));
}

const MYSQL_LOST: &[u8] = b"\x18\0\0\x01\xff\xdd\x07#HY000Lost connection";
const MYSQL_UNKNOWN: &[u8] = b"\x16\0\0\x01\xff\x51\x04#HY000Unknown error";
const POSTGRES_LOST: &[u8] = b"E\0\0\0\x28SERROR\0C08P01\0Mserver conn crashed?\0\0Z\0\0\0\x05I";

#[test]
fn a_proxys_error_at_a_commit_is_an_unknown_outcome() {
    for (engine, answer) in
        [(Engine::MariaDb, MYSQL_LOST), (Engine::MariaDb, MYSQL_UNKNOWN), (Engine::Postgres, POSTGRES_LOST)]
    {
        let Some((from, to)) = Db::pair(Engine::Sqlite, engine) else { continue };
        from.numbered(30);
        let proxy = Proxy::new(to.numbered(0));
        let (xdb, sql) = (links(&from, &proxy), copy_sql(&from, &to, "chunk_rows = 10"));
        proxy.replace_answer("COMMIT", 2, answer);
        assert_eq!(xdb.script(&sql).run().ok().total("rows_written"), 30);
        to.assert_numbered(30);

        to.exec("DROP TABLE t; CREATE TABLE t (id bigint, name text)");
        proxy.replace_answer("COMMIT", 2, answer);
        xdb.script(&sql).run().fails(1, &["not known whether"]);
        xdb.script(&sql).arg("--resume").run().fails(1, &["--in-doubt"]);
        assert_eq!(to.count("t"), 20);
    }
}
