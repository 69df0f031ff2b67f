//! Gives each turn of a schedule to one of the servers that share a folder.
//!
//! The holder of a small file's lock has the turn, and the file says when the last run began that also ended. So a run that
//! is cut short is still due, for this server after a restart or for another at once.

use std::fs::File;
use std::os::unix::fs::FileExt;

use chrono::{DateTime, Utc};
use serde::Deserialize;

use crate::change::read_numbered;
use crate::config::roster::Roster;
use crate::error::{Error, Result};
use crate::sql::digest;

const FORMAT: u32 = 1;
/// It is written in place, since the lock is on it. One write of less than a sector can't be torn.
const BYTES: usize = 128;

#[derive(Deserialize)]
struct Stored {
    /// In milliseconds since 1970.
    last_run: i64,
}

pub struct Turns<'a> {
    roster: &'a Roster,
    name: String,
    file: File,
}

pub struct Turn<'a> {
    turns: &'a Turns<'a>,
    pub last: Option<DateTime<Utc>>,
}

fn file_name(pipeline: &str) -> String {
    format!("schedule-{:016x}.json", digest(&[pipeline]))
}

/// So that a new pipeline of this name starts afresh.
pub fn forget(roster: &Roster, pipeline: &str) {
    let _ = std::fs::remove_file(roster.folder.join(file_name(pipeline)));
}

impl<'a> Turns<'a> {
    pub fn open(roster: &'a Roster, pipeline: &str) -> Result<Self> {
        let name = file_name(pipeline);
        Ok(Self { roster, file: roster.open(&name)?, name })
    }

    /// Nothing while another server has it.
    pub fn try_take(&self) -> Result<Option<Turn<'_>>> {
        if !self.roster.try_lock(&self.file)? {
            return Ok(None);
        }
        let (mut turn, mut bytes) = (Turn { turns: self, last: None }, [0; 32 * BYTES]);
        let length = self.file.read_at(&mut bytes, 0).map_err(|error| self.roster.unusable(&error))?;
        if length > 0 {
            let what = self.roster.folder.join(&self.name).display().to_string();
            let damaged =
                |error| Error::stop(format!("{what} is damaged: {error}"), "delete it, and start the pipeline");
            let stored: Stored = read_numbered(&String::from_utf8_lossy(&bytes[..length]), &what, FORMAT, damaged)?;
            turn.last = DateTime::from_timestamp_millis(stored.last_run);
        }
        Ok(Some(turn))
    }
}

impl Turn<'_> {
    /// Gives the time as it is stored.
    pub fn note(self, began: DateTime<Utc>) -> Result<DateTime<Utc>> {
        let (Turns { roster, file, .. }, millis) = (self.turns, began.timestamp_millis());
        let text = format!("{:BYTES$}", serde_json::json!({"format": FORMAT, "last_run": millis}).to_string());
        file.write_all_at(text.as_bytes(), 0)
            .and_then(|()| file.sync_all())
            .map_err(|error| roster.unusable(&error))?;
        Ok(DateTime::from_timestamp_millis(millis).unwrap_or(began))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.turns.file.unlock();
    }
}
