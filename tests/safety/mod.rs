//! What a production server does to a job: migrations, ordinary accounts, unusual settings, other jobs and locks.
//! Each ends with the right rows, or with an error and nothing lost.

mod altered_destination;
mod altered_source;
mod locks;
mod other_jobs;
mod privileges;
mod settings;
mod time_zones;

use crate::support::*;

/// Slow enough for a test to act between two chunks, long before the last.
const PACED: &str = "chunk_rows = 10, sleep = '100ms'";

fn links(from: impl AsRef<str>, to: impl AsRef<str>) -> Xdb {
    Xdb::new().link("a", from).link("b", to)
}

/// Archives those rows of `t` from link `a` to link `b`.
fn archive_sql(from: &Db, to: &Db, condition: &str, options: &str) -> String {
    let options = if options.is_empty() { String::new() } else { format!(" OPTIONS ({options})") };
    format!("ARCHIVE FROM {} WHERE {condition} INTO {}{options}", from.table("a", "t"), to.table("b", "t"))
}

/// Runs `sql`, and does `change` once the first rows have reached `t` in the destination.
fn run_with_change(xdb: &Xdb, sql: &str, to: &Db, change: impl FnOnce()) -> Outcome {
    let mut running = xdb.script(sql).spawn();
    running.wait_until("a chunk is committed", || {
        to.try_exec("SELECT id FROM t LIMIT 1").is_ok_and(|rows| !rows.is_empty())
    });
    change();
    running.wait()
}

/// Runs `sql` until `t` has that many rows in the destination, and stops it in the long pause that it has to make then.
fn stop_at(xdb: &Xdb, sql: &str, to: &Db, rows: u64) {
    let mut running = xdb.script(sql).spawn();
    running.wait_until("the rows are committed", || {
        to.try_exec("SELECT id FROM t").is_ok_and(|found| found.len() as u64 == rows)
    });
    running.signal(libc::SIGTERM);
    running.wait().exits(143);
}

fn pairs(engines: &[(Engine, Engine)]) -> impl Iterator<Item = (Db, Db)> {
    engines.iter().filter_map(|(from, to)| Db::pair(*from, *to))
}
