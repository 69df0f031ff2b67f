//! The checkpoint of a pipeline that reads a queue.

use serde::{Deserialize, Serialize};

use super::{cuts, keyed};
use crate::change::{Checkpoint, Upstream};
use crate::error::Result;
use crate::queue::control::Place;

pub const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub format: u32,
    /// Tells apart checkpoints at one place.
    pub sequence: u64,
    /// In the control topic, if that is read.
    pub at: Place,
    /// When the last change that is applied was made or published, in milliseconds since 1970.
    pub as_of: Option<i64>,
    #[serde(default)]
    pub upstream: Upstream,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    Cuts(cuts::Detail),
    Keyed(keyed::Detail),
}

pub struct State {
    pub position: Position,
    pub detail: Detail,
}

impl Position {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.read_position(FORMAT)
    }
}

impl State {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let mut state = Self { position: Position::read(checkpoint)?, detail: checkpoint.read_detail()? };
        if let Detail::Keyed(detail) = &mut state.detail {
            state.position.as_of = detail.add_shares(&checkpoint.shares)?.or(state.position.as_of);
        }
        Ok(state)
    }
}
