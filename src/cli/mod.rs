//! The `xdb` command.

mod args;
mod config;
mod config_owner;
mod datax;
mod distribute;
mod input;
mod runs;
mod setup;
mod signals;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Instant;

use clap::{ArgMatches, CommandFactory, FromArgMatches};

use self::args::{Cli, Command};
use self::input::{Inputs, Mode};
use crate::error::{Error, Kind, Result};
use crate::exec::Stop;
use crate::files::standard_input::{self, Content};
use crate::flow::{self, Launcher, Tasks};
use crate::front::console::output_error;
use crate::front::messages::Messages;
use crate::front::{runtime, sql_log, streams};
use crate::runner::{Report, RunRequest, Runner};
use crate::session::Session;
use crate::shell;

/// Runs the `xdb` command with this process's arguments.
pub fn main() -> ExitCode {
    let matches = match Cli::command().try_get_matches() {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() && datax::is_called() => return datax::refuse_usage(&error),
        Err(error) => error.exit(),
    };
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut messages = Messages::new(cli.settings.log_format);
    if cli.settings.quiet {
        messages = messages.quiet();
    }
    let outcome = runtime::start().inspect_err(|error| messages.error(error)).and_then(|runtime| {
        let announcer = setup::announcer(&cli.settings);
        let launcher = Launcher {
            new_session: &|zone, messages| setup::session(&cli.settings, zone, messages),
            announcer: &announcer,
            stop: Stop::default(),
            has_given_clock: cli.settings.now.is_some(),
        };
        let outcome = runtime.block_on(Box::pin(run_and_announce(&cli, &matches, &launcher, &messages)));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit_code(&cli, &error).into(),
    }
}

fn is_datax(cli: &Cli) -> bool {
    matches!(cli.subcommand, Some(Command::Datax(_)))
}

fn exit_code(cli: &Cli, error: &Error) -> u8 {
    if is_datax(cli) { datax::exit_code(error) } else { error.exit_code() }
}

async fn run_and_announce(cli: &Cli, matches: &ArgMatches, launcher: &Launcher<'_>, messages: &Messages) -> Result<()> {
    let start = Instant::now();
    let announcer = launcher.announcer;
    let mut report = Report { script: cli.title(), ..Report::default() };
    let running = runtime::catch_panic(run_command(cli, matches, launcher, messages, &mut report));
    let outcome = match streams::with_stop(launcher.stop.clone(), running).await {
        Ok(Err(error)) if error.kind() == Kind::OutputClosed => launcher.stop.check().and(Err(error)),
        Ok(outcome) => outcome,
        Err(panic) => {
            // An earlier run of a scheduler or backfill may have been announced, but this has not.
            announcer.has_announced.set(false);
            Err(panic)
        }
    };
    if let Err(error) = &outcome {
        report.fail(error);
        report.exit_code = exit_code(cli, error);
        print_failure(cli, error, &report, messages);
    }
    if announcer.has_announced.get() {
        return outcome;
    }
    let written = announcer.write_report(&report).inspect_err(|error| messages.error(error));
    // A scheduler or backfill that found nothing to do has nothing to announce.
    let is_series = matches!(cli.subcommand, Some(Command::Schedule(_) | Command::Backfill(_)));
    if report.script.is_some() && (outcome.is_err() || !is_series) {
        announcer.notify(&report, start.elapsed(), messages).await;
    }
    outcome.and(written)
}

async fn run_command(
    cli: &Cli,
    matches: &ArgMatches,
    launcher: &Launcher<'_>,
    messages: &Messages,
    report: &mut Report,
) -> Result<()> {
    let settings = &cli.settings;
    launcher.announcer.prepare()?;
    if settings.verbose {
        sql_log::enable(messages.clone())?;
    }
    let session = || -> Result<Session> {
        let mut session = (launcher.new_session)(None, messages.clone())?;
        session.stop = launcher.stop.clone();
        Ok(session)
    };
    match &cli.subcommand {
        Some(_) if cli.task.is_some() => Err(Error::usage("--task goes with xdb -f, and with no subcommand")),
        Some(_) if cli.verbatim => {
            Err(Error::usage("--verbatim goes with -f, -c or standard input, and with no subcommand"))
        }
        Some(Command::Schedule(args)) => {
            signals::stop_on_signal(&launcher.stop)?;
            flow::schedule(launcher, args, settings.in_doubt, messages).await
        }
        Some(Command::Backfill(args)) => {
            signals::stop_on_signal(&launcher.stop)?;
            flow::backfill(launcher, args, settings.in_doubt, messages).await
        }
        Some(Command::Runs { id: None, limit, .. }) => runs::list(&session()?, *limit).await,
        Some(Command::Runs { id: Some(id), abandon: true, .. }) => runs::abandon(&session()?, *id),
        Some(Command::Runs { id: Some(id), .. }) => runs::show(&session()?, *id).await,
        Some(Command::Plan(args)) => distribute::plan(args, matches, &mut session()?).await,
        Some(Command::Datax(args)) => datax::run(args, settings, &mut Runner::new(&mut session()?, report)).await,
        Some(Command::Man) => {
            clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout()).map_err(output_error)
        }
        Some(Command::Work(args)) => distribute::work(args, &mut Runner::new(&mut session()?, report)).await,
        None if cli.scripts.file.is_empty() && cli.scripts.command.is_empty() && io::stdin().is_terminal() => {
            if cli.verbatim {
                return Err(
                    Error::usage("--verbatim needs a script").with_hint("give it with -f, or on standard input")
                );
            }
            let start = shell::Start {
                format: settings.format,
                fixed_clock: settings.now.is_some(),
                config: config::user_config(),
            };
            shell::run(session()?, messages.clone(), start).await
        }
        Some(Command::Completions { shell }) => print_completions(*shell),
        None => run_scripts(cli, matches, session()?, launcher, messages, report).await,
    }
}

