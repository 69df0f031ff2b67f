//! A table or a query as a source: read once, or polled by a rising column.
//!
//! Each poll reads under one snapshot, in the order of the rising column, from the last value that was sent. So every
//! row below that value has been sent, and the checkpoint says which of those at it have. A row that is committed with a
//! lower value afterwards is never seen. With no rising column there is one commit point, after the last row.

mod frontier;
mod poll;
mod state;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::state::State;
use super::session::{ROWS, Session};
use super::{mysql, postgres};
use crate::change::{Checkpoint, TableName};
use crate::client;
use crate::error::{Error, Result};
use crate::pipeline::audit::Original;
use crate::pipeline::{Origin, Record, Slot, Source, SourceConnector, Summary, Survey, Terms};
use crate::sql::{digest, qualified};

const LONGEST_INTERVAL: Duration = Duration::from_secs(86_400);

/// Reads rows by a query, in place of the database's log.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryConfig {
    /// One `SELECT`, in the source's own SQL.
    pub sql: Option<String>,
    /// A table or a view to read whole, as `NAME` or `SCHEMA.NAME`, in place of `sql`.
    pub table: Option<String>,
    /// A column that is higher in each new or changed row. Without one, the query runs once.
    pub rising: Option<String>,
    /// The pause between two polls, such as `10s`. Without one, the run ends when it has caught up.
    pub interval: Option<String>,
    /// The columns by which a row replaces an earlier one. Without them, rows are appended.
    pub key: Option<Vec<String>>,
    /// The name of the table or topic at the target. By default that of `table`, or else `query`.
    pub name: Option<String>,
}

enum Server {
    Postgres(Box<client::postgres::Params>),
    MySql(Box<client::mysql::Params>),
}

struct Query {
    server: Server,
    /// What follows `FROM`.
    from: String,
    /// The table that is read, unless it is to have another name.
    table: Option<TableName>,
    name: TableName,
    rising: Option<String>,
    interval: Option<Duration>,
    key: Vec<String>,
}

pub fn connector(
    url: &str,
    properties: BTreeMap<String, String>,
    config: QueryConfig,
) -> Result<Box<dyn SourceConnector>> {
    let QueryConfig { sql, table, rising, interval, key, name } = config;
    let server = match url.split_once(':').map(|(scheme, _)| scheme) {
        Some("postgres" | "postgresql") => Server::Postgres(client::postgres::Params::new(url, &properties)?.into()),
        Some("mysql" | "mariadb") => Server::MySql(client::mysql::Params::new(url, &properties)?.into()),
        _ => return Err(Error::usage("source.query is for Postgres and MySQL", "remove it, or change the URL")),
    };
    let table = table.map(|table| table_name("table", &table)).transpose()?;
    let name = name.map(|name| table_name("name", &name)).transpose()?;
    let from = match (sql, &table) {
        // The query may end with a comment.
        (Some(sql), None) => format!("({}\n) AS {ROWS}", sql.trim_end_matches([';', ' ', '\t', '\r', '\n'])),
        (None, Some(table)) => format!("{} AS {ROWS}", qualified(table)),
        _ => return Err(Error::usage("source.query needs either sql or table", "set one of them, and not both")),
    };
    if interval.is_some() && rising.is_none() {
        return Err(Error::usage(
            "with no rising column, each poll would send every row again",
            "set source.query.rising, or remove source.query.interval",
        ));
    }
    Ok(Box::new(QueryConnector(Arc::new(Query {
        server,
        from,
        name: name.clone().or(table.clone()).unwrap_or_else(|| TableName::new("", "query")),
        table: table.filter(|_| name.is_none()),
        rising,
        interval: interval.as_deref().map(pause).transpose()?,
        key: key.unwrap_or_default(),
    }))))
}

fn table_name(setting: &str, given: &str) -> Result<TableName> {
    if given.split('.').any(str::is_empty) || given.contains('\0') {
        return Err(Error::usage(format!("source.query.{setting} is no name"), "write NAME or SCHEMA.NAME"));
    }
    let (schema, name) = given.split_once('.').unwrap_or(("", given));
    Ok(TableName::new(schema, name))
}

fn pause(given: &str) -> Result<Duration> {
    let read = humantime::parse_duration(given).ok().filter(|pause| !pause.is_zero() && *pause <= LONGEST_INTERVAL);
    read.ok_or_else(|| {
        Error::usage(
            "source.query.interval is no time above zero and up to a day",
            "write one such as 500ms, 10s or 5m",
        )
    })
}

impl Query {
    /// Stands for all that a checkpoint's meaning depends on.
    fn digest(&self) -> String {
        let name = self.name.to_string();
        let parts = [self.from.as_str(), &name, self.rising.as_deref().unwrap_or_default()];
        format!("{:016x}", digest(&Vec::from_iter(parts.into_iter().chain(self.key.iter().map(String::as_str)))))
    }

    /// Differs from that of a pipeline which reads the same database's log.
    fn address(&self) -> String {
        let server = match &self.server {
            Server::Postgres(params) => params.address(),
            Server::MySql(params) => params.address(),
        };
        format!("{server} by query")
    }
}

struct QueryConnector(Arc<Query>);

#[async_trait]
impl SourceConnector for QueryConnector {
    fn address(&self) -> String {
        self.0.address()
    }

    fn is_endless(&self) -> bool {
        self.0.interval.is_some()
    }

    fn summarize(&self, checkpoint: &Checkpoint) -> Result<Summary> {
        Ok(State::read(checkpoint)?.summary())
    }

    async fn connect(&self) -> Result<Box<dyn Source>> {
        let session = match &self.0.server {
            Server::Postgres(params) => postgres::query_session(params).await?,
            Server::MySql(params) => mysql::query_session(params).await?,
        };
        Ok(Box::new(Connected { query: self.0.clone(), session }))
    }
}

struct Connected {
    query: Arc<Query>,
    session: Box<dyn Session>,
}

#[async_trait]
impl Source for Connected {
    fn origin(&self, _: &[Record]) -> Origin {
        Origin { identity: format!("query:{}", self.session.about().identity), address: self.query.address() }
    }

    async fn survey(self: Box<Self>, pipeline: &Record, _: &Terms) -> Result<Survey> {
        poll::survey(*self, pipeline).await
    }

    async fn original(self: Box<Self>, _: Option<&Record>) -> Result<Box<dyn Original>> {
        Err(Error::usage("a query's target may rightly differ from it", "compare a pipeline that has no source.query"))
    }

    async fn slots(&self, _: Option<&str>) -> Result<Vec<Slot>> {
        Ok(Vec::new())
    }

    async fn remove(&self, _: &Checkpoint) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn remove_slot(&self, _: &str) -> Result<Vec<String>> {
        Err(Error::usage("a query has no slot", "leave out --slot"))
    }

    async fn abandon_slot(&self, name: &str) -> Result<()> {
        self.remove_slot(name).await.map(drop)
    }
}
