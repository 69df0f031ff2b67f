//! Any queue as a source of plain messages, for tables or for another queue.

mod reader;
mod relay;
mod tables;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use self::reader::Reading;
pub use self::relay::Conversion;
use self::relay::Relay;
use self::tables::Tables;
use super::state::{self, Position, State};
use crate::change::{Checkpoint, Kind, TableName};
use crate::error::{Error, Result};
use crate::format::plain::loose::Spelling;
use crate::format::plain::table::{Outline, Wishes};
use crate::pipeline::audit::Original;
use crate::pipeline::{
    Ending, Holdings, Offer, Origin, Outlet, Phase, Reader, Record, Slot, Source, SourceConnector, Summary, Survey,
    Terms, Until, Wants,
};
use crate::queue::carrier::{self, Carrier, Opening, Purpose};
use crate::queue::packer::Packing;
use crate::queue::transport::{Dial, Start};
use crate::queue::tray::{Bookmark, Repeats, Shelf};
use crate::queue::unpacker::{Unpacker, Unpacking};

pub struct PlainOptions {
    pub dial: Box<dyn Dial<dyn Carrier>>,
    pub unpacking: Unpacking,
    pub units: Units,
    pub output: Output,
    /// By `table.column`, in which the table may be `*`.
    pub types: BTreeMap<String, Kind>,
    /// The columns that transforms hide, by the tables' patterns.
    pub hidden: Vec<(WildMatch, Vec<String>)>,
    pub repeats: Repeats,
    pub start: Option<Start>,
    pub readers: usize,
    pub batches: Option<Batches>,
    pub dead_letters: Option<PathBuf>,
    pub shelf: Shelf,
}

/// What the messages are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Units {
    OfQueue,
    /// They have no key and no time.
    RowsOfFiles,
    WholeFiles,
}

pub enum Output {
    /// The last pattern that matches a topic gives its key. A topic that has none is appended.
    Tables(Vec<(WildMatch, Vec<String>)>),
    Messages(Conversion, Arc<Packing>),
}

#[derive(Clone, Copy)]
pub struct Batches {
    pub messages: u64,
    pub pause: Duration,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    bookmark: Bookmark,
    tables: Vec<Outline>,
}

impl Detail {
    pub fn summary(&self) -> Summary {
        let marks = self.bookmark.marks.iter().map(|(lane, mark)| {
            // A mark that is no message's place has nothing in its text for people.
            let text = mark.text.clone().filter(|_| lane != carrier::LEDGER);
            format!("{lane}: {}", text.unwrap_or(mark.number.to_string()))
        });
        let position = match self.bookmark.marks.len() {
            0 => format!("{} messages", self.bookmark.stand.count),
            _ => crate::sql::joined(marks, "; "),
        };
        Summary {
            phase: Phase::Stream,
            position: Some(position),
            slot: None,
            tables: self.tables.iter().map(|table| (TableName::new("", &table.topic), Phase::Stream)).collect(),
            patterns: None,
            renamed: Vec::new(),
            lacks_copies: true,
        }
    }
}

impl PlainOptions {
    fn wishes(&self, topic: &str, spelling: Option<&Spelling>) -> Wishes {
        let of = |table: &str| {
            let prefix = format!("{table}.");
            Vec::from_iter(self.types.iter().filter_map(|(name, kind)| Some((name.strip_prefix(&prefix)?, kind))))
        };
        let hiding = self.hidden.iter().filter(|(pattern, _)| TableName::new("", topic).is_matched_by(pattern));
        let key = match &self.output {
            Output::Tables(keys) => keys.iter().rfind(|(pattern, _)| TableName::new("", topic).is_matched_by(pattern)),
            Output::Messages(..) => None,
        };
        Wishes {
            types: [of("*"), of(topic)]
                .concat()
                .into_iter()
                .map(|(name, kind)| (name.to_lowercase(), kind.clone()))
                .collect(),
            awaited: of(topic).into_iter().map(|(name, _)| name.to_owned()).collect(),
            hidden: hiding.flat_map(|(_, names)| names.clone()).collect(),
            key: key.map(|(_, key)| key.clone()),
            has_head: self.units != Units::RowsOfFiles,
            spelling: spelling.cloned(),
        }
    }

    fn purpose(&self) -> Purpose {
        if matches!(&self.output, Output::Tables(keys) if !keys.is_empty()) { Purpose::Merge } else { Purpose::Append }
    }
}

pub struct PlainConnector(pub Arc<PlainOptions>);

