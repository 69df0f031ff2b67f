//! Takes each delivery in its turn, and sends commit points.
//!
//! A message that can't be taken is set aside, or else all before it is committed and the pipeline stops. One that needs
//! a new or a wider column has that stored in the checkpoint, and is taken by the next session.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;

use super::{Detail, PlainOptions, Work};
use crate::change::{Checkpoint, Event};
use crate::error::{Error, Fault, Result};
use crate::format::Malformed;
use crate::format::plain::table::Misfit;
use crate::pipeline::{Ending, Outlet, Stage};
use crate::queue::carrier::{Content, MOST_MESSAGE_BYTES};
use crate::queue::dead_letters::DeadLetters;
use crate::queue::subscriber::state::{self, FORMAT, Position};
use crate::queue::tray::Tray;

const BATCH_BYTES: usize = 4 << 20;
/// The least time between commit points that the target has yet to reach.
const LINGER: Duration = Duration::from_millis(100);
/// With nothing for so long, a micro-batch is over.
const LULL: Duration = Duration::from_millis(500);
/// How many messages a change of columns looks at, so that one change does for all of them.
const LOOKAHEAD: u64 = 20_000;
const LOOKAHEAD_WAIT: Duration = Duration::from_millis(20);

pub struct Reading {
    options: Arc<PlainOptions>,
    tray: OwnedMutexGuard<Tray>,
    work: Work,
    outlet: Outlet,
    position: Position,
    dead_letters: DeadLetters,
    last: Option<(Checkpoint, Instant)>,
    /// The count of the last commit point.
    committed: u64,
    /// The messages of this micro-batch, and when the last came.
    batch: (u64, Instant),
}

impl Reading {
    pub(super) fn new(
        options: Arc<PlainOptions>,
        tray: OwnedMutexGuard<Tray>,
        work: Work,
        outlet: Outlet,
        position: Position,
    ) -> Self {
        let (dead_letters, committed) =
            (DeadLetters::new(options.dead_letters.clone(), &outlet.progress), tray.passed());
        Self { options, tray, work, outlet, position, dead_letters, last: None, committed, batch: (0, Instant::now()) }
    }

    pub async fn run(mut self) -> Result<Ending> {
        if let Work::Tables(tables) = &mut self.work {
            for name in tables.unstarted() {
                self.outlet.send(Event::Schema(name)).await?;
                self.commit().await?;
            }
        }
        self.outlet.progress.enter(Stage::Streaming);
        match self.read().await {
            Err(error) if error.fault == Fault::Passing => Err(error),
            ended => self.settle().await.and(ended),
        }
    }

