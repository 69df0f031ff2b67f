//! Gives a column's pages, unless they ask for too much memory. The crate allocates whatever a page's header says.

use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parquet::basic::{Compression, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use prost::encoding::decode_varint;

use super::damaged;
use crate::format::Malformed;
use crate::queue::input::Input;

const MOST_PAGE_BYTES: u64 = 256 << 20;
/// Of the pages that one row lies in.
const MOST_HELD_BYTES: u64 = 1 << 30;
/// Thrift's mark of a number that is the next field of its struct.
const NEXT_NUMBER: u8 = 0x15;

/// What the columns of a row group hold together.
#[derive(Default)]
pub struct Meter {
    row: AtomicU64,
    bytes: AtomicU64,
}

impl Meter {
    pub fn start_row(&self) {
        self.row.fetch_add(1, Relaxed);
    }
}

pub struct Pages {
    reader: SerializedPageReader<Chunks>,
    meter: Arc<Meter>,
    value_bytes: u64,
    /// Then one row may have all the values of a page.
    is_repeated: bool,
    /// The last row that needed a page, and the bytes of its data pages.
    held: (u64, u64),
}

impl Pages {
    pub fn new(input: Arc<Input>, chunk: &ColumnChunkMetaData, meter: Arc<Meter>) -> Result<Self, Malformed> {
        if matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZO) {
            return Err("its Parquet codec is none of Snappy, gzip, zstd and LZ4".into());
        }
        let value_bytes = match chunk.column_type() {
            Type::BOOLEAN | Type::INT32 | Type::FLOAT => 4,
            Type::INT64 | Type::DOUBLE | Type::INT96 => 12,
            Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => size_of::<ByteArray>() as u64,
        };
        // The count of rows is for readers that have the pages' index.
        let reader = SerializedPageReader::new(Chunks(input).into(), chunk, 0, None).map_err(damaged)?;
        Ok(Self { reader, meter, value_bytes, is_repeated: chunk.column_descr().max_rep_level() > 0, held: (0, 0) })
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        // pyarrow writes pages with no values, which the crate would take for the column's end.
        let is_empty = |page: &Page| page.is_data_page() && page.num_values() == 0;
        let Some(page) = self.reader.find(|page| !page.as_ref().is_ok_and(is_empty)).transpose()? else {
            return Ok(None);
        };
        let values = if self.is_repeated || page.is_dictionary_page() { page.num_values().into() } else { 0 };
        let (row, bytes) = (self.meter.row.load(Relaxed), page.buffer().len() as u64 + self.value_bytes * values);
        if self.held.0 != row {
            self.meter.bytes.fetch_sub(std::mem::replace(&mut self.held, (row, 0)).1, Relaxed);
        }
        self.held.1 += if page.is_dictionary_page() { 0 } else { bytes };
        if self.meter.bytes.fetch_add(bytes, Relaxed) + bytes > MOST_HELD_BYTES {
            return Err(too_large("a row's pages need", MOST_HELD_BYTES));
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.reader.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.reader.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.reader.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn too_large(what: &str, limit: u64) -> ParquetError {
    ParquetError::General(format!("{what} over {} MiB; write it with smaller pages or row groups", limit >> 20))
}

struct Chunks(Arc<Input>);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.file.metadata().map_or(0, |file| file.len())
    }
}

impl ChunkReader for Chunks {
    type T = io::BufReader<Header>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(io::BufReader::with_capacity(256, Header { input: self.0.clone(), start, at: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length as u64 > MOST_PAGE_BYTES {
            return Err(too_large("a page has", MOST_PAGE_BYTES));
        }
        let mut bytes = vec![0; length];
        self.0.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

/// Reads a page's header. The crate also asks for one where there is none, and then reads nothing.
pub struct Header {
    input: Arc<Input>,
    start: u64,
    at: u64,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.file.read_at(buffer, self.at)?;
        if self.at == self.start {
            // It starts with the page's type, and its size once it is inflated, whose sign is the lowest bit.
            let Some([NEXT_NUMBER, _, NEXT_NUMBER, size @ ..]) = buffer.get(..count) else {
                return Err(io::Error::other("a page has no header"));
            };
            if decode_varint(&mut &*size).map_err(io::Error::other)? >> 1 > MOST_PAGE_BYTES {
                return Err(io::Error::other(too_large("a page has", MOST_PAGE_BYTES)));
            }
        }
        self.at += count as u64;
        Ok(count)
    }
}
