//! Proleptic Gregorian arithmetic for any year. Date libraries stop at 9999, and servers do not.

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const NANOS_PER_DAY: i64 = 86_400 * NANOS_PER_SECOND;

/// The calendar repeats every 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// Years are counted from March, which puts the leap day last.
const MARCH_OF_YEAR_ZERO: i64 = -719_468;

/// Days since 1970-01-01. The date must exist: see [`is_date`].
pub const fn days_from_date(year: i64, month: u8, day: u8) -> i64 {
    let (year, month) = if month > 2 { (year, month as i64 - 3) } else { (year - 1, month as i64 + 9) };
    let in_era = year.rem_euclid(400);
    let in_year = (153 * month + 2) / 5 + day as i64 - 1;
    MARCH_OF_YEAR_ZERO + year.div_euclid(400) * DAYS_PER_ERA + in_era * 365 + in_era / 4 - in_era / 100 + in_year
}

/// The year, month and day that lie `days` after 1970-01-01.
pub const fn date_from_days(days: i64) -> (i64, u8, u8) {
    let days = days - MARCH_OF_YEAR_ZERO;
    let in_era = days.rem_euclid(DAYS_PER_ERA);
    let years = (in_era - in_era / 1460 + in_era / 36_524 - in_era / 146_096) / 365;
    let in_year = in_era - (years * 365 + years / 4 - years / 100);
    let month = (5 * in_year + 2) / 153;
    let day = (in_year - (153 * month + 2) / 5 + 1) as u8;
    let year = days.div_euclid(DAYS_PER_ERA) * 400 + years;
    if month < 10 { (year, month as u8 + 3, day) } else { (year + 1, month as u8 - 9, day) }
}

pub const fn is_date(year: i64, month: u8, day: u8) -> bool {
    let last = match month {
        1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
        4 | 6 | 9 | 11 => 30,
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        _ => 0,
    };
    day >= 1 && day <= last
}
