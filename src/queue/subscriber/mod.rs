//! A queue as a source of change events.
//!
//! logwake's own topics are read by their cuts, which keep transactions whole. Any others are read
//! by key. A pipeline chooses at its first start, and keeps to that. `plain` reads messages that are no change events.

mod cuts;
mod keyed;
mod outbox;
pub mod plain;
mod state;
mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::keyed::Group;
use self::state::{Detail, State};
pub use self::topics::{TopicPatterns, is_internal};
use super::control::{self, Tail};
use super::transport::{Dial, Partition, Queue, Start};
use super::tray::Shelf;
use crate::change::{Checkpoint, TablePatterns};
use crate::client::registry::Registry;
use crate::error::{Error, Findings, Result};
use crate::format::debezium::{Form, Placeholder};
use crate::pipeline::audit::Original;
use crate::pipeline::{
    Ending, Holdings, Lag, Member, Offer, Origin, Outlet, Reader, Record, Slot, Source, SourceConnector, Summary,
    Survey, Terms, Until, Wants,
};

const ARRIVAL_POLL: Duration = Duration::from_millis(500);

/// What readers of the target are promised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Whole transactions, by the cuts of logwake's control topic.
    Transaction,
    /// Each key's changes in order, from any of Debezium's records.
    Key,
}

pub struct SubscribeOptions {
    pub dial: Box<dyn Dial<dyn Queue>>,
    pub topics: TopicPatterns,
    pub tables: TablePatterns,
    pub start: Option<Start>,
    pub order: Option<Order>,
    pub group: Option<Group>,
    pub registry: Option<Registry>,
    pub placeholder: Placeholder,
    /// By `schema.table.column`.
    pub types: BTreeMap<String, Form>,
    /// By `schema.table`.
    pub keys: BTreeMap<String, Vec<String>>,
    pub expects_flattened: bool,
    pub dead_letters: Option<PathBuf>,
    /// Empty unless the queue is a spool.
    pub shelf: Shelf,
}

pub struct SubscribeConnector(pub Arc<SubscribeOptions>);

#[async_trait]
impl SourceConnector for SubscribeConnector {
    fn address(&self) -> String {
        self.0.topics.under(&self.0.dial.address())
    }

    fn is_endless(&self) -> bool {
        self.0.dial.is_endless()
    }

    fn is_shared(&self) -> bool {
        self.0.group.is_some()
    }

    fn stand_aside(&self) {
        self.0.shelf.clear();
        if let Some(membership) = self.0.group.as_ref().and_then(Group::membership) {
            membership.unsubscribe();
        }
    }

    async fn leave(&self) {
        self.0.shelf.close().await;
        if let Some(membership) = self.0.group.as_ref().and_then(Group::membership) {
            membership.leave().await;
        }
    }

    fn tells_lag(&self) -> bool {
        self.0.dial.is_log()
    }

    fn summarize(&self, checkpoint: &Checkpoint) -> Result<Summary> {
        Ok(State::read(checkpoint)?.summary())
    }

    async fn connect(&self) -> Result<Box<dyn Source>> {
        let queue = self.0.dial.dial().await?;
        if let Some(registry) = &self.0.registry {
            registry.check().await?;
        }
        Ok(Box::new(Subscriber { options: self.0.clone(), queue, group: "logwake".to_owned(), held: None }))
    }
}

#[derive(Clone)]
struct Subscriber {
    options: Arc<SubscribeOptions>,
    queue: Arc<dyn Queue>,
    /// Where its offsets are shown to other tools.
    group: String,
    /// For a member of a group: the shares that it holds, and the partitions that the group has.
    held: Option<(BTreeSet<String>, Vec<Partition>)>,
}

impl Subscriber {
    /// The control topic and what it holds, if the topics are logwake's and should be read by their cuts.
    async fn choose(&self, topics: &BTreeMap<String, i32>) -> Result<Option<cuts::Control>> {
        let SubscribeOptions { order, start, topics: patterns, .. } = &*self.options;
        if *order == Some(Order::Key) {
            return Ok(None);
        }
        let mut found = Vec::new();
        for prefix in patterns.prefixes(topics) {
            let control = self.open_control(control::partition(prefix)).await?;
            if control.ledger.tables.iter().any(|table| patterns.matches(&table.topic)) {
                found.push(control);
            }
        }
        let written: Vec<_> = found
            .iter()
            .flat_map(|control| &control.ledger.tables)
            .filter(|table| patterns.matches(&table.topic))
            .collect();
        let partitions = patterns.partitions(topics);
        let obstacle = match start {
            _ if found.len() > 1 => {
                return Err(Error::stop(
                    format!(
                        "the topics are those of {} publishers, whose transactions have no common order",
                        found.len()
                    ),
                    "run one pipeline for each prefix, or add --set source.order=key",
                ));
            }
            _ if found.is_empty() => "no logwake publisher writes them",
            _ if order.is_none() && written.iter().any(|table| table.is_inherited) => {
                "they start with Debezium's records"
            }
            Some(Start::Earliest)
                if self.queue.offsets(&partitions, &Start::Earliest).await?.iter().any(|&first| first > 0) =>
            {
                "their beginning has expired"
            }
            None | Some(Start::Earliest) => return Ok(found.pop()),
            Some(_) => "source.start is past their beginning",
        };
        if order.is_some() && !self.is_undecided(topics).await? {
            return Err(Error::stop(
                format!("the topics can't be read by transaction: {obstacle}"),
                "leave source.order unset",
            ));
        }
        if !found.is_empty() {
            tracing::warn!("each key's changes will be in order, but transactions may show in parts: {obstacle}");
        }
        Ok(None)
    }

