//! What makes a table unsafe to archive, and a replica's lag.

use std::time::Duration;

use super::failure::{Attempt, SYNTAX, unless_refused};
use super::session::Session;
use super::wire::Record;
use crate::connector::{Hazards, Role, Table, TableKind};
use crate::error::{Error, Result};

const VOLATILE_ENGINES: [&str; 2] = ["MEMORY", "BLACKHOLE"];

const SERVER_VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'server_id', 'hostname', \
    'port', 'datadir', 'group_replication_group_name', 'gtid_executed', 'lower_case_table_names', \
    'innodb_flush_log_at_trx_commit', 'rocksdb_flush_log_at_trx_commit')";

fn named(records: &[Record], name: &str) -> Option<String> {
    let record = records.iter().find(|record| record.at(0).is_some_and(|other| other == name))?;
    record.at(1).filter(|value| !value.is_empty())
}

impl Session {
    pub async fn find_hazards(&mut self, table: &Table) -> Result<Hazards> {
        let engine = self.storage_engine(table).await?;
        let variables = self.wire.records(SERVER_VARIABLES).await?;
        let variable = |name: &str| named(&variables, name);
        let path = &table.path;
        let flush = format!("{}_flush_log_at_trx_commit", engine.to_lowercase());
        let warning = match variable(&flush).filter(|value| value != "1" && value != "3") {
            Some(value) => Some(format!("{flush} is {value}, so a crash can lose rows committed to {path}")),
            None => (!table.transactional)
                .then(|| format!("{path} is a {engine} table, so a crash can lose its newest rows")),
        };
        let folds_names = variable("lower_case_table_names").is_some_and(|value| value != "0");
        let table_id = path.quoted(&self.rules());
        let (server_id, replication_id) = self.identity(&variables).await?;
        Ok(Hazards {
            warning,
            server_id,
            replication_id,
            replicates_from: self.upstream(&variables).await?,
            table_ids: vec![if folds_names { table_id.to_lowercase() } else { table_id }],
            ..self.table_hazards(table, &engine, Role::Source).await?
        })
    }

    pub async fn storage_engine(&mut self, table: &Table) -> Result<String> {
        Ok(self.find_table(&table.path).await?.map(|(_, engine)| engine).unwrap_or_default())
    }

    /// The search for foreign keys may open every table of the server, so a destination is spared it.
    pub async fn table_hazards(&mut self, table: &Table, engine: &str, role: Role) -> Result<Hazards> {
        let path = &table.path;
        let indirect = match table.kind {
            TableKind::View => Some(format!("{path} is a view, which may show another table's rows")),
            TableKind::Foreign => Some(format!("{path} is a {engine} table, whose rows live elsewhere")),
            _ => None,
        };
        let volatile = match table.kind {
            TableKind::Temporary => Some(format!("{path} is a temporary table")),
            _ if VOLATILE_ENGINES.contains(&engine) => {
                Some(format!("{path} is a {engine} table, which keeps no rows on disk"))
            }
            _ => None,
        };
        let as_destination = indirect.clone().or(volatile);
        if role == Role::Destination {
            return Ok(Hazards { as_destination, ..Hazards::default() });
        }
        let unlocked = (!table.transactional).then(|| format!("{path} is a {engine} table, which cannot lock rows"));
        // The catalog leaves out the columns that the account has no privilege on. The definition does not.
        let definition = self.definition(path).await?;
        let defined = definition.lines().filter(|line| line.starts_with("  `") || line.starts_with("  \"")).count();
        let hidden =
            (defined > table.columns.len()).then(|| format!("{path} has columns that this account cannot read"));
        let cascades = self.cascades(path, engine).await?;
        Ok(Hazards {
            as_source: indirect.or(unlocked).or(hidden),
            as_destination,
            cascades_to: cascades.tables,
            may_hide_cascades: !cascades.is_complete,
            ..Hazards::default()
        })
    }

    /// The name of this server's data, and the name by which its replicas know it.
    async fn identity(&mut self, variables: &[Record]) -> Result<(String, Option<String>)> {
        let variable = |name: &str| named(variables, name);
        let galera = self.wire.records("SHOW GLOBAL STATUS LIKE 'wsrep_cluster_state_uuid'").await?;
        let cluster = named(&galera, "wsrep_cluster_state_uuid").or_else(|| variable("group_replication_group_name"));
        // MariaDB has no UUID, and unrelated servers often share a server_id.
        let place =
            || ["hostname", "port", "datadir", "server_id"].map(|name| variable(name).unwrap_or_default()).join(":");
        let own = variable("server_uuid");
        let replication_id = own.clone().or_else(|| variable("server_id").map(numbered_server));
        Ok((cluster.or(own).unwrap_or_else(place), replication_id))
    }

    /// The direct sources, and with GTIDs the servers behind them.
    async fn upstream(&mut self, variables: &[Record]) -> Result<Vec<String>> {
        let mut sources = Vec::new();
        for channel in unless_refused(self.replica_status().await)?.unwrap_or_default() {
            sources.extend(channel.get("Source_UUID").or_else(|| channel.get("Master_UUID")));
            sources.extend(
                channel.get("Source_Server_Id").or_else(|| channel.get("Master_Server_Id")).map(numbered_server),
            );
            let executed = named(variables, "gtid_executed").unwrap_or_default();
            sources.extend(executed.split(',').filter_map(|range| Some(range.trim().split_once(':')?.0.to_owned())));
            let position = channel.text("Gtid_Slave_Pos");
            sources.extend(position.split(',').filter_map(|gtid| gtid.split('-').nth(1)).map(numbered_server));
        }
        sources.retain(|source| !source.is_empty() && Some(source) != named(variables, "server_uuid").as_ref());
        Ok(sources)
    }

    /// A row for each source.
    async fn replica_status(&mut self) -> Attempt<Vec<Record>> {
        let sql = if self.flavor.mariadb { "SHOW ALL SLAVES STATUS" } else { "SHOW REPLICA STATUS" };
        match self.wire.records(sql).await {
            Err(failure) if failure.is(&[SYNTAX]) => self.wire.records("SHOW SLAVE STATUS").await,
            records => records,
        }
    }

    pub async fn lag(&mut self) -> Result<Option<Duration>> {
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
