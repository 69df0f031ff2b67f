//! Plans, once for each Relation message, how its rows become a table's.

use super::pgoutput::{Change, Relation, RelationColumn};
use crate::change::{BadValue, BatchBuilder, Op, TableSchema, Version, text};
use crate::client::postgres::cell::{Binary, Cell};
use crate::error::Result;
use crate::source::postgres::catalog::{SourceTable, labels_of};

pub struct Route {
    /// An index into the catalog's tables.
    pub table: usize,
    /// For each of the table's columns, its place in a row of the log. Empty if the log has other columns.
    columns: Vec<(usize, Binary)>,
    /// The places of the key's columns.
    key: Vec<usize>,
    /// An update or delete says which row it means.
    identifies_rows: bool,
}

impl Route {
    pub fn new(index: usize, table: &SourceTable, relation: &Relation<'_>) -> Self {
        let places = table.schema.columns.iter().zip(&table.fingerprint.columns).map(|(column, print)| {
            let is_same = |sent: &RelationColumn<'_>| {
                (sent.name, sent.type_oid, sent.modifier) == (column.name.as_str(), print.type_oid, print.modifier)
            };
            Some((relation.columns.iter().position(is_same)?, Binary::of(column)))
        });
        let columns: Vec<_> = places
            .collect::<Option<_>>()
            .filter(|places: &Vec<_>| places.len() == relation.columns.len())
            // A table's own columns come in their order, so one that doesn't has had another's name.
            .filter(|places| relation.oid != table.fingerprint.oid || places.is_sorted_by_key(|place| place.0))
            .unwrap_or_default();
        let key: Vec<usize> = table.schema.key.iter().filter_map(|&column| Some(columns.get(column)?.0)).collect();
        let has_key = !key.is_empty() && key.iter().all(|&place| relation.columns[place].is_identity);
        Self { table: index, columns, key, identifies_rows: has_key || relation.has_full_identity }
    }

    /// Whether the change can be applied under the table's present columns and key.
    pub fn fits(&self, change: &Change<'_>) -> bool {
        let rows = change.old.iter().map(|old| &old.cells).chain(&change.new);
        let is_insert = !change.is_update && change.old.is_none();
        let has_old_row = !self.key.is_empty() || change.old.as_ref().is_some_and(|old| old.is_whole);
        !self.columns.is_empty()
            && rows.into_iter().all(|row| row.len() == self.columns.len())
            && (is_insert || self.identifies_rows && has_old_row)
    }

    /// For a change that fits. A label is added with no notice in the log.
    pub fn knows_labels(&self, table: &TableSchema, change: &Change<'_>) -> bool {
        let Some(row) = &change.new else { return true };
        table.columns.iter().zip(self.cells(row)).all(|(column, (cell, _))| {
            let (Some(labels), Cell::Text(cell) | Cell::Binary(cell)) = (labels_of(&column.declared), cell) else {
                return true;
            };
            let is_known = |cell: &[u8]| labels.iter().any(|label| label.as_bytes() == cell);
            match column.kind.is_printed() {
                true => {
                    text::elements(cell, |element| element.is_none_or(is_known).then_some(()).ok_or(BadValue)).is_ok()
                }
                false => is_known(cell),
            }
        })
    }

    /// Fills the new row's unchanged cells from the old row, where that has them.
    pub fn complete(&self, change: &mut Change<'_>) {
        let (Some(old), Some(new)) = (&change.old, &mut change.new) else { return };
        for (place, (cell, before)) in new.iter_mut().zip(&old.cells).enumerate() {
            if *cell == Cell::Unchanged && (old.is_whole || self.key.contains(&place)) {
                *cell = *before;
            }
        }
    }

    pub fn moves_row(&self, change: &Change<'_>) -> bool {
        let (Some(old), Some(new)) = (&change.old, &change.new) else { return false };
        self.key.iter().any(|&place| old.cells[place] != new[place])
    }

    /// The row's cells, in the order of the table's columns.
    pub fn cells<'r, 'c>(&'r self, row: &'r [Cell<'c>]) -> impl Iterator<Item = (Cell<'c>, Binary)> + 'r {
        self.columns.iter().map(|&(place, binary)| (row[place], binary))
    }

    pub fn place(&self, column: usize) -> usize {
        self.columns[column].0
    }

    /// For a change that fits.
    pub fn push(&self, change: &Change<'_>, version: Version, batch: &mut BatchBuilder) -> Result<()> {
        let (old_op, new_op) = if change.is_update { (Op::Before, Op::Update) } else { (Op::Delete, Op::Insert) };
        let rows = change.old.iter().map(|old| (&old.cells, old_op)).chain(change.new.iter().map(|new| (new, new_op)));
        for (row, op) in rows {
            for (column, &(place, binary)) in self.columns.iter().enumerate() {
                match row[place] {
                    Cell::Unchanged if op == Op::Update && !self.key.contains(&place) => batch.push_unchanged(column),
                    cell => binary.push(cell, batch.column(column)).map_err(|_| batch.undecodable(column))?,
                }
            }
            batch.end_row(op, version);
        }
        Ok(())
    }
}
