//! What a connector must supply.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use indicatif::HumanBytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::audit::{Mirror, Original};
use super::{Outlet, Progress, resync_command};
use crate::change::{Checkpoint, Database, Event, Share, TableName, TableSchema};
use crate::error::{Error, Findings, Result};

/// Random, and stored before anything is made at the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PipelineId(pub String);

impl PipelineId {
    pub fn random() -> Self {
        Self(format!("{:016x}", rand::random::<u64>()))
    }
}

impl fmt::Display for PipelineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// What the source says that it is. It outlives a change of address or credentials.
    pub identity: String,
    pub address: String,
}

/// A pipeline, as its checkpoint store holds it.
#[derive(Clone, Debug)]
pub struct Record {
    pub id: PipelineId,
    pub name: String,
    pub origin: Origin,
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Stopped,
    /// All that the source held at the start is committed.
    CaughtUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// The survey is out of date: start again from the checkpoint.
    Resurvey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Being copied, or waiting to be.
    Snapshot,
    Stream,
    /// A one-shot copy that is complete.
    Done,
    /// Chosen, but it can't be read yet.
    Pending,
    /// Parked after an error, until it is resynced.
    Stale,
}

/// What a checkpoint says, for people.
#[derive(Clone, Debug)]
pub struct Summary {
    pub phase: Phase,
    pub position: Option<String>,
    pub slot: Option<String>,
    pub tables: Vec<(TableName, Phase)>,
    /// The patterns that it last ran with, if it reads a database.
    pub patterns: Option<Vec<String>>,
    /// Each table that was renamed, and the name that the target may still know it by.
    pub renamed: Vec<(TableName, TableName)>,
    /// The source can't copy a table again.
    pub lacks_copies: bool,
}

/// Something at the source that keeps its log from being recycled.
#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    pub active: bool,
    /// The source has recycled log that it needs.
    pub is_lost: bool,
    pub retained_bytes: Option<u64>,
    /// The most that the source lets it retain.
    pub limit_bytes: Option<u64>,
}

impl Slot {
    /// Takes the command that drops it.
    pub fn left_behind(&self, command: &str) -> String {
        let retained =
            self.retained_bytes.map_or("an unknown amount".to_owned(), |bytes| HumanBytes(bytes).to_string());
        format!(
            "the slot {} stays at the source, and retains {retained} of log, which grows until the pipeline runs again; \
             if it won't, remove it with: {command}",
            self.name
        )
    }
}

/// How far a checkpoint is behind its source. `None` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lag {
    /// At most how old the oldest change is that the target lacks.
    pub seconds: Option<f64>,
    pub bytes: Option<u64>,
}

#[async_trait]
pub trait SourceConnector: Send + Sync {
    /// Holds no secret.
    fn address(&self) -> String;
    /// Whether reading goes on until it is stopped, unlike a one-shot copy.
    fn is_endless(&self) -> bool;
    fn summarize(&self, checkpoint: &Checkpoint) -> Result<Summary>;
    /// Whether several processes may apply it, each its own shares.
    fn is_shared(&self) -> bool {
        false
    }
    /// Whether it knows its lag, and may be asked for that beside a session.
    fn tells_lag(&self) -> bool {
        false
    }
    async fn connect(&self) -> Result<Box<dyn Source>>;
    /// Lets other processes have its shares, or its unacknowledged messages, until a session gets as far as to ask for them again.
    fn stand_aside(&self) {}
    /// Lets go of what it has kept from one session to the next.
    async fn leave(&self) {}
}

#[async_trait]
pub trait Source: Send + Sync {
    /// A replica that has all that one of the `known` pipelines read may answer with that one's identity.
    fn origin(&self, known: &[Record]) -> Origin;
    /// Nothing if the next session needs the pipeline to itself.
    async fn member(&self, _: &Record) -> Result<Option<Box<dyn Member>>> {
        Ok(None)
    }
    /// Changes nothing.
    async fn survey(self: Box<Self>, pipeline: &Record, terms: &Terms) -> Result<Survey>;
    /// Takes the pipeline if it reads this source itself.
    async fn original(self: Box<Self>, pipeline: Option<&Record>) -> Result<Box<dyn Original>>;
    /// Every slot that logwake named, and `also` if it exists.
    async fn slots(&self, also: Option<&str>) -> Result<Vec<Slot>>;
    async fn lag(&self, _: &Checkpoint) -> Result<Lag> {
        Ok(Lag::default())
    }
    /// Removes what logwake made for the pipeline, and names each thing removed.
    async fn remove(&self, checkpoint: &Checkpoint) -> Result<Vec<String>>;
    async fn remove_slot(&self, name: &str) -> Result<Vec<String>>;
    /// Removes the pipeline's slot alone, whoever reads it.
    async fn abandon_slot(&self, name: &str) -> Result<()>;
}

