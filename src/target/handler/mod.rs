//! The targets that are handed each message: a command, an HTTP service, email, or a Rust function.
//!
//! Each kind supplies only `contract.rs`. The documents, order, retries and the guarantee (`shift.rs`) are the same for all.

mod backlog;
mod changes;
pub mod contract;
mod crew;
mod document;
#[cfg(feature = "smtp")]
pub mod email;
pub mod exec;
pub mod field;
pub mod function;
pub mod http;
mod line;
mod memo;
pub mod output;
pub mod pace;
mod round;
mod shift;
pub mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use self::contract::Handler;
use self::field::Field;
use self::output::{Output, OutputOptions};
use self::pace::Pace;
use self::shift::Shift;
use crate::change::{Event, TableName, TableSchema};
use crate::error::{Error, Fault, Findings, Result};
use crate::pipeline::apart::{Courier, CourierConnector, Past, Work};
use crate::pipeline::{Holdings, Inspection, Offer, PipelineId, Placement, Progress, Wants};

/// How long a handler may take to show that it can be reached.
const PROBE_LIMIT: Duration = Duration::from_secs(8);

pub struct HandlerOptions {
    /// It gets the messages that no route takes.
    pub handler: Arc<dyn Handler>,
    pub routes: Option<Routes>,
    pub workers: usize,
    /// The most messages in a call, if calls are batches.
    pub batch: Option<usize>,
    pub retries: u32,
    pub backoff: Duration,
    pub timeout: Duration,
    pub pace: Pace,
    /// JSON.
    pub parameters: Option<String>,
    pub dead_letters: Option<PathBuf>,
    pub output: Option<OutputOptions>,
    /// The user has chosen a field as each message's key.
    pub has_own_key: bool,
}

pub struct Routes {
    pub field: Field,
    pub handlers: BTreeMap<String, Arc<dyn Handler>>,
}

impl HandlerOptions {
    /// In the order of their routes' numbers.
    fn handlers(&self) -> impl Iterator<Item = &Arc<dyn Handler>> {
        std::iter::once(&self.handler).chain(self.routes.iter().flat_map(|routes| routes.handlers.values()))
    }

    fn handler(&self, route: usize) -> &Arc<dyn Handler> {
        self.handlers().nth(route).unwrap_or(&self.handler)
    }

    /// A truncate that lacks the field bears on every handler's rows.
    fn routes(&self, document: &str) -> Result<Range<usize>> {
        let Some(Routes { field, handlers }) = &self.routes else { return Ok(0..1) };
        if let Some(value) = field.of_either_row(document).map(field::text) {
            let route = handlers.keys().position(|own| *own == value).map_or(0, |index| index + 1);
            return Ok(route..route + 1);
        }
        match field.lacking(document) {
            Some(column) => Err(Error::stop(
                format!("an update can't be routed, since the log lacks its unchanged {column}"),
                "route by another field, or have the source log whole rows, as with REPLICA IDENTITY FULL, and resync",
            )),
            None if field::find(document, "op") == Some("\"t\"") => Ok(0..handlers.len() + 1),
            None => Ok(0..1),
        }
    }
}

pub struct HandlerConnector {
    options: Arc<HandlerOptions>,
    /// From then on, a handler that is away is waited for.
    was_reached: AtomicBool,
}

impl HandlerConnector {
    pub fn new(options: HandlerOptions) -> Self {
        Self { options: options.into(), was_reached: AtomicBool::new(false) }
    }
}

#[async_trait]
impl CourierConnector for HandlerConnector {
    /// A handler's absence is only a finding, since `status` and `drop` have no need of it.
    async fn connect(&self) -> Result<Box<dyn Courier>> {
        let mut problems = Vec::new();
        if !self.was_reached.load(Relaxed) {
            let probes = Vec::from_iter(self.options.handlers().map(|handler| probe(handler.as_ref())));
            problems.extend(futures::future::join_all(probes).await.into_iter().filter_map(Result::err));
            self.was_reached.store(problems.is_empty(), Relaxed);
        }
        let output = match &self.options.output {
            Some(options) => Some(Output::connect(options).await?),
            None => None,
        };
        Ok(Box::new(Dispatcher {
            options: self.options.clone(),
            problems,
            output,
            shift: None,
            progress: Arc::default(),
        }))
    }
}

