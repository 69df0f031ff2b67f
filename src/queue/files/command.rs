//! Runs a command, once or on an interval, and reads what it has printed.
//!
//! No row of an output is given until the command has ended with status 0. An output is kept until all of it is durable,
//! so a new session of this process reads on in it, and doesn't run the command for it again.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::process::Child;
use tokio::sync::Mutex;

use super::inbox::Feed;
use super::rows::Witness;
use super::streamed::Streamed;
use crate::client::program::Program;
use crate::client::temporary;
use crate::error::{Error, Fault, Result};
use crate::queue::input::Input;

/// With so many outputs that are not durable, the next run waits.
const MOST_KEPT: usize = 64;

pub struct Command {
    pub(super) program: Program,
    /// From the start of one run to that of the next.
    pub(super) every: Option<Duration>,
    runs: Mutex<Runs>,
    /// The upper half of its outputs' numbers.
    own: u32,
}

#[derive(Default)]
struct Runs {
    /// The last is always kept.
    outputs: VecDeque<Arc<Input>>,
    last_start: Option<Instant>,
    /// The output of another process that the checkpoint last named.
    foreign: Option<u64>,
}

/// Ends a command that is given up, with all that it has started.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Command {
    pub fn new(program: Program, every: Option<Duration>) -> Self {
        Self { program, every, runs: Mutex::default(), own: rand::random() }
    }

    pub(super) async fn feed(&self, reader: &Streamed, earlier: Option<Witness>, mut feed: Feed) -> Result<()> {
        let mut runs = self.runs.lock().await;
        let foreign = earlier.map(|(_, stream)| stream).filter(|stream| stream >> 32 != u64::from(self.own));
        // Another process has had the pipeline since, so what this one kept is older than what the target has.
        if foreign.is_some() && foreign != runs.foreign {
            *runs = Runs { foreign, ..Runs::default() };
        }
        let durable = runs.outputs.iter().position(|output| output.stream == earlier.map(|(_, stream)| stream));
        runs.outputs.drain(..durable.unwrap_or(0));
        // The count of deliveries at the end of each output that was read.
        let mut ends = VecDeque::new();
        loop {
            while let Some(output) = runs.outputs.get(ends.len()).cloned() {
                reader.read(output, earlier, &mut feed).await?;
                ends.push_back(feed.given);
            }
            if let Some(&first) = ends.front().filter(|_| ends.len() >= MOST_KEPT) {
                feed.until_durable(first).await?;
            }
            while ends.len() > 1 && ends.pop_front_if(|end| *end <= feed.durable()).is_some() {
                runs.outputs.pop_front();
            }
            let is_first = runs.outputs.is_empty();
            if !is_first {
                let Some((every, last_start)) = self.every.zip(runs.last_start) else { return Ok(()) };
                if feed.ends_within(every.saturating_sub(last_start.elapsed())).await {
                    return Ok(());
                }
            }
            runs.last_start = Some(Instant::now());
            // A command that has worked may work again.
            let output =
                self.run().await.map_err(|error| if is_first { error } else { error.with_fault(Fault::Passing) });
            runs.outputs.push_back(output?.into());
        }
    }

    async fn run(&self) -> Result<Input> {
        let name = &self.program.name;
        let mut spool = BufWriter::with_capacity(1 << 20, tokio::fs::File::from(temporary::file()?));
        let child = self.program.command().stdout(Stdio::piped()).spawn();
        let mut running = Running(child.map_err(|error| self.program.unstartable(&error))?);
        if let Some(mut printed) = running.0.stdout.take() {
            tokio::io::copy(&mut printed, &mut spool).await.map_err(temporary::unusable)?;
        }
        spool.flush().await.map_err(temporary::unusable)?;
        let status = running.0.wait().await.map_err(Error::unexpected)?;
        if !status.success() {
            return Err(Error::stop(
                format!("{name} ended with {status}, so none of its output is read"),
                "mend the command in the source's URL; its own errors are above",
            ));
        }
        Ok(Input::of_file(
            spool.into_inner().into_std().await,
            Some(u64::from(self.own) << 32 | u64::from(rand::random::<u32>())),
        ))
    }
}
