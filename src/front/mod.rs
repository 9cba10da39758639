//! What the front ends share: the standard streams, messages and logs, the runtime, and reading the user's files.

pub mod console;
pub mod files;
pub mod messages;
pub mod runtime;
pub mod sql_log;
pub mod streams;
