//! What a queue must supply: partitioned logs that can be read from any offset.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::DateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spool::Spool;
use crate::error::{Error, Result};
use crate::format::Message;

pub const LONGEST_TOPIC: usize = 249;
/// What a broker counts beside a record's key, value and headers.
pub const RECORD_OVERHEAD: usize = 128;

/// Whether a topic's name may hold it.
pub fn is_legal(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

impl Partition {
    pub fn all(topic: &str, count: i32) -> impl Iterator<Item = Self> {
        (0..count).map(move |number| Self { topic: topic.to_owned(), number })
    }

    /// Reads what `Display` writes.
    pub fn parse(name: &str) -> Option<Self> {
        let (topic, number) = name.strip_prefix("topic ")?.split_once(", partition ")?;
        Some(Self { topic: topic.to_owned(), number: number.parse().ok()? })
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {}, partition {}", self.topic, self.number)
    }
}

#[derive(Debug)]
pub struct Record {
    pub offset: i64,
    /// In milliseconds since 1970.
    pub time: i64,
    pub message: Message,
    /// Where one partition holds the records of several topics, as a file does.
    pub topic: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    /// Past all that is committed.
    Latest,
    /// Past the records of open transactions too.
    Written,
    /// In milliseconds since 1970.
    Time(i64),
    /// Where this consumer group has committed, which is -1 if it hasn't.
    Group(String),
}

impl FromStr for Start {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ if let Some(group) = text.strip_prefix("group:") => Ok(Self::Group(group.to_owned())),
            _ => DateTime::parse_from_rfc3339(text).map(|time| Self::Time(time.timestamp_millis().max(0))).map_err(
                |_| {
                    let remedy = "write earliest, latest, group:NAME, or a time such as 2030-01-31T12:00:00Z";
                    Error::usage("source.start is no place in a queue", remedy)
                },
            ),
        }
    }
}

#[async_trait]
pub trait Dial<Q: ?Sized>: Send + Sync {
    /// Holds no secret.
    fn address(&self) -> String;
    /// Whether records may always come, unlike in a file.
    fn is_endless(&self) -> bool;
    /// Whether a second reader can look at its end, and take nothing from the first.
    fn is_log(&self) -> bool {
        self.is_endless()
    }
    async fn dial(&self) -> Result<Arc<Q>>;
}

#[async_trait]
pub trait Queue: Send + Sync {
    /// Outlives a change of address.
    fn identity(&self) -> &str;
    /// Whether no record will be added.
    fn is_complete(&self) -> bool;
    /// For people.
    fn locate(&self, partition: &Partition, offset: i64) -> String;
    /// Each topic's count of partitions.
    async fn topics(&self) -> Result<BTreeMap<String, i32>>;
    async fn offsets(&self, partitions: &[Partition], at: &Start) -> Result<Vec<i64>>;
    /// It sees only committed records, and never skips an offset that has expired.
    fn consumer(&self, group: &str) -> Result<Box<dyn Consumer>>;
    fn join(&self, _group: &str) -> Result<Arc<dyn Membership>> {
        Err(Error::usage("this source has no groups that share out its partitions", "remove source.group"))
    }
    /// For a queue that has no offsets of its own.
    fn spool(&self) -> Option<&Spool> {
        None
    }
}

/// A place in a consumer group.
#[async_trait]
pub trait Membership: Send + Sync {
    fn subscribe(&self, topics: &BTreeSet<String>) -> Result<()>;
    fn unsubscribe(&self);
    /// The last that the group gave. It may be out of date.
    fn assignment(&self) -> Result<Option<BTreeSet<Partition>>>;
    /// One that reports as this member.
    fn consumer(&self) -> Result<Box<dyn Consumer>>;
    async fn leave(&self);
}

#[derive(Default)]
pub struct Fetched {
    /// Each with its lane.
    pub records: Vec<(usize, Record)>,
    /// Lanes that have given every record before an offset. Not every offset holds one.
    pub reached: Vec<(usize, i64)>,
    /// Some lane's offset is not in its partition.
    pub is_out_of_range: bool,
}

/// A lane is a partition that is being read. They are numbered from 0, as they are assigned.
#[async_trait]
pub trait Consumer: Send {
    fn assign(&mut self, partition: &Partition, offset: i64) -> Result<()>;
    fn pause(&mut self, lane: usize) -> Result<()>;
    fn resume(&mut self, lane: usize) -> Result<()>;
    /// Gives a bounded number of bytes, as soon as there are any.
    async fn fetch(&mut self, wait: Duration) -> Result<Fetched>;
    /// Shows other tools how far each lane is. Nothing depends on it.
    fn report(&mut self, offsets: &[i64]);
    /// Does the same, and waits for it.
    async fn close(&mut self, offsets: &[i64]);
}

#[derive(Clone)]
pub struct NewTopic {
    pub name: String,
    /// By default, the broker's.
    pub partitions: Option<i32>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub record_bytes: usize,
    /// Nothing if that is unknown, or for ever.
    pub retention: Option<Duration>,
    pub is_compacted: bool,
}

/// Records that were acknowledged, and the offsets that they lie within.
#[derive(Clone, Debug)]
pub struct Delivered {
    pub partition: Partition,
    pub offsets: std::ops::Range<i64>,
    pub count: u64,
}

/// A queue that can be written.
#[async_trait]
pub trait Broker: Queue {
    /// Why topics can't be created or trimmed, if that is known beforehand.
    fn lacks_administration(&self) -> Option<&'static str>;
    /// Returns once they can be written. One that exists is left as it is.
    async fn create(&self, topics: &[NewTopic]) -> Result<()>;
    async fn limits(&self, topics: &[String]) -> Result<Vec<Limits>>;
    async fn trim(&self, partition: &Partition, before: i64) -> Result<()>;
    /// With an id, it uses transactions if it can, and first aborts those of the id's last user.
    async fn producer(&self, transaction_id: Option<&str>, limits: &[Limits]) -> Result<Box<dyn Producer>>;
}

/// Keeps each partition's order. After a failure, no later record gets through.
#[async_trait]
pub trait Producer: Send {
    /// With no partition, the key chooses one.
    fn send(&mut self, topic: &str, partition: Option<i32>, message: &Message) -> Result<()>;
    fn is_full(&self) -> bool;
    async fn make_room(&mut self) -> Result<()>;
    /// Waits for every acknowledgement, and gives all since the last call.
    async fn flush(&mut self) -> Result<Vec<Delivered>>;
    /// Ends the transaction, if there is one. Comes after `flush`.
    async fn commit(&mut self) -> Result<()>;
    async fn abort(&mut self) -> Result<()>;
}
