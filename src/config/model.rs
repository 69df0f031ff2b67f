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
    /// Such as `postgres://...`, `kafka://...`, `s3://...` or `duckdb:PATH`. See docs/configuration.md#urls.
    pub url: String,
    /// Connection parameters for Postgres, MySQL, a warehouse, a queue, a store or a service, client properties for
    /// Kafka, or settings for DuckDB. Each connector's page lists its own.
    #[serde(default)]
    pub properties: Properties,
    /// A queue: where its messages' schemas are. See docs/kafka.md#schema-registry.
    pub registry: Option<RegistryConfig>,
    /// Kafka: whose limits to keep to. By default, Event Hubs is known by its host's name.
    /// See docs/eventhubs.md#by-the-kafka-endpoint.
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
    /// No limits but the broker's own.
    Kafka,
    /// Requests of 1 MB, and no transactions, compression or administration.
    EventHubs,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PipelineConfig {
    /// Where the rows or messages come from.
    pub source: SourceConfig,
    /// Where they go.
    pub target: TargetConfig,
    /// Globs over `schema.table`. One that starts with `!` excludes, and wins. By default, every table.
    /// See docs/commands.md.
    pub tables: Option<Vec<String>>,
    /// Whether the rows that the tables already hold are copied first. By default, `initial`.
    pub snapshot: Option<SnapshotMode>,
    /// For each end that is a queue or files, unless that end has its own. See docs/messages.md.
    pub format: Option<Format>,
    /// How changes land in a database. By default `merge`, and `append` for plain messages with no `source.keys`.
    /// See docs/writing.md.
    pub write: Option<WriteMode>,
    /// Adds `_logwake_source` to each table and its key, so that several sources can share it. It gives the column's
    /// value, in which `{schema}` is the table's schema; or is `true`, for the pipeline's name or its source's
    /// address. See docs/writing.md#shards.
    pub source_column: Option<Property>,
    /// What to do when a table's columns or name change at the source. By default, `evolve`.
    /// See docs/schema-changes.md#policy.
    pub on_schema_change: Option<SchemaPolicy>,
    /// What to do when one table can't be read or written. By default, `stop`. See docs/failures.md#parking-a-table.
    pub on_table_error: Option<TablePolicy>,
    /// Postgres: drop the slot, and stop, once it retains more log than this, such as `50GB`. By default, no limit.
    /// See docs/failures.md#giving-up-the-slot.
    pub max_retained_log: Option<Property>,
    /// How long a database server may leave a ping unanswered before the pipeline connects again. By default, 60. The
    /// ping has a connection of its own to each server, and gives that up when the server has too few for the work.
    pub silence_seconds: Option<NonZeroU32>,
    /// From a glob over `schema.table` to how those tables are shaped. See docs/transforms.md.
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
    /// The name of a connection. It is not for `--set`.
    pub connection: Option<String>,
    /// Replaces the connection's URL. See docs/configuration.md#urls.
    pub url: Option<String>,
    /// Added to the connection's properties.
    #[serde(default)]
    pub properties: Properties,
    /// Postgres: a replication slot to use, or to create. By default `logwake_ID`, after the pipeline's id.
    pub slot: Option<String>,
    /// Postgres: a publication that an administrator made. By default, logwake makes its own, `logwake_ID`.
    pub publication: Option<String>,
    /// With `snapshot = "never"`: where to start, as an LSN that an existing slot has, a GTID set or `FILE:POSITION`.
    /// For a queue: `earliest`, `latest`, a time or `group:NAME`. See docs/kafka.md#applying.
    pub start: Option<String>,
    /// The most chunks that are copied at once. By default, 4.
    pub snapshot_connections: Option<NonZeroU8>,
    /// About how much of a table one chunk takes. By default 16777216, which is 16 MiB.
    pub snapshot_chunk_bytes: Option<NonZeroU64>,
    /// The most rows that all copies together read in a second. By default, no limit.
    pub snapshot_rows_per_second: Option<NonZeroU64>,
    /// How long the start of a copy waits for open transactions before it is retried. By default, 60.
    pub snapshot_wait_seconds: Option<NonZeroU32>,
    /// MySQL: what to do with a table whose foreign key changes rows unseen by the log. By default, `refuse`.
    /// See docs/mysql.md#tables.
    pub cascades: Option<Cascades>,
    /// A queue: replaces the connection's schema registry.
    pub registry: Option<RegistryConfig>,
    /// Kafka: replaces the connection's `service`.
    pub service: Option<Service>,
    /// A queue or files: how the messages are written. By default Debezium's, of which either is read; `raw` into
    /// another queue; or by a file's extension.
    pub format: Option<Format>,
    /// Kafka: what readers of the target are promised. By default, `transaction` for topics that logwake has written
    /// from their beginning, and else `key`. See docs/kafka.md#applying.
    pub order: Option<Order>,
    /// Kafka: a consumer group whose members share the partitions, and read them by key.
    /// See docs/scaling.md#appliers-in-a-group.
    pub group: Option<String>,
    /// Debezium's records: from `schema.table.column` to how its values are spelled, such as `timestamp-micros`.
    /// See docs/debezium.md#types. Plain messages: from `table.column` or `*.column` to one of the types of
    /// `target.types`.
    #[serde(default)]
    pub types: BTreeMap<String, String>,
    /// Debezium's records with no key: from `schema.table` to its key's columns, with commas between them. Plain
    /// messages: from a glob over tables to the fields that they are merged on. See docs/messages.md#merging.
    #[serde(default)]
    pub keys: BTreeMap<String, String>,
    /// Debezium's records: the connector's `unavailable.value.placeholder`, if it has changed that.
    pub placeholder: Option<String>,
    /// Debezium's records: take any object that is no envelope for a flattened row. By default, false.
    /// See docs/debezium.md#applying-debeziums-topics.
    pub flattened: Option<bool>,
    /// A queue or a file: `file:PATH`, for the records that can't be read. By default, one of those stops the
    /// pipeline. See docs/kafka.md#records-that-cant-be-read.
    pub dead_letters: Option<String>,
    /// Postgres and MySQL: read by a query, in place of the log. See docs/queries.md.
    pub query: Option<QueryConfig>,
    /// Plain messages that are appended or passed on: how many consumers read at once, up to 16. By default, 1.
    /// See docs/messages.md#ways-to-run.
    pub readers: Option<NonZeroU8>,
    /// Plain messages: what to do with one that has the id, key and value of an earlier one. By default, `drop`.
    /// See docs/messages.md#delivery.
    pub duplicates: Option<Duplicates>,
    /// Plain messages: commit at most this many, and then pause. By default, there is no pause.
    pub batch_messages: Option<NonZeroU64>,
    /// The pause after `batch_messages`, in seconds or such as `500ms` or `5m`. By default, 1.
    pub batch_pause: Option<Property>,
    /// Files, and a command's output: how they are read. See docs/files.md.
    pub files: Option<FileSourceConfig>,
    /// The settings of the format `avro`. See docs/schemas.md.
    pub avro: Option<AvroConfig>,
    /// The settings of the format `protobuf`. See docs/schemas.md.
    pub protobuf: Option<ProtobufConfig>,
    /// The settings of the format `csv`.
    pub csv: Option<CsvConfig>,
    /// The settings of the format `fixed`.
    pub fixed: Option<FixedConfig>,
    /// The settings of the format `xml`.
    pub xml: Option<XmlConfig>,
    /// How `csv`, `fixed` and `xml` spell their text, dates and numbers. See docs/text-formats.md.
    pub text: Option<TextConfig>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as { url = ... } or { connection = ... }")]
pub struct TargetConfig {
    /// The name of a connection. It is not for `--set`.
    pub connection: Option<String>,
    /// Replaces the connection's URL. See docs/configuration.md#urls.
    pub url: Option<String>,
    /// Added to the connection's properties.
    #[serde(default)]
    pub properties: Properties,
    /// What to do with rows that logwake didn't write. By default, such a table is refused.
    /// See docs/targets.md#rows-that-are-already-there.
    pub existing: Option<Existing>,
    /// From a source schema to its name at the target.
    #[serde(default)]
    pub rename_schemas: BTreeMap<String, String>,
    /// From `schema.table` at the source to `table` or `schema.table` at the target.
    #[serde(default)]
    pub rename_tables: BTreeMap<String, String>,
    /// From `schema.table.column` at the source to the type that it is stored as: `text`, `bytes`, `boolean`,
    /// `smallint`, `integer`, `bigint`, `decimal(P,S)`, `double`, `date`, `time`, `timestamp`, `timestamptz`, `uuid`
    /// or `json`. See docs/types.md#choosing-a-columns-type.
    #[serde(default)]
    pub types: BTreeMap<String, String>,
    /// What to do with a value that the target can't hold. By default, `stop`.
    /// See docs/types.md#values-that-a-target-cant-hold.
    pub unfit: Option<UnfitPolicy>,
    /// From a glob over `schema.table` to a write mode, in place of the pipeline's.
    #[serde(default)]
    pub writes: BTreeMap<String, WriteMode>,
    /// What to do with a column or a table that the source has dropped. By default, `keep`.
    /// See docs/schema-changes.md#what-is-dropped.
    pub dropped: Option<Dropped>,
    /// Sets aside the rows that the target rejects, in a table there. `table` does just that; `file:PATH` and
    /// `kafka://HOST:PORT/TOPIC` also get a copy. For a queue or a handler, it is `file:PATH`. By default, such a row
    /// is an error. See docs/failures.md#dead-letters.
    pub dead_letters: Option<String>,
    /// The client properties for a topic of dead letters.
    #[serde(default)]
    pub dead_letter_properties: Properties,
    /// A queue: publish a table again after a rename or a new column's default, for readers that go by records alone.
    /// By default, false. See docs/schema-changes.md#through-kafka.
    pub copy_altered: Option<bool>,
    /// The least time from one commit to the next, in seconds or such as `500ms` or `5m`. By default, 60 for files and
    /// for a warehouse that bills by use, 10 for Google Sheets, 1 for another warehouse, and else 0.
    /// See docs/warehouses.md#commits.
    pub commit_interval: Option<Property>,
    /// Snowflake: the letter case of names that need no quotes. By default, `upper`. See docs/warehouses.md#snowflake.
    pub case: Option<NameCase>,
    /// How long a frozen process keeps the pipeline from one that stands by. By default, 3600 for a warehouse that
    /// bills by use, 60 for another warehouse, and else 15.
    pub lease_seconds: Option<NonZeroU32>,
    /// A queue: replaces the connection's schema registry.
    pub registry: Option<RegistryConfig>,
    /// Kafka: replaces the connection's `service`.
    pub service: Option<Service>,
    /// A queue or files: how the messages are written. For a queue, by default `debezium-json` from a database, `raw`
    /// from a queue, and `json` from a query or a file's rows. For files, `parquet`, and for standard output, `json`.
    pub format: Option<Format>,
    /// Debezium's JSON: whether each record holds its schema. By default, true.
    pub schemas: Option<bool>,
    /// Kafka: whether to use its transactions. By default, where the broker has them.
    pub transactions: Option<bool>,
    /// Kafka: how many partitions each new topic has. By default, as the broker says.
    pub partitions: Option<NonZeroU16>,
    /// Kafka: from a glob over `schema.table` to a topic that those tables share, without the prefix.
    #[serde(default)]
    pub topics: BTreeMap<String, String>,
    /// Kafka: the settings of each new topic, such as `retention.ms` or `replication.factor`.
    #[serde(default)]
    pub topic_properties: Properties,
    /// Plain messages: the queue or topic that each goes to, with fields' names in braces, such as `orders-{region}`.
    /// See docs/messages.md#between-queues.
    pub route: Option<String>,
    /// Plain messages: the field whose value is the key. By default, the message's own key, or the row's.
    pub key: Option<String>,
    /// A file store, a service, a handler or a queue with no control topic: the database that holds the checkpoint, as
    /// `sqlite:PATH`, `postgres://...` or `mysql://...`. By default, a file in `$XDG_STATE_HOME/logwake` or
    /// `~/.local/state/logwake`. See docs/messages.md#the-state-store.
    pub state: Option<String>,
    /// A file store: how its files are laid out. See docs/file-targets.md.
    pub files: Option<FilesConfig>,
    /// A command, HTTP or email: how messages are handed over. See docs/handlers.md.
    pub handler: Option<HandlerConfig>,
    /// The settings of `exec:`. See docs/handlers.md#commands.
    pub exec: Option<ExecConfig>,
    /// The settings of `http://` and `https://`. See docs/http.md.
    pub http: Option<HttpConfig>,
    /// The settings of `smtp://` and `smtps://`. See docs/email.md.
    pub email: Option<EmailConfig>,
    /// The settings of the format `avro`. See docs/schemas.md.
    pub avro: Option<AvroConfig>,
    /// The settings of the format `protobuf`. See docs/schemas.md.
    pub protobuf: Option<ProtobufConfig>,
    /// The settings of the format `csv`.
    pub csv: Option<CsvConfig>,
    /// The settings of the format `fixed`.
    pub fixed: Option<FixedConfig>,
    /// The settings of the format `xml`.
    pub xml: Option<XmlConfig>,
    /// How `csv`, `fixed` and `xml` spell their text, dates and numbers. See docs/text-formats.md.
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
    /// Upper case, so that queries need no quotes.
    Upper,
    /// As at the source.
    Preserve,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duplicates {
    /// Pass over it.
    Drop,
    /// Take it again, for a sender whose ids don't tell its messages apart.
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
