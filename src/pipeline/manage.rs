//! What can be done to a pipeline besides running it: check, status, resync, replay and drop; and discover.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::audit::{Lens, Mirror, Replayed};
use super::plan::{find, find_or_new, plan};
use super::{
    Access, Parked, Phase, Pipeline, Placement, Progress, Record, Slot, Source, SourceConnector, Target, Terms, Timing,
    group,
};
use crate::change::{TableName, TablePatterns, TableSchema};
use crate::error::{Error, Findings, Result};

#[derive(Default)]
pub struct Check {
    pub placements: Vec<Placement>,
    pub findings: Findings,
}

pub async fn check(pipeline: &Pipeline) -> Check {
    let mut check = Check::default();
    let (source, target) = connect(pipeline, &mut check.findings.problems).await;
    let looked = async {
        let Some(source) = source else { return Ok(()) };
        let Some(mut target) = target else {
            let record = find_or_new(Vec::new(), &pipeline.name, source.origin(&[]))?;
            check.findings.absorb(source.survey(&record, &Terms::default()).await?.findings);
            return Ok(());
        };
        let planned = async {
            let records = target.records(&pipeline.name).await?;
            let origin = source.origin(&records);
            let record = find_or_new(records, &pipeline.name, origin)?;
            plan(pipeline, source, target.as_mut(), &record, Timing::AtOnce).await
        };
        let planned = planned.await;
        target.close().await;
        planned.map(|plan| {
            check.placements = plan.placements;
            check.findings.absorb(plan.findings);
        })
    };
    if let Err(error) = looked.await {
        check.findings.problems.push(error);
    }
    check
}

