//! Where changes come from.

mod course;
mod drain;
mod ledger;
pub mod mysql;
mod pace;
mod plan;
pub mod postgres;
pub mod query;
mod session;
mod state;
#[cfg(all(test, feature = "duckdb", feature = "sqlite"))]
mod type_map_test;

use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::drain::Throttle;

/// A large catalog is read less often, so that reading it takes this fraction of the time at most.
const WATCH_DUTY: u32 = 100;
/// How long the stream gets between two waves of a copy.
const STREAM_TURN: Duration = Duration::from_secs(2);
/// The longest that finished transactions wait for more to join them.
const LINGER_BEHIND: Duration = Duration::from_secs(2);
const LINGER_CAUGHT_UP: Duration = Duration::from_millis(5);

/// Whether a pipeline copies the rows that its tables hold when it first starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotMode {
    /// Copy, then stream.
    #[default]
    Initial,
    /// Copy, and end. Needs no replication rights and leaves no slot.
    Only,
    /// Stream, with no copy.
    Never,
}

pub struct CopyOptions {
    pub mode: SnapshotMode,
    pub connections: usize,
    pub chunk_bytes: u64,
    pub throttle: Option<Arc<Throttle>>,
    /// For the transactions that are open when a copy is to start.
    pub wait: Duration,
}

impl CopyOptions {
    /// The stream gets its turn between chunks, so under a throttle one takes about a second.
    fn most_rows_in_chunk(&self) -> u64 {
        self.throttle.as_ref().map_or(u64::MAX, |throttle| throttle.rows_per_second.get())
    }

    fn drain(&self, outlet: &crate::pipeline::Outlet) -> drain::Drain {
        drain::Drain::Copy(outlet.clone(), self.throttle.clone())
    }
}

/// Whether a reader's survey still holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
enum Next {
    GoOn,
    Resurvey,
}

/// How far a stream runs.
#[derive(Clone, Copy)]
enum Goal<P> {
    Forever,
    /// This place, with every table live.
    Reach(P),
    /// This place, or the first commit after this time.
    Turn {
        end: P,
        until: Instant,
    },
}

impl<P: state::Place> Goal<P> {
    fn is_met(&self, at: &P, state: &state::State<P>) -> bool {
        match self {
            Self::Forever => false,
            Self::Reach(end) => at.covers(end) && state.is_all_live(),
            Self::Turn { end, until } => at.covers(end) || Instant::now() >= *until,
        }
    }
}
