//! Builds the ends that are queues or files of records.

#![cfg_attr(not(any(feature = "eventhubs", feature = "kafka")), allow(unused_imports))]

use std::path::PathBuf;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::carriers;
use super::connectors::{existing_rows, refuse_keys, seconds, texts};
use super::model::{Order, RegistryConfig, SourceConfig, TargetConfig};
use crate::change::TablePatterns;
use crate::client::http;
use crate::client::registry::Registry;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::format::debezium::{Placeholder, Syntax};
use crate::pipeline::SourceConnector;
use crate::queue::publisher::PublishOptions;
use crate::queue::spool::SpoolDial;
use crate::queue::subscriber::{Group, SubscribeConnector, SubscribeOptions, TopicPatterns};
use crate::queue::{Broker, Dial, Queue, Shelf};

pub fn subscriber(
    config: SourceConfig,
    dial: Box<dyn Dial<dyn Queue>>,
    topics: &str,
    tables: TablePatterns,
) -> Result<Box<dyn SourceConnector>> {
    Ok(Box::new(SubscribeConnector(Arc::new(subscribing(config, dial, topics, tables)?))))
}

/// For a queue that has no offsets.
pub fn spooled(url: &str, config: SourceConfig, tables: TablePatterns) -> Result<Box<dyn SourceConnector>> {
    refuse_keys("source", &config, &["service", "order", "group"])?;
    let (shelf, start) = (Shelf::default(), config.start.as_deref().map(str::parse).transpose()?);
    let dial = SpoolDial { dial: carriers::source(url, &config)?, start, shelf: shelf.clone() };
    let options =
        subscribing(SourceConfig { start: None, order: Some(Order::Key), ..config }, Box::new(dial), "*", tables)?;
    Ok(Box::new(SubscribeConnector(Arc::new(SubscribeOptions { shelf, ..options }))))
}

fn subscribing(
    config: SourceConfig,
    dial: Box<dyn Dial<dyn Queue>>,
    topics: &str,
    tables: TablePatterns,
) -> Result<SubscribeOptions> {
    let types = config.types.into_iter().map(|(column, name)| {
        let form = name.parse().map_err(|error: Error| error.context(format_args!("types.{column}")))?;
        Ok((column, form))
    });
    if config.placeholder.as_deref() == Some("") {
        return Err(Error::usage("source.placeholder is empty", "give the connector's unavailable.value.placeholder"));
    }
    if config
        .group
        .as_ref()
        .is_some_and(|group| group.is_empty() || config.order == Some(Order::Transaction) || !dial.is_endless())
    {
        return Err(Error::usage(
            "source.group needs a name, and topics that are read by key",
            "correct it, or remove it",
        ));
    }
    let start = config.start.as_deref().map(str::parse).transpose()?;
    Ok(SubscribeOptions {
        order: config.order.or((!dial.is_endless() || config.group.is_some()).then_some(Order::Key)),
        group: config.group.map(Group::new),
        dial,
        topics: TopicPatterns::new(topics)?,
        tables,
        start,
        registry: registry(config.registry)?,
        placeholder: config.placeholder.as_deref().map_or_else(Placeholder::default, Placeholder::new),
        types: types.collect::<Result<_>>()?,
        keys: config.keys.into_iter().map(|(table, names)| (table, columns(&names))).collect(),
        expects_flattened: config.flattened.unwrap_or(false),
        dead_letters: letter_file("source", config.dead_letters.as_deref())?,
        shelf: Shelf::default(),
    })
}

pub fn columns(names: &str) -> Vec<String> {
    names.split(',').map(|name| name.trim().to_owned()).collect()
}

pub fn letter_file(end: &str, url: Option<&str>) -> Result<Option<PathBuf>> {
    let path = |url: &str| match url.strip_prefix("file:").filter(|path| !path.is_empty()) {
        Some(path) => Ok(PathBuf::from(path.strip_prefix("//").unwrap_or(path))),
        None => Err(Error::usage(format!("{end}.dead_letters names no file"), "write file:PATH")),
    };
    url.map(path).transpose()
}

pub fn syntax(config: &TargetConfig) -> Result<Syntax> {
    match (config.format == Some(Format::DebeziumAvro), config.schemas, &config.registry) {
        (false, Some(false), _) => Ok(Syntax::Json),
        (false, ..) => Ok(Syntax::JsonWithSchemas),
        (true, None, Some(_)) => Ok(Syntax::Avro),
        (true, Some(_), _) => Err(Error::usage("target.schemas is for JSON", "remove it")),
        (true, _, None) => Err(Error::usage("Avro needs a schema registry", "add --set target.registry.url=URL")),
    }
}

