//! Plans `RESTORE`. Each of its members has the archive as its source, and the application's table as its destination.

use std::sync::Arc;

use super::family::tie_together;
use super::refusals::CheckedTable;
use super::{Archive, Family};
use crate::connector::{ALL_ROWS, Link, OnConflict, Read, Table, TableKind};
use crate::error::{Error, Result};
use crate::journal::keys::archive_pair;
use crate::plan::database::refuse_same_table;
use crate::plan::{Options, Planner, Scope};
use crate::syntax::{self, Children};

pub struct Restore {
    pub members: Vec<Archive>,
    /// Reads the first table's rows that meet the condition.
    pub roots: Read,
    /// For each member, the name of its two tables as an `ARCHIVE` has it.
    pub pairs: Vec<String>,
    /// The `ARCHIVE` in the other direction. It is needed only if one was interrupted, and only then is its error one.
    pub recovery: Result<Family>,
}

impl Planner<'_> {
    pub(in crate::plan) async fn restore(&self, statement: &syntax::Archive) -> Result<Restore> {
        let options = Options { adds_columns: false, ..self.options.with(&statement.options, Scope::Restore)? };
        if options.on_conflict == OnConflict::Ignore {
            return Err(Error::usage("RESTORE takes on_conflict = 'error' or 'update'"));
        }
        let live = self.inspect(&statement.destination).await?;
        let (link, path) = self.links.locate(&statement.source)?;
        let children = self.live_names_first(statement, &link);
        let relatives = self.relatives(&live, (&link, &path), &children).await?;
        let condition = self.condition(statement, &link)?;
        let (mut members, mut pairs) = (Vec::new(), Vec::new());
        for relative in &relatives {
            let into = CheckedTable::to_write(&live.link, &relative.table.path).await?;
            let from = CheckedTable::to_read(&link, relative.archive_path()).await?;
            refuse_same_table((&link, &from.table), (&live.link, &into.table)).await?;
            pairs.push(archive_pair(into.identity(), from.identity()));
            members.push(plan_member(from, into, &options).await?);
        }
        tie_together(&mut members, &relatives)?;
        let side = &members[0].source;
        let sql = link.renderer().filter_any_column(&side.select_all(), &condition);
        let roots = link.main().await?.prepare_read(&sql, &options.read_options()).await?;
        let recovery = Box::pin(self.family(
            &live.link,
            relatives,
            &link,
            "1 = 0".to_owned(),
            &Options { cascade: true, ..options },
        ))
        .await;
        Ok(Restore { members, roots, pairs, recovery })
    }

    /// A child is written `live FROM archive`, or `archive INTO live`, or just as it was in the `ARCHIVE`.
    fn live_names_first(&self, statement: &syntax::Archive, archive_link: &Arc<Link>) -> Children {
        let mut children = statement.children.clone();
        let database = |name: &syntax::TableName| name.database.as_ref().map(|database| database.text.clone());
        for child in children.named.iter_mut().filter(|child| child.says_into) {
            let is_in_archive = |name: &syntax::TableName| {
                self.links.of(name).is_ok_and(|link| Arc::ptr_eq(link, archive_link))
                    && database(name) == database(&statement.source)
            };
            if let Some(other) = child.archive.as_mut().filter(|other| !is_in_archive(other)) {
                std::mem::swap(other, &mut child.table);
            }
        }
        children
    }
}

async fn plan_member(mut from: CheckedTable, into: CheckedTable, options: &Options) -> Result<Archive> {
    let (archive, live) = (from.table.path.clone(), &into.table.path);
    let refuse =
        |reason: String| into.link.with_link_name(Error::failed(format_args!("cannot restore, because {reason}")));
    let capabilities = into.link.capabilities();
    if into.table.kind != TableKind::Table
        || !into.table.transactional
        || !capabilities.changes_rows
        || !capabilities.counted_deletes
    {
        return Err(refuse(format!("{live} is not a table with transactions")));
    }
    let mut notices = Vec::new();
    from.table.columns.retain_mut(|column| match into.table.column_index(&column.column.name) {
        Some(partner) => {
            column.generated = into.table.columns[partner].generated;
            true
        }
        None => {
            notices
                .push(format!("column {} of {archive} is not restored, because {live} lacks it", column.column.name));
            false
        }
    });
    // The rows are matched by the application's key, whatever key the archive has.
    let in_archive = |key: &[usize]| {
        into.table.column_names(key).into_iter().map(|name| from.table.column_index(name)).collect::<Option<Vec<_>>>()
    };
    let key = into.table.identifying_keys().find_map(in_archive);
    let key =
        key.ok_or_else(|| refuse(format!("{archive} has the columns of no unique key of {live} without NULLs")))?;
    key.iter().for_each(|column| from.table.columns[*column].column.nullable = false);
    from.table = Table { primary_key: key, unique_keys: Vec::new(), ..from.table };
    Ok(Archive { notices, ..Archive::plan(from, into, ALL_ROWS.to_owned(), options.clone(), None).await? })
}

impl Restore {
    pub fn explain(&self) -> Vec<String> {
        let (from, into) = (&self.members[0].source.link.name, &self.members[0].destination.link.name);
        let mut lines = vec!["Restore, parents first".to_owned(), format!("  Fetch from {from}: {}", self.roots.sql)];
        for member in &self.members {
            let outlines = member.ties.iter().map(|tie| member.source.outline_of(&tie.cells));
            lines.extend(
                outlines
                    .map(|tie| format!("  Fetch the children from {from}: {} WHERE {tie}", member.source.table.path)),
            );
            lines.push(format!("  Insert into {into}, and read back: {}", member.target.sql));
            lines.extend(member.notices.iter().map(|notice| format!("Note: {notice}")));
        }
        lines
    }
}
