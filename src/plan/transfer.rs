//! Plans the move of a query's rows into a table.

use std::sync::Arc;

use super::pairing::Pairing;
use super::source::{Reader, Source};
use super::split::{self, Splits};
use super::{Options, Planner, Scope, writable};
use crate::connector::{Link, OnConflict, Table, TableKind, Write, WriteOptions};
use crate::error::{Error, Result};
use crate::syntax::{Insert, InsertVerb};
use crate::value::{Affinity, Coercion, Column, Conversion, Transform, Type};

pub struct Transfer {
    pub source: Source,
    pub target: Target,
    pub options: Options,
    /// `None` for one transaction.
    pub chunking: Option<Chunking>,
    /// The link whose lag `max_lag` watches.
    pub replica: Option<Arc<Link>>,
    /// No two source rows can end up under one destination key.
    pub keeps_rows_apart: bool,
    pub estimated_rows: Option<u64>,
    pub notices: Vec<String>,
}

/// The writing side.
pub struct Target {
    pub link: Arc<Link>,
    pub write: Write,
    /// The statement that its server gets.
    pub sql: String,
    pub transform: Option<Transform>,
    /// The cells of a row that are written, where that is not all of them.
    pub projection: Option<Vec<usize>>,
    pub coercion: Coercion,
    pub conversion: Conversion,
    /// The positions, among the written cells, of a unique key of the table.
    pub key: Option<Vec<usize>>,
}

pub struct Chunking {
    pub channels: usize,
    pub chunk_rows: u64,
    pub splits: Splits,
}

impl Chunking {
    pub fn describe(&self) -> String {
        format!("Chunked, channels = {}: {}", self.channels, self.splits.describe(self.chunk_rows))
    }
}

