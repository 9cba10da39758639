//! Keeps the journal's steps true. A statement inside a transaction is recorded only when the transaction ends, and
//! one that is not safe to repeat is marked as in doubt before it is sent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::Secrets;
use super::generated_ids::LostIds;
use crate::connector::{Link, Links};
use crate::error::{Error, Kind, Result};
use crate::journal::{Counts, Journal, SaltedDigest, Step, StepId, StepRecord, StepStatus, Verdict, digest};
use crate::plan::Plan;
use crate::syntax::{Binding, Effect, Statement, StatementText, Variables, mask_passwords};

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
    /// The steps at which an earlier process committed rows of a transfer.
    under_way: BTreeSet<u32>,
    pub(super) lost_ids: LostIds,
    /// The task has finished, so a statement that it has gained since must not run.
    only_replays: bool,
    /// See [`crate::journal::Run::records_writes`].
    pub(super) records_writes: bool,
    /// The last step that adds to a file. No rollback undoes it, and it is not safe to repeat.
    appending: Option<u32>,
    /// Finished statements that a rollback would undo, each with its transaction's link. A `LET` has none.
    uncommitted: Vec<(Option<Arc<Link>>, StepRecord)>,
}

impl Recorder {
    pub fn none(journal: &Journal) -> Self {
        let (journal, (task, secrets, earlier, under_way, lost_ids, uncommitted)) =
            (journal.clone(), Default::default());
        Self {
            journal,
            run: None,
            task,
            next_number: 0,
            verdict: None,
            secrets,
            earlier,
            under_way,
            lost_ids,
            only_replays: false,
            records_writes: false,
            appending: None,
            uncommitted,
        }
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
            under_way: journal.steps_under_way(run, task)?,
            ..Self::none(journal)
        })
    }

    /// For a task that finished in this run: its statements are compared with the journal's, and none runs.
    pub fn replaying(journal: &Journal, run: i64, task: &str) -> Result<Self> {
        Ok(Self { only_replays: true, ..Self::new(journal, run, task, None, &BTreeSet::new())? })
    }

    /// A finished statement that was not met again may have moved to another task, where it would run twice.
    pub fn refuse_leftovers(&self) -> Result<()> {
        let left = self.earlier.values().filter(|record| record.status != StepStatus::Failed);
        left.min_by_key(|record| record.id.number).map_or(Ok(()), |StepRecord { line, summary, .. }| {
            Err(refuse(format!("a finished statement was moved or removed; it was at line {line}: {summary}")))
        })
    }

    pub fn may_store(&self, variable: &str) -> bool {
        !self.secrets.contains(variable)
    }

    /// The record of the next statement, as it stands before the statement runs.
    pub fn next(&mut self, text: &StatementText, links: &[Arc<Link>], secrets: &Secrets) -> StepRecord {
        let id = StepId { task: self.task.clone(), number: self.next_number };
        self.next_number += 1;
        let masked = if self.run.is_some() { mask_passwords(text.text()) } else { String::new() };
        let start = secrets.mask(&masked.chars().take(4 * SUMMARY_CHARS).collect::<String>());
        StepRecord {
            id,
            line: text.line(),
            summary: start.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(SUMMARY_CHARS).collect(),
            digest: digest(&masked.replace("\r\n", "\n")),
            links: links.iter().map(|link| (link.name.clone(), link.address())).collect::<BTreeMap<_, _>>(),
            values: BTreeMap::new(),
            status: StepStatus::Failed,
            counts: Counts::default(),
            seconds: 0.0,
            error: None,
            effect: None,
        }
    }

    /// For [`StepRecord::values`]. A secret is left out, unless it may have chosen which rows were moved.
    pub fn values(
        &self,
        text: &StatementText,
        statement: &Statement,
        variables: &dyn Variables,
    ) -> Result<BTreeMap<String, String>> {
        let names = text.variables()?.into_iter().map(|(name, _)| name);
        let value = |name: String| match variables.lookup(&name) {
            Binding::Text(value) => Some((name, SaltedDigest::of(&value).0)),
            _ => None,
        };
        Ok(names.filter(|name| self.may_store(name) || moves_rows(statement)).filter_map(value).collect())
    }

    pub fn step(&self, record: &StepRecord) -> Step {
        match self.run {
            Some(run) => self.journal.step(run, record.id.clone(), self.verdict),
            None => self.journal.unrecorded_step(),
        }
    }

    /// What an earlier process recorded, if it finished this statement. Refuses where going on might do harm.
    pub fn finished_earlier(
        &mut self,
        now: &StepRecord,
        statement: &Statement,
        links: &[Arc<Link>],
        variables: &dyn Variables,
    ) -> Result<Option<StepRecord>> {
        // One that the user says did not commit may be mended, like one that failed.
        let may_have_finished = |record: &StepRecord| match record.status {
            StepStatus::Failed => false,
            StepStatus::InDoubt => self.verdict != Some(Verdict::Repeat),
            StepStatus::Done => true,
        };
        let Some(earlier) = self.earlier.remove(&now.id.number).filter(may_have_finished) else {
            return match self.only_replays {
                true => Err(refuse(format!("a statement was added to task {}, which has finished", self.task))),
                false => self.keep_place(now, moves_rows(statement)).map(|()| None),
            };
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
        let has_changed = |(name, digest): &(&String, &String)| match variables.lookup(name) {
            Binding::Text(value) => !SaltedDigest((*digest).clone()).matches(&value),
            _ => true,
        };
        if let Some((name, _)) = earlier.values.iter().find(has_changed) {
            return Err(refuse(format!("variable {name} had another value when this statement ran")));
        }
        // The transaction has started over, without the view, the locks and the settings that the copy read under.
        let reopened = links.iter().find(|link| link.in_transaction() && moves_rows(statement));
        if let Some(link) =
            reopened.filter(|_| earlier.status == StepStatus::Done && self.verdict != Some(Verdict::Skip))
        {
            let error = Error::failed("cannot resume: these rows were copied out of a transaction that did not commit");
            return Err(
                link.with_link_name(error.with_hint("if the copy is still good, run with --resume --in-doubt skip"))
            );
        }
        match (earlier.status, self.verdict) {
            (StepStatus::InDoubt, None) => Err(Error::failed(
                "cannot resume: it is not known whether this statement committed, and it is not safe to repeat",
            )
            .with_hint("check whether it took effect. If so, add --in-doubt skip; if not, --in-doubt repeat")),
            (StepStatus::InDoubt, Some(Verdict::Skip)) => {
                let done = StepRecord { status: StepStatus::Done, ..earlier };
                self.save(vec![done.clone()]).map(|()| Some(done))
            }
            _ => Ok(Some(earlier)),
        }
    }

    /// Chunks are known by their statement's position. A transfer that had moved, or was now its server's to run,
    /// would start over and double them.
    fn keep_place(&self, record: &StepRecord, is_transfer: bool) -> Result<()> {
        if is_transfer || !self.under_way.contains(&record.id.number) {
            return Ok(());
        }
        Err(Error::usage("cannot resume: a transfer that is partly done stood in this statement's place")
            .with_hint("put it back as it was, and run any repair by itself"))
    }

    /// Marks as in doubt whatever this plan might commit and could not safely do twice.
    pub fn before_running(&mut self, plan: &Plan, record: &StepRecord) -> Result<()> {
        self.keep_place(record, !matches!(plan, Plan::Server(_)))?;
        if self.records_writes && may_write(plan) {
            self.step(record).announce_write(is_atomic(plan))?;
        }
        // `xdb runs` names a statement that is moving rows, even if its process is killed.
        if matches!(plan, Plan::Transfer(_) | Plan::CreateAndFill(_) | Plan::Archive(_)) {
            self.save(vec![record.clone()])?;
        }
        let (link, effect, is_safe_to_repeat) = match plan {
            Plan::Server(server) => (&server.link, server.written.effect(), server.written.is_safe_to_repeat()),
            Plan::Create(creation) => (&creation.link, Effect::Define, creation.table.if_not_exists),
            Plan::CreateAndFill(plan) => (&plan.creation.link, Effect::Define, true),
            Plan::Export(export) if export.destination.options.append => {
                self.appending = Some(record.id.number);
                return self.save(vec![StepRecord { status: StepStatus::InDoubt, ..record.clone() }]);
            }
            _ => return Ok(()),
        };
        let at_stake: Vec<_> = if !link.in_transaction() {
            (!is_safe_to_repeat).then(|| record.clone()).into_iter().collect()
        } else if commits(effect, link) {
            self.pending(link).chain([record.clone()]).collect()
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
        if self.appending == Some(record.id.number) {
            let mut ended = self.take_unowned();
            ended.push(record);
            return self.save(ended);
        }
        // A definition that leaves the transaction open, such as a temporary table's, has committed nothing.
        let may_chain = matches!(effect, Effect::Begin | Effect::Commit);
        let mut ended = written
            .filter(|link| !link.in_transaction() || (may_chain && commits(effect, link)))
            .map_or_else(Vec::new, |link| self.take(link));
        match written {
            Some(link) if link.in_transaction() => {
                if !ended.is_empty() {
                    ended.extend(self.take_unowned());
                }
                self.uncommitted.push((Some(link.clone()), record));
                if commits(effect, link) {
                    ended.extend(self.pending(link).map(|record| StepRecord { status: StepStatus::Failed, ..record }));
                }
            }
            None if links.iter().any(|link| link.in_transaction()) => self.uncommitted.push((None, record)),
            _ => {
                ended.extend(self.take_unowned());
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
        kind: Kind,
        in_doubt: bool,
    ) -> Result<()> {
        if in_doubt {
            return Ok(());
        }
        let Some(link) = written else { return self.save(vec![record]) };
        let has_ended = !link.capabilities().transactional_ddl && !link.in_transaction() && !link.lost_transaction();
        let status = match effect {
            // Such a statement commits the open transaction before it starts, even if it then fails.
            _ if has_ended && effect != Effect::Commit && commits(effect, link) => StepStatus::Done,
            // So may `LOCK TABLES`, `GRANT` or a procedure. A deadlock rolls back.
            Effect::Other if has_ended && kind != Kind::Transient => StepStatus::InDoubt,
            _ => StepStatus::Failed,
        };
        let pending: Vec<_> = self.pending(link).collect();
        let affected = if self.take(link).is_empty() { Vec::new() } else { pending };
        if status == StepStatus::Done && !affected.is_empty() {
            self.take_unowned();
        }
        self.save(affected.into_iter().map(|record| StepRecord { status, ..record }).chain([record]).collect())
    }

    /// The statements that share the fate of this link's transaction.
    fn pending(&self, link: &Arc<Link>) -> impl Iterator<Item = StepRecord> {
        let all = self.uncommitted.iter();
        all.filter(|(owner, _)| owner.as_ref().is_none_or(|owner| Arc::ptr_eq(owner, link))).map(|(_, it)| it.clone())
    }

    /// What has committed may have used any earlier `LET`, so their values are then final.
    fn take_unowned(&mut self) -> Vec<StepRecord> {
        self.uncommitted.extract_if(.., |(owner, _)| owner.is_none()).map(|(_, record)| record).collect()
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

fn refuse(why: String) -> Error {
    Error::usage(format_args!("cannot resume: {why}")).with_hint("without --resume, a new run starts")
}

/// Whether a statement commits the link's open transaction, by name or on the side.
fn commits(effect: Effect, link: &Link) -> bool {
    let on_the_side = matches!(effect, Effect::Begin | Effect::Define | Effect::Drop | Effect::Truncate);
    effect == Effect::Commit || (on_the_side && !link.capabilities().transactional_ddl)
}

/// Making a table that may exist already changes nothing that another run relies on.
fn may_write(plan: &Plan) -> bool {
    match plan {
        Plan::Server(server) => match server.written.effect() {
            Effect::Query | Effect::Inspect | Effect::Session => false,
            Effect::Begin | Effect::Commit | Effect::Rollback | Effect::Savepoint => false,
            Effect::Define => !server.written.is_safe_to_repeat() || server.written.removal().is_some(),
            _ => true,
        },
        Plan::Query(_) | Plan::Verify(_) | Plan::Optimize(_) | Plan::Nothing(_) => false,
        _ => true,
    }
}

/// Whether a failure undoes all that the journal does not show.
fn is_atomic(plan: &Plan) -> bool {
    match plan {
        Plan::Server(server) => !server.written.starts_with(&["CALL", "DO", "BEGIN", "EXECUTE", "DROP"]),
        Plan::Archive(_) | Plan::Export(_) => false,
        _ => true,
    }
}

fn moves_rows(statement: &Statement) -> bool {
    match statement {
        Statement::Insert(_) | Statement::CreateAs(_) | Statement::Archive(_) | Statement::Export { .. } => true,
        Statement::Explain { statement, analyze: true, .. } => moves_rows(statement),
        _ => false,
    }
}
