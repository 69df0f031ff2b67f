//! Cuts the rows of a Parquet file, each as an Avro container whose schema has the file's types.
//!
//! So a message, and a dead letter, needs nothing of its file. Checkpoints hold digests of these bytes, so the way that
//! a type is spelled never changes.

mod column;
mod leaf;
mod pages;
#[cfg(test)]
mod tests;
mod tree;

use std::cell::Cell;
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use self::column::Column;
use self::pages::{Meter, Pages};
use self::tree::Tree;
use super::{Next, Piece, Split};
use crate::format::Malformed;
use crate::format::plain::avro::{around_one_row, write_counted};
use crate::queue::input::Input;
use crate::sql::digest;

const MOST_FOOTER_BYTES: u64 = 64 << 20;
const DAMAGED: &str = "the Parquet file is damaged";

pub struct Parquet {
    input: Arc<Input>,
    opened: Option<Opened>,
    given: i64,
}

struct Opened {
    metadata: ParquetMetaData,
    tree: Tree,
    /// What comes before a row, and after it.
    container: (Vec<u8>, [u8; 16]),
    groups_begun: usize,
    /// Those of the last row group that was begun.
    columns: Vec<Column>,
    rows_left: i64,
    meter: Arc<Meter>,
    row: Vec<u8>,
}

impl Parquet {
    pub fn new(input: Arc<Input>) -> Self {
        Self { input, opened: None, given: 0 }
    }

    fn cut(&mut self) -> Result<Next, Malformed> {
        let opened = match (&mut self.opened, self.input.copied.get()) {
            (Some(opened), _) => opened,
            (None, None) => return Ok(Next::Pending),
            (None, Some(Err(error))) => return Err(Malformed(error.to_string())),
            (unopened, Some(Ok(_))) => unopened.insert(Opened::new(footer(&self.input)?)?),
        };
        let Some(bytes) = opened.next(&self.input)? else { return Ok(Next::End) };
        self.given += 1;
        Ok(Next::Piece(Piece { bytes, number: self.given, flaw: None, is_cut_off: false }))
    }
}

impl Split for Parquet {
    fn next(&mut self) -> Result<Next, Malformed> {
        unless_it_panics(|| self.cut()).unwrap_or_else(|| Err(DAMAGED.into()))
    }

    fn number(&self) -> i64 {
        self.given + 1
    }
}

impl Opened {
    fn new(metadata: ParquetMetaData) -> Result<Self, Malformed> {
        let rows = metadata.row_groups().iter().try_fold(0_i64, |sum, group| sum.checked_add(group.num_rows()));
        if rows != Some(metadata.file_metadata().num_rows()) {
            return Err(DAMAGED.into());
        }
        let (tree, schema) = Tree::new(metadata.file_metadata().schema_descr())?;
        Ok(Self {
            metadata,
            tree,
            container: around_one_row(&schema, digest(&[&schema])),
            groups_begun: 0,
            columns: Vec::new(),
            rows_left: 0,
            meter: Arc::default(),
            row: Vec::new(),
        })
    }

    fn next(&mut self, input: &Arc<Input>) -> Result<Option<Vec<u8>>, Malformed> {
        while self.rows_left == 0 {
            for mut column in self.columns.drain(..) {
                if column.load()? {
                    return Err(DAMAGED.into());
                }
            }
            let Some(group) = self.metadata.row_groups().get(self.groups_begun) else { return Ok(None) };
            (self.groups_begun, self.rows_left, self.meter) = (self.groups_begun + 1, group.num_rows(), Arc::default());
            for chunk in group.columns().iter().filter(|_| self.rows_left > 0) {
                let pages = Pages::new(input.clone(), chunk, self.meter.clone())?;
                self.columns.push(Column::new(chunk.column_descr_ptr(), pages));
            }
        }
        self.rows_left -= 1;
        self.meter.start_row();
        for column in &mut self.columns {
            if !column.load()? {
                return Err(DAMAGED.into());
            }
        }
        self.row.clear();
        self.tree.write(&mut self.columns, &mut self.row)?;
        if !self.columns.iter().all(Column::is_spent) {
            return Err(DAMAGED.into());
        }
        let (head, marker) = &self.container;
        let mut bytes = Vec::with_capacity(head.len() + size_of::<u64>() + self.row.len() + marker.len());
        bytes.extend_from_slice(head);
        write_counted(&self.row, &mut bytes);
        bytes.extend_from_slice(marker);
        Ok(Some(bytes))
    }
}

fn footer(input: &Input) -> Result<ParquetMetaData, Malformed> {
    let unreadable = |error: std::io::Error| Malformed(error.to_string());
    let foreign = "it doesn't end as a Parquet file does: it is cut off, encrypted, or in another source.format";
    let (mut tail, end) = ([0; 8], input.file.metadata().map_err(unreadable)?.len().checked_sub(8).ok_or(foreign)?);
    input.file.read_exact_at(&mut tail, end).map_err(unreadable)?;
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = tail else { return Err(foreign.into()) };
    let length = u64::from(u32::from_le_bytes([a, b, c, d]));
    let start = end.checked_sub(length).ok_or(DAMAGED)?;
    if length > MOST_FOOTER_BYTES {
        return Err(Malformed(format!("its Parquet footer is over {} MiB", MOST_FOOTER_BYTES >> 20)));
    }
    let mut bytes = vec![0; length as usize];
    input.file.read_exact_at(&mut bytes, start).map_err(unreadable)?;
    ParquetMetaDataReader::decode_metadata(&bytes).map_err(damaged)
}

fn damaged(error: ParquetError) -> Malformed {
    Malformed(format!("{DAMAGED}, or can't be read: {error}"))
}

/// The crate's decoders trust the counts and the offsets in a page, and panic where those are wrong.
fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                report(panic);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_EXPECTED.set(false);
    outcome.ok()
}
