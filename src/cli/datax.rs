//! `xdb datax`, with the arguments and exit codes of DataX's launcher.

use std::process::ExitCode;

use clap::CommandFactory;

use super::args::{Cli, DataxArgs, Settings};
use super::signals;
use crate::datax::{self, Job, Parameters, RunOptions};
use crate::error::{Error, Kind, Result};
use crate::front::console::print_data;
use crate::front::files::text_file;
use crate::runner::Runner;

const BAD_USAGE: u8 = 255;
const INTERRUPTED: u8 = 143;

pub async fn run(arguments: &DataxArgs, settings: &Settings, runner: &mut Runner<'_>) -> Result<()> {
    let session = &mut *runner.session;
    let parameters = Parameters::parse(&arguments.params)?;
    let mut job = Job::read(&arguments.job.display().to_string(), &text_file(&arguments.job)?, &parameters)?;
    if !arguments.jvm.is_empty() {
        session.frontend.notice("--jvm, --jobid, --mode and --loglevel are ignored");
    }
    for warning in &job.warnings {
        session.frontend.notice(warning);
    }
    signals::stop_on_signal(&session.stop)?;
    datax::choose_addresses(&mut job, session).await?;
    if arguments.print_sql {
        return print_data(&job.script());
    }
    let options = RunOptions { resume: settings.resume, verdict: settings.in_doubt };
    datax::run(&job, &parameters, options, runner).await
}

pub fn exit_code(error: &Error) -> u8 {
    if matches!(error.kind(), Kind::Interrupted(_)) { INTERRUPTED } else { 1 }
}

/// Whether a command line that does not parse was meant for this subcommand.
pub fn is_called() -> bool {
    let matches = Cli::command().ignore_errors(true).try_get_matches();
    matches.is_ok_and(|matches| matches.subcommand_name() == Some("datax"))
}

pub fn refuse_usage(error: &clap::Error) -> ExitCode {
    // If standard error is closed, the exit code still reports the failure.
    let _ = error.print();
    BAD_USAGE.into()
}
