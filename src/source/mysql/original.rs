//! Reads the tables as they are now, for a comparison with the target.

use async_trait::async_trait;
use mysql_async::Conn;
use tokio::sync::mpsc;

use super::catalog::Catalog;
use super::place::{Offset, Place, State};
use super::snapshot::{TableQuery, reading_connection};
use super::value::Charsets;
use super::{Server, history};
use crate::change::fold::Columns;
use crate::change::{Batch, Checkpoint, ColumnView, Counter, Version};
use crate::client::mysql::counters;
use crate::error::Result;
use crate::pipeline::audit::Original;
use crate::pipeline::{Offer, PipelineId, Record, Timing};
use crate::source::drain::Drain;
use crate::source::state::Position;
use crate::sql::{joined, literal};

const KEYS_PER_QUERY: usize = 500;

struct Tables {
    server: Server,
    catalog: Catalog,
    connection: Conn,
    mark: Offset,
    /// The place from which the log was last found to hold a change, or none, before the mark.
    peeked: Option<(Place, bool)>,
}

pub async fn open(mut server: Server, pipeline: Option<&Record>) -> Result<Box<dyn Original>> {
    let state =
        pipeline.and_then(|record| record.checkpoint.as_ref()).map(State::read).transpose()?.unwrap_or_default();
    server.timing = Timing::AtOnce;
    let mut charsets = Charsets::list(&mut server.control).await?;
    let catalog = Catalog::read(&mut server, &mut charsets, &state).await?;
    let connection = reading_connection(&server.options.params).await?;
    Ok(Box::new(Tables { server, catalog, connection, mark: Offset::default(), peeked: None }))
}

#[async_trait]
impl Original for Tables {
    fn offer(&self) -> Offer {
        self.catalog.offer(&self.server)
    }

    fn is_unlogged(&self, _: usize, _: &str) -> bool {
        false
    }

    async fn scan(&mut self, table: usize, keys: Option<&Columns>, rows: mpsc::Sender<Batch>) -> Result<()> {
        let (query, drain) = (TableQuery::new(&self.catalog.tables[table], &PipelineId::random()), Drain::Scan(rows));
        if let Some(keys) = keys {
            let (views, rows) = (ColumnView::all(&keys.arrays)?, Vec::from_iter(0..keys.len));
            let key =
                |&row: &usize| Some(query.key_is(&views.iter().map(|view| view.get(row)).collect::<Option<Vec<_>>>()?));
            for rows in rows.chunks(KEYS_PER_QUERY) {
                let condition = joined(rows.iter().filter_map(key).chain(["false".to_owned()]), " OR ");
                query.read(&mut self.connection, &query.select(&condition), Version::default(), &drain).await?;
            }
            return Ok(());
        }
        let mut after = None;
        loop {
            let until = query.next_bound(&mut self.connection, after.as_ref(), &self.server.options.copy).await?;
            let sql = query.select(&query.between(after.as_ref(), until.as_ref())?);
            query.read(&mut self.connection, &sql, Version::default(), &drain).await?;
            after = until;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    async fn mark(&mut self) -> Result<()> {
        // A one-shot copy needs no right to ask.
        self.mark = self.server.control.log_end().await.unwrap_or(Offset { file: u32::MAX, byte: 0 });
        self.peeked = None;
        Ok(())
    }

    /// An idle pipeline seldom stores a checkpoint, so the log after that is searched for the chosen tables.
    async fn is_passed(&mut self, pipeline: &Record) -> Result<Option<bool>> {
        let Some(checkpoint) = &pipeline.checkpoint else { return Ok(Some(false)) };
        let position: Position<Place> = match checkpoint.upstream() {
            Some(upstream) if upstream.id.is_empty() => return Ok(None),
            Some(upstream) => Position::read(&Checkpoint { position: upstream.position, ..checkpoint.clone() })?,
            None if State::read(checkpoint)?.detail().log.is_none() => return Ok(Some(true)),
            None => Position::read(checkpoint)?,
        };
        let Some(at) = position.at else { return Ok(Some(false)) };
        if at.offset >= Some(self.mark) {
            return Ok(Some(true));
        }
        if self.peeked.as_ref().is_none_or(|(place, _)| *place != at) {
            let is_chosen = |database: &str, table: &str| self.catalog.find(database, table).is_some();
            match history::has_changes(&mut self.server.control, &self.server.options.params, &at, self.mark, is_chosen)
                .await
            {
                Ok(has_changes) => self.peeked = Some((at, has_changes)),
                Err(_) => return Ok(None),
            }
        }
        Ok(self.peeked.as_ref().map(|(_, has_changes)| !has_changes))
    }

    async fn counters(&mut self) -> Result<Vec<Counter>> {
        let scope = self
            .server
            .options
            .params
            .database
            .as_ref()
            .map(|database| format!("table_schema = {}", literal(database)));
        counters(&mut self.connection, scope.as_deref().unwrap_or("true")).await
    }
}
