//! Records each statement in the journal. A statement inside a transaction is recorded when the transaction
//! ends, and one that is not safe to repeat is marked as in doubt before it is sent.
//!
//! This file gathers the facts and writes the records. `recovery` makes the decisions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::generated_ids::LostIds;
use super::recovery::{self, AfterFailure, Failure, InDoubt, LinkFacts, Refusal, Resume, StatementFacts, Success};
use crate::connector::{Link, Links};
use crate::error::{Error, Result};
use crate::journal::{
    Counts, Journal, Run, SaltedDigest, StatementId, StatementRecord, StatementState, Step, Verdict, digest,
};
use crate::plan::Plan;
use crate::plan::replication::Goal;
use crate::session::classify::{ends_transaction, executed, is_read_only, may_have_chunks};
use crate::session::{Outcome, Session};
use crate::syntax::{Binding, Effect, Statement, StatementText, Variables, mask_passwords};

const SUMMARY_CHARS: usize = 60;

/// Records the statements of one task, or those outside any task.
pub struct Recorder {
    journal: Journal,
    /// With `None`, nothing is recorded.
    run: Option<i64>,
    task: String,
    next_number: u32,
    verdict: Option<Verdict>,
    /// The names of the variables that are never stored.
    secrets: BTreeSet<String>,
    /// The records of earlier processes that this one has not reached yet, by position.
    earlier: HashMap<u32, StatementRecord>,
    /// The positions at which an earlier process may have committed chunks of a transfer.
    statements_with_chunks: BTreeSet<u32>,
    pub(super) lost_ids: LostIds,
    task_is_finished: bool,
    /// See [`Run::records_writes`].
    records_writes: bool,
    /// The last statement that appends to a file. No rollback undoes it, and it is not safe to repeat.
    appending_statement: Option<u32>,
    pending: Vec<PendingStatement>,
}

/// A finished statement that a rollback would undo.
struct PendingStatement {
    /// The link of its transaction. A statement without one, such as `LET`, belongs to every open transaction.
    link: Option<Arc<Link>>,
    record: StatementRecord,
}

impl PendingStatement {
    fn is_on(&self, link: &Arc<Link>) -> bool {
        self.link.as_ref().is_some_and(|own| Arc::ptr_eq(own, link))
    }
}

impl Recorder {
    pub(super) fn disabled(journal: &Journal) -> Self {
        Self {
            journal: journal.clone(),
            run: None,
            task: String::new(),
            next_number: 0,
            verdict: None,
            secrets: BTreeSet::new(),
            earlier: HashMap::new(),
            statements_with_chunks: BTreeSet::new(),
            lost_ids: LostIds::default(),
            task_is_finished: false,
            records_writes: false,
            appending_statement: None,
            pending: Vec::new(),
        }
    }

    pub(super) fn new(
        journal: &Journal,
        run: &Run,
        task: &str,
        verdict: Option<Verdict>,
        secrets: &BTreeSet<String>,
    ) -> Result<Self> {
        let loaded = Self::load(journal, run.id, task)?;
        Ok(Self { verdict, secrets: secrets.clone(), records_writes: run.records_writes, ..loaded })
    }

    /// The statements of a finished task are compared with the journal's records, and none of them runs.
    pub fn for_finished_task(journal: &Journal, run: i64, task: &str) -> Result<Self> {
        Ok(Self { task_is_finished: true, ..Self::load(journal, run, task)? })
    }

    fn load(journal: &Journal, run: i64, task: &str) -> Result<Self> {
        let earlier = journal.statements(run)?.into_iter().filter(|record| record.id.task == task);
        Ok(Self {
            run: Some(run),
            task: task.to_owned(),
            earlier: earlier.map(|record| (record.id.number, record)).collect(),
            statements_with_chunks: journal.statements_with_chunks(run, task)?,
            ..Self::disabled(journal)
        })
    }

    /// Call it after the last statement. It fails if a statement that an earlier process finished was not met again.
    pub(super) fn check_none_missing(&self) -> Result<()> {
        let missing = self.earlier.values().filter(|record| record.status != StatementState::Failed);
        match missing.min_by_key(|record| record.id.number) {
            Some(record) => Err(Refusal::Missing { line: record.line, summary: record.summary.clone() }.into()),
            None => Ok(()),
        }
    }

