//! The user's program as a handler. A message reaches it only on standard input.

mod process;
mod resident;

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use self::process::{Printed, Process};
use self::resident::Resident;
use super::contract::{Call, Handler, Verdict, Worker, overdue};
use crate::client::program::Program;
use crate::error::Result;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A process for each message or batch, which acknowledges with status 0.
    #[default]
    Each,
    /// A long-lived process, which reads lines of `N JSON` and acknowledges each with `ok N`.
    Worker,
}

pub struct Exec {
    pub program: Program,
    pub mode: Mode,
    /// How many messages a long-lived process gets.
    pub restart_after: u64,
    /// What it prints goes on to another target.
    pub has_output: bool,
}

#[async_trait]
impl Handler for Exec {
    fn name(&self) -> String {
        self.program.name.clone()
    }

    fn identity(&self) -> String {
        format!("exec:{} {}", self.program.name, shell_words::join(&self.program.arguments))
    }

    async fn probe(&self) -> Result<()> {
        self.program.check()
    }

    fn worker(self: Arc<Self>) -> Box<dyn Worker> {
        match self.mode {
            Mode::Each => Box::new(Each(self)),
            Mode::Worker => Box::new(Resident::new(self)),
        }
    }
}

struct Each(Arc<Exec>);

impl Each {
    async fn run(&self, input: &[u8]) -> Result<Verdict, Verdict> {
        let stdout = if self.0.has_output { Stdio::piped() } else { Stdio::inherit() };
        let (mut process, mut stdin) = Process::start(&self.0.program, stdout)?;
        let feeding = async move {
            // It may end without reading, and its status says what it makes of that.
            let _ = stdin.write_all(input).await;
            drop(stdin);
            std::future::pending().await
        };
        let ending = async {
            let mut printed = Printed::default();
            while let Some(line) = process.line().await? {
                printed.push(line)?;
            }
            process.success().await.map(|()| Verdict::Done(printed.lines))
        };
        tokio::select! {
            ended = ending => ended,
            never = feeding => never,
        }
    }
}

#[async_trait]
impl Worker for Each {
    async fn call(&mut self, call: &Call, _: &[Call], limit: Duration) -> Verdict {
        let mut input = Vec::new();
        call.write(&mut input);
        input.push(b'\n');
        match tokio::time::timeout(limit, self.run(&input)).await {
            Ok(Ok(verdict) | Err(verdict)) => verdict,
            Err(_) => Verdict::Failed(overdue(limit)),
        }
    }
}
