//! Debezium's records, written from changes and read in both of the ways that appliers have.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Batcher, Changes};
use crate::change::{BatchBuilder, Database, Op, TableName, TableSchema, Version};
use crate::format::Message;
pub use crate::format::debezium::Syntax;
use crate::format::debezium::headers::{EXACT, Role, UNCHANGED, VERSION};
use crate::format::debezium::{Decoder, Encoder, Field, Form, KeyHead, Naming, Placeholder, Restorer, RowReader, Rows};

/// Between a key, a value, their Avro schemas, and two headers.
const SEPARATOR: u8 = 0xfd;
const KEY_ID: u32 = 1;
const VALUE_ID: u32 = 2;
const TOPIC: &str = "shop.public.t";

pub struct Records {
    table: Option<Arc<TableSchema>>,
    avro_schemas: [String; 2],
    messages: Vec<(Role, Message)>,
}

impl Changes {
    pub fn encode(&self, syntax: Syntax) -> Option<Records> {
        let naming = Naming { prefix: "shop".to_owned(), name: TOPIC.to_owned(), shares_topic: false };
        let database = Database::Postgres { name: "shop".to_owned() };
        let mut encoder = Encoder::new(self.0.schema.clone(), &database, naming, syntax);
        let mut avro_schemas = <[String; 2]>::default();
        if syntax == Syntax::Avro {
            let (key, value) = encoder.avro_schemas();
            avro_schemas = [key.unwrap_or_default(), value];
            encoder.set_key_head(&KeyHead::Avro(KEY_ID));
            encoder.set_value_id(VALUE_ID);
        }
        let (mut rows, mut messages) = (Rows::new(&self.0).ok()?, Vec::new());
        while encoder.next(&mut rows, &mut messages) {}
        Some(Records { table: Some(self.0.schema.clone()), avro_schemas, messages })
    }
}

impl Records {
    /// As an applier does that follows a publisher's cuts.
    pub fn restore(&self, take: impl FnMut(Changes)) -> bool {
        Batcher::run(take, |batcher| self.restore_into(self.table.clone()?, batcher))
    }

    fn restore_into(&self, table: Arc<TableSchema>, batcher: &mut Batcher<'_>) -> Option<()> {
        let (slot, mut restorer) = (batcher.add(BatchBuilder::new(table.clone())), Restorer::new(table, false));
        for (role, message) in &self.messages {
            let mut filled = Some(());
            let restored = restorer.restore(*role, message, |op, version, _, row| {
                filled = batcher.fill(slot, |batch| {
                    row.push(op, version, batch);
                    Ok(())
                });
            });
            restored.ok().and(filled)?;
        }
        Some(())
    }

    /// As an applier does that learns the table from its records.
    pub fn read(&self, take: impl FnMut(Changes)) -> bool {
        Batcher::run(take, |batcher| self.read_into(batcher).map(drop))
    }

    fn read_into(&self, batcher: &mut Batcher<'_>) -> Option<Arc<TableSchema>> {
        let mut decoder = Decoder::new(true);
        for (id, schema) in [KEY_ID, VALUE_ID].into_iter().zip(&self.avro_schemas) {
            let _ = decoder.add_schema(id, schema);
        }
        let reader = |fields: &[Field]| RowReader::new(fields, BTreeMap::new(), Placeholder::default());
        let first = &self.messages.first()?.1;
        let sighting = reader(&[]).sight(first, &decoder.glance(TOPIC, first).ok()?).ok()?;
        let fields: Vec<_> =
            sighting.fields.into_iter().map(|(name, form)| Field { name, form: form.unwrap_or(Form::Text) }).collect();
        let table = Arc::new(TableSchema {
            name: TableName::new("public", "t"),
            columns: fields.iter().map(|field| field.form.column(&field.name)).collect(),
            key: Vec::new(),
            lineage: Default::default(),
        });
        let (slot, mut reader) = (batcher.add(BatchBuilder::new(table.clone())), reader(&fields));
        for (_, message) in &self.messages {
            let glance = decoder.glance(TOPIC, message).ok()?;
            let read = reader.read(message, &glance, |[key, before, after]| {
                Ok(batcher.fill(slot, |batch| {
                    after
                        .or(before)
                        .or(key)
                        .into_iter()
                        .for_each(|row| _ = row.push(Op::Insert, Version::default(), batch));
                    Ok(())
                }))
            });
            read.ok()???;
        }
        Some(table)
    }

    /// Each record, as `envelope` takes it.
    pub fn as_inputs(&self) -> Vec<Vec<u8>> {
        let input = |(_, Message { key, value, headers }): &(Role, Message)| {
            let [key_schema, value_schema] = self.avro_schemas.each_ref().map(|schema| Some(schema.as_bytes()));
            let parts = [
                key.as_deref(),
                value.as_deref(),
                key_schema,
                value_schema,
                headers.get(EXACT),
                headers.get(UNCHANGED),
            ];
            parts.map(Option::unwrap_or_default).join(&SEPARATOR)
        };
        self.messages.iter().map(input).collect()
    }
}

/// Reads one record in both ways.
pub fn envelope(input: &[u8], take: impl FnMut(Changes)) -> bool {
    let mut parts = input.split(|&byte| byte == SEPARATOR);
    let mut next = || parts.next().filter(|part| !part.is_empty());
    let mut message = Message { key: next().map(Vec::from), value: next().map(Vec::from), ..Message::default() };
    let avro_schemas = [next(), next()].map(|schema| String::from_utf8_lossy(schema.unwrap_or_default()).into_owned());
    for (name, value) in [(EXACT, next()), (UNCHANGED, next()), (VERSION, Some(b"0.0.0"))] {
        value.into_iter().for_each(|value| message.headers.push(name, value));
    }
    let records = Records { table: None, avro_schemas, messages: vec![(Role::Insert, message)] };
    Batcher::run(take, |batcher| records.restore_into(records.read_into(batcher)?, batcher))
}
