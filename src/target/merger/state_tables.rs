//! The state tables: each pipeline's checkpoint, which pipeline owns each table, and the tables that are parked.

use async_trait::async_trait;

use super::registry::Registry;
use super::shares::{self, SHARES};
use super::store::{Holder, Ownership, first_number};
use super::table::TableState;
use super::{Driver, Needs};
use crate::change::{Checkpoint, TableName};
use crate::error::{Error, Fault, Result};
use crate::pipeline::{Origin, Parked, PipelineId, Record, replaced};
use crate::sql::{Dialect, list, literal, qualified};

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

pub struct StateTables<'a>(pub &'a mut dyn Driver);

fn owned_row(pipeline: &str, Ownership { target, share, .. }: &Ownership) -> String {
    let [schema, table, share, id] = [&target.schema, &target.name, share, pipeline].map(literal);
    format!("target_schema = {schema} AND target_table = {table} AND share = {share} AND pipeline_id = {id}")
}

fn held_row(holder: &Holder) -> String {
    format!("id = {} AND fence = {}", literal(&holder.id), holder.fence)
}

#[async_trait]
impl Registry for StateTables<'_> {
    async fn records(&mut self, pipeline: &str) -> Result<Vec<Record>> {
        let columns = ["id", "name", "source_identity", "source_address", "checkpoint", "checkpoint_detail"];
        let rows = read(self.0, PIPELINES, columns, &format!("name = {}", literal(pipeline))).await?;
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
                checkpoint.shares = shares::all(self.0, id).await?;
            }
        }
        Ok(records)
    }

    async fn raise_fence(&mut self, pipeline: &PipelineId) -> Result<u64> {
        let (table, id, text) = (name(self.0, PIPELINES), literal(&pipeline.0), self.0.dialect().text_cast);
        self.0.execute(&format!("UPDATE {table} SET fence = fence + 1 WHERE id = {id}")).await?;
        let fences = self.0.query(&format!("SELECT CAST(fence AS {text}) FROM {table} WHERE id = {id}")).await?;
        first_number(fences).ok_or_else(|| Error::passing("the pipeline was dropped"))
    }

    async fn insert(&mut self, pipeline: &Record) -> Result<()> {
        let (dialect, table) = (self.0.dialect(), name(self.0, PIPELINES));
        self.0.define(&Needs { schemas: vec![dialect.state_schema.to_owned()], ..Needs::default() }).await?;
        for (state_table, columns) in definitions(dialect) {
            create(self.0, state_table, &columns).await?;
        }
        let Record { id, name, origin, .. } = pipeline;
        let values = list([&id.0, name, &origin.identity, &origin.address].map(|text| literal(text)));
        let columns = "id, name, source_identity, source_address, format, fence, checkpoint, checkpoint_detail";
        let insert = format!("INSERT INTO {table} ({columns}) VALUES ({values}, {FORMAT}, 1, '', '')");
        self.0.execute(&insert).await.map(drop).map_err(lost_race)
    }

    async fn readdress(&mut self, pipeline: &Record) -> Result<()> {
        let (table, id, address) =
            (name(self.0, PIPELINES), literal(&pipeline.id.0), literal(&pipeline.origin.address));
        self.0.execute(&format!("UPDATE {table} SET source_address = {address} WHERE id = {id}")).await.map(drop)
    }

    async fn advance(&mut self, holder: &Holder, to: Option<&Checkpoint>) -> Result<()> {
        let seen = literal(holder.checkpoint.as_ref().map_or("", |stored| &stored.position));
        let mut changes = format!("checkpoint = {}", to.map_or_else(|| seen.clone(), |to| literal(&to.position)));
        if let Some(to) = to.filter(|to| holder.checkpoint.as_ref().is_none_or(|stored| stored.detail != to.detail)) {
            changes += &format!(", checkpoint_detail = {}", literal(&to.detail));
        }
        let (table, row) = (name(self.0, PIPELINES), held_row(holder));
        let update = format!("UPDATE {table} SET {changes} WHERE {row} AND checkpoint = {seen}");
        if self.0.execute(&update).await? == 1 { Ok(()) } else { Err(replaced()) }
    }

    async fn confirm(&mut self, holder: &Holder) -> Result<()> {
        let update = format!("UPDATE {} SET fence = fence WHERE {}", name(self.0, PIPELINES), held_row(holder));
        if self.0.execute(&update).await? == 1 { Ok(()) } else { Err(replaced()) }
    }

    async fn check(&mut self, holder: &Holder) -> Result<()> {
        let query = format!("SELECT id FROM {} WHERE {}", name(self.0, PIPELINES), held_row(holder));
        if self.0.query(&query).await?.is_empty() { Err(replaced()) } else { Ok(()) }
    }

    async fn forget(&mut self, pipeline: &PipelineId) -> Result<()> {
        for (table, column) in
            [(SHARES, "pipeline_id"), (PARKED, "pipeline_id"), (TABLES, "pipeline_id"), (PIPELINES, "id")]
        {
            if exists(self.0, table).await? {
                let delete = format!("DELETE FROM {} WHERE {column} = {}", name(self.0, table), literal(&pipeline.0));
                self.0.execute(&delete).await?;
            }
        }
        Ok(())
    }

    async fn ownerships(&mut self, pipeline: &PipelineId) -> Result<Vec<(PipelineId, Ownership)>> {
        let columns =
            ["pipeline_id", "target_schema", "target_table", "source_schema", "source_table", "state", "share"];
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
        read(self.0, TABLES, columns, &format!("pipeline_id = {}", literal(&pipeline.0)))
            .await?
            .into_iter()
            .map(parse)
            .collect()
    }

    async fn own(&mut self, pipeline: &str, ownership: &Ownership) -> Result<()> {
        let Ownership { target, source, share, state } = ownership;
        let state = serde_json::to_string(state).map_err(Error::unexpected)?;
        let values = [&target.schema, &target.name, pipeline, &source.schema, &source.name, &state, share].map(literal);
        let [.., source_schema, source_table, state, _] = &values;
        let table = name(self.0, TABLES);
        let update = format!(
            "UPDATE {table} SET source_schema = {source_schema}, source_table = {source_table}, state = {state} WHERE {}",
            owned_row(pipeline, ownership)
        );
        if self.0.execute(&update).await? == 0 {
            let columns = "target_schema, target_table, pipeline_id, source_schema, source_table, state, share, format";
            let insert = format!("INSERT INTO {table} ({columns}) VALUES ({}, {FORMAT})", list(&values));
            self.0.execute(&insert).await.map_err(lost_race)?;
        }
        Ok(())
    }

    async fn disown(&mut self, pipeline: &str, ownership: &Ownership) -> Result<()> {
        let delete = format!("DELETE FROM {} WHERE {}", name(self.0, TABLES), owned_row(pipeline, ownership));
        self.0.execute(&delete).await.map(drop)
    }

    async fn parked(&mut self, pipeline: &PipelineId) -> Result<Vec<Parked>> {
        let own = format!("pipeline_id = {}", literal(&pipeline.0));
        let mut rows = read_own(self.0, PARKED, ["source_schema", "source_table", "reason"], &own).await?;
        rows.sort();
        Ok(rows
            .into_iter()
            .map(|[schema, name, reason]| Parked { table: TableName::new(schema, name), reason })
            .collect())
    }

    async fn park(&mut self, pipeline: &str, Parked { table, reason }: &Parked) -> Result<()> {
        let Dialect { text_type: text, key_text_type: key, .. } = self.0.dialect();
        let columns = format!(
            "pipeline_id {key} NOT NULL, source_schema {key} NOT NULL, source_table {key} NOT NULL, format INTEGER NOT NULL, \
             reason {text} NOT NULL, PRIMARY KEY (pipeline_id, source_schema, source_table)"
        );
        create(self.0, PARKED, &columns).await?;
        let values = list([pipeline, &table.schema, &table.name, &reason.replace('\0', "")].map(literal));
        let (table, columns) = (name(self.0, PARKED), "pipeline_id, source_schema, source_table, reason, format");
        self.0.execute(&format!("INSERT INTO {table} ({columns}) VALUES ({values}, {FORMAT})")).await.map(drop)
    }

    async fn unpark(&mut self, pipeline: &str, table: &TableName) -> Result<()> {
        let [id, schema, table] = [pipeline, &table.schema, &table.name].map(literal);
        let row = format!("pipeline_id = {id} AND source_schema = {schema} AND source_table = {table}");
        self.0.execute(&format!("DELETE FROM {} WHERE {row}", name(self.0, PARKED))).await.map(drop)
    }
}

pub async fn create(driver: &mut dyn Driver, table: &str, columns: &str) -> Result<()> {
    if !exists(driver, table).await? {
        let (name, options) = (name(driver, table), driver.dialect().table_options);
        driver.execute(&format!("CREATE TABLE IF NOT EXISTS {name} ({columns}){options}")).await?;
    }
    Ok(())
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

/// Another process got there first, as the next inspection will say.
pub fn lost_race(error: Error) -> Error {
    if error.fault == Fault::Rejected { Error::passing(error.cause) } else { error }
}
