//! Plans `VERIFY`: what each side reads, which columns pair, and the key.

use super::source::{ServerRead, Source};
use super::split::{self, Chunking, Splits};
use super::{Options, Planner, Scope};
use crate::connector::TableScan;
use crate::error::{Error, Result};
use crate::syntax::{Relation, Verify};
use crate::value::{Column, find_name};

pub struct Verification {
    pub sides: [Side; 2],
    /// Positions among the paired columns. Empty compares whole rows, counting repeats.
    pub key: Vec<usize>,
    /// With `(index, count)`, a key is compared only if `checksum % count == index`.
    pub share: Option<(u64, std::num::NonZeroU64)>,
    pub options: Options,
    pub notices: Vec<String>,
    pub keep: Keep,
    /// Each side has a link to itself, and so needs no other connection.
    pub has_own_links: bool,
}

/// What is kept of each row, besides its checksums, for when it turns out to differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Label,
    /// The cells of its key, and no label.
    Keys,
    /// Its label, and all its cells.
    Rows,
}

pub struct Side {
    pub source: Source,
    /// The source's columns, in the order in which they pair.
    pub order: Vec<usize>,
    /// `None` for one reader.
    pub chunking: Option<Chunking>,
}

impl Planner<'_> {
    pub(super) async fn verify(&self, verify: &Verify) -> Result<Verification> {
        let options = self.options.for_verify(&verify.options, Scope::Verify)?;
        let left = self.relation(&verify.left, &options).await?;
        let right = self.relation(&verify.right, &options).await?;
        let key: Vec<_> = verify.key.iter().map(|name| name.text.clone()).collect();
        Verification::plan(left, right, &key, options).await
    }

    async fn relation(&self, relation: &Relation, options: &Options) -> Result<Source> {
        let (link, path) = match relation {
            Relation::Query(query) => return self.source_as_written(query, options).await,
            Relation::File(pattern) => return Source::of_file(pattern).await,
            Relation::Table(table) => self.links.locate(table)?,
        };
        let table = link.table(&path).await?;
        // The columns are listed, because `*` leaves out invisible ones.
        let scan = TableScan::of_table(&table.path, table.columns.iter().map(|column| &column.column.name));
        let sql = link.renderer().select(&scan);
        let read = ServerRead::prepare(&link, &sql, &options.read_options()).await?;
        Ok(Source::of_server(read, true))
    }
}

/// For each column on the left, its partner. Where a table or `*` chose the order, names decide if they can.
fn pair(left: &Source, right: &Source) -> Result<Vec<usize>> {
    let ours = left.columns();
    let theirs = right.columns();
    let by_name: Vec<_> = ours.iter().map(|column| position(theirs.iter(), &column.name)).collect();
    let is_unordered = left.selects_star || right.selects_star;
    let is_distinct = by_name.iter().enumerate().all(|(at, partner)| !by_name[..at].contains(partner));
    if is_unordered
        && is_distinct
        && let Some(order) = by_name.iter().copied().collect()
    {
        return Ok(order);
    }
    let is_misplaced =
        |(at, partner): (usize, &Option<usize>)| is_unordered && partner.is_some_and(|partner| partner != at);
    if ours.len() == theirs.len() && !by_name.iter().enumerate().any(is_misplaced) {
        return Ok((0..ours.len()).collect());
    }
    let list = |columns: &[Column]| columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
    Err(Error::failed(format_args!("the columns do not pair: ({}) against ({})", list(ours), list(theirs)))
        .with_hint("compare two queries that name the columns in the same order"))
}

fn position<'a>(columns: impl Iterator<Item = &'a Column>, name: &str) -> Option<usize> {
    find_name(columns.map(|column| column.name.as_str()), name)
}

fn key_position(name: &str, sides: &[Side; 2]) -> Result<usize> {
    sides.iter().find_map(|side| position(side.columns(), name)).ok_or_else(|| {
        Error::failed(format_args!("the key names {name}, which is not among the compared columns"))
            .suggesting(name, sides[0].columns().map(|column| &column.name))
    })
}