#[derive(Default)]
pub struct Terms {
    pub left_out: BTreeSet<TableName>,
    pub timing: Timing,
    /// Every table that the target has is to be copied again, so a gap in the log loses nothing unasked.
    pub spares_log: bool,
}

/// When a table whose shape has changed is offered in its new one.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Timing {
    /// Once its changes under the old one are applied.
    #[default]
    InLogOrder,
    /// Now, at the price of a new copy.
    AtOnce,
    /// So for these tables, and in the log's order for the others.
    AtOnceFor(BTreeSet<TableName>),
}

impl Timing {
    pub fn can_wait(&self, table: &TableName) -> bool {
        match self {
            Self::InLogOrder => true,
            Self::AtOnce => false,
            Self::AtOnceFor(tables) => !tables.contains(table),
        }
    }
}

/// One of the processes that share a source.
pub trait Member: Send + Sync {
    fn all(&self) -> BTreeSet<String>;
    /// The shares that fall to it, though another may have to hold them for a while.
    fn assigned(&self) -> Result<BTreeSet<String>>;
    /// The shares that it should hold, given all that are stored. Nothing while that is unknown.
    fn wanted(&self, shares: &[Share]) -> Result<Option<BTreeSet<String>>>;
    /// The source, as far as these shares go.
    fn source(&self, held: BTreeSet<String>) -> Box<dyn Source>;
}

/// What a source will send.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    pub tables: Vec<Arc<TableSchema>>,
    /// Tables that it once had. A name may have been taken again since.
    pub dropped: Vec<TableName>,
    /// Names the running database, so that a target can tell when it is the source itself.
    pub instance: String,
    pub database: Database,
    /// The source can't copy a table again, so a target must add a new column to the rows that it has.
    pub lacks_copies: bool,
    /// Other processes may write the same tables.
    pub is_shared: bool,
}

pub struct Survey {
    pub offer: Offer,
    /// Some table is offered in a shape that it no longer has.
    pub is_behind: bool,
    pub findings: Findings,
    pub reader: Box<dyn Reader>,
}

/// What a target has of a source table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    /// All that the checkpoint says it has.
    Current,
    /// A table that must be copied again.
    Stale,
    Nothing,
}

pub type Holdings = HashMap<TableName, Held>;

#[async_trait]
pub trait Reader: Send {
    /// Decides what to copy, and gives the reasons, if any, why reading can't go on. Changes nothing.
    fn plan(&mut self, holdings: Holdings, wants: Wants) -> Vec<Error>;
    /// Called in place of `read` when the pipeline can't go on, to leave the source harmless.
    async fn stand_down(self: Box<Self>) -> Result<()>;
    /// May confirm to the source only what the outlet's receipts show.
    async fn read(self: Box<Self>, outlet: Outlet, until: Until) -> Result<Ending>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Creates and changes nothing.
    Read,
    Write,
}

#[async_trait]
pub trait TargetConnector: Send + Sync {
    async fn connect(&self, access: Access) -> Result<Box<dyn Target>>;
    async fn mirror(&self, access: Access) -> Result<Box<dyn Mirror>>;
}

/// A sink that is its own checkpoint store, and so commits data and position together.
pub trait Target: Sink + CheckpointStore {}

impl<T: Sink + CheckpointStore> Target for T {}

#[async_trait]
pub trait CheckpointStore: Send {
    /// The pipelines of this name, one for each source.
    async fn records(&mut self, name: &str) -> Result<Vec<Record>>;
    /// Becomes the pipeline's only holder, unless another process is. Fences out every earlier holder.
    async fn try_claim(&mut self, name: &str, origin: &Origin) -> Result<bool>;
    async fn is_claimed(&mut self, name: &str, origin: &Origin) -> Result<bool>;
    /// Stores the claimed pipeline if it is new.
    async fn enter(&mut self, pipeline: &Record) -> Result<()>;
    async fn forget(&mut self, pipeline: &PipelineId) -> Result<()>;