    /// Whether there is no record yet, by which to tell who writes the topics.
    async fn is_undecided(&self, topics: &BTreeMap<String, i32>) -> Result<bool> {
        let SubscribeOptions { order, start, topics: patterns, .. } = &*self.options;
        let partitions = patterns.partitions(topics);
        if *order == Some(Order::Key) || !matches!(start, None | Some(Start::Earliest)) {
            return Ok(partitions.is_empty());
        }
        Ok(self.queue.offsets(&partitions, &Start::Latest).await?.iter().all(|&end| end == 0))
    }

    async fn open_control(&self, partition: Partition) -> Result<cuts::Control> {
        let (tail, ledger) = Tail::open(self.queue.clone(), partition.clone(), &self.group).await?;
        Ok(cuts::Control { partition, tail, ledger })
    }
}

#[async_trait]
impl Source for Subscriber {
    fn origin(&self, _: &[Record]) -> Origin {
        let topics = &self.options.topics;
        Origin { identity: topics.under(self.queue.identity()), address: topics.under(&self.options.dial.address()) }
    }

    async fn member(&self, pipeline: &Record) -> Result<Option<Box<dyn Member>>> {
        match (&self.options.group, pipeline.checkpoint.as_ref().map(State::read).transpose()?) {
            (Some(group), Some(State { detail: Detail::Keyed(detail), .. })) => {
                keyed::member(self, group, &detail).await
            }
            _ => Ok(None),
        }
    }

    async fn survey(mut self: Box<Self>, pipeline: &Record, terms: &Terms) -> Result<Survey> {
        self.group = format!("logwake.{}.{}", pipeline.name, pipeline.id);
        let topics = self.queue.topics().await?;
        match pipeline.checkpoint.as_ref().map(State::read).transpose()? {
            Some(State { position, detail: Detail::Keyed(detail) }) => {
                keyed::survey(*self, &topics, position, Some(detail)).await
            }
            Some(State { detail: Detail::Plain(_), .. }) => Err(state::other_format("plain messages")),
            Some(State { detail: Detail::Cuts(_), .. }) if self.options.order == Some(Order::Key) => Err(Error::stop(
                "the pipeline reads by transaction, and can't change to reading by key or in a group",
                "leave source.order and source.group unset, or drop the pipeline and run it with --set target.existing=replace",
            )),
            Some(State { position, detail: Detail::Cuts(detail) }) => {
                if !topics.contains_key(&detail.control.topic) {
                    return Err(Error::stop(
                        format!("the control topic {} is gone", detail.control.topic),
                        super::lanes::START_OVER,
                    ));
                }
                let control = self.open_control(detail.control.clone()).await?;
                cuts::survey(*self, &topics, control, position, Some(detail), terms).await
            }
            // A publisher names its tables before their first records, so the records are looked for first.
            None => match (self.is_undecided(&topics).await?, self.choose(&topics).await?) {
                (_, Some(control)) => cuts::survey(*self, &topics, control, Default::default(), None, terms).await,
                (true, None) => {
                    let patterns = &self.options.topics;
                    let unmatched = patterns.partitions(&topics).is_empty().then(|| patterns.unmatched());
                    let findings = Findings { warnings: Vec::from_iter(unmatched), ..Findings::default() };
                    Ok(Survey { offer: Offer::default(), is_behind: false, findings, reader: self })
                }
                (false, None) => keyed::survey(*self, &topics, Default::default(), None).await,
            },
        }
    }

    async fn original(self: Box<Self>, _: Option<&Record>) -> Result<Box<dyn Original>> {
        Err(Error::usage(
            "topics can't be read as tables",
            "name the database that they come from as the source; with --config, put its pipeline in the same file",
        ))
    }

    async fn abandon_slot(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn slots(&self, _: Option<&str>) -> Result<Vec<Slot>> {
        Ok(Vec::new())
    }

    async fn lag(&self, checkpoint: &Checkpoint) -> Result<Lag> {
        let State { position, detail } = State::read(checkpoint)?;
        let is_behind = match detail {
            Detail::Cuts(detail) => {
                self.open_control(detail.control).await?.ledger.last_change >= Some(position.at.offset)
            }
            Detail::Keyed(detail) if self.queue.spool().is_none() => detail.is_behind(self.queue.as_ref()).await?,
            Detail::Keyed(_) | Detail::Plain(_) => return Ok(Lag::default()),
        };
        let seconds = if is_behind {
            position.as_of.map(|time| (control::now() - time).max(0) as f64 / 1000.0)
        } else {
            Some(0.0)
        };
        Ok(Lag { seconds, bytes: None })
    }

    async fn remove(&self, _: &Checkpoint) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn remove_slot(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Waits for the first record.
#[async_trait]
impl Reader for Subscriber {
    fn plan(&mut self, _: Holdings, _: Wants) -> Vec<Error> {
        Vec::new()
    }

    async fn stand_down(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    async fn read(self: Box<Self>, _outlet: Outlet, until: Until) -> Result<Ending> {
        loop {
            let topics = self.queue.topics().await?;
            match until {
                _ if !self.is_undecided(&topics).await? => return Ok(Ending::Resurvey),
                Until::Stopped => tokio::time::sleep(ARRIVAL_POLL).await,
                Until::CaughtUp if self.options.topics.partitions(&topics).is_empty() => {
                    return Err(self.options.topics.unmatched());
                }
                Until::CaughtUp => return Ok(Ending::Done),
            }
        }
    }
}
