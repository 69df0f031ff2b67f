//! A table's rows as whole files. A value is written exactly, or is an error that names its table and its column.

mod avro;
mod lines;
mod parquet;
mod shape;
mod text;

use std::io::{self, Write};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::lines::Lines;
#[cfg(feature = "warehouses")]
pub use self::parquet::typed;
pub use self::shape::{Company, Shape};
use super::Format;
use super::plain::{Choice, Codec};
use crate::change::fold::Columns;
use crate::error::{Error, Result};

/// Those that `FileFormat::extension` starts with.
pub const EXTENSIONS: &[&str] = &["parquet", "jsonl", "csv", "avro", "xml", "txt"];

pub type Out = Box<dyn Write + Send>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    /// For Parquet and Avro.
    Snappy,
    /// Avro calls it deflate.
    Gzip,
    Zstd,
}

/// The fastest, which also takes the least memory for each open file.
const ZSTD_LEVEL: i32 = 1;

pub trait FileWriter: Send {
    fn write(&mut self, rows: &Columns) -> Result<()>;
    /// About how many of the file's bytes it has yet to write out.
    fn buffered(&self) -> usize;
    /// Writes out what it can, to let go of memory.
    fn spill(&mut self) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

pub struct FileFormat {
    /// Parquet has none.
    codec: Option<Codec>,
    compression: Compression,
    name: &'static str,
}

impl FileFormat {
    pub fn new(format: Format, codec: Codec, compression: Option<Compression>) -> Result<Self> {
        let (name, usual) = match format {
            Format::Parquet => ("parquet", Compression::Snappy),
            Format::Avro => ("avro", Compression::Gzip),
            Format::Json => ("jsonl", Compression::None),
            Format::Csv => ("csv", Compression::None),
            Format::Xml => ("xml", Compression::None),
            Format::Fixed => ("txt", Compression::None),
            _ => {
                return Err(Error::usage(
                    "files aren't written in that format",
                    "set target.format to parquet, json, csv, avro, xml or fixed; source.format says what is read",
                ));
            }
        };
        codec.writer(false)?;
        let codec = (format != Format::Parquet).then_some(codec);
        let format = Self { codec, compression: compression.unwrap_or(usual), name };
        if format.compression == Compression::Snappy && !format.has_schema() {
            return Err(Error::usage("snappy is for Parquet and Avro", "set target.files.compression to gzip or zstd"));
        }
        Ok(format)
    }

    /// Such a file compresses its own parts, and says something even with no row.
    pub fn has_schema(&self) -> bool {
        matches!(self.codec, None | Some(Codec { choice: Choice::Avro(_), .. }))
    }

    pub fn extension(&self) -> String {
        match self.compression {
            Compression::Gzip if !self.has_schema() => format!("{}.gz", self.name),
            Compression::Zstd if !self.has_schema() => format!("{}.zst", self.name),
            _ => self.name.to_owned(),
        }
    }

    pub fn open(&self, shape: &Arc<Shape>, out: Out) -> Result<Box<dyn FileWriter>> {
        match &self.codec {
            None => parquet::open(shape, self.compression, out),
            Some(Codec { choice: Choice::Avro(config), .. }) => avro::open(shape, config, self.compression, out),
            Some(codec) => text::open(Lines::new(shape, codec)?, self.compression, out),
        }
    }

    /// For people, that of each of the source's columns. Fails if no row of the table could be written.
    pub fn types(&self, shape: &Arc<Shape>) -> Result<Vec<Option<String>>> {
        shape.check_names()?;
        self.open(shape, Box::new(io::sink()))?;
        let name = |kind| if self.codec.is_none() { parquet::type_name(kind) } else { "a field".to_owned() };
        Ok(shape.source.columns.iter().map(|column| Some(name(&column.kind))).collect())
    }
}
