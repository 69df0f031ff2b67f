//! Rows of one table, as Arrow columns.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take_arrays;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ColumnBuilder, Stamp, TableSchema};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A row of a table's copy. A batch holds these or changes, never both.
    Read,
    Insert,
    /// The old key, or whole old row, of the `Update` that comes next in the batch.
    /// A bag's updates always have one; a keyed table's have one if the key may have changed.
    Before,
    Update,
    /// Holds the old key, or the whole old row.
    Delete,
}

impl Op {
    /// Whether its row is one that the table has afterwards.
    pub fn is_stored(self) -> bool {
        !matches!(self, Self::Before | Self::Delete)
    }
}

/// Orders changes as the source committed them, and is the same on every replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    /// Rises when the server or its log is replaced.
    pub generation: u32,
    /// The commit's place in the log.
    pub commit: u64,
    /// The change's place in its transaction.
    pub ordinal: u64,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.spell(&mut [0; _])))
    }
}

impl Version {
    /// Its three numbers in hex, with points between them. Every record has one, and `write!` takes several times as long.
    pub fn spell(self, text: &mut [u8; 43]) -> &[u8] {
        let mut length = 0;
        for number in [self.generation.into(), self.commit, self.ordinal] {
            for digit in (0..=number.max(1).ilog2() / 4).rev() {
                text[length] = b"0123456789ABCDEF"[(number >> (digit * 4)) as usize % 16];
                length += 1;
            }
            text[length] = b'.';
            length += 1;
        }
        &text[..length - 1]
    }

    /// Reads what `spell` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '.').map(|part| u64::from_str_radix(part, 16).ok());
        Some(Self { generation: parts.next()??.try_into().ok()?, commit: parts.next()??, ordinal: parts.next()?? })
    }
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub schema: Arc<TableSchema>,
    pub columns: Vec<ArrayRef>,
    pub ops: Vec<Op>,
    pub versions: Vec<Version>,
    /// The cells that an update left as they were, as (row, column) in row order. They read as NULL.
    pub unchanged: Vec<(usize, usize)>,
    /// One for each row of a batch of changes, if the sink wants them.
    pub stamps: Vec<Stamp>,
    /// Some of its changes are older than their table's copy, which may lack their rows.
    pub overlaps_copy: bool,
}

impl Batch {
    pub fn is_copy(&self) -> bool {
        self.ops.first() == Some(&Op::Read)
    }

    /// Rows copied, or changes made.
    pub fn count(&self) -> u64 {
        self.ops.iter().filter(|&&op| op != Op::Before).count() as u64
    }

    /// Takes rows in rising order.
    pub fn select(&self, rows: &[usize]) -> Result<Self> {
        let indexes = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
        let moved = |&(row, column): &(usize, usize)| Some((rows.binary_search(&row).ok()?, column));
        Ok(Self {
            schema: self.schema.clone(),
            columns: take_arrays(&self.columns, &indexes, None)?,
            ops: rows.iter().map(|&row| self.ops[row]).collect(),
            versions: rows.iter().map(|&row| self.versions[row]).collect(),
            unchanged: self.unchanged.iter().filter_map(moved).collect(),
            stamps: rows.iter().filter_map(|&row| self.stamps.get(row).cloned()).collect(),
            overlaps_copy: self.overlaps_copy,
        })
    }

    /// The columns that an update left as they were.
    pub fn lacking(&self, row: usize) -> impl Iterator<Item = usize> {
        let first = self.unchanged.partition_point(|cell| cell.0 < row);
        self.unchanged[first..].iter().take_while(move |cell| cell.0 == row).map(|cell| cell.1)
    }

    /// What its cells take, without the room that their buffers have to spare.
    pub fn filled_bytes(&self) -> usize {
        self.columns.iter().filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum()
    }

    pub fn memory(&self) -> usize {
        self.columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>()
            + self.ops.capacity()
            + self.versions.capacity() * size_of::<Version>()
            + self.unchanged.capacity() * size_of::<(usize, usize)>()
            + self.stamps.capacity() * size_of::<Stamp>()
    }
}

/// Takes one cell for each column, and then `end_row`.
pub struct BatchBuilder {
    schema: Arc<TableSchema>,
    columns: Vec<ColumnBuilder>,
    ops: Vec<Op>,
    versions: Vec<Version>,
    unchanged: Vec<(usize, usize)>,
    stamps: Vec<Stamp>,
    pub overlaps_copy: bool,
    counted_bytes: usize,
}

impl BatchBuilder {
    pub fn new(schema: Arc<TableSchema>) -> Self {
        Self {
            columns: schema.columns.iter().map(|column| ColumnBuilder::new(column.kind.clone())).collect(),
            schema,
            ops: Vec::new(),
            versions: Vec::new(),
            unchanged: Vec::new(),
            stamps: Vec::new(),
            overlaps_copy: false,
            counted_bytes: 0,
        }
    }

    /// Takes the rows, and leaves room for as many again: growing a column copies it.
    pub fn split(&mut self) -> Result<Batch> {
        let mut next = Self::new(self.schema.clone());
        next.columns = self.columns.iter().map(ColumnBuilder::successor).collect();
        next.versions.reserve(self.versions.len() + self.versions.len() / 8);
        std::mem::replace(self, next).finish()
    }

    /// The bytes that it has gained since this was last asked. A cell can be far larger than the log's form of it.
    #[inline]
    pub fn growth(&mut self) -> usize {
        let bytes = self.columns.iter().map(ColumnBuilder::bytes).sum::<usize>()
            + size_of_val(&self.versions[..])
            + size_of_val(&self.unchanged[..])
            + size_of_val(&self.stamps[..]);
        bytes - std::mem::replace(&mut self.counted_bytes, bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    #[inline]
    pub fn column(&mut self, index: usize) -> &mut ColumnBuilder {
        &mut self.columns[index]
    }

    pub fn push_unchanged(&mut self, column: usize) {
        self.unchanged.push((self.ops.len(), column));
        self.columns[column].push_null();
    }

    #[inline]
    pub fn end_row(&mut self, op: Op, version: Version) {
        self.ops.push(op);
        self.versions.push(version);
    }

    /// Gives this stamp to every row that has none yet.
    pub fn stamp(&mut self, stamp: Stamp) {
        self.stamps.resize(self.ops.len(), stamp);
    }

    pub fn undecodable(&self, column: usize) -> Error {
        undecodable(&self.schema, column)
    }

    pub fn finish(self) -> Result<Batch> {
        let columns = self.columns.into_iter().enumerate();
        let columns = columns
            .map(|(index, column)| column.finish().map_err(|_| undecodable(&self.schema, index)))
            .collect::<Result<_>>()?;
        let Self { schema, ops, versions, unchanged, stamps, overlaps_copy, .. } = self;
        Ok(Batch { schema, columns, ops, versions, unchanged, stamps, overlaps_copy })
    }
}

fn undecodable(schema: &TableSchema, column: usize) -> Error {
    let column = &schema.columns[column];
    Error::unexpected(format!(
        "the source sent a value for column {} of {} that is not a valid {}",
        column.name, schema.name, column.declared
    ))
}
