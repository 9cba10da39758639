//! The one loop that copies rows to a destination: a chunk at a time, each in a transaction of its own.
//! A statement that runs in one transaction is a single chunk without retries.

mod channel;
mod commit_recovery;
mod job;
mod pipeline;
mod reader;

pub use channel::{Channel, run_in_parallel};
pub use commit_recovery::recover_earlier_chunks;
pub use job::{Commits, CopyJob};
pub use reader::{ChunkReader, ChunkSource};
