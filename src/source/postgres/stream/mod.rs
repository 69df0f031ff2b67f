//! Turns the log into batches and commit points.
//!
//! The position moves only between transactions: to a commit's end, or to where a keepalive says
//! that the server has read. A transaction that is too large for one batch goes out in several,
//! with no commit point among them.

mod feed;
mod notices;
mod pgoutput;
#[cfg(any(test, feature = "probes"))]
pub mod probe;
mod reread;
mod route;
mod rows;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hashbrown::HashMap;

use self::feed::Feed;
use self::notices::Notices;
use self::pgoutput::{Message, Relation};
use self::route::Route;
use super::fingerprint::Fingerprint;
use super::reader::Reading;
use super::replication::{FRAME_HEADER, frame_length, malformed};
use super::{Lsn, preflight, slot};
use crate::change::calendar::MICROS_1970_TO_2000;
use crate::change::{BatchBuilder, Stamp, Version};
use crate::error::{Error, Result};
use crate::source::course::turns;
use crate::source::{Goal, LINGER_BEHIND, LINGER_CAUGHT_UP, Next};
use crate::sql::{identifier, literal};

/// A commit that is sent this long after it was made is part of a backlog.
const BEHIND_MICROS: i64 = 50_000;
const QUIET: Duration = Duration::from_millis(500);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// With nothing to apply, a checkpoint is stored only to let the source drop this much log, or after this long.
const IDLE_LOG_BYTES: u64 = 16 << 20;
const IDLE_CHECKPOINT_EVERY: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
struct Transaction {
    id: u32,
    committed_at: i64,
    version: Version,
    after: Lsn,
}

impl Transaction {
    fn stamp(self, change: Lsn) -> Stamp {
        Stamp {
            time: self.committed_at.saturating_add(MICROS_1970_TO_2000),
            place: change.0,
            previous_commit: Some(self.after.0),
            transaction: Some(self.id),
            ..Stamp::default()
        }
    }
}

/// Why the stream is at rest between two transactions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    Commit,
    /// Nothing more has been read.
    Drained,
    /// The server has nothing more.
    CaughtUp,
    /// The server can't shut down until all that it sent is confirmed.
    Asked,
}

pub struct Stream {
    feed: Feed,
    unread: Bytes,
    notices: Notices,
    slot: String,
    generation: u32,
    /// None for a relation that is no part of a chosen table.
    routes: HashMap<u32, Option<Route>>,
    batches: Vec<Option<BatchBuilder>>,
    batched_bytes: usize,
    transaction: Option<Transaction>,
    /// Where the last whole transaction ended, and the source's time then.
    position: (Lsn, Option<i64>),
    /// When the first event since the last commit point came.
    uncommitted_since: Option<Instant>,
    committed_at: Instant,
    /// The last commit of which a part was sent before its end.
    sent_up_to: Lsn,
    needs_copy: bool,
}

