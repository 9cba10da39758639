//! Prepares the source's tables for another server. Where a choice depends on the rows, it asks the source.

use super::Place;
use crate::connector::model::{Design, Expr, ForeignKeyModel, Function, IndexKey, TableModel, references};
use crate::connector::{ScanItem, TableScan};
use crate::error::{Error, Result};
use crate::plan::Options;
use crate::value::{Affinity, TextType, Type, Value, find_name};

/// A destination can index this many characters of any key.
const SHORT_KEY: u64 = 190;

pub struct Adapter<'a> {
    pub source: &'a Place,
    pub destination: &'a Place,
    pub options: &'a Options,
    pub design: &'a mut Design,
}

impl Adapter<'_> {
    pub async fn adapt(&mut self, tables: &mut [TableModel]) -> Result<()> {
        for index in 0..tables.len() {
            let mut keys = Vec::new();
            for key in std::mem::take(&mut tables[index].foreign_keys) {
                keys.extend(self.foreign_key(key, &tables[index], tables).await?);
            }
            tables[index].foreign_keys = keys;
            self.design.findings.append(&mut tables[index].unmapped);
        }
        if self.source.has_driver_of(self.destination) {
            return Ok(());
        }
        for table in tables.iter_mut() {
            for column in 0..table.columns.len() {
                self.boolean(table, column).await?;
                self.large_counter(table, column).await?;
                self.zero_dates(table, column).await?;
                self.measure_key(table, column).await?;
            }
            self.report_collations(table);
        }
        self.narrow_references(tables);
        Ok(())
    }

    async fn has_row(&self, table: &TableModel, predicate: String) -> Result<bool> {
        let scan = TableScan { filters: vec![predicate], ..TableScan::of_table(&table.table.path, [""; 0]) };
        self.source.link.main().await?.has_rows(&scan).await
    }

    fn quoted(&self, table: &TableModel, column: usize) -> String {
        self.source.link.dialect().quote_name(&table.column(column).name)
    }

    /// Returns the key if it can be carried, with its names spelled as its tables spell them.
    async fn foreign_key(
        &mut self,
        mut model: ForeignKeyModel,
        table: &TableModel,
        all: &[TableModel],
    ) -> Result<Option<ForeignKeyModel>> {
        let is_here = model.key.parent.database == table.table.path.database;
        let parent = find_name(all.iter().map(TableModel::name), &model.key.parent.name).filter(|_| is_here);
        let Some(parent) = parent.map(|index| &all[index]) else {
            self.design.leave_foreign_key(
                table,
                &model,
                format!("its parent, {}, is not a part of the copy", model.key.parent),
            );
            return Ok(None);
        };
        let positions = |of: &TableModel, names: &[String]| {
            names.iter().map(|name| of.table.column_index(name)).collect::<Option<Vec<_>>>()
        };
        let sides = positions(table, &model.key.columns).zip(positions(parent, &model.key.parent_columns));
        let is_key = |columns: &[usize]| {
            let mut unique = parent.indexes.iter().filter(|index| index.is_unique() && index.is_simple());
            unique.any(|index| {
                index.parts.len() == columns.len() && index.columns().all(|column| columns.contains(&column))
            })
        };
        let Some((ours, theirs)) = sides.filter(|(ours, theirs)| ours.len() == theirs.len() && is_key(theirs)) else {
            let reason = format!("the columns that it refers to are not a unique key of {}", parent.name());
            self.design.leave_foreign_key(table, &model, reason);
            return Ok(None);
        };
        let names = |of: &TableModel, columns: &[usize]| {
            of.table.column_names(columns).into_iter().map(str::to_owned).collect()
        };
        model.key.parent = parent.table.path.clone();
        (model.key.columns, model.key.parent_columns) = (names(table, &ours), names(parent, &theirs));
        if !model.key.is_validated {
            let orphans = self.source.link.renderer().orphans(&model.key);
            model.has_orphans = self.source.link.main().await?.has_rows(&orphans).await?;
        }
        if model.has_orphans {
            let reason = "some rows have no parent, so it checks only new and changed rows";
            self.design.changed(table, "foreign key", &model.name(), reason);
        }
        Ok(Some(model))
    }

    async fn boolean(&mut self, table: &mut TableModel, column: usize) -> Result<()> {
        let facts = &table.columns[column];
        let is_key =
            facts.counter.is_some() || table.is_in_primary_key(column) || table.foreign_keys_of(column).count() > 0;
        if !facts.is_flag || is_key || self.options.database.keeps_flags {
            return Ok(());
        }
        if self.has_row(table, format!("{} NOT IN (0, 1)", self.quoted(table, column))).await? {
            let (name, path) = (&table.column(column).name, &table.table.path);
            let error = Error::failed(format_args!(
                "column {name} of {path} has a value other than 0 or 1, so booleans = true cannot make it a boolean"
            ));
            return Err(self
                .source
                .link
                .with_link_name(error.with_hint("add OPTIONS (booleans = false) to keep its numbers")));
        }
        self.design.retyped(table, column, "boolean", ", so a query may have to compare it with true, and not with 1");
        table.table.columns[column].column.declared = Some(Type::Bool);
        Ok(())
    }

    /// Other engines count only in signed integers.
    async fn large_counter(&mut self, table: &mut TableModel, column: usize) -> Result<()> {
        let fits = table.columns[column].counter.is_some_and(|counter| counter.next <= i64::MAX.into());
        if fits
            && is_beyond_bigint(table, column)
            && !self.has_row(table, format!("{} > {}", self.quoted(table, column), i64::MAX)).await?
        {
            self.narrow(table, column, ", which holds all its values, so that it can count");
        }
        Ok(())
    }

    fn narrow(&mut self, table: &mut TableModel, column: usize, reason: &str) {
        self.design.retyped(table, column, "a signed bigint", reason);
        table.table.columns[column].column.declared = Some(Type::Int { min: 0, max: i64::MAX.into() });
    }

    /// A column that refers to a narrowed one has to be narrowed too, and may be referred to in turn.
    fn narrow_references(&mut self, tables: &mut [TableModel]) {
        let find = |tables: &[TableModel]| {
            references(tables).find(|((child, ours), (parent, theirs))| {
                is_beyond_bigint(&tables[*child], *ours) && tables[*parent].column(*theirs).declared.is_some()
            })
        };
        while let Some(((child, column), _)) = find(tables) {
            self.narrow(&mut tables[child], column, ", like the column that it refers to");
        }
    }

    async fn zero_dates(&mut self, table: &mut TableModel, index: usize) -> Result<()> {
        let column = table.column(index);
        let may_hold = matches!(&column.ty, Type::Date(range) | Type::DateTime { range, .. } | Type::Instant { range, .. } if range.zero_dates);
        let as_null = self.options.leniency.zero_dates_as_null;
        if !may_hold || !as_null || self.destination.link.capabilities().zero_dates {
            return Ok(());
        }
        let Some(predicate) = self.source.link.renderer().is_zero_date(&column.name) else { return Ok(()) };
        if !column.nullable && self.has_row(table, predicate).await? {
            self.design.changed(table, "column", &column.name, "it now takes NULL, which stands for its zero dates");
            table.table.columns[index].column.nullable = true;
        }
        Ok(())
    }

    async fn measure_key(&mut self, table: &mut TableModel, column: usize) -> Result<()> {
        let may_be_long = match table.column(column).intended_type() {
            Type::Text(TextType { max_chars, .. }) => max_chars.is_none_or(|chars| chars > SHORT_KEY),
            ty => matches!(ty, Type::Other | Type::Dynamic(Affinity::None | Affinity::Text)),
        };
        let is_unique =
            table.indexes.iter().any(|index| index.is_unique() && index.columns().any(|other| other == column));
        if !may_be_long || !is_unique || !self.destination.link.capabilities().limits_key_length {
            return Ok(());
        }
        let longest = format!("max({})", self.source.link.renderer().char_length(&table.column(column).name));
        let scan =
            TableScan { items: vec![ScanItem::Expression(longest)], ..TableScan::of_table(&table.table.path, [""; 0]) };
        let rows = self.source.link.main().await?.fetch(&scan, &Default::default()).await?;
        if let Some(Value::Int(length)) = (0..rows.len()).map(|row| rows.get(row, 0)).next() {
            table.columns[column].longest = Some(length.unsigned_abs());
        }
        Ok(())
    }

    /// Another engine's table tells apart any two texts that differ.
    fn report_collations(&mut self, table: &TableModel) {
        let ignores_case = table.columns.iter().any(|column| column.collation.ignores_case);
        let ignored = if ignores_case { "letter case, accents or trailing spaces" } else { "trailing spaces" };
        let now_exact = format!("texts that differ only in {ignored} are no longer equal");
        let is_loose = |column: usize| !table.columns[column].collation.is_exact();
        let loose: Vec<_> = (0..table.columns.len()).filter(|column| is_loose(*column)).collect();
        if !loose.is_empty() {
            self.design.changed(table, "collation", &table.table.column_names(&loose).join(", "), &now_exact);
        }
        for index in table.indexes.iter().filter(|index| index.is_unique()) {
            let expressions = index
                .parts
                .iter()
                .filter_map(|part| if let IndexKey::Expression(it) = &part.key { Some(it) } else { None });
            let lowers = expressions.clone().any(|it| matches!(it.tree, Some(Expr::Call(Function::Lower, _))));
            if index.columns().any(is_loose) || expressions.clone().any(|it| it.mentions(table, is_loose)) {
                self.design.changed(table, index.noun(), &index.name, format!("it takes more rows: {now_exact}"));
            } else if lowers {
                self.design.changed(
                    table,
                    index.noun(),
                    &index.name,
                    "engines agree on lower() only for ASCII letters",
                );
            }
        }
        for model in &table.foreign_keys {
            if model.key.columns.iter().filter_map(|name| table.table.column_index(name)).any(is_loose) {
                self.design.changed(table, "foreign key", &model.name(), format!("it takes fewer rows: {now_exact}"));
            }
        }
    }
}

fn is_beyond_bigint(table: &TableModel, column: usize) -> bool {
    matches!(table.column(column).intended_type(), Type::Int { max, .. } if *max > i64::MAX.into())
}
