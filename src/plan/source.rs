//! A query whose rows xdb reads exactly: from one link's server, or from the embedded engine.

use std::sync::Arc;

use super::route::{Route, links_in, route};
use super::{Options, Planner};
use crate::connector::{Link, Read, ReadOptions, RowSink, Table, TablePath};
use crate::error::{Error, Result};
use crate::query;
use crate::syntax::{Dialect, Fragment, Select, SelectItem, may_select_star};
use crate::value::{Column, Transform, Type};

pub struct Source {
    pub reader: Reader,
    /// Every link that it reads.
    pub links: Vec<Arc<Link>>,
    /// For an `INSERT`, every table that the query names, in its subqueries too.
    pub named_tables: Vec<(Arc<Link>, TablePath)>,
    /// Whether `*` chose its columns, and with them their order.
    pub selects_star: bool,
    /// The consumer of its rows has to apply this to them.
    pub transform: Option<Transform>,
    pub zone_notice: Option<String>,
}

pub enum Reader {
    Server(Box<ServerRead>),
    QueryEngine(Box<query::Query>),
}

#[derive(Clone)]
pub struct ServerRead {
    pub link: Arc<Link>,
    /// The user's query, as the server would get it but for what an exact read adds.
    pub sql: String,
    pub read: Read,
    /// The user's query, if it is a single `SELECT`.
    pub select: Option<Select>,
    /// The same for the query that the server gets.
    sent_select: Option<Select>,
    /// Its table, if it has just one.
    pub table: Option<Table>,
}

impl Planner<'_> {
    /// Plans a read in which a file's text arrives as it is written, where that is possible. Use it for a destination
    /// that has types of its own, or no types.
    pub async fn source_as_written(&self, query: &Fragment, options: &Options) -> Result<Source> {
        match query::prepare_as_written(query) {
            Some(planned) => Source::of_engine(planned.await?, query, Vec::new()),
            None => self.source(query, options).await,
        }
    }

    pub async fn source(&self, query: &Fragment, options: &Options) -> Result<Source> {
        let links = links_in(query, self.links)?;
        let mut refusal = None;
        if let Route::Server(link) = route(query, self.links)? {
            let sql = query.render(&link.main().await?.dialect())?;
            refusal = link.query_refusal(&sql).await?;
            match refusal {
                None => {
                    let read = ServerRead::prepare(&link, &sql, &options.read_options()).await?;
                    let selects_star = selects_star(read.select.as_ref(), &sql, &link.dialect());
                    return Ok(Source::of_server(read, selects_star));
                }
                // The query engine reads no TTLs or writetimes, so it cannot stand in for the server.
                Some(refusal) if options.preserve.any() => return Err(refusal),
                Some(_) => {}
            }
        }
        let planned = query::prepare(query, &self.engine_context(options)).await;
        Source::of_engine(planned.map_err(|error| refusal.unwrap_or(error))?, query, links)
    }
}

/// Where the query is more than one `SELECT`, a star in any of them counts.
fn selects_star(select: Option<&Select>, sql: &str, dialect: &Dialect) -> bool {
    select.map_or_else(|| may_select_star(sql, dialect), Select::has_star)
}

impl Source {
    fn new(reader: Reader, links: Vec<Arc<Link>>, selects_star: bool) -> Self {
        Self { reader, links, named_tables: Vec::new(), selects_star, transform: None, zone_notice: None }
    }

    pub fn of_server(read: ServerRead, selects_star: bool) -> Self {
        let links = vec![read.link.clone()];
        Self::new(Reader::Server(Box::new(read)), links, selects_star)
    }

    /// With the option `datax`, `options` learns the zone of the source's session.
    pub async fn transformed(mut self, options: &mut Options, zone: &jiff::tz::TimeZone) -> Result<Self> {
        let has_instants = self.columns().iter().any(|column| matches!(column.ty, Type::Instant { .. }));
        if let Some(server) = self.server().filter(|_| options.datax && has_instants) {
            options.transform.session_zone = server.link.main().await?.session_zone().await?;
        }
        let transform = Transform::new(&options.transform, self.columns(), zone);
        self.transform = transform.map_err(|why| Error::failed(format_args!("option transform: {why}")))?;
        Ok(self)
    }

    /// The server's read, if its columns arrive as they are.
    pub fn untransformed_server(&self) -> Option<&ServerRead> {
        if self.transform.is_none() { self.server() } else { None }
    }

    /// Returns the columns as they are after the transform.
    pub fn columns(&self) -> &[Column] {
        if let Some(transform) = &self.transform {
            return transform.output();
        }
        match &self.reader {
            Reader::Server(server) => &server.read.columns,
            Reader::QueryEngine(query) => query.columns(),
        }
    }

