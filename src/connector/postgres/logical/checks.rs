//! Finds what keeps a server from publishing every change, or would make the application's writes fail if it did.

use std::collections::HashMap;

use serde::Deserialize;

use super::super::dialect::DIALECT;
use super::super::literal::quote;
use super::super::session::Session;
use super::leaves;
use crate::connector::change_log::{Follower, LogFacts};
use crate::connector::model::TableModel;
use crate::error::Result;

#[derive(Deserialize)]
struct Settings {
    wal_level: String,
    is_standby: bool,
    free_slots: i64,
    max_wal_senders: i64,
    user: String,
    database: String,
    may_replicate: bool,
    may_publish: bool,
    has_publication: bool,
    publishes_everything: bool,
}

/// A table that stores rows: a whole table, or one of its partitions.
#[derive(Deserialize)]
struct Leaf {
    table: String,
    /// With its schema, and quoted.
    name: String,
    is_logged: bool,
    is_owned: bool,
    is_published: bool,
    has_filter: bool,
    logs_whole_rows: bool,
    has_virtual_columns: bool,
    /// The columns of an old row that the log has, unless it has them all.
    identity: Vec<String>,
    /// The same for the whole table.
    table_key: Vec<String>,
}

pub async fn inspect(session: &mut Session, follower: &Follower, tables: &[TableModel]) -> Result<LogFacts> {
    let settings = read_settings(session, follower).await?;
    let mut facts = LogFacts {
        held: Some(format!("the slot {}", follower.name)),
        is_held: !settings.is_standby && session.slot(follower).await?.is_some(),
        ..LogFacts::default()
    };
    facts.obstacles = server_obstacles(&settings, follower, facts.is_held);
    if session.server.read_only {
        facts.obstacles.push([
            "the link is read-only, and xdb has to create a slot".into(),
            "-- Remove read_only from the link.".into(),
        ]);
    }
    let leaves = read_leaves(session, follower).await?;
    let mut may_publish = settings.may_publish;
    for model in tables {
        let (table, leaves) = (&model.table, leaves.get(model.name()).map_or(&[][..], Vec::as_slice));
        let index_of = |name: &String| table.column_index(name).filter(|index| !table.columns[*index].generated);
        let key_names = leaves.first().map_or(&[][..], |leaf| &leaf.table_key);
        let key: Vec<_> = key_names.iter().map(index_of).collect::<Option<_>>().unwrap_or_default();
        for leaf in leaves {
            let has_key = !key.is_empty() && key_names.iter().all(|name| leaf.identity.contains(name));
            facts.obstacles.extend(leaf_obstacle(leaf, has_key));
            may_publish &= leaf.is_owned || leaf.is_published;
        }
        facts.keys.insert(model.name().to_owned(), key);
    }
    let names: Vec<_> = tables.iter().map(|model| model.name().to_owned()).collect();
    if !may_publish && let Some(sql) = publishing(session, follower, &names).await? {
        let problem = format!(
            "the account does not own the tables, or lacks CREATE on {}, so their owner must publish them",
            settings.database
        );
        facts.obstacles.push([problem, format!("{sql};")]);
    }
    Ok(facts)
}

/// Returns the statement that publishes these tables, unless they are published already.
pub async fn publishing(session: &mut Session, follower: &Follower, tables: &[String]) -> Result<Option<String>> {
    let leaves = read_leaves(session, follower).await?;
    let missing = tables.iter().filter_map(|table| leaves.get(table)).flatten().filter(|leaf| !leaf.is_published);
    let list = missing.map(|leaf| format!("ONLY {}", leaf.name)).collect::<Vec<_>>().join(", ");
    let name = &follower.name;
    if read_settings(session, follower).await?.has_publication {
        return Ok((!list.is_empty()).then(|| format!("ALTER PUBLICATION {name} ADD TABLE {list}")));
    }
    // Without this, the server refuses to update a table that logs whole rows and has a generated column.
    let options = if session.version.is_at_least(18) { " WITH (publish_generated_columns = stored)" } else { "" };
    let tables = if list.is_empty() { list } else { format!(" FOR TABLE {list}") };
    Ok(Some(format!("CREATE PUBLICATION {name}{tables}{options}")))
}

async fn read_settings(session: &mut Session, follower: &Follower) -> Result<Settings> {
    let query = format!(
        "SELECT current_setting('wal_level') AS wal_level, pg_is_in_recovery() AS is_standby,
           current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots) AS free_slots,
           current_setting('max_wal_senders')::int AS max_wal_senders, rolname AS user, current_database() AS database,
           rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'member'), false) AS may_replicate,
           coalesce(pg_has_role(pubowner, 'usage'), has_database_privilege(current_database(), 'CREATE')) AS may_publish,
           pubname IS NOT NULL AS has_publication,
           pubname IS NULL OR (pubinsert AND pubupdate AND pubdelete AND pubtruncate) AS publishes_everything
         FROM pg_roles LEFT JOIN pg_publication ON pubname = {} WHERE rolname = current_user",
        quote(&follower.name)
    );
    session.record(&query).await
}