    async fn parked(&mut self, pipeline: &PipelineId) -> Result<Vec<Parked>>;
    /// For the pipeline that was entered.
    async fn park(&mut self, parked: &Parked) -> Result<()>;
    /// Needs no claim. Has the tables count as stale and no longer as parked.
    /// A holder notices within seconds, and starts again.
    async fn resync(&mut self, pipeline: &PipelineId, tables: &BTreeSet<TableName>) -> Result<()>;

    async fn shares(&mut self, pipeline: &PipelineId) -> Result<Vec<Share>>;
    /// In place of a claim. Fails unless they are still as they were `seen`.
    async fn take_shares(&mut self, pipeline: &PipelineId, names: &BTreeSet<String>, seen: &[Share]) -> Result<()>;
    async fn is_held(&mut self, holder: u64) -> Result<bool>;
    /// Ends the holder's sessions, unless its lease lasts. The store can then only be closed.
    async fn evict(&mut self, holder: u64) -> Result<bool>;
}

/// A table that the pipeline goes on without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Parked {
    pub table: TableName,
    pub reason: String,
}

impl Parked {
    pub fn notice(&self) -> Error {
        let remedy = format!("mend that, and then run {}", resync_command(&self.table));
        Error::stop(format!("{} is parked, and its copy is stale: {}", self.table, self.reason), remedy)
    }
}

/// A table's shape, as the sink was last sent it.
pub struct Written {
    pub schema: Arc<TableSchema>,
    pub is_current: bool,
}

/// Where copies of dead letters go.
#[async_trait]
pub trait LetterBox: Send + Sync {
    /// Each is a line of JSON. Returns once they are durable.
    async fn post(&self, letters: &[String]) -> Result<()>;
}

/// What to do with rows that a target table held before logwake wrote to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExistingRows {
    #[default]
    Refuse,
    Keep,
    Replace,
}

/// Where a table lands, for people.
#[derive(Clone, Debug)]
pub struct Placement {
    pub source: Arc<TableSchema>,
    pub target: TableName,
    /// For each source column, its type at the target, unless it isn't written.
    pub types: Vec<Option<String>>,
}

/// How much a sink needs to know of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wants {
    /// What it takes to apply it.
    Effect,
    /// Also its stamp and all of the old row that the log has, even if a truncate follows.
    History,
}

pub struct Inspection {
    pub wants: Wants,
    pub holdings: Holdings,
    pub placements: Vec<Placement>,
    pub findings: Findings,
}

#[async_trait]
pub trait Sink: Send {
    /// Whether staging costs it nothing but its own work. It then gets events as they come, and a commit at a stop.
    fn gathers(&self) -> bool {
        false
    }
    /// For one that sets rows aside or substitutes values.
    fn report_to(&mut self, _: &Arc<Progress>) {}
    async fn written(&mut self, pipeline: &PipelineId) -> Result<Vec<Written>>;
    /// Plans where the tables go. Changes nothing.
    async fn inspect(&mut self, pipeline: &PipelineId, offer: &Offer) -> Result<Inspection>;
    /// Makes what the inspected tables need before their first event.
    async fn prepare(&mut self) -> Result<()>;
    /// Takes events in order. No reader sees their effect before `commit`.
    async fn stage(&mut self, events: Vec<Event>) -> Result<()>;
    /// For a sink that takes long over what was staged. It breaks off at `stop`, and then nothing more can be committed.
    async fn work_off(&mut self, _stop: &CancellationToken) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }
    /// Returns once the staged events and the checkpoint are durable.
    async fn commit(&mut self, checkpoint: &Checkpoint) -> Result<()>;
    /// Called now and then while no event arrives.
    async fn idle(&mut self) -> Result<()>;
    /// Discards what is staged and lets go of the target.
    async fn close(&mut self);
}

/// How a session ends whose fence another has raised.
pub fn replaced() -> Error {
    Error::passing(
        "another process took over the pipeline, or a command such as resync changed its state at the target",
    )
}
