//! Deletes rows from a table that has no key.
//!
//! No predicate can name one of two equal rows, and servers cannot compare every type exactly. So the rows that look like
//! the wanted ones are read and deleted, and those that should stay are written back.

use std::collections::HashMap;

use async_trait::async_trait;

use super::net::{Net, Removed};
use super::write::TableWriter;
use crate::connector::{ALL_ROWS, Lease, RowSink, RowSource, Spool};
use crate::error::{Error, Result};
use crate::value::checksum::RowEncoder;
use crate::value::{Batch, Type, Value};

/// Each search reads the whole table, so it looks for this many rows at once, by at most this many short cells of each.
const ROWS_IN_A_SEARCH: usize = 200;
const CELLS_IN_A_SEARCH: usize = 6;
const LONGEST_CELL: usize = 200;

/// Takes the wanted rows out of those that it is given.
struct Sorter<'a> {
    cells: &'a [usize],
    encoder: &'a mut RowEncoder,
    /// For each canonical row, how many of each spelling are still to go. `1.0` and `1.00` are one canonical value.
    wanted: &'a mut HashMap<Vec<u8>, Vec<(Vec<String>, usize)>>,
    needs_same_spelling: bool,
    staying: Spool,
}

fn spelling<'a>(values: impl Iterator<Item = Value<'a>>) -> Vec<String> {
    values.map(Value::to_text).collect()
}

impl TableWriter<'_> {
    pub async fn delete_equal_rows(&self, net: &Net, removed: &[Removed], connection: &mut Lease) -> Result<()> {
        let (route, cells) = (self.route, net.identity());
        let [mut ours, mut encoder] = self.encoders(cells);
        for removed in removed.chunks(ROWS_IN_A_SEARCH) {
            let mut converted = net.stored.select_rows(removed.iter().map(|it| it.row));
            if let Some(refusal) = route.conversion(cells).apply(&mut converted).first() {
                return Err(self.failed(Error::failed(&refusal.reason)));
            }
            let mut wanted = HashMap::<_, Vec<_>>::new();
            for (at, it) in removed.iter().enumerate() {
                let canonical = ours.encode(net.stored.row(it.row)).bytes.to_vec();
                wanted.entry(canonical).or_default().push((spelling(converted.row(at)), it.count));
            }
            let (encoder, wanted, predicate) = (&mut encoder, &mut wanted, self.search(&converted, cells));
            let mut sorter = Sorter { cells, encoder, wanted, needs_same_spelling: true, staying: Spool::new()? };
            connection.read(&route.stored.narrowed(&predicate)?, &mut sorter).await?;
            let mut undecided = std::mem::replace(&mut sorter.staying, Spool::new()?).replay()?;
            sorter.needs_same_spelling = false;
            while let Some(rows) = undecided.next().await? {
                sorter.rows(rows).await?;
            }
            let missing: usize = sorter.wanted.values().flatten().map(|(_, count)| count).sum();
            let found =
                (removed.iter().map(|it| it.count).sum::<usize>() - missing) as u64 + sorter.staying.row_count();
            if (missing > 0 && !route.may_lack_deleted_rows) || self.delete(&predicate, connection).await? != found {
                return Err(self.drifted());
            }
            let mut staying = sorter.staying.replay()?;
            while let Some(rows) = staying.next().await? {
                self.insert(&mut vec![rows.select_columns(&route.written)].into_iter(), connection).await?;
            }
        }
        Ok(())
    }

    /// Writes a predicate that selects at least these rows.
    fn search(&self, rows: &Batch, cells: &[usize]) -> String {
        let route = self.route;
        let renderer = route.target.link.renderer();
        let mut terms = Vec::new();
        for row in 0..rows.len() {
            let pairs = cells.iter().map(|cell| &route.columns[*cell]).zip(rows.row(row));
            let searchable = pairs.filter(|(column, value)| is_searchable(&column.ty, *value));
            let tests: Vec<_> = searchable
                .filter_map(|(column, value)| renderer.key_equals(&[column], &[value]).ok())
                .take(CELLS_IN_A_SEARCH)
                .collect();
            if tests.is_empty() {
                return ALL_ROWS.to_owned();
            }
            terms.push(tests.join(" AND "));
        }
        renderer.any_of(&terms)
    }
}

/// Whether every server finds this value by its literal.
fn is_searchable(ty: &Type, value: Value<'_>) -> bool {
    match (ty, value) {
        (_, Value::Int(_) | Value::Bool(_) | Value::Date(_) | Value::DateTime(_) | Value::Instant(_)) => true,
        (Type::Text(_) | Type::Uuid | Type::Dynamic(_), Value::Text(text))
        | (Type::Decimal { .. }, Value::Decimal(text)) => text.len() <= LONGEST_CELL,
        _ => false,
    }
}

#[async_trait]
impl RowSink for Sorter<'_> {
    async fn rows(&mut self, rows: Batch) -> Result<()> {
        let mut stays = |row: &usize| {
            let values = || self.cells.iter().map(|cell| rows.get(*row, *cell));
            let Some(spellings) = self.wanted.get_mut(self.encoder.encode(values()).bytes) else { return true };
            let own = self.needs_same_spelling.then(|| spelling(values()));
            let found = spellings.iter_mut().find(|(it, count)| *count > 0 && own.as_ref().is_none_or(|own| own == it));
            found.map(|(_, count)| *count -= 1).is_none()
        };
        let staying = rows.select_rows((0..rows.len()).filter(&mut stays));
        if staying.is_empty() { Ok(()) } else { self.staying.push(&staying) }
    }
}
