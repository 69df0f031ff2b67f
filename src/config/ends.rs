//! Builds the end that a URL names. With `carriers`, `destinations`, `file_sources` and `warehouses`, it lists every
//! connector.

use std::sync::Arc;
use std::time::Duration;

use super::checks::DATABASE_SOURCE_KEYS;
use super::connectors::{existing_rows, file_path, refuse_keys, seconds, texts, url};
use super::model::{Properties, SourceConfig, TargetConfig, UnfitPolicy};
use super::{carriers, destinations, file_sources, queues, shaping};
use crate::change::TablePatterns;
use crate::client::postgres::Params;
use crate::client::pulse::Pulse;
use crate::error::{Error, Result};
use crate::pipeline::{LetterBox, SourceConnector, TargetConnector};
use crate::queue::dead_letters::LetterFile;
use crate::queue::file::FileDial;
use crate::source::mysql::{MySqlConnector, MySqlOptions};
use crate::source::postgres::{PostgresConnector, PostgresOptions};
use crate::source::{CopyOptions, SnapshotMode, Throttle};
use crate::sql::keeping::WriteMode;
use crate::target::merger::{DeadLetters, Dial, MergeConnector, MergeOptions, Share, Unfit};
use crate::target::mysql::MySqlDial;
use crate::target::postgres::PostgresDial;

const SMALLEST_CHUNK_BYTES: u64 = 8192;

/// Nothing unless it is a warehouse's URL.
#[cfg_attr(not(feature = "warehouses"), allow(unused_variables))]
pub(super) fn warehouse_interval(url: &str) -> Option<Duration> {
    #[cfg(feature = "warehouses")]
    return super::warehouses::find(url).map(|listed| listed.commit_interval());
    #[cfg(not(feature = "warehouses"))]
    None
}

/// A URL that is wrong is reported by its connector.
pub(super) fn pulse(url: &str, properties: &Properties) -> Option<Box<dyn Pulse>> {
    let properties = texts(properties.clone());
    match url.split_once(':')?.0 {
        "postgres" | "postgresql" => Some(Box::new(Params::new(url, &properties).ok()?)),
        "mysql" | "mariadb" => Some(Box::new(crate::client::mysql::Params::new(url, &properties).ok()?)),
        _ => None,
    }
}

pub fn source_at(url: &str) -> Result<Box<dyn SourceConnector>> {
    source(
        SourceConfig { url: Some(url.to_owned()), ..SourceConfig::default() },
        TablePatterns::default(),
        SnapshotMode::default(),
    )
}

