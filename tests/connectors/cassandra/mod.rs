//! Cassandra.

mod copy;
mod preserve;
mod runbooks;
mod session;
mod values;
