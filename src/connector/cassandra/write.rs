//! Sends rows as concurrent UNLOGGED batches, each to a node that holds all of its rows.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use scylla::errors::ExecutionError;
use scylla::statement::Consistency;
use scylla::statement::batch::{Batch as CqlBatch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use tokio::task::JoinSet;

use super::bind::{Attempt, BoundRow, bind};
use super::clock;
use super::cluster::{Cluster, consistency};
use super::encoded_row::EncodedRow;
use super::failure::{self, Retries};
use super::write_layout::{WriteLayout, WriteStatement};
use crate::connector::{RowSource, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};

/// The server refuses 50 KiB by default, and measures rows in its own way.
const BATCH_BYTES: usize = 36_000;
const BATCH_ROWS: usize = 100;
/// This limits the batches that are still filling, of which a large cluster has many.
const MAX_WAITING_BYTES: usize = 4 << 20;
/// A request takes one more slot for each this many bytes, which bounds the memory in flight.
const SLOT_BYTES: usize = 256 * 1024;

struct NumberedRow {
    /// This is the row's number among the rows of this call.
    number: u64,
    bound: BoundRow,
}

#[derive(Default)]
struct Request {
    rows: Vec<NumberedRow>,
    size: usize,
}

struct Sender {
    cluster: Arc<Cluster>,
    statements: Vec<PreparedStatement>,
    consistency: Consistency,
    /// A non-frozen list needs a new timestamp for every attempt, or its elements are duplicated.
    timestamps_per_row: i64,
    /// This limit is lowered when the server refuses a batch.
    batch_bytes: AtomicUsize,
}

struct Batcher {
    sender: Arc<Sender>,
    batch_rows: usize,
    /// The key stands for the replicas of the request's rows.
    filling: HashMap<u128, Request>,
    waiting_bytes: usize,
    in_flight: JoinSet<Result<()>>,
}

pub async fn prepare(cluster: &Arc<Cluster>, write: &Write) -> Result<WritePlan> {
    let layout = WriteLayout::new(write)?;
    Sender::new(cluster, &layout).await?;
    Ok(layout.plan())
}

pub async fn write(cluster: &Arc<Cluster>, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
    let layout = WriteLayout::new(write)?;
    let sender = Arc::new(Sender::new(cluster, &layout).await?);
    let timestamps_per_row = sender.timestamps_per_row;
    let batch_rows = write.options.batch_rows.unwrap_or(BATCH_ROWS);
    let mut batcher =
        Batcher { sender, batch_rows, filling: HashMap::new(), waiting_bytes: 0, in_flight: JoinSet::new() };
    let mut encoded = EncodedRow::new(&layout);
    let mut written = 0;
    let mut holds_bare_keys = write.table.columns.len() == write.table.primary_key.len();
    while let Some(batch) = rows.next().await? {
        let first = clock::reserve(batch.len() as i64 * timestamps_per_row);
        for index in 0..batch.len() {
            let bound = bind(&mut encoded, batch.row(index), first + index as i64 * timestamps_per_row);
            let bound = bound.map_err(|reason| Error::new(Kind::BadRow, reason).in_row(written))?;
            if !holds_bare_keys && encoded.has_only_key() {
                check_holds_bare_keys(cluster, write, written).await?;
                holds_bare_keys = true;
            }
            batcher.add(NumberedRow { number: written, bound }).await?;
            written += 1;
        }
        clock::catch_up().await;
    }
    batcher.send_all().await?;
    while let Some(outcome) = batcher.in_flight.join_next().await {
        outcome.map_err(Error::failed)??;
    }
    if encoded.saw_empty_value {
        let names = layout.targets.iter().filter(|it| it.definition.is_multi_cell()).map(|it| it.name.as_str());
        let names = names.collect::<Vec<_>>().join(", ");
        let table = &write.table.path;
        rows.notice(&format!(
            "empty values were written to {table}, and will read back as NULL in its non-frozen columns: {names}"
        ));
    }
    Ok(Written { written, skipped: 0 })
}

/// A compact table stores a row only as its values, so it would accept a row that has none, and keep nothing.
async fn check_holds_bare_keys(cluster: &Cluster, write: &Write, row: u64) -> Result<()> {
    if cluster.table_flags(&write.table.path).await?.is_some_and(|flags| flags.is_compact()) {
        let reason = "a COMPACT STORAGE table cannot hold a row in which every column outside the key is NULL";
        return Err(Error::new(Kind::BadRow, reason).in_row(row));
    }
    Ok(())
}

impl Batcher {
    async fn add(&mut self, row: NumberedRow) -> Result<()> {
        let replicas = self.sender.replicas(&row.bound);
        let limit = self.sender.batch_bytes.load(Ordering::Relaxed);
        let request = self.filling.entry(replicas).or_default();
        let is_full = request.rows.len() >= self.batch_rows || request.size + row.bound.size > limit;
        let must_close = is_full || request.rows.iter().any(|other| other.bound.key_hash == row.bound.key_hash);
        let closed = must_close.then(|| std::mem::take(request));
        request.size += row.bound.size;
        self.waiting_bytes += row.bound.size;
        request.rows.push(row);
        if let Some(request) = closed {
            self.send(request).await?;
        }
        if self.waiting_bytes > MAX_WAITING_BYTES { self.send_all().await } else { Ok(()) }
    }

    async fn send_all(&mut self) -> Result<()> {
        for request in std::mem::take(&mut self.filling).into_values() {
            self.send(request).await?;
        }
        Ok(())
    }

    /// A request keeps its slots while it pauses to retry, which is what eases the load on a struggling cluster.
    async fn send(&mut self, request: Request) -> Result<()> {
        self.waiting_bytes -= request.size;
        if request.rows.is_empty() {
            return Ok(());
        }
        let sender = self.sender.clone();
        let count = (1 + request.size / SLOT_BYTES).min(sender.cluster.max_in_flight);
        let slots = sender.cluster.write_slots.clone().acquire_many_owned(count as u32).await.map_err(Error::failed)?;
        while let Some(outcome) = self.in_flight.try_join_next() {
            outcome.map_err(Error::failed)??;
        }
        self.in_flight.spawn(async move {
            let _slots = slots;
            sender.deliver(&request.rows, Retries::default()).await
        });
        Ok(())
    }
}

impl Sender {
    async fn new(cluster: &Arc<Cluster>, layout: &WriteLayout) -> Result<Self> {
        let consistency = consistency(layout.options.consistency.as_deref())?;
        let signature = layout.signature();
        let mut statements = Vec::new();
        for WriteStatement { cql, .. } in &layout.statements {
            let mut statement = cluster.prepare_cached(cql, &signature).await?;
            statement.set_consistency(consistency);
            statements.push(statement);
        }
        let timestamps_per_row = if layout.non_frozen_lists().is_empty() { 1 } else { failure::ATTEMPTS.into() };
        Ok(Self {
            cluster: cluster.clone(),
            statements,
            consistency,
            timestamps_per_row,
            batch_bytes: BATCH_BYTES.into(),
        })
    }

    /// Returns the same number for rows that live on the same nodes.
    fn replicas(&self, row: &BoundRow) -> u128 {
        let state = self.cluster.session.get_cluster_state();
        if state.get_nodes_info().len() <= 1 {
            return 0;
        }
        let nodes = row.statements.first().and_then(|bound| {
            let statement = &self.statements[bound.statement];
            let token = statement.calculate_token(&Attempt { bound, number: 0 }).ok()??;
            Some(state.get_token_endpoints(statement.get_keyspace_name()?, statement.get_table_name()?, token))
        });
        nodes.iter().flatten().fold(0, |sum, (node, _)| sum ^ node.host_id.as_u128())
    }

    /// A refused batch is halved until it is small enough, or is the one row at fault.
    async fn deliver(&self, rows: &[NumberedRow], mut retries: Retries) -> Result<()> {
        let mut has_awaited_schema = false;
        let refusal = loop {
            match self.attempt(rows, i64::from(retries.failures()).min(self.timestamps_per_row - 1)).await {
                Ok(()) => return Ok(()),
                Err(error) if failure::is_unknown_name(&error) => {
                    if has_awaited_schema || !self.cluster.await_schema().await {
                        return Err(failure::of_request(error));
                    }
                    has_awaited_schema = true;
                }
                Err(error) if failure::is_about_rows(&error) => break failure::of_request(error),
                Err(error) => retries.pause(failure::of_request(error)).await?,
            }
        };
        if let [row] = rows {
            // The statement may be at fault and not the row, if the table has been dropped or altered.
            self.cluster.prepare(self.statements[0].get_statement()).await?;
            return Err(refusal.with_kind(Kind::BadRow).in_row(row.number));
        }
        if refusal.message().contains("too large") {
            self.batch_bytes.fetch_min(rows.iter().map(|row| row.bound.size).sum::<usize>() / 2, Ordering::Relaxed);
        }
        for half in rows.chunks(rows.len().div_ceil(2)) {
            Box::pin(self.deliver(half, retries.clone())).await?;
        }
        Ok(())
    }

    async fn attempt(&self, rows: &[NumberedRow], number: i64) -> Result<(), ExecutionError> {
        let session = &self.cluster.session;
        let values: Vec<_> =
            rows.iter().flat_map(|row| &row.bound.statements).map(|bound| Attempt { bound, number }).collect();
        let statement = |values: &Attempt<'_>| &self.statements[values.bound.statement];
        match values.as_slice() {
            [] => Ok(()),
            [only] => session.execute_unpaged(statement(only), only).await.map(drop),
            several => {
                let statements = several.iter().map(|values| statement(values).clone().into()).collect();
                let mut batch = CqlBatch::new_with_statements(BatchType::Unlogged, statements);
                batch.set_consistency(self.consistency);
                session.batch(&batch, several).await.map(drop)
            }
        }
    }
}
