//! The real binary against real servers.

mod support;

mod harness;
mod mysql_session;
mod mysql_values;
mod mysql_writes;
