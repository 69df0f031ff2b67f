//! Follows the control topic, and turns each cut into events that end at a commit point.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::merge::{Merge, Merged};
use super::{Detail, Step, Surveyed};
use crate::change::Event;
use crate::error::{Error, Result};
use crate::format::debezium::Restorer;
use crate::format::debezium::headers::{AMID_COPY, Role};
use crate::pipeline::{Ending, Outlet, Stage, Until, Wants};
use crate::queue::control::{Act, Barrier, Cut, Note, Place, Since, Tail};
use crate::queue::dead_letters::DeadLetters;
use crate::queue::lanes::{Lanes, START_OVER};
use crate::queue::subscriber::outbox::Outbox;
use crate::queue::subscriber::state;

const IDLE_WAIT: Duration = Duration::from_millis(250);
/// With nothing to apply, a checkpoint is stored only to stay ahead of the control topic's trimming.
const IDLE_CHECKPOINT_EVERY: Duration = Duration::from_secs(60);
/// A target holds locks on each table that it renames until it commits.
const TABLES_PER_COMMIT: usize = 64;

/// How the records of one shape are read.
struct Decoding {
    table: usize,
    /// In the outbox.
    slot: usize,
    restorer: Restorer,
}

pub struct Reading {
    tail: Tail,
    /// What the survey saw of the control topic.
    surveyed: i64,
    merge: Merge,
    outbox: Outbox,
    detail: Detail,
    /// By their numbers.
    shapes: HashMap<u32, Decoding>,
    by_topic: HashMap<String, Vec<usize>>,
    /// For each table, as its `Shape` has it.
    turns: Vec<Option<(i64, Option<u32>)>>,
    committed_at: Instant,
}

impl Reading {
    pub fn new(
        Surveyed { subscriber, mut control, tables, position, detail, .. }: Surveyed,
        outlet: Outlet,
    ) -> Result<Self> {
        control.tail.seek(position.at)?;
        let schemas = tables.iter().map(|table| table.offered.schema.clone()).collect();
        let wants = outlet.wants;
        let dead_letters = DeadLetters::new(subscriber.options.dead_letters.clone(), &outlet.progress);
        let mut outbox = Outbox::new(outlet, position, schemas, dead_letters);
        let (mut by_topic, mut shapes): (HashMap<_, Vec<_>>, _) = (HashMap::new(), HashMap::new());
        for (index, table) in tables.iter().enumerate() {
            for (age, shape) in std::iter::once(&table.offered).chain(&table.older).enumerate() {
                let slot = if age == 0 { index } else { outbox.add_earlier(index, shape.schema.clone()) };
                let restorer = Restorer::new(shape.schema.clone(), wants == Wants::History);
                shapes.insert(shape.number, Decoding { table: index, slot, restorer });
                by_topic.entry(shape.topic.clone()).or_default().push(index);
            }
        }
        Ok(Self {
            tail: control.tail,
            surveyed: control.ledger.place.offset,
            merge: Merge::new(Lanes::new(subscriber.queue, &subscriber.group)?),
            outbox,
            detail,
            shapes,
            turns: tables.iter().map(|table| table.turn).collect(),
            by_topic,
            committed_at: Instant::now(),
        })
    }

    pub async fn run(mut self, until: Until) -> Result<Ending> {
        // A table that is to be read from its copy must be offered in its last shape.
        if self.detail.tables.iter().zip(&self.turns).any(|(table, turn)| table.step == Step::Waiting && turn.is_some())
        {
            return self.commit().await.map(|()| Ending::Resurvey);
        }
        let stage = if self.detail.is_all_live() { Stage::Streaming } else { Stage::Copying { estimated_rows: 0 } };
        self.outbox.outlet.progress.enter(stage);
        info!("streaming from offset {} of {}", self.outbox.position.at.offset, self.detail.control.topic);
        loop {
            self.publish().await?;
            self.outbox.report(&mut self.merge.lanes)?;
            let next = match until {
                Until::CaughtUp => self.tail.next_before(self.surveyed).await?,
                Until::Stopped => {
                    self.tail.next_within(if self.outbox.is_touched() { Duration::ZERO } else { IDLE_WAIT }).await?
                }
            };
            let is_drained = next.is_none();
            if let Some((place, record)) = next {
                match record.note {
                    Note::Cut(cut) => {
                        let upstream = cut.position.clone();
                        self.apply(place, cut).await?;
                        // Even with nothing to apply, `verify` needs to know how far the target is.
                        self.outbox.position.upstream.position = upstream;
                        self.outbox.touch();
                        self.outbox.position.as_of = Some(record.time);
                    }
                    Note::Tables(_) | Note::Pipeline(_) if place.offset >= self.surveyed => {
                        self.commit().await?;
                        return Ok(Ending::Resurvey);
                    }
                    Note::Tables(_) if self.turns.iter().flatten().any(|turn| turn.0 <= place.offset) => {
                        return self.turn(place).await;
                    }
                    // The rows of one shape must not be overtaken by those of the next.
                    Note::Tables(_) => self.outbox.send_rows().await?,
                    _ => {}
                }
            }
            self.outbox.position.at = self.tail.place();
            if is_drained && until == Until::CaughtUp {
                return self.finish().await;
            }
            if self.outbox.is_ripe()
                || is_drained && (self.outbox.is_touched() || self.committed_at.elapsed() > IDLE_CHECKPOINT_EVERY)
            {
                self.commit().await?;
            } else if is_drained {
                self.merge.lanes.poll(Duration::ZERO).await?;
            }
        }
    }

