//! The names that tables and columns get in the destination.

use std::collections::HashMap;

use super::Place;
use crate::connector::model::{Design, Expression, IndexKey, NameLimit, TableModel};
use crate::error::{Error, Result};
use crate::plan::Options;
use crate::value::find_unique_name;

#[derive(Clone, Copy)]
pub struct Naming {
    lowers: bool,
    limit: NameLimit,
    /// The destination takes names that differ only in letter case for one.
    ignores_case: bool,
}

impl Naming {
    pub fn new(source: &Place, destination: &Place, options: &Options) -> Self {
        let folds = destination.link.dialect().folds_names;
        let is_foreign = !source.has_driver_of(destination);
        Self {
            lowers: options.database.lower_names.unwrap_or(folds && is_foreign),
            limit: destination.link.capabilities().name_limit,
            ignores_case: !folds && is_foreign,
        }
    }

    pub fn of(self, name: &str) -> String {
        self.limit.fit(&if self.lowers { name.to_lowercase() } else { name.to_owned() })
    }

    /// Finds what a copy has called `name`, under any setting of `names`.
    pub fn find<'a>(self, names: impl Iterator<Item = &'a str> + Clone, name: &str) -> Option<usize> {
        let spellings = [name.to_owned(), self.limit.fit(name), self.limit.fit(&name.to_lowercase())];
        spellings.iter().find_map(|spelling| find_unique_name(names.clone(), spelling))
    }

    pub fn changes(self, table: &TableModel) -> bool {
        let columns = table.table.columns.iter().map(|column| column.column.name.as_str());
        columns.chain([table.name()]).any(|name| self.of(name) != name)
    }

    /// `scope` says what the names belong to.
    pub fn refuse_clash<'a>(self, names: impl Iterator<Item = &'a str>, scope: &str) -> Result<()> {
        let mut seen = HashMap::new();
        for name in names {
            let new_name = if self.ignores_case { name.to_lowercase() } else { self.of(name) };
            if let Some(other) = seen.insert(new_name, name) {
                let hint = if self.ignores_case {
                    "rename one of them"
                } else {
                    "add OPTIONS (names = 'keep'), or rename one of them"
                };
                let message = format!("{other} and {name}, {scope}, would have the same name in the destination");
                return Err(Error::failed(message).with_hint(hint));
            }
        }
        Ok(())
    }

    /// Gives the model the destination's names. `table` is its new name.
    pub fn apply(self, model: &mut TableModel, destination: &Place, table: &str, design: &mut Design) {
        let mut shortened =
            Vec::from_iter((self.limit.fit(model.name()) != model.name()).then(|| ("table", model.name().to_owned())));
        let mut has_new_names = false;
        for column in model.table.columns.iter_mut().map(|column| &mut column.column) {
            shortened.extend((self.limit.fit(&column.name) != column.name).then(|| ("column", column.name.clone())));
            has_new_names |= self.of(&column.name) != column.name;
            column.name = self.of(&column.name);
        }
        for (kind, name) in shortened {
            design.changed(model, kind, &name, format!("renamed to {}, because its name is too long", self.of(&name)));
        }
        model.table.path = destination.path(table);
        let lowered = |name: &mut String| *name = if self.lowers { name.to_lowercase() } else { name.clone() };
        model.indexes.iter_mut().map(|index| &mut index.name).for_each(lowered);
        model.checks.iter_mut().map(|check| &mut check.name).for_each(lowered);
        for key in model.foreign_keys.iter_mut().map(|model| &mut model.key) {
            key.name.iter_mut().for_each(lowered);
            key.table = destination.path(table);
            key.parent = destination.path(&self.of(&key.parent.name));
            key.columns.iter_mut().chain(&mut key.parent_columns).for_each(|name| *name = self.of(name));
        }
        if has_new_names {
            expressions(model).for_each(|expression| expression.origin = None);
        }
    }
}

/// The expressions whose text may name a column.
fn expressions(model: &mut TableModel) -> impl Iterator<Item = &mut Expression> {
    let generated = model.columns.iter_mut().filter_map(|column| Some(&mut column.generated.as_mut()?.expression));
    let of_indexes = model.indexes.iter_mut().flat_map(|index| {
        let keys = index
            .parts
            .iter_mut()
            .filter_map(|part| if let IndexKey::Expression(it) = &mut part.key { Some(it) } else { None });
        keys.chain(&mut index.condition)
    });
    generated.chain(of_indexes).chain(model.checks.iter_mut().map(|check| &mut check.expression))
}
