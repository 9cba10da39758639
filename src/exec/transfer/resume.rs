//! Refuses to resume a transfer whose checkpoints no longer describe its work.

use crate::error::{Error, Result};
use crate::journal::{ChunkState, SaltedDigest, Step, keys};
use crate::plan::{Chunking, Splits, Transfer};

/// The names of the notes that describe the work.
const WORK: &str = "work";
const SOURCE_COLUMNS: &str = "source_columns";
const KEY_ORDERING: &str = "key_ordering";

/// The journal's chunks mean something only for the same rows, cut the same way, going to the same place.
pub fn refuse_changed_work(plan: &Transfer, step: &Step) -> Result<()> {
    let work = work_key(plan);
    let ordering = match &plan.chunking {
        Some(Chunking { splits: Splits::Keys(ranges), .. }) => ranges.ordering(),
        _ => Vec::new(),
    };
    // The query holds its variables' values, so its digest is salted. The first release stored it without salt.
    let is_other_work = |earlier: SaltedDigest| earlier.0 != work && !earlier.matches(&work);
    let names: Vec<_> = plan.source.columns().iter().map(|column| column.name.as_str()).collect();
    let names = names.join("\0");
    // Under `SELECT *`, the same query can come to give its columns in another order.
    let has_other_columns = step.note(SOURCE_COLUMNS)?.is_some_and(|earlier: SaltedDigest| !earlier.matches(&names));
    let change = if has_other_columns || step.note(WORK)?.is_some_and(is_other_work) {
        Some("its query, columns, links or split have changed")
    } else if step.note::<Vec<String>>(KEY_ORDERING)?.is_some_and(|earlier| earlier != ordering) {
        Some("the type or collation of its split key has changed")
    } else {
        None
    };
    if let Some(change) = change {
        if step.chunks()?.iter().any(|chunk| chunk.state != ChunkState::Planned) {
            return Err(Error::usage(format_args!("cannot resume: this statement is partly done, and {change}"))
                .with_hint("undo that change, or delete the copied rows and run it without --resume"));
        }
        step.forget_chunks()?;
    }
    if change.is_some() || !ordering.is_empty() {
        step.save_note(KEY_ORDERING, &ordering)?;
    }
    step.save_note(SOURCE_COLUMNS, &SaltedDigest::of(&names))?;
    step.save_note(WORK, &SaltedDigest::of(&work))
}

fn work_key(plan: &Transfer) -> String {
    let split = plan.chunking.as_ref().map(|chunking| match &chunking.splits {
        Splits::Keys(ranges) => ranges.names(),
        Splits::Fixed(_) => "fixed".to_owned(),
        Splits::Single(_) => "stream".to_owned(),
    });
    let query = plan.source.server().map(|server| server.read.sql.as_str());
    let addresses: Vec<_> = plan.source.links.iter().chain([&plan.target.link]).map(|link| link.address()).collect();
    let write = &plan.target.write;
    keys::transfer_work(split.as_deref(), query, &addresses, write.table.path.parts(), &write.columns)
}

/// A query that cannot be split has to start again from its first row, although some of its rows are committed.
pub async fn refuse_unsafe_restart(plan: &Transfer) -> Result<()> {
    if plan.reads_destination().await? {
        return Err(Error::failed(
            "cannot resume: this query reads the table that it writes, and part of its rows are there already",
        )
        .with_hint("delete those rows and start a new run. Compute a value such as max(id) first, with LET"));
    }
    if !plan.target.is_idempotent() {
        return Err(Error::failed(
            "cannot resume: part of this query's rows were committed, and it cannot be split to find the rest",
        )
        .with_hint("if the destination has a unique key, add OPTIONS (on_conflict = 'ignore') to skip the rows that are there. \
             Otherwise delete those rows, and start a new run"));
    }
    Ok(())
}
