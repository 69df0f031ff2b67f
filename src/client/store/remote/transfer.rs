//! What passes to and from a store, in bounded memory. Each piece that moves gives the call more time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncSeekExt, AsyncWriteExt, BufWriter};
use tokio::time::Instant;

use super::location::join;
use crate::client::store::{Depth, Entry};
use crate::client::temporary;
use crate::error::{Error, Result};

pub const PIECE_BYTES: usize = 1 << 20;
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const LEAST_BYTES_A_SECOND: u64 = 64 << 10;
const MOST_LISTED_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Watch(Arc<Mutex<Instant>>);

impl Watch {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now() + SILENCE_LIMIT)))
    }

    fn deadline(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a step that moves so many bytes with no sign of life.
    pub fn allow(&self, bytes: u64) {
        let mut deadline = self.deadline();
        *deadline = (Instant::now() + SILENCE_LIMIT + Duration::from_secs(bytes / LEAST_BYTES_A_SECOND)).max(*deadline);
    }

    pub async fn over<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            let deadline = *self.deadline();
            match tokio::time::timeout_at(deadline, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) if *self.deadline() == deadline => return Err(silent()),
                Err(_) => {}
            }
        }
    }
}

pub fn silent() -> Error {
    Error::passing("it doesn't answer").with_remedy("check its address, and that it can be reached from here")
}

pub fn same_size(found: u64, wanted: u64) -> Result<()> {
    if found == wanted {
        return Ok(());
    }
    Err(Error::passing(format!("the copy has {found} bytes, and the file has {wanted}"))
        .with_remedy("if this repeats, check the store's free space, and that nothing else writes that file"))
}

pub struct Outgoing {
    pub bytes: u64,
    sent: u64,
    file: Arc<File>,
    watch: Watch,
}

impl Outgoing {
    pub fn new(file: File, watch: &Watch) -> Result<Self> {
        Ok(Self {
            bytes: file.metadata().map_err(temporary::unusable_now)?.len(),
            sent: 0,
            file: file.into(),
            watch: watch.clone(),
        })
    }

    /// With its offset. Only the last piece is shorter than `most`.
    pub async fn next(&mut self, most: usize) -> Result<Option<(u64, Bytes)>> {
        let (file, offset, length) = (self.file.clone(), self.sent, (self.bytes - self.sent).min(most as u64));
        if length == 0 {
            return Ok(None);
        }
        let mut piece = vec![0; length as usize];
        let reading = tokio::task::spawn_blocking(move || file.read_exact_at(&mut piece, offset).map(|()| piece));
        let piece = reading.await?.map_err(temporary::unusable_now)?;
        self.sent += length;
        self.watch.allow(length);
        Ok(Some((offset, piece.into())))
    }
}

pub struct Incoming {
    /// As the store gave it beforehand.
    pub bytes: u64,
    received: u64,
    file: BufWriter<tokio::fs::File>,
    watch: Watch,
}

impl Incoming {
    pub fn new(bytes: u64, watch: &Watch) -> Result<Self> {
        let file = BufWriter::with_capacity(PIECE_BYTES, tempfile::tempfile().map_err(temporary::unusable_now)?.into());
        Ok(Self { bytes, received: 0, file, watch: watch.clone() })
    }

    pub async fn take(&mut self, piece: &[u8]) -> Result<()> {
        self.received += piece.len() as u64;
        if self.received > self.bytes {
            return same_size(self.received, self.bytes);
        }
        self.watch.allow(0);
        self.file.write_all(piece).await.map_err(temporary::unusable_now)
    }

    pub async fn finish(mut self) -> Result<File> {
        same_size(self.received, self.bytes)?;
        self.file.flush().await.map_err(temporary::unusable_now)?;
        self.file.rewind().await.map_err(temporary::unusable_now)?;
        Ok(self.file.into_inner().into_std().await)
    }
}

pub struct Listing {
    pub depth: Depth,
    pub files: Vec<Entry>,
    pub folders: Vec<Entry>,
    bytes: usize,
    watch: Watch,
}

impl Listing {
    pub fn new(depth: Depth, watch: &Watch) -> Self {
        Self { depth, files: Vec::new(), folders: Vec::new(), bytes: 0, watch: watch.clone() }
    }

    /// The stamp is whatever changes when the file is written.
    pub fn file(&mut self, folder: &str, name: &str, bytes: u64, stamp: &str) -> Result<()> {
        let entry = Entry { path: join(folder, name), is_folder: false, bytes, revision: format!("{bytes} {stamp}") };
        self.count(entry.path.len() + entry.revision.len())?;
        self.files.push(entry);
        Ok(())
    }

    pub fn folder(&mut self, folder: &str, name: &str) -> Result<()> {
        if !["", ".", ".."].contains(&name) {
            self.count(folder.len() + name.len())?;
            self.folders.push(Entry { path: join(folder, name), is_folder: true, bytes: 0, revision: String::new() });
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.watch.allow(0);
        self.bytes += size_of::<Entry>() + bytes;
        if self.bytes > MOST_LISTED_BYTES { Err(too_many_files()) } else { Ok(()) }
    }
}

pub fn too_many_files() -> Error {
    Error::stop("it holds too many files to list", "name a folder further down, or move old files away")
}
