//! The columns of a table's files, and its changes as their rows.
//!
//! Taken in the order of their versions, the rows after the last `t` give the table.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};

use crate::change::fold::Columns;
use crate::change::{Batch, Column, ColumnBuilder, ColumnView, Declared, Kind, Op, TableSchema, Version};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::plain::{Datum, Fields, rows};
use crate::sql::keeping::{OP, UNCHANGED, VERSION};

const TABLE: &str = "_logwake_table";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Company {
    Alone,
    /// Other tables' rows go to the same place.
    Mixed,
}

pub struct Shape {
    pub source: Arc<TableSchema>,
    /// With logwake's own columns at its end.
    pub written: TableSchema,
}

impl Shape {
    pub fn new(source: &Arc<TableSchema>, company: Company) -> Self {
        let mut written = TableSchema::clone(source);
        // Plain messages have no schema, and with no key they are only ever added.
        if !source.name.schema.is_empty() || !source.key.is_empty() {
            let own =
                [(TABLE, company == Company::Mixed), (OP, true), (VERSION, true), (UNCHANGED, !source.key.is_empty())];
            let column = |name: &str| Column { name: name.to_owned(), kind: Kind::Text, declared: Declared::text() };
            written.columns.extend(own.into_iter().filter(|own| own.1).map(|own| column(own.0)));
        }
        Self { source: source.clone(), written }
    }

    fn own(&self) -> &[Column] {
        &self.written.columns[self.source.columns.len()..]
    }

    pub fn is_log(&self) -> bool {
        !self.own().is_empty()
    }

    pub fn check_names(&self) -> Result<()> {
        let is_own = |column: &&Column| self.own().iter().any(|own| own.name.eq_ignore_ascii_case(&column.name));
        let Some(Column { name, .. }) = self.source.columns.iter().find(is_own) else { return Ok(()) };
        let table = &self.source.name;
        Err(Error::stop(
            format!("column {name} of {table} has the name of one that logwake adds"),
            format!("rename it with --set 'transforms.{table}.rename.{name}=NAME'"),
        ))
    }

    /// Rows of a copy, which come before every change of their era.
    pub fn copied(&self, batch: Batch, era: u32) -> Result<Columns> {
        let (len, version) = (batch.ops.len(), Version::default().sortable(era, Op::Read));
        Ok(self.marked(batch.columns, len, ["r", &version]))
    }

    pub fn changes(&self, mut batch: Batch, era: u32) -> Result<Columns> {
        if !self.is_log() {
            let only_adds = batch.ops.iter().all(|op| op.is_stored()) && batch.unchanged.is_empty();
            let rows = Columns { len: batch.ops.len(), arrays: batch.columns };
            return if only_adds { Ok(rows) } else { Err(self.only_grows()) };
        }
        let mut letters = batch.log_letters(&self.source.key)?;
        let is_needed = |&row: &usize| batch.ops[row] != Op::Before || letters.get(row + 1) != Some(&"u");
        let needed = Vec::from_iter((0..batch.ops.len()).filter(is_needed));
        if needed.len() < letters.len() {
            (batch, letters) = (batch.select(&needed)?, needed.iter().map(|&row| letters[row]).collect());
        }
        let rows = 0..batch.ops.len();
        let unchanged = |row| {
            let names = Vec::from_iter(batch.lacking(row).map(|index| self.source.columns[index].name.as_str()));
            (!names.is_empty()).then(|| serde_json::Value::from(names).to_string())
        };
        let own = self.own().iter().map(|column| match column.name.as_str() {
            TABLE => StringArray::new_repeated(self.source.name.to_string(), rows.len()),
            OP => StringArray::from_iter_values(&letters),
            VERSION => {
                StringArray::from_iter_values(rows.clone().map(|row| batch.versions[row].sortable(era, batch.ops[row])))
            }
            _ => rows.clone().map(unchanged).collect(),
        });
        let arrays = batch.columns.iter().cloned().chain(own.map(|array| Arc::new(array) as _)).collect();
        Ok(Columns { arrays, len: rows.len() })
    }

    /// The row that ends all before it.
    pub fn truncate(&self, version: Version, era: u32) -> Result<Columns> {
        if !self.is_log() {
            return Err(self.only_grows());
        }
        let null = |column: &Column| {
            let mut cell = ColumnBuilder::new(column.kind.clone());
            cell.push_null();
            cell.finish()
        };
        let arrays = self.source.columns.iter().map(null).collect::<Result<_, _>>()?;
        Ok(self.marked(arrays, 1, ["t", &version.sortable(era, Op::Delete)]))
    }

    fn marked(&self, mut arrays: Vec<ArrayRef>, len: usize, [op, version]: [&str; 2]) -> Columns {
        let own = self.own().iter().map(|column| match column.name.as_str() {
            TABLE => StringArray::new_repeated(self.source.name.to_string(), len),
            OP => StringArray::new_repeated(op, len),
            VERSION => StringArray::new_repeated(version, len),
            _ => StringArray::new_null(len),
        });
        arrays.extend(own.map(|array| Arc::new(array) as ArrayRef));
        Columns { arrays, len }
    }

    fn only_grows(&self) -> Error {
        let table = &self.source.name;
        let cause =
            format!("{table} has neither a schema nor a key, so its rows can only be added, and one has changed");
        Error::stop(cause, "name its key's columns in source.keys").of_table(table)
    }

    /// Gives each row as the fields of a record.
    pub(super) fn each_record<'a>(
        &'a self,
        rows: &'a Columns,
        mut each: impl FnMut(Fields<'a>) -> Result<()>,
    ) -> Result<()> {
        let views = ColumnView::all(&rows.arrays)?;
        (0..rows.len).try_for_each(|row| {
            let cells = self.written.columns.iter().zip(&views);
            let field = |(column, view): (&'a Column, &ColumnView<'a>)| -> (_, Datum<'a>) {
                (column.name.as_str().into(), rows::datum(&column.kind, view.get(row)))
            };
            each(cells.map(field).collect())
        })
    }

    pub(super) fn unfit(&self, Malformed(reason): Malformed, remedy: impl Into<String>) -> Error {
        Error::stop(format!("{} can't be written: {reason}", self.source.name), remedy).of_table(&self.source.name)
    }

    pub(super) fn as_text(&self, column: &str) -> String {
        format!("keep the column as text with --set 'transforms.{}.cast.{column}=text'", self.source.name)
    }
}
