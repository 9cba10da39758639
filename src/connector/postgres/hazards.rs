//! What makes a table unsafe to archive from or into, and how far a replica is behind. Any role can ask.

use std::time::Duration;

use serde::Deserialize;

use super::notation::regclass;
use super::session::Session;
use crate::connector::{Hazards, Table, TableKind};
use crate::error::{Error, Result};

#[derive(Deserialize)]
struct Findings {
    standby: bool,
    delete_rule: bool,
    has_row_policies: bool,
    foreign: Option<String>,
    unlogged: Option<String>,
    subscription: Option<String>,
    lax_setting: Option<String>,
    cascades_to: Vec<String>,
    server_id: String,
    table_ids: Vec<String>,
}

pub async fn hazards(session: &mut Session, table: &Table) -> Result<Hazards> {
    let found: Findings = session.record(&query(table)).await?;
    let name = &table.path;
    let when = |holds: bool, reason: &str| holds.then(|| format!("{name} {reason}"));
    let either = when(table.kind == TableKind::View, "is a view")
        .or(found.foreign.map(|part| format!("{part} is a foreign table")))
        .or(when(found.standby, "is on a read-only replica"));
    let as_source = when(
        table.has_inheritance_children,
        "is an inheritance parent, and its key does not cover its children's rows",
    )
    .or(when(found.delete_rule, "has a rule that rewrites DELETE"));
    // Only a superuser may see where a subscription's changes come from, so any one of them counts.
    let replayed =
        |by| format!("{name} is a logical replica (subscription {by}), and may receive the source's deletes");
    let as_destination = when(table.kind == TableKind::Temporary, "is temporary")
        .or(found.unlogged.map(|part| format!("{part} is unlogged, so a crash would empty it")))
        .or(found.subscription.map(replayed));
    Ok(Hazards {
        as_source: either.clone().or(as_source),
        as_destination: either.or(as_destination),
        warning: found.lax_setting.map(|setting| format!("{setting} is off, so a crash could lose committed rows")),
        cascades_to: found.cascades_to,
        has_row_policies: found.has_row_policies,
        // A physical replica has its primary's identifier.
        server_id: found.server_id,
        table_ids: found.table_ids,
        ..Hazards::default()
    })
}

fn query(table: &Table) -> String {
    let table = regclass(&table.path);
    format!(
        "WITH RECURSIVE
           below (relid) AS (SELECT {table}::oid UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = relid),
           above (relid) AS (SELECT {table}::oid UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = relid),
           reached (relid) AS (TABLE below UNION
             SELECT conrelid FROM pg_constraint JOIN reached ON confrelid = relid WHERE confdeltype IN ('c', 'n', 'd')),
           family AS (TABLE below UNION TABLE above),
           parts AS (SELECT oid::regclass::text AS name, relkind, relpersistence FROM pg_class WHERE oid IN (TABLE below))
         SELECT pg_is_in_recovery() AS standby, row_security_active({table}) AS has_row_policies,
           EXISTS (SELECT FROM pg_rewrite WHERE ev_class = {table} AND ev_type = '4') AS delete_rule,
           (SELECT min(name) FROM parts WHERE relkind = 'f') AS foreign,
           (SELECT min(name) FROM parts WHERE relkind = 'r' AND relpersistence = 'u') AS unlogged,
           (SELECT min(subname::text) FROM pg_subscription_rel JOIN pg_stat_subscription ON subid = srsubid
             WHERE srrelid IN (TABLE family)) AS subscription,
           (SELECT min(name) FROM unnest(ARRAY['fsync', 'synchronous_commit']) AS name WHERE current_setting(name) = 'off')
             AS lax_setting,
           ARRAY(SELECT DISTINCT coalesce(pg_partition_root(conrelid), conrelid::regclass)::text FROM pg_constraint
             WHERE confrelid IN (TABLE reached) AND confdeltype IN ('c', 'n', 'd') ORDER BY 1) AS cascades_to,
           (SELECT 'postgres:' || system_identifier FROM pg_control_system()) AS server_id,
           ARRAY(SELECT d.oid || '/' || relid FROM family, pg_database d WHERE datname = current_database()
             ORDER BY relid <> {table}, relid) AS table_ids"
    )
}

#[derive(Deserialize)]
struct Lag {
    replica: bool,
    seconds: Option<f64>,
}

/// A replica that has applied all that it received is not behind, however old its last transaction.
const LAG: &str = "
    SELECT true AS replica, CASE
        WHEN pg_is_wal_replay_paused() OR NOT EXISTS (SELECT FROM pg_stat_get_wal_receiver() WHERE pid IS NOT NULL) THEN NULL
        WHEN pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn() THEN 0
        ELSE extract(epoch FROM clock_timestamp() - coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time()))
      END AS seconds
    WHERE pg_is_in_recovery()
    UNION ALL
    SELECT count(*) > 0, CASE WHEN bool_and(last_msg_send_time IS NOT NULL) THEN max(extract(epoch FROM
        CASE WHEN pid IN (SELECT pid FROM pg_locks WHERE NOT granted) THEN clock_timestamp() ELSE last_msg_receipt_time END
        - last_msg_send_time)) END
    FROM pg_stat_subscription WHERE relid IS NULL AND subid IN (SELECT srsubid FROM pg_subscription_rel)
    HAVING NOT pg_is_in_recovery()";

pub async fn replica_lag(session: &mut Session) -> Result<Option<Duration>> {
    match session.record(LAG).await? {
        Lag { replica: false, .. } => {
            Err(Error::failed("the server is not a replica: it is no standby, and has no subscription"))
        }
        Lag { seconds, .. } => Ok(seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default())),
    }
}
