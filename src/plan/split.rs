//! How a read is cut into parts that together give each row once.

use super::Options;
use super::source::ServerRead;
use crate::connector::{Link, NativeSplits, Table};
use crate::error::{Error, Result};
use crate::syntax::Dialect;
use crate::value::{Batch, Column, Type};

const LARGEST_CHUNK: u64 = 100_000;
const SMALLEST_CHUNK: u64 = 5_000;
/// Several chunks for each channel, so that the channels finish together.
const CHUNKS_PER_CHANNEL: u64 = 4;
const MAX_NATIVE_SPLITS: u64 = 65_536;

#[derive(Clone, Debug)]
pub enum Splits {
    /// Ranges between real keys, which the server finds as the work goes on.
    Keys(KeyRanges),
    Fixed(Vec<String>),
    /// One reader, for this reason.
    Single(String),
}

/// Builds the SQL for ranges of a key. A bound is the key's literals, so the server compares in its own collation.
#[derive(Clone, Debug)]
pub struct KeyRanges {
    pub columns: Vec<Column>,
    dialect: Dialect,
    compares_rows: bool,
    from: String,
    condition: Option<String>,
}

/// The rows in a chunk, when the user has not chosen.
pub fn chunk_rows(options: &Options, estimate: Option<u64>, channels: usize) -> u64 {
    options.chunk_rows.unwrap_or_else(|| {
        let even = estimate.unwrap_or(0) / (channels as u64 * CHUNKS_PER_CHANNEL);
        let rows = if even == 0 { LARGEST_CHUNK / 4 } else { even.clamp(SMALLEST_CHUNK, LARGEST_CHUNK) };
        // A rate limit must not keep a transaction open for long.
        rows.min(options.max_rows_per_second.unwrap_or(u64::MAX))
    })
}

impl Splits {
    pub async fn for_channels(
        source: &ServerRead,
        split_by: &[String],
        channels: usize,
        chunk_rows: u64,
    ) -> Result<Self> {
        let rows = source.table.as_ref().and_then(|table| table.estimated_rows).unwrap_or(0);
        Self::plan(source, split_by, (rows / chunk_rows).clamp(channels as u64 * CHUNKS_PER_CHANNEL, MAX_NATIVE_SPLITS))
            .await
    }

    /// `count` is about how many ranges to make, on an engine that fixes them in advance.
    pub async fn plan(source: &ServerRead, split_by: &[String], count: u64) -> Result<Self> {
        let single = |why: &str| Ok(Self::Single(why.to_owned()));
        if let Some(private) = source.link.private_data() {
            return single(&format!("link {} has {private}, which no other connection can see", source.link.name));
        }
        let Some(select) = &source.select else { return single("the query is more than one SELECT") };
        if let Some(obstacle) = select.obstacle_to_splitting() {
            return single(&format!("the query has {obstacle}"));
        }
        let (Some(table), Some(from)) = (&source.table, select.source()) else {
            return single("the query does not read exactly one table");
        };
        match source.link.main().await?.native_splits(select, table, count as usize).await? {
            NativeSplits::ByKey => {}
            _ if !split_by.is_empty() => {
                return Err(Error::failed("split_by does not apply here: this table is cut by its own ranges"));
            }
            NativeSplits::Predicates(predicates) => return Ok(Self::Fixed(predicates)),
            NativeSplits::Single(why) => return Ok(Self::Single(why)),
        }
        let key = if split_by.is_empty() {
            match table.identifying_keys().chain(table.keys()).next() {
                Some(key) => key.to_vec(),
                None => return single(&format!("{} has no unique key, and split_by names no column", table.path)),
            }
        } else {
            split_by.iter().map(|name| super::pairing::column_named(table, name)).collect::<Result<_>>()?
        };
        Ok(Self::Keys(KeyRanges::new(&source.link, table, &key, from, select.condition())))
    }

    pub fn describe(&self, chunk_rows: u64) -> String {
        match self {
            Self::Keys(ranges) => format!("ranges of ({}), {chunk_rows} rows each", ranges.names()),
            Self::Fixed(predicates) => format!("{} ranges", predicates.len()),
            Self::Single(why) => format!("one reader, because {why}"),
        }
    }
}

impl KeyRanges {
    /// `from` and `condition` are the texts after `FROM` and `WHERE`.
    pub fn new(link: &Link, table: &Table, key: &[usize], from: &str, condition: Option<&str>) -> Self {
        Self {
            columns: key.iter().map(|index| table.columns[*index].column.clone()).collect(),
            dialect: link.dialect(),
            compares_rows: link.connector().seeks_by_row_comparison(),
            from: from.to_owned(),
            condition: condition.map(str::to_owned),
        }
    }

    /// The key's columns, quoted, with commas.
    pub fn names(&self) -> String {
        self.dialect.quote_names(self.columns.iter().map(|column| &column.name))
    }

