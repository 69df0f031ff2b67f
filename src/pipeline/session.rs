//! One attempt at a pipeline, from connecting to its end. Every recovery is a new one.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info, warn};

use super::plan::{Plan, find_or_new, plan};
use super::{
    Access, Ending, Member, NoticeKind, Offer, Parked, Pipeline, Progress, Record, Source, Stage, TablePolicy, Target,
    Timing, Until, delivery, group, transform,
};
use crate::client::pulse;
use crate::error::{Error, Fault, Result, all_clear};

const STANDBY_POLL: Duration = Duration::from_millis(200);

/// What one attempt hands to the next.
#[derive(Default)]
pub struct Memory {
    pub has_connected: bool,
    warned: HashSet<String>,
    /// What the target refused, and the schemas under which it did.
    rejection: Option<(Error, Offer)>,
    /// Errors whose tables the next claim parks.
    to_park: Vec<Error>,
    timing: Timing,
    /// A server had no connection to spare.
    was_crowded: bool,
}

pub struct Session<'a> {
    pub pipeline: &'a Pipeline,
    pub until: Until,
    pub progress: &'a Arc<Progress>,
    pub stop: &'a CancellationToken,
    pub memory: &'a mut Memory,
}

impl Session<'_> {
    /// Gives no ending if it was told to stop.
    pub async fn run(mut self) -> Result<Option<Ending>> {
        let ending = self.attempt().await;
        self.memory.was_crowded = ending.as_ref().is_err_and(pulse::is_crowded);
        ending
    }

    async fn attempt(&mut self) -> Result<Option<Ending>> {
        let (pipeline, stop) = (self.pipeline, self.stop);
        self.progress.enter(Stage::Starting);
        let connecting = async {
            let source = pipeline.source.connect().await.map_err(|error| error.context("source"))?;
            let target = pipeline.target.connect(Access::Write).await.map_err(|error| error.context("target"))?;
            Ok::<_, Error>((source, target))
        };
        let mut silence = pin!(silence(pipeline, self.memory.was_crowded));
        let connected = tokio::select! {
            connected = stop.run_until_cancelled(connecting) => connected,
            error = &mut silence => return Err(error),
        };
        let Some((source, mut target)) = connected.transpose()? else { return Ok(None) };
        self.memory.has_connected = true;
        target.report_to(self.progress);
        let ending = async {
            let joining = stop.run_until_cancelled(self.member(source.as_ref(), target.as_mut())).await;
            if let Some((member, record)) = joining.transpose()?.flatten() {
                drop(source);
                return self.share(member.as_ref(), &record, target.as_mut()).await;
            }
            match stop.run_until_cancelled(self.start(source, target.as_mut())).await.transpose()? {
                Some(Some((record, plan))) => self.deliver(record, plan, target.as_mut(), stop).await,
                Some(None) => Ok(Some(Ending::Resurvey)),
                None => Ok(None),
            }
        };
        let ending = tokio::select! {
            ending = ending => ending,
            error = silence => Err(error),
        };
        target.close().await;
        ending.or_else(|error| {
            if self.put_aside(std::slice::from_ref(&error)) { Ok(Some(Ending::Resurvey)) } else { Err(error) }
        })
    }

    /// Says whether the pipeline can go on without the tables that have these errors. At its first start somebody is watching.
    fn put_aside(&mut self, errors: &[Error]) -> bool {
        let summary = self.progress.tally().checkpoint.and_then(|stored| self.pipeline.source.summarize(&stored).ok());
        let is_one_tables =
            |error: &Error| error.table.is_some() && !matches!(error.fault, Fault::Passing | Fault::Usage);
        let can_park = self.pipeline.on_table_error == TablePolicy::Park
            && summary.is_some_and(|summary| !summary.lacks_copies)
            && errors.iter().all(is_one_tables);
        if can_park {
            self.memory.to_park.extend_from_slice(errors);
        }
        can_park
    }

    async fn park(&mut self, target: &mut dyn Target, record: &Record) -> Result<()> {
        let mut known: HashSet<_> = target.parked(&record.id).await?.into_iter().map(|parked| parked.table).collect();
        let count = known.len();
        target.enter(record).await?;
        for error in &self.memory.to_park {
            if let Some(table) = error.table.as_deref().filter(|&table| known.insert(table.clone())) {
                target.park(&Parked { table: table.clone(), reason: error.to_string() }).await?;
            }
        }
        let errors = std::mem::take(&mut self.memory.to_park);
        self.memory.rejection = None;
        // An error that outlasts its table's parking would come back for ever.
        if known.len() == count { all_clear(&errors).map_err(|error| Error { table: None, ..error }) } else { Ok(()) }
    }

    async fn member(
        &mut self,
        source: &dyn Source,
        target: &mut dyn Target,
    ) -> Result<Option<(Box<dyn Member>, Record)>> {
        if !self.pipeline.source.is_shared() {
            return Ok(None);
        }
        let name = &self.pipeline.name;
        let record = find_or_new(target.records(name).await?, name, source.origin(&[]))?;
        Ok(source.member(&record).await?.map(|member| (member, record)))
    }

    /// Applies this process's shares, until it should hold others.
    async fn share(&mut self, member: &dyn Member, record: &Record, target: &mut dyn Target) -> Result<Option<Ending>> {
        let (pipeline, stop) = (self.pipeline, self.stop);
        let starting = async {
            let (record, held) = group::take(pipeline, member, target, record, self.until).await?;
            let plan = self.check(member.source(held.clone()), target, &record).await?;
            Ok::<_, Error>(plan.map(|plan| (record, held, plan)))
        };
        let Some(started) = stop.run_until_cancelled(starting).await.transpose()? else { return Ok(None) };
        let Some((record, held, plan)) = started else { return Ok(Some(Ending::Resurvey)) };
        let (end, mut watched) = (stop.child_token(), Ok(()));
        let watching = async {
            watched = group::watch(pipeline, member, &record, &held).await;
            end.cancel();
            std::future::pending().await
        };
        let ending = tokio::select! {
            ending = self.deliver(record.clone(), plan, target, &end) => ending,
            never = watching => never,
        };
        watched.and(ending).map(|ending| ending.or((!stop.is_cancelled()).then_some(Ending::Resurvey)))
    }

    /// Gives nothing after standing by, since the source's connection may have gone stale meanwhile.
    async fn start(&mut self, source: Box<dyn Source>, target: &mut dyn Target) -> Result<Option<(Record, Plan)>> {
        let name = &self.pipeline.name;
        let mut origin = source.origin(&[]);
        let mut is_claimed = target.try_claim(name, &origin).await?;
        if is_claimed {
            let inherited = source.origin(&target.records(name).await?);
            if inherited != origin {
                origin = inherited;
                is_claimed = target.try_claim(name, &origin).await?;
            }
        }
        if !is_claimed {
            drop(source);
            self.pipeline.source.stand_aside();
            info!("another process runs this pipeline; standing by");
            self.progress.enter(Stage::StandingBy);
            while {
                tokio::time::sleep(STANDBY_POLL).await;
                target.is_claimed(name, &origin).await?
            } {}
            return Ok(None);
        }
        let record = find_or_new(target.records(name).await?, name, origin)?;
        if !self.memory.to_park.is_empty() {
            self.park(target, &record).await?;
        }
        let Some(plan) = self.check(source, target, &record).await? else { return Ok(None) };
        target.enter(&record).await?;
        target.prepare().await?;
        Ok(Some((record, plan)))
    }

    /// Gives nothing if another survey may find no problem.
    async fn check(
        &mut self,
        source: Box<dyn Source>,
        target: &mut dyn Target,
        record: &Record,
    ) -> Result<Option<Plan>> {
        self.progress.resumed(record.checkpoint.clone());
        let timing = std::mem::take(&mut self.memory.timing);
        let is_second_try = timing != Timing::InLogOrder;
        let mut plan = plan(self.pipeline, source, target, record, timing).await?;
        self.progress.going_without(plan.parked.clone());
        for warning in &plan.findings.warnings {
            if self.memory.warned.insert(warning.cause.clone()) {
                warn!("{warning}");
                self.progress.note(NoticeKind::Warning, warning.clone());
            }
        }
        let rejection = self.memory.rejection.take().filter(|(_, offer)| *offer == plan.offer);
        let mut problems = std::mem::take(&mut plan.findings.problems);
        if problems.is_empty() {
            problems.extend(rejection.map(|(error, _)| error));
        }
        let Err(error) = all_clear(&problems) else { return Ok(Some(plan)) };
        // The change that the source has made since may be the very remedy.
        if plan.is_behind && !is_second_try && problems.iter().all(|problem| problem.fault != Fault::Gap) {
            let blamed: Option<_> = problems.iter().map(|problem| problem.table.as_deref().cloned()).collect();
            self.memory.timing = blamed.map_or(Timing::AtOnce, Timing::AtOnceFor);
            return Ok(None);
        }
        if let Err(failure) = plan.reader.stand_down().await {
            warn!("{failure}");
        }
        if self.put_aside(&problems) { Ok(None) } else { Err(error) }
    }

    async fn deliver(
        &mut self,
        record: Record,
        plan: Plan,
        target: &mut dyn Target,
        stop: &CancellationToken,
    ) -> Result<Option<Ending>> {
        for change in transform::changes(&plan.written, &plan.offer) {
            self.progress.note(NoticeKind::SchemaChange, Error { remedy: None, ..change });
        }
        let (outlet, commits) = delivery::channel(record.checkpoint, self.progress.clone(), plan.wants, plan.shaper);
        let reading = AbortOnDropHandle::new(tokio::spawn(plan.reader.read(outlet, self.until).in_current_span()));
        match commits.run(target, self.pipeline.commit_interval, stop).await {
            // A new enum label reaches the log with no notice: see whether the schemas have moved on.
            Err(error) if error.fault == Fault::Rejected => {
                self.memory.rejection = Some((error, plan.offer));
                Ok(Some(Ending::Resurvey))
            }
            Err(error) => Err(error),
            Ok(()) => match stop.run_until_cancelled(reading).await.transpose()?.transpose()? {
                Some(Ending::Done) => {
                    let notices: Vec<_> = plan.parked.iter().map(Parked::notice).collect();
                    all_clear(&notices).map(|()| Some(Ending::Done))
                }
                other => Ok(other),
            },
        }
    }
}

/// Waits for either end to stop answering.
async fn silence(pipeline: &Pipeline, is_crowded: bool) -> Error {
    if is_crowded {
        warn!("going on without pings, which take a connection; a silent link will go unnoticed for longer");
        return std::future::pending().await;
    }
    let mut watches = FuturesUnordered::new();
    for (end, pulse) in &pipeline.pulses {
        watches.push(async move { pulse::silence(pulse.as_ref(), pipeline.silence_limit).await.context(end) });
    }
    match watches.next().await {
        Some(error) => error,
        None => std::future::pending().await,
    }
}
