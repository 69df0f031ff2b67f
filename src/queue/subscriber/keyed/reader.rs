//! Turns the record at the head of a partition into changes.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use super::Surveyed;
use super::change::{Change, Move, NO_KEY, UNMERGEABLE};
use super::replays::Earlier;
use super::state::{self, Detail};
use crate::change::{Event, Op, TableName, TablePatterns, Version};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::debezium::headers::AMID_COPY;
use crate::format::debezium::{Action, Decoder, Glance, RowReader};
use crate::pipeline::{Outlet, Until};
use crate::queue::dead_letters::DeadLetters;
use crate::queue::glance::glance;
use crate::queue::lanes::Lanes;
use crate::queue::subscriber::outbox::Outbox;
use crate::queue::subscriber::{self, Subscriber};
use crate::queue::transport::{Partition, Record};

const TABLES_PER_COMMIT: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Next {
    GoOn,
    Resurvey,
}

pub struct Reading {
    pub subscriber: Subscriber,
    pub until: Until,
    pub detail: Detail,
    pub lanes: Lanes,
    pub outbox: Outbox,
    /// For each lane, those of its topic.
    pub siblings: Vec<Range<usize>>,
    /// How far each lane may be read.
    pub horizon: Vec<i64>,
    pub decoder: Decoder,
    /// For each lane: what its head is, with its table, and the last record that was passed.
    pub heads: Vec<Option<(Glance, usize)>>,
    passed: Vec<Option<Record>>,
    by_name: HashMap<TableName, usize>,
    /// By a table's index. One that was learned since the survey has none.
    readers: Vec<RowReader>,
    /// By the lane that has the mark, and the table.
    pub earlier: HashMap<(usize, usize), Earlier>,
    pub vain_searches: u32,
    /// Those of all the chosen topics.
    pub partitions: Vec<Partition>,
    /// By a topic's first lane: when it last had a record that bears on other partitions.
    pub gathered_at: Vec<Instant>,
    /// A member of a group has met a table that it can't define by itself.
    pub is_outdated: bool,
}

impl Reading {
    pub fn new(
        Surveyed { subscriber, position, detail, lanes, decoder, ends, partitions }: Surveyed,
        outlet: Outlet,
        until: Until,
    ) -> Self {
        let (options, tables) = (&subscriber.options, &detail.tables);
        let dead_letters = DeadLetters::new(options.dead_letters.clone(), &outlet.progress);
        let mut siblings = Vec::new();
        for topic in detail.lanes[..ends.len()].chunk_by(|one, next| one.partition.topic == next.partition.topic) {
            let lanes = siblings.len()..siblings.len() + topic.len();
            siblings.resize(lanes.end, lanes);
        }
        Self {
            siblings,
            outbox: Outbox::new(outlet, position, tables.iter().map(|table| table.schema()).collect(), dead_letters),
            readers: tables.iter().map(|table| table.reader(options)).collect(),
            by_name: tables.iter().enumerate().map(|(index, table)| (table.name.clone(), index)).collect(),
            heads: ends.iter().map(|_| None).collect(),
            passed: ends.iter().map(|_| None).collect(),
            gathered_at: vec![Instant::now(); ends.len()],
            is_outdated: false,
            partitions,
            horizon: ends,
            earlier: HashMap::new(),
            vain_searches: 0,
            subscriber,
            until,
            detail,
            lanes,
            decoder,
        }
    }

    pub async fn start_tables(&mut self) -> Result<()> {
        let tables = &self.detail.tables;
        let new: Vec<_> =
            (0..tables.len()).filter(|&index| tables[index].is_offered() && !tables[index].is_started).collect();
        for chunk in new.chunks(TABLES_PER_COMMIT) {
            for &index in chunk {
                self.detail.tables[index].is_started = true;
                self.outbox.send(Event::Schema(self.detail.tables[index].name.clone())).await?;
            }
            self.commit().await?;
        }
        Ok(())
    }

