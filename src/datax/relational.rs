//! The readers and writers for MySQL and PostgreSQL.

use std::sync::LazyLock;

use regex::Regex;

use super::jdbc;
use super::job::{Link, Read, Reader, Table, Target, Writer};
use super::json::Node;
use super::sql::{self, Sql};
use crate::connector::{DRIVERS, Secret};
use crate::error::Result;
use crate::syntax::Dialect;

const MAX_TABLES: u64 = 100_000;

pub fn dialect(scheme: &str) -> Dialect {
    DRIVERS.iter().find(|driver| driver.schemes.contains(&scheme)).map_or(Dialect::STANDARD, |driver| driver.dialect)
}

/// `kind` is the plugin's name without "reader", which is also the scheme of its URLs.
pub fn reader(parameter: &Node, kind: &str, channels: u64, can_split: bool) -> Result<Reader> {
    let mut reader = Reader::default();
    let dialect = dialect(kind);
    let connections = parameter.get("connection").required()?.items();
    let by_query = connections.iter().any(|connection| connection.get("querySql").is_given());
    for (at, connection) in connections.iter().enumerate() {
        let (link, _) =
            link(parameter, connection, kind, numbered("reader", at, connections.len()), "DATAX_READER_PASSWORD")?;
        reader.links.push(Link { health_checks: statements(&parameter.get("preSql"), "@table", &dialect)?, ..link });
        let queries =
            if by_query { query_sql(connection, &dialect)? } else { table_queries(parameter, connection, &dialect)? };
        reader.reads.extend(queries.into_iter().map(|query| Read {
            link: Some(at),
            query,
            channels: 1,
            split_by: None,
        }));
    }
    let split_by = split_column(&parameter.get("splitPk"), by_query, can_split)?;
    // One table without a key to split by is one task, so its rows arrive in order and from one snapshot.
    if !by_query && channels > 1 && (split_by.is_some() || reader.reads.len() > 1) {
        for read in &mut reader.reads {
            read.channels = channels;
            read.split_by.clone_from(&split_by);
        }
    }
    Ok(reader)
}

fn query_sql(connection: &Node, dialect: &Dialect) -> Result<Vec<Sql>> {
    if connection.get("table").is_given() {
        return Err(connection.get("table").error("a job reads by table or by querySql, not by both"));
    }
    let query =
        |node: &Node| Ok(Sql { text: sql::fragment(node, &node.required_text()?, dialect)?, path: node.path.clone() });
    connection.get("querySql").required()?.items().iter().map(query).collect()
}

fn table_queries(parameter: &Node, connection: &Node, dialect: &Dialect) -> Result<Vec<Sql>> {
    let columns = sql::select_list(&parameter.get("column"), dialect)?;
    let condition = parameter.get("where");
    let condition = match condition.text()? {
        Some(text) => format!(" WHERE ({})", sql::fragment(&condition, text.trim().trim_end_matches('；'), dialect)?),
        None => String::new(),
    };
    let query = |(node, table): (Node, String)| {
        let text = format!("SELECT {columns} FROM {}{condition}", sql::fragment(&node, &table, dialect)?);
        Ok(Sql { text, path: node.path })
    };
    tables(&connection.get("table").required()?)?.into_iter().map(query).collect()
}

fn split_column(node: &Node, by_query: bool, can_split: bool) -> Result<Option<String>> {
    let Some(text) = node.text()? else { return Ok(None) };
    let column = sql::name_parts(&text).and_then(|mut parts| parts.pop()).map(|name| name.text);
    let obstacle = match column {
        _ if by_query => "querySql is read as it is written",
        _ if !can_split => "a file is written by one channel",
        Some(column) if !column.contains([',', '\\']) => return Ok(Some(column)),
        _ => "it is not a column's name",
    };
    node.warn(format_args!("it cannot be used, because {obstacle}"));
    Ok(None)
}

pub fn writer(parameter: &Node, kind: &str, reads: usize) -> Result<Writer> {
    let mut writer =
        Writer { coercions: vec!["dates", "zero_dates", "booleans", "padding", "hex_text"], ..Writer::default() };
    if parameter.get("emptyAsNull").flag_or(true)? {
        writer.coercions.push("empty");
    }
    writer.options = vec![("round", "true".to_owned()), ("zero_dates", "'null'".to_owned())];
    writer.options.extend(batch_rows(parameter)?);
    let columns = sql::column_names(&parameter.get("column").required()?.items())?;
    let (verb, tail) = write_mode(&parameter.get("writeMode"), kind, &columns, &mut writer)?;
    let listed = if columns.is_empty() { String::new() } else { format!(" ({})", columns.join(", ")) };
    let connections = parameter.get("connection").required()?.items();
    for (at, connection) in connections.iter().enumerate() {
        let (link, database) =
            link(parameter, connection, kind, numbered("writer", at, connections.len()), "DATAX_WRITER_PASSWORD")?;
        for (node, name) in tables(&connection.get("table").required()?)? {
            let variable = format!("schema_{}", writer.targets.len() + 1);
            let (path, lookup) = match sql::name(&node, &name)?.as_slice() {
                [.., database, table] => (format!("{database}.{table}"), None),
                table if kind == "postgresql" => {
                    (format!("`${{{variable}}}`.{}", table.concat()), Some((variable, schema_of(&name))))
                }
                _ if database.is_empty() => return Err(node.error("neither this name nor jdbcUrl has a database")),
                table => (format!("{}.{}", sql::quoted_name(&database), table.concat()), None),
            };
            let head = format!("{verb} INTO {}.{path}{listed}", link.name);
            let before = statements(&parameter.get("preSql"), &name, &link.dialect)?;
            let after = statements(&parameter.get("postSql"), &name, &link.dialect)?;
            writer.targets.push(Target::Table(Table { link: at, head, tail: tail.clone(), lookup, before, after }));
        }
        writer.links.push(link);
    }
    match writer.targets.len() {
        tables if tables == 1 || tables == reads => Ok(writer),
        tables => Err(parameter.get("connection").error(format_args!(
            "{tables} tables are listed, but the writer needs one table, or as many as the reader has ({reads})"
        ))),
    }
}

