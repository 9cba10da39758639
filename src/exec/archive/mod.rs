//! Runs `ARCHIVE`. A row is deleted only while it is locked, after its copy has committed and been read back equal.
//!
//! The process may die at any point. The journal gets a checkpoint before a copy commits, and another before a delete
//! commits. From that checkpoint and the two tables, `recovery` works out what happened.
//!
//! That is the way of one table into another. Families and Parquet links take that of `staged`.

mod archived_children;
mod archiver;
mod checkpoint;
mod chunk;
mod chunk_sizer;
mod compare;
mod copy;
mod lanes;
mod locked_chunk;
mod locks;
mod recovery;
mod recovery_rules;
mod rehearsal;
mod relatives;
mod restore;
mod restore_rows;
mod run;
mod source;
mod spellings;
mod staged;

pub use rehearsal::{rehearse_archive, rehearse_preparation, rehearse_restore};
pub use restore::restore;
pub use run::{archive, prepare_archive};
