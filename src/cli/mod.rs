//! The `xdb` command.

mod args;
mod config;
mod datax;
mod distribute;
mod input;
mod runs;
mod setup;
mod signals;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgMatches, CommandFactory, FromArgMatches};

use self::args::{Cli, Command};
use crate::error::{Error, Kind, Result};
use crate::front::console::{Console, Messages, output_error};
use crate::front::runtime;
use crate::session::{JobName, Report, RunRequest, Session};
use crate::shell;

/// Runs the `xdb` command with this process's arguments.
pub fn main() -> ExitCode {
    let matches = match Cli::command().try_get_matches() {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() && datax::is_called() => return datax::refuse_usage(&error),
        Err(error) => error.exit(),
    };
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let (messages, mut report) = (Messages::default(), Report::default());
    let outcome = runtime::start().and_then(|runtime| {
        let outcome = runtime.block_on(Box::pin(run(&cli, &matches, &messages, &mut report)));
        runtime.shutdown_background();
        outcome
    });
    let is_datax = matches!(cli.subcommand, Some(Command::Datax(_)));
    let exit_code = if is_datax { datax::exit_code } else { Error::exit_code };
    if let Err(error) = &outcome {
        report.fail(error);
        report.exit_code = exit_code(error);
        explain_failure(error, &report, &messages, is_datax);
    }
    let written = cli.settings.report.as_deref().map_or(Ok(()), |path| write_report(path, &report));
    match outcome.and(written.inspect_err(|error| messages.error(error))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit_code(&error).into(),
    }
}

async fn run(cli: &Cli, matches: &ArgMatches, messages: &Messages, report: &mut Report) -> Result<()> {
    let settings = &cli.settings;
    if let Some(path) = &settings.report {
        // Finds a bad path before anything runs, and leaves no earlier run's report to be mistaken for this one's.
        std::fs::write(path, "").map_err(|error| Error::usage(format_args!("--report {}: {error}", path.display())))?;
    }
    if let Some(Command::Completions { shell }) = cli.subcommand {
        return print_completions(shell);
    }
    let clock = setup::clock(settings)?;
    let console = Console::new(settings.format, clock.time_zone().clone(), messages.clone());
    let mut session = setup::session(settings, clock, Arc::new(console))?;
    match &cli.subcommand {
        Some(Command::Runs { id: None, limit }) => runs::list(&session, *limit).await,
        Some(Command::Runs { id: Some(id), .. }) => runs::show(&session, *id).await,
        Some(Command::Plan(args)) => distribute::plan(args, matches, &mut session).await,
        Some(Command::Datax(args)) => datax::run(args, settings, &mut session, report).await,
        Some(Command::Man) => {
            clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout()).map_err(output_error)
        }
        Some(Command::Work(args)) => distribute::work(args, &mut session, report).await,
        None if cli.scripts.file.is_empty() && cli.scripts.command.is_empty() && io::stdin().is_terminal() => {
            let start = shell::Start {
                format: settings.format,
                fixed_clock: settings.now.is_some(),
                config: config::user_config(),
            };
            shell::run(session, messages.clone(), start).await
        }
        Some(Command::Completions { .. }) => Ok(()),
        None => run_scripts(cli, matches, &mut session, report).await,
    }
}

async fn run_scripts(cli: &Cli, matches: &ArgMatches, session: &mut Session, report: &mut Report) -> Result<()> {
    let scripts = input::scripts(&cli.scripts, matches)?;
    let job = JobName::of(scripts.iter().map(|(script, path)| (script, path.clone())));
    let scripts = scripts.into_iter().map(|(script, _)| script).collect();
    signals::stop_on_signal(&session.stop)?;
    session.run(&RunRequest { scripts, job, resume: cli.settings.resume, verdict: cli.settings.in_doubt }, report).await
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if a write fails, so it is given memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "xdb", &mut script);
    io::Write::write_all(&mut io::stdout(), &script).map_err(output_error)
}

fn explain_failure(error: &Error, report: &Report, messages: &Messages, is_datax: bool) {
    if error.kind() == Kind::OutputClosed {
        return;
    }
    messages.error(error);
    let was_cut_short =
        matches!(error.kind(), Kind::Interrupted(_) | Kind::OutOfTime | Kind::Disconnected | Kind::Transient);
    if was_cut_short && report.run.is_some() {
        // A job's variables can hold a password under any name.
        let command = if is_datax { "run the same command with --resume".to_owned() } else { resume_command() };
        messages.status(&format!("to go on from here: {command}"));
    }
}

/// This process's own command line, quoted for a shell, with `--resume`.
fn resume_command() -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+".contains(c));
    let mut words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    words.retain(|word| word != "--resume");
    let quoted = words.iter().map(|word| match crate::session::mask_assignment(word) {
        word if is_plain(&word) => word,
        word => format!("'{}'", word.replace('\'', r"'\''")),
    });
    quoted.chain(["--resume".to_owned()]).collect::<Vec<_>>().join(" ")
}

fn write_report(path: &Path, report: &Report) -> Result<()> {
    let json = serde_json::to_string_pretty(report).map_err(Error::failed)?;
    std::fs::write(path, json + "\n")
        .map_err(|error| Error::failed(format_args!("--report {}: {error}", path.display())))
}
