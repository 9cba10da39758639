//! The real binary against real servers.

mod support;

mod archive;
mod cassandra_copy;
mod cassandra_preserve;
mod cassandra_runbooks;
mod cassandra_session;
mod cassandra_values;
mod chunk_faults;
mod datax;
mod federated;
mod federated_differential;
mod federated_expressions;
mod files;
mod harness;
mod manual;
mod mysql_session;
mod mysql_values;
mod mysql_writes;
mod plan_work;
mod postgres_session;
mod postgres_values;
mod postgres_writes;
mod resume;
mod resume_changes;
mod resume_transactions;
mod scripts;
mod scripts_command_line;
mod shell;
mod spark;
mod splitting;
mod sqlite;
mod torture;
mod values;
mod values_cases;
mod verify;
