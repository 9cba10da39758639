//! Upserts, limits and faults in a transfer between MySQL or MariaDB tables, and the archive runbook.

use super::values::{copy, linked, pairs};
use crate::support::{Client, Db, Engine, MYSQLS, Proxy, Server, Xdb, wait_until};

/// `t`, with ids from 0 and a `body` of that many bytes.
fn fill(db: &Db, rows: u32, bytes: u32) {
    db.exec("CREATE TABLE t (id int PRIMARY KEY, body mediumtext); CREATE TABLE digit (n int)");
    db.exec("INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)");
    db.exec(&format!(
        "INSERT INTO t SELECT id, RPAD(id, {bytes}, 'x')
         FROM (SELECT a.n * 1000 + b.n * 100 + c.n * 10 + d.n id FROM digit a, digit b, digit c, digit d) ids
         WHERE id < {rows}"
    ));
}

const CREATE: &str = "CREATE TABLE t (id int PRIMARY KEY, body mediumtext)";
const SUMMARY: &str = "SELECT count(*), SUM(CRC32(CONCAT(id, body))) FROM t";

#[test]
fn each_kind_of_upsert_does_what_it_says() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 10), (2, 20), (2, 21)");
        to.exec("CREATE TABLE t (id int PRIMARY KEY, n int, kept int)");
        let (xdb, insert) = (linked(&from, &to), copy(&from, &to).replace(" SELECT", " (id, n) SELECT"));
        for (sql, skipped, expected) in [
            (insert.replace("INSERT", "INSERT IGNORE"), 2, ["1|1|7", "2|20|NULL"]),
            (format!("{insert} OPTIONS (on_conflict = 'update')"), 0, ["1|10|7", "2|21|NULL"]),
            (insert.replace("INSERT", "REPLACE"), 0, ["1|10|NULL", "2|21|NULL"]),
            (format!("{insert} ON DUPLICATE KEY UPDATE n = n + VALUES(n)"), 0, ["1|11|7", "2|41|NULL"]),
        ] {
            to.exec("DELETE FROM t; INSERT INTO t VALUES (1, 1, 7)");
            let done = xdb.run(&sql).ok();
            assert_eq!((done.total("rows_written"), done.total("rows_skipped")), (3 - skipped, skipped), "{sql}");
            assert_eq!(to.rows("SELECT * FROM t"), expected, "{sql}");
        }
        xdb.run(&insert).fails(1, &["Duplicate entry"]);
    }
}

#[test]
fn ignoring_counts_duplicates_and_covers_nothing_else() {
    for (from, to) in pairs() {
        fill(&from, 3000, 5);
        fill(&to, 2500, 6);
        to.exec("CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW SET NEW.body = 'touched'");
        let (xdb, ignore) = (linked(&from, &to), copy(&from, &to).replace("INSERT", "INSERT IGNORE"));
        to.exec("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 2999)");
        to.enforce_check("small", "id", "< 2999");
        xdb.run(&ignore).fails(1, &["small"]);
        to.exec(if to.is_mysql57() { "DROP TRIGGER small" } else { "ALTER TABLE t DROP CONSTRAINT small" });
        let done = xdb.run(&ignore).ok();
        assert_eq!((done.total("rows_written"), done.total("rows_skipped")), (500, 2500));
        assert_eq!(to.count("t WHERE LENGTH(body) = 6"), 2500);
    }
}

#[test]
fn an_update_never_overwrites_a_row_through_another_unique_key() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int, mail varchar(9)); INSERT INTO t VALUES (2, 'ann')");
        to.exec("CREATE TABLE t (id int PRIMARY KEY, mail varchar(9) UNIQUE); INSERT INTO t VALUES (1, 'ann')");
        let update = format!("{} OPTIONS (on_conflict = 'update')", copy(&from, &to));
        linked(&from, &to).run(&update).fails(1, &["another unique key"]);
        assert_eq!(to.rows("SELECT * FROM t"), ["1|ann"]);
    }
}

