//! Dates from their parts, also those that MySQL stores and no calendar has, such as `0000-00-00`.
//!
//! Those are counted up from the smallest integer, far below any real date.

use std::fmt;

use chrono::{Datelike, NaiveDate};

/// In microseconds, as `DAY` is.
pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400_000_000;
pub const EPOCH_DAYS_FROM_CE: i32 = 730_120;
pub const DAYS_1970_TO_2000: i32 = 10_957;
pub const MICROS_1970_TO_2000: i64 = DAYS_1970_TO_2000 as i64 * DAY;
const ODD_DATES: u32 = 10_000 << 9;

/// The value of a `Kind::Date`, for years up to 9999.
#[inline]
pub fn date(year: u32, month: u32, day: u32) -> Option<i32> {
    if year > 9999 || month > 12 || day > 31 {
        return None;
    }
    Some(match NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| year > 0) {
        Some(real) => real.num_days_from_ce() - EPOCH_DAYS_FROM_CE,
        None => OddDate(year << 9 | month << 5 | day).date(),
    })
}

/// The timestamp at which a `date` starts.
#[inline]
pub fn midnight(date: i32) -> i64 {
    OddDate::of_date(date).map_or_else(|| i64::from(date) * DAY, OddDate::midnight)
}

/// A date with a year, month or day of zero, or with a day past its month's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OddDate(u32);

impl OddDate {
    pub const ZERO: Self = Self(0);

    #[inline]
    pub fn of_date(date: i32) -> Option<Self> {
        let number = date.wrapping_sub(i32::MIN + 1) as u32;
        (number < ODD_DATES).then_some(Self(number))
    }

    /// Gives the time of day too.
    #[inline]
    pub fn of_timestamp(timestamp: i64) -> Option<(Self, i64)> {
        let (micros, day) = (timestamp.wrapping_sub(i64::MIN + 1) as u64, DAY as u64);
        (micros < u64::from(ODD_DATES) * day).then(|| (Self((micros / day) as u32), (micros % day) as i64))
    }

    pub fn date(self) -> i32 {
        i32::MIN + 1 + self.0 as i32
    }

    pub fn midnight(self) -> i64 {
        i64::MIN + 1 + i64::from(self.0) * DAY
    }
}

impl fmt::Display for OddDate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:02}-{:02}", self.0 >> 9, self.0 >> 5 & 15, self.0 & 31)
    }
}
