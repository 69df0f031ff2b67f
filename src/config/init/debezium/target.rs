//! Carries over where a connector's records go, and their format. Its topics are taken over only if a person asks.

use std::num::{NonZeroU16, NonZeroU32};

use super::source::Slot;
use super::{Conversion, is_hosts, shown};
use crate::config::init::draft::{Effect, key, literal, quoted};
use crate::config::init::secrets;
use crate::error::{Error, Result};
use crate::queue::is_legal;
use crate::sql::list;

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
const AVRO: &str = "io.confluent.connect.avro.AvroConverter";
const PRODUCER: &str = "producer.override.";
const NEW_TOPICS: &str = "topic.creation.default.";
const HISTORIES: [&str; 2] = ["schema.history.internal.", "database.history."];

/// A producer's properties that librdkafka has too, each with the values that both take.
const CHOICES: [(&str, &[&str]); 3] = [
    ("security.protocol", &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]),
    ("sasl.mechanism", &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]),
    ("compression.type", &["none", "gzip", "snappy", "lz4", "zstd"]),
];
/// Each with its name in librdkafka, and the range there.
const NUMBERS: [(&str, &str, u32, u32); 3] = [
    ("linger.ms", "linger.ms", 0, 50_000),
    ("batch.size", "batch.size", 1, 1_000_000_000),
    ("max.request.size", "message.max.bytes", 1000, 1_000_000_000),
];

impl Conversion {
    pub(super) fn other_target(&mut self, url: &str) {
        let url = secrets::hidden(url, "target", &mut self.draft);
        self.draft.set("target.url", quoted(&url));
        let starts = ["topic.", "database.server.name", "key.converter", "value.converter", PRODUCER];
        for (setting, _) in starts.map(|start| self.take_all(start)).concat() {
            self.draft.note(Effect::Unneeded, &shown(&setting), "the target isn't Kafka");
        }
    }

    /// Takes the URL that the user gave, if any. Tells whether the topics are the connector's own.
    pub(super) fn kafka_target(&mut self, given: Option<&str>) -> Result<bool> {
        let (brokers, path) = given.and_then(|url| url.strip_prefix("kafka://")).map_or((None, ""), |rest| {
            let (brokers, path) = rest.split_once('/').unwrap_or((rest, ""));
            (Some(literal(brokers)), path)
        });
        // Debezium 1 names its topics after the server.
        let setting = if self.is_since_2 { "topic.prefix" } else { "database.server.name" };
        let is_own = path.is_empty() || self.settings.get(setting).is_some_and(|prefix| prefix == path);
        let prefix = if is_own {
            let legal =
                |prefix: &str| (prefix.chars().all(is_legal) && !prefix.ends_with('.')).then(|| prefix.to_owned());
            self.text(setting, "TOPIC_PREFIX", legal).ok_or_else(|| {
                Error::usage("the connector has no topic.prefix", "add it, or give the target kafka://HOST:PORT/PREFIX")
            })?
        } else {
            if self.take(setting).is_some() {
                self.draft.note(Effect::Differs, setting, "the topics have the prefix that target.url ends with");
            }
            path.to_owned()
        };
        let (brokers, producer) = brokers.map_or_else(|| self.brokers(), |brokers| (brokers, PRODUCER.to_owned()));
        self.draft.set("target.url", quoted(&format!("kafka://{brokers}/{prefix}")));
        self.producer(&producer);
        self.format();
        self.new_topics();
        Ok(is_own)
    }

    /// Also gives how the names of their client's settings start. A connector's own brokers are its worker's.
    fn brokers(&mut self) -> (String, String) {
        let own = (format!("{PRODUCER}bootstrap.servers"), PRODUCER.to_owned());
        let histories = HISTORIES.map(|start| (format!("{start}kafka.bootstrap.servers"), format!("{start}producer.")));
        for (setting, producer) in [own].into_iter().chain(histories) {
            let Some(brokers) = self.settings.get(&setting) else { continue };
            let hosts =
                brokers.split(',').map(|broker| broker.split_once("://").map_or(broker, |parts| parts.1).trim());
            let hosts = hosts.collect::<Vec<_>>().join(",");
            if is_hosts(&hosts) {
                self.take(&setting);
                if producer != PRODUCER {
                    let reason = "these are taken for the brokers of the topics too. If Kafka Connect has others, correct target.url";
                    self.draft.note(Effect::Differs, &setting, reason);
                }
                return (hosts, producer);
            }
            if producer == PRODUCER {
                break;
            }
        }
        let meaning = "a broker's host, which the JSON doesn't give; target.url has its port, and target.properties takes a login";
        (self.draft.variable("KAFKA_HOST", meaning) + ":9092", PRODUCER.to_owned())
    }

