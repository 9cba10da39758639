//! `ARCHIVE`: a row is deleted only when its current content is in the destination.

mod conflicts;
mod families;
mod family_hazards;
mod interruptions;
mod lanes;
mod moving;
mod pacing;
mod refusals;

use crate::support::*;

const COLUMNS: &str = "(id int NOT NULL PRIMARY KEY, age int, body varchar(40))";

/// Each SQL engine once on each side.
const PAIRS: [(Engine, Engine); 4] = [
    (Engine::MariaDb, Engine::Postgres),
    (Engine::Postgres, Engine::MySql),
    (Engine::MySql, Engine::Sqlite),
    (Engine::Sqlite, Engine::MariaDb),
];
const INTO_CASSANDRA: (Engine, Engine) = (Engine::MariaDb, Engine::Cassandra);

/// Links `hot` and `cold`, each to a database of its own.
struct Rig {
    hot: Db,
    cold: Db,
    xdb: Xdb,
}

impl Rig {
    fn new(hot: Db, cold: Db) -> Self {
        Self { xdb: Xdb::new().link("hot", &hot).link("cold", &cold), hot, cold }
    }

    fn each(pairs: impl IntoIterator<Item = (Engine, Engine)>) -> impl Iterator<Item = Self> {
        pairs.into_iter().filter_map(|(hot, cold)| Db::pair(hot, cold)).map(|(hot, cold)| Self::new(hot, cold))
    }

    fn with_cassandra() -> impl Iterator<Item = Self> {
        Self::each(PAIRS.into_iter().chain([INTO_CASSANDRA]))
    }

    fn alike(engines: &[Engine]) -> impl Iterator<Item = Self> {
        Self::each(engines.iter().map(|engine| (*engine, *engine)))
    }

    /// The table on both sides, with ids from 1 to `rows` in the source.
    fn fill(&self, table: &str, rows: u32) {
        self.hot.exec(&format!("CREATE TABLE {table} {COLUMNS}"));
        let cql = "(id int PRIMARY KEY, age int, body text)";
        self.cold.exec(&format!(
            "CREATE TABLE {table} {}",
            if self.cold.engine == Engine::Cassandra { cql } else { COLUMNS }
        ));
        insert(&self.hot, table, 1..=rows);
    }

    fn both(&self, sql: &str) {
        self.hot.exec(sql);
        self.cold.exec(sql);
    }

    fn statement(&self, table: &str, options: &str) -> String {
        statement(&self.hot.table("hot", table), &self.cold.table("cold", table), options)
    }

    fn archive(&self, table: &str, options: &str) -> Outcome {
        self.xdb.run(&self.statement(table, options))
    }
}

fn statement(source: &str, destination: &str, options: &str) -> String {
    let options = if options.is_empty() { String::new() } else { format!(" OPTIONS ({options})") };
    format!("ARCHIVE FROM {source} WHERE age > 30 INTO {destination}{options}")
}

/// Rows that are old enough to archive.
fn insert(db: &Client, table: &str, ids: impl IntoIterator<Item = u32>) {
    let rows: Vec<_> = ids.into_iter().map(|id| format!("({id}, 40, 'row {id}')")).collect();
    db.exec(&format!("INSERT INTO {table} (id, age, body) VALUES {}", rows.join(", ")));
}

fn as_inserted(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
    ids.into_iter().map(|id| format!("{id}|40|row {id}")).collect()
}

/// In the order of `id`, which Cassandra cannot give.
fn content(db: &Client, table: &str) -> Vec<String> {
    let mut rows = db.rows(&format!("SELECT id, age, body FROM {table}"));
    rows.sort_by_key(|row| row.split('|').next().unwrap().parse::<u32>().unwrap());
    rows
}

/// Read, written, skipped, rejected and deleted.
fn counts(outcome: &Outcome) -> [u64; 5] {
    ["read", "written", "skipped", "rejected", "deleted"].map(|what| outcome.total(&format!("rows_{what}")))
}
