//! Reads several partitions in whatever order their reader needs, in bounded memory.
//!
//! Records come in the broker's order and wait here. Past the budget, the lanes that hold most are paused.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::transport::{Consumer, Partition, Queue, Record, Start};
use crate::error::{Error, Result};

const BUDGET_BYTES: usize = 32 << 20;
/// An offset that holds no record shows only when a fetch ends.
const SHORT_WAIT: Duration = Duration::from_millis(10);
const HELD_BACK: &str = "on Kafka, a transaction that is open there holds readers back until it times out; \
    if this goes on for longer, `kafka-transactions.sh find-hanging` and `abort` end it";
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

pub const START_OVER: &str = "run `logwake drop --yes` on this pipeline, `logwake resync` on the publisher, \
    and then this one with --set target.existing=replace; or accept the loss, and after the drop run it with \
    --set source.start=earliest --set target.existing=keep";

struct Lane {
    partition: Partition,
    waiting: VecDeque<Record>,
    bytes: usize,
    /// Every record before this has come.
    reached: i64,
    is_paused: bool,
}

pub struct Lanes {
    pub queue: Arc<dyn Queue>,
    pub consumer: Box<dyn Consumer>,
    group: String,
    lanes: Vec<Lane>,
    bytes: usize,
}

impl Lanes {
    pub fn new(queue: Arc<dyn Queue>, group: &str) -> Result<Self> {
        Ok(Self { consumer: queue.consumer(group)?, queue, group: group.to_owned(), lanes: Vec::new(), bytes: 0 })
    }

    pub fn add(&mut self, partition: Partition, offset: i64) -> Result<usize> {
        self.consumer.assign(&partition, offset)?;
        self.lanes.push(Lane { partition, waiting: VecDeque::new(), bytes: 0, reached: offset, is_paused: false });
        Ok(self.lanes.len() - 1)
    }

    /// Forgets every lane. A new consumer can't give what the old one had fetched.
    pub fn clear(&mut self) -> Result<()> {
        *self = Self::new(self.queue.clone(), &self.group)?;
        Ok(())
    }

    pub fn waiting(&self, lane: usize) -> impl Iterator<Item = &Record> {
        self.lanes[lane].waiting.iter()
    }

    pub fn head(&self, lane: usize) -> Option<&Record> {
        self.lanes[lane].waiting.front()
    }

    pub fn pop(&mut self, lane: usize) -> Option<Record> {
        let lane = &mut self.lanes[lane];
        let record = lane.waiting.pop_front()?;
        (lane.bytes, self.bytes) = (lane.bytes - size(&record), self.bytes - size(&record));
        Some(record)
    }

    /// Nothing before this is left to pop.
    pub fn next_offset(&self, lane: usize) -> i64 {
        self.head(lane).map_or(self.lanes[lane].reached, |head| head.offset)
    }

    pub fn next_offsets(&self) -> Vec<i64> {
        (0..self.lanes.len()).map(|lane| self.next_offset(lane)).collect()
    }

    pub fn locate(&self, lane: usize, offset: i64) -> String {
        self.queue.locate(&self.lanes[lane].partition, offset)
    }

    /// Waits for the lane's next record, unless it has none before `end`.
    pub async fn head_before(&mut self, index: usize, end: i64) -> Result<Option<&Record>> {
        self.fill(index, 1, end).await?;
        Ok(self.head(index).filter(|head| head.offset < end))
    }

    /// Waits until the lane holds this many records, or all before `end`.
    pub async fn fill(&mut self, index: usize, count: usize, end: i64) -> Result<()> {
        let mut since = None;
        while self.lanes[index].waiting.len() < count && self.lanes[index].reached < end {
            if since.get_or_insert_with(Instant::now).elapsed() > SILENCE_LIMIT {
                let Lane { partition, reached, .. } = &self.lanes[index];
                let error = Error::passing(format!("{partition} has given nothing from offset {reached}"));
                return Err(error.with_remedy(HELD_BACK));
            }
            if std::mem::take(&mut self.lanes[index].is_paused) {
                self.consumer.resume(index)?;
            }
            self.fetch(SHORT_WAIT, Some(index)).await?;
        }
        Ok(())
    }

    pub async fn poll(&mut self, wait: Duration) -> Result<()> {
        self.fetch(wait, None).await
    }

    async fn fetch(&mut self, wait: Duration, awaited: Option<usize>) -> Result<()> {
        let share = BUDGET_BYTES / self.lanes.len().max(1);
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            if !lane.is_paused && self.bytes > BUDGET_BYTES && lane.bytes > share && awaited != Some(index) {
                lane.is_paused = true;
                self.consumer.pause(index)?;
            } else if lane.is_paused && lane.bytes < share / 2 {
                lane.is_paused = false;
                self.consumer.resume(index)?;
            }
        }
        let fetched = self.consumer.fetch(wait).await?;
        for (index, record) in fetched.records {
            let lane = &mut self.lanes[index];
            if record.offset >= lane.reached {
                (lane.reached, lane.bytes, self.bytes) =
                    (record.offset + 1, lane.bytes + size(&record), self.bytes + size(&record));
                lane.waiting.push_back(record);
            }
        }
        for (index, offset) in fetched.reached {
            self.lanes[index].reached = self.lanes[index].reached.max(offset);
        }
        if fetched.is_out_of_range {
            let wanted: Vec<_> = self.lanes.iter().map(|lane| (lane.partition.clone(), lane.reached)).collect();
            let gap = gaps(self.queue.clone(), wanted).await?.into_iter().next();
            return Err(gap.unwrap_or_else(|| Error::passing("the broker lacked an offset for a moment")));
        }
        Ok(())
    }
}

/// One error for each partition that can't be read from its offset.
pub async fn gaps(queue: Arc<dyn Queue>, wanted: Vec<(Partition, i64)>) -> Result<Vec<Error>> {
    let (partitions, offsets): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
    let firsts = queue.offsets(&partitions, &Start::Earliest).await?;
    let ends = queue.offsets(&partitions, &Start::Latest).await?;
    let gap = |index: usize| match offsets[index] {
        offset if offset < firsts[index] => Some(expired(&partitions[index], offset, firsts[index])),
        offset => (offset > ends[index]).then(|| remade(&queue.locate(&partitions[index], offset - 1))),
    };
    Ok((0..partitions.len()).filter_map(gap).collect())
}

pub fn expired(partition: &Partition, wanted: i64, first: i64) -> Error {
    Error::stop(
        format!("the records of {partition} from offset {wanted} to {} expired before they were applied", first - 1),
        START_OVER,
    )
}

pub fn remade(place: &str) -> Error {
    Error::stop(
        format!("{place} no longer holds the record that it did, so it was made anew, or has lost records"),
        START_OVER,
    )
}

fn size(record: &Record) -> usize {
    size_of::<Record>() + record.message.size()
}
