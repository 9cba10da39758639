//! Tasks, the scheduler and backfill.

mod backfill;
mod manual;
mod monitoring;
mod retries;
mod runbook;
mod scheduler;
mod tasks;

use crate::support::{Call, Db, Outcome, Xdb};

/// Adds the run's bizdate and clock to `log`.
const LOG_THE_RUN: &str = "LET clock = now(); INSERT INTO a.main.log VALUES ('${bizdate} ${clock}');";
/// Fails on the day that `blocked` holds.
const UNLESS_BLOCKED: &str = "ASSERT (SELECT count(*) FROM a.main.blocked WHERE day = '${bizdate}') = 0, 'blocked';";

/// A SQLite database as link `a`, with the tables `log` and `blocked`.
struct Rig {
    db: Db,
    xdb: Xdb,
}

impl Rig {
    fn new() -> Self {
        let db = Db::sqlite();
        db.exec("PRAGMA busy_timeout = 60000; CREATE TABLE log (entry text); CREATE TABLE blocked (day text)");
        Self { xdb: Xdb::new().link("a", &db), db }
    }

    fn with_flow(text: &str) -> Self {
        let rig = Self::new();
        rig.xdb.write("script.sql", text);
        rig
    }

    fn log(&self) -> Vec<String> {
        self.db.rows("SELECT entry FROM log ORDER BY rowid")
    }

    fn logged_days(&self) -> Vec<String> {
        self.db.rows("SELECT substr(entry, 6, 5) FROM log ORDER BY rowid")
    }

    fn schedule(&self, now: &str) -> Call {
        self.xdb.args(["schedule", "-f", "script.sql", "--now", now]).with_links().with_report()
    }

    #[track_caller]
    fn once(&self, now: &str) -> Outcome {
        self.schedule(now).arg("--once").run()
    }

    fn backfill(&self, from: &str, to: &str) -> Call {
        let args = ["backfill", "-f", "script.sql", "--from", from, "--to", to, "--now", "2026-12-26 12:00"];
        self.xdb.args(args).with_links().with_report()
    }
}

fn log(entry: &str) -> String {
    format!("INSERT INTO a.main.log VALUES ('{entry}');")
}

/// Each task of the report, as `name status`.
#[track_caller]
fn statuses(outcome: &Outcome) -> Vec<String> {
    let Some(tasks) = outcome.report["tasks"].as_array() else { panic!("expected a report\n{outcome}") };
    tasks.iter().map(|task| format!("{} {}", task["name"], task["status"]).replace('"', "")).collect()
}
