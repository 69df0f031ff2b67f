//! Moves events from a source to a sink, whatever they are.

pub mod apart;
pub mod audit;
mod cadence;
mod contract;
mod delivery;
pub mod gauge;
mod group;
pub mod manage;
mod plan;
pub mod preview;
mod progress;
pub mod retention;
mod session;
pub mod settings;
mod supervisor;
pub mod transform;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use cadence::IDLE_INTERVALS;
pub use contract::*;
pub use delivery::{Outlet, Receipts};
pub use plan::{find, find_or_new};
pub use progress::{NoticeKind, Progress, Shortfall, Stage};
pub use supervisor::{Finish, run};

use self::transform::{SchemaPolicy, Transforms};
use crate::change::{TableName, TablePatterns};
use crate::client::pulse::Pulse;

pub struct Pipeline {
    pub name: String,
    pub tables: TablePatterns,
    pub source: Box<dyn SourceConnector>,
    pub target: Box<dyn TargetConnector>,
    /// More than one only where this stands for a publisher and its applier together.
    pub transforms: Vec<Transforms>,
    pub on_schema_change: SchemaPolicy,
    pub on_table_error: TablePolicy,
    /// In bytes.
    pub max_retained_log: Option<u64>,
    /// The least time from one commit to the next, unless something waits for it.
    pub commit_interval: Duration,
    /// Of each end that is a database server, with the word for that end.
    pub pulses: Vec<(&'static str, Box<dyn Pulse>)>,
    pub silence_limit: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TablePolicy {
    /// Stop the pipeline.
    #[default]
    Stop,
    /// Go on without the table, which is stale until `logwake resync`.
    Park,
}

pub fn resync_command(table: &TableName) -> String {
    format!("`logwake resync --tables {}`", TablePatterns::choosing(table))
}
