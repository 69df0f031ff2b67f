//! Turns the log into batches and commit points.
//!
//! The position moves only between transactions, and a GTID joins it only with its commit. The
//! stream starts before every prepared transaction, and skips what the checkpoint has since.

mod assembler;
mod decode;
#[cfg(any(test, feature = "probes"))]
pub mod probe;
mod reach;
mod route;
mod spool;
mod turns;

use std::time::{Duration, Instant};

use futures::FutureExt;
use mysql_async::binlog::events::Event as Raw;
use tracing::warn;

use self::assembler::{Assembler, Effect, Transaction};
use self::decode::Batches;
use super::binlog::{self, Feed};
use super::catalog::Fingerprint;
use super::history;
use super::place::{Offset, Place};
use super::reader::Reading;
use crate::change::{Event, Version};
use crate::client::mysql::Flavor;
use crate::error::{Error, Result};
use crate::source::course::{self, Turn};
use crate::source::plan::START_OVER;
use crate::source::state::{Place as _, Step, TableState};
use crate::source::{Goal, LINGER_BEHIND, LINGER_CAUGHT_UP, Next};
use crate::sql::{digest, list};

/// How often a stream that never runs dry asks how far behind it is.
const ASK_END_EVERY: Duration = Duration::from_millis(200);
/// With nothing to apply, a checkpoint is stored only so that the source may purge the log before it.
const IDLE_CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
/// The server sends several heartbeats a second, unless it is sending one large event.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const SILENCES_WHILE_SENDING: u32 = 30;

pub struct Stream {
    feed: Feed,
    assembler: Assembler,
    batches: Batches,
    /// The target has every commit before this, and the stream may start earlier.
    resumed: Place,
    /// Where the last whole transaction ended.
    read: Place,
    witness: Option<(u32, u32)>,
    /// The log's end, and when that was asked.
    end: (Offset, Instant),
    /// When the first change since the last commit point came.
    uncommitted_since: Option<Instant>,
    committed_at: Instant,
    needs_copy: bool,
    /// What the last transaction has done to tables' shapes.
    turns: Vec<(usize, Turn<Fingerprint>)>,
    has_caught_up: bool,
    /// The server leaves out every transaction that is before a place which has no offset.
    is_filtered: bool,
}

impl Stream {
    pub async fn open(reading: &mut Reading) -> Result<Self> {
        let (control, resumed) = (&mut reading.server.control, reading.ledger.at());
        let read =
            reading.ledger.state.position.undecided.as_ref().map_or(resumed.clone(), |place| place.meet(&resumed));
        let is_passed = |place: &Place| place.offset.is_some() || read.covers(place);
        let is_filtered = control.identity.flavor == Flavor::MariaDb
            && read.offset.is_none()
            && is_passed(&resumed)
            && reading.ledger.state.detail().tables.iter().all(|table| !table.is_streamed() || is_passed(&table.from));
        let server_id = digest(&[&reading.id.0]) as u32 | 1 << 31;
        Ok(Self {
            end: (control.log_end().await?, Instant::now()),
            feed: history::open(control, &reading.server.options.params, server_id, &read).await?,
            assembler: Assembler::default(),
            batches: Batches::default(),
            resumed,
            read,
            witness: None,
            uncommitted_since: None,
            committed_at: Instant::now(),
            needs_copy: false,
            turns: Vec::new(),
            has_caught_up: false,
            is_filtered,
        })
    }

    pub async fn close(self) {
        self.feed.close().await;
    }

    /// Goes on when the goal is reached, with a commit point after all that it sent.
    pub(super) async fn run(&mut self, reading: &mut Reading, goal: &Goal<Place>) -> Result<Next> {
        loop {
            let rests = self.assembler.is_between_transactions() && self.read.can_resume();
            if rests && let Some(next) = self.at_rest(reading, goal).await? {
                return Ok(next);
            }
            let before = self.feed.offset();
            let raw = match self.feed.next().now_or_never() {
                Some(raw) => raw?,
                None if rests && self.uncommitted_since.is_some() && !self.is_behind() => {
                    self.commit(reading).await?;
                    continue;
                }
                None => self.wait(reading).await?,
            };
            self.take(reading, &raw, before).await?;
        }
    }