    pub(super) fn may_store(&self, variable: &str) -> bool {
        !self.secrets.contains(variable)
    }

    /// The record of the next statement, as it stands before the statement runs.
    pub(super) fn next_record(
        &mut self,
        text: &StatementText,
        statement: &Statement,
        links: &[Arc<Link>],
        session: &Session,
    ) -> Result<StatementRecord> {
        let id = StatementId { task: self.task.clone(), number: self.next_number };
        self.next_number += 1;
        let masked = if self.run.is_some() { mask_passwords(text.text()) } else { String::new() };
        let start = session.secrets.mask(&masked.chars().take(4 * SUMMARY_CHARS).collect::<String>());
        let mut values = BTreeMap::new();
        for (name, _) in text.variables()? {
            // Even the digest of a secret is left out, unless the secret may have chosen which rows were moved.
            if (self.may_store(&name) || may_have_chunks(executed(statement)))
                && let Binding::Text(value) = session.variables.lookup(&name)
            {
                values.insert(name, SaltedDigest::of(&value).0);
            }
        }
        Ok(StatementRecord {
            id,
            line: text.line(),
            summary: start.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(SUMMARY_CHARS).collect(),
            digest: digest(&masked.replace("\r\n", "\n")),
            links: links.iter().map(|link| (link.name.clone(), link.address())).collect(),
            values,
            status: StatementState::Failed,
            counts: Counts::default(),
            seconds: 0.0,
            error: None,
            effect: None,
        })
    }

    pub(super) fn step(&self, record: &StatementRecord) -> Step {
        match self.run {
            Some(run) => self.journal.step(run, record.id.clone(), self.verdict),
            None => self.journal.unrecorded_step(),
        }
    }

    /// The earlier process's record if the statement is to be skipped, and `None` if it is to run.
    pub(super) fn finished_earlier(
        &mut self,
        current: &StatementRecord,
        statement: &Statement,
        links: &[Arc<Link>],
        variables: &dyn Variables,
    ) -> Result<Option<StatementRecord>> {
        let earlier = self.earlier.remove(&current.id.number);
        let open_link = links.iter().find(|link| link.in_transaction());
        let decision = recovery::on_resume(StatementFacts {
            recorded: earlier.as_ref().map(|earlier| earlier.status),
            difference: earlier.as_ref().and_then(|earlier| find_difference(earlier, current, variables)),
            verdict: self.verdict,
            finished_task: self.task_is_finished.then(|| self.task.clone()),
            has_chunks: self.statements_with_chunks.contains(&current.id.number),
            moves_rows: may_have_chunks(executed(statement)),
            in_transaction: open_link.is_some(),
        });
        match (decision, open_link) {
            (Resume::Run, _) => Ok(None),
            (Resume::Skip, _) => Ok(earlier),
            (Resume::SkipAndMarkDone, _) => {
                let done = earlier.map(|record| StatementRecord { status: StatementState::Done, ..record });
                self.save(done.as_slice())?;
                Ok(done)
            }
            (Resume::Refuse(refusal @ Refusal::CopiedInLostTransaction), Some(link)) => {
                Err(link.with_link_name(Error::from(refusal)))
            }
            (Resume::Refuse(refusal), _) => Err(refusal.into()),
        }
    }

