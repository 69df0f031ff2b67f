//! Each table's rows on their way into a temporary file. Memory and open files are bounded, however many tables there are.
//!
//! Rows wait as they came until there are enough for a row group, and only one writer at a time holds one.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use super::FileOptions;
use super::binder::Register;
use crate::change::fold::Columns;
use crate::client::temporary;
use crate::error::Result;
use crate::format::files::{FileWriter, Shape};

const PILE_BYTES: usize = 4 << 20;
const MOST_WAITING_BYTES: usize = 32 << 20;
const MOST_OPEN_FILES: usize = 32;
/// A file's size is looked at after so many rows.
const SLICE_ROWS: usize = 2048;

struct Pile {
    folder: String,
    shape: Arc<Shape>,
    waiting: Vec<Columns>,
    bytes: usize,
}

struct Open {
    place: usize,
    file: File,
    writer: Box<dyn FileWriter>,
}

pub struct Piles {
    options: Arc<FileOptions>,
    piles: Vec<Pile>,
    bytes: usize,
    /// The one that was written last is at the back.
    open: VecDeque<Open>,
}

impl Piles {
    /// Takes each table's folder and columns.
    pub fn new(options: Arc<FileOptions>, tables: impl Iterator<Item = (String, Arc<Shape>)>) -> Self {
        let piles = tables.map(|(folder, shape)| Pile { folder, shape, waiting: Vec::new(), bytes: 0 }).collect();
        Self { options, piles, bytes: 0, open: VecDeque::new() }
    }

    pub fn table(&self, place: usize) -> (String, Arc<Shape>) {
        (self.piles[place].folder.clone(), self.piles[place].shape.clone())
    }

    pub fn add(&mut self, place: usize, rows: Columns, register: &mut Register) -> Result<()> {
        let (pile, bytes) = (&mut self.piles[place], rows.arrays.iter().map(|array| array.get_array_memory_size()));
        let bytes: usize = bytes.sum();
        pile.waiting.push(rows);
        (pile.bytes, self.bytes) = (pile.bytes + bytes, self.bytes + bytes);
        if pile.bytes >= PILE_BYTES {
            self.write(place, register)?;
        }
        if self.bytes >= MOST_WAITING_BYTES {
            let mut places = Vec::from_iter(0..self.piles.len());
            places.sort_by_key(|&place| self.piles[place].bytes);
            while let Some(largest) = places.pop().filter(|_| self.bytes > MOST_WAITING_BYTES / 2) {
                self.write(largest, register)?;
            }
        }
        Ok(())
    }

    /// Ends the table's file, if it has any rows.
    pub fn finish(&mut self, place: usize, register: &mut Register) -> Result<()> {
        self.write(place, register)?;
        self.take_open(place).map_or(Ok(()), |open| self.close(open, register))
    }

    /// Gives the table a file with no rows, if such a file says what its columns are.
    pub fn show_columns(&mut self, place: usize, register: &mut Register) -> Result<()> {
        if self.options.format.has_schema() { self.close(self.start(place)?, register) } else { Ok(()) }
    }

    fn write(&mut self, place: usize, register: &mut Register) -> Result<()> {
        self.bytes -= std::mem::take(&mut self.piles[place].bytes);
        for rows in std::mem::take(&mut self.piles[place].waiting) {
            for start in (0..rows.len).step_by(SLICE_ROWS) {
                let (len, mut open) = (SLICE_ROWS.min(rows.len - start), self.bring_forward(place, register)?);
                open.writer
                    .write(&Columns { arrays: rows.arrays.iter().map(|all| all.slice(start, len)).collect(), len })?;
                if size(&open.file)? + open.writer.buffered() as u64 >= self.options.most_bytes {
                    self.close(open, register)?;
                } else {
                    self.open.push_back(open);
                }
            }
        }
        Ok(())
    }

    /// Gives the table's file, once no other holds rows in memory.
    fn bring_forward(&mut self, place: usize, register: &mut Register) -> Result<Open> {
        if let Some(last) = self.open.back_mut().filter(|last| last.place != place) {
            last.writer.spill()?;
        }
        if let Some(open) = self.take_open(place) {
            return Ok(open);
        }
        let is_full = self.open.len() >= MOST_OPEN_FILES;
        if let Some(idlest) = self.open.pop_front_if(|_| is_full) {
            self.close(idlest, register)?;
        }
        self.start(place)
    }

    fn take_open(&mut self, place: usize) -> Option<Open> {
        self.open.remove(self.open.iter().rposition(|open| open.place == place)?)
    }

    fn start(&self, place: usize) -> Result<Open> {
        let file = temporary::file()?;
        let out = Box::new(file.try_clone().map_err(temporary::unusable)?);
        Ok(Open { place, writer: self.options.format.open(&self.piles[place].shape, out)?, file })
    }

    fn close(&self, Open { place, file, writer }: Open, register: &mut Register) -> Result<()> {
        writer.finish()?;
        let bytes = size(&file)?;
        register.add(&self.piles[place].folder, file, bytes)
    }
}

fn size(file: &File) -> Result<u64> {
    file.metadata().map(|facts| facts.len()).map_err(temporary::unusable)
}
