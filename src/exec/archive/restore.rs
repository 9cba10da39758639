//! Runs `RESTORE`. Each group of families is written, read back and compared in one transaction, so the application never
//! sees half of one, nor a row that a trigger has changed. Running it again skips what is there.

use std::collections::BTreeMap;
use std::time::Instant;

use super::archived_children::ArchivedChildren;
use super::relatives::{Relatives, has_children};
use super::restore_rows::RowRestorer;
use super::run::{lock_pairs, recover};
use crate::connector::lake::{LakeTable, MarkerKind};
use crate::connector::{BlockFile, RowSink, Transaction};
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::destination::check_written_columns;
use crate::exec::retry::retrying;
use crate::exec::throttle::Throttle;
use crate::journal::Counts;
use crate::plan::{Archive, Restore};
use crate::value::Batch;

const DEFAULT_GROUP_ROWS: u64 = 10_000;

pub async fn restore(plan: &Restore, context: &Context) -> Result<()> {
    let _locks =
        lock_pairs(plan.pairs.iter().zip(plan.members.iter().map(|it| [&*it.destination, &it.source])), context)?;
    if was_archive_interrupted(plan, context).await? {
        let family = plan
            .recovery
            .as_ref()
            .map_err(|error| error.clone().context("an interrupted ARCHIVE has to be recovered first"))?;
        recover(family, context).await?;
    }
    plan.members.iter().flat_map(|member| &member.notices).for_each(|notice| context.notice(notice));
    let root = &plan.members[0];
    let throttle = Throttle::new(&root.options, None);
    context.meter.turn_general_advice_off();
    context.meter.start(None);
    let read_roots = || async {
        let mut roots = BlockFile::default();
        root.source.link.main().await?.read(&plan.roots, &mut roots).await.map(|()| roots)
    };
    let mut roots = retrying(context, read_roots).await?;
    // A row may refer to any other of its table, so they are put in order all together.
    let group_rows =
        if root.ties.is_empty() { root.options.chunk_rows.unwrap_or(DEFAULT_GROUP_ROWS) as usize } else { usize::MAX };
    let mut groups = Groups::of(&mut roots, group_rows)?;
    let mut written = vec![0; plan.members.len()];
    for group in 0..groups.ends.len() {
        let blocks = groups.blocks_of(group);
        throttle.await_turn(groups.ends[group].1, 0, context).await?;
        let shared = std::sync::Mutex::new(&mut groups.blocks);
        let started = Instant::now();
        let counts = retrying(context, || restore_group(plan, &shared, blocks.clone(), context)).await?;
        context.meter.note_write(root.target.speed_advice, started.elapsed());
        for (counts, written) in counts.into_iter().zip(&mut written) {
            *written += counts.rows_written;
            context.meter.advance(counts.rows_read);
            context.meter.commit(counts);
        }
        throttle.sleep_between_chunks(context).await?;
    }
    if plan.members.len() > 1 {
        let count = |(member, rows): (&Archive, u64)| format!("{rows} of {}", member.destination.table.path.name);
        let counts: Vec<_> = plan.members.iter().zip(written).map(count).collect();
        context.notice(format!("rows restored: {}", counts.join(", ")));
    }
    for member in plan.members.iter().filter(|_| context.meter.committed().rows_written > 0) {
        retrying(context, || async { member.destination.link.main().await?.finish_write(&member.target.write).await })
            .await?;
    }
    Ok(())
}