    async fn read(&mut self) -> Result<Ending> {
        loop {
            if self.is_idle() {
                self.tray.fill(Duration::ZERO).await?;
            }
            let is_batch_over = self.options.batches.filter(|batches| {
                self.batch.0 >= batches.messages || self.batch.0 > 0 && self.is_idle() && self.batch.1.elapsed() > LULL
            });
            if self.is_idle() && self.tray.is_drained() {
                return Ok(Ending::Done);
            } else if let Some(batches) = is_batch_over {
                self.settle().await?;
                tracing::info!(messages = self.batch.0, "the batch is committed");
                self.tray.fill(Duration::ZERO).await?;
                if !(self.is_idle() && self.tray.is_drained()) {
                    tokio::time::sleep(batches.pause).await;
                }
                self.batch.0 = 0;
            } else if self.is_idle() {
                self.rest().await?;
            } else if let Some(misfit) = self.take().await? {
                let misfit = match misfit {
                    Misfit::Malformed(reason) => Err(reason),
                    Misfit::Unlearned => self.learn().await?,
                };
                match misfit {
                    Ok(Some(ending)) => return self.commit().await.map(|()| ending),
                    Ok(None) => {}
                    Err(reason) => self.reject(&reason)?,
                }
            } else if self.work.bytes() >= BATCH_BYTES {
                self.commit().await?;
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.tray.passed() == self.tray.end()
    }

    /// Goes as far as a full batch, or a message that doesn't fit.
    async fn take(&mut self) -> Result<Option<Misfit>> {
        let (mut number, most) =
            (self.tray.passed(), self.options.batches.map_or(u64::MAX, |batches| batches.messages));
        let mut outcome = Ok(Ok(()));
        for delivery in self.tray.deliveries(number) {
            if self.work.bytes() >= BATCH_BYTES || self.batch.0 >= most {
                break;
            }
            outcome = match (&delivery.content, &mut self.work) {
                (Content::Mark | Content::End, _) => Ok(Ok(())),
                (Content::Unreadable(_, reason), _) => Ok(Err(reason.clone().into())),
                (Content::Message(message), _) if message.size() > MOST_MESSAGE_BYTES => {
                    Ok(Err(Malformed(format!("it is over {} MiB", MOST_MESSAGE_BYTES >> 20)).into()))
                }
                (Content::Message(message), Work::Tables(tables)) => tables.take(delivery, message, number).await,
                (Content::Message(message), Work::Relay(relay)) => {
                    relay.take(delivery, message).await.map(|taken| Ok(taken?))
                }
            };
            if !matches!(outcome, Ok(Ok(()))) {
                break;
            }
            self.position.as_of = delivery.time.or(self.position.as_of);
            (number, self.batch.0) = (number + 1, self.batch.0 + u64::from(delivery.message().is_some()));
        }
        self.batch.1 = Instant::now();
        self.tray.pass(number);
        outcome.map(Result::err)
    }

    /// Gives an ending if the next message needs other columns.
    async fn learn(&mut self) -> Result<Result<Option<Ending>, Malformed>> {
        let (Work::Tables(tables), next) = (&mut self.work, self.tray.passed()) else { return Ok(Ok(None)) };
        for delivery in self.tray.deliveries(next).take(1) {
            if let Err(reason) = tables.learn(delivery).await? {
                return Ok(Err(reason));
            }
        }
        if !tables.have_changed() {
            return Ok(Ok(None));
        }
        let mut end = next;
        while end < self.tray.end() && self.tray.end() < next + LOOKAHEAD && !self.tray.is_drained() {
            end = self.tray.end();
            self.tray.look_further(LOOKAHEAD_WAIT).await;
        }
        // One that is malformed is met again, in its turn.
        for delivery in self.tray.deliveries(next + 1).take(LOOKAHEAD as usize) {
            if tables.learn(delivery).await.is_err() {
                break;
            }
        }
        tables.turn();
        Ok(Ok(Some(Ending::Resurvey)))
    }

    fn reject(&mut self, reason: &Malformed) -> Result<()> {
        let next = self.tray.passed();
        for delivery in self.tray.deliveries(next).take(1) {
            self.dead_letters.put_message(&delivery.place, &delivery.message().cloned().unwrap_or_default(), reason)?;
        }
        self.tray.set_aside();
        Ok(())
    }

    async fn rest(&mut self) -> Result<()> {
        let receipts = self.outlet.receipts();
        let is_due = |(last, sent_at): &(Checkpoint, Instant)| {
            sent_at.elapsed() > LINGER || receipts.latest().as_ref() == Some(last)
        };
        if self.committed < self.tray.passed() && self.last.as_ref().is_none_or(is_due) {
            self.commit().await?;
        }
        if self.tray.is_laden() {
            receipts.hurry();
        }
        self.tray.fill(LINGER).await
    }

    async fn commit(&mut self) -> Result<()> {
        let (events, tables) = match &mut self.work {
            Work::Tables(tables) => (tables.finish()?, tables.outlines()),
            Work::Relay(relay) => (relay.finish(), Vec::new()),
        };
        for event in events {
            self.outlet.send(event).await?;
        }
        self.dead_letters.sync().await?;
        let bookmark = self.tray.bookmark();
        (self.position.format, self.position.sequence) = (FORMAT, self.position.sequence + 1);
        (self.position.tray, self.committed) = (Some(bookmark.stand), bookmark.stand.count);
        let detail = serde_json::to_string(&state::Detail::Plain(Detail { bookmark, tables }));
        let checkpoint = Checkpoint {
            position: serde_json::to_string(&self.position).map_err(Error::unexpected)?,
            detail: detail.map_err(Error::unexpected)?.into(),
            shares: Vec::new(),
        };
        self.last = Some((checkpoint.clone(), Instant::now()));
        self.outlet.send(Event::Commit(checkpoint)).await
    }

    /// Returns once all that was passed is durable.
    async fn settle(&mut self) -> Result<()> {
        if self.committed < self.tray.passed() {
            self.commit().await?;
        }
        match &self.last {
            Some((last, _)) => self.outlet.receipts().reach(last).await,
            None => Ok(()),
        }
    }
}

impl Work {
    fn bytes(&self) -> usize {
        match self {
            Self::Tables(tables) => tables.bytes,
            Self::Relay(relay) => relay.bytes,
        }
    }
}
