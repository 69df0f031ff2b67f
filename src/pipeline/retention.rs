//! Gives up a slot before the log that it retains fills the source's disk.

use std::time::Duration;

use indicatif::HumanBytes;

use super::{Pipeline, Progress, Slot, Source, Stage};
use crate::error::{Error, Result};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Returns once the slot retains too much. It has a connection of its own, since a session may be stuck or failing.
pub async fn exceeded(pipeline: &Pipeline, progress: &Progress) -> Slot {
    let Some(limit) = pipeline.max_retained_log else { return std::future::pending().await };
    let mut source = None;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        match look(pipeline, progress, &mut source).await {
            Ok(Some(slot)) if slot.retained_bytes > Some(limit) => return slot,
            Ok(_) => {}
            Err(_) => source = None,
        }
    }
}

async fn look(pipeline: &Pipeline, progress: &Progress, source: &mut Option<Box<dyn Source>>) -> Result<Option<Slot>> {
    let tally = progress.tally();
    let Some(checkpoint) = tally.checkpoint.filter(|_| tally.stage != Stage::StandingBy) else { return Ok(None) };
    let Some(name) = pipeline.source.summarize(&checkpoint)?.slot else { return Ok(None) };
    let source = match source {
        Some(source) => source,
        None => source.insert(pipeline.source.connect().await?),
    };
    Ok(source.slots(Some(&name)).await?.into_iter().find(|slot| slot.name == name))
}

/// Comes after the session has ended. Gives the error that the pipeline ends with.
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
