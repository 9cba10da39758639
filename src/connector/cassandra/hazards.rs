//! What makes a table unsafe to archive from or into.

use std::collections::HashMap;

use uuid::Uuid;

use super::catalog::{where_keyspace, where_table};
use super::cluster::Cluster;
use super::dialect::NAME;
use crate::connector::{Hazards, Table};
use crate::error::Result;

pub async fn hazards(cluster: &Cluster, table: &Table) -> Result<Hazards> {
    let path = &table.path;
    let keyspace = cluster.keyspace_or_current(path.database.as_deref())?;
    let cql =
        format!("SELECT id, default_time_to_live FROM system_schema.tables {}", where_table(keyspace, &path.name));
    let settings = cluster.schema_rows::<(Uuid, Option<i32>)>(cql).await?.pop();
    let cql = format!("SELECT durable_writes, replication FROM system_schema.keyspaces {}", where_keyspace(keyspace));
    let (durable, replication) =
        cluster.schema_rows::<(bool, HashMap<String, String>)>(cql).await?.pop().unwrap_or_default();
    let factors = replication.values().filter_map(|factor| factor.split('/').next()?.parse::<u16>().ok());
    let replicas: u64 = factors.map(u64::from).sum();
    let as_destination = match settings {
        None => Some(format!("{path} is a materialized view")),
        Some((_, Some(ttl @ 1..))) => Some(format!("{path} has a TTL: default_time_to_live = {ttl}")),
        _ if !durable => Some(format!("the keyspace {keyspace} has durable_writes = false")),
        _ => None,
    };
    Ok(Hazards {
            as_source: Some(
                "Cassandra cannot lock the rows that it reads, so a change made between the copy and the delete would be lost".into(),
            ),
            as_destination,
            warning: (replicas <= 1).then(|| {
                format!(
                    "the keyspace {keyspace} has replication factor 1, so an acknowledged write may not be on disk yet"
                )
            }),
            server_id: format!("{}:{}", NAME, cluster.session.get_cluster_state().cluster_name()),
            table_ids: vec![settings.map_or_else(|| path.to_string(), |(id, _)| id.to_string())],
            ..Hazards::default()
        })
}
