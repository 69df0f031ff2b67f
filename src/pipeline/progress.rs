//! What a running pipeline has done so far, for whoever displays it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use schemars::JsonSchema;
use serde::Serialize;

use super::Parked;
use crate::change::{Checkpoint, Event, Outgoing, TableName};
use crate::error::Error;

const MOST_NOTICES: usize = 100;
/// With nothing to commit, a fault counts as over once a session has worked for this long.
const RECOVERED_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Starting,
    StandingBy,
    Copying {
        estimated_rows: u64,
    },
    Streaming,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub stage: Stage,
    /// Some session has come as far as to read.
    pub has_worked: bool,
    /// Rows staged since the copy last started.
    pub copied: u64,
    /// The same, over all copies.
    pub ever_copied: u64,
    pub changes: u64,
    /// Of the copied rows and the changes, as they are in memory.
    pub bytes: u64,
    pub commits: u64,
    pub committed_at: Option<SystemTime>,
    pub retries: u64,
    /// Dead letters that are durable in a file.
    pub filed_letters: u64,
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Clone, Copy, Debug)]
pub struct TableCopy {
    pub rows: u64,
    pub estimated_rows: Option<u64>,
}

/// What a sink has in place of a table's true rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shortfall {
    /// Those that wait.
    pub dead_letters: u64,
    pub substituted_values: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub copies: BTreeMap<TableName, TableCopy>,
    pub shortfalls: BTreeMap<TableName, Shortfall>,
    pub parked: Vec<Parked>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    Error,
    Warning,
    SchemaChange,
    DeadLetter,
}

#[derive(Clone, Debug)]
pub struct Notice {
    pub time: SystemTime,
    pub kind: NoticeKind,
    pub what: Error,
    /// How often in a row.
    pub count: u64,
}

/// The changes since the last commit.
#[derive(Default)]
pub(super) struct Uncommitted {
    changes: u64,
    bytes: u64,
}

#[derive(Debug, Default)]
struct Figures {
    tally: Tally,
    tables: Tables,
    /// Newest first.
    notices: VecDeque<Notice>,
    /// What is being retried, and since when the session after it has worked.
    fault: Option<(Error, Option<Instant>)>,
}

#[derive(Debug)]
pub struct Progress {
    figures: Mutex<Figures>,
    pub commit_seconds: Histogram,
}

impl Default for Progress {
    fn default() -> Self {
        Self { figures: Mutex::default(), commit_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 10)) }
    }
}

impl Progress {
    pub fn tally(&self) -> Tally {
        self.lock().tally.clone()
    }

    pub fn tables(&self) -> Tables {
        self.lock().tables.clone()
    }

    /// Newest first.
    pub fn notices(&self) -> Vec<Notice> {
        self.lock().notices.iter().cloned().collect()
    }

    /// The passing fault that it has yet to get over.
    pub fn fault(&self) -> Option<Error> {
        let (error, working_since) = self.lock().fault.clone()?;
        working_since.is_none_or(|since| since.elapsed() < RECOVERED_AFTER).then_some(error)
    }

    pub fn enter(&self, stage: Stage) {
        let Figures { tally, fault, .. } = &mut *self.lock();
        if matches!(stage, Stage::Copying { .. }) {
            tally.copied = 0;
        }
        if let Some((_, working_since)) = fault.as_mut().filter(|_| stage != Stage::Starting) {
            working_since.get_or_insert_with(Instant::now);
        }
        tally.has_worked |= matches!(stage, Stage::Copying { .. } | Stage::Streaming);
        tally.stage = stage;
    }

    /// A table's copy begins, or goes on.
    pub fn copying(&self, table: &TableName, estimated_rows: Option<u64>) {
        self.lock().tables.copies.insert(table.clone(), TableCopy { rows: 0, estimated_rows });
    }

