//! Plans the move of a query's rows into a table.

use std::sync::Arc;

use super::invisible::with_invisible_columns;
use super::pairing::Pairing;
use super::source::Source;
use super::split::{self, Chunking, Splits};
use super::{Options, Planner, Scope, Target, writable};
use crate::connector::{Link, OnConflict, Table, TableKind, WriteBehavior};
use crate::error::{Error, Result};
use crate::syntax::{Insert, InsertVerb};

pub struct Transfer {
    pub source: Arc<Source>,
    pub target: Arc<Target>,
    pub options: Options,
    /// `None` for one transaction.
    pub chunking: Option<Chunking>,
    /// The link whose lag `max_lag` watches.
    pub replica: Option<Arc<Link>>,
    /// If the table starts empty, no NULL can replace an older value. NULLs are then left out, which saves tombstones.
    pub unsets_nulls_if_empty: bool,
    pub notices: Vec<String>,
}

impl Planner<'_> {
    pub async fn insert(&self, insert: &Insert) -> Result<Transfer> {
        let mut options = self.options.with(&insert.options, Scope::Transfer)?;
        let (link, path) = self.links.locate(&insert.table)?;
        writable(&link)?;
        let mut source = self
            .source_as_written(&insert.query, &options)
            .await?
            .transformed(&mut options, self.clock.time_zone())
            .await?;
        let table = link.table(&path).await?;
        if insert.columns.is_empty() && !insert.by_name {
            source = with_invisible_columns(source, &table, &options).await?;
        }
        let dialect = link.dialect();
        let stated = match (&insert.upsert, insert.verb) {
            (None, InsertVerb::Insert) => None,
            (None, InsertVerb::InsertIgnore) => Some(OnConflict::Ignore),
            (None, InsertVerb::Replace) => Some(OnConflict::Replace),
            (Some(clause), InsertVerb::Insert) => Some(OnConflict::Clause(clause.render(&dialect)?)),
            (Some(_), _) => return Err(Error::usage("an upsert clause goes with a plain INSERT only")),
        };
        if let Some(stated) = stated {
            if stated != options.on_conflict && insert.options.iter().any(|setting| setting.name == "on_conflict") {
                return Err(Error::usage("on_conflict contradicts what the statement itself says about duplicates"));
            }
            options.on_conflict = stated;
        }
        let mut listed: Vec<_> = insert.columns.iter().map(|name| dialect.resolve(name)).collect();
        if insert.by_name {
            let written = source.columns().iter().enumerate().filter(|(at, _)| Some(*at) != options.writetime_column);
            listed = written.map(|(_, column)| column.name.clone()).collect();
        }
        let replica = self.replica(&options)?;
        let named_tables = insert.query.tables().iter().filter_map(|table| self.links.locate(table).ok()).collect();
        Transfer::plan(Source { named_tables, ..source }, link, table, &listed, options, replica).await
    }
}

impl Transfer {
    pub async fn plan(
        mut source: Source,
        link: Arc<Link>,
        table: Table,
        listed: &[String],
        options: Options,
        replica: Option<Arc<Link>>,
    ) -> Result<Self> {
        let pairing = Pairing::by_position(&source, &table, listed, options.writetime_column)
            .map_err(|error| link.with_link_name(error))?;
        let mut notices = source.notices();
        let key_stays_unique = pairing.key_stays_unique(&source, &table, options.leniency);
        let null_tombstones = link.capabilities().null_tombstones;
        let upserts = link.capabilities().writes == WriteBehavior::Upsert;
        if upserts && options.on_conflict == OnConflict::Error {
            notices.extend(check_upsert(key_stays_unique, &table).map_err(|error| link.with_link_name(error))?);
            notices.extend(pairing.static_column_warnings(&source, &table));
        }
        let mut target = Target::plan(&mut source, link, table, &pairing, &options, &mut notices).await?;
        notices.extend(target.find_triggers().await?);
        let mut plan = Self {
            source: Arc::new(source),
            target: Arc::new(target),
            options,
            chunking: None,
            replica,
            unsets_nulls_if_empty: null_tombstones && key_stays_unique == Some(true),
            notices,
        };
        plan.chunking = plan.plan_chunking().await?;
        Ok(plan)
    }

