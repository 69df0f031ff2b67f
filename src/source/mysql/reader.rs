//! One run of the source, in order: survey, start, copies, stream.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use tracing::warn;

use super::catalog::Catalog;
use super::place::{Offset, Place, State};
use super::snapshot::{self, Copier};
use super::stream::Stream;
use super::value::Charsets;
use super::{Server, preflight, replica};
use crate::client::mysql::Flavor;
use crate::error::{Error, Fault, Findings, Result, all_clear};
use crate::pipeline::{Ending, Holdings, Outlet, PipelineId, Reader, Record, Survey, Terms, Until, Wants};
use crate::source::course::turns;
use crate::source::ledger::Ledger;
use crate::source::plan::excused_gaps;
use crate::source::{Goal, Next, STREAM_TURN, SnapshotMode, WATCH_DUTY};

const WATCH_EVERY: Duration = Duration::from_secs(10);
const WATCH_DUTY_AFTER_DDL: u32 = 10;

pub async fn survey(mut server: Server, pipeline: &Record, terms: &Terms) -> Result<Survey> {
    let mut state = pipeline.checkpoint.as_ref().map(State::read).transpose()?.unwrap_or_default();
    let mut charsets = Charsets::list(&mut server.control).await?;
    let mut catalog = Catalog::read(&mut server, &mut charsets, &state).await?;
    let mut findings = Findings::default();
    preflight::check(&mut server, &mut state, &catalog, &mut findings).await?;
    findings.absorb(std::mem::take(&mut catalog.findings));
    findings.warnings.extend(catalog.plan(&state, &Holdings::new()).refusals);
    let (offer, is_behind, gaps) =
        (catalog.offer(&server), !turns(&catalog.courses).is_empty(), excused_gaps(terms, &mut findings));
    let surveyed =
        Surveyed { id: pipeline.id.clone(), server, charsets, state, catalog, gaps, holdings: Holdings::new() };
    Ok(Survey { offer, is_behind, findings, reader: Box::new(surveyed) })
}

struct Surveyed {
    id: PipelineId,
    server: Server,
    charsets: Charsets,
    state: State,
    catalog: Catalog,
    gaps: Vec<Error>,
    holdings: Holdings,
}

#[async_trait]
impl Reader for Surveyed {
    fn plan(&mut self, holdings: Holdings, _: Wants) -> Vec<Error> {
        self.holdings = holdings;
        self.catalog.plan(&self.state, &self.holdings).problems
    }

    async fn stand_down(mut self: Box<Self>) -> Result<()> {
        snapshot::end_reads(&mut self.server.control, &self.id).await
    }

    async fn read(self: Box<Self>, outlet: Outlet, until: Until) -> Result<Ending> {
        let Self { id, mut server, charsets, mut state, catalog, gaps, holdings } = *self;
        snapshot::end_reads(&mut server.control, &id).await?;
        if let Some(gap) = gaps.first() {
            warn!("starting over from the source's present state: {}", gap.cause);
            state.start_over();
            state.edit().log.iter_mut().for_each(|log| log.generation += 1);
            return Ledger::new(state, outlet).commit().await.map(|()| Ending::Resurvey);
        }
        catalog.plan(&state, &holdings).carry_out(&mut state)?;
        let (ledger, now) = (Ledger::new(state, outlet), Instant::now());
        let mut reading = Reading {
            id,
            server,
            charsets,
            catalog,
            ledger,
            next_watch: now + WATCH_EVERY,
            may_watch: now,
            turn_at: None,
        };
        if reading.ledger.has_overtaken(&reading.catalog.courses) {
            return reading.ledger.commit().await.map(|()| Ending::Resurvey);
        }
        reading.time_turns().await?;
        let next = match reading.ledger.state.detail().log {
            Some(_) => reading.replicate(until).await?,
            None => reading.copy_once().await?,
        };
        Ok(if next == Next::Resurvey { Ending::Resurvey } else { Ending::Done })
    }
}

/// The catalog's tables and the ledger's are the same, in the same order.
pub struct Reading {
    pub id: PipelineId,
    pub server: Server,
    pub charsets: Charsets,
    pub catalog: Catalog,
    pub ledger: Ledger<Place>,
    pub next_watch: Instant,
    may_watch: Instant,
    /// While tables are behind: a place that is past every statement that could explain them.
    pub turn_at: Option<Offset>,
}

impl Reading {
    pub fn generation(&self) -> u32 {
        self.ledger.state.detail().log.as_ref().map_or(0, |log| log.generation)
    }

    async fn time_turns(&mut self) -> Result<()> {
        let is_behind = !turns(&self.catalog.courses).is_empty();
        self.turn_at = if is_behind { Some(self.server.control.log_end().await?) } else { None };
        Ok(())
    }

    /// In microseconds since 1970, and no finer than the log's own times.
    async fn time(&mut self) -> Result<i64> {
        let digits = if self.server.control.identity.flavor == Flavor::MariaDb { 0 } else { 6 };
        let time = self.server.control.value(&format!("SELECT floor(unix_timestamp(now({digits})) * 1000000)")).await?;
        time.parse().map_err(Error::unexpected)
    }

    async fn copy_once(&mut self) -> Result<Next> {
        let time = self.time().await?;
        if self.copy((&Place::default(), time), None).await? == Next::Resurvey || self.watch().await? == Next::Resurvey
        {
            return Ok(Next::Resurvey);
        }
        self.ledger.publish_and_commit().await.map(|()| Next::GoOn)
    }

