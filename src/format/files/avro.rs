//! Avro's object container, in blocks that are compressed one by one.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use flate2::write::DeflateEncoder;

use super::{Compression, FileWriter, Out, Shape, ZSTD_LEVEL};
use crate::change::fold::Columns;
use crate::client::temporary;
use crate::error::Result;
use crate::format::avro::write_long;
use crate::format::plain::avro::{AvroConfig, bare, container_start};
use crate::format::plain::{Datum, Encode, rows};

const BLOCK_BYTES: usize = 128 << 10;

struct Writer {
    shape: Arc<Shape>,
    encoder: Box<dyn Encode>,
    compression: Compression,
    marker: [u8; 16],
    block: Vec<u8>,
    count: i64,
    out: Out,
}

pub fn open(
    shape: &Arc<Shape>,
    config: &AvroConfig,
    compression: Compression,
    mut out: Out,
) -> Result<Box<dyn FileWriter>> {
    let planned = bare(config, &shape.source.name.to_string(), &rows::type_of(&shape.written))?;
    let (schema, encoder) = planned.map_err(|reason| shape.unfit(reason, "choose another target.format"))?;
    let codec = match compression {
        Compression::None => "null",
        Compression::Snappy => "snappy",
        Compression::Gzip => "deflate",
        Compression::Zstd => "zstandard",
    };
    let marker = rand::random::<u128>().to_le_bytes();
    out.write_all(&container_start(&schema, codec, marker)).map_err(temporary::unusable_now)?;
    Ok(Box::new(Writer { shape: shape.clone(), encoder, compression, marker, block: Vec::new(), count: 0, out }))
}

impl Writer {
    fn write_block(&mut self) -> io::Result<()> {
        let block = std::mem::take(&mut self.block);
        let packed: Cow<'_, [u8]> = match self.compression {
            Compression::None => block.as_slice().into(),
            Compression::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(&block)?;
                packed.extend(crc32fast::hash(&block).to_be_bytes());
                packed.into()
            }
            Compression::Gzip => {
                let mut packing = DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
                packing.write_all(&block)?;
                packing.finish()?.into()
            }
            Compression::Zstd => zstd::bulk::compress(&block, ZSTD_LEVEL)?.into(),
        };
        let mut sizes = Vec::new();
        write_long(std::mem::take(&mut self.count), &mut sizes);
        write_long(packed.len() as i64, &mut sizes);
        [&sizes[..], &packed[..], &self.marker[..]].into_iter().try_for_each(|part| self.out.write_all(part))
    }
}

impl FileWriter for Writer {
    fn write(&mut self, rows: &Columns) -> Result<()> {
        let shape = self.shape.clone();
        shape.each_record(rows, |fields| {
            let encoded = self.encoder.encode(&Datum::Record(fields), None, &mut self.block);
            encoded.map_err(|reason| shape.unfit(reason, shape.as_text("COLUMN")))?;
            self.count += 1;
            if self.block.len() >= BLOCK_BYTES { self.spill() } else { Ok(()) }
        })
    }

    fn buffered(&self) -> usize {
        self.block.len()
    }

    fn spill(&mut self) -> Result<()> {
        if self.count > 0 { self.write_block().map_err(temporary::unusable_now) } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.spill()
    }
}
