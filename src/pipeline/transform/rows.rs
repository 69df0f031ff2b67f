//! Carries out a reshaping on a batch.

use arrow_array::ArrayRef;
use rhai::Dynamic;

use super::expression::Expression;
use super::filter::{self, lacks_cells};
use super::plan::{Making, Reshaping};
use crate::change::{Batch, ColumnBuilder, Kind, cast, text};
use crate::error::{Error, Fault, Result};

impl Reshaping {
    pub fn apply(&self, batch: Batch) -> Result<Batch> {
        let batch = self.filters.iter().try_fold(batch, |batch, expression| filter::apply(expression, batch))?;
        let (mut columns, mut unchanged) = (Vec::new(), Vec::new());
        for (index, (making, column)) in self.makings.iter().zip(&self.schema.columns).enumerate() {
            // An old row matters only as far as it says which row is meant.
            let is_matched = self.schema.key.is_empty() || self.schema.key.contains(&index);
            let counts = |row: usize| is_matched || batch.ops[row].is_stored();
            let lacking =
                |source: usize| batch.unchanged.iter().filter(move |cell| cell.1 == source).map(|cell| cell.0);
            let (array, left_out): (_, Vec<_>) = match making {
                Making::Masked(source, masker) => (
                    masker.apply(&batch.schema.columns[*source].kind, &batch.columns[*source])?,
                    lacking(*source).collect(),
                ),
                Making::Taken(source) => {
                    let (array, changed) =
                        cast(&batch.schema.columns[*source].kind, &column.kind, &batch.columns[*source])?;
                    if changed.into_iter().any(counts) {
                        let cause = format!("column {} has a value that the cast would change", column.name);
                        let remedy = "cast it to a type that holds it, which copies the table again; nothing was lost";
                        return Err(Error::stop(cause, remedy).with_fault(Fault::Unfit));
                    }
                    (array, lacking(*source).collect())
                }
                Making::Computed(expression) => compute(expression, &column.kind, &batch, counts)?,
            };
            columns.push(array);
            unchanged.extend(left_out.into_iter().map(|row| (row, index)));
        }
        unchanged.sort_unstable();
        Ok(Batch { schema: self.schema.clone(), columns, unchanged, ..batch })
    }
}

/// Also gives the rows in which it is unchanged, as all that it is made from is.
fn compute(
    expression: &Expression,
    kind: &Kind,
    batch: &Batch,
    counts: impl Fn(usize) -> bool,
) -> Result<(ArrayRef, Vec<usize>)> {
    // A cast checks what parsing doesn't: a decimal's range, and that JSON is well-formed.
    let parsed = match kind {
        Kind::Decimal { .. } => Kind::Numeric,
        Kind::Json => Kind::Text,
        other => other.clone(),
    };
    let misfit = || expression.failure("gives a value that its column's type can't hold exactly");
    let (mut evaluator, mut cells, mut unchanged) =
        (expression.over(batch)?, ColumnBuilder::new(parsed.clone()), Vec::new());
    for row in 0..batch.ops.len() {
        let value = match batch.lacking(row).filter(|&column| expression.inputs().any(|input| input == column)).count()
        {
            0 if counts(row) => evaluator.value(row)?,
            0 => Dynamic::UNIT,
            count if count < expression.inputs().count() => return Err(lacks_cells(expression)),
            _ => {
                unchanged.push(row);
                Dynamic::UNIT
            }
        };
        match printed(&value, &parsed) {
            _ if value.is_unit() => cells.push_null(),
            Some(printed) => text::parse(printed.as_bytes(), &mut cells).map_err(|_| misfit())?,
            None => return Err(misfit()),
        }
    }
    let (array, changed) = cast(&parsed, kind, &cells.finish()?)?;
    if changed.is_empty() { Ok((array, unchanged)) } else { Err(misfit()) }
}

/// The value in the text form of a kind.
fn printed(value: &Dynamic, kind: &Kind) -> Option<String> {
    match (value.as_bool(), value.as_float(), value.as_decimal()) {
        (Ok(truth), ..) if *kind == Kind::Bool => Some(if truth { "t" } else { "f" }.to_owned()),
        (_, Ok(number), _) if number.is_finite() || *kind != Kind::Numeric => Some(number.to_string()),
        (.., Ok(number)) if kind.width().is_some() => Some(number.normalize().to_string()),
        _ if value.is_int() || value.is_decimal() => Some(value.to_string()),
        _ if *kind != Kind::Numeric && (value.is_string() || value.is_char() || value.is_bool()) => {
            Some(value.to_string())
        }
        _ => None,
    }
}