    async fn wait(&mut self, reading: &mut Reading) -> Result<Raw> {
        for _ in 0..SILENCES_WHILE_SENDING {
            if let Ok(raw) = tokio::time::timeout(SILENCE_LIMIT, self.feed.next()).await {
                return raw;
            }
            let sql =
                format!("SELECT state FROM information_schema.processlist WHERE id = {}", self.feed.connection_id);
            let state = reading.server.control.value(&sql).await?;
            if !["Sending to client", "Writing to net"].contains(&state.as_str()) {
                break;
            }
        }
        Err(Error::passing("the source has stopped sending its log"))
    }

    /// Takes where the last event ended.
    async fn take(&mut self, reading: &mut Reading, raw: &Raw, before: Offset) -> Result<()> {
        let (header, after) = (raw.header(), self.feed.offset());
        let start = before.max(Offset { byte: after.byte.saturating_sub(header.event_size().into()), ..after });
        let damaged = || Error::stop(format!("can't read the event at {start} in the source's log"), START_OVER);
        let event = binlog::Event::parse(raw).map_err(|_| damaged())?;
        match event {
            // The driver ends a payload that it can't inflate with no word.
            binlog::Event::Format | binlog::Event::Heartbeat if self.feed.is_in_payload => return Err(damaged()),
            binlog::Event::Format => self.witness = Some((after.file, header.timestamp())),
            binlog::Event::Payload => self.feed.is_in_payload = true,
            _ => {}
        }
        if let Some(mut transaction) = self.assembler.take(reading, raw, event, &self.read, start).await? {
            self.feed.is_in_payload = false;
            let gtid = transaction.gtid.clone();
            transaction.gtid.take_if(|_| self.is_filtered);
            if !self.resumed.includes(transaction.start, transaction.gtid.as_ref()) {
                self.apply(reading, &mut transaction).await?;
            }
            self.assembler.settle();
            if let (Some(gtids), Some(gtid)) = (&mut self.read.gtids, gtid) {
                gtids.insert(gtid);
            }
        }
        if self.assembler.is_between_transactions() {
            self.read.offset = self.read.offset.max(Some(after));
        }
        Ok(())
    }

    async fn apply(&mut self, reading: &mut Reading, transaction: &mut Transaction) -> Result<()> {
        let tables = &reading.ledger.state.detail().tables;
        let mut effects = std::mem::take(&mut transaction.effects);
        effects.retain(|&(index, _)| tables[index].takes(transaction.start, transaction.gtid.as_ref()));
        if let Some(&(_, stop @ Effect::Stop((cause, remedy)))) =
            effects.iter().find(|effect| matches!(effect.1, Effect::Stop(_)))
        {
            let stopped: Vec<_> = effects.iter().filter(|effect| effect.1 == stop).map(|effect| effect.0).collect();
            let names = list(stopped.iter().map(|&index| &tables[index].name));
            let only = Some(tables[stopped[0]].name.clone().into()).filter(|_| stopped.len() == 1);
            stopped.into_iter().for_each(|index| reading.ledger.state.edit().tables[index].step = Step::Waiting);
            self.commit(reading).await?;
            reading.ledger.wait_until_durable().await?;
            return Err(Error {
                table: only,
                ..Error::stop(
                    format!("the log may lack changes to {names}: at {}, {cause}", transaction.start),
                    format!("{remedy}; then run logwake again, which copies what this names afresh"),
                )
            });
        }
        for (index, effect) in effects {
            let name = reading.catalog.tables[index].schema.name.clone();
            let turn = match (effect, &transaction.statement) {
                (Effect::Drop, _) => Some(Turn::Drop),
                (_, Some(statement)) => statement.turn(reading, index).await?,
                _ => None,
            };
            if let Some(turn) = turn {
                self.turns.push((index, turn));
            } else if let Effect::Recopy(why) = effect {
                warn!("copying {name} again: {why}");
                (reading.ledger.state.edit().tables[index].step, self.needs_copy) = (Step::Waiting, true);
            } else {
                self.batches.clear(reading, index).await?;
                self.uncommitted_since.get_or_insert_with(Instant::now);
                let version =
                    Version { generation: reading.generation(), commit: transaction.start.as_number(), ordinal: 0 };
                reading.ledger.outlet.send(Event::Truncate(name, version, transaction.stamp())).await?;
            }
        }
        if self.batches.add(reading, &self.assembler.routes, transaction).await? {
            self.uncommitted_since.get_or_insert_with(Instant::now);
        }
        self.needs_copy |= reading.turn_at.is_some() && reading.ledger.has_overtaken(&reading.catalog.courses);
        Ok(())
    }

