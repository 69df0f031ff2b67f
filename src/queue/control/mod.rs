//! The control topic: one partition that orders a publisher's claims, its tables and its cuts.
//!
//! A claim starts an epoch, and a note counts only until the next claim. Every reader sees the notes in
//! one order, so all agree on which of a replaced publisher's cuts came too late. The `Ledger` is
//! what the notes that count add up to.

mod ledger;
mod tail;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use ledger::{Ledger, Since};
pub use tail::{Tail, messages};

use super::transport::Partition;
use crate::change::{TableName, TableSchema, Version};
use crate::format::debezium::KeyHead;
use crate::pipeline::Parked;

/// It also numbers the headers and the layout of the epoch's records.
const FORMAT: u32 = 1;
pub const TOPIC_PREFIX: &str = "logwake-control.";

pub fn partition(prefix: &str) -> Partition {
    Partition { topic: format!("{TOPIC_PREFIX}{prefix}"), number: 0 }
}

/// In milliseconds since 1970, as all times here are.
pub fn now() -> i64 {
    crate::change::now() / 1_000_000
}

/// A record of the control topic.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ControlRecord {
    pub format: u32,
    pub epoch: u64,
    /// In milliseconds since 1970, as all times here are.
    pub time: i64,
    pub note: Note,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// Starts its epoch, if `after` is still the current one.
    Claim {
        after: u64,
        holder: Holder,
    },
    /// Moves the end of the lease.
    Renewal {
        until: i64,
    },
    /// Ends the lease, with no transaction left open.
    Release,
    Pipeline(Owner),
    /// The pipeline was dropped.
    Dropped,
    /// All that is published from here on.
    Tables(Vec<Published>),
    Cut(Cut),
    Park(Parked),
    /// Asks for new copies. It counts whoever writes it, and its epoch means nothing.
    Resync(Vec<TableName>),
    /// Spares a reader the notes before its place.
    Recap(Box<Ledger>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Holder {
    /// Random, for each process.
    pub token: String,
    /// When another may claim.
    pub until: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    pub id: String,
    pub name: String,
    pub source_identity: String,
    pub source_address: String,
}

/// Where reading can start: an offset, and the epoch that is current there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub offset: i64,
    pub epoch: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    /// Its records carry this. It is new whenever its columns or its topic are.
    pub number: u32,
    pub schema: Arc<TableSchema>,
    pub topic: String,
    /// The barrier from which its records add up to its rows.
    pub since: Option<Since>,
    /// A copy of it has begun, and not ended.
    pub is_loading: bool,
    /// Its topic starts with records that Debezium wrote.
    pub is_inherited: bool,
    /// What Debezium's keys started with.
    pub key_head: Option<KeyHead>,
    /// The number of its last shape, or of the table that last had its name.
    #[serde(default)]
    pub predecessor: Option<u32>,
    /// Since its last copy, it has had a rename or a new column's default, which its records don't show.
    #[serde(default)]
    pub is_altered: bool,
    /// Its source has dropped it.
    #[serde(default)]
    pub is_dropped: bool,
}

/// Ends at a commit of the source, and is written once its records are acknowledged.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Cut {
    /// The publisher's checkpoint, whose detail is left out while it stays the same.
    pub position: String,
    pub detail: Option<Arc<str>>,
    pub spans: Vec<Span>,
    pub barriers: Vec<Barrier>,
}

/// The offsets from `start` and before `end` hold `count` records of the cut's epoch.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Span {
    pub partition: Partition,
    /// Where the partition's last span ended.
    pub after: i64,
    pub start: i64,
    pub end: i64,
    pub count: u64,
}

/// Takes effect between the records whose sequence numbers are around its own.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Barrier {
    pub sequence: u64,
    pub table: u32,
    pub act: Act,
    /// A truncate's.
    #[serde(default)]
    pub version: Version,
    /// At the source, of a truncate or the start of a copy, in microseconds.
    #[serde(default)]
    pub time: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Truncate,
    /// The table's changes follow, with no copy.
    Start,
    BeginReplace,
    EndReplace,
}

#[cfg(test)]
mod tests {
    /// `LOGWAKE_BLESS=1 cargo test json_schema` writes the files.
    #[test]
    fn the_json_schemas_are_the_codes() {
        let schemas = [
            ("control", schemars::schema_for!(super::ControlRecord)),
            ("dead-letter", schemars::schema_for!(crate::queue::dead_letters::DeadLetter<'_>)),
            ("rejected-row", schemars::schema_for!(crate::target::merger::RejectedRow)),
            ("exact", schemars::schema_for!(crate::format::debezium::headers::Exact)),
        ];
        for (name, schema) in schemas {
            let path = format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
            let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
            if std::env::var_os("LOGWAKE_BLESS").is_some() {
                std::fs::write(&path, &generated).unwrap();
            }
            assert_eq!(std::fs::read_to_string(path).unwrap(), generated);
        }
    }
}
