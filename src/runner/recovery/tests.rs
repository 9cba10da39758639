use StatementState::{Done, Failed};
use Verdict::{Repeat, Skip};

use super::*;

const DOUBTFUL: StatementState = StatementState::InDoubt;
const UPDATE: Effect = Effect::Update { has_where: true };

/// A link such as MySQL, whose DDL commits.
const IDLE: LinkFacts = LinkFacts { in_transaction: false, lost_transaction: false, transactional_ddl: false };
const OPEN: LinkFacts = LinkFacts { in_transaction: true, ..IDLE };
const LOST: LinkFacts = LinkFacts { lost_transaction: true, ..IDLE };
/// A link such as PostgreSQL, whose DDL does not.
const IDLE_DDL: LinkFacts = LinkFacts { transactional_ddl: true, ..IDLE };
const OPEN_DDL: LinkFacts = LinkFacts { transactional_ddl: true, ..OPEN };

const FINISHED: RunFacts = RunFacts { is_unfinished: false, changed_nothing: false, has_partial_copy: false };
const UNFINISHED: RunFacts = RunFacts { is_unfinished: true, ..FINISHED };
const PARTIAL: RunFacts = RunFacts { has_partial_copy: true, ..UNFINISHED };
const HARMLESS: RunFacts = RunFacts { changed_nothing: true, ..UNFINISHED };
const ABANDONED_HARMLESS: RunFacts = RunFacts { changed_nothing: true, ..FINISHED };

#[test]
fn resume_takes_the_newest_run_unless_that_hides_a_partial_copy() {
    let cases: [(&[RunFacts], _); 10] = [
        (&[], None),
        (&[FINISHED], None),
        (&[UNFINISHED], Some(0)),
        (&[HARMLESS], Some(0)),
        (&[FINISHED, PARTIAL], None),
        (&[UNFINISHED, PARTIAL], Some(0)),
        (&[HARMLESS, HARMLESS, PARTIAL], Some(2)),
        (&[ABANDONED_HARMLESS, PARTIAL], Some(1)),
        (&[HARMLESS, UNFINISHED], Some(0)),
        (&[HARMLESS, FINISHED, PARTIAL], Some(0)),
    ];
    for (runs, chosen) in cases {
        assert_eq!(choose_run(runs), chosen, "{runs:?}");
    }
}

#[test]
fn a_newer_run_is_abandoned_only_if_it_changed_nothing_on_the_same_day() {
    for (run, is_same_day, decision) in [
        (HARMLESS, true, NewerRun::Abandon),
        (HARMLESS, false, NewerRun::Ignore),
        (ABANDONED_HARMLESS, true, NewerRun::Ignore),
        (UNFINISHED, true, NewerRun::Warn),
        (FINISHED, false, NewerRun::Warn),
    ] {
        assert_eq!(on_newer_run(run, is_same_day), decision, "{run:?} {is_same_day}");
    }
}

#[test]
fn a_statement_is_skipped_run_or_refused() {
    let new = StatementFacts::default;
    let recorded = |status, verdict| StatementFacts { recorded: Some(status), verdict, ..new() };
    let task = || "load".to_owned();
    let change = || Refusal::VariableChanged("day".to_owned());
    let changed = |status, verdict| StatementFacts { difference: Some(change()), ..recorded(status, verdict) };
    let copy_in_transaction =
        |verdict| StatementFacts { moves_rows: true, in_transaction: true, ..recorded(Done, verdict) };
    for (facts, decision) in [
        (new(), Resume::Run),
        (recorded(Failed, None), Resume::Run),
        (recorded(Failed, Some(Skip)), Resume::Run),
        (recorded(Done, None), Resume::Skip),
        (recorded(Done, Some(Repeat)), Resume::Skip),
        (recorded(DOUBTFUL, None), Resume::Refuse(Refusal::InDoubt)),
        (recorded(DOUBTFUL, Some(Skip)), Resume::SkipAndMarkDone),
        (recorded(DOUBTFUL, Some(Repeat)), Resume::Run),
        (changed(Failed, None), Resume::Run),
        (changed(DOUBTFUL, Some(Repeat)), Resume::Run),
        (changed(DOUBTFUL, Some(Skip)), Resume::Refuse(change())),
        (changed(Done, Some(Skip)), Resume::Refuse(change())),
        (StatementFacts { finished_task: Some(task()), ..new() }, Resume::Refuse(Refusal::AddedToFinishedTask(task()))),
        (StatementFacts { finished_task: Some(task()), ..recorded(Done, None) }, Resume::Skip),
        (StatementFacts { has_chunks: true, ..recorded(Failed, None) }, Resume::Refuse(Refusal::TransferReplaced)),
        (StatementFacts { has_chunks: true, moves_rows: true, ..recorded(Failed, None) }, Resume::Run),
        (StatementFacts { in_transaction: true, ..recorded(Done, None) }, Resume::Skip),
        (copy_in_transaction(None), Resume::Refuse(Refusal::CopiedInLostTransaction)),
        (copy_in_transaction(Some(Repeat)), Resume::Refuse(Refusal::CopiedInLostTransaction)),
        (copy_in_transaction(Some(Skip)), Resume::Skip),
    ] {
        assert_eq!(on_resume(facts.clone()), decision, "{facts:?}");
    }
}