    /// Marks as in doubt whatever this plan might commit and could not safely do twice.
    pub(super) fn before_running(&mut self, plan: &Plan, record: &StatementRecord) -> Result<()> {
        // Only the plan shows that a server would run the statement alone, with no regard for its chunks.
        if matches!(plan, Plan::Server(_)) && self.statements_with_chunks.contains(&record.id.number) {
            return Err(Refusal::TransferReplaced.into());
        }
        if self.records_writes && may_write(plan) {
            self.step(record).announce_write(is_atomic(plan))?;
        }
        // With this record, `xdb runs` can name a statement that is filling a table, even if its process is killed.
        let is_chunked_change = matches!(plan, Plan::Change(change) if change.chunk_rows.is_some());
        if is_chunked_change
            || matches!(
                plan,
                Plan::Transfer(_)
                    | Plan::CreateAndFill(_)
                    | Plan::Archive(_)
                    | Plan::Restore(_)
                    | Plan::CopyDatabase(_)
                    | Plan::Sync(_)
                    | Plan::Replication(_)
            )
        {
            self.save(std::slice::from_ref(record))?;
        }
        let (link, effect, is_safe_to_repeat) = match plan {
            Plan::Server(server) => (&server.link, server.written.effect(), server.written.is_safe_to_repeat()),
            Plan::Change(change) if change.chunk_rows.is_none() => {
                (&change.target.link, change.written.effect(), false)
            }
            Plan::Create(creation) => (&creation.link, Effect::Define, creation.table.if_not_exists),
            Plan::CreateAndFill(plan) => (&plan.creation.link, Effect::Define, true),
            Plan::Export(export) if export.destination.options.append => {
                self.appending_statement = Some(record.id.number);
                return self.save(&with_status(vec![record.clone()], StatementState::InDoubt));
            }
            _ => return Ok(()),
        };
        let mut in_doubt = match recovery::on_start(effect, is_safe_to_repeat, link_facts(link)) {
            InDoubt::Nothing => return Ok(()),
            InDoubt::Statement => Vec::new(),
            InDoubt::Transaction => self.transaction_records(link),
        };
        in_doubt.push(record.clone());
        self.save(&with_status(in_doubt, StatementState::InDoubt))
    }

    /// `written` is the link that the statement may have changed.
    pub(super) fn succeeded(
        &mut self,
        mut record: StatementRecord,
        written: Option<&Arc<Link>>,
        effect: Effect,
        links: &Links,
    ) -> Result<()> {
        record.status = StatementState::Done;
        if self.appending_statement == Some(record.id.number) {
            return self.save_done(Vec::new(), record);
        }
        let any_link_in_transaction = links.iter().any(|link| link.in_transaction());
        let decision = recovery::on_success(effect, written.map(|link| link_facts(link)), any_link_in_transaction);
        let mut records = match written {
            Some(link) if matches!(decision, Success::Done | Success::Chained) => self.take_pending_on(link),
            _ => Vec::new(),
        };
        if decision == Success::Done {
            return self.save_done(records, record);
        }
        if !records.is_empty() {
            records.extend(self.take_pending_without_link());
        }
        self.pending.push(PendingStatement { link: written.cloned(), record });
        if matches!(decision, Success::Chained | Success::PendingNotCommitted)
            && let Some(link) = written
        {
            // These were marked as in doubt. As failed statements, they run again if the open transaction is lost.
            records.extend(with_status(self.transaction_records(link), StatementState::Failed));
        }
        self.save(&records)
    }

    pub(super) fn failed(
        &mut self,
        record: StatementRecord,
        written: Option<&Arc<Link>>,
        failure: Failure,
    ) -> Result<()> {
        let status = match recovery::on_failure(failure, written.map(|link| link_facts(link))) {
            AfterFailure::KeepMarks => return Ok(()),
            AfterFailure::Failed { transaction } => transaction,
        };
        let mut records = Vec::new();
        if let Some(link) = written
            && self.pending.iter().any(|pending| pending.is_on(link))
        {
            records = with_status(self.transaction_records(link), status);
            self.take_pending_on(link);
            if status == StatementState::Done {
                self.take_pending_without_link();
            }
        }
        records.push(record);
        self.save(&records)
    }

    /// A verbatim script has one record, which is for `xdb runs`: its run is never resumed.
    pub(super) fn record_verbatim(
        &mut self,
        name: &str,
        link: &Link,
        outcome: &Outcome,
        result: &Result<()>,
    ) -> Result<()> {
        let id = StatementId { task: self.task.clone(), number: self.next_number };
        self.next_number += 1;
        self.save(&[StatementRecord {
            id,
            line: 1,
            summary: format!("verbatim script {name}"),
            digest: digest(name),
            links: [(link.name.clone(), link.address())].into(),
            values: BTreeMap::new(),
            status: if result.is_ok() { StatementState::Done } else { StatementState::Failed },
            counts: outcome.counts,
            seconds: outcome.seconds,
            error: result.as_ref().err().map(Error::to_string),
            effect: None,
        }])
    }

