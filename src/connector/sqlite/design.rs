//! Designs a SQLite table from the schema model. A type limits nothing here, so checks stand in for the source's types.

use super::dialect::DIALECT;
use super::expression_style::Style;
use super::schema_writer::{analyze, set_counter};
use super::types;
use crate::connector::IndexKind;
use crate::connector::model::{
    Design, ExpressionStyle, IndexModel, Namespace, Phase, SchemaObject, TableModel, Translator, foreign_key_clause,
};
use crate::value::{TextType, Type};

pub fn table(table: &TableModel, names: &mut Namespace, design: &mut Design) {
    let translator = Translator { table, style: &Style };
    let rowid = rowid(table, design);
    let mut lines: Vec<_> = (0..table.columns.len()).map(|index| column(&translator, index, rowid, design)).collect();
    if let Some(key) = table.primary_key().filter(|_| rowid.is_none()) {
        let columns: Vec<_> = key.columns().map(|column| translator.column_name(column)).collect();
        lines.push(format!("PRIMARY KEY ({})", columns.join(", ")));
        if !key.is_simple() {
            design.changed(table, key.noun(), &key.name, "it covers whole values, and not only their starts");
        }
    }
    for check in &table.checks {
        match translator.condition(&check.expression) {
            Ok(sql) => lines.push(format!("CONSTRAINT {} CHECK ({sql})", DIALECT.quote_name(&check.name))),
            Err(reason) => design.left_out(table, "check", &check.name, reason, &check.expression.text),
        }
    }
    for key in &table.foreign_keys {
        let deferred = if key.is_deferred { " DEFERRABLE INITIALLY DEFERRED" } else { "" };
        lines.push(format!(
            "CONSTRAINT {} {}{deferred}",
            DIALECT.quote_name(&key.name()),
            foreign_key_clause(key, &DIALECT)
        ));
    }
    let options = table.table_options.as_ref().map(|options| format!(" {options}")).unwrap_or_default();
    let create = format!("CREATE TABLE {} ({}){options}", DIALECT.quote_name(table.name()), lines.join(", "));
    design.objects.push(SchemaObject::table(table.name(), create));

    for model in table.indexes.iter().filter(|index| index.kind != IndexKind::Primary) {
        if let Err(reason) = index(&translator, model, names, design) {
            design.leave_index(table, model, reason);
        }
    }
    if let Some(counter) = rowid.and_then(|column| table.columns[column].counter) {
        design.objects.push(set_counter(table.name(), counter.next - 1));
    }
    design.objects.push(analyze(table.name()));
    for column in (0..table.columns.len()).filter(|column| table.columns[*column].updates_to_now) {
        on_update(&translator, column, design);
    }
    if let Some(comment) = &table.comment {
        design.left_out(table, "comment", table.name(), "SQLite has no comments", comment);
    }
}

/// Only a primary key of one integer can count by itself.
fn rowid(table: &TableModel, design: &mut Design) -> Option<usize> {
    let mut rowid = None;
    for (index, facts) in table.columns.iter().enumerate() {
        let Some(counter) = facts.counter else { continue };
        let column = table.column(index);
        let is_key = table.primary_key().is_some_and(|key| key.columns().eq([index]));
        if is_key && counter.step == 1 && types::declaration(column).eq_ignore_ascii_case("INTEGER") {
            rowid = Some(index);
        } else {
            let reason = "in SQLite only a primary key of one integer can count, and only by 1";
            design.left_out(table, "counter", &column.name, reason, &format!("next value {}", counter.next));
        }
    }
    rowid
}

