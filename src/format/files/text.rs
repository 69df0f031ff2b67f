//! A file of lines, which is compressed as a whole.

use std::io::Write;

use flate2::write::GzEncoder;

use super::{Compression, FileWriter, Lines, Out, ZSTD_LEVEL};
use crate::change::fold::Columns;
use crate::client::temporary;
use crate::error::Result;

enum Packer {
    None(Out),
    Gzip(GzEncoder<Out>),
    Zstd(zstd::Encoder<'static, Out>),
}

struct Writer {
    lines: Lines,
    packer: Packer,
}

pub fn open(lines: Lines, compression: Compression, out: Out) -> Result<Box<dyn FileWriter>> {
    let packer = match compression {
        Compression::None | Compression::Snappy => Packer::None(out),
        Compression::Gzip => Packer::Gzip(GzEncoder::new(out, flate2::Compression::fast())),
        Compression::Zstd => Packer::Zstd(zstd::Encoder::new(out, ZSTD_LEVEL).map_err(temporary::unusable_now)?),
    };
    let mut writer = Writer { lines, packer };
    writer.put(Lines::opening)?;
    Ok(Box::new(writer))
}

impl Writer {
    fn put(&mut self, print: impl FnOnce(&Lines, &mut Vec<u8>) -> Result<()>) -> Result<()> {
        let mut bytes = Vec::new();
        print(&self.lines, &mut bytes)?;
        match &mut self.packer {
            Packer::None(out) => out.write_all(&bytes),
            Packer::Gzip(out) => out.write_all(&bytes),
            Packer::Zstd(out) => out.write_all(&bytes),
        }
        .map_err(temporary::unusable_now)
    }
}

impl FileWriter for Writer {
    fn write(&mut self, rows: &Columns) -> Result<()> {
        self.put(|lines, out| lines.print(rows, out))
    }

    fn buffered(&self) -> usize {
        0
    }

    fn spill(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.put(Lines::closing)?;
        match self.packer {
            Packer::None(_) => Ok(()),
            Packer::Gzip(out) => out.finish().map(drop).map_err(temporary::unusable_now),
            Packer::Zstd(out) => out.finish().map(drop).map_err(temporary::unusable_now),
        }
    }
}
