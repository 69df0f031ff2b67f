//! Asks a source how far behind its pipeline is. It has a connection of its own, since a session may be stuck or failing.

use super::{Lag, Pipeline, Slot, Source};
use crate::change::Checkpoint;
use crate::error::Result;

pub struct Gauge<'a> {
    pipeline: &'a Pipeline,
    /// It is kept only after an answer.
    source: Option<Box<dyn Source>>,
}

impl<'a> Gauge<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        Self { pipeline, source: None }
    }

    pub async fn slot(&mut self, checkpoint: &Checkpoint) -> Result<Option<Slot>> {
        let Some(name) = self.pipeline.source.summarize(checkpoint)?.slot else { return Ok(None) };
        let source = self.source().await?;
        let slots = source.slots(Some(&name)).await?;
        self.source = Some(source);
        Ok(slots.into_iter().find(|slot| slot.name == name))
    }

    pub async fn lag(&mut self, checkpoint: &Checkpoint) -> Result<Lag> {
        let source = self.source().await?;
        let lag = source.lag(checkpoint).await?;
        self.source = Some(source);
        Ok(lag)
    }

    pub fn hang_up(&mut self) {
        self.source = None;
    }

    async fn source(&mut self) -> Result<Box<dyn Source>> {
        match self.source.take() {
            Some(source) => Ok(source),
            None => self.pipeline.source.connect().await,
        }
    }
}
