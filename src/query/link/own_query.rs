//! `query('link', 'text')`: the rows of a query that a link's server runs as it is written.

use std::sync::Arc;

use datafusion::physical_plan::metrics::BaselineMetrics;

use super::Readers;
use super::reader::Work;
use super::table::declare_types;
use crate::connector::{Link, ScanSource};
use crate::error::Result;
use crate::mapping::Packer;
use crate::output::distinct_names;
use crate::query::stream_table::{Batches, RowStream, Wanted};
use crate::value::Column;

/// No server says beforehand how many rows a query gives. Most such queries give few.
const ASSUMED_ROWS: usize = 1000;

pub struct OwnQuery {
    link: Arc<Link>,
    sql: String,
    columns: Vec<Column>,
    readers: Arc<Readers>,
}

impl OwnQuery {
    pub async fn open(link: &Arc<Link>, sql: String, readers: &Arc<Readers>) -> Result<Self> {
        let mut columns = link.main().await?.prepare_read(&sql, &readers.options).await?.columns;
        declare_types(columns.iter_mut().collect(), link, &ScanSource::Query(sql.clone()), readers).await?;
        for (name, column) in distinct_names(&columns).into_iter().zip(&mut columns) {
            column.name = name;
        }
        Ok(Self { link: link.clone(), sql, columns, readers: readers.clone() })
    }
}

impl RowStream for OwnQuery {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn estimated_rows(&self) -> usize {
        ASSUMED_ROWS
    }

    fn describe(&self, _: &Wanted) -> String {
        format!("Read {}: {}", self.link.name, self.sql)
    }

    fn start(&self, wanted: &Wanted, packer: Packer, metrics: BaselineMetrics) -> Batches {
        let work = Work::Statements(vec![self.sql.clone()]);
        self.readers.start(self.link.clone(), work, packer.picking(wanted.columns.clone()), metrics)
    }
}
