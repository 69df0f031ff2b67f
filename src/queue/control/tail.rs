//! Reads the control topic's records that count, and splits those that are too large for one message.

use std::sync::Arc;
use std::time::Duration;

use super::{ControlRecord, FORMAT, Ledger, Note, Place, Published, now};
use crate::change::read_numbered;
use crate::error::{Error, Result};
use crate::format::Message;
use crate::queue::lanes::Lanes;
use crate::queue::transport::{Partition, Queue, Record, Start};

/// Holds an epoch, a part's index and the count of parts.
const PART: &str = "logwake.part";
/// Within every broker's default limit.
const PART_BYTES: usize = 200_000;
const FIRST_WINDOW: i64 = 2048;

pub fn messages(epoch: u64, note: Note) -> Result<Vec<Message>> {
    let json =
        serde_json::to_vec(&ControlRecord { format: FORMAT, epoch, time: now(), note }).map_err(Error::unexpected)?;
    let count = json.len().div_ceil(PART_BYTES);
    let message = |(index, part): (usize, &[u8])| {
        let mut message = Message { value: Some(part.to_vec()), ..Message::default() };
        if count > 1 {
            message.headers.push(PART, format!("{epoch}.{index}.{count}").as_bytes());
        }
        message
    };
    Ok(json.chunks(PART_BYTES).enumerate().map(message).collect())
}

/// The first parts of a record.
struct Begun {
    offset: i64,
    epoch: u64,
    parts: u64,
    json: Vec<u8>,
}

pub struct Tail {
    lanes: Lanes,
    partition: Partition,
    /// Unknown while a recap is sought, and then every record counts.
    epoch: Option<u64>,
    begun: Option<Begun>,
    /// Of all that was read since the last recap, and of that recap.
    pub bytes: (usize, usize),
}

impl Tail {
    /// Also gives what the topic adds up to now.
    pub async fn open(queue: Arc<dyn Queue>, partition: Partition, group: &str) -> Result<(Self, Ledger)> {
        let mut tail = Self { lanes: Lanes::new(queue, group)?, partition, epoch: None, begun: None, bytes: (0, 0) };
        let (first, end) = (tail.offset(&Start::Earliest).await?, tail.offset(&Start::Latest).await?);
        let (mut window, mut recap) = (FIRST_WINDOW, None);
        tail.lanes.add(tail.partition.clone(), first.max(end - window))?;
        while recap.is_none() && first.max(end - window) > 0 {
            while let Some((_, record)) = tail.next_before(end).await? {
                match record.note {
                    Note::Recap(ledger) if ledger.place.offset >= first => recap = Some(*ledger),
                    _ => {}
                }
            }
            if recap.is_none() && end - window <= first {
                return Err(Error::stop(
                    format!("the publisher's checkpoint in topic {} has expired", tail.partition.topic),
                    "delete that topic, remove the pipeline's slot with `logwake drop SOURCE --slot NAME --yes`, and \
                     run the publisher with --set target.existing=replace",
                ));
            }
            if recap.is_none() {
                window *= 8;
                tail.restart(first.max(end - window))?;
            }
        }
        let mut ledger = recap.unwrap_or_default();
        tail.seek(ledger.place)?;
        tail.read_into(&mut ledger, end).await?;
        Ok((tail, ledger))
    }

    pub fn seek(&mut self, place: Place) -> Result<()> {
        (self.epoch, self.begun) = (Some(place.epoch), None);
        if self.lanes.next_offset(0) == place.offset { Ok(()) } else { self.restart(place.offset) }
    }

    fn restart(&mut self, offset: i64) -> Result<()> {
        self.lanes.clear()?;
        self.lanes.add(self.partition.clone(), offset).map(drop)
    }

    pub async fn offset(&mut self, at: &Start) -> Result<i64> {
        Ok(self.lanes.queue.clone().offsets(std::slice::from_ref(&self.partition), at).await?[0])
    }

    /// Past every record that was given.
    pub fn place(&self) -> Place {
        let offset = self.begun.as_ref().map_or(self.lanes.next_offset(0), |begun| begun.offset);
        Place { offset, epoch: self.epoch.unwrap_or(0) }
    }

