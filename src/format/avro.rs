//! Avro as Confluent's converter has it: a zero, a schema's id, and a value whose schema carries Connect's.
//!
//! The Avro crates drop what a schema says of a primitive beside its type, which is where Connect's names are.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::datum::{Datum, Fields};
use super::json::too_deep;
use super::shape::{Base, Members, Shape, parameters};
use super::{MOST_DEPTH, Malformed};
use crate::change::read_tree;

pub const HEAD_BYTES: usize = 5;
const MOST_SCHEMA_DEPTH: usize = 128;
pub const CUT_SHORT: &str = "its Avro ends early, or doesn't fit its schema";
/// Holds a field's name where Avro can't.
pub const TRUE_NAME: &str = "logwake.name";

pub fn head(id: u32) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes()].concat()
}

pub fn schema_id(bytes: &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.strip_prefix(&[0])?.first_chunk()?))
}

pub fn schema(shape: &Shape) -> String {
    spell(shape, &mut HashSet::new()).to_string()
}

fn spell(shape: &Shape, defined: &mut HashSet<String>) -> Value {
    let mut spelled = match &shape.base {
        Base::Bool => json!({"type": "boolean"}),
        Base::Int16 => json!({"type": "int", "connect.type": "int16"}),
        Base::Int32 => json!({"type": "int"}),
        Base::Int64 => json!({"type": "long"}),
        Base::Float32 => json!({"type": "float"}),
        Base::Float64 => json!({"type": "double"}),
        Base::Text => json!({"type": "string"}),
        Base::Bytes => json!({"type": "bytes"}),
        Base::Array(items) => json!({"type": "array", "items": spell(items, defined)}),
        Base::Map(values) => json!({"type": "map", "values": spell(values, defined)}),
        Base::Struct(members) => {
            let parts: Vec<_> = shape.name.as_deref().unwrap_or_default().split('.').map(identifier).collect();
            if !defined.insert(parts.join(".")) {
                return nullable(shape, parts.join(".").into());
            }
            let (name, space) = parts.split_last().expect("a split has a part");
            json!({"type": "record", "name": name, "namespace": space.join("."), "fields": spell_fields(members, defined)})
        }
    };
    let parameters: Map<_, _> = shape.parameters.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
    let attributes = [
        ("connect.name", json!(shape.name)),
        ("connect.version", json!(shape.version)),
        ("connect.doc", json!(shape.doc)),
        ("connect.default", json!(shape.default)),
        ("connect.parameters", json!(Some(parameters).filter(|parameters| !parameters.is_empty()))),
    ];
    attributes.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(name, value)| spelled[name] = value);
    let precision = shape.parameter::<u32>("connect.decimal.precision").unwrap_or(64);
    if let Some(scale) = shape.parameter::<u32>("scale").filter(|&scale| scale <= precision) {
        (spelled["logicalType"], spelled["scale"], spelled["precision"]) =
            (json!("decimal"), json!(scale), json!(precision));
    }
    let is_plain = spelled.as_object().is_some_and(|attributes| attributes.len() == 1);
    nullable(shape, if is_plain { spelled["type"].take() } else { spelled })
}

fn spell_fields(members: &Members, defined: &mut HashSet<String>) -> Vec<Value> {
    let mut taken: HashSet<_> = members.iter().map(|member| member.0.clone()).collect();
    let field = |(name, shape): &(String, Shape)| {
        let mut field = named_field(name, spell(shape, defined), &mut taken);
        if shape.null_branch.is_some() {
            field["default"] = json!(shape.default);
        }
        field
    };
    members.iter().map(field).collect()
}

/// `taken` starts as the true names of all the record's fields.
pub fn named_field(name: &str, spelled: Value, taken: &mut HashSet<String>) -> Value {
    let mut legal = identifier(name);
    if legal == name {
        return json!({"name": name, "type": spelled});
    }
    while !taken.insert(legal.clone()) {
        legal.push('_');
    }
    json!({"name": legal, "type": spelled, TRUE_NAME: name})
}

