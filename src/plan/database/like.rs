//! `CREATE TABLE … LIKE … INCLUDING ALL`, which copies the schema of one table.

use std::sync::Arc;

use super::copy::Chosen;
use super::{DatabaseCopy, Place};
use crate::connector::model::{
    ColumnModel, Expr, Finding, NativeSchema, Outcome, SchemaObject, TableModel, relation_id,
};
use crate::connector::{IndexKind, Link, Table, TableKind, TablePath};
use crate::error::{Error, Result};
use crate::plan::{Content, DatabaseOptions, Options, Planner};

/// Reads the table's model, and the names of its triggers.
async fn read(link: &Arc<Link>, table: &Table) -> Result<(TableModel, Vec<String>)> {
    if table.kind != TableKind::Table {
        let error = Error::failed(format_args!("INCLUDING ALL needs an ordinary table, and {} is not one", table.path));
        return Err(link.with_link_name(error));
    }
    let mut connection = link.extra().await?;
    let database = table.path.database.as_deref().unwrap_or_default();
    let model = connection.read_tables(database, std::slice::from_ref(&table.path.name)).await?.pop();
    let triggers = connection.table_schema(table).await?.triggers.into_iter().map(|trigger| trigger.name);
    Ok((model.ok_or_else(|| table.path.missing())?, triggers.collect()))
}

impl Planner<'_> {
    /// As in PostgreSQL, the new table has no foreign keys and no triggers.
    pub(in crate::plan) async fn like_including_all(
        &self,
        (link, path): (&Arc<Link>, &TablePath),
        (model_link, model): (&Arc<Link>, &Table),
        table_options: Option<String>,
    ) -> Result<DatabaseCopy> {
        let source = Place::new(model_link, model.path.database.clone()).await?;
        let destination = Place::new(link, path.database.clone()).await?;
        let DatabaseOptions { lower_names, keeps_flags, .. } = self.options.database;
        let database =
            DatabaseOptions { content: Content::Schema, lower_names, keeps_flags, ..DatabaseOptions::default() };
        let planner = self.copy_planner(source, destination, Options { database, ..Options::default() })?;
        let (mut table, _) = read(model_link, model).await?;
        let database = model.path.database.as_deref().unwrap_or_default();
        let others = model_link.extra().await?.read_objects(database, &[]).await?.objects.into_iter();
        let is_part = |it: &SchemaObject| {
            !it.is_modelled && it.part_of == Some(relation_id(&model.path.name)) && it.kind != "privileges"
        };
        let others: Vec<_> = others.filter(is_part).collect();
        let keys = std::mem::take(&mut table.foreign_keys).into_iter().map(|key| ("foreign key", key.name()));
        let left_out = keys.chain(others.iter().map(|it| (it.kind.as_str(), it.name.clone())));
        let finding = |(kind, name): (&str, String)| {
            Finding::new(
                Outcome::LeftOut,
                Some(&model.path.name),
                kind,
                &name,
                "LIKE copies only columns, indexes and checks",
            )
        };
        let native = NativeSchema { hidden: left_out.map(finding).collect(), ..NativeSchema::default() };
        table.table_options = table_options;
        let chosen =
            Chosen { tables: vec![table], new_name: Some(path.name.clone()), native, listing: Default::default() };
        planner.plan(chosen).await
    }
}

/// Counts what a plain `LIKE` does not copy. It says nothing if the account may not read that.
pub async fn describe_left_behind(link: &Arc<Link>, table: &Table) -> Option<String> {
    let (model, triggers) = read(link, table).await.ok()?;
    let columns = |has: fn(&ColumnModel) -> bool| model.columns.iter().filter(|column| has(column)).count();
    let counts = [
        (model.indexes.iter().filter(|index| index.kind != IndexKind::Primary).count(), "index", "indexes"),
        (model.foreign_keys.len(), "foreign key", "foreign keys"),
        (model.checks.len(), "check", "checks"),
        (columns(|it| it.default.as_ref().is_some_and(|it| it.tree != Some(Expr::Null))), "default", "defaults"),
        (columns(|it| it.counter.is_some()), "id counter", "id counters"),
        (columns(|it| it.generated.is_some()), "generated column's expression", "generated columns' expressions"),
        (columns(|it| it.comment.is_some()) + usize::from(model.comment.is_some()), "comment", "comments"),
        (triggers.len() + columns(|it| it.updates_to_now), "trigger", "triggers"),
    ];
    let describe = |(count, one, many): (usize, &str, &str)| format!("{count} {}", if count == 1 { one } else { many });
    let parts: Vec<_> = counts.into_iter().filter(|(count, ..)| *count > 0).map(describe).collect();
    (!parts.is_empty()).then(|| {
        format!("LIKE left out {} of {}; INCLUDING ALL copies what it can of these", parts.join(", "), table.path)
    })
}
