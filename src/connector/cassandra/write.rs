//! Sends rows as concurrent UNLOGGED batches, each to a node that holds all of its rows.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use scylla::errors::ExecutionError;
use scylla::statement::Consistency;
use scylla::statement::batch::{Batch as CqlBatch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use tokio::task::JoinSet;

use super::bind::{Attempt, Binder, BoundRow};
use super::clock;
use super::cluster::{Cluster, consistency};
use super::failure::{self, Retries};
use super::statements::Layout;
use crate::connector::{RowSource, Write, WritePlan, Written};
use crate::error::{Error, Kind, Result};

/// The server refuses 50 KiB by default, and weighs rows in its own way.
const BATCH_WEIGHT: usize = 36_000;
const BATCH_ROWS: usize = 100;
/// For the batches that are still filling, of which a large cluster has many.
const WAITING_WEIGHT: usize = 4 << 20;
/// A request takes one more slot for each this many bytes, which bounds the memory in flight.
const SLOT_WEIGHT: usize = 256 * 1024;

/// A row, and its number among the rows of this call.
type Numbered = (u64, BoundRow);

#[derive(Default)]
struct Request {
    rows: Vec<Numbered>,
    weight: usize,
}

struct Sender {
    cluster: Arc<Cluster>,
    statements: Vec<PreparedStatement>,
    consistency: Consistency,
    /// The timestamps that each row has. A list needs a new one for every attempt, or it doubles.
    stride: i64,
    /// Lowered when the server refuses a batch.
    batch_weight: AtomicUsize,
}

struct Batcher {
    sender: Arc<Sender>,
    batch_rows: usize,
    /// By the replicas of their rows.
    filling: HashMap<u128, Request>,
    waiting_weight: usize,
    in_flight: JoinSet<Result<()>>,
}

pub async fn prepare(cluster: &Arc<Cluster>, write: &Write) -> Result<WritePlan> {
    let layout = Layout::new(write)?;
    Sender::new(cluster, &layout).await?;
    Ok(layout.plan())
}

pub async fn write(cluster: &Arc<Cluster>, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
    let layout = Layout::new(write)?;
    let sender = Arc::new(Sender::new(cluster, &layout).await?);
    let (stride, batch_rows) = (sender.stride, write.options.batch_rows.unwrap_or(BATCH_ROWS));
    let mut batcher =
        Batcher { sender, batch_rows, filling: HashMap::new(), waiting_weight: 0, in_flight: JoinSet::new() };
    let mut binder = Binder::new(&layout);
    let mut written = 0;
    while let Some(batch) = rows.next().await? {
        let first = clock::reserve(batch.len() as i64 * stride);
        for index in 0..batch.len() {
            let row = binder.bind(batch.row(index), first + index as i64 * stride);
            batcher.add((written, row.map_err(|reason| Error::new(Kind::BadRow, reason).in_row(written))?)).await?;
            written += 1;
        }
        clock::catch_up().await;
    }
    batcher.send_all().await?;
    while let Some(outcome) = batcher.in_flight.join_next().await {
        outcome.map_err(Error::failed)??;
    }
    if binder.saw_hollow_value {
        let names = layout.targets.iter().filter(|it| it.definition.is_multi_cell()).map(|it| it.name.as_str());
        let (names, table) = (names.collect::<Vec<_>>().join(", "), &write.table.path);
        rows.notice(&format!(
            "empty values were written to {table}, and read back as NULL in its non-frozen columns: {names}"
        ));
    }
    Ok(Written { written, skipped: 0 })
}

impl Batcher {
    async fn add(&mut self, row: Numbered) -> Result<()> {
        let (replicas, limit) = (self.sender.replicas(&row.1), self.sender.batch_weight.load(Ordering::Relaxed));
        let request = self.filling.entry(replicas).or_default();
        let is_full = request.rows.len() >= self.batch_rows || request.weight + row.1.weight > limit;
        let must_close = is_full || request.rows.iter().any(|(_, other)| other.key_hash == row.1.key_hash);
        let closed = must_close.then(|| std::mem::take(request));
        request.weight += row.1.weight;
        self.waiting_weight += row.1.weight;
        request.rows.push(row);
        if let Some(request) = closed {
            self.send(request).await?;
        }
        if self.waiting_weight > WAITING_WEIGHT { self.send_all().await } else { Ok(()) }
    }

    async fn send_all(&mut self) -> Result<()> {
        for request in std::mem::take(&mut self.filling).into_values() {
            self.send(request).await?;
        }
        Ok(())
    }

    /// A request keeps its slots while it pauses to retry, which is what eases the load on a struggling cluster.
    async fn send(&mut self, request: Request) -> Result<()> {
        self.waiting_weight -= request.weight;
        if request.rows.is_empty() {
            return Ok(());
        }
        let sender = self.sender.clone();
        let count = (1 + request.weight / SLOT_WEIGHT).min(sender.cluster.max_in_flight);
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
    async fn new(cluster: &Arc<Cluster>, layout: &Layout) -> Result<Self> {
        let consistency = consistency(layout.options.consistency.as_deref())?;
        let (mut statements, shape) = (Vec::new(), layout.shape());
        for (cql, _) in &layout.statements {
            let mut statement = cluster.prepare_once(cql, &shape).await?;
            statement.set_consistency(consistency);
            statements.push(statement);
        }
        let stride = if layout.lists().is_empty() { 1 } else { failure::ATTEMPTS.into() };
        Ok(Self { cluster: cluster.clone(), statements, consistency, stride, batch_weight: BATCH_WEIGHT.into() })
    }

    /// The same number for rows that live on the same nodes.
    fn replicas(&self, row: &BoundRow) -> u128 {
        let state = self.cluster.session.get_cluster_state();
        let first = row.statements.first().filter(|_| state.get_nodes_info().len() > 1);
        let nodes = first.and_then(|bound| {
            let statement = &self.statements[bound.statement];
            let token = statement.calculate_token(&Attempt(bound, 0)).ok()??;
            Some(state.get_token_endpoints(statement.get_keyspace_name()?, statement.get_table_name()?, token))
        });
        nodes.iter().flatten().fold(0, |sum, (node, _)| sum ^ node.host_id.as_u128())
    }

    /// A refused batch is halved until it is small enough, or is the one row at fault.
    async fn deliver(&self, rows: &[Numbered], mut retries: Retries) -> Result<()> {
        let refusal = loop {
            match self.attempt(rows, i64::from(retries.failures()).min(self.stride - 1)).await {
                Ok(()) => return Ok(()),
                Err(error) if failure::is_invalid(&error) => break failure::of_request(error),
                Err(error) => retries.pause(failure::of_request(error)).await?,
            }
        };
        if let [(number, _)] = rows {
            // The statement may be at fault and not the row, if the table has been dropped or altered.
            self.cluster.prepare(self.statements[0].get_statement()).await?;
            return Err(refusal.with_kind(Kind::BadRow).in_row(*number));
        }
        if refusal.message().contains("too large") {
            self.batch_weight.fetch_min(rows.iter().map(|(_, row)| row.weight).sum::<usize>() / 2, Ordering::Relaxed);
        }
        for half in rows.chunks(rows.len().div_ceil(2)) {
            Box::pin(self.deliver(half, retries.clone())).await?;
        }
        Ok(())
    }

    async fn attempt(&self, rows: &[Numbered], number: i64) -> Result<(), ExecutionError> {
        let session = &self.cluster.session;
        let values: Vec<_> = rows.iter().flat_map(|(_, row)| &row.statements).map(|it| Attempt(it, number)).collect();
        let statement = |values: &Attempt<'_>| &self.statements[values.0.statement];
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
