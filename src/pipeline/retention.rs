//! Gives up a slot before the log that it retains fills the source's disk.

use std::time::Duration;

use indicatif::HumanBytes;

use super::gauge::Gauge;
use super::{Pipeline, Progress, Slot, Stage};
use crate::error::Error;

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Returns once the slot retains too much.
pub(super) async fn exceeded(pipeline: &Pipeline, progress: &Progress) -> Slot {
    if pipeline.max_retained_log.is_none() {
        return std::future::pending().await;
    }
    let mut gauge = Gauge::new(pipeline);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let tally = progress.tally();
        if let Some(checkpoint) = tally.checkpoint.filter(|_| tally.stage != Stage::StandingBy)
            && let Ok(Some(slot)) = gauge.slot(&checkpoint).await
            && is_over_limit(pipeline, &slot)
        {
            return slot;
        }
    }
}

pub fn is_over_limit(pipeline: &Pipeline, slot: &Slot) -> bool {
    pipeline.max_retained_log.is_some_and(|limit| slot.retained_bytes > Some(limit))
}

/// Comes while no session runs. Gives the error that the pipeline ends with.
pub async fn give_up(pipeline: &Pipeline, slot: &Slot) -> Error {
    let cause = format!(
        "the slot {} retained {} of log, which is more than max_retained_log",
        slot.name,
        HumanBytes(slot.retained_bytes.unwrap_or(0))
    );
    match async { pipeline.source.connect().await?.abandon_slot(&slot.name).await }.await {
        Ok(()) => Error::stop(
            format!("{cause}, so it was dropped"),
            "mend what held the pipeline up, run `logwake resync` on it, and start it; every table is then copied again",
        ),
        Err(error) => error.context(format_args!("{cause}, and it can't be dropped")),
    }
}
