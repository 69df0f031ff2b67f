//! Hashes rows and spells out their keys, so that equal values give equal results at either end.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::ArrayRef;
use foldhash::quality::RandomState;

use super::json;
use crate::change::fold::Columns;
use crate::change::{BadValue, ColumnBuilder, ColumnView, Kind, TableSchema, text};
use crate::error::{Error, Result};
use crate::pipeline::audit::Lens;

/// A row's key, as bytes. For a table with no key, the row's hash.
pub type Key = Vec<u8>;

const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Digester {
    pub schema: Arc<TableSchema>,
    /// Empty too where the two ends may spell the key differently.
    pub key: Vec<usize>,
    is_respelled: Vec<bool>,
    /// Seeded anew for each run, so no two rows collide twice.
    pub hasher: RandomState,
}

impl Digester {
    pub fn new(lens: &dyn Lens) -> Self {
        let schema = lens.schema().clone();
        let is_respelled: Vec<_> = (0..schema.columns.len()).map(|index| lens.respells(index)).collect();
        let key = if schema.key.iter().any(|&index| is_respelled[index]) { Vec::new() } else { schema.key.clone() };
        Self { schema, key, is_respelled, hasher: RandomState::default() }
    }

    /// A hash for each cell of a column.
    pub fn cells(&self, index: usize, array: &ArrayRef) -> Result<Vec<u64>> {
        let view = ColumnView::new(array)?;
        let cells = (0..array.len()).map(|row| view.get(row));
        Ok(match &self.schema.columns[index].kind {
            _ if !self.is_respelled[index] => cells.map(|cell| self.hasher.hash_one(cell)).collect(),
            Kind::List(element) => self.lists(element, cells)?,
            _ => cells.map(|cell| self.hasher.hash_one(cell.map(|cell| json::hash(cell, &self.hasher)))).collect(),
        })
    }

    fn lists<'a>(&self, element: &Kind, cells: impl Iterator<Item = Option<&'a [u8]>>) -> Result<Vec<u64>> {
        let (mut elements, mut lengths) = (ColumnBuilder::new(element.clone()), Vec::new());
        for cell in cells {
            let mut length = 0;
            let mut push = |text: Option<&[u8]>| {
                length += 1;
                match text {
                    Some(text) => text::parse(text, &mut elements)?,
                    None => elements.push_null(),
                }
                Ok(())
            };
            let pushed = cell.map(|cell| text::elements(cell, &mut push)).transpose();
            lengths.push(pushed.map_err(|BadValue| Error::unexpected("an array can't be read"))?.map(|()| length));
        }
        let elements = elements.finish()?;
        let (view, mut next) = (ColumnView::new(&elements)?, 0..);
        let hash = |length: Option<usize>| {
            let elements = next.by_ref().take(length.unwrap_or(0));
            elements.fold(self.hasher.hash_one(length), |hash, index| self.hasher.hash_one((hash, view.get(index))))
        };
        Ok(lengths.into_iter().map(hash).collect())
    }

    /// Gives each row's number, hash and key.
    pub fn each(&self, rows: &Columns, mut take: impl FnMut(usize, u64, &[u8]) -> Result<()>) -> Result<()> {
        let mut hashes = vec![0_u64; rows.len];
        for (index, array) in rows.arrays.iter().enumerate() {
            // Each cell's hash is well mixed already, so this needs only to tell the columns apart.
            hashes
                .iter_mut()
                .zip(self.cells(index, array)?)
                .for_each(|(hash, cell)| *hash = hash.wrapping_mul(MIXER) ^ cell);
        }
        let (views, mut key) = (ColumnView::all(self.key.iter().map(|&index| &rows.arrays[index]))?, Key::new());
        for (row, hash) in hashes.into_iter().map(|hash| self.hasher.hash_one(hash)).enumerate() {
            key.clear();
            if views.is_empty() {
                key.extend(hash.to_le_bytes());
            }
            for cell in views.iter().map(|view| view.get(row)) {
                key.extend(cell.map_or(u32::MAX, |cell| cell.len() as u32).to_le_bytes());
                key.extend_from_slice(cell.unwrap_or_default());
            }
            take(row, hash, &key)?;
        }
        Ok(())
    }

    /// The key's columns again. Nothing for a table with no key, or if a key has a NULL, which no query finds.
    pub fn columns<'a>(&self, keys: impl ExactSizeIterator<Item = &'a Key>) -> Option<Columns> {
        let mut columns: Vec<_> =
            self.key.iter().map(|&index| ColumnBuilder::new(self.schema.columns[index].kind.clone())).collect();
        let len = keys.len();
        for key in keys {
            let mut rest = &key[..];
            for column in &mut columns {
                let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
                column.push_bytes(rest.split_off(..length as usize)?).ok()?;
            }
        }
        let arrays: Vec<_> = columns.into_iter().map(|column| column.finish().ok()).collect::<Option<_>>()?;
        (!arrays.is_empty()).then_some(Columns { arrays, len })
    }
}