fn nullable(shape: &Shape, spelled: Value) -> Value {
    match shape.null_branch {
        None => spelled,
        Some(0) => json!(["null", spelled]),
        Some(_) => json!([spelled, "null"]),
    }
}

pub fn identifier(name: &str) -> String {
    let legal = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    if legal.starts_with(|first: char| !first.is_ascii_digit()) { legal } else { format!("_{legal}") }
}

pub fn full_name(name: &str, space: &str) -> String {
    if name.contains('.') || space.is_empty() { name.to_owned() } else { format!("{space}.{name}") }
}

pub fn parse_schema(text: &str) -> Result<Shape, Malformed> {
    let schema = read_tree(text).map_err(|_| "its schema is not JSON")?;
    parse(&schema, "", &mut HashMap::new(), &mut 0)
        .ok_or_else(|| "its schema is not one that Kafka Connect writes".into())
}

/// Raises `height` to the shape's own, which names could make far greater than the text's.
fn parse(
    schema: &Value,
    space: &str,
    named: &mut HashMap<String, (Shape, usize)>,
    height: &mut usize,
) -> Option<Shape> {
    if let Value::Array(branches) = schema {
        let null = branches.iter().position(|branch| branch == "null").filter(|_| branches.len() == 2)?;
        return Some(Shape { null_branch: Some(null as u8), ..parse(&branches[1 - null], space, named, height)? });
    }
    let (mut record_name, mut inner) = (None, 0);
    let base = match schema.as_str().or(schema["type"].as_str())? {
        "boolean" => Base::Bool,
        "int" if matches!(schema["connect.type"].as_str(), Some("int8" | "int16")) => Base::Int16,
        "int" => Base::Int32,
        "long" => Base::Int64,
        "float" => Base::Float32,
        "double" => Base::Float64,
        "string" => Base::Text,
        "bytes" => Base::Bytes,
        "array" => Base::Array(parse(&schema["items"], space, named, &mut inner)?.into()),
        "map" => Base::Map(parse(&schema["values"], space, named, &mut inner)?.into()),
        "record" => {
            let name =
                record_name.insert(full_name(schema["name"].as_str()?, schema["namespace"].as_str().unwrap_or(space)));
            let space = name.rsplit_once('.').unwrap_or_default().0;
            let member = |field: &Value| {
                let name = field[TRUE_NAME].as_str().or(field["name"].as_str())?;
                Some((name.to_owned(), parse(&field["type"], space, named, &mut inner)?))
            };
            // Every value then takes a byte at least, which bounds the work that a message can ask for.
            let fields = schema["fields"].as_array().filter(|fields| !fields.is_empty())?;
            Base::Struct(fields.iter().map(member).collect::<Option<_>>()?)
        }
        other => {
            let (shape, own) = named.get(&full_name(other, space)).or(named.get(other))?;
            *height = (*height).max(*own);
            return Some(shape.clone());
        }
    };
    *height = (*height).max(inner + 1);
    let name = schema["connect.name"].as_str().map(String::from).or(record_name.clone());
    // Without Connect's name, nothing here would say what such a number means.
    if name.is_none() && !schema["logicalType"].is_null() && base != Base::Text {
        return None;
    }
    let shape = Shape { name, parameters: parameters(&schema["connect.parameters"]), ..base.into() };
    named.extend(record_name.map(|name| (name, (shape.clone(), inner + 1))));
    (inner < MOST_SCHEMA_DEPTH).then_some(shape)
}

pub fn write_branch(shape: &Shape, is_null: bool, out: &mut Vec<u8>) {
    if let Some(null) = shape.null_branch {
        write_long(i64::from(if is_null { null } else { 1 - null }), out);
    }
}

