//! Finishes a migration: catches up, proves the copy, and moves the target's sequences on.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::ends::{Ends, Lag};
use super::pairing::{Pairing, Skip};
use super::{Mending, Report, compare_all};
use crate::change::{Checkpoint, Counter, TablePatterns};
use crate::error::{Error, Result};
use crate::pipeline::audit::Moved;
use crate::pipeline::{self, Access, Finish, Pipeline, Progress, Stage, Until, settings};

/// The least time for which the source must show no write.
const QUIET: Duration = Duration::from_secs(1);

pub struct Cutover {
    pub report: Report,
    /// None are moved unless the tables are equal.
    pub counters: Vec<Moved>,
}

pub async fn cutover(pipeline: &Pipeline) -> Result<Cutover> {
    let mut ends = Ends::open(pipeline).await?;
    let cutover = finish(&mut ends).await;
    ends.mirror.close().await;
    cutover
}

async fn finish(ends: &mut Ends<'_>) -> Result<Cutover> {
    catch_up(ends).await?;
    let (quiet_until, first) = (Instant::now() + QUIET, last_change(ends).await?);
    let given = ends.original.counters().await?;
    let report = compare_all(ends, &TablePatterns::default(), Mending::Report).await?;
    if !report.equal && !report.behind {
        return Ok(Cutover { report, counters: Vec::new() });
    }
    tokio::time::sleep_until(quiet_until).await;
    let (pairing, now) = (ends.pairing().await?, ends.original.counters().await?);
    let counters = as_written(&pairing, given);
    if report.behind
        || report.tables.iter().any(|table| table.lagging + table.changing > 0)
        || counters != as_written(&pairing, now)
        || ends.catch_up().await? == Lag::Some
        || last_change(ends).await? != first
    {
        return Err(Error::stop(
            "the source is still being written",
            "stop the application's writes, and run cutover again",
        ));
    }
    let mut mirror = ends.pipeline.target.mirror(Access::Write).await?;
    let moving = async {
        mirror.open(&ends.record).await?;
        mirror.advance_counters(&counters).await
    };
    let moved = moving.await;
    mirror.close().await;
    Ok(Cutover { report, counters: moved? })
}

async fn catch_up(ends: &mut Ends<'_>) -> Result<()> {
    if !ends.is_relayed() && ends.pipeline.source.is_endless() && ends.is_stopped().await? {
        settings::check_run(ends.pipeline, &ends.record).await?;
        info!("the pipeline is stopped; running it until it has caught up");
        match run_unless_taken(ends.pipeline).await {
            Finish::Failed(error) | Finish::OutOfRetries(error) => return Err(error),
            Finish::Done | Finish::Stopped => ends.reopen().await?,
        }
    }
    while ends.pairing().await?.tables.values().any(|pair| matches!(pair, Err(Skip::BeingCopied)))
        && !ends.is_stopped().await?
    {
        ends.reopen().await?;
    }
    match ends.catch_up().await? {
        Lag::Some => {
            Err(Error::stop("the pipeline is behind, and not catching up", "start it, or see what its log says"))
        }
        Lag::Unknown if !ends.is_foreign() => Err(Error::stop(
            "the source can't say whether the pipeline has caught up",
            "give the source's account and settings that the pipeline, or its publisher, runs with",
        )),
        Lag::None | Lag::Unknown => Ok(()),
    }
}

/// The pipeline's own process may come back at any time, and would never end.
async fn run_unless_taken(pipeline: &Pipeline) -> Finish {
    let (progress, stop) = (Arc::<Progress>::default(), CancellationToken::new());
    let mut running = pin!(pipeline::run(pipeline, Until::CaughtUp, &progress, &stop));
    loop {
        match tokio::time::timeout(QUIET, &mut running).await {
            Ok(outcome) => return outcome.finish,
            Err(_) if progress.tally().stage == Stage::StandingBy => stop.cancel(),
            Err(_) => {}
        }
    }
}

async fn last_change(ends: &mut Ends<'_>) -> Result<Option<u64>> {
    ends.refresh().await?;
    ends.mirror.rest().await?;
    Ok(ends.record.checkpoint.as_ref().and_then(Checkpoint::last_change))
}

/// Leaves out the counters of other tables, and gives the columns the names that they are written under.
fn as_written(pairing: &Pairing, mut counters: Vec<Counter>) -> Vec<Counter> {
    counters.retain_mut(|counter| {
        let was_free = counter.columns.is_empty();
        counter.columns.retain_mut(|(table, column)| {
            let Some(Ok(pair)) = pairing.tables.get(table) else { return false };
            let (schema, id) = (pair.lens.schema(), pair.source.lineage.id(column));
            let mut names = schema.columns.iter().map(|written| &written.name);
            let found =
                names.clone().find(|name| schema.lineage.id(name) == id).or_else(|| names.find(|name| *name == column));
            found.map(|name| column.clone_from(name)).is_some()
        });
        was_free || !counter.columns.is_empty()
    });
    counters
}
