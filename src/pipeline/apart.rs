//! A target with no place for a checkpoint, joined to a state store.
//!
//! The checkpoint is stored only after the target has confirmed all before it. A crash in between sends that again,
//! unless the target keeps it out of sight until it hears that its note is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::audit::Mirror;
use super::{
    Access, CheckpointStore, Held, Holdings, Inspection, Offer, Origin, Parked, PipelineId, Progress, Record, Sink,
    Target, TargetConnector, Written,
};
use crate::change::{Checkpoint, Event, Share, TableName, TableSchema};
use crate::error::{Error, Result};
use crate::sql::digest;

const FORMAT: u32 = 1;

#[async_trait]
pub trait StateConnector: Send + Sync {
    /// Takes the identity of the target whose state it is.
    async fn open(&self, target: &str, access: Access) -> Result<Box<dyn StateStore>>;
}

#[async_trait]
pub trait StateStore: CheckpointStore {
    async fn tables(&mut self, pipeline: &PipelineId) -> Result<Vec<Written>>;
    /// Stores the tables that have changed with the checkpoint, under the fence.
    async fn keep(&mut self, tables: &[Written], checkpoint: &Checkpoint) -> Result<()>;
    /// Fails if the holder was replaced. It asks the store only now and then.
    async fn watch(&mut self) -> Result<()>;
    async fn release(&mut self);
}

#[async_trait]
pub trait CourierConnector: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Courier>>;
}

/// What the state store has of a pipeline.
pub struct Past<'a> {
    pub pipeline: &'a PipelineId,
    /// That of the last commit.
    pub note: Option<&'a str>,
    pub tables: &'a [Written],
    /// Another process runs the pipeline, and may have committed since.
    pub is_moving: bool,
}

/// A sink that keeps no state.
#[async_trait]
pub trait Courier: Send {
    /// Tells its pipelines from others in the same store.
    fn identity(&self) -> String;
    /// As `Sink::gathers`.
    fn gathers(&self) -> bool {
        false
    }
    /// As `Sink::report_to`.
    fn report_to(&mut self, _: &Arc<Progress>) {}
    /// Comes before `inspect`, and before `forget`.
    fn recall(&mut self, _past: Past<'_>) -> Result<()> {
        Ok(())
    }
    /// Changes nothing, and leaves the holdings empty.
    async fn inspect(&mut self, offer: &Offer) -> Result<Inspection>;
    /// Whether readers that have a table's rows in one shape need no copy for the other. Comes after `inspect`.
    fn can_go_on(&self, earlier: &TableSchema, offered: &TableSchema) -> bool;
    /// Takes the note of the last commit, and gives one that is stored before anything is sent.
    async fn prepare(&mut self, pipeline: &PipelineId, note: Option<&str>) -> Result<String>;
    async fn stage(&mut self, events: Vec<Event>) -> Result<()>;
    /// For one that takes long over what was staged: goes on with that for a moment.
    async fn work(&mut self, _stop: &CancellationToken) -> Result<Work> {
        Ok(Work::Done)
    }
    /// Returns once all that was staged is durable. Gives a note to store with the checkpoint.
    async fn flush(&mut self) -> Result<String>;
    /// The note of the last `prepare`, `work` or `flush` is stored, and no successor had begun by then.
    async fn note_stored(&mut self) -> Result<()> {
        Ok(())
    }
    /// The pipeline's state is about to be removed.
    async fn forget(&mut self) -> Result<()> {
        Ok(())
    }
    /// Called now and then while no event arrives.
    async fn watch(&mut self) -> Result<()> {
        Ok(())
    }
    async fn close(&mut self);
}

pub enum Work {
    Done,
    /// It may have a note of how far it has come, to store beside the last checkpoint.
    Going(Option<String>),
    Stopped,
}

/// The position as it is stored.
#[derive(Default, Serialize, Deserialize)]
struct Wrapped {
    format: u32,
    source: Option<String>,
    note: Option<String>,
}

pub struct ApartConnector {
    pub courier: Box<dyn CourierConnector>,
    pub state: Box<dyn StateConnector>,
}

