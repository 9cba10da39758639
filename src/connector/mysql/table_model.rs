//! Reads a table into the schema model, and cuts its `SHOW CREATE TABLE` into what comes before and after its rows.

use super::column_definition::{ElementReader, text_at};
use super::definition::{DefinitionParts, TableDefinition};
use super::dialect::{CATALOG_DIALECT, DIALECT};
use super::flavor::Flavor;
use super::introspection::foreign_key;
use super::types;
use crate::connector::Table;
use crate::connector::model::{ForeignKeyModel, Outcome, Phase, SchemaObject, TableModel, relation_id};
use crate::syntax::{TokenList, Tokens};

/// A table's other options only tune its storage.
const MAPPED_OPTIONS: [&str; 7] =
    ["ENGINE", "AUTO_INCREMENT", "CHARSET", "COLLATE", "COMMENT", "PAGE_CHECKSUM", "CHECKSUM"];

pub fn read(table: Table, definition: TableDefinition, flavor: Flavor) -> TableModel {
    let mut model = TableModel::new(table);
    let DefinitionParts { elements, options } = definition.parts();
    let option_list = TokenList::new(options, &CATALOG_DIALECT);
    let options = option_list.tokens();
    let next_id = option(options, "AUTO_INCREMENT").and_then(|at| options.spelling(at).parse().ok());
    let reader = ElementReader::new(flavor, next_id.unwrap_or(1));
    for (position, text) in elements.into_iter().enumerate() {
        let list = TokenList::new(text, &CATALOG_DIALECT);
        let tokens = list.tokens();
        if position < model.columns.len() {
            reader.column(tokens, position, &mut model);
        } else if let Some(key) = foreign_key(tokens, &model.table.path) {
            model.foreign_keys.push(ForeignKeyModel::new(key, text));
        } else {
            let read = if tokens.is(2, "CHECK") {
                reader.check(tokens, &mut model)
            } else {
                reader.index(tokens, text, &mut model)
            };
            if read.is_none() {
                model.note_unmapped(Outcome::LeftOut, "constraint", text, "the destination has nothing like it");
            }
        }
    }
    read_options(options, &mut model);
    model.definition = definition.0;
    model
}

/// Finds the value of a table option.
pub fn option(options: Tokens<'_>, name: &str) -> Option<usize> {
    options.top_level().find(|at| options.is(*at, name) && options.is_symbol(at + 1, b'=')).map(|at| at + 2)
}

fn read_options(options: Tokens<'_>, model: &mut TableModel) {
    let name = model.name().to_owned();
    model.comment = option(options, "COMMENT").and_then(|at| text_at(options, at));
    if options.has_any(&["PARTITION"]) {
        model.note_unmapped(Outcome::Changed, "partitioning", &name, "the partitions became one table");
    }
    if options.has_any(&["VERSIONING"]) {
        model.note_unmapped(Outcome::LeftOut, "system versioning", &name, "only the current rows are copied");
    }
    let is_unmapped = |at: &usize| options.is_symbol(at + 1, b'=') && !options.is_any(*at, &MAPPED_OPTIONS);
    let unmapped: Vec<_> = options.top_level().filter(is_unmapped).map(|at| options.source(at..at + 3)).collect();
    if !unmapped.is_empty() {
        let reason = format!("the table is stored in the destination's own way, without {}", unmapped.join(" "));
        model.note_unmapped(Outcome::Changed, "table options", &name, reason);
    }
}

/// Returns the statements that give a server of the same product this very table.
pub fn native_objects(model: &TableModel, flavor: Flavor) -> Vec<SchemaObject> {
    let name = model.name();
    let quoted = DIALECT.quote_name(name);
    let definition = TableDefinition(model.definition.clone());
    let DefinitionParts { elements, options } = definition.parts();
    let option_list = TokenList::new(options, &CATALOG_DIALECT);
    let option_tokens = option_list.tokens();
    let collation = option(option_tokens, "COLLATE").map(|at| option_tokens.spelling(at));

    // Only InnoDB builds an index faster than it fills one, and a counter needs its index from the start.
    let counter = model.columns.iter().position(|column| column.counter.is_some());
    let first_of_key = model.primary_key().and_then(|key| key.columns().next());
    let defers = definition.engine() == "InnoDB"
        && !option_tokens.has_any(&["VERSIONING"])
        && first_of_key.is_some()
        && (counter.is_none() || counter == first_of_key);
    let deferred: Vec<_> = model.indexes.iter().filter(|index| defers && index.name != "PRIMARY").collect();
    let is_later = |text: &str| {
        deferred.iter().any(|index| index.definition == text)
            || model.foreign_keys.iter().any(|key| key.definition == text)
    };
    let mut inline = Vec::new();
    for (position, text) in elements.into_iter().enumerate().filter(|(_, text)| !is_later(text)) {
        let column = model.table.columns.get(position).and_then(|column| types::collation(&column.column));
        inline.push(column.map_or_else(|| text.to_owned(), |own| with_own_collation(text, own, collation)));
    }
    let mut options = options.to_owned();
    // MySQL 5.7 leaves out this collation, and later versions have another default.
    if collation.is_none() && !flavor.mariadb {
        options = options.replacen("CHARSET=utf8mb4", "CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci", 1);
    }
    let create = format!("CREATE TABLE {quoted} (\n  {}\n){options}", inline.join(",\n  "));
    let mut objects = vec![SchemaObject::table(name, create)];

    // One statement reads the table once for all its ordinary indexes. Each special index needs its own.
    for group in deferred.chunk_by(|one, next| one.method.is_none() && next.method.is_none()) {
        let additions: Vec<_> = group.iter().map(|index| format!("ADD {}", index.definition)).collect();
        let sql = format!("ALTER TABLE {quoted} {}", additions.join(", "));
        objects.push(SchemaObject::new(Phase::Indexes, "index", &group[0].name, sql).on(name).required().modelled());
    }
    for key in &model.foreign_keys {
        let sql = format!("ALTER TABLE {quoted} ADD {}", key.definition);
        let mut object = SchemaObject::new(Phase::ForeignKeys, "foreign key", &key.name(), sql).on(name).modelled();
        if key.key.parent.database == model.table.path.database {
            object.needs.push(relation_id(&key.key.parent.name));
        }
        objects.push(object);
    }
    objects.push(analyze(name).modelled());
    objects
}

pub fn analyze(table: &str) -> SchemaObject {
    let sql = format!("ANALYZE TABLE {}", DIALECT.quote_name(table));
    SchemaObject::new(Phase::Statistics, "statistics", table, sql).on(table)
}

/// Makes a column's text give the same collation on any version, and the same `SHOW CREATE TABLE` on this one.
fn with_own_collation(text: &str, own: &str, of_table: Option<&str>) -> String {
    let list = TokenList::new(text, &CATALOG_DIALECT);
    let tokens = list.tokens();
    let attribute = |words: &[&str]| tokens.top_level().find(|at| *at > 1 && tokens.are(*at, words));
    match (attribute(&["CHARACTER", "SET"]), attribute(&["COLLATE"])) {
        (Some(at), None) => {
            let end = tokens.span(at..at + 3).end;
            format!("{} COLLATE {own}{}", &text[..end], &text[end..])
        }
        (None, Some(at)) if of_table == Some(own) && tokens.is(at + 1, own) => {
            let clause = tokens.span(at..at + 2);
            format!("{}{}", text[..clause.start].trim_end(), &text[clause.end..])
        }
        _ => text.to_owned(),
    }
}
