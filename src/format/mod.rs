//! Messages as bytes, to and from the event model. No I/O.

mod avro;
mod datum;
pub mod debezium;
pub mod files;
mod json;
pub mod plain;
mod shape;
mod template;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use json::fields as json_fields;

pub use crate::change::{Headers, Message};

/// How messages are written. Only Debezium's are change events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Debezium's envelope, as JSON.
    #[default]
    DebeziumJson,
    /// Debezium's envelope, as Avro whose schema is in a registry.
    DebeziumAvro,
    /// JSON, which has a JSON Schema if there is a registry.
    Json,
    /// Avro, whose schema is in a registry, in the configuration or in the message.
    Avro,
    /// Protobuf, whose schema is in a registry or in a .proto file.
    Protobuf,
    /// Rows of text with a delimiter.
    Csv,
    /// An XML element for each row.
    Xml,
    /// Text in columns of fixed lengths.
    Fixed,
    /// For files.
    Parquet,
    /// Bytes, as they are.
    Raw,
    /// For a target: JSON that holds an AMQP message's properties and its body.
    Envelope,
}

impl Format {
    pub fn is_debezium(self) -> bool {
        matches!(self, Self::DebeziumJson | Self::DebeziumAvro)
    }
}

/// Why a message can't be read. It quotes none of the message's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(pub String);

impl From<&str> for Malformed {
    fn from(reason: &str) -> Self {
        Self(reason.to_owned())
    }
}

/// The deepest that a value may nest.
const MOST_DEPTH: usize = 32;
