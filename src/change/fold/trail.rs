//! Keeps the states that each key passes through, where a fold keeps only the last.

use arrow_array::BooleanArray;
use arrow_select::nullif::nullif;

use super::image::{Image, Patches, Slot, gather_images, gather_patches};
use super::{At, Columns, Distinct, check_order, gather};
use crate::change::{Batch, Op};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum States {
    /// A row for every change, deletes too.
    OfChanges,
    /// A row for each that a commit left. This column has each change's time, and then the time at which its state ended.
    OfCommits { until: usize },
}

/// To apply: read `carried`, end the states of `ended`, and insert `carried` and `whole`.
pub struct Trail {
    pub whole: Columns,
    pub carried: Patches,
    /// Each key, with the time of its first change. Empty for `OfChanges`.
    pub ended: Columns,
    /// Rows that lack a cell and have no origin.
    pub orphans: usize,
}

struct State {
    image: Image,
    is_gone: bool,
    /// The key's next change.
    next: Option<At>,
}

/// The result holds `columns`.
pub fn trail(batches: &[Batch], key: &[usize], columns: &[usize], states: States) -> Result<Trail> {
    check_order(batches)?;
    let mut keys = Distinct::new(batches, key)?;
    // For each key, the index of its latest state.
    let (mut latest, mut all): (Vec<Option<usize>>, Vec<State>) = (Vec::new(), Vec::new());
    for (index, batch) in batches.iter().enumerate() {
        let (mut unchanged, mut old) = (batch.unchanged.iter().peekable(), None);
        for (row, &op) in batch.ops.iter().enumerate() {
            let (at, number) = ((index, row), keys.number((index, row)));
            latest.resize(keys.firsts.len(), None);
            if op == Op::Before {
                old = Some((number, at));
                continue;
            }
            let from = old.map_or(number, |(from, _)| from);
            let before = match latest[from].map(|state| &all[state]) {
                _ if op != Op::Update => Slot::Gone,
                None => Slot::Untouched,
                Some(State { is_gone: true, .. }) => Slot::Gone,
                Some(state) => Slot::Row(state.image.clone()),
            };
            let lacking = std::iter::from_fn(|| unchanged.next_if(|cell| cell.0 == row)).map(|cell| cell.1);
            let left = old.take().filter(|_| from != number);
            let left = left.map(|(from, at)| (from, Slot::Gone.updated(from, at, std::iter::empty()), true));
            for (number, image, is_gone) in
                left.into_iter().chain([(number, before.updated(from, at, lacking), op == Op::Delete)])
            {
                if let Some(earlier) = latest[number].replace(all.len()) {
                    all[earlier].next = Some(image.last);
                }
                all.push(State { image, is_gone, next: None });
            }
        }
    }

    let mut ended = Columns::default();
    if let States::OfCommits { until } = states {
        let commit = |(batch, row): At| (batches[batch].versions[row].generation, batches[batch].versions[row].commit);
        all.retain(|state| !state.is_gone && state.next.map(commit) != Some(commit(state.image.last)));
        all.iter_mut().for_each(|state| state.image.borrowed.extend(state.next.map(|next| (until, Some(next)))));
        ended = gather(batches, &[key, &[until]].concat(), &keys.firsts)?;
    }
    let (whole, mut carried): (Vec<_>, Vec<_>) = all.iter().partition(|state| state.image.has_all(columns));
    let orphans = carried.extract_if(.., |state| state.image.origin.is_none()).count();
    let [whole_images, carried_images] =
        [&whole, &carried].map(|states| states.iter().map(|state| &state.image).collect::<Vec<_>>());
    let mut trail = Trail {
        whole: gather_images(batches, columns, &whole_images)?,
        carried: gather_patches(batches, (&keys, key), columns, &carried_images)?,
        ended,
        orphans,
    };
    if let Some(place) = columns.iter().position(|&until| states == States::OfCommits { until }) {
        for (rows, states) in [(&mut trail.whole, whole), (&mut trail.carried.rows, carried)] {
            if let Some(until) = rows.arrays.get_mut(place) {
                *until = nullif(until, &BooleanArray::from_iter(states.iter().map(|state| state.next.is_none())))?;
            }
        }
    }
    Ok(trail)
}
