//! Makes a variable that holds a moment select the same rows on every link.
//!
//! A server reads a time in its session's zone. So where such a variable meets a column of instants, it is written for
//! that session. Anywhere else xdb cannot know which zone is meant: it keeps the text, and warns if the zones differ.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Session;
use super::times::Time;
use crate::connector::{Link, SessionTime, Table};
use crate::error::{Kind, Result};
use crate::plan::{Route, route};
use crate::sync::lock;
use crate::syntax::{Binding, Fragment, Neighbours, Operand, Piece, Relation, Statement, TableName, Variables};
use crate::value::{Column, Type, Value};

/// New text for the operands at these offsets.
type Spellings = BTreeMap<usize, String>;

/// What a variable is compared with or stored in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Meets {
    Instant,
    /// A date, or a date and time without a zone.
    WallClock,
    Unknown,
    /// Something that no session's zone has a say in.
    Other,
}

/// A variable on its way to one receiver.
struct Usage {
    time: Time,
    /// The link, and how its session writes that time. `None` is the embedded engine.
    receiver: Option<(String, SessionTime)>,
    run_offset: i32,
}

enum Doubt {
    /// The text is in the zone with this offset, and the session is in another.
    ZonesDiffer(i32),
    RepeatedHour,
}

impl Session {
    /// The statement, with each variable that holds a moment written as its receiver needs it.
    pub async fn in_servers_zones<'a>(&self, statement: &'a Statement) -> Result<Cow<'a, Statement>> {
        let mut spellings = Spellings::new();
        let mut last = None;
        for (sql, table) in fragments(statement) {
            self.respell(sql, table, &mut spellings).await?;
            last = Some(sql);
        }
        match last.filter(|_| !spellings.is_empty()) {
            Some(sql) => sql.statement_with_values(&spellings).map(Cow::Owned),
            None => Ok(Cow::Borrowed(statement)),
        }
    }

    /// The same for the subqueries of an expression.
    pub(super) async fn expression_in_servers_zones(&self, expression: &Fragment) -> Result<Fragment> {
        let mut spellings = Spellings::new();
        for piece in expression.pieces()? {
            if let Piece::Subquery(query, _) = piece {
                self.respell(&query, None, &mut spellings).await?;
            }
        }
        Ok(if spellings.is_empty() { expression.clone() } else { expression.with_values(&spellings) })
    }

    /// `sql` is a statement, a query, or a condition on `table`.
    async fn respell(&self, sql: &Fragment, table: Option<&TableName>, spellings: &mut Spellings) -> Result<()> {
        let operands = sql.operands(|name| self.time_in(name).is_some());
        // Any question to the server would change what that function gives.
        if operands.is_empty() || sql.mentions(&["FOUND_ROWS"]) {
            return Ok(());
        }
        let server = match (table, route(sql, &self.links)) {
            (Some(table), _) => Some(self.links.of(table)?.clone()),
            (None, Ok(Route::Server(link))) => Some(link),
            (None, _) => None,
        };
        let names: Vec<_> = table.into_iter().chain(sql.tables()).collect();
        let mut tables = None;
        for variable in operands.iter().map(|operand| &operand.variable).collect::<BTreeSet<_>>() {
            let Some(usage) = self.usage(variable, server.as_ref()).await? else { continue };
            if tables.is_none() {
                tables = Some(self.look_up(&names, server.as_ref()).await?);
            }
            for operand in operands.iter().filter(|operand| operand.variable == *variable) {
                let (text, doubt) = usage.decide(meets(operand, tables.as_deref().unwrap_or_default()));
                spellings.extend(text.map(|text| (operand.offset, text)));
                let warning = doubt.and_then(|doubt| usage.warning(variable, doubt));
                if let Some(warning) = warning.filter(|warning| lock(&self.zone_warnings).insert(warning.clone())) {
                    self.frontend.notice(&warning);
                }
            }
        }
        Ok(())
    }

    /// `None` if the variable's text is right whatever it meets. Without a `server`, the embedded engine reads it.
    async fn usage(&self, variable: &str, server: Option<&Arc<Link>>) -> Result<Option<Usage>> {
        let Some(time) = self.time_in(variable) else { return Ok(None) };
        let instant = match &time {
            Time::Moment(moment) => moment.micros,
            Time::Day | Time::WallClock(_) => self.clock.timestamp().as_microsecond(),
        };
        let mut receiver = None;
        if let Some(link) = server {
            let Some(session) = link.main().await?.session_time(instant).await? else { return Ok(None) };
            receiver = Some((link.name.clone(), session));
        }
        let usage = Usage { time, receiver, run_offset: self.clock.offset().seconds() };
        let is_right_as_it_is = |meets| match usage.decide(meets) {
            (Some(text), None) => matches!(self.variables.lookup(variable), Binding::Text(own) if own == text),
            (_, doubt) => doubt.is_none(),
        };
        let matters = ![Meets::Instant, Meets::WallClock, Meets::Unknown].into_iter().all(is_right_as_it_is);
        Ok(matters.then_some(usage))
    }

    /// Those of the tables that exist, and whose columns the account may see.
    async fn look_up(&self, names: &[&TableName], server: Option<&Arc<Link>>) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for name in names {
            let Some(link) = server.or(self.links.of(name).ok()) else { continue };
            let mut connection = link.main().await?;
            match connection.table(&link.path(name.database.as_ref(), &name.table)).await {
                Err(error) if matches!(error.kind(), Kind::Failed | Kind::Usage) => {}
                table => tables.extend(table?),
            }
        }
        Ok(tables)
    }
}

