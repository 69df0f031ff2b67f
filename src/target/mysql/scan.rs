//! Reads a table back, in the forms that it was written in.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};
use tokio::sync::mpsc;

use super::encode::Form;
use crate::change::fold::Columns;
use crate::change::{BadValue, ColumnBuilder, Kind, text};
use crate::client::mysql::classify;
use crate::error::Result;
use crate::target::merger::{Gatherer, Scan};

pub async fn scan(connection: &mut Conn, scan: Scan<'_>, rows: mpsc::Sender<Columns>) -> Result<()> {
    let sql = scan.sql(|column, name| match Form::of(column) {
        // By itself a float prints with six digits.
        Form::Float => format!("{name} * 1e0"),
        Form::Bool | Form::Unsigned(_) => format!("{name} + 0"),
        Form::Text | Form::Hex | Form::Printed(_) => name,
    });
    let (mut found, mut gatherer) = (connection.query_iter(sql).await.map_err(classify)?, Gatherer::new(scan, rows));
    while let Some(row) = found.next().await.map_err(classify)? {
        let is_full = gatherer.push(|index, cells| match row.as_ref(index) {
            Some(Value::Bytes(cell)) => push(cell, cells).map(|()| cell.len()),
            _ => {
                cells.push_null();
                Ok(0)
            }
        });
        if is_full? {
            gatherer.send().await?;
        }
    }
    gatherer.send().await
}

fn push(cell: &[u8], into: &mut ColumnBuilder) -> Result<(), BadValue> {
    match (into.kind(), cell) {
        (Kind::Bytes, _) => into.push_bytes(cell),
        (Kind::Bool, [digit @ (b'0' | b'1')]) => into.push_bytes(&[digit - b'0']),
        (Kind::Float32, _) => {
            let number: f64 = str::from_utf8(cell).ok().and_then(|text| text.parse().ok()).ok_or(BadValue)?;
            into.push_bytes(&(number as f32).to_ne_bytes())
        }
        _ => text::parse_widened(cell, into),
    }
}
