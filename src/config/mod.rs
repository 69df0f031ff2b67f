//! The typed configuration, and its layers: defaults, the connection, the pipeline, flags.

mod allowance;
mod carriers;
mod checks;
mod connectors;
mod definition;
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
pub mod roster;
mod schedule;
pub mod server;
mod set;
mod shaping;
mod state;
#[cfg(feature = "warehouses")]
mod warehouses;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

pub use definition::Definition;
pub use ends::source_at;
pub use file::explain;
pub use messages::Catalog;
pub use model::PipelineConfig;
pub use redact::without_passwords;
pub use schedule::Schedule;

use self::file::ConfigFile;
use self::model::SourceConfig;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::pipeline::Pipeline;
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

impl Selection {
    /// Says which of a file's pipelines an error is about.
    pub fn blame<T>(&self, name: &str, outcome: Result<T>) -> Result<T> {
        match self {
            Self::File { .. } => outcome.map_err(|error| error.context(format_args!("pipeline {name}"))),
            Self::Urls { .. } => outcome,
        }
    }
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
    definitions(selection, flags)?
        .iter()
        .map(|definition| selection.blame(&definition.name, definition.build()))
        .collect()
}

/// What a Rust function takes.
#[derive(Clone, Copy)]
pub enum Calls {
    Single,
    Batches,
}

/// Takes a selection of one pipeline.
pub fn into_function(selection: &Selection, flags: &Flags, calls: Calls, body: &Body) -> Result<Pipeline> {
    let complete = |config: &mut PipelineConfig| {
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
        Ok(())
    };
    let mut chosen = definitions(selection, flags)?.pop().ok_or_else(|| Error::unexpected("no pipeline was chosen"))?;
    let built = complete(&mut chosen.config).and_then(|()| chosen.build());
    selection.blame(&chosen.name, built)
}

pub fn definitions(selection: &Selection, flags: &Flags) -> Result<Vec<Definition>> {
    let chosen = match selection {
        Selection::Urls { source, target } => {
            let mut config = PipelineConfig::default();
            (config.source.url, config.target.url) = (Some(source.clone()), Some(target.clone()));
            vec![Definition::new(DEFAULT_NAME.to_owned(), config)?]
        }
        Selection::File { path, names } => ConfigFile::read(path)?.choose(names)?,
    };
    if flags.name.is_some() && chosen.len() > 1 {
        return Err(Error::usage("--name can't name several pipelines", "choose one of the file's pipelines"));
    }
    let flagged = |Definition { name, mut config }: Definition| {
        config.tables = flags.tables.clone().or(config.tables);
        config.snapshot = flags.snapshot.or(config.snapshot);
        config.format = flags.format.or(config.format);
        config.write = flags.write.or(config.write);
        let Definition { name, config } = Definition::new(flags.name.clone().unwrap_or(name), config)?;
        Ok(Definition { config: selection.blame(&name, set::apply(config, &flags.settings))?, name })
    };
    chosen.into_iter().map(flagged).collect()
}

/// Each from its database to its database. One that applies topics stands for their publisher too, if the file has that.
pub fn routes(selection: &Selection, flags: &Flags) -> Result<Vec<Pipeline>> {
    let chosen = definitions(selection, flags)?;
    let is_relayed = |chosen: &Definition| chosen.config.source.url.as_deref().is_some_and(connectors::is_queue);
    let all = match selection {
        Selection::File { path, names } if chosen.iter().any(is_relayed) => {
            let file = ConfigFile::read(path)?;
            file.choose(&Vec::from_iter(file.config.pipelines.keys().chain(names).cloned()))?
        }
        _ => Vec::new(),
    };
    let publishers = Vec::from_iter(chosen.iter().map(|chosen| chosen.publisher(&all)));
    let is_publisher = |chosen: &Definition| publishers.iter().flatten().any(|publisher| publisher.name == chosen.name);
    let routes = chosen.iter().zip(&publishers).filter(|(chosen, _)| !is_publisher(chosen));
    routes.map(|(chosen, publisher)| selection.blame(&chosen.name, chosen.route(*publisher))).collect()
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
            Some(path) => ConfigFile::read(path)?.connection(self.name)?,
            None => SourceConfig { url: Some(self.name.to_owned()), ..SourceConfig::default() },
        };
        let source = SourceConfig { format: self.flags.format, ..source };
        Ok(set::apply(PipelineConfig { source, ..PipelineConfig::default() }, &self.flags.settings)?.source)
    }
}

fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes time and memory by both lengths.
    let wrong = &wrong[..wrong.floor_char_boundary(128)];
    known.into_iter().min_by_key(|known| strsim::damerau_levenshtein(wrong, known))
}
