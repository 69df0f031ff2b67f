//! Holds a transaction's row events until the log says that it committed: in memory, and then on disk.

use std::io::{Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use crate::client::temporary::unusable;
use crate::error::Result;

const MOST_IN_MEMORY: usize = 8 << 20;
/// Many prepared transactions may wait at once.
const MOST_WHILE_PARKED: u64 = 64 << 10;

/// What a row event needs beside its bytes.
#[derive(Clone, Copy)]
pub struct Label {
    pub code: u8,
    pub route: u32,
    /// Its place among all of the transaction's row events.
    pub number: u32,
    /// Where it starts in its file, modulo 4 GiB.
    pub byte: u32,
}

pub struct Spool {
    store: SpooledTempFile,
    length: u64,
    /// How far it has been read back.
    read: u64,
}

impl Default for Spool {
    fn default() -> Self {
        Self { store: SpooledTempFile::new(MOST_IN_MEMORY), length: 0, read: 0 }
    }
}

impl Spool {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn push(&mut self, label: Label, event: &[u8]) -> Result<()> {
        let header =
            [label.code.into(), label.route, label.number, label.byte, event.len() as u32].map(u32::to_ne_bytes);
        self.length += (size_of_val(&header) + event.len()) as u64;
        self.store.write_all(header.as_flattened()).and_then(|()| self.store.write_all(event)).map_err(unusable)
    }

    pub fn cut(&mut self, length: u64) -> Result<()> {
        self.length = length;
        self.store.seek(SeekFrom::Start(length)).map(drop).map_err(unusable)
    }

    pub fn park(&mut self) -> Result<()> {
        if self.length > MOST_WHILE_PARKED { self.store.roll().map_err(unusable) } else { Ok(()) }
    }

    /// Gives the events in order. Nothing may be pushed afterwards.
    pub fn pop(&mut self, event: &mut Vec<u8>) -> Result<Option<Label>> {
        if self.read == self.length {
            return Ok(None);
        }
        if self.read == 0 {
            self.store.rewind().map_err(unusable)?;
        }
        let mut header = [[0; 4]; 5];
        self.store.read_exact(header.as_flattened_mut()).map_err(unusable)?;
        let [code, route, number, byte, length] = header.map(u32::from_ne_bytes);
        event.resize(length as usize, 0);
        self.store.read_exact(event).map_err(unusable)?;
        self.read += (size_of_val(&header) + event.len()) as u64;
        Ok(Some(Label { code: code as u8, route, number, byte }))
    }
}