impl Side {
    async fn plan(source: Source, order: Vec<usize>, options: &Options) -> Result<Self> {
        let mut chunking = None;
        if let Some(server) = source.server() {
            let channels = options.channels.unwrap_or(server.link.capabilities().default_channels);
            let chunk_rows =
                split::chunk_rows(options, server.table.as_ref().and_then(|table| table.estimated_rows), channels);
            if channels > 1 || options.chunk_rows.is_some() {
                let split_by = if server.link.capabilities().key_ranges { options.split_by.as_slice() } else { &[] };
                let splits = Splits::for_channels(server, split_by, channels, chunk_rows).await?;
                chunking = Some(Chunking { channels, chunk_rows, splits });
            }
        }
        Ok(Self { source, order, chunking })
    }

    /// Returns the columns in the order in which they pair.
    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.order.iter().map(|index| &self.source.columns()[*index])
    }

    /// A unique key of its table, if all of that is compared.
    fn natural_key(&self) -> Option<Vec<usize>> {
        let server = self.source.server()?;
        let (origins, table) = server.origins().zip(server.table.as_ref())?;
        let paired = |column: &usize| self.order.iter().position(|index| origins[*index] == Some(*column));
        table.keys().find_map(|key| key.iter().map(paired).collect())
    }
}

impl Verification {
    /// If `key` is empty, a unique key of either side's table is used.
    pub async fn plan(left: Source, right: Source, key: &[String], options: Options) -> Result<Self> {
        let right_order = pair(&left, &right)?;
        let unpaired = (0..right.columns().len()).filter(|index| !right_order.contains(index));
        let notices = unpaired
            .map(|index| format!("column {} is only on the right, and is not compared", right.columns()[index].name));
        let notices = notices.collect();
        let left_order = (0..left.columns().len()).collect();
        let sides = [Side::plan(left, left_order, &options).await?, Side::plan(right, right_order, &options).await?];
        let key = match key {
            [] => sides.iter().find_map(Side::natural_key).unwrap_or_default(),
            names => names.iter().map(|name| key_position(name, &sides)).collect::<Result<_>>()?,
        };
        let keep = if options.differences.is_some() { Keep::Rows } else { Keep::Label };
        Ok(Self { sides, key, share: None, options, notices, keep, has_own_links: false })
    }

    /// Compares two reads that have their columns in the same order, each on a link of its own.
    pub async fn of_pairs([left, right]: [Source; 2], options: &Options) -> Result<Self> {
        let options = Options { split_by: Vec::new(), ..options.clone() };
        Ok(Self { has_own_links: true, ..Self::plan(left, right, &[], options).await? })
    }

    /// `partners` are the columns of `right` that are compared.
    pub fn note_unpaired(&mut self, right: &crate::connector::Table, partners: &[usize]) {
        for index in (0..right.columns.len()).filter(|index| !partners.contains(index)) {
            let name = &right.columns[index].column.name;
            self.notices.push(format!("column {name} of {} is only on the right, and is not compared", right.path));
        }
    }

    pub fn explain(&self) -> Vec<String> {
        let names: Vec<_> = self.sides[0].columns().map(|column| column.name.as_str()).collect();
        let key: Vec<_> = self.key.iter().map(|at| names[*at]).collect();
        let by = if key.is_empty() { "as whole rows".to_owned() } else { format!("by key ({})", key.join(", ")) };
        let mut lines =
            vec![format!("Compare ({}) {by}, through sorted digests in a temporary file", names.join(", "))];
        for side in &self.sides {
            lines.extend(side.source.explain().iter().map(|line| format!("  {line}")));
            lines.extend(side.chunking.iter().map(|chunking| format!("    {}", chunking.describe())));
        }
        lines.extend(self.notices.iter().map(|notice| format!("Note: {notice}")));
        lines
    }
}