#[test]
fn whatever_may_commit_and_cannot_be_repeated_is_in_doubt_while_it_runs() {
    for (effect, is_safe_to_repeat, link, in_doubt) in [
        (UPDATE, false, IDLE, InDoubt::Statement),
        (Effect::Truncate, true, IDLE, InDoubt::Nothing),
        (Effect::Commit, true, IDLE, InDoubt::Nothing),
        (UPDATE, false, OPEN, InDoubt::Nothing),
        (Effect::Rollback, true, OPEN, InDoubt::Nothing),
        (Effect::Commit, true, OPEN_DDL, InDoubt::Transaction),
        (Effect::Begin, true, OPEN, InDoubt::Transaction),
        (Effect::Define, true, OPEN, InDoubt::Transaction),
        (Effect::Define, false, OPEN_DDL, InDoubt::Nothing),
    ] {
        assert_eq!(on_start(effect, is_safe_to_repeat, link), in_doubt, "{effect:?} {link:?}");
    }
}

#[test]
fn a_statement_that_succeeds_is_done_only_once_its_transaction_has_ended() {
    for (effect, link, any_link_in_transaction, decision) in [
        (Effect::Query, None, false, Success::Done),
        (Effect::Query, None, true, Success::Pending),
        (UPDATE, Some(IDLE), true, Success::Done),
        (Effect::Commit, Some(IDLE), false, Success::Done),
        (Effect::Rollback, Some(IDLE), false, Success::Done),
        (UPDATE, Some(OPEN), true, Success::Pending),
        (Effect::Define, Some(OPEN_DDL), true, Success::Pending),
        (Effect::Begin, Some(OPEN_DDL), true, Success::Pending),
        (Effect::Define, Some(OPEN), true, Success::PendingNotCommitted),
        (Effect::Begin, Some(OPEN), true, Success::Chained),
        (Effect::Commit, Some(OPEN_DDL), true, Success::Chained),
    ] {
        assert_eq!(on_success(effect, link, any_link_in_transaction), decision, "{effect:?} {link:?}");
    }
}

#[test]
fn a_failure_decides_the_status_of_its_transaction() {
    let failed = |transaction| AfterFailure::Failed { transaction };
    for (effect, kind, link, decision) in [
        (Effect::Query, Kind::Failed, None, failed(Failed)),
        (UPDATE, Kind::Failed, Some(OPEN), failed(Failed)),
        (Effect::Commit, Kind::Failed, Some(IDLE), failed(Failed)),
        (Effect::Define, Kind::Failed, Some(IDLE), failed(Done)),
        (Effect::Define, Kind::Failed, Some(OPEN), failed(Failed)),
        (Effect::Define, Kind::Failed, Some(IDLE_DDL), failed(Failed)),
        (Effect::Drop, Kind::Failed, Some(LOST), failed(Failed)),
        (Effect::Define, Kind::Disconnected, Some(IDLE_DDL), AfterFailure::KeepMarks),
        (Effect::Other, Kind::Failed, Some(IDLE), failed(DOUBTFUL)),
        (Effect::Other, Kind::Transient, Some(IDLE), failed(Failed)),
        (Effect::Other, Kind::Failed, Some(IDLE_DDL), failed(Failed)),
    ] {
        let failure = Failure { effect, kind, is_unanswered: false };
        assert_eq!(on_failure(failure, link), decision, "{failure:?} {link:?}");
        assert_eq!(on_failure(Failure { is_unanswered: true, ..failure }, link), AfterFailure::KeepMarks);
    }
}
