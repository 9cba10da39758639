//! Cancelling, reconnecting, logging in, and the servers' own errors.

use url::Url;

use super::terminal::Terminal;
use crate::support::{ALL_ENGINES, Db, Engine, Proxy, SQL_SERVERS, Xdb};

/// A statement that runs for an hour, and a query that counts it in the server's process list.
fn sleeper(db: &Db) -> (&'static str, String) {
    let name = &db.name;
    if db.engine.is_mysql() {
        let listed = format!("information_schema.processlist WHERE db = '{name}' AND info LIKE 'SELECT sleep%'");
        ("SELECT sleep(3600);", format!("SELECT count(*) FROM {listed}"))
    } else {
        let listed = format!("pg_stat_activity WHERE datname = '{name}' AND wait_event = 'PgSleep'");
        ("SELECT pg_sleep(3600);", format!("SELECT count(*) FROM {listed}"))
    }
}

fn using(url: impl AsRef<str>) -> (Xdb, Terminal) {
    let xdb = Xdb::new().link("a", url);
    let mut terminal = Terminal::start(&xdb);
    terminal.run("USE a;");
    (xdb, terminal)
}

#[test]
fn ctrl_c_and_a_hang_up_end_the_query_on_the_server() {
    for db in Db::each(SQL_SERVERS) {
        let (_xdb, mut terminal) = using(&db);
        let (sleep, listed) = sleeper(&db);
        terminal.enter(&format!("{sleep} SELECT 6 * 7;"));
        db.wait_for(&listed, "1");
        terminal.send("\x03");
        let screen = terminal.wait_for_prompt();
        assert!(screen.contains("cancelled") && !screen.contains("42"), "{screen}");
        assert_eq!(db.value(&listed), "0");
        terminal.expect("SELECT 6 * 7;", " 42 │");
        terminal.enter(sleep);
        db.wait_for(&listed, "1");
        terminal.hang_up();
        assert!(matches!(terminal.exit().code(), Some(0 | 129)));
        db.wait_for(&listed, "0");
    }
}

#[test]
fn ctrl_c_stops_a_chunked_copy_and_says_what_was_committed() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let copy = Db::sqlite();
    db.exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 1000)");
    copy.exec("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    let xdb = Xdb::new().link("a", &db).link("b", &copy);
    let mut terminal = Terminal::start(&xdb);
    terminal.enter("INSERT INTO b.main.t SELECT * FROM a.public.t OPTIONS (chunk_rows = 10, sleep = '1s');");
    copy.wait_for("SELECT count(*) > 0 FROM t", "1");
    terminal.send("\x03");
    let screen = terminal.wait_for_prompt();
    assert!(screen.contains(&format!("committed so far: {} rows", copy.count("t"))), "{screen}");
    // The echo of the statement was still unread at Ctrl-C, and none of it may be dropped.
    assert!(screen.contains("'1s');"), "{screen}");
}

#[test]
fn a_dropped_connection_comes_back_and_a_lost_transaction_is_named() {
    for db in Db::each(SQL_SERVERS) {
        db.exec("CREATE TABLE t (id int)");
        let proxy = Proxy::new(&db);
        let (_xdb, mut terminal) = using(&proxy);
        proxy.cut_before("111", 1);
        terminal.run("SELECT 111;");
        terminal.expect("SELECT 6 * 7;", " 42 │");
        terminal.expect("BEGIN; INSERT INTO t VALUES (1);", "*>");
        proxy.cut();
        terminal.expect("INSERT INTO t VALUES (2);", "run ROLLBACK to continue");
        terminal.expect("COMMIT;", "!>");
        terminal.run("ROLLBACK;");
        terminal.expect("SELECT 40 + count(*) FROM t;", " 40 │");
    }
}

#[test]
fn a_missing_password_is_asked_for_and_never_shown() {
    for db in Db::each(&[Engine::MariaDb, Engine::Postgres]) {
        let mut url = Url::parse(db.url()).unwrap();
        let Some(password) = url.password().map(str::to_owned) else { continue };
        url.set_password(None).unwrap();
        let xdb = Xdb::new().link("a", url);
        let mut terminal = Terminal::start(&xdb);
        terminal.enter("\\c a");
        for (prompt, typed) in [("Password for link a:", "not-this-one"), ("That was refused.", &password)] {
            terminal.wait_for(prompt);
            terminal.wait_for_silence();
            terminal.send(&format!("{typed}\r"));
        }
        assert!(!terminal.wait_for_line(&format!("a.{}>", db.schema())).contains("not-this-one"));
        terminal.expect("SELECT 6 * 7;", " 42 │");
    }
}

#[test]
fn every_engine_completes_and_suggests_its_tables() {
    for db in Db::each(ALL_ENGINES) {
        db.exec("CREATE TABLE orders (id int PRIMARY KEY, customer text)");
        let (_xdb, mut terminal) = using(&db);
        terminal.expect("SELECT * FROM ordres;", "did you mean orders?");
        terminal.completes("SELECT * FROM ord", "FROM orders");
        terminal.completes("SELECT * FROM orders WHERE cus", "WHERE customer");
    }
}
