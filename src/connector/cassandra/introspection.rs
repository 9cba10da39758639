//! Indexes, triggers and sizes. Cassandra has no foreign keys.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;

use super::catalog::{where_keyspace, where_table};
use super::cluster::Cluster;
use super::connection::CqlConnection;
use super::definition::Definition;
use crate::connector::{Index, IndexKind, Introspection, ServerInfo, Table, TableSchema, TableSize, Trigger};
use crate::error::Result;

type Options = HashMap<String, String>;

#[async_trait]
impl Introspection for CqlConnection {
    async fn table_schema(&mut self, table: &Table) -> Result<TableSchema> {
        let cluster = &self.cluster;
        let filter = where_table(cluster.keyspace_or_current(table.path.database.as_deref())?, &table.path.name);
        let mut indexes = indexes(cluster, &filter).await?;
        indexes.push(primary_key(table));
        let cql = format!("SELECT trigger_name, options FROM system_schema.triggers {filter}");
        let trigger = |(name, mut options): (String, Options)| Trigger {
            name,
            summary: format!("USING {}", options.remove("class").unwrap_or_default()),
            is_enabled: true,
        };
        let triggers = cluster.rows::<(String, Options)>(cql).await?.into_iter().map(trigger).collect();
        Ok(TableSchema { indexes, triggers, ..TableSchema::default() })
    }

    async fn indexes(&mut self, keyspace: Option<&str>) -> Result<Vec<Index>> {
        indexes(&self.cluster, &where_keyspace(self.cluster.keyspace_or_current(keyspace)?)).await
    }

    /// A node estimates its own share of the ring, from flushed data. It counts partitions, and not rows.
    async fn table_sizes(&mut self, keyspace: Option<&str>, _tables: &[String]) -> Result<Vec<TableSize>> {
        let cluster = &self.cluster;
        let filter = where_keyspace(cluster.keyspace_or_current(keyspace)?);
        let cql =
            format!("SELECT table_name, partitions_count, mean_partition_size FROM system.size_estimates {filter}");
        // The role may lack the right to read the estimates.
        let ranges = cluster.rows::<(String, Option<i64>, Option<i64>)>(cql).await.unwrap_or_default();
        let mut shares = BTreeMap::<String, u64>::new();
        for (table, partitions, mean_bytes) in ranges {
            let bytes = partitions.unwrap_or(0).saturating_mul(mean_bytes.unwrap_or(0));
            let share = shares.entry(table).or_default();
            *share = share.saturating_add(u64::try_from(bytes).unwrap_or(0));
        }
        shares.retain(|_, share| *share > 0);
        let nodes = cluster.session.get_cluster_state().get_nodes_info().len() as u64;
        let size = |(table, share): (String, u64)| TableSize {
            table,
            estimated_rows: None,
            data_bytes: Some(share.saturating_mul(nodes)),
            index_bytes: None,
        };
        Ok(shares.into_iter().map(size).collect())
    }

    async fn server_info(&mut self) -> Result<ServerInfo> {
        let cql = "SELECT release_version FROM system.local WHERE key = 'local'".to_owned();
        let (version,) = self.cluster.rows::<(String,)>(cql).await?.pop().unwrap_or_default();
        Ok(ServerInfo { version, user: None })
    }
}

async fn indexes(cluster: &Cluster, filter: &str) -> Result<Vec<Index>> {
    let cql = format!("SELECT table_name, index_name, options FROM system_schema.indexes {filter}");
    let index = |(table, name, mut options): (String, String, Options)| Index {
        method: options.remove("class_name"),
        ..Index::new(&table, Some(name), IndexKind::Plain, Vec::from_iter(options.remove("target")))
    };
    Ok(cluster.rows::<(String, String, Options)>(cql).await?.into_iter().map(index).collect())
}

/// The first part is the partition key, in parentheses as CQL writes it.
fn primary_key(table: &Table) -> Index {
    let (partition, clustering) = table.primary_key.split_at(table.partition_key_len);
    let mut parts = vec![format!("({})", table.column_names(partition).join(", "))];
    for index in clustering {
        let column = &table.columns[*index].column;
        let is_descending = Definition::of(column).is_ok_and(|definition| definition.descending);
        parts.push(format!("{}{}", column.name, if is_descending { " DESC" } else { "" }));
    }
    Index::new(&table.path.name, None, IndexKind::Primary, parts)
}
