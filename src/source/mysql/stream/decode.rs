//! Turns a committed transaction's row events into batches.

use mysql_async::Row;

use super::assembler::Transaction;
use super::route::{Change, Route};
use crate::change::{BatchBuilder, ColumnBuilder, ColumnView, Event, Op, Stamp, Version};
use crate::error::{Error, Result};
use crate::pipeline::Wants;
use crate::source::mysql::binlog::Rows;
use crate::source::mysql::input::Input;
use crate::source::mysql::reader::Reading;
use crate::source::mysql::snapshot::TableQuery;
use crate::source::plan::START_OVER;
use crate::source::state::Step;

const BATCH_BYTES: usize = 6 << 20;

#[derive(Default)]
pub struct Batches {
    /// By the catalog's indexes.
    builders: Vec<Option<BatchBuilder>>,
    bytes: usize,
    scratch: String,
    last: Version,
}

impl Batches {
    /// Says whether any table took a row. A large transaction goes out in several batches.
    pub async fn add(
        &mut self,
        reading: &mut Reading,
        routes: &[Route],
        transaction: &mut Transaction,
    ) -> Result<bool> {
        let (generation, commit) = (reading.generation(), transaction.start.as_number());
        // Transactions past a file's first 4 GiB share one number.
        let first_ordinal = if commit == self.last.commit { (self.last.ordinal >> 32) << 32 } else { 0 };
        let (mut event, mut has_rows) = (Vec::new(), false);
        let wants = reading.ledger.outlet.wants;
        let stamp = (wants == Wants::History).then(|| transaction.stamp());
        self.builders.resize_with(reading.catalog.tables.len(), || None);
        while let Some(label) = transaction.spool.pop(&mut event)? {
            let route = &routes[label.route as usize];
            let table = &reading.ledger.state.detail().tables[route.table];
            if !table.takes(transaction.start, transaction.gtid.as_ref()) {
                continue;
            }
            let overlaps_copy = Some(transaction.start) < table.read_until.offset;
            let needed = reading
                .ledger
                .outlet
                .shaper
                .demands(&table.name)
                .map(|demands| demands.cells.clone())
                .unwrap_or_default();
            let damaged = || {
                let cause =
                    format!("can't read the rows of {} in the transaction at {}", route.schema.name, transaction.start);
                Error::stop(cause, format!("please report this as a bug; to go on, {START_OVER}"))
                    .of_table(&route.schema.name)
            };
            let rows = Rows::parse(label.code, Input(&event)).and_then(Result::ok).ok_or_else(damaged)?;
            let inflated = rows.is_compressed.then(|| rows.images.inflate()).transpose().map_err(|_| damaged())?;
            let (mut input, mut change) = (inflated.as_deref().map_or(rows.images, Input), Change::default());
            self.last = Version { generation, commit, ordinal: first_ordinal + (u64::from(label.number) << 32) };
            let mut row = 0;
            while route.next(&rows, &mut input, &mut change).map_err(|_| damaged())? {
                self.last.ordinal += 1;
                let batch = self.builders[route.table].get_or_insert_with(|| BatchBuilder::new(route.schema.clone()));
                let is_needed = !needed.is_empty() && route.lacks_any(&change, &needed);
                if is_needed || overlaps_copy && route.needs_origin(&change) {
                    if reading.catalog.courses[route.table].turn.is_some() {
                        tracing::warn!(
                            "copying {} again: a row must be read at the source, whose columns have changed",
                            route.schema.name
                        );
                        reading.ledger.state.edit().tables[route.table].step = Step::Waiting;
                        break;
                    }
                    route.push_old(&change, (Op::Delete, self.last), wants, batch, &mut self.scratch)?;
                    let query = TableQuery::new(&reading.catalog.tables[route.table], &reading.id);
                    if let Some(row) = reread(reading, route, &query, &change).await? {
                        query.push(&row, batch, &mut self.scratch)?;
                        batch.end_row(Op::Insert, self.last);
                    }
                } else {
                    route.push(&change, self.last, wants, batch, &mut self.scratch)?;
                }
                if let Some(stamp) = &stamp {
                    batch.stamp(Stamp { place: commit >> 32 << 32 | u64::from(label.byte), row, ..stamp.clone() });
                    row += 1;
                }
                self.bytes += batch.growth();
                if self.bytes >= BATCH_BYTES {
                    self.send(reading).await?;
                }
            }
            has_rows = true;
        }
        Ok(has_rows)
    }

    /// Comes before a truncate, which makes the table's changes so far matter only as history.
    pub async fn clear(&mut self, reading: &Reading, table: usize) -> Result<()> {
        match self.builders.get_mut(table).and_then(Option::take) {
            Some(batch) if reading.ledger.outlet.wants == Wants::History => {
                reading.ledger.outlet.send(Event::Rows(batch.finish()?)).await
            }
            _ => Ok(()),
        }
    }

    pub async fn send(&mut self, reading: &Reading) -> Result<()> {
        for batch in self.builders.iter_mut().filter_map(Option::take) {
            reading.ledger.outlet.send(Event::Rows(batch.finish()?)).await?;
        }
        self.bytes = 0;
        Ok(())
    }
}

/// Reads a row that changed its key while its table was copied in parts, which may have missed it under both keys.
///
/// What is read may be newer than the change, so the table counts as read until now.
async fn reread(reading: &mut Reading, route: &Route, query: &TableQuery, change: &Change<'_>) -> Result<Option<Row>> {
    let mut key = Vec::new();
    for &index in &route.schema.key {
        let mut builder = ColumnBuilder::new(route.schema.columns[index].kind.clone());
        route.push_new_cell(change, index, &mut builder, &mut String::new())?;
        key.push(builder.finish()?);
    }
    let cells: Option<Vec<_>> = ColumnView::all(&key)?.iter().map(|view| view.get(0)).collect();
    let condition = query.key_is(&cells.ok_or_else(|| Error::unexpected("a key is NULL"))?);
    // A locking read waits for a commit that is logged and not yet visible.
    let row = reading.server.control.stored_row(&format!("{} LOCK IN SHARE MODE", query.select(&condition))).await?;
    reading.ledger.state.edit().tables[route.table].read_until = reading.server.control.log_end().await?.into();
    Ok(row)
}
