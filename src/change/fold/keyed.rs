//! Folds changes by key, column by column.
//!
//! Keeping only a key's last change would lose a large value that an earlier change carried and
//! the last one left out. So each key ends as an `Image`.

use super::image::{Patches, Slot, gather_images, gather_patches};
use super::{Columns, Distinct, check_order, gather};
use crate::change::{Batch, Op};
use crate::error::Result;

/// What the target holds before the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prior {
    /// What the source held, so the key of an insert is free.
    Exact,
    Unknown,
}

/// Which updated rows must be read at the target, deleted and inserted again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carry {
    /// Those that lack a cell and have a new key.
    Moved,
    /// Those that lack a cell, because an update in place could trip a constraint.
    Incomplete,
    /// All, because the target has columns of its own.
    Updated,
}

/// How a whole row takes the place of the one that has its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whole {
    AfterRemoval,
    Overwrites,
}

/// To apply: read `carried`, delete `removed`, update `patched`, and insert `carried` and `whole`.
pub struct Folded {
    pub removed: Columns,
    pub whole: Columns,
    pub patched: Patches,
    pub carried: Patches,
    /// Rows that lack a cell and have no origin. Only changes that overlap a copy give these.
    pub orphans: usize,
    /// Where deletes leave their rows: the origins of the other rows that need one.
    pub needed: Columns,
}

/// What a delete leaves of its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remains {
    Nothing,
    /// The row, with this column as the delete has it.
    Flagged(usize),
}

/// How the changes meet the target's table.
#[derive(Clone, Copy)]
pub struct Landing {
    pub prior: Prior,
    pub carry: Carry,
    pub whole: Whole,
    pub remains: Remains,
}

/// The result holds `columns`, and the key where it says keys.
pub fn fold_keyed(batches: &[Batch], key: &[usize], columns: &[usize], landing: Landing) -> Result<Folded> {
    let Landing { prior, carry, whole: landing, remains } = landing;
    let deleted = |before: Slot, number, at| match remains {
        Remains::Nothing => Slot::Gone,
        Remains::Flagged(flag) => {
            let kept = columns.iter().copied().filter(|column| *column != flag && !key.contains(column));
            Slot::Row(before.updated(number, at, kept))
        }
    };
    check_order(batches)?;
    let mut keys = Distinct::new(batches, key)?;
    // For each key: whether the target may hold it, and what has become of it.
    let mut slots: Vec<(bool, Slot)> = Vec::new();
    for (index, batch) in batches.iter().enumerate() {
        let mut unchanged = batch.unchanged.iter().peekable();
        let mut old_key = None;
        for (row, &op) in batch.ops.iter().enumerate() {
            let last = (index, row);
            let number = keys.number(last);
            if number == slots.len() {
                let is_new = op == Op::Insert || old_key.is_some();
                slots.push((prior == Prior::Unknown || !is_new, Slot::Untouched));
            }
            let lacking = std::iter::from_fn(|| unchanged.next_if(|cell| cell.0 == row)).map(|cell| cell.1);
            slots[number].1 = match op {
                Op::Before => {
                    old_key = Some((number, last));
                    continue;
                }
                Op::Delete => deleted(std::mem::replace(&mut slots[number].1, Slot::Gone), number, last),
                Op::Read | Op::Insert => Slot::Row(Slot::Gone.updated(number, last, lacking)),
                Op::Update => {
                    let (from, left_at) = old_key.take().unwrap_or((number, last));
                    let before = std::mem::replace(&mut slots[from].1, Slot::Gone);
                    if from != number {
                        slots[from].1 = deleted(before.clone(), from, left_at);
                    }
                    Slot::Row(before.updated(from, last, lacking))
                }
            };
        }
    }

    let (mut removed, mut whole, mut patched, mut carried) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut orphans, mut needed) = (0, Vec::new());
    let is_number = batches.first().is_some_and(|batch| batch.columns[key[0]].data_type().is_numeric());
    for number in keys.in_index_order(is_number) {
        let (held, slot) = &slots[number];
        if let Slot::Row(image) = slot {
            let is_deleted = !batches[image.last.0].ops[image.last.1].is_stored();
            let complete = image.has_all(columns);
            if remains != Remains::Nothing && !is_deleted && !complete {
                needed.extend(image.origin.map(|origin| keys.firsts[origin]));
            }
            match image.origin {
                origin if complete && (origin.is_none() || carry != Carry::Updated) => {
                    whole.push(image);
                    if landing == Whole::Overwrites {
                        continue;
                    }
                }
                None => orphans += usize::from(!is_deleted),
                Some(origin) if origin == number && carry == Carry::Moved => {
                    patched.push(image);
                    continue;
                }
                Some(_) => carried.push(image),
            }
        }
        if *held {
            removed.push(keys.firsts[number]);
        }
    }
    let patches = |images| gather_patches(batches, (&keys, key), columns, images);
    Ok(Folded {
        removed: gather(batches, key, &removed)?,
        whole: gather_images(batches, columns, &whole)?,
        patched: patches(&patched)?,
        carried: patches(&carried)?,
        orphans,
        needed: gather(batches, key, &needed)?,
    })
}
