//! The checkpoint: where the stream stands, and how far each table has come.
//!
//! A table goes `Waiting`, `Copying`, `CatchingUp`, `Live`, and every step survives a crash. The
//! stream gives it only the commits after its `from`, and none before it is `CatchingUp`. If the
//! stream moved on for other tables while it was copied, it stops at `Copied`, and the log is still
//! needed from there. Once no copy is left the stream goes back for it, and the others skip what they have.

use std::fmt::{Debug, Display};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::change::{Checkpoint, Lineage, TableName, TableSchema};
use crate::error::{Error, Result};
use crate::pipeline::{Phase, Summary};

const FORMAT: u32 = 1;
/// Of the names that tables have left, and of the tables that have left the pipeline.
const MOST_REMEMBERED: usize = 1024;

/// What a checkpoint can hold.
pub trait Stored: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync {}

impl<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync> Stored for T {}

/// A place in a log, standing for the commits before it. Of two places, neither need cover the other.
pub trait Place: Stored + Default + Display {
    /// What is known of the log that such places are in.
    type Log: Stored;
    /// What the catalog says of a table.
    type Fingerprint: Stored;

    fn covers(&self, other: &Self) -> bool;
    /// The first place that covers both.
    fn join(&self, other: &Self) -> Self;
    /// The last place that both cover.
    fn meet(&self, other: &Self) -> Self;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position<P> {
    format: u32,
    /// Tells apart checkpoints at one place in the log.
    sequence: u64,
    /// Every commit before this is applied. Unknown until the stream has a start.
    pub at: Option<P>,
    /// The log is not needed before this.
    pub floor: Option<P>,
    /// Before every transaction that the log shows as prepared, and not yet as ended.
    pub undecided: Option<P>,
    /// The source's time when it stood at `at`.
    pub as_of: Option<i64>,
    /// The sequence of the last checkpoint that followed a row or a truncate.
    #[serde(default)]
    last_change: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Detail<P: Place> {
    /// A one-shot copy has none.
    pub log: Option<P::Log>,
    /// In the order of their names.
    pub tables: Vec<TableState<P>>,
    /// Tables that appeared later and can't be read yet.
    pub pending: Vec<TableName>,
    /// The names that tables have left, the latest last, each with how many have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<(TableName, u32)>,
    /// No name that `dropped` has forgotten was left more often.
    #[serde(default)]
    pub forgotten: u32,
    /// Tables that are parked or left out, the latest last. Their transforms go by their lineages when they return.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<TableState<P>>,
    #[serde(default)]
    pub patterns: Vec<String>,
    /// It has lost its place in the log at some time, and begun again.
    #[serde(default)]
    pub has_started_over: bool,
}

impl<P: Place> Detail<P> {
    pub fn times_dropped(&self, name: &TableName) -> u32 {
        self.dropped.iter().find(|dropped| dropped.0 == *name).map_or(self.forgotten, |dropped| dropped.1)
    }

    pub fn note_dropped(&mut self, name: &TableName) {
        let times = self.times_dropped(name) + 1;
        self.dropped.retain(|dropped| dropped.0 != *name);
        let forgotten = self.dropped.drain(..self.dropped.len().saturating_sub(MOST_REMEMBERED));
        self.forgotten = forgotten.map(|dropped| dropped.1).fold(self.forgotten, u32::max);
        self.dropped.push((name.clone(), times));
    }

    pub fn note_absent(&mut self, table: TableState<P>) {
        self.absent.retain(|absent| absent.name != table.name);
        self.absent.drain(..self.absent.len().saturating_sub(MOST_REMEMBERED));
        self.absent.push(table);
    }

    /// A table's rows have gone under a name to which the pipeline doesn't follow them, and may be copied from there.
    pub fn note_offshoot(&mut self, index: usize, name: TableName) {
        let mut offshoot = self.tables[index].clone();
        offshoot.lineage.former.push(std::mem::replace(&mut offshoot.name, name));
        // It must not pass for the table that it came from, nor for a later one of that name.
        let first = offshoot.lineage.former[0].clone();
        self.note_dropped(&first);
        offshoot.lineage.predecessors = self.times_dropped(&first);
        self.note_dropped(&first);
        self.note_absent(offshoot);
    }
}

impl<P: Place> Default for Detail<P> {
    fn default() -> Self {
        let (log, tables, pending, dropped, forgotten, absent, patterns, has_started_over) = Default::default();
        Self { log, tables, pending, dropped, forgotten, absent, patterns, has_started_over }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct TableState<P: Place> {
    pub name: TableName,
    pub fingerprint: P::Fingerprint,
    #[serde(default, skip_serializing_if = "Lineage::is_blank")]
    pub lineage: Lineage,
    pub step: Step,
    pub from: P,
    /// Some of its rows were read as late as this, so earlier commits may find them already changed.
    pub read_until: P,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Waiting,
    /// The rows up to this key, as text, are at the target. With no key, the copy starts over.
    Copying {
        done_until: Option<Vec<String>>,
    },
    Copied,
    CatchingUp,
    Live,
}

impl<P: Place> TableState<P> {
    /// Whether it is this table, by its name or its lineage.
    pub fn stands_for(&self, table: &TableSchema) -> bool {
        let first = self.lineage.former.first().unwrap_or(&self.name);
        self.name == table.name
            || table.names().last() == Some(first) && table.lineage.predecessors == self.lineage.predecessors
    }

    pub fn is_streamed(&self) -> bool {
        matches!(self.step, Step::CatchingUp | Step::Live)
    }

    pub fn needs_copy(&self) -> bool {
        matches!(self.step, Step::Waiting | Step::Copying { .. })
    }

    /// Whether the stream may have to go back for it.
    pub fn holds_back(&self) -> bool {
        matches!(self.step, Step::Copying { .. } | Step::Copied)
    }
}

#[derive(Clone, Debug, Default)]
pub struct State<P: Place> {
    pub position: Position<P>,
    detail: Detail<P>,
    /// `detail` as it was last stored, while that still holds.
    rendered: Option<Arc<str>>,
}

impl<P: Place> State<P> {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let position = Position::read(checkpoint)?;
        Ok(Self { position, detail: checkpoint.read_detail()?, rendered: Some(checkpoint.detail.clone()) })
    }

    pub fn detail(&self) -> &Detail<P> {
        &self.detail
    }

    pub fn edit(&mut self) -> &mut Detail<P> {
        self.rendered = None;
        &mut self.detail
    }

    pub fn is_edited(&self) -> bool {
        self.rendered.is_none()
    }

    pub fn note_change(&mut self) {
        self.position.last_change = self.position.sequence + 1;
    }

    pub fn next_checkpoint(&mut self) -> Result<Checkpoint> {
        let position = &mut self.position;
        let held_back = self.detail.tables.iter().filter(|table| table.holds_back()).map(|table| &table.from);
        let needed = held_back.chain(&position.undecided);
        position.floor = position.at.clone().map(|at| needed.fold(at, |floor, place| floor.meet(place)));
        (position.format, position.sequence) = (FORMAT, position.sequence + 1);
        let detail = match &self.rendered {
            Some(rendered) => rendered,
            None => self.rendered.insert(serde_json::to_string(&self.detail).map_err(Error::unexpected)?.into()),
        };
        Ok(Checkpoint {
            position: serde_json::to_string(position).map_err(Error::unexpected)?,
            detail: detail.clone(),
            shares: Vec::new(),
        })
    }

    /// The furthest place in the log whose effects may be at the target.
    pub fn furthest(&self) -> P {
        let places = self.detail.tables.iter().flat_map(|table| [&table.from, &table.read_until]);
        places.fold(self.position.at.clone().unwrap_or_default(), |furthest, place| furthest.join(place))
    }

    pub fn has_run(&self) -> bool {
        self.position.at.is_some() || self.detail.has_started_over
    }

    /// Lets go of its place in the log, and has every table copied again.
    pub fn start_over(&mut self) {
        self.position = Position { sequence: self.position.sequence, ..Position::default() };
        let detail = self.edit();
        detail.has_started_over = true;
        for table in &mut detail.tables {
            (table.step, table.from, table.read_until) = (Step::Waiting, P::default(), P::default());
        }
    }

    pub fn is_all_live(&self) -> bool {
        self.detail.tables.iter().all(|table| table.step == Step::Live)
    }

    pub fn needs_copy(&self) -> bool {
        self.detail.tables.iter().any(TableState::needs_copy)
    }

    /// It names no slot.
    pub fn summary(&self) -> Summary {
        let has_log = self.detail.log.is_some();
        let finished = if has_log { Phase::Stream } else { Phase::Done };
        let phase = |is_live| if is_live { finished } else { Phase::Snapshot };
        let tables = self.detail.tables.iter().map(|table| (table.name.clone(), phase(table.step == Step::Live)));
        Summary {
            phase: phase(self.is_all_live() && (!has_log || self.position.at.is_some())),
            position: self.position.at.as_ref().map(P::to_string),
            slot: None,
            patterns: Some(self.detail.patterns.clone()),
            renamed: (self.detail.tables.iter())
                .filter_map(|table| Some((table.name.clone(), table.lineage.former.last()?.clone())))
                .collect(),
            lacks_copies: false,
            tables: tables.chain(self.detail.pending.iter().map(|name| (name.clone(), Phase::Pending))).collect(),
        }
    }
}

impl<P: Place> Position<P> {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.read_position(FORMAT)
    }
}
