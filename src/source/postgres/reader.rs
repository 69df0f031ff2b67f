//! One run of the source, in order: survey, publication, slot, copies, stream.
//!
//! What logwake is about to make at the source is stored at the target first, so no crash leaves
//! a slot that nothing knows of. The publication comes before the slot, which reads through it.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use tracing::warn;

use super::catalog::Catalog;
use super::slot::{self, Exported, IfActive, NewSlot};
use super::snapshot::Copier;
use super::state::{Log, State};
use super::stream::Stream;
use super::{Lsn, Server, now, preflight, publication};
use crate::client::postgres::{classify, query_text};
use crate::error::{Error, Fault, Findings, Result, all_clear};
use crate::pipeline::{Ending, Holdings, Outlet, Reader, Record, Survey, Terms, Until, Wants};
use crate::source::course::turns;
use crate::source::ledger::Ledger;
use crate::source::plan::excused_gaps;
use crate::source::{Goal, Next, STREAM_TURN, SnapshotMode, WATCH_DUTY};

const WATCH_EVERY: Duration = Duration::from_secs(5);
const LIVENESS_POLL: Duration = Duration::from_secs(2);

pub async fn survey(mut server: Server, pipeline: &Record, terms: &Terms) -> Result<Survey> {
    let mut state = pipeline.checkpoint.as_ref().map(State::read).transpose()?.unwrap_or_default();
    let mut findings = Findings::default();
    preflight::choose_log(&server, &pipeline.id, &mut state, &mut findings).await?;
    let mut catalog = Catalog::read(&server, &state).await?;
    preflight::check(&server, &mut state, &catalog, &mut findings).await?;
    findings.absorb(std::mem::take(&mut catalog.findings));
    findings.warnings.extend(catalog.plan(&state, &Holdings::new()).refusals);
    // The id goes first, since the server cuts a long name short.
    server.params.application_name = match server.params.application_name.as_str() {
        "logwake" => format!("logwake {}", pipeline.id),
        given => format!("logwake {} {given}", pipeline.id),
    };
    let (offer, is_behind, gaps) =
        (catalog.offer(&server), !turns(&catalog.courses).is_empty(), excused_gaps(terms, &mut findings));
    Ok(Survey {
        offer,
        is_behind,
        findings,
        reader: Box::new(Surveyed { server, state, catalog, gaps, holdings: Holdings::new() }),
    })
}

struct Surveyed {
    server: Server,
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

    async fn stand_down(self: Box<Self>) -> Result<()> {
        match &self.state.detail().log {
            Some(log) => publication::withdraw_unsafe(&self.server.client, &log.publication, &self.catalog).await,
            None => Ok(()),
        }
    }

    async fn read(self: Box<Self>, outlet: Outlet, until: Until) -> Result<Ending> {
        // A server that shuts down waits for its replication connection, which a stalled target would keep open.
        let client = self.server.client.clone();
        let lost = async {
            while !client.is_closed() {
                tokio::time::sleep(LIVENESS_POLL).await;
            }
            Err(Error::passing("the connection to the source was lost"))
        };
        tokio::select! {
            biased;
            ending = self.deliver(outlet, until) => ending,
            error = lost => error,
        }
    }
}

impl Surveyed {
    /// A new table that is locked waits for the next survey, so that the others stream meanwhile.
    async fn update_publication(&mut self, log: &Log) -> Result<Next> {
        let changes = publication::statements(&self.server, &log.publication, &self.catalog);
        if changes.is_empty() {
            return Ok(Next::GoOn);
        }
        if let Err(error) = publication::change(&self.server.client, &changes).await {
            // A table may have been renamed or dropped since the survey.
            let now = Catalog::read(&self.server, &self.state).await?;
            if publication::statements(&self.server, &log.publication, &now) != changes {
                return Ok(Next::Resurvey);
            }
            self.catalog.put_off_new(&error);
            if error.fault != Fault::Passing
                || !log.is_established
                || !publication::statements(&self.server, &log.publication, &self.catalog).is_empty()
            {
                return Err(error);
            }
            warn!("{error}; the new tables wait");
            return Ok(Next::GoOn);
        }
        let surveyed = self.catalog.offer(&self.server);
        self.catalog = Catalog::read(&self.server, &self.state).await?;
        Ok(if self.catalog.offer(&self.server) == surveyed { Next::GoOn } else { Next::Resurvey })
    }

