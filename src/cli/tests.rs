//! What follows a panic. No input makes the binary panic, so a front end does it here.

use std::sync::Arc;

use serde_json::Value;

use super::*;
use crate::session::{Frontend, Results};

/// Panics at the first result set.
struct Faulty;

impl Frontend for Faulty {
    fn results(&self) -> Box<dyn Results> {
        panic!("a fault")
    }

    fn print(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn notice(&self, _: &str) {}

    fn status(&self, _: &str) {}
}

/// Returns the report of a command that must fail with the panic, and tell its hook. `FILE` stands for the script.
fn report_after_panic(command: &str, script: &str, new_frontend: fn() -> Arc<dyn Frontend>) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("script.sql"), script).unwrap();
    std::fs::write(path("xdb.toml"), "").unwrap();
    let mut words: Vec<_> = command.split(' ').map(|word| word.replace("FILE", &path("script.sql"))).collect();
    words.extend(
        ["config", "state-dir", "report"]
            .iter()
            .zip(["xdb.toml", "state", "report"])
            .map(|(flag, name)| format!("--{flag}={}", path(name))),
    );
    words.push(format!("--on-failure=cat > '{}'", path("hook")));
    let run = move || {
        let matches = Cli::command().get_matches_from(words);
        let cli = Cli::from_arg_matches(&matches).unwrap();
        let launcher = Launcher {
            new_session: &|zone, messages| {
                let mut session = setup::session(&cli.settings, zone, messages)?;
                session.frontend = new_frontend();
                Ok(session)
            },
            announcer: &setup::announcer(&cli.settings),
            stop: Stop::default(),
            has_given_clock: false,
        };
        runtime::start()?.block_on(run_and_announce(&cli, &matches, &launcher, &Messages::default()))
    };
    let outcome = std::thread::Builder::new().stack_size(16 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!(outcome.unwrap_err().exit_code(), 1);
    let report = std::fs::read_to_string(path("report")).unwrap();
    assert_eq!(std::fs::read_to_string(path("hook")).unwrap(), report);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((&report["status"], &report["exit_code"]), (&"failed".into(), &1.into()));
    assert!(report["error"].as_str().unwrap().contains("internal error: a fault"), "{report}");
    report
}

#[test]
fn a_panic_before_the_script_is_reported() {
    report_after_panic("xdb -f FILE", "SELECT 1", || panic!("a fault"));
}

#[test]
fn a_panic_in_a_statement_is_reported_with_those_before_it() {
    for command in
        ["xdb -f FILE", "xdb schedule --once -f FILE", "xdb backfill -f FILE --from 2020-01-01 --to 2020-01-02"]
    {
        let report = report_after_panic(command, "SCHEDULE '0 1 * * *'; LET n = 1; SELECT 1", || Arc::new(Faulty));
        assert_eq!(report["statements"][0]["status"], "ok", "{command}");
    }
}

#[test]
fn a_panic_fails_its_task_without_a_retry() {
    let flow = "TASK a OPTIONS (retries = 3, retry_delay = '1ms'); SELECT 1; TASK b AFTER a; LET n = 1";
    let report = report_after_panic("xdb -f FILE", flow, || Arc::new(Faulty));
    let tasks = &report["tasks"];
    assert_eq!((&tasks[0]["status"], &tasks[0]["attempts"]), (&"failed".into(), &1.into()));
    assert_eq!(tasks[1]["status"], "held");
}
