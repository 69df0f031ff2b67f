//! Tells a record that its writer sent again from one that is new.
//!
//! A position alone would not do. A new server's are lower, several changes share one, and a writer
//! that failed may send a record that never arrived among those that did. So a position only raises
//! the suspicion, and a record is dropped only if its topic is found to hold it already.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::reader::{Reading, headless};
use crate::error::Result;
use crate::format::debezium::{Action, Glance, LogPlace};
use crate::queue::glance::glance;
use crate::queue::lanes::Lanes;
use crate::queue::subscriber::Subscriber;
use crate::queue::transport::Start;

const FIRST_WINDOW: i64 = 1024;
/// Bounds the memory that the fingerprints take.
const LONGEST_WINDOW: i64 = 2 << 20;
/// A file that mixes partitions goes back all the time, with no replay.
const MOST_VAIN_SEARCHES: u32 = 16;
/// By how much commit times may be out of order, in milliseconds.
const DISORDER: i64 = 1000;

/// A table's last change in one partition.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    place: LogPlace,
    order: (i64, u64),
    run: u64,
    /// Of the logwake publisher that wrote to it last.
    epoch: u64,
    latest_commit: i64,
    /// What the records before this offset did was undone, so their replays must be applied.
    pub floor: i64,
    /// Each lane's offset when a replay that may still go on began.
    pub replay: Option<Vec<i64>>,
}

impl Mark {
    /// Whether a publisher wrote it after its successor had begun.
    fn is_superseded(&self, glance: &Glance) -> bool {
        glance.is_ours && glance.run < self.epoch
    }

    /// Whether the change could be one that came before.
    fn may_cover(&self, glance: &Glance) -> bool {
        matches!(glance.action, Action::Insert | Action::Update | Action::Delete)
            && glance.place.minor.is_some()
            && glance.place.time <= self.latest_commit
    }

    fn is_gone_back_from(&self, glance: &Glance) -> bool {
        let (own, other) = (&self.place, &glance.place);
        let is_precise = glance.is_ours || glance.order.0 % 1_000_000 != 0;
        // Rows that Postgres inserts at once share their place.
        let is_repeated = (own.major, own.transaction, own.minor) == (other.major, other.transaction, other.minor)
            && other.row <= own.row
            && !(glance.is_moving && glance.action == Action::Insert)
            && (glance.is_mysql || glance.action != Action::Insert);
        glance.run != self.run
            || other.precedes(own)
            || is_precise && glance.order <= self.order
            || glance.run == 0 && is_repeated
    }

    fn pass(&mut self, glance: &Glance) {
        if !self.may_cover(glance) {
            self.replay = None;
        }
        self.epoch = if glance.is_ours { self.epoch.max(glance.run) } else { self.epoch };
        if glance.action != Action::Read {
            (self.place, self.order, self.run) = (glance.place, glance.order, glance.run);
            self.latest_commit = self.latest_commit.max(glance.place.time);
        }
    }
}

/// How often each of a table's changes came before a replay began, less how often since.
pub struct Earlier {
    began: Vec<i64>,
    counts: HashMap<u64, i32>,
}

impl Reading {
    /// The lanes that an earlier copy of the head may be in, of which the first has the mark. Debezium spreads
    /// records with no key over all of a topic's partitions.
    fn scope(&self, lane: usize, table: usize) -> Range<usize> {
        if self.detail.tables[table].key.is_empty() { self.siblings[lane].clone() } else { lane..lane + 1 }
    }

    /// Whether the lane's head repeats what was applied, or was overtaken by a truncate.
    pub async fn is_replay(&mut self, lane: usize) -> Result<bool> {
        let ((seen, index), record) = self.heads[lane].as_ref().zip(self.lanes.head(lane)).ok_or_else(headless)?;
        let (index, scope) = (*index, self.scope(lane, *index));
        let is_overtaken = self.detail.tables[index].course.truncate.is_some_and(|(place, order)| match seen.action {
            Action::Tombstone => false,
            Action::Truncate => seen.order == order && seen.place == place || seen.is_ours && seen.order < order,
            Action::Read if seen.order.0 != 0 && seen.order < order => true,
            _ => seen.place.precedes(&place) || seen.is_ours && seen.order < order,
        });
        let Some(mark) = self.detail.lanes[scope.start].marks.get(&index).filter(|_| !is_overtaken) else {
            return Ok(is_overtaken);
        };
        if mark.is_superseded(seen) || !mark.may_cover(seen) {
            return Ok(mark.is_superseded(seen));
        }
        let began = match &mark.replay {
            _ if mark.is_gone_back_from(seen) && self.vain_searches < MOST_VAIN_SEARCHES => {
                self.detail.lanes[scope.clone()].iter().map(|lane| lane.next).collect()
            }
            Some(began) => began.clone(),
            None => return Ok(false),
        };
        let (fingerprint, time) = (seen.fingerprint(&record.message), seen.place.time);
        self.detail.lanes[scope.start].marks.entry(index).or_default().replay = Some(began.clone());
        if self.earlier.get(&(scope.start, index)).is_none_or(|earlier| earlier.began != began) {
            let earlier = self.search(scope.clone(), index, began, time).await?;
            let is_vain = !earlier.counts.contains_key(&fingerprint) && !self.subscriber.options.dial.is_endless();
            self.vain_searches += u32::from(is_vain);
            if is_vain && self.vain_searches == MOST_VAIN_SEARCHES {
                tracing::warn!("the records are not in their log's order, so a replay among them is applied again");
            }
            self.earlier.insert((scope.start, index), earlier);
        }
        Ok(self.earlier[&(scope.start, index)].counts.get(&fingerprint).is_some_and(|&count| count > 0))
    }

