//! Turns events into staged files, and keeps the note in step. It blocks.
//!
//! The files of a copy are held until it ends, so one that starts again leaves no row twice.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use chrono::DateTime;
use tokio::sync::mpsc;

use super::folders::Tables;
use super::note::{Contents, Note, Pending};
use super::piles::Piles;
use super::uploads::Finished;
use super::{FileOptions, names};
use crate::change::{Event, TableName, now};
use crate::error::{Error, Result};
use crate::pipeline::PipelineId;

pub struct Binder {
    pub register: Register,
    piles: Piles,
    places: HashMap<TableName, usize>,
}

/// Where each finished file belongs.
pub struct Register {
    pub note: Note,
    /// Staged files that nothing needs any more.
    pub litter: Vec<String>,
    /// For the next commit: each one's folder and staged name.
    ready: Vec<(String, String)>,
    prefix: String,
    session: u32,
    count: u64,
    outbox: mpsc::Sender<Finished>,
}

impl Register {
    pub fn add(&mut self, name: &str, contents: File, bytes: u64) -> Result<()> {
        self.count += 1;
        let staged = format!("{}{:08x}-{}-{bytes}", self.prefix, self.session, self.count);
        match &mut self.note.folder(name)?.contents {
            Contents::Loading(held) => held.push(staged.clone()),
            _ => self.make_ready(name, vec![staged.clone()])?,
        }
        self.outbox.blocking_send(Finished { staged, contents, bytes }).map_err(|_| Error::passing("the session ended"))
    }

    fn make_ready(&mut self, name: &str, files: Vec<String>) -> Result<()> {
        self.note.folder(name)?.has_rows |= !files.is_empty();
        self.ready.extend(files.into_iter().map(|staged| (name.to_owned(), staged)));
        Ok(())
    }

    /// Lists in the note what this commit publishes.
    pub fn name_files(&mut self, options: &FileOptions) {
        let day = format!("date={}/", DateTime::from_timestamp_nanos(now()).date_naive());
        let partition = if options.is_dated { day.as_str() } else { "" };
        self.ready.sort_by(|one, other| one.0.cmp(&other.0));
        for (folder, staged) in self.ready.drain(..) {
            self.note.sequence += 1;
            let name = format!("{partition}{}", names::published(&self.note, self.session));
            self.note.pending.push(Pending { staged, folder, name });
        }
    }
}

impl Binder {
    pub fn new(
        options: Arc<FileOptions>,
        pipeline: &PipelineId,
        note: Note,
        tables: Tables,
        outbox: mpsc::Sender<Finished>,
    ) -> Self {
        let (prefix, session) = (names::staged_by(&pipeline.0), rand::random());
        Self {
            register: Register { note, litter: Vec::new(), ready: Vec::new(), prefix, session, count: 0, outbox },
            places: tables.keys().cloned().zip(0..).collect(),
            piles: Piles::new(options, tables.into_values()),
        }
    }

    pub fn take(&mut self, event: Event) -> Result<()> {
        let Some(table) = table_of(&event)? else { return Ok(()) };
        let place = *self.places.get(table).ok_or_else(|| Error::unexpected(format!("{table} was not offered")))?;
        let Self { register, piles, .. } = self;
        let (folder, shape) = &piles.table(place);
        match event {
            Event::EndReplace(_) => {
                piles.finish(place, register)?;
                if register.note.folder(folder)?.held().is_empty() {
                    piles.show_columns(place, register)?;
                }
                let held = register.note.folder(folder)?.turn(Contents::Whole);
                return register.make_ready(folder, held);
            }
            Event::Schema(_) | Event::BeginReplace(..) => {
                piles.finish(place, register)?;
                let abandoned = register.note.folder(folder)?.turn(Contents::Whole);
                register.litter.extend(abandoned);
            }
            _ => {}
        }
        let rows = register.note.take(folder, shape, event)?;
        rows.map_or(Ok(()), |rows| piles.add(place, rows, register))
    }

    pub fn finish_files(&mut self) -> Result<()> {
        (0..self.places.len()).try_for_each(|place| self.piles.finish(place, &mut self.register))
    }
}

/// A commit point has none.
pub fn table_of(event: &Event) -> Result<Option<&TableName>> {
    match event {
        Event::Rows(batch) => Ok(Some(&batch.schema.name)),
        Event::Truncate(table, ..)
        | Event::Schema(table)
        | Event::BeginReplace(table, _)
        | Event::EndReplace(table) => Ok(Some(table)),
        Event::Commit(_) => Ok(None),
        Event::Messages(_) => Err(Error::unexpected("messages came to a target that takes tables")),
    }
}
