//! Reads and writes the pipelines' documents, and settles which process holds one.
//!
//! Every write names the head that it replaces, so any write by another process is a fence. A warehouse has no lock that
//! ends with a process, and many bill for every sign of life. So a process that starts takes over at once, and one that
//! has been replaced stands by until its successor lets go or has been silent for its lease.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Warehouse;
use super::document::{Claim, Document, Stored};
use crate::change::{TableName, now};
use crate::error::{Error, Fault, Result};
use crate::pipeline::replaced;
use crate::sql::warehouse::{Part, State};

const STATE: &str = "_logwake_state_";
const RENEWALS_PER_LEASE: u32 = 3;
const MOST_TRIES: u32 = 20;
const MOST_DOUBLINGS: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Billing {
    None,
    ByUse,
}

/// What outlasts a session.
pub struct Claimant {
    process: u64,
    lease: Duration,
    billing: Billing,
    /// One for its first claim, and one more for each lease that it has outwaited.
    turns: AtomicU32,
}

impl Claimant {
    pub fn new(lease: Duration, billing: Billing) -> Self {
        Self { process: rand::random(), lease, billing, turns: AtomicU32::new(0) }
    }

    /// Two processes whose statements outlast the lease must not displace each other for ever.
    fn defers_to(&self, claim: &Claim) -> bool {
        let patience = self.lease * ((1 << self.turns.load(Relaxed).saturating_sub(1).min(MOST_DOUBLINGS)) - 1);
        claim.process != self.process && now() < claim.until.saturating_add(patience.as_nanos() as i64)
    }

