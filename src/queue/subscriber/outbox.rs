//! Gathers rows into batches, sends commit points, and shows the consumer group what has become durable.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::{Detail, FORMAT, Position};
use crate::change::{BatchBuilder, Checkpoint, Event, Op, Share, Stamp, TableSchema, Version};
use crate::error::{Error, Result};
use crate::format::debezium::Row;
use crate::pipeline::{Outlet, Wants};
use crate::queue::dead_letters::DeadLetters;
use crate::queue::lanes::Lanes;

const BATCH_BYTES: usize = 6 << 20;
/// The longest that rows wait for more to join them, under a backlog.
const LINGER: Duration = Duration::from_secs(2);
const REPORT_EVERY: Duration = Duration::from_secs(1);

pub struct Outbox {
    pub outlet: Outlet,
    pub position: Position,
    pub dead_letters: DeadLetters,
    /// When the next rows were committed at their source, in microseconds since 1970.
    pub time: i64,
    tables: Vec<Arc<TableSchema>>,
    /// For each shape that is not its table's last, that one.
    later: Vec<(Arc<TableSchema>, Arc<TableSchema>)>,
    /// Each with whether it holds a copy's rows.
    building: Vec<Option<(BatchBuilder, bool)>>,
    built: Vec<BatchBuilder>,
    bytes: usize,
    /// When the first event since the last commit point came, and whether a batch has gone out since.
    uncommitted: Option<(Instant, bool)>,
    last: Option<Checkpoint>,
    rendered: Option<(Detail, Arc<str>)>,
    /// Each lane's offset, by the sequence of a checkpoint.
    unreported: VecDeque<(u64, Vec<i64>)>,
    reported_at: Instant,
}

impl Outbox {
    pub fn new(outlet: Outlet, position: Position, tables: Vec<Arc<TableSchema>>, dead_letters: DeadLetters) -> Self {
        Self {
            outlet,
            position,
            dead_letters,
            building: tables.iter().map(|_| None).collect(),
            time: 0,
            tables,
            later: Vec::new(),
            built: Vec::new(),
            bytes: 0,
            uncommitted: None,
            last: None,
            rendered: None,
            unreported: VecDeque::new(),
            reported_at: Instant::now(),
        }
    }

    /// Gives the index for rows of an earlier shape of a table.
    pub fn add_earlier(&mut self, table: usize, earlier: Arc<TableSchema>) -> usize {
        self.later.push((earlier.clone(), self.tables[table].clone()));
        self.tables.push(earlier);
        self.building.push(None);
        self.tables.len() - 1
    }

    pub fn push(&mut self, table: usize, op: Op, version: Version, row: &Row<'_>) {
        let (building, is_copy) = (&mut self.building[table], op == Op::Read);
        self.built.extend(building.take_if(|(_, holds_copy)| *holds_copy != is_copy).map(|(batch, _)| batch));
        let (batch, _) = building.get_or_insert_with(|| (BatchBuilder::new(self.tables[table].clone()), is_copy));
        self.bytes += row.push(op, version, batch);
        if self.outlet.wants == Wants::History && !is_copy {
            batch.stamp(Stamp { time: self.time, ..Stamp::default() });
        }
        self.touch();
    }

    /// Says so of the row that was pushed last.
    pub fn overlap_copy(&mut self, table: usize) {
        self.building[table].iter_mut().for_each(|(batch, _)| batch.overlaps_copy = true);
    }

    /// Something has happened that a commit point should follow.
    pub fn touch(&mut self) {
        self.uncommitted.get_or_insert_with(|| (Instant::now(), false));
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }

    pub fn is_touched(&self) -> bool {
        self.uncommitted.is_some()
    }

    pub fn is_ripe(&self) -> bool {
        self.is_full() || self.uncommitted.is_some_and(|(since, has_sent)| has_sent || since.elapsed() >= LINGER)
    }

    /// Never between the two rows of an update.
    pub async fn send_rows(&mut self) -> Result<()> {
        let batches: Vec<_> = self
            .built
            .drain(..)
            .chain(self.building.iter_mut().filter_map(|building| Some(building.take()?.0)))
            .collect();
        self.uncommitted.iter_mut().for_each(|(_, has_sent)| *has_sent |= self.bytes >= BATCH_BYTES);
        self.bytes = 0;
        for batch in batches {
            let mut batch = batch.finish()?;
            if let Some((_, later)) = self.later.iter().find(|(earlier, _)| Arc::ptr_eq(earlier, &batch.schema)) {
                batch = batch.brought_to(later)?;
            }
            self.outlet.send(Event::Rows(batch)).await?;
        }
        Ok(())
    }

    pub async fn send(&mut self, event: Event) -> Result<()> {
        self.send_rows().await?;
        self.touch();
        self.outlet.send(event).await
    }

    pub async fn truncate(&mut self, table: usize, version: Version, time: i64) -> Result<()> {
        self.send(Event::Truncate(self.tables[table].name.clone(), version, Stamp { time, ..Stamp::default() })).await
    }

    /// Takes where each lane will go on from.
    pub async fn commit(&mut self, detail: Detail, offsets: Vec<i64>) -> Result<()> {
        if self.rendered.as_ref().is_none_or(|(last, _)| *last != detail) {
            let json = serde_json::to_string(&detail).map_err(Error::unexpected)?;
            self.rendered = Some((detail, json.into()));
        }
        self.commit_shares(Vec::new(), offsets).await
    }

    pub async fn commit_shares(&mut self, shares: Vec<Share>, offsets: Vec<i64>) -> Result<()> {
        self.send_rows().await?;
        self.dead_letters.sync().await?;
        (self.position.format, self.position.sequence) = (FORMAT, self.position.sequence + 1);
        let position = serde_json::to_string(&self.position).map_err(Error::unexpected)?;
        let checkpoint = Checkpoint {
            position,
            detail: self.rendered.as_ref().map(|(_, json)| json.clone()).unwrap_or_default(),
            shares,
        };
        (self.last, self.uncommitted) = (Some(checkpoint.clone()), None);
        self.unreported.push_back((self.position.sequence, offsets));
        self.outlet.send(Event::Commit(checkpoint)).await
    }

    pub fn report(&mut self, lanes: &mut Lanes) -> Result<()> {
        if self.unreported.is_empty() || self.reported_at.elapsed() < REPORT_EVERY {
            return Ok(());
        }
        self.reported_at = Instant::now();
        let durable = self.outlet.receipts().latest().as_ref().map(Position::read).transpose()?.unwrap_or_default();
        let count = self.unreported.iter().take_while(|(sequence, _)| *sequence <= durable.sequence).count();
        if let Some((_, offsets)) = self.unreported.drain(..count).next_back() {
            lanes.consumer.report(&offsets);
        }
        Ok(())
    }

    /// Waits until the last commit point is durable.
    pub async fn finish(&mut self, lanes: &mut Lanes) -> Result<()> {
        if let (Some(checkpoint), Some((_, offsets))) = (&self.last, self.unreported.pop_back()) {
            self.outlet.receipts().reach(checkpoint).await?;
            lanes.consumer.close(&offsets).await;
        }
        Ok(())
    }
}
