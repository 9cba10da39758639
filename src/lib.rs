//! Runs SQL across databases.
#![allow(dead_code, unused_imports)]

mod connector;
mod engine;
mod error;
mod output;
mod syntax;
mod value;
