//! A binary `COPY` that takes batch after batch.
//!
//! Each new `COPY` costs two round trips, during which the server loads nothing, and a new ring of buffers.

use std::pin::Pin;

use bytes::Bytes;
use futures::SinkExt;
use tokio_postgres::{Client, CopyInSink};

use super::encode::{COPY_HEADER, COPY_TRAILER, CopyPieces};
use crate::change::TableName;
use crate::client::postgres::classify;
use crate::error::Result;
use crate::target::merger::{Rows, all_taken};

pub struct Loading {
    pub statement: String,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    sent: u64,
    /// As the source names it.
    table: TableName,
}

impl Loading {
    pub async fn start(client: &Client, statement: String, table: &TableName) -> Result<Self> {
        let mut sink = Box::pin(client.copy_in(&statement).await.map_err(classify)?);
        sink.feed(Bytes::from_static(COPY_HEADER)).await.map_err(classify)?;
        Ok(Self { statement, sink, sent: 0, table: table.clone() })
    }

    pub async fn send(&mut self, rows: &Rows<'_>) -> Result<()> {
        let mut pieces = CopyPieces::new(rows);
        while let Some(piece) = pieces.next()? {
            self.sink.send(piece).await.map_err(classify)?;
        }
        self.sent += rows.len();
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        let finishing = async {
            self.sink.feed(Bytes::from_static(COPY_TRAILER)).await.map_err(classify)?;
            all_taken(self.sent, self.sink.as_mut().finish().await.map_err(classify)?)
        };
        finishing.await.map_err(|error| error.of_table(&self.table))
    }
}