    /// For each column, what decides its order. Ranges that were cut under two orders have gaps and overlaps.
    pub fn ordering(&self) -> Vec<String> {
        self.columns.iter().map(ordering).collect()
    }

    pub fn is_ordered_as_in(&self, table: &Table) -> bool {
        let is_alike = |column: &Column| {
            let now = table.column_index(&column.name).map(|index| &table.columns[index].column);
            now.is_some_and(|now| ordering(now) == ordering(column))
        };
        self.columns.iter().all(is_alike)
    }

    /// Whether the server may sort by less than the whole key, as MySQL does past `max_sort_length`.
    pub fn may_sort_by_prefix(&self) -> bool {
        self.columns.iter().any(|column| matches!(column.ty, Type::Text(_) | Type::Bytes { .. } | Type::Json))
    }

    /// The rows that belong to no range, if a key can be NULL.
    pub fn null_keys(&self) -> Option<String> {
        let tests: Vec<_> = self.nullable().map(|name| format!("{name} IS NULL")).collect();
        (!tests.is_empty()).then(|| format!("({})", tests.join(" OR ")))
    }

    /// The keys above `after`, up to and including `through`.
    pub fn range(&self, after: Option<&[String]>, through: Option<&[String]>) -> String {
        let mut terms: Vec<_> = self.nullable().map(|name| format!("{name} IS NOT NULL")).collect();
        // Columns on which the bounds agree become equalities, so that an index scan stops at the upper bound.
        let bounds = after.into_iter().flatten().zip(through.into_iter().flatten());
        let shared = bounds.take_while(|(low, high)| low == high).count().min(self.columns.len() - 1);
        terms.extend(after.iter().flat_map(|bound| (0..shared).map(|at| format!("{} = {}", self.name(at), bound[at]))));
        terms.extend(after.map(|bound| self.compare(shared, bound, ">", ">")));
        terms.extend(through.map(|bound| self.compare(shared, bound, "<", "<=")));
        if terms.is_empty() { "1 = 1".to_owned() } else { terms.join(" AND ") }
    }

    pub fn count_query(&self) -> String {
        format!("SELECT count(*) FROM {} WHERE {}", self.from, self.condition.as_deref().unwrap_or("1 = 1"))
    }

    /// Finds the key of the `rows`th matching row above `after`.
    pub fn bound_query(&self, after: Option<&[String]>, rows: u64) -> String {
        let condition = self.condition.as_ref().map(|condition| format!("({condition}) AND ")).unwrap_or_default();
        let (names, range) = (self.names(), self.range(after, None));
        format!(
            "SELECT {names} FROM {} WHERE {condition}{range} ORDER BY {names} LIMIT 1 OFFSET {}",
            self.from,
            rows - 1
        )
    }

    /// The bound at a row whose first cells are the key.
    pub fn bound(&self, link: &Link, keys: &Batch, row: usize) -> Result<Vec<String>> {
        let connector = link.connector();
        keys.row(row)
            .zip(&self.columns)
            .map(|(value, column)| connector.literal(value, column, &self.dialect))
            .collect()
    }

    fn name(&self, at: usize) -> String {
        self.dialect.quote_name(&self.columns[at].name)
    }

    fn nullable(&self) -> impl Iterator<Item = String> {
        (0..self.columns.len()).filter(|at| self.columns[*at].nullable).map(|at| self.name(at))
    }

    /// Compares the columns from `first` on with the bound, in dictionary order.
    fn compare(&self, first: usize, bound: &[String], strict: &str, last: &str) -> String {
        let (name, value) = (self.name(first), &bound[first]);
        if first + 1 == self.columns.len() {
            format!("{name} {last} {value}")
        } else if self.compares_rows {
            let names = self.dialect.quote_names(self.columns[first..].iter().map(|column| &column.name));
            format!("({names}) {last} ({})", bound[first..].join(", "))
        } else {
            format!(
                "({name} {strict} {value} OR ({name} = {value} AND {}))",
                self.compare(first + 1, bound, strict, last)
            )
        }
    }
}

/// The journal keeps this text. A wider number or a longer string sorts as before.
fn ordering(column: &Column) -> String {
    let declared = column.native.as_ref().map_or("", |native| &native.name);
    match column.ty {
        Type::Int { .. } | Type::Decimal { .. } => "number".to_owned(),
        Type::Bytes { .. } => "bytes".to_owned(),
        Type::DateTime { .. } => "date and time".to_owned(),
        Type::Instant { .. } => "instant".to_owned(),
        Type::Text(_) => {
            let definition = column.definition.as_deref().unwrap_or(declared);
            format!("text {}", definition.rsplit_once("COLLATE ").map_or("", |(_, collation)| collation))
        }
        _ => declared.to_owned(),
    }
}