    fn is_behind(&self) -> bool {
        self.read.offset < Some(self.end.0)
    }

    /// Gives an offset to each place that the stream has passed and knows by GTIDs alone, as after a failover.
    ///
    /// Otherwise a MariaDB transaction with a lower number would count as before it, however late it came.
    fn pin_places(&mut self, reading: &mut Reading) {
        let is_loose = |place: &Place| place.offset.is_none() && (self.is_filtered || self.read.covers(place));
        for index in 0..reading.catalog.tables.len() {
            let table = &reading.ledger.state.detail().tables[index];
            if table.is_streamed() && is_loose(&table.from) {
                reading.ledger.state.edit().tables[index].from = self.read.clone();
            }
        }
        if is_loose(&self.resumed) {
            self.resumed = self.read.clone();
        }
    }

    /// Decides whether to commit here, and whether to return.
    async fn at_rest(&mut self, reading: &mut Reading, goal: &Goal<Place>) -> Result<Option<Next>> {
        if !self.has_caught_up && !self.is_behind() {
            self.has_caught_up = true;
            self.pin_places(reading);
        }
        if self.turns.is_empty()
            && !self.needs_copy
            && reading.turn_at.is_some_and(|place| self.read.offset >= Some(place))
        {
            self.turns = course::turns(&reading.catalog.courses);
        }
        if !self.turns.is_empty() {
            self.note_place(reading).await?;
            return reading.ledger.turn(std::mem::take(&mut self.turns)).await.map(|()| Some(Next::Resurvey));
        }
        let now = Instant::now();
        let waited = self.uncommitted_since.map(|since| now - since);
        if waited >= Some(LINGER_CAUGHT_UP) && !self.is_behind() && now - self.end.1 >= ASK_END_EVERY {
            self.end = (reading.server.control.log_end().await?, now);
        }
        let (ledger, linger) = (&reading.ledger, if self.is_behind() { LINGER_BEHIND } else { LINGER_CAUGHT_UP });
        let is_watch_due = now >= reading.next_watch;
        let can_publish = !ledger.state.is_all_live() && !ledger.publishable(&self.read).is_empty();
        let is_wanted = (goal.is_met(&self.read, &ledger.state) || now - self.committed_at >= IDLE_CHECKPOINT_EVERY)
            && !ledger.at().covers(&self.read);
        if waited.is_some_and(|waited| waited >= linger || is_watch_due) || is_wanted || can_publish || self.needs_copy
        {
            self.commit(reading).await?;
        }
        if self.needs_copy || is_watch_due && reading.watch().await? == Next::Resurvey {
            return Ok(Some(Next::Resurvey));
        }
        let is_committed = self.uncommitted_since.is_none() && reading.ledger.at().covers(&self.read);
        let may_end = is_committed && (reading.turn_at.is_none() || matches!(goal, Goal::Turn { .. }));
        Ok((may_end && goal.is_met(&self.read, &reading.ledger.state)).then_some(Next::GoOn))
    }

    async fn commit(&mut self, reading: &mut Reading) -> Result<()> {
        self.note_place(reading).await?;
        reading.ledger.publish_and_commit().await
    }

    /// Comes before a commit point.
    async fn note_place(&mut self, reading: &mut Reading) -> Result<()> {
        self.batches.send(reading).await?;
        let state = &mut reading.ledger.state;
        if self.witness > state.detail().log.as_ref().and_then(|log| log.witness) {
            state.edit().log.iter_mut().for_each(|log| log.witness = self.witness);
        }
        // A stream that goes back for a table must meet the prepares of the commits that it reads again.
        let kept = state.position.undecided.take().filter(|_| state.detail().tables.iter().any(TableState::holds_back));
        let unread = Some(self.read.clone()).filter(|read| !read.covers(&self.resumed));
        state.position.undecided =
            [self.assembler.undecided(), kept, unread].into_iter().flatten().reduce(|one, other| one.meet(&other));
        state.position.at = Some(self.read.join(&self.resumed));
        (self.uncommitted_since, self.committed_at) = (None, Instant::now());
        Ok(())
    }
}
