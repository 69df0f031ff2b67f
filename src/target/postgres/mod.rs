//! The Postgres driver.
//!
//! Whole rows go in by binary `COPY`, unless they are few. Staged rows travel as array parameters, so that no
//! temporary table swells the catalog however often the pipeline commits.

mod catalog;
mod encode;
mod lease;
mod loading;
mod posted;
mod scan;
mod types;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{TryFutureExt, try_join};
use tokio::sync::mpsc;
use tokio_postgres::Client;
use tokio_postgres::types::ToSql;

use self::encode::EncodedArray;
use self::lease::Lease;
use self::loading::Loading;
use self::posted::Posted;
use super::merger::{Dial, Driver, Existing, Fit, Needs, Pause, Rows, Savepoint, Scan, TextRows, all_taken, has_width};
use crate::change::fold::Columns;
use crate::change::{Counter, Declared, TableName};
use crate::client::postgres::{Params, classify, connect, counters, identify, query_text};
use crate::error::{Fault, Findings, Result};
use crate::pipeline::Access;
use crate::sql::postgres::POSTGRES;
use crate::sql::{Dialect, STAGE, Statements, TargetColumn, list, literal, qualified};

/// A batch touches few rows of a table whose statistics may be stale, so the planner must not scan it.
/// A commit that is not flushed could be lost after the source has let go of it.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_mergejoin = off; SET random_page_cost = 1.1; \
    SET work_mem = '32MB'; SET client_min_messages = warning; \
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

const INSERT_RULES: &str = "SELECT FROM pg_rewrite WHERE ev_type = '3' AND ev_enabled IN ('A', 'R') LIMIT 1";
/// Up to here, an insert that shares a round trip is quicker than a `COPY`, which takes three of its own.
const FEW_BYTES: usize = 64 << 10;

pub struct PostgresDial {
    pub params: Params,
    pub lease: Duration,
}

#[async_trait]
impl Dial for PostgresDial {
    async fn dial(&self, _: Access) -> Result<Box<dyn Driver>> {
        let (client, params) = connect(&self.params).await?;
        let instance = identify(&client).await?.instance;
        let ((), rules) =
            try_join!(client.batch_execute(SETTINGS).map_err(classify), query_text(&client, INSERT_RULES))?;
        let triggers = match client.batch_execute("SET session_replication_role = replica").await.map_err(classify) {
            Ok(()) => catalog::Triggers::Off,
            Err(error) if error.fault == Fault::Passing => return Err(error),
            Err(_) => catalog::Triggers::Firing,
        };
        Ok(Box::new(Postgres {
            client: Arc::new(client),
            params,
            instance,
            triggers,
            has_rules: !rules.is_empty(),
            lease_time: self.lease,
            lease: None,
            loading: None,
            posted: Posted::default(),
        }))
    }
}

struct Postgres {
    client: Arc<Client>,
    params: Params,
    instance: String,
    triggers: catalog::Triggers,
    /// Some table has a rule that would act on an `INSERT`.
    has_rules: bool,
    lease_time: Duration,
    lease: Option<Lease>,
    /// While it lasts, the connection takes nothing else.
    loading: Option<Loading>,
    posted: Posted,
}

impl Postgres {
    /// The connection, with any load on it finished.
    async fn unloaded(&mut self) -> Result<Arc<Client>> {
        if let Some(loading) = self.loading.take() {
            loading.finish().await?;
        }
        Ok(self.client.clone())
    }

    /// The connection, with all that was sent on it done.
    async fn settled(&mut self) -> Result<&Client> {
        self.unloaded().await?;
        self.posted.collect().await?;
        Ok(&self.client)
    }

    /// Does not wait. `expected` is the number of rows that the statement must affect.
    async fn post(&mut self, sql: &str, rows: &Rows<'_>, expected: Option<u64>) -> Result<()> {
        let (sql, arrays, client) = (sql.to_owned(), encode::arrays(rows)?, self.unloaded().await?);
        let request = async move {
            let affected = run_staged(&client, &sql, &arrays).await?;
            expected.map_or(Ok(()), |sent| all_taken(sent, affected))
        };
        self.posted.add(rows.table, request).await;
        Ok(())
    }

    fn check_lease(&self) -> Result<()> {
        self.lease.as_ref().map_or(Ok(()), Lease::check)
    }
}

/// Each column of the stage is a parameter.
fn staging(width: usize, sql: &str) -> String {
    let columns = list((0..width).map(|index| format!("unnest(${}) AS c{index}", index + 1)));
    format!("WITH {STAGE} AS (SELECT {columns}) {sql}")
}

async fn run_staged(client: &Client, sql: &str, arrays: &[EncodedArray]) -> Result<u64> {
    let parameters: Vec<_> =
        arrays.iter().map(|array| (array as &(dyn ToSql + Sync), array.array_type.clone())).collect();
    client.execute_typed(&staging(arrays.len(), sql), &parameters).await.map_err(classify)
}

