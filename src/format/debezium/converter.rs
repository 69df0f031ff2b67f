//! JSON as Kafka Connect's converter has it: a value alone, or as the payload beside its schema.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::change::read_tree;
use crate::format::Malformed;
use crate::format::json::{bracketed, fields, label, put, too_deep, utf8, within};
use crate::format::shape::{Base, Shape, parameters};

const MOST_REMEMBERED_SCHEMAS: usize = 256;

/// Finds the payload in a key or value. A topic repeats a few long schemas, so each is parsed once.
#[derive(Default)]
pub struct Unwrapper {
    /// All the text before a payload, and the schema that it holds. The latest is first.
    known: Vec<(Vec<u8>, Arc<Shape>)>,
}

impl Unwrapper {
    pub fn payload(&mut self, bytes: &[u8]) -> Result<(Range<usize>, Option<Arc<Shape>>), Malformed> {
        let found = self.known.iter().position(|(head, _)| bytes.starts_with(head) && bytes.ends_with(b"}"));
        if let Some(index) = found {
            self.known[..=index].rotate_right(1);
            return Ok((self.known[0].0.len()..bytes.len() - 1, Some(self.known[0].1.clone())));
        }
        let has = |word: &[u8]| {
            bytes.iter().take(32).copied().collect::<Vec<_>>().windows(word.len()).any(|part| part == word)
        };
        if bytes.starts_with(b"{\"before\"") || !(has(b"\"schema\"") || has(b"\"payload\"")) {
            return Ok((0..bytes.len(), None));
        }
        let outer = fields(utf8(bytes)?)?;
        let payload = outer.0.iter().find(|field| field.0 == "payload").map(|field| within(bytes, field.1));
        let is_wrapped = outer.0.len() == 2 && outer.has("schema");
        let schema = outer.get("schema").map(|schema| schema.starts_with('{').then_some(schema));
        match (payload.filter(|_| is_wrapped), schema) {
            (Some(payload), None) => Ok((payload, None)),
            (Some(payload), Some(Some(schema))) => {
                let shape = Arc::new(parse_schema(&read_tree(schema).map_err(|_| too_deep())?)?);
                if payload.end + 1 == bytes.len() {
                    self.known.truncate(MOST_REMEMBERED_SCHEMAS);
                    self.known.insert(0, (bytes[..payload.start].to_vec(), shape.clone()));
                }
                Ok((payload, Some(shape)))
            }
            _ => Ok((0..bytes.len(), None)),
        }
    }
}

fn parse_schema(schema: &Value) -> Result<Shape, Malformed> {
    let member = |field: &Value| {
        Ok((field["field"].as_str().ok_or("a field of its schema has no name")?.to_owned(), parse_schema(field)?))
    };
    let base = match schema["type"].as_str().unwrap_or_default() {
        "boolean" => Base::Bool,
        "int8" | "int16" => Base::Int16,
        "int32" => Base::Int32,
        "int64" => Base::Int64,
        "float" | "float32" => Base::Float32,
        "double" | "float64" => Base::Float64,
        "string" => Base::Text,
        "bytes" => Base::Bytes,
        "array" => Base::Array(parse_schema(&schema["items"])?.into()),
        "map" => Base::Map(parse_schema(&schema["values"])?.into()),
        "struct" => Base::Struct(
            schema["fields"].as_array().into_iter().flatten().map(member).collect::<Result<_, Malformed>>()?,
        ),
        _ => return Err("its schema has a type that Kafka Connect doesn't".into()),
    };
    Ok(Shape {
        name: schema["name"].as_str().map(String::from),
        parameters: parameters(&schema["parameters"]),
        ..base.into()
    })
}

/// All that comes before a payload. A key's bytes choose its partition, so the order is the converter's own.
pub fn head(shape: &Shape) -> Vec<u8> {
    let mut out = b"{\"schema\":".to_vec();
    write_schema(shape, None, &mut out);
    out.extend(b",\"payload\":");
    out
}

fn write_schema(shape: &Shape, field: Option<&str>, out: &mut Vec<u8>) {
    out.extend(b"{\"type\":");
    put(base_name(&shape.base), out);
    match &shape.base {
        Base::Array(items) => {
            out.extend(b",\"items\":");
            write_schema(items, None, out);
        }
        Base::Struct(members) => {
            out.extend(b",\"fields\":");
            bracketed(*b"[]", members.iter(), out, |(name, member), out| write_schema(member, Some(name), out));
        }
        _ => {}
    }
    attribute("optional", Some(shape.null_branch.is_some()), out);
    attribute("name", shape.name.as_ref(), out);
    attribute("version", shape.version, out);
    attribute("doc", shape.doc, out);
    if !shape.parameters.is_empty() {
        out.extend(b",\"parameters\":");
        bracketed(*b"{}", &shape.parameters, out, |(name, value), out| {
            label(name, out);
            put(value, out);
        });
    }
    attribute("default", shape.default, out);
    attribute("field", field, out);
    out.push(b'}');
}

fn base_name(base: &Base) -> &'static str {
    match base {
        Base::Bool => "boolean",
        Base::Int16 => "int16",
        Base::Int32 => "int32",
        Base::Int64 => "int64",
        Base::Float32 => "float",
        Base::Float64 => "double",
        Base::Text => "string",
        Base::Bytes => "bytes",
        Base::Array(_) => "array",
        Base::Map(_) => "map",
        Base::Struct(_) => "struct",
    }
}

/// For people.
pub fn type_name(shape: &Shape) -> String {
    match (&shape.base, &shape.name) {
        (Base::Array(items), _) => format!("array of {}", type_name(items)),
        (base, Some(name)) => format!("{} ({name})", base_name(base)),
        (base, None) => base_name(base).to_owned(),
    }
}

fn attribute(name: &str, value: Option<impl Serialize>, out: &mut Vec<u8>) {
    if let Some(value) = value {
        out.push(b',');
        label(name, out);
        put(&value, out);
    }
}

/// Respells a key as Java's converter does: control characters in upper case, and a pair of escapes for a long one.
pub fn as_java_spells(json: Vec<u8>) -> Vec<u8> {
    if !json.iter().any(|&byte| byte == b'\\' || byte >= 0xf0) {
        return json;
    }
    let (text, mut out) = (String::from_utf8_lossy(&json), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next() {
                Some('u') => {
                    out.extend("\\u".chars().chain(characters.by_ref().take(4).map(|digit| digit.to_ascii_uppercase())))
                }
                escaped => out.extend(std::iter::once('\\').chain(escaped)),
            },
            '\u{10000}'.. => {
                out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|half| format!("\\u{half:04X}")))
            }
            _ => out.push(character),
        }
    }
    out.into_bytes()
}
