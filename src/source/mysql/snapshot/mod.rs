//! Copies tables over several connections, each chunk as it is when it is read.
//!
//! The work goes in waves. Chunks are handed out in order, and a wave ends only when every chunk
//! that was handed out is read. So at a commit point no chunk is half at the target, and one key
//! says how far a table has come.

mod query;
mod start;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::Conn;
use tokio::task::JoinSet;
use tracing::{info, warn};

use self::query::Bound;
pub use self::query::TableQuery;
pub use self::start::{Locks, start};
use super::control::{Control, READING, in_time};
use super::reader::Reading;
use crate::change::Version;
use crate::client::mysql::{Params, connect, execute, server_code};
use crate::error::{Error, Result};
use crate::pipeline::{PipelineId, Stage};
use crate::source::pace::Pace;
use crate::source::state::Step;
use crate::sql::{literal, qualified};

const LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// Each try for a table's lock can hold up its writes for a second.
const LOCK_RETRY: Duration = Duration::from_secs(3);

/// What is left of a table's copy.
struct Job {
    table: usize,
    query: Arc<TableQuery>,
    after: Option<Bound>,
    /// When its lock was first and last refused.
    refused: Option<(Instant, Instant)>,
}

impl Job {
    fn note_refusal(&mut self, patience: Duration) -> Result<()> {
        let cause =
            format!("the copy of {} waits for the open transactions that have written to it", self.query.schema.name);
        match self.refused {
            None => warn!("{cause}"),
            Some((first, _)) if first.elapsed() > patience => {
                return Err(Error::passing(cause).with_remedy("end them; XA RECOVER lists the prepared ones"));
            }
            Some(_) => {}
        }
        self.refused = Some((self.refused.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
        Ok(())
    }
}

struct Chunk {
    table: usize,
    query: Arc<TableQuery>,
    sql: String,
    /// None for the table's end.
    until: Option<Bound>,
}

pub struct Copier {
    idle: Vec<Conn>,
    pace: Pace,
    jobs: VecDeque<Job>,
    /// With no log to replay, everything is read in one transaction.
    has_log: bool,
    locks: Locks,
}

impl Copier {
    pub async fn plan(reading: &mut Reading) -> Result<Self> {
        let locks = Locks::needed(&mut reading.server.control, reading.ledger.at().gtids.is_some()).await?;
        let (detail, options) = (reading.ledger.state.detail(), &reading.server.options);
        let has_log = detail.log.is_some();
        let pace = Pace::new(if has_log { options.copy.connections } else { 1 });
        let (mut copier, mut estimated_rows) =
            (Self { idle: Vec::new(), pace, jobs: VecDeque::new(), has_log, locks }, 0);
        for (index, (state, table)) in detail.tables.iter().zip(&reading.catalog.tables).enumerate() {
            let Step::Copying { done_until } = &state.step else { continue };
            let query = Arc::new(TableQuery::new(table, &reading.id));
            copier.jobs.push_back(Job { table: index, query, after: done_until.clone(), refused: None });
            estimated_rows += table.estimated_rows;
            reading.ledger.outlet.progress.copying(&state.name, Some(table.estimated_rows).filter(|&rows| rows > 0));
            info!("{} {}", if done_until.is_some() { "resuming the copy of" } else { "copying" }, state.name);
        }
        if !has_log {
            let mut connection = copier.connection(reading).await?;
            in_time(execute(&mut connection, &format!("{}; SAVEPOINT unlocked", start::BEGIN))).await?;
            copier.idle.push(connection);
        }
        reading.ledger.outlet.progress.enter(Stage::Copying { estimated_rows });
        Ok(copier)
    }

    pub fn is_done(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Notes its progress in the ledger, for the caller to commit.
    pub async fn wave(&mut self, reading: &mut Reading) -> Result<()> {
        self.pace.begin_wave(&reading.ledger.outlet);
        let (mut running, mut ends, mut is_refused) = (JoinSet::new(), Vec::new(), false);
        loop {
            while !is_refused
                && self.pace.allows_another(running.len(), ends.len())
                && let Some(job) = self.jobs.pop_front()
            {
                let mut connection = self.connection(reading).await?;
                let Some(chunk) = self.next_chunk(reading, job, &mut connection).await? else {
                    self.idle.push(connection);
                    is_refused = true;
                    break;
                };
                let from = reading.ledger.state.detail().tables[chunk.table].from.offset.unwrap_or_default();
                let version = Version { generation: reading.generation(), commit: from.as_number(), ordinal: 0 };
                let drain = reading.server.options.copy.drain(&reading.ledger.outlet);
                ends.push((chunk.table, chunk.until));
                running.spawn(async move {
                    chunk.query.read(&mut connection, &chunk.sql, version, &drain).await.map(|()| connection)
                });
            }
            let Ok(finished) = tokio::time::timeout(LOCK_PATIENCE, running.join_next()).await else {
                yield_to_ddl(reading, ends.iter().map(|end| end.0)).await?;
                continue;
            };
            let Some(connection) = finished.transpose()?.transpose()? else { break };
            self.idle.push(connection);
            self.pace.chunk_ended(&reading.ledger.outlet);
        }
        let read_until = if self.has_log { Some(reading.server.control.log_end().await?) } else { None };
        for (index, until) in ends {
            let shows_key = reading.ledger.outlet.shaper.keeps_key(&reading.catalog.tables[index].schema.name);
            let table = &mut reading.ledger.state.edit().tables[index];
            if let Some(end) = read_until.filter(|_| !table.fingerprint.key.is_empty()) {
                table.read_until = end.into();
            }
            match until {
                Some(_) => table.step = Step::Copying { done_until: until.filter(|_| shows_key) },
                None => reading.ledger.finish_copy(index),
            }
        }
        Ok(())
    }

    async fn connection(&mut self, reading: &Reading) -> Result<Conn> {
        if let Some(idle) = self.idle.pop() {
            return Ok(idle);
        }
        reading_connection(&reading.server.options.params).await
    }

    /// Puts the rest of the job back. Gives nothing if its table can't be locked yet.
    async fn next_chunk(
        &mut self,
        reading: &mut Reading,
        mut job: Job,
        connection: &mut Conn,
    ) -> Result<Option<Chunk>> {
        let (query, is_keyless) = (job.query.clone(), job.query.schema.key.is_empty());
        if self.has_log && job.after.is_none() && (is_keyless || self.locks.include(&query.schema)) {
            if let Some((_, last)) = job.refused {
                tokio::time::sleep(LOCK_RETRY.saturating_sub(last.elapsed())).await;
            }
            let has_started = if !is_keyless {
                start::outwait_commits(reading, &query.schema).await?
            } else if let Some(place) = start::exact_snapshot(reading, &query.schema, connection).await? {
                let table = &mut reading.ledger.state.edit().tables[job.table];
                (table.from, table.read_until) = (place.clone(), place);
                true
            } else {
                false
            };
            if !has_started {
                job.note_refusal(reading.server.options.copy.wait)?;
                self.jobs.push_back(job);
                return Ok(None);
            }
        }
        let until = query.next_bound(connection, job.after.as_ref(), &reading.server.options.copy).await?;
        let select = query.select(&query.between(job.after.as_ref(), until.as_ref())?);
        // A lock that outlived its query would hold up the application's DDL, and every write behind that.
        let sql = format!("{select}; {}", if self.has_log { "COMMIT" } else { "ROLLBACK TO unlocked" });
        let table = job.table;
        if until.is_some() {
            self.jobs.push_front(Job { after: until.clone(), ..job });
        }
        Ok(Some(Chunk { table, query, sql, until }))
    }
}

pub async fn reading_connection(params: &Params) -> Result<Conn> {
    let mut connection = connect(params).await?;
    // A query that waited behind DDL would keep the chunks that this DDL waits for from giving way.
    let settings = format!("{READING}; SET lock_wait_timeout = {}", LOCK_PATIENCE.as_secs());
    in_time(execute(&mut connection, &settings)).await.map(|()| connection)
}

/// A chunk that waits for the target keeps its lock. DDL queues behind that, and every query behind the DDL.
async fn yield_to_ddl(reading: &mut Reading, tables: impl Iterator<Item = usize>) -> Result<()> {
    for index in tables.collect::<std::collections::BTreeSet<_>>() {
        let probe = format!("SELECT 1 FROM {} LIMIT 0", qualified(&reading.catalog.tables[index].schema.name));
        reading.server.control.execute(&probe).await.map_err(|error| match server_code(&error) {
            Some(1205) => Error::passing("the copy gave way to a statement that needs its table"),
            _ => error,
        })?;
    }
    Ok(())
}

/// Ends the pipeline's queries, which a frozen process or a failed attempt may have left running.
pub async fn end_reads(control: &mut Control, id: &PipelineId) -> Result<()> {
    let sql = format!(
        "SELECT id FROM information_schema.processlist WHERE locate({}, info) = 1",
        literal(&query::marker(id))
    );
    for id in control.rows(&sql).await?.into_iter().filter_map(|[id]| id.parse::<u64>().ok()) {
        match control.execute(&format!("KILL {id}")).await {
            // It has ended, or is another account's.
            Err(error) if matches!(server_code(&error), Some(1094 | 1095)) => {}
            other => other?,
        }
    }
    Ok(())
}