    async fn turn(mut self, note: Place) -> Result<Ending> {
        let mut turns = self.turns.iter();
        self.detail.tables.retain_mut(|table| match turns.next() {
            Some(&Some((offset, next))) if offset <= note.offset => {
                table.number = next;
                next.is_some()
            }
            _ => true,
        });
        self.commit().await.map(|()| Ending::Resurvey)
    }

    async fn finish(mut self) -> Result<Ending> {
        self.publish().await?;
        self.commit().await?;
        for table in self.detail.tables.iter().filter(|table| table.step != Step::Live) {
            warn!("the publisher has not finished its copy of {}", table.name);
        }
        self.outbox.finish(&mut self.merge.lanes).await.map(|()| Ending::Done)
    }

    async fn apply(&mut self, place: Place, mut cut: Cut) -> Result<()> {
        let tables = &self.detail.tables;
        let takes = |&index: &usize| place.offset >= tables[index].from;
        cut.barriers.retain(|barrier| self.shapes.get(&barrier.table).is_some_and(|shape| takes(&shape.table)));
        cut.spans
            .retain(|span| self.by_topic.get(&span.partition.topic).is_some_and(|tables| tables.iter().any(takes)));
        // DDL commits by itself at some targets, so nothing else may share its commit.
        let has_ddl = cut.barriers.iter().any(|barrier| matches!(barrier.act, Act::Start | Act::BeginReplace));
        if has_ddl {
            self.commit().await?;
        }
        self.merge.begin(place.epoch, cut.spans).await?;
        let (mut barriers, mut is_amid_move) = (cut.barriers.into_iter().peekable(), false);
        loop {
            let next = self.merge.next(&mut self.outbox.dead_letters).await?;
            while let Some(barrier) =
                barriers.next_if(|barrier| next.as_ref().is_none_or(|next| barrier.sequence < next.label.sequence))
            {
                self.pass(place, barrier).await?;
            }
            let Some(Merged { label, message, lane, offset }) = next else { break };
            let is_taken = |shape: &&mut Decoding| {
                place.offset >= self.detail.tables[shape.table].from
                    && self.detail.tables[shape.table].step != Step::Waiting
            };
            let Some(Decoding { slot, restorer, .. }) = self.shapes.get_mut(&label.table).filter(is_taken) else {
                continue;
            };
            let restored = restorer.restore(label.role, &message, |op, version, time, row| {
                self.outbox.time = time;
                self.outbox.push(*slot, op, version, &row);
            });
            restored.map_err(|reason| {
                Error::stop(
                    format!("the record at {} is damaged: {}", self.merge.lanes.locate(lane, offset), reason.0),
                    START_OVER,
                )
            })?;
            if message.headers.get(AMID_COPY).is_some() {
                self.outbox.overlap_copy(*slot);
            }
            is_amid_move = label.role == Role::MovedFrom || is_amid_move && label.role == Role::Tombstone;
            if self.outbox.is_full() && !is_amid_move {
                self.outbox.send_rows().await?;
            }
        }
        if has_ddl {
            self.outbox.position.at = self.tail.place();
            self.commit().await?;
        }
        Ok(())
    }

    async fn pass(&mut self, place: Place, barrier: Barrier) -> Result<()> {
        let index = self.shapes[&barrier.table].table;
        let table = &mut self.detail.tables[index];
        let (step, event) = match (barrier.act, table.step) {
            (Act::Truncate | Act::EndReplace, Step::Waiting) => return Ok(()),
            (Act::Truncate, _) => return self.outbox.truncate(index, barrier.version, barrier.time).await,
            (Act::EndReplace, _) => {
                table.step = Step::Loaded;
                self.outbox.touch();
                return Ok(());
            }
            (Act::Start, _) => (Step::Live, Event::Schema(table.name.clone())),
            (Act::BeginReplace, _) => {
                info!("copying {}", table.name);
                self.outbox.outlet.progress.copying(&table.name, None);
                let time = if place.offset < table.level.offset { table.level.time } else { barrier.time };
                (Step::Loading, Event::BeginReplace(table.name.clone(), time))
            }
        };
        (table.step, table.since) = (step, Since::of(place, &barrier));
        self.detail.begun.extend((barrier.act == Act::Start).then(|| table.name.clone()));
        self.outbox.send(event).await
    }

    /// Shows readers the tables that are loaded, once they are level with those that they see.
    async fn publish(&mut self) -> Result<()> {
        let (tables, at) = (&self.detail.tables, self.outbox.position.at.offset);
        let loaded: Vec<_> = (0..tables.len())
            .filter(|&index| tables[index].step == Step::Loaded && tables[index].level.offset <= at)
            .collect();
        if loaded.is_empty()
            || tables.iter().any(|table| matches!(table.step, Step::Live | Step::Loaded) && table.from > at)
        {
            return Ok(());
        }
        for chunk in loaded.chunks(TABLES_PER_COMMIT) {
            self.commit().await?;
            for &index in chunk {
                self.detail.tables[index].step = Step::Live;
                info!("read all of {}; making it visible at the target", self.detail.tables[index].name);
                self.outbox.send(Event::EndReplace(self.detail.tables[index].name.clone())).await?;
            }
        }
        if self.detail.is_all_live() {
            self.outbox.outlet.progress.enter(Stage::Streaming);
        }
        self.commit().await
    }

    async fn commit(&mut self) -> Result<()> {
        self.committed_at = Instant::now();
        self.outbox.commit(state::Detail::Cuts(self.detail.clone()), self.merge.lanes.next_offsets()).await
    }
}
