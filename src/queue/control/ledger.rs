//! What the notes that count add up to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Barrier, ControlRecord, Holder, Note, Owner, Place, Published};
use crate::change::{Checkpoint, TableName};
use crate::pipeline::Parked;
use crate::queue::transport::Partition;

/// Besides those that a reader needs to follow a table from its last copy.
const MOST_RETIRED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Since {
    /// Of its cut.
    pub place: Place,
    pub sequence: u64,
    /// Otherwise the table started with no copy.
    pub is_copy: bool,
}

impl Since {
    /// Nothing unless the barrier begins its table.
    pub fn of(place: Place, barrier: &Barrier) -> Option<Self> {
        let is_copy = barrier.act == Act::BeginReplace;
        (is_copy || barrier.act == Act::Start).then_some(Self { place, sequence: barrier.sequence, is_copy })
    }
}

/// A table, or a shape of one, that is no longer published. A reader that is behind has its last cuts still to apply.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Retired {
    pub table: Published,
    /// Of the note that left it out.
    pub offset: i64,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Ledger {
    /// It holds every note before this.
    pub place: Place,
    pub holder: Option<Holder>,
    pub owner: Option<Owner>,
    pub is_dropped: bool,
    /// The last cut's.
    position: Option<String>,
    detail: Arc<str>,
    /// The offset of the last cut that had a record or a barrier.
    pub last_change: Option<i64>,
    pub tables: Vec<Published>,
    pub retired: Vec<Retired>,
    /// By topic and partition, where the last span ended.
    pub ends: BTreeMap<String, BTreeMap<i32, i64>>,
    pub recapped_at: i64,
    #[serde(default)]
    pub parked: Vec<Parked>,
    /// The tables whose new copies were asked for, and have not begun.
    #[serde(default)]
    pub stale: BTreeSet<TableName>,
}

impl Ledger {
    pub fn pipeline(&self) -> Option<&Owner> {
        self.owner.as_ref().filter(|_| !self.is_dropped)
    }

    pub fn checkpoint(&self) -> Option<Checkpoint> {
        Some(Checkpoint { position: self.position.clone()?, detail: self.detail.clone(), shares: Vec::new() })
    }

    pub fn end_of(&self, partition: &Partition) -> Option<i64> {
        self.ends.get(&partition.topic)?.get(&partition.number).copied()
    }

    /// Takes a record that counts, and the place before it.
    pub fn add(&mut self, place: Place, record: ControlRecord) {
        match record.note {
            Note::Claim { holder, .. } => self.holder = Some(holder),
            Note::Renewal { until } => self.holder.iter_mut().for_each(|holder| holder.until = until),
            Note::Release => self.holder = None,
            Note::Dropped => self.is_dropped = true,
            Note::Recap(_) => self.recapped_at = record.time,
            Note::Pipeline(owner) => {
                if self.owner.as_ref().is_none_or(|known| known.id != owner.id) {
                    *self = Self { holder: self.holder.take(), recapped_at: record.time, ..Self::default() };
                }
                self.owner = Some(owner);
            }
            Note::Park(parked) => {
                self.stale.remove(&parked.table);
                self.parked.push(parked);
            }
            Note::Resync(tables) => {
                self.parked.retain(|parked| !tables.contains(&parked.table));
                self.stale.extend(tables);
            }
            Note::Tables(tables) => {
                self.ends.retain(|topic, _| tables.iter().any(|table| table.topic == *topic && table.since.is_some()));
                let numbers: BTreeSet<_> = tables.iter().map(|table| table.number).collect();
                let before = std::mem::replace(&mut self.tables, tables)
                    .into_iter()
                    .filter(|table| !numbers.contains(&table.number));
                self.retired.extend(before.map(|table| Retired { table, offset: place.offset }));
                let is_needed = |retired: &Retired| {
                    retired.table.since.is_some() && self.tables.iter().any(|table| table.since == retired.table.since)
                };
                let mut ages = (0..self.retired.len()).rev();
                self.retired.retain(|retired| {
                    ages.next() < Some(MOST_RETIRED) || retired.offset == place.offset || is_needed(retired)
                });
            }
            Note::Cut(cut) => {
                if !cut.spans.is_empty() || !cut.barriers.is_empty() {
                    self.last_change = Some(place.offset);
                }
                self.position = Some(cut.position);
                self.detail = cut.detail.unwrap_or_else(|| self.detail.clone());
                for span in cut.spans {
                    self.ends.entry(span.partition.topic).or_default().insert(span.partition.number, span.end);
                }
                for barrier in cut.barriers.iter().filter(|barrier| barrier.act != Act::Truncate) {
                    for table in self.tables.iter_mut().filter(|table| table.number == barrier.table) {
                        table.is_loading = barrier.act == Act::BeginReplace;
                        table.is_inherited &= barrier.act == Act::Start;
                        table.since = Since::of(place, barrier).or(table.since);
                        if table.is_loading {
                            table.is_altered = false;
                            self.stale.remove(&table.schema.name);
                        }
                    }
                }
            }
        }
    }
}