pub(super) fn source(
    config: SourceConfig,
    patterns: TablePatterns,
    snapshot: SnapshotMode,
) -> Result<Box<dyn SourceConnector>> {
    let url = url(config.url.as_deref(), config.connection.as_deref())?;
    match url.split_once(':') {
        #[cfg(feature = "kafka")]
        Some(("kafka", _)) => return queues::kafka::source(url, config.clone(), patterns),
        #[cfg(feature = "eventhubs")]
        Some(("eventhubs", _)) => return super::eventhubs::source(url, config.clone(), patterns),
        _ if file_sources::is_file(url) && !file_sources::may_hold_changes(url) => {
            return Err(Error::usage(
                "Debezium's records are read from standard input, or from one local file that is not compressed",
                "pipe them to the source -, or read them as rows with source.format=json",
            ));
        }
        Some(("file", _)) => {
            return queues::subscriber(config.clone(), Box::new(FileDial::new(Some(file_path(url)?))), "*", patterns);
        }
        None if url == "-" => return queues::subscriber(config, Box::new(FileDial::new(None)), "*", patterns),
        _ if carriers::lacks_control_topic(url) => return queues::spooled(url, config.clone(), patterns),
        _ => {}
    }
    if let Some(query) = config.query.clone() {
        refuse_keys(
            "source",
            &SourceConfig { query: None, ..config.clone() },
            &[DATABASE_SOURCE_KEYS, &["start"]].concat(),
        )?;
        if snapshot != SnapshotMode::default() || !patterns.given().is_empty() {
            return Err(Error::usage(
                "source.query has no tables or snapshot to choose",
                "remove --tables and --snapshot",
            ));
        }
        return crate::source::query::connector(url, texts(config.properties.clone()), query);
    }
    if config.start.is_some() && snapshot != SnapshotMode::Never {
        return Err(Error::usage(
            "source.start has no meaning after a copy",
            "add --snapshot never, or leave it unset",
        ));
    }
    let properties = texts(config.properties);
    let copy = CopyOptions {
        mode: snapshot,
        connections: config.snapshot_connections.map_or(4, |count| count.get().into()),
        chunk_bytes: config.snapshot_chunk_bytes.map_or(16 << 20, |bytes| bytes.get().max(SMALLEST_CHUNK_BYTES)),
        throttle: config.snapshot_rows_per_second.map(|rate| Arc::new(Throttle::new(rate))),
        wait: seconds(config.snapshot_wait_seconds, 60),
    };
    let is_slot_name = |name: &String| {
        (1..64).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    };
    match url.split_once(':').map(|(scheme, _)| scheme) {
        Some("postgres" | "postgresql") if config.cascades.is_some() => {
            Err(Error::usage("source.cascades is for MySQL; Postgres logs what a cascade changes", "remove it"))
        }
        Some("postgres" | "postgresql") if !config.slot.as_ref().is_none_or(is_slot_name) => {
            Err(Error::usage("source.slot is not a slot's name", "use up to 63 of a-z, 0-9 and _"))
        }
        Some("postgres" | "postgresql") => Ok(Box::new(PostgresConnector(Arc::new(PostgresOptions {
            params: Params::new(url, &properties)?,
            patterns,
            copy,
            slot: config.slot,
            publication: config.publication,
            start: config.start.as_deref().map(str::parse).transpose()?,
        })))),
        Some("mysql" | "mariadb") if config.slot.is_some() || config.publication.is_some() => {
            Err(Error::usage("MySQL has no slots or publications", "remove source.slot and source.publication"))
        }
        Some("mysql" | "mariadb") => Ok(Box::new(MySqlConnector(Arc::new(MySqlOptions {
            params: crate::client::mysql::Params::new(url, &properties)?,
            patterns,
            copy,
            start: config.start.as_deref().map(str::parse).transpose()?,
            cascades: config.cascades.unwrap_or_default(),
        })))),
        _ => Err(unknown_scheme(
            "postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE, kafka://HOST:PORT/TOPICS, \
             eventhubs://NAMESPACE/HUB, rabbitmq://USER@HOST:PORT/QUEUE, amqp://USER@HOST:PORT/ADDRESS, sqs://QUEUE, \
             kinesis://STREAM, file:PATH, a store's such as s3://BUCKET/PATH, exec:COMMAND or -",
        )),
    }
}

pub(super) fn target(
    config: TargetConfig,
    write: Option<WriteMode>,
    share: Option<Share>,
) -> Result<Box<dyn TargetConnector>> {
    let url = url(config.url.as_deref(), config.connection.as_deref())?;
    let mut new_names = config.rename_schemas.values().chain(config.rename_tables.values());
    if let Some(name) = new_names.find(|name| name.split('.').any(str::is_empty) || name.contains('\0')) {
        return Err(Error::usage(
            format!("nothing can be renamed to {name:?}"),
            "give a name, or SCHEMA.NAME for a table",
        ));
    }
    let dial = match url.split_once(':') {
        #[cfg(feature = "kafka")]
        Some(("kafka", _)) => return queues::kafka::target(url, config.clone()),
        #[cfg(feature = "eventhubs")]
        Some(("eventhubs", _)) => return super::eventhubs::target(url, config.clone()),
        _ => database(url, &config)?,
    };
    let types = config.types.into_iter().map(|(column, name)| {
        let chosen = name.parse().map_err(|error: Error| error.context(format_args!("types.{column}")))?;
        Ok((column, chosen))
    });
    let options = MergeOptions {
        existing: existing_rows(config.existing),
        rename_schemas: config.rename_schemas,
        rename_tables: config.rename_tables,
        types: types.collect::<Result<_>>()?,
        modes: shaping::modes(write, config.writes)?,
        share,
        dropped: config.dropped.unwrap_or_default(),
        dead_letters: config
            .dead_letters
            .map(|url| letter_box(&url, config.dead_letter_properties).map(|copies| DeadLetters { copies }))
            .transpose()?,
        unfit: match config.unfit {
            None | Some(UnfitPolicy::Stop) => Unfit::Stop,
            Some(UnfitPolicy::Null) => Unfit::Null,
        },
    };
    Ok(Box::new(MergeConnector { dial, options: Arc::new(options) }))
}

