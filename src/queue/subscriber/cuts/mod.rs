//! Reads logwake's topics by their cuts, and so gives the events that the publisher was given.
//!
//! A table is followed from the barrier that began its latest copy. If the target lacks that copy,
//! reading goes back to it, the other tables skip what they have, and it becomes visible once it is
//! level with them.

mod merge;
mod reader;
mod shapes;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::reader::Reading;
use self::shapes::Shape;
use super::Subscriber;
use super::state::Position;
use crate::change::TableName;
use crate::error::{Error, Findings, Result};
use crate::pipeline::{Ending, Held, Holdings, Offer, Outlet, Phase, Reader, Summary, Survey, Terms, Until, Wants};
use crate::queue::control::{Ledger, Place, Published, Since, Tail};
use crate::queue::lanes::expired;
use crate::queue::transport::{Partition, Start};

pub struct Control {
    pub partition: Partition,
    pub tail: Tail,
    pub ledger: Ledger,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub control: Partition,
    /// The id of the publisher's pipeline.
    publisher: String,
    tables: Vec<Followed>,
    /// Every table that has started with no copy.
    begun: BTreeSet<TableName>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Followed {
    name: TableName,
    /// Of the shape that the target has.
    #[serde(default)]
    number: Option<u32>,
    since: Option<Since>,
    /// It takes the cuts from this offset on.
    from: i64,
    step: Step,
    /// How far the target had been when reading went back for it. Its readers must not see it at an earlier place.
    #[serde(default)]
    level: Level,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Level {
    offset: i64,
    /// In microseconds since 1970.
    time: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    /// For the barrier that begins it.
    Waiting,
    Loading,
    /// Exact, and not yet shown to readers.
    Loaded,
    Live,
}

impl Detail {
    pub fn summary(&self, at: Place) -> Summary {
        let phase = |is_live| if is_live { Phase::Stream } else { Phase::Snapshot };
        Summary {
            phase: phase(self.is_all_live()),
            position: Some(format!("{}@{}", self.control.topic, at.offset)),
            slot: None,
            patterns: None,
            renamed: Vec::new(),
            lacks_copies: false,
            tables: self.tables.iter().map(|table| (table.name.clone(), phase(table.step == Step::Live))).collect(),
        }
    }

    fn is_all_live(&self) -> bool {
        self.tables.iter().all(|table| table.step == Step::Live)
    }
}

pub(super) async fn survey(
    subscriber: Subscriber,
    topics: &BTreeMap<String, i32>,
    mut control: Control,
    mut position: Position,
    stored: Option<Detail>,
    terms: &Terms,
) -> Result<Survey> {
    let (options, ledger, mut findings) = (&subscriber.options, &control.ledger, Findings::default());
    let publisher = ledger.owner.as_ref().map(|owner| owner.id.clone()).unwrap_or_default();
    if stored.as_ref().is_some_and(|stored| stored.publisher != publisher || position.at > ledger.place) {
        return Err(Error::stop(
            format!("topic {} was made anew, or its publisher was dropped and started over", control.partition.topic),
            "run `logwake drop --yes` on this pipeline, and then run it with --set target.existing=replace",
        ));
    }
    let patterns = options.tables.without(&terms.left_out);
    let is_chosen = |table: &Published| options.topics.matches(&table.topic) && patterns.matches(&table.schema.name);
    let known = stored.as_ref().map_or(&[][..], |stored| &stored.tables);
    let tables = shapes::choose(ledger, known, position.at.offset, &terms.timing, is_chosen);
    if let Some(owner) = &ledger.owner {
        (position.upstream.id, position.upstream.identity) = (owner.id.clone(), owner.source_identity.clone());
    }
    if tables.is_empty() && stored.is_none() {
        findings.problem(
            format!("no table of the publisher in {} is chosen", control.partition.topic),
            "check the URL's topics and --tables; a pipeline for another publisher's topics needs its own --name",
        );
    }
    if ledger.is_dropped {
        findings.warning(
            "the publisher's pipeline was dropped, so no more changes will come",
            "drop this one once it has caught up",
        );
    }
    let is_unknown = |topic: &&String| {
        options.topics.matches(topic)
            && ledger
                .tables
                .iter()
                .chain(ledger.retired.iter().map(|retired| &retired.table))
                .all(|table| table.topic != **topic)
    };
    for topic in topics.keys().filter(is_unknown) {
        findings.warning(
            format!("topic {topic} is not read, since the publisher doesn't write it"),
            "leave it out of the URL, or give it a pipeline of its own",
        );
    }
    findings.warnings.extend(options.topics.absent(topics));
    let parked = ledger.parked.iter().filter(|parked| patterns.matches(&parked.table));
    findings.warnings.extend(parked.map(|parked| parked.notice().context("at the publisher")));
    let offer = Offer {
        tables: tables.iter().map(|table| table.offered.schema.clone()).collect(),
        dropped: shapes::dropped(ledger, &tables, is_chosen),
        ..Offer::default()
    };
    let is_behind = tables.iter().any(|table| table.turn.is_some());
    let detail = stored.unwrap_or_else(|| Detail {
        control: control.partition.clone(),
        publisher,
        tables: Vec::new(),
        begun: BTreeSet::new(),
    });
    let first = control.tail.offset(&Start::Earliest).await?;
    Ok(Survey {
        offer,
        is_behind,
        findings,
        reader: Box::new(Surveyed { subscriber, control, tables, position, detail, first }),
    })
}

struct Surveyed {
    subscriber: Subscriber,
    control: Control,
    /// Once planned, the detail's tables are these, in this order.
    tables: Vec<Shape>,
    position: Position,
    detail: Detail,
    /// The control topic's first offset.
    first: i64,
}

#[async_trait]
impl Reader for Surveyed {
    fn plan(&mut self, holdings: Holdings, wants: Wants) -> Vec<Error> {
        let (at, now) = (self.position.at, self.control.ledger.place);
        let here = Level { offset: at.offset, time: self.position.as_of.unwrap_or(0) * 1000 };
        let level = self.detail.tables.drain(..).map(|table| table.level).fold(here, Level::max);
        let mut problems = Vec::new();
        self.position.at = now;
        for Shape { offered: Published { schema, number, .. }, since, known, .. } in &self.tables {
            let is_held = holdings.get(&schema.name).is_none_or(|&held| held == Held::Current);
            let (place, table) = match known {
                // A later copy makes all before it obsolete, unless the target keeps what has been.
                Some(known) if is_held && (known.since == *since || wants == Wants::History) => (
                    at,
                    Followed {
                        name: schema.name.clone(),
                        number: Some(*number),
                        from: known.from.max(at.offset),
                        ..known.clone()
                    },
                ),
                _ => {
                    let has_rows =
                        holdings.get(&schema.name) == Some(&Held::Stale) && self.detail.begun.contains(&schema.name);
                    if has_rows && since.is_some_and(|since| !since.is_copy) {
                        problems.push(Error::stop(
                            format!(
                                "{} must be read again, and was published with no copy that could replace its rows",
                                schema.name
                            ),
                            "drop the table at the target, or leave it out",
                        ));
                    }
                    let place = since.map_or(now, |since| since.place);
                    (
                        place,
                        Followed {
                            name: schema.name.clone(),
                            number: Some(*number),
                            since: *since,
                            from: place.offset,
                            step: Step::Waiting,
                            level,
                        },
                    )
                }
            };
            self.position.at = self.position.at.min(place);
            self.detail.tables.push(table);
        }
        let wanted = self.position.at.offset;
        problems.extend((wanted < self.first).then(|| expired(&self.control.partition, wanted, self.first)));
        problems
    }

    async fn stand_down(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    async fn read(self: Box<Self>, outlet: Outlet, until: Until) -> Result<Ending> {
        Reading::new(*self, outlet)?.run(until).await
    }
}
