//! The Cassandra runbooks in `scripts/`.

use crate::support::{Db, Engine, Outcome, Xdb};

fn run(xdb: &Xdb, runbook: &str, variables: &[(&str, &str)]) -> Outcome {
    let variables = variables.iter().flat_map(|(name, value)| ["--var".to_owned(), format!("{name}={value}")]);
    let path = format!("{}/scripts/{runbook}.sql", env!("CARGO_MANIFEST_DIR"));
    xdb.args(["-f", &path, "--now", "2026-12-25T01:00:00Z"]).args(variables).with_links().with_report().run().ok()
}

#[test]
fn cluster_to_cluster() {
    let Some((old, new)) = Db::pair(Engine::Cassandra, Engine::Cassandra) else { return };
    old.exec(
        "CREATE TABLE orders (id int PRIMARY KEY, note text);
         INSERT INTO orders (id, note) VALUES (1, 'a') USING TIMESTAMP 1000",
    );
    let xdb = Xdb::new().link("old", &old).link("new", &new);
    run(&xdb, "cassandra-to-cassandra", &[("keyspace", &old.name), ("new_keyspace", &new.name)]);
    assert_eq!(new.rows("SELECT id, note, writetime(note) FROM orders"), ["1|a|1000"]);
}

#[test]
fn mysql_to_cassandra() {
    let Some((mysql, cassandra)) = Db::pair(Engine::MySql, Engine::Cassandra) else { return };
    mysql.exec(
        r#"CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint, created_at datetime, price decimal(10,2), tags json);
           INSERT INTO orders VALUES (1, 7, '2026-01-01', 1.50, '["b", "a"]'), (2, 7, '2026-01-02', NULL, NULL)"#,
    );
    let xdb = Xdb::new().link("mysql", &mysql).link("cassandra", &cassandra);
    for _ in 0..2 {
        run(&xdb, "mysql-to-cassandra", &[("database", &mysql.name), ("keyspace", &cassandra.name)]);
        assert_eq!(
            cassandra.rows("SELECT id, toJson(created_at), toJson(price), toJson(tags) FROM orders_by_customer"),
            [r#"2|"2026-01-02 00:00:00.000Z"|null|null"#, r#"1|"2026-01-01 00:00:00.000Z"|1.50|["a", "b"]"#]
        );
    }
}

#[test]
fn daily_increment() {
    let Some((live, history)) = Db::pair(Engine::Cassandra, Engine::Cassandra) else { return };
    live.exec("CREATE TABLE events (id int PRIMARY KEY, time timestamp)");
    let times = ["23 23:59:59.999", "24 00:00:00", "24 23:59:59.999", "25 00:00:00"];
    for (id, time) in times.iter().enumerate() {
        live.exec(&format!("INSERT INTO events (id, time) VALUES ({id}, '2026-12-{time}+0000')"));
    }
    let xdb = Xdb::new().link("live", &live).link("history", &history);
    run(&xdb, "cassandra-daily-increment", &[("keyspace", &live.name), ("history_keyspace", &history.name)]);
    assert_eq!(history.rows("SELECT id FROM events"), ["1", "2"]);
}