pub fn batch_rows(parameter: &Node) -> Result<Option<(&'static str, String)>> {
    Ok(parameter.get("batchSize").positive()?.map(|rows| ("batch_rows", rows.min(u32::MAX.into()).to_string())))
}

/// A short name is looked up along the search path, as the server would.
fn schema_of(table: &str) -> String {
    let table = sql::string(table);
    format!(
        "(SELECT nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = {table}::regclass)"
    )
}

/// The statement's verb, and what follows its query.
fn write_mode(node: &Node, kind: &str, columns: &[String], writer: &mut Writer) -> Result<(&'static str, String)> {
    let mode = node.text()?.unwrap_or_default().trim().to_ascii_lowercase();
    let verb = match mode.split_whitespace().collect::<Vec<_>>().as_slice() {
        [] | ["insert"] => "INSERT",
        _ if kind != "mysql" => return Err(node.error("postgresqlwriter supports only insert")),
        ["insert", "ignore"] => "INSERT IGNORE",
        ["replace"] => "REPLACE",
        _ if mode.starts_with("update") && columns.is_empty() => {
            writer.options.push(("on_conflict", "'update'".to_owned()));
            "INSERT"
        }
        _ if mode.starts_with("update") => {
            let assignments: Vec<_> = columns.iter().map(|name| format!("{name} = VALUES({name})")).collect();
            return Ok(("INSERT", format!("\n  ON DUPLICATE KEY UPDATE {}", assignments.join(", "))));
        }
        _ => {
            return Err(node.error(format_args!("'{mode}' is not valid; use insert, insert ignore, replace or update")));
        }
    };
    Ok((verb, String::new()))
}

/// Returns the link, and the database that its URL names.
fn link(
    parameter: &Node,
    connection: &Node,
    kind: &str,
    name: String,
    variable: &'static str,
) -> Result<(Link, String)> {
    let dialect = dialect(kind);
    let user = parameter.get("username").required_text()?;
    let urls = connection.get("jdbcUrl");
    let parse = |node: &Node| jdbc::parse(node, kind, &user, &dialect);
    let parsed = urls.clone().required()?.items().iter().map(parse).collect::<Result<Vec<_>>>()?;
    let database = parsed.first().map(|first| first.database.clone()).unwrap_or_default();
    let link = Link {
        name,
        path: urls.path,
        dialect,
        addresses: parsed.into_iter().flat_map(|url| url.addresses).collect(),
        password: password(parameter, variable)?,
        session: if kind == "mysql" { statements(&parameter.get("session"), "@table", &dialect)? } else { Vec::new() },
        health_checks: Vec::new(),
    };
    Ok((link, database))
}

pub fn password(parameter: &Node, variable: &'static str) -> Result<Option<(&'static str, Secret)>> {
    Ok(parameter
        .get("password")
        .exact_text()?
        .filter(|text| !text.is_empty())
        .map(|text| (variable, Secret::new(text))))
}

fn numbered(name: &str, at: usize, count: usize) -> String {
    if count == 1 { name.to_owned() } else { format!("{name}_{}", at + 1) }
}

fn statements(list: &Node, table: &str, dialect: &Dialect) -> Result<Vec<Sql>> {
    let statement = |node: &Node| sql::statement(node, &node.required_text()?.replace("@table", table), dialect);
    list.items().iter().filter(|node| node.is_given()).map(statement).collect()
}

/// How many tables a writer has, if it is one that lists them.
pub fn table_count(parameter: &Node) -> Result<usize> {
    parameter.get("connection").items().iter().map(|connection| Ok(tables(&connection.get("table"))?.len())).sum()
}

/// Splits at commas, and expands `t_[00-15]`.
fn tables<'a>(list: &Node<'a>) -> Result<Vec<(Node<'a>, String)>> {
    static RANGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(.+?)\[([0-9]{1,18})-([0-9]{1,18})\](.*)$").expect("a valid pattern"));
    let mut tables = Vec::new();
    for node in list.items() {
        for name in node.required_text()?.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let Some((_, [prefix, first, last, suffix])) = RANGE.captures(name).map(|found| found.extract()) else {
                tables.push((node.clone(), name.to_owned()));
                continue;
            };
            let mut bounds = [first, last].map(|digits| (digits.parse::<u64>().unwrap_or_default(), digits));
            bounds.sort();
            let [(low, digits), (high, _)] = bounds;
            if tables.len() as u64 + (high - low) >= MAX_TABLES {
                return Err(node.error(format_args!("the range expands to more than {MAX_TABLES} tables")));
            }
            let width = if digits.starts_with('0') { digits.len() } else { 0 };
            tables.extend((low..=high).map(|number| (node.clone(), format!("{prefix}{number:0width$}{suffix}"))));
        }
    }
    if tables.is_empty() && list.is_given() { Err(list.error("no table is named")) } else { Ok(tables) }
}
