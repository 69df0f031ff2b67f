//! How a file becomes messages.

use std::io::{self, Read};
use std::sync::Arc;

use super::split::{self, Split};
use crate::error::Result;
use crate::format::Format;
use crate::format::plain::loose::TextConfig;
use crate::format::plain::{Choice, Codec};
use crate::queue::input::Input;

#[derive(Clone)]
pub enum Layout {
    Rows(Arc<Codec>),
    Parquet,
    /// All of it is one raw message.
    Whole,
}

impl Layout {
    /// Fails if the settings can't work.
    pub fn rows(codec: Codec) -> Result<Self> {
        codec.decoder()?;
        split::splitter(Box::new(io::empty()), &codec)?;
        Ok(Self::Rows(codec.into()))
    }

    /// For a format that an extension can name, with no settings of its own.
    pub(super) fn usual(format: Format, text: TextConfig) -> Result<Self> {
        let choice = match format {
            Format::Parquet => return Ok(Self::Parquet),
            Format::Csv => Choice::Csv(Default::default()),
            Format::Xml => Choice::Xml(Default::default()),
            Format::Avro => Choice::Avro(Default::default()),
            _ => Choice::Json,
        };
        Self::rows(Codec { choice, text })
    }

    /// That of its messages.
    pub fn codec(&self) -> Codec {
        let choice = match self {
            Self::Rows(codec) => return codec.of_pieces(),
            Self::Parquet => Choice::Avro(Default::default()),
            Self::Whole => Choice::Raw,
        };
        Codec { choice, text: TextConfig::default() }
    }

    pub(super) fn unit(&self) -> &'static str {
        match self {
            Self::Rows(codec) => split::unit(codec),
            Self::Parquet => "row",
            Self::Whole => "message",
        }
    }

    /// Takes the input, and a reader of it.
    pub(super) fn splitter(&self, input: Arc<Input>, reader: Box<dyn Read + Send>) -> Result<Box<dyn Split>> {
        match self {
            Self::Rows(codec) => split::splitter(reader, codec),
            Self::Parquet => Ok(Box::new(split::Parquet::new(input))),
            Self::Whole => Ok(Box::new(split::Whole::new(reader))),
        }
    }
}
