//! What every test uses: databases ([`Db`]), the binary ([`Xdb`]), faults ([`Proxy`]) and private servers ([`Server`]).
//!
//! ```ignore
//! for db in Db::each(SQL_ENGINES) {
//!     db.exec("CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, NULL)");
//!     let (copy, table) = (Db::sqlite(), db.table("a", "t"));
//!     let xdb = Xdb::new().link("a", &db).link("b", &copy);
//!     let done = xdb.run(&format!("CREATE TABLE b.main.t AS SELECT * FROM {table}")).ok();
//!     assert_eq!(done.total("rows_written"), 1);
//!     assert_eq!(copy.rows("SELECT * FROM t"), ["1|NULL"]);
//! }
//! ```

mod account;
mod cassandra_cluster;
mod client;
mod db;
mod engine;
mod lake;
mod numbered;
mod old_mysql;
mod outcome;
mod proxy;
mod self_test;
mod server;
mod xdb;

use std::time::{Duration, Instant};

pub use account::Account;
pub use cassandra_cluster::CassandraCluster;
pub use client::Client;
pub use db::Db;
pub use engine::{ALL_ENGINES, Engine, MYSQLS, SQL_ENGINES, SQL_SERVERS, ca_file, pyarrow_python, spark_tools};
pub use lake::Lake;
pub use numbered::copy_sql;
pub use outcome::Outcome;
pub use proxy::Proxy;
pub use server::Server;
pub use xdb::{Call, Running, Xdb};

/// Only a hang takes this long, even on a loaded machine.
const MAX_WAIT: Duration = Duration::from_secs(120);

fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(MAX_WAIT, condition), "gave up waiting until {what}");
}

/// A number from the environment, which sizes or seeds a generated test.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}
