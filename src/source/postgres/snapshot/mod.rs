//! Copies tables over several connections that share one snapshot.
//!
//! The work goes in waves. Chunks are handed out in order, and a wave ends only when every chunk
//! that was handed out is read. So at a commit point no chunk is half at the target, and one key
//! says how far a table has come.

mod chunks;
mod copy;
mod scan;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_postgres::Client;

use self::chunks::{Chunk, End, Keys};
pub use self::copy::RowCopy;
use self::copy::TableCopy;
pub use self::scan::{key_operand, scan_keys, scan_table};
use super::reader::Reading;
use super::{Server, open};
use crate::change::Version;
use crate::client::postgres::classify;
use crate::error::{Error, Result};
use crate::pipeline::Stage;
use crate::source::Next;
use crate::source::pace::Pace;
use crate::source::state::Step;
use crate::sql::literal;

const LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// A range of keys is read by a bitmap, which visits each page once and in order, however the keys are scattered.
const SCAN_SETTINGS: &str =
    "SET enable_indexscan = off; SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0";
const UNLOCK: &str = "ROLLBACK TO unlocked";

pub struct Copier {
    idle: Vec<Client>,
    pace: Pace,
    is_amid_pages: bool,
    queue: VecDeque<(usize, Arc<TableCopy>, Chunk)>,
}

impl Copier {
    pub async fn import(server: &Server, snapshot: &str) -> Result<Self> {
        let begin = format!(
            "{SCAN_SETTINGS}; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
             SET TRANSACTION SNAPSHOT {}; SAVEPOINT unlocked",
            literal(snapshot)
        );
        let import = || async {
            let (client, _) = open(&server.params).await?;
            client.batch_execute(&begin).await.map_err(classify)?;
            Result::<_>::Ok(client)
        };
        let idle = futures::future::try_join_all((0..server.options.copy.connections).map(|_| import())).await?;
        Ok(Self { pace: Pace::new(idle.len()), idle, is_amid_pages: false, queue: VecDeque::new() })
    }

    pub async fn plan(&mut self, reading: &Reading) -> Result<()> {
        let detail = reading.ledger.state.detail();
        let generation = detail.log.as_ref().map_or(0, |log| log.generation);
        let mut estimated_rows = 0;
        for (index, (state, table)) in detail.tables.iter().zip(&reading.catalog.tables).enumerate() {
            let (Step::Copying { done_until }, Some(client)) = (&state.step, self.idle.first()) else { continue };
            let copy = Arc::new(TableCopy::new(table, Version { generation, commit: state.from.0, ordinal: 0 }));
            let keys = if reading.ledger.outlet.shaper.keeps_key(&state.name) { Keys::Shown } else { Keys::Hidden };
            let chunks = chunks::split(client, table, done_until.as_ref(), keys, &reading.server.options.copy).await?;
            self.queue.extend(chunks.into_iter().map(|chunk| (index, copy.clone(), chunk)));
            estimated_rows += table.estimated_rows;
            reading.ledger.outlet.progress.copying(&state.name, Some(table.estimated_rows).filter(|&rows| rows > 0));
            tracing::info!("{} {}", if done_until.is_some() { "resuming the copy of" } else { "copying" }, state.name);
        }
        reading.ledger.outlet.progress.enter(Stage::Copying { estimated_rows });
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether a new snapshot could go on from here.
    pub fn can_resume(&self) -> bool {
        !self.is_amid_pages
    }

    /// Notes its progress in the ledger, for the caller to commit.
    pub async fn wave(&mut self, reading: &mut Reading) -> Result<()> {
        self.pace.begin_wave(&reading.ledger.outlet);
        let (mut running, mut ends) = (JoinSet::new(), Vec::new());
        loop {
            while self.pace.allows_another(running.len(), ends.len())
                && let Some(client) = self.idle.pop()
            {
                let Some((index, copy, chunk)) = self.queue.pop_front() else {
                    self.idle.push(client);
                    break;
                };
                ends.push((index, chunk.end.clone()));
                let drain = reading.server.options.copy.drain(&reading.ledger.outlet);
                running.spawn(async move { (index, copy.read(&client, &chunk, &drain).await, client) });
            }
            let Ok(finished) = tokio::time::timeout(LOCK_PATIENCE, running.join_next()).await else {
                yield_to_ddl(&reading.server.client).await?;
                continue;
            };
            let Some((index, next, client)) = finished.transpose()? else { break };
            if next? == Next::Resurvey {
                self.queue.retain(|(other, ..)| *other != index);
                reading.ledger.state.edit().tables[index].step = Step::Waiting;
            }
            self.idle.push(client);
            self.pace.chunk_ended(&reading.ledger.outlet);
        }
        self.is_amid_pages = matches!(ends.last(), Some((_, End::Page)));
        for (index, end) in ends {
            match end {
                _ if reading.ledger.state.detail().tables[index].step == Step::Waiting => {}
                End::Key(key) => {
                    reading.ledger.state.edit().tables[index].step = Step::Copying { done_until: Some(key) }
                }
                End::Page => {}
                End::Table => reading.ledger.finish_copy(index),
            }
        }
        Ok(())
    }
}

/// A chunk that waits for the target keeps its lock. DDL queues behind that, and every write behind the DDL.
async fn yield_to_ddl(client: &Client) -> Result<()> {
    let sql = "SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation' AND pg_blocking_pids(pid) &&
               array(SELECT pid FROM pg_stat_activity WHERE application_name = current_setting('application_name'))";
    match client.execute(sql, &[]).await.map_err(classify)? {
        0 => Ok(()),
        _ => Err(Error::passing("the copy gave way to a statement that needs its table")),
    }
}
