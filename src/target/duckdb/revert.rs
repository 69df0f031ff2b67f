//! Recasts the Arrow columns that DuckDB gives as the engine's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Int32Type, Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef};

use crate::change::calendar::{DAYS_1970_TO_2000, MICROS_1970_TO_2000};
use crate::change::{BadValue, ColumnBuilder, ColumnView, Interval, Kind, text};

pub fn revert(kind: &Kind, array: &ArrayRef) -> Result<ArrayRef, BadValue> {
    let mut cells = ColumnBuilder::new(kind.clone());
    match kind {
        Kind::Date => {
            let shift = |days| match days {
                i32::MAX => Ok(i32::MAX),
                _ if days == -i32::MAX => Ok(i32::MIN),
                _ => days.checked_sub(DAYS_1970_TO_2000).ok_or(BadValue),
            };
            return Ok(Arc::new(
                array.as_primitive_opt::<Date32Type>().ok_or(BadValue)?.try_unary::<_, Int32Type, _>(shift)?,
            ));
        }
        Kind::Time => {
            return Ok(Arc::new(
                array.as_primitive_opt::<Time64MicrosecondType>().ok_or(BadValue)?.reinterpret_cast::<Int64Type>(),
            ));
        }
        Kind::Timestamp | Kind::TimestampTz => {
            let shift = |micros| match micros {
                i64::MAX => Ok(i64::MAX),
                _ if micros == -i64::MAX => Ok(i64::MIN),
                _ => micros.checked_sub(MICROS_1970_TO_2000).ok_or(BadValue),
            };
            let times = array.as_primitive_opt::<TimestampMicrosecondType>().ok_or(BadValue)?;
            return Ok(Arc::new(times.try_unary::<_, Int64Type, _>(shift)?));
        }
        Kind::Interval => {
            for interval in array.as_primitive_opt::<IntervalMonthDayNanoType>().ok_or(BadValue)? {
                match interval {
                    Some(read) => cells.push_bytes(
                        &Interval { micros: read.nanoseconds / 1000, days: read.days, months: read.months }.to_bytes(),
                    )?,
                    None => cells.push_null(),
                }
            }
        }
        Kind::Uuid => {
            for uuid in array.as_string_opt::<i32>().ok_or(BadValue)? {
                match uuid {
                    Some(uuid) => text::parse(uuid.as_bytes(), &mut cells)?,
                    None => cells.push_null(),
                }
            }
        }
        Kind::List(element) => list(element, array, &mut cells)?,
        _ if cells.finish().is_ok_and(|expected| expected.data_type() == array.data_type()) => return Ok(array.clone()),
        _ => return Err(BadValue),
    }
    cells.finish().map_err(|_| BadValue)
}

fn list(element: &Kind, array: &ArrayRef, into: &mut ColumnBuilder) -> Result<(), BadValue> {
    let lists = array.as_list_opt::<i32>().ok_or(BadValue)?;
    let elements = revert(element, lists.values())?;
    let view = ColumnView::new(&elements).map_err(|_| BadValue)?;
    for (row, ends) in lists.value_offsets().windows(2).enumerate() {
        if lists.is_null(row) {
            into.push_null();
            continue;
        }
        let mut printed = String::from("{");
        for index in ends[0]..ends[1] {
            printed.extend((index > ends[0]).then_some(','));
            text::push_element(
                view.get(index as usize).map(|cell| text::printed(element, cell)).as_deref(),
                &mut printed,
            );
        }
        printed.push('}');
        into.push_bytes(printed.as_bytes())?;
    }
    Ok(())
}
