//! One session's handing over of messages, and its guarantee.
//!
//! A commit's note is given only when every staged message is acknowledged or set aside. A note in between names those
//! that are. Either comes after their dead letters and their printed lines are durable.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::HandlerOptions;
use super::backlog::Backlog;
use super::changes::Tables;
use super::crew::Crew;
use super::document::{Job, Press};
use super::memo::Memo;
use super::output::{self, Output};
use super::round::{Report, Rounds};
use crate::change::{Event, read_numbered};
use crate::error::{Error, Result};
use crate::pipeline::PipelineId;
use crate::pipeline::Progress;
use crate::pipeline::apart::Work;
use crate::queue::dead_letters::DeadLetters;

const FORMAT: u32 = 1;
const MOMENT: Duration = Duration::from_millis(100);
/// How long the calls that have begun may take, once it is told to stop. The supervisor waits for a little longer.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// How long an acknowledgement waits for a note. A long note waits for longer, and so does one that flushes another target.
const NOTE_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_PER_MARK: Duration = Duration::from_micros(20);
const OUTPUT_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
struct Note {
    format: u32,
    /// As of the checkpoint.
    tables: Tables,
    done: String,
    output: Option<String>,
}

pub struct Shift {
    options: Arc<HandlerOptions>,
    backlog: Backlog,
    crew: Crew,
    rounds: Rounds,
    reports: mpsc::UnboundedReceiver<Report>,
    /// The messages that have left the backlog, and are neither acknowledged nor set aside.
    open: usize,
    memo: Memo,
    unnoted_since: Option<Instant>,
    committed: Tables,
    letters: DeadLetters,
    pub output: Option<Output>,
    awaits_output: bool,
    failure: Option<Error>,
    stopped_at: Option<Instant>,
}

impl Shift {
    /// Gives a note to store before anything is sent.
    pub async fn begin(
        options: Arc<HandlerOptions>,
        mut output: Option<Output>,
        pipeline: &PipelineId,
        note: Option<&str>,
        progress: &Arc<Progress>,
    ) -> Result<(Self, String)> {
        let mut note = note.map(read).transpose()?.unwrap_or(Note { format: FORMAT, ..Note::default() });
        if let Some(output) = &mut output {
            note.output = Some(output.prepare(pipeline, note.output.as_deref()).await?);
        }
        let press = Press { pipeline: pipeline.0.clone(), parameters: options.parameters.clone() };
        let (rounds, reports) = Rounds::new(options.clone());
        let shift = Self {
            backlog: Backlog::new(press, note.tables.clone()),
            crew: Crew::new(options.clone()),
            rounds,
            reports,
            open: 0,
            memo: Memo::read(&note.done)?,
            unnoted_since: None,
            committed: note.tables.clone(),
            letters: DeadLetters::of_target(options.dead_letters.clone(), progress),
            output,
            awaits_output: false,
            failure: None,
            stopped_at: None,
            options,
        };
        Ok((shift, serde_json::to_string(&note).map_err(Error::unexpected)?))
    }

    pub fn stage(&mut self, events: Vec<Event>) {
        self.backlog.extend(events);
    }

    /// A failure is given only after a note of all that went before it.
    pub async fn work(&mut self, stop: &CancellationToken) -> Result<Work> {
        if !self.awaits_output {
            self.run(stop).await?;
        }
        let is_ending = self.has_ended();
        let pause = if self.output.is_some() { OUTPUT_PAUSE } else { NOTE_PAUSE };
        let pause = pause + PAUSE_PER_MARK * self.memo.count() as u32;
        let is_note_due =
            self.unnoted_since.is_some_and(|since| is_ending || since.elapsed() > pause) || self.is_output_full();
        let is_flush_near = is_note_due || self.is_done();
        self.awaits_output = match &mut self.output {
            Some(output) if is_flush_near => output.is_behind().await?,
            _ => false,
        };
        if self.awaits_output {
            return Ok(Work::Going(None));
        }
        if is_note_due {
            return Ok(Work::Going(Some(self.note().await?)));
        }
        if let Some(failure) = self.failure.take_if(|_| is_ending) {
            return Err(failure);
        }
        Ok(match self.is_done() {
            true => Work::Done,
            false if is_ending => Work::Stopped,
            false => Work::Going(None),
        })
    }

