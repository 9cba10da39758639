//! Finds what could make a table unsafe to archive from or into.

use std::os::unix::fs::MetadataExt;

use super::catalog::pragma;
use super::db::Db;
use super::dialect::database_of;
use crate::connector::{Hazards, Table, TableKind};
use crate::error::Result;

pub fn hazards(db: &Db, table: &Table) -> Result<Hazards> {
    let path = &table.path;
    let database = database_of(path);
    let file: String =
        db.query_column("SELECT file FROM pragma_database_list WHERE name = ?", &[database])?.pop().unwrap_or_default();
    let unsafe_in_any_role = match table.kind {
        TableKind::View => Some(format!("{path} is a view")),
        TableKind::Foreign => Some(format!("{path} is a virtual table")),
        _ if !table.transactional => Some(format!("{path} cannot roll back while journal_mode is OFF")),
        _ => None,
    };
    let volatile = match table.kind {
        TableKind::Temporary => Some(format!("{path} is a temporary table")),
        _ => file.is_empty().then(|| format!("{path} is in an in-memory database")),
    };
    // The device and the inode are the same through any symbolic or hard link.
    let server_id = match std::fs::metadata(&file) {
        Ok(metadata) => format!("sqlite:{}:{}", metadata.dev(), metadata.ino()),
        Err(_) => format!("sqlite:{}:{database}", db.location.identity().display()),
    };
    let cascades_to = db.query_column(
        r#"WITH RECURSIVE
             cascades (child, parent) AS MATERIALIZED (
               SELECT child.name, link."table" FROM pragma_table_list child, pragma_foreign_key_list(child.name, child.schema) link
               WHERE child.schema = ? AND child.type = 'table' AND link.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')),
             reached (name) AS (SELECT child FROM cascades WHERE parent = ? COLLATE NOCASE
               UNION SELECT child FROM cascades, reached WHERE parent = name COLLATE NOCASE)
           SELECT name FROM reached"#,
        &[database, &path.name],
    )?;
    Ok(Hazards {
        as_source: unsafe_in_any_role.clone(),
        as_destination: unsafe_in_any_role.or(volatile),
        warning: if file.is_empty() { None } else { durability_warning(db, database)? },
        cascades_to,
        server_id,
        table_ids: vec![path.name.to_ascii_lowercase()],
        ..Hazards::default()
    })
}

fn durability_warning(db: &Db, database: &str) -> Result<Option<String>> {
    let journal_mode = pragma::<String>(db, database, "journal_mode")?.unwrap_or_default();
    let synchronous = pragma::<i64>(db, database, "synchronous")?;
    let warning = if synchronous == Some(0) || (synchronous == Some(1) && journal_mode == "wal") {
        "a power failure can undo a commit; PRAGMA synchronous = FULL prevents that"
    } else if journal_mode == "memory" {
        "with journal_mode = MEMORY, a crash can damage the database"
    } else {
        return Ok(None);
    };
    Ok(Some(warning.to_owned()))
}
