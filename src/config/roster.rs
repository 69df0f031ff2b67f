//! What callers of the API have created, paused and stopped, in one file that several servers may share.
//!
//! The file is replaced whole, under a lock, so a reader needs none.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::change::{read_numbered, read_tree};
use crate::error::{Error, Result};

const FORMAT: u32 = 1;
const FILE: &str = "pipelines.json";
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    Running,
    Paused,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wish {
    pub wanted: Wanted,
    /// Nothing until the first start.
    pub job: Option<String>,
}

impl Wish {
    pub fn new_job() -> Self {
        Self { wanted: Wanted::Running, job: Some(format!("{:016x}", rand::random::<u64>())) }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub wish: Wish,
    /// As its caller gave it, passwords too. Nothing for a pipeline of the configuration.
    pub pipeline: Option<Value>,
}

pub type Entries = BTreeMap<String, Entry>;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    pipelines: Entries,
}

/// Nothing is made in its folder before the first write.
#[derive(Clone, PartialEq, Eq)]
pub struct Roster {
    pub folder: PathBuf,
}

impl Roster {
    /// It differs after every write.
    pub fn text(&self) -> Result<Option<String>> {
        match std::fs::read_to_string(self.folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| self.unusable(&error)),
        }
    }

    pub fn read(&self) -> Result<Entries> {
        let Some(text) = self.text()? else { return Ok(Entries::new()) };
        let what = self.folder.join(FILE).display().to_string();
        // The parser's own words may quote a password.
        let damaged = |error: serde_json::Error| {
            Error::stop(format!("{what} is damaged at line {}", error.line()), "restore it from a backup")
        };
        Ok(read_numbered::<Stored>(&text, &what, FORMAT, damaged)?.pipelines)
    }

    /// Returns once the change is durable.
    pub fn update(&self, change: impl FnOnce(&mut Entries) -> Result<()>) -> Result<()> {
        let (lock, began) = (self.open("pipelines.lock")?, Instant::now());
        while !self.try_lock(&lock)? {
            if began.elapsed() > LOCK_PATIENCE {
                return Err(Error::passing("another server keeps serve.folder locked").with_remedy("end that one"));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let mut pipelines = self.read()?;
        change(&mut pipelines)?;
        let text = serde_json::to_string_pretty(&Stored { format: FORMAT, pipelines }).map_err(Error::unexpected)?;
        // It nests deeper here than in the request that gave it.
        read_tree::<Stored>(&text)
            .map_err(|_| Error::usage("the pipeline nests too deep", "flatten its parameters"))?;
        replace(&self.folder, &text).map_err(|error| self.unusable(&error))
    }

    /// A file of the folder, which is made if it is absent.
    pub fn open(&self, name: &str) -> Result<File> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        let open =
            |()| File::options().read(true).write(true).create(true).truncate(false).open(self.folder.join(name));
        made.and_then(open).map_err(|error| self.unusable(&error))
    }

    pub fn try_lock(&self, file: &File) -> Result<bool> {
        match file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(self.unusable(&error)),
        }
    }

    pub fn unusable(&self, error: &io::Error) -> Error {
        Error::stop(
            format!("can't use the folder {}: {error}", self.folder.display()),
            "set serve.folder to one that lasts, and that the server may write to",
        )
    }
}

/// A temporary file is for its owner alone.
fn replace(folder: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(FILE))?;
    [folder.to_owned(), folder.join("..")].iter().try_for_each(|folder| File::open(folder)?.sync_all())
}
