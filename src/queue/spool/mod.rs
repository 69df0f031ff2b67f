//! Any carrier as a log of one partition, whose offsets count its deliveries, so that change events are read from it by key.
//!
//! It reaches back no further than the checkpoint, and ahead as far as what has arrived.

mod roll;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::roll::{Beginning, Roll, Verdict};
use super::carrier::{self, Carrier, Content, Opening, Purpose};
use super::transport::{Consumer, Dial, Fetched, Partition, Queue, Record, Start};
use super::tray::{Bookmark, Repeats, Shelf, Tray};
use crate::change::Place;
use crate::error::{Error, Findings, Result};
use crate::pipeline::{Receipts, Until};

const TOPIC: &str = "queue";
/// Of arrivals, each of up to a megabyte.
const MOST_AT_ONCE: usize = 8;

/// What a checkpoint holds of it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Spooled {
    pub bookmark: Bookmark,
    roll: Roll,
}

pub struct SpoolDial {
    pub dial: Box<dyn Dial<dyn Carrier>>,
    pub start: Option<Start>,
    pub shelf: Shelf,
}

#[async_trait]
impl Dial<dyn Queue> for SpoolDial {
    fn address(&self) -> String {
        self.dial.address()
    }

    fn is_log(&self) -> bool {
        false
    }

    fn is_endless(&self) -> bool {
        true
    }

    async fn dial(&self) -> Result<Arc<dyn Queue>> {
        let carrier = self.dial.dial().await?;
        let opening = Opening {
            marks: None,
            start: self.start.clone(),
            purpose: Purpose::Merge,
            reader: 0,
            readers: 1,
            name: "logwake".to_owned(),
        };
        Ok(Arc::new(Spool {
            identity: carrier.identity(),
            carrier,
            opening,
            shelf: self.shelf.clone(),
            shared: Arc::default(),
        }))
    }
}

pub struct Spool {
    identity: String,
    carrier: Arc<dyn Carrier>,
    opening: Opening,
    shelf: Shelf,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    reading: Mutex<Option<Reading>>,
    /// The offset after the last that was fetched.
    end: AtomicI64,
    is_complete: AtomicBool,
}

struct Reading {
    tray: OwnedMutexGuard<Tray>,
    receipts: Receipts,
    beginning: Beginning,
    /// As of the last record that was fetched, and of the last that was passed.
    ahead: Roll,
    behind: Roll,
    is_in_hole: bool,
}

impl Spool {
    /// Comes before anything is asked of its offsets. Changes nothing.
    pub async fn survey(&self, stored: Option<&Spooled>) -> Result<Findings> {
        self.shared.end.store(stored.map_or(0, |stored| stored.bookmark.stand.count as i64), Relaxed);
        carrier::review_source(self.carrier.as_ref(), &self.opening).await
    }

    pub async fn begin(&self, stored: Option<&Spooled>, receipts: Receipts, until: Until) -> Result<()> {
        let (mut tray, bookmark) = (self.shelf.take().await, stored.map(|stored| &stored.bookmark));
        tray.open(
            self.carrier.as_ref(),
            (self.opening.clone(), Repeats::DroppedInOrder),
            bookmark,
            (receipts.clone(), until),
        )
        .await?;
        let roll = stored.map(|stored| stored.roll.clone()).unwrap_or_default();
        let beginning = if self.opening.start.is_some() { Beginning::MayBeMissing } else { Beginning::Required };
        *self.shared.reading.lock().await =
            Some(Reading { tray, receipts, beginning, ahead: roll.clone(), behind: roll, is_in_hole: false });
        Ok(())
    }

    /// Takes the offset that reading goes on from.
    pub async fn bookmark(&self, next: i64) -> Result<Spooled> {
        let mut reading = self.shared.reading.lock().await;
        let Reading { tray, behind, beginning, .. } = reading.as_mut().ok_or_else(unbegun)?;
        let passed = tray.deliveries(tray.passed()).take((next as u64).saturating_sub(tray.passed()) as usize);
        passed
            .filter_map(|delivery| delivery.message())
            .for_each(|message| _ = behind.call(&message.headers, *beginning));
        tray.pass(next as u64);
        Ok(Spooled { bookmark: tray.bookmark(), roll: behind.clone() })
    }
}

