//! Reads either end's rows, in the shape in which they are compared.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use tokio::sync::mpsc;

use super::digest::Key;
use super::pairing::Pair;
use crate::change::fold::Columns;
use crate::change::{Batch, ColumnView, can_cast, cast, text};
use crate::error::Result;
use crate::pipeline::audit::{Mirror, Original, Scanned};

const QUEUED_PARTS: usize = 4;

pub struct Seen<'a> {
    pub rows: &'a Columns,
    /// -1 for rows that cancel earlier ones.
    pub sign: i64,
    /// At the source: the rows as the sink would be sent them.
    pub sent: Option<&'a Batch>,
}

/// It works off the async threads, beside the reading.
pub trait Taker: Send + 'static {
    fn take(&mut self, pair: &Pair, seen: Seen<'_>) -> Result<()>;
}

pub async fn read_source<T: Taker>(
    original: &mut dyn Original,
    pair: &Pair,
    keys: Option<Columns>,
    mut taker: T,
) -> Result<T> {
    let ((sender, mut batches), own) = (mpsc::channel(QUEUED_PARTS), pair.clone());
    let taking = tokio::task::spawn_blocking(move || {
        while let Some(batch) = batches.blocking_recv() {
            let sent = own.shaper.apply(batch)?;
            taker.take(&own, Seen { rows: &own.lens.view(sent.clone())?, sign: 1, sent: Some(&sent) })?;
        }
        Result::<_>::Ok(taker)
    });
    let read = original.scan(pair.index, keys.and_then(|keys| source_keys(pair, keys)).as_ref(), sender).await;
    taking.await?.and_then(|taker| read.map(|()| taker))
}

pub async fn read_target<T: Taker>(
    mirror: &mut dyn Mirror,
    pair: &Pair,
    keys: Option<Columns>,
    mut taker: T,
) -> Result<T> {
    let ((sender, mut parts), own) = (mpsc::channel(QUEUED_PARTS), pair.clone());
    let taking = tokio::task::spawn_blocking(move || {
        while let Some(Scanned { rows, is_removal }) = parts.blocking_recv() {
            taker.take(&own, Seen { rows: &rows, sign: if is_removal { -1 } else { 1 }, sent: None })?;
        }
        Result::<_>::Ok(taker)
    });
    let read = mirror.scan(&pair.lens.schema().name, keys, sender).await;
    taking.await?.and_then(|taker| read.map(|()| taker))
}

/// Whether some keys can be read without all the others.
pub fn is_seekable(pair: &Pair) -> bool {
    let (stored, source) = (pair.lens.schema(), &pair.source);
    let is_reversible = |(&from, &to): (&usize, &usize)| can_cast(&stored.columns[from].kind, &source.columns[to].kind);
    !pair.digester.key.is_empty()
        && pair.shaper.keeps_key(&source.name)
        && stored.key.iter().zip(&source.key).all(is_reversible)
}

/// Nothing if the source must be searched for them.
fn source_keys(pair: &Pair, keys: Columns) -> Option<Columns> {
    let (stored, source) = (pair.lens.schema(), &pair.source);
    let columns = stored.key.iter().zip(&source.key).zip(&keys.arrays).map(|((&from, &to), array)| {
        let (array, changed) = cast(&stored.columns[from].kind, &source.columns[to].kind, array).ok()?;
        changed.is_empty().then_some(array)
    });
    Some(Columns { arrays: columns.collect::<Option<_>>().filter(|_| is_seekable(pair))?, len: keys.len })
}

/// What an end has under one key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Value {
    sum: u64,
    pub rows: i64,
}

/// How much is kept of each row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Value,
    Description,
    Rows,
}

pub struct Description {
    pub key: serde_json::Map<String, serde_json::Value>,
    pub cells: Vec<u64>,
}

/// What an end has under some keys.
pub struct Sample {
    wanted: Arc<HashSet<Key>>,
    detail: Detail,
    values: HashMap<Key, Value>,
    /// About what its rows take at the source.
    pub bytes: usize,
    pub descriptions: HashMap<Key, Description>,
    /// With each row's key.
    pub sent: Vec<(Batch, Vec<Key>)>,
    pub stored: Vec<(Columns, Vec<Key>)>,
}

impl Sample {
    fn new(wanted: &Arc<HashSet<Key>>, detail: Detail) -> Self {
        let (values, descriptions, sent, stored) = Default::default();
        Self { wanted: wanted.clone(), detail, values, bytes: 0, descriptions, sent, stored }
    }

    pub async fn of_source(
        original: &mut dyn Original,
        pair: &Pair,
        keys: &Arc<HashSet<Key>>,
        detail: Detail,
    ) -> Result<Self> {
        read_source(original, pair, pair.digester.columns(keys.iter()), Self::new(keys, detail)).await
    }

    pub async fn of_target(
        mirror: &mut dyn Mirror,
        pair: &Pair,
        keys: &Arc<HashSet<Key>>,
        detail: Detail,
    ) -> Result<Self> {
        read_target(mirror, pair, pair.digester.columns(keys.iter()), Self::new(keys, detail)).await
    }

    pub fn value(&self, key: &Key) -> Value {
        self.values.get(key).copied().unwrap_or_default()
    }

    fn describe(&mut self, pair: &Pair, rows: &Columns, keys: Vec<Key>) -> Result<()> {
        let (schema, views) = (&pair.digester.schema, ColumnView::all(&rows.arrays)?);
        let hashes = rows
            .arrays
            .iter()
            .enumerate()
            .map(|(index, array)| pair.digester.cells(index, array))
            .collect::<Result<Vec<_>>>()?;
        let shown = if schema.key.is_empty() { Vec::from_iter(0..views.len()) } else { schema.key.clone() };
        for (row, key) in keys.into_iter().enumerate() {
            let cell = |&index: &usize| {
                let column = &schema.columns[index];
                (column.name.clone(), views[index].get(row).map(|cell| text::shown(&column.kind, cell)).into())
            };
            let cells = hashes.iter().map(|column| column[row]).collect();
            self.descriptions.insert(key, Description { key: shown.iter().map(cell).collect(), cells });
        }
        Ok(())
    }
}

impl Taker for Sample {
    fn take(&mut self, pair: &Pair, seen: Seen<'_>) -> Result<()> {
        let (mut rows, mut keys) = (Vec::new(), Vec::new());
        // Under a loose collation, two of the keys that are asked for may find the same row.
        let is_unique = seen.sent.is_some() && !pair.digester.key.is_empty();
        pair.digester.each(seen.rows, |row, hash, key| {
            if self.wanted.contains(key) && !(is_unique && self.values.contains_key(key)) {
                let value = self.values.entry_ref(key).or_default();
                *value = Value {
                    sum: value.sum.wrapping_add(hash.wrapping_mul(seen.sign as u64)),
                    rows: value.rows + seen.sign,
                };
                rows.push(row);
                keys.push(key.to_vec());
            }
            Ok(())
        })?;
        self.bytes += seen.sent.map_or(0, |sent| sent.memory() * rows.len() / sent.ops.len().max(1));
        match (self.detail, seen.sent) {
            _ if rows.is_empty() => {}
            (Detail::Value, _) => {}
            (Detail::Description, _) => self.describe(pair, &seen.rows.select(&rows)?, keys)?,
            (Detail::Rows, Some(sent)) => self.sent.push((sent.select(&rows)?, keys)),
            (Detail::Rows, None) => self.stored.push((seen.rows.select(&rows)?, keys)),
        }
        Ok(())
    }
}
