//! Turns one table's batches into Debezium's records.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cell::printed;
use super::converter;
use super::envelope::{self, Source};
use super::glance::{Glance, Image};
use super::headers::{Additions, NEW_KEY, OLD_KEY, Role, VERSION};
use super::{Form, Placeholder, column};
use crate::change::{Batch, ColumnView, Database, Op, Stamp, TableSchema, Version, now};
use crate::error::Result;
use crate::format::datum::Datum;
use crate::format::shape::{Base, Shape};
use crate::format::template::{Notation, Part, Template};
use crate::format::{Message, avro, json};

/// Keeps the keys of tables apart on a topic that they share.
pub const TABLE_FIELD: &str = "__dbz__physicalTableIdentifier";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    JsonWithSchemas,
    Avro,
}

pub struct Naming {
    pub prefix: String,
    /// What the names of the table's schemas start with.
    pub name: String,
    pub shares_topic: bool,
}

/// All that comes before a key's payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyHead {
    Json(String),
    Avro(u32),
}

pub struct Encoder {
    table: Arc<TableSchema>,
    syntax: Syntax,
    source: Source,
    /// Each column's form, and whether that is lossless.
    forms: Vec<(Form, bool)>,
    row: Shape,
    key: Frame,
    value: Frame,
    /// By whether a record has an old row, and then a new one.
    envelopes: [[Template; 2]; 2],
    table_field: Option<String>,
    placeholder: Placeholder,
    splits_moves: bool,
}

struct Frame {
    shape: Shape,
    head: Vec<u8>,
}

/// A batch, and how much of it is encoded.
pub struct Rows<'a> {
    batch: &'a Batch,
    views: Vec<ColumnView<'a>>,
    unchanged: &'a [(usize, usize)],
    next: usize,
    /// For the rows of a copy, which the log doesn't have.
    stamp: Stamp,
    size: usize,
}

impl<'a> Rows<'a> {
    pub fn new(batch: &'a Batch) -> Result<Self> {
        let place = batch.versions.first().map_or(0, |version| version.commit);
        let stamp = Stamp { time: now() / 1000, place, ..Stamp::default() };
        Ok(Self {
            batch,
            views: ColumnView::all(&batch.columns)?,
            unchanged: &batch.unchanged,
            next: 0,
            stamp,
            size: 0,
        })
    }

    /// The key of the change that was encoded last, for people.
    pub fn last_key(&self) -> String {
        let TableSchema { columns, key, .. } = &*self.batch.schema;
        let part = |&index: &usize| {
            let cell =
                self.views[index].get(self.next.saturating_sub(1)).map(|cell| printed(&columns[index].kind, cell));
            format!("{} = {:.100}", columns[index].name, cell.unwrap_or_default())
        };
        if key.is_empty() { "no key".to_owned() } else { key.iter().map(part).collect::<Vec<_>>().join(", ") }
    }
}

impl Encoder {
    pub fn new(table: Arc<TableSchema>, database: &Database, naming: Naming, syntax: Syntax) -> Self {
        let (mut forms, mut members) = (Vec::new(), Vec::new());
        for (column, (form, member)) in table.columns.iter().zip(plan(&table)) {
            forms.push((form.clone(), form.is_lossless(&column.kind)));
            members.push(member);
        }
        let Naming { prefix, name, shares_topic } = naming;
        let table_field = shares_topic.then(|| name.clone());
        let key = table.key.iter().map(|&index| members[index].clone());
        let key = key.chain(shares_topic.then(|| (TABLE_FIELD.to_owned(), Base::Text.into())));
        let key = Shape::from(Base::Struct(key.collect())).named(format!("{name}.Key"));
        let row = Shape::from(Base::Struct(members.into())).named(format!("{name}.Value")).optional();
        let frame = |shape| Frame {
            head: if syntax == Syntax::JsonWithSchemas { converter::head(&shape) } else { Vec::new() },
            shape,
        };
        let (mut key, value) = (frame(key), frame(envelope::shape(&name, &row, database)));
        key.head = converter::as_java_spells(key.head);
        let source = Source { prefix, database: database.clone(), table: table.name.clone() };
        let notation = if syntax == Syntax::Avro { Notation::Avro } else { Notation::Json };
        let image =
            |is_there| if is_there { Part::Struct(vec![Part::Open; forms.len()]) } else { Part::Fixed(Datum::Null) };
        let envelopes = [false, true].map(|old| {
            [false, true].map(|new| Template::new(notation, &value.shape, &source.envelope([old, new].map(image))))
        });
        Self {
            table,
            syntax,
            source,
            forms,
            row,
            key,
            value,
            envelopes,
            table_field,
            placeholder: Placeholder::default(),
            splits_moves: true,
        }
    }

