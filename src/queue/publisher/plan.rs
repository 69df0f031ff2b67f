//! Decides each table's topic, finds every reason why it can't be written, and announces the tables.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::succession::predecessors;
use super::{PublishOptions, Publisher};
use crate::change::TableName;
use crate::client::registry::Registry;
use crate::error::{Error, Findings, Result};
use crate::format::debezium::{Action, Decoder, Encoder, KeyHead, Naming, Syntax};
use crate::pipeline::{ExistingRows, Held, Holdings, Inspection, Offer, PipelineId, Placement, Wants};
use crate::queue::control::{Note, Published};
use crate::queue::glance::glance;
use crate::queue::lanes::Lanes;
use crate::queue::transport::{LONGEST_TOPIC, Limits, NewTopic, Partition, Start, is_legal};

/// How many of a partition's last records are looked at, for one of Debezium's.
const SAMPLE: i64 = 64;

pub struct Planned {
    pub entry: Published,
    pub encoder: Encoder,
    /// What its schemas' names start with.
    name: String,
    pub limits: Limits,
    pub has_records: bool,
    /// A new copy of it has been asked for, and its source knows.
    pub is_awaited: bool,
}

/// Each partition's offsets.
type Extents = BTreeMap<String, Vec<std::ops::Range<i64>>>;

impl Publisher {
    pub(super) async fn plan_tables(&mut self, pipeline: &PipelineId, offer: &Offer) -> Result<Inspection> {
        let (options, mut findings) = (self.options.clone(), Findings::default());
        let names: Vec<_> = offer.tables.iter().map(|table| names(&options, &table.name)).collect();
        check_names(&options, offer, &names, &mut findings);
        let extents = {
            let written: Vec<_> = self.journal.ledger.tables.iter().map(|table| table.topic.clone()).collect();
            self.extents(names.iter().map(|(_, topic)| topic).chain(&written).collect()).await?
        };
        let shortened = self.shortened(&extents).await?;
        self.check_topics(pipeline, &names, &extents, &mut findings).await?;

        let ledger = &self.journal.ledger;
        let is_ours = ledger.pipeline().is_some_and(|owner| owner.id == pipeline.0);
        let own = if is_ours { ledger.tables.clone() } else { Vec::new() };
        let is_intact = |topic: &String| extents.contains_key(topic) && !shortened.contains(topic);
        let intact: BTreeSet<_> = own.iter().map(|table| &table.topic).filter(|topic| is_intact(topic)).collect();
        let has_started = is_ours && !(own.is_empty() && ledger.retired.is_empty());
        let retired = ledger.retired.iter().map(|retired| &retired.table);
        let mut numbers = own.iter().chain(retired).map(|table| table.number).max().unwrap_or(0) + 1..;
        let (mut holdings, mut placements) = (Holdings::new(), Vec::new());
        self.tables.clear();
        let befores = if is_ours { predecessors(ledger, &offer.tables) } else { vec![None; names.len()] };
        let (befores, stale): (Vec<_>, _) =
            (befores.into_iter().map(|before| before.cloned()).collect(), ledger.stale.clone());
        (self.dropped, self.left_out) =
            (offer.dropped.clone(), ledger.parked.iter().map(|parked| parked.table.clone()).collect());
        for ((schema, (name, topic)), before) in offer.tables.iter().zip(names).zip(befores) {
            let naming = Naming { prefix: options.prefix.clone(), name: name.clone(), shares_topic: name != topic };
            let encoder = Encoder::new(schema.clone(), &offer.database, naming, options.syntax);
            let has_records = extents.get(&topic).into_iter().flatten().any(|extent| extent.end > 0);
            let whole = before.as_ref().filter(|before| own.contains(before) && intact.contains(&before.topic));
            let mut entry = match whole.filter(|before| schema.extends(&before.schema) && before.topic == topic) {
                Some(same) => Published { schema: schema.clone(), is_dropped: false, ..same.clone() },
                None => {
                    let new = Published::new(numbers.next().unwrap_or(0), schema, &topic, before.as_ref());
                    let may_go_on = |before: &&Published| {
                        before.topic == topic || before.schema.name != schema.name && !has_records
                    };
                    let next = whole.filter(may_go_on).and_then(|before| new.succeeding(before));
                    next.filter(|next| !(next.is_altered && options.copies_altered)).unwrap_or(new)
                }
            };
            if has_records && own.iter().all(|table| table.topic != topic) {
                findings.problems.extend(self.inherit(&mut entry, &encoder, &extents[&topic], has_started).await?);
            }
            let is_awaited = stale.contains(&schema.name);
            let held = match (&entry.since, whole) {
                (Some(_), _) if !is_awaited => Held::Current,
                (_, Some(_)) => Held::Stale,
                (_, None) => Held::Nothing,
            };
            holdings.insert(schema.name.clone(), held);
            placements.push(Placement {
                source: schema.clone(),
                target: TableName::new("", topic),
                types: encoder.types(),
            });
            let limits = Limits { record_bytes: 0, retention: None, is_compacted: false };
            self.tables.insert(schema.name.clone(), Planned { entry, encoder, name, limits, has_records, is_awaited });
        }
        Ok(Inspection { wants: Wants::History, holdings, placements, findings })
    }

