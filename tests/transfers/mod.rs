//! Copying rows between tables, and checking the copy.

mod chunks;
mod splitting;
mod verify;
