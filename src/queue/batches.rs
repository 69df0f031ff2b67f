//! Sends to a service that takes batches, and may store a later entry of one while it fails an earlier.
//!
//! So a group has at most one entry in flight, in all batches together. An entry may hold several of its messages.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;

use super::carrier::Sender;
use crate::change::Outgoing;
use crate::error::{Error, Result};
use crate::format::Malformed;

/// A group's name that starts so is no message's key.
pub const OWN_GROUPS: &str = "logwake.";
const MOST_REQUESTS: usize = 16;
const MOST_UNCONFIRMED_BYTES: usize = 8 << 20;

/// The key itself where the service allows it, and otherwise its digest.
pub fn group_of(key: &[u8], is_legal: fn(&str) -> bool) -> Arc<str> {
    match str::from_utf8(key) {
        Ok(text) if !text.is_empty() && !text.starts_with(OWN_GROUPS) && is_legal(text) => text.into(),
        _ => hex::encode(Sha256::digest(key)).into(),
    }
}

pub fn key_of(group: &str) -> Option<Vec<u8>> {
    (!group.starts_with(OWN_GROUPS)).then(|| group.into())
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub entries: usize,
    /// A batch's first entry may be larger.
    pub batch_bytes: usize,
    /// Up to which an entry takes further messages.
    pub packed_bytes: usize,
}

/// A message, as its service takes it.
pub struct Parcel<T> {
    /// Nothing if it needs no order.
    pub group: Option<Arc<str>>,
    /// No fewer than the service counts.
    pub bytes: usize,
    pub content: T,
}

/// One queue or stream.
#[async_trait]
pub trait Destination: Send + Sync + 'static {
    type Content: Send + 'static;

    fn limits(&self) -> Limits;
    fn refusal(&self, outgoing: &Outgoing) -> Option<Malformed>;
    fn wrap(&self, outgoing: Outgoing) -> Result<Parcel<Self::Content>>;
    /// Returns once every entry is stored. None is empty, and each has one group.
    async fn post(&self, entries: Vec<Vec<Parcel<Self::Content>>>) -> Result<()>;
}

#[async_trait]
pub trait Directory: Send + Sync {
    type Found: Destination;

    /// As `Sender::open`.
    async fn find(&self, topic: Option<&str>) -> Result<Result<Self::Found, Malformed>>;
}

enum Turn<T> {
    Group(Arc<str>),
    Loose(Parcel<T>),
}

/// What is yet to be sent to one destination.
struct Backlog<T> {
    turns: VecDeque<Turn<T>>,
    /// Each has either a turn or an entry in flight.
    groups: HashMap<Arc<str>, VecDeque<Parcel<T>>>,
}

impl<T> Backlog<T> {
    fn new() -> Self {
        Self { turns: VecDeque::new(), groups: HashMap::new() }
    }

    fn push(&mut self, parcel: Parcel<T>) {
        match parcel.group.clone().map(|group| self.groups.entry(group)) {
            None => self.turns.push_back(Turn::Loose(parcel)),
            Some(Entry::Occupied(waiting)) => waiting.into_mut().push_back(parcel),
            Some(Entry::Vacant(place)) => {
                self.turns.push_back(Turn::Group(place.key().clone()));
                place.insert(VecDeque::from([parcel]));
            }
        }
    }

    fn batch(&mut self, limits: Limits) -> Vec<Vec<Parcel<T>>> {
        let (mut entries, mut total) = (Vec::new(), 0);
        while entries.len() < limits.entries {
            let room = if entries.is_empty() { usize::MAX } else { limits.batch_bytes.saturating_sub(total) };
            let (mut entry, mut bytes) = (Vec::new(), 0);
            let mut fits = |parcel: &Parcel<T>| {
                let most = if bytes == 0 { room } else { room.min(limits.packed_bytes) };
                let fits = bytes + parcel.bytes <= most;
                bytes += if fits { parcel.bytes } else { 0 };
                fits
            };
            if let Some(Turn::Group(group)) = self.turns.front() {
                let Some(waiting) = self.groups.get_mut(group) else { break };
                entry.extend(std::iter::from_fn(|| waiting.pop_front_if(|parcel| fits(parcel))));
                self.turns.pop_front_if(|_| !entry.is_empty());
            } else {
                while let Some(Turn::Loose(parcel)) =
                    self.turns.pop_front_if(|turn| matches!(turn, Turn::Loose(parcel) if fits(parcel)))
                {
                    entry.push(parcel);
                }
            }
            if entry.is_empty() {
                break;
            }
            total += bytes;
            entries.push(entry);
        }
        entries
    }

    /// Its entry in flight is stored.
    fn release(&mut self, group: Arc<str>) {
        if self.groups.get(&group).is_some_and(|waiting| !waiting.is_empty()) {
            self.turns.push_back(Turn::Group(group));
        } else {
            self.groups.remove(&group);
        }
    }
}

struct Route<D: Destination> {
    destination: Arc<D>,
    backlog: Backlog<D::Content>,
}

struct Stored {
    topic: Option<Arc<str>>,
    groups: Vec<Arc<str>>,
    bytes: usize,
}

pub struct BatchSender<D: Directory> {
    directory: D,
    /// The URL's, which a message may also name.
    usual: Option<Arc<str>>,
    routes: HashMap<Option<Arc<str>>, Route<D::Found>>,
    requests: JoinSet<Result<Stored>>,
    unconfirmed_bytes: usize,
    failure: Option<Error>,
}

impl<D: Directory> BatchSender<D> {
    pub fn new(directory: D, usual: Option<&str>) -> Self {
        let (usual, routes) = (usual.map(Arc::from), HashMap::new());
        Self { directory, usual, routes, requests: JoinSet::new(), unconfirmed_bytes: 0, failure: None }
    }

