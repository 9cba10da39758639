//! How to write one time for one receiver, and when to warn.

use super::columns::ColumnKind;
use super::times::Time;
use crate::connector::SessionTime;
use crate::value::Value;

/// A variable on its way to one receiver.
pub struct Usage<'a> {
    pub variable: &'a str,
    pub time: Time,
    /// The link, and how its session writes that time. `None` is the embedded engine.
    pub server: Option<(&'a str, SessionTime)>,
    pub run_offset: i32,
}

#[derive(Default)]
pub struct Decision {
    /// To put in the variable's place, if not its own.
    pub text: Option<String>,
    pub warning: Option<String>,
}

impl Usage<'_> {
    pub fn decide(&self, kind: ColumnKind) -> Decision {
        match &self.server {
            Some((link, session)) => self.for_server(link, session, kind),
            None => self.for_engine(kind),
        }
    }

    /// The embedded engine reads text in the run's zone, unless it has an offset.
    fn for_engine(&self, kind: ColumnKind) -> Decision {
        let Time::Moment(moment) = &self.time else { return Decision::default() };
        let is_in_doubt = kind == ColumnKind::Unknown && !moment.has_offset_in_text && moment.offset != self.run_offset;
        let warning = format!(
            "{} is a time in {}, but xdb runs this query itself, in {}, so it may select the wrong rows; compare it \
             with a table's own column, or set --time-zone",
            self.variable,
            zone_name(moment.offset),
            zone_name(self.run_offset),
        );
        Decision {
            text: (kind == ColumnKind::Instant).then(|| Value::Instant(moment.micros).to_text()),
            warning: is_in_doubt.then_some(warning),
        }
    }

    fn for_server(&self, link: &str, session: &SessionTime, kind: ColumnKind) -> Decision {
        let in_session = || Decision {
            text: Some(session.text.clone()),
            warning: session.is_ambiguous.then(|| self.repeated_hour(link)),
        };
        let written_at = |offset: i32| Decision {
            text: None,
            warning: (offset != session.offset).then(|| self.zones_differ(offset, link, session.offset)),
        };
        match (&self.time, kind) {
            (Time::Moment(_) | Time::TextWithOffset(_), ColumnKind::Instant) => in_session(),
            (Time::Day, ColumnKind::Instant) => written_at(self.run_offset),
            (Time::WallClock(origin), ColumnKind::Instant) if origin != link => written_at(0),
            (Time::WallClock(_) | Time::TextWithOffset(_), _) | (_, ColumnKind::Other) => Decision::default(),
            _ if !session.has_zone => Decision::default(),
            (Time::Day, _) => written_at(self.run_offset),
            (Time::Moment(moment), _) if moment.link.as_deref() == Some(link) => Decision::default(),
            (Time::Moment(moment), _) if !moment.has_offset_in_text => written_at(moment.offset),
            // A copy stores an instant in a column without a zone as its time in UTC.
            (Time::Moment(moment), ColumnKind::WallClock) => {
                let text = (!session.reads_offsets).then(|| Value::DateTime(moment.micros).to_text());
                Decision { text, ..written_at(0) }
            }
            (Time::Moment(_), _) if session.reads_offsets => Decision::default(),
            (Time::Moment(_), _) => in_session(),
        }
    }

    fn repeated_hour(&self, link: &str) -> String {
        format!(
            "{} is in an hour that the zone of link {link} repeats, so it may select rows up to an hour off; set the \
             link's time_zone to '+00:00'",
            self.variable
        )
    }

    fn zones_differ(&self, offset: i32, link: &str, link_offset: i32) -> String {
        let variable = self.variable;
        let own = zone_name(offset);
        let theirs = zone_name(link_offset);
        let remedy = format!("set time_zone on link {link}, or --time-zone, to the zone that its data is in");
        match self.time {
            Time::Day => format!(
                "{variable} is a date in {own}, but link {link} is in {theirs}, where a day starts at another moment; \
                 to end this notice, {remedy}"
            ),
            Time::Moment(_) | Time::TextWithOffset(_) => format!(
                "{variable} is a time in {own}, but link {link} is in {theirs}, so it may select the wrong rows; \
                 {remedy}"
            ),
            Time::WallClock(_) => format!(
                "{variable} has no time zone, and link {link} reads it as {theirs}, so it may select the wrong rows; a \
                 copy by xdb stores UTC, and for that, set time_zone = '+00:00' on link {link}"
            ),
        }
    }
}

pub fn zone_name(offset: i32) -> String {
    let minutes = offset.abs() / 60;
    format!("UTC{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
}