    async fn start_over(mut self, outlet: Outlet) -> Result<Ending> {
        warn!("starting over from the source's present state: {}", self.gaps[0].cause);
        self.state.start_over();
        if let Some(log) = &mut self.state.edit().log {
            (log.generation, log.is_established) = (log.generation + 1, false);
            if log.slot.made_by_logwake {
                slot::remove(&self.server.client, &log.slot.name, IfActive::Refuse).await?;
            }
        }
        Ledger::new(self.state, outlet).commit().await.map(|()| Ending::Resurvey)
    }

    async fn deliver(mut self, outlet: Outlet, until: Until) -> Result<Ending> {
        slot::end_earlier_sessions(&self.server).await?;
        if !self.gaps.is_empty() {
            return self.start_over(outlet).await;
        }
        let log = self.state.detail().log.clone();
        if let Some(log) = &log {
            if self.state.position.at.is_none() {
                let mut intent = Ledger::new(self.state, outlet.clone());
                intent.commit().await?;
                intent.wait_until_durable().await?;
                self.state = intent.state;
            }
            if self.update_publication(log).await? == Next::Resurvey {
                return Ok(Ending::Resurvey);
            }
        }
        let Self { server, mut state, catalog, holdings, .. } = self;
        catalog.plan(&state, &holdings).carry_out(&mut state)?;
        let mut reading = Reading {
            server,
            catalog,
            ledger: Ledger::new(state, outlet),
            next_watch: Instant::now() + WATCH_EVERY,
            turn_at: None,
        };
        if reading.ledger.has_overtaken(&reading.catalog.courses) {
            return reading.ledger.commit().await.map(|()| Ending::Resurvey);
        }
        reading.time_turns().await?;
        let next = match &log {
            Some(log) => reading.replicate(log, until).await?,
            None => reading.copy_once().await?,
        };
        Ok(if next == Next::Resurvey { Ending::Resurvey } else { Ending::Done })
    }
}

/// The catalog's tables and the ledger's are the same, in the same order.
pub struct Reading {
    pub server: Server,
    pub catalog: Catalog,
    pub ledger: Ledger<Lsn>,
    pub next_watch: Instant,
    /// While tables are behind: a place that is past every change under their old shapes.
    pub turn_at: Option<Lsn>,
}

impl Reading {
    async fn time_turns(&mut self) -> Result<()> {
        let is_behind = !turns(&self.catalog.courses).is_empty();
        self.turn_at = if is_behind { Some(slot::horizon(&self.server.client).await?) } else { None };
        Ok(())
    }

    /// In microseconds since 1970.
    async fn time(&self) -> Result<i64> {
        super::catalog::json_row(
            &self.server.client,
            "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8::text",
            &[],
        )
        .await
    }

