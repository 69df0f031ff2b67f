//! The control topic as a checkpoint store. It holds one pipeline.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::Publisher;
use crate::change::{Share, TableName};
use crate::error::{Error, Result};
use crate::pipeline::{CheckpointStore, Origin, Parked, PipelineId, Record};
use crate::queue::control::{Note, Owner};

impl Publisher {
    fn holds(&self, name: &str, origin: &Origin) -> bool {
        self.journal
            .ledger
            .pipeline()
            .is_some_and(|owner| owner.name == name && owner.source_identity == origin.identity)
    }
}

#[async_trait]
impl CheckpointStore for Publisher {
    async fn records(&mut self, name: &str) -> Result<Vec<Record>> {
        self.journal.refresh().await?;
        let ledger = &self.journal.ledger;
        let record = ledger.pipeline().filter(|owner| owner.name == name).cloned().map(|owner| Record {
            id: PipelineId(owner.id),
            name: owner.name,
            origin: Origin { identity: owner.source_identity, address: owner.source_address },
            checkpoint: ledger.checkpoint(),
        });
        Ok(Vec::from_iter(record))
    }

    /// A new pipeline claims when it enters, so that one which is refused leaves nothing and disturbs nobody.
    async fn try_claim(&mut self, name: &str, origin: &Origin) -> Result<bool> {
        self.journal.refresh().await?;
        Ok(!self.holds(name, origin) || self.journal.try_claim().await?)
    }

    async fn is_claimed(&mut self, name: &str, origin: &Origin) -> Result<bool> {
        self.journal.refresh().await?;
        Ok(self.holds(name, origin) && self.journal.is_held_by_another())
    }

    async fn enter(&mut self, Record { id, name, origin, .. }: &Record) -> Result<()> {
        let is_free = |publisher: &Self| publisher.journal.ledger.pipeline().is_none_or(|owner| owner.id == id.0);
        let was_claimed = self.journal.epoch() != 0;
        self.journal.create().await?;
        // A checkpoint that was read before the claim may be out of date.
        let is_new = |publisher: &Self| was_claimed || publisher.journal.ledger.pipeline().is_none();
        if !(is_free(self) && is_new(self) && self.journal.try_claim().await? && is_free(self) && is_new(self)) {
            return Err(Error::passing(format!("another process holds topic {}", self.journal.partition.topic)));
        }
        let Origin { identity: source_identity, address: source_address } = origin.clone();
        let owner = Owner { id: id.0.clone(), name: name.clone(), source_identity, source_address };
        if self.journal.ledger.pipeline() != Some(&owner) {
            self.journal.write(Note::Pipeline(owner)).await?;
        }
        Ok(())
    }

    async fn forget(&mut self, _: &PipelineId) -> Result<()> {
        self.journal.write(Note::Dropped).await
    }

    async fn parked(&mut self, pipeline: &PipelineId) -> Result<Vec<Parked>> {
        let ledger = &self.journal.ledger;
        Ok(if ledger.pipeline().is_some_and(|owner| owner.id == pipeline.0) {
            ledger.parked.clone()
        } else {
            Vec::new()
        })
    }

    async fn park(&mut self, parked: &Parked) -> Result<()> {
        self.journal.write(Note::Park(parked.clone())).await
    }

    async fn resync(&mut self, _: &PipelineId, tables: &BTreeSet<TableName>) -> Result<()> {
        self.journal.ask(Note::Resync(tables.iter().cloned().collect())).await
    }

    async fn shares(&mut self, _: &PipelineId) -> Result<Vec<Share>> {
        Ok(Vec::new())
    }

    async fn take_shares(&mut self, _: &PipelineId, _: &BTreeSet<String>, _: &[Share]) -> Result<()> {
        Err(Error::usage("several processes can't share a publisher", "remove source.group"))
    }

    async fn is_held(&mut self, _: u64) -> Result<bool> {
        Ok(false)
    }

    async fn evict(&mut self, _: u64) -> Result<bool> {
        Ok(false)
    }
}
