//! Stands in for the savepoints that DuckDB lacks: a transaction that fails is begun again, and told the same.

use arrow_array::RecordBatch;

use super::CATALOG;
use super::engine::Engine;
use crate::change::TableName;
use crate::error::{Error, Result};

const MOST_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub enum Write {
    Statement(String),
    Staged(String, Vec<RecordBatch>),
    Append(TableName, Vec<RecordBatch>),
}

impl Write {
    pub async fn run(self, engine: &Engine) -> Result<u64> {
        match self {
            Self::Statement(sql) => engine.execute(sql).await,
            Self::Staged(sql, batches) => engine.execute_staged(sql, batches).await,
            Self::Append(table, batches) => engine.append(CATALOG, table, batches).await.map(|()| 0),
        }
    }
}

/// Of one transaction.
#[derive(Default)]
pub struct Journal {
    writes: Vec<Write>,
    bytes: usize,
    /// Both, as they were at the savepoint.
    saved: (usize, usize),
}

impl Journal {
    pub fn note(&mut self, write: &Write) {
        self.bytes += match write {
            Write::Statement(sql) => sql.len(),
            Write::Staged(_, batches) | Write::Append(_, batches) => {
                batches.iter().map(RecordBatch::get_array_memory_size).sum()
            }
        };
        if self.bytes <= MOST_BYTES {
            self.writes.push(write.clone());
        }
    }

    pub fn save(&mut self) {
        self.saved = (self.writes.len(), self.bytes);
    }

    pub async fn roll_back(&mut self, engine: &Engine) -> Result<()> {
        if self.saved == (self.writes.len(), self.bytes) {
            return Ok(());
        }
        if self.saved.1 > MOST_BYTES {
            return Err(Error::stop(
                format!("DuckDB can't set a row aside in a transaction of over {} MiB", MOST_BYTES >> 20),
                "change the table so that it takes the row, and run again; nothing was lost",
            ));
        }
        self.writes.truncate(self.saved.0);
        self.bytes = self.saved.1;
        engine.execute("ROLLBACK".to_owned()).await?;
        for write in &self.writes {
            write.clone().run(engine).await?;
        }
        Ok(())
    }
}
