//! Every kind's exact text form, read and written: ISO dates and durations, hex bytes, arrays in braces.

pub mod json;
mod list;
pub mod temporal;

use std::fmt::Write;

use arrow_array::ArrayRef;

use super::{BadValue, ColumnBuilder, ColumnView, DECIMAL_NAN, Interval, Kind, fixed};
use crate::error::{Error, Result};

pub use list::{elements, push_element};

pub fn parse(text: &[u8], into: &mut ColumnBuilder) -> Result<(), BadValue> {
    let utf8 = || std::str::from_utf8(text).map_err(|_| BadValue);
    match *into.kind() {
        Kind::Bool => into.push(match text {
            b"t" => 1_u8,
            b"f" => 0,
            _ => return Err(BadValue),
        }),
        Kind::Int16 => into.push(number::<i16>(utf8()?)?),
        Kind::Int32 => into.push(number::<i32>(utf8()?)?),
        Kind::Int64 => into.push(number::<i64>(utf8()?)?),
        Kind::Float32 => into.push(number::<f32>(utf8()?)?),
        Kind::Float64 => into.push(number::<f64>(utf8()?)?),
        Kind::Decimal { scale, .. } => into.push(parse_decimal(utf8()?, scale).ok_or(BadValue)?),
        Kind::Date => into.push(temporal::parse_date(utf8()?).ok_or(BadValue)?),
        Kind::Time => into.push(temporal::parse_time(utf8()?).ok_or(BadValue)?),
        Kind::Duration => into.push(temporal::parse_duration(utf8()?).ok_or(BadValue)?),
        Kind::Timestamp | Kind::TimestampTz => into.push(temporal::parse_timestamp(utf8()?).ok_or(BadValue)?),
        Kind::Interval => into.push_bytes(&temporal::parse_interval(utf8()?).ok_or(BadValue)?.to_bytes())?,
        Kind::Uuid => into.push_bytes(uuid::Uuid::try_parse_ascii(text).map_err(|_| BadValue)?.as_bytes())?,
        Kind::Bytes => {
            into.push_bytes(&hex::decode(text.strip_prefix(b"\\x").ok_or(BadValue)?).map_err(|_| BadValue)?)?;
        }
        Kind::Numeric | Kind::Text | Kind::Json | Kind::List(_) | Kind::Other => into.push_bytes(text)?,
    }
    Ok(())
}

/// Appends the text of a cell from a `ColumnView`.
pub fn render(kind: &Kind, cell: &[u8], out: &mut String) {
    let mut digits = itoa::Buffer::new();
    match *kind {
        Kind::Bool => out.push(if cell == [0] { 'f' } else { 't' }),
        Kind::Int16 => out.push_str(digits.format(i16::from_ne_bytes(fixed(cell)))),
        Kind::Int32 => out.push_str(digits.format(i32::from_ne_bytes(fixed(cell)))),
        Kind::Int64 => out.push_str(digits.format(i64::from_ne_bytes(fixed(cell)))),
        Kind::Float32 => render_float(f32::from_ne_bytes(fixed(cell)), out),
        Kind::Float64 => render_float(f64::from_ne_bytes(fixed(cell)), out),
        Kind::Decimal { scale, .. } => render_decimal(i128::from_ne_bytes(fixed(cell)), scale, out),
        Kind::Date => temporal::render_date(i32::from_ne_bytes(fixed(cell)), out),
        Kind::Time => temporal::render_time(i64::from_ne_bytes(fixed(cell)), out),
        Kind::Duration => temporal::render_duration(i64::from_ne_bytes(fixed(cell)), out),
        Kind::Timestamp => temporal::render_timestamp(i64::from_ne_bytes(fixed(cell)), "", out),
        Kind::TimestampTz => temporal::render_timestamp(i64::from_ne_bytes(fixed(cell)), "+00:00", out),
        Kind::Interval => temporal::render_interval(Interval::from_bytes(fixed(cell)), out),
        Kind::Uuid => out.push_str(uuid::Uuid::from_bytes(fixed(cell)).hyphenated().encode_lower(&mut [0; 36])),
        Kind::Bytes => {
            out.push_str("\\x");
            out.push_str(&hex::encode(cell));
        }
        // A text column was checked to be UTF-8 when it was built.
        Kind::Numeric | Kind::Text | Kind::Json | Kind::List(_) | Kind::Other => {
            out.push_str(&String::from_utf8_lossy(cell));
        }
    }
}

pub fn printed(kind: &Kind, cell: &[u8]) -> String {
    let mut printed = String::new();
    render(kind, cell, &mut printed);
    printed
}

/// The same for people, cut short.
pub fn shown(kind: &Kind, cell: &[u8]) -> String {
    const LONGEST: usize = 200;
    let text = printed(kind, cell);
    text[..text.floor_char_boundary(LONGEST)].to_owned()
}

/// As `parse`, for a number that a wider column has given more zeros at the end of its fraction.
pub fn parse_widened(text: &[u8], into: &mut ColumnBuilder) -> Result<(), BadValue> {
    let is_exact = matches!(into.kind(), Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Decimal { .. });
    match str::from_utf8(text) {
        Ok(digits) if is_exact && digits.contains('.') => {
            parse(digits.trim_end_matches('0').trim_end_matches('.').as_bytes(), into)
        }
        _ => parse(text, into),
    }
}

