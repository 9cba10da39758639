//! Finds what keeps a server's log from giving every change exactly.

use super::super::dialect::DIALECT;
use super::super::failure::none_if_refused;
use super::super::record::{Record, variable_value};
use super::super::session::{Purpose, Session};
use super::super::types;
use crate::connector::change_log::{Follower, LogFacts, LogFile};
use crate::connector::model::TableModel;
use crate::error::Result;
use crate::value::{Column, Type};

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image', \
    'binlog_row_value_options', 'log_slave_updates', 'log_replica_updates', 'innodb_native_foreign_keys')";
const RECONNECT: &str = "-- The application's sessions take it when they reconnect.";

pub async fn inspect(session: &mut Session, follower: &Follower, tables: &[TableModel]) -> Result<LogFacts> {
    session.apply_settings(Purpose::Internal).await?;
    let variables = session.client.query(VARIABLES).await?;
    let mut facts = LogFacts {
        obstacles: settings(&variables),
        lacks_cascades: variable_value(&variables, "innodb_native_foreign_keys").as_deref() != Some("OFF"),
        ..LogFacts::default()
    };
    let logs_updates = ["log_slave_updates", "log_replica_updates"].map(|name| variable_value(&variables, name));
    if !logs_updates.contains(&Some("ON".to_owned())) && !session.replication_sources(&variables).await?.is_empty() {
        let fix = "-- Add log_slave_updates to the server's configuration, and restart it.";
        facts.obstacles.push(["the server is a replica, and does not log what it applies".into(), fix.into()]);
    }
    check_account(session, follower, &mut facts.obstacles).await?;
    for model in tables {
        let table = &model.table;
        let key = table.identifying_keys().find(|key| key.iter().all(|column| !table.columns[*column].generated));
        facts.keys.insert(model.name().to_owned(), key.unwrap_or_default().to_vec());
        facts.obstacles.extend(table_obstacle(model));
    }
    Ok(facts)
}

fn settings(variables: &[Record]) -> Vec<[String; 2]> {
    let mut obstacles = Vec::new();
    if variable_value(variables, "log_bin").as_deref() != Some("ON") {
        let fix = "-- Add log_bin and a server_id to the server's configuration, and restart it.";
        obstacles.push(["the binary log is off".into(), fix.into()]);
    }
    for (name, wanted) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_value_options", "")] {
        if let Some(value) = variable_value(variables, name).filter(|value| value != wanted) {
            obstacles.push([format!("{name} is {value}"), format!("SET GLOBAL {name} = '{wanted}'; {RECONNECT}")]);
        }
    }
    obstacles
}

/// Privileges can come from roles, so each is tried, and not looked up.
async fn check_account(session: &mut Session, follower: &Follower, obstacles: &mut Vec<[String; 2]>) -> Result<()> {
    let user = session.client.query_row("SELECT CURRENT_USER()").await?.at(0).unwrap_or_default();
    let (name, host) = user.rsplit_once('@').unwrap_or((&user, "%"));
    let account = format!("{}@{}", DIALECT.quote_text(name), DIALECT.quote_text(host));
    let lacks = |privileges: &str| {
        [format!("the account needs {privileges}"), format!("GRANT {privileges} ON *.* TO {account};")]
    };
    // This needs the privilege that the lock needs. No table has this name, so it does nothing.
    let probe = format!("FLUSH LOCAL TABLES {}.{}", DIALECT.quote_name(&follower.database), follower.name);
    if !session.flavor.mariadb && none_if_refused(session.client.execute(&probe).await)?.is_none() {
        obstacles.push(lacks("RELOAD"));
    }
    let Some(status) = none_if_refused(session.log_status().await)? else {
        obstacles.push(lacks("REPLICATION SLAVE, REPLICATION CLIENT"));
        return Ok(());
    };
    let Some(status) = status else { return Ok(()) };
    let file = LogFile { name: status.text("File"), created: None };
    match session.creation_time(follower, &file).await {
        Err(failure) if failure.has_number(&[1045, 1227]) => obstacles.push(lacks("REPLICATION SLAVE")),
        outcome => outcome.map(drop)?,
    }
    let lists = |column: &str| status.text(column).split(',').any(|name| name == follower.database);
    let is_left_out =
        if status.text("Binlog_Do_DB").is_empty() { lists("Binlog_Ignore_DB") } else { !lists("Binlog_Do_DB") };
    if is_left_out {
        let fix = "-- Change binlog_do_db or binlog_ignore_db in the server's configuration, and restart it.";
        obstacles.push([format!("the log leaves out {}", follower.database), fix.into()]);
    }
    Ok(())
}

fn table_obstacle(model: &TableModel) -> Option<[String; 2]> {
    let (name, quoted) = (model.name(), model.table.path.quoted(&DIALECT));
    let leave_out = || format!("-- Leave it out, with EXCEPT ({}).", DIALECT.quote_name(name));
    if !model.table.transactional {
        return Some([
            format!("{name} has no transactions, so no snapshot holds it"),
            format!("ALTER TABLE {quoted} ENGINE = InnoDB;"),
        ]);
    }
    if model.unmapped.iter().any(|finding| finding.kind == "system versioning") {
        return Some([
            format!("{name} has system versioning, so the log mixes its rows with their history"),
            leave_out(),
        ]);
    }
    let columns = model.table.columns.iter().map(|column| &column.column);
    let (column, reason) = columns.into_iter().find_map(|column| Some((column, undecodable(column)?)))?;
    Some([format!("column {} of {name} {reason}", column.name), leave_out()])
}

fn undecodable(column: &Column) -> Option<&'static str> {
    let declared = types::split_collation(&column.native.as_ref()?.name).0;
    match (&column.ty, types::base(declared)) {
        (Type::Other, "enum" | "set") => Some("has labels that the server's catalog does not show exactly"),
        (Type::Enum(_) | Type::Set(_), _) => None,
        (_, _) if declared.contains("COMPRESSED") => Some("is compressed, and xdb cannot decode that from the log"),
        (Type::Year, _) if declared == "year(2)" => Some("is a year(2), and xdb cannot decode that from the log"),
        _ => None,
    }
}
