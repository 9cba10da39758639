//! Runs SQL across databases.
#![allow(dead_code, unused_imports)]

mod cli;
mod connector;
mod distribute;
mod engine;
mod error;
mod exec;
mod front;
mod journal;
mod output;
mod plan;
mod session;
mod shell;
mod syntax;
mod value;

#[doc(hidden)]
pub use cli::main;
