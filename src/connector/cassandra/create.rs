//! `CREATE TABLE`, after the `CREATE TYPE` statements that it needs.

use super::definition::Definition;
use super::dialect::{DIALECT, quote};
use super::types::{CqlType, Scalar, Spelling};
use crate::connector::{NewTable, TablePath};
use crate::error::{Error, Result};
use crate::syntax::TokenList;

pub fn statements(table: &NewTable) -> Result<Vec<String>> {
    if table.primary_key.is_empty() {
        return Err(Error::failed(format_args!("cannot create {}: a Cassandra table needs a primary key", table.path))
            .with_hint("create the table with its key first, then use INSERT INTO … SELECT"));
    }
    let definitions = table.columns.iter().map(Definition::of).collect::<Result<Vec<_>>>()?;
    let (partition, clustering) = table.primary_key.split_at(table.partition_key_len.clamp(1, table.primary_key.len()));
    let name = |index: &usize| quote(&table.columns[*index].name);
    let mut statements = Vec::new();
    let mut lines = Vec::new();
    for (index, definition) in definitions.iter().enumerate() {
        create_types(&definition.ty, &table.path, &mut statements);
        let in_key = table.primary_key.contains(&index);
        // A counter cannot be given a value.
        let ty = if definition.is_counter() { &CqlType::Scalar(Scalar::BigInt) } else { &definition.ty };
        let role = if definition.is_static && !in_key && !clustering.is_empty() { " STATIC" } else { "" };
        let ty = if definition.frozen || in_key { ty.spell_frozen(Spelling::Cql) } else { ty.spell(Spelling::Cql) };
        lines.push(format!("{} {ty}{role}", name(&index)));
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
        table.path.quoted(&DIALECT),
        lines.join(", "),
        with_clause(descends.then(|| order.join(", ")), table.table_options.as_deref().unwrap_or_default()),
    ));
    Ok(statements)
}

pub fn column_type(column: &crate::value::Column) -> Result<String> {
    Ok(Definition::of(column)?.ty.spell(Spelling::Cql))
}

/// Returns the `WITH` clause. A clustering order in the user's options replaces `order`.
fn with_clause(order: Option<String>, user_options: &str) -> String {
    let list = TokenList::new(user_options, &DIALECT);
    let tokens = list.tokens();
    let mut options = Vec::new();
    if let Some(order) = order
        && !(0..tokens.len()).any(|at| tokens.are(at, &["CLUSTERING", "ORDER"]))
    {
        options.push(format!("CLUSTERING ORDER BY ({order})"));
    }
    let start = if tokens.is(0, "WITH") { tokens.span(0..1).end } else { 0 };
    let user_options = user_options[start..].trim();
    if !user_options.is_empty() {
        options.push(user_options.to_owned());
    }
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
    let path = TablePath { database: table.database.clone(), name: name.clone() }.quoted(&DIALECT);
    let fields: Vec<_> =
        fields.iter().map(|(name, ty)| format!("{} {}", quote(name), ty.spell_frozen(Spelling::Cql))).collect();
    let statement = format!("CREATE TYPE IF NOT EXISTS {path} ({})", fields.join(", "));
    if !statements.contains(&statement) {
        statements.push(statement);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_clustering_order_replaces_the_sources() {
        for (user_options, expected) in [
            ("", " WITH CLUSTERING ORDER BY (a DESC)"),
            (" with comment = 'x' ", " WITH CLUSTERING ORDER BY (a DESC) AND comment = 'x'"),
            ("comment = 'clustering order'", " WITH CLUSTERING ORDER BY (a DESC) AND comment = 'clustering order'"),
            ("WITH clustering order by (a ASC)", " WITH clustering order by (a ASC)"),
        ] {
            assert_eq!(with_clause(Some("a DESC".to_owned()), user_options), expected);
        }
        assert_eq!(with_clause(None, " WITH "), "");
    }
}
