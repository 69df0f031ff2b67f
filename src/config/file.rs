//! Reads the configuration file. No error quotes a line of it, since any line may hold a password.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use super::allowance::Allowance;
use super::connectors::names_file;
use super::definition::Definition;
use super::interpolate::interpolate;
use super::model::{ConnectionConfig, FileConfig, PipelineConfig, Properties, RegistryConfig, Service, SourceConfig};
use super::roster::{Entries, Roster};
use super::{nearest, server};
use crate::error::{Error, Result};
use crate::sql::list;

/// How a key starts that keeps a drafted file from loading.
pub const UNSETTLED: &str = "UNSETTLED";

pub struct ConfigFile {
    pub path: PathBuf,
    pub config: FileConfig,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|error| {
            let remedy = match error.kind() {
                std::io::ErrorKind::NotFound => "correct the path, or write a file with `logwake init`",
                _ => "name a TOML file that is saved as UTF-8",
            };
            Error::usage(format!("can't read {}: {error}", path.display()), remedy)
        })?;
        let config = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.as_bytes().get(..span.start)).unwrap_or_default();
            let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
            explain(error.message()).context(format_args!("{}, line {line}", path.display()))
        })?;
        Ok(Self { path: path.to_owned(), config })
    }

    /// Where its relative paths start.
    pub fn folder(&self) -> PathBuf {
        self.path.with_file_name("")
    }

    pub fn roster(&self) -> Result<Roster> {
        let given = interpolate(&self.config.serve.folder).map_err(|error| error.context("serve"))?;
        Ok(Roster { folder: given.map_or(self.path.with_extension("state"), |folder| self.folder().join(folder)) })
    }

    /// No names choose all of its own. A name may also be of one that the API has created.
    pub fn choose(&self, names: &[String]) -> Result<Vec<Definition>> {
        let (own, path) = (&self.config.pipelines, self.path.display());
        let no_pipeline =
            || Error::usage(format!("{path} has no pipeline"), "add a [pipelines.NAME] with a source and a target");
        let names = if names.is_empty() { BTreeSet::from_iter(own.keys()) } else { BTreeSet::from_iter(names) };
        // Only the server's user can read it, and the file's own pipelines don't need it.
        let lacks_some = names.iter().any(|name| !own.contains_key(*name));
        let mut created = self
            .roster()
            .and_then(|roster| roster.read())
            .or_else(|error| if lacks_some { Err(error) } else { Ok(Entries::new()) })?;
        created.retain(|_, entry| entry.pipeline.is_some());
        if own.is_empty() && created.is_empty() {
            return Err(no_pipeline());
        }
        if !lacks_some && names.len() == own.len() && !created.is_empty() {
            tracing::info!(
                "left out, unless they are named, are those that the API has created: {}",
                list(created.keys())
            );
        }
        let choose = |name: &String| {
            let defined = match (own.get(name), created.get(name).and_then(|entry| entry.pipeline.as_ref())) {
                (Some(_), Some(_)) => return Err(server::clash(name)),
                (Some(config), None) => self.define(name, config),
                (None, Some(given)) => server::define(self, &Allowance::new(self)?, name, given),
                (None, None) => {
                    return Err(Error::usage(
                        format!("{path} has no pipeline '{}'", super::without_passwords(name)),
                        format!("choose from {}", list(own.keys().chain(created.keys()))),
                    ));
                }
            };
            defined.map_err(|error| error.context(format_args!("pipeline {name}")))
        };
        names.into_iter().map(choose).collect()
    }

    pub fn define(&self, name: &str, config: &PipelineConfig) -> Result<Definition> {
        Definition::new(name.to_owned(), self.connect(interpolate(config)?)?)
    }

    /// Folds in its connections.
    pub fn connect(&self, mut pipeline: PipelineConfig) -> Result<PipelineConfig> {
        let (source, target) = (&mut pipeline.source, &mut pipeline.target);
        if let Some(connection) = find(&self.config.connections, source.connection.take())? {
            connection.fold_into(&mut source.url, &mut source.properties, &mut source.registry, &mut source.service);
        }
        if let Some(connection) = find(&self.config.connections, target.connection.take())? {
            connection.fold_into(&mut target.url, &mut target.properties, &mut target.registry, &mut target.service);
        }
        let urls =
            [&mut source.url, &mut source.dead_letters, &mut target.url, &mut target.dead_letters, &mut target.state];
        urls.into_iter().flatten().for_each(|url| self.anchor(url));
        let output = target.exec.iter_mut().flat_map(|exec| &mut exec.output);
        output.flat_map(|output| &mut output.url).for_each(|url| self.anchor(url));
        Ok(pipeline)
    }

    /// As a source.
    pub fn connection(&self, name: &str) -> Result<SourceConfig> {
        let source = SourceConfig { connection: Some(name.to_owned()), ..SourceConfig::default() };
        Ok(self.connect(PipelineConfig { source, ..PipelineConfig::default() })?.source)
    }

    /// Otherwise a run from another folder would start a second copy, with a second slot.
    fn anchor(&self, url: &mut String) {
        if let Some((scheme, file)) = names_file(url).filter(|(_, file)| !matches!(*file, "" | ":memory:")) {
            *url = format!("{scheme}:{}", self.folder().join(file).display());
        }
    }
}

fn find(connections: &BTreeMap<String, ConnectionConfig>, name: Option<String>) -> Result<Option<ConnectionConfig>> {
    let Some(name) = name else { return Ok(None) };
    let connection = connections.get(&name).ok_or_else(|| {
        let guess =
            nearest(&name, connections.keys().map(String::as_str)).map(|known| format!("did you mean '{known}'?"));
        let cause = format!("there is no connection '{}'", super::without_passwords(&name));
        Error::usage(cause, guess.unwrap_or_else(|| "add a [connections.NAME], or give the end a url".to_owned()))
    })?;
    interpolate(connection).map(Some)
}

impl ConnectionConfig {
    fn fold_into(
        self,
        url: &mut Option<String>,
        properties: &mut Properties,
        registry: &mut Option<RegistryConfig>,
        service: &mut Option<Service>,
    ) {
        url.get_or_insert(self.url);
        *properties = self.properties.into_iter().chain(std::mem::take(properties)).collect();
        (*registry, *service) = (registry.take().or(self.registry), service.or(self.service));
    }
}

/// Takes serde's message, which has names in backticks and the user's text in double quotes.
pub fn explain(message: &str) -> Error {
    if message.starts_with(&format!("unknown field `{UNSETTLED} ")) {
        let cause = "`logwake init` couldn't carry a setting over, and marked this line UNSETTLED";
        return Error::usage(cause, "do what the comment above it says, and then delete the line");
    }
    let mut names = message.split('`').skip(1).step_by(2);
    if let Some(wrong) = names.next().filter(|_| message.starts_with("unknown field"))
        && let Some(known) = nearest(wrong, names)
    {
        return Error::usage(format!("unknown key '{wrong}'"), format!("did you mean '{known}'?"));
    }
    let users_text = Regex::new(r#"string "(?:[^"\\]|\\.)*""#).expect("the pattern is valid");
    let remedy = if message.ends_with("expected a string") && message.contains("map") {
        "put a key that has dots in double quotes"
    } else {
        "correct it; docs/configuration.md has an example, and docs/reference.md every key"
    };
    Error::usage(users_text.replace_all(message.trim(), "text"), remedy)
}
