//! Packed dates and times. A fraction follows its value, in one byte for every two digits.

use std::fmt::Write;

use crate::change::BadValue;
use crate::change::calendar::{self, OddDate, SECOND};
use crate::source::mysql::input::{big_endian, little_endian};

const SECONDS_FROM_1970: i64 = 946_684_800;

pub fn date(bytes: &[u8]) -> Result<i32, BadValue> {
    let bits = little_endian(bytes) as u32;
    calendar::date(bits >> 9, bits >> 5 & 15, bits & 31).ok_or(BadValue)
}

pub fn datetime(bytes: &[u8]) -> Result<i64, BadValue> {
    let (whole, fraction) = bytes.split_at_checked(5).ok_or(BadValue)?;
    let bits = big_endian(whole) ^ 1 << 39;
    let (year, month, day) = day(bits);
    let date = calendar::date(year, month, day).ok_or(BadValue)?;
    Ok(calendar::midnight(date) + seconds(bits & 0x1ffff) * SECOND + micros(big_endian(fraction), fraction.len()))
}

pub fn timestamp(bytes: &[u8]) -> Result<i64, BadValue> {
    let (whole, fraction) = bytes.split_at_checked(4).ok_or(BadValue)?;
    Ok(match big_endian(whole) as i64 * SECOND + micros(big_endian(fraction), fraction.len()) {
        0 => OddDate::ZERO.midnight(),
        since_1970 => since_1970 - SECONDS_FROM_1970 * SECOND,
    })
}

/// The whole and its fraction are one signed number.
pub fn time(bytes: &[u8]) -> Result<i64, BadValue> {
    let width = bytes.len().checked_sub(3).ok_or(BadValue)?;
    let signed = big_endian(bytes) as i64 - (1 << (bytes.len() * 8 - 1));
    let (whole, fraction) = (signed.unsigned_abs() >> (width * 8), signed.unsigned_abs() % (1 << (width * 8)));
    Ok(signed.signum() * (seconds(whole) * SECOND + micros(fraction, width)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    Date,
    Time,
    Both,
}

/// Prints the 8 bytes that a JSON document holds.
pub fn render(bytes: &[u8], shown: Shown, out: &mut String) -> std::fmt::Result {
    let signed = little_endian(bytes) as i64;
    let (bits, micros) = (signed.unsigned_abs() >> 24, signed.unsigned_abs() & 0xff_ffff);
    let ((year, month, day), mut time) = (day(bits), bits);
    if shown != Shown::Time {
        write!(out, "{year:04}-{month:02}-{day:02}")?;
        time &= 0x1ffff;
    }
    if shown != Shown::Date {
        let lead = if shown == Shown::Both {
            " "
        } else if signed < 0 {
            "-"
        } else {
            ""
        };
        write!(out, "{lead}{:02}:{:02}:{:02}.{micros:06}", time >> 12, time >> 6 & 63, time & 63)?;
    }
    Ok(())
}

fn day(bits: u64) -> (u32, u32, u32) {
    let months = (bits >> 22) as u32;
    (months / 13, months % 13, (bits >> 17 & 31) as u32)
}

fn seconds(bits: u64) -> i64 {
    ((bits >> 12) * 3600 + (bits >> 6 & 63) * 60 + (bits & 63)) as i64
}

fn micros(fraction: u64, width: usize) -> i64 {
    fraction as i64 * 100_i64.pow(3_u32.saturating_sub(width as u32))
}
