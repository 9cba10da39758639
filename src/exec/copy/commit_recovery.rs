//! Commits a chunk, and recovers a commit whose answer was lost.
//!
//! Before a commit, the journal gets a checkpoint with the keys of a few of the chunk's rows. After a crash or a lost
//! connection, looking for those rows in the destination shows whether the commit went through.
//! The decisions are pure functions, and the functions after them only gather facts and act.

use super::job::Commits;
use crate::connector::ALL_ROWS;
use crate::error::{Error, Kind, Result};
use crate::exec::context::Context;
use crate::exec::destination::{Destination, Guarantees, WriteTransaction};
use crate::exec::retry::retrying;
use crate::journal::{Chunk, ChunkState, Verdict};

/// An error names this many of the chunks that are in doubt.
const MAX_CHUNKS_NAMED: usize = 8;

/// The facts about an attempt that failed.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub kind: Kind,
    pub commits: Commits,
    /// See [`Guarantees::is_nested`].
    pub is_nested: bool,
    pub reached_commit: bool,
    /// The journal says that the chunk is in doubt, or done.
    pub has_checkpoint: bool,
    /// The attempt was optimistic, and `max_errors` allows rejected rows.
    pub may_bisect: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextStep {
    Fail,
    RetryBisecting,
    /// Find out whether the chunk committed. If it did not, retry it where the error and the statement allow that.
    Recover,
}

pub fn next_step(failure: Failure) -> NextStep {
    let is_outcome_unknown = failure.kind == Kind::Disconnected;
    match failure.commits {
        Commits::Once if is_outcome_unknown && failure.reached_commit && !failure.is_nested => NextStep::Recover,
        Commits::Once => NextStep::Fail,
        Commits::PerChunk if failure.has_checkpoint && !is_outcome_unknown => NextStep::Fail,
        Commits::PerChunk if failure.kind == Kind::BadRow && failure.may_bisect => NextStep::RetryBisecting,
        Commits::PerChunk => NextStep::Recover,
    }
}

