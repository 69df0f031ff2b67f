//! Reads the tables as they are now, for a comparison with the target.

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio_postgres::types::Type;

use super::catalog::{Catalog, json_rows};
use super::snapshot::{scan_keys, scan_table};
use super::state::{Position, State};
use super::{Lsn, Server, preflight, slot};
use crate::change::fold::Columns;
use crate::change::{Batch, Checkpoint, Counter};
use crate::client::postgres::counters;
use crate::error::{Fault, Findings, Result};
use crate::pipeline::audit::Original;
use crate::pipeline::{Offer, PipelineId, Record, Timing};
use crate::source::drain::Drain;
use crate::sql::identifier;

/// A stopped pipeline that has more messages than this to read counts as behind.
const MOST_PEEKED: i32 = 10_000;

/// Says whether a transaction that ends after a place has changed a row, or may have.
const PEEK: &str = "
WITH sent AS (SELECT lsn, xid::text, chr(get_byte(data, 0)) AS kind
              FROM pg_logical_slot_peek_binary_changes($1, NULL, $4, 'proto_version', '1', 'publication_names', $2))
SELECT to_json((SELECT count(*) FROM sent) >= $4 OR EXISTS (
  SELECT FROM sent AS change JOIN sent AS commit USING (xid)
  WHERE change.kind IN ('I', 'U', 'D', 'T') AND commit.kind = 'C' AND commit.lsn > $3::pg_lsn))::text";

struct Tables {
    server: Server,
    catalog: Catalog,
    mark: Lsn,
}

pub async fn open(mut server: Server, pipeline: Option<&Record>) -> Result<Box<dyn Original>> {
    let mut state =
        pipeline.and_then(|record| record.checkpoint.as_ref()).map(State::read).transpose()?.unwrap_or_default();
    // A publisher's own publication may leave out rows and columns.
    if pipeline.is_none() && server.options.publication.is_some() {
        preflight::choose_log(&server, &PipelineId::random(), &mut state, &mut Findings::default()).await?;
    }
    server.timing = Timing::AtOnce;
    let catalog = Catalog::read(&server, &state).await?;
    Ok(Box::new(Tables { server, catalog, mark: Lsn::default() }))
}

#[async_trait]
impl Original for Tables {
    fn offer(&self) -> Offer {
        self.catalog.offer(&self.server)
    }

    fn is_unlogged(&self, table: usize, column: &str) -> bool {
        self.catalog.tables[table].generated.iter().any(|name| name == column)
    }

    async fn scan(&mut self, table: usize, keys: Option<&Columns>, rows: mpsc::Sender<Batch>) -> Result<()> {
        let (table, drain) = (&self.catalog.tables[table], Drain::Scan(rows));
        match keys {
            Some(keys) => scan_keys(&self.server, table, keys, &drain).await,
            None => scan_table(&self.server, table, &drain).await,
        }
    }

    async fn mark(&mut self) -> Result<()> {
        self.mark = slot::horizon(&self.server.client).await?;
        Ok(())
    }

    /// An idle pipeline stores no checkpoint, but tells the server how far it has read with nothing left to store.
    async fn is_passed(&mut self, pipeline: &Record) -> Result<Option<bool>> {
        let Some(checkpoint) = &pipeline.checkpoint else { return Ok(Some(false)) };
        let (position, [slot, publication]) = match checkpoint.upstream() {
            Some(upstream) if upstream.id.is_empty() => return Ok(None),
            Some(upstream) => {
                let (generated, options) = (format!("{}{}", slot::PREFIX, upstream.id), &self.server.options);
                let names =
                    [&options.slot, &options.publication].map(|given| given.as_ref().unwrap_or(&generated).clone());
                (Position::read(&Checkpoint { position: upstream.position, ..checkpoint.clone() })?, names)
            }
            None => match &State::read(checkpoint)?.detail().log {
                Some(log) => (Position::read(checkpoint)?, [log.slot.name.clone(), log.publication.name.clone()]),
                None => return Ok(Some(true)),
            },
        };
        let Some(at) = position.at else { return Ok(Some(false)) };
        if at >= self.mark {
            return Ok(Some(true));
        }
        let sql = "SELECT json_build_array(active, confirmed_flush_lsn, replay_lsn)::text
                   FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid WHERE slot_name = $1";
        let found: Option<(bool, Option<Lsn>, Option<Lsn>)> =
            json_rows(&self.server.client, sql, &[(&slot, Type::NAME)]).await?.pop();
        Ok(match found {
            Some((_, Some(confirmed), _)) if confirmed > at => Some(false),
            Some((true, _, applied)) => Some(applied >= Some(self.mark)),
            Some((false, ..)) => {
                let (publication, at) = (identifier(&publication), at.to_string());
                let parameters = [
                    (&slot as _, Type::NAME),
                    (&publication as _, Type::TEXT),
                    (&at as _, Type::TEXT),
                    (&MOST_PEEKED as _, Type::INT4),
                ];
                match json_rows::<bool>(&self.server.client, PEEK, &parameters).await {
                    Ok(is_behind) => Some(is_behind == [false]),
                    Err(error) if error.fault == Fault::Passing => Some(false),
                    Err(_) => None,
                }
            }
            None => None,
        })
    }

    async fn counters(&mut self) -> Result<Vec<Counter>> {
        counters(&self.server.client).await
    }
}
