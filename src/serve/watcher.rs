//! Samples a pipeline's throughput, and asks its source for the lag and the retained log, whether or not it runs.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::Post;
use super::view::{Activity, Sample, Time};
use crate::error::{Error, Fault, Result};
use crate::pipeline::gauge::Gauge;
use crate::pipeline::{Lag, Phase, Pipeline, Slot, Summary, manage, retention};

const EVERY: Duration = Duration::from_secs(10);
const MOST_SAMPLES: usize = 360;
/// A pipeline that has just begun has no checkpoint to ask about.
const SOON: Duration = Duration::from_secs(1);
const ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// A server may lock an account that keeps failing to log in.
const AFTER_REFUSAL: Duration = Duration::from_secs(300);

pub async fn watch(post: &Post) -> Infallible {
    match post.pipeline.as_ref().filter(|pipeline| pipeline.source.tells_lag()) {
        Some(pipeline) => tokio::join!(sample(post), ask(post, pipeline)).0,
        None => sample(post).await,
    }
}

async fn sample(post: &Post) -> Infallible {
    let (mut before, mut ticks) = ((0, Instant::now()), interval_at(Instant::now() + SOON, EVERY));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let tally = post.progress.tally();
        let now = (tally.ever_copied + tally.changes, Instant::now());
        let rows_per_second = (now.0 - before.0) as f64 / EVERY.max(now.1 - before.1).as_secs_f64();
        before = now;
        post.change(|standing| {
            standing.history.drain(..standing.history.len().saturating_sub(MOST_SAMPLES - 1));
            standing.history.push_back(Sample {
                time: Time::now(),
                rows_per_second,
                lag_seconds: standing.lag.seconds,
            });
        });
    }
}

async fn ask(post: &Post, pipeline: &Pipeline) -> Infallible {
    let (mut gauge, mut pause, mut recall_at) = (Gauge::new(pipeline), SOON, Instant::now());
    loop {
        sleep(pause).await;
        let (activity, began) = (post.activity(), Instant::now());
        if needs_recall(post, activity) && began >= recall_at {
            let is_recalled =
                matches!(timeout(ANSWER_LIMIT, manage::recall(pipeline, &post.progress)).await, Ok(Ok(())));
            post.change(|standing| standing.is_out_of_date = !is_recalled);
            // It may wake a warehouse that bills by use.
            recall_at = if is_recalled && post.summary().is_some() { began } else { began + AFTER_REFUSAL };
        }
        let answer = timeout(ANSWER_LIMIT, read(post, &mut gauge, activity)).await;
        pause = match &answer {
            Ok(Err(error)) if error.fault != Fault::Passing => AFTER_REFUSAL,
            Ok(Ok(None)) => SOON,
            // A source for which an answer is hard work is asked less often.
            _ => (began.elapsed() * 10).clamp(EVERY, EVERY * 6),
        };
        let (lag, slot) = answer.ok().and_then(Result::ok).flatten().unwrap_or_default();
        post.change(|standing| (standing.lag, standing.slot) = (lag, slot.clone()));
        if let Some(slot) = slot.filter(|slot| is_idle(post.activity()) && !slot.active)
            && let Some(error) = tend(post, pipeline, &slot).await
        {
            post.fail(&error);
        }
        // The server may have no connection to spare for a session that is trying to start.
        if activity != Some(Activity::Streaming) {
            gauge.hang_up();
        }
    }
}

/// Does for a slot that nothing reads what a session would do, and gives the error that it would end with.
async fn tend(post: &Post, pipeline: &Pipeline, slot: &Slot) -> Option<Error> {
    if slot.is_lost {
        let cause = format!("the source has recycled log that the slot {} needs", slot.name);
        let lost = Error::stop(cause, "resync every table, and start the pipeline");
        return post.standing.borrow().failure.is_none().then_some(lost);
    }
    // A process that copies has its slot idle. A target that doesn't answer must not cost the source its disk.
    let is_held = async || matches!(timeout(ANSWER_LIMIT, manage::is_held(pipeline)).await, Ok(Ok(true)));
    if !retention::is_over_limit(pipeline, slot) || is_held().await || !is_idle(post.activity()) {
        return None;
    }
    Some(retention::give_up(pipeline, slot).await)
}

fn is_idle(activity: Option<Activity>) -> bool {
    matches!(activity, None | Some(Activity::Waiting))
}

/// Whether the target knows the checkpoint better than this process does.
fn needs_recall(post: &Post, activity: Option<Activity>) -> bool {
    let set = |is_out_of_date| post.change(|standing| standing.is_out_of_date = is_out_of_date);
    match activity {
        Some(Activity::Copying | Activity::Streaming) => set(false),
        Some(Activity::Starting | Activity::Retrying) => {}
        Some(Activity::StandingBy) => {
            set(true);
            return post.progress.tally().checkpoint.is_none();
        }
        None | Some(Activity::Waiting) => return post.standing.borrow().is_out_of_date,
    }
    false
}

/// Nothing until there is a checkpoint.
async fn read(post: &Post, gauge: &mut Gauge<'_>, activity: Option<Activity>) -> Result<Option<(Lag, Option<Slot>)>> {
    let Some(checkpoint) = post.progress.tally().checkpoint else { return Ok(None) };
    let slot = gauge.slot(&checkpoint).await?;
    let is_elsewhere = activity == Some(Activity::StandingBy)
        || is_idle(activity)
            && (slot.as_ref().is_some_and(|slot| slot.active) || post.standing.borrow().is_out_of_date);
    let streams = |summary: Summary| {
        summary.tables.iter().map(|table| table.1).chain([summary.phase]).any(|it| it == Phase::Stream)
    };
    let has_lag = !is_elsewhere && post.summary().is_some_and(streams);
    // The retained log is worth having even if the lag can't be told.
    let lag = if has_lag { gauge.lag(&checkpoint).await.unwrap_or_default() } else { Lag::default() };
    Ok(Some((lag, slot)))
}
