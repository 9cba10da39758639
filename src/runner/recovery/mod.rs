//! The decisions that make a run safe to resume. Each is a pure function from facts to a decision.
//!
//! | Question | Function |
//! |---|---|
//! | Which run does `--resume` continue? | [`choose_run`], [`on_newer_run`] |
//! | Is this statement skipped, run or refused? | [`on_resume`] |
//! | Which statements are in doubt while it runs? | [`on_start`] |
//! | Which statements are done, failed or in doubt afterwards? | [`on_success`], [`on_failure`] |
//!
//! The chunks inside one statement are recovered by its operator, in `exec`.

mod refusal;
#[cfg(test)]
mod tests;

pub use refusal::{Refusal, START_OVER_HINT};

use crate::error::Kind;
use crate::journal::{StatementState, Verdict};
use crate::session::classify::commits_implicitly;
use crate::syntax::Effect;

/// What the journal shows of one run of a job.
#[derive(Clone, Copy, Debug)]
pub struct RunFacts {
    pub is_unfinished: bool,
    /// The journal proves that the run left every table as it found it.
    pub changed_nothing: bool,
    /// The run committed some chunks of a transfer, and not all.
    pub has_partial_copy: bool,
}

/// Picks from the runs of one day, newest first. It takes the newest if that is unfinished. But if the newer runs
/// changed nothing, an older run with a partial copy comes first.
pub fn choose_run(runs: &[RunFacts]) -> Option<usize> {
    if let Some(at) = runs.iter().position(|run| !run.changed_nothing)
        && runs[at].is_unfinished
        && runs[at].has_partial_copy
    {
        return Some(at);
    }
    runs.first()?.is_unfinished.then_some(0)
}

#[derive(Debug, PartialEq)]
pub enum NewerRun {
    /// Otherwise the next `--resume` would take it, and copy the same rows again.
    Abandon,
    /// It may have written the rows that the resumed run is about to write.
    Warn,
    Ignore,
}

/// Decides about a run that started after the one being resumed.
pub fn on_newer_run(run: RunFacts, is_same_day: bool) -> NewerRun {
    if !run.changed_nothing {
        NewerRun::Warn
    } else if run.is_unfinished && is_same_day {
        NewerRun::Abandon
    } else {
        NewerRun::Ignore
    }
}

/// What is known of a statement before it is planned.
#[derive(Clone, Debug, Default)]
pub struct StatementFacts {
    /// What an earlier process recorded at this position of the script.
    pub recorded: Option<StatementState>,
    /// How the statement, its links or its variables differ from that record.
    pub difference: Option<Refusal>,
    /// From `--in-doubt`.
    pub verdict: Option<Verdict>,
    /// The name of the statement's task, if that has already finished in this run.
    pub finished_task: Option<String>,
    /// An earlier process may have committed chunks at this position.
    pub has_chunks: bool,
    pub moves_rows: bool,
    /// One of the statement's links has a transaction open.
    pub in_transaction: bool,
}

#[derive(Debug, PartialEq)]
pub enum Resume {
    Run,
    Skip,
    /// It was in doubt, and the user says that it committed.
    SkipAndMarkDone,
    Refuse(Refusal),
}

pub fn on_resume(facts: StatementFacts) -> Resume {
    let may_have_finished = match facts.recorded {
        None | Some(StatementState::Failed) => false,
        // If the user says that it did not commit, it counts as failed, and so it may have been edited.
        Some(StatementState::InDoubt) => facts.verdict != Some(Verdict::Repeat),
        Some(StatementState::Done) => true,
    };
    if !may_have_finished {
        return if let Some(task) = facts.finished_task {
            Resume::Refuse(Refusal::AddedToFinishedTask(task))
        } else if facts.has_chunks && !facts.moves_rows {
            Resume::Refuse(Refusal::TransferReplaced)
        } else {
            Resume::Run
        };
    }
    if let Some(difference) = facts.difference {
        return Resume::Refuse(difference);
    }
    let user_says_skip = facts.verdict == Some(Verdict::Skip);
    match facts.recorded {
        Some(StatementState::InDoubt) if user_says_skip => Resume::SkipAndMarkDone,
        Some(StatementState::InDoubt) => Resume::Refuse(Refusal::InDoubt),
        // The transaction has started over, without the snapshot, the locks and the settings that the copy relied on.
        _ if facts.moves_rows && facts.in_transaction && !user_says_skip => {
            Resume::Refuse(Refusal::CopiedInLostTransaction)
        }
        _ => Resume::Skip,
    }
}

