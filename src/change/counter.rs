//! A sequence, or what stands for one.

use serde::Deserialize;

use super::TableName;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Counter {
    /// Unless it is a part of its table.
    pub name: Option<TableName>,
    /// Those that take their values from it.
    pub columns: Vec<(TableName, String)>,
    /// Nothing if it has given none.
    pub last: Option<i64>,
    pub is_descending: bool,
    pub is_readable: bool,
}

impl Counter {
    /// The further of its last value and another.
    pub fn beyond(&self, other: Option<i64>) -> Option<i64> {
        let values = self.last.into_iter().chain(other);
        if self.is_descending { values.min() } else { values.max() }
    }
}
