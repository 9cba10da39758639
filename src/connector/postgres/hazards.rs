//! What makes a table unsafe to archive from or into, and how far a replica is behind. Any role can ask.

use std::time::Duration;

use serde::Deserialize;

use super::literal::regclass;
use super::session::Session;
use super::version::Version;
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
    disabled_setting: Option<String>,
    cascades_to: Vec<String>,
    server_id: String,
    instance_id: String,
    table_ids: Vec<String>,
}

pub async fn hazards(session: &mut Session, table: &Table) -> Result<Hazards> {
    let found: Findings = session.record(&query(table, session.version)).await?;
    let either_side = refusal_on_either_side(table, &found);
    Ok(Hazards {
        as_source: either_side.clone().or_else(|| refusal_as_source(table, &found)),
        as_destination: either_side.or_else(|| refusal_as_destination(table, &found)),
        warning: found
            .disabled_setting
            .map(|setting| format!("{setting} is off, so a crash could lose committed rows")),
        cascades_to: found.cascades_to,
        has_row_policies: found.has_row_policies,
        // A physical replica has its primary's identifier, and keeps it when it is promoted.
        server_id: found.server_id,
        is_standby: found.standby,
        instance_id: Some(found.instance_id),
        table_ids: found.table_ids,
        ..Hazards::default()
    })
}

fn refusal_on_either_side(table: &Table, found: &Findings) -> Option<String> {
    let name = &table.path;
    if table.kind == TableKind::View {
        Some(format!("{name} is a view"))
    } else if let Some(part) = &found.foreign {
        Some(format!("{part} is a foreign table"))
    } else if found.standby {
        Some(format!("{name} is on a read-only replica"))
    } else {
        None
    }
}

fn refusal_as_source(table: &Table, found: &Findings) -> Option<String> {
    let name = &table.path;
    if table.has_inheritance_children {
        Some(format!("{name} is an inheritance parent, so its key is not unique across its child tables"))
    } else if found.delete_rule {
        Some(format!("{name} has a rule that rewrites DELETE"))
    } else {
        None
    }
}

fn refusal_as_destination(table: &Table, found: &Findings) -> Option<String> {
    let name = &table.path;
    if table.kind == TableKind::Temporary {
        return Some(format!("{name} is temporary"));
    }
    if let Some(part) = &found.unlogged {
        return Some(format!("{part} is unlogged, so a crash would empty it"));
    }
    // Only a superuser may see where a subscription's changes come from, so any subscription counts.
    let subscription = found.subscription.as_ref()?;
    Some(format!("{name} is a logical replica (subscription {subscription}), and may receive the source's deletes"))
}

fn query(table: &Table, version: Version) -> String {
    let child = version.partition_root("conrelid");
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
             AS disabled_setting,
           ARRAY(SELECT DISTINCT {child}::text FROM pg_constraint
             WHERE confrelid IN (TABLE reached) AND confdeltype IN ('c', 'n', 'd') ORDER BY 1) AS cascades_to,
           (SELECT 'postgres:' || system_identifier FROM pg_control_system()) AS server_id,
           to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSUS') AS instance_id,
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
            Err(Error::failed("the server is not a replica: it is not a standby, and has no subscription"))
        }
        Lag { seconds, .. } => Ok(seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default())),
    }
}
