//! Says what follows from each setting that nothing carried over. None goes unmentioned, and no value is repeated.

use wildmatch::WildMatch;

use super::{Conversion, Database, shown};
use crate::config::init::draft::Effect::{self, Differs, Unneeded, Unsettled};

const CUSTOM_CODE: &str = "logwake runs none of the connector's Java, which may hide or change values. See what it \
                               does, and whether docs/transforms.md has a way to do that";
/// How the names start of converters that only spell a record.
const USUAL_MAKERS: [&str; 4] = ["org.apache.kafka.", "io.confluent.connect.", "io.apicurio.", "io.debezium."];
const SKIPPED: &str = "skipped.operations";

/// The values with which a setting asks for what logwake does anyway.
const AS_LOGWAKE: &[(&str, &[&str])] = &[
    ("decimal.handling.mode", &["precise"]),
    ("time.precision.mode", &["adaptive", "adaptive_time_microseconds"]),
    ("binary.handling.mode", &["bytes"]),
    ("hstore.handling.mode", &["json"]),
    ("interval.handling.mode", &["numeric"]),
    ("bigint.unsigned.handling.mode", &["long"]),
    ("*.placeholder", &["__debezium_unavailable_value"]),
    ("tombstones.on.delete", &["true"]),
    ("*.name.adjustment.mode", &["none"]),
    ("topic.delimiter", &["."]),
    ("topic.naming.strategy", &["io.debezium.schema.SchemaTopicNamingStrategy"]),
    ("*.handling.mode", &["fail"]),
    ("errors.tolerance", &["none"]),
    ("heartbeat.interval.ms", &["0"]),
    ("snapshot.query.mode", &["select_all"]),
    ("table.ignore.builtin", &["true"]),
    ("*.converter.replace.null.with.default", &["false"]),
    ("include.*", &["false"]),
    ("provide.transaction.metadata", &["false"]),
    ("skip.messages.without.change", &["false"]),
    ("slot.drop.on.stop", &["false"]),
    ("sanitize.field.names", &["false"]),
];

/// Globs over names, with spaces between them.
type Names = &'static str;

/// Those under which logwake can't go on in the connector's topics.
const OBSTACLES: &[(Names, &str)] = &[
    (
        "decimal.handling.mode time.precision.mode binary.handling.mode hstore.handling.mode interval.handling.mode \
         bigint.unsigned.handling.mode *.placeholder",
        "a table gets each value in its own type, and a record spells it as Debezium does by default",
    ),
    ("message.key.columns", "a table's key is always its own at the source, in records and at the target"),
    (
        "topic.naming.strategy topic.delimiter *.name.adjustment.mode sanitize.field.names *.subject.name.strategy",
        "topics, subjects and fields have Debezium's default names. target.topics and target.rename_tables change a topic's",
    ),
    ("slot.drop.on.stop", "logwake keeps its slot until `logwake drop`"),
];

