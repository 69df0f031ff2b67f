//! Gives some keys at the target the rows that the source has.
//!
//! A row is written only if the source showed the same before the pipeline caught up, and again while the
//! pipeline was kept from committing. So no change to it is on its way, and a later one finds it as it should.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::digest::Key;
use super::ends::{Ends, Lag};
use super::pairing::Pair;
use super::sample::{Detail, Sample};
use super::settle::settle;
use crate::error::{Error, Result};
use crate::pipeline::audit::{Lens, Mirror, Standing};
use crate::pipeline::{Access, manage};

/// Of the source's rows that are in memory together.
const MOST_BYTES: usize = 32 << 20;

/// Gives the number of keys that are not known to be equal afterwards.
pub async fn repair(ends: &mut Ends<'_>, pair: &Pair, keys: Vec<Key>) -> Result<u64> {
    let mut mirror = ends.pipeline.target.mirror(Access::Write).await?;
    let mending = async {
        let mut groups = vec![&keys[..]];
        while let Some(group) = groups.pop() {
            let wanted = Arc::new(group.iter().cloned().collect());
            let before = Sample::of_source(ends.original.as_mut(), pair, &wanted, Detail::Value).await?;
            match before.bytes.div_ceil(MOST_BYTES) {
                parts @ 2.. if group.len() > 1 => groups.extend(group.chunks(group.len().div_ceil(parts))),
                _ => mend(ends, mirror.as_mut(), pair, &wanted, &before).await?,
            }
        }
        Ok::<_, Error>(())
    };
    let mended = mending.await;
    mirror.close().await;
    mended?;
    let settled = settle(ends, pair, &keys).await?;
    Ok(settled.flawed.len() as u64 + settled.changing)
}

async fn mend(
    ends: &mut Ends<'_>,
    mirror: &mut dyn Mirror,
    pair: &Pair,
    keys: &Arc<HashSet<Key>>,
    before: &Sample,
) -> Result<()> {
    let lag = ends.catch_up().await?;
    if lag == Lag::Some || lag == Lag::Unknown && !pair.lens.traits().converges {
        return Err(Error::stop(
            "the pipeline may have changes to apply that a repair would overtake",
            "let it catch up, with `logwake run --once`, and repair again",
        ));
    }
    let tables = manage::seize(mirror, &ends.record).await?;
    let is_same = |(_, lens): &&(_, Arc<dyn Lens>)| {
        lens.schema() == pair.lens.schema() && lens.traits().standing == Standing::Live
    };
    tables.iter().find(is_same).ok_or_else(|| Error::passing("it changed at the target meanwhile"))?;
    let target = Sample::of_target(mirror, pair, keys, Detail::Rows).await?;
    let source = Sample::of_source(ends.original.as_mut(), pair, keys, Detail::Rows).await?;

    // How many rows of each key are to be stored, or if negative removed.
    let is_keyed = !pair.digester.key.is_empty();
    let owed = keys.iter().filter_map(|key| {
        let (own, stored) = (source.value(key), target.value(key));
        let rows = if is_keyed && own.rows > 0 { 1 } else { own.rows - stored.rows };
        (own == before.value(key) && own != stored).then_some((key, rows))
    });
    let mut owed: HashMap<_, _> = owed.collect();
    let mut chosen = |keys: &[Key], sign: i64| {
        let is_owed = |row: &usize| {
            owed.get_mut(&keys[*row]).filter(|rows| **rows * sign > 0).map(|rows| *rows -= sign).is_some()
        };
        Vec::from_iter((0..keys.len()).filter(is_owed))
    };
    let stored = source.sent.iter().map(|(batch, keys)| batch.select(&chosen(keys, 1))).collect::<Result<_>>()?;
    let removed = target.stored.iter().map(|(rows, keys)| rows.select(&chosen(keys, -1))).collect::<Result<_>>()?;
    mirror.mend(&pair.lens.schema().name, stored, removed).await?;
    mirror.release().await
}