#[async_trait]
impl Queue for Spool {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn is_complete(&self) -> bool {
        self.shared.is_complete.load(Relaxed)
    }

    fn locate(&self, _: &Partition, offset: i64) -> String {
        let reading = self.shared.reading.try_lock().ok();
        let place = reading
            .as_ref()
            .and_then(|reading| Some(reading.as_ref()?.tray.deliveries(offset as u64).next()?.place.to_string()));
        place.unwrap_or_else(|| format!("message {offset}"))
    }

    async fn topics(&self) -> Result<BTreeMap<String, i32>> {
        Ok([(TOPIC.to_owned(), 1)].into())
    }

    async fn offsets(&self, partitions: &[Partition], _: &Start) -> Result<Vec<i64>> {
        Ok(vec![self.shared.end.load(Relaxed); partitions.len()])
    }

    fn consumer(&self, _: &str) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(SpoolConsumer(self.shared.clone())))
    }

    fn spool(&self) -> Option<&Spool> {
        Some(self)
    }
}

/// Its tray bounds what it holds, and acknowledges by itself.
struct SpoolConsumer(Arc<Shared>);

#[async_trait]
impl Consumer for SpoolConsumer {
    fn assign(&mut self, _: &Partition, _: i64) -> Result<()> {
        Ok(())
    }

    fn pause(&mut self, _: usize) -> Result<()> {
        Ok(())
    }

    fn resume(&mut self, _: usize) -> Result<()> {
        Ok(())
    }

    async fn fetch(&mut self, wait: Duration) -> Result<Fetched> {
        let (mut reading, mut end) = (self.0.reading.lock().await, self.0.end.load(Relaxed));
        let Reading { tray, receipts, beginning, ahead, is_in_hole, .. } = reading.as_mut().ok_or_else(unbegun)?;
        if tray.end() == end as u64 {
            if tray.is_laden() {
                receipts.hurry();
            }
            tray.fill(wait).await?;
            for _ in 1..MOST_AT_ONCE {
                tray.look_further(Duration::ZERO).await;
            }
        }
        let mut records = Vec::new();
        for delivery in tray.deliveries(end as u64) {
            let verdict = match &delivery.content {
                Content::Message(message) => Ok(ahead.call(&message.headers, *beginning)),
                Content::Mark | Content::End => Ok(Verdict::Repeat),
                Content::Unreadable(_, reason) => {
                    Err(Error::stop(format!("can't read {}: {}", delivery.place, reason.0), "remove it from the queue"))
                }
            };
            let verdict = verdict
                .and_then(|verdict| if verdict == Verdict::Gap { Err(gap(&delivery.place)) } else { Ok(verdict) });
            let verdict = match verdict {
                Ok(verdict) => verdict,
                Err(error) if records.is_empty() => return Err(error),
                Err(_) => break,
            };
            if !std::mem::replace(is_in_hole, verdict == Verdict::AfterHole) && *is_in_hole {
                tracing::warn!(
                    "a record is missing before {}; its publisher has yet to send it again, with those that follow",
                    delivery.place
                );
            }
            // A record with nothing in it is passed over.
            let message = delivery.message().filter(|_| verdict == Verdict::Apply).cloned().unwrap_or_default();
            let topic = Some(delivery.place.lane.topic.clone());
            records.push((0, Record { offset: end, time: delivery.time.unwrap_or(0), message, topic }));
            end += 1;
        }
        self.0.end.store(end, Relaxed);
        self.0.is_complete.store(tray.is_drained() && tray.end() == end as u64, Relaxed);
        Ok(Fetched { records, ..Fetched::default() })
    }

    fn report(&mut self, _: &[i64]) {}

    async fn close(&mut self, _: &[i64]) {}
}

fn gap(place: &Place) -> Error {
    Error::stop(
        format!("records are missing before {place}: they have expired, or another consumer has taken them"),
        "run `logwake drop --yes` on this pipeline and `logwake resync` on the publisher, and then run this one with \
         --set source.start=earliest --set target.existing=replace",
    )
}

fn unbegun() -> Error {
    Error::unexpected("a queue was read before it was opened")
}