/// The first that has a setting's name holds.
const KNOWN: &[(Names, Effect, &str)] = &[
    (
        "snapshot.select.statement.overrides* snapshot.query.mode*",
        Unsettled,
        "logwake copies whole tables. transforms.\"SCHEMA.TABLE\".filter and `columns` narrow one, in the stream too",
    ),
    (
        "snapshot.include.collection.list",
        Unsettled,
        "logwake copies every table that it streams. Accept that, or give the others a pipeline with snapshot = \"never\"",
    ),
    (
        "gtid.source.includes gtid.source.excludes",
        Unsettled,
        "logwake takes every server's transactions. See that you want them",
    ),
    ("table.ignore.builtin", Unsettled, "logwake leaves out the server's own tables. See that you need none"),
    (
        "database.initial.statements",
        Unsettled,
        "logwake runs no statements of yours. If they choose a role or limit what is read, set that on the account",
    ),
    ("tombstones.on.delete", Differs, "on a topic, a tombstone follows each delete of a row with a key"),
    ("skip.messages.without.change", Differs, "an update is sent even if it changed only columns that are left out"),
    (
        "include.schema.* include.query provide.transaction.metadata topic.transaction transaction.metadata.factory \
         *.propagate.source.type extended.headers.enabled source.struct.version sourceinfo.struct.maker message.prefix.*",
        Differs,
        "logwake writes no such topics, fields or headers. docs/debezium.md lists how its records differ",
    ),
    ("heartbeat.action.query", Differs, "logwake runs no such query, and keeps its place in an idle log by itself"),
    (
        "heartbeat.* topic.heartbeat.*",
        Differs,
        "there is no heartbeat topic. `logwake status` and the metrics show the lag",
    ),
    (
        "signal.* notification.* incremental.snapshot.* read.only",
        Differs,
        "logwake takes no signals and sends no notifications. `logwake resync` copies tables again while the stream goes on",
    ),
    (
        "*.handling.mode errors.tolerance errors.deadletterqueue.*",
        Differs,
        "logwake skips nothing, and stops instead. docs/failures.md has on_table_error and target.dead_letters",
    ),
    (
        "replica.identity.autoset.values",
        Differs,
        "logwake alters no table. `logwake check` prints the statements that it needs",
    ),
    ("*.converter.replace.null.with.default", Differs, "a NULL stays NULL"),
    ("*.credentials.source *.converter.schemas.enable", Unneeded, "the target's format and registry say that"),
    (
        "*.converter.schema.registry.ssl.*",
        Differs,
        "logwake reads PEM files. Give them as ca_file, certificate_file and key_file in target.registry",
    ),
    (
        "*.converter *.converter.*",
        Differs,
        "logwake has no such setting of a format. docs/kafka.md has those that it has",
    ),
    ("topic.creation.*", Differs, "every new topic is made alike, by target.partitions and target.topic_properties"),
    ("producer.override.acks producer.override.enable.idempotence", Unneeded, "logwake always waits for every replica"),
    (
        "producer.override.*",
        Differs,
        "logwake's client is librdkafka, which reads PEM files. Give it what it needs in target.properties; see docs/kafka.md",
    ),
    ("schema.history.* database.history*", Unneeded, "logwake keeps the tables' shapes in its checkpoint"),
    ("database.server.id*", Unneeded, "logwake derives a server id of its own, so it can read beside the connector"),
    ("database.ssl.*store.password database.sslpassword", Unneeded, "logwake reads PEM files that aren't encrypted"),
    ("database.ssl.truststore", Unneeded, "the server's certificate isn't verified in this mode"),
    (
        "database.serverTimezone database.connectionTimeZone enable.time.adjuster",
        Differs,
        "logwake shifts no date or time",
    ),
    ("database.server.name database.dbname", Unneeded, "this connector doesn't go by it"),
    (
        "tasks.max* errors.log.* errors.retry.* errors.max.retries retriable.* config.* offset.* offsets.* \
         exactly.once.* transaction.boundary* custom.metric.tags openlineage.* statistics.* connector.plugin.version",
        Unneeded,
        "logwake has no Kafka Connect around it, and retries, logs and stores its place by itself",
    ),
    (
        "max.batch.size max.queue.* poll.interval.ms *.fetch.size *.delay.ms snapshot.lock* snapshot.isolation.mode \
         snapshot.max.threads* snapshot.tables.order.* min.row.count.* binlog.* connect.keep.alive* *timeout.ms \
         database.tcpKeepAlive database.allowPublicKeyRetrieval database.protocol database.jdbc.driver \
         connector.adapter slot.max.retries slot.failover status.update.interval.ms xmin.fetch.interval.ms \
         schema.refresh.mode gtid.source.filter.dml.events gtid.new.channel.position use.nongraceful.disconnect",
        Unneeded,
        "logwake sizes its batches, takes its locks and keeps its connections by itself",
    ),
    ("flush.lsn.source lsn.flush.*", Differs, "logwake moves its own slot on as the target commits"),
    (
        "*ssl* *tls* database.*url*",
        Unsettled,
        "init doesn't know it, and it may secure the connection. docs/configuration.md has what source.properties takes",
    ),
    (
        "*includ* *exclud* *list* *filter* *mask* *truncate* *skip* *transform* *column* *table* *snapshot*",
        Unsettled,
        "init doesn't know it for this database, and it may choose or hide data. See what it does in Debezium",
    ),
];

