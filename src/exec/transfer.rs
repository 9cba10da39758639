//! Runs a transfer: in one transaction here, or in chunks next door.

use std::sync::Arc;

use super::commit::{commit, doubt_if_irreversible, settle};
use super::intake::Shared;
use super::pace::Pace;
use super::pump::{Pumped, pump};
use super::queue::Queue;
use super::rejects::Rejects;
use super::{Context, chunked};
use crate::connector::{Lease, Link, ReadOptions, Spool, Transaction};
use crate::error::{Error, Kind, Result};
use crate::journal::{ChunkState, SaltedDigest, keys};
use crate::plan::{Chunking, Splits, Target, Transfer};

const WHOLE_TRANSFER: u8 = 0;

pub async fn transfer(mut plan: Transfer, context: &Context) -> Result<()> {
    plan.notices.iter().for_each(|notice| context.notice(notice));
    refuse_changed_work(&plan, context)?;
    if !plan.target.link.driver().transactions && plan.keeps_rows_apart {
        plan.target.write.options.unset_nulls |= context.stop.or(was_empty(&plan, context)).await?;
    }
    let pace = Pace::new(&plan.options, plan.replica.as_ref());
    let shared = Shared {
        context: Context { stop: context.stop.child(), ..context.clone() },
        pace,
        rejects: Rejects::new(&plan.options)?,
    };
    context.meter.start(plan.estimated_rows);
    let plan = Arc::new(plan);
    let outcome = match &plan.chunking {
        Some(_) => chunked::run(plan.clone(), Arc::new(shared)).await,
        None => in_one_transaction(&plan, &shared).await,
    };
    let Target { link, write, .. } = &plan.target;
    let is_undone = link.driver().transactions && write.table.transactional;
    if outcome.as_ref().is_err_and(|error| error.kind() != Kind::OutOfTime) && !is_undone {
        context.meter.note_uncommitted_writes();
    }
    outcome
}

/// The journal's chunks mean something only for the same rows, cut the same way, going to the same place.
fn refuse_changed_work(plan: &Transfer, context: &Context) -> Result<()> {
    let cut = plan.chunking.as_ref().map(|chunking| match &chunking.splits {
        Splits::Keys(ranges) => ranges.names(),
        Splits::Fixed(_) => "fixed".to_owned(),
        Splits::Single(_) => "stream".to_owned(),
    });
    let query = plan.source.server().map(|server| server.read.sql.as_str());
    let places: Vec<_> = plan.source.links.iter().chain([&plan.target.link]).map(|link| link.address()).collect();
    let write = &plan.target.write;
    let work = keys::transfer_work(cut.as_deref(), query, &places, write.table.path.parts(), &write.columns);
    let ordering = match &plan.chunking {
        Some(Chunking { splits: Splits::Keys(ranges), .. }) => ranges.ordering(),
        _ => Vec::new(),
    };
    // The query holds its variables' values, so its digest is salted. The first release stored it as it is.
    let is_other_work = |earlier: SaltedDigest| earlier.0 != work && !earlier.matches(&work);
    let names: Vec<_> = plan.source.columns().iter().map(|column| column.name.as_str()).collect();
    let names = names.join("\0");
    // Under `SELECT *`, the same query can come to give its columns in another order.
    let has_other_columns = context.step.note("source_columns")?.is_some_and(|it: SaltedDigest| !it.matches(&names));
    let change = if has_other_columns || context.step.note("work")?.is_some_and(is_other_work) {
        Some("its query, columns, links or split have changed")
    } else if context.step.note::<Vec<String>>("key_ordering")?.is_some_and(|earlier| earlier != ordering) {
        Some("the type or collation of its split key has changed")
    } else {
        None
    };
    if let Some(change) = change {
        if context.step.chunks()?.iter().any(|chunk| chunk.state != ChunkState::Planned) {
            return Err(Error::usage(format_args!("cannot resume: this statement is partly done, and {change}"))
                .with_hint("undo that change, or take the copied rows out and run it without --resume"));
        }
        context.step.forget_chunks()?;
    }
    if change.is_some() || !ordering.is_empty() {
        context.step.save_note("key_ordering", &ordering)?;
    }
    context.step.save_note("source_columns", &SaltedDigest::of(&names))?;
    context.step.save_note("work", &SaltedDigest::of(&work))
}

