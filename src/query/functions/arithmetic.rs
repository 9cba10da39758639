//! Arithmetic that is exact or fails. DataFusion's own wraps integers around and cuts decimal quotients short.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Decimal256Type, Float64Type};
use datafusion::logical_expr::ScalarUDF;

use super::temporal::Temporal;
use super::{Zone, cast, function};
use crate::error::{Error, Result};
use crate::mapping::{MAX_DIGITS, decimal};

pub const INTEGER_DIVIDE: &str = "div";
pub const NEGATE: &str = "unary minus";
pub const WIDEN: &str = "widen";

const QUOTIENT_SCALE: i32 = 16;
/// The digits that Arrow's division adds to its dividend's scale.
const ADDED_BY_DIVISION: i32 = 4;
/// The digits that `sum` adds to its argument's precision.
const ADDED_BY_SUM: i32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operation {
    pub fn function(self, zone: &Zone) -> ScalarUDF {
        let name = format!("{self:?}").to_lowercase();
        let zone = zone.clone();
        let name_of_zone = zone.name.clone();
        let returns = move |types: &[DataType]| match types {
            [left, right] => self
                .number_type(left, right)
                .or_else(|| Some(Temporal::of(self, left, right)?.data_type(&name_of_zone))),
            _ => None,
        };
        function(&name, returns, move |arguments, to| {
            let left = &arguments[0];
            let right = &arguments[1];
            match Temporal::of(self, left.data_type(), right.data_type()) {
                Some(temporal) => temporal.apply(self, left, right, &zone),
                None if to.is_integer() => self.kernel(&cast(left, to)?, &cast(right, to)?),
                None if to.is_floating() => self.on_floats(&cast(left, to)?, &cast(right, to)?),
                None => self.on_decimals(left, right, to),
            }
        })
    }

    pub fn kernel(self, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
        let kernel = match self {
            Self::Add => numeric::add,
            Self::Subtract => numeric::sub,
            Self::Multiply => numeric::mul,
            Self::Divide => numeric::div,
            Self::Remainder => numeric::rem,
        };
        Ok(kernel(left, right)?)
    }

    fn number_type(self, left: &DataType, right: &DataType) -> Option<DataType> {
        if is_integer(left) && is_integer(right) {
            return Some(DataType::Int64);
        }
        let (Some((left_whole, left_scale)), Some((right_whole, right_scale))) = (digits(left), digits(right)) else {
            return [left, right]
                .iter()
                .all(|ty| ty.is_floating() || digits(ty).is_some())
                .then_some(DataType::Float64);
        };
        let (whole, scale) = match self {
            Self::Add | Self::Subtract => (left_whole.max(right_whole) + 1, left_scale.max(right_scale)),
            Self::Multiply => (left_whole + right_whole, left_scale + right_scale),
            Self::Divide => (left_whole + right_scale, left_scale.max(QUOTIENT_SCALE)),
            Self::Remainder => (left_whole.min(right_whole), left_scale.max(right_scale)),
        };
        (scale < MAX_DIGITS).then(|| decimal(whole + scale, scale))
    }

    fn on_floats(self, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
        let result = self.kernel(left, right)?;
        let [lefts, rights] = [left, right].map(|array| array.as_primitive::<Float64Type>());
        for (row, value) in result.as_primitive::<Float64Type>().iter().enumerate() {
            if value.is_some_and(|value| !value.is_finite())
                && lefts.value(row).is_finite()
                && rights.value(row).is_finite()
            {
                let cause =
                    if rights.value(row) == 0.0 { "division by zero" } else { "overflow in a floating-point number" };
                return Err(Error::failed(cause));
            }
        }
        Ok(result)
    }

    fn on_decimals(self, left: &ArrayRef, right: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let scale_of = |ty: &DataType| digits(ty).map_or(0, |(_, scale)| scale);
        let is_narrow = |ty: &DataType| !matches!(ty, DataType::Decimal256(..));
        let is_wide = self == Self::Divide || ![left.data_type(), right.data_type(), to].into_iter().all(is_narrow);
        let operand = |array: &ArrayRef, min_scale: i32| {
            let scale = scale_of(array.data_type()).max(min_scale);
            cast(&as_number(array)?, &decimal(if is_wide { MAX_DIGITS } else { MAX_DIGITS / 2 }, scale))
        };
        // A quotient is worked out to one more digit than it keeps, so that the last cast rounds it.
        let min_scale = if self == Self::Divide { scale_of(to) + 1 - ADDED_BY_DIVISION } else { 0 };
        let result = self.kernel(&operand(left, min_scale)?, &operand(right, 0)?)?;
        check_digits(&result, MAX_DIGITS)?;
        cast(&result, to)
    }
}

