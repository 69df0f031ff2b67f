//! What a service supplies.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::change::{Column, TableSchema};
use crate::error::{Error, Fault, Findings, Result};
use crate::sql::keeping::WriteMode;

/// What `Service::fetch` may read at once.
#[cfg_attr(not(any(feature = "mongodb", feature = "redis")), allow(dead_code))]
pub const MOST_FETCHED_BYTES: usize = 8 << 20;

/// As the service finds a row by it. Two are equal only if the source's keys are.
pub type Key = Vec<u8>;
pub type Cells<C> = Vec<Option<C>>;

pub struct Table {
    pub source: Arc<TableSchema>,
    /// At the service.
    pub name: String,
    /// `Merge` or `Append`.
    pub mode: WriteMode,
    /// The source's, and then logwake's own.
    pub columns: Vec<Column>,
}

impl Table {
    pub fn is_merged(&self) -> bool {
        self.mode == WriteMode::Merge
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.source.key.iter().map(|&index| &self.columns[index])
    }

    pub fn renaming(&self) -> String {
        format!("--set 'target.rename_tables.{}=NAME'", self.source.name)
    }

    pub fn unfit(&self, column: &str, why: &str) -> Error {
        let remedy = "leave the column out, or shorten it, with a transform; nothing was lost";
        Error::stop(format!("column {column} of {} {why}", self.source.name), remedy).with_fault(Fault::Unfit)
    }

    /// The next session finds out what happened.
    pub fn meddled(&self) -> Error {
        Error::passing(format!("{} at the target is no longer as this process left it", self.name))
    }
}

pub struct Row<C> {
    /// An appended row has text that no other has, but a repeat of it.
    pub key: Key,
    /// One for each of the table's columns.
    pub cells: Cells<C>,
}

/// No key is in it twice.
pub struct Effect<C> {
    pub removed: Vec<Key>,
    /// Each takes the place of any that has its key. Appended ones are in order.
    pub rows: Vec<Row<C>>,
}

impl<C> Default for Effect<C> {
    fn default() -> Self {
        Self { removed: Vec::new(), rows: Vec::new() }
    }
}

/// A table's mark as it must be, and as it is to become.
#[derive(Clone, Copy)]
pub struct Swap<'a> {
    pub from: Option<&'a str>,
    pub to: &'a str,
}

pub struct Traits {
    pub name: &'static str,
    /// The most of one write, but for its last change.
    pub most_rows: usize,
    pub most_bytes: usize,
    /// A write happens whole or not at all.
    pub is_atomic: bool,
    /// An appended row takes the place of one that has its key, so a message needs no version to show a repeat.
    pub absorbs_repeats: bool,
    pub watch_interval: Duration,
}

#[async_trait]
pub trait ServiceConnector: Send + Sync + 'static {
    type Service: Service;

    /// Changes nothing.
    async fn connect(&self) -> Result<Self::Service>;
}

/// Whatever takes a mark fails with `Table::meddled`, and changes nothing, unless the table has that one.
#[async_trait]
pub trait Service: Send + 'static {
    type Cell: Send + Sync;

    fn identity(&self) -> String;
    fn traits(&self) -> Traits;
    /// For people.
    fn type_of(column: &Column) -> &'static str;
    /// Takes a cell from a `ColumnView`.
    fn cell(table: &Table, column: &Column, cell: &[u8]) -> Result<Self::Cell>;
    fn key(table: &Table, cells: &[&[u8]]) -> Result<Key>;

    /// Finds what can't work there. Changes nothing.
    async fn review(&mut self, tables: &[&Table], findings: &mut Findings) -> Result<()>;
    async fn marks(&mut self, tables: &[&Table]) -> Result<Vec<Option<String>>>;
    async fn has_rows(&mut self, table: &Table) -> Result<bool>;
    /// These columns of each row that is there. It may give nothing for more than two keys, if that is too much at once.
    async fn fetch(
        &mut self,
        table: &Table,
        keys: &[Key],
        columns: &[usize],
    ) -> Result<Option<Vec<Option<Cells<Self::Cell>>>>>;

    /// The versions of the last rows that were appended. One that absorbs repeats needs to give none.
    async fn last_versions(&mut self, table: &Table, count: usize) -> Result<Vec<String>>;

    /// Makes the table if it is absent.
    async fn claim(&mut self, table: &Table, swap: Swap<'_>) -> Result<()>;
    /// Removes first. The mark never changes before the rows.
    async fn write(&mut self, table: &Table, swap: Swap<'_>, effect: Effect<Self::Cell>) -> Result<()>;
    /// Removes every row, in as many steps as it needs.
    async fn clear(&mut self, table: &Table, mark: &str) -> Result<()>;
    /// Returns once all writes are as durable as the service makes them.
    async fn confirm(&mut self) -> Result<()>;
    async fn close(&mut self);
}
