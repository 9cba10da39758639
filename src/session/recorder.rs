//! Keeps the journal's steps true. A statement inside a transaction is recorded only when the transaction ends, and
//! one that is not safe to repeat is marked as in doubt before it is sent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::connector::{Link, Links};
use crate::error::{Error, Result};
use crate::journal::{Counts, Journal, Step, StepId, StepRecord, StepStatus, Verdict, digest};
use crate::plan::Plan;
use crate::syntax::{Effect, StatementText, mask_passwords};

const SUMMARY_CHARS: usize = 60;

/// Records the statements of one task, or of a script without tasks.
pub struct Recorder {
    journal: Journal,
    /// `None` records nothing.
    run: Option<i64>,
    task: String,
    next_number: u32,
    verdict: Option<Verdict>,
    secrets: BTreeSet<String>,
    earlier: HashMap<u32, StepRecord>,
    /// Finished statements that a rollback would undo, each with its transaction's link. A `LET` has none.
    uncommitted: Vec<(Option<Arc<Link>>, StepRecord)>,
}

impl Recorder {
    pub fn none(journal: &Journal) -> Self {
        let (task, secrets, earlier, uncommitted) = Default::default();
        Self { journal: journal.clone(), run: None, task, next_number: 0, verdict: None, secrets, earlier, uncommitted }
    }

    pub fn new(
        journal: &Journal,
        run: i64,
        task: &str,
        verdict: Option<Verdict>,
        secrets: &BTreeSet<String>,
    ) -> Result<Self> {
        let earlier = journal.steps(run)?.into_iter().filter(|record| record.id.task == task);
        let earlier = earlier.map(|record| (record.id.number, record)).collect();
        Ok(Self {
            run: Some(run),
            task: task.to_owned(),
            verdict,
            secrets: secrets.clone(),
            earlier,
            ..Self::none(journal)
        })
    }

    pub fn may_store(&self, variable: &str) -> bool {
        !self.secrets.contains(variable)
    }

    /// The record of the next statement, as it stands before the statement runs.
    pub fn next(&mut self, text: &StatementText, links: &[Arc<Link>]) -> StepRecord {
        let id = StepId { task: self.task.clone(), number: self.next_number };
        self.next_number += 1;
        let masked = if self.run.is_some() { mask_passwords(text.text()) } else { String::new() };
        let start: String = masked.chars().take(4 * SUMMARY_CHARS).collect();
        StepRecord {
            id,
            line: text.line(),
            summary: start.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(SUMMARY_CHARS).collect(),
            digest: digest(&masked.replace("\r\n", "\n")),
            links: links.iter().map(|link| (link.name.clone(), link.address())).collect::<BTreeMap<_, _>>(),
            status: StepStatus::Failed,
            counts: Counts::default(),
            seconds: 0.0,
            error: None,
            effect: None,
        }
    }

    pub fn step(&self, record: &StepRecord) -> Step {
        match self.run {
            Some(run) => self.journal.step(run, record.id.clone(), self.verdict),
            None => self.journal.unrecorded_step(),
        }
    }

    /// What an earlier process recorded, if it finished this statement. Refuses where going on might do harm.
    pub fn finished_earlier(&mut self, now: &StepRecord) -> Result<Option<StepRecord>> {
        let Some(earlier) = self.earlier.remove(&now.id.number).filter(|record| record.status != StepStatus::Failed)
        else {
            return Ok(None);
        };
        let refuse = |why: String| {
            Error::usage(format_args!("cannot resume: {why}")).with_hint("without --resume, a new run starts")
        };
        if earlier.digest != now.digest {
            return Err(refuse(format!(
                "a finished statement was edited; it was at line {}: {}",
                earlier.line, earlier.summary
            )));
        }
        if let Some((name, address)) =
            earlier.links.iter().find(|(name, address)| now.links.get(*name) != Some(address))
        {
            return Err(refuse(format!("link {name} now points elsewhere; it was {address}")));
        }
        match (earlier.status, self.verdict) {
            (StepStatus::InDoubt, Some(Verdict::Repeat)) => Ok(None),
            (StepStatus::InDoubt, None) => Err(Error::failed(
                "cannot resume: it is not known whether this statement committed, and it is not safe to repeat",
            )
            .with_hint("look, then run with --resume --in-doubt skip, or --in-doubt repeat")),
            (StepStatus::InDoubt, Some(Verdict::Skip)) => {
                let done = StepRecord { status: StepStatus::Done, ..earlier };
                self.save(vec![done.clone()]).map(|()| Some(done))
            }
            _ => Ok(Some(earlier)),
        }
    }

