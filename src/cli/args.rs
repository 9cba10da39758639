//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::distribute::MAX_SPLITS;
use crate::front::messages::LogFormat;
use crate::journal::Verdict;
use crate::output::Format;

/// The name of a script from `-c`.
pub const COMMAND_SCRIPT: &str = "<command>";

/// A shell and script runner for SQL across MySQL, PostgreSQL, SQLite and Cassandra.
///
/// With no script, xdb opens its shell on a terminal, and otherwise runs standard input.
#[derive(Parser)]
#[command(name = "xdb", version, after_long_help = EXIT_CODES)]
pub struct Cli {
    #[command(flatten)]
    pub scripts: Scripts,

    /// The scripts are a server's own, such as dumps: no variables, none of xdb's statements, any size, also .gz or .zst
    #[arg(long, conflicts_with_all = ["template", "task"])]
    pub verbatim: bool,

    /// Run only this task of a flow, with a warning if those upstream have not succeeded
    #[arg(long, value_name = "NAME")]
    pub task: Option<String>,

    #[command(flatten)]
    pub settings: Settings,

    #[command(subcommand)]
    pub subcommand: Option<Command>,
}

impl Cli {
    /// What to call the files that this command runs, even if they cannot be read.
    pub fn title(&self) -> Option<String> {
        let files = match &self.subcommand {
            None if self.scripts.file.is_empty() && !self.scripts.command.is_empty() => {
                return Some(COMMAND_SCRIPT.to_owned());
            }
            None => self.scripts.file.as_slice(),
            Some(Command::Schedule(args)) => args.file.as_slice(),
            Some(Command::Backfill(args)) => std::slice::from_ref(&args.file),
            Some(_) => &[],
        };
        let names: Vec<_> = files.iter().map(|file| crate::front::files::name_of(file)).collect();
        if names.is_empty() { None } else { Some(names.join(" ")) }
    }
}

#[derive(Args)]
pub struct Scripts {
    /// Run a script file. -f and -c can be repeated, and run in order
    #[arg(short, long, value_name = "FILE")]
    pub file: Vec<PathBuf>,

    /// Run this SQL
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Vec<String>,

    /// Fill in variables and run xdb's statements, even in a script that starts like a dump
    #[arg(long)]
    pub template: bool,
}

/// These also apply to the subcommands.
#[derive(Args, Clone)]
pub struct Settings {
    /// A server to start on, such as mysql://app@db1/shop. Its link is named db
    pub url: Option<String>,

    /// Set a variable. It wins over LET and the config
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub var: Vec<String>,

    /// Add a link, such as hot=mysql://app@db1/shop
    #[arg(long, global = true, value_name = "NAME=URL")]
    pub link: Vec<String>,

    /// Links and variables [default: ./xdb.toml, else xdb/xdb.toml in the user's config folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// How to print result sets
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,

    /// Do not print the names of the columns above the rows
    #[arg(long, global = true)]
    pub no_header: bool,

    /// Print no status lines and no progress. Errors and notices are still printed
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// The run's clock, such as '2026-12-25 01:00' [default: the start time]
    #[arg(long, global = true, value_name = "TIME")]
    pub now: Option<String>,

    /// The run's zone, such as Asia/Shanghai or +08:00 [default: the system's]
    #[arg(long, global = true, value_name = "ZONE", allow_hyphen_values = true)]
    pub time_zone: Option<String>,

    /// Connect, check, and print each plan. Write nothing
    #[arg(long, global = true)]
    pub dry_run: bool,

    /// Continue this script's last run if it did not finish, and otherwise start a new one
    #[arg(long, global = true)]
    pub resume: bool,

    /// What to do with work that may have committed, where xdb cannot find out
    #[arg(long, global = true, value_enum, value_name = "ACTION", requires = "resume")]
    pub in_doubt: Option<Verdict>,

    /// Where runs are recorded [default: xdb in the user's state folder]
    #[arg(long, global = true, value_name = "DIR", env = "XDB_STATE_DIR")]
    pub state_dir: Option<PathBuf>,

    /// Write what each statement did to this file, as JSON
    #[arg(long, global = true, value_name = "FILE")]
    pub report: Option<PathBuf>,

    /// A shell command to run after each run that succeeds. It gets the report on standard input
    #[arg(long, global = true, value_name = "COMMAND")]
    pub on_success: Option<String>,

    /// The same, after each run that does not
    #[arg(long, global = true, value_name = "COMMAND")]
    pub on_failure: Option<String>,

    /// Keep each script's last outcome in this file, in Prometheus's text format
    #[arg(long, global = true, value_name = "FILE")]
    pub metrics_file: Option<PathBuf>,

    /// How to write messages on standard error
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT", ignore_case = true)]
    pub log_format: LogFormat,

    /// Log the SQL that is sent to each link, with secrets masked. It can show the values of rows
    #[arg(long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run flows on their schedules, in the foreground, catching up on missed runs
    Schedule(crate::flow::Scheduling),

    /// Run a flow once for each bizdate of a range, in order
    Backfill(crate::flow::Backfill),

    /// Cut a transfer or a VERIFY into splits for other machines, and print the plan as JSON
    Plan(PlanArgs),

    /// Run one split of a plan, and print its report
    Work(WorkArgs),

    /// Run a DataX job
    Datax(DataxArgs),

    /// Print the man page
    Man,

    /// Print a script that completes xdb's arguments in this shell
    Completions { shell: clap_complete::Shell },

    /// List past runs, or show one
    Runs {
        /// The run to show
        id: Option<i64>,

        /// How many runs to list
        #[arg(long, default_value_t = 20)]
        limit: u32,

        /// Give up this unfinished run, so that nothing resumes it or waits for it
        #[arg(long, requires = "id")]
        abandon: bool,
    },
}

#[derive(Args)]
pub struct PlanArgs {
    /// How many splits to make
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SPLITS)))]
    pub splits: u32,

    #[command(flatten)]
    pub scripts: Scripts,
}

#[derive(Args)]
pub struct WorkArgs {
    /// A file that xdb plan printed, or - for standard input
    pub plan: PathBuf,

    /// The split to run, from 0
    #[arg(long, value_name = "K")]
    pub split: usize,
}

#[derive(Args)]
#[command(after_long_help = "Exit codes:\n  0    Success\n  1    Failure\n  143  Interrupted\n  255  Bad usage")]
pub struct DataxArgs {
    /// The job's JSON file
    pub job: PathBuf,

    /// Values for the job's variables, such as "-Dday=2026-12-24 -Dn=4"
    #[arg(short, long, value_name = "VALUES", allow_hyphen_values = true)]
    pub params: Vec<String>,

    /// Print the job as an xdb script, and do not run it
    #[arg(long)]
    pub print_sql: bool,

    /// The launcher's options for its JVM
    #[arg(short, long = "jvm", aliases = ["jobid", "mode", "loglevel"], short_alias = 'm', hide = true, allow_hyphen_values = true)]
    pub jvm: Vec<String>,
}

const EXIT_CODES: &str = "\
Exit codes:
  0         Everything ran
  1         A statement failed
  2         Bad usage, config or script: nothing ran
  3         A check failed: ASSERT, VERIFY or an ARCHIVE comparison
  4         Stopped at max_runtime with work left
  130, 143  Interrupted, after stopping at a clean boundary
  141       The reader of standard output went away";
