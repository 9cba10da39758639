//! Whole keyspaces.

use super::Pair;
use crate::support::Engine::{Cassandra, Postgres};

#[test]
fn a_keyspace_keeps_its_types_options_indexes_and_cell_metadata() {
    let setup = "CREATE TYPE address (street text, zip int);
        CREATE TABLE events (user int, at int, home frozen<address>, tags set<text>, plan text STATIC, note text, PRIMARY KEY (user, at))
            WITH CLUSTERING ORDER BY (at DESC) AND gc_grace_seconds = 77 AND comment = 'what happened';
        CREATE INDEX by_note ON events (note); CREATE TABLE hits (page text PRIMARY KEY, n counter);
        INSERT INTO events (user, at, home, tags, plan, note) VALUES (1, 2, {street: 'a', zip: 1}, {'x'}, 'gold', 'n') USING TTL 90000 AND TIMESTAMP 42;
        UPDATE hits SET n = n + 5 WHERE page = 'home'";
    let Some(pair) = Pair::new(Cassandra, Cassandra, setup) else { return };
    let (from, to) = (&pair.from.name, &pair.to.name);
    pair.to.exec(&format!("DROP KEYSPACE {to}"));
    let xdb = crate::support::Xdb::new().link("c", &pair.from);
    let done = xdb.sql(&format!("COPY DATABASE c.{from} TO c.{to}")).args(["--format", "jsonl"]).run().ok();
    assert!(super::Report::of(&done).has("changed", "table", "hits").contains("bigint"));
    let describe =
        |keyspace: &str| pair.from.rows(&format!("DESCRIBE TABLE {keyspace}.events")).join("\n").replace(keyspace, "");
    assert_eq!(describe(from), describe(to));
    assert_eq!(pair.from.value(&format!("SELECT plan, writetime(note), home.zip FROM {to}.events")), "gold|42|1");
    assert!(pair.from.value(&format!("SELECT ttl(note) FROM {to}.events")).parse::<u32>().unwrap() > 80_000);
    assert_eq!(pair.from.value(&format!("SELECT n FROM {to}.hits")), "5");
    xdb.run(&format!("VERIFY DATABASE c.{from} AGAINST c.{to}")).ok();
    xdb.run(&format!("COPY DATABASE c.{from} TO c.{from} OPTIONS (if_exists = 'truncate')")).fails(1, &["own table"]);
}

#[test]
fn another_engines_tables_keep_their_keys_and_list_the_rest() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 1 UNIQUE); INSERT INTO t VALUES (1, 2); CREATE TABLE keyless (n int)";
    let Some(pair) = Pair::new(Postgres, Cassandra, setup) else { return };
    pair.run("COPY", "").fails(1, &["keyless", "primary key"]);
    assert_eq!(pair.copy("ONLY (t)").left_out(), ["unique index t_n_key", "default n", "not null n"]);
    assert_eq!(pair.to.rows("SELECT id, n FROM t"), ["1|2"]);
}