#[async_trait]
impl SourceConnector for PlainConnector {
    fn address(&self) -> String {
        self.0.dial.address()
    }

    fn is_endless(&self) -> bool {
        self.0.dial.is_endless()
    }

    fn summarize(&self, checkpoint: &Checkpoint) -> Result<Summary> {
        Ok(State::read(checkpoint)?.summary())
    }

    async fn connect(&self) -> Result<Box<dyn Source>> {
        let carrier = self.0.dial.dial().await?;
        if let Some(registry) = &self.0.unpacking.registry {
            registry.check().await?;
        }
        Ok(Box::new(Connected { options: self.0.clone(), carrier }))
    }

    fn stand_aside(&self) {
        self.0.shelf.clear();
    }

    async fn leave(&self) {
        self.0.shelf.close().await;
    }
}

struct Connected {
    options: Arc<PlainOptions>,
    carrier: Arc<dyn Carrier>,
}

#[async_trait]
impl Source for Connected {
    fn origin(&self, known: &[Record]) -> Origin {
        let earlier = known.iter().map(|record| &record.origin).find(|origin| self.carrier.continues(origin));
        Origin {
            identity: earlier.map_or_else(|| self.carrier.identity(), |earlier| earlier.identity.clone()),
            address: self.options.dial.address(),
        }
    }

    async fn survey(self: Box<Self>, pipeline: &Record, _: &Terms) -> Result<Survey> {
        let Self { options, carrier } = *self;
        let (position, stored) = match pipeline.checkpoint.as_ref().map(State::read).transpose()? {
            None => (Position::default(), None),
            Some(State { position, detail: state::Detail::Plain(detail) }) => (position, Some(detail)),
            Some(_) => return Err(state::other_format("change events")),
        };
        let opening = Opening {
            marks: None,
            start: options.start.clone(),
            purpose: options.purpose(),
            reader: 0,
            readers: options.readers,
            name: format!("logwake.{}.{}", pipeline.name, pipeline.id),
        };
        let mut findings = carrier::review_source(carrier.as_ref(), &opening).await?;
        let (bookmark, outlines) = stored.map(|stored| (stored.bookmark, stored.tables)).unzip();
        let unpacker = Unpacker::new(&options.unpacking.of(carrier.as_ref()))?;
        let work = match &options.output {
            Output::Tables(_) => {
                Work::Tables(Tables::new(options.clone(), unpacker, outlines.unwrap_or_default(), &mut findings))
            }
            Output::Messages(conversion, packing) => {
                let seed = (carrier.resumption() == carrier::Resumption::Seeks).then(|| pipeline.id.clone());
                Work::Relay(Relay::new(options.clone(), unpacker, (*conversion, packing.clone()), seed))
            }
        };
        let tables = if let Work::Tables(tables) = &work { tables.offered() } else { Vec::new() };
        let offer = Offer { tables, lacks_copies: true, ..Offer::default() };
        let reader = Box::new(Surveyed { options, carrier, opening, position, bookmark, work });
        Ok(Survey { offer, is_behind: false, findings, reader })
    }

    async fn original(self: Box<Self>, _: Option<&Record>) -> Result<Box<dyn Original>> {
        Err(Error::usage("messages can't be compared with a table", "name a database as the source"))
    }

    async fn slots(&self, _: Option<&str>) -> Result<Vec<Slot>> {
        Ok(Vec::new())
    }

    async fn remove(&self, _: &Checkpoint) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn remove_slot(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn abandon_slot(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

enum Work {
    Tables(Tables),
    Relay(Relay),
}

struct Surveyed {
    options: Arc<PlainOptions>,
    carrier: Arc<dyn Carrier>,
    opening: Opening,
    position: Position,
    bookmark: Option<Bookmark>,
    work: Work,
}

#[async_trait]
impl Reader for Surveyed {
    fn plan(&mut self, holdings: Holdings, wants: Wants) -> Vec<Error> {
        if let Work::Tables(tables) = &mut self.work {
            tables.meet(&holdings, wants);
        }
        Vec::new()
    }

    async fn stand_down(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    async fn read(self: Box<Self>, outlet: Outlet, until: Until) -> Result<Ending> {
        let Self { options, carrier, opening, position, bookmark, work } = *self;
        let until = if options.dial.is_endless() { until } else { Until::CaughtUp };
        let mut tray = options.shelf.take().await;
        tray.open(carrier.as_ref(), (opening, options.repeats), bookmark.as_ref(), (outlet.receipts(), until)).await?;
        Reading::new(options, tray, work, outlet, position).run().await
    }
}
