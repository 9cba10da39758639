//! `--metrics-file`: the last run of each script, in Prometheus's text format.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::journal::{Counts, RunStatus};
use crate::runner::Report;

const LAST_SUCCESS: &str = "xdb_last_success_timestamp_seconds";
const GAUGES: [(&str, &str); 10] = [
    ("xdb_run_success", "1 if the last run succeeded."),
    ("xdb_run_exit_code", "The exit code of the last run."),
    ("xdb_run_end_timestamp_seconds", "When the last run ended."),
    ("xdb_run_duration_seconds", "How long the last run took."),
    ("xdb_run_rows", "The rows of the last run, by what became of them."),
    (LAST_SUCCESS, "When a run last succeeded."),
    ("xdb_task_status", "1, with the task's status in the last run as a label."),
    ("xdb_task_attempts", "How often the task was started in the last run."),
    ("xdb_task_duration_seconds", "How long the task took in the last run."),
    ("xdb_task_rows", "The task's rows in the last run, by what became of them."),
];

/// The file is replaced whole, so that a collector never reads half of it.
pub fn temporary_file_for(path: &Path) -> io::Result<NamedTempFile> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a plain file"));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)
}

/// Keeps what the file says of other scripts, and of this one's last success.
pub fn update(path: &Path, report: &Report, duration: Duration) -> io::Result<()> {
    let script = label("script", report.script.as_deref().unwrap_or_default());
    let earlier = std::fs::read_to_string(path).unwrap_or_default();
    let is_kept = |line: &&str| {
        let is_own = line.split_once('{').is_some_and(|(_, labels)| labels.starts_with(&script));
        !is_own || (line.starts_with(LAST_SUCCESS) && report.status != RunStatus::Ok)
    };
    let mut lines: Vec<_> = earlier.lines().filter(is_kept).map(str::to_owned).collect();
    lines.extend(samples(report, &script, duration));
    let mut text = String::new();
    for (name, help) in GAUGES {
        text += &format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
        let own = lines.iter().filter(|line| line.split_once('{').is_some_and(|(found, _)| found == name));
        text.extend(own.map(|line| format!("{line}\n")));
    }
    let mut file = temporary_file_for(path)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

fn samples(report: &Report, script: &str, duration: Duration) -> Vec<String> {
    let succeeded = report.status == RunStatus::Ok;
    let now = jiff::Timestamp::now().as_second();
    let mut lines = vec![
        format!("xdb_run_success{{{script}}} {}", u8::from(succeeded)),
        format!("xdb_run_exit_code{{{script}}} {}", report.exit_code),
        format!("xdb_run_end_timestamp_seconds{{{script}}} {now}"),
        format!("xdb_run_duration_seconds{{{script}}} {:.3}", duration.as_secs_f64()),
    ];
    if succeeded {
        lines.push(format!("{LAST_SUCCESS}{{{script}}} {now}"));
    }
    lines.extend(row_samples("xdb_run_rows", script, report.total()));
    for task in &report.tasks {
        let labels = format!("{script},{}", label("task", &task.name));
        lines.push(format!("xdb_task_status{{{labels},{}}} 1", label("status", &task.status.name())));
        lines.push(format!("xdb_task_attempts{{{labels}}} {}", task.attempts));
        lines.push(format!("xdb_task_duration_seconds{{{labels}}} {:.3}", task.seconds));
        lines.extend(row_samples("xdb_task_rows", &labels, task.counts));
    }
    lines
}

fn row_samples(name: &str, labels: &str, counts: Counts) -> [String; 5] {
    let Counts { rows_read, rows_written, rows_skipped, rows_rejected, rows_deleted } = counts;
    [
        ("read", rows_read),
        ("written", rows_written),
        ("skipped", rows_skipped),
        ("rejected", rows_rejected),
        ("deleted", rows_deleted),
    ]
    .map(|(kind, count)| format!("{name}{{{labels},{}}} {count}", label("kind", kind)))
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
