//! An Avro schema as a graph, in which a named type is one node wherever it is used.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

use crate::change::Kind;
use crate::change::read_tree;
use crate::format::Malformed;
use crate::format::avro::{TRUE_NAME, full_name};
use crate::format::plain::Type;
use crate::format::plain::bounds::Unfolding;
use crate::format::plain::exact::in_field;
use crate::format::plain::exact::time::Zone;

/// An index into `Schema::nodes`.
const LONGEST_NAME: usize = 1000;
const MOST_CANONICAL_BYTES: usize = 16 << 20;

pub type Id = usize;

pub struct Schema {
    pub nodes: Vec<Node>,
    pub root: Id,
    pub rows: Arc<Type>,
    /// What a message in the single-object encoding names it by.
    pub fingerprint: u64,
}

pub enum Node {
    Null,
    Bool,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    Text,
    Fixed(usize),
    Enum(Vec<String>),
    Array(Id),
    Map(Id),
    /// No branch is a union.
    Union(Vec<Id>),
    Record(Record),
    /// With the primitive or the fixed that holds it.
    Logical(Logical, Box<Node>),
}

#[derive(Default)]
pub struct Record {
    pub fields: Vec<Field>,
    /// Has the aliases too.
    pub places: HashMap<String, usize>,
}

pub struct Field {
    pub name: String,
    pub node: Id,
    pub default: Option<Value>,
}

#[derive(Clone, Copy)]
pub enum Logical {
    Decimal {
        precision: u32,
        scale: u32,
    },
    BigDecimal,
    Uuid,
    Date,
    /// With the nanoseconds in its unit.
    Time(i128),
    Timestamp(i128, Zone),
    Duration,
    /// logwake's own, which other readers take as the text or the bytes that hold it.
    Json,
}

impl Schema {
    /// Takes the schemas that it refers to, each after those that it needs.
    pub fn parse(text: &[u8], references: &[(String, String)]) -> Result<Self, Malformed> {
        let mut parser = Parser::default();
        for (name, text) in references {
            parser.document(text.as_bytes()).map_err(|Malformed(reason)| Malformed(format!("in {name}, {reason}")))?;
        }
        let root = parser.document(text)?;
        let rows = type_of(&parser.nodes, root, &mut Unfolding::default()).into();
        Ok(Self { nodes: parser.nodes, root, rows, fingerprint: fingerprint(&parser.canonical) })
    }
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    named: HashMap<String, Id>,
    /// The specification's Parsing Canonical Form of the last document.
    canonical: String,
}

fn lacks(attribute: &str) -> Malformed {
    Malformed(format!("a type in the Avro schema has no valid \"{attribute}\""))
}

impl Parser {
    /// serde_json bounds how deep the text nests, and so this recursion.
    fn document(&mut self, text: &[u8]) -> Result<Id, Malformed> {
        let schema = read_tree(text);
        self.canonical.clear();
        self.node(&schema.map_err(|error| Malformed(format!("the Avro schema is not JSON: {error}")))?, "")
    }

    fn node(&mut self, schema: &Value, space: &str) -> Result<Id, Malformed> {
        let word = match schema.get("type").unwrap_or(schema) {
            Value::String(word) => word.as_str(),
            Value::Array(branches) => return self.union(branches, space),
            inner if schema.get("type").is_some() => return self.node(inner, space),
            _ => return Err(lacks("type")),
        };
        let node = match word {
            "null" => Node::Null,
            "boolean" => Node::Bool,
            "int" => Node::Int,
            "long" => Node::Long,
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes,
            "string" => Node::Text,
            "array" => return self.collection(Node::Array, (word, "items"), schema, space),
            "map" => return self.collection(Node::Map, (word, "values"), schema, space),
            "error" if schema.is_object() => return self.definition("record", schema, space),
            "record" | "enum" | "fixed" if schema.is_object() => return self.definition(word, schema, space),
            name => {
                let found = self.named.get_key_value(&full_name(name, space));
                let (name, id) = (found.or(self.named.get_key_value(name.trim_start_matches('.'))))
                    .ok_or_else(|| Malformed(format!("the Avro schema doesn't define the type {name:.100}")))?;
                let _ = write!(self.canonical, "\"{name}\"");
                self.check_size()?;
                return Ok(*id);
            }
        };
        let _ = write!(self.canonical, "\"{word}\"");
        Ok(self.add(with_logical(node, schema)))
    }

    fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn listed<T>(
        &mut self,
        items: &[Value],
        mut each: impl FnMut(&mut Self, &Value) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        self.canonical.push('[');
        let mut parsed = Vec::with_capacity(items.len());
        for item in items {
            self.canonical.extend((!parsed.is_empty()).then_some(','));
            parsed.push(each(self, item)?);
        }
        self.canonical.push(']');
        Ok(parsed)
    }

    fn union(&mut self, branches: &[Value], space: &str) -> Result<Id, Malformed> {
        let branches = self.listed(branches, |parser, branch| parser.node(branch, space))?;
        if branches.iter().any(|&branch| matches!(self.nodes[branch], Node::Union(_))) {
            return Err("the Avro schema has a union right inside another".into());
        }
        Ok(self.add(Node::Union(branches)))
    }

    fn collection(
        &mut self,
        make: fn(Id) -> Node,
        (word, attribute): (&str, &str),
        schema: &Value,
        space: &str,
    ) -> Result<Id, Malformed> {
        let _ = write!(self.canonical, r#"{{"type":"{word}","{attribute}":"#);
        let inner = self.node(schema.get(attribute).ok_or_else(|| lacks(attribute))?, space)?;
        self.canonical.push('}');
        Ok(self.add(make(inner)))
    }

    fn check_size(&self) -> Result<(), Malformed> {
        let is_small = self.canonical.len() <= MOST_CANONICAL_BYTES;
        is_small.then_some(()).ok_or_else(|| "the Avro schema is over 16 MiB with its names spelled out".into())
    }

    fn definition(&mut self, word: &str, schema: &Value, space: &str) -> Result<Id, Malformed> {
        let name = schema["name"].as_str();
        let name = full_name(name.ok_or_else(|| lacks("name"))?, schema["namespace"].as_str().unwrap_or(space));
        if name.len() > LONGEST_NAME {
            return Err(Malformed(format!("the Avro schema has a name of over {LONGEST_NAME} bytes")));
        }
        self.check_size()?;
        let list = |attribute| schema[attribute].as_array().ok_or_else(|| lacks(attribute));
        // A record's fields may name it.
        let id = self.add(Node::Null);
        self.named.insert(name.clone(), id);
        let _ = write!(self.canonical, r#"{{"name":"{name}","type":"{word}","#);
        self.nodes[id] = match word {
            "fixed" => {
                let size = whole(&schema["size"]).ok_or_else(|| lacks("size"))?;
                let _ = write!(self.canonical, r#""size":{size}"#);
                with_logical(Node::Fixed(size as usize), schema)
            }
            "enum" => {
                let _ = write!(self.canonical, r#""symbols":{}"#, schema["symbols"]);
                let symbols = list("symbols")?.iter().map(|symbol| symbol.as_str().map(String::from));
                Node::Enum(symbols.collect::<Option<_>>().ok_or_else(|| lacks("symbols"))?)
            }
            _ => Node::Record(self.record(list("fields")?, name.rsplit_once('.').unwrap_or_default().0)?),
        };
        self.canonical.push('}');
        Ok(id)
    }

    fn record(&mut self, spelled: &[Value], space: &str) -> Result<Record, Malformed> {
        self.canonical.push_str(r#""fields":"#);
        let fields = self.listed(spelled, |parser, field| {
            let name = field[TRUE_NAME].as_str().or(field["name"].as_str()).ok_or_else(|| lacks("name"))?;
            let _ = write!(parser.canonical, r#"{{"name":{},"type":"#, field["name"]);
            let node = parser.node(&field["type"], space).map_err(in_field(name))?;
            parser.canonical.push('}');
            Ok(Field { name: name.to_owned(), node, default: field.get("default").cloned() })
        })?;
        let mut places = HashMap::new();
        for (place, field) in fields.iter().enumerate() {
            if places.insert(field.name.clone(), place).is_some() {
                return Err(Malformed(format!("a record in the Avro schema has two fields named {}", field.name)));
            }
        }
        for (place, field) in spelled.iter().enumerate() {
            for alias in field["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                places.entry(alias.to_owned()).or_insert(place);
            }
        }
        Ok(Record { fields, places })
    }
}

fn whole(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// As the specification says, one that is unknown or invalid is ignored.
fn with_logical(node: Node, schema: &Value) -> Node {
    const MILLIS: i128 = 1_000_000;
    const MICROS: i128 = 1000;
    let logical = match (schema["logicalType"].as_str().unwrap_or_default(), &node) {
        ("decimal", Node::Bytes | Node::Fixed(_)) => {
            match (whole(&schema["precision"]), schema.get("scale").map_or(Some(0), whole)) {
                (Some(precision @ 1..), Some(scale)) if scale <= precision => Logical::Decimal { precision, scale },
                _ => return node,
            }
        }
        ("big-decimal", Node::Bytes) => Logical::BigDecimal,
        ("uuid", Node::Text | Node::Fixed(16)) => Logical::Uuid,
        ("date", Node::Int) => Logical::Date,
        ("time-millis", Node::Int) => Logical::Time(MILLIS),
        ("time-micros", Node::Long) => Logical::Time(MICROS),
        ("time-nanos", Node::Long) => Logical::Time(1),
        ("timestamp-millis", Node::Long) => Logical::Timestamp(MILLIS, Zone::Utc),
        ("timestamp-micros", Node::Long) => Logical::Timestamp(MICROS, Zone::Utc),
        ("timestamp-nanos", Node::Long) => Logical::Timestamp(1, Zone::Utc),
        ("local-timestamp-millis", Node::Long) => Logical::Timestamp(MILLIS, Zone::Local),
        ("local-timestamp-micros", Node::Long) => Logical::Timestamp(MICROS, Zone::Local),
        ("local-timestamp-nanos", Node::Long) => Logical::Timestamp(1, Zone::Local),
        ("duration", Node::Fixed(12)) => Logical::Duration,
        ("json", Node::Text | Node::Bytes) => Logical::Json,
        _ => return node,
    };
    Node::Logical(logical, node.into())
}

impl Logical {
    pub fn kind(self) -> Kind {
        match self {
            Self::Decimal { precision: precision @ ..=38, scale } => {
                Kind::Decimal { precision: precision as u8, scale: scale as u8 }
            }
            Self::Decimal { .. } | Self::BigDecimal => Kind::Numeric,
            Self::Uuid => Kind::Uuid,
            Self::Date => Kind::Date,
            Self::Time(_) => Kind::Time,
            Self::Timestamp(_, zone) => zone.kind().clone(),
            Self::Duration => Kind::Interval,
            Self::Json => Kind::Json,
        }
    }

    /// For people.
    pub fn name(self) -> &'static str {
        match self {
            Self::Decimal { .. } | Self::BigDecimal => "decimal",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Time(_) => "time",
            Self::Timestamp(..) => "timestamp",
            Self::Duration => "duration",
            Self::Json => "json",
        }
    }
}

fn type_of(nodes: &[Node], id: Id, unfolding: &mut Unfolding) -> Type {
    Type::Scalar(match &nodes[id] {
        Node::Null => return Type::Unknown,
        Node::Bool => Kind::Bool,
        Node::Int => Kind::Int32,
        Node::Long => Kind::Int64,
        Node::Float => Kind::Float32,
        Node::Double => Kind::Float64,
        Node::Bytes | Node::Fixed(_) => Kind::Bytes,
        Node::Text | Node::Enum(_) => Kind::Text,
        Node::Logical(logical, _) => logical.kind(),
        Node::Array(item) => return Type::List(unfolding.inner(|unfolding| type_of(nodes, *item, unfolding))),
        Node::Map(value) => return Type::Map(unfolding.inner(|unfolding| type_of(nodes, *value, unfolding))),
        Node::Union(branches) => {
            let mut others = branches.iter().filter(|&&branch| !matches!(nodes[branch], Node::Null));
            let (Some(&only), None) = (others.next(), others.next()) else { return Type::Unknown };
            return type_of(nodes, only, unfolding);
        }
        Node::Record(record) => {
            let fields = record.fields.iter().map(|field| (field.name.as_str(), field.node));
            return unfolding.record(id, fields, |node, unfolding| type_of(nodes, node, unfolding));
        }
    })
}

/// CRC-64-AVRO.
fn fingerprint(canonical: &str) -> u64 {
    const EMPTY: u64 = 0xc15d_213a_a4d7_a795;
    canonical.bytes().fold(EMPTY, |sum, byte| {
        (0..8).fold(sum ^ u64::from(byte), |sum, _| sum >> 1 ^ EMPTY & (sum & 1).wrapping_neg())
    })
}
