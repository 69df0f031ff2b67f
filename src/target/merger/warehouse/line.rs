//! A link, as used by a process that may be replaced at any time.

use super::link::Link;
use crate::change::TableName;
use crate::error::{Error, Fault, Result};
use crate::pipeline::replaced;
use crate::sql::Dialect;
use crate::sql::warehouse::State;
use crate::target::merger::store::first_number;
use crate::target::merger::{Rows, TextRows, all_taken};

pub struct Line {
    pub link: Box<dyn Link>,
    /// The state table of the pipeline that this process holds, and the writer of the head that it last wrote.
    pub fence: Option<(State, String)>,
}

impl Line {
    pub fn dialect(&self) -> &'static Dialect {
        self.link.dialect()
    }

    pub async fn query(&mut self, sql: &str) -> Result<TextRows> {
        let outcome = self.link.rows(sql).await;
        self.excused(outcome).await
    }

    pub async fn count(&mut self, sql: &str) -> Result<u64> {
        first_number(self.query(sql).await?).ok_or_else(|| Error::unexpected("a count gave no number"))
    }

    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        let outcome = self.link.run(sql).await;
        self.excused(outcome).await
    }

    pub async fn load(&mut self, into: &TableName, rows: &Rows<'_>) -> Result<()> {
        let outcome = self.link.load(into, rows).await.and_then(|taken| all_taken(rows.len(), taken));
        self.excused(outcome).await
    }

    pub async fn transact(&mut self, guard: &str, statements: &[String]) -> Result<bool> {
        let respell = self.dialect().profile().respell;
        let statements: Vec<_> = statements.iter().map(|sql| respell(sql)).collect();
        let outcome = self.link.transact(&respell(guard), &statements).await;
        self.excused(outcome).await
    }

    pub async fn drop_tables(&mut self, tables: impl IntoIterator<Item = TableName>) -> Result<()> {
        for table in Vec::from_iter(tables) {
            self.execute(&self.dialect().drop_table(&table)).await?;
        }
        Ok(())
    }

    pub async fn is_written_by(&mut self, state: &State, writer: &str) -> Result<bool> {
        Ok(self.query(&state.read_writer()).await? == [[Some(writer.to_owned())]])
    }

    pub async fn check_fence(&mut self) -> Result<()> {
        match &self.fence {
            Some((state, writer)) if self.link.rows(&state.read_writer()).await? != [[Some(writer.clone())]] => {
                Err(replaced())
            }
            _ => Ok(()),
        }
    }

    /// A successor drops the staging tables, which is no fault that needs a person.
    async fn excused<T: Send>(&mut self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if error.fault != Fault::Passing => {
                Err(self.check_fence().await.err().filter(|other| other.fault == Fault::Passing).unwrap_or(error))
            }
            other => other,
        }
    }
}
