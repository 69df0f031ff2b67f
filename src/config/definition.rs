//! A pipeline whose settings are all settled, from which it can be built any number of times.

use super::connectors::{self, names_file};
use super::file_sources::is_pipe;
use super::model::PipelineConfig;
use super::schedule::Schedule;
use crate::client::url;
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::transform::SchemaPolicy;

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub(super) config: PipelineConfig,
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && serde_json::to_value(&self.config).ok() == serde_json::to_value(&other.config).ok()
    }
}

impl Definition {
    pub(super) fn new(name: String, config: PipelineConfig) -> Result<Self> {
        if name.is_empty() || name.contains(char::is_control) {
            return Err(Error::usage("a pipeline's name is empty, or has a control character", "choose another"));
        }
        Ok(Self { name, config })
    }

    pub fn build(&self) -> Result<Pipeline> {
        self.schedule()?;
        connectors::pipeline(self.name.clone(), self.config.clone())
    }

    /// For a supervisor, which ends a pipeline and builds it again whenever it needs to.
    pub fn build_restartable(&self) -> Result<Pipeline> {
        let (pipeline, url) = (self.build()?, self.config.source.url.as_deref().unwrap_or_default());
        if url == "-" || names_file(url).is_some_and(|(_, path)| is_pipe(path.as_ref())) {
            return Err(Error::usage(
                "what was read from a pipe, and not yet committed, would be lost at a pause or a reload",
                "use `logwake run`, or write it to files in a folder",
            ));
        }
        if scheme(url) == "exec" && !pipeline.source.is_endless() && self.config.schedule.is_none() {
            return Err(Error::usage(
                "the command's rows would be added again each time that the server starts",
                "give the pipeline a schedule, or use `logwake run`",
            ));
        }
        Ok(pipeline)
    }

    pub fn schedule(&self) -> Result<Option<Schedule>> {
        self.config.schedule.clone().map(Schedule::new).transpose()
    }

    /// The source and the target, for people. Neither holds a secret.
    pub fn ends(&self) -> [String; 2] {
        [&self.config.source.url, &self.config.target.url].map(|url| label(url.as_deref().unwrap_or_default()))
    }

    /// The command that drops a slot of its source, with no password.
    pub fn drop_command(&self, slot: &str) -> String {
        let source = super::without_passwords(self.config.source.url.as_deref().unwrap_or_default());
        shell_words::join(["logwake", "drop", "--yes", &source, "--slot", slot])
    }

    /// The one among `others` that writes the topics which this applies.
    pub fn publisher<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        let topics = self.config.source.url.as_deref().filter(|url| connectors::is_queue(url))?;
        let writes_them = |prefix: &str| {
            topics.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '*']))
        };
        others.into_iter().find(|other| other.config.target.url.as_deref().is_some_and(writes_them))
    }

    /// From its database to its database, standing for its publisher too.
    pub fn route(&self, publisher: Option<&Self>) -> Result<Pipeline> {
        let mut route = self.build()?;
        if let Some(publisher) = publisher.map(Self::build).transpose()? {
            route.source = publisher.source;
            route.transforms.splice(..0, publisher.transforms);
            if publisher.on_schema_change == SchemaPolicy::Ignore {
                route.on_schema_change = SchemaPolicy::Ignore;
            }
        }
        Ok(route)
    }
}

pub(super) fn scheme(url: &str) -> &str {
    let scheme = url.split_once(':').map(|(scheme, _)| scheme);
    scheme.filter(|scheme| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+')).unwrap_or("-")
}

/// It is made of the parts that are known to be harmless. A hook's path and a command's words may be passwords.
fn label(text: &str) -> String {
    let kind = scheme(text);
    if let Some((_, path)) = names_file(text) {
        return format!("{kind}:{path}");
    }
    // A password with a '?' in it would pass for a port.
    let is_plain = text.split_once('?').is_none_or(|(_, query)| !query.contains('@'));
    let Some(parts) = url::parse(text).ok().filter(|_| is_plain && text.starts_with(&format!("{kind}://"))) else {
        return kind.to_owned();
    };
    let port = parts.get("port").map(|ports| ports.split(',').next().unwrap_or_default());
    let port = port.and_then(|port| port.parse::<u16>().ok()).map(|port| format!(":{port}"));
    let path = parts.get("dbname").filter(|_| !kind.starts_with("http")).map(|path| format!("/{path}"));
    let host = parts.get("host").and_then(|hosts| hosts.split([',', ';']).next()).unwrap_or_default();
    format!("{kind}://{host}{}{}", port.unwrap_or_default(), path.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_holds_no_secret() {
        for (url, label) in [
            ("postgres://app:hush@db:5/shop?password=hush", "postgres://db:5/shop"),
            ("postgres://app:12?a=hush@db/shop", "postgres"),
            ("postgres://app:hu/sh@db/shop", "postgres"),
            ("postgres://app:hush", "postgres://app"),
            ("kafka://a:1,b:2/shop.*", "kafka://a:1/shop.*"),
            ("https://hush@hooks/T1/hush?key=hush", "https://hooks"),
            ("exec:curl https://app:hush@x/hush", "exec"),
            ("host=db password=hu:sh", "-"),
            ("duckdb:data/shop.duckdb", "duckdb:data/shop.duckdb"),
        ] {
            assert_eq!(super::label(url), label);
        }
    }
}
