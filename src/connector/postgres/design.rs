//! Designs a PostgreSQL table from the schema model.

use std::collections::BTreeMap;

use super::create::narrowest_type;
use super::dialect::DIALECT;
use super::expression_style::Style;
use super::literal::quote;
use super::on_update;
use super::schema_writer::NAME_LIMIT;
use super::types::{NAME_BYTES, is_built_in, native_names};
use super::version::Version;
use crate::connector::IndexKind;
use crate::connector::model::{
    Design, Fallback, Generated, IndexKey, IndexModel, Namespace, Phase, SchemaObject, TableModel, Translator,
    foreign_key_clause,
};
use crate::value::{Affinity, TextType, Type};

/// An index entry has at most 2,704 bytes, and a character at most 4.
const LONGEST_INDEXED_TEXT: u64 = 600;

pub struct TableDesigner<'a> {
    table: &'a TableModel,
    quoted: String,
    version: Version,
    /// The names of the schema's tables, indexes and types.
    names: &'a mut Namespace,
    enums: &'a mut BTreeMap<String, Vec<String>>,
    design: &'a mut Design,
}

impl<'a> TableDesigner<'a> {
    pub fn new(
        table: &'a TableModel,
        version: Version,
        names: &'a mut Namespace,
        enums: &'a mut BTreeMap<String, Vec<String>>,
        design: &'a mut Design,
    ) -> Self {
        Self { table, quoted: DIALECT.quote_name(table.name()), version, names, enums, design }
    }

    pub fn design(mut self) {
        let table = self.table;
        let style = Style(self.version);
        let translator = Translator { table, style: &style };
        let mut lines: Vec<_> = (0..table.columns.len()).map(|column| self.column(column, &translator)).collect();
        let mut constraints =
            Namespace::new(NAME_LIMIT, table.indexes.iter().filter(|index| index.is_unique()).map(|index| &index.name));
        for check in &table.checks {
            match translator.condition(&check.expression) {
                Ok(sql) => {
                    let name = constraints.claim_for(table, "check", &check.name, self.design);
                    lines.push(format!("CONSTRAINT {} CHECK ({sql})", DIALECT.quote_name(&name)));
                }
                Err(reason) => self.design.left_out(table, "check", &check.name, reason, &check.expression.text),
            }
        }
        let options = table.table_options.as_ref().map(|options| format!(" {options}")).unwrap_or_default();
        let mut create =
            SchemaObject::table(table.name(), format!("CREATE TABLE {} ({}){options}", self.quoted, lines.join(", ")));
        create.statements.extend(self.comments());
        self.design.objects.push(create);

        for index in &table.indexes {
            if let Err(reason) = self.index(index, &translator) {
                self.design.leave_index(table, index, reason);
            }
        }
        self.foreign_keys(&mut constraints);
        self.add(Phase::Statistics, "statistics", table.name(), format!("ANALYZE {}", self.quoted));
        for column in (0..table.columns.len()).filter(|column| table.columns[*column].updates_to_now) {
            self.design.objects.push(on_update::triggers(table, column));
            self.design.changed(
                table,
                "on update",
                &table.column(column).name,
                "triggers now set it to the current time",
            );
        }
    }

    fn add(&mut self, phase: Phase, kind: &str, name: &str, sql: String) -> &mut SchemaObject {
        self.design.objects.push_mut(SchemaObject::new(phase, kind, name, sql).on(self.table.name()))
    }

    fn column(&mut self, index: usize, translator: &Translator<'_>) -> String {
        let table = self.table;
        let (column, facts) = (table.column(index), &table.columns[index]);
        let declared = self.column_type(index);
        let mut line = format!("{} {declared}", translator.column_name(index));
        let reads_generated = |generated: &Generated| {
            generated.expression.mentions(table, |other| other != index && table.columns[other].generated.is_some())
        };
        let obstacle = if !self.version.has_generated_columns() {
            Some("this version of the server has no generated columns")
        } else {
            facts.generated.as_ref().is_some_and(reads_generated).then_some("it reads another generated column")
        };
        if let Some(expression) = translator.generated(index, obstacle, self.design) {
            line += &format!(" GENERATED ALWAYS AS ({expression}) STORED");
        } else if let Some(identity) = self.identity(index, &declared) {
            line += &identity;
        } else if let Some(default) = translator.default(index, self.design) {
            line += &format!(" DEFAULT {default}");
        }
        if !column.nullable || table.is_in_primary_key(index) {
            line += " NOT NULL";
        }
        if table.table.columns[index].invisible {
            self.design.changed(table, "column", &column.name, "it was invisible, and now SELECT * shows it");
        }
        line.extend(translator.unsigned_check(index).map(|check| format!(" {check}")));
        line
    }

