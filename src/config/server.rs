//! The keys of `[serve]`, and the configuration as a server reads it.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::allowance::Allowance;
use super::definition::{Definition, scheme};
use super::file::{ConfigFile, explain};
use super::interpolate::interpolate;
use super::model::PipelineConfig;
use super::roster::Roster;
use crate::error::{Error, Result};

const TOKEN_VARIABLE: &str = "LOGWAKE_TOKEN";
const SHORTEST_TOKEN: usize = 16;
const LONGEST_NAME: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServeConfig {
    /// The address of the API, the console and the metrics, unless `--listen` gives one. By default, `127.0.0.1:8470`.
    pub listen: Option<String>,
    /// What a caller must give to change anything, and off loopback to see anything: 16 or more printable ASCII
    /// characters. By default, the variable `LOGWAKE_TOKEN`.
    pub token: Option<String>,
    /// Keeps what the API has created, paused and stopped, and when each schedule last ran. By default it is beside the
    /// file: `logwake.state` for `logwake.toml`.
    pub folder: Option<String>,
    /// Whether to reload the file when it changes, and not just on SIGHUP. By default, true.
    pub watch: Option<bool>,
    /// What the pipelines that the API creates may use of the server's.
    #[serde(default)]
    pub allow: AllowConfig,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowConfig {
    /// Globs over the names of this file's connections. By default, none.
    #[serde(default)]
    pub connections: Vec<String>,
    /// The folders in which `duckdb:`, `sqlite:` and `file:` may name files. By default, none.
    #[serde(default)]
    pub folders: Vec<String>,
    /// Globs over the names that `${VAR}` may have. By default, none.
    #[serde(default)]
    pub variables: Vec<String>,
    /// Lets whoever has the token do all that this file can: run commands, read any file or variable, and use the
    /// server's own credentials. By default, false.
    #[serde(default)]
    pub all: bool,
}

pub struct Served {
    file: ConfigFile,
    allowance: Allowance,
    pub listen: Option<String>,
    pub token: Option<String>,
    pub roster: Roster,
    pub is_watched: bool,
}

impl Served {
    pub fn read(path: &Path) -> Result<Self> {
        let file = ConfigFile::read(path)?;
        let in_serve = |error: Error| error.context("serve");
        let ServeConfig { listen, token: given, watch, .. } = interpolate(&file.config.serve).map_err(in_serve)?;
        let (roster, allowance) = (file.roster()?, Allowance::new(&file).map_err(in_serve)?);
        Ok(Self { listen, token: token(given)?, is_watched: watch.unwrap_or(true), roster, allowance, file })
    }

    /// The file's own.
    pub fn definitions(&self) -> impl Iterator<Item = (String, Result<Definition>)> {
        self.file.config.pipelines.iter().map(|(name, config)| (name.clone(), self.file.define(name, config)))
    }

    /// Fails if it reads as the earlier file would with lines missing, in a way that can't be taken back.
    pub fn check_is_whole(&self, earlier: &Self) -> Result<()> {
        let held = |cause: String| Error::usage(cause, "if that is meant, send SIGHUP or reload from the console");
        let (now, before) = (&self.file.config.pipelines, &earlier.file.config.pipelines);
        if now.is_empty() && !before.is_empty() {
            return Err(held("it has no pipeline any more".to_owned()));
        }
        for (name, now, before) in now.iter().filter_map(|(name, now)| Some((name, now, before.get(name)?))) {
            let shows_more = |(pattern, rule): (&String, _)| {
                now.transforms.get(pattern).cloned().unwrap_or_default().shows_more_than(rule)
            };
            if before.tables.is_some() && now.tables.is_none() || before.transforms.iter().any(shows_more) {
                return Err(held(format!("pipeline {name} has lost its tables, or a mask, an exclusion or a filter")));
            }
        }
        Ok(())
    }

    /// Takes a pipeline as a caller of the API gives it.
    pub fn define(&self, name: &str, given: &Value) -> Result<Definition> {
        define(&self.file, &self.allowance, name, given)
    }

    /// Those that a caller may name, each with its kind.
    pub fn connections(&self) -> impl Iterator<Item = (String, String)> {
        let allowed = self.file.config.connections.iter().filter(|(name, _)| self.allowance.has_connection(name));
        allowed.map(|(name, given)| (name.clone(), scheme(&interpolate(given).unwrap_or(given.clone()).url).to_owned()))
    }

    pub fn folders(&self) -> &[String] {
        &self.allowance.config.folders
    }
}

pub(super) fn define(file: &ConfigFile, allowance: &Allowance, name: &str, given: &Value) -> Result<Definition> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
        return Err(Error::usage("that is no name for a pipeline", "use up to 64 of A-Z, a-z, 0-9, _ and -"));
    }
    let config: PipelineConfig = serde_path_to_error::deserialize(given).map_err(|error| {
        let explained = explain(&error.inner().to_string());
        if error.path().iter().len() == 0 { explained } else { explained.context(error.path()) }
    })?;
    Definition::new(name.to_owned(), file.connect(allowance.confine(&config)?)?)
}

/// Takes `serve.token`.
pub fn token(given: Option<String>) -> Result<Option<String>> {
    let token = given.or_else(|| std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty()));
    match token.as_deref().map(str::trim) {
        Some(token) if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(Error::usage(
                "the token is not 16 or more printable ASCII characters",
                "set serve.token, or LOGWAKE_TOKEN, to what `openssl rand -hex 16` prints",
            ))
        }
        token => Ok(token.map(str::to_owned)),
    }
}

pub fn clash(name: &str) -> Error {
    Error::usage(
        format!("the file has a pipeline {name}, and so has the API, whose one the server runs"),
        "rename the file's; or, to have it go on from the other, delete that with keep_state=true",
    )
}
