//! PostgreSQL.

mod session;
mod trust;
mod values;
mod writes;
