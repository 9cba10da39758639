//! The real binary against real servers.

mod support;

mod chunk_faults;
mod harness;
mod mysql_session;
mod mysql_values;
mod mysql_writes;
mod resume;
mod scripts;
mod scripts_command_line;
mod splitting;
mod sqlite;
mod values;
mod values_cases;
mod verify;
