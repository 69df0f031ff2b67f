//! Runs the decoders, the fold and the encoders on bytes, for `benches` and `fuzz`. None of this is kept between releases.

mod records;
#[cfg(test)]
mod samples_test;

pub use self::records::{Records, Syntax, envelope};
use crate::change::fold::{Carry, Landing, Prior, Remains, Whole, fold_bag, fold_keyed};
use crate::change::{Batch, BatchBuilder, text};
use crate::error::Result;
use crate::source::{mysql, postgres};

const BATCH_BYTES: usize = 1 << 20;

/// Each of these says whether all was read.
pub fn pgoutput(frames: &[u8], take: impl FnMut(Changes)) -> bool {
    Batcher::run(take, |batcher| postgres::probe::decode(frames, batcher))
}

pub fn binlog(events: &[u8], take: impl FnMut(Changes)) -> bool {
    Batcher::run(take, |batcher| mysql::probe::decode(events, batcher))
}

/// Of one table.
pub struct Changes(Batch);

impl Changes {
    pub fn count(&self) -> u64 {
        self.0.count()
    }

    /// Gives the number of whole rows that are left to insert.
    pub fn fold(&self) -> Option<usize> {
        let (batches, schema) = (std::slice::from_ref(&self.0), &self.0.schema);
        let columns: Vec<_> = (0..schema.columns.len()).collect();
        let landing =
            Landing { prior: Prior::Exact, carry: Carry::Moved, whole: Whole::AfterRemoval, remains: Remains::Nothing };
        match schema.key[..] {
            [] => fold_bag(batches, &columns).ok().map(|folded| folded.added.len),
            _ => fold_keyed(batches, &schema.key, &columns, landing).ok().map(|folded| folded.whole.len),
        }
    }

    /// Prints every cell, as for a target that takes text.
    pub fn print(&self) -> bool {
        let mut columns = self.0.schema.columns.iter().zip(&self.0.columns);
        columns.all(|(column, cells)| text::render_column(&column.kind, cells).is_ok())
    }
}

/// Hands over batches of a bounded size, as a stream does.
pub(crate) struct Batcher<'a> {
    builders: Vec<BatchBuilder>,
    bytes: usize,
    take: &'a mut dyn FnMut(Changes),
}

impl Batcher<'_> {
    fn run(mut take: impl FnMut(Changes), decode: impl FnOnce(&mut Batcher<'_>) -> Option<()>) -> bool {
        let mut batcher = Batcher { builders: Vec::new(), bytes: 0, take: &mut take };
        decode(&mut batcher).and_then(|()| batcher.flush()).is_some()
    }

    pub fn add(&mut self, builder: BatchBuilder) -> usize {
        self.builders.push(builder);
        self.builders.len() - 1
    }

    pub fn fill(&mut self, slot: usize, push: impl FnOnce(&mut BatchBuilder) -> Result<()>) -> Option<()> {
        push(&mut self.builders[slot]).ok()?;
        self.bytes += self.builders[slot].growth();
        if self.bytes < BATCH_BYTES { Some(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Option<()> {
        self.bytes = 0;
        for builder in self.builders.iter_mut().filter(|builder| !builder.is_empty()) {
            (self.take)(Changes(builder.split().ok()?));
        }
        Some(())
    }
}
