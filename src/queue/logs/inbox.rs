//! Reads partitions from their marks. A mark's number is the offset before the next one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use hashbrown::HashSet;

use super::Logs;
use crate::change::{Headers, Lane, Place, Position};
use crate::error::{Error, Result};
use crate::queue::carrier::{Content, Delivery, ID, Inbox, Marks, Opening, Purpose};
use crate::queue::transport::{Consumer, Partition, Record, Start};
use crate::sql::digest;

const WATCH_EVERY: Duration = Duration::from_secs(3);
const REPORT_EVERY: Duration = Duration::from_secs(1);
const WAY_OUT: &str = "to go on with what is there, run `logwake drop --yes` on this pipeline, and then run it with \
    --set source.start=earliest, and for a table --set target.existing=keep";

struct Reading {
    partition: Partition,
    lane: Arc<Lane>,
    next: i64,
    witness: Option<(i64, u64)>,
    /// How far the consumer is. It starts at the witness.
    reached: i64,
    /// As of the opening.
    end: i64,
}

pub struct LogInbox {
    logs: Logs,
    opening: Opening,
    consumer: Box<dyn Consumer>,
    lanes: Vec<Reading>,
    /// Those of the other readers too.
    known: HashSet<Partition>,
    /// The marks of lanes that have just been assigned.
    starts: Vec<Delivery>,
    given: u64,
    /// Each lane's offset, by the count that had been given.
    unreported: VecDeque<(u64, Vec<i64>)>,
    durable: Vec<i64>,
    watched_at: Instant,
    reported_at: Instant,
}

impl LogInbox {
    pub(super) async fn open(logs: Logs, opening: Opening) -> Result<Self> {
        let mut inbox = Self {
            consumer: logs.broker.consumer(&opening.name)?,
            logs,
            opening,
            lanes: Vec::new(),
            known: HashSet::new(),
            starts: Vec::new(),
            given: 0,
            unreported: VecDeque::new(),
            durable: Vec::new(),
            watched_at: Instant::now(),
            reported_at: Instant::now(),
        };
        inbox.watch().await.map(|()| inbox)
    }

    /// Takes up new partitions, and finds those that are gone.
    async fn watch(&mut self) -> Result<()> {
        let (broker, patterns) = (self.logs.broker.clone(), &self.logs.options.topics);
        let mut partitions = patterns.partitions(&broker.topics().await?);
        self.watched_at = Instant::now();
        let is_first_start = self.opening.marks.is_none();
        let marks = self.opening.marks.replace(Marks::new()).unwrap_or_default();
        let names: HashSet<_> = partitions.iter().map(Partition::to_string).collect();
        let is_chosen =
            |name: &&String| Partition::parse(name).is_some_and(|partition| patterns.matches(&partition.topic));
        if let Some(gone) = marks.keys().filter(is_chosen).find(|name| !names.contains(*name)) {
            return Err(Error::stop(format!("{gone} is gone"), format!("leave it out of the URL; or, {WAY_OUT}")));
        }
        if let Some(gone) = self.lanes.iter().find(|reading| !names.contains(&reading.lane.name)) {
            return Err(Error::passing(format!("{} is gone", gone.partition)));
        }
        let Opening { reader, readers, .. } = self.opening;
        partitions.retain(|partition| self.known.insert(partition.clone()));
        let firsts = broker.offsets(&partitions, &Start::Earliest).await?;
        let starts = match self.opening.start.as_ref().filter(|_| is_first_start) {
            Some(start) => broker.offsets(&partitions, start).await?,
            None => firsts.clone(),
        };
        if !starts.is_empty() && starts.iter().all(|&start| start < 0) {
            return Err(Error::stop(
                "the group in source.start has committed no offset in these topics",
                "check its name",
            ));
        }
        let ends = broker.offsets(&partitions, &Start::Latest).await?;
        for (index, partition) in partitions.into_iter().enumerate() {
            let (mark, first, start) = (marks.get(&partition.to_string()), firsts[index], starts[index]);
            if (digest(&[&partition.topic]) as u32 as usize + partition.number as usize) % readers == reader {
                self.assign(partition, mark, if start < 0 { first } else { start }, first..ends[index])?;
            }
        }
        Ok(())
    }

