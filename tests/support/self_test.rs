//! Other tests pass for the wrong reason if the harness does not do what it says.

use crate::support::*;

#[test]
fn clients_give_rows_as_text() {
    for db in Db::each(ALL_ENGINES) {
        db.exec("CREATE TABLE t (id int PRIMARY KEY, a text, b text); INSERT INTO t (id, a) VALUES (1, '已;''完成');");
        assert_eq!(db.connect().rows("SELECT id, a, b FROM t"), ["1|已;'完成|NULL"]);
        assert_eq!(db.count("t"), 1);
    }
}

#[test]
fn a_cut_falls_on_the_chosen_side_of_a_commit() {
    for db in Db::each(SQL_SERVERS) {
        db.exec("CREATE TABLE t (id int PRIMARY KEY)");
        let proxy = Proxy::new(&db);
        let commit = |id: u32| {
            let client = Client::connect(proxy.url());
            client.exec(&format!("BEGIN; INSERT INTO t VALUES ({id}) /* COMMITTED */"));
            client.try_exec("COMMIT")
        };
        proxy.cut_before("COMMIT", 2);
        assert!(commit(1).is_ok() && commit(2).is_err());
        proxy.cut_after("COMMIT", 1);
        assert!(commit(3).is_err());
        db.wait_for("SELECT count(*), sum(id) FROM t", "2|4");

        let client = Client::connect(proxy.url());
        proxy.cut_after_bytes(1000);
        assert!(client.try_exec("SELECT repeat('x', 10)").is_ok() && !proxy.sprung());
        assert!(client.try_exec("SELECT repeat('x', 2000)").is_err() && proxy.sprung());
    }
}

#[test]
fn a_frozen_request_arrives_after_the_thaw() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    db.exec("CREATE TABLE t (id int)");
    let proxy = Proxy::new(&db);
    proxy.freeze_before("INSERT", 1);
    std::thread::scope(|scope| {
        scope.spawn(|| Client::connect(proxy.url()).exec("INSERT INTO t VALUES (1)"));
        wait_until("the insert is held", || proxy.sprung());
        let held = db.count("t");
        proxy.thaw();
        assert_eq!(held, 0);
    });
    assert_eq!(db.count("t"), 1);
}

#[test]
fn a_replica_follows_a_private_server_that_crashed() {
    for primary in SQL_SERVERS.iter().filter_map(|engine| Server::start(*engine, "")) {
        let mut db = primary.db();
        db.exec("CREATE TABLE t (id int)");
        primary.control("crash");
        assert!(db.try_exec("SELECT 1").is_err());
        primary.control("up");
        db.reconnect();
        let replica = primary.replica();
        db.exec("INSERT INTO t VALUES (7)");
        wait_until("the database is replicated", || Client::try_connect(&replica.url_of(&db)).is_ok());
        Client::connect(&replica.url_of(&db)).wait_for("SELECT id FROM t", "7");
    }
}
