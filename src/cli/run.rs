//! `logwake run`.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, error, error_span, info, warn};

use super::args::PipelineArgs;
use super::logs::Console;
use super::{Exit, fail, progress, signals};
use crate::config::{self, DEFAULT_NAME};
use crate::error::Result;
use crate::pipeline::{self, Finish, Pipeline, Until};
use crate::serve::{self, Post};

pub async fn run(args: &PipelineArgs, until: Until, listen: Option<String>, console: &Console) -> Result<Exit> {
    let (selection, mut pipelines) = (args.selection()?, Vec::new());
    for definition in config::definitions(&selection, &args.flags())? {
        pipelines.push((selection.blame(&definition.name, definition.build())?, Post::unsupervised(definition)));
    }
    let stop = signals::stop()?;
    if let Some(address) = listen {
        serve::show(pipelines.iter().map(|(_, post)| post.clone()).collect(), &address).await?;
    }
    let running = pipelines.into_iter().map(|(pipeline, post)| {
        let span =
            if pipeline.name == DEFAULT_NAME { Span::none() } else { error_span!("pipeline", name = pipeline.name) };
        let drop_command = args.drop_command(&pipeline.name);
        tokio::spawn(run_one(pipeline, post, until, drop_command, stop.clone(), console.clone()).instrument(span))
    });
    Ok(futures::future::try_join_all(running).await?.into_iter().fold(Exit::Done, Exit::max))
}

async fn run_one(
    pipeline: Pipeline,
    post: Arc<Post>,
    until: Until,
    drop_command: String,
    stop: CancellationToken,
    console: Console,
) -> Exit {
    let progress = &post.progress;
    let outcome = tokio::select! {
        outcome = pipeline::run(&pipeline, until, progress, &stop) => outcome,
        never = progress::show(&pipeline.name, progress, &console) => match never {},
    };
    post.finished(&outcome.finish);
    let tally = progress.tally();
    let exit = match outcome.finish {
        Finish::Done => {
            info!(rows_copied = tally.copied, changes = tally.changes, "done");
            Exit::Done
        }
        Finish::Stopped if until == Until::Stopped && pipeline.source.is_endless() => Exit::Done,
        Finish::Stopped => {
            warn!("stopped before the end; run the same command to go on");
            Exit::Unfinished
        }
        Finish::OutOfRetries(error) => {
            error!("giving up: {error}");
            Exit::Unfinished
        }
        Finish::Failed(error) => {
            // A process that went on with its other streams would hide this from whatever watches it.
            if until == Until::Stopped {
                stop.cancel();
            }
            fail(&error)
        }
    };
    if let Some(slot) = outcome.slot {
        warn!("{}", slot.left_behind(&drop_command));
    }
    exit
}