    fn identity(&mut self, index: usize, declared: &str) -> Option<String> {
        let counter = self.table.columns[index].counter?;
        let highest: i128 = match declared {
            "smallint" => i16::MAX.into(),
            "integer" => i32::MAX.into(),
            "bigint" => i64::MAX.into(),
            _ => 0,
        };
        if self.table.column(index).nullable && !self.table.is_in_primary_key(index) {
            let reason = "the column takes NULL, and an identity does not";
            self.design.left_out(
                self.table,
                "counter",
                &self.table.column(index).name,
                reason,
                &format!("next value {}", counter.next),
            );
            return None;
        }
        if counter.step < 0 || highest < counter.next.max(1) {
            let name = &self.table.column(index).name;
            let reason = format!("an identity of type {declared} cannot count on from {}", counter.next);
            self.design.left_out(self.table, "counter", name, reason, &format!("next value {}", counter.next));
            return None;
        }
        Some(format!(
            " GENERATED BY DEFAULT AS IDENTITY (START WITH {} INCREMENT BY {})",
            counter.next.max(1),
            counter.step
        ))
    }

    fn column_type(&mut self, index: usize) -> String {
        let column = self.table.column(index);
        let own = native_names(column).base;
        if is_built_in(own) && column.declared.is_none() {
            return own.to_owned();
        }
        if let Type::Enum(labels) = column.intended_type()
            && labels.iter().all(|label| label.len() <= NAME_BYTES && !label.contains('\0'))
        {
            let wanted =
                if own.is_empty() { format!("{}_{}", self.table.name(), column.name) } else { own.replace('"', "") };
            return self.enum_type(wanted.rsplit('.').next().unwrap_or(&wanted), labels);
        }
        let declared = narrowest_type(column);
        let consequence = match column.intended_type() {
            Type::Enum(_) | Type::Set(_) => ", which takes any text, and not only its labels",
            Type::Time { .. } if declared == "interval" => ", because its values may be negative or longer than a day",
            Type::Other | Type::Dynamic(Affinity::None | Affinity::Numeric) => ", which holds each value in one form",
            Type::Bytes { max_len: None, .. } if !matches!(column.ty, Type::Dynamic(_)) => {
                ", which holds the source's own encoding"
            }
            _ => return declared,
        };
        self.design.retyped(self.table, index, &declared, consequence);
        declared
    }

    /// A type that has these very labels is used again, so that a second copy leaves no second type.
    fn enum_type(&mut self, wanted: &str, labels: &[String]) -> String {
        let start: String = wanted.chars().take(12).collect();
        let is_it = |(name, others): &(&String, &Vec<String>)| *others == labels && name.starts_with(&start);
        let exact = self.enums.get_key_value(&NAME_LIMIT.fit(wanted)).filter(is_it);
        let name = match exact.or_else(|| self.enums.iter().filter(|(name, _)| name.starts_with(wanted)).find(is_it)) {
            Some((name, _)) => name.clone(),
            None => {
                let name = self.names.claim(wanted);
                let list: Vec<_> = labels.iter().map(|label| quote(label)).collect();
                let sql = format!("CREATE TYPE {} AS ENUM ({})", DIALECT.quote_name(&name), list.join(", "));
                self.add(Phase::Tables, "type", &name, sql).is_required = true;
                self.enums.insert(name.clone(), labels.to_vec());
                name
            }
        };
        // A built-in type of the same name would be found first.
        format!(
            "{}.{}",
            DIALECT.quote_name(self.table.table.path.database.as_deref().unwrap_or_default()),
            DIALECT.quote_name(&name)
        )
    }

