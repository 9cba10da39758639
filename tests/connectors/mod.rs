//! What is particular to each kind of database.

mod cassandra;
mod mysql;
mod postgres;
mod sqlite;