    /// How old a reading may be, and the longest pause of one that stands by.
    fn pauses(&self) -> [Duration; 2] {
        match self.billing {
            Billing::None => [Duration::ZERO, Duration::from_secs(2)],
            Billing::ByUse => [Duration::from_secs(2), self.lease / RENEWALS_PER_LEASE],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    None,
    UntilClose,
    UntilCommit,
}

impl Warehouse {
    pub(super) fn own_name(&self, name: String) -> TableName {
        TableName::new(self.line.dialect().state_schema, name)
    }

    fn state(&self, key: u64) -> State {
        State { dialect: self.line.dialect(), table: self.own_name(format!("{STATE}{key:016x}")) }
    }

    pub(super) async fn own_tables(&mut self) -> Result<Vec<String>> {
        Ok(self.line.link.own_tables().await?.iter().map(|name| name.to_ascii_lowercase()).collect())
    }

    /// Keeps the document of the pipeline that it holds.
    pub(super) async fn reload(&mut self) -> Result<()> {
        let (held, mut found) = (self.key.filter(|_| self.hold != Hold::None), std::collections::BTreeMap::new());
        for name in self.own_tables().await? {
            let key = name.strip_prefix(STATE).and_then(|key| u64::from_str_radix(key, 16).ok());
            if let Some(key) = key.filter(|&key| Some(key) != held) {
                let state = self.state(key);
                match self.line.query(&state.read()).await {
                    Ok(rows) => found.extend(Stored::read(&state.table, rows)?.map(|stored| (key, stored))),
                    // Its pipeline may just have been dropped.
                    Err(error) if error.fault == Fault::Passing || self.own_tables().await?.contains(&name) => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
        }
        found.extend(held.and_then(|key| self.stored.remove_entry(&key)));
        (self.stored, self.read_at) = (found, Some(Instant::now()));
        Ok(())
    }

    /// What a holder has read stays good, as far as its own pipeline goes.
    pub(super) async fn refresh(&mut self) -> Result<()> {
        let [freshness, _] = self.claimant.pauses();
        let is_stale = self.hold == Hold::None && self.read_at.is_none_or(|read| read.elapsed() >= freshness);
        if is_stale { self.reload().await } else { Ok(()) }
    }

    /// A pipeline with no state yet gets it at the first commit.
    pub(super) async fn claim(&mut self, key: u64, hold: Hold) -> Result<bool> {
        let claimant = self.claimant.clone();
        for _ in 0..MOST_TRIES {
            (self.key, self.hold, self.line.fence) = (Some(key), Hold::None, None);
            self.reload().await?;
            let read = |stored: &Stored| stored.refusal.clone().map_or_else(|| Ok(stored.document.clone()), Err);
            let document = self.stored.get(&key).map(read).transpose()?;
            let other = document.as_ref().and_then(|document| document.claim.clone());
            self.displaced =
                other.clone().filter(|claim| claim.process != claimant.process && hold == Hold::UntilCommit);
            let other = other.filter(|claim| claim.process != claimant.process && hold == Hold::UntilClose);
            let is_first = claimant.turns.load(Relaxed) == 0;
            if !is_first && other.as_ref().is_some_and(|claim| claimant.defers_to(claim)) {
                return Ok(false);
            }
            self.hold = hold;
            if let Some(document) = document
                && !self.try_write(document, &[]).await?
            {
                continue;
            }
            claimant.turns.fetch_add((is_first || other.is_some()).into(), Relaxed);
            self.finish_pending().await?;
            return self.sweep().await.map(|()| true);
        }
        self.hold = Hold::None;
        Err(Error::passing("another process keeps changing the pipeline's state"))
    }

    /// Each answer that the pipeline is held makes the next one wait longer.
    pub(super) async fn is_held(&mut self, key: u64) -> Result<bool> {
        let [_, longest] = self.claimant.pauses();
        if let Some(since) = self.held_since {
            tokio::time::sleep(longest.min(since.elapsed() / 4)).await;
        }
        self.refresh().await?;
        let claim = self.stored.get(&key).and_then(|stored| stored.document.claim.as_ref());
        let is_held = claim.is_some_and(|claim| self.claimant.defers_to(claim));
        self.held_since = is_held.then(|| self.held_since.unwrap_or_else(Instant::now));
        Ok(is_held)
    }

    pub(super) fn committed(&self) -> Option<&Document> {
        Some(&self.stored.get(&self.key?)?.document)
    }

    /// Also notices a successor, as often as that is free.
    pub async fn keep_claim(&mut self) -> Result<()> {
        let Some(document) = self.committed().filter(|_| self.hold != Hold::None) else { return Ok(()) };
        let [_, pause] = self.claimant.pauses();
        if self.written_at.elapsed() > self.claimant.lease / RENEWALS_PER_LEASE {
            self.write(document.clone(), &[]).await?;
        } else if self.checked_at.max(self.written_at).elapsed() > pause {
            self.checked_at = Instant::now();
            self.line.check_fence().await?;
        }
        Ok(())
    }

    pub(super) async fn release(&mut self) -> Result<()> {
        let was_held = std::mem::replace(&mut self.hold, Hold::None) != Hold::None;
        if let Some(document) = self.committed().filter(|_| was_held) {
            self.try_write(document.clone(), &[]).await?;
        }
        self.line.fence = None;
        Ok(())
    }

    pub(super) async fn erase(&mut self) -> Result<()> {
        let key = self.key.ok_or_else(|| Error::unexpected("no pipeline is held"))?;
        self.line.check_fence().await?;
        (self.hold, self.line.fence, self.draft) = (Hold::None, None, None);
        self.stored.remove(&key);
        self.line.drop_tables([self.state(key).table]).await
    }

    /// The statements share its transaction.
    pub(super) async fn write(&mut self, document: Document, statements: &[String]) -> Result<()> {
        if self.try_write(document, statements).await? { Ok(()) } else { Err(replaced()) }
    }

    async fn try_write(&mut self, mut document: Document, statements: &[String]) -> Result<bool> {
        let key = self.key.ok_or_else(|| Error::unexpected("no pipeline is held"))?;
        let seen = match self.stored.get(&key) {
            Some(stored) => (stored.head.clone(), stored.has_more_parts),
            None => (self.found_state(key).await?, false),
        };
        let (state, (seen, had_more_parts)) = (self.state(key), seen);
        let Claimant { process, lease, .. } = *self.claimant;
        document.claim = match self.hold {
            Hold::None => self.displaced.take(),
            _ => Some(Claim { process, until: now() + lease.as_nanos() as i64 }),
        };
        // A revision alone would overtake a table that was restored, or made anew.
        if state.is_appended() && !self.line.is_written_by(&state, &seen.writer).await? {
            return Ok(false);
        }
        let mut parts = document.parts(seen.revision + 1, state.dialect.profile().longest_literal)?;
        let head = parts.remove(0);
        for part in &parts {
            self.line.execute(&state.insert(part)).await?;
        }
        if !self.line.transact(&state.replace(&seen, &head), statements).await?
            || state.is_appended() && !self.line.is_written_by(&state, &head.writer).await?
        {
            return Ok(false);
        }
        let prune = state.prune(&head);
        (self.line.fence, self.written_at) = (Some((state, head.writer.clone())), Instant::now());
        self.stored.insert(key, Stored { head, has_more_parts: !parts.is_empty(), document, refusal: None });
        if had_more_parts {
            self.line.execute(&prune).await?;
        }
        Ok(true)
    }

    /// Only the process that creates the table gives it a head, so it never has two.
    async fn found_state(&mut self, key: u64) -> Result<Part> {
        let state = self.state(key);
        self.line.link.define(std::slice::from_ref(&state.table.schema)).await?;
        if let Err(error) = self.line.execute(&state.create()).await {
            if !self.own_tables().await?.contains(&state.table.name) {
                return Err(error);
            }
            // Its maker may be about to write, or may have crashed.
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.line.query(&state.read()).await?.is_empty() {
                self.line.drop_tables([state.table]).await?;
            }
            return Err(replaced());
        }
        let head = Document::default().parts(0, usize::MAX)?.remove(0);
        self.line.execute(&state.insert(&head)).await.map(|()| head)
    }
}
