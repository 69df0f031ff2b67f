//! The typed configuration, and its layers: defaults, the connection, the pipeline, flags.

mod carriers;
mod checks;
mod connectors;
mod destinations;
mod ends;
#[cfg(feature = "eventhubs")]
mod eventhubs;
mod file;
mod file_sources;
pub mod init;
mod interpolate;
mod messages;
mod model;
mod naming;
mod queues;
mod redact;
mod set;
mod shaping;
mod state;
#[cfg(feature = "warehouses")]
mod warehouses;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

pub use ends::source_at;
pub use messages::Catalog;
pub use redact::without_passwords;

use self::model::{PipelineConfig, SourceConfig};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::pipeline::Pipeline;
use crate::pipeline::transform::SchemaPolicy;
use crate::queue::peek::PeekOptions;
use crate::source::SnapshotMode;
use crate::sql::keeping::WriteMode;
use crate::target::handler::function::Body;

pub const DEFAULT_NAME: &str = "default";
const FUNCTION_BATCH: u16 = 100;

pub enum Selection {
    Urls {
        source: String,
        target: String,
    },
    /// No names choose every pipeline of the file.
    File {
        path: PathBuf,
        names: Vec<String>,
    },
}

#[derive(Default)]
pub struct Flags {
    pub name: Option<String>,
    pub tables: Option<Vec<String>>,
    pub snapshot: Option<SnapshotMode>,
    pub format: Option<Format>,
    pub write: Option<WriteMode>,
    /// Each is `KEY=VALUE`.
    pub settings: Vec<String>,
}

pub fn pipelines(selection: &Selection, flags: &Flags) -> Result<Vec<Pipeline>> {
    completed(selection, flags, Ok)
}

/// What a Rust function takes.
#[derive(Clone, Copy)]
pub enum Calls {
    Single,
    Batches,
}

/// Takes a selection of one pipeline.
pub fn into_function(selection: &Selection, flags: &Flags, calls: Calls, body: &Body) -> Result<Pipeline> {
    let complete = |mut config: PipelineConfig| {
        if !config.target.url.as_deref().is_some_and(|url| url.starts_with("function:")) {
            return Err(Error::usage("its target is no function", "write target = { url = \"function:NAME\" }"));
        }
        let handler = config.target.handler.get_or_insert_default();
        handler.function = Some(body.clone());
        match (calls, handler.batch) {
            (Calls::Single, Some(_)) => {
                return Err(Error::usage("target.handler.batch is for run_batches", "call that, or remove it"));
            }
            (Calls::Batches, None) => handler.batch = NonZeroU16::new(FUNCTION_BATCH),
            _ => {}
        }
        Ok(config)
    };
    completed(selection, flags, complete)?.pop().ok_or_else(|| Error::unexpected("no pipeline was chosen"))
}

/// Takes the last layer.
fn completed(
    selection: &Selection,
    flags: &Flags,
    complete: impl Fn(PipelineConfig) -> Result<PipelineConfig>,
) -> Result<Vec<Pipeline>> {
    let chosen = match selection {
        Selection::Urls { source, target } => {
            let mut config = PipelineConfig::default();
            (config.source.url, config.target.url) = (Some(source.clone()), Some(target.clone()));
            vec![(DEFAULT_NAME.to_owned(), config)]
        }
        Selection::File { path, names } => file::load(path, names)?,
    };
    if flags.name.is_some() && chosen.len() > 1 {
        return Err(Error::usage("--name can't name several pipelines", "choose one of the file's pipelines"));
    }
    let build = |(name, mut config): (String, PipelineConfig)| {
        config.tables = flags.tables.clone().or(config.tables);
        config.snapshot = flags.snapshot.or(config.snapshot);
        config.format = flags.format.or(config.format);
        config.write = flags.write.or(config.write);
        let name = flags.name.clone().unwrap_or(name);
        if name.is_empty() || name.contains(char::is_control) {
            return Err(Error::usage("a pipeline's name is empty, or has a control character", "choose another"));
        }
        let config = set::apply(config, &flags.settings).and_then(&complete);
        config.and_then(|config| connectors::pipeline(name.clone(), config)).map_err(|error| {
            if matches!(selection, Selection::File { .. }) {
                error.context(format_args!("pipeline {name}"))
            } else {
                error
            }
        })
    };
    chosen.into_iter().map(build).collect()
}

/// Each from its database to its database. One that applies topics stands for their publisher too, if the file has that.
pub fn routes(selection: &Selection, flags: &Flags) -> Result<Vec<Pipeline>> {
    let mut routes = pipelines(selection, flags)?;
    let Selection::File { path, names } = selection else { return Ok(routes) };
    let chosen = file::load(path, names)?;
    let is_relayed = |config: &PipelineConfig| config.source.url.as_deref().is_some_and(connectors::is_queue);
    let all = if chosen.iter().any(|(_, config)| is_relayed(config)) { file::load(path, &[])? } else { Vec::new() };
    let mut publishers = Vec::new();
    for (route, (_, config)) in routes.iter_mut().zip(&chosen).filter(|(_, (_, config))| is_relayed(config)) {
        let topics = config.source.url.as_deref().unwrap_or_default();
        let writes_them = |prefix: &str| {
            topics.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '*']))
        };
        if let Some((name, config)) = all.iter().find(|(_, other)| other.target.url.as_deref().is_some_and(writes_them))
        {
            let publisher = connectors::pipeline(name.clone(), config.clone())?;
            route.source = publisher.source;
            route.transforms.splice(..0, publisher.transforms);
            if publisher.on_schema_change == SchemaPolicy::Ignore {
                route.on_schema_change = SchemaPolicy::Ignore;
            }
            publishers.push(name);
        }
    }
    routes.retain(|route| !publishers.contains(&&route.name));
    Ok(routes)
}

/// One end, for a command that only looks at it. With a file, the name is a connection's, and else it is a URL.
pub struct Look<'a> {
    pub name: &'a str,
    pub file: Option<&'a Path>,
    pub flags: Flags,
}

impl Look<'_> {
    pub fn catalog(&self) -> Result<Catalog> {
        messages::catalog(self.source()?)
    }

    pub fn peeking(&self) -> Result<PeekOptions> {
        messages::peeking(self.source()?)
    }

    fn source(&self) -> Result<SourceConfig> {
        let source = match self.file {
            Some(path) => file::connection(path, self.name)?,
            None => SourceConfig { url: Some(self.name.to_owned()), ..SourceConfig::default() },
        };
        let source = SourceConfig { format: self.flags.format, ..source };
        Ok(set::apply(PipelineConfig { source, ..PipelineConfig::default() }, &self.flags.settings)?.source)
    }
}

fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known.into_iter().min_by_key(|known| strsim::damerau_levenshtein(wrong, known))
}
