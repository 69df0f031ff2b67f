//! The replication socket, on a thread of its own.
//!
//! Status updates go out on their own timer, so a slow target can't make the server give up.
//!
//! The server sends each row by itself, and waking a waiting reader costs it more than decoding
//! the row. So while the stream is behind, the thread sleeps between large reads. That has to be a
//! thread: a runtime's poller would be woken by every packet even while no task reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};

use crate::client::postgres::Params;
use crate::error::{Error, Result};
use crate::pipeline::Receipts;
use crate::source::postgres::replication::{Replication, frame_length};
use crate::source::postgres::state::Position;
use crate::source::postgres::{Lsn, now};

const READ_BYTES: usize = 1 << 20;
const QUEUED_READS: usize = 8;
/// Drained a backlog over loopback faster than 1, 5 or 40 ms did.
const PAUSE: Duration = Duration::from_millis(20);
const STATUS_EVERY: Duration = Duration::from_millis(500);
/// A server that wants to hear more often asks, which ends the silence.
const STATUS_IN_SILENCE: Duration = Duration::from_secs(1);
const PING_AFTER: Duration = Duration::from_secs(5);
/// A server that is busy decoding answers within half of this setting, so it gets a limit.
const SENDER_TIMEOUT: &str = "SELECT set_config(name, '60s', false) FROM pg_settings \
    WHERE name = 'wal_sender_timeout' AND setting::int NOT BETWEEN 1 AND 60000";

/// What the decoder tells the thread.
#[derive(Default)]
pub struct Gauges {
    pub received: AtomicU64,
    /// Nothing that was received is missing from the checkpoint with this position.
    pub settled_at: AtomicU64,
    pub is_behind: AtomicBool,
}

pub struct Feed {
    /// Each holds whole frames.
    pub reads: mpsc::Receiver<Result<Bytes>>,
    pub gauges: Arc<Gauges>,
    closed: oneshot::Receiver<()>,
}

impl Feed {
    pub async fn start(params: Params, command: String, receipts: Receipts) -> Result<Self> {
        let (sender, reads) = mpsc::channel(QUEUED_READS);
        let ((started, starting), (closing, closed)) = (oneshot::channel::<Result<()>>(), oneshot::channel());
        let gauges = Arc::new(Gauges::default());
        let shared = gauges.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::unexpected)?;
        let work = async move {
            let opening = async {
                let mut connection = Replication::connect(&params).await?;
                connection.query(SENDER_TIMEOUT).await?;
                connection.start(&command).await?;
                Ok(connection)
            };
            let connection = tokio::select! {
                opened = opening => match opened {
                    Ok(connection) => connection,
                    Err(error) => return drop(started.send(Err(error))),
                },
                () = sender.closed() => return,
            };
            let _ = started.send(Ok(()));
            // A Unix socket holds so little that the server would stall during the pause.
            let may_pause = !params.is_local_socket();
            let mut pump = Pump { connection, sender, receipts, gauges: shared, may_pause };
            match pump.run().await {
                Ok(()) => pump.connection.close().await,
                Err(error) => {
                    drop(pump.connection);
                    let _ = pump.sender.send(Err(error)).await;
                }
            }
            let _ = closing.send(());
        };
        std::thread::Builder::new()
            .name("replication".to_owned())
            .spawn(move || runtime.block_on(work))
            .map_err(Error::unexpected)?;
        starting.await.map_err(Error::unexpected)??;
        Ok(Self { reads, gauges, closed })
    }

    /// Confirms what is durable, and leaves the slot free.
    pub async fn close(self) {
        drop(self.reads);
        let _ = self.closed.await;
    }
}

struct Pump {
    connection: Replication,
    sender: mpsc::Sender<Result<Bytes>>,
    receipts: Receipts,
    gauges: Arc<Gauges>,
    may_pause: bool,
}

impl Pump {
    /// Ends when the decoder has gone.
    async fn run(&mut self) -> Result<()> {
        let mut timer = tokio::time::interval(STATUS_EVERY);
        timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let sender = self.sender.clone();
        let (mut ready, mut heard) = (Bytes::new(), Instant::now());
        let mut is_drained = false;
        loop {
            tokio::select! {
                biased;
                () = sender.closed() => return self.report(Reply::Unwanted).await,
                _ = timer.tick() => {
                    let silence = if ready.is_empty() { heard.elapsed() } else { Duration::ZERO };
                    if silence > STATUS_IN_SILENCE {
                        timer.reset_after(STATUS_IN_SILENCE);
                    }
                    self.report(if silence > PING_AFTER { Reply::Wanted } else { Reply::Unwanted }).await?;
                }
                Ok(mut permits) = sender.reserve_many(places(&ready)), if !ready.is_empty() => {
                    permits.next().into_iter().for_each(|permit| permit.send(Ok(std::mem::take(&mut ready))));
                    drop(permits);
                    if is_drained && self.may_pause && self.gauges.is_behind.load(Relaxed) {
                        std::thread::sleep(PAUSE);
                    }
                    heard = Instant::now();
                }
                drained = self.read_available(), if ready.is_empty() => {
                    (is_drained, heard) = (drained?, Instant::now());
                    ready = self.whole_frames()?;
                }
            }
        }
    }

    /// Waits for something, and takes all that has come. Says whether the socket ran dry before the buffer filled.
    async fn read_available(&mut self) -> Result<bool> {
        let room = |connection: &Replication| connection.received.capacity() - connection.received.len();
        if room(&self.connection) < READ_BYTES / 4 {
            self.connection.received.reserve(READ_BYTES);
        }
        self.connection.read().await?;
        while room(&self.connection) > 0 {
            // A failure shows again at the next read, after the frames that came before it.
            if !matches!(self.connection.read().now_or_never(), Some(Ok(_))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn whole_frames(&mut self) -> Result<Bytes> {
        let received = &mut self.connection.received;
        let mut end = 0;
        while let Some(length) = frame_length(&received[end..])?.filter(|length| end + length <= received.len()) {
            end += length;
        }
        Ok(received.split_to(end).freeze())
    }

    /// The slot moves by the second position alone, and that comes from a receipt.
    async fn report(&mut self, reply: Reply) -> Result<()> {
        let durable = self.receipts.latest().as_ref().map(Position::read).transpose()?.unwrap_or_default();
        let Lsn(stored) = durable.at.unwrap_or_default();
        let received = self.gauges.received.load(Relaxed);
        let applied = if self.gauges.settled_at.load(Relaxed) == stored { received } else { stored };
        let mut update = vec![b'r'];
        for position in [received, durable.floor.unwrap_or_default().0, applied, now() as u64] {
            update.put_u64(position);
        }
        update.put_u8(reply as u8);
        self.connection.send_copy_data(&update).await
    }
}

/// A read that holds a large value waits for an empty queue.
fn places(read: &[u8]) -> usize {
    if read.len() > 2 * READ_BYTES { QUEUED_READS } else { 1 }
}

#[derive(Clone, Copy)]
enum Reply {
    Unwanted = 0,
    Wanted = 1,
}
