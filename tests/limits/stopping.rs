//! A signal or a timeout ends a run, with its report and hooks, while nobody reads its output or a query is planned.

use std::io::{PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{Db, SQL_ENGINES, Xdb, wait_until};

/// Its first batch is larger than a pipe.
const LARGE: &str = "SELECT repeat('x', 1000) AS x FROM generate_series(1, 100000)";
const READY: &str = "COPY (SELECT 1 AS n) TO 'ready.csv'";

/// Killed if it is dropped.
struct Run {
    xdb: Xdb,
    child: Child,
}

impl Run {
    fn start(xdb: Xdb, script: &str, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> Self {
        xdb.write("script.sql", script);
        let args =
            ["-f", "script.sql", "--format", "csv", "--report", "report.json", "--on-failure", "cat > hook.json"];
        // With one worker, anything that blocks it shows.
        let mut call = xdb.args(args).with_links().env("TOKIO_WORKER_THREADS", "1");
        let child = call.command().stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap();
        Self { xdb, child }
    }

    fn terminate(&self) {
        // SAFETY: kill takes no pointers, and the id is still our child's because it has not been reaped.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, libc::SIGTERM) }, 0);
    }

    /// Returns the report, which the hook must have had too.
    #[track_caller]
    fn ends_with(mut self, code: i32) -> Value {
        wait_until("xdb ends", || self.child.try_wait().unwrap().is_some());
        let report = self.xdb.read("report.json");
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{report}");
        assert_eq!(self.xdb.read("hook.json"), report);
        serde_json::from_str(&report).unwrap()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn wait_for_output(reader: &PipeReader) {
    wait_until("xdb writes", || {
        let mut bytes: libc::c_int = 0;
        // SAFETY: FIONREAD writes one int.
        assert_eq!(unsafe { libc::ioctl(reader.as_raw_fd(), libc::FIONREAD, &raw mut bytes) }, 0);
        bytes > 1000
    });
}

fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let descriptor = writer.as_raw_fd();
    // SAFETY: F_SETFL takes no pointers.
    let set_flags = |flags: libc::c_int| assert_eq!(unsafe { libc::fcntl(descriptor, libc::F_SETFL, flags) }, 0);
    set_flags(libc::O_NONBLOCK);
    while writer.write(b"x").is_ok() {}
    set_flags(0);
    (reader, writer)
}

#[test]
fn sigterm_ends_a_run_whose_output_is_not_read() {
    let export = format!("COPY ({LARGE}) TO '-' OPTIONS (format = 'csv')");
    for script in [LARGE, &export, &format!("TASK a; {LARGE}; TASK b AFTER START; {LARGE}")] {
        let (reader, writer) = std::io::pipe().unwrap();
        let run = Run::start(Xdb::new(), script, writer.try_clone().unwrap(), writer);
        wait_for_output(&reader);
        run.terminate();
        assert_eq!(run.ends_with(143)["status"], "interrupted");
    }
}

#[test]
fn sigterm_ends_a_servers_query_whose_output_is_not_read() {
    for db in Db::each(SQL_ENGINES) {
        db.numbered(1000);
        let (reader, writer) = std::io::pipe().unwrap();
        let run = Run::start(Xdb::new().link("a", &db), "USE a; SELECT * FROM t x, t y", writer, Stdio::null());
        wait_for_output(&reader);
        run.terminate();
        assert_eq!(run.ends_with(143)["statements"][1]["status"], "interrupted");
    }
}

#[test]
fn a_write_whose_rows_were_not_read_is_not_repeated() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (x text)");
    let xdb = Xdb::new().link("a", &db);
    let (reader, writer) = std::io::pipe().unwrap();
    let script = "USE a; INSERT INTO t VALUES (hex(zeroblob(1000000))) RETURNING x";
    let run = Run::start(xdb.clone(), script, writer, Stdio::null());
    wait_for_output(&reader);
    run.terminate();
    run.ends_with(143);
    xdb.script(script).arg("--resume").run().stderr_has("--in-doubt");
    assert!(db.count("t") <= 1);
}

#[test]
fn sigterm_ends_a_run_whose_messages_are_not_read() {
    let (_reader, writer) = full_pipe();
    let run = Run::start(Xdb::new(), &format!("{READY}; SELECT 1"), Stdio::null(), writer);
    wait_until("the first statement has run", || run.xdb.path("ready.csv").exists());
    run.terminate();
    run.ends_with(143);
}

#[test]
fn a_timeout_ends_a_task_whose_output_is_not_read() {
    let (_reader, writer) = std::io::pipe().unwrap();
    let task = |name, timeout| format!("TASK {name} AFTER START OPTIONS (timeout = '{timeout}'); {LARGE};");
    let run = Run::start(Xdb::new(), &(task("a", "3s") + &task("b", "2s")), writer.try_clone().unwrap(), writer);
    let report = run.ends_with(1);
    for task in report["tasks"].as_array().unwrap() {
        assert!(task["error"].as_str().unwrap().contains("timed out"), "{report}");
    }
}

#[test]
fn a_timeout_or_sigterm_ends_a_query_that_is_being_planned() {
    // It is within the limit on copies, and each copy is slow to plan.
    let sums: Vec<_> = (0..300).map(|n| format!("n + {n} > 0")).collect();
    let query = |n: usize| format!(", c{n} AS (SELECT n FROM c{0} UNION ALL SELECT n FROM c{0})", n - 1);
    let first = format!("SELECT n FROM generate_series(1, 2) AS s (n) WHERE true IN ({})", sums.join(", "));
    let slow = format!("WITH c0 AS ({first}){} SELECT count(*) FROM c12", (1..=12).map(query).collect::<String>());
    let flow = format!("TASK a OPTIONS (timeout = '1s'); {slow}");
    let report = Run::start(Xdb::new(), &flow, Stdio::null(), Stdio::null()).ends_with(1);
    assert!(report["error"].as_str().unwrap().contains("timed out"), "{report}");
    let run = Run::start(Xdb::new(), &format!("{READY}; {slow}"), Stdio::null(), Stdio::null());
    wait_until("the first statement has run", || run.xdb.path("ready.csv").exists());
    run.terminate();
    run.ends_with(143);
}