    /// For records that all have one order: a change of key is then an update, with the old key in its old row.
    pub fn in_one_order(self) -> Self {
        Self { splits_moves: false, ..self }
    }

    /// Of the key, if the table has one, and of the value.
    pub fn avro_schemas(&self) -> (Option<String>, String) {
        ((!self.table.key.is_empty()).then(|| avro::schema(&self.key.shape)), avro::schema(&self.value.shape))
    }

    /// Each column's type in the records, for people.
    pub fn types(&self) -> Vec<Option<String>> {
        self.row
            .members()
            .into_iter()
            .flat_map(|members| members.iter())
            .map(|member| Some(converter::type_name(&member.1)))
            .collect()
    }

    pub fn set_value_id(&mut self, id: u32) {
        self.value.head = avro::head(id);
    }

    /// One of another syntax is ignored.
    pub fn set_key_head(&mut self, head: &KeyHead) {
        match (head, self.syntax) {
            (KeyHead::Json(text), Syntax::JsonWithSchemas) => self.key.head = text.clone().into_bytes(),
            (KeyHead::Avro(id), Syntax::Avro) => self.key.head = avro::head(*id),
            _ => {}
        }
    }

    /// Takes a record that Debezium wrote for the table. Gives the head under which keys stay the same bytes, and so
    /// stay on their partitions, or else what would change for the topic's readers.
    pub fn succeed(&self, message: &Message, glance: &Glance) -> Result<Option<KeyHead>, String> {
        let syntax_of = |image: &Image| match &image.members {
            _ if image.is_avro => Syntax::Avro,
            Some(_) => Syntax::JsonWithSchemas,
            None => Syntax::Json,
        };
        let row = glance.after.as_ref().or(glance.before.as_ref());
        if glance.is_flattened {
            return Err("its records are flattened".to_owned());
        }
        if let Some(other) = row.into_iter().chain(&glance.key).map(syntax_of).find(|&syntax| syntax != self.syntax) {
            return Err(match other {
                Syntax::Avro => "its records are Avro, as with --format debezium-avro",
                Syntax::JsonWithSchemas => "its records are JSON with schemas, as by default",
                Syntax::Json => "its records are JSON with no schemas, as with --set target.schemas=false",
            }
            .to_owned());
        }
        for (name, theirs) in row.iter().flat_map(|row| &row.members).flat_map(|members| members.iter()) {
            let form = |shape| Form::of_shape(shape, glance.is_mysql);
            if self.row.member(name).is_some_and(|ours| form(ours) != form(theirs)) {
                return Err(format!("its records spell column {name} in another way than Debezium's defaults do"));
            }
        }
        let (key, ours) =
            (message.key.as_deref().unwrap_or_default(), self.key.shape.members().map_or(&[][..], |members| members));
        let Some(image) = &glance.key else {
            return if self.table.key.is_empty() { Ok(None) } else { Err("its records have no key".to_owned()) };
        };
        let names = image.fields(key).map_err(|reason| reason.0)?;
        let is_required = |members: &[(String, Shape)]| members.iter().all(|member| member.1.null_branch.is_none());
        if !names.iter().map(|field| &*field.0).eq(ours.iter().map(|member| &member.0))
            || !image.members.as_deref().is_none_or(is_required)
        {
            return Err("its records have other columns for a key".to_owned());
        }
        Ok(match self.syntax {
            Syntax::Json => None,
            Syntax::JsonWithSchemas => {
                Some(KeyHead::Json(String::from_utf8_lossy(&key[..image.range.start]).into_owned()))
            }
            Syntax::Avro => avro::schema_id(key).map(KeyHead::Avro),
        })
    }