    /// Whether each commit changes what the query gives, as in `WHERE id > (SELECT max(id) FROM destination)`.
    pub async fn reads_destination(&self) -> Result<bool> {
        let into = &self.target.link;
        let written = &self.target.write.table;
        for (link, path) in self.source.named_tables.iter().filter(|(link, _)| link.same_place(into)) {
            let found = link.main().await?.table(path).await?;
            let Some(table) = found.filter(|table| table.path == written.path) else { continue };
            // One server can have the same path in each of its databases.
            let ours = link.main().await?.hazards(&table).await?;
            let theirs = into.main().await?.hazards(written).await?;
            if (ours.server_id, ours.table_ids) == (theirs.server_id, theirs.table_ids) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the reader has to finish before the writer starts, because they need the same file or connection.
    pub fn must_spool(&self) -> bool {
        let target = &self.target.link;
        let file = target.exclusive_file();
        self.source.links.iter().any(|link| {
            (Arc::ptr_eq(link, target) && link.private_data().is_some())
                || (file.is_some() && link.exclusive_file() == file)
        })
    }

    async fn plan_chunking(&mut self) -> Result<Option<Chunking>> {
        let Target { link, write, .. } = &*self.target;
        let capabilities = link.capabilities();
        let mut channels = self.options.channels.unwrap_or(capabilities.default_channels);
        if !self.options.is_chunked(capabilities) {
            if !self.options.sleep.is_zero() || self.options.max_lag.is_some() {
                self.notices.push("sleep and max_lag have no effect without chunk_rows".to_owned());
            }
            return Ok(None);
        }
        if link.in_transaction() || write.table.kind == TableKind::Temporary {
            let private = link.private_data().unwrap_or_else(|| "a temporary table".to_owned());
            self.notices.push(format!("link {} has {private}, so there is one writer and no chunks", link.name));
            return Ok(None);
        }
        if !capabilities.parallel_writes {
            channels = 1;
        }
        let table = self.source.server().and_then(|server| server.table.as_ref());
        let chunk_rows = split::chunk_rows(&self.options, table.and_then(|table| table.estimated_rows), channels);
        let splits = match self.source.server() {
            None => Splits::Single("the embedded engine runs the query".to_owned()),
            Some(_) if self.reads_destination().await? => {
                Splits::Single("the query reads the table that it writes".to_owned())
            }
            Some(server) => Splits::for_channels(server, &self.options.split_by, channels, chunk_rows).await?,
        };
        let is_idempotent = self.target.is_idempotent();
        match &splits {
            Splits::Single(why) if !is_idempotent => {
                self.notices.push(format!("this copy uses one reader and cannot be resumed, because {why}"))
            }
            Splits::Single(why) => self.notices.push(format!("this copy uses one reader, because {why}")),
            _ if !is_idempotent && !self.target.key_proves_commit() => self.notices.push(format!(
                "the keys of {} cannot show whether a chunk committed. If a commit is interrupted, you will have to \
                 check that chunk yourself",
                write.table.path
            )),
            _ => {}
        }
        Ok(Some(Chunking { channels, chunk_rows, splits }))
    }

    pub fn explain(&self) -> Vec<String> {
        let mut lines = vec![format!("Insert into {}: {}", self.target.link.name, self.target.sql)];
        match &self.chunking {
            None => lines.push("  One transaction".to_owned()),
            Some(chunking) => lines.push(format!("  {}", chunking.describe())),
        }
        if self.unsets_nulls_if_empty {
            lines.push("  Leave NULLs unwritten, if the table is empty at the start".to_owned());
        }
        let between = if self.must_spool() { "a temporary file" } else { "a queue bounded in bytes" };
        lines.push(format!("  Convert exactly, from {between}"));
        lines.extend(self.source.explain().iter().map(|line| format!("    {line}")));
        lines.extend(self.notices.iter().map(|notice| format!("Note: {notice}")));
        lines
    }
}

/// Where every write is an upsert, rows that share a key become one row, and the server does not report it.
fn check_upsert(key_stays_unique: Option<bool>, table: &Table) -> Result<Option<String>> {
    let key = format!("the key of {} ({})", table.path, table.column_names(&table.primary_key).join(", "));
    match key_stays_unique {
        Some(true) => Ok(None),
        None => Ok(Some(format!("rows that share {key} will overwrite each other; xdb cannot check for such rows"))),
        Some(false) => Err(Error::failed(format_args!(
            "{key} covers no unique key of the source, so rows would overwrite each other"
        ))
        .with_hint("add OPTIONS (on_conflict = 'update') if that is what you want")),
    }
}
