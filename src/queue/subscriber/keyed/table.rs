//! A table, as far as its records have shown it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::change::{TableName, TableSchema};
use crate::error::Error;
use crate::format::debezium::{Field, Form, Glance, LogPlace, MOST_COLUMNS, RowReader};
use crate::format::{Malformed, Message};
use crate::queue::subscriber::SubscribeOptions;
use crate::sql::list;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub topics: BTreeSet<String>,
    fields: Vec<Field>,
    /// The columns that have no schema and no chosen type: those that have only been null, and the others.
    blank: BTreeSet<String>,
    guessed: BTreeSet<String>,
    /// Indexes into `fields`.
    pub key: Vec<usize>,
    /// The target has it.
    pub is_started: bool,
    pub is_skipped: bool,
    pub course: Course,
}

/// What a table's records have done, as far as later ones depend on it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Course {
    /// Its last truncate's place and order.
    pub truncate: Option<(LogPlace, (i64, u64))>,
    /// The highest order of any record that was applied.
    pub latest: Option<(i64, u64)>,
    /// Where its last snapshot was taken.
    pub snapshot: Option<(Option<u64>, Option<u64>)>,
}

impl Course {
    /// Takes what another partition's reader has seen.
    pub fn join(&mut self, other: Self) {
        let truncate = [self.truncate, other.truncate].into_iter().flatten().max_by_key(|truncate| truncate.1);
        *self = Self { truncate, ..if other.latest >= self.latest { other } else { *self } };
    }
}

impl Table {
    pub fn new(name: TableName, options: &SubscribeOptions) -> Self {
        Self {
            is_skipped: !options.tables.matches(&name),
            name,
            topics: BTreeSet::new(),
            fields: Vec::new(),
            blank: BTreeSet::new(),
            guessed: BTreeSet::new(),
            key: Vec::new(),
            is_started: false,
            course: Course::default(),
        }
    }

    pub fn is_offered(&self) -> bool {
        !self.is_skipped && !self.fields.is_empty()
    }

    pub fn schema(&self) -> Arc<TableSchema> {
        let columns = self.fields.iter().map(|field| field.form.column(&field.name)).collect();
        Arc::new(TableSchema { name: self.name.clone(), columns, key: self.key.clone(), lineage: Default::default() })
    }

    pub fn reader(&self, options: &SubscribeOptions) -> RowReader {
        let prefix = format!("{}.", self.name);
        let chosen = options
            .types
            .iter()
            .filter_map(|(column, form)| Some((column.strip_prefix(&prefix)?.to_owned(), form.clone())));
        RowReader::new(&self.fields, chosen.collect::<BTreeMap<_, _>>(), options.placeholder.clone())
    }

    pub fn has_chosen_key(&self, options: &SubscribeOptions) -> bool {
        !options.keys.is_empty() && options.keys.contains_key(&self.name.to_string())
    }

    /// Adds the record's new columns. Changes nothing if it fails.
    pub fn learn(&mut self, message: &Message, glance: &Glance, options: &SubscribeOptions) -> Result<(), Malformed> {
        let (sighting, mut learned) = (self.reader(options).sight(message, glance)?, self.clone());
        let is_all_null = self.fields.is_empty() && sighting.fields.iter().all(|field| field.1.is_none());
        for (name, form) in sighting.fields {
            match form.or(is_all_null.then_some(Form::Text)) {
                None => drop(learned.blank.insert(name)),
                Some(_) if self.is_started && self.key.is_empty() && !self.blank.contains(&name) => {
                    return Err(Malformed(format!(
                        "{} has no key and a new column, {name}, so its earlier rows can no longer be matched",
                        self.name
                    )));
                }
                Some(form) => learned.fields.push(Field { name, form }),
            }
        }
        learned.guessed.extend(sighting.guessed);
        if learned.fields.len() == self.fields.len() || learned.fields.len().max(learned.blank.len()) > MOST_COLUMNS {
            return Err(Malformed(format!("it has no column, or more than {MOST_COLUMNS}")));
        }
        if self.fields.is_empty() {
            for name in sighting.key.or_else(|| options.keys.get(&self.name.to_string()).cloned()).unwrap_or_default() {
                let index = learned.fields.iter().position(|field| field.name == name);
                learned
                    .key
                    .push(index.ok_or_else(|| Malformed(format!("it has no value for {name}, which is in its key")))?);
            }
        }
        *self = learned;
        Ok(())
    }

    pub fn warnings(&self) -> Option<Error> {
        let name = &self.name;
        self.guessed.first().map(|first| {
            Error::stop(
                format!(
                    "the records of {name} have no schema, so these columns are kept as they are sent: {}",
                    list(&self.guessed)
                ),
                format!(
                    "decimals, bytes, dates and times are then left encoded; before the first run, say what each is, \
                     as in --set 'source.types.{name}.{first}=timestamp-micros'"
                ),
            )
        })
    }
}
