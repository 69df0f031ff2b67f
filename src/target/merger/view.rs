//! A table's rows as they are read back, and a source's rows in the same form.

use std::sync::Arc;

use arrow_array::new_null_array;
use tokio::sync::mpsc;

use super::table::{Contents, Table};
use super::{Driver, Scan, Unfit};
use crate::change::fold::Columns;
use crate::change::{Batch, Column, ColumnBuilder, Op, TableSchema, Version, can_cast, cast};
use crate::error::Result;
use crate::pipeline::audit::{Lens, Scanned, Standing, Traits, unread};
use crate::sql::keeping::WriteMode;

pub struct View {
    table: Table,
    schema: Arc<TableSchema>,
    standing: Standing,
    unfit: Unfit,
}

impl View {
    pub fn new(table: &Table, standing: Standing, unfit: Unfit) -> Self {
        let unfit = if table.state.blanked.is_empty() { unfit } else { Unfit::Null };
        Self { table: table.detached(), schema: table.as_stored(), standing, unfit }
    }
}

impl Lens for View {
    fn schema(&self) -> &Arc<TableSchema> {
        &self.schema
    }

    fn respells(&self, index: usize) -> bool {
        let landed = self.table.layout.columns.iter().find(|column| column.source == index);
        landed.is_some_and(|column| (self.table.dialect.respells)(column, &self.table.offered.columns[index].declared))
    }

    fn view(&self, mut batch: Batch) -> Result<Columns> {
        self.table.conform(&mut batch, self.unfit)?;
        for (index, array) in batch.columns.iter_mut().enumerate() {
            if self.table.layout.columns.iter().all(|column| column.source != index) {
                *array = new_null_array(array.data_type(), array.len());
            }
        }
        Ok(Columns { len: batch.ops.len(), arrays: batch.columns })
    }

    fn traits(&self) -> Traits {
        let Table { mode, offered, state, .. } = &self.table;
        Traits {
            standing: self.standing,
            has_foreign_rows: state.contents == Contents::Shared,
            converges: matches!(mode, WriteMode::Merge | WriteMode::SoftDelete) && !offered.key.is_empty(),
        }
    }
}

impl Table {
    /// The source's columns, with the kinds that they are stored in.
    pub fn as_stored(&self) -> Arc<TableSchema> {
        let mut schema = TableSchema::clone(&self.offered);
        for column in &self.layout.columns {
            if let Some(Column { kind, .. }) = schema.columns.get_mut(column.source) {
                kind.clone_from(&column.kind);
            }
        }
        Arc::new(schema)
    }

    pub fn batch_of(&self, rows: Columns, op: Op) -> Batch {
        let (ops, versions) = (vec![op; rows.len], vec![Version::default(); rows.len]);
        let (unchanged, stamps) = Default::default();
        Batch { schema: self.as_stored(), columns: rows.arrays, ops, versions, unchanged, stamps, overlaps_copy: false }
    }

    /// Rows that were read back, as they were sent. Nothing unless that can be told.
    pub fn as_offered(&self, rows: Columns) -> Option<Batch> {
        let stored = self.batch_of(rows, Op::Insert);
        let column = |((from, to), array): ((&Column, &Column), _)| {
            let (array, changed) = can_cast(&from.kind, &to.kind).then(|| cast(&from.kind, &to.kind, array))?.ok()?;
            changed.is_empty().then_some(array)
        };
        let columns = stored.schema.columns.iter().zip(&self.offered.columns).zip(&stored.columns).map(column);
        Some(Batch { columns: columns.collect::<Option<_>>()?, schema: self.offered.clone(), ..stored })
    }

    /// Takes what follows `FROM`, and gives rows in the shape of `as_stored`.
    pub async fn read(
        &self,
        driver: &mut dyn Driver,
        from: &str,
        keys: Option<Columns>,
        is_removal: bool,
        rows: mpsc::Sender<Scanned>,
    ) -> Result<()> {
        let (schema, columns) = (self.as_stored(), self.layout.columns.iter());
        let columns: Vec<_> = columns.filter(|column| column.source < schema.columns.len()).collect();
        let keys = keys.map(|keys| self.rows(self.layout.key_columns().collect(), vec![keys]));
        let (sender, mut parts) = mpsc::channel(2);
        let passing = async {
            while let Some(Columns { arrays, len }) = parts.recv().await {
                let array =
                    |(index, column): (usize, &Column)| match columns.iter().position(|read| read.source == index) {
                        Some(place) => Ok(arrays[place].clone()),
                        None => Ok(new_null_array(ColumnBuilder::new(column.kind.clone()).finish()?.data_type(), len)),
                    };
                let arrays = schema.columns.iter().enumerate().map(array).collect::<Result<_>>()?;
                rows.send(Scanned { rows: Columns { arrays, len }, is_removal }).await.map_err(|_| unread())?;
            }
            Ok(())
        };
        tokio::try_join!(driver.scan(Scan { columns: &columns, from, staged: keys.as_ref() }, sender), passing)
            .map(drop)
    }

    pub async fn read_all(&self, driver: &mut dyn Driver, from: &str) -> Result<Vec<Columns>> {
        let ((sender, mut parts), mut all) = (mpsc::channel(2), Vec::new());
        let collecting = async {
            while let Some(Scanned { rows, .. }) = parts.recv().await {
                all.push(rows);
            }
            Ok(())
        };
        tokio::try_join!(self.read(driver, from, None, false, sender), collecting).map(|_| all)
    }
}