#[test]
fn a_table_without_transactions_gets_no_changed_value() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int, s text); INSERT INTO t VALUES (1, 'a'), (1, 'b'), (2, '😀')");
        to.exec("CREATE TABLE t (id int PRIMARY KEY, s text CHARSET gbk) ENGINE = MyISAM");
        linked(&from, &to).run(&copy(&from, &to).replace("INSERT", "INSERT IGNORE")).exits(1);
        assert_eq!(to.count("t WHERE s <> 'a'"), 0);
    }
}

#[test]
fn rows_beside_a_refused_one_are_stored_once_without_transactions() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int, v int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 1), (5, 5)");
        to.exec("CREATE TABLE m (id int, v int UNIQUE) ENGINE = MyISAM; CREATE VIEW inside AS SELECT * FROM m");
        to.exec("CREATE VIEW outside AS SELECT a.id, a.v FROM inside a");
        let into = |name| {
            format!(
                "INSERT INTO {} SELECT * FROM {} OPTIONS (max_errors = 9)",
                to.table("b", name),
                from.table("a", "t")
            )
        };
        for name in ["m", "outside"] {
            let done = linked(&from, &to).run(&into(name)).ok().stderr_has("has no transactions");
            assert_eq!((done.total("rows_written"), done.total("rows_rejected")), (4, 1));
            assert_eq!(to.rows("SELECT id FROM m ORDER BY id"), ["1", "2", "3", "5"]);
            to.exec("TRUNCATE m");
        }
        let account = to.account(&["SELECT, INSERT ON outside"]);
        Xdb::new().link("a", &from).link("b", &account).run(&into("outside")).exits(1);
        assert_eq!(to.count("m"), to.count("(SELECT DISTINCT id FROM m) ids"));
    }
}

#[test]
fn a_duplicate_drops_no_other_row_when_the_user_has_turned_checks_off() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2), (2), (3)");
        to.exec("CREATE TABLE t (id int PRIMARY KEY)");
        let insert = format!("{} OPTIONS (on_conflict = 'ignore')", copy(&from, &to));
        let script =
            format!("USE b; SET unique_checks = 0, foreign_key_checks = 0; {insert}; SELECT @@unique_checks n");
        assert_eq!(linked(&from, &to).csv(&script), "n\n0\n");
        assert_eq!(to.rows("SELECT id FROM t ORDER BY id"), ["1", "2", "3"]);
    }
}

#[test]
fn a_transfer_leaves_the_users_settings_and_locks() {
    for (from, to) in pairs() {
        let create = "CREATE TABLE t (ts timestamp NULL)";
        from.exec(&format!("{create}; INSERT INTO t VALUES (NOW())"));
        to.exec(&format!("{create}; CREATE TABLE other (n int)"));
        let (xdb, insert) = (linked(&from, &to), copy(&from, &to));
        let settings = "SET sql_mode = 'ANSI_QUOTES', time_zone = '+08:00', net_write_timeout = 7";
        let shown =
            xdb.csv(&format!("USE b; {settings}; {insert}; SELECT @@sql_mode m, @@time_zone z, @@net_write_timeout n"));
        assert_eq!(shown, "m,z,n\nANSI_QUOTES,+08:00,7\n");
        xdb.run(&format!("USE b; LOCK TABLES t WRITE; {insert}; SELECT * FROM other")).fails(1, &["was not locked"]);
        xdb.run(&format!("USE b; BEGIN; {insert}; ROLLBACK")).ok();
        assert_eq!(to.count("t"), 2);
    }
}

