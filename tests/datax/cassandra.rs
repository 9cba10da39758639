//! cassandrareader and cassandrawriter.

use serde_json::json;

use super::{Job, figure, sorted};
use crate::support::{Db, Engine, ca_file};

const EVERY_TYPE: &str = "
    CREATE TYPE address (city text, since date, zip int);
    CREATE TABLE t (id int PRIMARY KEY, textCol text, blobCol blob, boolCol boolean, varintCol varint, doubleCol double,
        decimalCol decimal, dateCol date, timeCol time, stampCol timestamp, uuidCol uuid, inetCol inet,
        listCol list<timestamp>, mapCol map<int, blob>, addressCol frozen<address>)";

fn insert_every_type(db: &Db, id: u32) {
    db.exec(&format!(
        "INSERT INTO t (id, textCol, blobCol, boolCol, varintCol, doubleCol, decimalCol, dateCol, timeCol, stampCol,
             uuidCol, inetCol, listCol, mapCol, addressCol)
         VALUES ({id}, '世界 {id}', 0xff00, true, 123456789012345678901234567890, NaN, 1.10, '2026-12-24',
             '10:30:00.123456789', '2026-12-24 10:30:00.123+0000', 4a0ef8c0-4d97-11d0-9b82-ebecdb03ffa5, '10.1.2.3',
             [1000, 2000], {{1: 0xff00}}, {{city: 'Oslo', since: '1970-01-02'}})
         USING TIMESTAMP {}",
        1_000_000 + id
    ));
}

#[test]
fn three_channels_copy_every_type_with_its_writetime() {
    let Some((from, to)) = Db::pair(Engine::Cassandra, Engine::Cassandra) else { return };
    from.exec(EVERY_TYPE);
    to.exec(EVERY_TYPE);
    for id in 1..=40 {
        insert_every_type(&from, id);
    }
    from.exec("INSERT INTO t (id) VALUES (0)");
    let rows = |db: &Db| (db.rows("SELECT JSON * FROM t"), db.rows("SELECT id, writetime(textCol) FROM t"));
    let done = Job::new("cassandra-to-cassandra").reading(&from).writing(&to).both_ways(|_| {
        assert_eq!(rows(&to), rows(&from));
        to.exec("TRUNCATE t");
    });
    assert_eq!(figure(&done, "Rows read"), "41");
}

#[test]
fn collections_reach_mysql_as_dataxs_json() {
    let Some((from, to)) = Db::pair(Engine::Cassandra, Engine::MariaDb) else { return };
    from.exec(EVERY_TYPE);
    insert_every_type(&from, 1);
    to.exec("CREATE TABLE t (id int, at datetime(3), nanos bigint, list text, map text, address text)");
    let job = Job::new("cassandra-to-mysql").reading(&from).writing(&to);
    job.call().args(["--time-zone", "+08:00"]).run().ok();
    assert_eq!(
        to.value("SELECT * FROM t"),
        r#"1|2026-12-24 18:30:00.123|37800123456789|[1000,2000]|{"1":"/wA="}|{"city":"Oslo","since":86400000}"#
    );
}

#[test]
fn mysql_with_a_split_key_to_cassandra() {
    let Some((from, to)) = Db::pair(Engine::MySql, Engine::Cassandra) else { return };
    from.exec("CREATE TABLE t (id bigint PRIMARY KEY, name text, price decimal(9, 2), created datetime(3), tags text)");
    let values: Vec<_> =
        (1..=500).map(|id| format!("({id}, 'n{id}', {id}.25, '2026-12-24 10:30:00.5', '[\"a\",\"{id}\"]')")).collect();
    from.exec(&format!("INSERT INTO t VALUES (0, NULL, NULL, NULL, ''), {}", values.join(", ")));
    to.exec("CREATE TABLE t (id int PRIMARY KEY, name text, price decimal, created timestamp, tags list<text>)");
    let expected = (1..=500).map(|id| format!("{id}|n{id}|{id}.25|2026-12-24T10:30:00.500Z|['a','{id}']"));
    let expected = sorted(expected.chain(["0|NULL|NULL|NULL|NULL".to_owned()]).collect());
    let job = Job::new("mysql-to-cassandra").reading(&from).writing(&to);
    assert!(job.script().contains("channels = 3, split_by = 'id'"));
    job.both_ways(|_| {
        assert_eq!(
            sorted(to.rows("SELECT id, name, CAST(price AS text), CAST(created AS text), tags FROM t")),
            expected
        );
        to.exec("TRUNCATE t");
    });

    from.exec("INSERT INTO t (id) VALUES (4294967297)");
    job.run().fails(1, &["4294967297", "column id"]);
}

#[test]
fn an_increment_is_filtered_by_the_server() {
    let Some((from, to)) = Db::pair(Engine::Cassandra, Engine::Cassandra) else { return };
    for db in [&from, &to] {
        db.exec(
            "CREATE TABLE readings (deviceId int, time timestamp, temperature float, PRIMARY KEY (deviceId, time))",
        );
    }
    for (device, day) in (1..=6).flat_map(|device| [20, 24, 26, 30].map(|day| (device, day))) {
        from.exec(&format!(
            "INSERT INTO readings (deviceId, time, temperature) VALUES ({device}, '2019-09-{day} 12:00+0000', {day}.1)"
        ));
    }
    let expected = from.rows("SELECT * FROM readings WHERE time > '2019-09-25' ALLOW FILTERING");
    assert_eq!(expected.len(), 12);
    Job::new("cassandra-increment").reading(&from).writing(&to).both_ways(|_| {
        assert_eq!(to.rows("SELECT * FROM readings"), expected);
        to.exec("TRUNCATE readings");
    });
}

#[test]
fn standard1_with_ten_channels_small_batches_and_a_login() {
    let Some((from, to)) = Db::pair(Engine::Cassandra, Engine::Cassandra) else { return };
    for db in [&from, &to] {
        db.exec(
            r#"CREATE TABLE standard1 (key blob PRIMARY KEY, "C0" blob, "C1" blob, "C2" blob, "C3" blob, "C4" blob)"#,
        );
    }
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..200 {
        let cells: Vec<_> = (0..6).map(|_| format!("0x{:032x}", random.u128(..))).collect();
        from.exec(&format!(
            r#"INSERT INTO standard1 (key, "C0", "C1", "C2", "C3", "C4") VALUES ({})"#,
            cells.join(", ")
        ));
    }
    let check = || {
        assert_eq!(to.count("standard1"), 200);
        assert_eq!(to.rows("SELECT * FROM standard1"), from.rows("SELECT * FROM standard1"));
        to.exec("TRUNCATE standard1");
    };
    let job = Job::new("cassandra-standard1").reading(&from).writing(&to);
    job.both_ways(|_| check());

    let job = job.reader("useSSL", json!(true)).writer("useSSL", json!("true"));
    job.call().env("SSL_CERT_FILE", ca_file().unwrap()).run().ok();
    check();
    job.run().fails(1, &["certificate"]);

    let job = job.reader("useSSL", json!(false)).writer("useSSL", json!(false)).writer("password", json!("not-it"));
    job.run().fails(1, &["writer", "password"]).never_says("not-it");
    assert_eq!(to.count("standard1"), 0);
}
