//! The properties of each client: logwake's defaults, then the user's, then those that its guarantees need.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::tokens::Tokens;
use crate::error::{Error, Result};
use crate::queue::transport::Limits;

/// What a broker takes by default, and Event Hubs always.
const USUAL_RECORD_BYTES: usize = 1_000_000;
const MOST_RECORD_BYTES: usize = 1_000_000_000;

/// Each with its value, if it has one for every client, and the reason.
const FIXED: [(&str, Option<&str>, &str); 15] = [
    ("enable.idempotence", Some("true"), "a retry could put an older change after a newer one"),
    ("acks", Some("all"), "a change could be lost with its broker"),
    ("request.required.acks", Some("all"), "a change could be lost with its broker"),
    ("partitioner", Some("murmur2"), "a key would not stay on the partition that Java's clients choose"),
    ("delivery.report.only.error", Some("false"), "a cut needs the offsets of its records"),
    ("enable.gapless.guarantee", None, "a change could follow one that failed"),
    ("isolation.level", Some("read_committed"), "aborted records would be applied"),
    ("auto.offset.reset", Some("error"), "expired records would be skipped; set source.start instead"),
    ("enable.auto.commit", Some("false"), "offsets are stored with the data"),
    ("auto.commit.enable", Some("false"), "offsets are stored with the data"),
    ("enable.auto.offset.store", Some("false"), "offsets are stored with the data"),
    ("enable.partition.eof", Some("false"), "logwake finds a partition's end by itself"),
    ("allow.auto.create.topics", Some("false"), "a topic that was deleted would pass for the old one"),
    ("bootstrap.servers", None, "the URL names the brokers"),
    ("metadata.broker.list", None, "the URL names the brokers"),
];

