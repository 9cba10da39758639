//! What the destination has already, and what that forbids.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Place;
use super::names::Naming;
use crate::connector::model::Dependent;
use crate::connector::{ForeignKey, Hazards, Link, Table, TableKind, TableScan};
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Existing {
    pub has_database: bool,
    relations: Vec<(String, TableKind)>,
    pub dependents: Vec<Dependent>,
}

impl Existing {
    pub async fn read(place: &Place) -> Result<Self> {
        let mut connection = place.link.main().await?;
        let databases = connection.databases().await?;
        let is_listed = databases.contains(&place.database);
        // Some servers ignore the letter case of a database's name.
        let may_exist = databases.iter().any(|name| name.eq_ignore_ascii_case(&place.database));
        let relations = match may_exist.then_some(()).map(|()| connection.tables(Some(&place.database))) {
            Some(listing) if is_listed => Some(listing.await?),
            Some(listing) => listing.await.ok(),
            None => None,
        };
        Ok(Self { has_database: relations.is_some(), relations: relations.unwrap_or_default(), dependents: Vec::new() })
    }

    /// Finds the table that the server would take this name for.
    pub async fn table(&self, place: &Place, name: &str) -> Result<Option<Table>> {
        if !self.relations.iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase()) {
            return Ok(None);
        }
        place.link.main().await?.table(&place.path(name)).await
    }

    /// Finds the name under which an earlier copy, or the user, has created the source's table.
    pub fn name_of(&self, naming: Naming, source_name: &str) -> Option<String> {
        let found = naming.find(self.relations.iter().map(|(name, _)| name.as_str()), source_name);
        found.map(|index| self.relations[index].0.clone())
    }

    /// The foreign keys from one of these tables to one of them.
    pub fn foreign_keys_among(&self, place: &Place, names: &[String]) -> Vec<ForeignKey> {
        let keys =
            self.dependents.iter().filter_map(|it| it.foreign_key.as_ref().filter(|key| key.parent.name == it.table));
        let is_among =
            |key: &&ForeignKey| key.table.database.as_ref() == Some(&place.database) && names.contains(&key.table.name);
        keys.filter(is_among).filter(|key| names.contains(&key.parent.name)).cloned().collect()
    }

    /// Refuses to drop or empty a table that something outside the copy needs. `own` has the names of all that the copy
    /// replaces.
    pub fn refuse_outside_users(
        &self,
        place: &Place,
        table: &Table,
        is_dropped: bool,
        own: &HashSet<&str>,
    ) -> Result<()> {
        let is_outside = |it: &&Dependent| {
            it.user.database.as_ref() != Some(&place.database) || !own.contains(it.user.name.as_str())
        };
        let matters = |it: &&Dependent| {
            it.foreign_key.is_some() || it.shares_rows || is_dropped || table.has_inheritance_children
        };
        let mut users =
            self.dependents.iter().filter(|it| it.table == table.path.name).filter(is_outside).filter(matters);
        let Some(Dependent { user, foreign_key, shares_rows, .. }) = users.next() else { return Ok(()) };
        let verb = if is_dropped { "replace" } else { "empty" };
        let tie = match (foreign_key, shares_rows) {
            (Some(_), _) => "has a foreign key to it",
            (None, true) => "shares its rows",
            (None, false) => "depends on it",
        };
        let error = Error::failed(format_args!(
            "cannot {verb} {}, because {user} {tie}, and is not a part of the copy",
            table.path
        ));
        Err(place.link.with_link_name(
            error.with_hint("if_exists never changes anything else. Include that in the copy, or drop it first"),
        ))
    }
}

pub async fn has_rows(place: &Place, table: &Table) -> Result<bool> {
    let scan = TableScan::of_table(&table.path, table.columns.first().map(|column| &column.column.name));
    place.link.main().await?.has_rows(&scan).await
}