pub(super) fn database(url: &str, config: &TargetConfig) -> Result<Box<dyn Dial>> {
    let properties = texts(config.properties.clone());
    Ok(match url.split_once(':') {
        Some(("postgres" | "postgresql", _)) => {
            Box::new(PostgresDial { params: Params::new(url, &properties)?, lease: seconds(config.lease_seconds, 15) })
        }
        Some(("mysql" | "mariadb", _)) => {
            let params = crate::client::mysql::Params::new(url, &properties)?;
            Box::new(MySqlDial::new(params, seconds(config.lease_seconds, 15))?)
        }
        #[cfg(feature = "duckdb")]
        Some(("duckdb", _)) => Box::new(crate::target::duckdb::DuckDbDial::new(file_path(url)?, properties)?),
        #[cfg(feature = "sqlite")]
        Some(("sqlite", _)) if !properties.is_empty() => {
            return Err(Error::usage("SQLite takes no properties", "remove them"));
        }
        #[cfg(feature = "sqlite")]
        Some(("sqlite", _)) => Box::new(crate::target::sqlite::SqliteDial { path: file_path(url)? }),
        #[cfg(feature = "warehouses")]
        _ if let Some(listed) = super::warehouses::find(url) => Box::new(listed.dial(url, config, properties)?),
        None if url.ends_with(".duckdb") || url.ends_with(".sqlite") || url.ends_with(".db") => {
            return Err(unknown_scheme("duckdb: or sqlite: before the file's path"));
        }
        _ => {
            let forms = "postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE, kafka://HOST:PORT/PREFIX, \
                         eventhubs://NAMESPACE/HUB, rabbitmq://USER@HOST:PORT/QUEUE, amqp://USER@HOST:PORT/ADDRESS, \
                         sqs://QUEUE, kinesis://STREAM, duckdb:PATH or sqlite:PATH";
            let forms = &format!(
                "{forms}; a store's, a service's or a handler's starts with {}",
                crate::sql::list(destinations::schemes())
            );
            #[cfg(feature = "warehouses")]
            let forms =
                &format!("{forms}; a warehouse's starts with {}", crate::sql::list(super::warehouses::schemes()));
            return Err(unknown_scheme(forms));
        }
    })
}

#[cfg_attr(not(feature = "kafka"), allow(unused_variables))]
fn letter_box(url: &str, properties: Properties) -> Result<Option<Box<dyn LetterBox>>> {
    match url.split_once(':') {
        None if url == "table" => Ok(None),
        Some(("file", _)) => Ok(Some(Box::new(LetterFile(file_path(url)?)))),
        #[cfg(feature = "kafka")]
        Some(("kafka", _)) => queues::kafka::letter_box(url, properties).map(Some),
        _ => Err(Error::usage(
            "target.dead_letters names no place for them",
            "write table, file:PATH or kafka://HOST:PORT/TOPIC",
        )),
    }
}

fn unknown_scheme(forms: &str) -> Error {
    Error::usage("this logwake doesn't know that kind of URL", format!("write {forms}"))
}