    pub fn note_witnesses(&mut self) {
        for (lane, passed) in self.detail.lanes.iter_mut().zip(&mut self.passed) {
            lane.witness = passed.take().as_ref().map(state::witness).or(lane.witness);
        }
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.note_witnesses();
        let offsets = self.detail.lanes[..self.horizon.len()].iter().map(|lane| lane.next).collect();
        if self.subscriber.held.is_some() {
            return self.outbox.commit_shares(self.shares()?, offsets).await;
        }
        if let Some((spool, lane)) = self.subscriber.queue.spool().zip(self.detail.lanes.first()) {
            let spooled = self.detail.spooled.insert(spool.bookmark(lane.next).await?);
            self.outbox.position.tray = Some(spooled.bookmark.stand);
        }
        self.outbox.commit(subscriber::state::Detail::Keyed(self.detail.clone()), offsets).await
    }

    /// For a lane that `load` found a head in.
    pub fn head(&self, lane: usize) -> Result<(&Glance, usize)> {
        self.heads[lane].as_ref().map(|(glance, table)| (glance, *table)).ok_or_else(headless)
    }

    /// Passes the records that change no chosen table. Says whether there is one that does, before the horizon.
    pub async fn load(&mut self, lane: usize) -> Result<bool> {
        while self.heads[lane].is_none() {
            let (state, options) = (&self.detail.lanes[lane], &self.subscriber.options);
            let Some(record) = self.lanes.head_before(lane, self.horizon[lane]).await? else {
                if state.next < self.horizon[lane] {
                    self.detail.lanes[lane].next = self.horizon[lane];
                    self.outbox.touch();
                }
                return Ok(false);
            };
            let topic = record.topic.as_ref().unwrap_or(&state.partition.topic);
            let seen = match glance(&mut self.decoder, options.registry.as_ref(), topic, &record.message).await? {
                Ok(seen) => seen,
                Err(reason) => {
                    self.reject(lane, &reason)?;
                    continue;
                }
            };
            let table = match (seen.action, &seen.table) {
                (Action::Aside, _) => None,
                (Action::Tombstone, _) if state.follows_delete || seen.key.is_none() => None,
                (_, Some(name)) => match self
                    .by_name
                    .get(name)
                    .copied()
                    .filter(|&index| self.detail.tables[index].topics.contains(topic))
                {
                    Some(index) => Some(index),
                    None if options.group.is_some() => {
                        self.is_outdated = self.keep_lesson(lane);
                        return Ok(false);
                    }
                    None => {
                        let topic = topic.clone();
                        let index = self.detail.table(name, &topic, options);
                        self.by_name.insert(name.clone(), index);
                        Some(index)
                    }
                },
                (_, None) => {
                    let tables = &self.detail.tables;
                    let sharing: Vec<_> =
                        (0..tables.len()).filter(|&index| tables[index].topics.contains(topic)).collect();
                    if sharing.len() > 1 {
                        self.reject(
                            lane,
                            &"it is a tombstone with no delete before it, on a topic of several tables".into(),
                        )?;
                        continue;
                    }
                    sharing.first().copied()
                }
            };
            match table.filter(|&index| !self.detail.tables[index].is_skipped) {
                Some(index) => {
                    self.heads[lane] = Some((seen, index));
                }
                None => self.advance(lane, seen.action == Action::Delete),
            }
        }
        Ok(true)
    }

    pub fn advance(&mut self, lane: usize, is_delete: bool) {
        self.passed[lane] = self.lanes.pop(lane);
        let state = &mut self.detail.lanes[lane];
        (state.next, state.follows_delete) =
            (self.passed[lane].as_ref().map_or(state.next, |record| record.offset + 1), is_delete);
        self.outbox.touch();
    }

    fn reject(&mut self, lane: usize, reason: &Malformed) -> Result<()> {
        let record = self.lanes.head(lane).ok_or_else(headless)?;
        let place = self.lanes.locate(lane, record.offset);
        self.outbox.dead_letters.put(&place, &self.detail.lanes[lane].partition, record, reason)?;
        let is_delete = self.heads[lane].take().is_some_and(|(seen, _)| seen.action == Action::Delete);
        self.advance(lane, is_delete);
        Ok(())
    }

