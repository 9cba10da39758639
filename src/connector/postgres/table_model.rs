//! Reads tables into the schema model.

use std::collections::HashMap;

use serde::Deserialize;

use super::dialect::DIALECT;
use super::introspection::{foreign_keys_where, schema_oid};
use super::literal::quote;
use super::session::Session;
use super::types::native_names;
use super::{catalog, sequences};
use crate::connector::model::{
    Check, Clock, Collation, Counter, Expression, ExpressionRules, ForeignKeyModel, Function, Generated, IndexKey,
    IndexModel, IndexPart, Outcome, TableModel,
};
use crate::connector::{ForeignKey, IndexKind, Table, TablePath};
use crate::error::{Error, Result};
use crate::syntax::{TokenKind, TokenList};
use crate::value::{TextType, Type};

pub const PRODUCT: &str = "PostgreSQL";

const RULES: ExpressionRules = ExpressionRules {
    product: PRODUCT,
    dialect: || Box::new(sqlparser::dialect::PostgreSqlDialect {}),
    functions: &[
        ("now", Function::Now(Clock::Session)),
        ("current_timestamp", Function::Now(Clock::Session)),
        ("localtimestamp", Function::Now(Clock::Session)),
        ("clock_timestamp", Function::Now(Clock::Session)),
        ("statement_timestamp", Function::Now(Clock::Session)),
        ("transaction_timestamp", Function::Now(Clock::Session)),
        ("timezone('UTC'::TEXT, now())", Function::Now(Clock::Utc)),
        ("current_date", Function::Today(Clock::Session)),
        ("gen_random_uuid", Function::NewUuid),
        ("uuid_generate_v4", Function::NewUuid),
        ("length", Function::CharLength),
        ("character_length", Function::CharLength),
        ("btrim", Function::Trim),
    ],
};

#[derive(Deserialize)]
struct TableRow {
    name: String,
    comment: Option<String>,
    bytes: u64,
    /// Why the account would not get all the table's rows.
    refusal: Option<String>,
    is_partitioned: bool,
    is_unlogged: bool,
    parents: Vec<String>,
    columns: Vec<ColumnRow>,
    indexes: Vec<IndexRow>,
    constraints: Vec<ConstraintRow>,
}

