//! A Parquet link behind the traits of a connection. A transaction writes to one table.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use tokio::sync::Mutex;

use super::DIALECT;
use super::filter::{Filter, FilterBuilder};
use super::listing::MarkerKind;
use super::segment::{DEFAULT_FILE_SIZE, OnDuplicate, Segment};
use super::statement::{self, Item, Select, Statement};
use super::store::Store;
use super::table::LakeTable;
use super::writer::{Writer, new_id};
use crate::connector::{
    Activity, Connection, LinkConfig, Maintenance, NativeSplits, OnConflict, Read, ReadOptions, Remote, RowReader,
    RowSink, RowSource, RowWriter, SessionState, Table, TablePath, Transaction, Write, WritePlan, Written,
    columns_changed,
};
use crate::error::{Error, Kind, Result};
use crate::syntax::Dialect;
use crate::value::checksum::RowEncoder;
use crate::value::{Batch, Column, Type, Value};

pub struct LakeConnection {
    pub(super) store: Arc<Store>,
    pub(super) database: Option<String>,
    zone: TimeZone,
    in_transaction: bool,
    insertion: Arc<OpenInsertion>,
}

/// It is shared, so that the work of a connection which was dropped can be cleaned up.
#[derive(Default)]
struct OpenInsertion(Mutex<Option<Insertion>>);

struct Insertion {
    writer: Writer,
    id: String,
    segment: Segment,
    encoder: RowEncoder,
    on_duplicate: OnDuplicate,
}

/// A query that the link can run.
struct Query {
    table: LakeTable,
    select: Select,
    /// The table's columns that are read. The result's come first, and then those that only the filter needs.
    read: Vec<usize>,
    result: Vec<Column>,
    filter: Option<Filter>,
}

impl LakeConnection {
    pub fn new(store: Arc<Store>, config: &LinkConfig) -> Result<Self> {
        if config.time_zone.is_some() {
            return Err(
                Error::usage("a Parquet link has no time_zone").with_hint("it reads times in the run's --time-zone")
            );
        }
        let zone = config.run_time_zone.clone();
        Ok(Self { store, database: None, zone, in_transaction: false, insertion: Arc::default() })
    }

    pub(super) fn complete(&self, path: &TablePath) -> TablePath {
        TablePath { database: path.database.clone().or_else(|| self.database.clone()), name: path.name.clone() }
    }

    pub(super) async fn open(&self, path: &TablePath) -> Result<LakeTable> {
        LakeTable::open(&self.store, &self.complete(path)).await
    }

    async fn query(&self, sql: &str) -> Result<Query> {
        let Statement::Select(select) = statement::parse(sql)? else {
            return Err(Error::failed("this is not a query"));
        };
        let table = self.open(&select.path).await?;
        let column = |position: usize| table.table.columns[position].column.clone();
        let mut read = Vec::new();
        for item in &select.items {
            match item {
                Item::Star => read.extend(table.every_column()),
                Item::Column(name) => read.push(table.definition.position(name)?),
                Item::Count | Item::One => {}
            }
        }
        let result = match select.items[..] {
            [Item::Count] => vec![Column::new("count", Type::BIGINT)],
            [Item::One] => vec![Column::new("1", Type::BIGINT)],
            _ => read.iter().copied().map(column).collect(),
        };
        let mut resolve = |name: &str| {
            let position = table.definition.position(name)?;
            if !read.contains(&position) {
                read.push(position);
            }
            Ok((read.iter().take_while(|it| **it != position).count(), column(position)))
        };
        let mut builder = FilterBuilder { resolve: &mut resolve, zone: &self.zone };
        let filter = select.condition.as_ref().map(|condition| builder.build(condition, 0)).transpose()?;
        if read.is_empty() {
            read.push(0);
        }
        Ok(Query { table, select, read, result, filter })
    }
}

