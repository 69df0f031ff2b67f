//! Builds the sources that are files, in a folder or a store, or what a command prints.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::connectors::{file_path, given_keys, names_file, refuse_first, refuse_keys, texts};
use super::messages::source_codec;
use super::model::{Property, SourceConfig};
use super::shaping;
use crate::client::program::Program;
use crate::client::store;
use crate::error::{Error, Result};
use crate::format::plain::Codec;
use crate::format::{Format, json_fields};
use crate::queue::Dial;
use crate::queue::carrier::Carrier;
use crate::queue::files::{
    Command, Formats, Layout, Location, StoreDial, StoreOptions, Stream, Streamed, Tables, extension,
};

/// How much of a file is looked at, to tell Debezium's records from other JSON.
const GLANCE_BYTES: u64 = 1 << 20;
/// An object with both fields of one of these is a record, or holds one.
const DEBEZIUMS_FIELDS: &[[&str; 2]] = &[
    ["op", "after"],
    ["op", "before"],
    ["op", "source"],
    ["schema", "payload"],
    ["key", "value"],
    ["key", "payload"],
    ["__op", "__op"],
    ["__deleted", "__deleted"],
];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSourceConfig {
    /// Keep running, and look for new files or run the command this often, in seconds or such as `500ms` or `5m`. By
    /// default, the run ends after one look.
    pub every: Option<Property>,
    /// Each file is one raw message, whose key is the file's name. By default, false.
    pub whole: Option<bool>,
    /// Each folder inside the URL's is a table of its own, as a file target writes them. By default, false.
    pub table_per_folder: Option<bool>,
    /// The most that a gzip or zstd file may inflate to, such as `50GB`. By default, 256 MiB or 500 times its size,
    /// whichever is more.
    pub max_inflated: Option<Property>,
}

pub enum Supply {
    Stream(Stream),
    Store(Location),
}

impl Supply {
    /// Nothing for a queue.
    pub fn new(config: &SourceConfig) -> Result<Option<Self>> {
        let Some(url) = config.url.as_deref().filter(|url| is_file(url)) else { return Ok(None) };
        let files = config.files.clone().unwrap_or_default();
        let local = names_file(url).map(|_| file_path(url)).transpose()?;
        let stream = match (url.strip_prefix("exec:"), local) {
            _ if url == "-" => Stream::Standard,
            (Some(line), _) => Stream::Command(Command::new(Program::new(line)?, every(&files)?)),
            (None, Some(path)) if is_pipe(&path) => {
                Stream::Pipe(std::path::absolute(path).map_err(Error::unexpected)?.components().collect())
            }
            (None, _) => {
                let (store, path) = store::open(url, texts(config.properties.clone()))?;
                let tables = if files.table_per_folder == Some(true) { Tables::PerFolder } else { Tables::One };
                return Ok(Some(Self::Store(Location { store, path, tables })));
            }
        };
        refuse_keys("source", config, &["properties"])?;
        let is_own = |key: &String| key == "whole" || key == "every" && matches!(stream, Stream::Command(_));
        let foreign = given_keys(&files)?.into_iter().filter(|key| !is_own(key));
        refuse_first("source", foreign.map(|key| format!("files.{key}")))?;
        Ok(Some(Self::Stream(stream)))
    }

    /// Gives the format of its messages too, as far as that is known before the files are listed.
    pub fn dial(self, config: &SourceConfig) -> Result<(Box<dyn Dial<dyn Carrier>>, Codec)> {
        let files = config.files.clone().unwrap_or_default();
        let (layout, codec) = layout(config)?;
        let location = match self {
            Self::Stream(stream) => return Ok((Box::new(Streamed::new(stream, layout)), codec)),
            Self::Store(location) => location,
        };
        let SourceConfig { format, avro, protobuf, csv, fixed, xml, text, .. } = config;
        let options = StoreOptions {
            location,
            formats: match format {
                Some(_) => Formats::Given(layout),
                None => Formats::ByExtension(text.clone().unwrap_or_default(), OnceLock::new()),
            },
            every: every(&files)?,
            most_inflated_bytes: (files.max_inflated.map(|size| shaping::bytes("source.files.max_inflated", size)))
                .transpose()?,
            settings: serde_json::to_string(&(format, avro, protobuf, csv, fixed, xml, text, files.whole))
                .map_err(Error::unexpected)?,
        };
        Ok((Box::new(StoreDial(Arc::new(options))), codec))
    }
}

pub fn is_pipe(path: &Path) -> bool {
    path.exists() && !path.is_file() && !path.is_dir()
}

