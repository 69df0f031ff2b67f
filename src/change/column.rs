//! Writes and reads the Arrow column of any `Kind`, with no allocation per cell.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array, Float64Array,
    Int16Array, Int32Array, Int64Array, StringArray, downcast_primitive_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, MutableBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};

use super::Kind;

/// No decimal of 38 digits reaches this.
pub const DECIMAL_NAN: i128 = i128::MAX;

/// Bytes that are not a value of their column's kind.
#[derive(Debug, PartialEq, Eq)]
pub struct BadValue;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub micros: i64,
    pub days: i32,
    pub months: i32,
}

impl Interval {
    pub const INFINITY: Self = Self { micros: i64::MAX, days: i32::MAX, months: i32::MAX };
    pub const NEG_INFINITY: Self = Self { micros: i64::MIN, days: i32::MIN, months: i32::MIN };

    /// The three fields in order, big-endian.
    pub fn to_bytes(self) -> [u8; 16] {
        let (micros, days, months) = (self.micros as u64, self.days as u32, self.months as u32);
        (u128::from(micros) << 64 | u128::from(days) << 32 | u128::from(months)).to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_be_bytes(bytes);
        Self { micros: (bits >> 64) as i64, days: (bits >> 32) as i32, months: bits as i32 }
    }
}

/// The caller pushes what the kind holds: see `Kind`.
pub struct ColumnBuilder {
    kind: Kind,
    width: Option<usize>,
    values: MutableBuffer,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl ColumnBuilder {
    pub fn new(kind: Kind) -> Self {
        Self {
            width: kind.width(),
            kind,
            values: MutableBuffer::new(0),
            offsets: vec![0],
            nulls: NullBufferBuilder::new(0),
        }
    }

    /// An empty column with room for about as much as this one holds.
    pub fn successor(&self) -> Self {
        let mut next = Self::new(self.kind.clone());
        next.values.reserve(self.values.len() + self.values.len() / 8);
        next.offsets.reserve(self.offsets.len() + self.offsets.len() / 8);
        next
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.values.len() + size_of_val(&self.offsets[1..])
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    #[inline]
    pub fn push_null(&mut self) {
        match self.width {
            Some(width) => self.values.extend_zeros(width),
            None => self.offsets.push(self.offsets.last().copied().unwrap_or(0)),
        }
        self.nulls.append_null();
    }

    #[inline]
    pub fn push<T: ArrowNativeType>(&mut self, value: T) {
        debug_assert_eq!(self.width, Some(size_of::<T>()));
        self.values.push(value);
        self.nulls.append_non_null();
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<(), BadValue> {
        match self.width {
            Some(width) if width != bytes.len() => return Err(BadValue),
            Some(_) => {}
            None => self.offsets.push(i32::try_from(self.values.len() + bytes.len()).map_err(|_| BadValue)?),
        }
        self.values.extend_from_slice(bytes);
        self.nulls.append_non_null();
        Ok(())
    }

    /// Fails on text that is not UTF-8.
    pub fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        let nulls = self.nulls.finish();
        let values = self.values;
        let offsets = || OffsetBuffer::new(self.offsets.into());
        Ok(match self.kind {
            Kind::Bool => Arc::new(BooleanArray::new(values.iter().map(|&byte| byte != 0).collect(), nulls)),
            Kind::Int16 => Arc::new(Int16Array::try_new(values.into(), nulls)?),
            Kind::Int32 | Kind::Date => Arc::new(Int32Array::try_new(values.into(), nulls)?),
            Kind::Int64 | Kind::Time | Kind::Duration | Kind::Timestamp | Kind::TimestampTz => {
                Arc::new(Int64Array::try_new(values.into(), nulls)?)
            }
            Kind::Float32 => Arc::new(Float32Array::try_new(values.into(), nulls)?),
            Kind::Float64 => Arc::new(Float64Array::try_new(values.into(), nulls)?),
            Kind::Decimal { precision, scale } => Arc::new(
                Decimal128Array::try_new(values.into(), nulls)?.with_precision_and_scale(precision, scale as i8)?,
            ),
            Kind::Interval | Kind::Uuid => Arc::new(FixedSizeBinaryArray::try_new(16, values.into(), nulls)?),
            Kind::Bytes => Arc::new(BinaryArray::try_new(offsets(), values.into(), nulls)?),
            Kind::Numeric | Kind::Text | Kind::Json | Kind::List(_) | Kind::Other => {
                Arc::new(StringArray::try_new(offsets(), values.into(), nulls)?)
            }
        })
    }
}

/// Reads each cell of a column as the bytes that were pushed.
pub struct ColumnView<'a> {
    nulls: Option<&'a NullBuffer>,
    layout: Layout<'a>,
}

enum Layout<'a> {
    Bits(&'a BooleanBuffer),
    Fixed { values: &'a [u8], width: usize },
    Varying { values: &'a [u8], offsets: &'a [i32] },
}

impl<'a> ColumnView<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self, ArrowError> {
        let layout = downcast_primitive_array!(
            array => Layout::Fixed {
                values: array.values().inner().as_slice(),
                width: array.data_type().primitive_width().unwrap_or(0),
            },
            DataType::Boolean => Layout::Bits(array.as_boolean().values()),
            DataType::FixedSizeBinary(width) => Layout::Fixed {
                values: array.as_fixed_size_binary().value_data(),
                width: *width as usize,
            },
            DataType::Utf8 => {
                let text = array.as_string::<i32>();
                Layout::Varying { values: text.value_data(), offsets: text.value_offsets() }
            }
            DataType::Binary => {
                let bytes = array.as_binary::<i32>();
                Layout::Varying { values: bytes.value_data(), offsets: bytes.value_offsets() }
            }
            other => return Err(ArrowError::InvalidArgumentError(format!("no column kind is stored as {other}"))),
        );
        Ok(Self { nulls: array.nulls(), layout })
    }

    pub fn all(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<Self>, ArrowError> {
        arrays.into_iter().map(|array| Self::new(array)).collect()
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&'a [u8]> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        Some(match self.layout {
            Layout::Bits(bits) if bits.value(row) => &[1],
            Layout::Bits(_) => &[0],
            Layout::Fixed { values, width } => &values[row * width..][..width],
            Layout::Varying { values, offsets } => &values[offsets[row] as usize..offsets[row + 1] as usize],
        })
    }
}

/// A cell from the view of a column whose kind is `N` bytes wide.
#[inline]
pub fn fixed<const N: usize>(cell: &[u8]) -> [u8; N] {
    cell.try_into().expect("a column is as wide as its kind")
}