    async fn replicate(&mut self, until: Until) -> Result<Next> {
        let goal = match until {
            Until::Stopped => Goal::Forever,
            Until::CaughtUp => Goal::Reach(self.server.control.log_end().await?.into()),
        };
        if !self.ledger.state.has_run() && self.server.options.copy.mode == SnapshotMode::Never {
            self.ledger.state.position.at = Some(self.given_start().await?);
            self.ledger.skip_copies().await?;
        }
        let mut stream = None;
        let is_established = self.ledger.state.detail().log.as_ref().is_some_and(|log| log.is_established);
        if self.ledger.state.position.at.is_none() || self.ledger.state.needs_copy() {
            let (time, start) = (self.time().await?, snapshot::start(self).await?);
            self.ledger.state.position.at.get_or_insert_with(|| start.clone());
            if self.copy((&start, time), is_established.then_some(&mut stream)).await? == Next::Resurvey
                || self.watch().await? == Next::Resurvey
            {
                return Ok(Next::Resurvey);
            }
        }
        if !is_established {
            self.ledger.state.edit().log.iter_mut().for_each(|log| log.is_established = true);
        }
        if self.ledger.settle_copies().await? == Next::Resurvey {
            return Ok(Next::Resurvey);
        }

        let mut stream = match stream {
            Some(stream) => stream,
            None => Stream::open(self).await?,
        };
        self.ledger.announce_stream();
        if stream.run(self, &goal).await? == Next::Resurvey
            || self.watch().await? == Next::Resurvey
            || self.turn_at.is_some()
        {
            return Ok(Next::Resurvey);
        }
        self.ledger.wait_until_durable().await?;
        stream.close().await;
        all_clear(&self.catalog.plan(&self.ledger.state, &Holdings::new()).refusals).map(|()| Next::GoOn)
    }

    async fn given_start(&mut self) -> Result<Place> {
        let control = &mut self.server.control;
        match self.server.options.start.clone() {
            Some(Place { offset: Some(at), .. }) if control.identity.flavor == Flavor::MariaDb => {
                let file = control.log_files().await?.into_iter().find(|file| file.end.file == at.file);
                control.place_at(&file.ok_or_else(|| Error::passing("the source purged its log"))?.name, at.byte).await
            }
            Some(start) => Ok(start),
            None => snapshot::start(self).await,
        }
    }

    /// With a `stream`, the tables that are live get their changes between the waves.
    async fn copy(&mut self, (start, time): (&Place, i64), mut stream: Option<&mut Option<Stream>>) -> Result<Next> {
        let copying = async {
            if self.watch().await? == Next::Resurvey {
                return Ok(Next::Resurvey);
            }
            self.ledger.begin_copies(start, time).await?;
            let mut copier = Copier::plan(self).await?;
            while !copier.is_done() {
                copier.wave(self).await?;
                if self.ledger.state.detail().log.is_none() {
                    self.ledger.commit().await?;
                    continue;
                }
                if Instant::now() >= self.next_watch && self.watch().await? == Next::Resurvey {
                    return self.ledger.commit().await.map(|()| Next::Resurvey);
                }
                self.ledger.commit().await?;
                let Some(stream) = stream.as_mut().filter(|_| !copier.is_done()) else { continue };
                let stream = match stream {
                    Some(stream) => stream,
                    None => stream.insert(Stream::open(self).await?),
                };
                let end = self.server.control.log_end().await?.into();
                if stream.run(self, &Goal::Turn { end, until: Instant::now() + STREAM_TURN }).await? == Next::Resurvey {
                    return Ok(Next::Resurvey);
                }
            }
            Result::<_>::Ok(Next::GoOn)
        };
        let error = match copying.await {
            Ok(next) => return Ok(next),
            Err(error) => error,
        };
        // A query that nobody reads any more would hold its table until the server had sent all of it.
        let _ = snapshot::end_reads(&mut self.server.control, &self.id).await;
        match error.fault {
            Fault::Passing => Err(error),
            // DDL since the survey explains a failed query better than the query's own error does.
            _ if self.watch().await? == Next::Resurvey => Ok(Next::Resurvey),
            _ => Err(Error { fault: Fault::NeedsPerson, ..error }),
        }
    }

    pub fn watch_soon(&mut self) {
        self.next_watch = self.next_watch.min(self.may_watch);
    }

    /// Reads the catalog again, and says whether the survey still holds.
    pub(super) async fn watch(&mut self) -> Result<Next> {
        let (started, state) = (Instant::now(), &self.ledger.state);
        let catalog = Catalog::read(&mut self.server, &mut self.charsets, state).await?;
        let mut findings = Findings::default();
        if state.detail().log.is_some() {
            replica::check(&mut self.server.control, state, &mut findings).await?;
        }
        let (now, cost) = (Instant::now(), started.elapsed());
        (self.next_watch, self.may_watch) =
            (now + WATCH_EVERY.max(cost * WATCH_DUTY), now + cost * WATCH_DUTY_AFTER_DDL);
        let is_same = findings.problems.is_empty()
            && catalog.offer(&self.server) == self.catalog.offer(&self.server)
            && (state.position.at.is_none() || catalog.plan(state, &Holdings::new()).continues(state));
        if !is_same {
            return Ok(Next::Resurvey);
        }
        let has_other_turns = turns(&catalog.courses) != turns(&self.catalog.courses);
        self.catalog = catalog;
        if has_other_turns {
            self.time_turns().await?;
        }
        Ok(Next::GoOn)
    }
}
