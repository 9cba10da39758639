//! Which column of a query goes into which column of a table.

use super::source::{ServerRead, Source};
use crate::connector::{Table, TableColumn};
use crate::error::{Error, Result};
use crate::value::{Leniency, find_name};

/// `from[i]` of the query's columns is written to `to[i]` of the table's.
#[derive(Clone, Debug)]
pub struct Pairing {
    pub from: Vec<usize>,
    pub to: Vec<usize>,
}

pub fn column_named(table: &Table, name: &str) -> Result<usize> {
    table.column_index(name).ok_or_else(|| {
        Error::failed(format_args!("table {} has no column {name}", table.path))
            .suggesting(name, table.columns.iter().map(|column| &column.column.name))
    })
}

impl Pairing {
    /// Pairs by position with the `listed` columns, or with all the table's if there is no list. Where the table's
    /// server chose the order of its columns, names decide if they can.
    /// The query's column `unwritten` goes into none of them.
    pub fn by_position(source: &Source, table: &Table, listed: &[String], unwritten: Option<usize>) -> Result<Self> {
        let sources: Vec<_> = (0..source.columns().len()).filter(|at| Some(*at) != unwritten).collect();
        let names: Vec<_> = sources.iter().map(|at| source.columns()[*at].name.as_str()).collect();
        let mut targets = targets(table, listed, sources.len())?;
        if listed.is_empty() && table.sorts_columns() {
            // The destination's columns are reordered, because a resume notices a changed pairing by their order.
            match targets_by_name(table, &names) {
                Some(named) => targets = named,
                None => refuse_misplaced_names(source, &names, table, &targets)?,
            }
        } else if source.selects_star {
            refuse_misplaced_names(source, &names, table, &targets)?;
        }
        let mut pairing = Self { from: Vec::new(), to: Vec::new() };
        for (from, to) in sources.into_iter().zip(targets) {
            if !table.columns[to].generated {
                pairing.from.push(from);
                pairing.to.push(to);
            } else if !is_generated(source, from) {
                let name = &table.columns[to].column.name;
                return Err(Error::failed(format_args!(
                    "column {name} of {} is generated, and cannot take a value",
                    table.path
                ))
                .with_hint("list the other columns on both sides"));
            }
        }
        if pairing.to.is_empty() {
            return Err(Error::failed("there is no column to write"));
        }
        Ok(pairing)
    }

    /// Whether rows that differ in the source are sure to differ in the table's primary key.
    /// `None` where the source's keys are not known, or might not stay distinct on the way.
    pub fn key_stays_unique(&self, source: &Source, table: &Table, leniency: Leniency) -> Option<bool> {
        let server = source.untransformed_server()?;
        let (origins, source_table) = server.origins().zip(server.table.as_ref())?;
        let in_key = self.from.iter().zip(&self.to).filter(|(_, to)| table.primary_key.contains(to));
        let origin = |(from, to): (&usize, &usize)| {
            let stays_distinct = leniency.keeps_distinct(&source.columns()[*from], &table.columns[*to].column);
            if stays_distinct { origins[*from] } else { None }
        };
        let key_origins: Vec<_> = in_key.map(origin).collect();
        let select = server.select.as_ref()?;
        if source_table.keys().any(|key| key.iter().all(|column| key_origins.contains(&Some(*column)))) {
            let may_repeat =
                source_table.has_inheritance_children || !select.merges_rows() && select.calls_unknown_function();
            return (!may_repeat).then_some(true);
        }
        let is_plain = !key_origins.contains(&None) && !select.merges_rows();
        (is_plain && source_table.keys().next().is_some()).then_some(false)
    }

    /// Warns of each written column that holds one value for a whole partition, unless its source does too.
    pub fn static_column_warnings(&self, source: &Source, table: &Table) -> Vec<String> {
        let mut warnings = Vec::new();
        for (from, to) in self.from.iter().zip(&self.to) {
            let column = &table.columns[*to];
            let origin = source.server().and_then(|server| origin(server, *from));
            if column.per_partition && !origin.is_some_and(|origin| origin.per_partition) {
                warnings.push(format!(
                    "column {} of {} is static: the rows of a partition all get the value that is written last",
                    column.column.name, table.path
                ));
            }
        }
        warnings
    }
}

fn targets(table: &Table, listed: &[String], width: usize) -> Result<Vec<usize>> {
    let mut targets = Vec::new();
    for name in listed {
        let index = column_named(table, name)?;
        if targets.contains(&index) {
            return Err(Error::failed(format_args!("column {name} is listed twice")));
        }
        targets.push(index);
    }
    if listed.is_empty() {
        targets.extend((0..table.columns.len()).filter(|index| !table.columns[*index].invisible));
        if targets.iter().filter(|index| !table.columns[**index].generated).count() == width {
            targets.retain(|index| !table.columns[*index].generated);
        }
    }
    if targets.len() == width {
        return Ok(targets);
    }
    let count = targets.len();
    let names = table.column_names(&targets).join(", ");
    Err(Error::failed(format_args!("the query has {width} columns, but {} takes {count}: {names}", table.path)))
}

/// The table's column for each name, if each name has one of its own.
fn targets_by_name(table: &Table, names: &[&str]) -> Option<Vec<usize>> {
    let mut targets = Vec::new();
    for name in names {
        let index = table.column_index(name).filter(|index| !targets.contains(index))?;
        targets.push(index);
    }
    Some(targets)
}

fn refuse_misplaced_names(source: &Source, given: &[&str], table: &Table, targets: &[usize]) -> Result<()> {
    let names = table.column_names(targets);
    for (from, name) in given.iter().enumerate() {
        let Some(to) = find_name(names.iter().copied(), name) else { continue };
        let differs_only_in_case = names[to] != *name && names[from].to_lowercase() == name.to_lowercase();
        if to == from || differs_only_in_case {
            continue;
        }
        // As in `SELECT id, id`, where the user means one value to go into two columns.
        if !source.selects_star && given[to] == *name {
            continue;
        }
        let subject = if source.selects_star { "SELECT *" } else { "the query" };
        return Err(Error::failed(format_args!(
            "{subject} would put values in the wrong columns: {name} is column {} of the query, but {} of {}",
            from + 1,
            to + 1,
            table.path
        ))
        .with_hint("name the columns on both sides"));
    }
    Ok(())
}

fn is_generated(source: &Source, column: usize) -> bool {
    source.untransformed_server().and_then(|server| origin(server, column)).is_some_and(|origin| origin.generated)
}

/// The table's column that this column of the query repeats.
fn origin(server: &ServerRead, column: usize) -> Option<&TableColumn> {
    let index = (*server.origins()?.get(column)?)?;
    Some(&server.table.as_ref()?.columns[index])
}
