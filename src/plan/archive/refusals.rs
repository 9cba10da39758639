//! What `ARCHIVE` refuses to start with, because it could not keep its promise.

use std::fmt::Display;
use std::sync::Arc;

use crate::connector::{Hazards, Link, OnConflict, QUORUM_LEVELS, Table, TablePath};
use crate::error::{Error, Result};
use crate::journal::keys::TableIdentity;
use crate::plan::Options;

pub const CASCADE_HINT: &str = "add WITH CHILDREN, to archive the child rows too. With OPTIONS (cascade = true), they are \
    deleted or changed, and not archived";

/// A table and its hazards, before its columns are chosen.
pub(super) struct CheckedTable {
    pub link: Arc<Link>,
    pub table: Table,
    pub hazards: Hazards,
}

impl CheckedTable {
    pub fn identity(&self) -> TableIdentity<'_> {
        (&self.hazards.server_id, self.hazards.table_ids.first().map(String::as_str))
    }

    pub fn refuse(&self, reason: impl Display) -> Error {
        self.link.with_link_name(cannot_archive(reason))
    }
}

pub fn cannot_archive(reason: impl Display) -> Error {
    Error::failed(format_args!("cannot archive, because {reason}"))
}

pub fn check_options(options: &Options) -> Result<()> {
    let refused = [
        (options.leniency.round, "round would change values"),
        (options.leniency.zero_dates_as_null, "zero_dates = 'null' would change values"),
        (options.on_conflict == OnConflict::Ignore, "on_conflict = 'ignore' would delete rows that were not copied"),
        (options.ttl.is_some_and(|ttl| ttl > 0) || options.preserve.ttl, "a TTL would let the only copy expire"),
    ];
    refused.into_iter().find(|(is_set, _)| *is_set).map_or(Ok(()), |(_, reason)| Err(cannot_archive(reason)))
}

pub(super) fn check_tables(from: &CheckedTable, into: &CheckedTable, options: &Options) -> Result<()> {
    if let Some(reason) = &into.hazards.as_destination {
        return Err(into.refuse(reason));
    }
    check_distinct(from, into)?;
    let mut levels = options.write_consistency.iter().chain(&options.read_consistency);
    if into.link.capabilities().consistency_levels
        && let Some(level) = levels.find(|level| !QUORUM_LEVELS.contains(&level.as_str()))
    {
        return Err(into.refuse(format_args!("consistency {level} is below quorum")));
    }
    let is_one_server = from.hazards.is_same_server(&into.hazards);
    let destination = is_one_server.then_some(&into.table.path);
    refuse_cascade_to(destination, &from.hazards.cascades_to).map_err(|error| from.link.with_link_name(error))
}

/// No table of a family may be the destination of two members, or one's source and another's destination.
pub(super) fn check_apart(members: &[(CheckedTable, CheckedTable)]) -> Result<()> {
    for (position, (_, into)) in members.iter().enumerate() {
        members.iter().try_for_each(|(from, _)| check_distinct(from, into))?;
        if members[..position].iter().any(|(_, other)| other.identity() == into.identity()) {
            let error = into.refuse(format_args!("two tables of the family would go to {}", into.table.path));
            return Err(
                error.with_hint("give one of them another, with WITH CHILDREN, CHILD table (columns) INTO other")
            );
        }
    }
    Ok(())
}

/// Warns of what the account cannot see in the source.
pub(super) fn warnings(from: &CheckedTable, options: &Options) -> Vec<String> {
    let path = &from.table.path;
    let mut warnings = Vec::new();
    if from.hazards.may_hide_cascades && !options.cascade {
        warnings.push(format!(
            "this account cannot see every table, so xdb cannot tell whether a foreign key of a hidden one cascades \
             deletes from {path}; grant it PROCESS, or SELECT on *.*"
        ));
    }
    if from.hazards.has_row_policies {
        warnings.push(format!("{path} has row security, so only the rows that its policies show are archived"));
    }
    warnings
}