/// The user's SQL in a statement, each with the table that it is a condition on.
fn fragments(statement: &Statement) -> Vec<(&Fragment, Option<&TableName>)> {
    match statement {
        Statement::Sql(sql) | Statement::Export { query: sql, .. } => vec![(sql, None)],
        Statement::CreateAs(create) => vec![(&create.query, None)],
        Statement::Insert(insert) => {
            let upsert = insert.upsert.iter().map(|clause| (clause, Some(&insert.table)));
            upsert.chain([(&insert.query, None)]).collect()
        }
        Statement::Archive(archive) => vec![(&archive.condition, Some(&archive.source))],
        Statement::Verify(verify) => [&verify.left, &verify.right]
            .into_iter()
            .filter_map(|side| if let Relation::Query(query) = side { Some((query, None)) } else { None })
            .collect(),
        Statement::Explain { statement, .. } => fragments(statement),
        _ => Vec::new(),
    }
}

fn meets(operand: &Operand, tables: &[Table]) -> Meets {
    let kind = |column: &Column| match column.intended_type() {
        Type::Instant { .. } if operand.is_whole_string => Meets::Instant,
        Type::Instant { .. } => Meets::Unknown,
        Type::Date(_) | Type::DateTime { .. } => Meets::WallClock,
        Type::Text(_) => Meets::Other,
        _ => Meets::Unknown,
    };
    let groups = match &operand.neighbours {
        Neighbours::ZoneConversion => return Meets::Other,
        Neighbours::Position(position) => {
            let mut visible = tables.iter().take(1).flat_map(|table| &table.columns).filter(|column| !column.invisible);
            return visible.nth(*position).map_or(Meets::Unknown, |column| kind(&column.column));
        }
        Neighbours::Names(groups) => groups,
    };
    for names in groups {
        let named = |table: &Table| -> Vec<Meets> {
            let indexes = names.iter().filter_map(|name| table.column_index(&name.text));
            indexes.map(|index| kind(&table.columns[index].column)).collect()
        };
        let kinds: Vec<Meets> = tables.iter().flat_map(named).collect();
        match (kinds.contains(&Meets::Instant), kinds.contains(&Meets::WallClock)) {
            (true, true) => return Meets::Unknown,
            (true, false) => return Meets::Instant,
            (false, true) => return Meets::WallClock,
            (false, false) if kinds == [Meets::Other] => return Meets::Other,
            (false, false) => {}
        }
    }
    Meets::Unknown
}

impl Usage {
    /// The text to put in the variable's place, if not its own, and what to warn of.
    fn decide(&self, meets: Meets) -> (Option<String>, Option<Doubt>) {
        let Some((link, session)) = &self.receiver else {
            // The embedded engine reads text in the run's zone, unless it has an offset.
            return match (&self.time, meets) {
                (Time::Moment(moment), Meets::Instant) => (Some(Value::Instant(moment.micros).to_text()), None),
                _ => (None, None),
            };
        };
        let unless_at = |offset: i32| (offset != session.offset).then_some(Doubt::ZonesDiffer(offset));
        let in_session = || (Some(session.text.clone()), session.is_ambiguous.then_some(Doubt::RepeatedHour));
        match (&self.time, meets) {
            (_, Meets::Other) => (None, None),
            (Time::Moment(_), Meets::Instant) => in_session(),
            (Time::Moment(moment), _) if moment.link.as_ref() == Some(link) => (None, None),
            // A copy stores an instant in a column without a zone as its time in UTC.
            (Time::Moment(moment), Meets::WallClock) if moment.has_offset_in_text && !session.reads_offsets => {
                (Some(Value::DateTime(moment.micros).to_text()), unless_at(0))
            }
            (Time::Moment(moment), Meets::WallClock) if moment.has_offset_in_text => (None, unless_at(0)),
            (Time::Moment(moment), _) if moment.has_offset_in_text && session.reads_offsets => (None, None),
            (Time::Moment(moment), _) if moment.has_offset_in_text => in_session(),
            (Time::Moment(moment), _) => (None, unless_at(moment.offset)),
            (Time::Day, _) => (None, unless_at(self.run_offset)),
            (Time::WallClock(origin), Meets::Instant) if origin != link => (None, unless_at(0)),
            (Time::WallClock(_), _) => (None, None),
        }
    }

    fn warning(&self, variable: &str, doubt: Doubt) -> Option<String> {
        let (link, session) = self.receiver.as_ref()?;
        Some(match doubt {
            Doubt::RepeatedHour => format!(
                "{variable} is in an hour that the zone of link {link} repeats, so it may select rows up to an hour \
                 off; set the link's time_zone to '+00:00'"
            ),
            Doubt::ZonesDiffer(offset) => {
                let (own, theirs) = (zone_name(offset), zone_name(session.offset));
                let remedy = format!("set time_zone on link {link}, or --time-zone, to the zone that its data is in");
                match self.time {
                    Time::Day => format!(
                        "{variable} is a date in {own}, but link {link} is in {theirs}, where a day starts at another \
                         moment; to end this notice, {remedy}"
                    ),
                    Time::Moment(_) => format!(
                        "{variable} is a time in {own}, but link {link} is in {theirs}, so it may select the wrong \
                         rows; {remedy}"
                    ),
                    Time::WallClock(_) => format!(
                        "{variable} has no time zone, and link {link} reads it as {theirs}, so it may select the wrong \
                         rows; a copy by xdb stores UTC, and for that, set time_zone = '+00:00' on link {link}"
                    ),
                }
            }
        })
    }
}

fn zone_name(offset: i32) -> String {
    let minutes = offset.abs() / 60;
    format!("UTC{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
}
