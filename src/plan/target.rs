//! The table that a statement writes, and what happens to each row on its way there.

use std::sync::Arc;

use super::Options;
use super::datax;
use super::pairing::Pairing;
use super::source::{Reader, Source};
use crate::connector::{Link, OnConflict, ReadOptions, Table, TableScan, Write, WriteBehavior, WriteOptions};
use crate::error::{Error, Result};
use crate::value::{Affinity, Batch, Coercion, Column, Conversion, Refusal, Transform, Type};

pub struct Target {
    pub link: Arc<Link>,
    pub write: Write,
    /// The statement that the server gets.
    pub sql: String,
    pub speed_advice: Option<&'static str>,
    pub mapping: Arc<RowMapping>,
    /// A trigger or a rule may store a row under another key than the one that was sent.
    pub has_triggers: bool,
}

/// Turns a query's rows into a destination's. The steps are applied in the order of the fields.
#[derive(Default)]
pub struct RowMapping {
    pub transform: Option<Transform>,
    /// The cells of a row that are written, where that is not all of them.
    projection: Option<Vec<usize>>,
    coercion: Option<Coercion>,
    conversion: Option<Conversion>,
    /// The names of the written cells.
    pub names: Vec<String>,
    /// The positions, among the written cells, of a unique key of the destination.
    pub key: Option<Vec<usize>>,
    /// The destination's link, for messages.
    pub link_name: Option<String>,
}

impl RowMapping {
    /// For a destination that takes the query's columns as they are.
    pub fn unconverted(source: &Source) -> Self {
        let names = source.columns().iter().map(|column| column.name.clone()).collect();
        Self { transform: source.transform.clone(), names, ..Self::default() }
    }

    /// Applies the steps after the transform. Returns the rows that fit the destination, and the others.
    pub fn convert(&self, mut rows: Batch) -> (Batch, Vec<Refusal>) {
        if let Some(projection) = &self.projection {
            rows = rows.select_columns(projection);
        }
        if let Some(coercion) = &self.coercion {
            coercion.apply(&mut rows);
        }
        let refusals = self.conversion.as_ref().map(|conversion| conversion.apply(&mut rows));
        (rows, refusals.unwrap_or_default())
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
        let same_driver = source.server().is_some_and(|server| std::ptr::eq(server.link.driver(), link.driver()));
        check_cell_metadata(source, &link, same_driver, options)?;
        let width = source.columns().len();
        let from: Vec<Column> = pairing.from.iter().map(|index| source.columns()[*index].clone()).collect();
        let mut to: Vec<Column> = pairing.to.iter().map(|index| table.columns[*index].column.clone()).collect();
        let habits = if options.datax { Some(link.main().await?.habits()) } else { None };
        let generates_ids = habits.is_some_and(|habits| habits.null_generates_id);
        let numbered: Vec<usize> =
            (0..to.len()).filter(|at| generates_ids && table.columns[pairing.to[*at]].auto_numbered).collect();
        let run_zone = &link.spec.config.run_time_zone;
        notices.extend(datax::zone_notice(options, run_zone, from.iter().zip(to.iter().map(|to| &to.ty))));
        let is_verbatim = |(from, to): (&Column, &Column)| {
            let is_untouched = source.transform.is_none() && !options.coerce.must_see(from);
            is_untouched && same_driver && from.native.is_some() && from.native == to.native && from.ty == to.ty
        };
        let mut verbatim: Vec<bool> = from.iter().zip(&to).map(is_verbatim).collect();
        for at in &numbered {
            to[*at].nullable = true;
            verbatim[*at] = false;
        }
        if let (Reader::Server(server), None) = (&mut source.reader, &source.transform) {
            server.read.verbatim = vec![false; width];
            for (index, verbatim) in pairing.from.iter().zip(&verbatim) {
                server.read.verbatim[*index] = *verbatim;
            }
        }
        refuse_respelled_text(&from, &to)?;
        let position = |column: &usize| pairing.to.iter().position(|to| to == column);
        let key = table.identifying_keys().chain(table.keys()).find_map(|key| key.iter().map(position).collect());
        let write = Write { table, columns: pairing.to.clone(), options: write_options(options) };
        let plan = link.main().await?.prepare_write(&write).await?;
        notices.extend(plan.notices);
        let cells: Vec<_> = pairing.from.iter().copied().chain(options.writetime_column).collect();
        let takes_whole_rows = cells.iter().copied().eq(0..width);
        let locale = options.transform.locale(run_zone);
        let mapping = RowMapping {
            transform: source.transform.clone(),
            projection: if takes_whole_rows { None } else { Some(cells) },
            coercion: Some(Coercion::new(options.coerce, locale, &to, &verbatim).following(habits, numbered)),
            conversion: Some(Conversion::new(&from, &to, &verbatim, options.leniency)),
            names: to.into_iter().map(|column| column.name).collect(),
            key,
            link_name: Some(link.name.clone()),
        };
        Ok(Self {
            link,
            write,
            sql: plan.sql,
            speed_advice: plan.speed_advice,
            mapping: Arc::new(mapping),
            has_triggers: false,
        })
    }