#[derive(Deserialize)]
struct ColumnRow {
    name: String,
    default: Option<String>,
    /// Empty, or `s` for stored, or `v` for virtual.
    generated: String,
    is_always_identity: bool,
    sequence: Option<String>,
    comment: Option<String>,
    ignores_case: bool,
    /// Its collation, if that is not its type's own.
    collation: Option<String>,
    domain_is_not_null: bool,
    /// The name and the expression of each check of the column's domain.
    domain_checks: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct IndexRow {
    name: String,
    definition: String,
    is_primary: bool,
    is_unique: bool,
    is_exclusion: bool,
    is_valid: bool,
    is_deferrable: bool,
    has_included_columns: bool,
    method: Option<String>,
    condition: Option<String>,
    parts: Vec<PartRow>,
}

#[derive(Deserialize)]
struct PartRow {
    column: Option<String>,
    text: String,
    descending: bool,
}

#[derive(Deserialize)]
struct ConstraintRow {
    name: String,
    definition: String,
    /// Only a check has one.
    expression: Option<String>,
    is_valid: bool,
    is_deferred: bool,
}

pub async fn read(session: &mut Session, schema: &str, names: &[String]) -> Result<Vec<TableModel>> {
    let list: Vec<_> = names.iter().map(|name| quote(name)).collect();
    let chosen = format!(
        "c.relnamespace = {} AND c.relname = ANY (ARRAY[{}]::name[])",
        schema_oid(Some(schema)),
        list.join(", ")
    );
    let mut tables = catalog::tables_where(session, &chosen).await?;
    session.begin_reading_schema(schema).await?;
    let outcome = session.records(&query(&chosen, session)).await;
    let rows: Vec<TableRow> = session.end_reading_schema(outcome).await?;
    let keys = foreign_keys_where(
        session,
        &format!("conparentid = 0 AND conrelid IN (SELECT oid FROM pg_class c WHERE {chosen})"),
    )
    .await?;

    let used: Vec<_> =
        rows.iter().flat_map(|row| &row.columns).filter_map(|column| column.sequence.as_deref()).collect();
    let positions = sequences::positions(session, &format!("c.oid = ANY (ARRAY[{}]::oid[])", used.join(", "))).await?;
    let bounded: Vec<_> = positions.iter().filter(|it| it.is_bounded).map(|it| it.oid.clone()).collect();
    let counter = |position: sequences::Position| {
        let next = i128::from(position.last_value) + if position.is_called { position.step.into() } else { 0 };
        (position.oid, Counter { next, step: position.step })
    };
    let counters: HashMap<_, _> = positions.into_iter().map(counter).collect();
    let shared: Vec<String> = used
        .iter()
        .filter(|oid| used.iter().filter(|other| other == oid).count() > 1)
        .map(|oid| (*oid).to_owned())
        .collect();

    let mut rows: HashMap<_, _> = rows.into_iter().map(|row| (row.name.clone(), row)).collect();
    let mut models = Vec::new();
    for name in names {
        let path = TablePath { database: Some(schema.to_owned()), name: name.clone() };
        let position = tables.iter().position(|table| table.path == path);
        let (table, row) =
            position.map(|at| tables.swap_remove(at)).zip(rows.remove(name)).ok_or_else(|| path.missing())?;
        if let Some(refusal) = &row.refusal {
            return Err(Error::failed(format_args!("cannot read all of {path}, because {refusal}"))
                .with_hint("use an account that can read all of it, or leave it out with EXCEPT"));
        }
        let mut model = TableModel { bytes: row.bytes, comment: row.comment.clone(), ..TableModel::new(table) };
        for column in &row.columns {
            add_column(column, &counters, &shared, &mut model);
            if column.sequence.as_ref().is_some_and(|oid| bounded.contains(oid)) {
                model.note_unmapped(
                    Outcome::Changed,
                    "counter",
                    &column.name,
                    "it no longer has its own MAXVALUE or CYCLE",
                );
            }
        }
        for index in &row.indexes {
            add_index(index, &mut model);
        }
        for constraint in &row.constraints {
            let key = keys.iter().find(|key| key.table == path && key.name.as_ref() == Some(&constraint.name));
            add_constraint(constraint, key, &mut model);
        }
        add_storage(&row, &mut model);
        models.push(model);
    }
    Ok(models)
}

/// The text is of use to another server only if it names no type or function of the user's own.
fn parse(text: &str, table: &Table) -> Expression {
    const BUILT_IN_CALLS: &str = "abs all and any btrim case ceil char_length coalesce concat date_trunc else floor greatest \
        least left length lower md5 mod not now nullif numeric or right round substr then trim upper varying when";
    let list = TokenList::new(text, &DIALECT);
    let tokens = list.tokens();
    let names_own_object = |at: usize| {
        let is_name = matches!(tokens.kind(at), Some(TokenKind::Word | TokenKind::QuotedName));
        let word = tokens.spelling(at).to_lowercase();
        let is_own_call = tokens.is_symbol(at + 1, b'(') && !BUILT_IN_CALLS.split_whitespace().any(|name| name == word);
        let is_own_type = tokens.is_symbol(at.wrapping_sub(1), b':') && !super::types::is_built_in(&word);
        is_name && (is_own_call && !tokens.is_symbol(at.wrapping_sub(1), b':') || is_own_type)
    };
    let expression = RULES.parse(text, table);
    Expression { origin: expression.origin.filter(|_| !(0..tokens.len()).any(names_own_object)), ..expression }
}

fn add_column(row: &ColumnRow, counters: &HashMap<String, Counter>, shared: &[String], model: &mut TableModel) {
    let Some(index) = model.table.column_index(&row.name) else { return };
    let expression = row.default.as_ref().map(|text| parse(text, &model.table));
    let facts = &mut model.columns[index];
    facts.comment.clone_from(&row.comment);
    facts.collation = Collation {
        ignores_case: row.ignores_case,
        ignores_trailing_spaces: matches!(
            model.table.columns[index].column.ty,
            Type::Text(TextType { padded: true, .. })
        ),
    };
    match (&row.sequence, expression) {
        (Some(oid), _) => facts.counter = Some(counters.get(oid).copied().unwrap_or(Counter { next: 1, step: 1 })),
        (None, Some(expression)) if !row.generated.is_empty() => {
            facts.generated = Some(Generated { expression, is_stored: row.generated == "s" });
        }
        (None, default) => facts.default = default,
    }
    let change = match &row.sequence {
        Some(oid) if !counters.contains_key(oid) => {
            Some("the account cannot read its sequence, so it goes on after the highest id")
        }
        Some(oid) if shared.contains(oid) => Some("it shared a sequence with other columns, and now counts by itself"),
        _ => row.is_always_identity.then_some("an INSERT may now give it a value"),
    };
    if let Some(change) = change {
        model.note_unmapped(Outcome::Changed, "counter", &row.name, change);
    }
    if let Some(name) = &row.collation {
        model.note_unmapped(
            Outcome::Changed,
            "collation",
            &row.name,
            format!("it no longer compares and sorts by {name}"),
        );
    }
    add_domain(row, index, model);
}

/// A column of a domain gets the domain's base type, and its rules.
fn add_domain(row: &ColumnRow, index: usize, model: &mut TableModel) {
    model.table.columns[index].column.nullable &= !row.domain_is_not_null;
    for (name, text) in &row.domain_checks {
        let list = TokenList::new(text, &DIALECT);
        let tokens = list.tokens();
        let mut of_column = text.clone();
        for at in (0..tokens.len()).rev().filter(|at| tokens.spelling(*at) == "VALUE") {
            of_column.replace_range(tokens.span(at..at + 1), &DIALECT.quote_name(&row.name));
        }
        model.checks.push(Check { name: name.clone(), expression: parse(&of_column, &model.table) });
    }
    let names = native_names(model.column(index));
    if names.declared != names.base {
        let reason = format!("the domain {} became its base type, with its checks on the column", names.declared);
        model.note_unmapped(Outcome::Changed, "column", &row.name, reason);
    }
}

fn add_index(row: &IndexRow, model: &mut TableModel) {
    let kind = match row {
        IndexRow { is_primary: true, .. } => IndexKind::Primary,
        IndexRow { is_unique: true, .. } => IndexKind::Unique,
        IndexRow { is_exclusion: true, .. } => IndexKind::Exclusion,
        _ => IndexKind::Plain,
    };
    let part = |part: &PartRow| IndexPart {
        key: match part.column.as_ref().and_then(|name| model.table.column_index(name)) {
            Some(column) => IndexKey::Column(column),
            None => IndexKey::Expression(parse(&part.text, &model.table)),
        },
        prefix: None,
        descending: part.descending,
    };
    let index = IndexModel {
        method: row.method.clone(),
        condition: row.condition.as_ref().map(|text| parse(text, &model.table)),
        definition: row.definition.clone(),
        ..IndexModel::new(&row.name, kind, row.parts.iter().map(part).collect())
    };
    if !row.is_valid || row.is_exclusion {
        let reason = if row.is_valid {
            "only COPY DATABASE within PostgreSQL carries it"
        } else {
            "the source's index is invalid"
        };
        model.note_unmapped(Outcome::LeftOut, index.noun(), &row.name, reason);
        model.unmapped.last_mut().into_iter().for_each(|finding| finding.text = Some(row.definition.clone()));
        return;
    }
    let changes = [
        (row.is_deferrable, "it is checked for each row, and cannot be deferred"),
        (row.definition.contains(" COLLATE "), "it no longer has a collation of its own"),
        (
            row.definition.contains(" NULLS FIRST") || row.definition.contains(" NULLS LAST"),
            "it has its NULLs at the usual end",
        ),
        (row.has_included_columns, "it lacks its INCLUDE columns"),
        (row.definition.contains(") NULLS NOT DISTINCT"), "it now takes any number of rows with a NULL"),
    ];
    for (_, change) in changes.into_iter().filter(|(applies, _)| *applies) {
        model.note_unmapped(Outcome::Changed, index.noun(), &row.name, change);
    }
    model.indexes.push(index);
}

fn add_constraint(row: &ConstraintRow, key: Option<&ForeignKey>, model: &mut TableModel) {
    match (key, &row.expression) {
        (Some(key), _) => {
            if row.definition.contains(") MATCH FULL") && key.columns.len() > 1 {
                model.note_unmapped(
                    Outcome::Changed,
                    "foreign key",
                    &row.name,
                    "it now takes a key that is partly NULL",
                );
            }
            if !row.is_deferred && row.definition.contains(" DEFERRABLE") {
                model.note_unmapped(Outcome::Changed, "foreign key", &row.name, "its check can no longer be deferred");
            }
            // An action on only some of the key's columns is printed as `SET NULL (column)`.
            if row.definition.contains(" SET NULL (") {
                model.note_unmapped(
                    Outcome::LeftOut,
                    "foreign key",
                    &row.name,
                    "its action changes only some of its columns",
                );
                return;
            }
            let key = ForeignKeyModel::new(key.clone(), format!("CONSTRAINT {} {}", row.name, row.definition));
            model.foreign_keys.push(ForeignKeyModel { is_deferred: row.is_deferred, ..key });
        }
        (None, Some(_)) if !row.is_valid => {
            model.note_unmapped(Outcome::LeftOut, "check", &row.name, "it is NOT VALID, so some rows may not meet it");
        }
        (None, Some(text)) => {
            model.checks.push(Check { name: row.name.clone(), expression: parse(text, &model.table) })
        }
        (None, None) => {}
    }
}

fn add_storage(row: &TableRow, model: &mut TableModel) {
    if row.is_partitioned {
        model.note_unmapped(Outcome::Changed, "partitioning", &row.name, "the partitions became one table");
    }
    if row.is_unlogged {
        model.note_unmapped(Outcome::Changed, "table", &row.name, "it was unlogged, and is now an ordinary table");
    }
    if !row.parents.is_empty() {
        let reason =
            format!("it is now a table by itself, so a query of {} does not show its rows", row.parents.join(" or "));
        model.note_unmapped(Outcome::Changed, "inheritance", &row.name, reason);
    }
}

fn query(chosen: &str, session: &Session) -> String {
    let with_partitions = session.version.with_partitions("c.oid");
    format!(
        "SELECT relname AS name, obj_description(c.oid, 'pg_class') AS comment,
            (SELECT sum(pg_table_size(part))::int8 FROM unnest({with_partitions}) AS part) AS bytes,
            CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN 'this account may not read all its columns'
                 WHEN row_security_active(c.oid) THEN 'row security may hide some of its rows from this account'
                 WHEN EXISTS (SELECT FROM pg_foreign_table WHERE ftrelid = ANY ({with_partitions}))
                     THEN 'one of its partitions is a foreign table' END AS refusal,
            relkind = 'p' AS is_partitioned, relpersistence = 'u' AS is_unlogged,
            ARRAY(SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid) AS parents,
            ARRAY(SELECT json_build_object('name', attname,
                      'default', coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)),
                      'generated', coalesce(to_json(a) ->> 'attgenerated', ''), 'is_always_identity', attidentity = 'a',
                      'sequence', CASE
                          WHEN attidentity <> '' THEN (SELECT min(objid::int8)::text FROM pg_depend
                              WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = attrelid
                                  AND refobjsubid = attnum AND deptype = 'i')
                          WHEN pg_get_expr(adbin, adrelid) ~ '^nextval[(][^()]*[)]$' THEN (
                              SELECT min(seqrelid::int8)::text FROM pg_depend JOIN pg_sequence ON seqrelid = refobjid
                              WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid) END,
                      'comment', col_description(attrelid, attnum),
                      'ignores_case', typname = 'citext' OR EXISTS (SELECT FROM pg_collation k
                          WHERE k.oid = attcollation AND to_json(k) ->> 'collisdeterministic' = 'false'),
                      'collation', (SELECT collname FROM pg_collation WHERE oid = nullif(attcollation, typcollation)),
                                            'domain_is_not_null', typnotnull,
                      'domain_checks', CASE WHEN typtype <> 'd' THEN '{{}}' ELSE ARRAY(
                          WITH RECURSIVE domains (typid) AS (
                              SELECT t.oid UNION SELECT typbasetype FROM pg_type, domains WHERE oid = typid AND typtype = 'd')
                          SELECT json_build_array(conname, pg_get_expr(conbin, 0)) FROM pg_constraint
                          WHERE contypid IN (TABLE domains) AND contype = 'c' ORDER BY conname) END)
                  FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
                  LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
                  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns,
            ARRAY(SELECT json_build_object('name', i.relname, 'definition', pg_get_indexdef(indexrelid),
                      'is_primary', indisprimary, 'is_unique', indisunique, 'is_exclusion', indisexclusion,
                      'is_valid', indisvalid, 'is_deferrable', NOT indimmediate, 'has_included_columns', indnatts > indnkeyatts,
                      'method', nullif(nullif(amname, 'btree'), 'hash'), 'condition', pg_get_expr(indpred, indrelid),
                      'parts', ARRAY(SELECT json_build_object('text', pg_get_indexdef(indexrelid, n, false),
                              'column', (SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum = indkey[n - 1]),
                              'descending', indoption[n - 1] & 1 = 1)
                          FROM generate_series(1, indnkeyatts) n ORDER BY n))
                  FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am m ON m.oid = i.relam
                  WHERE indrelid = c.oid ORDER BY NOT indisprimary, i.relname) AS indexes,
            ARRAY(SELECT json_build_object('name', conname, 'definition', pg_get_constraintdef(k.oid),
                      'expression', pg_get_expr(conbin, conrelid), 'is_valid', convalidated, 'is_deferred', condeferred)
                  FROM pg_constraint k WHERE conrelid = c.oid AND contype IN ('c', 'f') ORDER BY conname) AS constraints
         FROM pg_class c WHERE {chosen}"
    )
}