    /// Adds the records of the next change, unless there is none.
    pub fn next(&self, rows: &mut Rows<'_>, out: &mut Vec<(Role, Message)>) -> bool {
        let Some(&op) = rows.batch.ops.get(rows.next) else { return false };
        let (first, is_pair) = (rows.next, op == Op::Before && rows.next + 1 < rows.batch.ops.len());
        let last = first + usize::from(is_pair);
        rows.next = last + 1;
        let lacking = rows.unchanged.iter().take_while(|cell| cell.0 <= last).count();
        let lacking = rows.unchanged.split_off(..lacking).unwrap_or_default();

        let mut additions = Additions::default();
        let mut before = Datum::Null;
        if matches!(op, Op::Before | Op::Delete) {
            before = self.image(&rows.views, first, &[], &mut additions.exact.before);
        }
        let mut after = Datum::Null;
        if op != Op::Delete {
            after = self.image(&rows.views, last, lacking, &mut additions.exact.after);
            additions.unchanged.extend(lacking.iter().map(|cell| self.table.columns[cell.1].name.clone()));
        }
        let (version, stamp) = (rows.batch.versions[last], rows.batch.stamps.get(last).unwrap_or(&rows.stamp));
        let mut record = |op, key: &Option<Datum<'_>>, images, additions: &Additions| {
            let value = self.value_bytes(op, &images, stamp, rows.size);
            rows.size = value.len() + value.len() / 16;
            let mut message =
                Message { key: key.as_ref().map(|key| self.key_bytes(key)), value: Some(value), ..versioned(version) };
            additions.write(&mut message.headers);
            message
        };
        let differs = |&index: &usize| rows.views[index].get(first) != rows.views[index].get(last);
        let is_move = is_pair && self.splits_moves && self.table.key.iter().any(differs);
        let key = self.key_of(if op == Op::Delete { &before } else { &after });
        if op == Op::Delete || is_move {
            let old_key = self.key_of(&before);
            let mut own = Additions::default();
            own.exact.before = std::mem::take(&mut additions.exact.before);
            let mut delete = record("d", &old_key, [before, Datum::Null], &own);
            let mut tombstone = Message { key: delete.key.clone(), ..versioned(version) };
            let mut insert = None;
            if let Some((old, new)) = old_key.as_ref().zip(key.as_ref()).filter(|_| is_move) {
                [&mut delete, &mut tombstone]
                    .into_iter()
                    .for_each(|message| message.headers.push(NEW_KEY, &self.key_json(new)));
                insert
                    .insert(record("c", &key, [Datum::Null, after], &additions))
                    .headers
                    .push(OLD_KEY, &self.key_json(old));
            }
            out.push((if is_move { Role::MovedFrom } else { Role::Delete }, delete));
            out.extend(tombstone.key.is_some().then_some((Role::Tombstone, tombstone)));
            out.extend(insert.map(|insert| (Role::MovedTo, insert)));
        } else {
            let (role, op) = match op {
                Op::Read => (Role::Read, "r"),
                Op::Insert => (Role::Insert, "c"),
                _ => (Role::Update, "u"),
            };
            out.push((role, record(op, &key, [before, after], &additions)));
        }
        true
    }

    pub fn truncate(&self, version: Version, stamp: &Stamp) -> Message {
        Message { value: Some(self.value_bytes("t", &[Datum::Null, Datum::Null], stamp, 0)), ..versioned(version) }
    }

    fn image<'a>(
        &'a self,
        views: &[ColumnView<'a>],
        row: usize,
        lacking: &[(usize, usize)],
        exact: &mut BTreeMap<String, String>,
    ) -> Datum<'a> {
        let value = |(index, (form, is_lossless)): (usize, &'a (Form, bool))| {
            let (column, cell) = (&self.table.columns[index], views[index].get(row));
            let datum = cell.and_then(|cell| form.write(&column.kind, cell));
            if let Some(cell) = cell {
                let reads_back = |datum| {
                    let read = form.read(datum).and_then(|read| read.convert(&form.kind(), &column.kind));
                    read.is_some_and(|read| read.bytes() == cell)
                };
                if !datum.as_ref().is_some_and(|datum| *is_lossless || reads_back(datum)) {
                    exact.insert(column.name.clone(), printed(&column.kind, cell));
                }
            }
            datum.unwrap_or_else(|| match self.row.members().map(|members| &members[index].1) {
                _ if lacking.contains(&(row, index)) => self.placeholder.datum(form),
                Some(shape) => least(shape),
                None => Datum::Null,
            })
        };
        Datum::List(self.forms.iter().enumerate().map(value).collect())
    }

    fn key_of<'a>(&'a self, image: &Datum<'a>) -> Option<Datum<'a>> {
        let Datum::List(cells) = image else { return None };
        let parts = self.table.key.iter().map(|&index| cells[index].clone());
        (!self.table.key.is_empty())
            .then(|| Datum::List(parts.chain(self.table_field.as_deref().map(Datum::text)).collect()))
    }

    fn key_json(&self, key: &Datum<'_>) -> Vec<u8> {
        let mut out = Vec::with_capacity(32);
        json::write(key, Some(&self.key.shape), &mut out);
        converter::as_java_spells(out)
    }

    fn key_bytes(&self, key: &Datum<'_>) -> Vec<u8> {
        match self.syntax {
            Syntax::Json => self.key_json(key),
            Syntax::JsonWithSchemas => [&self.key.head[..], &self.key_json(key), b"}"].concat(),
            Syntax::Avro => {
                let mut out = Vec::with_capacity(32);
                out.extend_from_slice(&self.key.head);
                avro::write(key, &self.key.shape, &mut out);
                out
            }
        }
    }

    fn value_bytes(&self, op: &'static str, images: &[Datum<'_>; 2], stamp: &Stamp, likely_size: usize) -> Vec<u8> {
        let [old, new] =
            images.each_ref().map(|image| if let Datum::List(cells) = image { Some(&cells[..]) } else { None });
        let mut out = Vec::with_capacity(likely_size.min(self.value.head.len() + 4096));
        out.extend_from_slice(&self.value.head);
        let rest = self.source.open_parts(op, stamp, now());
        let open = old.unwrap_or_default().iter().chain(new.unwrap_or_default()).chain(&rest);
        self.envelopes[usize::from(old.is_some())][usize::from(new.is_some())].write(open, &mut out);
        if self.syntax == Syntax::JsonWithSchemas {
            out.push(b'}');
        }
        out
    }
}