    async fn copy_once(&mut self) -> Result<Next> {
        let (client, time) = (&self.server.client, self.time().await?);
        let exported =
            query_text(client, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_export_snapshot()").await?;
        let name =
            exported.concat().pop().flatten().ok_or_else(|| Error::unexpected("the server exported no snapshot"))?;
        let copier = Copier::import(&self.server, &name).await?;
        client.batch_execute("COMMIT").await.map_err(classify)?;
        if self.copy(copier, (Lsn(0), time), None).await? == Next::Resurvey
            || self.watch().await? == Next::Resurvey
            || self.ledger.state.needs_copy()
        {
            return Ok(Next::Resurvey);
        }
        self.ledger.publish_and_commit().await.map(|()| Next::GoOn)
    }

    async fn replicate(&mut self, log: &Log, until: Until) -> Result<Next> {
        let goal = match until {
            Until::Stopped => Goal::Forever,
            Until::CaughtUp => Goal::Reach(slot::horizon(&self.server.client).await?),
        };
        let (mut stream, time) = (None, self.time().await?);
        let exported = match self.take_position(log).await {
            // An open transaction holds up the copy. The live tables get as much time as that wait took.
            Err(error) if error.fault == Fault::Passing && log.is_established => {
                let turn = Goal::Turn { end: Lsn(u64::MAX), until: Instant::now() + self.server.options.copy.wait };
                let (Next::GoOn | Next::Resurvey) = Stream::open(self).await?.run(self, turn).await?;
                return Err(error);
            }
            other => other?,
        };
        if let Some(exported) = exported {
            let (copier, at) = (Copier::import(&self.server, &exported.name).await?, exported.at);
            exported.close().await;
            if self.copy(copier, (at, time), log.is_established.then_some(&mut stream)).await? == Next::Resurvey {
                return Ok(Next::Resurvey);
            }
        }
        if !log.is_established {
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
        if stream.run(self, goal).await? == Next::Resurvey
            || self.watch().await? == Next::Resurvey
            || self.turn_at.is_some()
        {
            return Ok(Next::Resurvey);
        }
        if self.ledger.state.is_edited() {
            self.ledger.commit().await?;
        }
        self.ledger.wait_until_durable().await?;
        stream.close().await;
        all_clear(&self.catalog.plan(&self.ledger.state, &Holdings::new()).refusals).map(|()| Next::GoOn)
    }

    /// Gives the stream its start if it has none, and gives a snapshot if a table must be copied.
    async fn take_position(&mut self, log: &Log) -> Result<Option<Exported>> {
        let (server, state) = (&self.server, &mut self.ledger.state);
        if state.position.at.is_some() {
            if !state.needs_copy() {
                return Ok(None);
            }
            return slot::create(server, NewSlot::Temporary).await.map(Some);
        }
        let wants_copy = server.options.copy.mode != SnapshotMode::Never || state.has_run();
        if slot::is_generated_name(&log.slot.name) && log.slot.made_by_logwake {
            // One that is there was made just before a crash, and its snapshot went with that process.
            slot::remove(&server.client, &log.slot.name, IfActive::EndIt).await?;
        }
        let exported = if slot::find(&server.client, &log.slot.name).await?.is_none() {
            Some(slot::create(server, NewSlot::Lasting(&log.slot.name)).await?)
        } else if wants_copy {
            Some(slot::create(server, NewSlot::Temporary).await?)
        } else {
            None
        };
        state.position.as_of = exported.as_ref().map(|_| now());
        state.position.at = match &exported {
            Some(exported) => Some(exported.at),
            None => server
                .options
                .start
                .or(slot::find(&server.client, &log.slot.name).await?.and_then(|slot| slot.confirmed)),
        };
        if wants_copy {
            return Ok(exported);
        }
        if let Some(exported) = exported {
            exported.close().await;
        }
        self.ledger.skip_copies().await.map(|()| None)
    }

    /// With a `stream`, the tables that are live get their changes between the waves.
    async fn copy(
        &mut self,
        mut copier: Copier,
        (at, time): (Lsn, i64),
        mut stream: Option<&mut Option<Stream>>,
    ) -> Result<Next> {
        let copying = async {
            if self.watch().await? == Next::Resurvey {
                return Ok(Next::Resurvey);
            }
            self.ledger.begin_copies(&at, time).await?;
            copier.plan(self).await?;
            while !copier.is_done() {
                copier.wave(self).await?;
                if self.ledger.state.detail().log.is_none() {
                    self.ledger.commit().await?;
                    continue;
                }
                // A survey would start a copy by pages over, so it waits for that table's end.
                if copier.can_resume() && Instant::now() >= self.next_watch && self.watch().await? == Next::Resurvey {
                    return self.ledger.commit().await.map(|()| Next::Resurvey);
                }
                self.ledger.publish_and_commit().await?;
                let Some(stream) = stream.as_mut().filter(|_| !copier.is_done()) else { continue };
                let stream = match stream {
                    Some(stream) => stream,
                    None => stream.insert(Stream::open(self).await?),
                };
                let end = slot::horizon(&self.server.client).await?;
                if stream.run(self, Goal::Turn { end, until: Instant::now() + STREAM_TURN }).await? == Next::Resurvey {
                    return Ok(Next::Resurvey);
                }
            }
            Result::<_>::Ok(Next::GoOn)
        };
        match copying.await {
            // DDL since the survey explains a failed query better than the query's own error does.
            Err(error) if error.fault != Fault::Passing && self.watch().await? == Next::Resurvey => Ok(Next::Resurvey),
            Err(error) if error.fault == Fault::Rejected => Err(Error { fault: Fault::NeedsPerson, ..error }),
            other => other,
        }
    }

    /// Reads the catalog again, and takes in the differences that need no new plan.
    pub(super) async fn watch(&mut self) -> Result<Next> {
        let (started, state) = (Instant::now(), &mut self.ledger.state);
        let catalog = Catalog::read(&self.server, state).await?;
        self.next_watch = Instant::now() + WATCH_EVERY.max(started.elapsed() * WATCH_DUTY);
        let mut is_same = catalog.offer(&self.server) == self.catalog.offer(&self.server);
        if let Some(log) = &state.detail().log {
            let next = catalog.plan(state, &Holdings::new());
            is_same &= next.continues(state)
                && catalog.publication.as_ref().is_some_and(|publication| publication.has_every_action)
                && publication::statements(&self.server, &log.publication, &catalog).is_empty();
            if is_same {
                next.carry_out(state)?;
            }
        }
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
