//! The rows that the target has rejected, in a state table.
//!
//! A letter waits until it is replayed, or until a newer change makes it obsolete. Both happen in the
//! transaction that changes its row, so a letter that still waits is never older than its row.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Driver, state_tables, store};
use crate::change::{Batch, BatchBuilder, ColumnView, Op, TableName, TableSchema, Version, now, text};
use crate::error::{Error, Result};
use crate::sql::{Dialect, digest, list, literal};

pub const LETTERS: &str = "_logwake_dead_letters";
const FORMAT: u32 = 1;
/// For one table. The keys of those that wait are kept in memory.
const MOST_WAITING: usize = 100_000;

/// A change that the target rejected.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RejectedRow {
    format: u32,
    /// Sorts in the order in which letters are applied.
    pub id: String,
    table: TableName,
    /// `c`, `u` or `d`.
    op: char,
    /// Of its commit, in microseconds since 1970, or else of its rejection.
    pub time: i64,
    /// Each column's value as text, after any transform. A delete has only those that say which row it means.
    row: BTreeMap<String, Option<String>>,
    /// The columns that an update left as they were.
    unchanged: Vec<String>,
    /// How many times the table's shape had changed.
    turns: u32,
    /// For each column that was renamed or added: its first name, and the change of shape that added it.
    origins: BTreeMap<String, (String, u32)>,
    reason: String,
}

impl RejectedRow {
    /// The change, under the table's present shape.
    pub fn batch(&self, schema: &Arc<TableSchema>) -> Result<Batch> {
        let mut batch = BatchBuilder::new(schema.clone());
        let origin = |name: &String| self.origins.get(name).cloned().unwrap_or_else(|| (name.clone(), 0));
        let names: HashMap<_, _> = self.row.keys().chain(&self.unchanged).map(|name| (origin(name), name)).collect();
        for (index, column) in schema.columns.iter().enumerate() {
            let name = names.get(&schema.lineage.id(&column.name));
            let unreadable =
                || Error::stop(format!("its value of {} doesn't suit the column", column.name), "repair it");
            match name.and_then(|&name| self.row.get(name)) {
                Some(Some(value)) => text::parse(value.as_bytes(), batch.column(index)).map_err(|_| unreadable())?,
                Some(None) => batch.column(index).push_null(),
                None if name.is_some() => batch.push_unchanged(index),
                None => {
                    let fill = schema.fill(index, self.turns);
                    match fill.as_ref().map(|fill| ColumnView::new(fill)).transpose()?.and_then(|view| view.get(0)) {
                        Some(cell) => batch.column(index).push_bytes(cell).map_err(|_| unreadable())?,
                        None => batch.column(index).push_null(),
                    }
                }
            }
        }
        batch.end_row(
            match self.op {
                'd' => Op::Delete,
                'u' => Op::Update,
                _ => Op::Insert,
            },
            Version::default(),
        );
        batch.finish()
    }
}

/// Of a change, beside the letters that wait for its row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    Newer,
    /// As a copy's row is, when it is read back after changes to it were set aside.
    Older,
}

/// One table's letters.
pub struct Letters {
    /// Chooses its rows of the state table.
    own: String,
    owner: [String; 3],
    /// The ids of those that wait, by the keys of their rows.
    waiting: HashMap<String, Vec<String>>,
    count: usize,
    last_time: i64,
    /// Those that a file or a topic has yet to get.
    pub unposted: Vec<String>,
    /// Why the last one was put, until that is reported.
    pub unreported: Option<String>,
}

impl Letters {
    pub fn definition(Dialect { text_type: text, key_text_type: key, .. }: &Dialect) -> String {
        format!(
            "id {key} PRIMARY KEY, format INTEGER NOT NULL, pipeline_id {text} NOT NULL, source_schema {text} NOT NULL, \
             source_table {text} NOT NULL, state {text} NOT NULL, row_key {text} NOT NULL, reason {text} NOT NULL, \
             letter {text} NOT NULL"
        )
    }

    pub async fn are_kept(driver: &mut dyn Driver) -> Result<bool> {
        Ok(driver.warehouse().is_none() && state_tables::exists(driver, LETTERS).await?)
    }

