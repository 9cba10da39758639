//! Finds what makes a table unsafe to archive from or into.

use super::definition::TableDefinition;
use super::record::variable_value;
use super::session::Session;
use crate::connector::{Hazards, Role, Table, TableKind, TablePath};
use crate::error::Result;

const VOLATILE_ENGINES: [&str; 2] = ["MEMORY", "BLACKHOLE"];

const SERVER_VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'server_id', 'hostname', \
    'port', 'datadir', 'group_replication_group_name', 'gtid_executed', 'lower_case_table_names', \
    'innodb_flush_log_at_trx_commit', 'rocksdb_flush_log_at_trx_commit', 'xengine_flush_log_at_trx_commit', \
    'tidb_txn_mode')";

impl Session {
    pub async fn find_hazards(&mut self, table: &Table) -> Result<Hazards> {
        let (engine, definition) = self.storage(table).await?;
        let variables = self.client.query(SERVER_VARIABLES).await?;
        let variable = |name: &str| variable_value(&variables, name);
        let path = &table.path;
        let flush = format!("{}_flush_log_at_trx_commit", engine.to_lowercase());
        let warning = match variable(&flush).filter(|value| value != "1" && value != "3") {
            Some(value) => Some(format!("{flush} is {value}, so a crash can lose rows committed to {path}")),
            None => (!table.transactional)
                .then(|| format!("{path} is a {engine} table, so a crash can lose its newest rows")),
        };
        let folds_names = variable("lower_case_table_names").is_some_and(|value| value != "0");
        let mut table_id = path.quoted(&self.current_dialect());
        if variable("tidb_txn_mode").is_some() {
            table_id = format!("{table_id} {}", self.tidb_table_id(path).await?);
        }
        let (server_id, replication_id) = self.server_identity(&variables).await?;
        Ok(Hazards {
            warning,
            server_id,
            replication_id,
            replicates_from: self.replication_sources(&variables).await?,
            table_ids: vec![if folds_names { table_id.to_lowercase() } else { table_id }],
            ..self.table_hazards(table, &engine, &definition, Role::Source).await?
        })
    }

    /// Every TiDB server has the same `server_uuid`, so all of them count as one. A table's number is the same through
    /// each server of its cluster, and tells it from most tables of that name in other clusters.
    async fn tidb_table_id(&mut self, path: &TablePath) -> Result<String> {
        let dialect = self.current_dialect();
        let sql = format!(
            "SELECT TIDB_TABLE_ID FROM information_schema.TABLES \
             WHERE LOWER(TABLE_SCHEMA) = LOWER({}) AND LOWER(TABLE_NAME) = LOWER({})",
            dialect.quote_text(path.database.as_deref().unwrap_or_default()),
            dialect.quote_text(&path.name)
        );
        Ok(self.client.query(&sql).await?.first().and_then(|record| record.at(0)).unwrap_or_default())
    }

    /// The search for foreign keys may open every table of the server, so it is skipped for a destination.
    pub async fn table_hazards(
        &mut self,
        table: &Table,
        engine: &str,
        definition: &TableDefinition,
        role: Role,
    ) -> Result<Hazards> {
        let path = &table.path;
        let indirect = match table.kind {
            TableKind::View => Some(format!("{path} is a view, which may show another table's rows")),
            TableKind::Foreign => Some(format!("{path} is a {engine} table, whose rows are stored elsewhere")),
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
        let defined = definition.column_count();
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
}