fn check_distinct(from: &CheckedTable, into: &CheckedTable) -> Result<()> {
    let source = &from.table.path;
    let destination = &into.table.path;
    let is_within = |one: &CheckedTable, other: &CheckedTable| {
        one.hazards.table_ids.first().is_some_and(|id| other.hazards.table_ids.contains(id))
    };
    let follows = |replica: &CheckedTable, primary: &CheckedTable| {
        let mut names = primary.hazards.replication_id.iter().chain([&primary.hazards.server_id]);
        names.any(|name| replica.hazards.replicates_from.contains(name))
    };
    let is_one_server = from.hazards.is_same_server(&into.hazards);
    let overlap = is_within(from, into) || is_within(into, from);
    if is_one_server && overlap {
        Err(into.refuse(format_args!("{destination} is the same table as the source {source}, or shares its rows")))
    } else if !is_one_server && follows(into, from) {
        Err(into.refuse(format_args!("{destination} is on a replica that receives the source's deletes")))
    } else if overlap && follows(from, into) {
        Err(from.refuse(format_args!("{source} is a replica of the destination")))
    } else {
        Ok(())
    }
}

/// `destination` is given if it is on the source's server.
pub(super) fn check_cascades(children: &[String], destination: Option<&TablePath>, options: &Options) -> Result<()> {
    if !children.is_empty() && !options.cascade {
        let error = cannot_archive(format_args!("a foreign key would cascade the delete to {}", children.join(", ")));
        return Err(error.with_hint(CASCADE_HINT));
    }
    refuse_cascade_to(destination, children)
}

fn refuse_cascade_to(destination: Option<&TablePath>, children: &[String]) -> Result<()> {
    let Some(path) = destination else { return Ok(()) };
    if children.iter().any(|child| [&path.name, &path.to_string()].contains(&&child.replace('"', ""))) {
        return Err(cannot_archive(format_args!("a foreign key would cascade the delete to the destination, {path}")));
    }
    Ok(())
}

/// For each column of the source, the destination's column of that name.
pub(super) fn pair_columns(from: &CheckedTable, into: &CheckedTable) -> Result<Vec<usize>> {
    let path = &into.table.path;
    let mut partners = Vec::new();
    for column in &from.table.columns {
        let name = &column.column.name;
        let partner = into.table.column_index(name).filter(|partner| !partners.contains(partner));
        let partner = partner.ok_or_else(|| into.refuse(format_args!("{path} lacks the source's column {name}")))?;
        if into.table.columns[partner].generated && !column.generated {
            return Err(into.refuse(format_args!("column {name} of {path} is generated, and cannot take a value")));
        }
        partners.push(partner);
    }
    Ok(partners)
}

/// A key of the source, and a key of the destination that covers it. Both are lists of the source's columns.
pub(super) fn choose_keys(
    from: &CheckedTable,
    into: &CheckedTable,
    partners: &[usize],
) -> Result<(Vec<usize>, Vec<usize>)> {
    if let Some(keyless) = [from, into].into_iter().find(|side| side.table.identifying_keys().next().is_none()) {
        let path = &keyless.table.path;
        return Err(keyless.refuse(format_args!("{path} has no unique key whose columns are all NOT NULL")));
    }
    let origin = |column: &usize| {
        if into.table.columns[*column].generated { None } else { partners.iter().position(|partner| partner == column) }
    };
    let covering = |key: &[usize]| {
        let candidates = into.table.identifying_keys().filter_map(|key| key.iter().map(origin).collect());
        let covers = |candidate: &Vec<usize>| key.iter().all(|column| candidate.contains(column));
        Some((key.to_vec(), candidates.filter(covers).min_by_key(Vec::len)?))
    };
    from.table.identifying_keys().find_map(covering).ok_or_else(|| {
        let key = from.table.column_names(from.table.identifying_keys().next().unwrap_or_default()).join(", ");
        into.refuse(format_args!("no unique key of {} covers the source's key ({key})", into.table.path))
    })
}
