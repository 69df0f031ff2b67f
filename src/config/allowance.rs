//! Keeps a pipeline that a caller of the API defines from the server's commands, files, variables and credentials.
//!
//! It lists what is harmless, and refuses the rest. So a new key, property or connector is closed to callers until it
//! is listed here. The values are looked at after their variables are put in.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use wildmatch::WildMatch;

use super::connectors::{given_keys, names_file, texts};
use super::definition::scheme;
use super::file::ConfigFile;
use super::interpolate::{interpolate, interpolate_with, look_up};
use super::model::{PipelineConfig, Properties, Property};
use super::server::AllowConfig;
use super::state;
use crate::client::url;
use crate::error::{Error, Fault, Result};

/// Besides those that `confine` looks at. A table stands for all its keys.
const HARMLESS_KEYS: &str = "\
    tables snapshot format write source_column on_schema_change on_table_error max_retained_log silence_seconds \
    transforms mask_key schedule slot publication start snapshot_connections snapshot_chunk_bytes \
    snapshot_rows_per_second snapshot_wait_seconds cascades order group types keys placeholder flattened query readers \
    duplicates batch_messages batch_pause files csv fixed xml text existing rename_schemas rename_tables unfit writes \
    dropped copy_altered commit_interval case lease_seconds schemas transactions partitions topics topic_properties \
    route key email service registry.url registry.token avro.embedded protobuf.message protobuf.ignore_unknown_fields \
    exec.mode exec.restart_after handler.backoff handler.batch handler.parameters handler.rate handler.retries \
    handler.timeout handler.workers http.body http.bodies";
const EXAMINED_KEYS: &str = "connection url properties dead_letters dead_letter_properties avro.schema";
/// With a connection, these could send its login elsewhere.
const CONNECTIONS_KEYS: [&str; 4] = ["url", "properties", "registry", "service"];

/// Their connectors read nothing of the server's under `url::CONFINED`.
const SERVERS: &str = "postgres postgresql mysql mariadb clickhouse clickhouses rabbitmq rabbitmqs amqp amqps activemq";
const SERVER_PROPERTIES: &str = "\
    user password host port dbname sslmode ssl-mode ssl_mode connect_timeout connect-timeout application_name options \
    target_session_attrs channel_binding keepalives keepalives_idle keepalives_interval keepalives_count \
    tcp_user_timeout enable-cleartext-plugin vhost exchange routing_key queue_type prefetch max_message_size";
const KAFKA_PROPERTIES: &str = "\
    security.protocol sasl.mechanism sasl.username sasl.password ssl.ca.pem ssl.certificate.pem ssl.key.pem \
    ssl.key.password ssl.endpoint.identification.algorithm client.id compression.type linger.ms message.max.bytes";
const DUCKDB_PROPERTIES: &str = "memory_limit threads checkpoint_threshold";

const MOST_VALUE_BYTES: u64 = 64 << 10;
const BY_CONNECTION: &str = "put it in a [connections.NAME] of the server's configuration, list that in \
                             serve.allow.connections, and name the connection";

pub struct Allowance {
    pub config: AllowConfig,
    /// Where relative paths start.
    home: PathBuf,
    /// With their links followed.
    folders: Vec<PathBuf>,
}

impl Allowance {
    pub fn new(file: &ConfigFile) -> Result<Self> {
        let (config, home) = (interpolate(&file.config.serve.allow)?, file.folder());
        let located = |path: &Path| {
            let why = |error| format!("can't follow {}: {error}", path.display());
            locate(path).map_err(|error| Error::usage(why(error), "correct it"))
        };
        let folders: Vec<_> = config.folders.iter().map(|folder| located(&home.join(folder))).collect::<Result<_>>()?;
        if !folders.is_empty() {
            // A checkpoint says which files its pipeline is to move and to remove.
            let own = [file.path.clone(), file.roster()?.folder].into_iter().chain(state::usual_folder());
            let own: Vec<_> = own.map(|path| located(&path)).collect::<Result<_>>()?;
            let overlaps = |folder: &&PathBuf| own.iter().any(|own| own.starts_with(folder) || folder.starts_with(own));
            if let Some(folder) = folders.iter().find(overlaps) {
                return Err(Error::usage(
                    format!("allow.folders has {}, which holds the server's own secrets", folder.display()),
                    "name a folder that is apart from the configuration, serve.folder and the checkpoints, such as \"data\"",
                ));
            }
        }
        Ok(Self { config, home, folders })
    }

    pub fn has_connection(&self, name: &str) -> bool {
        self.config.all || matches_any(&self.config.connections, name)
    }

    /// Gives the pipeline with its variables put in.
    pub fn confine(&self, given: &PipelineConfig) -> Result<PipelineConfig> {
        if self.config.all {
            return interpolate(given);
        }
        let room = Cell::new(MOST_VALUE_BYTES);
        let mut config = interpolate_with(given, &|name| {
            let value = self.value_of(name, room.get())?;
            room.set(room.get().checked_sub(value.len().max(1) as u64).ok_or_else(too_long)?);
            Ok(value)
        })?;
        for key in given_keys(&config)?.iter().filter(|key| !["source", "target"].contains(&key.as_str())) {
            check_key(key, &Value::Null)?;
        }
        self.check_keys(&config.source, config.source.connection.as_deref())
            .map_err(|error| error.context("source"))?;
        self.check_keys(&config.target, config.target.connection.as_deref())
            .map_err(|error| error.context("target"))?;
        let PipelineConfig { source, target, .. } = &mut config;
        let letters = target.dead_letters.as_mut().filter(|url| *url != "table");
        for (setting, url, properties) in [
            ("source", source.url.as_mut(), Some(&mut source.properties)),
            ("source.dead_letters", source.dead_letters.as_mut(), None),
            ("target", target.url.as_mut(), Some(&mut target.properties)),
            ("target.dead_letters", letters, Some(&mut target.dead_letter_properties)),
        ] {
            url.map(|url| self.confine_end(url, properties)).transpose().map_err(|error| error.context(setting))?;
        }
        Ok(config)
    }

