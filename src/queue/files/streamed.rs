//! What can't be read twice, as a carrier: standard input, a named pipe, or a command's output.
//!
//! A process keeps a copy for its later sessions. Another process reads all that it gets.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::command::Command;
use super::inbox::{self, Feed};
use super::layout::Layout;
use super::listing::file_table;
use super::rows::{Rows, Witness};
use super::{check_start, no_target, unreadable};
use crate::change::Lane;
use crate::error::{Findings, Result};
use crate::queue::Dial;
use crate::queue::carrier::{Cargo, Carrier, Inbox, Listed, Opening, Resumption, Role, Sender};
use crate::queue::input::Input;

pub enum Stream {
    Standard,
    /// Its path is absolute.
    Pipe(PathBuf),
    Command(Command),
}

impl Stream {
    pub fn table(&self) -> String {
        match self {
            Self::Standard => "stdin".to_owned(),
            Self::Pipe(path) => file_table(&path.to_string_lossy()),
            Self::Command(command) => file_table(&command.program.name),
        }
    }
}

#[derive(Clone)]
pub struct Streamed {
    stream: Arc<Stream>,
    layout: Layout,
    lane: Arc<Lane>,
    /// It can be opened only once.
    input: Arc<OnceCell<Arc<Input>>>,
}

impl Streamed {
    pub fn new(stream: Stream, layout: Layout) -> Self {
        let name = match &stream {
            Stream::Standard => "standard input".to_owned(),
            Stream::Pipe(path) => path.display().to_string(),
            Stream::Command(command) => format!("exec:{}", command.program.name),
        };
        let lane = Lane { topic: stream.table(), name, unit: layout.unit() }.into();
        Self { stream: stream.into(), layout, lane, input: Arc::default() }
    }

    /// Gives whether it has a row.
    pub(super) async fn read(&self, input: Arc<Input>, earlier: Option<Witness>, feed: &mut Feed) -> Result<bool> {
        let (stream, reader) =
            (input.stream, input.clone().reader().map_err(|error| unreadable(&self.lane.name, &error))?);
        let splitter = self.layout.splitter(input, Box::new(reader))?;
        let rows = Rows::new(self.lane.clone(), (&self.layout, splitter), stream, earlier);
        Ok(feed.read(rows).await?.0.has_rows())
    }

    async fn run(self, earlier: Option<Witness>, mut feed: Feed) -> Result<()> {
        let path = match &*self.stream {
            Stream::Standard => None,
            Stream::Pipe(path) => Some(path.clone()),
            Stream::Command(command) => return command.feed(&self, earlier, feed).await,
        };
        // An opening that was given up would take the pipe's bytes with it.
        let (cell, lane) = (self.input.clone(), self.lane.clone());
        let open = move || Input::open(path.as_deref(), |error| unreadable(&lane.name, &error)).map(Arc::new);
        let open = async move || tokio::task::spawn_blocking(open).await?;
        let input = tokio::spawn(async move { cell.get_or_try_init(open).await.cloned() }).await??;
        if !self.read(input, earlier, &mut feed).await? {
            tracing::warn!("{} has no row", self.lane.name);
        }
        Ok(())
    }
}

#[async_trait]
impl Dial<dyn Carrier> for Streamed {
    fn address(&self) -> String {
        self.lane.name.clone()
    }

    fn is_endless(&self) -> bool {
        matches!(&*self.stream, Stream::Command(command) if command.every.is_some())
    }

    async fn dial(&self) -> Result<Arc<dyn Carrier>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Carrier for Streamed {
    fn identity(&self) -> String {
        self.address()
    }

    async fn list(&self) -> Result<Vec<Listed>> {
        Ok(vec![Listed { name: self.lane.topic.clone(), detail: format!("the rows of {}", self.lane.name) }])
    }

    async fn review(&self, _: Role) -> Result<Findings> {
        let problem = if let Stream::Command(command) = &*self.stream { command.program.check().err() } else { None };
        Ok(Findings { problems: Vec::from_iter(problem), ..Findings::default() })
    }

    fn resumption(&self) -> Resumption {
        Resumption::Seeks
    }

    fn disorder(&self) -> Option<String> {
        None
    }

    async fn inbox(&self, opening: Opening) -> Result<Box<dyn Inbox>> {
        check_start(&opening)?;
        let earlier = opening.marks.and_then(|marks| marks.get(&self.lane.name)?.witness);
        Ok(inbox::spawn(|feed| self.clone().run(earlier, feed)))
    }

    async fn sender(&self, _: Cargo) -> Result<Box<dyn Sender>> {
        Err(no_target())
    }
}