    async fn extents(&mut self, wanted: BTreeSet<&String>) -> Result<Extents> {
        let topics = self.broker.topics().await?;
        let existing = topics.iter().filter(|(topic, _)| wanted.contains(topic));
        let partitions: Vec<_> = existing.flat_map(|(topic, &count)| Partition::all(topic, count)).collect();
        let firsts = self.broker.offsets(&partitions, &Start::Earliest).await?;
        let ends = self.broker.offsets(&partitions, &Start::Latest).await?;
        let mut extents = Extents::new();
        for (partition, (first, end)) in partitions.into_iter().zip(firsts.into_iter().zip(ends)) {
            extents.entry(partition.topic).or_default().push(first..end);
        }
        Ok(extents)
    }

    /// The topics that end before the records that were written to them.
    async fn shortened(&mut self, extents: &Extents) -> Result<BTreeSet<String>> {
        let (mut shortened, mut partitions, mut ends) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (topic, extents) in extents {
            for (&number, &end) in self.journal.ledger.ends.get(topic).into_iter().flatten() {
                match extents.get(number as usize) {
                    None => drop(shortened.insert(topic.clone())),
                    // An open transaction may explain it.
                    Some(extent) if extent.end < end => {
                        partitions.push(Partition { topic: topic.clone(), number });
                        ends.push(end);
                    }
                    Some(_) => {}
                }
            }
        }
        let written = self.broker.offsets(&partitions, &Start::Written).await?;
        let short =
            partitions.into_iter().zip(written.into_iter().zip(ends)).filter(|(_, (written, end))| written < end);
        Ok(short.map(|(partition, _)| partition.topic).chain(shortened).collect())
    }

    async fn check_topics(
        &mut self,
        pipeline: &PipelineId,
        names: &[(String, String)],
        extents: &Extents,
        findings: &mut Findings,
    ) -> Result<()> {
        if let Some(owner) = self.journal.ledger.pipeline().filter(|owner| owner.id != pipeline.0) {
            findings.problem(
                format!(
                    "the topics under {} belong to pipeline {} of {}",
                    self.options.prefix, owner.name, owner.source_address
                ),
                "choose another prefix in the URL, or drop that pipeline",
            );
        }
        let mut missing: BTreeSet<_> =
            names.iter().map(|(_, topic)| topic).filter(|topic| !extents.contains_key(*topic)).collect();
        missing.extend(Some(&self.journal.partition.topic).filter(|_| !self.journal.exists()));
        if let Some(reason) = self.broker.lacks_administration().filter(|_| !missing.is_empty()) {
            findings.problem(
                format!("{reason}, and these topics don't exist: {}", crate::sql::list(missing)),
                match self.options.only_topic {
                    Some(_) => "create them; the control hub needs one partition",
                    None => {
                        "create them; to need only two, send every table to one with --set 'target.topics.*=changes'"
                    }
                },
            );
        }
        let existing: Vec<_> = extents.keys().cloned().collect();
        for (topic, _) in
            existing.iter().zip(self.broker.limits(&existing).await?).filter(|(_, limits)| limits.is_compacted)
        {
            findings.warning(
                format!("topic {topic} is compacted, and an applier that finds a record of a cut gone stops"),
                "set its min.compaction.lag.ms above the longest that an applier may lag",
            );
        }
        Ok(())
    }

