//! What is stored with the checkpoint.
//!
//! A source's versions may start again, as with a new copy. The era that is added to them then rises past all that were
//! written, so a table's rows sort in the order that they came.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::change::fold::Columns;
use crate::change::{Batch, Event, TableName, Version, read_numbered};
use crate::error::{Error, Result};
use crate::format::files::Shape;

pub const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Note {
    format: u32,
    /// That of the files which the tables were last written in.
    pub extension: String,
    pub era: u32,
    /// The highest sum of an era and a generation so far.
    pub top: u32,
    /// Rises with each file, and with each commit that removes some.
    pub sequence: u64,
    /// The last whose publishing has ended.
    pub published: u64,
    /// Another pipeline has published here, so readers may have rows of any table.
    pub has_predecessor: bool,
    pub folders: BTreeMap<String, Folder>,
    /// In the order of their folders, and then of their rows.
    pub pending: Vec<Pending>,
    /// The whole paths of files that go before those are published.
    pub doomed: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub staged: String,
    pub folder: String,
    /// From the folder on.
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Folder {
    pub table: TableName,
    pub contents: Contents,
    /// Readers may have some, though the files be gone.
    pub has_rows: bool,
    /// The files that it was found with go once it is whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replaced: bool,
    /// In lower case, the columns that rows since the last copy have and the table no longer does.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub dropped: BTreeSet<String>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contents {
    /// It needs a copy.
    Lacking,
    /// The staged files of a copy, which are published when that ends.
    Loading(Vec<String>),
    Whole,
}

impl Folder {
    pub fn new(table: TableName) -> Self {
        Self { table, contents: Contents::Lacking, has_rows: false, is_replaced: false, dropped: BTreeSet::new() }
    }

    pub fn held(&self) -> &[String] {
        if let Contents::Loading(held) = &self.contents { held } else { &[] }
    }

    /// Gives the files that it held.
    pub fn turn(&mut self, next: Contents) -> Vec<String> {
        if let Contents::Loading(held) = std::mem::replace(&mut self.contents, next) { held } else { Vec::new() }
    }
}

impl Note {
    pub fn read(text: Option<&str>) -> Result<Self> {
        let Some(text) = text else { return Ok(Self { format: FORMAT, ..Self::default() }) };
        read_numbered(text, "the checkpoint's list of files", FORMAT, Error::damaged_checkpoint)
    }

    pub fn text(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::unexpected)
    }

    pub fn folder(&mut self, name: &str) -> Result<&mut Folder> {
        self.folders.get_mut(name).ok_or_else(|| Error::unexpected(format!("the folder {name} was not planned")))
    }

    /// Has all rows from now on sort after those up to this one.
    pub fn pass(&mut self, top: u32) {
        self.era = self.top.max(top).saturating_add(1);
        self.top = self.era;
    }

    /// Gives the rows that stand for one of the table's events.
    pub fn take(&mut self, folder: &str, shape: &Shape, event: Event) -> Result<Option<Columns>> {
        match event {
            Event::Rows(batch) => self.rows(folder, shape, batch).map(Some),
            Event::Truncate(_, version, _) => self.truncate(shape, version).map(Some),
            Event::BeginReplace(..) => self.begin_copy(folder, shape),
            Event::Schema(_) | Event::EndReplace(_) => {
                self.folder(folder)?.contents = Contents::Whole;
                Ok(None)
            }
            Event::Messages(_) | Event::Commit(_) => Ok(None),
        }
    }

    fn rows(&mut self, folder: &str, shape: &Shape, batch: Batch) -> Result<Columns> {
        if batch.is_copy() && matches!(self.folder(folder)?.contents, Contents::Loading(_)) {
            return shape.copied(batch, self.era);
        }
        batch.versions.iter().for_each(|version| self.reach(version));
        shape.changes(batch, self.era)
    }

    fn truncate(&mut self, shape: &Shape, version: Version) -> Result<Columns> {
        self.reach(&version);
        shape.truncate(version, self.era)
    }

    /// Gives the row that ends the table's earlier ones, if it has any.
    fn begin_copy(&mut self, folder: &str, shape: &Shape) -> Result<Option<Columns>> {
        let folder = self.folder(folder)?;
        folder.contents = Contents::Loading(Vec::new());
        folder.dropped.clear();
        if !folder.has_rows {
            return Ok(None);
        }
        self.pass(0);
        shape.truncate(Version::default(), self.era).map(Some)
    }

    fn reach(&mut self, version: &Version) {
        self.top = self.top.max(self.era.saturating_add(version.generation));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read_and_a_newer_one_refused() {
        let first = r#"{"format":1,"extension":"csv","era":1,"top":2,"sequence":3,"published":2,"has_predecessor":false,"folders":{"s.t":{"table":{"schema":"s","name":"t"},"contents":{"loading":["a"]},"has_rows":true}},"pending":[{"staged":"b","folder":"s.u","name":"c.csv"}],"doomed":[]}"#;
        assert_eq!(Note::read(Some(first)).unwrap().text().unwrap(), first);
        assert!(Note::read(Some(r#"{"format":2}"#)).err().unwrap().cause.contains("has format 2"));
    }
}