    /// The pending statements that commit or roll back with this link's transaction.
    fn transaction_records(&self, link: &Arc<Link>) -> Vec<StatementRecord> {
        let affected = self.pending.iter().filter(|pending| pending.link.is_none() || pending.is_on(link));
        affected.map(|pending| pending.record.clone()).collect()
    }

    fn take_pending_on(&mut self, link: &Arc<Link>) -> Vec<StatementRecord> {
        self.pending.extract_if(.., |pending| pending.is_on(link)).map(|pending| pending.record).collect()
    }

    fn take_pending_without_link(&mut self) -> Vec<StatementRecord> {
        self.pending.extract_if(.., |pending| pending.link.is_none()).map(|pending| pending.record).collect()
    }

    /// Committed work may have used any earlier `LET`, so those values become final with it.
    fn save_done(&mut self, mut transaction: Vec<StatementRecord>, last: StatementRecord) -> Result<()> {
        transaction.extend(self.take_pending_without_link());
        transaction.push(last);
        self.save(&transaction)
    }

    fn save(&self, records: &[StatementRecord]) -> Result<()> {
        match self.run {
            Some(run) if !records.is_empty() => self.journal.save_statements(run, records),
            _ => Ok(()),
        }
    }
}

fn with_status(records: Vec<StatementRecord>, status: StatementState) -> Vec<StatementRecord> {
    records.into_iter().map(|record| StatementRecord { status, ..record }).collect()
}

fn link_facts(link: &Link) -> LinkFacts {
    LinkFacts {
        in_transaction: link.in_transaction(),
        lost_transaction: link.lost_transaction(),
        transactional_ddl: link.capabilities().transactional_ddl,
    }
}

/// The first way in which a statement differs from what an earlier process recorded at its position.
fn find_difference(earlier: &StatementRecord, current: &StatementRecord, variables: &dyn Variables) -> Option<Refusal> {
    if earlier.digest != current.digest {
        return Some(Refusal::Edited { line: earlier.line, summary: earlier.summary.clone() });
    }
    for (link, address) in &earlier.links {
        if current.links.get(link) != Some(address) {
            return Some(Refusal::LinkChanged { link: link.clone(), old_address: address.clone() });
        }
    }
    for (name, digest) in &earlier.values {
        if !matches!(variables.lookup(name), Binding::Text(value) if SaltedDigest(digest.clone()).matches(&value)) {
            return Some(Refusal::VariableChanged(name.clone()));
        }
    }
    None
}

/// Whether the plan may change what another run relies on. `CREATE TABLE IF NOT EXISTS` and the like do not.
fn may_write(plan: &Plan) -> bool {
    match plan {
        Plan::Server(server) => match server.written.effect() {
            Effect::Begin | Effect::Savepoint => false,
            Effect::Define => !server.written.is_safe_to_repeat() || server.written.removal().is_some(),
            effect => !is_read_only(effect) && !ends_transaction(effect),
        },
        Plan::Query(_) | Plan::Verify(_) | Plan::VerifyDatabase(_) | Plan::Optimize(_) | Plan::Nothing(_) => false,
        // It goes on from the state in its destination, however often it runs.
        Plan::Replication(plan) if plan.goal != Goal::Drop => false,
        _ => true,
    }
}

/// Whether a failure of the plan leaves no change behind, other than the chunks that the journal shows.
fn is_atomic(plan: &Plan) -> bool {
    match plan {
        Plan::Server(server) => !server.written.starts_with(&["CALL", "DO", "BEGIN", "EXECUTE", "DROP"]),
        Plan::Archive(_)
        | Plan::Restore(_)
        | Plan::Export(_)
        | Plan::CopyDatabase(_)
        | Plan::Sync(_)
        | Plan::Replication(_) => false,
        _ => true,
    }
}
