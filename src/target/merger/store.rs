//! The state tables: each pipeline's checkpoint, which pipeline owns each table, and the tables that are parked.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::shares::{self, SHARES};
use super::table::{Contents, TableState, aside_of};
use super::{Driver, Merger, Needs};
use crate::change::{Checkpoint, Share, TableName};
use crate::error::{Error, Fault, Result};
use crate::pipeline::{CheckpointStore, ExistingRows, Origin, Parked, PipelineId, Record};
use crate::sql::{Ddl, Dialect, digest, list, literal, qualified};

/// Each row has its own. Later formats keep these columns, so pipelines of several versions can share a target.
const FORMAT: u32 = 1;
const PIPELINES: &str = "_logwake_pipelines";
const TABLES: &str = "_logwake_tables";
const PARKED: &str = "_logwake_parked";

/// An empty `share` is the whole table.
fn definitions(Dialect { text_type: text, key_text_type: key, .. }: &Dialect) -> [(&'static str, String); 2] {
    let pipelines = format!(
        "id {key} PRIMARY KEY, format INTEGER NOT NULL, name {key} NOT NULL, source_identity {key} NOT NULL, \
         source_address {text} NOT NULL, fence BIGINT NOT NULL, checkpoint {text} NOT NULL, \
         checkpoint_detail {text} NOT NULL, UNIQUE (name, source_identity)"
    );
    let tables = format!(
        "target_schema {key} NOT NULL, target_table {key} NOT NULL, format INTEGER NOT NULL, \
         pipeline_id {text} NOT NULL, source_schema {text} NOT NULL, source_table {text} NOT NULL, \
         state {text} NOT NULL, share {key} NOT NULL DEFAULT '', PRIMARY KEY (target_schema, target_table, share)"
    );
    [(PIPELINES, pipelines), (TABLES, tables)]
}

#[derive(Clone, Debug)]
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

    fn row(&self, pipeline: &str) -> String {
        let [schema, table, share, id] = [&self.target.schema, &self.target.name, &self.share, pipeline].map(literal);
        format!("target_schema = {schema} AND target_table = {table} AND share = {share} AND pipeline_id = {id}")
    }

    pub fn drop_aside(&self) -> String {
        format!("DROP TABLE IF EXISTS {}", qualified(&self.aside()))
    }
}

/// The claimed pipeline's row, as this process last saw it.
#[derive(Default)]
pub struct Holder {
    pub id: String,
    /// Zero until the row exists.
    fence: u64,
    checkpoint: Option<Checkpoint>,
}

impl Holder {
    /// Fails unless this process still holds the pipeline.
    pub async fn advance(&mut self, driver: &mut dyn Driver, to: Option<&Checkpoint>) -> Result<()> {
        let seen = literal(self.checkpoint.as_ref().map_or("", |stored| &stored.position));
        let mut changes = format!("checkpoint = {}", to.map_or_else(|| seen.clone(), |to| literal(&to.position)));
        if let Some(to) = to.filter(|to| self.checkpoint.as_ref().is_none_or(|stored| stored.detail != to.detail)) {
            changes += &format!(", checkpoint_detail = {}", literal(&to.detail));
        }
        let (table, id, fence) = (name(driver, PIPELINES), literal(&self.id), self.fence);
        let update =
            format!("UPDATE {table} SET {changes} WHERE id = {id} AND fence = {fence} AND checkpoint = {seen}");
        if driver.execute(&update).await? != 1 {
            return Err(replaced());
        }
        if to.is_some() {
            self.checkpoint = to.cloned();
        }
        Ok(())
    }

    /// As `advance`, for a transaction that has no checkpoint to go by.
    pub async fn confirm(&self, driver: &mut dyn Driver) -> Result<()> {
        let update = format!("UPDATE {} SET fence = fence WHERE {}", name(driver, PIPELINES), self.row());
        if driver.execute(&update).await? == 1 { Ok(()) } else { Err(replaced()) }
    }

    /// As `confirm`, and writes nothing.
    pub async fn check(&self, driver: &mut dyn Driver) -> Result<()> {
        let query = format!("SELECT id FROM {} WHERE {}", name(driver, PIPELINES), self.row());
        if driver.query(&query).await?.is_empty() { Err(replaced()) } else { Ok(()) }
    }

    fn row(&self) -> String {
        format!("id = {} AND fence = {}", literal(&self.id), self.fence)
    }

