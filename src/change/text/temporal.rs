//! Dates, times and intervals as text, over their whole range.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};

use super::{parse_decimal, render_decimal};
use crate::change::Interval;
use crate::change::calendar::{self, DAY, OddDate, SECOND};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

// The calendar repeats every 400 years, which takes chrono to years far outside its range.
const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;
const EPOCH_YEAR: i64 = 2000;
const EPOCH_DAYS_FROM_CE: i64 = calendar::EPOCH_DAYS_FROM_CE as i64;

pub fn parse_date(text: &str) -> Option<i32> {
    match text {
        "infinity" => Some(i32::MAX),
        "-infinity" => Some(i32::MIN),
        _ => {
            let (date, era) = split_era(text);
            odd(text).map(OddDate::date).or_else(|| days(date, era)?.try_into().ok())
        }
    }
}

pub fn parse_time(text: &str) -> Option<i64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let micros = u32::try_from(parse_decimal(seconds, 6)?).ok()?;
    Some(
        i64::from(hours.parse::<u16>().ok()?) * HOUR
            + i64::from(minutes.parse::<u8>().ok()?) * MINUTE
            + i64::from(micros),
    )
}

pub fn parse_duration(text: &str) -> Option<i64> {
    text.strip_prefix('-').map_or_else(|| parse_time(text), |magnitude| Some(-parse_time(magnitude)?))
}

/// Takes UTC or no zone.
pub fn parse_timestamp(text: &str) -> Option<i64> {
    match text {
        "infinity" => Some(i64::MAX),
        "-infinity" => Some(i64::MIN),
        _ => {
            let (text, era) = split_era(text);
            let (date, time) = text.split_once(' ')?;
            let time = time.strip_suffix("+00").or(time.strip_suffix("+00:00")).unwrap_or(time);
            let midnight = match odd(date).filter(|_| matches!(era, Era::Common)) {
                Some(odd) => odd.midnight(),
                None => days(date, era)?.checked_mul(DAY)?,
            };
            midnight.checked_add(parse_time(time)?)
        }
    }
}

/// Takes an ISO 8601 duration in which each part has its own sign.
pub fn parse_interval(text: &str) -> Option<Interval> {
    match text {
        "infinity" => return Some(Interval::INFINITY),
        "-infinity" => return Some(Interval::NEG_INFINITY),
        _ => {}
    }
    let text = text.strip_prefix('P')?;
    let (mut date, mut time) = text.split_once('T').unwrap_or((text, ""));
    let part = |rest: &mut &str, unit: char, scale: u8| match rest.split_once(unit) {
        Some((number, after)) => {
            *rest = after;
            i64::try_from(parse_decimal(number, scale)?).ok().map(i128::from)
        }
        None => Some(0),
    };
    let months = part(&mut date, 'Y', 0)? * 12 + part(&mut date, 'M', 0)?;
    let days = part(&mut date, 'D', 0)?;
    let micros = part(&mut time, 'H', 0)? * i128::from(HOUR)
        + part(&mut time, 'M', 0)? * i128::from(MINUTE)
        + part(&mut time, 'S', 6)?;
    (date.is_empty() && time.is_empty()).then_some(Interval {
        micros: micros.try_into().ok()?,
        days: days.try_into().ok()?,
        months: months.try_into().ok()?,
    })
}

pub fn render_date(days: i32, out: &mut String) {
    match days {
        i32::MAX => out.push_str("infinity"),
        i32::MIN => out.push_str("-infinity"),
        _ if let Some(odd) = OddDate::of_date(days) => {
            let _ = write!(out, "{odd}");
        }
        _ => {
            let era = render_day(days.into(), out);
            out.push_str(era.suffix());
        }
    }
}

pub fn render_time(micros: i64, out: &mut String) {
    let _ = write!(out, "{:02}:{:02}:", micros / HOUR, micros % HOUR / MINUTE);
    if micros % MINUTE < 10 * SECOND {
        out.push('0');
    }
    render_seconds(micros % MINUTE, out);
}

