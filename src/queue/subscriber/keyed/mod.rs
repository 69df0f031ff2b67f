//! Reads Debezium's records, which promise an order for each key and no more.
//!
//! Tables are learned from the records. A new table or column is stored in the checkpoint, and the
//! pipeline starts again, so that the target is ready before the record is applied.

mod change;
mod group;
mod moves;
mod reader;
mod replays;
mod rounds;
mod state;
mod table;

use std::collections::BTreeMap;

use async_trait::async_trait;

pub use self::group::{Group, member};
use self::reader::Reading;
pub use self::state::Detail;
use self::state::Lane;
use self::table::Table;
use super::Subscriber;
use super::state::Position;
use crate::error::{Error, Findings, Result};
use crate::format::Message;
use crate::format::debezium::{Action, Decoder};
use crate::pipeline::{Ending, Held, Holdings, Offer, Outlet, Reader, Survey, Until, Wants, resync_command};
use crate::queue::control;
use crate::queue::glance::glance;
use crate::queue::lanes::{self, Lanes, START_OVER};
use crate::queue::transport::{Partition, Start};

const APPLY_AGAIN: &str =
    "give the table a pipeline of its own, with --name and --tables, which reads its topic from the beginning";

pub(super) async fn survey(
    subscriber: Subscriber,
    topics: &BTreeMap<String, i32>,
    position: Position,
    stored: Option<Detail>,
) -> Result<Survey> {
    let (options, queue, mut findings) = (subscriber.options.clone(), subscriber.queue.clone(), Findings::default());
    let (is_first_start, mut detail) = (stored.is_none(), stored.unwrap_or_default());
    if detail.is_shared && options.group.is_none() {
        findings.problem("a consumer group reads this pipeline", "set source.group, as its other processes do");
    }
    detail.is_shared |= options.group.is_some();
    if let Some(spool) = queue.spool() {
        findings.absorb(spool.survey(detail.spooled.as_ref()).await?);
    }
    let all = subscriber.held.as_ref().map_or_else(|| options.topics.partitions(topics), |(_, all)| all.clone());
    let is_held = |partition: &Partition| {
        subscriber.held.as_ref().is_none_or(|(held, _)| held.contains(&group::share_name(partition)))
    };
    let partitions: Vec<_> = all.iter().filter(|partition| is_held(partition)).cloned().collect();
    findings.warnings.extend(options.topics.absent(topics));
    let is_gone = |lane: &mut Lane| topics.get(&lane.partition.topic) <= Some(&lane.partition.number);
    for lane in detail.lanes.extract_if(.., is_gone).filter(|_| options.dial.is_endless()) {
        if options.topics.matches(&lane.partition.topic) && lane.witness.is_some() {
            findings
                .problem(format!("{} is gone", lane.partition), format!("leave it out of the URL, or {START_OVER}"));
        }
    }
    let new: Vec<_> = partitions
        .iter()
        .filter(|partition| detail.lanes.iter().all(|lane| lane.partition != **partition))
        .cloned()
        .collect();
    let has_grown = |new: &&Partition| detail.lanes.iter().any(|lane| lane.partition.topic == new.topic);
    if let Some(Partition { topic, .. }) = new.iter().find(has_grown).filter(|_| detail.is_shared) {
        findings.problem(
            format!(
                "topic {topic} has more partitions than it had, so members could apply a key's changes out of order"
            ),
            "run `logwake drop --yes` on this pipeline, apply its topics again with no source.group and with \
             --set target.existing=replace, and form the group once that has caught up",
        );
    }
    let starts = starts(&subscriber, &new, is_first_start, &mut findings).await?;
    detail.lanes.extend(new.into_iter().zip(starts).map(|(partition, start)| Lane::new(partition, start)));
    // The lanes that are read come first, in the order of the partitions.
    detail.lanes.sort_by_key(|lane| (partitions.binary_search(&lane.partition).is_err(), lane.partition.clone()));
    for table in &mut detail.tables {
        let is_chosen = options.tables.matches(&table.name);
        if is_chosen && table.is_skipped {
            findings
                .problem(format!("the records of {} were passed over while it was left out", table.name), APPLY_AGAIN);
        }
        table.is_skipped |= !is_chosen;
    }

    let wanted = detail.lanes[..partitions.len()].iter().map(|lane| (lane.partition.clone(), lane.next));
    findings.problems.extend(lanes::gaps(queue.clone(), wanted.collect()).await?);
    let ends = queue.offsets(&partitions, &Start::Latest).await?;
    let (mut lanes, decoder) = (Lanes::new(queue, &subscriber.group)?, Decoder::new(options.expects_flattened));
    if let Some(membership) = options.group.as_ref().and_then(Group::membership) {
        lanes.consumer = membership.consumer()?;
    }
    findings.problems.extend(altered(&subscriber, topics).await?);
    let mut surveyed = Surveyed { subscriber, position, detail, lanes, decoder, ends, partitions: all };
    if findings.problems.is_empty() {
        surveyed.open(&partitions, &mut findings).await?;
    }
    let tables = surveyed.detail.tables.iter().filter(|table| table.is_offered());
    let offer = Offer {
        tables: tables.map(Table::schema).collect(),
        lacks_copies: true,
        is_shared: surveyed.detail.is_shared,
        ..Offer::default()
    };
    findings
        .warnings
        .extend(surveyed.detail.tables.iter().filter(|table| table.is_offered()).flat_map(Table::warnings));
    Ok(Survey { offer, is_behind: false, findings, reader: Box::new(surveyed) })
}

