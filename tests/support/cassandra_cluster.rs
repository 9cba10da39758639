//! A Cassandra cluster of the test's own, whose nodes it may kill.

use std::process::Command;

use tempfile::TempDir;
use url::Url;

use super::{Client, Engine};

const NODES: [u8; 3] = [1, 2, 3];

/// Node N listens on 127.0.0.N until the cluster is dropped. The three take about 3 GB of memory.
pub struct CassandraCluster {
    folder: TempDir,
}

impl CassandraCluster {
    /// `None` where the shared Cassandra is missing too. The nodes have its version.
    pub fn start() -> Option<Self> {
        Engine::Cassandra.server_url()?;
        let cluster = Self { folder: TempDir::new().unwrap() };
        cluster.control("up", &NODES);
        Some(cluster)
    }

    /// A URL with these nodes as its contact points, and no keyspace.
    pub fn url(&self, nodes: &[u8]) -> String {
        let exports = self.control("env", &[1]);
        let (_, first) = exports.lines().next().and_then(|line| line.split_once('=')).unwrap();
        let first = Url::parse(first).unwrap();
        let hosts: Vec<_> = nodes.iter().map(|node| format!("127.0.0.{node}")).collect();
        first.as_str().replace(first.host_str().unwrap(), &hosts.join(","))
    }

    /// The client reads at `LOCAL_QUORUM`, which is `QUORUM` in this cluster's one data centre.
    pub fn connect(&self, node: u8) -> Client {
        Client::connect(&self.url(&[node]))
    }

    /// `up`, `down`, `restart` or `crash`.
    #[track_caller]
    pub fn control(&self, verb: &str, nodes: &[u8]) -> String {
        let output = self.command(verb, nodes).output().unwrap();
        assert!(output.status.success(), "servers {verb}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn command(&self, verb: &str, nodes: &[u8]) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/dev/servers"));
        command.arg(verb).args(nodes.iter().map(|node| format!("cassandra_node{node}")));
        command.env("XDB_SERVERS_DIR", self.folder.path()).env("XDB_SERVERS_PRIVATE", "1");
        command.env("XDB_CASSANDRA_CLUSTER", Engine::Cassandra.name()).env_remove("XDB_CASSANDRA_NODE1_PORT");
        command
    }
}

impl Drop for CassandraCluster {
    fn drop(&mut self) {
        let _ = self.command("crash", &NODES).output();
    }
}