impl Planner<'_> {
    pub async fn insert(&self, insert: &Insert) -> Result<Transfer> {
        let mut options = self.options.with(&insert.options, Scope::Transfer)?;
        let (link, path) = self.links.locate(&insert.table)?;
        writable(&link)?;
        let source =
            self.source_as_written(&insert.query, &options).await?.transformed(&options, self.clock.time_zone())?;
        let table = link.table(&path).await?;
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
        let listed: Vec<_> = insert.columns.iter().map(|name| dialect.resolve(name)).collect();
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
        let apart = pairing.keeps_rows_apart(&source, &table, options.leniency);
        if !link.driver().transactions && options.on_conflict == OnConflict::Error {
            notices.extend(check_upsert(apart, &table).map_err(|error| link.with_link_name(error))?);
            notices.extend(pairing.shared_columns(&source, &link, &table));
        }
        let target = Target::plan(&mut source, link, table, &pairing, &options, &mut notices).await?;
        notices.extend(target.trigger_notice().await?);
        let estimated_rows = source.estimated_rows();
        let keeps_rows_apart = apart == Some(true);
        let mut plan =
            Self { source, target, options, chunking: None, replica, keeps_rows_apart, estimated_rows, notices };
        plan.chunking = plan.plan_chunking().await?;
        Ok(plan)
    }

    /// Whether each commit changes what the query gives, as in `WHERE id > (SELECT max(id) FROM destination)`.
    pub async fn reads_destination(&self) -> Result<bool> {
        let (into, written) = (&self.target.link, &self.target.write.table);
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
        let file = target.connector().exclusive_file();
        self.source.links.iter().any(|link| {
            (Arc::ptr_eq(link, target) && link.private_data().is_some())
                || (file.is_some() && link.connector().exclusive_file() == file)
        })
    }

    async fn plan_chunking(&mut self) -> Result<Option<Chunking>> {
        let Target { link, write, .. } = &self.target;
        let driver = link.driver();
        let mut channels = self.options.channels.unwrap_or(driver.default_channels);
        if !self.options.is_chunked(driver) {
            if !self.options.sleep.is_zero() || self.options.max_lag.is_some() {
                self.notices.push("sleep and max_lag act between chunks, and this is one: add chunk_rows".to_owned());
            }
            return Ok(None);
        }
        if link.in_transaction() || write.table.kind == TableKind::Temporary {
            let private = link.private_data().unwrap_or_else(|| "a temporary table".to_owned());
            self.notices.push(format!("link {} has {private}, so there is one writer and no chunks", link.name));
            return Ok(None);
        }
        if !driver.parallel_writes {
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
        let repeatable = self.target.is_repeatable();
        match &splits {
            Splits::Single(why) if !repeatable => self.notices.push(format!("one reader and no resume, because {why}")),
            Splits::Single(why) => self.notices.push(format!("one reader, because {why}")),
            _ if !repeatable && !self.target.leaves_witness() => self.notices.push(format!(
                "no unique key of {} shows whether a chunk committed, so a chunk in doubt will not be resumed",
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
        let between = if self.must_spool() { "a temporary file" } else { "a queue bounded in bytes" };
        lines.push(format!("  Convert exactly, from {between}"));
        lines.extend(self.source.explain().iter().map(|line| format!("    {line}")));
        lines.extend(self.notices.iter().map(|notice| format!("Note: {notice}")));
        lines
    }
}

impl Target {
    pub async fn plan(
        source: &mut Source,
        link: Arc<Link>,
        table: Table,
        pairing: &Pairing,
        options: &Options,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let same_engine = source.server().is_some_and(|server| std::ptr::eq(server.link.driver(), link.driver()));
        if options.preserve.any() && (link.driver().transactions || !same_engine) {
            return Err(Error::failed(
                "preserve needs a plain query on, and a table in, links that keep cell metadata",
            ));
        }
        if options.ttl.is_some() && link.driver().transactions {
            return Err(link.with_link_name(Error::failed("option ttl needs a link whose rows can expire")));
        }
        let width = source.columns().len();
        if options.preserve.any() && (source.transform.is_some() || options.writetime_column.is_some()) {
            return Err(Error::failed("preserve goes with neither transform nor writetime_column"));
        }
        if options.writetime_column.is_some_and(|at| at >= width || link.driver().transactions) {
            let needs = "option writetime_column needs a column of the query, and a link that keeps writetimes";
            return Err(link.with_link_name(Error::failed(needs)));
        }
        let from: Vec<Column> = pairing.from.iter().map(|index| source.columns()[*index].clone()).collect();
        let to: Vec<Column> = pairing.to.iter().map(|index| table.columns[*index].column.clone()).collect();
        let is_verbatim = |(from, to): (&Column, &Column)| {
            let is_untouched = source.transform.is_none() && !options.coerce.must_see(from);
            is_untouched && same_engine && from.native.is_some() && from.native == to.native && from.ty == to.ty
        };
        let verbatim: Vec<bool> = from.iter().zip(&to).map(is_verbatim).collect();
        if let (Reader::Server(server), None) = (&mut source.reader, &source.transform) {
            server.read.verbatim = vec![false; width];
            pairing.from.iter().zip(&verbatim).for_each(|(index, verbatim)| server.read.verbatim[*index] = *verbatim);
        }
        refuse_respelled_text(&from, &to)?;
        let position = |column: &usize| pairing.to.iter().position(|to| to == column);
        let key = table.identifying_keys().chain(table.keys()).find_map(|key| key.iter().map(position).collect());
        let write = Write { table, columns: pairing.to.clone(), options: write_options(options) };
        let plan = link.main().await?.prepare_write(&write).await?;
        notices.extend(plan.notices);
        let cells: Vec<_> = pairing.from.iter().copied().chain(options.writetime_column).collect();
        let locale = options.transform.locale(&link.spec.config.run_time_zone);
        Ok(Self {
            link,
            write,
            sql: plan.sql,
            transform: source.transform.clone(),
            projection: Some(cells).filter(|cells| !cells.iter().copied().eq(0..width)),
            coercion: Coercion::new(options.coerce, locale, &to, &verbatim),
            conversion: Conversion::new(&from, &to, &verbatim, options.leniency),
            key,
        })
    }

    /// Values are checked before they are sent, so what a trigger then makes of them is not seen.
    async fn trigger_notice(&self) -> Result<Option<String>> {
        let triggers = self.link.main().await?.write_triggers(&self.write).await?;
        let (path, names) = (&self.write.table.path, triggers.join(", "));
        let notice = format!("a trigger on {path} ({names}) may change the rows as they are written; VERIFY shows it");
        Ok((!triggers.is_empty()).then_some(notice))
    }

    /// Whether the table still has the written columns and the key that the plan was made for.
    pub fn fits(&self, now: &Table) -> bool {
        let planned = &self.write.table;
        let has_column = |index: &usize| {
            let planned = &planned.columns[*index];
            now.columns.iter().any(|other| other.column == planned.column && other.generated == planned.generated)
        };
        let has_key = |key: &Vec<usize>| {
            let columns: Vec<usize> = key.iter().map(|cell| self.write.columns[*cell]).collect();
            let names = planned.column_names(&columns);
            now.keys().any(|other| now.column_names(other).iter().all(|name| names.contains(name)))
        };
        let keeps_rows_alike = now.transactional == planned.transactional;
        keeps_rows_alike && self.write.columns.iter().all(has_column) && self.key.iter().all(has_key)
    }

    /// Whether writing the same rows twice leaves what writing them once does.
    pub fn is_repeatable(&self) -> bool {
        let table = &self.write.table;
        let is_whole = |key: &Vec<usize>| key.iter().all(|at| !table.columns[self.write.columns[*at]].column.nullable);
        let upserts =
            matches!(self.write.options.on_conflict, OnConflict::Ignore | OnConflict::Update | OnConflict::Replace);
        !self.link.driver().transactions || (upserts && self.key.as_ref().is_some_and(is_whole))
    }

    /// Whether a written key, found in the table later, proves that its transaction committed.
    pub fn leaves_witness(&self) -> bool {
        self.key.is_some() && self.write.table.transactional && self.write.options.on_conflict == OnConflict::Error
    }
}

fn write_options(options: &Options) -> WriteOptions {
    WriteOptions {
        on_conflict: options.on_conflict.clone(),
        batch_rows: options.batch_rows,
        consistency: options.write_consistency.clone(),
        unset_nulls: options.unset_nulls,
        ttl: options.ttl,
        row_writetimes: options.writetime_column.is_some(),
        numeric_json: options.coerce.collections,
        preserve: options.preserve,
    }
}

/// A file's text that has been a number or a timestamp on its way would not arrive as it was written.
fn refuse_respelled_text(from: &[Column], to: &[Column]) -> Result<()> {
    let keeps_spelling = |column: &Column| {
        matches!(column.intended_type(), Type::Text(_) | Type::Enum(_) | Type::Dynamic(Affinity::Text))
    };
    let Some((from, to)) = from.iter().zip(to).find(|(from, to)| from.respelled && keeps_spelling(to)) else {
        return Ok(());
    };
    Err(Error::failed(format_args!(
        "this query gives the file's column {} a type, so its text would reach column {} in another spelling",
        from.name, to.name
    ))
    .with_hint("read the file with infer => false, and cast the columns that the query computes with"))
}

/// Where every write is an upsert, rows that share a key collapse into one without a word from the server.
fn check_upsert(keeps_rows_apart: Option<bool>, table: &Table) -> Result<Option<String>> {
    let key = format!("the key of {} ({})", table.path, table.column_names(&table.primary_key).join(", "));
    match keeps_rows_apart {
        Some(true) => Ok(None),
        None => Ok(Some(format!("rows that share {key} will collapse into one; xdb cannot tell whether any do"))),
        Some(false) => Err(Error::failed(format_args!(
            "{key} covers no unique key of the source, so rows would overwrite each other"
        ))
        .with_hint("add OPTIONS (on_conflict = 'update') if that is what you want")),
    }
}