/// Records don't say that a column was renamed, or that old rows have a default. Only logwake's control topic does.
async fn altered(subscriber: &Subscriber, topics: &BTreeMap<String, i32>) -> Result<Vec<Error>> {
    let (options, mut problems) = (&subscriber.options, Vec::new());
    for prefix in options.topics.prefixes(topics) {
        let tables = subscriber.open_control(control::partition(prefix)).await?.ledger.tables;
        let chosen = tables
            .iter()
            .filter(|table| options.topics.matches(&table.topic) && options.tables.matches(&table.schema.name));
        problems.extend(chosen.filter(|table| table.is_altered).map(|table| {
            Error::stop(
                format!(
                    "{} has had a rename or a new column's default, which reading by key can't follow",
                    table.schema.name
                ),
                format!(
                    "run {} on its publisher, and give that target.copy_altered=true, so that it does so by itself",
                    resync_command(&table.schema.name)
                ),
            )
        }));
    }
    Ok(problems)
}

async fn starts(
    subscriber: &Subscriber,
    new: &[Partition],
    is_first_start: bool,
    findings: &mut Findings,
) -> Result<Vec<i64>> {
    let firsts = subscriber.queue.offsets(new, &Start::Earliest).await?;
    match &subscriber.options.start {
        None => {
            for (partition, first) in new.iter().zip(&firsts).filter(|(_, first)| **first > 0) {
                findings.problem(
                    format!("the first {first} records of {partition} have expired, so its tables would lack rows"),
                    "to merge what is left all the same, add --set source.start=earliest",
                );
            }
            Ok(firsts)
        }
        Some(start) if is_first_start => {
            let found = subscriber.queue.offsets(new, start).await?;
            if found.iter().all(|&offset| offset < 0) {
                findings.problem("the group in source.start has committed no offset in these topics", "check its name");
            }
            Ok(found.into_iter().zip(firsts).map(|(found, first)| if found < 0 { first } else { found }).collect())
        }
        Some(_) => Ok(firsts),
    }
}

struct Surveyed {
    subscriber: Subscriber,
    position: Position,
    detail: Detail,
    /// These and `ends` have the numbers of the detail's lanes.
    lanes: Lanes,
    decoder: Decoder,
    ends: Vec<i64>,
    /// Those of all the chosen topics.
    partitions: Vec<Partition>,
}

impl Surveyed {
    /// Proves that each partition is the one that was read, and learns the tables of new topics from their first records.
    async fn open(&mut self, partitions: &[Partition], findings: &mut Findings) -> Result<()> {
        let firsts = self.subscriber.queue.offsets(partitions, &Start::Earliest).await?;
        for (lane, first) in self.detail.lanes.iter().zip(firsts) {
            let witness = lane.witness.map(|witness| witness.0).filter(|&offset| offset >= first);
            self.lanes.add(lane.partition.clone(), witness.unwrap_or(lane.next))?;
        }
        for (index, partition) in partitions.iter().enumerate() {
            let (next, witness) = (self.detail.lanes[index].next, self.detail.lanes[index].witness);
            while let Some(record) = self.lanes.head_before(index, next).await? {
                if witness.is_some_and(|witness| witness.0 == record.offset && witness != state::witness(record)) {
                    let offset = record.offset;
                    findings.problems.push(lanes::remade(&self.lanes.locate(index, offset)));
                }
                self.lanes.pop(index);
            }
            let is_known = self.detail.tables.iter().any(|table| table.topics.contains(&partition.topic));
            if !is_known
                && self.subscriber.held.is_none()
                && let Some(record) = self.lanes.head_before(index, self.ends[index]).await?
            {
                let (topic, message) =
                    (record.topic.as_ref().unwrap_or(&partition.topic).clone(), record.message.clone());
                self.learn(&topic, &message).await?;
            }
        }
        let lesson = self.subscriber.options.group.as_ref().and_then(|group| group.lesson().take());
        match lesson {
            Some((topic, message)) => self.learn(&topic, &message).await,
            None => Ok(()),
        }
    }

    /// A record that can't be read is met again, in its turn.
    async fn learn(&mut self, topic: &str, message: &Message) -> Result<()> {
        let options = &self.subscriber.options;
        if let Ok(seen) = glance(&mut self.decoder, options.registry.as_ref(), topic, message).await?
            && let Some(name) = seen.table.as_ref().filter(|_| seen.action != Action::Aside)
        {
            let index = self.detail.table(name, topic, options);
            if !self.detail.tables[index].is_skipped {
                let _ = self.detail.tables[index].learn(message, &seen, options);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Reader for Surveyed {
    fn plan(&mut self, holdings: Holdings, _: Wants) -> Vec<Error> {
        let started = self.detail.tables.iter().filter(|table| table.is_started);
        let lost = started.filter(|table| holdings.get(&table.name).is_some_and(|&held| held != Held::Current));
        let problem = |table: &Table| {
            Error::stop(
                format!(
                    "the target no longer has {} as logwake wrote it, and its records can't be asked for again",
                    table.name
                ),
                "run `logwake drop --yes` on this pipeline, and then run it with --set target.existing=replace, which \
                 reads the topics from their beginning; or leave the table out",
            )
        };
        lost.map(problem).collect()
    }

    async fn stand_down(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    async fn read(self: Box<Self>, outlet: Outlet, until: Until) -> Result<Ending> {
        if let Some(spool) = self.subscriber.queue.spool() {
            spool.begin(self.detail.spooled.as_ref(), outlet.receipts(), until).await?;
        }
        Reading::new(*self, outlet, until).run().await
    }
}