/// The state of the link that a statement writes to.
#[derive(Clone, Copy, Debug)]
pub struct LinkFacts {
    pub in_transaction: bool,
    /// The connection broke while a transaction was open.
    pub lost_transaction: bool,
    pub transactional_ddl: bool,
}

impl LinkFacts {
    /// Whether such a statement commits an open transaction, explicitly or implicitly.
    fn is_committed_by(self, effect: Effect) -> bool {
        effect == Effect::Commit || (!self.transactional_ddl && commits_implicitly(effect))
    }
}

/// The statements to mark as in doubt before a statement is sent, in case its answer never arrives.
#[derive(Debug, PartialEq)]
pub enum InDoubt {
    Nothing,
    Statement,
    /// The statement, and the earlier statements of its transaction.
    Transaction,
}

pub fn on_start(effect: Effect, is_safe_to_repeat: bool, link: LinkFacts) -> InDoubt {
    if link.in_transaction && link.is_committed_by(effect) {
        InDoubt::Transaction
    } else if link.in_transaction || is_safe_to_repeat {
        InDoubt::Nothing
    } else {
        InDoubt::Statement
    }
}

#[derive(Debug, PartialEq)]
pub enum Success {
    /// The statement is done, and so is any transaction that its link had open.
    Done,
    /// The statement is recorded when the open transaction ends.
    Pending,
    /// The same, for DDL that was expected to commit and did not, such as that of a temporary table. The transaction
    /// loses its in-doubt marks.
    PendingNotCommitted,
    /// The statement committed one transaction, which is done, and is the first statement of the next.
    Chained,
}

/// `link` is the written link after the statement, if there is one.
pub fn on_success(effect: Effect, link: Option<LinkFacts>, any_link_in_transaction: bool) -> Success {
    match link {
        // A `LET` may have read rows that a rollback would undo.
        None if any_link_in_transaction => Success::Pending,
        None => Success::Done,
        Some(link) if !link.in_transaction => Success::Done,
        Some(link) if !link.is_committed_by(effect) => Success::Pending,
        Some(_) if matches!(effect, Effect::Begin | Effect::Commit) => Success::Chained,
        Some(_) => Success::PendingNotCommitted,
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub effect: Effect,
    pub kind: Kind,
    /// The statement was sent, and xdb did not see how it ended.
    pub is_unanswered: bool,
}

#[derive(Debug, PartialEq)]
pub enum AfterFailure {
    /// The outcome is unknown, so the marks from [`on_start`] stay as they are.
    KeepMarks,
    /// The statement failed. Any earlier statements of its link's transaction get this status.
    Failed { transaction: StatementState },
}

/// `link` is the written link after the failure, if there is one.
pub fn on_failure(failure: Failure, link: Option<LinkFacts>) -> AfterFailure {
    let Failure { effect, kind, is_unanswered } = failure;
    if is_unanswered || (kind == Kind::Disconnected && effect == Effect::Define) {
        return AfterFailure::KeepMarks;
    }
    let server_ended_it =
        link.is_some_and(|link| !link.transactional_ddl && !link.in_transaction && !link.lost_transaction);
    let transaction = if server_ended_it && commits_implicitly(effect) {
        // Such a statement commits the open transaction before it starts, even if it then fails.
        StatementState::Done
    } else if server_ended_it && effect == Effect::Other && kind != Kind::Transient {
        // `LOCK TABLES`, `GRANT` or a procedure may have done the same. A deadlock always rolls back.
        StatementState::InDoubt
    } else {
        StatementState::Failed
    };
    AfterFailure::Failed { transaction }
}
