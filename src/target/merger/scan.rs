//! What a driver needs to read a table back.

use tokio::sync::mpsc;

use super::Rows;
use crate::change::fold::Columns;
use crate::change::{BadValue, ColumnBuilder, Kind};
use crate::error::{Error, Result};
use crate::pipeline::audit::unread;
use crate::sql::{TargetColumn, identifier, list};

#[derive(Clone, Copy)]
pub struct Scan<'a> {
    /// Of the table that `from` calls `t`.
    pub columns: &'a [&'a TargetColumn],
    pub from: &'a str,
    pub staged: Option<&'a Rows<'a>>,
}

impl Scan<'_> {
    /// Takes what to select for a column, given its name as SQL.
    pub fn sql(&self, output: impl Fn(&TargetColumn, String) -> String) -> String {
        let outputs = self.columns.iter().map(|column| output(column, format!("t.{}", identifier(&column.name))));
        format!("SELECT {} FROM {}", list(outputs), self.from)
    }

    /// A value of a column that is wider than its source's, or NULL if the cast would round it.
    pub fn narrowed(column: &TargetColumn, name: &str, sql_type: &str) -> String {
        let narrow = format!("CAST({name} AS {sql_type})");
        let is_number =
            matches!(column.kind, Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Float32 | Kind::Decimal { .. });
        let is_time = matches!(column.kind, Kind::Time | Kind::Timestamp | Kind::TimestampTz);
        if is_number || is_time { format!("CASE WHEN {narrow} = {name} THEN {narrow} END") } else { narrow }
    }

    pub fn unreadable(column: &TargetColumn) -> Error {
        Error::stop(
            format!("column {} at the target holds a value that no {} is stored as", column.name, column.declared),
            "correct it there, or resync the table",
        )
    }
}

/// Gathers the cells of a scan that gives one row at a time.
pub struct Gatherer<'a> {
    columns: &'a [&'a TargetColumn],
    cells: Vec<ColumnBuilder>,
    size: (usize, usize),
    rows: mpsc::Sender<Columns>,
}

impl<'a> Gatherer<'a> {
    const PART_BYTES: usize = 2 << 20;

    pub fn new(scan: Scan<'a>, rows: mpsc::Sender<Columns>) -> Self {
        let cells = scan.columns.iter().map(|column| ColumnBuilder::new(column.kind.clone())).collect();
        Self { columns: scan.columns, cells, size: (0, 0), rows }
    }

    /// `push` takes a column's index, and gives the bytes of the cell that it has pushed. Says whether a part is full.
    pub fn push(&mut self, mut push: impl FnMut(usize, &mut ColumnBuilder) -> Result<usize, BadValue>) -> Result<bool> {
        for (index, cells) in self.cells.iter_mut().enumerate() {
            self.size.1 += push(index, cells).map_err(|BadValue| Scan::unreadable(self.columns[index]))?.max(8);
        }
        self.size.0 += 1;
        Ok(self.size.1 >= Self::PART_BYTES)
    }

    pub async fn send(&mut self) -> Result<()> {
        let finish = |(cells, column): (&mut ColumnBuilder, &&TargetColumn)| {
            let next = cells.successor();
            std::mem::replace(cells, next).finish().map_err(|_| Scan::unreadable(column))
        };
        let arrays = self.cells.iter_mut().zip(self.columns).map(finish).collect::<Result<_>>()?;
        match std::mem::take(&mut self.size).0 {
            0 => Ok(()),
            len => self.rows.send(Columns { arrays, len }).await.map_err(|_| unread()),
        }
    }
}
