//! Arithmetic on dates, timestamps and intervals.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray};
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, DataType, Decimal128Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use datafusion::arrow::error::ArrowError;

use super::arithmetic::{Operation, is_integer};
use super::zone::is_moment;
use super::{Zone, cast};
use crate::error::Result;
use crate::mapping::{WALL_CLOCK, instant};

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// An interval's factor is read as a number of billionths.
const FACTOR: DataType = DataType::Decimal128(28, 9);
const BILLION: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Temporal {
    kind: Kind,
    /// The operands come in the other order than [`Kind`] says.
    swapped: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    DateAndDays,
    DateAndDate,
    MomentAndSpan { is_instant: bool },
    MomentAndMoment { is_instant: bool },
    SpanAndSpan,
    SpanAndFactor,
}

impl Temporal {
    pub fn of(operation: Operation, left: &DataType, right: &DataType) -> Option<Self> {
        let commutes = matches!(operation, Operation::Add | Operation::Multiply);
        if let Some(kind) = Kind::of(operation, left, right) {
            return Some(Self { kind, swapped: false });
        }
        if !commutes {
            return None;
        }
        Some(Self { kind: Kind::of(operation, right, left)?, swapped: true })
    }

    pub fn data_type(self, zone: &Arc<str>) -> DataType {
        match self.kind {
            Kind::DateAndDays => DataType::Date32,
            Kind::DateAndDate => DataType::Int64,
            Kind::MomentAndSpan { is_instant: true } => instant(zone),
            Kind::MomentAndSpan { is_instant: false } => WALL_CLOCK,
            Kind::MomentAndMoment { .. } => DataType::Duration(TimeUnit::Microsecond),
            Kind::SpanAndSpan | Kind::SpanAndFactor => INTERVAL,
        }
    }

    pub fn apply(self, operation: Operation, left: &ArrayRef, right: &ArrayRef, zone: &Zone) -> Result<ArrayRef> {
        let (left, right) = if self.swapped { (right, left) } else { (left, right) };
        let moments = |array: &ArrayRef, is_instant: bool| -> Result<ArrayRef> {
            Ok(Arc::new(if is_instant { zone.instants(array)? } else { zone.wall_clocks(array)? }))
        };
        let days = |array: &ArrayRef| cast(array, &DataType::Int64);
        match self.kind {
            Kind::DateAndDays => {
                let sum = operation.kernel(&days(left)?, &days(right)?)?;
                cast(&cast(&sum, &DataType::Int32)?, &DataType::Date32)
            }
            Kind::DateAndDate => operation.kernel(&days(left)?, &days(right)?),
            Kind::MomentAndSpan { is_instant } => {
                operation.kernel(&moments(left, is_instant)?, &cast(right, &INTERVAL)?)
            }
            Kind::MomentAndMoment { is_instant } => {
                operation.kernel(&moments(left, is_instant)?, &moments(right, is_instant)?)
            }
            Kind::SpanAndSpan => operation.kernel(&cast(left, &INTERVAL)?, &cast(right, &INTERVAL)?),
            Kind::SpanAndFactor => {
                let spans = cast(left, &INTERVAL)?;
                let factors = cast(right, &FACTOR)?;
                let spans = spans.as_primitive::<IntervalMonthDayNanoType>();
                let factors = factors.as_primitive::<Decimal128Type>();
                let products: IntervalMonthDayNanoArray = try_binary(spans, factors, multiply)?;
                Ok(Arc::new(products))
            }
        }
    }
}

impl Kind {
    fn of(operation: Operation, left: &DataType, right: &DataType) -> Option<Self> {
        let is_span = |ty: &DataType| matches!(ty, DataType::Interval(_) | DataType::Duration(_));
        let is_instant = [left, right].iter().any(|ty| matches!(ty, DataType::Timestamp(_, Some(_))));
        let adds = matches!(operation, Operation::Add | Operation::Subtract);
        let subtracts = operation == Operation::Subtract;
        Some(match (left, right) {
            (DataType::Date32, days) if adds && is_integer(days) => Self::DateAndDays,
            (DataType::Date32, DataType::Date32) if subtracts => Self::DateAndDate,
            _ if adds && is_moment(left) && is_span(right) => Self::MomentAndSpan { is_instant },
            _ if adds && is_span(left) && is_span(right) => Self::SpanAndSpan,
            _ if subtracts && is_moment(left) && is_moment(right) && (left.is_temporal() || right.is_temporal()) => {
                Self::MomentAndMoment { is_instant }
            }
            _ if operation == Operation::Multiply && is_span(left) && (right.is_numeric() || right.is_null()) => {
                Self::SpanAndFactor
            }
            _ => return None,
        })
    }
}

/// Months and days have no fixed length, so they take only whole multiples.
fn multiply(span: IntervalMonthDayNano, billionths: i128) -> Result<IntervalMonthDayNano, ArrowError> {
    let out_of_range =
        || ArrowError::ComputeError("an interval is too long, or has a fraction of a day or month".to_owned());
    let whole = |count: i32| {
        let product = i128::from(count).mul_checked(billionths)?;
        if product % BILLION != 0 {
            return Err(out_of_range());
        }
        i32::try_from(product / BILLION).map_err(|_| out_of_range())
    };
    let nanos =
        i64::try_from(i128::from(span.nanoseconds).mul_checked(billionths)? / BILLION).map_err(|_| out_of_range())?;
    Ok(IntervalMonthDayNano::new(whole(span.months)?, whole(span.days)?, nanos))
}