/// Decided once: a resumed statement finds its own rows there.
async fn was_empty(plan: &Transfer, context: &Context) -> Result<bool> {
    if let Some(was_empty) = context.step.note("destination_was_empty")? {
        return Ok(was_empty);
    }
    let (link, table) = (&plan.target.link, &plan.target.write.table);
    let key = link.dialect().quote_names(table.column_names(&table.primary_key));
    let sql = format!("SELECT {key} FROM {} LIMIT 1", table.path.quoted(&link.dialect()));
    let options = ReadOptions { consistency: plan.options.read_consistency.clone(), ..ReadOptions::default() };
    // Writing the NULLs is always right, so a table that cannot be read counts as one with rows.
    let is_empty = link.main().await?.query(&sql, &options).await.is_ok_and(|(_, rows)| rows.is_empty());
    context.step.save_note("destination_was_empty", &is_empty)?;
    Ok(is_empty)
}

/// Starts reading the whole source.
pub(super) async fn fetch(plan: &Arc<Transfer>, context: &Context) -> Result<Queue> {
    if plan.must_spool() {
        let mut spool = Spool::new()?;
        context.stop.or(plan.source.read(&mut spool)).await?;
        return Queue::from_spool(spool, context);
    }
    let plan = plan.clone();
    Ok(Queue::fill(context, |mut feed| async move { plan.source.read(&mut feed).await }))
}

async fn in_one_transaction(plan: &Arc<Transfer>, shared: &Shared) -> Result<()> {
    let (context, target) = (&shared.context, &plan.target);
    let mut chunk = context.step.chunks()?.pop().unwrap_or_default();
    settle(&mut chunk, &target.link, target, context).await?;
    if chunk.state == ChunkState::Done {
        context.meter.inherit(chunk.counts);
        return Ok(());
    }
    shared.pace.before_chunk(true, context).await?;
    // The reader has the link's own connection, so a writer on the same link needs another.
    let is_shared = plan.source.links.iter().any(|link| Arc::ptr_eq(link, &target.link)) && !plan.must_spool();
    let link = if is_shared { target.link.fork() } else { target.link.clone() };
    let queue = fetch(plan, context).await?;
    if link.in_transaction() {
        return in_users_transaction(queue, &link, plan, shared).await;
    }
    let mut writer = context.stop.or(link.main()).await?;
    context.stop.or(writer.control(Transaction::Begin)).await?;
    doubt_if_irreversible(&mut chunk, target, context)?;
    let pumped = match write_all(queue, &mut writer, plan, shared).await {
        Ok(pumped) => pumped,
        Err(error) => {
            // If this fails, the lease ends the connection, which rolls back too.
            let _ = writer.control(Transaction::Rollback).await;
            return Err(error);
        }
    };
    let Err(error) = commit(writer, pumped, &mut chunk, target, shared).await else { return Ok(()) };
    if error.kind() != Kind::Disconnected {
        return Err(error);
    }
    settle(&mut chunk, &link, target, context).await?;
    if chunk.state != ChunkState::Done {
        return Err(error.context("at the commit"));
    }
    context.notice("the connection was lost at the commit, but the destination shows that it went through");
    context.meter.commit(chunk.counts);
    Ok(())
}

/// A savepoint keeps the statement all or nothing. The user's `COMMIT` is what the journal records.
async fn in_users_transaction(queue: Queue, link: &Arc<Link>, plan: &Transfer, shared: &Shared) -> Result<()> {
    let mut writer = link.main().await?;
    writer.control(Transaction::Savepoint(WHOLE_TRANSFER)).await?;
    match write_all(queue, &mut writer, plan, shared).await {
        Ok(mut pumped) => {
            shared.rejects.keep(&mut pumped.rejected)?;
            writer.control(Transaction::Release(WHOLE_TRANSFER)).await?;
            shared.context.meter.commit(pumped.counts);
            Ok(())
        }
        Err(error) => {
            if writer.control(Transaction::RollbackTo(WHOLE_TRANSFER)).await.is_err() {
                writer.abandon();
            }
            Err(error)
        }
    }
}

async fn write_all(queue: Queue, writer: &mut Lease, plan: &Transfer, shared: &Shared) -> Result<Pumped> {
    let writing = async {
        let mut pumped = pump(queue, writer, &plan.target, shared, 0).await?;
        if let Err(error) = shared.rejects.check_total(pumped.counts) {
            shared.rejects.keep(&mut pumped.rejected)?;
            return Err(error);
        }
        shared.context.stop.or(writer.finish_write(&plan.target.write)).await?;
        Ok(pumped)
    };
    shared.pace.within_runtime(writing).await.map_err(|error| match error.kind() {
        Kind::OutOfTime => {
            error.with_hint("the one transaction was rolled back; with chunk_rows, finished chunks stay")
        }
        _ => error,
    })
}