fn column(translator: &Translator<'_>, index: usize, rowid: Option<usize>, design: &mut Design) -> String {
    let table = translator.table;
    let (column, facts) = (table.column(index), &table.columns[index]);
    let mut declared = types::declaration(column);
    if Style.loses_type(column) {
        design.retyped(table, index, "TEXT", ", because SQLite's numbers cannot hold all its values");
    } else if matches!(column.intended_type(), Type::Other | Type::Set(_) | Type::Interval { .. })
        || column.array_type().is_some()
    {
        design.retyped(table, index, "TEXT", ", which takes any text");
    }
    // A primary key of this very type would count by itself.
    if declared == "INTEGER" && rowid.is_none() && table.is_in_primary_key(index) {
        "BIGINT".clone_into(&mut declared);
    }
    let mut line = format!("{} {declared}", translator.column_name(index)).trim_end().to_owned();
    if rowid == Some(index) {
        line += " PRIMARY KEY AUTOINCREMENT";
    }
    let obstacle = table.is_in_primary_key(index).then_some("SQLite cannot generate a column of the primary key");
    if let Some(expression) = translator.generated(index, obstacle, design) {
        let is_stored = facts.generated.as_ref().is_some_and(|it| it.is_stored);
        line += &format!(" GENERATED ALWAYS AS ({expression}) {}", if is_stored { "STORED" } else { "VIRTUAL" });
    } else if let Some(default) = translator.default(index, design) {
        line += &format!(" DEFAULT {default}");
    }
    if !column.nullable || table.is_in_primary_key(index) {
        line += " NOT NULL";
    }
    line.extend(type_check(translator, index).map(|check| format!(" {check}")));
    if table.table.columns[index].invisible {
        design.changed(table, "column", &column.name, "it was invisible, and now SELECT * shows it");
    }
    if let Some(comment) = &facts.comment {
        design.left_out(table, "comment", &column.name, "SQLite has no comments", comment);
    }
    line
}

fn type_check(translator: &Translator<'_>, index: usize) -> Option<String> {
    let column = translator.table.column(index);
    let name = translator.column_name(index);
    match column.intended_type() {
        _ if matches!(column.ty, Type::Dynamic(_)) => None,
        Type::Text(TextType { max_chars: Some(chars), .. }) => Some(format!("CHECK (length({name}) <= {chars})")),
        Type::Enum(labels) => {
            let labels = labels.iter().map(|label| Style.text(label)).collect::<Option<Vec<_>>>()?;
            Some(format!("CHECK ({name} IN ({}))", labels.join(", ")))
        }
        _ => translator.unsigned_check(index),
    }
}

fn index(
    translator: &Translator<'_>,
    index: &IndexModel,
    names: &mut Namespace,
    design: &mut Design,
) -> Result<(), String> {
    let table = translator.table;
    if let Some(method) = &index.method {
        return Err(format!("SQLite has no {method} index"));
    }
    let mut parts = Vec::new();
    for part in &index.parts {
        let key = translator.index_key(part)?;
        let key = part
            .prefix
            .filter(|_| index.is_unique())
            .map_or(key.clone(), |length| format!("substr({key}, 1, {length})"));
        parts.push(if part.descending { format!("{key} DESC") } else { key });
    }
    let condition = index.condition.as_ref().map(|condition| translator.condition(condition)).transpose()?;
    let name = names.claim_for(table, index.noun(), &index.name, design);
    let sql = format!(
        "CREATE {}INDEX {} ON {} ({}){}",
        if index.is_unique() { "UNIQUE " } else { "" },
        DIALECT.quote_name(&name),
        DIALECT.quote_name(table.name()),
        parts.join(", "),
        condition.map(|sql| format!(" WHERE {sql}")).unwrap_or_default()
    );
    design.objects.push(SchemaObject::new(Phase::Indexes, index.noun(), &name, sql).on(table.name()));
    Ok(())
}

fn on_update(translator: &Translator<'_>, column: usize, design: &mut Design) {
    let table = translator.table;
    let name = &table.column(column).name;
    let (quoted, on) = (translator.column_name(column), DIALECT.quote_name(table.name()));
    let others = (0..table.columns.len()).filter(|other| !table.columns[*other].updates_to_now);
    let others: Vec<_> = others.map(|other| translator.column_name(other)).collect();
    let row = |side: &str| others.iter().map(|other| format!("{side}.{other}")).collect::<Vec<_>>().join(", ");
    let is_instant = matches!(table.column(column).intended_type(), Type::Instant { .. });
    let clock = if is_instant { crate::connector::model::Clock::Utc } else { crate::connector::model::Clock::Session };
    let sql = format!(
        "CREATE TRIGGER {} AFTER UPDATE ON {on} WHEN NEW.{quoted} IS OLD.{quoted} AND ({}) IS NOT ({}) \
         BEGIN UPDATE {on} SET {quoted} = {} WHERE rowid = NEW.rowid; END",
        DIALECT.quote_name(&format!("xdb_touch_{}_{name}", table.name())),
        row("NEW"),
        row("OLD"),
        Style.now(clock, table.column(column)).unwrap_or_default()
    );
    design.objects.push(SchemaObject::new(Phase::Programs, "on update", name, sql).on(table.name()));
    design.changed(
        table,
        "on update",
        name,
        "a trigger now sets it to the current time, even if an UPDATE sets it to itself",
    );
}
