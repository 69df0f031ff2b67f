//! Says what any of Debezium's records is, and where its rows lie, with no knowledge of its table.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::converter::Unwrapper;
use super::headers::{Label, NEW_KEY, OLD_KEY, RUN};
use crate::change::TableName;
use crate::format::datum::{Datum, Fields, field};
use crate::format::json;
use crate::format::shape::{Members, Shape};
use crate::format::{Malformed, Message, avro};

const NO_ENVELOPE: &str = "it is not a Debezium change event";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Action {
    Read,
    Insert,
    Update,
    Delete,
    Truncate,
    Tombstone,
    /// A heartbeat, a transaction's mark, a schema change or a logical message.
    #[default]
    Aside,
}

/// Where the source's log has a change, as far as its record says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPlace {
    /// Of the commit, in milliseconds.
    pub time: i64,
    /// Where the commit before it ended, or the number of its file.
    pub major: Option<u64>,
    pub transaction: Option<u64>,
    /// Its LSN, or its offset in that file.
    pub minor: Option<u64>,
    pub row: u64,
}

impl LogPlace {
    /// Whether the two say that this one is first. A later commit time is a sign of another server's log.
    pub fn precedes(&self, other: &Self) -> bool {
        let is_earlier_within = self.minor.zip(other.minor).is_some_and(|(own, others)| own < others);
        self.time <= other.time
            && match self.major.zip(other.major) {
                _ if self.transaction.is_some() && self.transaction == other.transaction => is_earlier_within,
                Some((own, others)) => own < others || own == others && self.transaction.is_none() && is_earlier_within,
                None => false,
            }
    }
}

/// A row or a key, still as bytes.
#[derive(Clone, Debug)]
pub struct Image {
    pub(super) range: Range<usize>,
    pub(super) members: Option<Members>,
    pub(super) is_avro: bool,
}

