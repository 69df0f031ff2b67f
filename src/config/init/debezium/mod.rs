//! Converts a Debezium connector's settings.
//!
//! Each step takes the settings that it carries over, and `rest` reports all that are left, so none is dropped unseen.
//! Whatever could change which tables, columns or rows reach the target is unsettled.

mod columns;
mod globs;
mod json;
mod rest;
mod source;
mod tables;
mod target;
mod transforms;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use self::transforms::Landing;
use super::check_ends;
use super::draft::{Draft, Effect, literals, quoted};
use crate::config::connectors::is_queue;
use crate::config::{DEFAULT_NAME, destinations};
use crate::error::{Error, Result};

/// MariaDB counts as MySQL.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Database {
    Postgres,
    MySql,
}

struct Conversion {
    database: Database,
    /// Debezium 2 brought `topic.prefix`.
    is_since_2: bool,
    /// Those that no step has taken yet.
    settings: BTreeMap<String, String>,
    /// What keeps logwake from going on in the connector's topics.
    obstacles: Vec<String>,
    draft: Draft,
}

/// With no target, the pipeline publishes the connector's topics.
pub fn from_debezium(json: &[u8], target: Option<&str>) -> Result<Draft> {
    let is_kafka = target.is_none_or(|url| url.starts_with("kafka:"));
    if let Some(url) = target {
        // Brokers alone will do, since the connector has a prefix.
        let brokers =
            url.strip_prefix("kafka://").map(|rest| rest.trim_end_matches('/')).filter(|rest| !rest.contains('/'));
        check_ends(
            "postgres://user@host/name",
            &brokers.map_or(url.to_owned(), |brokers| format!("kafka://{brokers}/x")),
        )?;
    }
    let mut conversion = Conversion::new(json::settings(json)?)?;
    conversion.custom_code();
    let tables = conversion.tables();
    conversion.source(tables.only_schema.as_deref())?;
    let has_own_topics = match target.filter(|_| !is_kafka) {
        Some(url) => {
            conversion.other_target(url);
            false
        }
        None => conversion.kafka_target(target)?,
    };
    let snapshot = conversion.snapshot();
    if let Some(mode) = snapshot {
        conversion.draft.set("snapshot", quoted(mode));
    }
    if !tables.included.is_empty() || !tables.excluded.is_empty() {
        conversion.draft.comment("Globs over SCHEMA.TABLE, in its letter case; one with ! excludes.");
        conversion.draft.set("tables", literals(tables.included.iter().chain(&tables.excluded)));
    }
    let slot = (conversion.database == Database::Postgres).then(|| conversion.slot());
    conversion.columns(&tables);
    let has_tables = target.is_some_and(|url| !is_queue(url) && destinations::find(url).is_none());
    conversion.transforms(if has_tables { Landing::Rows } else { Landing::Records });
    conversion.defaults();
    conversion.rest();
    if has_own_topics {
        conversion.suggest_takeover(snapshot, slot);
    }
    Ok(conversion.draft)
}

impl Conversion {
    fn new(mut settings: BTreeMap<String, String>) -> Result<Self> {
        // An empty setting is as none, except that an empty list of columns to keep keeps none.
        settings
            .retain(|name, value| !value.is_empty() || ["column.include.list", "column.whitelist"].contains(&&**name));
        let class = settings.remove(json::CLASS).unwrap_or_default();
        // Kafka Connect also takes a class by its last name, with or without "Connector".
        let short = class.strip_prefix("io.debezium.connector.").and_then(|rest| rest.rsplit('.').next());
        let database = match short.unwrap_or(&class).trim_end_matches("Connector") {
            "Postgres" => Database::Postgres,
            "MySql" | "MariaDb" => Database::MySql,
            _ => {
                let cause = format!("{} is not Debezium's for Postgres, MySQL or MariaDB", json::CLASS);
                let remedy = "keep that connector; logwake can apply Debezium's topics, as docs/debezium.md shows";
                return Err(Error::usage(cause, remedy));
            }
        };
        let name = settings.remove("name").map(|name| name.replace(char::is_control, "_"));
        let draft = Draft::new(name.as_deref().unwrap_or(DEFAULT_NAME));
        Ok(Self { database, is_since_2: settings.contains_key("topic.prefix"), settings, obstacles: Vec::new(), draft })
    }

    fn take(&mut self, setting: &str) -> Option<String> {
        self.settings.remove(setting)
    }

    /// The first of a setting's names that the connector has, and its value.
    fn take_any(&mut self, names: &[&str]) -> Option<(String, String)> {
        names.iter().find_map(|name| self.settings.remove_entry(*name))
    }

    fn take_all(&mut self, start: &str) -> Vec<(String, String)> {
        let names = self.settings.range(start.to_owned()..).map(|(name, _)| name);
        let names = Vec::from_iter(names.take_while(|name| name.starts_with(start)).cloned());
        names.iter().filter_map(|name| self.settings.remove_entry(name)).collect()
    }

    /// Leaves one that isn't of the type, for `rest` to report.
    fn take_parsed<T: FromStr>(&mut self, setting: &str) -> Option<T> {
        let parsed = self.settings.get(setting)?.parse().ok()?;
        self.take(setting).map(|_| parsed)
    }

    /// A value as the file has it: as `spell` gives it, or else as a variable, since it may then hold a secret.
    fn text(&mut self, setting: &str, variable: &str, spell: impl Fn(&str) -> Option<String>) -> Option<String> {
        static PROVIDED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{[^}]*:[^}]*\}").expect("the pattern is valid"));
        let value = self.settings.get(setting)?;
        if !PROVIDED.is_match(value) {
            if let Some(spelled) = spell(value) {
                return self.take(setting).map(|_| spelled);
            }
            let reason = format!("logwake can't take its value as it is. Write it in the place of ${{{variable}}}");
            self.draft.note(Effect::Unsettled, setting, &reason);
        }
        self.secret(setting, variable)
    }

    /// Of Kafka Connect's providers only `env` has a counterpart: its `file` reads one key of many, and logwake's a whole file.
    fn secret(&mut self, setting: &str, variable: &str) -> Option<String> {
        let value = self.take(setting)?;
        let is_name = |name: &&str| {
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        Some(match value.strip_prefix("${env:").and_then(|rest| rest.strip_suffix('}')).filter(is_name) {
            Some(name) => self.draft.variable(name, &format!("as in Kafka Connect's environment, for {setting}")),
            None => self.draft.variable(variable, &format!("the value that the connector has for {setting}")),
        })
    }
}

/// A hash's salt is a part of its setting's name.
fn shown(setting: &str) -> String {
    match setting.to_ascii_lowercase().find("salt.").and_then(|at| setting.get(..at)) {
        Some(start) => format!("{start}salt.*"),
        None => setting.to_owned(),
    }
}

/// Each may have a port, and there are commas between them.
fn is_hosts(text: &str) -> bool {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([\w.-]+|\[[[:xdigit:]:.]+\])(:[0-9]{1,5})?$").expect("the pattern is valid"));
    text.split(',').all(|host| HOST.is_match(host))
}
