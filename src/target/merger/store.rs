//! The Merger as a checkpoint store: who holds a pipeline, and which tables are its own.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::registry::{Registry, registry};
use super::table::{Contents, TableState, aside_of};
use super::{Driver, Merger, shares};
use crate::change::{Checkpoint, Share, TableName};
use crate::error::{Error, Result};
use crate::pipeline::{CheckpointStore, ExistingRows, Origin, Parked, PipelineId, Record};
use crate::sql::{Ddl, digest};

/// A warehouse stores it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    /// In the case that the target folds names to.
    pub target: TableName,
    pub source: TableName,
    /// Empty for the whole table.
    pub share: String,
    pub state: TableState,
}

impl Ownership {
    pub fn aside(&self) -> TableName {
        aside_of(&self.target, &self.share)
    }

    /// Whether another pipeline, with this share of that table, would write the same rows.
    pub fn clashes(&self, target: &TableName, share: &str) -> bool {
        self.target == *target && (self.share == share || self.share.is_empty() || share.is_empty())
    }
}

/// The claimed pipeline, as this process last saw it.
#[derive(Default)]
pub struct Holder {
    pub id: String,
    /// Zero until it is stored.
    pub fence: u64,
    pub checkpoint: Option<Checkpoint>,
}

impl Holder {
    /// Keeps the transaction from committing, unless this process still holds the pipeline.
    pub async fn advance(&mut self, driver: &mut dyn Driver, to: Option<&Checkpoint>) -> Result<()> {
        registry(driver).advance(self, to).await?;
        if to.is_some() {
            self.checkpoint = to.cloned();
        }
        Ok(())
    }

    pub async fn disown(&self, driver: &mut dyn Driver, ownership: &Ownership) -> Result<()> {
        registry(driver).disown(&self.id, ownership).await
    }

    pub async fn save_ownership(&self, driver: &mut dyn Driver, ownership: &Ownership) -> Result<()> {
        registry(driver).own(&self.id, ownership).await
    }
}

pub fn first_number<T: std::str::FromStr>(rows: super::TextRows) -> Option<T> {
    rows.into_iter().flatten().flatten().next()?.parse().ok()
}

impl Merger {
    pub(super) fn registry(&mut self) -> Box<dyn Registry + '_> {
        registry(self.driver.as_mut())
    }

    pub(super) async fn owned_by(&mut self, pipeline: &PipelineId) -> Result<Vec<Ownership>> {
        let all = self.registry().ownerships(pipeline).await?.into_iter();
        Ok(all.filter(|(owner, _)| owner == pipeline).map(|(_, ownership)| ownership).collect())
    }
}

#[async_trait]
impl CheckpointStore for Merger {
    async fn records(&mut self, pipeline: &str) -> Result<Vec<Record>> {
        self.registry().records(pipeline).await
    }

    async fn try_claim(&mut self, pipeline: &str, origin: &Origin) -> Result<bool> {
        if !self.driver.try_claim(digest(&[pipeline, &origin.identity])).await? {
            return Ok(false);
        }
        let records = self.records(pipeline).await?;
        if let Some(Record { id, .. }) = records.into_iter().find(|record| record.origin.identity == origin.identity) {
            self.begin().await?;
            let fence = self.registry().raise_fence(&id).await?;
            self.end().await?;
            self.holder.fence = fence;
            if self.driver.dialect().ddl == Ddl::CommitsItself {
                let owned = self.owned_by(&id).await?;
                self.holder.id.clone_from(&id.0);
                self.finish_swaps(owned).await?;
            }
        }
        Ok(true)
    }

    async fn is_claimed(&mut self, pipeline: &str, origin: &Origin) -> Result<bool> {
        self.driver.is_claimed(digest(&[pipeline, &origin.identity])).await
    }

    async fn enter(&mut self, pipeline: &Record) -> Result<()> {
        self.begin().await?;
        if self.holder.fence == 0 {
            self.registry().insert(pipeline).await?;
            self.holder.fence = 1;
        } else {
            self.registry().readdress(pipeline).await?;
        }
        (self.holder.id, self.holder.checkpoint) = (pipeline.id.0.clone(), pipeline.checkpoint.clone());
        self.end().await
    }

    async fn forget(&mut self, pipeline: &PipelineId) -> Result<()> {
        self.begin().await?;
        for ownership in self.owned_by(pipeline).await?.iter().filter(|own| own.state.aside.is_some()) {
            self.driver.execute(&self.driver.dialect().drop_table(&ownership.aside())).await?;
        }
        self.registry().forget(pipeline).await?;
        self.end().await
    }

    async fn parked(&mut self, pipeline: &PipelineId) -> Result<Vec<Parked>> {
        self.registry().parked(pipeline).await
    }

    async fn park(&mut self, parked: &Parked) -> Result<()> {
        self.begin().await?;
        registry(self.driver.as_mut()).park(&self.holder.id, parked).await?;
        self.seal().await
    }

    async fn resync(&mut self, pipeline: &PipelineId, tables: &BTreeSet<TableName>) -> Result<()> {
        self.holder.id.clone_from(&pipeline.0);
        self.begin().await?;
        self.registry().raise_fence(pipeline).await?;
        for mut ownership in self.owned_by(pipeline).await?.into_iter().filter(|own| tables.contains(&own.source)) {
            if ownership.state.contents == Contents::Shared && self.options.existing != ExistingRows::Replace {
                return Err(Error::stop(
                    format!("the rows that were kept in {} can't be told from the source's", ownership.target),
                    "give --set target.existing=replace to resync and to the next run, which removes both",
                ));
            }
            ownership.state.is_current = false;
            self.holder.save_ownership(self.driver.as_mut(), &ownership).await?;
        }
        for Parked { table, .. } in self.parked(pipeline).await?.iter().filter(|parked| tables.contains(&parked.table))
        {
            self.registry().unpark(&pipeline.0, table).await?;
        }
        self.end().await
    }

    async fn shares(&mut self, pipeline: &PipelineId) -> Result<Vec<Share>> {
        shares::all(self.driver.as_mut(), pipeline).await
    }

    async fn take_shares(&mut self, pipeline: &PipelineId, names: &BTreeSet<String>, seen: &[Share]) -> Result<()> {
        self.hold(pipeline, names, seen).await
    }

    async fn is_held(&mut self, holder: u64) -> Result<bool> {
        self.driver.is_claimed(holder).await
    }

    async fn evict(&mut self, holder: u64) -> Result<bool> {
        self.driver.try_claim(holder).await
    }
}