    pub async fn disown(&self, driver: &mut dyn Driver, ownership: &Ownership) -> Result<()> {
        driver
            .execute(&format!("DELETE FROM {} WHERE {}", name(driver, TABLES), ownership.row(&self.id)))
            .await
            .map(drop)
    }

    pub async fn save_ownership(&self, driver: &mut dyn Driver, ownership: &Ownership) -> Result<()> {
        let Ownership { target, source, share, state } = ownership;
        let state = serde_json::to_string(state).map_err(Error::unexpected)?;
        let values = [&target.schema, &target.name, &self.id, &source.schema, &source.name, &state, share]
            .map(|text| literal(text));
        let [.., source_schema, source_table, state, _] = &values;
        let table = name(driver, TABLES);
        let update = format!(
            "UPDATE {table} SET source_schema = {source_schema}, source_table = {source_table}, state = {state} WHERE {}",
            ownership.row(&self.id)
        );
        if driver.execute(&update).await? == 0 {
            let columns = "target_schema, target_table, pipeline_id, source_schema, source_table, state, share, format";
            let insert = format!("INSERT INTO {table} ({columns}) VALUES ({}, {FORMAT})", list(&values));
            driver.execute(&insert).await.map_err(lost_race)?;
        }
        Ok(())
    }
}

fn replaced() -> Error {
    Error::passing(
        "another process took over the pipeline, or a command such as resync changed its state at the target",
    )
}

/// Waits for the holder's commit, and makes its next one fail.
pub async fn raise_fence(driver: &mut dyn Driver, pipeline: &PipelineId) -> Result<()> {
    let update =
        format!("UPDATE {} SET fence = fence + 1 WHERE id = {}", name(driver, PIPELINES), literal(&pipeline.0));
    if driver.execute(&update).await? == 1 { Ok(()) } else { Err(Error::passing("the pipeline was dropped")) }
}

pub async fn create(driver: &mut dyn Driver, table: &str, columns: &str) -> Result<()> {
    if !exists(driver, table).await? {
        let (name, options) = (name(driver, table), driver.dialect().table_options);
        driver.execute(&format!("CREATE TABLE IF NOT EXISTS {name} ({columns}){options}")).await?;
    }
    Ok(())
}

/// Every pipeline's tables, and the state of those that belong to `pipeline`.
pub async fn ownerships(driver: &mut dyn Driver, pipeline: &PipelineId) -> Result<Vec<(PipelineId, Ownership)>> {
    let columns = ["pipeline_id", "target_schema", "target_table", "source_schema", "source_table", "state", "share"];
    let parse = |[id, target_schema, target_table, source_schema, source_table, state, share]: [String; 7]| {
        let state = if id == pipeline.0 { serde_json::from_str(&state) } else { Ok(TableState::default()) };
        let ownership = Ownership {
            target: TableName::new(target_schema, target_table),
            source: TableName::new(source_schema, source_table),
            share,
            state: state.map_err(|error| Error::unexpected(format!("{TABLES} is damaged: {error}")))?,
        };
        Ok((PipelineId(id), ownership))
    };
    read(driver, TABLES, columns, &format!("pipeline_id = {}", literal(&pipeline.0)))
        .await?
        .into_iter()
        .map(parse)
        .collect()
}

#[async_trait]
impl CheckpointStore for Merger {
    async fn records(&mut self, pipeline: &str) -> Result<Vec<Record>> {
        let columns = ["id", "name", "source_identity", "source_address", "checkpoint", "checkpoint_detail"];
        let rows = read(self.driver.as_mut(), PIPELINES, columns, &format!("name = {}", literal(pipeline))).await?;
        let record = |[id, name, identity, address, position, detail]: [String; 6]| Record {
            id: PipelineId(id),
            name,
            origin: Origin { identity, address },
            checkpoint: (!position.is_empty()).then(|| Checkpoint {
                position,
                detail: detail.into(),
                shares: Vec::new(),
            }),
        };
        let mut records: Vec<_> = rows.into_iter().map(record).filter(|record| record.name == pipeline).collect();
        for Record { id, checkpoint, .. } in &mut records {
            if let Some(checkpoint) = checkpoint {
                checkpoint.shares = shares::all(self.driver.as_mut(), id).await?;
            }
        }
        Ok(records)
    }

