//! JSON values, read and written. A number keeps its digits, and no value nests without bound.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::datum::{Datum, Fields};
use super::shape::{Base, Shape};
use super::{MOST_DEPTH, Malformed};
use crate::change::Kind;

const NOT_JSON: &str = "it is not valid JSON";

/// An object's fields, each still as its text.
pub struct RawFields<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> RawFields<'a> {
    /// Nothing for null too.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|field| field.0 == name).map(|field| field.1).filter(|text| *text != "null")
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|field| field.0 == name)
    }

    pub fn read(self, depth: usize) -> Result<Fields<'a>, Malformed> {
        let mut fields = Vec::with_capacity(self.0.len());
        for (name, text) in self.0 {
            fields.push((name, read(text, depth)?));
        }
        Ok(fields)
    }
}

impl<'a> Deserialize<'a> for RawFields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Collector;
        impl<'a> Visitor<'a> for Collector {
            type Value = RawFields<'a>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let mut fields = Vec::with_capacity(16);
                while let Some((Name(name), value)) = map.next_entry::<_, &RawValue>()? {
                    fields.push((name, value.get()));
                }
                Ok(RawFields(fields))
            }
        }
        deserializer.deserialize_map(Collector)
    }
}

pub fn fields(text: &str) -> Result<RawFields<'_>, Malformed> {
    serde_json::from_str(text)
        .map_err(|error| if error.is_data() { "it is not a JSON object" } else { NOT_JSON }.into())
}

/// Reads the object or the null that `text` starts with, and gives what follows it.
pub fn leading_fields(text: &str) -> Result<(Option<RawFields<'_>>, &str), Malformed> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let first = values.next().and_then(Result::ok).ok_or(NOT_JSON)?;
    Ok((first, text.get(values.byte_offset()..).unwrap_or_default()))
}

/// Takes one of the values of `RawFields`, which is known to be well-formed.
pub fn read(text: &str, depth: usize) -> Result<Datum<'_>, Malformed> {
    let quoted =
        || text.strip_prefix('"')?.strip_suffix('"').filter(|inner| memchr::memchr(b'\\', inner.as_bytes()).is_none());
    Ok(match text.as_bytes().first() {
        Some(b'n') => Datum::Null,
        Some(b't') => Datum::Bool(true),
        Some(b'f') => Datum::Bool(false),
        Some(b'"') => Datum::Text(match quoted() {
            Some(plain) => plain.into(),
            None => serde_json::from_str::<String>(text).map_err(|_| "a text has half of a surrogate pair")?.into(),
        }),
        Some(b'[' | b'{') if depth >= MOST_DEPTH => return Err(too_deep()),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| NOT_JSON)?;
            Datum::List(items.into_iter().map(|item| read(item.get(), depth + 1)).collect::<Result<_, _>>()?)
        }
        Some(b'{') => Datum::Record(fields(text)?.read(depth + 1)?),
        _ => text.parse().map_or(Datum::Number(text), Datum::Int),
    })
}

pub fn too_deep() -> Malformed {
    Malformed(format!("a value nests more than {MOST_DEPTH} deep"))
}

pub fn utf8(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|_| "it is not UTF-8".into())
}

/// Where a slice of `whole` lies in it.
pub fn within(whole: &[u8], part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// A list is written as a struct where its shape says so.
pub fn write(datum: &Datum<'_>, shape: Option<&Shape>, out: &mut Vec<u8>) {
    match (datum, shape.map(|shape| &shape.base)) {
        (Datum::Null, _) => out.extend(b"null"),
        (Datum::Bool(value), _) => put(value, out),
        (Datum::Int(value), _) => put(value, out),
        (Datum::Float32(value), _) if value.is_finite() => put(value, out),
        (Datum::Float64(value), _) if value.is_finite() => put(value, out),
        (Datum::Float32(value), _) => put(not_finite(f64::from(*value)), out),
        (Datum::Float64(value), _) => put(not_finite(*value), out),
        (Datum::Number(digits), _) => out.extend(digits.as_bytes()),
        (Datum::Typed(Kind::Json, json), _) => out.extend(json.as_bytes()),
        (Datum::Typed(Kind::Numeric, digits), _) if digits.ends_with(|last: char| last.is_ascii_digit()) => {
            out.extend(digits.as_bytes());
        }
        (Datum::Typed(Kind::Timestamp | Kind::TimestampTz, time), _) if time.get(10..11) == Some(" ") => {
            quoted(&time.replacen(' ', "T", 1), out);
        }
        (Datum::Text(text) | Datum::Typed(_, text), _) => quoted(text, out),
        (Datum::Bytes(bytes), _) => {
            let start = out.len() + 1;
            out.resize(start + bytes.len().div_ceil(3) * 4 + 1, b'"');
            BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room for every digit");
        }
        (Datum::List(values), Some(Base::Struct(members))) => {
            bracketed(*b"{}", members.iter().zip(values), out, |((name, shape), value), out| {
                label(name, out);
                write(value, Some(shape), out);
            });
        }
        (Datum::List(items), _) => bracketed(*b"[]", items, out, |item, out| write(item, None, out)),
        (Datum::Record(fields), _) => bracketed(*b"{}", fields, out, |(name, value), out| {
            label(name, out);
            write(value, None, out);
        }),
    }
}

fn not_finite(value: f64) -> &'static str {
    match value {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

pub fn bracketed<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut each: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        each(item, out);
    }
    out.push(close);
}

pub fn label(name: &str, out: &mut Vec<u8>) {
    quoted(name, out);
    out.push(b':');
}

/// Most text needs no escape, and a test with no early exit is done many bytes at a time.
fn quoted(text: &str, out: &mut Vec<u8>) {
    if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return put(text, out);
    }
    out.reserve(text.len() + 3);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

pub fn put(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("a plain value can be written to memory");
}
