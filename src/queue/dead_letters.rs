//! Where records that can't be read go: into the user's file, or else into the error that stops the pipeline.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Serialize;

use super::transport::{Partition, Record};
use crate::change::{Message, Place};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::pipeline::{LetterBox, NoticeKind, Progress};

const FORMAT: u32 = 1;

/// One line of a dead-letter file. Keys, values and the values of headers are in base64.
#[derive(Serialize, JsonSchema)]
pub struct DeadLetter<'a> {
    format: u32,
    topic: &'a str,
    /// 0 for a queue that has none.
    partition: i32,
    offset: i64,
    /// Where it was, for people.
    place: &'a str,
    key: Option<String>,
    value: Option<String>,
    headers: BTreeMap<&'a str, String>,
    reason: &'a str,
}

impl<'a> DeadLetter<'a> {
    fn new(
        (topic, partition, offset): (&'a str, i32, i64),
        place: &'a str,
        message: &'a Message,
        reason: &'a Malformed,
    ) -> Self {
        Self {
            format: FORMAT,
            topic,
            partition,
            offset,
            place,
            key: message.key.as_ref().map(|key| BASE64_STANDARD.encode(key)),
            value: message.value.as_ref().map(|value| BASE64_STANDARD.encode(value)),
            headers: message.headers.iter().map(|(name, value)| (name, BASE64_STANDARD.encode(value))).collect(),
            reason: &reason.0,
        }
    }
}

pub struct DeadLetters {
    path: Option<PathBuf>,
    /// The end whose setting that is.
    end: &'static str,
    unsynced: Option<File>,
    count: u64,
    /// How many are not yet durable, and why the last was put.
    pending: (u64, String),
    progress: Arc<Progress>,
}

impl DeadLetters {
    pub fn new(path: Option<PathBuf>, progress: &Arc<Progress>) -> Self {
        Self { path, end: "source", unsynced: None, count: 0, pending: Default::default(), progress: progress.clone() }
    }

    pub fn of_target(path: Option<PathBuf>, progress: &Arc<Progress>) -> Self {
        Self { end: "target", ..Self::new(path, progress) }
    }

    /// Takes the record's place, for people.
    pub fn put(&mut self, place: &str, partition: &Partition, record: &Record, reason: &Malformed) -> Result<()> {
        let topic = record.topic.as_ref().unwrap_or(&partition.topic);
        let letter = DeadLetter::new((topic, partition.number, record.offset), place, &record.message, reason);
        self.write(format!("can't apply the record at {place}: {}", reason.0), &letter)
    }

    pub fn put_message(&mut self, place: &Place, message: &Message, reason: &Malformed) -> Result<()> {
        let (shown, partition) =
            (place.to_string(), Partition::parse(&place.lane.name).map_or(0, |partition| partition.number));
        let letter = DeadLetter::new((&place.lane.topic, partition, place.position.number), &shown, message, reason);
        let verb = if self.end == "source" { "take" } else { "send" };
        self.write(format!("can't {verb} the message of {shown}: {}", reason.0), &letter)
    }

    fn write(&mut self, cause: String, letter: &DeadLetter<'_>) -> Result<()> {
        let Some(path) = &self.path else {
            let remedy = format!(
                "mend its cause, or set such records aside with --set {}.dead_letters=file:PATH; nothing was lost",
                self.end
            );
            return Err(Error::stop(cause, remedy));
        };
        let line = serde_json::to_string(letter).map_err(Error::unexpected)? + "\n";
        let file = match &mut self.unsynced {
            Some(file) => file,
            None => self.unsynced.insert(open(path).map_err(|error| unwritable(path, &error))?),
        };
        file.write_all(line.as_bytes()).map_err(|error| unwritable(path, &error))?;
        self.count += 1;
        if self.count.is_power_of_two() {
            tracing::warn!(dead_letters = self.count, "{cause}; it is in {}", path.display());
        }
        self.pending = (self.pending.0 + 1, cause);
        Ok(())
    }

    /// Comes before any checkpoint that is past a letter.
    pub async fn sync(&mut self) -> Result<()> {
        let (Some(file), Some(path)) = (self.unsynced.take(), self.path.clone()) else { return Ok(()) };
        let remedy = format!("mend that, and send the message again from {}", path.display());
        tokio::task::spawn_blocking(move || sync(&file, &path).map_err(|error| unwritable(&path, &error))).await??;
        let (count, cause) = std::mem::take(&mut self.pending);
        self.progress.filed_letters(count);
        self.progress.note(NoticeKind::DeadLetter, Error::stop(cause, remedy));
        Ok(())
    }
}

/// Ends any line that a crash cut short.
fn open(path: &Path) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    let mut last = *b"\n";
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last != *b"\n" {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::stop(
        format!("can't write dead letters to {}: {error}", path.display()),
        "name a file that logwake may write",
    )
}

/// A file for copies of the rows that a target has rejected.
pub struct LetterFile(pub PathBuf);

#[async_trait]
impl LetterBox for LetterFile {
    async fn post(&self, letters: &[String]) -> Result<()> {
        let (path, lines) = (self.0.clone(), letters.join("\n") + "\n");
        let writing = tokio::task::spawn_blocking(move || {
            let mut file = open(&path)?;
            file.write_all(lines.as_bytes()).and_then(|()| sync(&file, &path))
        });
        writing.await?.map_err(|error| unwritable(&self.0, &error))
    }
}

fn sync(file: &File, path: &Path) -> io::Result<()> {
    file.sync_all().and_then(|()| File::open(path.with_file_name("."))?.sync_all())
}
