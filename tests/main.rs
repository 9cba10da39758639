//! The real binary against real servers.

mod archive;
mod changes;
mod connectors;
mod databases;
mod datax;
mod dumps;
mod files;
mod flows;
mod limits;
mod logins;
mod manual;
mod parquet_links;
mod queries;
mod released;
mod replication;
mod resume;
mod safety;
mod scale_out;
mod scripts;
mod shell;
mod support;
mod sync;
mod torture;
mod transfers;
mod values;
mod versions;
