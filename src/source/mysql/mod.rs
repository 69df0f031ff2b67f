//! MySQL and MariaDB as a source: a copy in key chunks, then the binary log.
//!
//! A commit is in the log before queries can see it, so a position sampled beside a query proves
//! nothing about what that query saw. A copy therefore starts from a place whose commits are known
//! to be visible, and its table stays out of sight until the stream has passed its last read.
//! The server keeps nothing for a pipeline, so each start checks that the log still continues.

mod binlog;
mod catalog;
mod control;
mod ddl;
mod gtids;
mod history;
mod input;
mod original;
mod place;
mod preflight;
mod queried;
mod reader;
mod replica;
mod snapshot;
mod stream;
mod value;

#[cfg(any(test, feature = "probes"))]
pub use self::stream::probe;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::control::Control;
use self::history::Executed;
pub use self::place::Place;
use self::place::State;
pub(super) use self::queried::query_session;
#[cfg(test)]
pub use self::value::kind_of;
use super::{CopyOptions, SnapshotMode};
use crate::change::{Checkpoint, TablePatterns};
use crate::client::mysql::Params;
use crate::error::{Error, Result};
use crate::pipeline::audit::Original;
use crate::pipeline::{Lag, Origin, Record, Slot, Source, SourceConnector, Summary, Survey, Terms, Timing};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cascades {
    /// Stop, and name the table.
    #[default]
    Refuse,
    /// Replicate it. The rows that a cascade changes stay as they were at the target.
    Ignore,
}

pub struct MySqlOptions {
    pub params: Params,
    pub patterns: TablePatterns,
    pub copy: CopyOptions,
    pub start: Option<Place>,
    pub cascades: Cascades,
}

pub struct MySqlConnector(pub Arc<MySqlOptions>);

#[async_trait]
impl SourceConnector for MySqlConnector {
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
        Ok(State::read(checkpoint)?.summary())
    }

    async fn connect(&self) -> Result<Box<dyn Source>> {
        let mut control = Control::open(&self.0.params).await?;
        let executed = Executed::read(&mut control).await?;
        Ok(Box::new(Server {
            options: self.0.clone(),
            control,
            executed,
            patterns: self.0.patterns.clone(),
            timing: Timing::default(),
        }))
    }
}

struct Server {
    options: Arc<MySqlOptions>,
    control: Control,
    /// As of the moment of connecting.
    executed: Executed,
    /// These two are the session's.
    patterns: TablePatterns,
    timing: Timing,
}

#[async_trait]
impl Source for Server {
    fn origin(&self, known: &[Record]) -> Origin {
        let (server, database) = (&self.control.identity.server, self.options.params.database.as_deref().unwrap_or(""));
        let own = format!("{server}/{database}");
        let continues = |record: &&Record| {
            let state = record.checkpoint.as_ref().and_then(|checkpoint| State::read(checkpoint).ok());
            record.origin.identity.split_once('/').is_some_and(|(_, theirs)| theirs == database)
                && state.is_some_and(|state| history::is_heir(server, &self.executed, &state))
        };
        let found = known.iter().find(|record| record.origin.identity == own).or_else(|| known.iter().find(continues));
        Origin {
            identity: found.map_or(own, |record| record.origin.identity.clone()),
            address: self.options.params.address(),
        }
    }

    async fn survey(mut self: Box<Self>, pipeline: &Record, terms: &Terms) -> Result<Survey> {
        (self.patterns, self.timing) = (self.patterns.without(&terms.left_out), terms.timing.clone());
        reader::survey(*self, pipeline, terms).await
    }

    async fn original(self: Box<Self>, pipeline: Option<&Record>) -> Result<Box<dyn Original>> {
        original::open(*self, pipeline).await
    }

    async fn abandon_slot(&self, name: &str) -> Result<()> {
        self.remove_slot(name).await.map(drop)
    }

    async fn slots(&self, _: Option<&str>) -> Result<Vec<Slot>> {
        Ok(Vec::new())
    }

    async fn lag(&self, checkpoint: &Checkpoint) -> Result<Lag> {
        history::lag(&self.options.params, &State::read(checkpoint)?).await
    }

    async fn remove(&self, _: &Checkpoint) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn remove_slot(&self, _: &str) -> Result<Vec<String>> {
        Err(Error::usage("MySQL has no slots", "leave out --slot, and name the pipeline's target"))
    }
}
