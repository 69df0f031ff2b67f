//! Publishes events as Debezium's records, and commits by writing a cut to the control topic.
//!
//! A commit returns only once its cut has been read back with no other claim before it. So a source is
//! never told of a position that readers will disregard.

mod journal;
mod plan;
mod store;
mod succession;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use wildmatch::WildMatch;

use self::journal::Journal;
use self::plan::Planned;
pub use self::plan::register;
use super::control::{Act, Barrier, Cut, Note, Span};
use super::transport::{Broker, Delivered, Dial, Limits, Partition, Producer, RECORD_OVERHEAD};
use crate::change::{Batch, Checkpoint, Event, Stamp, TableName, Version, now};
use crate::client::registry::Registry;
use crate::error::{Error, Result};
use crate::format::Message;
use crate::format::debezium::headers::{AMID_COPY, Label, Role, UNCHANGED};
use crate::format::debezium::{Rows, Syntax};
use crate::pipeline::audit::Mirror;
use crate::pipeline::{Access, ExistingRows, Inspection, Offer, PipelineId, Sink, Target, TargetConnector, Written};

/// Well within the time after which a broker aborts a transaction.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(120);
const CLOSE_LIMIT: Duration = Duration::from_secs(3);
const FIXED_LIMIT: &str = "that limit is fixed: choose a smaller format with --set target.schemas=false or \
    --format debezium-avro, or leave the table out; nothing was lost";

pub struct PublishOptions {
    pub dial: Box<dyn Dial<dyn Broker>>,
    pub prefix: String,
    pub syntax: Syntax,
    pub registry: Option<Registry>,
    pub existing: ExistingRows,
    pub rename_schemas: BTreeMap<String, String>,
    pub rename_tables: BTreeMap<String, String>,
    /// Tables, and the topic that they share, without the prefix.
    pub routes: Vec<(WildMatch, String)>,
    /// Where the URL names one hub, which takes every table.
    pub only_topic: Option<String>,
    pub partitions: Option<i32>,
    pub topic_properties: BTreeMap<String, String>,
    pub lease: Duration,
    /// Whether a change that records don't show has its table copied again.
    pub copies_altered: bool,
    /// Lets a process that starts again take its own claim at once.
    pub token: String,
}

pub struct PublishConnector(pub Arc<PublishOptions>);

#[async_trait]
impl TargetConnector for PublishConnector {
    async fn connect(&self, _: Access) -> Result<Box<dyn Target>> {
        let broker = self.0.dial.dial().await?;
        if let Some(registry) = &self.0.registry {
            registry.check().await?;
        }
        Ok(Box::new(Publisher {
            journal: Journal::new(broker.clone(), self.0.clone()),
            options: self.0.clone(),
            broker,
            tables: HashMap::new(),
            producer: None,
            sequence: 0,
            barriers: Vec::new(),
            delivered: Vec::new(),
            open_since: None,
            dropped: Vec::new(),
            left_out: Vec::new(),
        }))
    }

    async fn mirror(&self, _: Access) -> Result<Box<dyn Mirror>> {
        Err(Error::usage(
            "topics can't be read back as tables",
            "name the database that they are applied to as the target, or name the pipeline that applies them",
        ))
    }
}

struct Publisher {
    options: Arc<PublishOptions>,
    broker: Arc<dyn Broker>,
    journal: Journal,
    tables: HashMap<TableName, Planned>,
    producer: Option<Box<dyn Producer>>,
    sequence: u64,
    /// These two are the next cut's.
    barriers: Vec<Barrier>,
    delivered: Vec<Delivered>,
    open_since: Option<Instant>,
    /// Those that the source has dropped.
    dropped: Vec<TableName>,
    /// Those that were parked at the start.
    left_out: Vec<TableName>,
}

