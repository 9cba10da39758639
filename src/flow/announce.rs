//! Tells the outside how a run ended: `--report`, `--metrics-file`, `--on-success` and `--on-failure`.

use std::cell::Cell;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::metrics;
use crate::error::{Error, Result};
use crate::front::messages::Messages;
use crate::journal::RunStatus;
use crate::runner::Report;

/// A command that hangs must not hold up the scheduler.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_OUTPUT_SHOWN: u64 = 64 << 10;

pub struct Announcer {
    pub report: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
    pub on_success: Option<String>,
    pub on_failure: Option<String>,
    /// A dry run writes its report, but updates no metrics and runs no command.
    pub is_dry_run: bool,
    /// A run has been announced with its own report, which the process's end must not replace.
    pub has_announced: Cell<bool>,
}

impl Announcer {
    /// Finds a bad path before anything runs, and leaves no earlier run's report to be mistaken for this one's.
    pub fn prepare(&self) -> Result<()> {
        if let Some(path) = &self.report {
            std::fs::write(path, "")
                .map_err(|error| Error::usage(format_args!("--report {}: {error}", path.display())))?;
        }
        let Some(path) = &self.metrics_file else { return Ok(()) };
        let file = metrics::temporary_file_for(path);
        file.map(drop).map_err(|error| Error::usage(format_args!("--metrics-file {}: {error}", path.display())))
    }

    pub fn write_report(&self, report: &Report) -> Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        std::fs::write(path, json(report))
            .map_err(|error| Error::failed(format_args!("--report {}: {error}", path.display())))
    }

    /// Nothing that goes wrong here changes the run's outcome.
    pub async fn announce(&self, report: &Report, duration: Duration, messages: &Messages) {
        self.has_announced.set(true);
        if let Err(error) = self.write_report(report) {
            messages.notice(error.message());
        }
        self.notify(report, duration, messages).await;
    }

    /// Updates the metrics, and runs `--on-success` or `--on-failure`.
    pub async fn notify(&self, report: &Report, duration: Duration, messages: &Messages) {
        if self.is_dry_run {
            return;
        }
        if let Some(path) = &self.metrics_file
            && let Err(error) = metrics::update(path, report, duration)
        {
            messages.notice(&format!("--metrics-file {}: {error}", path.display()));
        }
        let (flag, command) = match report.status {
            RunStatus::Ok => ("--on-success", &self.on_success),
            _ => ("--on-failure", &self.on_failure),
        };
        if let Some(command) = command
            && let Err(error) = run_command(command, report, messages).await
        {
            messages.notice(&format!("the {flag} command failed: {error}"));
        }
    }
}

fn json(report: &Report) -> String {
    serde_json::to_string_pretty(report).unwrap_or_default() + "\n"
}

/// The command's streams are files, so that it cannot block on a pipe. Its output goes to standard error.
async fn run_command(command: &str, report: &Report, messages: &Messages) -> io::Result<()> {
    let mut input = tempfile::tempfile()?;
    let mut output = tempfile::tempfile()?;
    input.write_all(json(report).as_bytes())?;
    input.rewind()?;
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", command]).stdin(input).stdout(output.try_clone()?).stderr(output.try_clone()?).kill_on_drop(true);
    let status = tokio::time::timeout(COMMAND_TIMEOUT, shell.status()).await;
    let mut printed = Vec::new();
    output.rewind()?;
    output.take(MAX_OUTPUT_SHOWN).read_to_end(&mut printed)?;
    for line in String::from_utf8_lossy(&printed).lines() {
        messages.status(line);
    }
    let too_slow = |_| io::Error::other(format!("it was ended after {}", humantime::format_duration(COMMAND_TIMEOUT)));
    let status = status.map_err(too_slow)??;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