#[cfg(any(feature = "eventhubs", feature = "kafka"))]
pub fn publishing(config: TargetConfig, dial: Box<dyn Dial<dyn Broker>>, prefix: &str) -> Result<PublishOptions> {
    refuse_keys("target", &config, &["dead_letters", "state"])?;
    let syntax = syntax(&config)?;
    Ok(PublishOptions {
        dial,
        prefix: prefix.to_owned(),
        syntax,
        registry: registry(config.registry)?,
        existing: existing_rows(config.existing),
        rename_schemas: config.rename_schemas,
        rename_tables: config.rename_tables,
        routes: config.topics.into_iter().map(|(tables, topic)| (WildMatch::new(&tables), topic)).collect(),
        only_topic: None,
        partitions: config.partitions.map(|count| count.get().into()),
        topic_properties: texts(config.topic_properties),
        copies_altered: config.copy_altered.unwrap_or(false),
        lease: seconds(config.lease_seconds, 15),
        token: format!("{:016x}", rand::random::<u64>()),
    })
}

pub fn registry(config: Option<RegistryConfig>) -> Result<Option<Registry>> {
    let Some(config) = config else { return Ok(None) };
    let url = config.url.ok_or_else(|| Error::usage("the registry has no URL", "set registry.url"))?;
    let mut tls = http::trusting(config.ca_file.as_deref());
    tls.identity = match (config.certificate_file, config.key_file) {
        (Some(certificate), key) => Some((certificate.clone().into(), key.unwrap_or(certificate).into())),
        (None, None) => None,
        (None, Some(_)) => {
            return Err(Error::usage("registry.key_file has no certificate", "set registry.certificate_file"));
        }
    };
    Registry::new(&url, config.token, &tls).map(Some)
}

#[cfg(feature = "kafka")]
pub mod kafka {
    use super::*;
    use crate::config::model::{Properties, Service};
    use crate::pipeline::{LetterBox, TargetConnector};
    use crate::queue::is_legal;
    use crate::queue::kafka::{KafkaDial, Settings};
    use crate::queue::letter_box::LetterTopic;
    use crate::queue::publisher::PublishConnector;

    const EVENT_HUBS_DOMAIN: &str = ".servicebus.windows.net";
    const LONGEST_PREFIX: usize = 200;

    pub fn source(url: &str, config: SourceConfig, tables: TablePatterns) -> Result<Box<dyn SourceConnector>> {
        let (dial, topics) = dial(url, config.properties.clone(), config.service, None)?;
        subscriber(config, dial, topics, tables)
    }

    pub fn target(url: &str, config: TargetConfig) -> Result<Box<dyn TargetConnector>> {
        let (dial, prefix) = dial(url, config.properties.clone(), config.service, config.transactions)?;
        let is_name = |name: &str| {
            (1..=LONGEST_PREFIX).contains(&name.len()) && name.chars().all(is_legal) && !name.ends_with('.')
        };
        if !is_name(prefix) || !config.topics.values().all(|name| is_name(name)) {
            return Err(Error::usage(
                "the URL's path, or a name in target.topics, can't be part of a topic's name",
                "write kafka://HOST:PORT/PREFIX, with only letters, digits, '.', '_' and '-' in a name",
            ));
        }
        Ok(Box::new(PublishConnector(Arc::new(publishing(config, dial, prefix)?))))
    }

    pub fn letter_box(url: &str, properties: Properties) -> Result<Box<dyn LetterBox>> {
        match dial(url, properties, None, Some(false))? {
            (dial, topic) if !topic.is_empty() && topic.chars().all(is_legal) => {
                Ok(Box::new(LetterTopic::new(dial, topic.to_owned())))
            }
            _ => Err(Error::usage("the URL's path is no topic's name", "write kafka://HOST:PORT/TOPIC")),
        }
    }

    /// Also gives the URL's path.
    pub fn dial(
        url: &str,
        properties: Properties,
        service: Option<Service>,
        transactions: Option<bool>,
    ) -> Result<(Box<KafkaDial>, &str)> {
        let parts = url
            .strip_prefix("kafka://")
            .filter(|rest| !rest.contains(['@', '?']))
            .map(|rest| rest.split_once('/').unwrap_or((rest, "")));
        let (servers, path) = parts.filter(|(servers, _)| !servers.split(',').any(str::is_empty)).ok_or_else(|| {
            Error::usage(
                "the URL is malformed",
                "write kafka://HOST:PORT,HOST:PORT/PATH, and give a login in properties",
            )
        })?;
        let is_event_hubs =
            service.map_or(servers.contains(EVENT_HUBS_DOMAIN), |service| service == Service::EventHubs);
        let settings = Settings::new(servers, texts(properties), is_event_hubs, transactions)?;
        Ok((Box::new(KafkaDial(settings.into())), path))
    }
}
