//! PostgreSQL.

mod certificates;
mod pooler;
mod raw_text;
mod session;
mod switchover;
mod trust;
mod values;
mod versions;
mod writes;
