//! The publisher's hold on its control topic: its claim, its lease, and each note read back.
//!
//! No broker says when a client has died, so a successor waits for the lease. Clocks decide only how
//! long it waits: the order of the notes decides who holds the topics.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::PublishOptions;
use crate::error::{Error, Result};
use crate::queue::control::{self, ControlRecord, Holder, Ledger, Note, Tail, now};
use crate::queue::transport::{Broker, NewTopic, Partition, Producer, Start};

const RENEWALS_PER_LEASE: u32 = 3;
const REFRESH_EVERY: Duration = Duration::from_secs(5);
const RECAP_EVERY_BYTES: usize = 256 << 10;
const RECAP_EVERY_MILLIS: i64 = 3_600_000;

pub struct Journal {
    broker: Arc<dyn Broker>,
    options: Arc<PublishOptions>,
    pub partition: Partition,
    pub ledger: Ledger,
    /// Nothing until the topic exists.
    tail: Option<Tail>,
    claim: Option<Claim>,
    refreshed_at: Instant,
}

struct Claim {
    epoch: u64,
    /// Outside any transaction, so that others see its notes at once.
    writer: Arc<Mutex<Box<dyn Producer>>>,
    /// Goes on while the session waits for its source, and ends if the process freezes.
    renewal: AbortOnDropHandle<Result<()>>,
}

impl Journal {
    pub fn new(broker: Arc<dyn Broker>, options: Arc<PublishOptions>) -> Self {
        let partition = control::partition(&options.prefix);
        Self {
            broker,
            options,
            partition,
            ledger: Ledger::default(),
            tail: None,
            claim: None,
            refreshed_at: Instant::now(),
        }
    }

    pub fn epoch(&self) -> u64 {
        self.claim.as_ref().map_or(0, |claim| claim.epoch)
    }

    pub fn transaction_id(&self) -> String {
        self.partition.topic.clone()
    }

    pub fn exists(&self) -> bool {
        self.tail.is_some()
    }

    pub async fn refresh(&mut self) -> Result<()> {
        if let Some(tail) = &mut self.tail {
            let end = tail.offset(&Start::Latest).await?;
            tail.read_into(&mut self.ledger, end).await?;
        } else if self.broker.topics().await?.contains_key(&self.partition.topic) {
            let (tail, ledger) = Tail::open(self.broker.clone(), self.partition.clone(), &self.partition.topic).await?;
            (self.tail, self.ledger) = (Some(tail), ledger);
        }
        Ok(())
    }

