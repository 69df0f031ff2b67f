//! Recasts the engine's columns as the Arrow types that DuckDB reads.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNano, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, IntervalMonthDayNanoArray, ListArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;

use crate::change::calendar::{DAYS_1970_TO_2000, MICROS_1970_TO_2000};
use crate::change::{BadValue, ColumnBuilder, Interval, Kind, fixed, text};
use crate::error::{Error, Result};
use crate::sql::list as joined;
use crate::target::merger::Rows;

const MOST_LISTED_ROWS: usize = 2048;

/// A query that gives the rows, if they are few and only integers. It costs less than a temporary table.
pub fn listed(rows: &Rows<'_>) -> Option<String> {
    let [part] = &rows.parts[..] else { return None };
    if part.len > MOST_LISTED_ROWS || part.arrays.iter().any(|array| array.null_count() > 0) {
        return None;
    }
    let columns = part.arrays.iter().zip(&rows.columns).enumerate().map(|(index, (array, column))| {
        let numbers = match column.kind {
            Kind::Int16 => joined(array.as_primitive::<Int16Type>().values().iter().map(i16::to_string)),
            Kind::Int32 => joined(array.as_primitive::<Int32Type>().values().iter().map(i32::to_string)),
            Kind::Int64 => joined(array.as_primitive::<Int64Type>().values().iter().map(i64::to_string)),
            _ => return None,
        };
        Some(format!("unnest(CAST('[{numbers}]' AS BIGINT[])) AS c{index}"))
    });
    Some(format!("SELECT {}", columns.collect::<Option<Vec<_>>>()?.join(", ")))
}

pub fn record_batches(rows: &Rows<'_>, name: impl Fn(usize) -> String) -> Result<Vec<RecordBatch>> {
    let batch = |arrays: &[ArrayRef]| {
        let columns = arrays.iter().zip(&rows.columns).enumerate().map(|(index, (array, column))| {
            let array = convert(&column.kind, array).map_err(|BadValue| {
                Error::unexpected(format!("column {} has a value past DuckDB's limits", column.name))
            })?;
            Ok((name(index), array, true))
        });
        Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
    };
    rows.parts.iter().map(|part| batch(&part.arrays)).collect()
}

fn convert(kind: &Kind, array: &ArrayRef) -> Result<ArrayRef, BadValue> {
    Ok(match kind {
        Kind::Date => Arc::new(array.as_primitive::<Int32Type>().try_unary::<_, Date32Type, _>(|days| match days {
            i32::MAX => Ok(i32::MAX),
            i32::MIN => Ok(-i32::MAX),
            _ => days.checked_add(DAYS_1970_TO_2000).ok_or(BadValue),
        })?),
        Kind::Time => Arc::new(array.as_primitive::<Int64Type>().reinterpret_cast::<Time64MicrosecondType>()),
        Kind::Timestamp | Kind::TimestampTz => {
            let shift = |micros| match micros {
                i64::MAX => Ok(i64::MAX),
                i64::MIN => Ok(-i64::MAX),
                _ => micros.checked_add(MICROS_1970_TO_2000).ok_or(BadValue),
            };
            let shifted = array.as_primitive::<Int64Type>().try_unary::<_, TimestampMicrosecondType, _>(shift)?;
            Arc::new(shifted.with_timezone_opt((*kind == Kind::TimestampTz).then_some("UTC")))
        }
        Kind::Interval => {
            let interval = |cell: &[u8]| {
                let Interval { micros, days, months } = Interval::from_bytes(fixed(cell));
                Ok(IntervalMonthDayNano::new(months, days, micros.checked_mul(1000).ok_or(BadValue)?))
            };
            let intervals = array.as_fixed_size_binary().iter().map(|cell| cell.map(interval).transpose());
            Arc::new(intervals.collect::<Result<IntervalMonthDayNanoArray, BadValue>>()?)
        }
        Kind::List(element) => list(element, array)?,
        _ => array.clone(),
    })
}

fn list(element: &Kind, array: &ArrayRef) -> Result<ArrayRef, BadValue> {
    let mut elements = ColumnBuilder::new(element.clone());
    let mut lengths = Vec::with_capacity(array.len());
    for cell in array.as_string::<i32>() {
        let mut length = 0;
        text::elements(cell.unwrap_or("{}").as_bytes(), |text| {
            length += 1;
            match text {
                Some(text) => text::parse(text, &mut elements)?,
                None => elements.push_null(),
            }
            Ok(())
        })?;
        lengths.push(length);
    }
    let elements = convert(element, &elements.finish().map_err(|_| BadValue)?)?;
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), elements, array.nulls().cloned())))
}