#[async_trait]
impl TargetConnector for ApartConnector {
    async fn connect(&self, access: Access) -> Result<Box<dyn Target>> {
        let courier = self.courier.connect().await?;
        let identity = courier.identity();
        Ok(Box::new(Apart {
            courier,
            store: self.state.open(&identity, access).await.map_err(|error| error.context("the state store"))?,
            scope: format!("@{:016x}", digest(&[&identity])),
            access,
            claimed: None,
            stored: Vec::new(),
            pipeline: None,
            offered: BTreeMap::new(),
            changed: Vec::new(),
            kept: None,
        }))
    }

    async fn mirror(&self, _: Access) -> Result<Box<dyn Mirror>> {
        Err(Error::usage("this target can't be read back as tables", "name a database as the target"))
    }
}

struct Apart {
    courier: Box<dyn Courier>,
    store: Box<dyn StateStore>,
    /// Follows each pipeline's name in the store.
    scope: String,
    access: Access,
    /// The name of the pipeline that it holds.
    claimed: Option<String>,
    /// As they were last read.
    stored: Vec<Record>,
    /// The one that was entered, and its note.
    pipeline: Option<(Record, Option<String>)>,
    offered: BTreeMap<TableName, Arc<TableSchema>>,
    /// For the next commit.
    changed: Vec<Written>,
    /// The source's checkpoint in the store.
    kept: Option<Checkpoint>,
}

impl Apart {
    fn scoped(&self, name: &str) -> String {
        format!("{name}{}", self.scope)
    }

    async fn keep(&mut self, checkpoint: Option<&Checkpoint>, note: String) -> Result<()> {
        let changed = std::mem::take(&mut self.changed);
        self.kept = checkpoint.cloned();
        self.save(&changed, note).await
    }

    async fn save(&mut self, tables: &[Written], note: String) -> Result<()> {
        let checkpoint = self.kept.as_ref();
        let source = checkpoint.map(|checkpoint| checkpoint.position.clone());
        let wrapped = Wrapped { format: FORMAT, source, note: Some(note) };
        let checkpoint = Checkpoint {
            position: serde_json::to_string(&wrapped).map_err(Error::unexpected)?,
            detail: checkpoint.map(|checkpoint| checkpoint.detail.clone()).unwrap_or_default(),
            shares: Vec::new(),
        };
        self.store.keep(tables, &checkpoint).await?;
        self.courier.note_stored().await
    }

    async fn remind(&mut self, pipeline: &PipelineId, tables: &[Written]) -> Result<()> {
        let stored = self.stored.iter().find(|stored| stored.id == *pipeline);
        let is_moving = match stored.filter(|_| self.access == Access::Read) {
            Some(stored) => self.store.is_claimed(&stored.name, &stored.origin).await?,
            None => false,
        };
        let note = unwrap(stored.and_then(|stored| stored.checkpoint.as_ref()))?.note;
        self.courier.recall(Past { pipeline, note: note.as_deref(), tables, is_moving })
    }
}

fn unwrap(stored: Option<&Checkpoint>) -> Result<Wrapped> {
    Ok(stored.map(|stored| stored.read_position(FORMAT)).transpose()?.unwrap_or_default())
}

#[async_trait]
impl Sink for Apart {
    fn gathers(&self) -> bool {
        self.courier.gathers()
    }

    fn report_to(&mut self, progress: &Arc<Progress>) {
        self.courier.report_to(progress);
    }

    async fn written(&mut self, pipeline: &PipelineId) -> Result<Vec<Written>> {
        self.store.tables(pipeline).await
    }

    async fn inspect(&mut self, pipeline: &PipelineId, offer: &Offer) -> Result<Inspection> {
        self.offered = offer.tables.iter().map(|table| (table.name.clone(), table.clone())).collect();
        let mut holdings: Holdings = self.offered.keys().map(|name| (name.clone(), Held::Nothing)).collect();
        let written = self.store.tables(pipeline).await?;
        self.remind(pipeline, &written).await?;
        let inspection = self.courier.inspect(offer).await?;
        for Written { schema: earlier, is_current } in written {
            let offered = self.offered.get(&earlier.name);
            let next = offered.filter(|offered| is_current && self.courier.can_go_on(&earlier, offered));
            if let Some(held) = holdings.get_mut(&earlier.name) {
                *held = if next.is_some() { Held::Current } else { Held::Stale };
            }
            if is_current && next != Some(&earlier) {
                self.changed.push(Written { is_current: next.is_some(), schema: next.unwrap_or(&earlier).clone() });
            }
        }
        Ok(Inspection { holdings, ..inspection })
    }