    /// Gives some for each of the tables.
    pub async fn load(
        driver: &mut dyn Driver,
        pipeline: &str,
        tables: &[TableName],
    ) -> Result<HashMap<TableName, Self>> {
        let empty = |table: &TableName| {
            let owner = [pipeline, &table.schema, &table.name].map(literal);
            let own =
                format!("pipeline_id = {} AND source_schema = {} AND source_table = {}", owner[0], owner[1], owner[2]);
            (
                table.clone(),
                Self {
                    own,
                    owner,
                    waiting: HashMap::new(),
                    count: 0,
                    last_time: 0,
                    unposted: Vec::new(),
                    unreported: None,
                },
            )
        };
        let mut all: HashMap<_, _> = tables.iter().map(empty).collect();
        let own = format!("pipeline_id = {} AND state = 'waiting'", literal(pipeline));
        let mut rows =
            state_tables::read_own(driver, LETTERS, ["id", "source_schema", "source_table", "row_key"], &own).await?;
        rows.sort();
        for [id, schema, table, key] in rows {
            if let Some(letters) = all.get_mut(&TableName::new(schema, table)) {
                letters.last_time = time_of(&id);
                letters.waiting.entry(key).or_default().push(id);
                letters.count += 1;
            }
        }
        Ok(all)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn waits_for(&self, key: &str) -> bool {
        self.waiting.contains_key(key)
    }

    pub fn concern(&self, batches: &[Batch]) -> Result<bool> {
        for batch in batches.iter().filter(|_| self.count > 0) {
            if keys(batch)?.any(|key| self.waits_for(&key)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes one change, whose last row is the one to keep.
    pub async fn put(&mut self, driver: &mut dyn Driver, change: &Batch, age: Age, reason: &str) -> Result<()> {
        if self.count >= MOST_WAITING {
            return Err(Error::stop(
                format!("{MOST_WAITING} of its rows wait as dead letters, and the next is rejected too: {reason}"),
                "mend the cause, and run `logwake replay` or `logwake resync`; nothing was lost",
            ));
        }
        let (last, schema) = (change.ops.len() - 1, &change.schema);
        self.last_time = now().max(self.last_time + 1);
        let (views, lacking): (_, Vec<_>) = (ColumnView::all(&change.columns)?, change.lacking(last).collect());
        let present = (0..views.len()).filter(|index| !lacking.contains(index));
        // Nothing that comes later can stand in for a bag's delete.
        let key = keys(change)?
            .last()
            .filter(|_| change.ops[last] != Op::Delete || !schema.key.is_empty())
            .unwrap_or_default();
        let ids = self.waiting.get(&key).map_or(&[][..], Vec::as_slice);
        let (place, time) = match (age, ids.first()) {
            (Age::Older, Some(first)) => (0, time_of(first) - 1),
            _ => (ids.len(), self.last_time),
        };
        let letter = RejectedRow {
            format: FORMAT,
            id: format!("{time:016x}{:08x}", rand::random::<u32>()),
            table: schema.name.clone(),
            op: match change.ops[last] {
                Op::Delete => 'd',
                Op::Update => 'u',
                _ => 'c',
            },
            time: change.stamps.get(last).map_or(self.last_time / 1000, |stamp| stamp.time),
            row: present
                .map(|index| (schema.columns[index].name.clone(), printed(schema, &views, index, last)))
                .collect(),
            unchanged: lacking.iter().map(|&index| schema.columns[index].name.clone()).collect(),
            turns: schema.lineage.turns,
            origins: schema.lineage.columns.keys().map(|name| (name.clone(), schema.lineage.id(name))).collect(),
            reason: reason.to_owned(),
        };
        let json = serde_json::to_string(&letter).map_err(Error::unexpected)?;
        let values = list([&letter.id, "waiting", &key, &reason.replace('\0', ""), &json].map(literal));
        let columns = "id, state, row_key, reason, letter, pipeline_id, source_schema, source_table, format";
        let table = state_tables::name(driver, LETTERS);
        driver
            .execute(&format!("INSERT INTO {table} ({columns}) VALUES ({values}, {}, {FORMAT})", list(&self.owner)))
            .await?;
        self.waiting.entry(key).or_default().insert(place, letter.id);
        self.count += 1;
        self.unposted.push(json);
        self.unreported = Some(reason.to_owned());
        Ok(())
    }

    /// At most this many of a key's letters, the latest first.
    pub async fn supersede(&mut self, driver: &mut dyn Driver, key: &str, most: usize) -> Result<()> {
        let Some(ids) = self.waiting.get_mut(key) else { return Ok(()) };
        let superseded = ids.split_off(ids.len().saturating_sub(most));
        if ids.is_empty() {
            self.waiting.remove(key);
        }
        self.count -= superseded.len();
        self.mark(driver, &format!("id IN ({})", list(superseded.iter().map(|id| literal(id))))).await
    }

    pub async fn supersede_all(&mut self, driver: &mut dyn Driver) -> Result<()> {
        if std::mem::take(&mut self.count) == 0 {
            return Ok(());
        }
        self.waiting.clear();
        self.mark(driver, &self.own).await
    }

    async fn mark(&self, driver: &mut dyn Driver, condition: &str) -> Result<()> {
        driver
            .execute(&format!(
                "UPDATE {} SET state = 'superseded' WHERE {condition}",
                state_tables::name(driver, LETTERS)
            ))
            .await
            .map(drop)
    }

    /// The ids of those that wait, each with its row's key, in the order of their rejection.
    pub fn queue(&self) -> Vec<(String, String)> {
        let all = self.waiting.iter().flat_map(|(key, ids)| ids.iter().map(|id| (id.clone(), key.clone())));
        all.collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    pub async fn read(driver: &mut dyn Driver, id: &str) -> Result<RejectedRow> {
        let sql = format!("SELECT letter FROM {} WHERE id = {}", state_tables::name(driver, LETTERS), literal(id));
        let json = driver.query(&sql).await?.concat().pop().flatten().unwrap_or_default();
        serde_json::from_str(&json).map_err(|_| Error::stop("it is damaged", format!("delete it from {LETTERS}")))
    }

    pub async fn remove(driver: &mut dyn Driver, id: &str) -> Result<()> {
        driver
            .execute(&format!("DELETE FROM {} WHERE id = {}", state_tables::name(driver, LETTERS), literal(id)))
            .await
            .map(drop)
    }

    pub async fn count_superseded(&self, driver: &mut dyn Driver) -> Result<u64> {
        let (text, table) = (driver.dialect().text_cast, state_tables::name(driver, LETTERS));
        let sql = format!("SELECT CAST(count(*) AS {text}) FROM {table} WHERE {} AND state = 'superseded'", self.own);
        Ok(store::first_number(driver.query(&sql).await?).unwrap_or(0))
    }

    pub async fn follow_rename(driver: &mut dyn Driver, pipeline: &str, [from, to]: [&TableName; 2]) -> Result<()> {
        let [id, old_schema, old_name, schema, name] =
            [pipeline, &from.schema, &from.name, &to.schema, &to.name].map(literal);
        let sql = format!(
            "UPDATE {} SET source_schema = {schema}, source_table = {name} \
             WHERE pipeline_id = {id} AND source_schema = {old_schema} AND source_table = {old_name}",
            state_tables::name(driver, LETTERS)
        );
        driver.execute(&sql).await.map(drop)
    }
}

fn time_of(id: &str) -> i64 {
    id.get(..16).and_then(|time| i64::from_str_radix(time, 16).ok()).unwrap_or(0)
}

/// What tells each row from the others. It is the same when a column has widened.
pub fn keys(batch: &Batch) -> Result<impl Iterator<Item = String>> {
    let (schema, views) = (&batch.schema, ColumnView::all(&batch.columns)?);
    Ok((0..batch.ops.len()).map(move |row| {
        let cells = |columns: &mut dyn Iterator<Item = usize>| {
            serde_json::Value::from_iter(columns.map(|index| printed(schema, &views, index, row))).to_string()
        };
        match schema.key.is_empty() {
            true => format!("{:016x}", digest(&[&cells(&mut (0..views.len()))])),
            false => cells(&mut schema.key.iter().copied()),
        }
    }))
}

fn printed(schema: &TableSchema, views: &[ColumnView<'_>], column: usize, row: usize) -> Option<String> {
    views[column].get(row).map(|cell| text::printed(&schema.columns[column].kind, cell))
}
