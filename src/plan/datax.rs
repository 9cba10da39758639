//! What the option `datax` adds to a plan, so that a job stores the values that DataX would.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::Options;
use crate::value::{Column, Type};

/// DataX runs in this zone on every machine.
const DATAX_OFFSET: Offset = Offset::constant(8);

fn is_local(ty: &Type) -> bool {
    matches!(ty, Type::Date(_) | Type::DateTime { .. } | Type::Text(_))
}

/// A notice if the run's zone gives one of these pairs of columns another value than DataX's zone would.
pub fn zone_notice<'a>(
    options: &Options,
    run_zone: &TimeZone,
    mut pairs: impl Iterator<Item = (&'a Column, &'a Type)>,
) -> Option<String> {
    if !options.datax || options.transform.has_zone() || run_zone.to_offset(Timestamp::now()) == DATAX_OFFSET {
        return None;
    }
    let (column, _) = pairs.find(|(from, to)| match (&from.ty, to) {
        (Type::Instant { .. }, to) => is_local(to) && options.transform.session_zone.is_none(),
        (Type::Int { .. }, Type::Date(_) | Type::DateTime { .. }) => true,
        (Type::Date(_) | Type::DateTime { .. }, Type::Int { .. }) => true,
        (from, Type::Instant { .. }) => is_local(from),
        _ => false,
    })?;
    Some(format!(
        "column {} is converted in the time zone {}, but DataX would use GMT+8; --time-zone Asia/Shanghai does the same",
        column.name,
        run_zone.iana_name().map_or_else(|| run_zone.to_offset(Timestamp::now()).to_string(), str::to_owned)
    ))
}
