//! What could make a table unsafe to archive from or into.

use std::os::unix::fs::MetadataExt;

use super::catalog::pragma;
use super::worker::Db;
use crate::connector::{Hazards, Table, TableKind};
use crate::error::Result;

pub fn hazards(db: &Db, table: &Table) -> Result<Hazards> {
    let (path, database) = (&table.path, table.path.database.as_deref().unwrap_or("main"));
    let file: String =
        db.list("SELECT file FROM pragma_database_list WHERE name = ?", &[database])?.pop().unwrap_or_default();
    let unsafe_anyhow = match table.kind {
        TableKind::View => Some(format!("{path} is a view")),
        TableKind::Foreign => Some(format!("{path} is a virtual table")),
        _ if !table.transactional => Some(format!("{path} cannot roll back while journal_mode is OFF")),
        _ => None,
    };
    let fleeting = match table.kind {
        TableKind::Temporary => Some(format!("{path} is a temporary table")),
        _ => file.is_empty().then(|| format!("{path} is in an in-memory database")),
    };
    // The file's identity sees through links of both kinds.
    let server_id = match std::fs::metadata(&file) {
        Ok(metadata) => format!("sqlite:{}:{}", metadata.dev(), metadata.ino()),
        Err(_) => format!("sqlite:{}:{database}", db.location.identity().display()),
    };
    let cascades_to = db.list(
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
        as_source: unsafe_anyhow.clone(),
        as_destination: unsafe_anyhow.or(fleeting),
        warning: if file.is_empty() { None } else { doubt(db, database)? },
        cascades_to,
        server_id,
        table_ids: vec![path.name.to_ascii_lowercase()],
        ..Hazards::default()
    })
}

fn doubt(db: &Db, database: &str) -> Result<Option<String>> {
    let journal: Option<String> = pragma(db, database, "journal_mode")?;
    Ok(match (pragma::<i64>(db, database, "synchronous")?, journal.as_deref()) {
        (Some(0), _) | (Some(1), Some("wal")) => Some("with this synchronous setting, a power cut can undo a commit"),
        (_, Some("memory")) => Some("with journal_mode = MEMORY, a crash can damage the database"),
        _ => None,
    }
    .map(str::to_owned))
}
