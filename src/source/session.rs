//! What a query needs of a database.

use std::sync::Arc;

use async_trait::async_trait;

use super::drain::Drain;
use crate::change::{Column, Database, TableName, TableSchema};
use crate::error::Result;
use crate::sql::identifier;

/// What every statement calls the query.
pub const ROWS: &str = "_logwake_query";

/// A connection to a database, which it only reads.
#[async_trait]
pub trait Session: Send + Sync {
    fn about(&self) -> About;
    /// Gives a table the schema that it is found in.
    async fn resolve(&mut self, table: &TableName) -> Result<TableName>;
    /// Until `end`, every statement sees the same rows.
    async fn begin(&mut self) -> Result<()>;
    async fn end(&mut self) -> Result<()>;
    /// Takes what follows `FROM`, and runs none of it.
    async fn describe(&mut self, from: &str) -> Result<Vec<Column>>;
    /// The first cell of the answer.
    async fn value(&mut self, sql: &str) -> Result<Option<String>>;
    /// Takes the columns that were last described, and what follows `FROM`.
    async fn read(&mut self, schema: &Arc<TableSchema>, from: &str, drain: &Drain) -> Result<()>;
    /// An expression that seldom has the same value for two different rows.
    fn checksum(&self, columns: &[Column]) -> String;
}

pub struct About {
    /// As an `Origin` and an `Offer` have these.
    pub identity: String,
    pub instance: String,
    pub database: Database,
}

pub fn cell(column: &Column) -> String {
    format!("{ROWS}.{}", identifier(&column.name))
}