impl Stream {
    pub async fn open(reading: &Reading) -> Result<Self> {
        let (state, server) = (&reading.ledger.state, &reading.server);
        let (Some(log), Some(lsn), Some(floor)) = (&state.detail().log, state.position.at, state.position.floor) else {
            return Err(Error::unexpected("the stream has no place to start"));
        };
        // The choice is for the whole stream, and a type that logwake can't decode must come as text.
        let is_binary = reading
            .catalog
            .tables
            .iter()
            .flat_map(|table| &table.schema.columns)
            .all(|column| !column.kind.is_printed());
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {lsn} (proto_version '1', binary '{is_binary}', publication_names {})",
            identifier(&log.slot.name),
            literal(&identifier(&log.publication.name)),
        );
        let started = Feed::start(server.params.clone(), command, reading.ledger.outlet.receipts()).await;
        // Only now that nobody else can move the slot does its position prove anything.
        if let Some(gap) =
            preflight::gap(&log.slot.name, slot::find(&server.client, &log.slot.name).await?.as_ref(), floor)
        {
            return Err(gap);
        }
        Ok(Self {
            feed: started?,
            unread: Bytes::new(),
            notices: Notices::default(),
            slot: log.slot.name.clone(),
            generation: log.generation,
            routes: HashMap::new(),
            batches: reading.catalog.tables.iter().map(|_| None).collect(),
            batched_bytes: 0,
            transaction: None,
            position: (lsn, state.position.as_of),
            uncommitted_since: None,
            committed_at: Instant::now(),
            sent_up_to: Lsn::default(),
            needs_copy: false,
        })
    }

    pub async fn close(self) {
        self.feed.close().await;
    }

    /// Goes on when the goal is reached, with a commit point after all that it sent.
    pub(super) async fn run(&mut self, reading: &mut Reading, goal: Goal<Lsn>) -> Result<Next> {
        let (mut rest, mut silence) = (Some(Rest::Drained), Duration::ZERO);
        loop {
            if let Some(rest) = rest.filter(|_| self.transaction.is_none())
                && let Some(next) = self.at_rest(reading, goal, rest).await?
            {
                return Ok(next);
            }
            if self.unread.is_empty() {
                // After one quiet spell all is committed, and only the catalog's next reading is due.
                let is_idle = !silence.is_zero() && self.transaction.is_none() && matches!(goal, Goal::Forever);
                let left = if is_idle { reading.next_watch.saturating_duration_since(Instant::now()) } else { QUIET };
                let wait = left.clamp(QUIET, SILENCE_LIMIT);
                match tokio::time::timeout(wait, self.feed.reads.recv()).await {
                    Ok(read) => {
                        self.unread = read.ok_or_else(|| Error::passing("the replication connection ended"))??;
                        silence = Duration::ZERO;
                    }
                    Err(_) => {
                        silence += wait;
                        if silence > SILENCE_LIMIT {
                            slot::require_busy_sender(&reading.server.client, &self.slot).await?;
                            silence = Duration::ZERO;
                        }
                        rest = Some(Rest::CaughtUp);
                        continue;
                    }
                }
            }
            let frames = self.unread.clone();
            let mut offset = 0;
            rest = None;
            while rest.is_none() && offset < frames.len() {
                let length = frame_length(&frames[offset..])?.ok_or_else(|| malformed("part of a frame"))?;
                let frame = &frames[offset..offset + length];
                offset += length;
                rest = match frame[0] {
                    b'd' => match pgoutput::parse(&frame[FRAME_HEADER..]).map_err(|_| self.unreadable())? {
                        Message::Change { at, relation, change } => {
                            match self.change(reading, at, relation, change).await? {
                                Next::GoOn => None,
                                Next::Resurvey => return Ok(Next::Resurvey),
                            }
                        }
                        Message::Relation(relation) => match self.relation(reading, &relation).await? {
                            Next::GoOn => None,
                            Next::Resurvey => return Ok(Next::Resurvey),
                        },
                        Message::Truncate { at, relations } => {
                            self.truncate(reading, at, &relations).await.map(|()| None)?
                        }
                        marker => self.mark(marker)?,
                    },
                    _ => self.notices.take(frame).map(|()| None)?,
                };
            }
            self.unread = frames.slice(offset..);
            if rest == Some(Rest::Commit) && self.unread.is_empty() && self.feed.reads.is_empty() {
                rest = Some(Rest::Drained);
            }
        }
    }

    fn mark(&mut self, marker: Message<'_>) -> Result<Option<Rest>> {
        let is_behind = &self.feed.gauges.is_behind;
        Ok(match (marker, self.transaction) {
            (Message::Begin { commit, transaction, committed_at, sent_at }, None) => {
                is_behind.store(sent_at.saturating_sub(committed_at) > BEHIND_MICROS, Relaxed);
                let version = Version { generation: self.generation, commit: commit.0, ordinal: 0 };
                self.transaction = Some(Transaction { id: transaction, committed_at, version, after: self.position.0 });
                None
            }
            (Message::Commit { end }, Some(transaction)) => {
                (self.transaction, self.position) = (None, (end.max(self.position.0), Some(transaction.committed_at)));
                Some(Rest::Commit)
            }
            (Message::Keepalive { sent_up_to, time, wants_reply }, None) => {
                if sent_up_to > self.position.0 {
                    // A server that is still reading a backlog says how far it is, but not how old that is.
                    self.position = (sent_up_to, if is_behind.load(Relaxed) { self.position.1 } else { Some(time) });
                }
                is_behind.store(false, Relaxed);
                Some(if wants_reply { Rest::Asked } else { Rest::CaughtUp })
            }
            (Message::Keepalive { .. } | Message::Aside, _) => None,
            _ => return Err(self.unreadable()),
        })
    }

    /// Decides whether to commit here, and whether to return.
    async fn at_rest(&mut self, reading: &mut Reading, goal: Goal<Lsn>, rest: Rest) -> Result<Option<Next>> {
        let (lsn, now) = (self.position.0, Instant::now());
        let has_moved = lsn > reading.ledger.at();
        let linger = if self.feed.gauges.is_behind.load(Relaxed) { LINGER_BEHIND } else { LINGER_CAUGHT_UP };
        let is_ripe = |since: Instant| match rest {
            Rest::CaughtUp | Rest::Asked => true,
            Rest::Drained if linger == LINGER_CAUGHT_UP => true,
            Rest::Commit | Rest::Drained => now - since >= linger,
        };
        let is_turning = reading.turn_at.is_some_and(|place| lsn >= place);
        let is_near_goal = goal.is_met(&lsn, &reading.ledger.state)
            && (reading.turn_at.is_none() || matches!(goal, Goal::Turn { .. }));
        let is_watch_due = now >= reading.next_watch;
        let is_log_piling = is_watch_due
            && has_moved
            && (now - self.committed_at > IDLE_CHECKPOINT_EVERY
                || self.retained_bytes(reading).await? > IDLE_LOG_BYTES);
        let can_publish = !reading.ledger.state.is_all_live() && !reading.ledger.publishable(&lsn).is_empty();
        let is_due = self.uncommitted_since.is_some_and(|since| is_watch_due || is_ripe(since));
        let is_wanted = (has_moved || self.uncommitted_since.is_some()) && (is_near_goal || rest == Rest::Asked);
        if is_due || is_wanted || is_log_piling || can_publish || self.needs_copy || is_turning {
            self.send_batches(reading).await?;
            (reading.ledger.state.position.at, reading.ledger.state.position.as_of) = (Some(lsn), self.position.1);
            reading.ledger.publish_and_commit().await?;
            (self.uncommitted_since, self.committed_at) = (None, now);
        }
        let settled_at = if self.uncommitted_since.is_none() { reading.ledger.at().0 } else { u64::MAX };
        self.feed.gauges.settled_at.store(settled_at, Relaxed);
        self.feed.gauges.received.store(lsn.0, Relaxed);

        if is_turning && !self.needs_copy {
            return reading.ledger.turn(turns(&reading.catalog.courses)).await.map(|()| Some(Next::Resurvey));
        }
        if self.needs_copy || is_watch_due && reading.watch().await? == Next::Resurvey {
            return Ok(Some(Next::Resurvey));
        }
        let is_published_at_goal =
            can_publish && matches!(goal, Goal::Reach(end) if lsn >= end && reading.ledger.state.is_all_live());
        Ok((is_near_goal || is_published_at_goal).then_some(Next::GoOn))
    }

    async fn retained_bytes(&self, reading: &Reading) -> Result<u64> {
        Ok(slot::find(&reading.server.client, &self.slot).await?.and_then(|slot| slot.retained_bytes).unwrap_or(0))
    }

    /// The server describes a table again after any DDL on it, so this is the moment to look at the catalog.
    async fn relation(&mut self, reading: &mut Reading, relation: &Relation<'_>) -> Result<Next> {
        let transaction = self.transaction.ok_or_else(|| self.unreadable())?;
        while !reading.catalog.seen.includes(transaction.id) {
            if reading.watch().await? == Next::Resurvey {
                return Ok(Next::Resurvey);
            }
            if !reading.catalog.seen.includes(transaction.id) {
                tokio::time::sleep(reread::VISIBILITY_POLL).await;
            }
        }
        let holds =
            |print: &Fingerprint| print.oid == relation.oid || print.leaves.iter().any(|leaf| leaf.oid == relation.oid);
        let table = reading.catalog.tables.iter().enumerate().find(|(_, table)| holds(&table.fingerprint));
        self.routes.insert(relation.oid, table.map(|(index, table)| Route::new(index, table, relation)));
        Ok(Next::GoOn)
    }

    /// Counts every change, also those that are passed over, so that versions don't depend on the patterns.
    fn next_in_transaction(&mut self) -> Result<Transaction> {
        let Some(transaction) = &mut self.transaction else { return Err(self.unreadable()) };
        transaction.version.ordinal += 1;
        Ok(*transaction)
    }

    fn unreadable(&self) -> Error {
        malformed(format_args!("a message after {} is unknown or out of place", self.position.0))
    }
}
