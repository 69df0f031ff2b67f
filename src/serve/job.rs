//! Runs one pipeline until it is told to end: continuously, or by its schedule.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use super::Post;
use super::post::Course;
use super::turn::Turns;
use super::view::Time;
use crate::config::Schedule;
use crate::config::roster::Roster;
use crate::error::{Error, Fault, Result};
use crate::pipeline::{self, Finish, Stage, Until};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The clock may be set, and another server may take a turn.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub async fn run(post: Arc<Post>, roster: Roster, end: CancellationToken) -> Result<()> {
    match post.definition.clone()?.schedule()? {
        Some(schedule) => by_schedule(&post, &schedule, &roster, &end).await,
        None => run_once(&post, Until::Stopped, &end).await.map(drop),
    }
}

async fn by_schedule(post: &Post, schedule: &Schedule, roster: &Roster, end: &CancellationToken) -> Result<()> {
    let turns = block_in_place(|| Turns::open(roster, &post.name))?;
    // A run that fails is not stored, so that the next job makes up for it at once.
    let (mut failed_at, mut own_last) = (None, None);
    while !end.is_cancelled() {
        let (turn, now) = (block_in_place(|| turns.try_take())?, Utc::now());
        let course = match turn {
            None => Course::Yielding,
            Some(turn) => {
                if turn.last.is_none() && !schedule.begins_with_run() {
                    block_in_place(|| turn.note(now))?;
                    continue;
                }
                // Another server has made a run.
                if std::mem::replace(&mut own_last, turn.last) != turn.last {
                    post.change(|standing| (standing.is_out_of_date, standing.failure) = (true, None));
                }
                match turn.last.max(failed_at).map_or(Some(now), |last| schedule.after(last.min(now))) {
                    None => return Err(Error::usage("the schedule has no further time", "correct it")),
                    Some(due) if due > now => Course::Waiting(Time(due)),
                    Some(_) => {
                        match run_once(post, Until::CaughtUp, end).await {
                            Ok(Finish::Done) => own_last = Some(block_in_place(|| turn.note(now))?),
                            Ok(_) => {}
                            Err(error) => {
                                error!("{error}");
                                post.fail(&error);
                                failed_at = Some(now);
                            }
                        }
                        continue;
                    }
                }
            }
        };
        post.change(|standing| standing.course = course);
        let left = if let Course::Waiting(Time(due)) = course { (due - now).to_std().ok() } else { None };
        end.run_until_cancelled(sleep(left.unwrap_or(LOOK_EVERY).min(LOOK_EVERY))).await;
    }
    Ok(())
}

/// An end that is down at the start may be only starting too. So it is tried again, while the pipeline shows as failed.
async fn run_once(post: &Post, until: Until, end: &CancellationToken) -> Result<Finish> {
    let mut pause = FIRST_PAUSE;
    loop {
        let pipeline = post.build()?;
        post.change(|standing| standing.course = Course::Working);
        let outcome = tokio::select! {
            outcome = Box::pin(pipeline::run(&pipeline, until, &post.progress, end)) => outcome,
            never = recover(post) => match never {},
        };
        post.change(|standing| standing.slot = outcome.slot.or(standing.slot.take()));
        let error = match outcome.finish {
            Finish::Failed(error) if error.fault != Fault::Passing => return Err(error),
            Finish::Failed(error) | Finish::OutOfRetries(error) => error,
            // The next order says what it is now.
            Finish::Stopped => return Ok(Finish::Stopped),
            Finish::Done => {
                info!("done");
                post.change(|standing| standing.failure = None);
                if until == Until::Stopped {
                    post.finished(&Finish::Done);
                }
                return Ok(Finish::Done);
            }
        };
        error!("{error}; trying again in {} s", pause.as_secs());
        post.progress.count_retry();
        post.fail(&error);
        if end.run_until_cancelled(sleep(pause)).await.is_none() {
            return Ok(Finish::Stopped);
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Takes back the last run's failure once this one is under way.
async fn recover(post: &Post) -> std::convert::Infallible {
    while post.standing.borrow().failure.is_some() {
        sleep(Duration::from_millis(200)).await;
        if post.progress.tally().stage != Stage::Starting && post.progress.fault().is_none() {
            post.change(|standing| standing.failure = None);
        }
    }
    std::future::pending().await
}
