//! Turns a table's changes into those of the rows that pass a filter.

use arrow_array::BooleanArray;
use arrow_select::nullif::nullif;

use super::expression::Expression;
use crate::change::{Batch, Op};
use crate::error::{Error, Result};

pub fn apply(filter: &Expression, mut batch: Batch) -> Result<Batch> {
    let (is_bag, mut evaluator) = (batch.schema.key.is_empty(), filter.over(&batch)?);
    // Nothing where the log may have left the old row's cells out.
    let mut passes = |row: usize| -> Result<Option<bool>> {
        if !is_bag && !batch.ops[row].is_stored() && evaluator.has_null(row) {
            return Ok(None);
        }
        if batch.lacking(row).any(|column| filter.inputs().any(|input| input == column)) {
            return Err(lacks_cells(filter));
        }
        let value = evaluator.value(row)?;
        let truth = value.as_bool().ok().or(value.is_unit().then_some(false));
        truth.map(Some).ok_or_else(|| filter.failure("is neither true nor false"))
    };
    // Each row that stays, with its operation, and whether its cells may be shown.
    let (mut kept, mut before): (Vec<(usize, Op, bool)>, _) = (Vec::new(), None);
    for (row, &op) in batch.ops.iter().enumerate() {
        let verdict = passes(row)?;
        if op == Op::Before {
            before = Some((row, verdict));
            continue;
        }
        let is_in = verdict == Some(true);
        match (op, before.take()) {
            (Op::Update, Some((_, Some(false)))) if is_in && batch.lacking(row).next().is_some() => {
                return Err(lacks_cells(filter));
            }
            (Op::Update, Some((_, Some(false)))) => kept.extend(is_in.then_some((row, Op::Insert, true))),
            (Op::Update, Some((old, was))) if is_in => kept.extend([(old, Op::Before, was.is_some()), (row, op, true)]),
            (Op::Update, Some((old, was))) => kept.push((old, Op::Delete, was.is_some())),
            (Op::Update, None) if !is_in => kept.push((row, Op::Delete, false)),
            _ if verdict == Some(false) => {}
            _ => kept.push((row, op, is_in)),
        }
    }
    drop(evaluator);
    batch = batch.select(&kept.iter().map(|row| row.0).collect::<Vec<_>>())?;
    batch.ops = kept.iter().map(|row| row.1).collect();
    batch.unchanged.retain(|cell| kept[cell.0].1 == Op::Update);
    if kept.iter().any(|row| !row.2) {
        let hidden = BooleanArray::from_iter(kept.iter().map(|row| !row.2));
        for (_, column) in batch.columns.iter_mut().enumerate().filter(|(index, _)| !batch.schema.key.contains(index)) {
            *column = nullif(column, &hidden)?;
        }
    }
    Ok(batch)
}

pub fn lacks_cells(expression: &Expression) -> Error {
    Error::stop(
        format!("an update lacks a large value that {:?} needs", expression.text),
        "transform the table in the pipeline that reads its database, or give it REPLICA IDENTITY FULL and resync it there",
    )
}
