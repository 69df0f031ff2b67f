//! Applies the dead letters that wait.

use std::collections::HashSet;

use super::letters::Letters;
use super::own::successor;
use super::sift::{Policy, Rejection};
use super::table::{Dating, Table};
use super::{Driver, Unfit};
use crate::change::Batch;
use crate::error::{Fault, Result};
use crate::pipeline::audit::Replayed;
use crate::sql::keeping::WriteMode;

/// Of the letters that are tried together.
const MOST_BYTES: usize = 32 << 20;

struct Opened {
    id: String,
    key: String,
    change: Batch,
    time: i64,
}

struct Replay {
    policy: Policy,
    dating: Dating,
    /// The keys of the letters that are still rejected.
    blocked: HashSet<String>,
    outcome: Replayed,
}

impl Replay {
    fn refuse(&mut self, id: &str, key: String, cause: &str) {
        self.outcome.refused.push(format!("letter {id}: {cause}"));
        self.blocked.insert(key);
    }
}

impl Table {
    pub async fn replay(&mut self, driver: &mut dyn Driver, unfit: Unfit) -> Result<Replayed> {
        let Some(letters) = self.letters.take() else { return Ok(Replayed::default()) };
        let outcome = Replayed { superseded: letters.count_superseded(driver).await?, ..Replayed::default() };
        if letters.count() == 0 {
            return Ok(outcome);
        }
        let (policy, dating) = (Policy::new(unfit, Rejection::BecomesLetter), self.dating(driver, 0).await?);
        let mut replay = Replay { policy, dating, blocked: HashSet::new(), outcome };
        let (mut group, mut bytes) = (Vec::new(), 0);
        for (id, key) in letters.queue() {
            match Letters::read(driver, &id).await.and_then(|letter| Ok((letter.batch(&self.offered)?, letter.time))) {
                Ok((change, time)) => {
                    bytes += change.memory();
                    group.push(Opened { id, key, change, time });
                }
                Err(error) if error.fault == Fault::Passing => return Err(error),
                Err(error) => replay.refuse(&id, key, &error.cause),
            }
            if bytes > MOST_BYTES {
                self.replay_group(driver, std::mem::take(&mut group), &mut replay).await?;
                bytes = 0;
            }
        }
        self.replay_group(driver, group, &mut replay).await.map(|()| replay.outcome)
    }

    /// Rows that have swapped a unique value land only together. Where each letter needs its own version, none can.
    async fn replay_group(&mut self, driver: &mut dyn Driver, group: Vec<Opened>, replay: &mut Replay) -> Result<()> {
        let can_join = matches!(self.mode, WriteMode::Merge | WriteMode::SoftDelete)
            && group.iter().all(|letter| !replay.blocked.contains(&letter.key));
        let changes = group.iter().map(|letter| letter.change.clone()).collect();
        let has_landed = can_join && self.attempt(driver, changes, replay.policy, None).await?.is_none();
        for Opened { id, key, change, time } in group {
            let refusal = if has_landed {
                None
            } else if replay.blocked.contains(&key) && !self.offered.key.is_empty() {
                Some("another letter of its row waits".to_owned())
            } else {
                replay.dating = Dating { version: successor(&replay.dating.version), time };
                self.attempt(driver, vec![change], replay.policy, Some(&replay.dating)).await?.map(|error| error.cause)
            };
            match refusal {
                Some(cause) => replay.refuse(&id, key, &cause),
                None => {
                    Letters::remove(driver, &id).await?;
                    replay.outcome.applied += 1;
                }
            }
        }
        Ok(())
    }
}