impl Publisher {
    async fn send_rows(&mut self, batch: &Batch) -> Result<()> {
        let name = &batch.schema.name;
        let (table, producer) = parts(&mut self.tables, &mut self.producer, name)?;
        let (mut rows, mut records) = (Rows::new(batch)?, Vec::new());
        // A bag's records have no key, and only one partition keeps them in order.
        let partition = batch.schema.key.is_empty().then_some(0);
        table.has_records = true;
        while table.encoder.next(&mut rows, &mut records) {
            for (role, mut message) in records.drain(..) {
                self.sequence += 1;
                let label =
                    Label { epoch: self.journal.epoch(), sequence: self.sequence, table: table.entry.number, role };
                label.write(&mut message.headers);
                if batch.overlaps_copy || table.entry.is_loading && message.headers.get(UNCHANGED).is_some() {
                    message.headers.push(AMID_COPY, b"true");
                }
                if message.size() + RECORD_OVERHEAD > table.limits.record_bytes {
                    let error = too_large(name, &rows.last_key(), &message, &table.entry.topic, table.limits);
                    return Err(if self.options.only_topic.is_some() { error.with_remedy(FIXED_LIMIT) } else { error }
                        .of_table(name));
                }
                producer.send(&table.entry.topic, partition, &message)?;
            }
            if producer.is_full() {
                producer.make_room().await?;
            }
        }
        Ok(())
    }

    /// On every partition, so that each key's records have it in its place.
    async fn send_truncate(&mut self, name: &TableName, version: Version, stamp: &Stamp) -> Result<()> {
        let (table, producer) = parts(&mut self.tables, &mut self.producer, name)?;
        let (topic, mut message) = (&table.entry.topic, table.encoder.truncate(version, stamp));
        self.sequence += 1;
        Label { epoch: self.journal.epoch(), sequence: self.sequence, table: table.entry.number, role: Role::Truncate }
            .write(&mut message.headers);
        // A compacted topic refuses a record with no key.
        message.key = table.limits.is_compacted.then(Vec::new);
        let count = self.broker.topics().await?.get(topic).copied();
        let count = count.ok_or_else(|| Error::passing(format!("topic {topic} is gone")))?;
        (0..count).try_for_each(|partition| producer.send(topic, Some(partition), &message))
    }

    fn bar(&mut self, name: &TableName, act: Act, version: Version, time: i64) -> Result<()> {
        let entry = &mut parts(&mut self.tables, &mut self.producer, name)?.0.entry;
        entry.is_loading = act == Act::BeginReplace || entry.is_loading && act == Act::Truncate;
        let table = entry.number;
        self.sequence += 1;
        self.barriers.push(Barrier { sequence: self.sequence, table, act, version, time });
        Ok(())
    }

    async fn maintain(&mut self) -> Result<()> {
        let is_overdue = self.open_since.is_some_and(|since| since.elapsed() > LONGEST_TRANSACTION);
        if let Some(producer) = self.producer.as_mut().filter(|_| is_overdue) {
            self.delivered.extend(producer.flush().await?);
            producer.commit().await?;
            self.open_since = None;
        }
        self.journal.maintain().await?;
        let ledger = &self.journal.ledger;
        // A request that was known at the start is met by a copy that is about to begin.
        if ledger
            .stale
            .iter()
            .any(|name| self.tables.get(name).map_or(self.left_out.contains(name), |table| !table.is_awaited))
        {
            return Err(Error::passing("a resync was asked for"));
        }
        Ok(())
    }

    async fn spans(&mut self) -> Result<Vec<Span>> {
        let mut spans: BTreeMap<Partition, Span> = BTreeMap::new();
        for Delivered { partition, offsets, count } in std::mem::take(&mut self.delivered) {
            let after = self.journal.ledger.end_of(&partition).unwrap_or(offsets.start);
            if offsets.start < after {
                // By the next start, the records that were just sent could hide that.
                let mut tables = self.journal.ledger.tables.clone();
                tables.iter_mut().filter(|table| table.topic == partition.topic).for_each(|table| table.since = None);
                self.journal.write(Note::Tables(tables)).await?;
                return Err(Error::passing(format!("{partition} was made anew, or has lost records")));
            }
            let first = Span { partition: partition.clone(), after, start: offsets.start, end: offsets.end, count: 0 };
            let span = spans.entry(partition).or_insert(first);
            (span.end, span.count) = (offsets.end, span.count + count);
        }
        Ok(spans.into_values().collect())
    }
}

fn parts<'a>(
    tables: &'a mut HashMap<TableName, Planned>,
    producer: &'a mut Option<Box<dyn Producer>>,
    name: &TableName,
) -> Result<(&'a mut Planned, &'a mut Box<dyn Producer>)> {
    tables.get_mut(name).zip(producer.as_mut()).ok_or_else(|| Error::unexpected(format!("{name} was not announced")))
}

