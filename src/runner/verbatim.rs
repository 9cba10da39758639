//! Runs verbatim scripts. The journal and the report get one entry for each script, however many statements it has.

use std::sync::Arc;

use super::{Runner, StatementStatus};
use crate::connector::Link;
use crate::error::Result;
use crate::session::VerbatimScript;

impl Runner<'_> {
    /// Each script comes with the number of the request's scripts that run before it.
    pub fn with_verbatim(mut self, scripts: Vec<(usize, VerbatimScript)>) -> Self {
        self.report.refuses_resume = !scripts.is_empty();
        self.verbatim = scripts;
        self
    }

    /// Runs the verbatim scripts that follow this many of the request's.
    pub(super) async fn run_verbatim_after(&mut self, position: usize) -> Result<()> {
        let due = self.verbatim.extract_if(.., |(other, _)| *other == position);
        let scripts: Vec<_> = due.map(|(_, script)| script).collect();
        if scripts.is_empty() {
            return Ok(());
        }
        let link = self.session.verbatim_link()?;
        let result = Box::pin(self.run_on_one_connection(scripts, &link)).await;
        link.mark_state_stale();
        if let Err(error) = link.await_killed_connections().await {
            self.session.frontend.notice(&format!("the statement may still be running: {error}"));
        }
        result.map_err(|error| self.session.secrets.mask_error(link.with_link_name(error)))
    }

    /// The lease is held throughout, because a new connection would lack the database and the settings that the scripts
    /// chose. After an error it ends the connection, and with it any open transaction and any lock.
    async fn run_on_one_connection(&mut self, scripts: Vec<VerbatimScript>, link: &Arc<Link>) -> Result<()> {
        let stop = self.session.stop.clone();
        let mut lease = stop.or(link.main()).await?;
        let mut loader = lease.lend_to_script()?;
        stop.or(loader.start()).await?;
        let status = if self.session.is_dry_run() { StatementStatus::Planned } else { StatementStatus::Ok };
        for script in scripts {
            let name = script.name.clone();
            let (outcome, result) = self.session.run_verbatim(script, link, &mut *loader).await;
            let result = result.map_err(|error| self.session.secrets.mask_error(error));
            self.report.add(&name, 1, &result.clone().map(|()| status), &outcome);
            let recorded = self.recorder.record_verbatim(&name, link, &outcome, &result);
            result.and(recorded)?;
        }
        stop.or(loader.finish()).await?;
        drop(loader);
        lease.take_back_from_script();
        Ok(())
    }
}
