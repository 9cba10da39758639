//! The greeting, `\?` and `\h`. Every line fits 80 columns.

use std::path::Path;

use super::commands::COMMANDS;
use crate::connector::{LINK_OPTIONS, Links};
use crate::error::{Error, Result};
use crate::files::FILE_OPTIONS;
use crate::plan::OPTIONS;

/// Each statement's name, how it is written, and what it does.
const STATEMENTS: [(&str, &str, &str); 23] = [
    (
        "ARCHIVE",
        "ARCHIVE FROM link.db.table WHERE condition INTO link.db.table\n  [WITH CHILDREN | WITH CHILD table (columns), ...] [OPTIONS (...)];",
        "Moves rows. Each is deleted only once its copy is committed and read back equal.",
    ),
    ("ASSERT", "ASSERT condition [, 'message'];", "Fails unless the condition is true."),
    ("COPY", "COPY (query) TO 'path' [OPTIONS (...)];", "Writes a query's rows to a CSV, JSON Lines or Parquet file."),
    (
        "COPY DATABASE",
        "COPY DATABASE link.db TO link.db [ONLY (tables)] [EXCEPT (tables)]\n  [OPTIONS (...)];",
        "Copies tables, rows, indexes and more, and lists what it changed or left out.",
    ),
    (
        "CREATE LINK",
        "CREATE [OR REPLACE] LINK name AS 'url' [OPTIONS (...)];\n\n  mysql://user@host:port/database\n  \
         postgres://user@host:port/database\n  sqlite:path[?mode=rwc]\n  cassandra://user@host1,host2:port/keyspace",
        "Names a database until you leave. A missing password is asked for.",
    ),
    (
        "CREATE TABLE",
        "CREATE TABLE [IF NOT EXISTS] link.db.table AS query [OPTIONS (...)];\n\
         CREATE TABLE [IF NOT EXISTS] link.db.table LIKE link.db.table [INCLUDING ALL]\n  [table options];",
        "Makes a table from a query or another table, on any link.",
    ),
    (
        "CUT OVER",
        "CUT OVER DATABASE link.db TO link.db [OPTIONS (...)];",
        "Ends a replication: verifies it, and adds foreign keys, triggers and views.",
    ),
    (
        "DELETE",
        "DELETE FROM link.db.table [USING tables] [WHERE condition] [OPTIONS (...)];",
        "May read other links and files. With OPTIONS, it runs in paced chunks.",
    ),
    (
        "DESCRIBE",
        "DESCRIBE link.db.table;\nDESCRIBE 'path';\nDESCRIBE read_csv('path', name => value, ...);",
        "Lists the columns of a table or a file. \\d also shows keys and indexes.",
    ),
    ("DROP LINK", "DROP LINK [IF EXISTS] name;", "Forgets a link. Its database is not touched."),
    (
        "EXPLAIN",
        "EXPLAIN [ANALYZE] statement;",
        "Shows the plan, and the SQL that each server gets. ANALYZE also runs it.",
    ),
    (
        "INSERT",
        "INSERT [IGNORE] INTO link.db.table [(columns) | BY NAME] query [OPTIONS (...)];\n\
         REPLACE INTO link.db.table [(columns) | BY NAME] query [OPTIONS (...)];",
        "Copies rows between links. Every value arrives exactly, or the statement fails.",
    ),
    ("LET", "LET name = expression;", "Sets a variable. Use it as ${name}, '${name}' or ${name:ident}."),
    ("OPTIMIZE", "OPTIMIZE TABLE link.db.table [, ...];", "Reclaims a table's space while it stays in use."),
    (
        "REPLICATE",
        "REPLICATE DATABASE link.db TO link.db [ONLY (tables)] [EXCEPT (tables)]\n  [UNTIL CAUGHT UP] [OPTIONS (...)];\n\
         SHOW REPLICATION TO link.db;\nDROP REPLICATION link.db TO link.db;",
        "Copies a live database, and then applies each later change exactly once.",
    ),
    (
        "RESTORE",
        "RESTORE FROM link.db.table WHERE condition INTO link.db.table\n  [WITH CHILDREN | WITH CHILD table (columns), ...] [OPTIONS (...)];",
        "Copies archived rows back, and compares them. The archive stays as it is.",
    ),
    ("SET", "SET xdb.option = value;", "Sets an option for the statements that follow. \\h OPTIONS lists them."),
    (
        "SHOW",
        "SHOW LINKS;\nSHOW DATABASES [FROM link];\nSHOW TABLES [FROM link[.db]];",
        "Lists them, with the same columns for every kind of link.",
    ),
    (
        "SYNC",
        "SYNC link.db.table TO link.db.table [WHERE condition] [KEY (columns)]\n  [OPTIONS (...)];\n\
         SYNC DATABASE link.db TO link.db [ONLY (tables)] [EXCEPT (tables)]\n  [OPTIONS (...)];",
        "Makes the right side equal to the left, and writes only the rows that differ.",
    ),
    (
        "UPDATE",
        "UPDATE link.db.table SET ... [FROM tables] [WHERE condition] [OPTIONS (...)];",
        "May read other links and files. With OPTIONS, it runs in paced chunks.",
    ),
    ("USE", "USE link[.db]; USE db;", "Chooses where shorter names, BEGIN, COMMIT and SET belong."),
    (
        "VERIFY",
        "VERIFY table-or-(query) AGAINST table-or-(query) [KEY (columns)];",
        "Compares two sides, and lists the missing, extra and different rows.",
    ),
    (
        "VERIFY DATABASE",
        "VERIFY DATABASE link.db AGAINST link.db [ONLY (tables)] [EXCEPT (tables)]\n  [OPTIONS (...)];",
        "Compares every table of two databases, with a row of counts for each.",
    ),
];

