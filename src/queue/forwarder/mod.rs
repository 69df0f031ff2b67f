//! Any queue as a target that keeps no checkpoint: for plain messages, for rows, and for change events where there is no
//! control topic.

mod changes;
mod rows;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use hashbrown::HashSet;

pub use self::changes::ChangeOptions;
use self::changes::Changes;
use self::rows::Rows;
use super::carrier::{Cargo, Carrier, Role, Sender};
use super::dead_letters::DeadLetters;
use super::packer::{MOST_TOPICS, Packing};
use super::transport::Dial;
use crate::change::{Event, Lane, Outgoing, TableName, TableSchema};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::pipeline::apart::{Courier, CourierConnector};
use crate::pipeline::{Holdings, Inspection, Offer, PipelineId, Placement, Progress, Wants};

/// Less than this waits for its commit, so that a pipeline which is told to stop has sent nothing that it will send again.
const MOST_WAITING_BYTES: usize = 8 << 20;

pub struct ForwardOptions {
    pub dial: Box<dyn Dial<dyn Carrier>>,
    pub freight: Freight,
    pub dead_letters: Option<PathBuf>,
}

pub enum Freight {
    Plain(Arc<Packing>),
    Changes(Arc<ChangeOptions>),
}

pub struct ForwardConnector(pub Arc<ForwardOptions>);

#[async_trait]
impl CourierConnector for ForwardConnector {
    async fn connect(&self) -> Result<Box<dyn Courier>> {
        let (loader, registry) = match &self.0.freight {
            Freight::Plain(packing) => (Loader::Rows(Rows::new(packing.clone())), &packing.registry),
            Freight::Changes(options) => (Loader::Changes(Changes::new(options.clone())), &options.registry),
        };
        let carrier = self.0.dial.dial().await?;
        if let Some(registry) = registry {
            registry.check().await?;
        }
        Ok(Box::new(Forwarder { progress: Arc::default(), options: self.0.clone(), carrier, loader, dock: None }))
    }
}

enum Loader {
    Rows(Rows),
    Changes(Changes),
}

struct Forwarder {
    progress: Arc<Progress>,
    options: Arc<ForwardOptions>,
    carrier: Arc<dyn Carrier>,
    loader: Loader,
    dock: Option<Dock>,
}

impl Forwarder {
    fn topic(&self) -> &str {
        match &self.options.freight {
            Freight::Plain(packing) => &packing.topic,
            Freight::Changes(options) => &options.topic,
        }
    }
}

/// Where messages are checked, and wait to be sent.
struct Dock {
    sender: Box<dyn Sender>,
    opened: HashSet<Option<Arc<str>>>,
    waiting: Vec<Outgoing>,
    bytes: usize,
    dead_letters: DeadLetters,
}

impl Dock {
    /// Gives a message back, with the reason, if its queue would never take it.
    async fn load(&mut self, outgoing: Outgoing) -> Result<Option<(Outgoing, Malformed)>> {
        let opened = match self.opened.len() {
            _ if self.opened.contains(&outgoing.topic) => Ok(()),
            MOST_TOPICS.. => Err(Malformed(format!("target.route has chosen {MOST_TOPICS} other topics"))),
            _ => self
                .sender
                .open(outgoing.topic.as_ref())
                .await?
                .inspect(|()| _ = self.opened.insert(outgoing.topic.clone())),
        };
        if let Some(reason) = opened.err().or_else(|| self.sender.refusal(&outgoing)) {
            return Ok(Some((outgoing, reason)));
        }
        self.bytes += outgoing.memory();
        self.waiting.push(outgoing);
        Ok(None)
    }

    async fn load_or_reject(&mut self, outgoing: Outgoing) -> Result<()> {
        match self.load(outgoing).await? {
            Some((Outgoing { origin, message, .. }, reason)) => {
                self.dead_letters.put_message(&origin, &message, &reason)
            }
            None => Ok(()),
        }
    }

    async fn make_room(&mut self) -> Result<()> {
        if self.bytes > MOST_WAITING_BYTES { self.send().await } else { Ok(()) }
    }