fn too_large(table: &TableName, key: &str, message: &Message, topic: &str, limits: Limits) -> Error {
    Error::stop(
        format!(
            "the row of {table} with {key} makes a record of {} bytes, and topic {topic} takes {}",
            message.size() + RECORD_OVERHEAD,
            limits.record_bytes
        ),
        "raise the topic's max.message.bytes, and where logwake may not read that setting, also \
         target.properties.message.max.bytes; nothing was lost",
    )
}

#[async_trait]
impl Sink for Publisher {
    async fn written(&mut self, pipeline: &PipelineId) -> Result<Vec<Written>> {
        let ledger = &self.journal.ledger;
        let own = ledger.tables.iter().filter(|_| ledger.pipeline().is_some_and(|owner| owner.id == pipeline.0));
        Ok(own
            .map(|table| Written {
                schema: table.schema.clone(),
                is_current: table.since.is_some() && !ledger.stale.contains(&table.schema.name),
            })
            .collect())
    }

    async fn inspect(&mut self, pipeline: &PipelineId, offer: &Offer) -> Result<Inspection> {
        self.plan_tables(pipeline, offer).await
    }

    async fn prepare(&mut self) -> Result<()> {
        self.announce_tables().await
    }

    async fn stage(&mut self, events: Vec<Event>) -> Result<()> {
        for event in events {
            if !matches!(event, Event::Commit(_)) {
                self.maintain().await?;
                self.open_since.get_or_insert_with(Instant::now);
            }
            match &event {
                Event::Rows(batch) => self.send_rows(batch).await?,
                Event::Commit(_) => {}
                Event::Messages(_) => return Err(Error::unexpected("a publisher of changes was sent plain messages")),
                Event::Schema(name) => self.bar(name, Act::Start, Version::default(), 0)?,
                Event::EndReplace(name) => self.bar(name, Act::EndReplace, Version::default(), 0)?,
                Event::Truncate(name, version, stamp) => {
                    self.send_truncate(name, *version, stamp).await?;
                    self.bar(name, Act::Truncate, *version, stamp.time)?;
                }
                Event::BeginReplace(name, time) => {
                    // A reader that knows nothing of barriers would otherwise keep the rows that have vanished.
                    if self.tables.get(name).is_some_and(|table| table.has_records) {
                        self.send_truncate(name, Version::default(), &Stamp { time: now() / 1000, ..Stamp::default() })
                            .await?;
                    }
                    self.bar(name, Act::BeginReplace, Version::default(), *time)?;
                }
            }
        }
        Ok(())
    }

    async fn commit(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let mut producer = self.producer.take().ok_or_else(|| Error::unexpected("the topics were not prepared"))?;
        self.open_since.get_or_insert_with(Instant::now);
        let committing = async {
            self.delivered.extend(producer.flush().await?);
            let is_new = self.journal.ledger.checkpoint().is_none_or(|stored| stored.detail != checkpoint.detail);
            let cut = Cut {
                position: checkpoint.position.clone(),
                detail: is_new.then(|| checkpoint.detail.clone()),
                spans: self.spans().await?,
                barriers: std::mem::take(&mut self.barriers),
            };
            self.journal.write_with(producer.as_mut(), Note::Cut(cut)).await
        };
        let committed = committing.await;
        (self.producer, self.open_since) = (Some(producer), None);
        committed?;
        for (name, table) in &mut self.tables {
            table.is_awaited &= self.journal.ledger.stale.contains(name);
        }
        self.maintain().await
    }

    async fn idle(&mut self) -> Result<()> {
        self.maintain().await
    }

    async fn close(&mut self) {
        let closing = async {
            match self.producer.take() {
                Some(mut producer) => producer.abort().await?,
                // A commit was cut short, and may yet land. Only a claim that finds a holder ends its transaction.
                None if self.open_since.is_some() => return Ok(()),
                None => {}
            }
            self.journal.release().await
        };
        if let Ok(Err(error)) = tokio::time::timeout(CLOSE_LIMIT, closing).await {
            tracing::debug!("can't let go of the topics: {error}");
        }
    }
}
