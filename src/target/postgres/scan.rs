//! Reads a table back, in binary.

use std::pin::pin;

use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_postgres::Client;
use tokio_postgres::types::{FromSql, ToSql, Type};

use super::{encode, staging};
use crate::change::fold::Columns;
use crate::change::{BadValue, Column, Kind};
use crate::client::postgres::cell::{Binary, Cell, exact_output};
use crate::client::postgres::classify;
use crate::error::Result;
use crate::sql::TargetColumn;
use crate::sql::postgres::type_sql;
use crate::target::merger::{Gatherer, Scan};

struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub async fn scan(client: &Client, scan: Scan<'_>, rows: mpsc::Sender<Columns>) -> Result<()> {
    let sql = scan.sql(|column, name| match &column.kind {
        kind if column.is_widened && *kind != Kind::Text => {
            exact_output(kind, Scan::narrowed(column, &name, &type_sql(column.declared.base())))
        }
        kind => exact_output(kind, name),
    });
    let decoder = |TargetColumn { name, kind, declared, .. }: &TargetColumn| {
        Binary::of_output(&Column { name: name.clone(), kind: kind.clone(), declared: declared.clone() })
    };
    let decoders: Vec<_> = scan.columns.iter().map(|column| decoder(column)).collect();
    let arrays = scan.staged.map(encode::arrays).transpose()?.unwrap_or_default();
    let (parameters, types): (Vec<_>, Vec<_>) =
        arrays.iter().map(|array| (array as &(dyn ToSql + Sync), array.array_type.clone())).unzip();
    let sql = if arrays.is_empty() { sql } else { staging(arrays.len(), &sql) };
    // The client asks about a type such as an enum on this connection, and would wait for ever behind unread rows.
    let statement = client.prepare_typed(&sql, &types).await.map_err(classify)?;
    let mut found = pin!(client.query_raw(&statement, parameters).await.map_err(classify)?);
    let mut gatherer = Gatherer::new(scan, rows);
    while let Some(row) = found.next().await {
        let row = row.map_err(classify)?;
        let is_full = gatherer.push(|index, cells| {
            let raw = row.try_get::<_, Option<Raw<'_>>>(index).map_err(|_| BadValue)?.map(|raw| raw.0);
            decoders[index].push(raw.map_or(Cell::Null, Cell::Binary), cells).map(|()| raw.map_or(0, <[u8]>::len))
        });
        if is_full? {
            gatherer.send().await?;
        }
    }
    gatherer.send().await
}