    /// Marks as in doubt whatever this plan might commit and could not safely do twice.
    pub fn before_running(&mut self, plan: &Plan, record: &StepRecord) -> Result<()> {
        let (link, effect) = match plan {
            Plan::Server(server) => (&server.link, server.written.effect()),
            Plan::Create(creation) => (&creation.link, Effect::Define),
            Plan::CreateAndFill(plan) => (&plan.creation.link, Effect::Define),
            _ => return Ok(()),
        };
        let at_stake: Vec<_> = if !link.in_transaction() {
            let is_limited = matches!(plan, Plan::Server(server) if server.sql.to_ascii_lowercase().contains("limit"));
            let changes_again = matches!(effect, Effect::Update { .. } | Effect::Other)
                || (is_limited && matches!(effect, Effect::Delete { .. }));
            changes_again.then(|| record.clone()).into_iter().collect()
        } else if commits(effect, link) {
            let within = self
                .uncommitted
                .iter()
                .filter(|(owner, _)| owner.as_ref().is_some_and(|owner| Arc::ptr_eq(owner, link)));
            within.map(|(_, record)| record).chain([record]).cloned().collect()
        } else {
            Vec::new()
        };
        self.save(at_stake.into_iter().map(|record| StepRecord { status: StepStatus::InDoubt, ..record }).collect())
    }

    /// `written` is the link that the statement may have changed.
    pub fn succeeded(
        &mut self,
        record: StepRecord,
        written: Option<&Arc<Link>>,
        effect: Effect,
        links: &Links,
    ) -> Result<()> {
        let record = StepRecord { status: StepStatus::Done, ..record };
        let mut ended = written
            .filter(|link| !link.in_transaction() || commits(effect, link))
            .map_or_else(Vec::new, |link| self.take(link));
        match written {
            Some(link) if link.in_transaction() => self.uncommitted.push((Some(link.clone()), record)),
            None if links.iter().any(|link| link.in_transaction()) => self.uncommitted.push((None, record)),
            _ => {
                // What has committed may have used any earlier `LET`, so their values are now final.
                ended.extend(self.uncommitted.extract_if(.., |(owner, _)| owner.is_none()).map(|(_, record)| record));
                ended.push(record);
            }
        }
        self.save(ended)
    }

    /// A statement in doubt keeps the mark that it got before it ran.
    pub fn failed(
        &mut self,
        record: StepRecord,
        written: Option<&Arc<Link>>,
        effect: Effect,
        in_doubt: bool,
    ) -> Result<()> {
        if in_doubt {
            return Ok(());
        }
        let mut records = written.map_or_else(Vec::new, |link| self.take(link));
        // Such a statement commits the open transaction before it starts, even if it then fails.
        let committed =
            effect != Effect::Commit && written.is_some_and(|link| commits(effect, link) && !link.in_transaction());
        if !committed {
            records.iter_mut().for_each(|record| record.status = StepStatus::Failed);
        }
        records.push(record);
        self.save(records)
    }

    fn take(&mut self, link: &Arc<Link>) -> Vec<StepRecord> {
        let is_owned =
            |(owner, _): &mut (Option<Arc<Link>>, _)| owner.as_ref().is_some_and(|owner| Arc::ptr_eq(owner, link));
        self.uncommitted.extract_if(.., is_owned).map(|(_, record)| record).collect()
    }

    fn save(&self, records: Vec<StepRecord>) -> Result<()> {
        self.run.filter(|_| !records.is_empty()).map_or(Ok(()), |run| self.journal.save_steps(run, &records))
    }
}

/// Whether a statement commits the link's open transaction, by name or on the side.
fn commits(effect: Effect, link: &Link) -> bool {
    let on_the_side = matches!(effect, Effect::Begin | Effect::Define | Effect::Drop | Effect::Truncate);
    effect == Effect::Commit || (on_the_side && !link.engine().transactional_ddl)
}
