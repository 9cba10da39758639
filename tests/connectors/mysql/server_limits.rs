//! What an administrator has set on the server or the account: time limits, connection limits and `read_only`.

use super::values::linked;
use crate::support::{Db, Engine, MYSQLS, Server, Xdb, copy_sql};

#[test]
fn an_older_server_is_told_the_minimum() {
    for (version, said) in [
        ("10.1.48-MariaDB", "is MariaDB 10.1, and xdb needs MariaDB 10.2 or later"),
        ("5.6.51-log", "is MySQL 5.6, and xdb needs MySQL 5.7 or later"),
    ] {
        let Some(server) = Server::start(Engine::MariaDb, &format!("--version={version}")) else { return };
        Xdb::new().link("a", server.url()).run("USE a; SELECT 1").fails(1, &[said]);
    }
}

#[test]
fn a_connection_limit_gives_fewer_channels() {
    for db in Db::each(MYSQLS) {
        let Some(other) = Db::new(db.engine) else { return };
        db.numbered(400);
        other.numbered(0);
        let limited = |db: &Db, connections: u32| {
            let account = db.account(&["SELECT, INSERT ON *"]);
            db.exec(&format!("ALTER USER {} WITH MAX_USER_CONNECTIONS {connections}", account.name));
            account
        };
        let options = "channels = 4, chunk_rows = 10";
        let verify = format!("VERIFY {} AGAINST {} OPTIONS ({options})", db.table("a", "t"), other.table("b", "t"));
        for (from, to) in [(3, 99), (99, 2)] {
            let [reader, writer, verifier] = [limited(&db, from), limited(&other, to), limited(&db, 3)];
            let copied = linked(&reader, &writer).run(&copy_sql(&db, &other, options));
            copied.ok().stderr_has("continuing with 3 channels").stderr_has("error 1226");
            other.assert_numbered(400);
            linked(&verifier, &other).run(&verify).ok().stderr_has("continuing with 3 channels");
            other.exec("TRUNCATE t");
        }
    }
}

/// One server serves both cases, because it takes seconds to start.
#[test]
fn an_inherited_time_limit_is_lifted_and_a_switchover_is_waited_for() {
    for engine in MYSQLS {
        let Some(server) = Server::start(*engine, "") else { continue };
        lifts_time_limit(&server.db());
        waits_while_read_only(&server.db());
    }
}

fn lifts_time_limit(db: &Db) {
    let limit = if db.engine == Engine::MariaDb { "max_statement_time" } else { "max_execution_time" };
    db.numbered(2).exec(&format!("SET GLOBAL {limit} = 90000"));
    let seen = Db::sqlite();
    seen.exec("CREATE TABLE t (seen integer)");
    let query = format!("SELECT CAST(@@{limit} AS SIGNED) AS seen FROM t");
    let copy = format!("INSERT INTO b.main.t {query}");
    let copies = format!("{copy} WHERE id = 1; {copy} WHERE id = 2 OPTIONS (channels = 2)");
    let script = format!("USE a; {copies}; {query} LIMIT 1; SET {limit} = 80000; {copies}");
    assert_eq!(linked(db, &seen).csv(&script), "seen\n90000\n");
    assert_eq!(seen.rows("SELECT seen FROM t"), ["0", "0", "80000", "80000"]);
}

fn waits_while_read_only(db: &Db) {
    let source = Db::sqlite();
    source.numbered(50);
    db.numbered(0);
    let account = db.account(&["SELECT, INSERT, DELETE ON *"]);
    let xdb = linked(&source, &account);
    let archive = format!("ARCHIVE FROM a.main.t WHERE id > 0 INTO {}", db.table("b", "t"));
    let connections = || {
        let sql = "SELECT id FROM information_schema.processlist WHERE user LIKE 'xdb\\_%'";
        db.rows(sql).iter().map(|id| id.parse::<u64>().unwrap()).max()
    };
    for sql in [copy_sql(&source, db, "chunk_rows = 10"), archive] {
        db.exec("TRUNCATE t; SET GLOBAL read_only = 1");
        let mut running = xdb.sql(&sql).spawn();
        running.wait_for_output("retrying");
        // The address may lead to a new primary by now.
        let newest = connections();
        running.wait_until("it connects again", || connections() > newest);
        db.exec("SET GLOBAL read_only = 0");
        running.wait().ok();
        db.assert_numbered(50);
    }
    assert_eq!(source.count("t"), 0);
}