    /// Moves past the lane's head.
    pub fn pass(&mut self, lane: usize, is_replay: bool) {
        let Some(((seen, index), record)) = self.heads[lane].take().zip(self.lanes.head(lane)) else { return };
        let holder = self.scope(lane, index).start;
        let (table, mark) = (&mut self.detail.tables[index], self.detail.lanes[holder].marks.entry(index).or_default());
        if seen.action == Action::Tombstone {
            (mark.floor, mark.replay) = (record.offset, None);
        } else if !mark.is_superseded(&seen) {
            mark.pass(&seen);
        }
        // After a change that never arrived before, the ones that follow it are applied again.
        if !is_replay && !table.key.is_empty() {
            mark.replay = None;
        }
        match self.earlier.get_mut(&(holder, index)) {
            Some(_) if mark.is_superseded(&seen) => {}
            Some(earlier) if mark.replay.is_some() => {
                *earlier.counts.entry(seen.fingerprint(&record.message)).or_default() -= 1
            }
            Some(_) => drop(self.earlier.remove(&(holder, index))),
            None => {}
        }
        if !is_replay {
            table.course.latest = table.course.latest.max(Some(seen.order));
            table.course.snapshot = match seen.action {
                Action::Read => Some((seen.place.major, seen.place.minor)),
                // Another partition may yet give rows of it, which are known by their place.
                _ => table.course.snapshot.filter(|place| place.1.is_some()),
            };
            self.outbox.position.as_of = Some(if seen.place.time > 0 { seen.place.time } else { record.time });
        }
        self.advance(lane, seen.action == Action::Delete);
    }

    /// Reads each lane back from where it stands, as far as commits of this time.
    async fn search(&mut self, scope: Range<usize>, table: usize, began: Vec<i64>, time: i64) -> Result<Earlier> {
        let Subscriber { queue, options, group, .. } = &self.subscriber;
        let (mut by_run, mut since) = (HashMap::<_, i32>::new(), Vec::new());
        for (place, lane) in self.detail.lanes[scope].iter().enumerate() {
            let first = queue.offsets(std::slice::from_ref(&lane.partition), &Start::Earliest).await?[0];
            let floor = lane.marks.get(&table).map_or(0, |mark| mark.floor).max(lane.start).max(first);
            let (began, mut window, mut until) = (began.get(place).copied().unwrap_or(0), FIRST_WINDOW, lane.next);
            while until > floor && window <= LONGEST_WINDOW {
                let (from, mut is_far_enough, mut epoch) = (floor.max(began - window), false, 0);
                let mut lanes = Lanes::new(queue.clone(), group)?;
                lanes.add(lane.partition.clone(), from)?;
                while lanes.head_before(0, until).await?.is_some() {
                    let Some(record) = lanes.pop(0) else { break };
                    let topic = record.topic.as_ref().unwrap_or(&lane.partition.topic);
                    let seen = glance(&mut self.decoder, options.registry.as_ref(), topic, &record.message).await?;
                    let Some(seen) = seen.ok().filter(|seen| seen.action != Action::Read) else { continue };
                    epoch = if seen.is_ours { epoch.max(seen.run) } else { epoch };
                    if seen.table.as_ref() != Some(&self.detail.tables[table].name) || seen.is_ours && seen.run < epoch
                    {
                        continue;
                    }
                    is_far_enough |= seen.place.time < time.saturating_sub(DISORDER);
                    match seen.fingerprint(&record.message) {
                        print if record.offset < began => *by_run.entry((print, seen.run)).or_default() += 1,
                        print => since.push(print),
                    }
                }
                (until, window) = (if is_far_enough { floor } else { from }, window * 2);
            }
        }
        // A run that repeated another's changes added none.
        let mut counts = HashMap::<_, i32>::new();
        for ((print, _), count) in by_run {
            counts.entry(print).and_modify(|most| *most = count.max(*most)).or_insert(count);
        }
        since.into_iter().for_each(|print| *counts.entry(print).or_default() -= 1);
        Ok(Earlier { began, counts })
    }
}
