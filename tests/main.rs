//! The real binary against real servers.

mod support;

mod chunk_faults;
mod harness;
mod mysql_session;
mod mysql_values;
mod mysql_writes;
mod resume;
mod splitting;
mod verify;
