//! `COPY DATABASE`, `VERIFY DATABASE` and `LIKE … INCLUDING ALL`.

mod cassandra;
mod existing;
mod expressions;
mod family;
mod generated;
mod interruptions;
mod like;
mod runbooks;
mod schemas;
mod verify;

use serde_json::Value;

use crate::support::{Db, Engine, Outcome, Xdb};

/// A source on link `a`, and a destination on link `b`.
pub struct Pair {
    pub from: Db,
    pub to: Db,
    pub xdb: Xdb,
}

/// The result set of a copy.
pub struct Report(Vec<Value>);

impl Pair {
    pub fn new(from: Engine, to: Engine, setup: &str) -> Option<Self> {
        let (from, to) = Db::pair(from, to)?;
        from.exec(setup);
        Some(Self { xdb: Xdb::new().link("a", &from).link("b", &to), from, to })
    }

    /// Writes `verb DATABASE … TO …`, or `… AGAINST …`.
    pub fn statement(&self, verb: &str, rest: &str) -> String {
        let joint = if verb == "VERIFY" { "AGAINST" } else { "TO" };
        format!("{verb} DATABASE a.{} {joint} b.{} {rest}", self.from.schema(), self.to.schema())
    }

    #[track_caller]
    pub fn run(&self, verb: &str, rest: &str) -> Outcome {
        self.xdb.sql(&self.statement(verb, rest)).args(["--format", "jsonl"]).run()
    }

    #[track_caller]
    pub fn copy(&self, rest: &str) -> Report {
        Report::of(&self.run("COPY", rest).ok())
    }

    /// Checks that the destination takes the statement exactly if the source does, and that the source does as `expected`.
    #[track_caller]
    pub fn both(&self, sql: &str, expected: bool) {
        let answers = [&self.from, &self.to].map(|db| db.try_exec(sql));
        assert_eq!(answers.each_ref().map(Result::is_ok), [expected; 2], "{sql}: {answers:?}");
    }

    pub fn destination_is_empty(&self) -> bool {
        let from = match self.to.engine {
            Engine::Sqlite => "sqlite_schema".to_owned(),
            _ => format!("information_schema.tables WHERE table_schema = '{}'", self.to.schema()),
        };
        self.to.count(&from) == 0
    }
}

impl Report {
    pub fn of(outcome: &Outcome) -> Self {
        Self(outcome.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    /// Returns the reason.
    #[track_caller]
    pub fn has(&self, outcome: &str, kind: &str, object: &str) -> &str {
        let found =
            self.0.iter().find(|row| row["outcome"] == outcome && row["kind"] == kind && row["object"] == object);
        found
            .and_then(|row| row["reason"].as_str())
            .unwrap_or_else(|| panic!("no {kind} {object} is {outcome}: {:#?}", self.0))
    }

    pub fn left_out(&self) -> Vec<String> {
        let rows = self.0.iter().filter(|row| row["outcome"] == "left out");
        rows.map(|row| format!("{} {}", row["kind"].as_str().unwrap(), row["object"].as_str().unwrap())).collect()
    }

    pub fn rows(&self) -> &[Value] {
        &self.0
    }
}