impl Image {
    /// Takes the key or the value that it lies in.
    pub(super) fn fields<'a>(&'a self, bytes: &'a [u8]) -> Result<Fields<'a>, Malformed> {
        let bytes = bytes.get(self.range.clone()).unwrap_or_default();
        match &self.members {
            Some(members) if self.is_avro => avro::Reader(bytes).fields(members, 0),
            _ => json::fields(json::utf8(bytes)?)?.read(0),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Glance {
    pub action: Action,
    /// A tombstone names none.
    pub table: Option<TableName>,
    pub key: Option<Image>,
    pub before: Option<Image>,
    pub after: Option<Image>,
    pub place: LogPlace,
    /// Rises as its writer goes on: a time in nanoseconds, and then a count.
    pub order: (i64, u64),
    /// Changes when its writer starts again.
    pub run: u64,
    pub is_ours: bool,
    pub is_mysql: bool,
    pub is_flattened: bool,
    /// It starts a snapshot of its table.
    pub is_first: bool,
    /// It is of a snapshot that is taken in parts, beside the stream.
    pub is_incremental: bool,
    /// It is half of a change of key.
    pub is_moving: bool,
}

impl Glance {
    /// Of its commit, or else of its writing, in microseconds since 1970.
    pub fn time(&self) -> i64 {
        if self.place.time == 0 { self.order.0 / 1000 } else { self.place.time.saturating_mul(1000) }
    }

    /// The same for a change and for its replay, by Debezium or by logwake.
    pub fn fingerprint(&self, message: &Message) -> u64 {
        let (LogPlace { major, transaction, minor, row, .. }, mut hasher) = (self.place, DefaultHasher::new());
        (transaction.or(major), minor, row, self.action).hash(&mut hasher);
        if self.key.is_some() {
            message.key.hash(&mut hasher);
        } else {
            let value = message.value.as_deref().unwrap_or_default();
            format!("{:?}", [&self.before, &self.after].map(|row| row.as_ref().map(|row| row.fields(value))))
                .hash(&mut hasher);
        }
        hasher.finish()
    }
}

pub struct Decoder {
    schemas: HashMap<u32, Arc<Shape>>,
    keys: Unwrapper,
    values: Unwrapper,
    /// Any object that is no envelope is a row.
    expects_flattened: bool,
}

/// A key or a value.
struct Opened<'a> {
    whole: Image,
    name: Option<&'a str>,
    rows: [Option<Image>; 2],
    /// All but the rows.
    fields: Fields<'a>,
}

impl Decoder {
    pub fn new(expects_flattened: bool) -> Self {
        Self { schemas: HashMap::new(), keys: Unwrapper::default(), values: Unwrapper::default(), expects_flattened }
    }

    /// One that `glance` needs.
    pub fn missing_schema(&self, message: &Message) -> Option<u32> {
        let mut ids = [&message.key, &message.value].into_iter().flatten().filter_map(|bytes| avro::schema_id(bytes));
        ids.find(|id| !self.schemas.contains_key(id))
    }

    pub fn add_schema(&mut self, id: u32, schema: &str) -> Result<(), Malformed> {
        self.schemas.insert(id, avro::parse_schema(schema)?.into());
        Ok(())
    }

    pub fn glance(&mut self, topic: &str, message: &Message) -> Result<Glance, Malformed> {
        let (label, headers) = (Label::read(&message.headers), &message.headers);
        let digest = |bytes: &[u8]| bytes.iter().fold(0_u64, |digest, &byte| digest.wrapping_mul(31) ^ u64::from(byte));
        let mut glance = Glance {
            action: Action::Tombstone,
            run: label.map_or_else(|| headers.get(RUN).map_or(0, digest), |label| label.epoch),
            is_ours: label.is_some(),
            is_moving: headers.get(OLD_KEY).or(headers.get(NEW_KEY)).is_some(),
            ..Glance::default()
        };
        let value = message.value.as_deref().unwrap_or_default();
        if let Some((image, shape)) = locate(value, &self.schemas, &mut self.values)? {
            let opened = open(value, image, shape.as_deref())?;
            self.describe(topic, opened, &mut glance)?;
        }
        if !matches!(glance.action, Action::Aside | Action::Truncate) {
            let key = locate(message.key.as_deref().unwrap_or_default(), &self.schemas, &mut self.keys);
            glance.key = key.map_err(|reason| Malformed(format!("in its key: {}", reason.0)))?.map(|(image, _)| image);
        }
        if let Some(label) = label {
            glance.order = ((label.epoch as i64).saturating_mul(1_000_000), label.sequence);
        }
        Ok(glance)
    }

    fn describe(&self, topic: &str, opened: Opened<'_>, glance: &mut Glance) -> Result<(), Malformed> {
        let Opened { whole, name, rows, fields } = opened;
        let (get, has) = (|name| field(&fields, name), |name| fields.iter().any(|field| field.0 == name));
        let action = |op: &Datum<'_>| match op.as_text()? {
            "r" => Some(Action::Read),
            "c" => Some(Action::Insert),
            "u" => Some(Action::Update),
            "d" => Some(Action::Delete),
            "t" => Some(Action::Truncate),
            "m" => Some(Action::Aside),
            _ => None,
        };
        let is_marked_row = has("__deleted") || has("__op") || name.is_some_and(|name| name.ends_with(".Value"));
        let is_schema_change = (has("ddl") || has("tableChanges")) && has("source");
        let is_boundary = has("status") && has("event_count") && has("data_collections");
        let is_heartbeat = fields.len() == 1 && has("ts_ms");
        if !is_marked_row
            && has("op")
            && (rows.iter().any(Option::is_some) || matches!(get("source"), Datum::Record(_)))
        {
            glance.action = action(get("op")).ok_or("its op is none of r, c, u, d and t")?;
            [glance.before, glance.after] = rows;
            read_source(get("source"), glance);
            let time = |name, nanos: i64| get(name).as_int().map(|count| count.saturating_mul(nanos));
            glance.order.0 = time("ts_ns", 1).or(time("ts_us", 1000)).or(time("ts_ms", 1_000_000)).unwrap_or(0);
            glance.table = glance.table.take().or_else(|| Some(table_of(topic)));
        } else if !is_marked_row && (is_schema_change || is_boundary || is_heartbeat) {
            glance.action = Action::Aside;
        } else if is_marked_row || self.expects_flattened {
            let is_deleted =
                matches!(get("__deleted"), Datum::Bool(true)) || get("__deleted").as_text() == Some("true");
            glance.action = if is_deleted { Action::Delete } else { action(get("__op")).unwrap_or(Action::Update) };
            *(if glance.action == Action::Delete { &mut glance.before } else { &mut glance.after }) = Some(whole);
            let mut table = table_of(topic);
            get("__schema").as_text().into_iter().for_each(|schema| schema.clone_into(&mut table.schema));
            get("__table").as_text().into_iter().for_each(|name| name.clone_into(&mut table.name));
            glance.order.0 = get("__ts_ms").as_int().unwrap_or(0).saturating_mul(1_000_000);
            (glance.table, glance.is_flattened) = (Some(table), true);
        } else {
            return Err(NO_ENVELOPE.into());
        }
        Ok(())
    }
}

/// A payload, and its schema if it has one.
type Located = (Image, Option<Arc<Shape>>);

/// Gives nothing for a null, however it is spelled.
fn locate(
    bytes: &[u8],
    schemas: &HashMap<u32, Arc<Shape>>,
    unwrapper: &mut Unwrapper,
) -> Result<Option<Located>, Malformed> {
    let id = avro::schema_id(bytes);
    let (range, shape) = match id {
        Some(id) => {
            let unknown = || Malformed(format!("the registry has no schema {id}"));
            (avro::HEAD_BYTES..bytes.len(), Some(schemas.get(&id).ok_or_else(unknown)?.clone()))
        }
        None => unwrapper.payload(bytes)?,
    };
    let members = shape.as_ref().and_then(|shape| shape.members()).cloned();
    if id.is_some() && (members.is_none() || shape.as_ref().is_some_and(|shape| shape.null_branch.is_some())) {
        return Err("its schema is not a record's".into());
    }
    let is_null = id.is_none() && matches!(bytes[range.clone()].trim_ascii(), b"" | b"null");
    Ok((!is_null).then_some((Image { range, members, is_avro: id.is_some() }, shape)))
}

fn open<'a>(bytes: &'a [u8], whole: Image, shape: Option<&'a Shape>) -> Result<Opened<'a>, Malformed> {
    let side = |name: &str| ["before", "after"].iter().position(|side| *side == name);
    let (mut rows, mut fields) = ([None, None], Vec::with_capacity(8));
    if let Some(members) = shape.and_then(Shape::members).filter(|_| whole.is_avro) {
        let mut reader = avro::Reader(&bytes[whole.range.clone()]);
        for (name, shape) in members.iter() {
            let Some((side, members)) = side(name).zip(shape.members()) else {
                fields.push((name.into(), reader.datum(shape, 0)?));
                continue;
            };
            if !reader.is_null(shape)? {
                let start = bytes.len() - reader.0.len();
                reader.fields(members, 0)?;
                rows[side] = Some(Image {
                    range: start..bytes.len() - reader.0.len(),
                    members: Some(members.clone()),
                    is_avro: true,
                });
            }
        }
        if !reader.0.is_empty() {
            return Err("its Avro doesn't fit its schema".into());
        }
    } else {
        for (name, text) in json::fields(json::utf8(&bytes[whole.range.clone()])?)?.0 {
            match side(&name).filter(|_| text.starts_with('{')) {
                Some(side) => {
                    let members = shape.and_then(|shape| shape.member(&name)?.members()).cloned();
                    rows[side] = Some(Image { range: json::within(bytes, text), members, is_avro: false });
                }
                None => fields.push((name, json::read(text, 0)?)),
            }
        }
    }
    Ok(Opened { whole, name: shape.and_then(|shape| shape.name.as_deref()), rows, fields })
}

fn read_source(source: &Datum<'_>, glance: &mut Glance) {
    let (text, number) =
        (|name| source.field(name).as_text(), |name| source.field(name).as_int().map(|number| number as u64));
    glance.table = text("table").map(|name| TableName::new(text("schema").or(text("db")).unwrap_or_default(), name));
    glance.is_mysql = matches!(text("connector"), Some("mysql" | "mariadb"));
    glance.is_first = text("snapshot").is_some_and(|stage| stage.starts_with("first"));
    glance.is_incremental = text("snapshot") == Some("incremental");
    let previous_commit = || text("sequence")?.strip_prefix("[\"")?.split('"').next()?.parse().ok();
    let file = || text("file")?.rsplit('.').next()?.parse().ok();
    glance.place = LogPlace {
        time: source.field("ts_ms").as_int().unwrap_or(0),
        major: previous_commit().or_else(file),
        transaction: number("txId"),
        minor: number("lsn").or(number("pos")),
        row: number("row").unwrap_or(0),
    };
}

/// Debezium's topics end in a schema and a table.
fn table_of(topic: &str) -> TableName {
    let mut parts = topic.rsplit('.');
    let name = parts.next().unwrap_or_default();
    TableName::new(parts.next().unwrap_or("public"), name)
}
