//! Prints MySQL's binary JSON as the server does, after applying any logged differences.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;

use super::decimal::Packing;
use super::temporal::{self, Shown};
use crate::change::BadValue;
use crate::source::mysql::input::Input;

/// The server's own limit, with room to spare.
const DEEPEST: usize = 200;
/// A control character prints as six bytes. Only members that overlap, as no server writes them, give more.
const MOST_GROWTH: usize = 8;
const LITERAL: u8 = 4;

type Parsed<T> = Result<T, BadValue>;

/// Only the containers that a difference reaches are taken apart.
enum Node<'a> {
    Packed(u8, &'a [u8]),
    /// An array's members have empty keys.
    Open {
        is_object: bool,
        members: Vec<(Cow<'a, str>, Node<'a>)>,
    },
}

pub fn render(document: &[u8], differences: &[u8], out: &mut String) -> Parsed<()> {
    let mut root = Node::of(document);
    let (mut input, mut room) = (Input(differences), document.len() + differences.len());
    while !input.0.is_empty() {
        let (operation, path) = (input.byte()?, text(input.string()?)?);
        let edit = match operation {
            0 => Edit::Replace(Node::of(input.string()?)),
            1 => Edit::Insert(Node::of(input.string()?)),
            2 => Edit::Remove,
            _ => return Err(BadValue),
        };
        root.edit(path.strip_prefix('$').ok_or(BadValue)?, edit, 0, &mut room)?;
    }
    let longest = out.len() + (document.len() + differences.len() + 1) * MOST_GROWTH;
    root.render(out, 0, longest)
}

enum Edit<'a> {
    Replace(Node<'a>),
    Insert(Node<'a>),
    Remove,
}

impl<'a> Node<'a> {
    /// An empty value is what a NOT NULL column gets in place of NULL.
    fn of(document: &'a [u8]) -> Self {
        document.split_first().map_or(Self::Packed(LITERAL, &[0]), |(&kind, data)| Self::Packed(kind, data))
    }

    fn render(&self, out: &mut String, depth: usize, longest: usize) -> Parsed<()> {
        if depth > DEEPEST || out.len() > longest {
            return Err(BadValue);
        }
        let is_object = match *self {
            Self::Packed(kind @ ..LITERAL, _) => kind < 2,
            Self::Packed(kind, data) => return scalar(kind, Input(data), out),
            Self::Open { is_object, .. } => is_object,
        };
        out.push(if is_object { '{' } else { '[' });
        let mut separator = "";
        let mut member = |key: &str, value: &Self| {
            out.push_str(std::mem::replace(&mut separator, ", "));
            if is_object {
                quote(key, out);
                out.push_str(": ");
            }
            value.render(out, depth + 1, longest)
        };
        match self {
            Self::Packed(kind, data) => unpack(*kind, data, |key, value| member(key, &value))?,
            Self::Open { members, .. } => members.iter().try_for_each(|(key, value)| member(key, value))?,
        }
        out.push(if is_object { '}' } else { ']' });
        Ok(())
    }

    /// `room` is how many more members the bytes can have, unless they overlap.
    fn edit(&mut self, path: &'a str, edit: Edit<'a>, depth: usize, room: &mut usize) -> Parsed<()> {
        if path.is_empty() {
            let Edit::Replace(value) = edit else { return Err(BadValue) };
            *self = value;
            return Ok(());
        }
        if let Self::Packed(kind @ ..LITERAL, data) = *self {
            let mut members = Vec::new();
            unpack(kind, data, |key, value| {
                *room = room.checked_sub(1).ok_or(BadValue)?;
                members.push((key.into(), value));
                Ok(())
            })?;
            *self = Self::Open { is_object: kind < 2, members };
        }
        let (leg, rest) = first_leg(path).filter(|_| depth < DEEPEST).ok_or(BadValue)?;
        let (members, place, key) = match (self, leg) {
            (Self::Open { is_object: true, members }, Leg::Key(key)) => {
                let place = members.binary_search_by(|(own, _)| (own.len(), own).cmp(&(key.len(), &key)));
                (members, place, key)
            }
            (Self::Open { is_object: false, members }, Leg::Index(index) | Leg::FromLast(index)) => {
                let index = if path.starts_with("[l") { members.len().saturating_sub(index + 1) } else { index };
                let is_there = index < members.len() && !(rest.is_empty() && matches!(edit, Edit::Insert(_)));
                let place = if is_there { Ok(index) } else { Err(index.min(members.len())) };
                (members, place, "".into())
            }
            // What is not an array counts as an array of itself.
            (node, Leg::Index(0) | Leg::FromLast(0)) => return node.edit(rest, edit, depth + 1, room),
            _ => return Err(BadValue),
        };
        match (place, edit, rest) {
            (Ok(index), Edit::Remove, "") => drop(members.remove(index)),
            (Err(index), Edit::Insert(value), "") => members.insert(index, (key, value)),
            (Ok(index), edit, _) => members[index].1.edit(rest, edit, depth + 1, room)?,
            (Err(_), ..) => return Err(BadValue),
        }
        Ok(())
    }
}

enum Leg<'a> {
    Key(Cow<'a, str>),
    Index(usize),
    FromLast(usize),
}

fn first_leg(path: &str) -> Option<(Leg<'_>, &str)> {
    if let Some(inside) = path.strip_prefix('[') {
        let (index, rest) = inside.split_once(']')?;
        let number = |digits: &str| digits.parse::<u32>().ok().map(|number| number as usize);
        return match index.strip_prefix("last") {
            Some("") => Some((Leg::FromLast(0), rest)),
            Some(back) => Some((Leg::FromLast(number(back.strip_prefix('-')?)?), rest)),
            None => Some((Leg::Index(number(index)?), rest)),
        };
    }
    let name = path.strip_prefix('.')?;
    if name.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(name).into_iter::<String>();
        let key = strings.next()?.ok()?;
        return Some((Leg::Key(key.into()), name.get(strings.byte_offset()..)?));
    }
    let (key, rest) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
    Some((Leg::Key(key.into()), rest))
}