pub fn welcome(links: &Links, config: Option<&Path>) -> String {
    let greeting = format!("xdb {}. \\? lists the commands, and \\q leaves.", env!("CARGO_PKG_VERSION"));
    let names: Vec<_> = links.iter().map(|link| link.name.as_str()).collect();
    if let Some(link) = links.in_use() {
        return format!("{greeting}\nLinks: {}. The link in use is {}.", names.join(", "), link.name);
    }
    if let Some(first) = names.first() {
        return format!(
            "{greeting}\nLinks: {}. Write link.database.table, or choose one: \\c {first}",
            names.join(", ")
        );
    }
    let config = config.map(|path| format!(" or {}", path.display())).unwrap_or_default();
    format!(
        "{greeting}\nThere are no links yet. Add one:\n\n  CREATE LINK shop AS 'mysql://user@host/shop';\n  \
         CREATE LINK notes AS 'sqlite:notes.db?mode=rwc';\n\n\
         To keep it, put it in ./xdb.toml{config}:\n\n  [links.shop]\n  url = \"postgres://user@host/shop\"\n"
    )
}

pub fn commands() -> String {
    COMMANDS.iter().map(|it| format!("  {:<24}{}\n", format!("\\{} {}", it.name, it.usage), it.help)).collect()
}

pub fn topics() -> impl Iterator<Item = &'static str> {
    STATEMENTS.iter().map(|(name, ..)| *name).chain(["OPTIONS"])
}

pub fn statement(topic: &str) -> Result<String> {
    let wanted = topic.split_whitespace().collect::<Vec<_>>().join(" ").to_uppercase();
    if wanted.is_empty() {
        let names: String = topics().map(|name| format!("  {name}\n")).collect();
        return Ok(format!("\\h knows these. Any other statement goes to its server as written.\n{names}"));
    }
    if wanted == "OPTIONS" {
        let options: String = OPTIONS.iter().map(|it| format!("  {:<22}{}\n", it.name, it.help)).collect();
        let of_files: String = FILE_OPTIONS.iter().map(|it| format!("  {:<22}{}\n", it.name, it.help)).collect();
        return Ok(format!(
            "Of statements:\n{options}\nOf files:\n{of_files}\nOf links:\n  {}\n",
            LINK_OPTIONS.join("\n  ")
        ));
    }
    let is_wanted = |name: &str, syntax: &str| {
        wanted.starts_with(name) || name.contains(&wanted) || syntax.lines().any(|line| line.starts_with(&wanted))
    };
    let found = STATEMENTS.iter().filter(|(name, syntax, _)| is_wanted(name, syntax));
    let found: Vec<_> = found.map(|(_, syntax, meaning)| format!("{meaning}\n\n{syntax}\n")).collect();
    if found.is_empty() {
        return Err(Error::usage(format_args!("{wanted} is not one of xdb's own statements"))
            .with_hint("it goes to the server as written, so see the server's manual; \\h lists xdb's")
            .suggesting(&wanted, topics()));
    }
    Ok(found.join("\n"))
}
