//! `COPY (query) TO 'path'`: a copy into a file, as one chunk.

use std::sync::Arc;

use super::chunk_planner::ChunkPlanner;
use super::context::Context;
use super::copy::{Channel, ChunkReader, Commits, CopyJob};
use super::destination::FileDestination;
use super::throttle::Throttle;
use crate::error::Result;
use crate::plan::Export;

pub async fn export(plan: Export, context: &Context) -> Result<()> {
    for notice in plan.source.notices() {
        context.notice(notice);
    }
    let throttle = Arc::new(Throttle::new(&plan.options, None));
    // The file has its name only once it is complete, so there is nothing for a checkpoint to record.
    let job = CopyJob::new(context.unrecorded(), &plan.options, throttle, &plan.mapping, Commits::Once)?;
    let destination = FileDestination::create(&plan.destination, context)?;
    context.meter.start(plan.source.estimated_rows());
    context.meter.turn_general_advice_off();
    let channel = Channel {
        job: Arc::new(job),
        chunks: Arc::new(ChunkPlanner::whole(Vec::new()).into()),
        reader: Arc::new(ChunkReader::new(&plan.source)),
        destination: Box::new(destination),
    };
    channel.run().await
}