/// Visits a container's members. Its tables of keys and of values come first, and point into what follows.
fn unpack<'a>(kind: u8, data: &'a [u8], mut each: impl FnMut(&'a str, Node<'a>) -> Parsed<()>) -> Parsed<()> {
    let (is_object, width) = (kind < 2, if kind & 1 == 1 { 4 } else { 2 });
    let mut values = Input(data);
    let count = values.number(width)? as usize;
    let data = data.get(..values.number(width)? as usize).ok_or(BadValue)?;
    let mut keys = Input(values.bytes(if is_object { count * (width + 2) } else { 0 })?);
    let from = |offset: u64| data.get(offset as usize..).ok_or(BadValue);
    for _ in 0..count {
        let key = if is_object { Input(from(keys.number(width)?)?).bytes(keys.number(2)? as usize)? } else { &[] };
        let kind = values.byte()?;
        let is_inline = matches!(kind, LITERAL..=6) || width == 4 && matches!(kind, 7 | 8);
        let value = if is_inline { values.bytes(width)? } else { from(values.number(width)?)? };
        each(text(key)?, Node::Packed(kind, value))?;
    }
    Ok(())
}

fn scalar(kind: u8, mut input: Input<'_>, out: &mut String) -> Parsed<()> {
    let mut digits = itoa::Buffer::new();
    match kind {
        LITERAL => out.push_str(["null", "true", "false"].get(usize::from(input.byte()?)).ok_or(BadValue)?),
        5 => out.push_str(digits.format(input.number(2)? as i16)),
        7 => out.push_str(digits.format(input.number(4)? as i32)),
        9 => out.push_str(digits.format(input.number(8)? as i64)),
        6 | 8 | 10 => out.push_str(digits.format(input.number(1 << (kind / 2 - 2))?)),
        11 => double(f64::from_bits(input.number(8)?), out)?,
        12 => quote(text(sized(&mut input)?)?, out),
        15 => opaque(input.byte()?, sized(&mut input)?, out)?,
        _ => return Err(BadValue),
    }
    Ok(())
}

