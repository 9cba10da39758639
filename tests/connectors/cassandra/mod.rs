//! Cassandra.

mod cluster;
mod copy;
mod preserve;
mod runbooks;
mod session;
mod storage;
mod values;
