//! Reads a table's first rows through a pipeline's transforms, and changes nothing.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::Pipeline;
use super::transform::Shaper;
use crate::change::{Batch, ColumnView, TableSchema, text};
use crate::error::{Error, Findings, Result, all_clear};

const MOST_ROWS: usize = 10;
/// A filter may keep none.
const MOST_READ: usize = 100_000;

type Rows = Vec<Vec<Option<String>>>;

/// Takes `schema.table`. Gives the table as a sink would be sent it.
pub async fn preview(pipeline: &Pipeline, table: &str) -> Result<(Arc<TableSchema>, Rows)> {
    let source = pipeline.source.connect().await.map_err(|error| error.context("source"))?;
    let mut original = source.original(None).await.map_err(|error| error.context("there is no preview"))?;
    let (mut offer, mut findings) = (original.offer(), Findings::default());
    let find = |tables: &[Arc<TableSchema>]| {
        let absent = || Error::usage(format!("the pipeline has no table {table}"), "name one that its check lists");
        tables.iter().position(|offered| offered.name.to_string() == table).ok_or_else(absent)
    };
    let index = find(&offer.tables)?;
    let shaper = Shaper::plan(&pipeline.transforms, &mut offer, true, &mut findings);
    all_clear(&findings.problems)?;
    let schema = offer.tables[find(&offer.tables)?].clone();

    let (sender, mut batches) = mpsc::channel::<Batch>(1);
    let taking = async move {
        let (mut rows, mut read) = (Rows::new(), 0);
        while let Some(batch) = batches.recv().await {
            read += batch.ops.len();
            show(&shaper.apply(batch)?, &mut rows)?;
            if rows.len() == MOST_ROWS || read > MOST_READ {
                return Ok((rows, true));
            }
        }
        Result::<_>::Ok((rows, false))
    };
    // A scan that is cut short fails.
    let (scanned, taken) = tokio::join!(original.scan(index, None, sender), taking);
    let (rows, is_cut_short) = taken?;
    if is_cut_short { Ok((schema, rows)) } else { scanned.map(|()| (schema, rows)) }
}

fn show(batch: &Batch, rows: &mut Rows) -> Result<()> {
    let views = ColumnView::all(&batch.columns)?;
    for row in 0..batch.ops.len().min(MOST_ROWS - rows.len()) {
        let cells = views.iter().zip(&batch.schema.columns);
        rows.push(cells.map(|(view, column)| view.get(row).map(|cell| text::shown(&column.kind, cell))).collect());
    }
    Ok(())
}
