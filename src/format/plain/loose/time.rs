//! Dates and times as people spell them. One that a microsecond can't hold, or that no calendar has, is none.

use std::ops::RangeInclusive;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, Timelike};

use super::{Datum, Doubt};
use crate::change::Kind;
use crate::change::calendar::{DAY, EPOCH_DAYS_FROM_CE, MICROS_1970_TO_2000, SECOND};
use crate::change::text::temporal;
use crate::error::{Error, Result};

/// Outside these, what is not spelled as ISO has it is more likely a code.
const USUAL_YEARS: RangeInclusive<u32> = 1800..=2199;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

const EITHER_ORDER: Doubt =
    "its date may have the day or the month first: set source.text.date_format, as to %d/%m/%Y or %m/%d/%Y";
const SHORT_YEAR: Doubt = "its date has a year of two digits: set source.text.date_format, as to %d/%m/%y";
const OTHER_FORMAT: Doubt = "its date is spelled in another way than the setting says: change source.text.date_format";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    date: NaiveDate,
    pub clock: Option<Clock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub micros: i64,
    /// In seconds east of UTC.
    pub offset: Option<i32>,
}

impl Moment {
    fn days(self) -> i32 {
        self.date.num_days_from_ce() - EPOCH_DAYS_FROM_CE
    }

    /// As a timestamp counts it, in UTC if it has a zone.
    fn micros(self) -> i64 {
        let time = self.clock.map_or(0, |clock| clock.micros - i64::from(clock.offset.unwrap_or(0)) * SECOND);
        i64::from(self.days()) * DAY + time
    }

    pub fn datum(self) -> Datum<'static> {
        self.as_kind(match self.clock {
            None => &Kind::Date,
            Some(Clock { offset: None, .. }) => &Kind::Timestamp,
            Some(_) => &Kind::TimestampTz,
        })
    }

    pub fn as_kind(self, kind: &'static Kind) -> Datum<'static> {
        let mut text = String::with_capacity(32);
        match kind {
            Kind::Date => temporal::render_date(self.days(), &mut text),
            Kind::Timestamp => temporal::render_timestamp(self.micros(), "", &mut text),
            _ => temporal::render_timestamp(self.micros(), "+00:00", &mut text),
        }
        Datum::Typed(kind, text.into())
    }
}

/// For the usual cell, whose digits need no respelling: ISO's form, in UTC or with no zone.
pub fn read_utc(cell: &str) -> Option<Datum<'_>> {
    let (date, rest) = cell.split_at_checked(10)?;
    let [_, _, _, _, b'-', _, _, b'-', _, _] = date.as_bytes() else { return None };
    let mut scan = Scan(cell);
    scan.day(false)?.ok().filter(|_| scan.0.len() == rest.len())?;
    if rest.is_empty() {
        return Some(Datum::Typed(&Kind::Date, date.into()));
    }
    let [b'T' | b' ', _, _, b':', _, _, b':', ..] = rest.as_bytes() else { return None };
    let (kind, zone, time) = match rest.strip_suffix('Z').or(rest.strip_suffix("+00:00")) {
        Some(time) => (&Kind::TimestampTz, "+00:00", time.get(1..)?),
        None => (&Kind::Timestamp, "", rest.get(1..)?),
    };
    clock(time).filter(|_| time.bytes().all(|byte| matches!(byte, b'0'..=b':' | b'.')))?;
    let time = if time.contains('.') { time.trim_end_matches('0').trim_end_matches('.') } else { time };
    Some(Datum::Typed(kind, [date, " ", time, zone].concat().into()))
}

/// Where a format is set, it alone says whether the day or the month is first.
pub fn read(cell: &str, has_format: bool) -> Result<Option<Moment>, Doubt> {
    let mut scan = Scan(cell);
    let Some((date, clock)) = scan.day(has_format).zip(after_date(scan.0)) else { return Ok(None) };
    Ok(Some(Moment { date: date?, clock }))
}

