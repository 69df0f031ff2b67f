//! Chooses topics by name or by wildcard.

use std::collections::BTreeMap;
use std::fmt;

use wildmatch::WildMatch;

use crate::error::{Error, Result};
use crate::queue::control::TOPIC_PREFIX;
use crate::queue::transport::{Partition, is_legal};

pub fn is_internal(topic: &str) -> bool {
    topic.starts_with("__") || topic.starts_with(TOPIC_PREFIX) || topic == "_schemas"
}

#[derive(Default)]
pub struct TopicPatterns(Vec<WildMatch>);

impl TopicPatterns {
    /// Takes names with commas between them.
    pub fn new(list: &str) -> Result<Self> {
        let mut patterns: Vec<_> = list.split(',').map(str::trim).collect();
        if patterns
            .iter()
            .any(|pattern| pattern.is_empty() || pattern.contains(|character| character != '*' && !is_legal(character)))
        {
            return Err(Error::usage(
                "the URL's path is no list of topics",
                "write kafka://HOST:PORT/TOPIC,TOPIC, or 'kafka://HOST:PORT/PREFIX.*'",
            ));
        }
        patterns.sort_unstable();
        Ok(Self(patterns.into_iter().map(WildMatch::new).collect()))
    }

    pub fn matches(&self, topic: &str) -> bool {
        !is_internal(topic) && self.0.iter().any(|pattern| pattern.matches(topic))
    }

    /// Whether a pattern of one takes in a pattern of the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let covers = |one: &Self, other: &Self| other.0.iter().any(|pattern| one.matches(&pattern.pattern()));
        covers(self, other) || covers(other, self)
    }

    pub fn partitions(&self, topics: &BTreeMap<String, i32>) -> Vec<Partition> {
        topics
            .iter()
            .filter(|(topic, _)| self.matches(topic))
            .flat_map(|(topic, &count)| Partition::all(topic, count))
            .collect()
    }

    /// Those of the publishers that may write a chosen topic.
    pub fn prefixes<'a>(&self, topics: &'a BTreeMap<String, i32>) -> Vec<&'a str> {
        let prefixes = topics.keys().filter_map(|topic| topic.strip_prefix(TOPIC_PREFIX));
        let holds = |prefix: &str, topic: &str| {
            topic.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        prefixes.filter(|prefix| topics.keys().any(|topic| holds(prefix, topic) && self.matches(topic))).collect()
    }

    /// Adds the start of the topics' names, which outlives a change of the patterns and tells sources apart.
    pub fn under(&self, queue: &str) -> String {
        match self.0.first().map(WildMatch::pattern).unwrap_or_default().split(['.', '*']).next() {
            None | Some("") => queue.to_owned(),
            Some(root) => format!("{queue}/{root}"),
        }
    }

    pub fn unmatched(&self) -> Error {
        let patterns = crate::sql::list(&self.0);
        Error::stop(
            format!("no topic matches {patterns}"),
            "check the URL's path, as in 'PREFIX.*', and that the login may describe the topics",
        )
    }

    /// The names with no wildcard that no topic has.
    pub fn absent(&self, topics: &BTreeMap<String, i32>) -> Vec<Error> {
        let names =
            self.0.iter().map(WildMatch::pattern).filter(|name| !name.contains('*') && !topics.contains_key(name));
        names
            .map(|name| {
                Error::stop(format!("there is no topic {name}"), "check its spelling; it is read once it exists")
            })
            .collect()
    }
}

impl fmt::Display for TopicPatterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::sql::joined(&self.0, ","))
    }
}
