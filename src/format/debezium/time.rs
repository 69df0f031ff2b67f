//! Debezium's dates and times, which count from 1970 or are ISO text, and its stand-ins for the infinities.

use chrono::{DateTime, Datelike, Timelike};

use super::form::Unit;
use crate::change::calendar::{DAY, DAYS_1970_TO_2000, MICROS_1970_TO_2000, OddDate};
use crate::change::text::temporal::{parse_date, parse_time};

/// What Postgres's Java driver calls the infinities, in any unit.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const NEG_INFINITY: i64 = -9_223_372_036_832_400_000;
/// Days since 1970 that no database's calendar goes past.
const FIRST_DAY: i64 = -2_440_588;
const LAST_DAY: i64 = 2_145_042_905;

const TENS: [u32; 6] = [1, 10, 100, 1000, 10_000, 100_000];

impl Unit {
    pub fn to_micros(self, count: i64) -> Option<i64> {
        match self {
            Self::Millis => count.checked_mul(1000),
            Self::Micros => Some(count),
            Self::Nanos => (count % 1000 == 0).then_some(count / 1000),
        }
    }

    pub fn of_micros(self, micros: i64) -> Option<i64> {
        match self {
            Self::Millis => (micros % 1000 == 0).then_some(micros / 1000),
            Self::Micros => Some(micros),
            Self::Nanos => micros.checked_mul(1000),
        }
    }
}

pub fn read_days(days: i64) -> Option<i32> {
    match days {
        // The infinities overflow, in one way in a snapshot and in another in the log.
        -622_191_234 | -2_147_472_692 => Some(i32::MAX),
        -625_821_272 | -2_147_472_691 => Some(i32::MIN),
        FIRST_DAY..=LAST_DAY => Some(days as i32 - DAYS_1970_TO_2000),
        _ => None,
    }
}

pub fn write_days(date: i32) -> Option<i64> {
    Some(i64::from(date) + i64::from(DAYS_1970_TO_2000)).filter(|days| (FIRST_DAY..=LAST_DAY).contains(days))
}

pub fn read_timestamp(count: i64, unit: Unit) -> Option<i64> {
    match if matches!(count, INFINITY | NEG_INFINITY) { count } else { unit.to_micros(count)? } {
        INFINITY => Some(i64::MAX),
        NEG_INFINITY => Some(i64::MIN),
        micros => (micros >= FIRST_DAY * DAY).then(|| micros - MICROS_1970_TO_2000),
    }
}

pub fn write_timestamp(timestamp: i64, unit: Unit) -> Option<i64> {
    match timestamp {
        i64::MAX => Some(INFINITY),
        i64::MIN => Some(NEG_INFINITY),
        _ => unit.of_micros(since_1970(timestamp).filter(|&micros| micros < INFINITY)?),
    }
}

fn since_1970(timestamp: i64) -> Option<i64> {
    timestamp.checked_add(MICROS_1970_TO_2000).filter(|_| OddDate::of_timestamp(timestamp).is_none())
}

pub fn write_zoned(timestamp: i64, digits: u8) -> Option<String> {
    if matches!(timestamp, i64::MAX | i64::MIN) {
        return Some(if timestamp > 0 { "infinity" } else { "-infinity" }.to_owned());
    }
    let time = DateTime::from_timestamp_micros(since_1970(timestamp)?)?.naive_utc();
    let mut out = String::with_capacity(32);
    match time.year() {
        ..0 => out.push('-'),
        10_000.. => out.push('+'),
        _ => {}
    }
    let (year, month, day) = (time.year().unsigned_abs(), time.month(), time.day());
    let (hour, minute, second, micros) = (time.hour(), time.minute(), time.second(), time.nanosecond() / 1000);
    let parts = [
        (year, 4, "-"),
        (month, 2, "-"),
        (day, 2, "T"),
        (hour, 2, ":"),
        (minute, 2, ":"),
        (second, 2, "."),
        (micros, 6, ""),
    ];
    // `write!` takes several times as long.
    for (number, width, after) in parts {
        let digits = number.max(1).ilog10() + 1;
        out.extend(
            (0..digits.max(width)).rev().map(|place| char::from(b'0' + (number / TENS[place as usize] % 10) as u8)),
        );
        out.push_str(after);
    }
    let end = out.trim_end_matches('0').len().max(out.len() - 6 + usize::from(digits));
    out.truncate(out[..end].trim_end_matches('.').len());
    out.push('Z');
    Some(out)
}

pub fn read_date_text(text: &str) -> Option<i32> {
    match text.strip_suffix('Z').unwrap_or(text) {
        "infinity" | "+292278994-08-16" => Some(i32::MAX),
        "-infinity" | "+292269055-12-02" => Some(i32::MIN),
        date => read_days(days(date)?),
    }
}

pub fn read_time_text(text: &str) -> Option<i64> {
    let (time, offset) = split_zone(text)?;
    (offset == 0).then_some(time)
}

pub fn read_timestamp_text(text: &str) -> Option<i64> {
    match text {
        "infinity" => Some(i64::MAX),
        "-infinity" => Some(i64::MIN),
        _ => {
            let (date, time) = text.split_once('T')?;
            let (time, offset) = split_zone(time)?;
            let micros = i128::from(days(date)?) * i128::from(DAY) + i128::from(time - offset);
            read_timestamp(micros.try_into().ok()?, Unit::Micros)
        }
    }
}

/// Since 1970. In ISO's count, the year before 1 is 0.
fn days(date: &str) -> Option<i64> {
    let digits = date.trim_start_matches(['+', '-']);
    let (year, rest) = digits.split_once('-')?;
    let year: i64 = year.parse::<u32>().ok()?.into();
    let year = if date.starts_with('-') { -year } else { year };
    // The calendar repeats every 400 years.
    let near = match year {
        2000..2400 => parse_date(digits),
        _ => parse_date(&format!("{}-{rest}", 2000 + year.rem_euclid(400))),
    };
    let near = near.filter(|&near| OddDate::of_date(near).is_none())?;
    Some(i64::from(near + DAYS_1970_TO_2000) + (year - 2000).div_euclid(400) * 146_097)
}

/// Gives a time of day, and how far its zone is ahead of UTC.
pub fn split_zone(text: &str) -> Option<(i64, i64)> {
    let (time, zone) = text.split_at(text.find(['Z', '+', '-']).unwrap_or(text.len()));
    let clock = |text: &str| match (text.matches(':').count(), text.split_once('.')) {
        (0, _) => parse_time(&format!("{text}:00:00")),
        (1, _) => parse_time(&format!("{text}:00")),
        (_, Some((_, fraction))) if fraction.len() > 6 => parse_time(text.trim_end_matches('0')),
        _ => parse_time(text),
    };
    let offset = match zone.split_at_checked(1) {
        None | Some(("Z", "")) => 0,
        Some(("+", ahead)) => clock(ahead)?,
        Some(("-", behind)) => -clock(behind)?,
        Some(_) => return None,
    };
    Some((clock(time)?, offset))
}