    async fn try_claim(&mut self, pipeline: &str, origin: &Origin) -> Result<bool> {
        if !self.driver.try_claim(digest(&[pipeline, &origin.identity])).await? {
            return Ok(false);
        }
        let records = self.records(pipeline).await?;
        if let Some(Record { id, .. }) = records.into_iter().find(|record| record.origin.identity == origin.identity) {
            let dialect = self.driver.dialect();
            let table = name(self.driver.as_mut(), PIPELINES);
            let row = format!("name = {} AND source_identity = {}", literal(pipeline), literal(&origin.identity));
            self.begin().await?;
            raise_fence(self.driver.as_mut(), &id).await?;
            let fences = self
                .driver
                .query(&format!("SELECT CAST(fence AS {}) FROM {table} WHERE {row}", dialect.text_cast))
                .await?;
            self.end().await?;
            self.holder.fence = first_number(fences).unwrap_or(0);
            if dialect.ddl == Ddl::CommitsItself {
                let owned = ownerships(self.driver.as_mut(), &id).await?.into_iter().filter(|owned| owned.0 == id);
                self.holder.id.clone_from(&id.0);
                self.finish_swaps(owned.map(|(_, ownership)| ownership).collect()).await?;
            }
        }
        Ok(true)
    }

    async fn is_claimed(&mut self, pipeline: &str, origin: &Origin) -> Result<bool> {
        self.driver.is_claimed(digest(&[pipeline, &origin.identity])).await
    }

    async fn enter(&mut self, pipeline: &Record) -> Result<()> {
        self.begin().await?;
        let driver = self.driver.as_mut();
        let table = name(driver, PIPELINES);
        let Record { id, origin, .. } = pipeline;
        let values = [&id.0, &pipeline.name, &origin.identity, &origin.address].map(|text| literal(text));
        if self.holder.fence == 0 {
            driver
                .define(&Needs { schemas: vec![driver.dialect().state_schema.to_owned()], ..Needs::default() })
                .await?;
            for (state_table, columns) in definitions(driver.dialect()) {
                create(driver, state_table, &columns).await?;
            }
            let columns = "id, name, source_identity, source_address, format, fence, checkpoint, checkpoint_detail";
            driver
                .execute(&format!("INSERT INTO {table} ({columns}) VALUES ({}, {FORMAT}, 1, '', '')", list(&values)))
                .await
                .map_err(lost_race)?;
            self.holder.fence = 1;
        } else {
            let [id, _, _, address] = &values;
            driver.execute(&format!("UPDATE {table} SET source_address = {address} WHERE id = {id}")).await?;
        }
        (self.holder.id, self.holder.checkpoint) = (id.0.clone(), pipeline.checkpoint.clone());
        self.end().await
    }

    async fn forget(&mut self, pipeline: &PipelineId) -> Result<()> {
        self.begin().await?;
        let driver = self.driver.as_mut();
        for (owner, ownership) in ownerships(driver, pipeline).await? {
            if owner == *pipeline && ownership.state.aside.is_some() {
                driver.execute(&ownership.drop_aside()).await?;
            }
        }
        for (table, column) in
            [(SHARES, "pipeline_id"), (PARKED, "pipeline_id"), (TABLES, "pipeline_id"), (PIPELINES, "id")]
        {
            if exists(driver, table).await? {
                driver
                    .execute(&format!("DELETE FROM {} WHERE {column} = {}", name(driver, table), literal(&pipeline.0)))
                    .await?;
            }
        }
        self.end().await
    }

    async fn parked(&mut self, pipeline: &PipelineId) -> Result<Vec<Parked>> {
        let own = format!("pipeline_id = {}", literal(&pipeline.0));
        let mut rows =
            read_own(self.driver.as_mut(), PARKED, ["source_schema", "source_table", "reason"], &own).await?;
        rows.sort();
        Ok(rows
            .into_iter()
            .map(|[schema, name, reason]| Parked { table: TableName::new(schema, name), reason })
            .collect())
    }