    fn comments(&self) -> Vec<String> {
        let table = self.table;
        let of_column = |index: usize| {
            let target = format!("COLUMN {}.{}", self.quoted, DIALECT.quote_name(&table.column(index).name));
            Some((target, table.columns[index].comment.as_ref()?))
        };
        let of_table = table.comment.as_ref().map(|comment| (format!("TABLE {}", self.quoted), comment));
        let all = of_table.into_iter().chain((0..table.columns.len()).filter_map(of_column));
        all.map(|(target, comment)| format!("COMMENT ON {target} IS {}", quote(&comment.replace('\0', " ")))).collect()
    }

    fn index(&mut self, index: &IndexModel, translator: &Translator<'_>) -> Result<(), String> {
        let table = self.table;
        let is_own = |column: usize| !native_names(table.column(column)).declared.is_empty();
        let method = match &index.method {
            Some(method) if index.columns().all(is_own) && index.columns().count() > 0 => format!(" USING {method}"),
            Some(method) => return Err(format!("the destination has no {method} index that works in the same way")),
            None => String::new(),
        };
        let mut parts = Vec::new();
        for part in &index.parts {
            let mut key = translator.index_key(part)?;
            if let (IndexKey::Column(column), Some(length)) = (&part.key, part.prefix) {
                let is_short = matches!(
                    table.column(*column).ty,
                    Type::Text(TextType { max_chars: Some(..=LONGEST_INDEXED_TEXT), .. })
                );
                if index.kind == IndexKind::Primary {
                    self.design.changed(
                        table,
                        index.noun(),
                        &index.name,
                        "it covers whole values, and not only their starts",
                    );
                } else if index.is_unique() || !is_short {
                    key = format!("substr({key}, 1, {length})");
                }
            }
            parts.push(if part.descending && index.kind != IndexKind::Primary { format!("{key} DESC") } else { key });
        }
        let condition = index.condition.as_ref().map(|condition| translator.condition(condition)).transpose()?;
        let name = match index.kind {
            IndexKind::Primary => self.names.claim(&format!("{}_pkey", table.name())),
            _ => self.names.claim_for(table, index.noun(), &index.name, self.design),
        };
        let (quoted, on, parts) = (DIALECT.quote_name(&name), &self.quoted, parts.join(", "));
        let is_constraint = index.is_simple() && index.parts.iter().all(|part| !part.descending);
        let sql = match index.kind {
            IndexKind::Primary => format!("ALTER TABLE {on} ADD CONSTRAINT {quoted} PRIMARY KEY ({parts})"),
            IndexKind::Unique if is_constraint => format!("ALTER TABLE {on} ADD CONSTRAINT {quoted} UNIQUE ({parts})"),
            _ => {
                let unique = if index.is_unique() { "UNIQUE " } else { "" };
                let condition = condition.map(|sql| format!(" WHERE {sql}")).unwrap_or_default();
                format!("CREATE {unique}INDEX {quoted} ON {on}{method} ({parts}){condition}")
            }
        };
        self.add(Phase::Indexes, index.noun(), &name, sql).is_required = index.kind == IndexKind::Primary;
        Ok(())
    }

    fn foreign_keys(&mut self, constraints: &mut Namespace) {
        for model in &self.table.foreign_keys {
            let name = constraints.claim_for(self.table, "foreign key", &model.name(), self.design);
            let deferred = if model.is_deferred { " DEFERRABLE INITIALLY DEFERRED" } else { "" };
            let clause = foreign_key_clause(model, &DIALECT);
            let checked =
                format!("ALTER TABLE {} ADD CONSTRAINT {} {clause}{deferred}", self.quoted, DIALECT.quote_name(&name));
            let statement = format!("{checked} NOT VALID");
            if model.has_orphans {
                self.add(Phase::ForeignKeys, "foreign key", &name, statement);
            } else {
                let change = "some rows have no parent, so it checks only new and changed rows".to_owned();
                self.add(Phase::ForeignKeys, "foreign key", &name, checked).fallback =
                    Some(Fallback { statement, change });
            }
        }
    }
}