const UNKNOWN: &str = "init doesn't know it, and nothing here stands for it";

impl Conversion {
    /// Such code may encrypt fields on their way to Kafka, so it matters for every target.
    pub(super) fn custom_code(&mut self) {
        let runs_code = |setting: &String, value: &mut String| match setting.as_str() {
            "converters" | "post.processors" => true,
            "key.converter" | "value.converter" => !USUAL_MAKERS.iter().any(|maker| value.starts_with(maker)),
            _ => setting.ends_with(".interceptor.classes") || setting.contains(".rule.executors"),
        };
        for (setting, _) in self.settings.extract_if(.., runs_code) {
            self.draft.note(Unsettled, &shown(&setting), CUSTOM_CODE);
            self.obstacles.push(shown(&setting));
        }
    }

    /// Debezium does these things by default, so they differ also where the JSON is silent.
    pub(super) fn defaults(&mut self) {
        let skipped = self.take(SKIPPED).unwrap_or_else(|| "t".to_owned()).to_lowercase();
        let skipped: Vec<_> = skipped.split(',').map(str::trim).filter(|operation| *operation != "none").collect();
        // Debezium 1 says this apart, and only for Postgres.
        let truncates = self.take("truncate.handling.mode");
        if skipped.iter().any(|operation| *operation != "t") {
            let reason = "logwake sends every insert, update and delete. In a database, write = \"soft-delete\" keeps \
                          deleted rows, and \"append\" keeps every change";
            self.draft.note(Unsettled, SKIPPED, reason);
        } else if truncates.map_or(!skipped.is_empty(), |mode| !mode.eq_ignore_ascii_case("include")) {
            self.draft.note(Differs, SKIPPED, "Debezium leaves truncates out by default, and logwake sends them");
        }
        let switches: &[(&str, bool, &str)] = match self.database {
            Database::Postgres => &[
                ("publish.via.partition.root", true, "a partition's rows go by its root's name, in every pattern too"),
                ("include.unknown.datatypes", true, "a column of a type that Debezium leaves out is copied as text"),
            ],
            Database::MySql => &[("include.schema.changes", false, "there is no topic of schema changes")],
        };
        for &(setting, as_logwake, reason) in switches {
            if !self.take(setting).is_some_and(|value| value.eq_ignore_ascii_case(&as_logwake.to_string())) {
                self.draft.note(Differs, setting, reason);
            }
        }
    }

    pub(super) fn rest(&mut self) {
        let compiled = |names: Names| Vec::from_iter(names.split_whitespace().map(WildMatch::new_case_insensitive));
        let usual: Vec<_> = AS_LOGWAKE.iter().map(|&(name, values)| (WildMatch::new(name), values)).collect();
        let obstacles = OBSTACLES.iter().map(|&(names, reason)| (names, Differs, reason));
        let known =
            obstacles.chain(KNOWN.iter().copied()).map(|(names, effect, reason)| (compiled(names), effect, reason));
        let known: Vec<_> = known.collect();
        for (setting, value) in std::mem::take(&mut self.settings) {
            let is_usual = |(name, values): &(WildMatch, &[&str])| {
                name.matches(&setting) && values.iter().any(|usual| usual.eq_ignore_ascii_case(&value))
            };
            let found = known.iter().enumerate().find(|(_, known)| known.0.iter().any(|name| name.matches(&setting)));
            let (effect, reason) = match found {
                _ if usual.iter().any(is_usual) => (Unneeded, "logwake does that anyway"),
                Some((place, &(_, effect, reason))) => {
                    self.obstacles.extend((place < OBSTACLES.len()).then(|| shown(&setting)));
                    (effect, reason)
                }
                None => (Differs, UNKNOWN),
            };
            self.draft.note(effect, &shown(&setting), reason);
        }
    }
}
