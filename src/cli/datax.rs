//! `xdb datax`, with the arguments and exit codes of DataX's launcher.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory};

use super::args::{Cli, Settings};
use super::signals;
use crate::datax::{self, Job, Parameters};
use crate::error::{Error, Kind, Result};
use crate::front::console::print_data;
use crate::front::files::text_file;
use crate::session::{Report, Session};

const BAD_USAGE: u8 = 255;
const INTERRUPTED: u8 = 143;

#[derive(Args)]
#[command(after_long_help = "Exit codes:\n  0    Success\n  1    Failure\n  143  Interrupted\n  255  Bad usage")]
pub struct Datax {
    /// The job's JSON file
    job: PathBuf,

    /// Values for the job's variables, such as "-Dday=2026-12-24 -Dn=4"
    #[arg(short, long, value_name = "VALUES", allow_hyphen_values = true)]
    params: Vec<String>,

    /// Print the job as an xdb script, and do not run it
    #[arg(long)]
    print_sql: bool,

    /// The launcher's options for its JVM
    #[arg(short, long = "jvm", aliases = ["jobid", "mode", "loglevel"], short_alias = 'm', hide = true, allow_hyphen_values = true)]
    jvm: Vec<String>,
}

pub async fn run(arguments: &Datax, settings: &Settings, session: &mut Session, report: &mut Report) -> Result<()> {
    let parameters = Parameters::parse(&arguments.params)?;
    let mut job = Job::read(&arguments.job.display().to_string(), &text_file(&arguments.job)?, &parameters)?;
    if !arguments.jvm.is_empty() {
        session.frontend.notice("--jvm, --jobid, --mode and --loglevel are ignored");
    }
    job.warnings.iter().for_each(|warning| session.frontend.notice(warning));
    signals::stop_on_signal(&session.stop)?;
    datax::choose_addresses(&mut job, session).await?;
    if arguments.print_sql {
        return print_data(&job.script());
    }
    datax::run(&job, &parameters, settings.resume.then_some(settings.in_doubt), session, report).await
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
    // With standard error gone, the exit code is all that is left to say.
    let _ = error.print();
    BAD_USAGE.into()
}
