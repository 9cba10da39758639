//! `xdb plan` and `xdb work`.

use std::sync::Arc;

use clap::ArgMatches;

use super::args::{PlanArgs, WorkArgs};
use super::input::{self, Mode};
use super::signals;
use crate::distribute::{self, PlanFile};
use crate::error::{Error, Result};
use crate::front::{console, files};
use crate::runner::Runner;
use crate::session::{Frontend, ProgressUpdate, Results, Session, StatusFields};

pub async fn plan(args: &PlanArgs, matches: &ArgMatches, session: &mut Session) -> Result<()> {
    let matches = matches.subcommand().map_or(matches, |(_, own)| own);
    let mode = if args.scripts.template { Mode::Template } else { Mode::Unstated };
    let scripts = input::scripts(&args.scripts, matches, mode, &*session.frontend)?.templates;
    print_json(&distribute::plan(session, &scripts, args.splits).await?)
}

pub async fn work(args: &WorkArgs, runner: &mut Runner<'_>) -> Result<()> {
    let name = files::name_of(&args.plan);
    let file = PlanFile::parse(&name, &files::text_file(&args.plan)?)?;
    signals::stop_on_signal(&runner.session.stop)?;
    runner.session.frontend = Arc::new(ReportOnly(runner.session.frontend.clone()));
    let outcome = distribute::work(runner, &name, &file, args.split).await;
    let outcome = outcome.inspect_err(|error| runner.report.fail(error));
    print_json(&runner.report).and(outcome)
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

    fn status_with_fields(&self, text: &str, fields: &StatusFields) {
        self.0.status_with_fields(text, fields);
    }

    fn progress(&self, update: Option<&ProgressUpdate>) {
        self.0.progress(update);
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