#[async_trait]
impl Driver for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &POSTGRES
    }

    fn instance(&self) -> Option<&str> {
        Some(&self.instance)
    }

    async fn try_claim(&mut self, key: u64) -> Result<bool> {
        self.lease = Lease::try_take(&self.params, &self.client, key, self.lease_time).await?;
        Ok(self.lease.is_some())
    }

    async fn is_claimed(&mut self, key: u64) -> Result<bool> {
        lease::is_held(&self.client, key).await
    }

    async fn describe(&mut self, tables: &[TableName]) -> Result<Vec<(TableName, Existing)>> {
        let triggers = self.triggers;
        catalog::describe(self.settled().await?, tables, triggers).await
    }

    async fn review(&mut self, needs: &Needs) -> Result<Findings> {
        let types = types::plan(&self.client, needs).await?;
        let mut findings = catalog::review_rights(&self.client, &[&needs.schemas[..], &types.schemas].concat()).await?;
        findings.problems.extend(types.problems);
        Ok(findings)
    }

    async fn define(&mut self, needs: &Needs) -> Result<()> {
        // Pipelines that start together must not both create what they share.
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended('logwake definitions', 0))").await?;
        let types = types::plan(&self.client, needs).await?;
        catalog::create_schemas(&self.client, &[&needs.schemas[..], &types.schemas].concat()).await?;
        self.client.batch_execute(&types.statements.join(";")).await.map_err(classify)
    }

    async fn query(&mut self, sql: &str) -> Result<TextRows> {
        query_text(self.settled().await?, sql).await
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.settled().await?.execute_typed(sql, &[]).await.map_err(classify)
    }

    async fn execute_staged(&mut self, sql: &str, rows: &Rows<'_>) -> Result<u64> {
        let arrays = encode::arrays(rows)?;
        run_staged(self.settled().await?, sql, &arrays).await
    }

    async fn post_staged(&mut self, sql: &str, rows: &Rows<'_>) -> Result<()> {
        self.post(sql, rows, None).await
    }

    async fn check_width(&mut self, table: Statements<'_>, width: usize, source: &TableName) -> Result<()> {
        let (sql, client) = (table.blank_row(), self.unloaded().await?);
        self.posted.add(source, async move { has_width(&query_text(&client, &sql).await?, width) }).await;
        Ok(())
    }

    async fn collect(&mut self) -> Result<()> {
        self.posted.collect().await
    }

    async fn insert(&mut self, into: Statements<'_>, fit: Fit, rows: &Rows<'_>) -> Result<u64> {
        // `COPY` heeds no rule, and refuses a `name` that `INSERT` would cut short.
        let is_name =
            |column: &&TargetColumn| matches!(column.declared.base(), Declared::Postgres(name) if name == "name");
        if fit != Fit::Aside && rows.memory() <= FEW_BYTES && !self.has_rules && !rows.columns.iter().any(is_name) {
            return self.post(&into.insert_staged(), rows, Some(rows.len())).await.map(|()| rows.len());
        }
        // Binary COPY casts nothing, and only the server can read a type that travels as text.
        if rows.columns.iter().any(|column| column.kind.is_printed() || column.is_widened) {
            return self.execute_staged(&into.insert_staged(), rows).await;
        }
        let copy = format!("COPY {} ({}) FROM STDIN (FORMAT binary)", into.name(), into.column_names());
        if self.loading.as_ref().is_none_or(|loading| loading.statement != copy) {
            self.settled().await?;
        }
        let loading = match &mut self.loading {
            Some(loading) => loading,
            none => none.insert(Loading::start(&self.client, copy, rows.table).await?),
        };
        loading.send(rows).await?;
        if fit != Fit::Aside {
            self.settled().await?;
        }
        Ok(rows.len())
    }

    async fn scan(&mut self, scan: Scan<'_>, rows: mpsc::Sender<Columns>) -> Result<()> {
        scan::scan(self.settled().await?, scan, rows).await
    }

    fn needs_exact_types(&self) -> bool {
        true
    }

    async fn counters(&mut self) -> Result<Vec<Counter>> {
        counters(&self.client).await
    }

    async fn set_counter(&mut self, counter: &Counter, last: i64) -> Result<()> {
        let name = literal(&counter.name.as_ref().map(qualified).unwrap_or_default());
        self.execute(&format!("SELECT setval({name}, {last})")).await.map(drop)
    }

    async fn savepoint(&mut self, act: Savepoint) -> Result<()> {
        if act == Savepoint::RollBack {
            (self.loading, self.posted) = (None, Posted::default());
        }
        self.settled().await?.batch_execute(&act.statements().join(";")).await.map_err(classify)
    }

    async fn begin(&mut self) -> Result<()> {
        self.check_lease()?;
        self.client.batch_execute("BEGIN").await.map_err(classify)
    }

    async fn limit_lock_waits(&mut self) -> Result<()> {
        self.client.batch_execute("SET LOCAL lock_timeout = '10s'").await.map_err(classify)
    }

    async fn commit(&mut self) -> Result<()> {
        self.settled().await?.batch_execute("COMMIT").await.map_err(classify)
    }

    async fn pause(&mut self, pause: Pause) -> Result<()> {
        if pause == Pause::Idle { self.check_lease() } else { Ok(()) }
    }

    async fn close(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }
}