    /// Returns a notice if there are any: values are checked before they are sent, so xdb does not see what a trigger
    /// then makes of them.
    pub async fn find_triggers(&mut self) -> Result<Option<String>> {
        let triggers = self.link.main().await?.write_triggers(&self.write).await?;
        if triggers.is_empty() {
            return Ok(None);
        }
        self.has_triggers = true;
        let path = &self.write.table.path;
        let names = triggers.join(", ");
        Ok(Some(format!(
            "a trigger on {path} ({names}) may change the rows as they are written; check them with VERIFY"
        )))
    }

    /// The columns of [`RowMapping::key`], or none.
    pub fn key_columns(&self) -> Vec<&Column> {
        let cells = self.mapping.key.iter().flatten();
        cells.map(|cell| &self.write.table.columns[self.write.columns[*cell]].column).collect()
    }

    /// Looks for a row by a predicate for its key. `link` is this target's link, or a fork of it.
    pub async fn has_row(&self, key: &str, link: &Arc<Link>) -> Result<bool> {
        let names = self.key_columns().into_iter().map(|column| &column.name);
        let scan = TableScan { keys: Some(key.to_owned()), ..TableScan::of_table(&self.write.table.path, names) };
        Ok(!link.main().await?.fetch(&scan, &ReadOptions::default()).await?.is_empty())
    }

    /// Whether the table still has the written columns and the key that the plan was made for.
    pub fn fits(&self, now: &Table) -> bool {
        let planned = &self.write.table;
        let has_column = |index: &usize| {
            let planned = &planned.columns[*index];
            now.columns.iter().any(|other| other.column == planned.column && other.generated == planned.generated)
        };
        let key = self.key_columns();
        let is_in_key = |name: &&str| key.iter().any(|column| column.name == *name);
        let has_key = key.is_empty() || now.keys().any(|other| now.column_names(other).iter().all(is_in_key));
        now.transactional == planned.transactional && self.write.columns.iter().all(has_column) && has_key
    }

    pub fn behavior(&self) -> WriteBehavior {
        match self.link.capabilities().writes {
            WriteBehavior::Transactional if !self.write.table.transactional => WriteBehavior::Append,
            behavior => behavior,
        }
    }

    /// Whether writing the same rows twice leaves what writing them once does.
    pub fn is_idempotent(&self) -> bool {
        match self.behavior() {
            WriteBehavior::Upsert => true,
            WriteBehavior::Transactional | WriteBehavior::Append => {
                let on_conflict = &self.write.options.on_conflict;
                let takes_duplicates =
                    matches!(on_conflict, OnConflict::Ignore | OnConflict::Update | OnConflict::Replace);
                let key = self.key_columns();
                takes_duplicates && !key.is_empty() && key.iter().all(|column| !column.nullable)
            }
        }
    }

    /// Whether looking for the written keys later shows if their transaction committed.
    pub fn key_proves_commit(&self) -> bool {
        self.mapping.key.is_some()
            && !self.has_triggers
            && self.behavior() == WriteBehavior::Transactional
            && self.write.options.on_conflict == OnConflict::Error
    }
}

/// Refuses the options for TTLs and writetimes where they cannot work.
fn check_cell_metadata(source: &Source, link: &Link, same_driver: bool, options: &Options) -> Result<()> {
    let capabilities = link.capabilities();
    if options.preserve.any() && !(same_driver && capabilities.ttls && capabilities.writetimes) {
        return Err(Error::failed("preserve works only from Cassandra to Cassandra, with a simple SELECT"));
    }
    if options.ttl.is_some() && !capabilities.ttls {
        return Err(link.with_link_name(Error::failed("option ttl works only when the destination is Cassandra")));
    }
    if options.preserve.any() && (source.transform.is_some() || options.writetime_column.is_some()) {
        return Err(Error::failed("preserve cannot be combined with transform or writetime_column"));
    }
    if options.writetime_column.is_some_and(|at| at >= source.columns().len() || !capabilities.writetimes) {
        let needs = "option writetime_column needs the number of a column of the query, and a Cassandra destination";
        return Err(link.with_link_name(Error::failed(needs)));
    }
    Ok(())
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
        file_size: options.file_size,
    }
}

/// A file's text that has been a number or a timestamp on its way would not arrive as it was written.
pub(super) fn refuse_respelled_text(from: &[Column], to: &[Column]) -> Result<()> {
    let keeps_spelling = |column: &Column| {
        matches!(column.intended_type(), Type::Text(_) | Type::Enum(_) | Type::Dynamic(Affinity::Text))
    };
    let Some((from, to)) = from.iter().zip(to).find(|(from, to)| from.respelled && keeps_spelling(to)) else {
        return Ok(());
    };
    Err(Error::failed(format_args!(
        "this query gives the file's column {} a type, so its text could change in column {}, as from 007 to 7",
        from.name, to.name
    ))
    .with_hint("read the file with infer => false, and cast the columns that the query computes with"))
}