    fn topic(&self, named: Option<&Arc<str>>) -> Option<Arc<str>> {
        named.or(self.usual.as_ref()).cloned()
    }

    fn launch(&mut self) {
        for (topic, route) in &mut self.routes {
            while self.requests.len() < MOST_REQUESTS && !route.backlog.turns.is_empty() {
                let entries = route.backlog.batch(route.destination.limits());
                let stored = Stored {
                    topic: topic.clone(),
                    groups: entries.iter().filter_map(|entry| entry.first()?.group.clone()).collect(),
                    bytes: entries.iter().flatten().map(weight).sum(),
                };
                let destination = route.destination.clone();
                self.requests.spawn(async move { destination.post(entries).await.map(|()| stored) });
            }
        }
    }

    async fn drain_to(&mut self, most_bytes: usize) -> Result<()> {
        while self.failure.is_none() {
            self.launch();
            let ended = if self.unconfirmed_bytes > most_bytes {
                self.requests.join_next().await
            } else {
                self.requests.try_join_next()
            };
            let Some(ended) = ended else { break };
            // Groups that are freed together share their next batches.
            let mut ended = Some(ended);
            while let Some(outcome) = ended.take().or_else(|| self.requests.try_join_next()) {
                self.settle(outcome.unwrap_or_else(|error| Err(error.into())));
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn settle(&mut self, outcome: Result<Stored>) {
        match outcome {
            Ok(stored) => {
                self.unconfirmed_bytes -= stored.bytes;
                if let Some(route) = self.routes.get_mut(&stored.topic) {
                    stored.groups.into_iter().for_each(|group| route.backlog.release(group));
                }
            }
            Err(error) => {
                self.failure.get_or_insert(error);
                self.requests.abort_all();
            }
        }
    }
}

/// What it takes in memory, however small its message is.
fn weight<T>(parcel: &Parcel<T>) -> usize {
    size_of::<Parcel<T>>() + parcel.bytes
}

#[async_trait]
impl<D: Directory> Sender for BatchSender<D> {
    async fn open(&mut self, topic: Option<&Arc<str>>) -> Result<Result<(), Malformed>> {
        let topic = self.topic(topic);
        if self.routes.contains_key(&topic) {
            return Ok(Ok(()));
        }
        Ok(self.directory.find(topic.as_deref()).await?.map(|found| {
            self.routes.insert(topic, Route { destination: Arc::new(found), backlog: Backlog::new() });
        }))
    }

    fn refusal(&self, outgoing: &Outgoing) -> Option<Malformed> {
        self.routes.get(&self.topic(outgoing.topic.as_ref()))?.destination.refusal(outgoing)
    }

    async fn send(&mut self, messages: Vec<Outgoing>) -> Result<()> {
        for outgoing in messages {
            let route = self.routes.get_mut(&self.topic(outgoing.topic.as_ref()));
            let route = route.ok_or_else(|| Error::unexpected("a message is for a queue that was not opened"))?;
            let parcel = route.destination.wrap(outgoing)?;
            self.unconfirmed_bytes += weight(&parcel);
            route.backlog.push(parcel);
        }
        self.drain_to(MOST_UNCONFIRMED_BYTES).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.drain_to(0).await
    }

    async fn close(&mut self) {
        self.requests.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { entries: 3, batch_bytes: 100, packed_bytes: 0 };

    /// Each parcel holds its number.
    fn backlog(parcels: &[(Option<&str>, usize)]) -> Backlog<usize> {
        let mut backlog = Backlog::new();
        for (content, &(group, bytes)) in parcels.iter().enumerate() {
            backlog.push(Parcel { group: group.map(Arc::from), bytes, content });
        }
        backlog
    }

    fn next(backlog: &mut Backlog<usize>, limits: Limits) -> Vec<Vec<usize>> {
        backlog.batch(limits).iter().map(|entry| entry.iter().map(|parcel| parcel.content).collect()).collect()
    }

    #[test]
    fn a_group_waits_for_its_entry_in_flight() {
        let mut backlog = backlog(&[(Some("a"), 1), (Some("a"), 1), (Some("b"), 1), (None, 1), (None, 1)]);
        assert_eq!(next(&mut backlog, LIMITS), [[0], [2], [3]]);
        assert_eq!(next(&mut backlog, LIMITS), [[4]]);
        backlog.release("b".into());
        assert!(next(&mut backlog, LIMITS).is_empty());
        backlog.release("a".into());
        assert_eq!(next(&mut backlog, LIMITS), [[1]]);
        backlog.release("a".into());
        assert!(backlog.groups.is_empty());
    }

    #[test]
    fn entries_and_batches_keep_within_their_bytes() {
        let (a, b) = (Some("a"), Some("b"));
        let mut backlog = backlog(&[(a, 20), (a, 20), (a, 20), (a, 1), (None, 25), (None, 25), (b, 500), (None, 1)]);
        let limits = Limits { packed_bytes: 50, ..LIMITS };
        assert_eq!(next(&mut backlog, limits), [[0, 1], [4, 5]]);
        assert_eq!(next(&mut backlog, limits), [[6]]);
        backlog.release("a".into());
        assert_eq!(next(&mut backlog, limits), [vec![7], vec![2, 3]]);
    }

    #[test]
    fn a_key_that_is_no_legal_group_has_a_digest() {
        let group = |key: &[u8]| group_of(key, |text| !text.contains(' '));
        assert_eq!(&*group(b"k1"), "k1");
        for key in [&b""[..], b"a b", b"\xff", b"logwake.none"] {
            assert_eq!(group(key).len(), 64);
        }
    }
}
