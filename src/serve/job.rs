//! Runs one pipeline until it is told to end: continuously, or by its schedule.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::Post;
use super::post::Course;
use super::turn::Turns;
use super::view::Time;
use crate::config::Schedule;
use crate::config::roster::Roster;
use crate::error::{Error, Fault, Result};
use crate::pipeline::{self, Finish, Lag, Stage, Until};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The clock may be set, and another server may take a turn.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub async fn run(post: Arc<Post>, roster: Roster, end: CancellationToken) -> Result<()> {
    match post.definition.clone()?.schedule()? {
        Some(schedule) => by_schedule(&post, &schedule, &roster, &end).await,
        None => continuously(&post, &end).await,
    }
}

async fn continuously(post: &Post, end: &CancellationToken) -> Result<()> {
    let mut pause = FIRST_PAUSE;
    while !end.is_cancelled() {
        match attempt(post, Until::Stopped, end).await {
            Finish::Done => {
                post.finished(&Finish::Done);
                break;
            }
            // The next order says what it is now.
            Finish::Stopped => break,
            Finish::Failed(error) => return Err(error),
            Finish::OutOfRetries(error) => back_off(post, &error, &mut pause, end).await,
        }
    }
    Ok(())
}

async fn by_schedule(post: &Post, schedule: &Schedule, roster: &Roster, end: &CancellationToken) -> Result<()> {
    let turns = block_in_place(|| Turns::open(roster, &post.name))?;
    // A run that fails is not stored, so that the next job makes up for it at once.
    let (mut failed_at, mut own_last, mut pause) = (None, None, FIRST_PAUSE);
    while !end.is_cancelled() {
        let (turn, now) = (block_in_place(|| turns.try_take())?, Utc::now());
        let Some(turn) = turn else {
            wait(post, Course::Yielding, LOOK_EVERY, end).await;
            continue;
        };
        // A time that has yet to come was noted by a clock that was wrong.
        if turn.last.map_or(!schedule.begins_with_run(), |last| last > now + LONGEST_PAUSE) {
            block_in_place(|| turn.note(now))?;
            continue;
        }
        // Another server has made a run.
        if std::mem::replace(&mut own_last, turn.last) != turn.last {
            post.change(|standing| (standing.is_out_of_date, standing.failure) = (true, None));
        }
        let due = turn.last.max(failed_at.min(Some(now))).map_or(Some(now), |last| schedule.after(last));
        let due = due.ok_or_else(|| Error::usage("the schedule has no further time", "correct it"))?;
        if let Ok(left) = (due - now).to_std()
            && due > now
        {
            drop(turn);
            wait(post, Course::Waiting(Time(due)), left.min(LOOK_EVERY), end).await;
            continue;
        }
        match attempt(post, Until::CaughtUp, end).await {
            Finish::Done => (own_last, pause) = (Some(block_in_place(|| turn.note(now))?), FIRST_PAUSE),
            Finish::Stopped => {}
            Finish::Failed(error) => {
                post.fail(&error);
                failed_at = Some(now);
            }
            Finish::OutOfRetries(error) => {
                // Another server may reach what this one can't.
                drop(turn);
                back_off(post, &error, &mut pause, end).await;
            }
        }
    }
    Ok(())
}

/// An end that is down at the start may be only starting too, so that is `OutOfRetries`, and `Failed` needs a person.
async fn attempt(post: &Post, until: Until, end: &CancellationToken) -> Finish {
    let pipeline = match post.build() {
        Ok(pipeline) => pipeline,
        Err(error) => return Finish::Failed(error),
    };
    post.change(|standing| standing.course = Course::Working);
    let outcome = tokio::select! {
        outcome = Box::pin(pipeline::run(&pipeline, until, &post.progress, end)) => outcome,
        never = recover(post) => match never {},
    };
    post.change(|standing| standing.slot = outcome.slot.or(standing.slot.take()));
    match outcome.finish {
        Finish::Failed(error) if error.fault == Fault::Passing => Finish::OutOfRetries(error),
        Finish::Done => {
            info!("done");
            post.change(|standing| (standing.failure, standing.lag) = (None, Lag::default()));
            Finish::Done
        }
        other => other,
    }
}

/// The pipeline shows as failed meanwhile.
async fn back_off(post: &Post, error: &Error, pause: &mut Duration, end: &CancellationToken) {
    post.progress.count_retry();
    post.fail(error);
    info!("trying again in {} s", pause.as_secs());
    end.run_until_cancelled(sleep(*pause)).await;
    *pause = LONGEST_PAUSE.min(*pause * 2);
}

async fn wait(post: &Post, course: Course, time: Duration, end: &CancellationToken) {
    post.change(|standing| standing.course = course);
    end.run_until_cancelled(sleep(time)).await;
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
