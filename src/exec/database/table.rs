//! One table of a `COPY DATABASE`: how its rows are written, and how they are checked afterwards.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::readers::Readers;
use crate::connector::{Link, Read, RowSink, ScanSource, TableScan};
use crate::error::{Error, Kind, Result};
use crate::exec::digest::{Digester, TableDigest};
use crate::plan::{DatabaseCopy, Options, Pairing, ServerRead, Source, TableCopy, Target, column_named, whole_table};
use crate::sync::lock;
use crate::value::checksum::RowEncoder;

pub struct CopiedTable {
    plan: Arc<DatabaseCopy>,
    index: usize,
    route: OnceCell<Route>,
    /// The digest of each chunk's latest complete read.
    digests: Mutex<BTreeMap<u32, TableDigest>>,
}

/// This can be planned only once the table exists, because the server chooses its exact types.
pub struct Route {
    pub source: ServerRead,
    pub target: Arc<Target>,
    pub notices: Vec<String>,
    /// Reads the destination's columns in the source's order. There is none with `verify = false`.
    read_back: Option<Read>,
    /// The cells that are compared.
    cells: Vec<usize>,
}

impl CopiedTable {
    pub fn new(plan: &Arc<DatabaseCopy>, index: usize) -> Self {
        Self { plan: plan.clone(), index, route: OnceCell::new(), digests: Mutex::default() }
    }

    pub fn planned(&self) -> &TableCopy {
        &self.plan.tables[self.index]
    }

    pub fn name(&self) -> &str {
        &self.planned().destination.name
    }

    pub fn digest(&self) -> TableDigest {
        let mut total = TableDigest::default();
        lock(&self.digests).values().for_each(|digest| total += *digest);
        total
    }

    /// `link` is a fork of the destination's.
    pub async fn route(&self, link: &Arc<Link>) -> Result<&Route> {
        self.route.get_or_try_init(|| self.plan_route(link)).await
    }

    async fn plan_route(&self, link: &Arc<Link>) -> Result<Route> {
        let planned = self.planned();
        let table = link.table(&planned.destination).await?;
        let partners = planned.columns.iter().map(|name| column_named(&table, name)).collect::<Result<Vec<_>>>()?;
        let written: Vec<_> = (0..partners.len()).filter(|cell| !table.columns[partners[*cell]].generated).collect();
        let pairing = Pairing { to: written.iter().map(|cell| partners[*cell]).collect(), from: written };
        // The table starts empty, so a NULL has no older value to replace.
        let options =
            Options { preserve: planned.read.read.options.preserve, unset_nulls: true, ..self.plan.options.clone() };
        let mut source = Source::of_server(planned.read.clone(), false);
        let mut notices = source.notices();
        let mut target =
            Target::plan(&mut source, link.clone(), table.clone(), &pairing, &options, &mut notices).await?;
        if planned.is_kept {
            notices.extend(target.find_triggers().await?);
        }
        let mut source = source.server().cloned().ok_or_else(|| Error::failed("the table has no reader"))?;

        let mut read_back = None;
        if !options.database.skips_verification {
            let options = Options { preserve: Default::default(), ..options }.read_options();
            let mut read = whole_table(link, &table, Some(&partners), &options).await?.read;
            // A cell that passes in its server's encoding has to come back in it.
            if read.decodes_all || source.read.decodes_all {
                source.read.verbatim.clear();
            }
            read.verbatim.clone_from(&source.read.verbatim);
            read_back = Some(read);
        }
        // A server of the same kind computes a generated column from the same text, which may depend on the time.
        let is_family = self.plan.source.has_driver_of(&self.plan.destination);
        let is_computed = |cell: usize| {
            source.table.as_ref().is_some_and(|it| it.columns[cell].generated)
                && table.columns[partners[cell]].generated
        };
        let cells = (0..partners.len()).filter(|cell| !(is_family && is_computed(*cell))).collect();
        Ok(Route { source, target: Arc::new(target), notices, read_back, cells })
    }

    fn encoders(&self, route: &Route) -> [Option<RowEncoder>; 2] {
        let Some(read_back) = &route.read_back else { return [None, None] };
        let pairs = route.cells.iter().map(|cell| (&route.source.read.columns[*cell], &read_back.columns[*cell]));
        RowEncoder::pair_after_copy(pairs, self.plan.options.leniency).map(Some)
    }

    /// Reads one chunk, or the whole table, and keeps its digest under the chunk's number.
    pub async fn read(
        &self,
        readers: &Readers,
        predicate: Option<&str>,
        number: u32,
        out: Option<&mut dyn RowSink>,
    ) -> Result<()> {
        let route = self.route.get().ok_or_else(|| Error::failed("the table has no reader"))?;
        let read =
            predicate.map_or_else(|| Ok(route.source.read.clone()), |predicate| route.source.narrowed(predicate))?;
        let [encoder, _] = self.encoders(route);
        let out = out.map(|out| out as &mut dyn RowSink);
        let mut digester = Digester { encoder, cells: &route.cells, digest: TableDigest::default(), out };
        readers.read(&read, &mut digester).await?;
        lock(&self.digests).insert(number, digester.digest);
        Ok(())
    }

    /// Takes the digest from one read of the whole table, in place of those of its chunks.
    pub async fn read_again(&self, readers: &Readers) -> Result<()> {
        lock(&self.digests).clear();
        self.read(readers, None, 0, None).await
    }

    /// Returns `None` where the server would have to be asked too much for that.
    pub async fn count_rows(&self, link: &Arc<Link>) -> Result<Option<u64>> {
        if !link.capabilities().relational_queries {
            return Ok(None);
        }
        let table = ScanSource::Clause(link.renderer().without_children(&self.planned().destination));
        link.main().await?.count(&TableScan::new(table)).await.map(Some)
    }

    /// Moves the table's sequences past its ids, and compares its rows with those that were read.
    pub async fn finish_and_check(&self, link: &Arc<Link>, expected: TableDigest) -> Result<()> {
        let route = self.route(link).await?;
        link.main().await?.finish_write(&route.target.write).await?;
        let [_, encoder] = self.encoders(route);
        let mut digester = Digester { encoder, cells: &route.cells, digest: TableDigest::default(), out: None };
        match &route.read_back {
            Some(read) => link.main().await?.read(read, &mut digester).await?,
            None => digester.digest.rows = self.count_rows(link).await?.unwrap_or(expected.rows),
        }
        let found = digester.digest;
        let difference = if found.rows != expected.rows {
            format!("it has {} rows, and {} were read", found.rows, expected.rows)
        } else if route.read_back.is_some() && found != expected {
            "some of its values are not the ones that were read".to_owned()
        } else {
            return Ok(());
        };
        let error = Error::new(
            Kind::CheckFailed,
            format_args!("{} differs from its source: {difference}", self.planned().destination),
        );
        let hint = "a trigger or another session may have changed it. VERIFY DATABASE lists the rows that differ";
        Err(link.with_link_name(error.with_hint(hint)))
    }
}
