//! Runs a server's own script, such as a dump. It has no variables and none of xdb's statements, and it streams.

mod input;
mod load;
mod output;
mod warnings;

use std::io::Read;
use std::sync::Arc;

use self::input::Input;
use self::load::Load;
use self::output::Output;
use super::{Outcome, Session, StatusFields, grouped, rows};
use crate::connector::{Link, ScriptLoader};
use crate::error::{Error, Result};
use crate::plan::Subject;
use crate::syntax::VerbatimSplitter;

pub struct VerbatimScript {
    pub name: String,
    pub bytes: Box<dyn Read + Send + Sync>,
}

impl Session {
    /// The link in use, or else the only link.
    pub fn verbatim_link(&self) -> Result<Arc<Link>> {
        if let Some(link) = self.links.in_use() {
            return Ok(link.clone());
        }
        let names: Vec<_> = self.links.iter().map(|link| link.name.as_str()).collect();
        let problem = match names.as_slice() {
            [only] => return self.links.named(only).cloned(),
            [] => "there is none".to_owned(),
            several => format!("there are several: {}", several.join(", ")),
        };
        Err(Error::usage(format_args!("--verbatim needs one link to run on, and {problem}"))
            .with_hint("give the server's URL, as in xdb URL --verbatim -f FILE"))
    }

    /// `loader` has the main connection of `link`.
    pub async fn run_verbatim(
        &mut self,
        script: VerbatimScript,
        link: &Link,
        loader: &mut dyn ScriptLoader,
    ) -> (Outcome, Result<()>) {
        let VerbatimScript { name, bytes } = script;
        let context = self.new_context(self.journal.unrecorded_step());
        let subject = Some(Subject::File(name.clone()));
        let mut output = Output::new(&name, self.frontend.results(), context.meter.clone());
        let is_dry_run = self.is_dry_run();
        if !is_dry_run {
            context.meter.start(None);
        }
        let loading = context.stop.or(async {
            let input = Input::read(bytes)?;
            Load { input, splitter: VerbatimSplitter::default(), loader, output: &mut output, is_dry_run }.run().await
        });
        let result = self.show_progress(Box::pin(loading), subject.clone(), &context).await;
        let mut result = result.map_err(|error| output.locate(link.with_link_name(error)));
        self.frontend.progress(None);
        output.report_repeated_warnings();

        let fields = StatusFields::new(subject, &context.meter);
        let count = output.statements_done;
        let statements = format!("{} {}", grouped(count), if count == 1 { "statement" } else { "statements" });
        if is_dry_run {
            result = result.and_then(|()| self.print_verbatim_plan(&name, &statements, link));
        } else {
            let line = match result {
                Ok(()) => {
                    format!("{statements}, {} written in {:.2} s", rows(fields.counts.rows_written), fields.seconds)
                }
                Err(_) => format!("stopped after {statements}; what they committed stays"),
            };
            self.frontend.status_with_fields(&fields.with_subject(&line), &fields);
        }
        (Outcome { counts: fields.counts, seconds: fields.seconds, ..Outcome::default() }, result)
    }
}
