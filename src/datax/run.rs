//! Checks a job against its servers, runs its script, and prints a summary.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use super::script::{Listing, OPTION, REJECT_FILE};
use super::{Job, Parameters};
use crate::connector::RowSink;
use crate::error::{Error, Kind, Result};
use crate::flow::{self, Tasks};
use crate::journal::{Verdict, keys};
use crate::runner::{JobName, Report, RunRequest, Runner};
use crate::session::{Frontend, Results, Session, mask_assignment, rows};
use crate::syntax::{Binding, Script, Variables};
use crate::value::Batch;

/// Leaves each link with the first of its addresses that answers. A link with only one is not tried.
pub async fn choose_addresses(job: &mut Job, session: &mut Session) -> Result<()> {
    session.links.refuse_commands();
    for (variable, password) in job.links().filter_map(|link| link.password.as_ref()) {
        session.variables.given.insert(format!("env:{variable}"), password.expose().to_owned());
    }
    for link in job.reader.links.iter_mut().chain(&mut job.writer.links) {
        while link.addresses.len() > 1 {
            match run_silently(&Listing::trial(link, &link.addresses[0]), &job.name, session).await {
                Ok(_) => break,
                Err(error) if matches!(error.kind(), Kind::Interrupted(_)) => return Err(error),
                Err(error) => session.frontend.notice(&format!("{error}; trying the next address")),
            }
            link.addresses.remove(0);
        }
    }
    Ok(())
}

/// From `--resume` and `--in-doubt`.
pub struct RunOptions {
    pub resume: bool,
    pub verdict: Option<Verdict>,
}

pub async fn run(job: &Job, parameters: &Parameters, options: RunOptions, runner: &mut Runner<'_>) -> Result<()> {
    runner.session.options.set_by_name(OPTION, "true")?;
    let session = &*runner.session;
    let started = Instant::now();
    let start_time = jiff::Timestamp::now();
    // A job's parameters are filled into its script's text. A link's password stays out of that.
    for (name, value) in parameters.0.iter().filter(|(_, value)| !is_link_password(job, value)) {
        session.secrets.note_value(name, value);
    }
    let copies = !job.setting.dry_run && !session.is_dry_run();
    if copies {
        let checked = run_silently(&job.listing(true), &job.name, session).await?;
        if let Some(path) = reject_file(&checked) {
            check_writable(&path)?;
        }
    }
    let listing = job.listing(job.setting.dry_run);
    let script = Script::new(&job.name, &listing.text)?;
    let name = job_name(job, &script, parameters);
    let request = RunRequest { scripts: vec![script], job: name, resume: options.resume, verdict: options.verdict };
    let outcome = flow::run(runner, &request, Tasks::Forbidden).await.map_err(|error| listing.locate(error));
    let session = &*runner.session;
    if !copies {
        return outcome.inspect(|()| session.frontend.status("dry run: nothing was copied"));
    }
    if let Some(path) = reject_file(session).filter(|path| !remove_if_empty(path)) {
        let count = runner.report.total().rows_rejected;
        let what = if count > 0 && outcome.is_ok() {
            format!("{} dirty and not copied", rows(count))
        } else {
            "rows were dirty".to_owned()
        };
        session.frontend.notice(&format!("{what}: see {path}"));
    }
    outcome.inspect(|()| session.frontend.status(&summary(job, session, start_time, started.elapsed().as_secs_f64())))
}

/// Runs of one file with other variables are other jobs: they can overlap, and each resumes by itself.
fn job_name(job: &Job, script: &Script, parameters: &Parameters) -> JobName {
    let is_public = |(name, value): &(&String, &String)| {
        let pair = format!("{name}={value}");
        mask_assignment(&pair) == pair && !is_link_password(job, value)
    };
    let mut name = JobName::of([(script, Some(job.name.clone().into()))]);
    name.id += &format!(" {}", keys::job_parameters(parameters.0.iter().filter(is_public)));
    name
}

fn is_link_password(job: &Job, value: &str) -> bool {
    job.links().filter_map(|link| link.password.as_ref()).any(|(_, password)| password.expose() == value)
}

/// Runs a script that writes nothing in a copy of the session, which it returns.
async fn run_silently(listing: &Listing, name: &str, session: &Session) -> Result<Session> {
    let mut quiet = session.clone();
    let script = Script::new(name, &listing.text)?;
    quiet.frontend = Arc::new(SilentFrontend);
    let outcome = Box::pin(Runner::new(&mut quiet, &mut Report::default()).run_script(script.splitter())).await;
    outcome.map(|()| quiet).map_err(|error| listing.locate(error))
}

fn reject_file(session: &Session) -> Option<String> {
    let Binding::Text(path) = session.variables.lookup(REJECT_FILE) else { return None };
    Some(path)
}

fn check_writable(path: &str) -> Result<()> {
    File::options().create(true).append(true).open(path).map_err(|error| {
        Error::failed(format_args!("cannot write dirty rows to {path}: {error}"))
            .with_hint(format_args!("choose another file with --var {REJECT_FILE}=PATH"))
    })?;
    remove_if_empty(path);
    Ok(())
}

/// Returns whether the file was empty or missing.
fn remove_if_empty(path: &str) -> bool {
    let Ok(metadata) = Path::new(path).metadata() else { return true };
    if metadata.len() == 0 && Path::new(path).symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        // An empty file that stays does no harm.
        let _ = fs::remove_file(path);
    }
    metadata.len() == 0
}

/// DataX's figures, with its labels too, since schedulers search their logs for those.
fn summary(job: &Job, session: &Session, start: jiff::Timestamp, seconds: f64) -> String {
    let counts = session.variables.moved;
    let traffic = session.variables.traffic;
    let time = |moment| session.clock().time_zone().to_datetime(moment).strftime("%F %T").to_string();
    let rate = |amount: u64| (amount as f64 / seconds) as u64;
    let mut lines = vec![
        ("Started", "任务启动时刻", time(start)),
        ("Ended", "任务结束时刻", time(jiff::Timestamp::now())),
        ("Elapsed", "任务总计耗时", format!("{seconds:.0}s")),
        ("Bytes per second", "任务平均流量", format!("{}B/s", rate(traffic.bytes))),
        ("Rows per second", "记录写入速度", format!("{}rec/s", rate(counts.rows_read))),
        ("Rows read", "读出记录总数", counts.rows_read.to_string()),
        ("Rows failed", "读写失败总数", counts.rows_rejected.to_string()),
    ];
    if job.has_transformers {
        let passed = counts.rows_read.saturating_sub(traffic.refused + traffic.dropped);
        lines.extend([
            ("Rows transformed", "Transformer成功记录总数", passed.to_string()),
            ("Transforms failed", "Transformer失败记录总数", traffic.refused.to_string()),
            ("Rows filtered", "Transformer过滤记录总数", traffic.dropped.to_string()),
        ]);
    }
    lines
        .iter()
        .map(|(label, original, value)| format!("{label:<18}{original} : {value}"))
        .collect::<Vec<_>>()
        .join("\n")
}

struct SilentFrontend;

impl Frontend for SilentFrontend {
    fn results(&self) -> Box<dyn Results> {
        Box::new(Self)
    }

    fn print(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn notice(&self, _: &str) {}

    fn status(&self, _: &str) {}
}

#[async_trait]
impl RowSink for SilentFrontend {
    async fn rows(&mut self, _: Batch) -> Result<()> {
        Ok(())
    }
}

impl Results for SilentFrontend {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
