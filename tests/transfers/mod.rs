//! Copying rows between tables, and checking the copy.

mod chunks;
mod lost_commits;
mod splitting;
mod verify;