/// The facts about a chunk that is in doubt.
#[derive(Clone, Copy, Debug)]
struct Doubt {
    /// The chunk wrote no row, in a destination where that means that it changed nothing.
    is_empty: bool,
    /// Whether the probe keys are in the destination. It is `None` if only some are, or if there is no way to look.
    probe_found: Option<bool>,
    verdict: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Resolution {
    Committed,
    NotCommitted,
    AskUser,
}

/// What the destination shows counts for more than what the user says.
fn resolve_in_doubt(doubt: Doubt) -> Resolution {
    match (doubt.probe_found, doubt.verdict) {
        _ if doubt.is_empty => Resolution::Committed,
        (Some(true), _) | (None, Some(Verdict::Skip)) => Resolution::Committed,
        (Some(false), _) | (None, Some(Verdict::Repeat)) => Resolution::NotCommitted,
        (None, None) => Resolution::AskUser,
    }
}

/// If the destination can neither roll back nor take a row twice, marks the chunk as in doubt before it is written.
pub fn checkpoint_before_write(chunk: &mut Chunk, guarantees: Guarantees, context: &Context) -> Result<()> {
    if guarantees.can_write_twice() || guarantees.is_nested {
        return Ok(());
    }
    chunk.state = ChunkState::Committing { probe_keys: Vec::new() };
    context.step.save_chunk(chunk)
}

/// After an error, the chunk's state says whether it is in doubt.
pub async fn commit(
    transaction: Box<dyn WriteTransaction + '_>,
    written_keys: &[String],
    chunk: &mut Chunk,
    guarantees: Guarantees,
    context: &Context,
) -> Result<()> {
    // Inside the user's transaction, the journal records the user's own COMMIT instead.
    let step = if guarantees.is_nested { &context.unrecorded().step } else { &context.step };
    if !guarantees.is_idempotent {
        let probe_keys = if guarantees.key_proves_commit { written_keys.to_vec() } else { Vec::new() };
        let committing = Chunk { state: ChunkState::Committing { probe_keys }, ..chunk.clone() };
        step.save_chunk(&committing)?;
        *chunk = committing;
    }
    if let Err(error) = transaction.commit().await {
        context.meter.retreat(chunk.counts.rows_read);
        // A refused commit leaves nothing behind, unless the table stored each row as it came.
        if error.kind() != Kind::Disconnected && guarantees.can_write_twice() {
            chunk.state = ChunkState::Planned;
            step.save_chunk(chunk)?;
        }
        return Err(error);
    }
    context.meter.commit(chunk.counts);
    chunk.state = ChunkState::Done;
    step.save_chunk(chunk)
}

/// Returns the chunks that earlier processes of this run left in the journal, each either done or still to do.
pub async fn recover_earlier_chunks(destination: &dyn Destination, context: &Context) -> Result<Vec<Chunk>> {
    let mut chunks = context.step.chunks()?;
    for chunk in &mut chunks {
        try_to_resolve(chunk, context.step.verdict, destination, context).await?;
    }
    refuse_in_doubt(&chunks, destination)?;
    Ok(chunks)
}

/// Turns a chunk of this process into one that is done or still to do. The user's `--in-doubt` was given before this
/// doubt arose, so it does not apply.
pub async fn recover_chunk(chunk: &mut Chunk, destination: &dyn Destination, context: &Context) -> Result<()> {
    try_to_resolve(chunk, None, destination, context).await?;
    refuse_in_doubt(std::slice::from_ref(chunk), destination)
}

async fn try_to_resolve(
    chunk: &mut Chunk,
    verdict: Option<Verdict>,
    destination: &dyn Destination,
    context: &Context,
) -> Result<()> {
    let ChunkState::Committing { probe_keys } = &chunk.state else { return Ok(()) };
    let is_empty = chunk.counts.rows_written == 0 && destination.guarantees().can_roll_back();
    let probe_found = if is_empty || probe_keys.is_empty() {
        None
    } else {
        retrying(context, || destination.was_committed(probe_keys)).await?
    };
    chunk.state = match resolve_in_doubt(Doubt { is_empty, probe_found, verdict }) {
        Resolution::Committed => ChunkState::Done,
        Resolution::NotCommitted => ChunkState::Planned,
        Resolution::AskUser => return Ok(()),
    };
    context.step.save_chunk(chunk)
}

/// One answer from the user covers every chunk that is in doubt, so the error names them all.
fn refuse_in_doubt(chunks: &[Chunk], destination: &dyn Destination) -> Result<()> {
    let in_doubt: Vec<_> = chunks.iter().filter(|chunk| matches!(chunk.state, ChunkState::Committing { .. })).collect();
    if in_doubt.is_empty() {
        return Ok(());
    }
    let predicates = in_doubt.iter().filter_map(|chunk| chunk.predicate.as_deref());
    let predicates: Vec<_> = predicates.filter(|predicate| *predicate != ALL_ROWS).collect();
    let mut rows = "the rows".to_owned();
    if !predicates.is_empty() {
        rows += &format!(" where {}", predicates[..predicates.len().min(MAX_CHUNKS_NAMED)].join(", and those where "));
    }
    if predicates.len() > MAX_CHUNKS_NAMED {
        rows += &format!(", and those of {} more chunks,", predicates.len() - MAX_CHUNKS_NAMED);
    }
    let name = destination.name();
    let error = Error::failed(format_args!(
        "it is not known whether {rows} were committed, and the keys in {name} do not show it"
    ));
    let hint = format!(
        "check whether the rows are in {name}. If so, run with --resume --in-doubt skip; if not, with --resume \
         --in-doubt repeat"
    );
    Err(destination.with_link_name(error.with_hint(destination.in_doubt_hint().unwrap_or(&hint))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_in_doubt_is_resolved_by_evidence_first() {
        use Resolution::{AskUser, Committed, NotCommitted};
        use Verdict::{Repeat, Skip};
        for (is_empty, probe_found, verdict, expected) in [
            (true, None, None, Committed),
            (true, None, Some(Repeat), Committed),
            (false, Some(true), None, Committed),
            (false, Some(true), Some(Repeat), Committed),
            (false, Some(false), None, NotCommitted),
            (false, Some(false), Some(Skip), NotCommitted),
            (false, None, Some(Skip), Committed),
            (false, None, Some(Repeat), NotCommitted),
            (false, None, None, AskUser),
        ] {
            let doubt = Doubt { is_empty, probe_found, verdict };
            assert_eq!(resolve_in_doubt(doubt), expected, "{doubt:?}");
        }
    }

    #[test]
    fn a_failed_attempt_is_repeated_only_where_that_is_safe() {
        use Kind::{BadRow, Disconnected, Failed, Interrupted, Transient};
        use NextStep::{Fail, Recover, RetryBisecting};
        let chunk = Failure {
            kind: Failed,
            commits: Commits::PerChunk,
            is_nested: false,
            reached_commit: false,
            has_checkpoint: false,
            may_bisect: false,
        };
        let whole = Failure { commits: Commits::Once, ..chunk };
        for (failure, expected) in [
            (Failure { kind: Transient, ..chunk }, Recover),
            (Failure { kind: Disconnected, ..chunk }, Recover),
            (Failure { kind: Disconnected, reached_commit: true, has_checkpoint: true, ..chunk }, Recover),
            (Failure { kind: BadRow, may_bisect: true, ..chunk }, RetryBisecting),
            // Part of the chunk may be in a table that cannot roll back.
            (Failure { kind: Transient, has_checkpoint: true, ..chunk }, Fail),
            (Failure { kind: BadRow, has_checkpoint: true, may_bisect: true, ..chunk }, Fail),
            (Failure { kind: Interrupted(2), reached_commit: true, has_checkpoint: true, ..chunk }, Fail),
            (Failure { kind: Transient, ..whole }, Fail),
            (Failure { kind: Disconnected, ..whole }, Fail),
            (Failure { kind: Transient, reached_commit: true, ..whole }, Fail),
            (Failure { kind: Disconnected, reached_commit: true, has_checkpoint: true, ..whole }, Recover),
            (Failure { kind: Disconnected, reached_commit: true, is_nested: true, ..whole }, Fail),
        ] {
            assert_eq!(next_step(failure), expected, "{failure:?}");
        }
    }
}
