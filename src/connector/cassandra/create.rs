//! `CREATE TABLE`, after the `CREATE TYPE` statements that it needs.

use super::types::{CqlType, Definition, Scalar, Spelling};
use super::{DRIVER, quote};
use crate::connector::{NewTable, TablePath};
use crate::error::{Error, Result};

pub fn statements(table: &NewTable) -> Result<Vec<String>> {
    if table.primary_key.is_empty() {
        return Err(Error::failed(format_args!("cannot create {}: a Cassandra table needs a primary key", table.path))
            .with_hint("create the table with its key first, then use INSERT INTO … SELECT"));
    }
    let definitions = table.columns.iter().map(Definition::of).collect::<Result<Vec<_>>>()?;
    let (partition, clustering) = table.primary_key.split_at(table.partition_key_len.clamp(1, table.primary_key.len()));
    let name = |index: &usize| quote(&table.columns[*index].name);
    let (mut statements, mut lines) = (Vec::new(), Vec::new());
    for (index, definition) in definitions.iter().enumerate() {
        create_types(&definition.ty, &table.path, &mut statements);
        let in_key = table.primary_key.contains(&index);
        // A counter cannot be given a value.
        let ty = if definition.is_counter() { &CqlType::Scalar(Scalar::BigInt) } else { &definition.ty };
        let role = if definition.is_static && !in_key && !clustering.is_empty() { " STATIC" } else { "" };
        lines.push(format!("{} {}{role}", name(&index), ty.spell(Spelling::Cql, definition.frozen || in_key)));
    }
    let mut key = vec![format!("({})", partition.iter().map(name).collect::<Vec<_>>().join(", "))];
    key.extend(clustering.iter().map(name));
    lines.push(format!("PRIMARY KEY ({})", key.join(", ")));

    let direction = |index: &usize| if definitions[*index].descending { " DESC" } else { " ASC" };
    let order: Vec<_> = clustering.iter().map(|index| name(index) + direction(index)).collect();
    let descends = clustering.iter().any(|index| definitions[*index].descending);
    statements.push(format!(
        "CREATE TABLE {}{} ({}){}",
        table.guard(),
        table.path.quoted(&DRIVER.dialect),
        lines.join(", "),
        options(descends.then(|| order.join(", ")), table.table_options.as_deref().unwrap_or_default()),
    ));
    Ok(statements)
}

/// The user's own clustering order wins.
fn options(order: Option<String>, users: &str) -> String {
    let users = users.trim();
    let users = users.split_at_checked(4).filter(|(word, _)| word.eq_ignore_ascii_case("with")).map_or(users, |s| s.1);
    let order = order.filter(|_| !users.to_ascii_uppercase().contains("CLUSTERING ORDER"));
    let mut options: Vec<_> = order.iter().map(|order| format!("CLUSTERING ORDER BY ({order})")).collect();
    options.extend((!users.is_empty()).then(|| users.trim().to_owned()));
    if options.is_empty() { String::new() } else { format!(" WITH {}", options.join(" AND ")) }
}

/// Inner types come first.
fn create_types(ty: &CqlType, table: &TablePath, statements: &mut Vec<String>) {
    let distinct_parts = match ty {
        CqlType::Tuple(items) => items.len(),
        CqlType::Udt { fields, .. } => fields.len(),
        CqlType::Map(..) => 2,
        _ => 1,
    };
    (0..distinct_parts).filter_map(|at| ty.part(at)).for_each(|part| create_types(part, table, statements));
    let CqlType::Udt { name, fields } = ty else { return };
    let path = TablePath { database: table.database.clone(), name: name.clone() }.quoted(&DRIVER.dialect);
    let fields: Vec<_> =
        fields.iter().map(|(name, ty)| format!("{} {}", quote(name), ty.spell(Spelling::Cql, true))).collect();
    let statement = format!("CREATE TYPE IF NOT EXISTS {path} ({})", fields.join(", "));
    if !statements.contains(&statement) {
        statements.push(statement);
    }
}
