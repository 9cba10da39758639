//! `xdb plan` and `xdb work`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgMatches, Args};

use super::args::Scripts;
use super::{input, signals};
use crate::distribute::{self, MAX_SPLITS, PlanFile};
use crate::error::{Error, Result};
use crate::front::{console, files};
use crate::session::{Frontend, Report, Results, Session};

#[derive(Args)]
pub struct PlanArgs {
    /// How many splits to make
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SPLITS)))]
    splits: u32,

    #[command(flatten)]
    scripts: Scripts,
}

#[derive(Args)]
pub struct WorkArgs {
    /// A file that xdb plan printed, or - for standard input
    plan: PathBuf,

    /// The split to run, from 0
    #[arg(long, value_name = "K")]
    split: usize,
}

pub async fn plan(args: &PlanArgs, matches: &ArgMatches, session: &mut Session) -> Result<()> {
    let scripts = input::scripts(&args.scripts, matches.subcommand().map_or(matches, |(_, own)| own))?;
    let scripts: Vec<_> = scripts.into_iter().map(|(script, _)| script).collect();
    print_json(&distribute::plan(session, &scripts, args.splits).await?)
}

pub async fn work(args: &WorkArgs, session: &mut Session, report: &mut Report) -> Result<()> {
    let name = files::name_of(&args.plan);
    let file = PlanFile::parse(&name, &files::text_file(&args.plan)?)?;
    signals::stop_on_signal(&session.stop)?;
    session.frontend = Arc::new(ReportOnly(session.frontend.clone()));
    let outcome = distribute::work(session, &name, &file, args.split, report).await;
    let outcome = outcome.inspect_err(|error| report.fail(error));
    print_json(report).and(outcome)
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(Error::failed)?;
    console::print_data(&(json + "\n"))
}

/// Standard output is for the report, so the rows that `VERIFY` lists go with the messages.
struct ReportOnly(Arc<dyn Frontend>);

impl Frontend for ReportOnly {
    fn results(&self) -> Box<dyn Results> {
        Box::new(Self(self.0.clone()))
    }

    fn print(&self, text: &str) -> Result<()> {
        self.0.status(text);
        Ok(())
    }

    fn notice(&self, text: &str) {
        self.0.notice(text);
    }

    fn status(&self, text: &str) {
        self.0.status(text);
    }

    fn progress(&self, progress: Option<&crate::exec::Progress>) {
        self.0.progress(progress);
    }
}

#[async_trait::async_trait]
impl crate::connector::RowSink for ReportOnly {
    async fn rows(&mut self, batch: crate::value::Batch) -> Result<()> {
        for row in 0..batch.len() {
            self.0.status(&batch.row(row).map(|value| value.to_text()).collect::<Vec<_>>().join("  "));
        }
        Ok(())
    }
}

impl Results for ReportOnly {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