async fn probe(handler: &dyn Handler) -> Result<()> {
    let error = match tokio::time::timeout(PROBE_LIMIT, handler.probe()).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) if error.fault != Fault::Passing => return Err(error),
        Ok(Err(error)) => error.cause,
        Err(_) => "it doesn't answer".to_owned(),
    };
    let remedy = "check its URL, that it runs, and that its certificate's issuer is trusted";
    Err(Error::stop(format!("can't reach {}: {error}", handler.name()), remedy))
}

struct Dispatcher {
    progress: Arc<Progress>,
    options: Arc<HandlerOptions>,
    problems: Vec<Error>,
    /// Until the shift has it.
    output: Option<Output>,
    shift: Option<Shift>,
}

impl Dispatcher {
    fn output(&mut self) -> Option<&mut Output> {
        self.output.as_mut().or(self.shift.as_mut().and_then(|shift| shift.output.as_mut()))
    }

    fn shift(&mut self) -> Result<&mut Shift> {
        self.shift.as_mut().ok_or_else(|| Error::unexpected("the handler was not prepared"))
    }
}

#[async_trait]
impl Courier for Dispatcher {
    fn report_to(&mut self, progress: &Arc<Progress>) {
        self.progress = progress.clone();
    }

    /// One command may feed two outputs from one source.
    fn identity(&self) -> String {
        let output = self.output.as_ref().map(Output::identity).unwrap_or_default();
        format!("{}\n{output}", self.options.handler.identity())
    }

    fn recall(&mut self, past: Past<'_>) -> Result<()> {
        let Some(output) = self.output() else { return Ok(()) };
        let note = past.note.map(shift::note_of_output).transpose()?.flatten();
        output.recall(Past { note: note.as_deref(), ..past })
    }

    async fn inspect(&mut self, offer: &Offer) -> Result<Inspection> {
        let mut findings = Findings { problems: self.problems.clone(), ..Findings::default() };
        if self.options.has_own_key && !offer.tables.is_empty() {
            let cause = "target.key is for plain messages, and a row has its table's key";
            findings.problems.push(Error::usage(cause, "remove it"));
        }
        if let Some(output) = &mut self.output {
            findings.absorb(output.inspect().await?);
        }
        let placements = offer.tables.iter().map(|table| Placement {
            source: table.clone(),
            target: TableName::new("", self.options.handler.name()),
            types: vec![Some("a field".to_owned()); table.columns.len()],
        });
        Ok(Inspection { wants: Wants::History, holdings: Holdings::new(), placements: placements.collect(), findings })
    }

    /// Each document names its own columns, and a new copy would have a handler act on every row again.
    fn can_go_on(&self, _: &TableSchema, _: &TableSchema) -> bool {
        true
    }

    async fn prepare(&mut self, pipeline: &PipelineId, note: Option<&str>) -> Result<String> {
        let (shift, note) =
            Shift::begin(self.options.clone(), self.output.take(), pipeline, note, &self.progress).await?;
        self.shift = Some(shift);
        Ok(note)
    }

    async fn stage(&mut self, events: Vec<Event>) -> Result<()> {
        self.shift().map(|shift| shift.stage(events))
    }

    async fn work(&mut self, stop: &CancellationToken) -> Result<Work> {
        self.shift()?.work(stop).await
    }

    async fn flush(&mut self) -> Result<String> {
        self.shift()?.commit().await
    }

    async fn note_stored(&mut self) -> Result<()> {
        let Some(output) = self.output() else { return Ok(()) };
        output.note_stored().await
    }

    async fn forget(&mut self) -> Result<()> {
        let Some(output) = self.output() else { return Ok(()) };
        output.forget().await
    }

    async fn close(&mut self) {
        if let Some(shift) = &mut self.shift {
            shift.close().await;
        }
        if let Some(output) = self.output() {
            output.close().await;
        }
        self.shift = None;
    }
}