    async fn send(&mut self) -> Result<()> {
        self.bytes = 0;
        if self.waiting.is_empty() { Ok(()) } else { self.sender.send(std::mem::take(&mut self.waiting)).await }
    }
}

/// Where a table's rows come from, for people.
fn lane_of(table: &TableName) -> Arc<Lane> {
    Arc::new(Lane { topic: table.to_string(), name: format!("table {table}"), unit: "the row with" })
}

fn unprepared() -> Error {
    Error::unexpected("the queue was not prepared")
}

#[async_trait]
impl Courier for Forwarder {
    fn report_to(&mut self, progress: &Arc<Progress>) {
        self.progress = progress.clone();
    }

    fn identity(&self) -> String {
        format!("{} {}", self.carrier.identity(), self.topic())
    }

    async fn inspect(&mut self, offer: &Offer) -> Result<Inspection> {
        let mut findings = self.carrier.review(Role::Target).await?;
        let types = match &mut self.loader {
            Loader::Rows(rows) => offer.tables.iter().map(|table| rows.types(table, &mut findings)).collect(),
            Loader::Changes(changes) => {
                if let Some(reason) = self.carrier.disorder() {
                    findings.warning(
                        format!("{reason}, so logwake won't merge these changes from it"),
                        "use a queue that keeps their order",
                    );
                }
                changes.plan(offer, &mut findings)
            }
        };
        let placement = |(source, types): (&Arc<TableSchema>, _)| Placement {
            source: source.clone(),
            target: TableName::new("", self.topic()),
            types,
        };
        let placements = offer.tables.iter().zip(types).map(placement).collect();
        Ok(Inspection { wants: Wants::History, holdings: Holdings::new(), placements, findings })
    }

    fn can_go_on(&self, earlier: &TableSchema, offered: &TableSchema) -> bool {
        match self.loader {
            Loader::Rows(_) => true,
            Loader::Changes(_) => {
                offered.extends(earlier) || offered.follows_by_key(earlier) && !offered.alters_unseen(earlier)
            }
        }
    }

    async fn prepare(&mut self, pipeline: &PipelineId, note: Option<&str>) -> Result<String> {
        let (cargo, has_topic) = match &mut self.loader {
            Loader::Rows(rows) => {
                rows.pipeline.clone_from(&pipeline.0);
                (Cargo::Plain, !rows.packer.packing.topic.is_empty())
            }
            Loader::Changes(changes) => (changes.begin(pipeline, note).await.map(|()| Cargo::Changes)?, true),
        };
        let (mut sender, mut opened) = (self.carrier.sender(cargo).await?, HashSet::new());
        if has_topic {
            let unfit = |reason: Malformed| {
                Error::stop(format!("no message can go to the URL's queue: {}", reason.0), "name another")
            };
            sender.open(None).await?.map_err(unfit)?;
            opened.insert(None);
        }
        let dead_letters = DeadLetters::of_target(self.options.dead_letters.clone(), &self.progress);
        self.dock = Some(Dock { sender, opened, waiting: Vec::new(), bytes: 0, dead_letters });
        self.flush().await
    }

    async fn stage(&mut self, events: Vec<Event>) -> Result<()> {
        let dock = self.dock.as_mut().ok_or_else(unprepared)?;
        for event in events {
            match (event, &mut self.loader) {
                // All are checked before any is sent, so that a refusal doesn't have those before it sent at each start.
                (Event::Messages(messages), _) => {
                    for outgoing in messages {
                        dock.load_or_reject(outgoing).await?;
                    }
                }
                (event, Loader::Rows(rows)) => rows.load(event, dock).await?,
                (event, Loader::Changes(changes)) => changes.load(event, dock).await?,
            }
        }
        dock.make_room().await
    }

    async fn flush(&mut self) -> Result<String> {
        let dock = self.dock.as_mut().ok_or_else(unprepared)?;
        dock.send().await?;
        dock.sender.flush().await?;
        dock.dead_letters.sync().await?;
        match &mut self.loader {
            Loader::Rows(_) => Ok(String::new()),
            Loader::Changes(changes) => changes.confirm(),
        }
    }

    async fn close(&mut self) {
        if let Some(mut dock) = self.dock.take() {
            dock.sender.close().await;
        }
    }
}
