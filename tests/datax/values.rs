//! The values that DataX stores, where a plain transfer would store others or refuse.

use serde_json::{Value, json};

use super::Job;
use crate::support::{Db, Engine, MYSQLS};

fn plugin(db: &Db, side: &str) -> Value {
    let [kind, prefix] =
        [if db.engine.is_mysql() { "mysql" } else { "postgresql" }, if side == "reader" { "from" } else { "to" }];
    let url = format!("jdbc:{kind}://${{{prefix}_host}}:${{{prefix}_port}}/${{{prefix}_db}}");
    let url = if side == "reader" { json!([url]) } else { json!(url) };
    json!({"name": format!("{kind}{side}"), "parameter": {
        "username": format!("${{{prefix}_user}}"), "password": format!("${{{prefix}_password}}"),
        "column": ["*"], "connection": [{"jdbcUrl": url, "table": ["t"]}]}})
}

fn job(reader: Value, writer: Value) -> Job {
    let setting = json!({"speed": {"channel": 1}, "errorLimit": {"record": 0}});
    Job::of_text(&json!({"job": {"setting": setting, "content": [{"reader": reader, "writer": writer}]}}).to_string())
}

fn between(from: &Db, to: &Db) -> Job {
    job(plugin(from, "reader"), plugin(to, "writer")).reading(from).writing(to)
}

#[test]
fn ids_fractions_floats_and_short_times_arrive_as_through_the_servers_driver() {
    let Some(from) = Db::new(Engine::MariaDb) else { return };
    from.exec(
        "CREATE TABLE t (id int, at datetime(3), f float, written text);
         INSERT INTO t VALUES (7, '2024-12-31 23:59:59.999', 1.1, '2024-01-02 3:4:5'), (NULL, NULL, 2, NULL), (0, NULL, 3, NULL)",
    );
    for to in Db::each(MYSQLS) {
        to.exec("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, at datetime, f double, written datetime)");
        let at = if to.engine == Engine::MariaDb { "2024-12-31 23:59:59" } else { "2025-01-01 00:00:00" };
        between(&from, &to).both_ways(|_| {
            let first = format!("7|{at}|1.1|2024-01-02 03:04:05");
            assert_eq!(to.rows("SELECT * FROM t ORDER BY id"), [&first, "8|NULL|2|NULL", "9|NULL|3|NULL"]);
            to.exec("TRUNCATE t");
        });
    }
}

#[test]
fn a_timestamp_shows_the_wall_clock_of_the_readers_session() {
    let Some((from, to)) = Db::pair(Engine::MySql, Engine::Postgres) else { return };
    from.exec(
        "CREATE TABLE t (a timestamp NULL, b timestamp NULL, c timestamp NULL);
         INSERT INTO t SELECT from_unixtime(86400), from_unixtime(86400), from_unixtime(86400)",
    );
    to.exec("CREATE TABLE t (a text, b timestamp, c timestamptz)");
    between(&from, &to).reader("session", json!(["set time_zone = '+09:00'"])).both_ways(|done| {
        let row = to.rows("DELETE FROM t RETURNING a, b, extract(epoch FROM c)::int");
        assert_eq!(row, ["1970-01-02 09:00:00|1970-01-02 09:00:00|86400"]);
        assert!(!done.stderr.contains("GMT+8"), "{done}");
    });
}

#[test]
fn a_notice_says_where_dataxs_own_zone_would_give_another_value() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
    from.exec("CREATE TABLE t AS SELECT to_timestamp(0) AS at");
    to.exec("CREATE TABLE t (at datetime)");
    let job = between(&from, &to);
    job.call()
        .env("TZ", "UTC")
        .run()
        .ok()
        .stderr_has("column at is converted in the time zone UTC, but DataX would use GMT+8");
    job.call().args(["--time-zone", "Asia/Shanghai"]).run().ok().never_says("GMT+8");
    assert_eq!(to.rows("SELECT at FROM t ORDER BY at"), ["1970-01-01 00:00:00", "1970-01-01 08:00:00"]);
}

#[test]
fn the_last_day_of_9999_and_an_empty_id_survive_formats() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    db.exec("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, day date)");
    let columns = json!([{"index": 0, "type": "string"}, {"index": 1, "type": "date", "format": "dd/MM/yyyy"}]);
    let reader =
        json!({"name": "txtfilereader", "parameter": {"path": ["in.csv"], "column": columns, "fieldDelimiter": ","}});
    let loading = job(reader, plugin(&db, "writer")).writing(&db);
    loading.xdb.write("in.csv", ",31/12/9999\n");
    loading.run().ok();
    assert_eq!(db.rows("SELECT * FROM t"), ["1|9999-12-31"]);
    let file = json!({"path": "out", "fileName": "t", "writeMode": "truncate", "dateFormat": "dd.MM.yyyy"});
    let saving = job(plugin(&db, "reader"), json!({"name": "txtfilewriter", "parameter": file})).reading(&db);
    saving.run().ok();
    assert_eq!(saving.xdb.read(&format!("out/{}", saving.files("out")[0])), "1,31.12.9999\n");
}