async fn run_scripts(
    cli: &Cli,
    matches: &ArgMatches,
    session: Session,
    launcher: &Launcher<'_>,
    messages: &Messages,
    report: &mut Report,
) -> Result<()> {
    let mode = Mode::of(cli);
    let is_piped = input::reads_standard_input(&cli.scripts, matches);
    standard_input::declare(if is_piped { Content::Script } else { Content::Rows });
    let Inputs { job, templates, verbatim } = input::scripts(&cli.scripts, matches, mode, &*session.frontend)?;
    if let Some((_, script)) = verbatim.first() {
        if cli.settings.resume {
            return Err(input::refuse_resume(script));
        }
        session.verbatim_link()?;
    }
    let mut session = launcher.session_for(&templates, session, messages)?;
    signals::stop_on_signal(&session.stop)?;
    // As after `USE`, the server's own quoting rules split the statements.
    if let Some(link) = session.links.in_use() {
        session.stop.or(link.main()).await?;
    }
    let request = RunRequest { scripts: templates, job, resume: cli.settings.resume, verdict: cli.settings.in_doubt };
    let tasks = cli.task.as_deref().map_or(Tasks::All, Tasks::Only);
    flow::run(&mut Runner::new(&mut session, report).with_verbatim(verbatim), &request, tasks).await
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "xdb", &mut script);
    io::Write::write_all(&mut io::stdout(), &script).map_err(output_error)
}

fn print_failure(cli: &Cli, error: &Error, report: &Report, messages: &Messages) {
    if error.kind() == Kind::OutputClosed {
        return;
    }
    messages.error(error);
    let was_cut_short =
        matches!(error.kind(), Kind::Interrupted(_) | Kind::OutOfTime | Kind::Disconnected | Kind::Transient);
    if was_cut_short && report.run.is_some() && !report.refuses_resume {
        // A DataX command is not repeated, because its parameters can hold a password under any name.
        let command =
            if is_datax(cli) { "run the same command with --resume".to_owned() } else { resume_command(report) };
        messages.status(&format!("to go on from here: {command}"));
    }
}

/// This process's own command line, quoted for a shell, with `--resume`.
fn resume_command(report: &Report) -> String {
    let words = std::env::args_os().filter(|word| word != "--resume");
    let words: Vec<_> = words.map(|word| report.mask_argument(&word.to_string_lossy())).collect();
    // Only a NUL cannot be quoted, and no argument holds one.
    shlex::try_join(words.iter().map(String::as_str).chain(["--resume"])).unwrap_or_default()
}
