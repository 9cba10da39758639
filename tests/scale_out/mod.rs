//! One transfer on several machines.

mod plan_work;
mod spark;
