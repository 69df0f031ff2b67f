//! Moves tables from step to step, sending the event that each step means along with its checkpoint.

use tracing::{info, warn};

use super::Next;
use super::course::{Course, Turn, vanished};
use super::state::{Place, State, Step};
use crate::change::{Checkpoint, Event, TableName};
use crate::error::Result;
use crate::pipeline::{Outlet, Stage};

/// A target holds locks on each table that it creates or renames until it commits.
const TABLES_PER_COMMIT: usize = 64;

pub struct Ledger<P: Place> {
    pub state: State<P>,
    pub outlet: Outlet,
    last_sent: Option<Checkpoint>,
}

impl<P: Place> Ledger<P> {
    pub fn new(state: State<P>, outlet: Outlet) -> Self {
        Self { state, outlet, last_sent: None }
    }

    /// Only between transactions and between chunks, with every batch sent.
    pub async fn commit(&mut self) -> Result<()> {
        if self.outlet.take_has_changes() {
            self.state.note_change();
        }
        let checkpoint = self.state.next_checkpoint()?;
        self.last_sent = Some(checkpoint.clone());
        self.outlet.send(Event::Commit(checkpoint)).await
    }

    pub async fn wait_until_durable(&self) -> Result<()> {
        match &self.last_sent {
            Some(last) => self.outlet.receipts().reach(last).await,
            None => Ok(()),
        }
    }

    pub fn at(&self) -> P {
        self.state.position.at.clone().unwrap_or_default()
    }

    /// Starts or resumes every copy, whose reads will see every commit before `at`. Takes the source's time just before that.
    pub async fn begin_copies(&mut self, at: &P, time: i64) -> Result<()> {
        let mut fresh = Vec::new();
        for (index, table) in self.state.edit().tables.iter_mut().enumerate().filter(|(_, table)| table.needs_copy()) {
            match table.step {
                Step::Copying { done_until: Some(_) } => table.read_until = at.clone(),
                _ => {
                    (table.step, table.from, table.read_until) = (Step::Waiting, at.clone(), at.clone());
                    fresh.push(index);
                }
            }
        }
        // The log before the copies is of no use then, and may be what they are the way around.
        if !fresh.is_empty() && fresh.len() == self.state.detail().tables.len() && self.state.position.at.is_some() {
            (self.state.position.at, self.state.position.undecided) = (Some(at.clone()), None);
        }
        self.advance(&fresh, Step::Copying { done_until: None }, |name| Event::BeginReplace(name, time)).await
    }

    pub fn finish_copy(&mut self, index: usize) {
        let at = self.at();
        let table = &mut self.state.edit().tables[index];
        table.step = if table.from.covers(&at) { Step::CatchingUp } else { Step::Copied };
    }

    /// Has every table streamed from here on, with no copy.
    pub async fn skip_copies(&mut self) -> Result<()> {
        let at = self.at();
        let tables = &mut self.state.edit().tables;
        tables.iter_mut().for_each(|table| (table.from, table.read_until) = (at.clone(), at.clone()));
        // One commit, since a table that it left out would be copied after a crash.
        for table in tables {
            table.step = Step::Live;
            self.outlet.send(Event::Schema(table.name.clone())).await?;
        }
        self.commit().await
    }

    /// Whether a table that is behind has lost the copy that it waited with, and so needs a new survey.
    pub fn has_overtaken(&self, courses: &[Course<P::Fingerprint>]) -> bool {
        courses
            .iter()
            .zip(&self.state.detail().tables)
            .any(|(course, table)| course.turn.is_some() && table.step != Step::Live)
    }