/// Each column's form and field. Only the key's fields are required: an old row may lack any other.
pub(super) fn plan(table: &TableSchema) -> impl Iterator<Item = (Form, (String, Shape))> {
    table.columns.iter().enumerate().map(|(index, column)| {
        let (form, shape) = column::plan(column);
        (form, (column.name.clone(), if table.key.contains(&index) { shape } else { shape.optional() }))
    })
}

fn versioned(version: Version) -> Message {
    let mut message = Message::default();
    message.headers.push(VERSION, version.spell(&mut [0; _]));
    message
}

/// Null, or what stands in for it in a field that is required.
fn least(shape: &Shape) -> Datum<'static> {
    match &shape.base {
        _ if shape.null_branch.is_some() => Datum::Null,
        Base::Bool => Datum::Bool(false),
        Base::Int16 | Base::Int32 | Base::Int64 => Datum::Int(0),
        Base::Float32 => Datum::Float32(0.0),
        Base::Float64 => Datum::Float64(0.0),
        Base::Text => Datum::text(""),
        Base::Bytes => Datum::Bytes(vec![0].into()),
        Base::Array(_) | Base::Map(_) => Datum::List(Vec::new()),
        Base::Struct(members) => Datum::List(members.iter().map(|member| least(&member.1)).collect()),
    }
}