    /// Applies the lane's head. The first half of a change of key goes into `moving`, and the second takes it out.
    pub async fn take(&mut self, lanes: &Range<usize>, lane: usize, moving: &mut Option<Move>) -> Result<Next> {
        let (seen, index) = self.head(lane)?;
        let (table, is_truncate) = (&self.detail.tables[index], seen.action == Action::Truncate);
        // A bag can't tell the rows of a snapshot that began again from those of the last one.
        let is_new_snapshot = seen.action == Action::Read
            && !seen.is_ours
            && !seen.is_flattened
            && !seen.is_incremental
            && table.key.is_empty()
            && (seen.is_first || table.course.snapshot != Some((seen.place.major, seen.place.minor)));
        if (is_truncate || is_new_snapshot && table.course.latest.is_some()) && table.is_started {
            self.truncate(lanes, lane).await?;
        }
        if is_truncate {
            let (seen, index) = self.head(lane)?;
            self.detail.tables[index].course.truncate = Some((seen.place, seen.order));
            self.pass(lane, false);
            return Ok(Next::GoOn);
        }
        let ((seen, index), record) = self.heads[lane].as_ref().zip(self.lanes.head(lane)).ok_or_else(headless)?;
        let (table, options) = (&mut self.detail.tables[*index], &self.subscriber.options);
        let version = Version { commit: self.detail.count + 1, ..Version::default() };
        self.outbox.time = seen.time();
        let mut change = Change { seen, table: *index, key: &table.key, version, moving, outbox: &mut self.outbox };
        let has_record_key = !table.key.is_empty() && !table.has_chosen_key(options);
        let applied = match self.readers.get_mut(*index).filter(|_| table.is_started) {
            Some(_) if seen.key.is_some() && table.key.is_empty() => {
                Err("it has a key, and the table's earlier records had none".into())
            }
            Some(_) if seen.key.is_none() && has_record_key => Err(NO_KEY.into()),
            Some(_) if seen.is_incremental && table.key.is_empty() => Err(UNMERGEABLE.into()),
            Some(reader) => reader.read(&record.message, seen, |rows| change.apply(rows)),
            None if seen.action == Action::Tombstone => Ok(Some(())),
            None => Ok(None),
        };
        if seen.is_ours && record.message.headers.get(AMID_COPY).is_some() && table.is_started {
            self.outbox.overlap_copy(*index);
        }
        match applied.and_then(|applied| {
            applied.map_or_else(
                || table.learn(&record.message, seen, options).map(|()| Next::Resurvey),
                |()| Ok(Next::GoOn),
            )
        }) {
            Ok(Next::Resurvey) => {
                self.keep_lesson(lane);
                return Ok(Next::Resurvey);
            }
            Ok(Next::GoOn) => self.pass(lane, false),
            Err(reason) => self.reject(lane, &reason)?,
        }
        self.detail.count += 1;
        Ok(Next::GoOn)
    }

    pub fn delete(&mut self, Move { table, old }: Move) {
        self.outbox.push(table, Op::Delete, Version { commit: self.detail.count, ..Version::default() }, &old);
    }

    async fn truncate(&mut self, lanes: &Range<usize>, lane: usize) -> Result<()> {
        let (seen, index) = self.head(lane)?;
        let (table, time) = (&self.detail.tables[index], seen.time());
        if lanes.len() > 1 && Some(seen.order) < table.course.latest {
            return Err(Error::stop(
                format!(
                    "{} is emptied at {}, and later changes from another partition are applied already",
                    table.name,
                    self.lanes.locate(lane, self.lanes.next_offset(lane))
                ),
                format!(
                    "run `logwake drop --yes` on this pipeline and then run it with --set target.existing=replace, or \
                     leave the table out with the pattern {}; a topic of one partition never has this",
                    TablePatterns::excluding(&table.name)
                ),
            ));
        }
        for state in &mut self.detail.lanes[lanes.clone()] {
            let mark = state.marks.entry(index).or_default();
            (mark.floor, mark.replay) = (state.next, None);
        }
        // Between the last record's version and the next one's.
        self.outbox.truncate(index, Version { commit: self.detail.count, ordinal: 1, generation: 0 }, time).await
    }
}

pub fn headless() -> Error {
    Error::unexpected("a partition's next record was not loaded")
}
