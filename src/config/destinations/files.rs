//! Builds the targets that are file stores, and standard output.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Listed, Request, Takes};
use crate::client::store;
use crate::config::connectors::{existing_rows, texts};
use crate::config::model::{Property, TargetConfig};
use crate::config::{messages, shaping};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::format::files::{Compression, FileFormat};
use crate::format::plain::Codec;
use crate::pipeline::apart::CourierConnector;
use crate::sql::keeping::WriteMode;
use crate::target::files::{FileConnector, FileOptions, Renames, StdoutConnector};

const USUAL_BYTES: u64 = 128_000_000;

pub const LISTED: &[Listed] = &[
    Listed {
        schemes: store::SCHEMES,
        takes: Takes::Tables,
        keys: &[
            "format",
            "files",
            "existing",
            "rename_schemas",
            "rename_tables",
            "avro",
            "csv",
            "fixed",
            "xml",
            "text",
        ],
        commit_interval: Duration::from_secs(60),
        build: files,
    },
    Listed {
        schemes: &["-"],
        takes: Takes::Tables,
        keys: &["format", "csv", "fixed", "xml", "text"],
        commit_interval: Duration::ZERO,
        build: stdout,
    },
];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilesConfig {
    /// How the files are compressed. By default `snappy` for Parquet, `gzip` for Avro, and else `none`.
    pub compression: Option<Compression>,
    /// How a table's folder is divided. By default, it isn't.
    pub partition: Option<Partition>,
    /// A file ends once it is about this large, in bytes or such as `64MB`. By default, 128MB.
    pub size: Option<Property>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Partition {
    None,
    /// Into `date=YYYY-MM-DD`, by the day in UTC on which a file is committed.
    Date,
}

fn files(request: Request<'_>) -> Result<Box<dyn CourierConnector>> {
    let ((format, codec), config) = (codec(&request, Format::Parquet)?, request.config);
    let FilesConfig { compression, partition, size } = config.files.clone().unwrap_or_default();
    let (store, root) = store::open(request.url, texts(config.properties.clone()))?;
    Ok(Box::new(FileConnector(Arc::new(FileOptions {
        store,
        root,
        format: FileFormat::new(format, codec, compression)?,
        most_bytes: size.map_or(Ok(USUAL_BYTES), |size| shaping::bytes("target.files.size", size))?,
        is_dated: partition == Some(Partition::Date),
        existing: existing_rows(config.existing),
        renames: Renames { schemas: config.rename_schemas.clone(), tables: config.rename_tables.clone() },
    }))))
}

fn stdout(request: Request<'_>) -> Result<Box<dyn CourierConnector>> {
    let (format, codec) = codec(&request, Format::Json)?;
    if !matches!(format, Format::Json | Format::Csv | Format::Xml | Format::Fixed) {
        return Err(Error::usage("standard output takes lines", "set target.format to json, csv, xml or fixed"));
    }
    if !request.config.properties.is_empty() {
        return Err(Error::usage("standard output takes no properties", "remove them"));
    }
    codec.writer(false)?;
    Ok(Box::new(StdoutConnector(codec)))
}

fn codec(&Request { config, write, .. }: &Request<'_>, usual: Format) -> Result<(Format, Codec)> {
    if write.is_some_and(|mode| mode != WriteMode::Append) {
        return Err(Error::usage("changes are only ever appended to files", "remove --write"));
    }
    let format = config.format.unwrap_or(usual);
    Ok((format, messages::target_codec(&TargetConfig { format: Some(format), ..config.clone() })?))
}