    fn producer(&mut self, start: &str) {
        let mut properties = Vec::new();
        for (name, known) in CHOICES {
            let setting = format!("{start}{name}");
            let Some(value) = self.take(&setting) else { continue };
            match known.iter().find(|known| known.eq_ignore_ascii_case(&value)) {
                Some(value) => properties.push((name, quoted(value))),
                None => {
                    let reason =
                        "init doesn't know its value. Set it in target.properties; docs/kafka.md lists the logins";
                    self.draft.note(Effect::Unsettled, &setting, reason);
                }
            }
        }
        let login = format!("{start}sasl.jaas.config");
        if self.take(&login).is_some() {
            for (name, variable) in [("sasl.username", "KAFKA_USERNAME"), ("sasl.password", "KAFKA_PASSWORD")] {
                let meaning = format!("the {} in the connector's {login}", name.trim_start_matches("sasl."));
                properties.push((name, quoted(&self.draft.variable(variable, &meaning))));
            }
        }
        for (name, own, least, most) in NUMBERS {
            let number = self.take_parsed::<u32>(&format!("{start}{name}"));
            properties.extend(number.map(|number| (own, number.clamp(least, most).to_string())));
        }
        properties.iter().for_each(|(name, value)| self.draft.set(&format!("target.properties.{}", key(name)), value));
    }

    fn format(&mut self) {
        let [of_keys, of_values] = ["key.converter", "value.converter"].map(|setting| {
            let schemas = self.take(&format!("{setting}.schemas.enable"));
            let class = self.take(setting);
            if class.is_none() {
                let reason = "the JSON leaves it to Kafka Connect. Unless that writes as the target here does, by default \
                              JSON with schemas, set target.schemas = false or target.format = \"debezium-avro\"";
                self.draft.note(Effect::Differs, setting, reason);
            }
            // Kafka Connect reads a converter's settings only where the connector names the converter too.
            if class.is_none() && schemas.is_some() {
                let reason = "Kafka Connect ignores it unless the connector names the converter";
                self.draft.note(Effect::Unneeded, &format!("{setting}.schemas.enable"), reason);
            }
            let is_bare = class.as_deref() == Some(JSON) && schemas.is_some_and(|on| on.eq_ignore_ascii_case("false"));
            class.map(|class| (class, is_bare))
        });
        if of_keys.is_some() && of_values.is_some() && of_keys != of_values {
            let reason = "logwake writes keys as it writes values, so their bytes and partitions would change. See \
                          that the topics' readers take that";
            self.draft.note(Effect::Unsettled, "key.converter", reason);
            self.obstacles.push("key.converter".to_owned());
        }
        let setting = if of_values.is_some() { "value.converter" } else { "key.converter" };
        match of_values.or(of_keys).as_ref().map(|(class, is_bare)| (class.as_str(), *is_bare)) {
            None | Some((JSON, false)) => {}
            Some((JSON, true)) => self.draft.set("target.schemas", false),
            Some((AVRO, _)) => self.registry(setting),
            Some(_) => {
                let reason = "logwake writes Kafka Connect's JSON, as it does here, or Confluent's Avro. See that the \
                              topics' readers take one, and set target.format";
                self.draft.note(Effect::Unsettled, setting, reason);
                self.obstacles.push(setting.to_owned());
            }
        }
    }

