//! Runs a user's query, with the types and the decoders of a copy.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_postgres::Client;

use super::catalog::{columns_of, json_row};
use super::snapshot::RowCopy;
use crate::change::{Column, Database, TableName, TableSchema, Version};
use crate::client::postgres::{Identity, Params, classify, connect, identify, query_text};
use crate::error::{Error, Fault, Result};
use crate::source::drain::Drain;
use crate::source::session::{About, ROWS, Session};
use crate::sql::{literal, qualified};

/// The query sees what its role would, and rows that it doesn't order come in the same order each time.
const SETTINGS: &str = "SET default_transaction_read_only = on; SET row_security = on; \
    SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0";

struct Queried {
    client: Client,
    identity: Identity,
}

pub(in crate::source) async fn query_session(params: &Params) -> Result<Box<dyn Session>> {
    let (client, _) = connect(params).await?;
    client.batch_execute(SETTINGS).await.map_err(classify)?;
    Ok(Box::new(Queried { identity: identify(&client).await?, client }))
}

#[async_trait]
impl Session for Queried {
    fn about(&self) -> About {
        let Identity { database, instance, name, .. } = &self.identity;
        let (identity, instance) = (database.clone(), instance.clone());
        About { identity, instance, database: Database::Postgres { name: name.clone() } }
    }

    async fn resolve(&mut self, table: &TableName) -> Result<TableName> {
        let sql = format!(
            "SELECT json_build_object('schema', nspname, 'name', relname)::text \
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = {}::regclass",
            literal(&qualified(table))
        );
        json_row(&self.client, &sql, &[]).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await.map_err(classify)
    }

    async fn end(&mut self) -> Result<()> {
        self.client.batch_execute("ROLLBACK").await.map_err(classify)
    }

    async fn describe(&mut self, from: &str) -> Result<Vec<Column>> {
        let statement = self.client.prepare(&format!("SELECT * FROM {from}")).await.map_err(classify)?;
        columns_of(&self.client, statement.columns()).await
    }

    async fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(query_text(&self.client, sql).await.map_err(lasting)?.concat().into_iter().next().flatten())
    }

    async fn read(&mut self, schema: &Arc<TableSchema>, from: &str, drain: &Drain) -> Result<()> {
        RowCopy::new(schema, Version::default()).read(&self.client, from, drain).await.map_err(lasting)
    }

    fn checksum(&self, _: &[Column]) -> String {
        format!("hashtextextended({ROWS}::text, 0)")
    }
}

/// A refusal to write passes at a target, as when it fails over. Here it is the query's own fault.
fn lasting(error: Error) -> Error {
    if error.cause.ends_with("(SQLSTATE 25006)") { error.with_fault(Fault::NeedsPerson) } else { error }
}
