//! The real binary against real servers.

mod support;

mod harness;
