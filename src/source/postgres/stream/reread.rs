//! Reads from the source the large values that neither the log nor the target can supply.
//!
//! A transform may need them. So does a row that changed its key while its table's copy was read in parts, which may
//! have missed it under both keys. What is read may be newer than the change, so the table counts
//! as read until now, and stays out of sight until later changes have set it right.

use std::time::Duration;

use super::route::Route;
use crate::change::{ColumnBuilder, ColumnView, text};
use crate::client::postgres::cell::Cell;
use crate::client::postgres::query_text;
use crate::error::{Error, Result};
use crate::source::postgres::Server;
use crate::source::postgres::catalog::{SourceTable, Visibility};
use crate::source::postgres::snapshot::key_operand;
use crate::sql::{identifier, list, literal};

pub const VISIBILITY_POLL: Duration = Duration::from_millis(20);

/// Gives the text of each wanted column, unless the row is gone.
pub async fn cells(
    server: &Server,
    table: &SourceTable,
    route: &Route,
    row: &[Cell<'_>],
    wanted: &[usize],
    transaction: u32,
) -> Result<Option<Vec<Option<String>>>> {
    let (columns, cells) = (&table.schema.columns, route.cells(row).collect::<Vec<_>>());
    let mut key = Vec::new();
    for &index in &table.schema.key {
        let (cell, binary) = cells[index];
        let unreadable = || Error::unexpected(format!("a change to {} lacks its key", table.schema.name));
        let mut builder = ColumnBuilder::new(columns[index].kind.clone());
        binary.push(cell, &mut builder).map_err(|_| unreadable())?;
        let (column, mut rendered) = (builder.finish()?, String::new());
        text::render(&columns[index].kind, ColumnView::new(&column)?.get(0).ok_or_else(unreadable)?, &mut rendered);
        key.push(format!("{} = {}", key_operand(&columns[index]), literal(&rendered)));
    }
    let sql = format!(
        "SELECT pg_current_snapshot(), t.* FROM (SELECT) AS always LEFT JOIN (SELECT true, {} FROM {} WHERE {}) AS t ON true",
        list(wanted.iter().map(|&index| identifier(&columns[index].name))),
        table.rows_sql(),
        key.join(" AND "),
    );
    loop {
        let mut values = query_text(&server.client, &sql).await?.pop().unwrap_or_default().into_iter();
        let seen = values.next().flatten().and_then(|snapshot| Visibility::parse(&snapshot));
        if seen.ok_or_else(|| Error::unexpected("can't read the server's snapshot"))?.includes(transaction) {
            return Ok(values.next().flatten().map(|_| values.collect()));
        }
        tokio::time::sleep(VISIBILITY_POLL).await;
    }
}
