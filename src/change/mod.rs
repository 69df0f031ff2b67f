//! The event model: what every source produces and every sink consumes.

mod batch;
pub mod calendar;
mod cast;
mod chosen;
mod column;
mod counter;
mod declared;
mod delivery;
pub mod fold;
mod lineage;
mod log;
mod message;
mod pattern;
mod registered;
mod schema;
mod stamp;
pub mod text;
mod tree;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub use batch::{Batch, BatchBuilder, Op, Version};
pub use cast::{can_cast, cast};
pub use chosen::ChosenType;
pub use column::{BadValue, ColumnBuilder, ColumnView, DECIMAL_NAN, Interval, fixed};
pub use counter::Counter;
pub use declared::{Declared, MySqlType};
pub use delivery::{Lane, Outgoing, Place, Position};
pub use lineage::{Descent, Fill, Lineage, Parent};
pub use message::{Headers, Message};
pub use pattern::TablePatterns;
pub use registered::Registered;
pub use schema::{Column, Kind, TableName, TableSchema};
pub use stamp::{Database, Stamp, now};
pub use tree::read_tree;

#[derive(Debug)]
pub enum Event {
    Rows(Batch),
    /// Plain messages from one queue to another. They belong to no table.
    Messages(Vec<Outgoing>),
    Truncate(TableName, Version, Stamp),
    /// The table has the schema that the source announced, and its changes follow with no copy.
    Schema(TableName),
    /// Until `EndReplace`, the table's events build its next contents, out of readers' sight.
    /// Changes in between may repeat what the copied rows already show.
    /// It has the source's time at the copy's start, in microseconds since 1970.
    BeginReplace(TableName, i64),
    EndReplace(TableName),
    /// A state that the source had. A sink may commit here and nowhere else.
    Commit(Checkpoint),
}

/// Where a source resumes. Only that source can read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// Small, and new with every commit.
    pub position: String,
    /// Large, and mostly the same from one commit to the next.
    pub detail: Arc<str>,
    /// Where several processes share the source. One of those commits these alone, and only its own.
    pub shares: Vec<Share>,
}

impl Checkpoint {
    /// Refuses a format that is newer than the `known` one.
    pub fn read_position<T: DeserializeOwned>(&self, known: u32) -> Result<T> {
        read_numbered(&self.position, "the checkpoint", known, Error::damaged_checkpoint)
    }

    pub fn read_detail<T: DeserializeOwned>(&self) -> Result<T> {
        parse(&self.detail)
    }

    /// Differs once the database that it comes from, directly or not, has given another change.
    pub fn last_change(&self) -> Option<u64> {
        #[derive(Deserialize)]
        struct Counted {
            last_change: u64,
        }
        let upstream = self.upstream().map(|upstream| upstream.position);
        parse::<Counted>(upstream.as_ref().unwrap_or(&self.position)).ok().map(|counted| counted.last_change)
    }

    /// Only the checkpoint of a pipeline that reads a queue has one.
    pub fn upstream(&self) -> Option<Upstream> {
        #[derive(Deserialize)]
        struct Relayed {
            upstream: Upstream,
        }
        parse::<Relayed>(&self.position).ok().map(|relayed| relayed.upstream)
    }
}

/// The pipeline that filled a queue, and its position at what was last applied. All is empty unless it is logwake's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upstream {
    pub id: String,
    pub identity: String,
    pub position: String,
}

/// Reads stored JSON, unless its `format` is newer than the `known` one. Takes what it is, for people.
pub fn read_numbered<T: DeserializeOwned>(
    json: &str,
    what: &str,
    known: u32,
    damaged: impl Fn(serde_json::Error) -> Error,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Numbered {
        format: u32,
    }
    match serde_json::from_str::<Numbered>(json).map_err(&damaged)?.format {
        found if found > known => Err(Error::newer_format(what, found, known)),
        _ => serde_json::from_str(json).map_err(damaged),
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::damaged_checkpoint)
}

/// A part of a source that one process at a time applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub name: String,
    /// Who took it last, as its store says.
    pub holder: u64,
    /// Empty until it is first committed.
    pub state: String,
}
