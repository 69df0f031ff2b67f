//! The delivery guarantee.
//!
//! A source sends events through an `Outlet`, which holds a bounded number of bytes. The commit
//! loop stages them in order and commits only at a commit point. A source may confirm a position
//! only from its `Receipts`, and only this module writes those: the checkpoint that was read from
//! the store, and then each one whose commit has returned. So a crash at any moment leaves the
//! source holding everything past the stored checkpoint, and the target nothing past it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use super::cadence::Cadence;
use super::progress::Uncommitted;
use super::transform::Shaper;
use super::{Progress, Sink, Wants};
use crate::change::{Checkpoint, Event, Outgoing};
use crate::error::{Error, Result};

/// The sink works on as much again while the queue refills, or on up to twice that with a commit interval.
const QUEUE_BYTES: u32 = 32 << 20;
/// What is held back from a sink that gathers events itself.
const GATHERED_BYTES: usize = 1 << 20;
/// Counting this for an event that is DDL at the target bounds the locks that one commit takes.
const TABLE_EVENT_BYTES: usize = 128 << 10;
const LAST_POINT_WAIT: Duration = Duration::from_secs(2);
const IDLE_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Outlet {
    events: mpsc::UnboundedSender<(Event, u32)>,
    room: Arc<Semaphore>,
    sink_waits: Arc<AtomicU64>,
    last_detail: Arc<AtomicUsize>,
    has_changes: Arc<AtomicBool>,
    receipts: Receipts,
    pub progress: Arc<Progress>,
    pub wants: Wants,
    pub shaper: Arc<Shaper>,
}

/// The newest checkpoint that is durable.
#[derive(Clone)]
pub struct Receipts {
    durable: watch::Receiver<Option<Checkpoint>>,
    hurry: Arc<Notify>,
}

pub struct CommitLoop {
    events: mpsc::UnboundedReceiver<(Event, u32)>,
    room: Arc<Semaphore>,
    /// In microseconds.
    sink_waits: Arc<AtomicU64>,
    durable: watch::Sender<Option<Checkpoint>>,
    hurry: Arc<Notify>,
    progress: Arc<Progress>,
}

pub fn channel(
    stored: Option<Checkpoint>,
    progress: Arc<Progress>,
    wants: Wants,
    shaper: Arc<Shaper>,
) -> (Outlet, CommitLoop) {
    let (sender, events) = mpsc::unbounded_channel();
    let (durable, receipts) = watch::channel(stored);
    let room = Arc::new(Semaphore::new(QUEUE_BYTES as usize));
    let (sink_waits, hurry) = (Arc::<AtomicU64>::default(), Arc::<Notify>::default());
    let outlet = Outlet {
        events: sender,
        room: room.clone(),
        sink_waits: sink_waits.clone(),
        last_detail: Arc::default(),
        has_changes: Arc::default(),
        receipts: Receipts { durable: receipts, hurry: hurry.clone() },
        progress: progress.clone(),
        wants,
        shaper,
    };
    (outlet, CommitLoop { events, room, sink_waits, durable, hurry, progress })
}

impl Outlet {
    /// Waits for room. An event larger than the queue waits until the queue is empty.
    pub async fn send(&self, event: Event) -> Result<()> {
        self.has_changes.fetch_or(matches!(event, Event::Rows(_) | Event::Truncate(..) | Event::Messages(_)), Relaxed);
        let event = match event {
            Event::Rows(batch) => match self.shaper.apply(batch)? {
                shaped if shaped.ops.is_empty() => return Ok(()),
                shaped => Event::Rows(shaped),
            },
            other => other,
        };
        let bytes = match &event {
            Event::Rows(batch) => batch.memory(),
            Event::Messages(messages) => messages.iter().map(Outgoing::memory).sum(),
            Event::Commit(checkpoint) => {
                // Commit points share their detail until it changes.
                let address = checkpoint.detail.as_ptr().addr();
                let is_new = self.last_detail.swap(address, Relaxed) != address;
                let shares: usize = checkpoint.shares.iter().map(|share| share.state.len()).sum();
                size_of::<Event>()
                    + checkpoint.position.len()
                    + shares
                    + if is_new { checkpoint.detail.len() } else { 0 }
            }
            Event::Truncate(..) | Event::Schema(_) | Event::BeginReplace(..) | Event::EndReplace(_) => {
                TABLE_EVENT_BYTES
            }
        };
        let bytes = bytes.min(QUEUE_BYTES as usize) as u32;
        self.room.acquire_many(bytes).await.map_err(|_| sink_gone())?.forget();
        self.events.send((event, bytes)).map_err(|_| sink_gone())
    }

    /// Whether the source has given a row or a truncate since this was last asked.
    pub fn take_has_changes(&self) -> bool {
        self.has_changes.swap(false, Relaxed)
    }

