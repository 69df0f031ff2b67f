//! Remembers the files that were read, in 32 bytes each.
//!
//! A file has a mark of its own while it is read. Now and then all those marks are folded into the one mark of the ledger,
//! which is given before they are ended. Where a checkpoint has both, the file's own counts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::rows::{Witness, delivery};
use crate::change::{Lane, Position};
use crate::error::{Error, Result};
use crate::queue::carrier::{Content, Delivery, LEDGER, Marks};
use crate::sql::digest;

const FORMAT: u32 = 1;
/// It is folded after so many files, or such a share of all.
const FOLD_AFTER: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub witness: Witness,
    /// A digest of the revision that was read to its end, and of the settings.
    pub revision: Option<u64>,
}

#[derive(Default)]
pub struct Ledger {
    /// By the digest of a file's address.
    records: BTreeMap<u64, Record>,
    /// The files that may have marks of their own.
    marked: BTreeSet<String>,
    absent_since: HashMap<u64, Instant>,
    has_changed: bool,
}

impl Ledger {
    pub fn new(mut marks: Marks) -> Result<Self> {
        let mut ledger = Self::default();
        if let Some(text) = marks.remove(LEDGER).and_then(|mark| mark.text) {
            let (format, packed) = text.split_once(' ').unwrap_or_default();
            match format.parse().map_err(Error::damaged_checkpoint)? {
                FORMAT => {}
                found => return Err(Error::newer_format("the list of the files that were read", found, FORMAT)),
            }
            let bytes = BASE64_STANDARD.decode(packed).map_err(Error::damaged_checkpoint)?;
            for words in bytes.as_chunks::<8>().0.as_chunks::<4>().0 {
                let [name, count, sum, revision] = words.map(u64::from_be_bytes);
                let revision = Some(revision).filter(|&revision| revision != 0);
                ledger.records.insert(name, Record { witness: (count.cast_signed(), sum), revision });
            }
        }
        for (name, mark) in marks {
            ledger.put(name, Record { witness: mark.witness.unwrap_or_default(), revision: None });
        }
        Ok(ledger)
    }

    pub fn get(&self, name: &str) -> Option<Record> {
        self.records.get(&digest(&[name])).copied()
    }

    pub fn put(&mut self, name: String, record: Record) {
        self.records.insert(digest(&[&name]), record);
        self.marked.insert(name);
        self.has_changed = true;
    }

    /// Forgets each other file, once it has been absent for so long.
    pub fn keep_only<'a>(&mut self, names: impl Iterator<Item = &'a str>, grace: Duration) {
        let (kept, before) = (HashSet::<u64>::from_iter(names.map(|name| digest(&[name]))), self.records.len());
        let absent = &mut self.absent_since;
        self.records.retain(|name, _| {
            kept.contains(name) || absent.entry(*name).or_insert_with(Instant::now).elapsed() < grace
        });
        absent.retain(|name, _| !kept.contains(name) && self.records.contains_key(name));
        self.has_changed |= self.records.len() < before;
    }

    pub fn is_due(&self) -> bool {
        self.marked.len() >= FOLD_AFTER.max(self.records.len() / FOLD_AFTER)
    }

    /// Comes between two files.
    pub fn fold(&mut self) -> Vec<Delivery> {
        if !std::mem::take(&mut self.has_changed) {
            return Vec::new();
        }
        let words = self.records.iter().flat_map(|(&name, &Record { witness: (count, sum), revision })| {
            [name, count.cast_unsigned(), sum, revision.unwrap_or(0)]
        });
        let text = format!("{FORMAT} {}", BASE64_STANDARD.encode(Vec::from_iter(words.flat_map(u64::to_be_bytes))));
        let lane = |name| Arc::new(Lane { topic: String::new(), name, unit: "file" });
        let position = Position { number: self.records.len() as i64, text: Some(text), witness: None };
        let marked = std::mem::take(&mut self.marked).into_iter();
        let ends = marked.map(|name| delivery(lane(name), Position::default(), Content::End));
        [delivery(lane(LEDGER.to_owned()), position, Content::Mark)].into_iter().chain(ends).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_absent_for_a_moment_is_not_forgotten() {
        let mut ledger = Ledger::default();
        ledger.put("/a".to_owned(), Record { witness: (1, 1), revision: None });
        ledger.keep_only(["/b"].into_iter(), Duration::MAX);
        assert!(ledger.get("/a").is_some());
        ledger.keep_only(["/b"].into_iter(), Duration::ZERO);
        assert!(ledger.get("/a").is_none());
    }

    #[test]
    fn a_checkpoint_at_any_step_of_a_fold_knows_each_file() {
        let own = Position { witness: Some((7, 70)), ..Position::default() };
        let mut marks = Marks::from([("/a".to_owned(), own)]);
        let mut ledger = Ledger::new(marks.clone()).unwrap();
        let other = Record { witness: (1, u64::MAX), revision: Some(5) };
        ledger.put("/b".to_owned(), other);
        for Delivery { place, content, .. } in ledger.fold() {
            match content {
                Content::End => marks.remove(&place.lane.name),
                _ => marks.insert(place.lane.name.clone(), place.position),
            };
            let stored = Ledger::new(marks.clone()).unwrap();
            assert_eq!(stored.get("/a"), Some(Record { witness: (7, 70), revision: None }));
            assert_eq!((stored.get("/b"), stored.get("/c")), (Some(other), None));
        }
        assert!(marks.len() == 1 && ledger.fold().is_empty());
        marks.get_mut(LEDGER).unwrap().text = Some("2 x".to_owned());
        assert!(Ledger::new(marks).err().unwrap().cause.contains("has format 2"));
    }
}
