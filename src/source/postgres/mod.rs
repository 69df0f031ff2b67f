//! Postgres as a source: a copy under a slot's snapshot, then its log through `pgoutput`.
//!
//! A commit is in the log before queries can see it, so a position sampled beside a query proves
//! nothing about what that query saw. Every copy therefore runs under a snapshot that a slot
//! exported, whose position is exact, and every look at the catalog records which commits it saw.

mod catalog;
mod fingerprint;
mod lsn;
mod original;
mod preflight;
mod publication;
mod queried;
mod reader;
mod replication;
mod slot;
mod snapshot;
mod state;
mod stream;

#[cfg(any(test, feature = "probes"))]
pub use self::stream::probe;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio_postgres::Client;

pub use self::lsn::Lsn;
pub(super) use self::queried::query_session;
use self::state::State;
use super::{CopyOptions, SnapshotMode};
use crate::change::{Checkpoint, TablePatterns};
use crate::client::postgres::{Identity, Params, classify, connect, identify};
use crate::error::Result;
use crate::pipeline::audit::Original;
use crate::pipeline::{Lag, Origin, Record, Slot, Source, SourceConnector, Summary, Survey, Terms, Timing};

pub struct PostgresOptions {
    pub params: Params,
    pub patterns: TablePatterns,
    pub copy: CopyOptions,
    pub slot: Option<String>,
    pub publication: Option<String>,
    pub start: Option<Lsn>,
}

pub struct PostgresConnector(pub Arc<PostgresOptions>);

#[async_trait]
impl SourceConnector for PostgresConnector {
    fn address(&self) -> String {
        self.0.params.address()
    }

    fn is_endless(&self) -> bool {
        self.0.copy.mode != SnapshotMode::Only
    }

    fn tells_lag(&self) -> bool {
        self.is_endless()
    }

    fn summarize(&self, checkpoint: &Checkpoint) -> Result<Summary> {
        let state = State::read(checkpoint)?;
        Ok(Summary { slot: state.detail().log.as_ref().map(|log| log.slot.name.clone()), ..state.summary() })
    }

    async fn connect(&self) -> Result<Box<dyn Source>> {
        let (client, params) = open(&self.0.params).await?;
        let identity = identify(&client).await?;
        Ok(Box::new(Server {
            options: self.0.clone(),
            client: Arc::new(client),
            params,
            identity,
            patterns: self.0.patterns.clone(),
            timing: Timing::default(),
        }))
    }
}

/// With no search path, names that are printed come with their schema, and no user's function stands in for a built-in one.
const SETTINGS: &str = "SET search_path = ''; SET client_min_messages = warning";

async fn open(params: &Params) -> Result<(Client, Params)> {
    let (client, params) = connect(params).await?;
    client.batch_execute(SETTINGS).await.map_err(classify)?;
    Ok((client, params))
}

/// The source, with a connection for everything but the copy and the log.
struct Server {
    options: Arc<PostgresOptions>,
    client: Arc<Client>,
    /// They lead to this very server, where the URL names several.
    params: Params,
    identity: Identity,
    /// These two are the session's.
    patterns: TablePatterns,
    timing: Timing,
}

#[async_trait]
impl Source for Server {
    fn origin(&self, _: &[Record]) -> Origin {
        Origin { identity: self.identity.database.clone(), address: self.options.params.address() }
    }

    async fn survey(mut self: Box<Self>, pipeline: &Record, terms: &Terms) -> Result<Survey> {
        (self.patterns, self.timing) = (self.patterns.without(&terms.left_out), terms.timing.clone());
        reader::survey(*self, pipeline, terms).await
    }

    async fn original(self: Box<Self>, pipeline: Option<&Record>) -> Result<Box<dyn Original>> {
        original::open(*self, pipeline).await
    }

    async fn abandon_slot(&self, name: &str) -> Result<()> {
        slot::remove(&self.client, name, slot::IfActive::EndIt).await.map(drop)
    }

    async fn slots(&self, also: Option<&str>) -> Result<Vec<Slot>> {
        let slots = slot::list(&self.client).await?.into_iter();
        let ours = slots.filter(|slot| slot.name.starts_with(slot::PREFIX) || Some(slot.name.as_str()) == also);
        Ok(ours
            .map(|slot| Slot {
                name: slot.name,
                active: slot.active,
                is_lost: slot.is_lost,
                retained_bytes: slot.retained_bytes,
                limit_bytes: slot.limit_bytes,
            })
            .collect())
    }

    async fn lag(&self, checkpoint: &Checkpoint) -> Result<Lag> {
        slot::lag(&self.client, &State::read(checkpoint)?).await
    }

    async fn remove(&self, checkpoint: &Checkpoint) -> Result<Vec<String>> {
        let mut removed = Vec::new();
        if let Some(log) = State::read(checkpoint)?.detail().log.as_ref() {
            if log.slot.made_by_logwake {
                // Somebody else may have come to use a name that the user chose.
                let if_active = if slot::is_generated_name(&log.slot.name) {
                    slot::IfActive::EndIt
                } else {
                    slot::IfActive::Refuse
                };
                removed.extend(slot::remove(&self.client, &log.slot.name, if_active).await?);
            }
            if log.publication.made_by_logwake {
                removed.extend(publication::remove(&self.client, &log.publication.name).await?);
            }
        }
        Ok(removed)
    }

    async fn remove_slot(&self, name: &str) -> Result<Vec<String>> {
        let mut removed = Vec::from_iter(slot::remove(&self.client, name, slot::IfActive::Refuse).await?);
        if slot::is_generated_name(name) {
            removed.extend(publication::remove(&self.client, name).await?);
        }
        Ok(removed)
    }
}

/// The time as Postgres counts it, in microseconds since the year 2000.
fn now() -> i64 {
    let epoch = SystemTime::UNIX_EPOCH + Duration::from_secs(946_684_800);
    SystemTime::now().duration_since(epoch).map_or(0, |elapsed| elapsed.as_micros() as i64)
}