/// Those that a new pipeline would read.
pub async fn tables(connector: &dyn SourceConnector) -> Result<Vec<Arc<TableSchema>>> {
    let source = connector.connect().await?;
    let record = find_or_new(Vec::new(), "", source.origin(&[]))?;
    Ok(source.survey(&record, &Terms::default()).await?.offer.tables)
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum State {
    Running,
    Stopped,
}

impl State {
    fn of(is_running: bool) -> Self {
        if is_running { Self::Running } else { Self::Stopped }
    }
}

#[derive(Debug, Serialize)]
pub struct TableStatus {
    pub name: String,
    pub phase: Phase,
    /// Why it is stale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The JSON of `logwake status`. `None` is unknown.
#[derive(Debug, Default, Serialize)]
pub struct Status {
    pub name: String,
    pub state: Option<State>,
    pub phase: Option<Phase>,
    pub position: Option<String>,
    pub lag_seconds: Option<f64>,
    pub retained_bytes: Option<u64>,
    pub slot: Option<String>,
    pub tables: Option<Vec<TableStatus>>,
}

impl From<Slot> for Status {
    fn from(slot: Slot) -> Self {
        Self {
            name: slot.name.clone(),
            state: Some(State::of(slot.active)),
            retained_bytes: slot.retained_bytes,
            slot: Some(slot.name),
            ..Self::default()
        }
    }
}

/// Lists the pipelines, and then their sources' other slots. An end that fails leaves its part unknown.
pub async fn statuses(pipelines: &[Pipeline], errors: &mut Vec<Error>) -> Vec<Status> {
    let (mut statuses, mut slots) = (Vec::new(), Vec::new());
    for pipeline in pipelines {
        let (status, others) = status(pipeline, errors).await;
        statuses.push(status);
        slots.extend(others);
    }
    for slot in slots {
        if statuses.iter().all(|status: &Status| status.slot.as_ref() != Some(&slot.name)) {
            statuses.push(slot.into());
        }
    }
    statuses
}

async fn status(pipeline: &Pipeline, errors: &mut Vec<Error>) -> (Status, Vec<Slot>) {
    let mut status = Status { name: pipeline.name.clone(), ..Status::default() };
    let (source, target) = connect(pipeline, errors).await;
    let mut checkpoint = None;
    if let Some(mut target) = target {
        let asked = async {
            let record = stored(pipeline, source.as_deref(), target.as_mut()).await?;
            let Some(record) = record else {
                status.state = Some(State::Stopped);
                return Ok(());
            };
            status.state = Some(State::of(is_running(target.as_mut(), &record).await?));
            if let Some(stored) = &record.checkpoint {
                let summary = pipeline.source.summarize(stored)?;
                let parked = target.parked(&record.id).await?;
                let written = target.written(&record.id).await?;
                let phase = |name: &TableName, phase| {
                    let copies = || written.iter().filter(|table| table.schema.name == *name);
                    let is_resynced = copies().next().is_some() && copies().all(|table| !table.is_current);
                    if is_resynced && phase == Phase::Stream { Phase::Snapshot } else { phase }
                };
                let listed = summary.tables.into_iter().map(|(name, listed)| (name.clone(), phase(&name, listed)));
                let tables = with_parked(listed, &parked);
                status.tables = Some(
                    tables.map(|(name, phase, reason)| TableStatus { name: name.to_string(), phase, reason }).collect(),
                );
                (status.phase, status.position, status.slot) = (Some(summary.phase), summary.position, summary.slot);
            }
            checkpoint = record.checkpoint;
            Ok(())
        };
        errors.extend(asked.await.err());
        target.close().await;
    }
    let mut others = Vec::new();
    if let Some(source) = source {
        let asked = async {
            others = source.slots(status.slot.as_deref()).await?;
            let own = others.extract_if(.., |slot| Some(&slot.name) == status.slot.as_ref()).next();
            status.retained_bytes = own.and_then(|slot| slot.retained_bytes);
            if let Some(checkpoint) = checkpoint.filter(|_| status.phase == Some(Phase::Stream)) {
                status.lag_seconds = source.lag(&checkpoint).await?.seconds;
            }
            Ok(())
        };
        errors.extend(asked.await.err());
    }
    (status, others)
}

/// Takes the tables of a summary. Gives each table's phase, and why it is stale.
pub fn with_parked(
    listed: impl IntoIterator<Item = (TableName, Phase)>,
    parked: &[Parked],
) -> impl Iterator<Item = (TableName, Phase, Option<String>)> {
    let read = listed.into_iter().filter(move |(name, _)| parked.iter().all(|parked| parked.table != *name));
    let stale = parked.iter().map(|parked| (parked.table.clone(), Phase::Stale, Some(parked.reason.clone())));
    read.map(|(name, phase)| (name, phase, None)).chain(stale)
}

/// Has `progress` show what the target holds, for a pipeline that this process isn't running.
pub async fn recall(pipeline: &Pipeline, progress: &Progress) -> Result<()> {
    let (source, commits) = (pipeline.source.connect().await.ok(), progress.tally().commits);
    let mut target = pipeline.target.connect(Access::Read).await?;
    let asking = async {
        let Some(record) = stored(pipeline, source.as_deref(), target.as_mut()).await? else { return Ok(()) };
        let parked = target.parked(&record.id).await?;
        // A session that has begun meanwhile knows better.
        if progress.tally().commits == commits {
            progress.going_without(parked);
            progress.resumed(record.checkpoint);
        }
        Ok(())
    };
    let asked = asking.await;
    target.close().await;
    asked
}

/// Names the tables that will be copied again.
pub async fn resync(pipeline: &Pipeline, tables: &TablePatterns) -> Result<BTreeSet<TableName>> {
    let record = started(pipeline).await?;
    let summary = record.checkpoint.as_ref().map(|stored| pipeline.source.summarize(stored)).transpose()?;
    if summary.as_ref().is_some_and(|summary| summary.lacks_copies) {
        return Err(Error::stop(
            "topics that are read by key can't be asked for a new copy",
            "have their writer take a new snapshot, or run `logwake drop --yes` and read them from their beginning",
        ));
    }
    let mut target = pipeline.target.connect(Access::Write).await.map_err(|error| error.context("target"))?;
    let marking = async {
        target.records(&record.name).await?;
        let mut known: BTreeSet<_> = target.parked(&record.id).await?.into_iter().map(|parked| parked.table).collect();
        let (listed, renamed) = summary.map(|summary| (summary.tables, summary.renamed)).unwrap_or_default();
        known.extend(listed.into_iter().map(|(table, _)| table));
        // The target may have yet to follow a rename, or a drop.
        let written = target.written(&record.id).await?.into_iter().filter(|table| table.is_current);
        let mut marked: BTreeSet<_> = written.map(|table| table.schema.name.clone()).collect();
        marked.retain(|name| {
            let is_chosen_since = renamed.iter().any(|(now, former)| former == name && tables.matches(now));
            tables.matches(name) || is_chosen_since && !known.contains(name)
        });
        known.retain(|table| tables.matches(table));
        marked.extend(known.iter().cloned());
        if !marked.is_empty() {
            target.resync(&record.id, &marked).await?;
        }
        let known = if known.is_empty() { marked } else { known };
        Ok::<_, Error>(known)
    };
    let marked = marking.await;
    target.close().await;
    marked
}

pub async fn replay(pipeline: &Pipeline, tables: &TablePatterns) -> Result<Vec<(TableName, Replayed)>> {
    let record = started(pipeline).await?;
    let mut mirror = pipeline.target.mirror(Access::Write).await.map_err(|error| error.context("target"))?;
    let replaying = async {
        let mut outcomes = Vec::new();
        for (table, _) in seize(mirror.as_mut(), &record).await?.iter().filter(|(table, _)| tables.matches(&table.name))
        {
            outcomes.push((table.name.clone(), mirror.replay(&table.name).await?));
        }
        mirror.release().await.map(|()| outcomes)
    };
    let outcomes = replaying.await;
    mirror.close().await;
    outcomes
}

/// Keeps the pipeline from committing, and gives its tables as they are then.
pub async fn seize(mirror: &mut dyn Mirror, record: &Record) -> Result<Vec<(Arc<TableSchema>, Arc<dyn Lens>)>> {
    if group::is_any_running(mirror, record).await? {
        return Err(Error::stop("a group's members can't be kept from writing meanwhile", "stop them first"));
    }
    mirror.seize(record).await?;
    mirror.open(record).await
}

/// A source that is down is no obstacle, if the pipeline can be found by its address.
async fn started(pipeline: &Pipeline) -> Result<Record> {
    let source = pipeline.source.connect().await;
    match look_up(pipeline, source.as_deref().ok()).await? {
        Some(record) => Ok(record),
        None => Err(source.err().map_or_else(|| absent(pipeline), |error| error.context("source"))),
    }
}

pub fn no_such_table() -> Error {
    Error::stop("the pipeline has no such table", "`logwake status` lists its tables")
}

pub fn absent(pipeline: &Pipeline) -> Error {
    Error::stop(
        format!("the target has no pipeline {} of this source", pipeline.name),
        "give the source, the target and the --name that it runs with",
    )
}

/// Looking before writing keeps a mistyped path from becoming a new file.
async fn look_up(pipeline: &Pipeline, source: Option<&dyn Source>) -> Result<Option<Record>> {
    let mut target = pipeline.target.connect(Access::Read).await.map_err(|error| error.context("target"))?;
    let found = stored(pipeline, source, target.as_mut()).await;
    target.close().await;
    found
}

/// Whether any process holds it.
pub async fn is_held(pipeline: &Pipeline) -> Result<bool> {
    let record = started(pipeline).await?;
    let mut target = pipeline.target.connect(Access::Read).await?;
    let is_held = async {
        target.records(&record.name).await?;
        is_running(target.as_mut(), &record).await
    };
    let is_held = is_held.await;
    target.close().await;
    is_held
}

pub async fn is_running(target: &mut dyn Target, record: &Record) -> Result<bool> {
    Ok(target.is_claimed(&record.name, &record.origin).await? || group::is_any_running(target, record).await?)
}

/// Names each thing that it removed.
pub async fn remove(pipeline: &Pipeline) -> Result<Vec<String>> {
    let source = pipeline.source.connect().await.map_err(|error| error.context("source"))?;
    let Some(record) = look_up(pipeline, Some(source.as_ref())).await? else { return Ok(Vec::new()) };
    let mut target = pipeline.target.connect(Access::Write).await.map_err(|error| error.context("target"))?;
    let removing = async {
        claim(target.as_mut(), &record).await?;
        let mut removed = Vec::new();
        // The source goes first: while the record lasts, a failed drop can be repeated.
        if let Some(checkpoint) = record
            .checkpoint
            .as_ref()
            .filter(|_| record.origin.identity == source.origin(std::slice::from_ref(&record)).identity)
        {
            removed = source.remove(checkpoint).await?;
        }
        target.forget(&record.id).await?;
        removed.push(format!("the state of pipeline {}", record.name));
        Ok(removed)
    };
    let removed = removing.await;
    target.close().await;
    removed
}

/// Tries for a moment, since a process that has just ended may not have let go yet.
async fn claim(target: &mut dyn Target, record: &Record) -> Result<()> {
    for _ in 0..10 {
        if !is_running(target, record).await? && target.try_claim(&record.name, &record.origin).await? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(still_running(&record.name))
}

pub fn still_running(name: &str) -> Error {
    Error::stop(
        format!("pipeline {name} is running"),
        "stop it, and then drop it; in a warehouse, one that crashed counts as running until its lease or its next run ends",
    )
}

async fn stored(pipeline: &Pipeline, source: Option<&dyn Source>, target: &mut dyn Target) -> Result<Option<Record>> {
    let records = target.records(&pipeline.name).await?;
    let identity = source.map(|source| source.origin(&records).identity);
    Ok(find(records, identity.as_deref(), &pipeline.source.address()))
}

async fn connect(pipeline: &Pipeline, errors: &mut Vec<Error>) -> (Option<Box<dyn Source>>, Option<Box<dyn Target>>) {
    let (source, target) = tokio::join!(pipeline.source.connect(), pipeline.target.connect(Access::Read));
    (
        source.map_err(|error| errors.push(error.context("source"))).ok(),
        target.map_err(|error| errors.push(error.context("target"))).ok(),
    )
}
