//! Keeps a pipeline going: starts it again after a passing fault, and ends it when told to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::gauge::Gauge;
use super::session::{Memory, Session};
use super::{Ending, NoticeKind, Pipeline, Progress, Slot, Until, replaced, retention};
use crate::error::{Error, Fault};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A run that should end gives up after this long with nothing committed, or after this many retries in all.
const RETRY_WINDOW: Duration = Duration::from_secs(60);
const MOST_RETRIES: u32 = 100;
const STAND_ASIDE_AFTER: Duration = Duration::from_secs(15);
const MOST_IDLE_SURVEYS: u32 = 5;
/// How long a statement at the target may take to finish, once told to stop.
const STOP_GRACE: Duration = Duration::from_secs(8);
const SLOT_QUERY_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub enum Finish {
    Done,
    Stopped,
    OutOfRetries(Error),
    Failed(Error),
}

pub struct Outcome {
    pub finish: Finish,
    /// What the pipeline leaves at its source.
    pub slot: Option<Slot>,
}

pub async fn run(pipeline: &Pipeline, until: Until, progress: &Arc<Progress>, stop: &CancellationToken) -> Outcome {
    let ended = tokio::select! {
        finish = supervise(pipeline, until, progress, stop) => Ok(finish),
        () = async { stop.cancelled().await; tokio::time::sleep(STOP_GRACE).await } => Ok(Finish::Stopped),
        slot = retention::exceeded(pipeline, progress) => Err(slot),
    };
    let finish = match ended {
        Ok(finish) => finish,
        Err(slot) => Finish::Failed(retention::give_up(pipeline, &slot).await),
    };
    progress.ended();
    pipeline.source.leave().await;
    Outcome { finish, slot: slot_left(pipeline, progress).await }
}

async fn supervise(pipeline: &Pipeline, until: Until, progress: &Arc<Progress>, stop: &CancellationToken) -> Finish {
    let mut memory = Memory::default();
    let mut pause = FIRST_PAUSE;
    let mut failing_since = None;
    let (mut retries, mut idle_surveys) = (0, 0);
    loop {
        let commits = progress.tally().commits;
        let error = match (Session { pipeline, until, progress, stop, memory: &mut memory }).run().await {
            Ok(Some(Ending::Done)) => return Finish::Done,
            Ok(Some(Ending::Resurvey)) => {
                idle_surveys = if progress.tally().commits > commits { 0 } else { idle_surveys + 1 };
                if idle_surveys < MOST_IDLE_SURVEYS {
                    continue;
                }
                Error::passing("the source's tables keep changing before anything is committed")
            }
            Ok(None) => return Finish::Stopped,
            Err(error) if error.fault == Fault::Passing && memory.has_connected => error,
            Err(error) => return Finish::Failed(error),
        };
        if progress.tally().commits > commits {
            (failing_since, pause) = (None, FIRST_PAUSE);
        }
        retries += 1;
        let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
        if until == Until::CaughtUp && (failing_for > RETRY_WINDOW || retries > MOST_RETRIES) {
            return Finish::OutOfRetries(error);
        }
        if failing_for > STAND_ASIDE_AFTER {
            pipeline.source.stand_aside();
        }
        // It is also how a resync, a replay or a repair has the pipeline start again.
        if error == replaced() {
            progress.note(NoticeKind::Warning, error.clone());
        } else {
            progress.retrying(&error);
        }
        warn!("{error}; retrying in {:.1} s", pause.as_secs_f32());
        let jittered = pause.mul_f32(rand::random_range(0.8..1.2));
        if stop.run_until_cancelled(tokio::time::sleep(jittered)).await.is_none() {
            return Finish::Stopped;
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

async fn slot_left(pipeline: &Pipeline, progress: &Progress) -> Option<Slot> {
    let checkpoint = progress.tally().checkpoint?;
    let name = pipeline.source.summarize(&checkpoint).ok()?.slot?;
    match tokio::time::timeout(SLOT_QUERY_LIMIT, Gauge::new(pipeline).slot(&checkpoint)).await {
        Ok(Ok(slot)) => slot,
        _ => Some(Slot { name, active: false, is_lost: false, retained_bytes: None, limit_bytes: None }),
    }
}