    pub async fn commit(&mut self) -> Result<String> {
        while !self.is_done() {
            if self.has_ended() {
                return Err(self.failure.take().unwrap_or_else(|| Error::unexpected("a commit followed a stop")));
            }
            self.run(&CancellationToken::new()).await?;
        }
        self.memo.commit();
        self.committed = self.backlog.tables.clone();
        self.note().await
    }

    pub async fn close(&mut self) {
        self.crew.close().await;
    }

    fn is_done(&self) -> bool {
        self.open == 0 && self.backlog.is_empty()
    }

    fn is_at_rest(&self) -> bool {
        !self.crew.is_busy() && self.reports.is_empty()
    }

    /// Whether nothing more will be handed over.
    fn has_ended(&self) -> bool {
        self.is_at_rest() && self.rounds.halt.is_cancelled()
    }

    /// Goes on for a moment, or until no worker is busy.
    async fn run(&mut self, stop: &CancellationToken) -> Result<()> {
        let (mut moment, mut may_assign) = (pin!(sleep(MOMENT)), true);
        loop {
            if self.stopped_at.is_none() && stop.is_cancelled() {
                self.rounds.halt.cancel();
                self.stopped_at = Some(Instant::now());
            }
            if self.stopped_at.is_some_and(|at| at.elapsed() > STOP_GRACE) {
                self.crew.abandon();
            }
            if std::mem::take(&mut may_assign) && !self.rounds.halt.is_cancelled() {
                self.fill()?;
                while self.crew.assign(&self.rounds) {
                    self.fill()?;
                }
            }
            if self.is_at_rest() {
                break;
            }
            tokio::select! {
                biased;
                () = &mut moment => break,
                Some(report) = self.reports.recv() => {
                    self.enter(report).await?;
                    if self.is_output_full() {
                        break;
                    }
                }
                () = self.crew.relieve(), if self.crew.is_busy() => may_assign = true,
                () = stop.cancelled(), if self.stopped_at.is_none() => {}
            }
        }
        Ok(())
    }

    fn fill(&mut self) -> Result<()> {
        while self.crew.line.has_room() && !self.backlog.is_empty() {
            for job in self.backlog.take()? {
                let routes = self.options.routes(&job.document)?;
                for (mut job, route) in std::iter::repeat_n(job, routes.len()).zip(routes) {
                    if !self.memo.skips(&job) {
                        job.route = route;
                        self.crew.line.push(job);
                        self.open += 1;
                    }
                }
            }
        }
        Ok(())
    }

    /// After an error of the output's, no note can be given.
    async fn enter(&mut self, report: Report) -> Result<()> {
        let failure = match report {
            Report::Done(call, lines, _room) => {
                match &mut self.output {
                    _ if lines.is_empty() => {}
                    Some(output) => output.add(&call, lines).await?,
                    None => output::print(lines).await?,
                }
                call.jobs.iter().for_each(|job| self.settle(job));
                return Ok(());
            }
            Report::Rejected(job, reason) => {
                let (place, message) = job.letter();
                match self.letters.put_message(&place, &message, &reason) {
                    Ok(()) => {
                        self.settle(&job);
                        return Ok(());
                    }
                    Err(error) => error,
                }
            }
            Report::Failed(error) => error,
        };
        self.rounds.halt.cancel();
        self.failure.get_or_insert(failure);
        Ok(())
    }

    fn settle(&mut self, job: &Job) {
        self.open -= 1;
        if self.memo.add(job) {
            self.unnoted_since.get_or_insert_with(Instant::now);
        }
    }

    fn is_output_full(&self) -> bool {
        self.output.as_ref().is_some_and(Output::is_full)
    }

    async fn note(&mut self) -> Result<String> {
        let output = match &mut self.output {
            Some(output) => Some(output.flush().await?),
            None => None,
        };
        self.letters.sync().await?;
        self.unnoted_since = None;
        let note = Note { format: FORMAT, tables: self.committed.clone(), done: self.memo.write(), output };
        serde_json::to_string(&note).map_err(Error::unexpected)
    }
}

/// Takes a shift's note.
pub fn note_of_output(note: &str) -> Result<Option<String>> {
    read(note).map(|note| note.output)
}

fn read(note: &str) -> Result<Note> {
    read_numbered(note, "the handler's note", FORMAT, Error::damaged_checkpoint)
}