    fn assign(
        &mut self,
        partition: Partition,
        mark: Option<&Position>,
        start: i64,
        extent: std::ops::Range<i64>,
    ) -> Result<()> {
        let lane = Arc::new(Lane { topic: partition.topic.clone(), name: partition.to_string(), unit: "offset" });
        let (next, witness) = mark.map_or((start, None), |mark| (mark.number + 1, mark.witness));
        if next < extent.start {
            let cause =
                format!("the messages of {partition} from offset {next} to {} expired unread", extent.start - 1);
            return Err(Error::stop(cause, WAY_OUT));
        }
        if next > extent.end && mark.is_some() {
            return Err(remade(&partition));
        }
        if mark.is_none() && extent.start > 0 && self.opening.purpose == Purpose::Merge && self.opening.start.is_none()
        {
            return Err(Error::stop(
                format!(
                    "the first {} messages of {partition} have expired, so its table would lack rows",
                    extent.start
                ),
                "to merge what is left all the same, add --set source.start=earliest",
            ));
        }
        let from = witness.map(|witness| witness.0).filter(|&offset| offset >= extent.start);
        self.consumer.assign(&partition, from.unwrap_or(next))?;
        let reading = Reading { partition, lane, next, witness, reached: from.unwrap_or(next), end: extent.end };
        self.starts.extend(mark.is_none().then(|| reading.mark()));
        self.lanes.push(reading);
        Ok(())
    }
}

impl Reading {
    fn mark(&self) -> Delivery {
        let position = Position { number: self.next - 1, text: None, witness: self.witness };
        Delivery { place: Place { lane: self.lane.clone(), position }, time: None, id: None, content: Content::Mark }
    }

    fn deliver(&mut self, Record { offset, time, mut message, .. }: Record) -> Result<Option<Delivery>> {
        let witness = (offset, (time as u64) << 10 ^ message.value.as_ref().map_or(0, Vec::len) as u64);
        if offset < self.next {
            let is_other = self.witness.is_some_and(|known| known.0 == offset && known != witness);
            return if is_other { Err(remade(&self.partition)) } else { Ok(None) };
        }
        (self.next, self.witness) = (offset + 1, Some(witness));
        let id = message.headers.take(ID).or_else(|| message.headers.get(Headers::MESSAGE_ID).map(Vec::from));
        Ok(Some(Delivery {
            place: Place {
                lane: self.lane.clone(),
                position: Position { number: offset, text: None, witness: self.witness },
            },
            time: (time > 0).then_some(time),
            id: id.and_then(|id| String::from_utf8(id).ok()),
            content: Content::Message(message),
        }))
    }
}

#[async_trait]
impl Inbox for LogInbox {
    async fn receive(&mut self, wait: Duration) -> Result<Vec<Delivery>> {
        if self.watched_at.elapsed() > WATCH_EVERY {
            self.watch().await?;
        }
        let mut deliveries = std::mem::take(&mut self.starts);
        if deliveries.is_empty() {
            let fetched = self.consumer.fetch(wait).await?;
            if fetched.is_out_of_range {
                return Err(Error::passing("the broker lacks an offset that is being read"));
            }
            deliveries.reserve(fetched.records.len());
            for (lane, record) in fetched.records {
                let reading = &mut self.lanes[lane];
                reading.reached = reading.reached.max(record.offset + 1);
                deliveries.extend(reading.deliver(record)?);
            }
            for (lane, offset) in fetched.reached {
                let reading = &mut self.lanes[lane];
                reading.reached = reading.reached.max(offset);
                if offset > reading.next {
                    reading.next = offset;
                    deliveries.push(reading.mark());
                }
            }
        }
        if !deliveries.is_empty() {
            self.given += deliveries.len() as u64;
            self.unreported.push_back((self.given, self.lanes.iter().map(|reading| reading.next).collect()));
        }
        if self.reported_at.elapsed() > REPORT_EVERY && !self.durable.is_empty() {
            self.consumer.report(&std::mem::take(&mut self.durable));
            self.reported_at = Instant::now();
        }
        Ok(deliveries)
    }

    async fn is_drained(&mut self) -> Result<bool> {
        if self.known.is_empty() {
            return Err(self.logs.options.topics.unmatched());
        }
        Ok(self.starts.is_empty() && self.lanes.iter().all(|reading| reading.reached >= reading.end))
    }

    async fn acknowledge(&mut self, count: u64) -> Result<()> {
        while let Some((_, offsets)) = self.unreported.pop_front_if(|(given, _)| *given <= count) {
            self.durable = offsets;
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        self.consumer.close(&self.durable).await;
        Ok(())
    }
}

fn remade(partition: &Partition) -> Error {
    Error::stop(
        format!("{partition} no longer holds the messages that it did, so it was made anew, or has lost some"),
        WAY_OUT,
    )
}
