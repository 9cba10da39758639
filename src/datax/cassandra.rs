//! cassandrareader and cassandrawriter.

use super::job::{Address, Link, Read, Reader, Table, Target, Writer};
use super::json::Node;
use super::sql::{self, Options, Sql};
use super::{jdbc, relational};
use crate::connector::CONSISTENCY_LEVELS;
use crate::error::Result;

const DEFAULT_PORT: u16 = 9042;

pub fn reader(parameter: &Node, channels: u64) -> Result<Reader> {
    let link = link(parameter, "reader", "DATAX_READER_PASSWORD", &[])?;
    let columns = sql::select_list(&parameter.get("column"), &link.dialect)?;
    let condition = parameter.get("where");
    let mut text = format!("SELECT {columns} FROM reader.{}", table(parameter)?);
    if let Some(written) = condition.text()? {
        text += &format!(" WHERE {}", sql::fragment(&condition, &written, &link.dialect)?);
    }
    if parameter.get("allowFiltering").flag_or(false)? {
        text += " ALLOW FILTERING";
    }
    Ok(Reader {
        links: vec![link],
        reads: vec![Read {
            link: Some(0),
            query: Sql { text, path: parameter.path.clone() },
            channels,
            split_by: None,
        }],
        options: consistency(parameter, "read_consistency")?,
        coercions: vec!["collections"],
        ..Reader::default()
    })
}

pub fn writer(parameter: &Node) -> Result<Writer> {
    let pool = [("connectionsPerHost", "connections_per_host"), ("maxPendingPerConnection", "max_in_flight")];
    let link = link(parameter, "writer", "DATAX_WRITER_PASSWORD", &pool)?;
    let mut options =
        vec![("on_conflict", "'update'".to_owned()), ("round", "true".to_owned()), ("zero_dates", "'null'".to_owned())];
    options.extend(consistency(parameter, "write_consistency")?.into_iter().chain(relational::batch_rows(parameter)?));
    let mut columns = parameter.get("column").required()?.items();
    let is_writetime =
        |node: &Node| node.text().is_ok_and(|text| text.is_some_and(|it| it.eq_ignore_ascii_case("writetime()")));
    if let Some(at) = columns.iter().position(is_writetime) {
        columns.remove(at);
        options.push(("writetime_column", (at + 1).to_string()));
    }
    let columns = sql::column_names(&columns)?;
    let listed = if columns.is_empty() { String::new() } else { format!(" ({})", columns.join(", ")) };
    Ok(Writer {
        links: vec![link],
        targets: vec![Target::Table(Table {
            head: format!("INSERT INTO writer.{}{listed}", table(parameter)?),
            ..Table::default()
        })],
        options,
        coercions: vec!["dates", "zero_dates", "fractions", "booleans", "collections", "hex_text"],
        is_strict: true,
        ..Writer::default()
    })
}

/// `pool` pairs keys of the job with parameters of the URL.
fn link(parameter: &Node, name: &str, variable: &'static str, pool: &[(&str, &str)]) -> Result<Link> {
    let node = parameter.get("host");
    let port = parameter.get("port").number()?.unwrap_or(DEFAULT_PORT);
    let mut hosts = Vec::new();
    for host in node.required_text()?.split(',').map(str::trim).filter(|host| !host.is_empty()) {
        hosts.push(match host.parse::<std::net::Ipv6Addr>() {
            Ok(address) => format!("[{address}]:{port}"),
            Err(_) if host.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) => format!("{host}:{port}"),
            Err(_) => return Err(node.error("expected host names or addresses, with commas between them and no port")),
        });
    }
    let mut query = Vec::new();
    if parameter.get("useSSL").flag_or(false)? {
        query.push("sslmode=verify-ca".to_owned());
    }
    for (key, own_name) in pool {
        query.extend(parameter.get(key).positive()?.map(|count| format!("{own_name}={count}")));
    }
    let user = parameter.get("username").text()?.map(|user| jdbc::encode_user(&user) + "@").unwrap_or_default();
    let url = format!("cassandra://{user}{}?{}", hosts.join(","), query.join("&")).trim_end_matches('?').to_owned();
    let password = relational::password(parameter, variable)?;
    Ok(Link {
        name: name.to_owned(),
        path: node.path,
        dialect: relational::dialect("cassandra"),
        addresses: vec![Address { url, ..Address::default() }],
        password: if user.is_empty() { None } else { password },
        session: Vec::new(),
        health_checks: Vec::new(),
    })
}

fn table(parameter: &Node) -> Result<String> {
    let name = |key| {
        let node = parameter.get(key);
        sql::name(&node, &node.required_text()?).map(|parts| parts.join("."))
    };
    Ok(format!("{}.{}", name("keyspace")?, name("table")?))
}

fn consistency(parameter: &Node, option: &'static str) -> Result<Options> {
    let node = parameter.get("consistancyLevel");
    match node.text()? {
        None => Ok(Vec::new()),
        Some(level) if CONSISTENCY_LEVELS.contains(&level.to_ascii_uppercase().as_str()) => {
            Ok(vec![(option, sql::string(&level))])
        }
        Some(level) => {
            Err(node.error(format_args!("'{level}' is not valid; use one of {}", CONSISTENCY_LEVELS.join(", "))))
        }
    }
}
