//! Commits a chunk so that, whatever happens, a later look can tell whether it went through: the journal hears of
//! the intent first, with the key of a row that only this commit can have put in the destination.

use std::sync::Arc;

use super::destination::{has_row, key_predicate};
use super::intake::Shared;
use super::pump::Pumped;
use super::{Context, retry};
use crate::connector::{Lease, Link, Transaction};
use crate::error::{Error, Kind, Result};
use crate::journal::{Chunk, ChunkState, Verdict};
use crate::plan::Target;

/// In a table without transactions each row commits as it is written, so the doubt starts before the first.
pub fn doubt_if_irreversible(chunk: &mut Chunk, target: &Target, context: &Context) -> Result<()> {
    if target.write.table.transactional || target.is_repeatable() {
        return Ok(());
    }
    chunk.state = ChunkState::Committing { witness: None };
    context.step.save_chunk(chunk)
}

/// After an error, the chunk's state says whether it is in doubt.
pub async fn commit(
    mut writer: Lease,
    mut pumped: Pumped,
    chunk: &mut Chunk,
    target: &Target,
    shared: &Shared,
) -> Result<()> {
    let context = &shared.context;
    shared.rejects.keep(&mut pumped.rejected)?;
    chunk.counts = pumped.counts;
    if !target.is_repeatable() {
        let witness = pumped.witness.filter(|_| target.leaves_witness()).and_then(|key| key_predicate(&key, target));
        context
            .step
            .save_chunk(&Chunk { state: ChunkState::Committing { witness: witness.clone() }, ..chunk.clone() })?;
        chunk.state = ChunkState::Committing { witness };
    }
    if let Err(error) = writer.control(Transaction::Commit).await {
        context.meter.retreat(chunk.counts.rows_read);
        if error.kind() != Kind::Disconnected {
            chunk.state = ChunkState::Planned;
            context.step.save_chunk(chunk)?;
        }
        return Err(error);
    }
    context.meter.commit(chunk.counts);
    chunk.state = ChunkState::Done;
    context.step.save_chunk(chunk)
}

/// Turns a chunk in doubt into one that is done or still to do, by looking at the destination through `link`.
pub async fn settle(chunk: &mut Chunk, link: &Arc<Link>, target: &Target, context: &Context) -> Result<()> {
    let ChunkState::Committing { witness } = &chunk.state else { return Ok(()) };
    let committed = match (witness, context.step.verdict) {
        _ if chunk.counts.rows_written == 0 && target.write.table.transactional => true,
        (Some(witness), _) => retry::retrying(context, || is_present(witness, link, target)).await?,
        (None, Some(verdict)) => verdict == Verdict::Skip,
        (None, None) => {
            let rows = chunk
                .predicate
                .as_ref()
                .map_or("the rows".to_owned(), |predicate| format!("the rows where {predicate}"));
            let error = Error::failed(format_args!(
                "it is not known whether {rows} were committed, and no unique key of {} can show it",
                target.write.table.path
            ));
            return Err(link.with_link_name(
                error.with_hint("look, then run with --resume --in-doubt skip, or --in-doubt repeat"),
            ));
        }
    };
    chunk.state = if committed { ChunkState::Done } else { ChunkState::Planned };
    context.step.save_chunk(chunk)
}

async fn is_present(witness: &str, link: &Arc<Link>, target: &Target) -> Result<bool> {
    // The old connection's commit might still be on its way. If the server could not be asked to end it, it is down
    // or cut off; should that commit land after all, the unique key stops the repeat.
    let _ = link.await_killed_connections().await;
    has_row(witness, link, target).await
}