fn after_date(rest: &str) -> Option<Option<Clock>> {
    match rest {
        "" => Some(None),
        _ => clock(rest.strip_prefix(['T', 't', ' ', ','])?.trim_start()).map(Some),
    }
}

pub fn clock(text: &str) -> Option<Clock> {
    let mut scan = Scan(text);
    let mut hour = scan.digits(1..=2)?;
    let minute = scan.after(':')?.digits(2..=2)?;
    let (mut second, mut micros) = (0, 0);
    if scan.eat(":") {
        second = scan.digits(2..=2)?;
        if scan.eat(".") || scan.eat(",") {
            let fraction = Some(scan.run(u8::is_ascii_digit)).filter(|digits| !digits.is_empty())?;
            let fraction = fraction.trim_end_matches('0');
            micros = fraction.parse().unwrap_or(0) * 10_i64.pow(6_usize.checked_sub(fraction.len())? as u32);
        }
    }
    scan.0 = scan.0.trim_start();
    if let Some(half) = ["am", "pm"].iter().position(|half| scan.eat(half)) {
        hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * half as u32;
    }
    let offset = zone(scan.0.trim_start())?;
    let seconds = i64::from(hour * 3600 + minute * 60 + second);
    (hour < 24 && minute < 60 && second < 60).then_some(Clock { micros: seconds * SECOND + micros, offset })
}

fn zone(text: &str) -> Option<Option<i32>> {
    let mut scan = Scan(text);
    let is_named = ["z", "utc", "gmt"].iter().any(|name| scan.eat(name));
    if scan.0.is_empty() {
        return Some(is_named.then_some(0));
    }
    let sign = if scan.eat("-") { -1 } else { scan.after('+').map(|_| 1)? };
    let (hours, minutes) = match scan.0.len() {
        4 => scan.digits(4..=4).map(|both| (both / 100, both % 100))?,
        2 => (scan.digits(2..=2)?, 0),
        _ => (scan.digits(2..=2)?, scan.after(':')?.digits(2..=2)?),
    };
    (scan.0.is_empty() && hours < 24 && minutes < 60).then_some(Some(sign * (hours * 3600 + minutes * 60) as i32))
}

struct Scan<'a>(&'a str);

