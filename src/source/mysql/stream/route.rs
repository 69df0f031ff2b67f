//! Plans, once for each table map, how its rows become a table's.

use std::sync::Arc;

use crate::change::{BadValue, BatchBuilder, Column, ColumnBuilder, Op, TableSchema, Version};
use crate::error::{Error, Result};
use crate::pipeline::Wants;
use crate::source::mysql::binlog::{Action, Cell, LoggedColumn, Rows, Storage};
use crate::source::mysql::catalog::SourceTable;
use crate::source::mysql::input::{Input, bit};
use crate::source::mysql::value::{Charsets, Decoder, Extent, unreadable};

/// Why a table's changes can't be taken from the log, and what keeps that from happening again.
pub type Trouble = (&'static str, &'static str);

const FULL_IMAGES: &str = "set binlog_row_image = 'FULL' in every session";

pub struct Route {
    /// An index into the catalog's tables.
    pub table: usize,
    pub schema: Arc<TableSchema>,
    /// For each column of the log.
    extents: Vec<Extent>,
    /// For each of the table's columns, its place in a row of the log.
    columns: Vec<(usize, Decoder)>,
    /// For each of the table's columns, whether it tells which row is meant.
    identifies: Vec<bool>,
    hides_changes: bool,
    json_places: Vec<usize>,
}

/// One row's images. One that the action doesn't have is empty.
#[derive(Default)]
pub struct Change<'a> {
    old: Vec<Cell<'a>>,
    new: Vec<Cell<'a>>,
}

