//! Designs a MySQL or MariaDB table from the schema model.

use super::ddl::{declared_types, is_from_mysql, key_bytes, nearest_collation};
use super::definition::TableDefinition;
use super::dialect::{CATALOG_DIALECT, DIALECT};
use super::engine::StorageEngine;
use super::expression_style::Style;
use super::schema_writer::{NAME_LIMIT, Writer};
use super::{index_design, table_model, types};
use crate::connector::model::{
    Design, IndexKey, IndexModel, Namespace, Phase, SchemaObject, TableModel, Translator, foreign_key_clause,
};
use crate::connector::{IndexKind, NewTable, ReferentialAction, TableDefaults};
use crate::error::{Error, Result};
use crate::syntax::TokenList;
use crate::value::{Column, TextType, Type};

const MAX_COLUMN_COMMENT: usize = 1024;
const MAX_TABLE_COMMENT: usize = 2048;

pub struct TableDesigner<'a> {
    writer: &'a Writer,
    table: &'a TableModel,
    all: &'a [TableModel],
    style: Style,
    /// The source is MySQL or MariaDB, so its types and keys are known to fit.
    is_family: bool,
    engine: String,
    collation: String,
}

impl<'a> TableDesigner<'a> {
    pub fn new(writer: &'a Writer, table: &'a TableModel, all: &'a [TableModel]) -> Self {
        let is_family = table.table.columns.iter().all(|column| is_from_mysql(&column.column));
        let mut engine = writer.default_engine.clone();
        let mut collation = writer.flavor.exact_collation().to_owned();
        if is_family {
            let definition = TableDefinition(table.definition.clone());
            let list = TokenList::new(definition.parts().options, &CATALOG_DIALECT);
            let own = table_model::option(list.tokens(), "COLLATE").map(|at| list.tokens().spelling(at));
            collation = nearest_collation(own.unwrap_or("utf8mb4_general_ci"), writer.flavor);
            engine = Some(definition.engine()).filter(|name| writer.has_engine(name)).unwrap_or(engine);
        }
        Self { writer, table, all, style: Style(writer.flavor), is_family, engine, collation }
    }

