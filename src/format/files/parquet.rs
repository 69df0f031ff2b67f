//! Parquet, column by column. What its common readers have no type for is text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{self, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{Compression, FileWriter, Out, Shape, ZSTD_LEVEL};
use crate::change::calendar::{DAY, DAYS_1970_TO_2000, MICROS_1970_TO_2000, OddDate};
use crate::change::fold::Columns;
use crate::change::{Column, ColumnBuilder, DECIMAL_NAN, Kind, text};
use crate::client::temporary;
use crate::error::{Error, Result};
use crate::format::Malformed;

/// A row group is in memory until it ends.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// A column whose values hardly repeat gives up its dictionary at this size, and hashes no more in its row group.
const DICTIONARY_BYTES: usize = 64 << 10;

struct Writer {
    shape: Arc<Shape>,
    schema: SchemaRef,
    file: ArrowWriter<Out>,
}

pub fn open(shape: &Arc<Shape>, compression: Compression, out: Out) -> Result<Box<dyn FileWriter>> {
    let mut properties = WriterProperties::builder()
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_compression(match compression {
            Compression::None => basic::Compression::UNCOMPRESSED,
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Gzip => basic::Compression::GZIP(GzipLevel::default()),
            Compression::Zstd => basic::Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL).map_err(failed)?),
        });
    let mut fields = Vec::new();
    for Column { name, kind, .. } in &shape.written.columns {
        // Nobody asks for a range of these.
        if matches!(kind, Kind::Bytes | Kind::Json | Kind::List(_) | Kind::Numeric) {
            properties = properties.set_column_statistics_enabled(name.as_str().into(), EnabledStatistics::None);
        }
        let empty = stored(kind, &ColumnBuilder::new(kind.clone()).finish()?)?;
        fields.push(Field::new(name, empty.data_type().clone(), true));
    }
    let schema = Arc::new(Schema::new(fields));
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let file = ArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(failed)?;
    Ok(Box::new(Writer { shape: shape.clone(), schema, file }))
}

impl FileWriter for Writer {
    fn write(&mut self, rows: &Columns) -> Result<()> {
        let column = |(Column { name, kind, .. }, array): (&Column, &ArrayRef)| match misfit(kind, array) {
            Some(what) => Err(self.shape.unfit(
                Malformed(format!("its column {name} has {what}, which Parquet's {} can't hold", type_name(kind))),
                self.shape.as_text(name),
            )),
            None => stored(kind, array),
        };
        let arrays = self.shape.written.columns.iter().zip(&rows.arrays).map(column).collect::<Result<_>>()?;
        self.file.write(&RecordBatch::try_new(self.schema.clone(), arrays)?).map_err(failed)?;
        if self.buffered() >= ROW_GROUP_BYTES || self.file.memory_size() >= 2 * ROW_GROUP_BYTES {
            self.spill()
        } else {
            Ok(())
        }
    }

    fn buffered(&self) -> usize {
        self.file.in_progress_size()
    }

    fn spill(&mut self) -> Result<()> {
        self.file.flush().map_err(failed)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.close().map(drop).map_err(failed)
    }
}

fn failed(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => temporary::unusable_now(cause),
        other => Error::unexpected(other),
    }
}

/// Says what a column has that its type in Parquet can't hold.
fn misfit(kind: &Kind, array: &ArrayRef) -> Option<&'static str> {
    fn any<T: ArrowPrimitiveType>(array: &ArrayRef, is_unfit: impl Fn(T::Native) -> bool) -> bool {
        array.as_primitive::<T>().iter().flatten().any(is_unfit)
    }
    const NO_DATE: &str = "an infinite, zero or invalid date, or one that is too late";
    match kind {
        Kind::Decimal { .. } => any::<Decimal128Type>(array, |units| units == DECIMAL_NAN).then_some("NaN"),
        Kind::Time => any::<Int64Type>(array, |micros| micros >= DAY).then_some("the time 24:00:00"),
        Kind::Date => any::<Int32Type>(array, |days| {
            days == i32::MIN || days >= i32::MAX - DAYS_1970_TO_2000 || OddDate::of_date(days).is_some()
        })
        .then_some(NO_DATE),
        Kind::Timestamp | Kind::TimestampTz => any::<Int64Type>(array, |micros| {
            micros == i64::MIN || micros >= i64::MAX - MICROS_1970_TO_2000 || OddDate::of_timestamp(micros).is_some()
        })
        .then_some(NO_DATE),
        _ => None,
    }
}

fn stored(kind: &Kind, array: &ArrayRef) -> Result<ArrayRef> {
    match kind {
        Kind::Duration | Kind::Interval | Kind::Uuid => text::render_column(kind, array),
        _ => Ok(typed(kind, array)),
    }
}

/// With Arrow's own types for dates and times, which must be within their range.
pub fn typed(kind: &Kind, array: &ArrayRef) -> ArrayRef {
    match kind {
        Kind::Date => Arc::new(
            array.as_primitive::<Int32Type>().unary::<_, Date32Type>(|days| days.wrapping_add(DAYS_1970_TO_2000)),
        ),
        Kind::Time => Arc::new(array.as_primitive::<Int64Type>().reinterpret_cast::<Time64MicrosecondType>()),
        Kind::Timestamp | Kind::TimestampTz => {
            let shift = |micros: i64| micros.wrapping_add(MICROS_1970_TO_2000);
            let times = array.as_primitive::<Int64Type>().unary::<_, TimestampMicrosecondType>(shift);
            Arc::new(times.with_timezone_opt((*kind == Kind::TimestampTz).then_some("UTC")))
        }
        _ => array.clone(),
    }
}

pub fn type_name(kind: &Kind) -> String {
    match kind {
        Kind::Decimal { precision, scale } => return format!("DECIMAL({precision},{scale})"),
        Kind::Bool => "BOOLEAN",
        Kind::Int16 => "INT(16)",
        Kind::Int32 => "INT32",
        Kind::Int64 => "INT64",
        Kind::Float32 => "FLOAT",
        Kind::Float64 => "DOUBLE",
        Kind::Date => "DATE",
        Kind::Time => "TIME",
        Kind::Timestamp => "TIMESTAMP",
        Kind::TimestampTz => "TIMESTAMP in UTC",
        Kind::Bytes => "BYTE_ARRAY",
        _ => "STRING",
    }
    .to_owned()
}
