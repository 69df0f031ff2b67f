//! The columns that logwake writes to a target table.

use super::{identifier, list};
use crate::change::{Declared, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetColumn {
    /// The column's index in the source's schema.
    pub source: usize,
    pub name: String,
    /// What is sent: the source's kind, or one that it is cast to.
    pub kind: Kind,
    /// With the target's names for types.
    pub declared: Declared,
    pub sql_type: String,
    pub is_key: bool,
    /// The user chose its type in the configuration.
    pub is_chosen: bool,
    /// The user gave it a wider type than `declared`.
    pub is_widened: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub columns: Vec<TargetColumn>,
    /// Indexes into `columns`.
    pub key: Vec<usize>,
    /// Where several rows may have one key: the column that follows it in its index, which is then not unique.
    pub tail: Option<usize>,
}

impl Layout {
    pub fn key_columns(&self) -> impl Iterator<Item = &TargetColumn> {
        self.key.iter().map(|&index| &self.columns[index])
    }

    pub fn indexed(&self) -> impl Iterator<Item = &TargetColumn> {
        self.key.iter().chain(&self.tail).map(|&index| &self.columns[index])
    }

    pub fn primary_key(&self) -> Option<String> {
        self.tail
            .is_none()
            .then(|| format!("PRIMARY KEY ({})", list(self.key_columns().map(|column| identifier(&column.name)))))
    }
}