/// Refuses a destination that may be the source under another name. Returns the source's hazards.
pub async fn refuse_same_table(source: (&Arc<Link>, &Table), destination: (&Arc<Link>, &Table)) -> Result<Hazards> {
    let from = source.0.main().await?.hazards(source.1).await?;
    let into = destination.0.main().await?.hazards(destination.1).await?;
    let is_within =
        |one: &Hazards, other: &Hazards| one.table_ids.first().is_some_and(|id| other.table_ids.contains(id));
    let follows = |replica: &Hazards, primary: &Hazards| {
        let mut names = primary.replication_id.iter().chain([&primary.server_id]);
        (replica.is_standby && replica.server_id == primary.server_id)
            || names.any(|name| replica.replicates_from.contains(name))
    };
    let (ours, theirs) = (&source.1.path, &destination.1.path);
    let reason = if !is_within(&from, &into) && !is_within(&into, &from) {
        return Ok(from);
    } else if from.is_same_server(&into) {
        format!("{theirs} is the source's own table {ours}, or shares its rows")
    } else if follows(&from, &into) {
        format!("the source is a replica of this server, so writing {theirs} would change the source's {ours}")
    } else {
        return Ok(from);
    };
    let error = Error::failed(format_args!("refused, because {reason}"));
    Err(destination.0.with_link_name(error.with_hint("check which servers and databases the two links reach")))
}

/// Returns how many tables stand above each one, and the foreign keys that no order can satisfy, as they form a cycle.
pub fn parents_first(names: &[String], keys: &[ForeignKey]) -> (Vec<usize>, Vec<ForeignKey>) {
    let position: HashMap<_, _> = names.iter().enumerate().map(|(index, name)| (name, index)).collect();
    let mut waiting: Vec<_> = keys
        .iter()
        .filter_map(|key| Some((*position.get(&key.table.name)?, *position.get(&key.parent.name)?, key)))
        .collect();
    let mut depths: Vec<Option<usize>> = vec![None; names.len()];
    let mut cyclic: Vec<_> =
        waiting.extract_if(.., |(child, parent, _)| child == parent).map(|(.., key)| key.clone()).collect();
    for depth in 0.. {
        waiting.retain(|(_, parent, _)| depths[*parent].is_none());
        let blocked: HashSet<_> = waiting.iter().map(|(child, ..)| *child).collect();
        let ready: Vec<_> =
            (0..names.len()).filter(|table| depths[*table].is_none() && !blocked.contains(table)).collect();
        let Some(&(mut table, ..)) = waiting.first().filter(|_| ready.is_empty()) else {
            if ready.is_empty() {
                break;
            }
            ready.into_iter().for_each(|table| depths[table] = Some(depth));
            continue;
        };
        // Every table that is left has a parent, so a walk upwards that is as long as the list ends in a cycle.
        let upwards = |table: usize| waiting.iter().position(|(child, ..)| *child == table).unwrap_or(0);
        for _ in 0..waiting.len() {
            table = waiting[upwards(table)].1;
        }
        cyclic.push(waiting.remove(upwards(table)).2.clone());
    }
    (depths.into_iter().map(Option::unwrap_or_default).collect(), cyclic)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connector::{ReferentialAction, TablePath};

    #[test]
    fn parents_come_first_and_only_a_key_of_a_cycle_is_given_up() {
        let key = |(child, parent): (&str, &str)| ForeignKey {
            name: Some(format!("{child}{parent}")),
            table: TablePath::of("d", child),
            columns: Vec::new(),
            parent: TablePath::of("d", parent),
            parent_columns: Vec::new(),
            on_delete: ReferentialAction::NoAction,
            on_update: ReferentialAction::NoAction,
            is_validated: true,
            definition: None,
        };
        let keys = [("a", "b"), ("b", "c"), ("c", "b"), ("c", "d"), ("d", "d")].map(key);
        let (depths, cyclic) = parents_first(&["a", "b", "c", "d"].map(str::to_owned), &keys);
        let given_up: Vec<_> = cyclic.iter().filter_map(|key| key.name.as_deref()).collect();
        assert_eq!(given_up, ["dd", "bc"]);
        assert!(depths[0] > depths[1] && depths[2] > depths[1] && depths[2] > depths[3], "{depths:?}");
    }
}