impl Route {
    pub fn new(
        table: usize,
        source: &SourceTable,
        logged: &[LoggedColumn<'_>],
        charsets: &Charsets,
    ) -> Result<Self, Trouble> {
        let schema = &source.schema;
        if logged.iter().all(|column| column.name.is_empty()) {
            return Err(("rows were logged without their columns' names", "keep binlog_row_metadata = 'FULL'"));
        }
        let column = |(index, column): (usize, &Column)| {
            let place = logged.iter().position(|found| found.name == column.name.as_bytes())?;
            Some((place, Decoder::new(&logged[place], column, charsets, source.roles[index])?))
        };
        let columns: Option<Vec<_>> = schema.columns.iter().enumerate().map(column).collect();
        // The servers keep the values of some indexes in columns of their own.
        let is_known = |columns: &Vec<(usize, Decoder)>| {
            let is_hidden = |name: &[u8]| name.starts_with(b"DB_ROW_HASH_") || name.starts_with(b"!hidden!");
            logged
                .iter()
                .enumerate()
                .all(|(place, found)| is_hidden(found.name) || columns.iter().any(|own| own.0 == place))
        };
        let extents = logged.iter().map(|column| Extent::of(column.storage)).collect::<Result<_, _>>().ok();
        let (columns, extents) = columns.filter(is_known).zip(extents).ok_or(Self::MISFIT)?;
        Ok(Self {
            table,
            schema: schema.clone(),
            extents,
            identifies: (0..columns.len()).map(|index| schema.key.is_empty() || schema.key.contains(&index)).collect(),
            hides_changes: source.hides_changes,
            columns,
            json_places: (0..logged.len()).filter(|&place| matches!(logged[place].storage, Storage::Json(_))).collect(),
        })
    }

    pub const MISFIT: Trouble =
        ("rows were logged under other columns than it has", "change tables only with sql_log_bin on");

    /// Whether no two rows could share the table's key when the map was logged.
    pub fn is_key_enforced(&self, logged: &[LoggedColumn<'_>]) -> bool {
        let shared = self.schema.key.iter().filter(|&&index| logged[self.columns[index].0].is_key).count();
        self.schema.key.is_empty() || shared > 0 && shared == logged.iter().filter(|column| column.is_key).count()
    }

    /// Whether the event says all that its changes need.
    pub fn check(&self, rows: &Rows<'_>) -> Result<(), Trouble> {
        let mut places = self.columns.iter().map(|column| column.0);
        if rows.columns != self.extents.len() {
            return Err(Self::MISFIT);
        }
        if rows.action == Action::Insert {
            return places
                .all(|place| bit(rows.new, place))
                .then_some(())
                .ok_or(("an insert was logged without all of its columns", FULL_IMAGES));
        }
        if places.zip(&self.identifies).any(|(place, &identifies)| identifies && !bit(rows.old, place)) {
            return Err(("a change was logged without the columns that say which row it means", FULL_IMAGES));
        }
        if rows.action != Action::Delete && self.hides_changes && self.columns.iter().any(|own| !bit(rows.new, own.0)) {
            return Err(("an update was logged without all of its columns", FULL_IMAGES));
        }
        if rows.action == Action::PartialUpdate && self.json_places.iter().any(|&place| !bit(rows.old, place)) {
            let (mut input, mut change) = (rows.images, Change::default());
            while self.next(rows, &mut input, &mut change) == Ok(true) {
                if change.old.iter().zip(&change.new).any(|cells| matches!(cells, (Cell::Absent, Cell::Differences(_))))
                {
                    return Err(("differences to a JSON value were logged without that value", FULL_IMAGES));
                }
            }
        }
        Ok(())
    }

    /// Reads the event's next change, if it has one. The new row takes the cells that it lacks from the old.
    #[inline]
    pub fn next<'a>(&self, rows: &Rows<'_>, input: &mut Input<'a>, change: &mut Change<'a>) -> Result<bool, BadValue> {
        let left = input.0.len();
        if left == 0 {
            return Ok(false);
        }
        if rows.action != Action::Insert {
            input.image(rows.old, &self.extents, &mut change.old)?;
        }
        let partial =
            if rows.action == Action::PartialUpdate { input.partial_bits(self.json_places.len())? } else { &[] };
        if rows.action != Action::Delete {
            input.image(rows.new, &self.extents, &mut change.new)?;
        }
        for (_, &place) in self.json_places.iter().enumerate().filter(|&(index, _)| bit(partial, index)) {
            if let Cell::Value(differences) = change.new[place] {
                change.new[place] = Cell::Differences(differences);
            }
        }
        for (new, old) in change.new.iter_mut().zip(&change.old) {
            if matches!(new, Cell::Absent) {
                *new = *old;
            }
        }
        if input.0.len() < left { Ok(true) } else { Err(BadValue) }
    }

    fn moves_row(&self, change: &Change<'_>) -> bool {
        let differs = |&index: &usize| change.old[self.columns[index].0] != change.new[self.columns[index].0];
        self.schema.key.iter().any(differs)
    }

    /// Whether a row gets a new key, and only the target can supply some of its cells.
    pub fn needs_origin(&self, change: &Change<'_>) -> bool {
        !change.old.is_empty()
            && !change.new.is_empty()
            && self.moves_row(change)
            && self.columns.iter().any(|column| change.new[column.0] == Cell::Absent)
    }

    pub fn lacks_any(&self, change: &Change<'_>, columns: &[usize]) -> bool {
        !change.old.is_empty()
            && !change.new.is_empty()
            && columns.iter().any(|&column| change.new[self.columns[column].0] == Cell::Absent)
    }

    /// For an event that passed `check`.
    #[inline]
    pub fn push(
        &self,
        change: &Change<'_>,
        version: Version,
        wants: Wants,
        batch: &mut BatchBuilder,
        scratch: &mut String,
    ) -> Result<()> {
        if change.new.is_empty() {
            return self.push_old(change, (Op::Delete, version), wants, batch, scratch);
        }
        let is_update = !change.old.is_empty();
        if is_update && (wants == Wants::History || self.schema.key.is_empty() || self.moves_row(change)) {
            self.push_old(change, (Op::Before, version), wants, batch, scratch)?;
        }
        for (index, &(place, _)) in self.columns.iter().enumerate() {
            match change.new[place] {
                Cell::Absent => batch.push_unchanged(index),
                _ => self.push_new_cell(change, index, batch.column(index), scratch)?,
            }
        }
        batch.end_row(if is_update { Op::Update } else { Op::Insert }, version);
        Ok(())
    }

    #[inline]
    pub fn push_new_cell(
        &self,
        change: &Change<'_>,
        index: usize,
        into: &mut ColumnBuilder,
        scratch: &mut String,
    ) -> Result<()> {
        let (place, decoder) = &self.columns[index];
        match (change.new[*place], change.old.get(*place)) {
            (Cell::Value(cell), _) => decoder.push(cell, into, scratch),
            (Cell::Differences(edits), Some(Cell::Value(document))) => {
                Decoder::push_json(document, edits, into, scratch)
            }
            (Cell::Null, _) => {
                into.push_null();
                Ok(())
            }
            (Cell::Differences(_) | Cell::Absent, _) => Err(BadValue),
        }
        .map_err(|_| self.unreadable(index))
    }

    /// Only the cells that say which row is meant are decoded, unless the sink wants all.
    pub fn push_old(
        &self,
        change: &Change<'_>,
        (op, version): (Op, Version),
        wants: Wants,
        batch: &mut BatchBuilder,
        scratch: &mut String,
    ) -> Result<()> {
        for (index, (place, decoder)) in self.columns.iter().enumerate() {
            match change.old[*place] {
                Cell::Value(cell) if self.identifies[index] || wants == Wants::History => {
                    decoder.push(cell, batch.column(index), scratch).map_err(|_| self.unreadable(index))?;
                }
                _ => batch.column(index).push_null(),
            }
        }
        batch.end_row(op, version);
        Ok(())
    }

    #[cold]
    fn unreadable(&self, column: usize) -> Error {
        unreadable(&self.schema, column)
    }
}