pub fn render_duration(micros: i64, out: &mut String) {
    if micros < 0 {
        out.push('-');
    }
    render_time(micros.saturating_abs(), out);
}

pub fn render_timestamp(micros: i64, zone: &str, out: &mut String) {
    match micros {
        i64::MAX => out.push_str("infinity"),
        i64::MIN => out.push_str("-infinity"),
        _ if let Some((odd, time)) = OddDate::of_timestamp(micros) => {
            let _ = write!(out, "{odd} ");
            render_time(time, out);
            out.push_str(zone);
        }
        _ => {
            let era = render_day(micros.div_euclid(DAY), out);
            out.push(' ');
            render_time(micros.rem_euclid(DAY), out);
            out.push_str(zone);
            out.push_str(era.suffix());
        }
    }
}

pub fn render_interval(interval: Interval, out: &mut String) {
    match interval {
        Interval::INFINITY => out.push_str("infinity"),
        Interval::NEG_INFINITY => out.push_str("-infinity"),
        Interval { micros: 0, days: 0, months: 0 } => out.push_str("PT0S"),
        Interval { micros, days, months } => {
            let part = |count: i64, unit: char, out: &mut String| {
                if count != 0 {
                    let _ = write!(out, "{count}{unit}");
                }
            };
            out.push('P');
            part((months / 12).into(), 'Y', out);
            part((months % 12).into(), 'M', out);
            part(days.into(), 'D', out);
            if micros != 0 {
                out.push('T');
            }
            part(micros / HOUR, 'H', out);
            part(micros % HOUR / MINUTE, 'M', out);
            if micros % MINUTE != 0 {
                render_seconds(micros % MINUTE, out);
                out.push('S');
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Era {
    Common,
    Before,
}

impl Era {
    fn suffix(self) -> &'static str {
        match self {
            Self::Common => "",
            Self::Before => " BC",
        }
    }
}

fn split_era(text: &str) -> (&str, Era) {
    text.strip_suffix(Era::Before.suffix()).map_or((text, Era::Common), |date| (date, Era::Before))
}

fn odd(date: &str) -> Option<OddDate> {
    let mut parts = date.splitn(3, '-').map(|part| part.parse().ok());
    OddDate::of_date(calendar::date(parts.next()??, parts.next()??, parts.next()??)?)
}

fn days(date: &str, era: Era) -> Option<i64> {
    let (year, rest) = date.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year = i64::from(year.parse::<u32>().ok()?);
    let years = match era {
        Era::Common => year,
        Era::Before => 1 - year,
    } - EPOCH_YEAR;
    let near_year = (EPOCH_YEAR + years.rem_euclid(CYCLE_YEARS)) as i32;
    let near = NaiveDate::from_ymd_opt(near_year, month.parse().ok()?, day.parse().ok()?)?;
    Some(i64::from(near.num_days_from_ce()) - EPOCH_DAYS_FROM_CE + years.div_euclid(CYCLE_YEARS) * CYCLE_DAYS)
}

fn render_day(days: i64, out: &mut String) -> Era {
    let near = NaiveDate::from_num_days_from_ce_opt((EPOCH_DAYS_FROM_CE + days.rem_euclid(CYCLE_DAYS)) as i32)
        .expect("the years 2000 to 2399 are in range");
    let year = i64::from(near.year()) + days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS;
    let (year, era) = if year > 0 { (year, Era::Common) } else { (1 - year, Era::Before) };
    let _ = write!(out, "{year:04}-{:02}-{:02}", near.month(), near.day());
    era
}

fn render_seconds(micros: i64, out: &mut String) {
    render_decimal(micros.into(), 6, out);
    let digits = out.trim_end_matches('0');
    out.truncate(digits.strip_suffix('.').unwrap_or(digits).len());
}