    fn translator(&self) -> Translator<'_> {
        Translator { table: self.table, style: &self.style }
    }

    pub fn design(&self, constraints: &mut Namespace, design: &mut Design) -> Result<()> {
        let table = self.table;
        let name = table.name();
        let declared = self.column_types(design)?;
        let counter = self.counter(design);
        let mut lines: Vec<_> = (0..declared.len()).map(|at| self.column(at, &declared[at], counter, design)).collect();
        let mut later = self.indexes(&declared, counter, &mut lines, design);
        lines.extend(self.checks(counter, constraints, design));
        let create = format!(
            "CREATE TABLE {} ({}) {}",
            DIALECT.quote_name(name),
            lines.join(", "),
            self.options(counter, design)
        );
        design.objects.push(SchemaObject::table(name, create));
        design.objects.append(&mut later);
        self.foreign_keys(constraints, design);
        design.objects.push(table_model::analyze(name));
        Ok(())
    }

    fn storage(&self) -> StorageEngine {
        super::table_options::TableOptions::of(&self.new_table(Vec::new()), &DIALECT).engine
    }

    fn new_table(&self, columns: Vec<Column>) -> NewTable {
        NewTable {
            path: self.table.table.path.clone(),
            if_not_exists: false,
            columns,
            primary_key: Vec::new(),
            partition_key_len: 0,
            table_options: self.table.table_options.clone(),
            invisible_columns: Vec::new(),
            defaults: TableDefaults { collation: Some(self.collation.clone()), engine: Some(self.engine.clone()) },
        }
    }

    /// A column of a unique or foreign key is indexed whole, so it gets a length that fits each of its keys.
    fn key_length(&self, column: usize) -> Result<Option<u64>> {
        let (table, engine) = (self.table, self.storage());
        let ty = table.column(column).intended_type();
        let unique = table.indexes.iter().filter(|index| index.is_unique() && index.is_simple());
        let unique = unique.filter(|index| index.columns().any(|other| other == column));
        let mut shares: Vec<_> = unique.map(|index| index_design::share_of(table, index.columns(), engine)).collect();
        for key in table.foreign_keys_of(column) {
            let columns = key.columns.iter().filter_map(|name| table.table.column_index(name));
            shares.push(index_design::share_of(table, columns, engine));
        }
        let Some(share) = shares.into_iter().min().filter(|_| !self.is_family) else { return Ok(None) };
        let length = index_design::length_within(share.min(key_bytes(ty)), ty);
        match table.columns[column].longest {
            Some(longest) if longest > length && table.is_in_primary_key(column) => Err(Error::failed(format_args!(
                "the primary key of {} has a value of {longest} characters in {}, and the destination can index only {length}",
                table.name(),
                table.column(column).name
            ))
            .with_hint("leave the table out with EXCEPT, and create it yourself with another key")),
            Some(longest) if longest > length => Ok(None),
            _ => Ok(Some(length)),
        }
    }

    fn column_types(&self, design: &mut Design) -> Result<Vec<String>> {
        let mut columns: Vec<Column> = self.table.table.columns.iter().map(|column| column.column.clone()).collect();
        let mut keyed = Vec::new();
        for (index, column) in columns.iter_mut().enumerate() {
            let Some(length) = self.key_length(index)? else { continue };
            keyed.push(index);
            column.declared = Some(match column.intended_type().clone() {
                Type::Bytes { fixed, .. } => Type::Bytes { max_len: Some(length), fixed },
                Type::Text(text) => Type::Text(TextType { max_chars: Some(length), ..text }),
                Type::Json | Type::Other | Type::Interval { .. } | Type::Dynamic(crate::value::Affinity::None) => {
                    Type::Text(TextType { max_chars: Some(length), ..TextType::UNLIMITED })
                }
                ty => ty,
            });
        }
        let declared = declared_types(&self.new_table(columns), &keyed, &DIALECT, Some(self.writer.flavor));
        for (column, declared) in declared.iter().enumerate() {
            self.report_type(column, declared, design);
        }
        Ok(declared)
    }

    fn report_type(&self, index: usize, declared: &str, design: &mut Design) {
        let column = self.table.column(index);
        let (name, collation) = types::split_collation(declared);
        if self.is_family {
            let (old_name, old_collation) = types::split_collation(column.native.as_ref().map_or("", |it| &it.name));
            if let Some((old, new)) = old_collation.zip(collation).filter(|(old, new)| old != new) {
                design.changed(self.table, "column", &column.name, format!("the collation {old} became {new}"));
            } else if types::base(old_name) != types::base(name) {
                design.retyped(self.table, index, name, "");
            }
            return;
        }
        let consequence = match (column.intended_type(), types::base(name)) {
            (Type::Text(TextType { max_chars: Some(chars), .. }), _) if name == format!("varchar({chars})") => return,
            (Type::Text(TextType { max_chars: None, .. }), "longtext") | (Type::Bytes { .. }, "longblob") => return,
            (Type::Text(_) | Type::Bytes { .. }, _) => ", which has another limit on its length",
            (Type::Instant { .. }, _) => ", which holds the time in UTC",
            (Type::Decimal { precision: None, .. }, _) => ", which has a limit on its digits",
            (Type::Json, "json") if column.array_type().is_some() => ", which holds each array as a JSON array",
            (Type::Json, "json") => return,
            (_, "longtext" | "varchar" | "varbinary") => ", which holds each value as text",
            _ => return,
        };
        design.retyped(self.table, index, name, consequence);
    }

    /// A table has at most one counter, which counts up by one.
    fn counter(&self, design: &mut Design) -> Option<usize> {
        let mut chosen = None;
        for (index, column) in self.table.columns.iter().enumerate() {
            let Some(counter) = column.counter else { continue };
            let name = &self.table.column(index).name;
            if chosen.is_some()
                || counter.step < 0
                || !matches!(self.table.column(index).intended_type(), Type::Int { .. })
            {
                let reason = "a table in the destination has only one counter, which is an integer that counts up";
                design.left_out(self.table, "counter", name, reason, &format!("next value {}", counter.next));
                continue;
            }
            if counter.step != 1 {
                design.changed(self.table, "counter", name, format!("it counts by 1, and not by {}", counter.step));
            }
            chosen = Some(index);
        }
        chosen
    }

    fn column(&self, index: usize, declared: &str, counter: Option<usize>, design: &mut Design) -> String {
        let (table, flavor) = (self.table, self.writer.flavor);
        let (column, facts) = (table.column(index), &table.columns[index]);
        let mut line = format!("{} {declared}", DIALECT.quote_name(&column.name));
        let is_nullable = column.nullable && !table.is_in_primary_key(index) && counter != Some(index);
        let null = if is_nullable { " NULL" } else { " NOT NULL" };

        let is_unready =
            |other: usize| Some(other) == counter || (other > index && table.columns[other].generated.is_some());
        let reads_unready = facts.generated.as_ref().is_some_and(|it| it.expression.mentions(table, is_unready));
        let obstacle = (reads_unready || table.is_in_primary_key(index))
            .then_some("the destination cannot generate a key, or a column from a counter or a later generated column");
        if let Some(expression) = self.translator().generated(index, obstacle, design) {
            let is_stored = facts.generated.as_ref().is_some_and(|it| it.is_stored);
            line += &format!(" GENERATED ALWAYS AS ({expression}) {}", if is_stored { "STORED" } else { "VIRTUAL" });
            if !flavor.mariadb {
                line += null;
            } else if !is_nullable {
                design.changed(table, "column", &column.name, "MariaDB cannot make a generated column NOT NULL");
            }
        } else {
            line += null;
            line.extend(self.default(index, declared, design).map(|sql| format!(" DEFAULT {sql}")));
        }
        if let Type::DateTime { digits, .. } | Type::Instant { digits, .. } = column.ty
            && facts.updates_to_now
        {
            line += &format!(" ON UPDATE CURRENT_TIMESTAMP({digits})");
        }
        if counter == Some(index) {
            line += " AUTO_INCREMENT";
        }
        if table.table.columns[index].invisible {
            let is_optional = is_nullable || facts.default.is_some() || counter == Some(index);
            if flavor.has_invisible_columns() && is_optional {
                line += " INVISIBLE";
            } else {
                design.changed(table, "column", &column.name, "it was invisible, and now SELECT * shows it");
            }
        }
        line + &self.comment(facts.comment.as_ref(), &column.name, MAX_COLUMN_COMMENT, design)
    }

    fn default(&self, index: usize, declared: &str, design: &mut Design) -> Option<String> {
        let text = &self.table.columns[index].default.as_ref()?.text;
        let mut sql = self.translator().default(index, design)?;
        // In parentheses these would be expressions, which an old server does not have.
        if sql.starts_with("(CURRENT_TIMESTAMP") || sql.starts_with("('0000-00-00") {
            return Some(sql[1..sql.len() - 1].to_owned());
        }
        let base = types::base(declared);
        let is_large = base.ends_with("text") || base.ends_with("blob") || base == "json";
        if is_large && !sql.starts_with('(') {
            sql = format!("({sql})");
        }
        if sql.starts_with('(') && !self.writer.flavor.has_expression_defaults() {
            let reason = "this version of the server has only constant defaults, and none for text, blob or JSON";
            design.left_out(self.table, "default", &self.table.column(index).name, reason, text);
            return None;
        }
        Some(sql)
    }

    fn comment(&self, comment: Option<&String>, object: &str, max_chars: usize, design: &mut Design) -> String {
        let Some(comment) = comment else { return String::new() };
        if comment.chars().count() > max_chars || comment.chars().any(|next| next > '\u{ffff}') {
            let reason = format!("a comment in the destination has at most {max_chars} characters, and no emoji");
            design.left_out(self.table, "comment", object, reason, comment);
            return String::new();
        }
        format!(" COMMENT {}", DIALECT.quote_text(comment))
    }

    /// Adds the keys that the table needs from the start to `lines`, and returns the others.
    fn indexes(
        &self,
        declared: &[String],
        counter: Option<usize>,
        lines: &mut Vec<String>,
        design: &mut Design,
    ) -> Vec<SchemaObject> {
        let table = self.table;
        let mut names = Namespace::new(NAME_LIMIT, ["PRIMARY"]);
        let mut counter_needs_key =
            counter.filter(|it| !table.primary_key().is_some_and(|key| index_design::starts_with(key, *it)));
        let mut later = Vec::new();
        for index in &table.indexes {
            let parts = match self.index_parts(index, declared, design) {
                Ok(parts) => parts,
                Err(reason) => {
                    design.leave_index(table, index, reason);
                    continue;
                }
            };
            if index.kind == IndexKind::Primary {
                lines.push(format!("PRIMARY KEY ({parts})"));
                continue;
            }
            let name = names.claim_for(table, index.noun(), &index.name, design);
            let kind = index.method.as_deref().unwrap_or(if index.is_unique() { "UNIQUE" } else { "" });
            let key = format!("{kind} KEY {} ({parts})", DIALECT.quote_name(&name)).trim_start().to_owned();
            if counter_needs_key.take_if(|column| index_design::starts_with(index, *column)).is_some() {
                lines.push(key);
            } else {
                let sql = format!("ALTER TABLE {} ADD {key}", DIALECT.quote_name(table.name()));
                later.push(SchemaObject::new(Phase::Indexes, index.noun(), &name, sql).on(table.name()));
            }
        }
        if let Some(column) = counter_needs_key {
            let name = names.claim(&table.column(column).name);
            lines.push(format!("KEY {} ({})", DIALECT.quote_name(&name), self.translator().column_name(column)));
        }
        later
    }

    fn index_parts(&self, index: &IndexModel, declared: &[String], design: &mut Design) -> Result<String, String> {
        let table = self.table;
        if let Some(method) = index.method.as_ref().filter(|method| !self.is_family || *method == "VECTOR") {
            return Err(format!("the destination has no {method} index that works in the same way"));
        }
        if index.condition.is_some() && index.is_unique() {
            return Err("the destination has no partial indexes, and a whole one would refuse more rows".to_owned());
        }
        let mut changes = Vec::from_iter(index.condition.as_ref().map(|_| "it covers every row".to_owned()));
        let mut parts = Vec::new();
        for part in &index.parts {
            let mut prefix = part.prefix.map(u64::from);
            match part.key {
                IndexKey::Expression(_)
                    if self.writer.flavor.mariadb || !self.writer.flavor.has_expression_defaults() =>
                {
                    return Err("the destination cannot index an expression".to_owned());
                }
                IndexKey::Column(column) if !self.is_family => {
                    prefix = index_design::prefix(table, index, column, &declared[column], self.storage())?;
                    let name = &table.column(column).name;
                    if prefix.is_some() && index.is_unique() {
                        return Err(format!("the values of {name} are too long for a unique index in the destination"));
                    }
                    changes.extend(prefix.map(|length| format!("it holds the first {length} characters of {name}")));
                }
                _ => {}
            }
            let prefix = prefix.map(|length| format!("({length})")).unwrap_or_default();
            parts.push(format!(
                "{}{prefix}{}",
                self.translator().index_key(part)?,
                if part.descending { " DESC" } else { "" }
            ));
        }
        let is_text = |column: usize| declared[column].starts_with("varchar");
        if index.is_unique()
            && !self.is_family
            && self.writer.flavor.ignores_trailing_spaces()
            && index.columns().any(is_text)
        {
            changes.push("it takes texts that differ only in trailing spaces for equal".to_owned());
        }
        if !changes.is_empty() {
            design.changed(table, index.noun(), &index.name, changes.join(", and "));
        }
        Ok(parts.join(", "))
    }

    fn checks(&self, counter: Option<usize>, constraints: &mut Namespace, design: &mut Design) -> Vec<String> {
        let table = self.table;
        let has_action = |column: usize| {
            let acts = |action| !matches!(action, ReferentialAction::NoAction | ReferentialAction::Restrict);
            table.foreign_keys_of(column).any(|key| acts(key.on_update) || key.on_delete == ReferentialAction::SetNull)
        };
        let mut lines = Vec::new();
        for check in &table.checks {
            let translated = if !self.writer.flavor.has_checks() {
                Err("this version of the server ignores checks")
            } else if check.expression.mentions(table, |column| Some(column) == counter || has_action(column)) {
                Err("the destination cannot check a counter, or a column that a foreign key changes")
            } else {
                self.translator().condition(&check.expression)
            };
            match translated {
                Ok(sql) => {
                    let name = constraints.claim_for(table, "check", &check.name, design);
                    lines.push(format!("CONSTRAINT {} CHECK ({sql})", DIALECT.quote_name(&name)));
                }
                Err(reason) => design.left_out(table, "check", &check.name, reason, &check.expression.text),
            }
        }
        lines
    }

    fn foreign_keys(&self, constraints: &mut Namespace, design: &mut Design) {
        let table = self.table;
        let has_foreign_keys = |table| Self::new(self.writer, table, self.all).storage() == StorageEngine::InnoDb;
        for model in &table.foreign_keys {
            let parent = self.all.iter().find(|other| other.name() == model.key.parent.name);
            if !has_foreign_keys(table) || !parent.is_none_or(has_foreign_keys) {
                design.leave_foreign_key(table, model, "the destination's storage engine has no foreign keys");
            } else if [model.key.on_delete, model.key.on_update].contains(&ReferentialAction::SetDefault) {
                design.leave_foreign_key(table, model, "the destination has no SET DEFAULT");
            } else {
                let name = constraints.claim_for(table, "foreign key", &model.name(), design);
                if model.is_deferred {
                    design.changed(table, "foreign key", &name, "it is checked for each row, and not at the commit");
                }
                let (quoted, clause) = (DIALECT.quote_name(table.name()), foreign_key_clause(model, &DIALECT));
                let sql = format!("ALTER TABLE {quoted} ADD CONSTRAINT {} {clause}", DIALECT.quote_name(&name));
                design.objects.push(SchemaObject::new(Phase::ForeignKeys, "foreign key", &name, sql).on(table.name()));
            }
        }
    }

    fn options(&self, counter: Option<usize>, design: &mut Design) -> String {
        let table = self.table;
        let mut options = format!("ENGINE={}", self.engine);
        if self.is_family && !self.writer.has_engine(&TableDefinition(table.definition.clone()).engine()) {
            let reason = format!("the destination lacks its storage engine, so it uses {}", self.engine);
            design.changed(table, "table", table.name(), reason);
        }
        let users = table.table_options.as_deref().unwrap_or_default();
        if !TokenList::new(users, &DIALECT).tokens().has_any(&["COLLATE", "CHARSET", "CHARACTER"]) {
            options += &format!(" COLLATE={}", self.collation);
        }
        if let Some(counter) = counter.and_then(|column| table.columns[column].counter) {
            options += &format!(" AUTO_INCREMENT={}", counter.next.max(1));
        }
        options += &self.comment(table.comment.as_ref(), table.name(), MAX_TABLE_COMMENT, design);
        format!("{options} {users}").trim_end().to_owned()
    }
}