pub fn render_column(kind: &Kind, column: &ArrayRef) -> Result<ArrayRef> {
    if kind.width().is_none() && *kind != Kind::Bytes {
        return Ok(column.clone());
    }
    let view = ColumnView::new(column)?;
    let mut rendered = ColumnBuilder::new(Kind::Text);
    let mut text = String::new();
    for row in 0..column.len() {
        let Some(cell) = view.get(row) else {
            rendered.push_null();
            continue;
        };
        text.clear();
        render(kind, cell, &mut text);
        rendered.push_bytes(text.as_bytes()).map_err(|BadValue| Error::unexpected("a batch's text exceeds 2 GB"))?;
    }
    Ok(rendered.finish()?)
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T, BadValue> {
    text.parse().map_err(|_| BadValue)
}

/// Reads a decimal as a count of units of `10^-scale`, unless digits would be lost.
pub fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    if text == "NaN" {
        return Some(DECIMAL_NAN);
    }
    let magnitude = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let padding = usize::from(scale).checked_sub(fraction.len()).filter(|_| !whole.is_empty())?;
    let mut units = 0_i128;
    for digit in whole.chars().chain(fraction.chars()) {
        units = units.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())?;
    }
    units = units.checked_mul(10_i128.checked_pow(padding as u32)?).filter(|&units| units != DECIMAL_NAN)?;
    Some(if magnitude.len() < text.len() { -units } else { units })
}

fn render_decimal(units: i128, scale: u8, out: &mut String) {
    if units == DECIMAL_NAN {
        return out.push_str("NaN");
    }
    let scale = usize::from(scale);
    let sign = if units < 0 { "-" } else { "" };
    let _ = write!(out, "{sign}{:0width$}", units.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, '.');
    }
}

fn render_float<F: Copy + Into<f64> + std::fmt::Debug>(value: F, out: &mut String) {
    match value.into() {
        f64::INFINITY => out.push_str("Infinity"),
        f64::NEG_INFINITY => out.push_str("-Infinity"),
        // Debug gives the shortest digits that read back the same, with an exponent where that is shorter.
        _ => {
            let _ = write!(out, "{value:?}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(kind: &Kind, text: &str) -> Result<String, BadValue> {
        let mut builder = ColumnBuilder::new(kind.clone());
        parse(text.as_bytes(), &mut builder)?;
        let column = builder.finish().unwrap();
        let mut out = String::new();
        render(kind, ColumnView::new(&column).unwrap().get(0).unwrap(), &mut out);
        Ok(out)
    }

    #[test]
    fn values_at_the_edges_read_back_the_same() {
        let decimal = Kind::Decimal { precision: 38, scale: 3 };
        let cases: [(Kind, &[&str]); 11] = [
            (Kind::Date, &["0000-00-00", "2021-00-09", "2001-02-31", "0000-01-01"]),
            (Kind::Timestamp, &["0000-00-00 00:00:00", "9999-12-00 23:59:59.999999"]),
            (Kind::Duration, &["-838:59:59", "-00:00:00.5", "00:00:00"]),
            (decimal, &["NaN", "-0.001", "0.000", "99999999999999999999999999999999999.999"]),
            (Kind::Float64, &["NaN", "-0.0", "-Infinity", "1e-300", "0.30000000000000004"]),
            (Kind::Date, &["4714-11-24 BC", "0001-12-31 BC", "2000-02-29", "5874897-12-31", "-infinity"]),
            (Kind::Time, &["00:00:00", "24:00:00", "12:00:00.5"]),
            (Kind::Timestamp, &["294276-12-31 23:59:59.999999", "1969-12-31 23:59:59.000001", "infinity"]),
            (Kind::TimestampTz, &["0044-03-15 12:00:00+00:00 BC"]),
            (Kind::Interval, &["PT0S", "P-1Y-2M2DT-0.000001S", "PT2562047788H54.775807S", "-infinity"]),
            (Kind::Bytes, &["\\x", "\\x00ff"]),
        ];
        for (kind, texts) in cases {
            for text in texts {
                assert_eq!(round_trip(&kind, text).as_deref(), Ok(*text));
            }
        }
    }

    #[test]
    fn what_is_not_exactly_a_value_is_refused() {
        let decimal = Kind::Decimal { precision: 5, scale: 1 };
        for (kind, text) in [
            (&decimal, "1.25"),
            (&decimal, ""),
            (&Kind::Date, "2001-13-01"),
            (&Kind::Date, "99999999999-01-01"),
            (&Kind::Time, "99999999999999999:00:00"),
            (&Kind::Time, "00:00:NaN"),
            (&Kind::TimestampTz, "2000-01-01 00:00:00+05:45"),
            (&Kind::Interval, "1 day"),
            (&Kind::Interval, "P99999999999Y"),
        ] {
            assert_eq!(round_trip(kind, text), Err(BadValue), "{text}");
        }
    }
}
