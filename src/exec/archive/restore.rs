//! Runs `RESTORE`. Each group of families is written, read back and compared in one transaction, so the application never
//! sees half of one, nor a row that a trigger has changed. Running it again skips what is there.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;

use super::relatives::{ChildReader, KeyReader, Relatives};
use super::restore_rows::RowRestorer;
use super::run::{lock_pairs, recover};
use crate::connector::lake::{LakeTable, MarkerKind};
use crate::connector::{BlockFile, Filters, RowSink, Transaction};
use crate::error::Result;
use crate::exec::context::Context;
use crate::exec::destination::check_written_columns;
use crate::exec::retry::retrying;
use crate::exec::throttle::Throttle;
use crate::journal::Counts;
use crate::plan::{Archive, Restore, Tie};
use crate::value::Batch;
use crate::value::checksum::RowChecksum;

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
    context.meter.turn_advice_off();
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
    for group in 0..groups.ends.len() {
        let blocks = groups.blocks_of(group);
        throttle.await_turn(groups.ends[group].1, 0, context).await?;
        let shared = std::sync::Mutex::new(&mut groups.blocks);
        let counts = retrying(context, || restore_group(plan, &shared, blocks.clone(), context)).await?;
        context.meter.advance(counts.rows_read);
        context.meter.commit(counts);
        throttle.sleep_between_chunks(context).await?;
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

async fn restore_group(
    plan: &Restore,
    roots: &std::sync::Mutex<&mut BlockFile>,
    blocks: std::ops::Range<usize>,
    context: &Context,
) -> Result<Counts> {
    let mut relatives = Relatives::new(&plan.members, usize::MAX);
    for block in blocks {
        let batch = crate::sync::lock(roots).batch(block)?;
        relatives.roots().rows(batch).await?;
    }
    relatives.gather_children(&mut ArchivedChildren(plan)).await?;
    let mut connection = plan.members[0].destination.link.main().await?;
    connection.control(Transaction::Begin).await?;
    let writing = async {
        let mut counts = Counts::default();
        let mut parts = relatives.into_parts();
        while let Some((member, rows)) = parts.next()? {
            let member = &plan.members[member];
            for (cells, rows) in by_known_cells(member, &rows, context) {
                counts += RowRestorer::new(member, cells).restore(&rows, &mut connection).await?;
            }
            check_written_columns(&mut connection, &member.target).await?;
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

struct ArchivedChildren<'a>(&'a Restore);

#[async_trait]
impl ChildReader for ArchivedChildren<'_> {
    async fn read_children(&mut self, member: usize, tie: &Tie, parents: &Batch, out: &mut dyn RowSink) -> Result<()> {
        let side = &self.0.members[member].source;
        let mut connection = side.link.main().await?;
        if side.link.capabilities().filters == Filters::AnyColumn {
            for predicate in side.predicates_for(&tie.cells, parents)? {
                connection.read(&side.read_tied(&predicate, false), out).await?;
            }
            return Ok(());
        }
        let columns: Vec<_> = tie.cells.iter().map(|cell| side.read.columns[*cell].clone()).collect();
        let all: Vec<_> = (0..columns.len()).collect();
        let [mut of_parent, of_child] = KeyReader::pair([&columns, &side.read.columns], [&all, &tie.cells]);
        let wanted = (0..parents.len()).map(|row| of_parent.read(parents, row)).collect();
        connection.read(&side.read, &mut Sieve { reader: of_child, wanted, out }).await
    }
}

/// Passes on the children of some parents, from a server that cannot search by their tie.
struct Sieve<'a> {
    reader: KeyReader,
    wanted: HashSet<RowChecksum>,
    out: &'a mut dyn RowSink,
}

#[async_trait]
impl RowSink for Sieve<'_> {
    async fn rows(&mut self, batch: Batch) -> Result<()> {
        let children =
            batch.select_rows((0..batch.len()).filter(|row| self.wanted.contains(&self.reader.read(&batch, *row))));
        self.out.rows(children).await
    }
}