    fn registry(&mut self, converter: &str) {
        let [address, login, older_login, token] = [
            "schema.registry.url",
            "basic.auth.user.info",
            "schema.registry.basic.auth.user.info",
            "bearer.auth.token",
        ]
        .map(|name| {
            let (setting, of_keys) = (format!("{converter}.{name}"), format!("key.converter.{name}"));
            if setting != of_keys && self.settings.get(&setting) == self.settings.get(&of_keys) {
                self.take(&of_keys);
            }
            setting
        });
        let has_login = self.take_any(&[&login, &older_login]).is_some();
        let given = self.take(&address).unwrap_or_default();
        let first = given.split(',').next().filter(|url| !url.contains(['@', '?', '$']));
        let url = match first.and_then(|url| url.trim().split_once("://")) {
            Some((scheme @ ("http" | "https"), place)) if has_login => {
                let user = self.draft.variable("REGISTRY_USER", "what is before the colon in basic.auth.user.info");
                let password =
                    self.draft.variable("REGISTRY_PASSWORD", "what is after the colon in basic.auth.user.info");
                format!("{scheme}://{user}:{password}@{place}")
            }
            Some((scheme @ ("http" | "https"), place)) => format!("{scheme}://{place}"),
            _ => self.draft.variable("REGISTRY_URL", "the schema registry's URL, with any login as USER:PASSWORD@"),
        };
        if given.contains(',') {
            self.draft.note(Effect::Differs, &address, "logwake takes one URL of a registry, here the first");
        }
        self.draft.set("target.format", quoted("debezium-avro"));
        self.draft.set("target.registry.url", quoted(&url));
        if let Some(token) = self.secret(&token, "REGISTRY_TOKEN") {
            self.draft.set("target.registry.token", quoted(&token));
        }
    }

    fn new_topics(&mut self) {
        // For each, -1 stands for the broker's default.
        let [partitions, copies] = ["partitions", "replication.factor"].map(|name| format!("{NEW_TOPICS}{name}"));
        self.settings.retain(|name, value| !([&partitions, &copies].contains(&name) && value == "-1"));
        if let Some(count) = self.take_parsed::<NonZeroU16>(&partitions) {
            self.draft.set("target.partitions", count);
        }
        if let Some(count) = self.take_parsed::<NonZeroU32>(&copies) {
            self.draft.set("target.topic_properties.\"replication.factor\"", count);
        }
        let is_property =
            |name: &&String| name.strip_prefix(NEW_TOPICS).is_some_and(|own| own.contains('.')) && **name != copies;
        for setting in Vec::from_iter(self.settings.keys().filter(is_property).cloned()) {
            let name = setting.trim_start_matches(NEW_TOPICS);
            if let Some(value) = self.text(&setting, &format!("TOPIC_{name}"), |value| Some(literal(value))) {
                self.draft.set(&format!("target.topic_properties.{}", key(name)), quoted(&value));
            }
        }
    }

    /// Takes the pipeline's snapshot mode, and a Postgres connector's slot.
    pub(super) fn suggest_takeover(&mut self, snapshot: Option<&str>, slot: Option<Slot>) {
        let beside = "logwake refuses topics that hold the connector's records. To run beside it, end target.url with \
                      another prefix.";
        self.obstacles.extend((snapshot == Some("only")).then(|| "snapshot.mode".to_owned()));
        self.draft.ask("choose between another topic prefix and the connector's topics, as the file explains");
        if !self.obstacles.is_empty() {
            let obstacles = list(&self.obstacles);
            return self.draft.comment(&format!(
                "{beside} It can't go on where the connector stops, because of {obstacles}. See \"Replacing a \
                 connector\" in docs/debezium.md."
            ));
        }
        self.draft.comment(&format!(
            "{beside} To take its place, with no new copy: stop it without deleting it (curl -X PUT \
             CONNECT/connectors/NAME/stop), uncomment all of these lines, check and run, and then delete it. See \
             \"Replacing a connector\" in docs/debezium.md."
        ));
        if snapshot.is_none() {
            self.draft.suggest("snapshot", quoted("never"));
        }
        self.draft.suggest("target.existing", quoted("keep"));
        let Some(Slot { name, publication }) = slot else {
            return self
                .draft
                .suggest("source.start", r#""GTIDS"   # "gtids" in: curl CONNECT/connectors/NAME/offsets"#);
        };
        self.draft.suggest("source.slot", quoted(&name));
        if let Some(publication) = publication {
            self.draft.suggest("source.publication", quoted(&publication));
        }
    }
}