pub fn is_integer(data_type: &DataType) -> bool {
    (data_type.is_integer() && *data_type != DataType::UInt64)
        || matches!(data_type, DataType::Null | DataType::Boolean)
}

/// An exact number's digits before and after the point.
fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256, UInt64};
    match *data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => Some((i32::from(precision) - i32::from(scale), i32::from(scale).max(0))),
        UInt64 => Some((20, 0)),
        _ => is_integer(data_type).then_some((19, 0)),
    }
}

fn check_digits(array: &ArrayRef, limit: i32) -> Result<()> {
    let Some(decimals) = array.as_primitive_opt::<Decimal256Type>() else { return Ok(()) };
    decimals
        .validate_decimal_precision(limit as u8)
        .map_err(|_| Error::failed(format_args!("overflow in a decimal of more than {limit} digits")))
}

/// The quotient without its fraction.
pub fn integer_divide() -> ScalarUDF {
    let returns = |types: &[DataType]| match types {
        [left, right] => Operation::Remainder.number_type(left, right).map(|_| DataType::Int64),
        _ => None,
    };
    function(INTEGER_DIVIDE, returns, |arguments, to| {
        // Arrow's cast to an integer drops the fraction. Floats are divided as decimals, as MySQL does.
        let operand = |array: &ArrayRef| match array.data_type() {
            ty if is_integer(ty) => cast(array, &DataType::Int64),
            ty => cast(array, &decimal(MAX_DIGITS, digits(ty).map_or(QUOTIENT_SCALE, |(_, scale)| scale))),
        };
        let [left, right] = [operand(&arguments[0])?, operand(&arguments[1])?];
        let common = if left.data_type().is_integer() { right.data_type() } else { left.data_type() };
        let widened = |array: &ArrayRef| {
            if array.data_type().is_integer() && !common.is_integer() {
                cast(array, &decimal(MAX_DIGITS, 0))
            } else {
                Ok(array.clone())
            }
        };
        cast(&Operation::Divide.kernel(&widened(&left)?, &widened(&right)?)?, to)
    })
}

pub fn negate() -> ScalarUDF {
    let returns = |types: &[DataType]| match types {
        [number] if is_integer(number) => Some(DataType::Int64),
        [DataType::UInt64] => Some(decimal(20, 0)),
        [other] if other.is_numeric() || matches!(other, DataType::Interval(_) | DataType::Duration(_)) => {
            Some(other.clone())
        }
        _ => None,
    };
    function(NEGATE, returns, |arguments, to| Ok(numeric::neg(&cast(&arguments[0], to)?)?))
}

/// The same number, in a type where no sum of it can wrap around.
pub fn widen() -> ScalarUDF {
    let returns = |types: &[DataType]| match (types, types.first().and_then(digits)) {
        ([_], Some((whole, scale))) if whole + scale + ADDED_BY_SUM > MAX_DIGITS / 2 => {
            Some(decimal((whole + scale).max(MAX_DIGITS / 2 + 1), scale))
        }
        ([_], Some((whole, scale))) => Some(decimal(whole + scale, scale)),
        ([other], None) => Some(other.clone()),
        _ => None,
    };
    function(WIDEN, returns, |arguments, to| {
        let wide = cast(&as_number(&arguments[0])?, to)?;
        check_digits(&wide, MAX_DIGITS - ADDED_BY_SUM)?;
        Ok(wide)
    })
}

/// A truth value counts as 0 or 1, as in MySQL.
fn as_number(array: &ArrayRef) -> Result<ArrayRef> {
    if *array.data_type() == DataType::Boolean { cast(array, &DataType::Int64) } else { Ok(array.clone()) }
}