fn layout(config: &SourceConfig) -> Result<(Layout, Codec)> {
    let mut config = config.clone();
    let is_unknown = config.format.is_none();
    let format = *config.format.get_or_insert(Format::Json);
    let of_lines = config.text.take_if(|_| matches!(format, Format::Json | Format::Raw));
    let mut codec = source_codec(&config)?;
    if let Some(text) = of_lines.filter(|_| !is_unknown) {
        if text.date_format.is_some() || text.decimal.is_some() || text.nulls.is_some() {
            let cause = "source.text.date_format, decimal and nulls are for csv, fixed and xml";
            return Err(Error::usage(cause, "remove them, or correct source.format"));
        }
        codec.text = text;
    }
    let layout = match format {
        Format::Raw if is_whole(&config) => Layout::Whole,
        _ if is_whole(&config) => {
            return Err(Error::usage("source.files.whole gives raw messages", "remove it, or source.format"));
        }
        Format::Parquet => Layout::Parquet,
        _ => Layout::rows(codec)?,
    };
    let codec = layout.codec();
    Ok((layout, codec))
}

fn every(files: &FileSourceConfig) -> Result<Option<std::time::Duration>> {
    match files.every.clone().map(|given| shaping::interval("source.files.every", given)).transpose()? {
        Some(every) if every.is_zero() => Err(Error::usage("source.files.every is zero", "write a time such as 10s")),
        every => Ok(every),
    }
}

pub fn is_file(url: &str) -> bool {
    url == "-" || url.split_once(':').is_some_and(|(scheme, _)| scheme == "exec" || store::SCHEMES.contains(&scheme))
}

pub fn is_whole(config: &SourceConfig) -> bool {
    config.files.as_ref().is_some_and(|files| files.whole == Some(true))
}

/// Whether it is standard input, or may be one local file that is not compressed. Only those hold change events.
pub fn may_hold_changes(url: &str) -> bool {
    let is_one_file = |path: &str| match Path::new(path).metadata() {
        Ok(found) => !found.is_dir(),
        Err(_) => !path.contains(['*', '[']),
    };
    url == "-" || local_path(url).is_some_and(|path| is_one_file(path) && extension::read(path).compression.is_none())
}

/// Whether it has plain messages, even if no format is given.
pub fn is_plain(config: &SourceConfig) -> bool {
    config.url.as_deref().is_some_and(|url| is_file(url) && (config.files.is_some() || !may_hold_changes(url)))
}

/// What its settings or its extension say, in that order.
pub fn implied_format(config: &SourceConfig) -> Option<Format> {
    let url = config.url.as_deref().filter(|url| is_file(url))?;
    let configured = [
        (config.csv.is_some(), Format::Csv),
        (config.fixed.is_some(), Format::Fixed),
        (config.xml.is_some(), Format::Xml),
        (config.avro.is_some(), Format::Avro),
        (config.protobuf.is_some(), Format::Protobuf),
    ];
    let configured = configured.into_iter().find(|(is_set, _)| *is_set && is_plain(config)).map(|(_, format)| format);
    let is_for_changes = config.flattened.is_some() || config.placeholder.is_some() || config.order.is_some();
    let named = by_extension(url).filter(|format| *format != Format::Json || !is_for_changes);
    is_whole(config).then_some(Format::Raw).or(named).or(configured)
}

/// Nothing for a file of JSON that holds Debezium's records, or may come to.
fn by_extension(url: &str) -> Option<Format> {
    let path =
        local_path(url).or_else(|| url.split_once("://")?.1.split('?').next()?.split_once('/').map(|(_, path)| path));
    let format = extension::read(path.filter(|_| is_file(url) && !url.starts_with("exec:"))?).format?;
    Some(format)
        .filter(|_| format != Format::Json || !may_hold_changes(url) || local_path(url).is_some_and(is_plain_json))
}

fn local_path(url: &str) -> Option<&str> {
    names_file(url).filter(|(scheme, _)| *scheme == "file").map(|(_, path)| path)
}

fn is_plain_json(path: &str) -> bool {
    let mut start = Vec::new();
    // A look into a pipe would take its bytes.
    if !Path::new(path).is_file()
        || std::fs::File::open(path).and_then(|file| file.take(GLANCE_BYTES).read_to_end(&mut start)).is_err()
    {
        return false;
    }
    let text = String::from_utf8_lossy(&start);
    let is_record = |line: &str| {
        json_fields(line)
            .is_ok_and(|fields| DEBEZIUMS_FIELDS.iter().any(|pair| pair.iter().all(|name| fields.has(name))))
    };
    let is_one_long_object = start.len() as u64 == GLANCE_BYTES && text.starts_with('{') && !text.contains('\n');
    !text.trim().is_empty() && !is_one_long_object && !text.trim_start_matches('\u{feff}').lines().any(is_record)
}