#[test]
fn statements_fit_a_small_packet_and_the_limit_on_placeholders() {
    for engine in MYSQLS {
        let Some(server) = Server::start(*engine, "--max-allowed-packet=1M") else { continue };
        let (Some(from), to) = (Db::new(*engine), server.db()) else { continue };
        fill(&from, 45, 100_000);
        to.exec(CREATE);
        let xdb = linked(&from, &to);
        xdb.run(&copy(&from, &to)).ok();
        assert_eq!(to.value(SUMMARY), from.value(SUMMARY));

        let columns: Vec<String> = (0..300).map(|at| format!("id + {at} c{at}")).collect();
        from.exec(&format!("CREATE TABLE wide AS SELECT {} FROM t, digit", columns.join(", ")));
        xdb.run(&format!("CREATE TABLE {} AS SELECT * FROM {}", to.table("b", "wide"), from.table("a", "wide"))).ok();
        assert_eq!(to.value("SELECT count(*), SUM(c299 - c0) FROM wide"), "450|134550");

        from.exec("DELETE FROM t; INSERT INTO t VALUES (99, REPEAT('x', 2000000))");
        xdb.run(&copy(&from, &to)).fails(1, &["max_allowed_packet"]);
    }
}

#[test]
fn a_source_cut_halfway_writes_nothing() {
    for (from, to) in pairs() {
        fill(&from, 4000, 1000);
        to.exec(CREATE);
        let proxy = Proxy::new(&from);
        proxy.cut_after_bytes(2_000_000);
        linked(&proxy, &to).run(&copy(&from, &to)).fails(1, &["link a", "connection was lost"]);
        assert_eq!(to.count("t"), 0);
    }
}

/// Holds the first row's key, so that a writer waits until the transaction ends.
fn block(to: &Db) -> Client {
    let holder = to.connect();
    holder.exec("BEGIN; INSERT INTO t VALUES (0, '')");
    holder
}

fn thread_of(db: &Db, condition: &str) -> Option<String> {
    let sql = format!("SELECT ID FROM information_schema.PROCESSLIST WHERE DB = '{}' AND {condition}", db.name);
    // MySQL cannot fill that table while any session's statement has a character of four bytes.
    db.try_exec(&format!("{sql} AND ID <> CONNECTION_ID()")).ok()?.pop()?.pop()?
}

#[test]
fn a_killed_query_is_not_the_end_of_the_rows() {
    for (from, to) in pairs() {
        fill(&from, 2000, 1000);
        to.exec(CREATE);
        from.exec("BEGIN; SELECT id FROM t WHERE id = 1900 FOR UPDATE");
        let mut running = linked(&from, &to).sql(&format!("{} FOR UPDATE", copy(&from, &to))).spawn();
        // The server lists the query for a moment when it is prepared, too.
        let reader = || thread_of(&from, "COMMAND <> 'Prepare' AND INFO LIKE '%FOR UPDATE%'");
        running.wait_until("it reads", || reader().is_some());
        from.exec(&format!("KILL {}", reader().unwrap()));
        running.wait().fails(1, &["link a"]);
        assert_eq!(to.count("t"), 0);
    }
}

#[test]
fn a_frozen_network_is_an_error_after_the_stall_timeout() {
    for (from, to) in pairs() {
        fill(&from, 10, 10);
        to.exec(CREATE);
        let proxy = Proxy::new(&to);
        proxy.freeze_before(" INTO ", 1);
        let link = format!("CREATE LINK b AS '{}' OPTIONS (stall_timeout = '1s', connect_timeout = '2s')", proxy.url());
        Xdb::new().link("a", &from).run(&format!("{link}; {}", copy(&from, &to))).fails(1, &["link b", "stalled"]);
        assert_eq!(to.count("t"), 0);
    }
}

#[test]
fn a_locked_destination_outlasts_both_timeouts() {
    for (from, to) in pairs() {
        fill(&from, 400, 100_000);
        to.exec(CREATE);
        let holder = block(&to);
        let link = format!("CREATE LINK b AS '{}' OPTIONS (stall_timeout = '2s')", to.url());
        let script = format!("{link}; USE a; SET net_write_timeout = 1; {}", copy(&from, &to));
        let mut running = Xdb::new().link("a", &from).sql(&script).spawn();
        running.wait_until("it has waited", || thread_of(&to, "INFO LIKE '% INTO %' AND TIME >= 4").is_some());
        holder.exec("ROLLBACK");
        running.wait().ok();
        assert_eq!(to.value(SUMMARY), from.value(SUMMARY));
    }
}