    fn value_of(&self, name: &str, room: u64) -> Result<String> {
        match name.strip_prefix("file:") {
            Some(path) => match self.inside(path)? {
                path if path.metadata().is_ok_and(|about| !about.is_file() || about.len() > room) => Err(too_long()),
                path => look_up(&format!("file:{}", path.display())),
            },
            None if matches_any(&self.config.variables, name) => look_up(name),
            None => Err(forbidden("that variable", "list it in serve.allow.variables, or write $${ for the text ${")),
        }
    }

    fn check_keys(&self, end: &impl serde::Serialize, connection: Option<&str>) -> Result<()> {
        let values = serde_json::to_value(end).map_err(Error::unexpected)?;
        if connection.is_some_and(|name| !self.has_connection(name)) {
            return Err(forbidden("that connection", "list it in serve.allow.connections"));
        }
        for key in given_keys(end)? {
            if connection.is_some() && CONNECTIONS_KEYS.contains(&key.as_str()) {
                return Err(forbidden(&format!("{key} beside a connection"), "remove one of them"));
            }
            check_key(&key, &values[&key])?;
        }
        match values["avro"]["schema"].as_str() {
            Some(schema) if !schema.starts_with(['{', '[', '"']) => {
                Err(forbidden("a file as avro.schema", "give the schema's JSON itself"))
            }
            _ => Ok(()),
        }
    }

    /// A setting with no properties can't lead to a server, since nothing could tell its connector to keep to itself.
    fn confine_end(&self, text: &mut String, properties: Option<&mut Properties>) -> Result<()> {
        let given = properties.as_deref().cloned().map(texts).unwrap_or_default();
        match (names_file(text), properties) {
            (Some((kind, path)), _) => {
                check_properties(&given, DUCKDB_PROPERTIES)?;
                // A database's views can read any file, and no other target writes one of this name.
                if kind == "duckdb" && !path.ends_with(".duckdb") {
                    return Err(forbidden("that name for a DuckDB file", "end it in .duckdb"));
                }
                *text = format!("{kind}:{}", self.inside(path)?.display());
                Ok(())
            }
            (None, Some(_)) if scheme(text) == "kafka" => check_properties(&given, KAFKA_PROPERTIES),
            (None, Some(properties)) if is_listed(SERVERS, scheme(text)) => {
                let in_url = url::parse(text)?;
                [&in_url, &given].into_iter().try_for_each(|settings| check_properties(settings, SERVER_PROPERTIES))?;
                let is_in_host = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
                let hosts = given.get("host").or(in_url.get("host")).map_or("", String::as_str);
                if hosts.split(',').any(|host| host.is_empty() || !host.bytes().all(is_in_host)) {
                    return Err(forbidden("that host", "give a name or an address, and no local socket"));
                }
                properties.insert(url::CONFINED.to_owned(), Property::Truth(true));
                Ok(())
            }
            (None, Some(_)) => Err(forbidden("that kind of URL", BY_CONNECTION)),
            (None, None) => Err(forbidden("that kind of URL here", "name a file in serve.allow.folders")),
        }
    }

    /// The path with its links followed, if that is in an allowed folder. The refusal says nothing of what exists.
    fn inside(&self, path: &str) -> Result<PathBuf> {
        let is_plain = Path::new(path).components().all(|part| part != Component::ParentDir);
        let located = locate(&self.home.join(path)).ok().filter(|_| is_plain);
        let is_in = |path: &PathBuf| self.folders.iter().any(|folder| path.starts_with(folder) && folder.is_dir());
        located.filter(is_in).ok_or_else(|| {
            let remedy = match self.config.folders.first() {
                Some(folder) => {
                    format!("name a file in serve.allow.folders, such as {folder}/NAME; the folder must exist")
                }
                None => {
                    "list its folder in the server's configuration, as in [serve.allow] folders = [\"data\"]".into()
                }
            };
            forbidden("that path", &remedy)
        })
    }
}

fn check_key(key: &str, value: &Value) -> Result<()> {
    match value {
        _ if is_listed(HARMLESS_KEYS, key) || is_listed(EXAMINED_KEYS, key) => Ok(()),
        Value::Object(_) => {
            given_keys(value)?.iter().try_for_each(|inner| check_key(&format!("{key}.{inner}"), &value[inner]))
        }
        _ => Err(forbidden(key, "define this pipeline in the server's configuration")),
    }
}

fn check_properties(given: &BTreeMap<String, String>, harmless: &str) -> Result<()> {
    let is_harmless = |key: &str, value: &str| is_listed(harmless, key) || (key, value) == ("sslrootcert", "system");
    match given.iter().find(|(key, value)| !is_harmless(key, value)) {
        Some((key, _)) => Err(forbidden(&format!("the property {key}"), BY_CONNECTION)),
        None => Ok(()),
    }
}

/// Follows the links of as much of it as exists.
fn locate(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(&path);
    Ok(existing.canonicalize()?.components().chain(path.components().skip(existing.components().count())).collect())
}

fn is_listed(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

fn matches_any(globs: &[String], name: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(name))
}

fn too_long() -> Error {
    Error::usage(
        "the variables and files are over 64 KiB in all, or one is no plain file",
        "use them for secrets alone",
    )
}

fn forbidden(what: &str, remedy: &str) -> Error {
    Error::new(Fault::Forbidden, format!("the server doesn't let callers use {what}")).with_remedy(remedy)
}
