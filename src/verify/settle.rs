//! Tells the keys that differ from those whose changes were only on their way.
//!
//! A key is cleared once the target shows any value that the source has shown. It differs if the source
//! showed one value before the pipeline caught up and ever after, and the target never did. A row that
//! goes back and forth could pass for still, so such a key is looked at several times.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::digest::Key;
use super::ends::{Ends, Lag};
use super::pairing::Pair;
use super::sample::{Detail, Sample, Value, is_seekable};
use super::{Difference, Flaw};
use crate::error::Result;

/// How many looks in a row must agree, where a look costs a few index reads and where it costs a scan.
const LOOKS_BY_KEY: u32 = 6;
const LOOKS_BY_SCAN: u32 = 2;
/// A key whose source changes this often is left to the stream.
const MOST_CHANGES: usize = 8;

#[derive(Default)]
pub struct Settled {
    pub flawed: Vec<(Key, Difference)>,
    pub changing: u64,
}

pub async fn settle(ends: &mut Ends<'_>, pair: &Pair, suspects: &[Key]) -> Result<Settled> {
    let needed = if is_seekable(pair) { LOOKS_BY_KEY } else { LOOKS_BY_SCAN };
    let mut keys = Arc::new(HashSet::from_iter(suspects.iter().cloned()));
    let first = Sample::of_source(ends.original.as_mut(), pair, &keys, Detail::Value).await?;
    // For each key: the values that the source has shown, and how many looks have found the last of them alone.
    let mut open: HashMap<Key, (Vec<Value>, u32)> =
        keys.iter().map(|key| (key.clone(), (vec![first.value(key)], 0))).collect();
    let mut settled = Settled::default();
    while !open.is_empty() {
        let is_still = open.values().all(|&(_, looks)| looks > 0);
        let lag = if is_still { Lag::None } else { ends.catch_up().await? };
        tokio::time::sleep(Duration::from_millis(if is_still { rand::random_range(0..20) } else { 0 })).await;
        let is_last = lag == Lag::Some || open.values().any(|&(_, looks)| looks + 1 >= needed);
        let detail = if is_last { Detail::Description } else { Detail::Value };
        let mut target = Sample::of_target(ends.mirror.as_mut(), pair, &keys, detail).await?;
        let mut source = Sample::of_source(ends.original.as_mut(), pair, &keys, detail).await?;
        open.retain(|key, (shown, looks)| {
            let (now, stored) = (source.value(key), target.value(key));
            *looks = if shown.last() == Some(&now) { *looks + 1 } else { 0 };
            shown.extend((*looks == 0).then_some(now));
            if shown.contains(&stored) {
                return false;
            } else if shown.len() > MOST_CHANGES {
                settled.changing += 1;
                return false;
            } else if *looks < needed && lag != Lag::Some {
                return true;
            }
            let kind = match (now.rows, stored.rows) {
                (1, 1) => Flaw::Different,
                (own, copied) if own > copied => Flaw::Missing,
                _ => Flaw::Extra,
            };
            let [own, copied] = [&mut source, &mut target].map(|sample| sample.descriptions.remove(key));
            let cells = own.iter().zip(&copied).flat_map(|(own, copied)| own.cells.iter().zip(&copied.cells));
            let columns = cells.zip(&pair.digester.schema.columns).filter(|((own, copied), _)| own != copied);
            let columns = columns.map(|(_, column)| column.name.clone()).collect();
            let shown = own.or(copied).map(|description| description.key).unwrap_or_default();
            settled.flawed.push((key.clone(), Difference { kind, key: shown, columns }));
            false
        });
        keys = Arc::new(open.keys().cloned().collect());
    }
    let order = |(_, difference): &(Key, Difference)| {
        Vec::from_iter(difference.key.values().map(|cell| cell.to_string()).map(|text| (text.len(), text)))
    };
    settled.flawed.sort_by_cached_key(order);
    Ok(settled)
}
