//! `REPLICATE`, `CUT OVER`, `SHOW REPLICATION` and `DROP REPLICATION`.

mod cascades;
mod changes;
mod cut_over;
mod definitions;
mod first_copy;
mod history;
mod logs;
mod refusals;
mod running;
mod stored_format;

use crate::support::Engine::*;
use crate::support::{Db, Engine, Outcome, Running, Xdb};

const SOURCES: &[Engine] = &[MariaDb, MySql, Postgres];
const OTHER_VERSIONS: &[Engine] = &[MySql57, MySql80, Postgres11, Postgres18];

/// A source on the link `a`, and a destination on the link `b`.
pub struct Pair {
    pub source: Db,
    pub destination: Db,
    pub xdb: Xdb,
}

impl Pair {
    pub fn of(source: Db, destination: Db) -> Self {
        Self { xdb: Xdb::new().link("a", &source).link("b", &destination), source, destination }
    }

    pub fn new(source: Engine, destination: Engine) -> Option<Self> {
        Db::pair(source, destination).map(|(source, destination)| Self::of(source, destination))
    }

    pub fn each(engines: &[(Engine, Engine)]) -> impl Iterator<Item = Self> {
        engines.iter().filter_map(|(source, destination)| Self::new(*source, *destination))
    }

    /// Each of these sources, into SQLite.
    fn from_each(sources: &[Engine]) -> impl Iterator<Item = Self> {
        sources.iter().filter_map(|source| Self::new(*source, Sqlite))
    }

    /// `a.db TO b.db`.
    pub fn names(&self) -> String {
        format!("a.{} TO b.{}", self.source.schema(), self.destination.schema())
    }

    #[track_caller]
    pub fn replicate(&self, selection: &str, options: &str) -> Outcome {
        self.xdb.run(&format!("REPLICATE DATABASE {} {selection} UNTIL CAUGHT UP OPTIONS ({options})", self.names()))
    }

    #[track_caller]
    pub fn catch_up(&self) -> Outcome {
        self.replicate("", "").ok()
    }

    fn follow(&self, options: &str) -> Running {
        self.xdb.sql(&format!("REPLICATE DATABASE {} OPTIONS ({options})", self.names())).spawn()
    }

    #[track_caller]
    pub fn cut_over(&self) -> Outcome {
        self.xdb.run(&format!("CUT OVER DATABASE {}", self.names()))
    }

    /// Runs each statement on the source as a transaction of its own.
    #[track_caller]
    fn change(&self, statements: &str) {
        statements.split(';').filter(|sql| !sql.trim().is_empty()).for_each(|sql| self.source.exec(sql));
    }

    /// Creates the table `t` with the rows 1 to 3, and makes the first copy.
    #[track_caller]
    fn start(self) -> Self {
        self.change("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
        self.catch_up();
        self
    }

    /// Each query has to give the same rows on both sides, in any order.
    #[track_caller]
    fn assert_same(&self, queries: &str) {
        for query in queries.split(';') {
            assert_eq!(sorted(&self.destination, query), sorted(&self.source, query), "{query}");
        }
    }

    /// Counts the source's slots and publications.
    fn held(&self) -> u64 {
        self.source.count("pg_replication_slots WHERE database = current_database()")
            + self.source.count("pg_publication")
    }
}

fn sorted(db: &Db, query: &str) -> Vec<String> {
    let mut rows = db.rows(query);
    rows.sort();
    rows
}

/// Makes the log have the whole old row of a table without a key.
fn log_whole_rows(db: &Db, table: &str) {
    if db.engine.is_postgres() {
        db.exec(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"));
    }
}

/// A query of the numbers 1 to `count` as `n`, for at most a million.
fn numbers(count: u32) -> String {
    let digits =
        format!("(SELECT 0 AS d{})", (1..10).map(|digit| format!(" UNION ALL SELECT {digit}")).collect::<String>());
    let places = 0..count.saturating_sub(1).max(1).ilog10() + 1;
    let tables: Vec<_> = places.clone().map(|place| format!("{digits} p{place}")).collect();
    let sum: String = places.map(|place| format!(" + p{place}.d * {}", 10_u32.pow(place))).collect();
    format!("(SELECT n FROM (SELECT 1{sum} AS n FROM {}) every WHERE n <= {count}) numbers", tables.join(", "))
}