    /// Commits the tables' next shapes. The session must end then.
    pub async fn turn(&mut self, mut turns: Vec<(usize, Turn<P::Fingerprint>)>) -> Result<()> {
        let (detail, mut hidden) = (self.state.edit(), None);
        turns.sort_by_key(|&(index, _)| std::cmp::Reverse(index));
        for (index, turn) in turns {
            let table = &mut detail.tables[index];
            match turn {
                Turn::Vanish => hidden = Some(vanished(&table.name)),
                Turn::Drop => {
                    let name = detail.tables.remove(index).name;
                    info!("{name} was dropped at the source");
                    detail.note_dropped(&name);
                }
                Turn::Shape { name, fingerprint, lineage, recopy } => {
                    match recopy {
                        Some(why) => warn!("copying {name} again: {why}"),
                        None => info!("the schema of {} changed", table.name),
                    }
                    table.step = if recopy.is_some() { Step::Waiting } else { table.step.clone() };
                    (table.fingerprint, table.lineage) = (fingerprint, lineage);
                    let earlier = std::mem::replace(&mut table.name, name);
                    if earlier != table.name {
                        detail.note_dropped(&earlier);
                    }
                }
            }
        }
        detail.tables.sort_by(|one, other| one.name.cmp(&other.name));
        self.commit().await?;
        self.wait_until_durable().await?;
        hidden.map_or(Ok(()), Err)
    }

    /// Comes between the copies and the stream.
    pub(super) async fn settle_copies(&mut self) -> Result<Next> {
        // A table that moved under its copy needs another snapshot, and the stream can go back only after that.
        if self.state.needs_copy() || self.rewind().await? {
            return Ok(Next::Resurvey);
        }
        if self.state.is_edited() {
            self.commit().await?;
        }
        Ok(Next::GoOn)
    }

    pub fn announce_stream(&self) {
        if self.state.is_all_live() {
            self.outlet.progress.enter(Stage::Streaming);
        }
        info!("streaming from {}", self.at());
    }

    /// Sends the stream back for the tables that it passed by. Says whether there were any.
    async fn rewind(&mut self) -> Result<bool> {
        let passed = self.state.detail().tables.iter().filter(|table| table.step == Step::Copied);
        let Some(earliest) = passed.map(|table| table.from.clone()).reduce(|one, other| one.meet(&other)) else {
            return Ok(false);
        };
        let at = self.at();
        for table in &mut self.state.edit().tables {
            match table.step {
                Step::Copied => table.step = Step::CatchingUp,
                _ => table.from = table.from.join(&at),
            }
        }
        self.state.position.at = Some(earliest.meet(&at));
        self.commit().await?;
        Ok(true)
    }

    /// The tables that, with the stream at `at`, are exact and level with those that readers see.
    pub fn publishable(&self, at: &P) -> Vec<usize> {
        let tables = &self.state.detail().tables;
        if tables.iter().any(|table| table.step == Step::Live && !at.covers(&table.from)) {
            return Vec::new();
        }
        let ready = tables.iter().enumerate().filter(|(_, table)| {
            table.step == Step::CatchingUp && at.covers(&table.from) && at.covers(&table.read_until)
        });
        ready.map(|(index, _)| index).collect()
    }

    /// Commits, after showing readers the tables that are ready.
    pub async fn publish_and_commit(&mut self) -> Result<()> {
        let ready = self.publishable(&self.at());
        for &index in &ready {
            info!("read all of {}; making it visible at the target", self.state.detail().tables[index].name);
        }
        self.advance(&ready, Step::Live, Event::EndReplace).await?;
        if !ready.is_empty() && self.state.is_all_live() && self.state.detail().log.is_some() {
            self.outlet.progress.enter(Stage::Streaming);
        }
        Ok(())
    }

    /// The events get commits of their own, for a target whose DDL commits by itself.
    async fn advance(&mut self, tables: &[usize], step: Step, event: impl Fn(TableName) -> Event) -> Result<()> {
        for (count, &index) in tables.iter().enumerate() {
            if count % TABLES_PER_COMMIT == 0 {
                self.commit().await?;
            }
            let table = &mut self.state.edit().tables[index];
            table.step = step.clone();
            self.outlet.send(event(table.name.clone())).await?;
        }
        self.commit().await
    }
}