    async fn park(&mut self, Parked { table, reason }: &Parked) -> Result<()> {
        self.begin().await?;
        let driver = self.driver.as_mut();
        let Dialect { text_type: text, key_text_type: key, .. } = driver.dialect();
        let columns = format!(
            "pipeline_id {key} NOT NULL, source_schema {key} NOT NULL, source_table {key} NOT NULL, format INTEGER NOT NULL, \
             reason {text} NOT NULL, PRIMARY KEY (pipeline_id, source_schema, source_table)"
        );
        create(driver, PARKED, &columns).await?;
        let values =
            list([&self.holder.id, &table.schema, &table.name, &reason.replace('\0', "")].map(|text| literal(text)));
        let columns = "pipeline_id, source_schema, source_table, reason, format";
        driver
            .execute(&format!("INSERT INTO {} ({columns}) VALUES ({values}, {FORMAT})", name(driver, PARKED)))
            .await?;
        self.seal().await
    }

    async fn resync(&mut self, pipeline: &PipelineId, tables: &BTreeSet<TableName>) -> Result<()> {
        self.holder.id.clone_from(&pipeline.0);
        self.begin().await?;
        raise_fence(self.driver.as_mut(), pipeline).await?;
        for (owner, mut ownership) in ownerships(self.driver.as_mut(), pipeline).await? {
            if owner == *pipeline && tables.contains(&ownership.source) {
                if ownership.state.contents == Contents::Shared && self.options.existing != ExistingRows::Replace {
                    return Err(Error::stop(
                        format!("the rows that were kept in {} can't be told from the source's", ownership.target),
                        "give --set target.existing=replace to resync and to the next run, which removes both",
                    ));
                }
                ownership.state.is_current = false;
                self.holder.save_ownership(self.driver.as_mut(), &ownership).await?;
            }
        }
        for Parked { table, .. } in self.parked(pipeline).await?.iter().filter(|parked| tables.contains(&parked.table))
        {
            let [id, schema, table] = [&pipeline.0, &table.schema, &table.name].map(|text| literal(text));
            let row = format!("pipeline_id = {id} AND source_schema = {schema} AND source_table = {table}");
            self.driver.execute(&format!("DELETE FROM {} WHERE {row}", name(self.driver.as_ref(), PARKED))).await?;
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

pub fn name(driver: &dyn Driver, table: &str) -> String {
    qualified(&TableName::new(driver.dialect().state_schema, table))
}

pub async fn exists(driver: &mut dyn Driver, table: &str) -> Result<bool> {
    let wanted = TableName::new(driver.dialect().state_schema, table);
    Ok(driver.describe(std::slice::from_ref(&wanted)).await?.iter().any(|(found, _)| *found == wanted))
}

/// Gives every row, unless a newer logwake wrote one of those that match `own`.
pub async fn read<const N: usize>(
    driver: &mut dyn Driver,
    table: &str,
    columns: [&str; N],
    own: &str,
) -> Result<Vec<[String; N]>> {
    select(driver, table, columns, [own, "1 = 1"]).await
}

/// As `read`, and gives only those that match.
pub async fn read_own<const N: usize>(
    driver: &mut dyn Driver,
    table: &str,
    columns: [&str; N],
    own: &str,
) -> Result<Vec<[String; N]>> {
    select(driver, table, columns, [own, own]).await
}

async fn select<const N: usize>(
    driver: &mut dyn Driver,
    table: &str,
    columns: [&str; N],
    [own, wanted]: [&str; 2],
) -> Result<Vec<[String; N]>> {
    if !exists(driver, table).await? {
        return Ok(Vec::new());
    }
    let (text, name) = (driver.dialect().text_cast, name(driver, table));
    let newest = driver.query(&format!("SELECT CAST(max(format) AS {text}) FROM {name} WHERE {own}")).await?;
    if let Some(found) = first_number(newest).filter(|&found| found > FORMAT) {
        return Err(Error::newer_format(&format!("the pipeline's state in {table}"), found, FORMAT));
    }
    let rows = driver.query(&format!("SELECT {} FROM {name} WHERE {wanted}", list(columns))).await?;
    let whole = |row: Vec<Option<String>>| row.into_iter().flatten().collect::<Vec<_>>().try_into();
    rows.into_iter().map(|row| whole(row).map_err(|_| Error::unexpected(format!("{table} holds a NULL")))).collect()
}

pub fn first_number<T: std::str::FromStr>(rows: super::TextRows) -> Option<T> {
    rows.into_iter().flatten().flatten().next()?.parse().ok()
}

/// Another process got there first, as the next inspection will say.
pub fn lost_race(error: Error) -> Error {
    if error.fault == Fault::Rejected { Error::passing(error.cause) } else { error }
}
