//! Runs DataX jobs by compiling each to an xdb script.

mod cassandra;
mod jdbc;
mod job;
mod json;
mod parameters;
mod patterns;
mod relational;
mod run;
mod script;
mod setting;
mod sql;
mod stream;
mod text_file;
mod transformers;

pub use job::Job;
pub use parameters::Parameters;
pub use run::{RunOptions, choose_addresses, run};