    pub fn server(&self) -> Option<&ServerRead> {
        match &self.reader {
            Reader::Server(server) => Some(server),
            Reader::QueryEngine(_) => None,
        }
    }

    pub async fn of_file(pattern: &str) -> Result<Self> {
        let reader = Reader::QueryEngine(query::prepare_file(pattern).await?);
        Ok(Self::new(reader, Vec::new(), true))
    }

    fn of_engine(planned: Box<query::Query>, query: &Fragment, links: Vec<Arc<Link>>) -> Result<Self> {
        let sql = query.render_for_engine()?;
        let selects_star = selects_star(Select::find(&sql, &Dialect::STANDARD).as_ref(), &sql, &Dialect::STANDARD);
        Ok(Self::new(Reader::QueryEngine(planned), links, selects_star))
    }

    pub fn notices(&self) -> Vec<String> {
        let Some(server) = self.server() else { return Vec::new() };
        let columns = server.table.iter().flat_map(|table| &table.columns);
        let unseen = columns.filter(|column| self.selects_star && column.invisible && !column.generated);
        let unseen = unseen.map(|column| format!("SELECT * leaves out the invisible column {}", column.column.name));
        server.read.notices.iter().cloned().chain(unseen).chain(self.zone_notice.clone()).collect()
    }

    /// The estimate is known only for a whole table.
    pub fn estimated_rows(&self) -> Option<u64> {
        let server = self.server()?;
        let select = server.select.as_ref()?;
        if select.condition().is_some() || select.obstacle_to_splitting().is_some() {
            return None;
        }
        server.table.as_ref()?.estimated_rows
    }

    /// Streams every row. A server's rows come through the link's own connection.
    pub async fn read(&self, out: &mut dyn RowSink) -> Result<()> {
        match &self.reader {
            Reader::Server(server) => server.link.main().await?.read(&server.read, out).await,
            Reader::QueryEngine(query) => query.run(out).await,
        }
    }

    pub fn explain(&self) -> Vec<String> {
        match &self.reader {
            Reader::Server(server) => vec![format!("Fetch from {}: {}", server.link.name, server.read.sql)],
            Reader::QueryEngine(query) => query.explain(),
        }
    }
}

impl ServerRead {
    pub async fn prepare(link: &Arc<Link>, sql: &str, options: &ReadOptions) -> Result<Self> {
        let mut connection = link.main().await?;
        let read = connection.prepare_read(sql, options).await?;
        let select = Select::find(sql, &connection.dialect());
        let table = match select.as_ref().and_then(Select::table) {
            Some((database, name)) => connection.table(&link.path(database, name)).await?,
            None => None,
        };
        let sent_select = Select::find(&read.sql, &connection.dialect());
        Ok(Self { link: link.clone(), sql: sql.to_owned(), read, select, sent_select, table })
    }

    /// The same for a query of a table that the caller has described already.
    pub async fn of_table(link: &Arc<Link>, sql: &str, table: &Table, options: &ReadOptions) -> Result<Self> {
        let read = link.main().await?.prepare_read(sql, options).await?;
        let [select, sent_select] = [sql, &read.sql].map(|sql| Select::find(sql, &link.dialect()));
        Ok(Self { link: link.clone(), sql: sql.to_owned(), read, select, sent_select, table: Some(table.clone()) })
    }

    /// Wraps a read that xdb has composed, and will not split.
    pub fn of_read(link: &Arc<Link>, read: &Read) -> Self {
        let sql = read.sql.clone();
        Self { link: link.clone(), sql, read: read.clone(), select: None, sent_select: None, table: None }
    }

    /// For each result column, the table's column that it repeats unchanged.
    pub fn origins(&self) -> Option<Vec<Option<usize>>> {
        let select = self.select.as_ref()?;
        let table = self.table.as_ref()?;
        let dialect = self.link.dialect();
        let mut origins = Vec::new();
        for item in select.items() {
            match item {
                SelectItem::Star { .. } => {
                    origins.extend((0..table.columns.len()).filter(|index| !table.columns[*index].invisible).map(Some));
                }
                SelectItem::Expression { column, .. } => {
                    origins.push(column.as_ref().and_then(|name| table.column_index(&dialect.resolve(name))));
                }
            }
        }
        (origins.len() == self.read.columns.len()).then_some(origins)
    }

    /// The read, narrowed to the rows that `predicate` selects.
    pub fn narrowed(&self, predicate: &str) -> Result<Read> {
        let select = self.sent_select.as_ref().ok_or_else(|| Error::failed("this query cannot be split"))?;
        Ok(Read { sql: self.link.renderer().narrow(select, predicate), ..self.read.clone() })
    }
}
