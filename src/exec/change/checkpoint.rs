//! How far a chunked `UPDATE` or `DELETE` has come. The journal has two chunks for it: all that is done, and the one
//! whose commit may be under way.

use crate::error::{Error, Result};
use crate::journal::{Chunk, ChunkState, Counts, SaltedDigest, Step, Verdict};

const WORK: &str = "work";
const DONE: u32 = 0;
const COMMITTING: u32 = 1;

/// The last key that is dealt with. An empty list comes after every key.
pub type Position = Vec<String>;

pub struct Checkpoint<'a> {
    step: &'a Step,
    done: Chunk,
}

#[derive(Debug, PartialEq)]
enum Resume {
    Continue,
    /// The user says that the chunk in doubt committed.
    ContinueAfterChunk,
    /// Deleting a row twice does no harm, so a `DELETE` can always start again.
    StartAgain,
    RefuseChangedWork,
    RefuseInDoubt,
}

fn decide(
    is_delete: bool,
    has_progress: bool,
    is_same_work: bool,
    is_in_doubt: bool,
    verdict: Option<Verdict>,
) -> Resume {
    match verdict {
        _ if !is_same_work && (is_delete || !(has_progress || is_in_doubt)) => Resume::StartAgain,
        _ if !is_same_work => Resume::RefuseChangedWork,
        _ if !is_in_doubt || is_delete => Resume::Continue,
        Some(Verdict::Repeat) => Resume::Continue,
        Some(Verdict::Skip) => Resume::ContinueAfterChunk,
        None => Resume::RefuseInDoubt,
    }
}

pub fn in_doubt(keys: &str) -> Error {
    Error::failed(format_args!("the chunk of the UPDATE {keys} is in doubt: xdb does not know whether it committed"))
        .with_hint("look at those rows. Then use --resume with --in-doubt skip if they are changed, or --in-doubt repeat if not")
}

impl<'a> Checkpoint<'a> {
    /// `work` names the statement, its table and the order of its key.
    pub fn open(step: &'a Step, work: &str, is_delete: bool) -> Result<Self> {
        let chunks = step.chunks()?;
        let find = |number| chunks.iter().find(|chunk| chunk.number == number && chunk.state != ChunkState::Planned);
        let is_same_work = step.note::<SaltedDigest>(WORK)?.is_none_or(|earlier| earlier.matches(work));
        let mut checkpoint = Self { step, done: find(DONE).cloned().unwrap_or_default() };
        match (
            decide(is_delete, find(DONE).is_some(), is_same_work, find(COMMITTING).is_some(), step.verdict),
            find(COMMITTING),
        ) {
            (Resume::RefuseChangedWork, _) => {
                let error = Error::usage(
                    "cannot resume: this UPDATE is partly done, and its text, its table or its key has changed",
                );
                return Err(error
                    .with_hint("undo that change, or start a new run whose WHERE leaves out the rows that are done"));
            }
            (Resume::RefuseInDoubt, Some(chunk)) => {
                return Err(in_doubt(chunk.predicate.as_deref().unwrap_or_default()));
            }
            (Resume::ContinueAfterChunk, Some(chunk)) => {
                checkpoint.committed(chunk.upper_bound.clone().unwrap_or_default(), chunk.counts)?;
            }
            (Resume::StartAgain, _) => {
                checkpoint.done = Chunk::default();
                step.forget_chunks()?;
            }
            (_, Some(_)) => checkpoint.did_not_commit()?,
            (_, None) => {}
        }
        step.save_note(WORK, &SaltedDigest::of(work))?;
        Ok(checkpoint)
    }

    pub fn position(&self) -> Option<Position> {
        self.done.upper_bound.clone()
    }

    pub fn counts(&self) -> Counts {
        self.done.counts
    }

    /// `keys` tells the user which rows the chunk has.
    pub fn may_commit(&self, keys: &str, position: &Position, counts: Counts) -> Result<()> {
        let state = ChunkState::Committing { probe_keys: Vec::new() };
        let upper_bound = Some(position.clone());
        self.step.save_chunk(&Chunk {
            number: COMMITTING,
            predicate: Some(keys.to_owned()),
            upper_bound,
            state,
            counts,
        })
    }

    pub fn did_not_commit(&self) -> Result<()> {
        self.step.save_chunk(&Chunk { number: COMMITTING, ..Chunk::default() })
    }

    pub fn committed(&mut self, position: Position, counts: Counts) -> Result<()> {
        self.done.state = ChunkState::Done;
        self.done.upper_bound = Some(position);
        self.done.counts += counts;
        self.step.save_chunks(&[self.done.clone(), Chunk { number: COMMITTING, ..Chunk::default() }])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_never_repeats_or_skips_a_chunk_unasked() {
        use Resume::*;
        let [delete, update] = [true, false];
        // A statement, whether it has progress, the same work, a chunk in doubt, and the user's verdict.
        for (facts, expected) in [
            ((update, true, true, false, None), Continue),
            ((update, true, true, false, Some(Verdict::Skip)), Continue),
            ((update, true, true, true, None), RefuseInDoubt),
            ((update, false, true, true, Some(Verdict::Repeat)), Continue),
            ((update, false, true, true, Some(Verdict::Skip)), ContinueAfterChunk),
            ((update, true, false, false, None), RefuseChangedWork),
            ((update, false, false, true, Some(Verdict::Skip)), RefuseChangedWork),
            ((update, false, false, false, None), StartAgain),
            ((delete, true, false, false, None), StartAgain),
            ((delete, true, true, false, None), Continue),
        ] {
            assert_eq!(decide(facts.0, facts.1, facts.2, facts.3, facts.4), expected, "{facts:?}");
        }
    }
}
