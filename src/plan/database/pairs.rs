//! Pairs the tables and columns of two databases, as a copy has named them.

use std::sync::Arc;

use super::Place;
use super::names::Naming;
use super::selection::Selection;
use crate::connector::{Link, ReadOptions, ScanSource, Table, TableScan};
use crate::error::{Error, Result};
use crate::plan::{Options, ServerRead};
use crate::syntax::DatabasePair;

pub enum TablePair {
    Both(Box<[Table; 2]>),
    OnlyLeft(String),
    OnlyRight(String),
}

impl TablePair {
    /// It refuses a table of which the account would see only a part.
    pub async fn all(statement: &DatabasePair, places: [&Place; 2], notices: &mut Vec<String>) -> Result<Vec<Self>> {
        let [left, right] = places;
        let ours = left.link.extra().await?.stored_tables(&left.database).await?;
        let mut theirs = right.link.extra().await?.stored_tables(&right.database).await?;
        let naming = Naming::new(left, right, &Options::default());
        // A name that is on both sides as it is must not be taken by one that differs from it in letter case.
        let mut partners: Vec<_> =
            ours.iter().map(|name| theirs.iter().position(|other| other == name).map(|at| theirs.remove(at))).collect();
        for (name, partner) in ours.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner = naming.find(theirs.iter().map(String::as_str), name).map(|at| theirs.remove(at));
        }
        let views = left.link.main().await?.tables(Some(&left.database)).await?.into_iter().map(|(name, _)| name);
        let selection =
            Selection::new(statement, &ours.iter().chain(&theirs).cloned().chain(views).collect::<Vec<_>>())?;
        let mut pairs = Vec::new();
        for (name, partner) in ours.into_iter().zip(partners).filter(|(name, _)| selection.includes(name)) {
            pairs.push(match partner {
                Some(partner) => Self::Both(Box::new([
                    left.link.table(&left.path(&name)).await?,
                    right.link.table(&right.path(&partner)).await?,
                ])),
                None => Self::OnlyLeft(name),
            });
        }
        if pairs.is_empty() {
            return Err(Error::failed(format_args!("{left} has no table to compare"))
                .with_hint("check the database's name, and ONLY and EXCEPT"));
        }
        for (side, place) in places.into_iter().enumerate() {
            let name =
                |pair: &Self| if let Self::Both(tables) = pair { Some(tables[side].path.name.clone()) } else { None };
            place
                .link
                .extra()
                .await?
                .read_tables(&place.database, &pairs.iter().filter_map(name).collect::<Vec<_>>())
                .await?;
        }
        if statement.only.is_empty() && left.link.extra().await?.may_hide_tables(&left.database).await? {
            notices.push(format!(
                "the account lacks SELECT on the whole of {left}, so the server may hide some of its tables"
            ));
        }
        pairs.extend(theirs.into_iter().filter(|name| selection.includes(name)).map(Self::OnlyRight));
        Ok(pairs)
    }
}

/// Returns, for each column of `left`, its partner in `right`.
pub fn pair_columns(naming: Naming, left: &Table, right: &Table) -> Result<Vec<usize>> {
    let mut partners = Vec::new();
    for name in left.columns.iter().map(|column| &column.column.name) {
        let partner = naming.find(right.columns.iter().map(|column| column.column.name.as_str()), name);
        partners.push(partner.filter(|partner| !partners.contains(partner)).ok_or_else(|| {
            Error::failed(format_args!("{} lacks the column {name} of {}", right.path, left.path))
                .with_hint("add it with ALTER TABLE")
        })?);
    }
    Ok(partners)
}

/// Prepares a read of the rows that the table itself stores. It reads these `columns`, or else all of them.
pub async fn whole_table(
    link: &Arc<Link>,
    table: &Table,
    columns: Option<&[usize]>,
    options: &ReadOptions,
) -> Result<ServerRead> {
    let all: Vec<_> = (0..table.columns.len()).collect();
    let mut scan = TableScan::of_table(&table.path, table.column_names(columns.unwrap_or(&all)));
    let renderer = link.renderer();
    if table.has_inheritance_children {
        scan.source = ScanSource::Clause(renderer.without_children(&table.path));
    }
    ServerRead::of_table(link, &renderer.select(&scan), table, options)
        .await
        .map_err(|error| error.context(format_args!("table {}", table.path)))
}