    /// Takes what is durable, for every table that has a shortfall.
    pub fn fell_short(&self, shortfalls: BTreeMap<TableName, Shortfall>) {
        self.lock().tables.shortfalls = shortfalls;
    }

    pub fn filed_letters(&self, count: u64) {
        self.lock().tally.filed_letters += count;
    }

    pub fn note(&self, kind: NoticeKind, what: Error) {
        let notices = &mut self.lock().notices;
        let same = notices.pop_front_if(|last| last.kind == kind && last.what == what);
        let count = same.map_or(1, |same| same.count + 1);
        notices.push_front(Notice { time: SystemTime::now(), kind, what, count });
        // One kind's flood must not push out the others.
        if notices.len() > MOST_NOTICES {
            let is_flood = notices.iter().filter(|notice| notice.kind == kind).count() > MOST_NOTICES / 4;
            let oldest = notices.iter().rposition(|notice| notice.kind == kind || !is_flood);
            notices.remove(oldest.unwrap_or(MOST_NOTICES));
        }
    }

    pub fn count_retry(&self) {
        self.lock().tally.retries += 1;
    }

    pub(super) fn retrying(&self, error: &Error) {
        self.note(NoticeKind::Error, error.clone());
        self.count_retry();
        let mut figures = self.lock();
        figures.tally.stage = Stage::Starting;
        figures.fault = Some((error.clone(), None));
    }

    /// It no longer runs.
    pub(super) fn ended(&self) {
        let mut figures = self.lock();
        (figures.tally.stage, figures.fault) = (Stage::Starting, None);
    }

    pub(super) fn resumed(&self, checkpoint: Option<Checkpoint>) {
        self.lock().tally.checkpoint = checkpoint;
    }

    pub(super) fn going_without(&self, parked: Vec<Parked>) {
        self.lock().tables.parked = parked;
    }

    /// A copy's rows count from now, and a change from its commit.
    pub(super) fn staging(&self, events: &[Event], uncommitted: &mut Uncommitted) {
        for event in events {
            let (changes, bytes) = match event {
                Event::Rows(batch) if batch.is_copy() => {
                    let (rows, bytes) = (batch.count(), batch.filled_bytes());
                    let Figures { tally, tables, .. } = &mut *self.lock();
                    tally.copied += rows;
                    tally.ever_copied += rows;
                    tally.bytes += bytes as u64;
                    tables.copies.get_mut(&batch.schema.name).into_iter().for_each(|copy| copy.rows += rows);
                    continue;
                }
                Event::Rows(batch) => (batch.count(), batch.filled_bytes()),
                Event::Messages(messages) => (messages.len() as u64, messages.iter().map(Outgoing::memory).sum()),
                _ => continue,
            };
            uncommitted.changes += changes;
            uncommitted.bytes += bytes as u64;
        }
    }

    /// Takes how long the sink worked on it.
    pub(super) fn committed(
        &self,
        checkpoint: &Checkpoint,
        Uncommitted { changes, bytes }: Uncommitted,
        time: Duration,
    ) {
        self.commit_seconds.observe(time.as_secs_f64());
        let Figures { tally, fault, .. } = &mut *self.lock();
        tally.changes += changes;
        tally.bytes += bytes;
        tally.commits += 1;
        (tally.checkpoint, tally.committed_at, *fault) = (Some(checkpoint.clone()), Some(SystemTime::now()), None);
    }

    fn lock(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_errors_leaves_a_schema_change_in_sight() {
        let progress = Progress::default();
        progress.note(NoticeKind::SchemaChange, Error::passing("added"));
        (0..1000).for_each(|number| progress.retrying(&Error::passing(format!("down {}", number / 2))));
        let notices = progress.notices();
        assert_eq!((notices.len(), notices[0].count, &*notices[0].what.cause), (MOST_NOTICES, 2, "down 499"));
        assert_eq!(notices[MOST_NOTICES - 1].kind, NoticeKind::SchemaChange);
    }
}
