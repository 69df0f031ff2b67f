//! Reads a table, or some of its keys, over the source's own connection.

use super::chunks::{self, Chunk, End};
use super::copy::TableCopy;
use crate::change::fold::Columns;
use crate::change::{Column, ColumnView, Version, text};
use crate::client::postgres::classify;
use crate::error::{Error, Result};
use crate::source::Next;
use crate::source::drain::Drain;
use crate::source::postgres::Server;
use crate::source::postgres::catalog::SourceTable;
use crate::sql::{identifier, list, literal};

const KEYS_PER_QUERY: usize = 1000;

pub async fn scan_table(server: &Server, table: &SourceTable, drain: &Drain) -> Result<()> {
    let client = &server.client;
    client.batch_execute(BEGIN).await.map_err(classify)?;
    let chunks = chunks::by_pages(client, table, server.options.copy.chunk_bytes).await?;
    read(server, table, chunks, drain).await
}

pub async fn scan_keys(server: &Server, table: &SourceTable, keys: &Columns, drain: &Drain) -> Result<()> {
    let (views, rows) = (ColumnView::all(&keys.arrays)?, Vec::from_iter(0..keys.len));
    let columns: Vec<_> = table.schema.key.iter().map(|&index| &table.schema.columns[index]).collect();
    let key = |&row: &usize| {
        let cells = columns
            .iter()
            .zip(&views)
            .map(|(column, view)| Some(literal(&text::printed(&column.kind, view.get(row)?))));
        Some(format!("({})", list(cells.collect::<Option<Vec<_>>>()?)))
    };
    let subject = list(columns.iter().map(|column| key_operand(column)));
    let chunk = |rows: &[usize]| {
        let keys = list(rows.iter().filter_map(key));
        (!keys.is_empty()).then(|| Chunk { conditions: vec![format!("({subject}) IN ({keys})")], end: End::Page })
    };
    server.client.batch_execute(BEGIN).await.map_err(classify)?;
    read(server, table, rows.chunks(KEYS_PER_QUERY).filter_map(chunk).collect(), drain).await
}

/// What a literal can be compared with. A type that isn't built in has its operators off the search path.
pub fn key_operand(column: &Column) -> String {
    let name = identifier(&column.name);
    if column.declared.base().name().is_some() { format!("concat({name})") } else { name }
}

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SAVEPOINT unlocked";

async fn read(server: &Server, table: &SourceTable, chunks: Vec<Chunk>, drain: &Drain) -> Result<()> {
    let copy = TableCopy::new(table, Version::default());
    for chunk in chunks {
        if copy.read(&server.client, &chunk, drain).await? == Next::Resurvey {
            return Err(Error::passing(format!("{} was rewritten while it was read", table.schema.name)));
        }
    }
    server.client.batch_execute("ROLLBACK").await.map_err(classify)
}
