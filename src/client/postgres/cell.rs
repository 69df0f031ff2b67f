//! Decodes one value, in Postgres's binary or text form, into its column.

use crate::change::{BadValue, Column, ColumnBuilder, Kind, text};
use crate::client::postgres::numeric;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// A large value that the update didn't touch.
    Unchanged,
    Text(&'a [u8]),
    Binary(&'a [u8]),
}

/// How to read a column's binary form, planned once for the column.
#[derive(Clone, Copy, Debug)]
pub enum Binary {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal {
        scale: u8,
    },
    Numeric,
    Jsonb,
    AsIs,
    /// Only the server can read it, so it must come as text.
    Unknown,
}

impl Binary {
    pub fn of(column: &Column) -> Self {
        match column.kind {
            Kind::Bool => Self::Bool,
            Kind::Int16 => Self::Int16,
            Kind::Int32 | Kind::Date => Self::Int32,
            Kind::Int64 | Kind::Time | Kind::Duration | Kind::Timestamp | Kind::TimestampTz => Self::Int64,
            Kind::Float32 => Self::Float32,
            Kind::Float64 => Self::Float64,
            Kind::Decimal { scale, .. } => Self::Decimal { scale },
            Kind::Numeric => Self::Numeric,
            Kind::Json if column.declared.is_jsonb() => Self::Jsonb,
            Kind::Interval | Kind::Uuid | Kind::Bytes | Kind::Text | Kind::Json => Self::AsIs,
            Kind::List(_) | Kind::Other => Self::Unknown,
        }
    }

    /// For what `exact_output` selects.
    pub fn of_output(column: &Column) -> Self {
        if column.kind.is_printed() { Self::AsIs } else { Self::of(column) }
    }

    #[inline]
    pub fn push(self, cell: Cell<'_>, into: &mut ColumnBuilder) -> Result<(), BadValue> {
        let bytes = match cell {
            Cell::Binary(bytes) => bytes,
            Cell::Text(bytes) => return text::parse(bytes, into),
            Cell::Unchanged => return Err(BadValue),
            Cell::Null => {
                into.push_null();
                return Ok(());
            }
        };
        match self {
            Self::Bool => into.push(u8::from(exactly(bytes)? != [0])),
            Self::Int16 => into.push(i16::from_be_bytes(exactly(bytes)?)),
            Self::Int32 => into.push(i32::from_be_bytes(exactly(bytes)?)),
            Self::Int64 => into.push(i64::from_be_bytes(exactly(bytes)?)),
            // Postgres has one NaN, whatever its bits, and rows are compared by their bytes.
            Self::Float32 => {
                into.push(Some(f32::from_be_bytes(exactly(bytes)?)).filter(|value| !value.is_nan()).unwrap_or(f32::NAN))
            }
            Self::Float64 => {
                into.push(Some(f64::from_be_bytes(exactly(bytes)?)).filter(|value| !value.is_nan()).unwrap_or(f64::NAN))
            }
            Self::Decimal { scale } => into.push(numeric::read_decimal(bytes, scale)?),
            Self::Numeric => into.push_bytes(numeric::read_text(bytes)?.as_bytes())?,
            Self::Jsonb => into.push_bytes(bytes.strip_prefix(&[1]).ok_or(BadValue)?)?,
            Self::AsIs => into.push_bytes(bytes)?,
            Self::Unknown => return Err(BadValue),
        }
        Ok(())
    }
}

/// What to select for a value. `concat` prints as the log does, which a cast to text doesn't always.
pub fn exact_output(kind: &Kind, value: String) -> String {
    if kind.is_printed() { format!("CASE WHEN num_nulls({value}) = 0 THEN concat({value}) END") } else { value }
}

#[inline]
fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], BadValue> {
    bytes.try_into().map_err(|_| BadValue)
}

/// Reads the fields of a message, and fails where it is too short.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], BadValue> {
        self.0.split_off(..count).ok_or(BadValue)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, BadValue> {
        self.0.split_off_first().copied().ok_or(BadValue)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, BadValue> {
        Ok(u16::from_be_bytes(exactly(self.bytes(2)?)?))
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, BadValue> {
        Ok(u32::from_be_bytes(exactly(self.bytes(4)?)?))
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, BadValue> {
        Ok(u64::from_be_bytes(exactly(self.bytes(8)?)?))
    }

    /// Text that ends in a zero byte.
    pub fn text(&mut self) -> Result<&'a str, BadValue> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).map_err(|_| BadValue)?;
        self.bytes(text.count_bytes() + 1)?;
        text.to_str().map_err(|_| BadValue)
    }
}