    /// Looks at a topic that has records, and that the pipeline doesn't write yet. Gives the reason why it can't.
    async fn inherit(
        &mut self,
        entry: &mut Published,
        encoder: &Encoder,
        extents: &[std::ops::Range<i64>],
        has_started: bool,
    ) -> Result<Option<Error>> {
        let topic = entry.topic.clone();
        if self.options.existing == ExistingRows::Replace {
            return Ok(None);
        }
        let (mut lanes, mut decoder) =
            (Lanes::new(self.broker.clone(), &self.journal.partition.topic)?, Decoder::new(false));
        let (mut newest, mut is_foreign) = (None, !has_started);
        for (partition, extent) in Partition::all(&topic, extents.len() as i32).zip(extents) {
            let lane = lanes.add(partition, extent.start.max(extent.end - SAMPLE))?;
            while lanes.head_before(lane, extent.end).await?.is_some() {
                let Some(record) = lanes.pop(lane) else { break };
                let seen = glance(&mut decoder, self.options.registry.as_ref(), &topic, &record.message).await?;
                is_foreign |= !seen.as_ref().is_ok_and(|seen| seen.is_ours);
                let is_row = |action| !matches!(action, Action::Aside | Action::Tombstone | Action::Truncate);
                let is_newer = newest.as_ref().is_none_or(|(time, _)| *time <= record.time);
                match seen {
                    Ok(seen)
                        if is_newer
                            && is_row(seen.action)
                            && (seen.is_flattened || seen.table.as_ref() == Some(&entry.schema.name)) =>
                    {
                        newest = Some((record.time, encoder.succeed(&record.message, &seen)));
                    }
                    Err(reason) if is_newer => {
                        newest = Some((record.time, Err(format!("a record of it can't be read: {}", reason.0))))
                    }
                    _ => {}
                }
            }
        }
        if !is_foreign {
            return Ok(None);
        }
        if self.options.existing == ExistingRows::Refuse {
            return Ok(Some(Error::stop(
                format!("topic {topic} holds records that this pipeline didn't write"),
                "to go on from Debezium's records, add --set target.existing=keep; to have readers drop them and \
                 take a new copy, --set target.existing=replace",
            )));
        }
        entry.is_inherited = true;
        Ok(newest.and_then(|(_, head)| head.map(|head| entry.key_head = head).err()).map(|reason| {
            Error::stop(
                format!("logwake can't go on in topic {topic}: {reason}"),
                "choose the format that the topic has, or publish under another prefix",
            )
        }))
    }

