//! Makes a variable that holds a moment select the same rows on every link.
//!
//! A server reads a time in its session's zone. So where such a variable meets a column of instants, it is written for
//! that session. Anywhere else xdb cannot know which zone is meant: it keeps the text, and warns if the zones differ.

mod columns;
mod times;
mod usage;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::columns::ColumnKind;
pub use self::times::Time;
use self::times::is_without_zone;
use self::usage::{Usage, zone_name};
use super::Session;
use crate::connector::Link;
use crate::error::Result;
use crate::plan::{Route, route, sole_server};
use crate::sync::lock;
use crate::syntax::{Binding, Fragment, Insert, Neighbours, Operand, Piece, Relation, Statement, TableName, Variables};
use crate::value::Value;

/// New text for the operands at these offsets.
type Spellings = BTreeMap<usize, String>;

/// A piece of the user's SQL.
struct Part<'a> {
    sql: &'a Fragment,
    /// `None` is the embedded engine.
    server: Option<Arc<Link>>,
    /// The table that it is a condition on.
    table: Option<&'a TableName>,
    /// The statement that stores its rows.
    insert: Option<&'a Insert>,
    /// Its rows pass through xdb on their way there.
    is_transferred: bool,
}

impl Session {
    /// The statement, with each variable that holds a moment written as its receiver needs it.
    pub async fn in_servers_zones<'a>(&self, statement: &'a Statement) -> Result<Cow<'a, Statement>> {
        if let Statement::Sync(sync) = super::classify::explained(statement) {
            let respelled = Statement::Sync(Box::new(self.sync_in_servers_zones(sync).await?));
            return Ok(Cow::Owned(match statement.clone() {
                Statement::Explain { analyze, whole, .. } => {
                    Statement::Explain { analyze, whole, statement: Box::new(respelled) }
                }
                _ => respelled,
            }));
        }
        let mut spellings = Spellings::new();
        let parts = self.parts(statement);
        for part in &parts {
            self.respell(part, &mut spellings).await?;
        }
        match parts.first() {
            Some(part) if !spellings.is_empty() => part.sql.statement_with_values(&spellings).map(Cow::Owned),
            _ => Ok(Cow::Borrowed(statement)),
        }
    }

    /// Both servers get the one condition, each in its own spelling.
    async fn sync_in_servers_zones(&self, sync: &crate::syntax::Sync) -> Result<crate::syntax::Sync> {
        let mut respelled = sync.clone();
        for (condition, table) in respelled.conditions.iter_mut().flatten().zip([&sync.source, &sync.destination]) {
            let mut spellings = Spellings::new();
            let part = Part { server: self.links.of(table).ok().cloned(), table: Some(table), ..self.query(condition) };
            self.respell(&part, &mut spellings).await?;
            *condition = condition.with_values(&spellings);
        }
        Ok(respelled)
    }

    /// The same for an expression and its subqueries.
    pub(super) async fn expression_in_servers_zones(&self, expression: &Fragment) -> Result<Fragment> {
        let mut spellings = self.in_common_zone(expression)?;
        for query in subqueries(expression)? {
            self.respell(&self.query(&query), &mut spellings).await?;
        }
        Ok(expression.with_values(&spellings))
    }

    /// An unknown link is ignored here, because the planner reports it.
    fn parts<'a>(&self, statement: &'a Statement) -> Vec<Part<'a>> {
        let condition = |sql, table: &'a TableName| Part {
            server: self.links.of(table).ok().cloned(),
            table: Some(table),
            ..self.query(sql)
        };
        let stored = |sql, table, has_options| match sole_server(table, sql, has_options, &self.links) {
            Ok(Some(link)) => Part { server: Some(link), ..self.query(sql) },
            _ => Part { is_transferred: true, ..self.query(sql) },
        };
        match statement {
            Statement::Sql(sql) | Statement::ChunkedChange { sql, .. } | Statement::Export { query: sql, .. } => {
                vec![self.query(sql)]
            }
            Statement::CreateAs(create) => vec![stored(&create.query, &create.table, !create.options.is_empty())],
            Statement::Insert(insert) => {
                let query = stored(&insert.query, &insert.table, insert.has_own_clause());
                let upsert = insert.upsert.iter().map(|clause| condition(clause, &insert.table));
                upsert.chain([Part { insert: Some(insert), ..query }]).collect()
            }
            Statement::Archive(archive) | Statement::Restore(archive) => {
                vec![condition(&archive.condition, &archive.source)]
            }
            Statement::Verify(verify) => [&verify.left, &verify.right]
                .into_iter()
                .filter_map(|side| if let Relation::Query(query) = side { Some(self.query(query)) } else { None })
                .collect(),
            Statement::Explain { statement, .. } => self.parts(statement),
            _ => Vec::new(),
        }
    }

    fn query<'a>(&self, sql: &'a Fragment) -> Part<'a> {
        let server = if let Ok(Route::Server(link)) = route(sql, &self.links) { Some(link) } else { None };
        Part { sql, server, table: None, insert: None, is_transferred: false }
    }

    async fn respell(&self, part: &Part<'_>, spellings: &mut Spellings) -> Result<()> {
        // Any query that xdb sent first would change the result of FOUND_ROWS().
        if part.sql.mentions(&["FOUND_ROWS"]) {
            return Ok(());
        }
        let (selected, operands): (Vec<_>, Vec<_>) =
            self.timed_operands(part.sql).into_iter().partition(|it| matches!(it.neighbours, Neighbours::Selected(_)));
        for operand in selected {
            spellings.extend(self.spell_selected(part, &operand).await?.map(|text| (operand.offset, text)));
        }
        let mut tables = None;
        for variable in operands.iter().map(|operand| &operand.variable).collect::<BTreeSet<_>>() {
            let Some(usage) = self.usage(variable, part.server.as_ref()).await? else { continue };
            if tables.is_none() {
                let names: Vec<_> = part.table.into_iter().chain(part.sql.tables()).cloned().collect();
                tables = Some(self.find_tables(&names, part.server.as_ref()).await?);
            }
            for operand in operands.iter().filter(|operand| operand.variable == *variable) {
                let kind = match ColumnKind::of(&operand.neighbours, tables.as_deref().unwrap_or_default()) {
                    ColumnKind::Instant if !operand.is_whole_string => ColumnKind::Unknown,
                    kind => kind,
                };
                spellings.extend(self.spell(&usage, kind).map(|text| (operand.offset, text)));
            }
        }
        if part.server.is_none() {
            self.warn_of_plain_times(&part.sql.with_values(spellings)).await?;
        }
        Ok(())
    }

    /// For a variable that is a whole column of the query's rows.
    async fn spell_selected(&self, part: &Part<'_>, operand: &Operand) -> Result<Option<String>> {
        let Some(insert) = part.insert else { return Ok(None) };
        let Neighbours::Selected(place) = &operand.neighbours else { return Ok(None) };
        let Some(Time::Moment(moment)) = self.time_in(&operand.variable) else { return Ok(None) };
        if !operand.is_whole_string {
            return Ok(None);
        }
        let target = self.find_tables(std::slice::from_ref(&insert.table), None).await?;
        let kind = ColumnKind::stored_at(*place, &insert.columns, target.first());
        if part.is_transferred {
            return Ok((kind == ColumnKind::Instant).then(|| Value::Instant(moment.micros).to_text()));
        }
        Ok(self.usage(&operand.variable, part.server.as_ref()).await?.and_then(|usage| self.spell(&usage, kind)))
    }

    /// `None` if the variable's text is right whatever it meets.
    async fn usage<'a>(&self, variable: &'a str, link: Option<&'a Arc<Link>>) -> Result<Option<Usage<'a>>> {
        let Some(time) = self.time_in(variable) else { return Ok(None) };
        let mut server = None;
        if let Some(link) = link {
            let instant = time.instant().unwrap_or(self.clock.timestamp().as_microsecond());
            server = Some((link.name.as_str(), link.main().await?.session_time(instant).await?));
        }
        let usage = Usage { variable, time, server, run_offset: self.clock.offset().seconds() };
        let matters = |kind| {
            let decision = usage.decide(kind);
            let is_new = |text: String| !matches!(self.variables.lookup(variable), Binding::Text(own) if own == text);
            decision.warning.is_some() || decision.text.is_some_and(is_new)
        };
        Ok([ColumnKind::Instant, ColumnKind::WallClock, ColumnKind::Unknown].into_iter().any(matters).then_some(usage))
    }

    fn spell(&self, usage: &Usage<'_>, kind: ColumnKind) -> Option<String> {
        let decision = usage.decide(kind);
        if let Some(warning) = decision.warning {
            self.warn_once(warning);
        }
        decision.text
    }

    /// The same condition, in a `DELETE` that follows this query, would be read in the server's zone.
    async fn warn_of_plain_times(&self, query: &Fragment) -> Result<()> {
        let times = query.strings(is_without_zone);
        if times.is_empty() {
            return Ok(());
        }
        for table in self.find_tables(query.tables(), None).await? {
            let is_instant = |time| ColumnKind::of(time, std::slice::from_ref(&table)) == ColumnKind::Instant;
            if !times.iter().any(is_instant) {
                continue;
            }
            let session = table.link.main().await?.session_time(self.clock.timestamp().as_microsecond()).await?;
            let own = zone_name(self.clock.offset().seconds());
            let theirs = zone_name(session.offset);
            if own != theirs {
                self.warn_once(format!(
                    "xdb runs this query itself, and reads its times as {own}, but link {} is in {theirs}, so the same \
                     condition selects other rows there; set --time-zone, or time_zone on that link",
                    table.link.name
                ));
            }
        }
        Ok(())
    }

    fn warn_once(&self, warning: String) {
        if lock(&self.zone_warnings).insert(warning.clone()) {
            self.frontend.notice(&warning);
        }
    }
}

fn subqueries(expression: &Fragment) -> Result<Vec<Fragment>> {
    let query = |piece| if let Piece::Subquery(query, _) = piece { Some(query) } else { None };
    Ok(expression.pieces()?.into_iter().filter_map(query).collect())
}