/// A value of one of the server's column types.
fn opaque(column_type: u8, bytes: &[u8], out: &mut String) -> Parsed<()> {
    let mut printed = String::new();
    match (column_type, bytes) {
        (246, [precision, scale, packed @ ..]) => return Packing::new(*precision, *scale)?.render(packed, out),
        (10, _) => temporal::render(bytes, Shown::Date, &mut printed),
        (11, _) => temporal::render(bytes, Shown::Time, &mut printed),
        (7 | 12, _) => temporal::render(bytes, Shown::Both, &mut printed),
        (253, _) => printed.write_str(text(bytes)?),
        _ => {
            let lines: Vec<_> = bytes.chunks(57).map(|line| base64::prelude::BASE64_STANDARD.encode(line)).collect();
            write!(printed, "base64:type{column_type}:{}", lines.join("\n"))
        }
    }
    .map_err(|_| BadValue)?;
    quote(&printed, out);
    Ok(())
}

/// The shortest digits that read back the same, with an exponent only for the very large and the very small.
fn double(value: f64, out: &mut String) -> Parsed<()> {
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e').ok_or(BadValue)?;
    let (count, exponent) =
        (digits.bytes().filter(u8::is_ascii_digit).count(), exponent.parse::<isize>().map_err(|_| BadValue)?);
    if exponent < -15 || exponent >= 15 && count as isize <= exponent + 1 {
        out.push_str(&scientific);
        return Ok(());
    }
    write!(out, "{value}{}", if value.fract() == 0.0 { ".0" } else { "" }).map_err(|_| BadValue)
}

fn quote(text: &str, out: &mut String) {
    out.push('"');
    let mut rest = text;
    while let Some(index) = rest.bytes().position(|byte| matches!(byte, ..0x20 | b'"' | b'\\')) {
        out.push_str(&rest[..index]);
        let _ = match rest.as_bytes()[index] {
            8 => out.write_str("\\b"),
            12 => out.write_str("\\f"),
            plain @ (b'\t' | b'\n' | b'\r' | b'"' | b'\\') => write!(out, "{}", plain.escape_ascii()),
            control => write!(out, "\\u{control:04x}"),
        };
        rest = &rest[index + 1..];
    }
    out.push_str(rest);
    out.push('"');
}

/// Bytes that follow their count, which has 7 bits in each byte.
fn sized<'a>(input: &mut Input<'a>) -> Parsed<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = input.byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return input.bytes(length);
        }
    }
    Err(BadValue)
}

fn text(bytes: &[u8]) -> Parsed<&str> {
    std::str::from_utf8(bytes).map_err(|_| BadValue)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn members_that_overlap_are_refused_before_they_multiply() {
        let mut array = vec![0, 0, 4, 0];
        for _ in 0..40 {
            let size = (array.len() as u16 + 10).to_le_bytes();
            array = [&[2, 0, size[0], size[1], 2, 10, 0, 2, 10, 0], &array[..]].concat();
        }
        let mut out = String::new();
        assert!(super::render(&[&[2], &array[..]].concat(), &[], &mut out).is_err());
        assert!(out.len() < 4000);
    }

    #[test]
    fn damaged_documents_and_differences_never_panic() {
        let document = hex::decode("00010018000b000100020c006102000c000501000c0a000178").unwrap();
        let differences = b"\x01\x09$.a[last]\x03\x05\x07\x00\x02\x08$.\"a\"[0]";
        let mut random = StdRng::seed_from_u64(1);
        let mut printed = 0;
        for _ in 0..20_000 {
            let [mut document, mut differences] = [document.clone(), differences.to_vec()];
            let damaged = if random.random() { &mut document } else { &mut differences };
            let index = random.random_range(0..damaged.len());
            damaged[index] = if random.random() { random.random() } else { random.random_range(0..16) };
            printed += usize::from(super::render(&document, &differences, &mut String::new()).is_ok());
        }
        let mut whole = String::new();
        super::render(&document, differences, &mut whole).unwrap();
        assert_eq!(whole, r#"{"a": [7, "x"]}"#);
        assert!((1..20_000).contains(&printed));
    }
}