#[test]
fn the_runbook_moves_exactly_one_day_into_myrocks() {
    let Some(server) = Server::start(Engine::MariaDb, "") else { return };
    let db = server.connect();
    db.exec(
        "CREATE DATABASE target_db; CREATE DATABASE src_db; USE src_db;
         CREATE TABLE src_innodb_tbl (id bigint PRIMARY KEY, price decimal(10,2), count int, trx_time datetime);
         INSERT INTO src_innodb_tbl
         SELECT seq, seq / 100, seq % 7, '2026-11-23' + INTERVAL seq MINUTE FROM seq_0_to_7199",
    );
    let summary = |from: &str| {
        db.value(&format!("SELECT count(*), SUM(CRC32(CONCAT_WS(',', id, price, count, trx_time))) FROM {from}"))
    };
    let day = summary("src_innodb_tbl WHERE DATE(trx_time) = '2026-11-25'");
    let others = summary("src_innodb_tbl WHERE DATE(trx_time) <> '2026-11-25'");
    let xdb = Xdb::new().link("dblink_src_rds", server.url()).link("dblink_target_rds", server.url());
    for _ in 0..2 {
        let call = xdb.args(["-f", concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/archive.sql")]).with_links();
        call.args(["--var", "days=30", "--var", "engine=ROCKSDB", "--now", "2026-12-26 01:00:00"]).run().ok();
        assert_eq!((summary("target_db.target_xengine_tbl"), summary("src_innodb_tbl")), (day.clone(), others.clone()));
    }
    assert_eq!(db.value("SELECT ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'target_db'"), "ROCKSDB");
}

#[test]
fn a_slow_source_outlasts_the_destinations_idle_timeout() {
    for (from, to) in pairs() {
        fill(&from, 1, 5);
        to.exec(CREATE);
        linked(&from, &to).run(&format!("USE b; SET wait_timeout = 1; {} WHERE SLEEP(2) = 0", copy(&from, &to))).ok();
        assert_eq!(to.count("t"), 1);
    }
}

#[test]
fn a_failed_write_stops_the_query_on_the_source() {
    for (from, to) in pairs() {
        fill(&from, 1000, 1000);
        to.exec(CREATE);
        let endless = format!("INSERT INTO {} SELECT 1, x.body FROM t x, t y, t z", to.table("b", "t"));
        linked(&from, &to).run(&format!("USE a; {endless}")).fails(1, &["Duplicate entry"]);
        wait_until("the query has ended", || thread_of(&from, "COMMAND <> 'Sleep'").is_none());
    }
}

#[test]
fn a_stranger_with_the_old_connections_id_survives_a_restart() {
    let Some(server) = Server::start(Engine::MariaDb, "") else { return };
    let (Some(from), to) = (Db::new(Engine::MariaDb), server.db()) else { return };
    fill(&from, 10, 10);
    to.exec(CREATE);
    let proxy = Proxy::new(&to);
    proxy.freeze_before("INSERT INTO", 1);
    let link = format!("CREATE LINK b AS '{}' OPTIONS (connect_timeout = '2m')", proxy.url());
    let chunked = format!("{link}; {} OPTIONS (chunk_rows = 100)", copy(&from, &to));
    let mut running = Xdb::new().link("a", &from).sql(&chunked).spawn();
    running.wait_until("it writes", || proxy.sprung());
    let highest: u64 = to.value("SELECT MAX(ID) FROM information_schema.PROCESSLIST").parse().unwrap();
    server.control("restart");
    let strangers: Vec<Client> = (0..highest).map(|_| server.connect()).collect();
    proxy.cut();
    proxy.thaw();
    running.wait().ok();
    strangers.iter().for_each(|stranger| stranger.exec("DO 0"));
    assert_eq!(to.connect().value(SUMMARY), from.value(SUMMARY));
}