async fn was_archive_interrupted(plan: &Restore, context: &Context) -> Result<bool> {
    let journal = &context.step.journal;
    let parts = journal.family_parts()?;
    for (member, pair) in plan.members.iter().zip(&plan.pairs) {
        if journal.pending_chunk(pair)?.is_some() || parts.iter().any(|part| part.pair == *pair) {
            return Ok(true);
        }
        if let Some(store) = member.source.link.file_store() {
            let listing =
                retrying(context, || async { LakeTable::open(&store, &member.source.table.path).await?.list().await });
            if listing.await?.of_kind(MarkerKind::Archive).next().is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The first table's rows, cut into the groups that commit together.
struct Groups {
    blocks: BlockFile,
    /// For each group, the block after its last, and its number of rows.
    ends: Vec<(usize, usize)>,
}

impl Groups {
    fn of(roots: &mut BlockFile, group_rows: usize) -> Result<Self> {
        let mut groups = Self { blocks: BlockFile::default(), ends: Vec::new() };
        for block in 0..roots.len() {
            for batch in roots.batch(block)?.split(group_rows) {
                let end = groups.blocks.push_batch(&batch)? + 1;
                match groups.ends.last_mut() {
                    Some(last) if last.1 + batch.len() <= group_rows => *last = (end, last.1 + batch.len()),
                    _ => groups.ends.push((end, batch.len())),
                }
            }
        }
        Ok(groups)
    }

    fn blocks_of(&self, group: usize) -> std::ops::Range<usize> {
        group.checked_sub(1).map_or(0, |before| self.ends[before].0)..self.ends[group].0
    }
}

/// Returns the counts of each member.
async fn restore_group(
    plan: &Restore,
    roots: &std::sync::Mutex<&mut BlockFile>,
    blocks: std::ops::Range<usize>,
    context: &Context,
) -> Result<Vec<Counts>> {
    let mut relatives = Relatives::new(&plan.members, usize::MAX);
    for block in blocks {
        let batch = crate::sync::lock(roots).batch(block)?;
        relatives.roots().rows(batch).await?;
    }
    relatives.gather_children(&mut ArchivedChildren(plan)).await?;
    let mut connection = plan.members[0].destination.link.main().await?;
    connection.control(Transaction::Begin).await?;
    let writing = async {
        let mut counts = vec![Counts::default(); plan.members.len()];
        let (mut parents, mut blocks) = (Vec::new(), BlockFile::default());
        let mut parts = relatives.into_parts();
        while let Some((position, rows)) = parts.next()? {
            let member = &plan.members[position];
            for (cells, rows) in by_known_cells(member, &rows, context) {
                counts[position] += RowRestorer::new(member, cells.clone()).restore(&rows, &mut connection).await?;
                if has_children(&plan.members, position) {
                    parents.push((member, cells, blocks.push_batch(&rows)?));
                }
            }
            check_written_columns(&mut connection, &member.target).await?;
        }
        // A child's trigger may change its parent, as one that keeps a total does.
        for (member, cells, block) in parents {
            RowRestorer::new(member, cells).check(&blocks.batch(block)?, &plan.members, &mut connection).await?;
        }
        Ok(counts)
    };
    match writing.await {
        Ok(counts) => connection.control(Transaction::Commit).await.map(|()| counts),
        Err(error) => {
            // If the rollback fails, the lease ends the connection, which rolls back too.
            let _ = connection.control(Transaction::Rollback).await;
            Err(error)
        }
    }
}

/// A row that was archived before its table gained a `NOT NULL` column has NULL there, and gets the column's default.
fn by_known_cells(plan: &Archive, rows: &Batch, context: &Context) -> BTreeMap<Vec<usize>, Batch> {
    let side = &plan.destination;
    let column = |cell: usize| &side.table.columns[side.columns[cell]];
    let has_default =
        |cell: usize| !column(cell).column.nullable && column(cell).default.is_some() && !side.key.contains(&cell);
    let mut groups = BTreeMap::<_, Batch>::new();
    for row in 0..rows.len() {
        let is_unknown = |cell: usize| rows.get(row, cell).is_null() && (has_default(cell) || column(cell).generated);
        let cells = (0..rows.width()).filter(|cell| !is_unknown(*cell)).collect();
        groups.entry(cells).or_insert_with(|| Batch::new(rows.width())).push_row(rows.row(row));
    }
    if let Some(cell) =
        (0..rows.width()).find(|cell| has_default(*cell) && groups.keys().any(|it: &Vec<_>| !it.contains(cell)))
    {
        let name = &column(cell).column.name;
        context.notice(format!(
            "some archived rows have no value for column {name} of {}, so they get its default",
            side.table.path
        ));
    }
    groups
}
