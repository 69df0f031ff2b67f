//! A row as some changes have left it: each cell from the last change that had it, or else from the row
//! as the target holds it now, under the key that the row had before the run: its origin.

use super::{At, Columns, Distinct, gather, gather_column};
use crate::change::Batch;
use crate::error::Result;

/// Rows that take something from their origin.
#[derive(Default)]
pub struct Patches {
    pub rows: Columns,
    pub origins: Columns,
    /// For each row, a character per column: `1` where the cell comes from the origin, else `0`.
    pub masks: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Image {
    pub last: At,
    /// The number of the key that the row had before the run.
    pub origin: Option<usize>,
    /// The columns that `last` lacks, each with the change that has it, if any does.
    pub borrowed: Vec<(usize, Option<At>)>,
}

#[derive(Clone)]
pub(super) enum Slot {
    /// As the target holds it.
    Untouched,
    Gone,
    Row(Image),
}

impl Slot {
    /// Takes the number of its key, and a change that lacks some columns.
    pub fn updated(self, number: usize, last: At, lacking: impl Iterator<Item = usize>) -> Image {
        let (origin, earlier) = match self {
            Self::Untouched => (Some(number), None),
            Self::Gone => (None, None),
            Self::Row(image) => (image.origin, Some(image)),
        };
        let borrowed = lacking.map(|column| (column, earlier.as_ref().and_then(|image| image.cell(column))));
        Image { last, origin, borrowed: borrowed.collect() }
    }
}

impl Image {
    fn cell(&self, column: usize) -> Option<At> {
        self.borrowed.iter().find(|cell| cell.0 == column).map_or(Some(self.last), |cell| cell.1)
    }

    pub fn has_all(&self, columns: &[usize]) -> bool {
        self.borrowed.iter().all(|(column, from)| from.is_some() || !columns.contains(column))
    }

    fn mask(&self, columns: &[usize]) -> String {
        columns.iter().map(|&column| if self.cell(column).is_none() { '1' } else { '0' }).collect()
    }
}

pub(super) fn gather_images(batches: &[Batch], columns: &[usize], images: &[&Image]) -> Result<Columns> {
    if images.iter().all(|image| image.borrowed.is_empty()) {
        return gather(batches, columns, &images.iter().map(|image| image.last).collect::<Vec<_>>());
    }
    let column = |&column: &usize| {
        let rows: Vec<At> = images.iter().map(|image| image.cell(column).unwrap_or(image.last)).collect();
        gather_column(batches, column, &rows)
    };
    Ok(Columns { arrays: columns.iter().map(column).collect::<Result<_>>()?, len: images.len() })
}

pub(super) fn gather_patches(
    batches: &[Batch],
    (keys, key): (&Distinct<'_>, &[usize]),
    columns: &[usize],
    images: &[&Image],
) -> Result<Patches> {
    let origins: Vec<At> = images.iter().filter_map(|image| Some(keys.firsts[image.origin?])).collect();
    Ok(Patches {
        rows: gather_images(batches, columns, images)?,
        origins: gather(batches, key, &origins)?,
        masks: images.iter().map(|image| image.mask(columns)).collect(),
    })
}
