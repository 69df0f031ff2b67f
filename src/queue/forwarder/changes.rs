//! Change events as Debezium's records, all in one queue and in one order.
//!
//! With no control topic, each record says which is the last that will never be sent again. From that and the labels,
//! a reader tells what is missing, and what has come twice (`spool/roll.rs`).

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Dock, lane_of};
use crate::change::{Event, Lane, Message, Outgoing, Place, Position, Stamp, TableName, Version, now};
use crate::client::registry::Registry;
use crate::error::{Error, Findings, Result};
use crate::format::debezium::headers::{AMID_COPY, After, Label, Role, UNCHANGED};
use crate::format::debezium::{Encoder, Naming, Rows, Syntax};
use crate::pipeline::{Offer, PipelineId};
use crate::queue::publisher::register;
use crate::queue::transport::is_legal;
use crate::sql::digest;

pub struct ChangeOptions {
    pub topic: String,
    pub syntax: Syntax,
    pub registry: Option<Registry>,
}

/// Stored with the checkpoint.
#[derive(Default, Serialize, Deserialize)]
struct Note {
    epoch: u64,
    /// The epoch and the sequence of the last record that the checkpoint covers.
    after: (u64, u64),
    /// The numbers of the tables whose copies are under way.
    loading: Vec<u32>,
}

struct Table {
    number: u32,
    /// What its schemas' names start with.
    name: String,
    encoder: Encoder,
    lane: Arc<Lane>,
}

pub struct Changes {
    options: Arc<ChangeOptions>,
    tables: HashMap<TableName, Table>,
    roll: Roll,
}

#[derive(Default)]
struct Roll {
    pipeline: String,
    note: Note,
    sequence: u64,
}

impl Changes {
    pub fn new(options: Arc<ChangeOptions>) -> Self {
        Self { options, tables: HashMap::new(), roll: Roll::default() }
    }

    /// Gives each table's types in its records.
    pub fn plan(&mut self, offer: &Offer, findings: &mut Findings) -> Vec<Vec<Option<String>>> {
        let (mut types, mut taken) = (Vec::new(), HashMap::new());
        for schema in &offer.tables {
            let (table, prefix) = (&schema.name, self.options.topic.clone());
            let (name, number) = (
                format!("{prefix}.{table}").replace(|character| !is_legal(character), "_"),
                digest(&[&table.schema, &table.name]) as u32,
            );
            if let Some(other) = taken.insert(number, table) {
                findings.problem(
                    format!("{other} and {table} would have one number in the queue"),
                    "give one a pipeline of its own",
                );
            }
            let naming = Naming { prefix, name: name.clone(), shares_topic: true };
            let encoder = Encoder::new(schema.clone(), &offer.database, naming, self.options.syntax).in_one_order();
            types.push(encoder.types());
            self.tables.insert(table.clone(), Table { number, name, encoder, lane: lane_of(table) });
        }
        types
    }

    /// The clock only puts a pipeline that was dropped and made again after the old one.
    pub async fn begin(&mut self, pipeline: &PipelineId, note: Option<&str>) -> Result<()> {
        let stored = note.map(serde_json::from_str::<Note>).transpose().map_err(|_| {
            Error::stop(
                "the pipeline has sent plain messages so far",
                "keep to its format, or start another with --name",
            )
        })?;
        let epoch = stored.as_ref().map_or(now().unsigned_abs() / 1_000_000, |stored| stored.epoch + 1);
        self.roll =
            Roll { pipeline: pipeline.0.clone(), note: Note { epoch, ..stored.unwrap_or_default() }, sequence: 0 };
        if let Some(registry) = self.options.registry.as_ref().filter(|_| self.options.syntax == Syntax::Avro) {
            for Table { name, encoder, .. } in self.tables.values_mut() {
                register(registry, [&self.options.topic, name], encoder, None).await?;
            }
        }
        Ok(())
    }

    /// Comes once all that was loaded is durable, and gives the note.
    pub fn confirm(&mut self) -> Result<String> {
        let Roll { note, sequence, .. } = &mut self.roll;
        note.after = if *sequence > 0 { (note.epoch, *sequence) } else { note.after };
        serde_json::to_string(note).map_err(Error::unexpected)
    }

    pub(super) async fn load(&mut self, event: Event, dock: &mut Dock) -> Result<()> {
        let find = |name: &TableName| {
            self.tables.get(name).ok_or_else(|| Error::unexpected(format!("{name} was not announced")))
        };
        let any_key = || "any key".to_owned();
        match event {
            Event::Rows(batch) => {
                let (table, mut rows, mut records) = (find(&batch.schema.name)?, Rows::new(&batch)?, Vec::new());
                let is_loading = self.roll.note.loading.contains(&table.number);
                while table.encoder.next(&mut rows, &mut records) {
                    // Nothing compacts such a queue, and most have no null.
                    for (role, mut message) in records.drain(..).filter(|(role, _)| *role != Role::Tombstone) {
                        if batch.overlaps_copy || is_loading && message.headers.get(UNCHANGED).is_some() {
                            message.headers.push(AMID_COPY, b"true");
                        }
                        let loading = self.roll.load(table, role, message, dock, || rows.last_key());
                        loading.await.map_err(|error| error.of_table(&batch.schema.name))?;
                    }
                }
            }
            Event::Truncate(name, version, stamp) => {
                let table = find(&name)?;
                self.roll.load(table, Role::Truncate, table.encoder.truncate(version, &stamp), dock, any_key).await?;
            }
            // Nothing says whether a reader has rows of an earlier copy.
            Event::BeginReplace(name, _) => {
                let (table, stamp) = (find(&name)?, Stamp { time: now() / 1000, ..Stamp::default() });
                self.roll.note.loading.push(table.number);
                self.roll
                    .load(table, Role::Truncate, table.encoder.truncate(Version::default(), &stamp), dock, any_key)
                    .await?;
            }
            Event::EndReplace(name) => {
                let number = find(&name)?.number;
                self.roll.note.loading.retain(|loading| *loading != number);
            }
            Event::Messages(_) | Event::Schema(_) | Event::Commit(_) => {}
        }
        Ok(())
    }
}

impl Roll {
    async fn load(
        &mut self,
        table: &Table,
        role: Role,
        mut message: Message,
        dock: &mut Dock,
        key: impl FnOnce() -> String,
    ) -> Result<()> {
        self.sequence += 1;
        let (epoch, sequence) = (self.note.epoch, self.sequence);
        Label { epoch, sequence, table: table.number, role }.write(&mut message.headers);
        After { publisher: &self.pipeline, record: self.note.after }.write(&mut message.headers);
        let (id, origin) = (
            Some(format!("{}-{epoch}-{sequence}", self.pipeline)),
            Place { lane: table.lane.clone(), position: Position::default() },
        );
        if let Some((_, reason)) = dock.load(Outgoing { topic: None, message, id, origin }).await? {
            let remedy = "raise that limit, choose a smaller format with --set target.schemas=false, or leave the table out; nothing was lost";
            return Err(Error::stop(
                format!("can't send the row of {} with {}: {}", table.lane.topic, key(), reason.0),
                remedy,
            ));
        }
        dock.make_room().await
    }
}