    pub async fn create(&mut self) -> Result<()> {
        if !self.exists() {
            // The publisher trims it, since its last notes must outlast any stop.
            let own = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
            let given = self.options.topic_properties.clone().into_iter().filter(|(name, _)| name.contains("replica"));
            let properties = given.chain(own.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect();
            self.broker
                .create(&[NewTopic { name: self.partition.topic.clone(), partitions: Some(1), properties }])
                .await?;
        }
        self.refresh().await
    }

    pub fn is_held_by_another(&self) -> bool {
        self.ledger.holder.as_ref().is_some_and(|holder| holder.token != self.options.token && holder.until > now())
    }

    pub async fn try_claim(&mut self) -> Result<bool> {
        if self.claim.is_some() || self.is_held_by_another() {
            return Ok(self.claim.is_some());
        }
        if self.ledger.holder.is_some() {
            // Its open transaction would hide every later note.
            self.broker.producer(Some(&self.transaction_id()), &[]).await?;
        }
        // A clock keeps epochs rising even if the topic is made anew.
        let after = self.ledger.place.epoch;
        let (epoch, holder) = (
            (after + 1).max(now() as u64),
            Holder { token: self.options.token.clone(), until: lease_end(self.options.lease) },
        );
        let mut writer = self.broker.producer(None, &[]).await?;
        self.append(writer.as_mut(), epoch, Note::Claim { after, holder }).await?;
        if self.is_current(epoch) {
            let writer = Arc::new(Mutex::new(writer));
            let renewing = renew(writer.clone(), self.partition.topic.clone(), epoch, self.options.lease);
            self.claim = Some(Claim { epoch, writer, renewal: AbortOnDropHandle::new(tokio::spawn(renewing)) });
        }
        Ok(self.claim.is_some())
    }

    pub async fn write(&mut self, note: Note) -> Result<()> {
        let writer = self.claim.as_ref().ok_or_else(replaced)?.writer.clone();
        self.write_with(writer.lock().await.as_mut(), note).await
    }

    /// For a note that needs no claim.
    pub async fn ask(&mut self, note: Note) -> Result<()> {
        let mut producer = self.broker.producer(None, &[]).await?;
        for message in control::messages(0, note)? {
            producer.send(&self.partition.topic, Some(0), &message)?;
        }
        producer.flush().await.map(drop)
    }

    /// Fails unless the note counts.
    pub async fn write_with(&mut self, producer: &mut dyn Producer, note: Note) -> Result<()> {
        self.append(producer, self.epoch(), note).await?;
        self.check_held()
    }

    /// Notices a successor while there is nothing to commit, and keeps the topic short.
    pub async fn maintain(&mut self) -> Result<()> {
        if let Some(claim) = self.claim.take_if(|claim| claim.renewal.is_finished()) {
            return claim.renewal.await?;
        }
        if self.refreshed_at.elapsed() > REFRESH_EVERY {
            self.refresh().await?;
            self.refreshed_at = Instant::now();
            self.check_held()?;
        }
        let (unrecapped, recap) = self.tail.as_ref().map_or((0, 0), |tail| tail.bytes);
        if now() - self.ledger.recapped_at > RECAP_EVERY_MILLIS || unrecapped > RECAP_EVERY_BYTES.max(recap * 4) {
            let (recapped, is_due) =
                (self.ledger.place.offset, now() / RECAP_EVERY_MILLIS > self.ledger.recapped_at / RECAP_EVERY_MILLIS);
            self.write(Note::Recap(self.ledger.clone().into())).await?;
            if is_due && let Err(error) = self.trim(recapped).await {
                tracing::debug!("can't trim {}: {error}", self.partition.topic);
            }
        }
        Ok(())
    }

    pub async fn release(&mut self) -> Result<()> {
        let Some(Claim { epoch, writer, renewal }) = self.claim.take() else { return Ok(()) };
        let mut writer = writer.lock().await;
        drop(renewal);
        self.append(writer.as_mut(), epoch, Note::Release).await
    }

    /// Drops the notes whose records have expired. A broker keeps a record for up to twice its topic's retention.
    async fn trim(&mut self, recapped: i64) -> Result<()> {
        let topics: Vec<_> = self.ledger.ends.keys().cloned().collect();
        let retentions: Option<Vec<_>> =
            self.broker.limits(&topics).await?.iter().map(|limits| limits.retention).collect();
        let (Some(retention), Some(tail)) = (retentions.into_iter().flatten().max(), &mut self.tail) else {
            return Ok(());
        };
        let kept = i64::try_from(retention.as_millis() * 2).unwrap_or(i64::MAX);
        let needed = tail.offset(&Start::Time((now() - kept).max(0))).await?.min(recapped);
        if needed > tail.offset(&Start::Earliest).await? {
            self.broker.trim(&self.partition, needed).await?;
        }
        Ok(())
    }

    async fn append(&mut self, producer: &mut dyn Producer, epoch: u64, note: Note) -> Result<()> {
        let kind = discriminant(&note);
        for message in control::messages(epoch, note)? {
            producer.send(&self.partition.topic, Some(0), &message)?;
        }
        let written = producer.flush().await?.pop().map(|delivered| delivered.offsets);
        producer.commit().await?;
        match (written, &mut self.tail) {
            (Some(offsets), Some(tail)) if offsets.start >= self.ledger.place.offset => {
                let is_own = |record: &ControlRecord| record.epoch == epoch && discriminant(&record.note) == kind;
                // Where a service only estimates the offsets, a successor's claim may lie between them and the note.
                if tail.read_finding(&mut self.ledger, offsets.end, is_own).await? || !self.is_current(epoch) {
                    return Ok(());
                }
                Err(Error::passing(format!("topic {} doesn't show what was just written", self.partition.topic)))
            }
            _ => Err(Error::passing(format!("topic {} was made anew, or has lost records", self.partition.topic))),
        }
    }

    fn check_held(&self) -> Result<()> {
        if self.claim.is_some() && self.is_current(self.epoch()) { Ok(()) } else { Err(replaced()) }
    }

    fn is_current(&self, epoch: u64) -> bool {
        self.ledger.place.epoch == epoch
            && self.ledger.holder.as_ref().is_some_and(|holder| holder.token == self.options.token)
    }
}

async fn renew(writer: Arc<Mutex<Box<dyn Producer>>>, topic: String, epoch: u64, lease: Duration) -> Result<()> {
    loop {
        tokio::time::sleep(lease / RENEWALS_PER_LEASE).await;
        let mut writer = writer.lock().await;
        for message in control::messages(epoch, Note::Renewal { until: lease_end(lease) })? {
            writer.send(&topic, Some(0), &message)?;
        }
        writer.flush().await?;
    }
}

fn lease_end(lease: Duration) -> i64 {
    now() + lease.as_millis() as i64
}

fn replaced() -> Error {
    Error::passing("another process took over the pipeline")
}
