//! `UPDATE` and `DELETE` that xdb runs by keys, `INSERT … BY NAME` and `query()`.

mod across_links;
mod chunks;