    pub(super) async fn announce_tables(&mut self) -> Result<()> {
        let mut entries: Vec<_> = self.tables.values().map(|table| table.entry.clone()).collect();
        entries.sort_by_key(|entry| entry.number);
        let topics: Vec<_> =
            entries.iter().map(|entry| entry.topic.clone()).collect::<BTreeSet<_>>().into_iter().collect();
        let mut last = self.journal.ledger.tables.clone();
        let is_gone = |table: &&mut Published| {
            self.dropped.contains(&table.schema.name)
                && entries.iter().all(|entry| entry.predecessor != Some(table.number))
        };
        last.iter_mut().filter(is_gone).for_each(|table| table.is_dropped = true);
        if last != self.journal.ledger.tables {
            self.journal.write(Note::Tables(last)).await?;
        }
        // The note goes first: a topic that is made anew must not pass for the one that held a table's copy.
        if entries != self.journal.ledger.tables {
            self.journal.write(Note::Tables(entries)).await?;
        }
        let (options, existing) = (self.options.clone(), self.broker.topics().await?);
        let new = topics.iter().filter(|topic| !existing.contains_key(*topic)).map(|topic| NewTopic {
            name: topic.clone(),
            partitions: options.partitions,
            properties: options.topic_properties.clone(),
        });
        self.broker.create(&new.collect::<Vec<_>>()).await?;
        let limits = self.broker.limits(&topics).await?;
        for table in self.tables.values_mut() {
            table.limits = limits[topics.partition_point(|topic| *topic < table.entry.topic)];
            let Planned { entry, encoder, name, .. } = table;
            if let Some(registry) = options.registry.as_ref().filter(|_| options.syntax == Syntax::Avro) {
                register(registry, [&entry.topic, name], encoder, entry.key_head.as_ref()).await?;
            }
            entry.key_head.iter().for_each(|head| encoder.set_key_head(head));
        }
        self.producer = Some(self.broker.producer(Some(&self.journal.transaction_id()), &limits).await?);
        Ok(())
    }
}

/// Takes the topic, and what the table's schemas' names start with. Tables that share a topic can't share its subjects,
/// so theirs have the record's name too.
pub async fn register(
    registry: &Registry,
    [topic, name]: [&String; 2],
    encoder: &mut Encoder,
    kept: Option<&KeyHead>,
) -> Result<()> {
    let subject = |part: &str, record: &str| {
        if topic == name { format!("{topic}-{part}") } else { format!("{topic}-{name}.{record}") }
    };
    let (key, value) = encoder.avro_schemas();
    encoder.set_value_id(registry.register(&subject("value", "Envelope"), &value).await?);
    if let Some(key) = key.filter(|_| !matches!(kept, Some(KeyHead::Avro(_)))) {
        encoder.set_key_head(&KeyHead::Avro(registry.register(&subject("key", "Key"), &key).await?));
    }
    Ok(())
}

/// The topic that a table would have to itself, and the one that it has.
fn names(options: &PublishOptions, table: &TableName) -> (String, String) {
    let schema = options.rename_schemas.get(&table.schema).unwrap_or(&table.schema);
    let own = match options.rename_tables.get(&table.to_string()) {
        Some(renamed) if renamed.contains('.') => renamed.clone(),
        renamed => format!("{schema}.{}", renamed.unwrap_or(&table.name)),
    };
    let topic = |name: &str| format!("{}.{}", options.prefix, name.replace(|character| !is_legal(character), "_"));
    let routes = options.routes.iter().filter(|(tables, _)| tables.matches(&table.to_string()));
    let route = routes.max_by_key(|(tables, _)| tables.pattern_chars().len());
    let shared = options.only_topic.clone().or_else(|| route.map(|(_, shared)| topic(shared)));
    (topic(&own), shared.unwrap_or_else(|| topic(&own)))
}

fn check_names(options: &PublishOptions, offer: &Offer, names: &[(String, String)], findings: &mut Findings) {
    let mut taken = HashMap::new();
    for (table, (name, topic)) in offer.tables.iter().map(|table| &table.name).zip(names) {
        let renaming = format!("--set 'target.rename_tables.{table}=NAME'");
        // Kafka can't tell '.' from '_' in the names of its metrics, and Avro '-' from '_'.
        if let Some(other) = taken.insert(name.replace(['.', '-'], "_"), table) {
            findings.problem(
                format!("{other} and {table} would both be {name} in the queue"),
                format!("rename one with {renaming}"),
            );
        }
        if topic.len() > LONGEST_TOPIC {
            findings
                .problem(format!("{topic} is too long a name for a topic"), format!("choose another with {renaming}"));
        }
    }
    for (tables, _) in &options.routes {
        if !offer.tables.iter().any(|table| tables.matches(&table.name.to_string())) {
            findings.warning(
                format!("target.topics names {tables}, which matches no table"),
                "write SCHEMA.TABLE, with * for any text",
            );
        }
    }
}