    pub async fn read_into(&mut self, ledger: &mut Ledger, end: i64) -> Result<()> {
        self.read_finding(ledger, end, |_| false).await.map(drop)
    }

    /// Also says whether a record that counts was the one sought.
    pub async fn read_finding(
        &mut self,
        ledger: &mut Ledger,
        end: i64,
        is_sought: impl Fn(&ControlRecord) -> bool,
    ) -> Result<bool> {
        let mut is_found = false;
        while let Some((place, record)) = self.next_before(end).await? {
            is_found |= is_sought(&record);
            ledger.add(place, record);
        }
        ledger.place = self.place();
        Ok(is_found)
    }

    /// Gives a record with the place before it.
    pub async fn next_before(&mut self, end: i64) -> Result<Option<(Place, ControlRecord)>> {
        while self.lanes.head_before(0, end).await?.is_some() {
            if let Some(taken) = self.take()? {
                return Ok(Some(taken));
            }
        }
        Ok(None)
    }

    pub async fn next_within(&mut self, wait: Duration) -> Result<Option<(Place, ControlRecord)>> {
        if self.lanes.head(0).is_none() {
            self.lanes.poll(wait).await?;
        }
        while self.lanes.head(0).is_some() {
            if let Some(taken) = self.take()? {
                return Ok(Some(taken));
            }
        }
        Ok(None)
    }

    fn take(&mut self) -> Result<Option<(Place, ControlRecord)>> {
        let Some((offset, json)) = self.lanes.pop(0).and_then(|record| self.join(record)) else { return Ok(None) };
        let record = self.parse(offset, &json)?;
        let place = Place { offset, epoch: self.epoch.unwrap_or(0) };
        match (&record.note, self.epoch) {
            (_, None) | (Note::Resync(_), _) => {}
            (Note::Claim { after, .. }, Some(current)) if *after == current => {
                (self.epoch, self.begun) = (Some(record.epoch), None)
            }
            (Note::Claim { .. }, _) => return Ok(None),
            (_, Some(current)) if record.epoch != current => return Ok(None),
            (Note::Recap(_), _) => self.bytes = (0, json.len()),
            _ => self.bytes.0 += json.len(),
        }
        Ok(Some((place, record)))
    }

    /// Gives a whole record's JSON, and the offset of its first part.
    fn join(&mut self, Record { offset, message, .. }: Record) -> Option<(i64, Vec<u8>)> {
        let json = message.value.unwrap_or_default();
        let part = message.headers.get(PART).and_then(|text| {
            let mut numbers = str::from_utf8(text).ok()?.split('.').map(|number| number.parse::<u64>().ok());
            Some((numbers.next()??, numbers.next()??, numbers.next()??))
        });
        let Some((epoch, index, count)) = part else { return Some((offset, json)) };
        if index == 0 && self.epoch.is_none_or(|current| current == epoch) {
            self.begun = Some(Begun { offset, epoch, parts: 0, json: Vec::new() });
        }
        let begun = self.begun.as_mut().filter(|begun| (begun.epoch, begun.parts) == (epoch, index))?;
        begun.json.extend(json);
        begun.parts += 1;
        self.begun.take_if(|begun| begun.parts == count).map(|begun| (begun.offset, begun.json))
    }

    fn parse(&self, offset: i64, json: &[u8]) -> Result<ControlRecord> {
        let place = format!("the record at {}", self.lanes.locate(0, offset));
        let foreign = || {
            Error::stop(
                format!("{place} is not one of logwake's control records"),
                "let nothing else write to that topic; delete it, and run the publisher with --set target.existing=replace",
            )
        };
        let json = str::from_utf8(json).map_err(|_| foreign())?;
        let record: ControlRecord = read_numbered(json, &place, FORMAT, |_| foreign())?;
        let fits_key = |table: &Published| table.schema.key.iter().all(|&index| index < table.schema.columns.len());
        let is_sound = match &record.note {
            Note::Tables(tables) => tables.iter().all(fits_key),
            Note::Recap(ledger) => {
                ledger.tables.iter().chain(ledger.retired.iter().map(|retired| &retired.table)).all(fits_key)
            }
            _ => true,
        };
        if is_sound { Ok(record) } else { Err(foreign()) }
    }
}