    /// How long the sink has waited for events since this was last asked.
    pub fn take_sink_wait(&self) -> Duration {
        Duration::from_micros(self.sink_waits.swap(0, Relaxed))
    }

    pub fn receipts(&self) -> Receipts {
        self.receipts.clone()
    }
}

impl Receipts {
    pub fn latest(&self) -> Option<Checkpoint> {
        self.durable.borrow().clone()
    }

    /// The same, unless it has given that before.
    pub fn news(&mut self) -> Option<Checkpoint> {
        let durable = self.durable.borrow_and_update();
        durable.has_changed().then(|| durable.clone()).flatten()
    }

    /// Waits until there is news.
    pub async fn changed(&mut self) {
        if self.durable.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.durable.mark_changed();
    }

    /// Has what was sent committed with no regard for the interval.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// Waits for the last commit point that was sent, and has it committed with no regard for the interval.
    pub async fn reach(&mut self, last: &Checkpoint) -> Result<()> {
        if self.durable.borrow().as_ref() != Some(last) {
            self.hurry.notify_one();
        }
        self.durable.wait_for(|durable| durable.as_ref() == Some(last)).await.map(drop).map_err(|_| sink_gone())
    }
}

impl CommitLoop {
    /// Ends when every outlet is gone, or on `stop`. What follows the last commit point stays uncommitted.
    pub async fn run(mut self, sink: &mut dyn Sink, interval: Duration, stop: &CancellationToken) -> Result<()> {
        let most_held = if sink.gathers() { GATHERED_BYTES } else { QUEUE_BYTES as usize };
        let (mut uncommitted, mut cadence) = (Uncommitted::default(), Cadence::new(interval, most_held));
        // Taking all that has queued up makes commits large under a backlog and small when caught up.
        while let Some(parts) = self.take_all(sink, &mut cadence, stop).await? {
            for mut part in parts {
                let checkpoint = part.pop_if(|event| matches!(event, Event::Commit(_)));
                self.progress.staging(&part, &mut uncommitted);
                let began = Instant::now();
                sink.stage(part).await?;
                if sink.work_off(stop).await?.is_break() {
                    return Ok(());
                }
                if let Some(Event::Commit(checkpoint)) = checkpoint {
                    sink.commit(&checkpoint).await?;
                    cadence.committed(&checkpoint);
                    self.progress.committed(&checkpoint, std::mem::take(&mut uncommitted), began.elapsed());
                    self.durable.send_replace(Some(checkpoint));
                }
            }
        }
        // So that it can note what it has done since the last commit point.
        sink.work_off(stop).await.map(drop)
    }

    /// Each part that ends at a commit point is to be committed.
    async fn take_all(
        &mut self,
        sink: &mut dyn Sink,
        cadence: &mut Cadence,
        stop: &CancellationToken,
    ) -> Result<Option<Vec<Vec<Event>>>> {
        let (mut taken, mut started, mut idle_at) = (Vec::new(), Instant::now(), Instant::now() + IDLE_AFTER);
        loop {
            let due = cadence.due();
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(if sink.gathers() { self.wind_up(cadence).await } else { None }),
                () = tokio::time::sleep_until(idle_at.into()) => {
                    sink.idle().await?;
                    idle_at = Instant::now() + IDLE_AFTER;
                }
                count = self.events.recv_many(&mut taken, usize::MAX) => {
                    let waited = std::mem::replace(&mut started, Instant::now()).elapsed();
                    self.sink_waits.fetch_add(waited.as_micros() as u64, Relaxed);
                    self.room.add_permits(taken.iter().map(|&(_, bytes)| bytes as usize).sum());
                    if count == 0 {
                        return Ok(cadence.hurry().then(|| cadence.release()).flatten());
                    }
                    taken.drain(..).for_each(|(event, bytes)| cadence.hold(event, bytes as usize));
                }
                () = self.hurry.notified() => drop(cadence.hurry()),
                () = tokio::time::sleep_until(due.unwrap_or(idle_at).into()), if due.is_some() => {}
            }
            if let Some(parts) = cadence.release() {
                return Ok(Some(parts));
            }
        }
    }

    /// Gives what can still be committed at a stop. Changes that have no commit point yet wait a moment for one.
    async fn wind_up(&mut self, cadence: &mut Cadence) -> Option<Vec<Vec<Event>>> {
        let (mut is_waiting, until) = (cadence.lacks_commit_point(), Instant::now() + LAST_POINT_WAIT);
        while is_waiting && let Ok(Some((event, bytes))) = timeout_at(until.into(), self.events.recv()).await {
            is_waiting = !matches!(event, Event::Commit(_));
            cadence.hold(event, bytes as usize);
        }
        cadence.wind_up()
    }
}

impl Drop for CommitLoop {
    fn drop(&mut self) {
        self.room.close();
    }
}

fn sink_gone() -> Error {
    Error::passing("the target stopped taking changes")
}