const CONSUMER_DEFAULTS: [(&str, &str); 9] = [
    // A small record takes several times its size while it waits.
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.max.bytes", "2097152"),
    ("max.partition.fetch.bytes", "1048576"),
    ("receive.message.max.bytes", "1100000000"),
    // These two are how long a partition that was paused, or whose queue was full, may wait for its next fetch.
    ("fetch.wait.max.ms", "100"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.error.backoff.ms", "100"),
    ("check.crcs", "true"),
];

const PRODUCER_DEFAULTS: [(&str, &str); 7] = [
    ("compression.type", "lz4"),
    ("linger.ms", "5"),
    ("message.timeout.ms", "60000"),
    ("transaction.timeout.ms", "300000"),
    ("retry.backoff.ms", "20"),
    // logwake bounds the bytes that are on their way.
    ("queue.buffering.max.kbytes", "2097151"),
    ("queue.buffering.max.messages", "10000000"),
];

/// It closes a connection that has been idle for four minutes, and answers late when it throttles.
const EVENT_HUBS_DEFAULTS: [(&str, &str); 6] = [
    ("security.protocol", "SASL_SSL"),
    ("compression.type", "none"),
    ("connections.max.idle.ms", "180000"),
    ("metadata.max.age.ms", "180000"),
    ("request.timeout.ms", "60000"),
    ("message.timeout.ms", "240000"),
];

pub struct Settings {
    pub servers: String,
    pub is_event_hubs: bool,
    /// By default, they are used where the broker has them.
    pub transactions: Option<bool>,
    pub lacks_transactions: AtomicBool,
    pub issuer: Option<Arc<Tokens>>,
    given: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(
        servers: &str,
        properties: BTreeMap<String, String>,
        is_event_hubs: bool,
        transactions: Option<bool>,
    ) -> Result<Self> {
        // Otherwise OpenSSL frees its state at exit, under librdkafka's threads.
        openssl_sys::init();
        // Each has two names, and which of two would win is left to chance.
        let usual = |name: String| match name.as_str() {
            "compression.codec" => "compression.type".to_owned(),
            "queue.buffering.max.ms" => "linger.ms".to_owned(),
            "delivery.timeout.ms" => "message.timeout.ms".to_owned(),
            "fetch.message.max.bytes" => "max.partition.fetch.bytes".to_owned(),
            "sasl.mechanisms" => "sasl.mechanism".to_owned(),
            _ => name,
        };
        let mut given: BTreeMap<_, _> = properties.into_iter().map(|(name, value)| (usual(name), value)).collect();
        let issuer = Tokens::new(&mut given)?.map(Arc::new);
        for (name, value) in &given {
            check(name, value)?;
        }
        given.retain(|name, _| FIXED.iter().all(|fixed| fixed.0 != name.trim_start_matches("topic.")));
        if is_event_hubs && issuer.is_none() {
            given.entry("sasl.mechanism".to_owned()).or_insert_with(|| "PLAIN".to_owned());
            given.entry("sasl.username".to_owned()).or_insert_with(|| "$ConnectionString".to_owned());
        }
        let transactions = transactions.or(is_event_hubs.then_some(false));
        Ok(Self {
            servers: servers.to_owned(),
            is_event_hubs,
            transactions,
            lacks_transactions: false.into(),
            issuer,
            given,
        })
    }

    /// For a topic whose own limit can't be read.
    pub fn assumed_limits(&self) -> Limits {
        let given = self.given.get("message.max.bytes").and_then(|bytes| bytes.parse().ok());
        Limits { record_bytes: given.unwrap_or(USUAL_RECORD_BYTES), retention: None, is_compacted: false }
    }

    pub fn consumer(&self, group: Option<&str>) -> ClientConfig {
        let mut config = self.layered(&CONSUMER_DEFAULTS);
        config.remove("message.max.bytes");
        match group {
            Some(group) => config.set("group.id", self.given.get("group.id").map_or(group, String::as_str)),
            None => config.remove("group.id"),
        };
        config
    }

    pub fn member(&self, group: &str) -> ClientConfig {
        let mut config = self.layered(&[("session.timeout.ms", "15000"), ("heartbeat.interval.ms", "1000")]);
        config
            .set("group.id", group)
            .set("group.protocol", "classic")
            .set("partition.assignment.strategy", "roundrobin");
        config
    }

    /// A broker's limit is on a batch, so none may outgrow the smallest.
    pub fn producer(&self, transaction_id: Option<&str>, limits: &[Limits]) -> ClientConfig {
        let mut config = self.layered(&PRODUCER_DEFAULTS);
        let sizes = || limits.iter().map(|limits| limits.record_bytes);
        let chosen = self.given.get("batch.size").and_then(|bytes| bytes.parse().ok()).unwrap_or(USUAL_RECORD_BYTES);
        let batch = sizes().fold(chosen.min(self.assumed_limits().record_bytes), usize::min);
        config.set("batch.size", (batch - batch / 16).to_string());
        config
            .set("message.max.bytes", sizes().fold(USUAL_RECORD_BYTES, usize::max).min(MOST_RECORD_BYTES).to_string());
        if limits.is_empty() {
            config.set("linger.ms", "0");
        }
        match transaction_id {
            Some(id) => config.set("transactional.id", self.given.get("transactional.id").map_or(id, String::as_str)),
            None => config.set("enable.gapless.guarantee", "true"),
        };
        config
    }

    pub fn layered(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let common = [
            ("bootstrap.servers", self.servers.as_str()),
            ("client.id", "logwake"),
            ("socket.keepalive.enable", "true"),
            ("socket.nagle.disable", "true"),
            ("reconnect.backoff.max.ms", "2000"),
            ("topic.metadata.refresh.interval.ms", "30000"),
            ("enable.metrics.push", "false"),
        ];
        let service = EVENT_HUBS_DEFAULTS.iter().filter(|_| self.is_event_hubs);
        let mut config = ClientConfig::new();
        let given = self.given.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let fixed = FIXED.iter().filter_map(|(name, value, _)| Some((*name, (*value)?)));
        for (name, value) in common.iter().chain(defaults).chain(service).copied().chain(given).chain(fixed) {
            config.set(name, value);
        }
        config.remove("transactional.id").remove("auto.commit.enable").set_log_level(RDKafkaLogLevel::Warning);
        config
    }
}

/// No error repeats a value, which may be a secret.
fn check(name: &str, value: &str) -> Result<()> {
    if let Some((_, fixed, reason)) = FIXED.iter().find(|fixed| fixed.0 == name.trim_start_matches("topic.")) {
        let is_same = fixed.is_some_and(|fixed| fixed.eq_ignore_ascii_case(value) || (fixed, value) == ("all", "-1"));
        return if is_same {
            Ok(())
        } else {
            Err(Error::usage(format!("the property {name} can't be changed: {reason}"), "remove it"))
        };
    }
    let remedy = "librdkafka's CONFIGURATION.md lists each property and its values; docs/kafka.md has examples";
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            Err(Error::usage(format!("Kafka's client has no property {name}"), remedy))
        }
        Err(KafkaError::ClientConfig(_, reason, ..)) if !reason.contains(value) => {
            Err(Error::usage(format!("the property {name} can't be used: {reason}"), remedy))
        }
        Err(_) => Err(Error::usage(format!("the property {name} can't have that value"), remedy)),
    }
}