impl<'a> Scan<'a> {
    fn run(&mut self, is_part: fn(&u8) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.bytes().take_while(is_part).count());
        self.0 = rest;
        run
    }

    fn digits(&mut self, count: RangeInclusive<usize>) -> Option<u32> {
        Some(self.run(u8::is_ascii_digit)).filter(|digits| count.contains(&digits.len()))?.parse().ok()
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    fn after(&mut self, mark: char) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(mark)?;
        Some(self)
    }

    fn month(&mut self) -> Option<u32> {
        let word = self.run(u8::is_ascii_alphabetic);
        let is_named = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        MONTHS.iter().position(is_named).filter(|_| word.len() >= 3).map(|index| index as u32 + 1)
    }

    fn day(&mut self, has_format: bool) -> Option<Result<NaiveDate, Doubt>> {
        let date = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| year > 0);
        let usual = |year, month, day| date(year, month, day).filter(|_| USUAL_YEARS.contains(&year));
        let (start, first) = (self.0, self.run(u8::is_ascii_digit));
        if first.is_empty() {
            let (month, day) = (self.month()?, self.after(' ')?.digits(1..=2)?);
            self.eat(",");
            return usual(self.after(' ')?.digits(4..=4)?, month, day).map(Ok);
        }
        let mark = self.0.chars().next().filter(|mark| "-/. ".contains(*mark))?;
        let is_named = self.after(mark)?.0.starts_with(|next: char| next.is_ascii_alphabetic());
        let second = if is_named { self.month()? } else { self.digits(1..=2).filter(|_| mark != ' ')? };
        let third = self.after(mark)?.run(u8::is_ascii_digit);
        let (lengths, is_padded) = ((first.len(), third.len()), start.len() - self.0.len() == 10);
        let (first, third) = (first.parse().ok()?, third.parse().ok()?);
        match lengths {
            (4, 2) if is_padded && mark == '-' => date(first, second, third).map(Ok),
            // `2024.1.5` is a version.
            (4, 1..=2) if is_padded || mark != '.' => usual(first, second, third).map(Ok),
            (1..=2, 4) if is_named => usual(third, second, first).map(Ok),
            (1..=2, 4) => match (usual(third, second, first), usual(third, first, second)) {
                (None, None) => None,
                _ if has_format => Some(Err(OTHER_FORMAT)),
                // Those who write points put the day first.
                (day_first, _) if mark == '.' => Some(day_first.ok_or(EITHER_ORDER)),
                (Some(one), Some(other)) if one != other => Some(Err(EITHER_ORDER)),
                (one, other) => one.or(other).map(Ok),
            },
            (1..=2, 2) if is_named || mark == '/' => date(2000, second, first)
                .or(date(2000, first, second))
                .map(|_| Err(if has_format { OTHER_FORMAT } else { SHORT_YEAR })),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct DateFormat(Vec<Item<'static>>);

impl DateFormat {
    pub fn new(format: &str) -> Result<Self> {
        let reads_back = |format: &Self| format.write(&Kind::Date, "2031-12-25").is_some();
        StrftimeItems::new(format).parse_to_owned().ok().map(Self).filter(reads_back).ok_or_else(|| {
            let remedy = "write it as strftime takes it, such as %d/%m/%Y, %Y%m%d or %d.%m.%y %H.%M";
            Error::usage("text.date_format doesn't spell a year, a month and a day", remedy)
        })
    }

    /// A time may follow a format that has none.
    pub fn read(&self, cell: &str) -> Option<Moment> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, cell, self.0.iter()).ok()?;
        // `%Y` would take `24` for a year of the first century.
        let date = parsed.to_naive_date().ok().filter(|date| (1000..=9999).contains(&date.year()))?;
        let clock = match parsed.hour_mod_12() {
            None => after_date(rest)?,
            Some(_) => {
                let time = parsed.to_naive_time().ok()?;
                let nanos = Some(i64::from(time.nanosecond())).filter(|nanos| nanos % 1000 == 0)?;
                let micros = Some(nanos / 1000).filter(|micros| *micros < SECOND)?;
                let offset = parsed.offset().or(zone(rest.trim_start())?);
                Some(Clock { micros: i64::from(time.num_seconds_from_midnight()) * SECOND + micros, offset })
            }
        };
        // `%Y%m%d` would take `202411` for the first of January.
        let is_short = |moment: &Moment| {
            cell.bytes().all(|byte| byte.is_ascii_digit()) && self.spell(moment.micros()).as_deref() != Some(cell)
        };
        Some(Moment { date, clock }).filter(|moment| !is_short(moment))
    }

    fn spell(&self, micros: i64) -> Option<String> {
        let (time, mut text) =
            (DateTime::from_timestamp_micros(micros.checked_add(MICROS_1970_TO_2000)?)?, String::new());
        time.format_with_items(self.0.iter()).write_to(&mut text).ok().map(|()| text)
    }

    /// Takes a date or a timestamp in its text form. Nothing if the format would lose some of it.
    pub fn write(&self, kind: &Kind, text: &str) -> Option<String> {
        let micros = match kind {
            Kind::Date => i64::from(temporal::parse_date(text)?).checked_mul(DAY)?,
            _ => temporal::parse_timestamp(text)?,
        };
        let mut spelled = self.spell(micros)?;
        if self.read(&spelled)?.clock.is_none() {
            spelled.push_str(text.get(10..)?);
        }
        (self.read(&spelled)?.micros() == micros).then_some(spelled)
    }
}