    async fn prepare(&mut self) -> Result<()> {
        let (pipeline, note) = self.pipeline.take().ok_or_else(|| Error::unexpected("no pipeline was entered"))?;
        let note = self.courier.prepare(&pipeline.id, note.as_deref()).await?;
        self.keep(pipeline.checkpoint.as_ref(), note).await
    }

    async fn stage(&mut self, events: Vec<Event>) -> Result<()> {
        for event in &events {
            if let Event::Schema(name) | Event::BeginReplace(name, _) = event {
                self.changed
                    .extend(self.offered.get(name).map(|schema| Written { schema: schema.clone(), is_current: true }));
            }
        }
        self.store.watch().await?;
        self.courier.stage(events).await
    }

    async fn work_off(&mut self, stop: &CancellationToken) -> Result<ControlFlow<()>> {
        loop {
            match self.courier.work(stop).await? {
                Work::Done => return Ok(ControlFlow::Continue(())),
                Work::Going(None) => self.store.watch().await?,
                Work::Going(Some(note)) => self.save(&[], note).await?,
                Work::Stopped => return Ok(ControlFlow::Break(())),
            }
        }
    }

    async fn commit(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        // A process that wakes after its successor has begun would put old messages after new ones.
        self.store.watch().await?;
        let note = self.courier.flush().await?;
        self.keep(Some(checkpoint), note).await
    }

    async fn idle(&mut self) -> Result<()> {
        self.store.watch().await?;
        self.courier.watch().await
    }

    async fn close(&mut self) {
        self.courier.close().await;
        self.store.release().await;
    }
}

#[async_trait]
impl CheckpointStore for Apart {
    async fn records(&mut self, name: &str) -> Result<Vec<Record>> {
        self.stored = self.store.records(&self.scoped(name)).await?;
        let unwrapped = |stored: &Record| {
            let parts = unwrap(stored.checkpoint.as_ref())?.source.zip(stored.checkpoint.clone());
            let checkpoint = parts.map(|(position, checkpoint)| Checkpoint { position, ..checkpoint });
            Ok(Record { name: name.to_owned(), checkpoint, ..stored.clone() })
        };
        self.stored.iter().map(unwrapped).collect()
    }

    async fn try_claim(&mut self, name: &str, origin: &Origin) -> Result<bool> {
        let is_claimed = self.store.try_claim(&self.scoped(name), origin).await?;
        self.claimed = is_claimed.then(|| name.to_owned());
        Ok(is_claimed)
    }

    async fn is_claimed(&mut self, name: &str, origin: &Origin) -> Result<bool> {
        self.store.is_claimed(&self.scoped(name), origin).await
    }

    async fn enter(&mut self, pipeline: &Record) -> Result<()> {
        let stored = self.stored.iter().find(|stored| stored.id == pipeline.id);
        let checkpoint = stored.and_then(|stored| stored.checkpoint.clone());
        self.pipeline = Some((pipeline.clone(), unwrap(checkpoint.as_ref())?.note));
        self.store.enter(&Record { name: self.scoped(&pipeline.name), checkpoint, ..pipeline.clone() }).await
    }

    async fn forget(&mut self, pipeline: &PipelineId) -> Result<()> {
        let name = self.claimed.clone().ok_or_else(|| Error::unexpected("no pipeline was claimed"))?;
        self.records(&name).await?;
        self.remind(pipeline, &[]).await?;
        self.courier.forget().await?;
        self.store.forget(pipeline).await
    }

    async fn parked(&mut self, pipeline: &PipelineId) -> Result<Vec<Parked>> {
        self.store.parked(pipeline).await
    }

    async fn park(&mut self, parked: &Parked) -> Result<()> {
        self.store.park(parked).await
    }

    async fn resync(&mut self, pipeline: &PipelineId, tables: &BTreeSet<TableName>) -> Result<()> {
        self.store.resync(pipeline, tables).await
    }

    async fn shares(&mut self, _: &PipelineId) -> Result<Vec<Share>> {
        Ok(Vec::new())
    }

    async fn take_shares(&mut self, _: &PipelineId, _: &BTreeSet<String>, _: &[Share]) -> Result<()> {
        Err(Error::usage("several processes can't share this target", "remove source.group"))
    }

    async fn is_held(&mut self, _: u64) -> Result<bool> {
        Ok(false)
    }

    async fn evict(&mut self, _: u64) -> Result<bool> {
        Ok(false)
    }
}
