//! Hides a column's values.

use arrow_array::{ArrayRef, new_null_array};
use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::change::{Column, ColumnBuilder, ColumnView, Declared, Kind, text};
use crate::error::{Error, Result};

const SHORTEST_KEY: usize = 16;
const REDACTED: &str = "***";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mask {
    /// The HMAC-SHA-256 of the value's text under `mask_key`, in hex. Equal values stay equal.
    Hash,
    /// `***` for every value. NULL stays NULL.
    Redact,
    /// NULL for every value.
    Null,
}

#[derive(Clone)]
pub struct MaskKey(Hmac<Sha256>);

impl MaskKey {
    pub fn new(key: &str) -> Result<Self> {
        if key.len() < SHORTEST_KEY {
            return Err(Error::usage(
                "mask_key is short enough to be guessed, and then so are the hashed values",
                format!("give it {SHORTEST_KEY} or more random characters"),
            ));
        }
        Hmac::new_from_slice(key.as_bytes()).map(Self).map_err(Error::unexpected)
    }

    pub fn hash(&self, text: &str) -> String {
        hex::encode(self.0.clone().chain_update(text).finalize().into_bytes())
    }
}

#[derive(Clone)]
pub enum Masker {
    Hash(MaskKey),
    Redact,
    Null,
}

impl Masker {
    pub fn new(mask: Mask, key: Option<&MaskKey>) -> Result<Self> {
        Ok(match (mask, key) {
            (Mask::Hash, Some(key)) => Self::Hash(key.clone()),
            (Mask::Hash, None) => return Err(Error::usage("a hash needs a key", "set mask_key")),
            (Mask::Redact, _) => Self::Redact,
            (Mask::Null, _) => Self::Null,
        })
    }

    /// Differs where the results would, and gives no key away.
    pub fn recipe(&self) -> String {
        match self {
            Self::Hash(key) => key.hash("\0recipe"),
            Self::Redact => "redact".to_owned(),
            Self::Null => "null".to_owned(),
        }
    }

    pub fn column(&self, column: &Column) -> Column {
        let (kind, declared) = match self {
            Self::Hash(_) => (Kind::Text, Declared::Postgres("character varying(64)".to_owned())),
            Self::Redact => (Kind::Text, Declared::text()),
            Self::Null => return column.clone(),
        };
        Column { name: column.name.clone(), kind, declared }
    }

    pub fn apply(&self, kind: &Kind, array: &ArrayRef) -> Result<ArrayRef> {
        if let Self::Null = self {
            return Ok(new_null_array(array.data_type(), array.len()));
        }
        let (view, mut masked, mut printed) = (ColumnView::new(array)?, ColumnBuilder::new(Kind::Text), String::new());
        for row in 0..array.len() {
            let pushed = match (view.get(row), self) {
                (Some(cell), Self::Hash(key)) => {
                    printed.clear();
                    text::render(kind, cell, &mut printed);
                    masked.push_bytes(key.hash(&printed).as_bytes())
                }
                (Some(_), _) => masked.push_bytes(REDACTED.as_bytes()),
                (None, _) => {
                    masked.push_null();
                    continue;
                }
            };
            pushed.map_err(|_| Error::unexpected("a batch's text exceeds 2 GB"))?;
        }
        Ok(masked.finish()?)
    }
}
