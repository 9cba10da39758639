//! `--metrics-file`: the last run of each script, and the lag of each replication, in Prometheus's text format.

use std::collections::HashMap;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::front::messages::ProgressWatcher;
use crate::journal::{Counts, RunStatus};
use crate::plan::Subject;
use crate::runner::Report;
use crate::sync::{blocking, lock};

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

/// These are in the file only once a replication has run.
const REPLICATION_GAUGES: [(&str, &str); 5] = [
    ("xdb_replication_lag_seconds", "How far the destination was behind its source."),
    ("xdb_replication_log_bytes", "The size of the source's log that the replication still needed."),
    ("xdb_replication_log_file", "The number of the log's file at the stored position, or 0 where the log has none."),
    ("xdb_replication_log_offset", "The offset of the stored position."),
    ("xdb_replication_update_timestamp_seconds", "When these figures were written."),
];
const LAG_INTERVAL: Duration = Duration::from_secs(1);

/// Tasks that run side by side must not undo each other's lines.
static REWRITING: Mutex<()> = Mutex::new(());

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
    let is_kept =
        |line: &str| !has_labels(line, &script) || (line.starts_with(LAST_SUCCESS) && report.status != RunStatus::Ok);
    rewrite(path, is_kept, samples(report, &script, duration))
}

/// Writes each replication's lag about once a second.
pub fn lag_watcher(path: PathBuf) -> ProgressWatcher {
    let written = Mutex::new(HashMap::<String, Instant>::new());
    Arc::new(move |update| {
        let (Some(lag), Some(Subject::Archive { source, destination })) =
            (&update.progress.lag, &update.fields.subject)
        else {
            return;
        };
        let labels =
            format!("{},{}", label("source", &source.to_string()), label("destination", &destination.to_string()));
        if lock(&written).get(&labels).is_some_and(|last| last.elapsed() < LAG_INTERVAL) {
            return;
        }
        lock(&written).insert(labels.clone(), Instant::now());
        let (file, offset) = lag.coordinates;
        let counts = [lag.log_bytes, Some(file), Some(offset), u64::try_from(jiff::Timestamp::now().as_second()).ok()];
        let values = [lag.seconds.map(|seconds| format!("{seconds:.3}"))]
            .into_iter()
            .chain(counts.map(|it| it.map(|it| it.to_string())));
        let lines = REPLICATION_GAUGES
            .iter()
            .zip(values)
            .filter_map(|((name, _), value)| Some(format!("{name}{{{labels}}} {}", value?)));
        // The run's end reports a file that cannot be written.
        let _ = blocking(|| rewrite(&path, |line| !has_labels(line, &labels), lines.collect()));
    })
}

fn has_labels(line: &str, first: &str) -> bool {
    line.split_once('{').is_some_and(|(_, labels)| labels.starts_with(first))
}

fn rewrite(path: &Path, is_kept: impl Fn(&str) -> bool, new_lines: Vec<String>) -> io::Result<()> {
    let _rewriting = lock(&REWRITING);
    let earlier = std::fs::read_to_string(path).unwrap_or_default();
    let lines: Vec<_> =
        earlier.lines().filter(|line| is_kept(line)).chain(new_lines.iter().map(String::as_str)).collect();
    let has_replication = lines.iter().any(|line| line.starts_with("xdb_replication_"));
    let mut text = String::new();
    for (name, help) in GAUGES.iter().chain(REPLICATION_GAUGES.iter().filter(|_| has_replication)) {
        text += &format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
        let own = lines.iter().filter(|line| line.split_once('{').is_some_and(|(found, _)| found == *name));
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
