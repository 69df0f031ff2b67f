//! What `verify`, `replay` and `cutover` need of the two ends, beside a pipeline that may be running.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::{Offer, Record, Target};
use crate::change::fold::Columns;
use crate::change::{Batch, Counter, TableName, TableSchema};
use crate::error::{Error, Result};

/// A source whose rows can be read as they are now.
#[async_trait]
pub trait Original: Send {
    fn offer(&self) -> Offer;
    /// Whether the log may lack a column, so that a copy may too.
    fn is_unlogged(&self, table: usize, column: &str) -> bool;
    /// Takes an index into the offer, and the columns of some keys. It may give other rows too.
    async fn scan(&mut self, table: usize, keys: Option<&Columns>, rows: mpsc::Sender<Batch>) -> Result<()>;
    /// Notes the place in the log that is past all that was read so far.
    async fn mark(&mut self) -> Result<()>;
    /// Whether the target has all before the mark. Nothing if the pipeline's checkpoint can't tell.
    async fn is_passed(&mut self, pipeline: &Record) -> Result<Option<bool>>;
    async fn counters(&mut self) -> Result<Vec<Counter>>;
}

/// How a source's rows compare with those of a target's table.
pub trait Lens: Send + Sync {
    /// The columns that are compared, with the kinds that the target has them in, and the key among them.
    fn schema(&self) -> &Arc<TableSchema>;
    /// Whether the target may spell this column's JSON, or its arrays, in its own way.
    fn respells(&self, column: usize) -> bool;
    /// Takes rows as the sink is sent them.
    fn view(&self, batch: Batch) -> Result<Columns>;
    fn traits(&self) -> Traits;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It has all of its copy.
    Live,
    Loading,
    /// It waits for a new copy, or has left the pipeline.
    Stale,
}

#[derive(Clone, Copy)]
pub struct Traits {
    pub standing: Standing,
    /// It also holds rows that the source never had.
    pub has_foreign_rows: bool,
    /// Changes that are older than a repair can follow it and do no harm.
    pub converges: bool,
}

/// Some of a target's rows. A change log also gives rows that cancel earlier ones.
pub struct Scanned {
    pub rows: Columns,
    pub is_removal: bool,
}

#[derive(Debug, Default)]
pub struct Replayed {
    pub applied: u64,
    /// Letters whose rows have had a newer change.
    pub superseded: u64,
    /// Why each of the others still waits.
    pub refused: Vec<String>,
}

/// What became of a counter of the target's.
pub struct Moved {
    pub name: String,
    /// The last value that it counts as given. Nothing if the target has no such counter.
    pub last: Option<i64>,
}

/// A target whose tables can be read back and mended.
#[async_trait]
pub trait Mirror: Target {
    /// Takes up the tables as the pipeline last wrote them. Gives each one's shape as the sink was sent it.
    async fn open(&mut self, pipeline: &Record) -> Result<Vec<(Arc<TableSchema>, Arc<dyn Lens>)>>;
    /// Takes the columns of some keys, as a lens gives them.
    async fn scan(&mut self, table: &TableName, keys: Option<Columns>, rows: mpsc::Sender<Scanned>) -> Result<()>;
    /// Until `release`, the pipeline commits nothing, and then it starts again from its checkpoint.
    async fn seize(&mut self, pipeline: &Record) -> Result<()>;
    /// Between `seize` and `release`. Takes rows as the sink is sent them, and rows to remove as a lens gives them.
    async fn mend(&mut self, table: &TableName, stored: Vec<Batch>, removed: Vec<Columns>) -> Result<()>;
    /// Between `seize` and `release`.
    async fn replay(&mut self, table: &TableName) -> Result<Replayed>;
    /// Lets the pipeline have a file that only one process can open.
    async fn rest(&mut self) -> Result<()>;
    async fn release(&mut self) -> Result<()>;
    /// Takes counters whose columns have the names that the sink is sent.
    async fn advance_counters(&mut self, counters: &[Counter]) -> Result<Vec<Moved>>;
}

pub fn unread() -> Error {
    Error::passing("nothing takes the rows that are read")
}
