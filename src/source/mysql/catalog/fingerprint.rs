//! A table's columns and key, kept to tell what changed while the pipeline was stopped.
//!
//! DDL that leaves them as they were is in the log, where the stream finds it.

use serde::{Deserialize, Serialize};

use crate::change::{Fill, MySqlType, Parent};
use crate::source::course::Verdict;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub columns: Vec<(String, MySqlType)>,
    pub key: Vec<String>,
}

impl Fingerprint {
    pub fn since(&self, earlier: &Self) -> Verdict {
        if self == earlier {
            Verdict::Follow
        } else {
            Verdict::Await("its columns or its key changed in a way that the log doesn't explain")
        }
    }

    /// By their names, which is all that the catalog has of them.
    pub fn parents(&self, earlier: &Self) -> Option<Vec<Parent>> {
        let parent = |(name, _): &(String, _)| {
            earlier.column(name).map_or(Parent::None(Fill::Unknown), |_| Parent::Column(name.clone()))
        };
        (self != earlier).then(|| self.columns.iter().map(parent).collect())
    }

    fn column(&self, name: &str) -> Option<&MySqlType> {
        self.columns.iter().find(|column| column.0 == name).map(|column| &column.1)
    }
}
