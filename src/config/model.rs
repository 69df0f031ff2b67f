//! The keys of the configuration file. Their comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::destinations::files::FilesConfig;
use super::destinations::handlers::{EmailConfig, ExecConfig, HandlerConfig, HttpConfig};
use super::file_sources::FileSourceConfig;
use super::server::ServeConfig;
use crate::format::Format;
use crate::format::plain::avro::AvroConfig;
use crate::format::plain::csv::CsvConfig;
use crate::format::plain::fixed::FixedConfig;
use crate::format::plain::loose::TextConfig;
use crate::format::plain::protobuf::ProtobufConfig;
use crate::format::plain::xml::XmlConfig;
use crate::pipeline::TablePolicy;
use crate::pipeline::transform::{Mask, SchemaPolicy};
pub use crate::queue::subscriber::Order;
use crate::source::SnapshotMode;
use crate::source::mysql::Cascades;
use crate::source::query::QueryConfig;
use crate::sql::keeping::WriteMode;
use crate::target::merger::Dropped;

/// logwake's configuration. In any text, `${VAR}` and `${file:PATH}` give a variable's or a file's value.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "logwake.toml")]
pub struct FileConfig {
    /// Ends that pipelines refer to by name.
    #[serde(default)]
    pub connections: BTreeMap<String, ConnectionConfig>,
    /// Pipelines by name. The name is part of how a pipeline finds its checkpoint.
    #[serde(default)]
    pub pipelines: BTreeMap<String, PipelineConfig>,
    /// The settings of `logwake serve`.
    #[serde(default)]
    pub serve: ServeConfig,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConnectionConfig {
    /// `postgres://...`, `mysql://...`, a queue's such as `kafka://...`, a warehouse's such as `snowflake://...`, `duckdb:PATH`, `sqlite:PATH`, `file:PATH` or `-`.
    pub url: String,
    /// Connection parameters for Postgres, MySQL, a warehouse or a queue, client properties for Kafka, or settings for DuckDB.
    #[serde(default)]
    pub properties: Properties,
    /// A queue: where its messages' schemas are.
    pub registry: Option<RegistryConfig>,
    /// Kafka: whose limits to keep to. By default, Event Hubs is known by its host's name.
    pub service: Option<Service>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as { url = ... }")]
pub struct RegistryConfig {
    /// Where Confluent's API starts. It may hold a user and a password.
    pub url: Option<String>,
    /// A bearer token.
    pub token: Option<String>,
    /// The PEM file of its certificate's issuer. By default, the system's issuers.
    pub ca_file: Option<String>,
    /// The PEM file of the client's certificate.
    pub certificate_file: Option<String>,
    /// The PEM file of the client's key. By default, its certificate's file.
    pub key_file: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Service {
    Kafka,
    /// Requests of 1 MB, and no transactions, compression or administration.
    EventHubs,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PipelineConfig {
    pub source: SourceConfig,
    pub target: TargetConfig,
    /// Globs over `schema.table`. One that starts with `!` excludes, and wins. By default, every table.
    pub tables: Option<Vec<String>>,
    /// By default, `initial`.
    pub snapshot: Option<SnapshotMode>,
    /// For the end that is a queue or a file, unless that end has its own.
    pub format: Option<Format>,
    /// How changes land in a database. By default `merge`, and `append` for plain messages with no `source.keys`.
    pub write: Option<WriteMode>,
    /// Adds `_logwake_source` to each table and its key, so that several sources can share it. It gives the column's
    /// value, in which `{schema}` is the table's schema; or is `true`, for the pipeline's name or its source's address.
    pub source_column: Option<Property>,
    /// What to do when a table's columns or name change at the source. By default, `evolve`.
    pub on_schema_change: Option<SchemaPolicy>,
    /// What to do when one table can't be read or written. By default, `stop`.
    pub on_table_error: Option<TablePolicy>,
    /// Postgres: drop the slot, and stop, once it retains more log than this, such as `50GB`. By default, no limit.
    pub max_retained_log: Option<Property>,
    /// How long a database server may leave a ping unanswered before the pipeline connects again. By default, 60.
    pub silence_seconds: Option<NonZeroU32>,
    /// By a glob over `schema.table`.
    #[serde(default)]
    pub transforms: BTreeMap<String, TransformConfig>,
    /// The secret of the mask `hash`, of 16 characters or more.
    pub mask_key: Option<String>,
    /// Has `logwake serve` run it as with `--once`: at an interval such as `15m`, or by a cron expression in UTC such
    /// as `0 3 * * *`. By default it runs continuously, as it always does under `logwake run`.
    pub schedule: Option<Property>,
}

/// Columns go by their names at the source, present or former.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransformConfig {
    /// The only columns to keep. By default, all.
    pub columns: Option<Vec<String>>,
    /// Columns to leave out.
    pub exclude: Option<Vec<String>>,
    /// From a column to its new name.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    /// From a column to how it is hidden.
    #[serde(default)]
    pub mask: BTreeMap<String, Mask>,
    /// From a column, computed or not, to one of the types of `target.types`.
    #[serde(default)]
    pub cast: BTreeMap<String, String>,
    /// From a new column to its expression.
    #[serde(default)]
    pub compute: BTreeMap<String, String>,
    /// An expression that is true for the rows to keep.
    pub filter: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as { url = ... } or { connection = ... }")]
pub struct SourceConfig {
    /// The name of a connection.
    pub connection: Option<String>,
    /// Replaces the connection's URL.
    pub url: Option<String>,
    /// Added to the connection's properties.
    #[serde(default)]
    pub properties: Properties,
    /// Postgres: a replication slot to use, or to create. By default, one named after the pipeline's id.
    pub slot: Option<String>,
    /// Postgres: a publication that an administrator made. By default, logwake makes its own.
    pub publication: Option<String>,
    /// With `snapshot = "never"`: the LSN, GTID set or `FILE:POSITION` to start at. For a queue: `earliest`, `latest`, a time or
    /// `group:NAME`.
    pub start: Option<String>,
    /// The most chunks that are copied at once. By default, 4.
    pub snapshot_connections: Option<NonZeroU8>,
    /// About how much of a table one chunk takes. By default, 16 MiB.
    pub snapshot_chunk_bytes: Option<NonZeroU64>,
    /// The most rows that all copies together read in a second. By default, no limit.
    pub snapshot_rows_per_second: Option<NonZeroU64>,
    /// How long the start of a copy waits for open transactions. By default, 60.
    pub snapshot_wait_seconds: Option<NonZeroU32>,
    /// MySQL: what to do with a table whose foreign key changes rows unseen by the log. By default, `refuse`.
    pub cascades: Option<Cascades>,
    /// A queue: replaces the connection's.
    pub registry: Option<RegistryConfig>,
    /// Kafka: replaces the connection's.
    pub service: Option<Service>,
    /// A queue or a file: by default Debezium's, of which either is read; `raw` for another queue; or a file's extension.
    pub format: Option<Format>,
    /// Kafka: by default, `transaction` for topics that logwake has written from their beginning, and else `key`.
    pub order: Option<Order>,
    /// Kafka: a consumer group whose members share the partitions, and read them by key.
    pub group: Option<String>,
    /// Debezium's records: from `schema.table.column` to how its values are spelled, such as `timestamp-micros`.
    /// Plain messages: from `table.column` or `*.column` to one of the types of `target.types`.
    #[serde(default)]
    pub types: BTreeMap<String, String>,
    /// Debezium's records with no key: from `schema.table` to its key's columns, with commas between them.
    /// Plain messages: from a glob over tables to the fields that they are merged on.
    #[serde(default)]
    pub keys: BTreeMap<String, String>,
    /// Debezium's records: the connector's `unavailable.value.placeholder`, if it has changed that.
    pub placeholder: Option<String>,
    /// Debezium's records: take any object that is no envelope for a flattened row. By default, false.
    pub flattened: Option<bool>,
    /// A queue or a file: `file:PATH`, for the records that can't be read. By default, one of those stops the pipeline.
    pub dead_letters: Option<String>,
    /// Postgres and MySQL: read by a query, in place of the log.
    pub query: Option<QueryConfig>,
    /// Plain messages that are appended or passed on: how many consumers read at once. By default, 1.
    pub readers: Option<NonZeroU8>,
    /// Plain messages: what to do with one that has the id, key and value of an earlier one. By default, `drop`.
    pub duplicates: Option<Duplicates>,
    /// Plain messages: commit at most this many, and then pause. By default, there is no pause.
    pub batch_messages: Option<NonZeroU64>,
    /// How long that pause is, in seconds or such as `500ms` or `5m`. By default, 1.
    pub batch_pause: Option<Property>,
    /// Files, and a command's output: how they are read.
    pub files: Option<FileSourceConfig>,
    /// The settings of the format `avro`.
    pub avro: Option<AvroConfig>,
    /// The settings of the format `protobuf`.
    pub protobuf: Option<ProtobufConfig>,
    /// The settings of the format `csv`.
    pub csv: Option<CsvConfig>,
    /// The settings of the format `fixed`.
    pub fixed: Option<FixedConfig>,
    /// The settings of the format `xml`.
    pub xml: Option<XmlConfig>,
    /// How `csv`, `fixed` and `xml` spell their text, dates and numbers.
    pub text: Option<TextConfig>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as { url = ... } or { connection = ... }")]
pub struct TargetConfig {
    /// The name of a connection.
    pub connection: Option<String>,
    /// Replaces the connection's URL.
    pub url: Option<String>,
    /// Added to the connection's properties.
    #[serde(default)]
    pub properties: Properties,
    /// What to do with rows that logwake didn't write. By default, such a table is refused.
    pub existing: Option<Existing>,
    /// From a source schema to its name at the target.
    #[serde(default)]
    pub rename_schemas: BTreeMap<String, String>,
    /// From `schema.table` at the source to `table` or `schema.table` at the target.
    #[serde(default)]
    pub rename_tables: BTreeMap<String, String>,
    /// From `schema.table.column` at the source to the type that it is stored as: `text`, `bytes`, `boolean`,
    /// `smallint`, `integer`, `bigint`, `decimal(P,S)`, `double`, `date`, `time`, `timestamp`, `timestamptz`, `uuid` or
    /// `json`.
    #[serde(default)]
    pub types: BTreeMap<String, String>,
    /// What to do with a value that the target can't hold. By default, `stop`.
    pub unfit: Option<UnfitPolicy>,
    /// From a glob over `schema.table` to a write mode, in place of the pipeline's.
    #[serde(default)]
    pub writes: BTreeMap<String, WriteMode>,
    /// What to do with a column or a table that the source has dropped. By default, `keep`.
    pub dropped: Option<Dropped>,
    /// Sets aside the rows that the target rejects, in a table there. `table` does just that; `file:PATH` and
    /// `kafka://HOST:PORT/TOPIC` also get a copy. For a queue, it is `file:PATH`. By default, such a row is an error.
    pub dead_letters: Option<String>,
    /// The client properties for a topic of dead letters.
    #[serde(default)]
    pub dead_letter_properties: Properties,
    /// A queue: publish a table again after a rename or a new column's default, for readers that go by records
    /// alone. By default, false.
    pub copy_altered: Option<bool>,
    /// The least time from one commit to the next, in seconds or such as `500ms` or `5m`. By default, 60 for a
    /// warehouse that bills by use, 1 for another warehouse, and else 0.
    pub commit_interval: Option<Property>,
    /// Snowflake: the letter case of names that need no quotes. By default, `upper`.
    pub case: Option<NameCase>,
    /// How long a frozen process keeps the pipeline from one that stands by. By default, 3600 for a warehouse that bills
    /// by use, 60 for another warehouse, and else 15.
    pub lease_seconds: Option<NonZeroU32>,
    /// A queue: replaces the connection's.
    pub registry: Option<RegistryConfig>,
    /// Kafka: replaces the connection's.
    pub service: Option<Service>,
    /// A queue: by default `debezium-json` from a database, `raw` from a queue, and `json` from a query or a file's rows.
    pub format: Option<Format>,
    /// Debezium's JSON: whether each record holds its schema. By default, true.
    pub schemas: Option<bool>,
    /// Kafka: whether to use its transactions. By default, where the broker has them.
    pub transactions: Option<bool>,
    /// Kafka: of each new topic. By default, the broker's.
    pub partitions: Option<NonZeroU16>,
    /// Kafka: from a glob over `schema.table` to a topic that those tables share, without the prefix.
    #[serde(default)]
    pub topics: BTreeMap<String, String>,
    /// Kafka: of each new topic, such as `retention.ms` or `replication.factor`.
    #[serde(default)]
    pub topic_properties: Properties,
    /// Plain messages: the queue or topic that each goes to, with fields' names in braces, such as `orders-{region}`.
    pub route: Option<String>,
    /// Plain messages: the field whose value is the key. By default, the message's own key, or the row's.
    pub key: Option<String>,
    /// A file store, a service, a handler or a queue with no control topic: the database that holds the checkpoint, as `sqlite:PATH`, `postgres://...` or
    /// `mysql://...`. By default, a file in `$XDG_STATE_HOME/logwake` or `~/.local/state/logwake`.
    pub state: Option<String>,
    /// A file store: how its files are laid out.
    pub files: Option<FilesConfig>,
    /// A command, HTTP or email: how messages are handed over.
    pub handler: Option<HandlerConfig>,
    /// The settings of `exec:`.
    pub exec: Option<ExecConfig>,
    /// The settings of `http://` and `https://`.
    pub http: Option<HttpConfig>,
    /// The settings of `smtp://` and `smtps://`.
    pub email: Option<EmailConfig>,
    /// The settings of the format `avro`.
    pub avro: Option<AvroConfig>,
    /// The settings of the format `protobuf`.
    pub protobuf: Option<ProtobufConfig>,
    /// The settings of the format `csv`.
    pub csv: Option<CsvConfig>,
    /// The settings of the format `fixed`.
    pub fixed: Option<FixedConfig>,
    /// The settings of the format `xml`.
    pub xml: Option<XmlConfig>,
    /// How `csv`, `fixed` and `xml` spell their text, dates and numbers.
    pub text: Option<TextConfig>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Existing {
    /// Merge into them.
    Keep,
    /// Delete them.
    Replace,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnfitPolicy {
    /// Stop, and name the table and column.
    Stop,
    /// Store NULL and count it, unless the column is in the key.
    Null,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NameCase {
    /// So that queries need no quotes.
    Upper,
    /// As at the source.
    Preserve,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duplicates {
    Drop,
    /// For a sender whose ids don't tell its messages apart.
    Keep,
}

pub type Properties = BTreeMap<String, Property>;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text, a whole number, true or false")]
pub enum Property {
    Text(String),
    Number(i64),
    Truth(bool),
}

impl From<Property> for String {
    fn from(property: Property) -> Self {
        match property {
            Property::Text(text) => text,
            Property::Number(number) => number.to_string(),
            Property::Truth(truth) => truth.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    /// `LOGWAKE_BLESS=1 cargo test json_schema` writes the file.
    #[test]
    fn the_json_schema_is_the_codes() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/config.schema.json");
        let generated = serde_json::to_string_pretty(&schemars::schema_for!(super::FileConfig)).unwrap() + "\n";
        if std::env::var_os("LOGWAKE_BLESS").is_some() {
            std::fs::write(path, &generated).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), generated);
    }
}
