//! A file or a stream that can be read from its start, any number of times.
//!
//! What can't be read twice is copied to a temporary file, since a pipeline starts again from its checkpoint.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::client::temporary;
use crate::error::{Error, Result};

pub struct Input {
    pub file: File,
    /// Random for each stream, since another run's positions say nothing of it. A file has none.
    pub stream: Option<u64>,
    /// Set once the file holds all of its input.
    pub copied: Arc<OnceLock<io::Result<u64>>>,
}

impl Input {
    /// Standard input has no path.
    pub fn open(path: Option<&Path>, unreadable: impl Fn(io::Error) -> Error) -> Result<Self> {
        let mut stream: Box<dyn Read + Send> = match path.map(File::open).transpose().map_err(&unreadable)? {
            Some(file) => match file.metadata().map_err(&unreadable)? {
                facts if facts.is_dir() => return Err(unreadable(ErrorKind::IsADirectory.into())),
                facts if facts.is_file() => return Ok(Self::of_file(file, None)),
                _ => Box::new(file),
            },
            None => Box::new(io::stdin()),
        };
        let (file, copied) = (temporary::file()?, Arc::<OnceLock<_>>::default());
        let (mut spool, outcome) = (file.try_clone().map_err(temporary::unusable)?, copied.clone());
        std::thread::spawn(move || outcome.set(io::copy(&mut stream, &mut spool)));
        Ok(Self { file, stream: Some(rand::random()), copied })
    }

    /// Takes a file, or all of a stream.
    pub fn of_file(file: File, stream: Option<u64>) -> Self {
        Self { file, stream, copied: Arc::new(Ok(0).into()) }
    }

    /// Gives what a file holds by now, or all of a stream. Where more is on its way, it ends in `WouldBlock`.
    pub fn reader(self: Arc<Self>) -> io::Result<impl Read + Send> {
        let end = if self.stream.is_some() { u64::MAX } else { self.file.metadata()?.len() };
        Ok(Reader { input: self, at: 0, end })
    }
}

struct Reader {
    input: Arc<Input>,
    at: u64,
    end: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (copied, room) = (self.input.copied.get(), (self.end - self.at).min(buffer.len() as u64));
        let count = self.input.file.read_at(&mut buffer[..room as usize], self.at)?;
        self.at += count as u64;
        match copied {
            _ if count > 0 || buffer.is_empty() => Ok(count),
            Some(Err(error)) => Err(io::Error::other(error.to_string())),
            Some(Ok(_)) if self.input.stream.is_some() => Ok(0),
            Some(Ok(_)) if self.at < self.end => Err(io::Error::other("it became shorter while it was read")),
            Some(Ok(_)) if self.input.file.metadata()?.len() <= self.end => Ok(0),
            _ => Err(ErrorKind::WouldBlock.into()),
        }
    }
}
