//! Takes the changes of a transaction into their tables' batches.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use tracing::warn;

use super::pgoutput::Change;
use super::{Stream, reread};
use crate::change::{BatchBuilder, Event};
use crate::client::postgres::cell::Cell;
use crate::error::Result;
use crate::pipeline::Wants;
use crate::source::Next;
use crate::source::course::Turn;
use crate::source::postgres::reader::Reading;
use crate::source::postgres::{Lsn, slot};
use crate::source::state::Step;

const BATCH_BYTES: usize = 6 << 20;

impl Stream {
    pub(super) async fn change(
        &mut self,
        reading: &mut Reading,
        at: Lsn,
        relation: u32,
        mut change: Change<'_>,
    ) -> Result<Next> {
        let transaction = self.next_in_transaction()?;
        let Some(route) = self.routes.get(&relation).ok_or_else(|| self.unreadable())? else { return Ok(Next::GoOn) };
        let (index, commit) = (route.table, Lsn(transaction.version.commit));
        let state = &reading.ledger.state.detail().tables[index];
        if !state.takes(commit) {
            return Ok(Next::GoOn);
        }
        let (table, is_behind) = (&reading.catalog.tables[index], reading.catalog.courses[index].turn.is_some());
        if !route.fits(&change) || is_behind && !route.knows_labels(&table.schema, &change) {
            if is_behind && self.sent_up_to < commit {
                return self.turn_before(reading, index, commit).await;
            }
            return Ok(self.recopy(
                reading,
                index,
                "the log has changes that were made under other columns or another key",
            ));
        }
        if !change.is_update && change.new.as_ref().is_some_and(|row| row.contains(&Cell::Unchanged)) {
            return Ok(self.recopy(
                reading,
                index,
                "a row entered the publication's filter, and the log lacks its large values",
            ));
        }
        let reread;
        route.complete(&mut change);
        let is_move = route.moves_row(&change);
        let lacks_origin = is_move && commit < state.read_until;
        let (mut wanted, mut is_gone) = (Vec::new(), false);
        if let Some(row) = change.new.as_ref().filter(|row| row.contains(&Cell::Unchanged)) {
            let demands = reading.ledger.outlet.shaper.demands(&table.schema.name);
            let is_needed =
                |column: &usize| lacks_origin || demands.is_some_and(|demands| demands.cells.contains(column));
            wanted
                .extend((0..row.len()).filter(|&column| row[route.place(column)] == Cell::Unchanged).filter(is_needed));
        }
        if let Some(row) = change.new.as_mut().filter(|_| !wanted.is_empty()) {
            if is_behind {
                return Ok(self.recopy(
                    reading,
                    index,
                    "large values must be read at the source, whose columns have changed",
                ));
            }
            reread = reread::cells(&reading.server, table, route, row, &wanted, transaction.id).await?;
            is_gone = reread.is_none();
            for (&column, text) in wanted.iter().zip(reread.iter().flatten()) {
                row[route.place(column)] = text.as_ref().map_or(Cell::Null, |text| Cell::Text(text.as_bytes()));
            }
            // Its deletion or its move is yet to come. Until then, the target keeps what cells it can.
            let demands = reading.ledger.outlet.shaper.demands(&table.schema.name);
            let is_input = |column| demands.is_some_and(|demands| demands.inputs.contains(column));
            for &column in wanted.iter().filter(|&column| is_gone && (is_move || is_input(column))) {
                row[route.place(column)] = Cell::Null;
            }
            if lacks_origin {
                reading.ledger.state.edit().tables[index].read_until = slot::horizon(&reading.server.client).await?;
            }
        }
        let batch = self.batches[index].get_or_insert_with(|| BatchBuilder::new(table.schema.clone()));
        // Before it was dropped, a table may have been changed in ways that nothing tells of any more.
        batch.overlaps_copy |= is_gone || reading.catalog.courses[index].turn == Some(Turn::Drop);
        route
            .push(&change, transaction.version, batch)
            .map_err(|error| error.context(format_args!("in the commit at {commit}")).of_table(&table.schema.name))?;
        if reading.ledger.outlet.wants == Wants::History {
            batch.stamp(transaction.stamp(at));
        }
        self.batched_bytes += batch.growth();
        self.uncommitted_since.get_or_insert_with(Instant::now);
        if self.batched_bytes >= BATCH_BYTES {
            self.feed.gauges.is_behind.store(true, Relaxed);
            self.sent_up_to = commit;
            self.send_batches(reading).await?;
        }
        Ok(Next::GoOn)
    }

    /// The transaction that commits here has the first row of the table's next shape, and none of it has been sent.
    async fn turn_before(&mut self, reading: &mut Reading, index: usize, commit: Lsn) -> Result<Next> {
        for batch in self.batches.iter_mut().filter_map(Option::take) {
            let batch = batch.finish()?;
            let earlier = batch.versions.partition_point(|version| version.commit < commit.0);
            reading.ledger.outlet.send(Event::Rows(batch.select(&Vec::from_iter(0..earlier))?)).await?;
        }
        (reading.ledger.state.position.at, reading.ledger.state.position.as_of) =
            (Some(self.position.0), self.position.1);
        let turns = reading.catalog.courses[index].turn.clone().map(|turn| (index, turn));
        reading.ledger.turn(Vec::from_iter(turns)).await.map(|()| Next::Resurvey)
    }

    pub(super) async fn truncate(&mut self, reading: &mut Reading, at: Lsn, relations: &[u32]) -> Result<()> {
        let transaction = self.next_in_transaction()?;
        let commit = Lsn(transaction.version.commit);
        let mut tables = BTreeSet::new();
        for relation in relations {
            tables
                .extend(self.routes.get(relation).ok_or_else(|| self.unreadable())?.as_ref().map(|route| route.table));
        }
        for index in tables {
            let table = &reading.ledger.state.detail().tables[index];
            let print = &table.fingerprint;
            if !table.takes(commit) {
                continue;
            }
            if relations.contains(&print.oid) || print.leaves.iter().all(|leaf| relations.contains(&leaf.oid)) {
                if let Some(batch) =
                    self.batches[index].take().filter(|_| reading.ledger.outlet.wants == Wants::History)
                {
                    reading.ledger.outlet.send(Event::Rows(batch.finish()?)).await?;
                }
                self.uncommitted_since.get_or_insert_with(Instant::now);
                self.sent_up_to = commit;
                let event = Event::Truncate(table.name.clone(), transaction.version, transaction.stamp(at));
                reading.ledger.outlet.send(event).await?;
            } else {
                let _ = self.recopy(reading, index, "some of its partitions were truncated");
            }
        }
        Ok(())
    }

    /// Takes effect with the commit point that ends this transaction.
    fn recopy(&mut self, reading: &mut Reading, index: usize, why: &str) -> Next {
        let table = &mut reading.ledger.state.edit().tables[index];
        warn!("copying {} again: {why}", table.name);
        (table.step, self.needs_copy) = (Step::Waiting, true);
        Next::GoOn
    }

    pub(super) async fn send_batches(&mut self, reading: &Reading) -> Result<()> {
        for batch in self.batches.iter_mut().filter_map(Option::take) {
            reading.ledger.outlet.send(Event::Rows(batch.finish()?)).await?;
        }
        self.batched_bytes = 0;
        Ok(())
    }
}