pub fn write(datum: &Datum<'_>, shape: &Shape, out: &mut Vec<u8>) {
    write_branch(shape, matches!(datum, Datum::Null), out);
    match (datum, &shape.base) {
        (Datum::Null, _) => {}
        (Datum::Text(text) | Datum::Typed(_, text), _) => write_counted(text.as_bytes(), out),
        (Datum::Number(digits), _) => write_counted(digits.as_bytes(), out),
        (Datum::Bytes(bytes), _) => write_counted(bytes, out),
        (Datum::Bool(value), _) => out.push((*value).into()),
        (Datum::Int(value), _) => write_long(*value, out),
        (Datum::Float32(value), _) => out.extend(value.to_le_bytes()),
        (Datum::Float64(value), _) => out.extend(value.to_le_bytes()),
        (Datum::List(items), Base::Array(item)) => {
            if !items.is_empty() {
                write_long(items.len() as i64, out);
                items.iter().for_each(|value| write(value, item, out));
            }
            out.push(0);
        }
        (Datum::List(_) | Datum::Record(_), _) => {
            let members = shape.members().into_iter().flat_map(|members| members.iter());
            members.zip(datum.parts()).for_each(|((_, shape), value)| write(value, shape, out));
        }
    }
}

pub fn write_counted(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

pub fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = (value << 1 ^ value >> 63) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// The bytes that are yet to be read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Reads which branch of a union follows.
    pub fn is_null(&mut self, shape: &Shape) -> Result<bool, Malformed> {
        match shape.null_branch {
            None => Ok(false),
            Some(null) => match self.long()? {
                branch @ (0 | 1) => Ok(branch == i64::from(null)),
                _ => Err(CUT_SHORT.into()),
            },
        }
    }

    pub fn fields(&mut self, members: &'a Members, depth: usize) -> Result<Fields<'a>, Malformed> {
        let mut fields = Vec::with_capacity(members.len());
        for (name, shape) in members.iter() {
            fields.push((name.into(), self.datum(shape, depth)?));
        }
        Ok(fields)
    }

    pub fn datum(&mut self, shape: &'a Shape, depth: usize) -> Result<Datum<'a>, Malformed> {
        if self.is_null(shape)? {
            return Ok(Datum::Null);
        }
        Ok(match &shape.base {
            Base::Bool => Datum::Bool(self.array()? != [0]),
            Base::Int16 | Base::Int32 | Base::Int64 => Datum::Int(self.long()?),
            Base::Float32 => Datum::Float32(f32::from_le_bytes(self.array()?)),
            Base::Float64 => Datum::Float64(f64::from_le_bytes(self.array()?)),
            Base::Text => Datum::text(self.text()?),
            Base::Bytes => Datum::Bytes(self.counted()?.into()),
            _ if depth >= MOST_DEPTH => return Err(too_deep()),
            Base::Array(item) => Datum::List(self.blocks(|reader| reader.datum(item, depth + 1))?),
            Base::Map(value) => {
                Datum::Record(self.blocks(|reader| Ok((reader.text()?.into(), reader.datum(value, depth + 1)?)))?)
            }
            Base::Struct(members) => Datum::Record(self.fields(members, depth + 1)?),
        })
    }

    pub fn blocks<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(items),
                // The block's size in bytes follows.
                ..0 => drop(self.long()?),
                _ => {}
            }
            for _ in 0..count.unsigned_abs() {
                items.push(item(self)?);
            }
        }
    }

    pub fn long(&mut self) -> Result<i64, Malformed> {
        let mut bits = 0_u64;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            bits |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && (shift < 63 || byte < 2) {
                return Ok((bits >> 1) as i64 ^ -((bits & 1) as i64));
            }
        }
        Err(CUT_SHORT.into())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (first, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(self.long()?).map_err(|_| CUT_SHORT)?;
        Ok(self.0.split_off(..length).ok_or(CUT_SHORT)?)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        super::json::utf8(self.counted()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_dont_get_a_schema_past_the_limit_on_nesting() {
        let chain = |links| {
            let link = |number: usize| {
                let inner = number.checked_sub(1).map_or("int".to_owned(), |last| format!("r{last}"));
                let record =
                    json!({"type": "record", "name": format!("r{number}"), "fields": [{"name": "f", "type": inner}]});
                json!({"name": format!("f{number}"), "type": record})
            };
            json!({"type": "record", "name": "all", "fields": Vec::from_iter((0..links).map(link))}).to_string()
        };
        assert!(parse_schema(&chain(100)).is_ok());
        assert!(parse_schema(&chain(200)).is_err());
    }
}
