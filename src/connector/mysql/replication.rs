//! A server's identity, the servers that it replicates from, and its lag.

use std::time::Duration;

use super::failure::{MySqlResult, SYNTAX_ERROR, none_if_refused};
use super::record::{Record, variable_value};
use super::session::Session;
use crate::error::{Error, Result};

impl Session {
    /// Returns a name for this server's data, which a cluster's nodes share, and the name that its replicas use for it.
    pub async fn server_identity(&mut self, variables: &[Record]) -> Result<(String, Option<String>)> {
        let variable = |name: &str| variable_value(variables, name);
        let galera = self.client.query("SHOW GLOBAL STATUS LIKE 'wsrep_cluster_state_uuid'").await?;
        let cluster =
            variable_value(&galera, "wsrep_cluster_state_uuid").or_else(|| variable("group_replication_group_name"));
        // MariaDB has no UUID, and unrelated servers often share a server_id.
        let address =
            || ["hostname", "port", "datadir", "server_id"].map(|name| variable(name).unwrap_or_default()).join(":");
        let uuid = variable("server_uuid");
        let replication_id = uuid.clone().or_else(|| variable("server_id").map(numbered_server));
        Ok((cluster.or(uuid).unwrap_or_else(address), replication_id))
    }

    /// Returns the direct sources, and with GTIDs the servers behind them.
    pub async fn replication_sources(&mut self, variables: &[Record]) -> Result<Vec<String>> {
        let mut sources = Vec::new();
        for channel in none_if_refused(self.replica_status().await)?.unwrap_or_default() {
            sources.extend(channel.get("Source_UUID").or_else(|| channel.get("Master_UUID")));
            sources.extend(
                channel.get("Source_Server_Id").or_else(|| channel.get("Master_Server_Id")).map(numbered_server),
            );
            let executed = variable_value(variables, "gtid_executed").unwrap_or_default();
            sources.extend(executed.split(',').filter_map(|range| Some(range.trim().split_once(':')?.0.to_owned())));
            let position = channel.text("Gtid_Slave_Pos");
            sources.extend(position.split(',').filter_map(|gtid| gtid.split('-').nth(1)).map(numbered_server));
        }
        sources
            .retain(|source| !source.is_empty() && Some(source) != variable_value(variables, "server_uuid").as_ref());
        Ok(sources)
    }

    /// Returns a row for each source.
    async fn replica_status(&mut self) -> MySqlResult<Vec<Record>> {
        let sql = if self.flavor.mariadb { "SHOW ALL SLAVES STATUS" } else { "SHOW REPLICA STATUS" };
        match self.client.query(sql).await {
            Err(failure) if failure.has_number(&[SYNTAX_ERROR]) => self.client.query("SHOW SLAVE STATUS").await,
            records => records,
        }
    }

    pub async fn seconds_behind_source(&mut self) -> Result<Option<Duration>> {
        let channels = self.replica_status().await?;
        if channels.is_empty() {
            return Err(Error::failed("the server is not a replica"));
        }
        let behind = |channel: &Record| {
            channel.number("Seconds_Behind_Source").or_else(|| channel.number("Seconds_Behind_Master"))
        };
        let lags: Option<Vec<u64>> = channels.iter().map(behind).collect();
        Ok(lags.and_then(|lags| lags.into_iter().max()).map(Duration::from_secs))
    }
}

fn numbered_server(id: impl std::fmt::Display) -> String {
    format!("server_id {id}")
}
