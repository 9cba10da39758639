//! What the front ends share: the standard streams, and reading the user's files.

pub mod console;
pub mod files;
pub mod runtime;
pub mod streams;