impl Query {
    async fn run(&self, out: &mut dyn RowSink) -> Result<()> {
        let listing = self.table.list().await?;
        let mut rows = self.table.rows(listing.visible(), &self.read, self.filter.as_ref());
        let mut left = self.select.limit.unwrap_or(u64::MAX);
        let numbers = |number: u64, times: usize| {
            let mut batch = Batch::new(1);
            batch.push_row(std::iter::repeat_n(Value::Int(number.cast_signed()), times));
            batch
        };
        if let [Item::Count] = self.select.items[..] {
            let mut count =
                if self.filter.is_none() { self.table.count(listing.visible().collect()).await? } else { 0 };
            while self.filter.is_some()
                && let Some(batch) = rows.next().await?
            {
                count += batch.len() as u64;
            }
            return out.rows(numbers(count, usize::from(left > 0))).await;
        }
        let shown: Vec<_> = (0..self.result.len()).collect();
        while left > 0
            && let Some(mut batch) = rows.next().await?
        {
            if batch.len() as u64 > left {
                batch = batch.select_rows(0..left as usize);
            }
            left -= batch.len() as u64;
            out.rows(match self.select.items[..] {
                [Item::One] => numbers(1, batch.len()),
                _ if shown.len() == batch.width() => batch,
                _ => batch.select_columns(&shown),
            })
            .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Connection for LakeConnection {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn remote(&self) -> Arc<dyn Remote> {
        self.insertion.clone()
    }

    async fn ping(&mut self) -> Result<()> {
        Ok(())
    }

    fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    async fn run(&mut self, sql: &str, out: &mut dyn RowSink) -> Result<Option<u64>> {
        match statement::parse(sql)? {
            Statement::Select(_) => {
                let query = self.query(sql).await?;
                out.begin(&query.result).await?;
                query.run(out).await?;
            }
            statement => self.define_table(statement).await?,
        }
        Ok(None)
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.run(sql, &mut Vec::new()).await.map(|_| 0)
    }

    async fn control(&mut self, step: Transaction) -> Result<()> {
        match step {
            Transaction::Begin => self.in_transaction = true,
            // No single row is ever refused, so nothing goes back to a savepoint.
            Transaction::Savepoint(_) | Transaction::Release(_) => {}
            Transaction::RollbackTo(_) => return Err(Error::failed("a Parquet link has no savepoints")),
            Transaction::Rollback => {
                self.in_transaction = false;
                self.insertion.terminate().await?;
            }
            Transaction::Commit => {
                self.in_transaction = false;
                self.insertion.commit().await?;
            }
        }
        Ok(())
    }

    async fn current_database(&mut self) -> Result<Option<String>> {
        Ok(self.database.clone())
    }

    async fn use_database(&mut self, database: &str) -> Result<()> {
        self.database = Some(database.to_owned());
        Ok(())
    }

    /// The state is only the database's name.
    async fn capture_state(&mut self) -> Result<SessionState> {
        Ok(SessionState { statements: self.database.iter().cloned().collect(), private: None })
    }

    async fn restore_state(&mut self, state: &SessionState) -> Result<()> {
        self.database = state.statements.first().cloned();
        Ok(())
    }

    fn maintenance(&mut self) -> Option<&mut dyn Maintenance> {
        Some(self)
    }
}

#[async_trait]
impl Maintenance for LakeConnection {
    async fn optimize(&mut self, table: &Table, _sql: &str) -> Result<()> {
        let writer = Writer::claim(self.open(&table.path).await?, None).await?;
        let outcome = writer.merge_small_files(DEFAULT_FILE_SIZE).await;
        writer.release().await;
        outcome
    }
}

#[async_trait]
impl RowReader for LakeConnection {
    async fn query_refusal(&mut self, sql: &str) -> Result<Option<Error>> {
        match self.query(sql).await {
            Err(error) if error.kind() != Kind::Failed => Err(error),
            answer => Ok(answer.err()),
        }
    }

    async fn prepare_read(&mut self, sql: &str, options: &ReadOptions) -> Result<Read> {
        Ok(Read { decodes_all: true, ..Read::new(sql.to_owned(), self.query(sql).await?.result, options) })
    }

    async fn read(&mut self, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        let query = self.query(&read.sql).await?;
        if !query.result.iter().map(|column| &column.ty).eq(read.columns.iter().map(|column| &column.ty)) {
            return Err(columns_changed());
        }
        query.run(out).await
    }

    async fn native_splits(
        &mut self,
        _select: &crate::syntax::Select,
        _table: &Table,
        _count: usize,
    ) -> Result<NativeSplits> {
        Ok(NativeSplits::Single("a Parquet table is read file by file".to_owned()))
    }
}

#[async_trait]
impl RowWriter for LakeConnection {
    async fn prepare_write(&mut self, write: &Write) -> Result<WritePlan> {
        let table = &write.table;
        if !matches!(write.options.on_conflict, OnConflict::Error | OnConflict::Ignore) {
            return Err(Error::failed(format_args!(
                "an INSERT cannot replace rows of the Parquet table {}",
                table.path
            ))
            .with_hint("use on_conflict = 'ignore', which keeps the rows that are there"));
        }
        let mut unwritten = table.columns.iter().enumerate().filter(|(position, _)| !write.columns.contains(position));
        if let Some((_, column)) = unwritten.find(|(_, it)| !it.column.nullable) {
            return Err(Error::failed(format_args!(
                "column {} of {} is NOT NULL, and gets no value",
                column.column.name, table.path
            )));
        }
        let names = DIALECT.quote_names(write.targets().map(|column| &column.name));
        Ok(WritePlan { sql: format!("new Parquet files of {} ({names})", table.path), ..WritePlan::default() })
    }

    async fn write(&mut self, write: &Write, rows: &mut dyn RowSource) -> Result<Written> {
        let mut open = self.insertion.0.lock().await;
        let mut written = Written::default();
        while let Some(batch) = rows.next().await? {
            let insertion = match &mut *open {
                Some(insertion) => insertion,
                None => open.insert(Insertion::start(self.open(&write.table.path).await?, write).await?),
            };
            insertion.segment.push(&batch)?;
            written.written += batch.len() as u64;
            if insertion.segment.is_full() {
                written.skipped += insertion.upload().await?;
            }
        }
        // Only the upload shows which rows are skipped.
        if let Some(insertion) = open.as_mut().filter(|it| it.on_duplicate == OnDuplicate::Skip) {
            written.skipped += insertion.upload().await?;
        }
        drop(open);
        if !self.in_transaction {
            self.insertion.commit().await?;
        }
        Ok(Written { written: written.written - written.skipped, ..written })
    }
}

impl Insertion {
    async fn start(table: LakeTable, write: &Write) -> Result<Self> {
        if !write.table.columns.iter().eq(table.table.columns.iter().take(write.table.columns.len())) {
            return Err(Error::failed(format_args!(
                "the columns of {} changed after the statement had started",
                write.table.path
            )));
        }
        let segment = Segment::new(&table, &write.columns, write.options.file_size.unwrap_or(DEFAULT_FILE_SIZE));
        let [encoder, _] = RowEncoder::pair(write.targets().map(|column| (column, column)));
        let on_duplicate =
            if write.options.on_conflict == OnConflict::Ignore { OnDuplicate::Skip } else { OnDuplicate::Refuse };
        let (writer, id) = (Writer::claim(table, None).await?, new_id());
        writer.put(MarkerKind::Insert, &id, Vec::new()).await?;
        Ok(Self { writer, id, segment, encoder, on_duplicate })
    }

    /// Returns the number of rows that were skipped.
    async fn upload(&mut self) -> Result<u64> {
        let mut skipped = 0;
        self.segment
            .upload(&self.writer, &self.id, (self.on_duplicate, &mut self.encoder), &mut |_| skipped += 1)
            .await?;
        Ok(skipped)
    }

    async fn commit(&mut self) -> Result<()> {
        self.upload().await?;
        let committing = async {
            self.writer.remove(MarkerKind::Insert, &self.id).await?;
            self.writer.confirm().await
        };
        committing.await.map_err(|error| error.with_kind(Kind::Disconnected))
    }
}

impl OpenInsertion {
    async fn commit(&self) -> Result<()> {
        let mut open = self.0.lock().await;
        let Some(insertion) = open.as_mut() else { return Ok(()) };
        let outcome = insertion.commit().await;
        if let Some(insertion) = open.take_if(|_| outcome.is_ok()) {
            insertion.writer.release().await;
        }
        drop(open);
        // What cannot be removed now does not count, and the next writer removes it.
        let _ = self.terminate().await;
        outcome
    }
}

#[async_trait]
impl Remote for OpenInsertion {
    async fn cancel(&self) -> Result<()> {
        Ok(())
    }

    async fn terminate(&self) -> Result<()> {
        let Some(Insertion { writer, .. }) = self.0.lock().await.take() else { return Ok(()) };
        let outcome = match writer.confirm().await {
            Ok(()) => writer.tidy().await,
            Err(error) => Err(error),
        };
        writer.release().await;
        outcome
    }

    async fn activity(&self) -> Result<Activity> {
        Ok(Activity::Working)
    }
}