fn server_obstacles(settings: &Settings, follower: &Follower, has_slot: bool) -> Vec<[String; 2]> {
    let restart = |name: &str, value: &str| format!("ALTER SYSTEM SET {name} = {value}; -- Then restart the server.");
    let checks = [
        (settings.is_standby, "the server is a standby".to_owned(), "-- Name its primary in the link.".to_owned()),
        (
            settings.wal_level != "logical",
            format!("wal_level is {}", settings.wal_level),
            restart("wal_level", "logical"),
        ),
        (
            settings.free_slots <= 0 && !has_slot,
            "no replication slot is free".to_owned(),
            restart("max_replication_slots", "20"),
        ),
        (settings.max_wal_senders == 0, "max_wal_senders is 0".to_owned(), restart("max_wal_senders", "10")),
        (
            !settings.may_replicate,
            "the account needs REPLICATION".to_owned(),
            format!("ALTER ROLE {} REPLICATION;", DIALECT.quote_name(&settings.user)),
        ),
        (
            !settings.publishes_everything,
            "the publication leaves out some kinds of change".to_owned(),
            format!("ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate');", follower.name),
        ),
    ];
    checks.into_iter().filter(|(applies, ..)| *applies).map(|(_, problem, fix)| [problem, fix]).collect()
}

async fn read_leaves(session: &mut Session, follower: &Follower) -> Result<HashMap<String, Vec<Leaf>>> {
    // A deferrable key does not name a row, because two rows may have it for a moment.
    let identity = |table: &str| {
        format!(
            "ARRAY(SELECT attname FROM pg_index, unnest(indkey[0:indnkeyatts - 1]) WITH ORDINALITY AS part (number, place), pg_attribute
               WHERE indrelid = {table}.oid AND attrelid = indrelid AND attnum = number AND indimmediate AND indisvalid
                 AND CASE {table}.relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END ORDER BY place)"
        )
    };
    let query = format!(
        "SELECT r.relname AS table, format('%I.%I', nspname, c.relname) AS name, c.relpersistence = 'p' AND c.relkind = 'r' AS is_logged,
           pg_has_role(c.relowner, 'usage') AS is_owned, member.prrelid IS NOT NULL AS is_published,
           coalesce(to_jsonb(member) ->> 'prqual', to_jsonb(member) ->> 'prattrs') IS NOT NULL AS has_filter,
           c.relreplident = 'f' AS logs_whole_rows, {} AS identity, {} AS table_key,
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND {}) AS has_virtual_columns
         FROM ({}) leaves JOIN pg_class r ON r.oid = root JOIN pg_class c ON c.oid = leaf JOIN pg_namespace n ON n.oid = c.relnamespace
           LEFT JOIN pg_publication_rel member ON prrelid = leaf AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = {})
         ORDER BY 2",
        identity("c"),
        identity("r"),
        if session.version.is_at_least(18) { "attgenerated = 'v'" } else { "false" },
        leaves(session, follower, None),
        quote(&follower.name)
    );
    let mut by_table = HashMap::<_, Vec<_>>::new();
    for leaf in session.records::<Leaf>(&query).await? {
        by_table.entry(leaf.table.clone()).or_default().push(leaf);
    }
    Ok(by_table)
}

fn leaf_obstacle(leaf: &Leaf, has_key: bool) -> Option<[String; 2]> {
    let name = &leaf.name;
    let leave_out = format!("leave it out, with EXCEPT ({}).", DIALECT.quote_name(&leaf.table));
    Some(if !leaf.is_logged {
        [
            format!("the changes to {name} are not in the log"),
            format!("ALTER TABLE {name} SET LOGGED; -- Or {leave_out}"),
        ]
    } else if leaf.has_filter {
        [format!("the publication has only some rows or columns of {name}"), "-- Publish the whole table.".to_owned()]
    } else if leaf.has_virtual_columns && (leaf.logs_whole_rows || !has_key) {
        let problem =
            format!("{name} has a virtual column and logs no key, so publishing it would make its updates fail");
        [problem, format!("-- Give it a primary key and REPLICA IDENTITY DEFAULT, or {leave_out}")]
    } else if !leaf.logs_whole_rows && !has_key {
        let problem =
            format!("{name} has no key for the log, so publishing it would make its updates and deletes fail");
        [problem, format!("ALTER TABLE {name} REPLICA IDENTITY FULL;")]
    } else {
        return None;
    })
}
